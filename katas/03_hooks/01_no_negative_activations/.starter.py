"""Record what chosen layers output during training, to pick their quantisation ranges."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def recording(model: nn.Module, names: list[str]) -> Iterator[dict[str, Tensor]]:
    """Inside the block, keep the latest output of each named submodule of `model`."""
    outputs = {}

    def record(name, module, args, output):
        outputs[name] = output.detach()

    with ExitStack() as hooks:
        for name in names:
            layer = model.get_submodule(name)
            hooks.enter_context(layer.register_forward_hook(partial(record, name)))
        yield outputs


def small_cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 4, kernel_size=3),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 2, kernel_size=3),
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    model = small_cnn()
    with recording(model, ["0", "2"]) as outputs:
        model(torch.randn(5, 3, 8, 9)).square().mean().backward()
    for name, output in outputs.items():
        print(f"convolution {name}: from {output.min():.2f} to {output.max():.2f}")
