"""Refit a pruned layer, so that it imitates the dense layer it came from."""

from collections.abc import Callable

import torch
from torch import Tensor


def descend(
    parameters: list[Tensor], loss_fn: Callable[[], Tensor], lr: float, steps: int
) -> list[float]:
    """Lower `loss_fn()` by gradient descent on `parameters`. Return the loss before each step."""
    losses = []
    for _ in range(steps):
        for parameter in parameters:
            parameter.grad = None
        loss = loss_fn()
        loss.backward()
        for parameter in parameters:
            parameter -= lr * parameter.grad
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    torch.manual_seed(0)
    inputs, dense = torch.rand(64, 8), torch.randn(8, 3)
    kept = dense.abs() > dense.abs().median()
    weight = dense.clone().requires_grad_()
    bias = torch.zeros(3, requires_grad=True)

    def mismatch():
        return (inputs @ (weight * kept) + bias - inputs @ dense).square().mean()

    losses = descend([weight, bias], mismatch, lr=0.3, steps=100)
    print(f"mismatch after pruning: {losses[0]:.3f}, after refitting: {losses[-1]:.3f}")
