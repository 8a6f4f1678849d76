"""Log the gradient at one layer of somebody else's model, to rank that layer's channels."""

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


def log_output_gradient(model: nn.Module, name: str, log: list[Tensor]) -> RemovableHandle:
    """In every backward, append to `log` the gradient of the output of the layer `name`."""
    layer = model.get_submodule(name)

    def record(module, grad_input, grad_output):
        log.append(grad_output[0])

    return layer.register_full_backward_hook(record)


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 6, kernel_size=3)
        self.conv = nn.Conv2d(6, 4, kernel_size=3)
        self.head = nn.Linear(4, 2)

    def forward(self, images):
        features = self.conv(self.stem(images).tanh())
        features = nn.functional.relu(features, inplace=True)
        return self.head(features.mean(dim=(2, 3)))


if __name__ == "__main__":
    torch.manual_seed(0)
    model, log = Backbone(), []
    log_output_gradient(model, "conv", log)
    images, labels = torch.randn(5, 3, 8, 9), torch.tensor([0, 1, 1, 0, 1])
    nn.functional.cross_entropy(model(images), labels).backward()
    sensitivity = log[0].abs().sum(dim=(0, 2, 3))
    print("channels, most sensitive first:", sensitivity.argsort(descending=True).tolist())
