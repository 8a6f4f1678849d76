import gc
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

from autograd_katas.checks import expect_close, require

SCALES = [0.9, -0.5, 1.75, 0.3]


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.widen, self.narrow = nn.Linear(3, 7), nn.Linear(7, 3)
        self.activations = []

    def forward(self, hidden):
        wide = self.widen(hidden).tanh()
        self.activations.append(StorageWeakRef(wide.untyped_storage()))
        return self.narrow(wide)


def stack(device, dtype):
    layers = nn.ModuleList(Layer() for _ in SCALES).to(device, dtype)
    return layers, torch.randn(5, 3).to(device, dtype)


def plain(layers, scales, hidden):
    for layer, scale in zip(layers, scales, strict=True):
        hidden = hidden + scale * layer(hidden)
    return hidden


def after_backward(run_stack, layers, x):
    """Copies of the layers and of the input, with their gradients."""
    layers, x = deepcopy(layers), x.clone().requires_grad_()
    torch.manual_seed(1)  # The same dropout masks for the answer and the plain loop.
    output = run_stack(layers, SCALES, x)
    require(output.requires_grad, "The output does not require grad: it is cut off the graph.")
    output.square().sum().backward()
    return layers, x


def test_every_layer_gets_a_gradient(answer, device, dtype):
    layers, _ = after_backward(answer.run_stack, *stack(device, dtype))
    reached = [index for index, layer in enumerate(layers) if layer.widen.weight.grad is not None]
    require(
        len(reached) == len(layers),
        f"Layers with a gradient: expected [0, 1, 2, 3], got {reached}.\n"
        "A checkpointed function runs twice. Does it do the same thing both times?",
    )


def test_the_layers_get_the_gradients_of_the_plain_stack(answer, device, dtype):
    layers, x = stack(device, dtype)
    got, _ = after_backward(answer.run_stack, layers, x)
    expected, _ = after_backward(plain, layers, x)
    for name, parameter in expected.named_parameters():
        expect_close(
            got.get_parameter(name).grad,
            parameter.grad,
            f"The gradient of layer {name}",
            "Backward believes whatever the second run computes. Is that, in every part, "
            "what the first run computed?",
        )


# Checkpointing does not restore the random state of MPS.
@pytest.mark.no_mps
def test_layers_with_dropout_get_the_gradients_of_the_plain_stack(answer, device, dtype):
    layers, x = stack(device, dtype)
    for layer in layers:
        layer.narrow = nn.Sequential(nn.Dropout(0.5), layer.narrow)
    got, _ = after_backward(answer.run_stack, layers, x)
    expected, _ = after_backward(plain, layers, x)
    for name, parameter in expected.named_parameters():
        expect_close(
            got.get_parameter(name).grad,
            parameter.grad,
            f"With dropout, the gradient of layer {name}",
            "Does the second run draw the same random numbers as the first?",
        )


def test_the_input_gets_the_gradient_of_the_plain_stack(answer, device, dtype):
    layers, x = stack(device, dtype)
    expect_close(
        after_backward(answer.run_stack, layers, x)[1].grad,
        after_backward(plain, layers, x)[1].grad,
        "The gradient of the stack's input",
        "It passes through every layer, and everything before the stack learns from it.",
    )


def test_the_output_is_that_of_the_plain_stack(answer, device, dtype):
    layers, x = stack(device, dtype)
    x.requires_grad_()
    expected = plain(layers, SCALES, x)
    expect_close(answer.run_stack(layers, SCALES, x), expected, "The stack's output")


def test_no_layer_keeps_its_activations_until_backward(answer, device, dtype):
    layers, x = stack(device, dtype)
    output = answer.run_stack(layers, SCALES, x.requires_grad_())

    def keepers():
        return [i for i, one in enumerate(layers) if not all(a.expired() for a in one.activations)]

    if keepers():
        gc.collect()
    require(
        not keepers(),
        f"Layers {keepers()} still hold their wide activation after the forward pass, "
        "which is the memory that checkpointing was there to save.",
    )
    del output
