"""Find the block where a deep network's gradient dies, during an ordinary backward pass."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn


def backward_with_report(
    model: nn.Module, names: list[str], x: Tensor, loss_of: Callable[[Tensor], Tensor]
) -> dict[str, Tensor]:
    """Backpropagate `loss_of(model(x))`. Return the gradient that each named block passes back."""
    report = {}

    def note(name, module, grad_input, grad_output):
        report[name] = grad_input[0]

    # The first block's input has a gradient only if it requires one.
    x = x.detach().requires_grad_()
    with ExitStack() as hooks:
        for name in names:
            block = model.get_submodule(name)
            # Only a full hook spans the module. The old kind sits on its last operation.
            hooks.enter_context(block.register_full_backward_hook(partial(note, name)))
        loss_of(model(x)).backward()
    return report


def deep_network(width: int, depth: int) -> nn.Sequential:
    blocks = [nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(depth)]
    return nn.Sequential(*blocks)


if __name__ == "__main__":
    torch.manual_seed(0)
    model, names = deep_network(width=6, depth=4), ["3", "2", "1", "0"]
    # A trial with a known answer: no gradient can get through a block whose weights are zero.
    nn.init.zeros_(model[2][0].weight)
    report = backward_with_report(model, names, torch.randn(5, 6), lambda y: y.square().sum())
    for name in names:
        print(f"block {name} passes back a gradient of norm {report[name].norm():.3f}")
