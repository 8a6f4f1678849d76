"""Learn to debug PyTorch autograd by fixing real people's broken programs."""
