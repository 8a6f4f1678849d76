"""Fine-tune a pruned model: a mask says how much of its gradient each weight receives."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def train_step(
    model: nn.Module, optimizer: Optimizer, x: Tensor, y: Tensor, masks: dict[str, Tensor]
) -> float:
    """Take one step with each named parameter's gradient times its mask. Return the loss."""
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    for name, mask in masks.items():
        model.get_parameter(name).register_hook(mask.mul)
    loss.backward()
    optimizer.step()
    return loss.item()


def prune(layer: nn.Linear, rate: float) -> Tensor:
    """Zero the smaller half of the weights. In the mask, they get 0 and the rest get `rate`."""
    with torch.no_grad():
        kept = layer.weight.abs() > layer.weight.abs().median()
        layer.weight.mul_(kept)
    return kept * rate


if __name__ == "__main__":
    torch.manual_seed(0)
    model = nn.Linear(6, 2, bias=False)
    masks = {"weight": prune(model, rate=0.5)}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    x, y = torch.randn(32, 6), 3 * torch.randn(32, 2)
    for step in range(1, 17):
        before = model.weight.detach().clone()
        loss = train_step(model, optimizer, x, y, masks)
        if step in (1, 2, 4, 8, 16):
            moved = (model.weight - before).norm()
            print(f"step {step:2}: loss {loss:.3f}, weights moved by {moved:.6f}")
