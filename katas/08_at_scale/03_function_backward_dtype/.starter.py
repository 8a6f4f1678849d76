"""A linear layer with one-bit weights, trained through a full-precision copy of them."""

import torch
from torch import Tensor, nn


class BinaryMatmul(torch.autograd.Function):
    """Multiplies by the weights' signs, and hands the signs' gradient on to the weights."""

    @staticmethod
    def forward(ctx, x, weight):
        signs = weight.sign()
        ctx.save_for_backward(x, signs)
        return x @ signs.T

    @staticmethod
    def backward(ctx, grad_output):
        x, signs = ctx.saved_tensors
        return grad_output @ signs, grad_output.T @ x


def binary_linear(x: Tensor, weight: Tensor) -> Tensor:
    """`x` is [batch, in] and `weight` is [out, in], as in `nn.functional.linear`."""
    return BinaryMatmul.apply(x, weight)


if __name__ == "__main__":
    torch.manual_seed(0)
    weight = nn.Parameter(torch.randn(3, 8))
    x, labels = torch.randn(16, 8), torch.randint(3, (16,))
    for mixed in (False, True):
        weight.grad = None
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=mixed):
            loss = nn.functional.cross_entropy(binary_linear(x, weight), labels)
        loss.backward()
        print(f"mixed precision {mixed}: gradient norm {weight.grad.norm():.2f}")
