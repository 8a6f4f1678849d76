"""MAML: learn initial weights from which a few steps of gradient descent fit a new task."""

import torch
from torch import Tensor

Examples = tuple[Tensor, Tensor]


def task_loss(weights: list[Tensor], examples: Examples) -> Tensor:
    (w1, w2), (x, y) = weights, examples
    return ((x @ w1).tanh() @ w2 - y).square().mean()


def meta_loss(
    weights: list[Tensor], support: Examples, query: Examples, lr: float = 0.1, steps: int = 2
) -> Tensor:
    """The loss on `query`, after `steps` steps on `support` that start from `weights`."""
    adapted = weights
    for _ in range(steps):
        # The step depends on the weights it starts from, so record how it was computed.
        grads = torch.autograd.grad(task_loss(adapted, support), adapted, create_graph=True)
        adapted = [weight - lr * grad for weight, grad in zip(adapted, grads, strict=True)]
    return task_loss(adapted, query)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    w1, w2 = torch.randn(1, 8, requires_grad=True), torch.randn(8, 1, requires_grad=True)
    support, query = [(x, 2 * (x + 0.5).sin()) for x in torch.randn(2, 10, 1)]

    meta_loss([w1, w2], support, query).backward()
    above, below = (meta_loss([w1, w2 + nudge], support, query) for nudge in (1e-6, -1e-6))
    print(f"slope of the meta-loss, by backward:           {w2.grad.sum():.4f}")
    print(f"slope of the meta-loss, by finite differences: {(above - below) / 2e-6:.4f}")
