"""Going back to the starter, and the backups that make it safe."""

import time
from itertools import count
from pathlib import Path

from autograd_katas.catalog import Kata, Workspace
from autograd_katas.errors import KataError
from autograd_katas.files import write_atomically
from autograd_katas.learn.views import shown


def back_up(workspace: Workspace, path: Path) -> Path:
    """Copy a file into `.kata/backups/`, under a name that no earlier backup has."""
    content, folder = path.read_bytes(), workspace.state / "backups"
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{path.parent.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in count(1):
        backup = folder / f"{stem}-{number}-{path.name.lstrip('.')}"
        try:
            with backup.open("xb") as file:
                file.write(content)
        except FileExistsError:
            continue
        break
    return backup


def reset(kata: Kata) -> str:
    """Put the starter back, and say what became of the answer."""
    if not kata.frozen_starter.is_file():
        raise KataError(
            f"{kata.slug} has no {kata.frozen_starter.name} to go back to. `kata update` restores "
            "it for a built-in kata; `kata verify --freeze` makes one for your own."
        )
    starter = kata.frozen_starter.read_bytes()
    backup = back_up(Workspace(kata.root), kata.answer) if kata.answer.exists() else None
    write_atomically(kata.answer, starter)
    kept = f"Your version is in {shown(backup)}" if backup else "There was no file to back up."
    return f"{kata.slug} is back at the starter. {kept}"
