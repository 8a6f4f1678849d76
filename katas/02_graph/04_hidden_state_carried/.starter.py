"""Train an LSTM to forecast long sensor recordings, one window at a time."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def train_on_recording(
    lstm: nn.LSTM, head: nn.Module, optimizer: Optimizer, readings: Tensor, window: int = 20
) -> list[float]:
    """Learn to predict each next reading, with a step for each window. Return their losses.

    `readings` has shape [time, batch, channels].
    """
    windows = zip(readings[:-1].split(window), readings[1:].split(window), strict=True)
    state = None
    losses = []
    for inputs, targets in windows:
        outputs, state = lstm(inputs, state)
        loss = nn.functional.mse_loss(head(outputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    torch.manual_seed(0)
    time = torch.arange(601.0).view(-1, 1, 1)
    readings = torch.sin(0.3 * time + 6 * torch.rand(1, 4, 2))
    lstm, head = nn.LSTM(2, 12), nn.Linear(12, 2)
    optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()], lr=0.03)

    losses = train_on_recording(lstm, head, optimizer, readings)
    print(f"loss of the first window: {losses[0]:.3f}, and of the last: {losses[-1]:.3f}")
