"""Calibrate a camera's colour matrix, measuring the error in sRGB, as a screen would show it."""

import torch
from torch import Tensor

KNEE = 0.0031308


def to_srgb(linear: Tensor) -> Tensor:
    """Encode linear light: a straight line up to the knee, and a power curve above it."""
    line = 12.92 * linear
    curve = 1.055 * linear ** (1 / 2.4) - 0.055
    return torch.where(linear <= KNEE, line, curve)


if __name__ == "__main__":
    torch.manual_seed(0)
    # Readings of a colour chart. Sensor noise takes the darkest patches a little below zero.
    readings = torch.rand(24, 3)
    readings[:2] = 0.002 * torch.randn(2, 3)
    true_matrix = torch.tensor([[0.8, 0.1, 0.0], [0.2, 0.7, 0.1], [0.0, 0.2, 0.9]])
    chart = to_srgb(readings @ true_matrix)

    matrix = torch.eye(3, requires_grad=True)
    optimizer = torch.optim.SGD([matrix], lr=0.5)
    for step in range(4):
        optimizer.zero_grad()
        loss = (to_srgb(readings @ matrix) - chart).square().mean()
        loss.backward()
        print(f"step {step}: loss {loss.item():.4f}, gradient norm {matrix.grad.norm():.4f}")
        optimizer.step()
