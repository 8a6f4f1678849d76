"""Layers that send a Gauss-Newton curvature matrix backward, beside the gradient."""

import torch
from torch import Tensor
from torch.autograd import Function


class Curvature:
    """Backward fills in `matrix`, [N, D, D], for a layer's input, from the layer `above`."""

    def __init__(self, above: "Curvature | None" = None):
        self.above, self.matrix = above, None


class MatMul(Function):
    @staticmethod
    def forward(ctx, x, weight, curvature):
        ctx.save_for_backward(x, weight)
        ctx.curvature = curvature
        return x @ weight

    @staticmethod
    def backward(ctx, grad_output):
        x, weight = ctx.saved_tensors
        ctx.curvature.matrix = weight @ ctx.curvature.above.matrix @ weight.T
        # One value per argument of forward, and None for one that is not a tensor.
        return grad_output @ weight.T, x.T @ grad_output, None


class Tanh(Function):
    @staticmethod
    def forward(ctx, x, curvature):
        output = x.tanh()
        ctx.save_for_backward(output)
        ctx.curvature = curvature
        return output

    @staticmethod
    def backward(ctx, grad_output):
        slope = 1 - ctx.saved_tensors[0].square()
        ctx.curvature.matrix = slope[:, :, None] * ctx.curvature.above.matrix * slope[:, None, :]
        return grad_output * slope, None


class SquaredError(Function):
    @staticmethod
    def forward(ctx, prediction, target, curvature):
        ctx.save_for_backward(prediction, target)
        ctx.curvature = curvature
        return (prediction - target).square().sum()

    @staticmethod
    def backward(ctx, grad_output):
        prediction, target = ctx.saved_tensors
        ctx.curvature.matrix = torch.diag_embed(2 * grad_output.expand_as(prediction))
        grad = 2 * (prediction - target) * grad_output
        # The target enters the loss with a minus sign.
        return grad, -grad, None


def network_loss(x: Tensor, w1: Tensor, w2: Tensor, target: Tensor) -> tuple[Tensor, Curvature]:
    """The loss of `tanh(x @ w1) @ w2`, and the curvature at `x @ w1`, ready after backward."""
    at_prediction = Curvature()
    at_activation = Curvature(above=at_prediction)
    at_hidden = Curvature(above=at_activation)
    activation = Tanh.apply(x @ w1, at_hidden)
    prediction = MatMul.apply(activation, w2, at_activation)
    return SquaredError.apply(prediction, target, at_prediction), at_hidden


if __name__ == "__main__":
    torch.manual_seed(0)
    w1, w2 = torch.randn(5, 3, requires_grad=True), torch.randn(3, 2, requires_grad=True)
    loss, at_hidden = network_loss(torch.randn(4, 5), w1, w2, torch.randn(4, 2))
    loss.backward()
    print("gradient:", w1.grad.shape, "curvature:", at_hidden.matrix.shape)
