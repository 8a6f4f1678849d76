"""The learning loop: progress, workspaces and watch mode."""
