"""Build a network with a configurable activation, and look for dead units stage by stage."""

from contextlib import ExitStack
from itertools import pairwise

import torch
from torch import Tensor, nn


def build_mlp(widths: list[int], activation: nn.Module) -> nn.Sequential:
    """A stack `fc1, act1, fc2, act2, ...`, with one stage for each width after the first."""
    model = nn.Sequential()
    for stage, (fan_in, fan_out) in enumerate(pairwise(widths), start=1):
        model.add_module(f"fc{stage}", nn.Linear(fan_in, fan_out))
        model.add_module(f"act{stage}", activation)
    return model


def zero_fractions(model: nn.Module, names: list[str], x: Tensor) -> dict[str, float]:
    """For each named layer, the fraction of its output on `x` that is exactly zero."""
    fractions = {}

    def measure(name):
        def hook(module, args, output):
            fractions[name] = (output == 0).float().mean().item()

        return hook

    with ExitStack() as hooks, torch.no_grad():
        for name in names:
            hooks.enter_context(model.get_submodule(name).register_forward_hook(measure(name)))
        model(x)
    return fractions


if __name__ == "__main__":
    torch.manual_seed(0)
    model = build_mlp([6, 16, 12, 8], nn.ReLU())
    nn.init.constant_(model.fc1.bias, -1.0)
    for name, share in zero_fractions(model, ["act1", "act2", "act3"], torch.randn(64, 6)).items():
        print(f"{name}: {share:.1%} zeros")
