"""Steer a model by nudging one layer's output, without editing the model's code."""

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


def shift_output(module: nn.Module, amount: float) -> RemovableHandle:
    """Add `amount` to what `module` returns, or to the first of the things it returns."""

    def shift(module, args, output):
        features = output if isinstance(output, Tensor) else output[0]
        features += amount
        return output

    return module.register_forward_hook(shift)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x):
        scores = self.linear(x)
        return scores.relu(), scores.softmax(dim=1)


if __name__ == "__main__":
    torch.manual_seed(0)
    encoder = Encoder()
    shift_output(encoder, 2.0)
    features, attention = encoder(torch.randn(5, 4))
    print("smallest feature:", features.min().item())
    (features * attention).sum().backward()
    print("bias gradient:", encoder.linear.bias.grad)
