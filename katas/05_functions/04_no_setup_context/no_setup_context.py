"""Per-sample gradients of a quantised layer, for clipping them in private training."""

import torch
from torch import Tensor
from torch.autograd import Function
from torch.func import grad, vmap


class Quantize(Function):
    @staticmethod
    def forward(ctx, x, step, limit):
        ctx.save_for_backward(x.abs() <= limit)
        return (x.clamp(-limit, limit) / step).round() * step

    @staticmethod
    def backward(ctx, grad_output):
        (in_range,) = ctx.saved_tensors
        return grad_output * in_range, None, None


def quantize(x: Tensor, step: float = 0.25, limit: float = 1.0) -> Tensor:
    """Clamp to ±limit and round to a multiple of step. The gradient ignores the rounding."""
    return Quantize.apply(x, step, limit)


def squared_error(weight: Tensor, x: Tensor, target: Tensor) -> Tensor:
    prediction = quantize(x @ quantize(weight), step=0.125, limit=2.0)
    return (prediction - target).square().sum()


def per_sample_gradients(weight: Tensor, xs: Tensor, targets: Tensor) -> Tensor:
    """One gradient of `squared_error` for each sample: [N, *weight.shape]."""
    return vmap(grad(squared_error), in_dims=(None, 0, 0))(weight, xs, targets)


if __name__ == "__main__":
    torch.manual_seed(0)
    weight, xs, targets = (
        torch.randn(5, 3, requires_grad=True),
        torch.randn(4, 5),
        torch.randn(4, 3),
    )
    squared_error(weight, xs, targets).backward()
    print(f"norm of the batch's gradient: {weight.grad.norm():.3f}")
    gradients = per_sample_gradients(weight.detach(), xs, targets)
    print("norms per sample:", gradients.norm(dim=(1, 2)))
