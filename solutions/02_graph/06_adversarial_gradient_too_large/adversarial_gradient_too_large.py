"""Adversarial training, with a large batch split into pieces that fit in memory."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


def perturb(model: nn.Module, x: Tensor, labels: Tensor, epsilon: float, steps: int = 3) -> Tensor:
    """Raise the loss by moving each entry of `x` at most `epsilon`, in `steps` equal steps."""
    attacked = x.detach()
    for _ in range(steps):
        attacked.requires_grad_()
        # `backward()` would add to the `.grad` of every weight as well; `grad` adds to none.
        (gradient,) = torch.autograd.grad(cross_entropy(model(attacked), labels), attacked)
        attacked = attacked.detach() + epsilon / steps * gradient.sign()
    return attacked


def accumulate_gradients(
    model: nn.Module, x: Tensor, labels: Tensor, epsilon: float, steps: int = 3, piece: int = 8
) -> None:
    """Add to each `.grad` the gradient of the mean loss on the perturbed batch."""
    for inputs, targets in zip(x.split(piece), labels.split(piece), strict=True):
        attacked = perturb(model, inputs, targets, epsilon, steps)
        loss = cross_entropy(model(attacked), targets)
        (loss * len(inputs) / len(x)).backward()


if __name__ == "__main__":
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Linear(10, 3))
    x, labels = torch.randn(32, 6), torch.randint(3, (32,))

    cross_entropy(model(x), labels).backward()
    print(f"gradient norm in ordinary training: {model[0].weight.grad.norm():.4f}")
    model.zero_grad()
    accumulate_gradients(model, x, labels, epsilon=0.0)
    print(f"with an attack of strength zero:    {model[0].weight.grad.norm():.4f}")
