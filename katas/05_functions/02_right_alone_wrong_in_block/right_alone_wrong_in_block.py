"""A memory-saving RMSNorm with its own backward, and the residual block that uses it."""

import torch
from torch import Tensor
from torch.autograd import Function


class RMSNorm(Function):
    """Scale the last dimension to a root mean square of 1, then multiply by `weight`."""

    @staticmethod
    def forward(ctx, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        scale = (x.square().mean(dim=-1, keepdim=True) + eps).rsqrt()
        ctx.save_for_backward(x, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, scale = ctx.saved_tensors
        normed = x * scale
        grad_weight = (grad * normed).sum_to_size(weight.shape)
        grad *= weight
        grad -= normed * (grad * normed).mean(dim=-1, keepdim=True)
        grad *= scale
        return grad, grad_weight, None


def block(x: Tensor, mixer: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """A residual block whose branch ends in a norm."""
    return x + RMSNorm.apply((x @ mixer).tanh(), weight, eps)


if __name__ == "__main__":
    torch.manual_seed(0)
    x, mixer, weight = torch.randn(3, 5, 4, requires_grad=True), torch.randn(4, 4), torch.rand(4)
    target = torch.randn(3, 5, 4)

    def builtin(x):
        return torch.nn.functional.rms_norm(x, [4], weight, 1e-6)

    for label, outputs in {
        "the norm alone": [RMSNorm.apply(x, weight, 1e-6), builtin(x)],
        "the block": [block(x, mixer, weight), x + builtin((x @ mixer).tanh())],
    }.items():
        ours, theirs = (torch.autograd.grad((y * target).sum(), x)[0] for y in outputs)
        print(f"largest gradient error in {label}: {(ours - theirs).abs().max():.3f}")
