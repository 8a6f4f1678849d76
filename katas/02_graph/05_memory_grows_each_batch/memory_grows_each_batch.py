"""Train an image denoiser on the L1 loss, and report the squared error beside it."""

import weakref
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def train_epoch(
    model: nn.Module, optimizer: Optimizer, batches: Iterable[tuple[Tensor, Tensor]]
) -> dict[str, float]:
    """Take a step on each (noisy, clean) batch. Return "l1" and "mse", averaged over the images."""
    totals = {"l1": 0.0, "mse": 0.0}
    seen = 0
    for noisy, clean in batches:
        restored = model(noisy)
        loss = nn.functional.l1_loss(restored, clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        totals["l1"] += loss * len(clean)
        totals["mse"] += nn.functional.mse_loss(restored, clean) * len(clean)
        seen += len(clean)
    return {name: float(total / seen) for name, total in totals.items()}


if __name__ == "__main__":

    def loader(count):
        handed_out = []
        for number in range(1, count + 1):
            clean = torch.rand(8, 1, 24, 32)
            handed_out.append(weakref.ref(clean))
            yield clean + 0.1 * torch.randn_like(clean), clean
            if number % 20 == 0:
                alive = sum(batch() is not None for batch in handed_out)
                print(f"after batch {number}, batches still in memory: {alive}")

    torch.manual_seed(0)
    denoiser = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 1, 1))
    report = train_epoch(denoiser, torch.optim.Adam(denoiser.parameters(), lr=0.02), loader(60))
    print(f"l1 {report['l1']:.3f}, mse {report['mse']:.3f}")
