"""Override a CNN's gradient where the labelled class's feature map is most active."""

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


def fill_peak_gradients(
    activation: Tensor, labels: Tensor, value: float, threshold: float = 0.5
) -> RemovableHandle:
    """In backward, give the peaks of each sample's labelled channel the gradient `value`."""
    samples = torch.arange(len(labels), device=activation.device)
    maps = activation.detach()[samples, labels]
    peaks = maps > threshold * maps.amax(dim=(1, 2), keepdim=True)

    def fill(grad):
        grad[samples, labels].masked_fill_(peaks, value)

    return activation.register_hook(fill)


if __name__ == "__main__":
    torch.manual_seed(0)
    features = nn.Sequential(nn.Conv2d(1, 3, kernel_size=3), nn.ReLU())
    images, labels = torch.randn(4, 1, 6, 7), torch.tensor([2, 0, 1, 2])

    activation = features(images)
    fill_peak_gradients(activation, labels, value=333.0)
    activation.retain_grad()
    logits = activation.mean(dim=(2, 3))
    nn.functional.cross_entropy(logits, labels).backward()
    print("entries of the gradient that are 333:", (activation.grad == 333).sum().item())
