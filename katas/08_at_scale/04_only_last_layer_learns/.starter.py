"""A deep residual stack that damps its later branches, checkpointed layer by layer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def run_stack(layers: Sequence[nn.Module], scales: Sequence[float], hidden: Tensor) -> Tensor:
    """Apply `hidden + scale * layer(hidden)` for each layer, recomputing it in backward."""
    for layer, scale in zip(layers, scales, strict=True):

        def residual(h):
            return h + scale * layer(h)

        hidden = checkpoint(residual, hidden, use_reentrant=True)
    return hidden


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


if __name__ == "__main__":
    torch.manual_seed(0)
    stem, head = nn.Linear(5, 8), nn.Linear(8, 1)
    layers = [feed_forward(8) for _ in range(4)]
    scales = [depth**-0.5 for depth in range(1, 5)]
    x, y = torch.randn(32, 5), torch.randn(32, 1)

    loss = nn.functional.mse_loss(head(run_stack(layers, scales, stem(x))), y)
    loss.backward()
    print(f"loss: {loss.item():.3f}")
    for index, layer in enumerate(layers):
        gradient = layer[0].weight.grad
        print(
            f"layer {index} gradient norm:",
            gradient if gradient is None else f"{gradient.norm():.3f}",
        )
