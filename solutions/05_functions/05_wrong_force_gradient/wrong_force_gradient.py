"""Fit an energy model to measured forces, with a hand-written Swish activation."""

import torch
from torch import Tensor
from torch.autograd import Function


class Swish(Function):
    @staticmethod
    def forward(ctx, x, beta):
        gate = torch.sigmoid(beta * x)
        ctx.save_for_backward(x)
        ctx.beta = beta
        return x * gate

    @staticmethod
    def backward(ctx, grad_output):
        (x,) = ctx.saved_tensors
        # A gate from forward would have no history, and count as a constant in double backward.
        gate = torch.sigmoid(ctx.beta * x)
        return grad_output * (gate + ctx.beta * x * gate * (1 - gate)), None


def swish(x: Tensor, beta: float = 1.0) -> Tensor:
    """`x * sigmoid(beta * x)`."""
    return Swish.apply(x, beta)


def force_loss(w1: Tensor, w2: Tensor, positions: Tensor, measured: Tensor) -> Tensor:
    """The mean squared error of the forces, which are minus the gradient of the energy."""
    positions = positions.detach().requires_grad_()
    energy = swish(positions @ w1) @ w2
    (slope,) = torch.autograd.grad(energy.sum(), positions, create_graph=True)
    return (-slope - measured).square().mean()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    print("gradcheck:", torch.autograd.gradcheck(swish, torch.randn(6, requires_grad=True)))

    w1, w2 = torch.randn(3, 8, requires_grad=True), torch.randn(8, requires_grad=True)
    data = torch.randn(5, 3), torch.randn(5, 3)
    force_loss(w1, w2, *data).backward()
    nudge = 1e-6 * torch.ones_like(w1)
    change = force_loss(w1 + nudge, w2, *data) - force_loss(w1 - nudge, w2, *data)
    print(f"slope of the loss, by backward:           {w1.grad.sum():.4f}")
    print(f"slope of the loss, by finite differences: {change / 2e-6:.4f}")
