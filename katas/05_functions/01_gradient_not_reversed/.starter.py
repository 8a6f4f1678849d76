"""Make a speech encoder forget who is speaking, by training it against a speaker classifier."""

import torch
from torch import Tensor, nn


class GradientReversal(nn.Module):
    """The identity on the way forward, and a factor of `-strength` on the way back."""

    def __init__(self, strength: float = 1.0):
        super().__init__()
        self.strength = strength

    def forward(self, x: Tensor) -> Tensor:
        return x

    def backward(self, grad_output: Tensor) -> Tensor:
        return -self.strength * grad_output


if __name__ == "__main__":
    torch.manual_seed(0)
    encoder, classifier = nn.Linear(6, 3), nn.Linear(3, 4)
    frames, speakers = torch.randn(8, 6), torch.randint(4, (8,))

    for label, layer in [("without", nn.Identity()), ("with", GradientReversal())]:
        encoder.zero_grad()
        logits = classifier(layer(encoder(frames)))
        nn.functional.cross_entropy(logits, speakers).backward()
        print(f"encoder's gradient {label:>7} the layer:", encoder.bias.grad)
