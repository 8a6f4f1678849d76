"""Embed items on a sphere inside the unit ball, learning their directions and its radius."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Sphere(nn.Module):
    """One point for each row of `directions`, all at one radius between `low` and `high`."""

    def __init__(
        self, directions: Tensor, radius: float = 1e-3, low: float = 1e-2, high: float = 0.999
    ) -> None:
        super().__init__()
        self.directions = nn.Parameter(directions.clone())
        self.radius = nn.Parameter(directions.new_tensor(radius))
        self.low, self.high = low, high

    def forward(self) -> Tensor:
        radius = self.radius.clamp(self.low, self.high)
        return radius * nn.functional.normalize(self.directions, dim=1)


def fit(sphere: Sphere, loss_fn: Callable[[Tensor], Tensor], lr: float, steps: int) -> None:
    """Lower `loss_fn(points)` by gradient descent."""
    optimizer = torch.optim.SGD(sphere.parameters(), lr=lr)
    for _ in range(steps):
        optimizer.zero_grad()
        loss_fn(sphere()).backward()
        optimizer.step()


if __name__ == "__main__":
    torch.manual_seed(0)
    items = 0.6 * torch.cat([torch.eye(3), -torch.eye(3)])

    def stress(points):
        return (torch.pdist(points) - torch.pdist(items)).square().mean()

    sphere = Sphere(0.3 * torch.randn(6, 3))
    for done in (200, 400, 600):
        fit(sphere, stress, lr=0.3, steps=200)
        print(f"step {done}: radius {sphere()[0].norm():.3f}, loss {stress(sphere()):.3f}")
