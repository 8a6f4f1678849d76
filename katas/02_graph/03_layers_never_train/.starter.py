"""A regressor whose depth and widths come from a sweep's configuration."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Regressor(nn.Module):
    """A linear layer, tanh and dropout for each of `widths`, then a linear head."""

    def __init__(self, features: int, widths: Sequence[int], dropout: float = 0.1) -> None:
        super().__init__()
        self.blocks = []
        for width in widths:
            block = nn.Sequential(nn.Linear(features, width), nn.Tanh(), nn.Dropout(dropout))
            self.blocks.append(block)
            features = width
        self.head = nn.Linear(features, 1)

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x)
        return self.head(x).squeeze(1)


if __name__ == "__main__":
    torch.manual_seed(0)
    x = torch.randn(128, 3)
    y = x[:, 0] * x[:, 1]
    model = Regressor(3, widths=[16, 12], dropout=0.0)
    first = model.blocks[0][0]
    start = first.weight.detach().clone()

    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(151):
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step:3}: loss {loss.item():.2f}")
    print("the first layer has a gradient:", first.weight.grad is not None)
    print(f"the first layer moved by: {(first.weight - start).norm().item():.2f}")
