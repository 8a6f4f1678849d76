"""Train a regression model in float16, with loss scaling and gradient clipping."""

import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer


def train_step(
    model: nn.Module,
    optimizer: Optimizer,
    scaler: GradScaler,
    inputs: Tensor,
    targets: Tensor,
    max_norm: float = 1.0,
) -> float:
    """Take one step down the mean squared error, and return that error."""
    optimizer.zero_grad()
    with torch.autocast(inputs.device.type, dtype=torch.float16):
        loss = nn.functional.mse_loss(model(inputs), targets)
    scaler.scale(loss).backward()
    # The gradients are still multiplied by the loss scale, and max_norm is meant for the true ones.
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), max_norm)
    scaler.step(optimizer)
    scaler.update()
    return loss.item()


if __name__ == "__main__":
    torch.manual_seed(0)
    inputs = torch.randn(64, 8)
    targets = inputs @ torch.randn(8, 2)
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = GradScaler("cpu")
    for step in range(101):
        loss = train_step(model, optimizer, scaler, inputs, targets)
        if step % 25 == 0:
            print(f"step {step:3}: loss {loss:.2f}")
