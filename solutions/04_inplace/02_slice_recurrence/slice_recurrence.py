"""Estimate how fast the fish in several lakes breed, from yearly surveys and catch records."""

import torch
from torch import Tensor


def simulate(initial: Tensor, growth: Tensor, catch: Tensor) -> Tensor:
    """Each lake's stock at the start and after every year, as a share of what the lake can hold.

    `initial` and `growth` are `[lakes]`, `catch` is `[years, lakes]`, and the result is
    `[years + 1, lakes]`.
    """
    years, lakes = catch.shape
    history = initial.new_zeros(years + 1, lakes)
    history[0] = initial
    for year in range(years):
        # Backward needs `stock`, and a write to any row would mark a view of `history` as changed.
        stock = history[year].clone()
        history[year + 1] = stock + growth * stock * (1 - stock) - catch[year]
    return history


if __name__ == "__main__":
    torch.manual_seed(0)
    initial, catch = torch.tensor([0.2, 0.3, 0.4]), 0.03 * torch.rand(8, 3)
    surveys = simulate(initial, torch.tensor([0.6, 0.3, 0.45]), catch)
    print("last survey:", surveys[-1])

    growth = torch.full((3,), 0.2, requires_grad=True)
    optimizer = torch.optim.SGD([growth], lr=1.0)
    for _ in range(60):
        optimizer.zero_grad()
        (simulate(initial, growth, catch) - surveys).square().mean().backward()
        optimizer.step()
    print("estimated growth:", growth.detach())
