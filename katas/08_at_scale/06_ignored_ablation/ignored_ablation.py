"""An ablation study: silence one layer at a time, and see how far the model's output moves."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


def silence(module, args, output):
    return torch.zeros_like(output)


@torch.no_grad()
def ablation_effects(
    model: nn.Module, names: Sequence[str], inputs: Tensor, backend: str | Callable = "eager"
) -> dict[str, float]:
    """For each named submodule, the mean absolute change of the output when it gives zeros."""
    compiled = torch.compile(model, backend=backend)
    baseline = compiled(inputs)
    effects = {}
    for name in names:
        with model.get_submodule(name).register_forward_hook(silence):
            effects[name] = (compiled(inputs) - baseline).abs().mean().item()
    return effects


class Mixer(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.across_tokens = nn.Conv1d(6, 6, kernel_size=1)
        self.across_channels = nn.Sequential(nn.Linear(width, width), nn.GELU())
        self.head = nn.Linear(width, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.across_tokens(x)
        x = x + self.across_channels(x)
        return self.head(x.mean(dim=1))


if __name__ == "__main__":
    torch.manual_seed(0)
    names = ["across_tokens", "across_channels", "head"]
    for name, effect in ablation_effects(Mixer(8), names, torch.randn(16, 6, 8)).items():
        print(f"without {name}, the output moves by {effect:.3f}")
