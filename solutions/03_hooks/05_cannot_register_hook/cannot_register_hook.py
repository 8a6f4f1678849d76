"""Grad-CAM: a heat map of where in each image a classifier found its class."""

import torch
from torch import Tensor, nn


def grad_cam(model: nn.Module, layer: nn.Module, images: Tensor, classes: Tensor) -> Tensor:
    """Weigh `layer`'s channels by their mean gradient, and add them up: one map per image."""
    seen = {}

    def watch(module, args, output):
        seen["maps"] = output
        output.register_hook(lambda grad: seen.update(grad=grad))

    # A graph is recorded only in grad mode, and only downstream of something that requires grad.
    images = images.detach().requires_grad_()
    with torch.enable_grad(), layer.register_forward_hook(watch):
        score = model(images).gather(1, classes[:, None]).sum()
    score.backward(inputs=[seen["maps"]])
    weights = seen["grad"].mean(dim=(2, 3), keepdim=True)
    return (weights * seen["maps"].detach()).sum(dim=1).relu()


def classifier() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, 4, kernel_size=3),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 3),
    )


@torch.no_grad()
def evaluate(model: nn.Sequential, images: Tensor) -> None:
    classes = model(images).argmax(dim=1)
    heat = grad_cam(model, model[1], images, classes)
    print("in evaluation, hottest value:", f"{heat.max():.4f}")


if __name__ == "__main__":
    torch.manual_seed(0)
    model, images = classifier().eval(), torch.randn(3, 1, 6, 8)
    heat = grad_cam(model, model[1], images, model(images).argmax(dim=1))
    print("on its own, hottest value:   ", f"{heat.max():.4f}")
    evaluate(model, images)
