"""Show which pixels of a photograph a classifier's score depends on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def pixel_gradients(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    mean: Sequence[float] = MEAN,
    std: Sequence[float] = STD,
) -> Tensor:
    """The gradient of each image's score for its label, with respect to its raw pixels."""
    shift = images.new_tensor(mean).view(-1, 1, 1)
    scale = images.new_tensor(std).view(-1, 1, 1)
    pixels = images.detach().requires_grad_()
    pixels = (pixels - shift) / scale
    scores = model(pixels).gather(1, labels[:, None])
    scores.sum().backward()
    return pixels.grad


if __name__ == "__main__":
    torch.manual_seed(0)
    classifier = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(96, 5))
    classifier.eval().requires_grad_(False)
    photos, labels = torch.rand(4, 3, 6, 8), torch.tensor([3, 0, 4, 3])

    gradients = pixel_gradients(classifier, photos, labels)
    saliency = gradients.abs().amax(dim=1)
    print("most telling pixel of each photo:", saliency.flatten(1).argmax(dim=1).tolist())
