"""Teach a network u(x, t) the heat equation, u_t = diffusivity * u_xx."""

import torch
from torch import Tensor, nn


def derivative(values: Tensor, coordinate: Tensor) -> Tensor:
    # Each value depends on its own point only, so one backward of the sum serves them all.
    (slopes,) = torch.autograd.grad(values.sum(), coordinate, create_graph=True)
    return slopes


def heat_residual(model: nn.Module, points: Tensor, diffusivity: float = 0.1) -> Tensor:
    """`u_t - diffusivity * u_xx` at each row (x, t) of `points`: [N, 2] in, [N] out."""
    points = points.detach().requires_grad_()
    x, t = points[:, 0], points[:, 1]
    u = model(points).squeeze(1)
    u_t = derivative(u, t)
    u_xx = derivative(derivative(u, x), x)
    return u_t - diffusivity * u_xx


if __name__ == "__main__":
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    points = torch.rand(32, 2)
    for step in range(3):
        optimizer.zero_grad()
        loss = heat_residual(model, points).square().mean()
        loss.backward()
        optimizer.step()
        print(f"step {step}: physics loss {loss:.5f}")
