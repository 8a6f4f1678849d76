"""Shield one layer of a trained model from outliers, without editing the model's code."""

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


def clip_inputs(module: nn.Module, limit: float) -> RemovableHandle:
    """Clamp every floating-point tensor that `module` is called with to [-limit, limit]."""

    def clip(value):
        if isinstance(value, Tensor) and value.is_floating_point():
            return value.clamp(-limit, limit)
        return value

    def before_forward(module, args, kwargs):
        return tuple(clip(value) for value in args), {k: clip(v) for k, v in kwargs.items()}

    # A hook is shown only the positional arguments, unless it asks for the rest.
    return module.register_forward_pre_hook(before_forward, with_kwargs=True)


class Fusion(nn.Module):
    def forward(self, hidden, context, weight=0.5):
        return torch.lerp(hidden, context, weight)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.fusion = Fusion()

    def forward(self, text, image):
        return self.fusion(text, context=image, weight=0.25)


if __name__ == "__main__":
    decoder = Decoder()
    clip_inputs(decoder.fusion, limit=1.0)
    calm, spike = torch.tensor([0.2, -0.4]), torch.tensor([0.2, 400.0])
    print("outlier in the text: ", decoder(spike, calm))
    print("outlier in the image:", decoder(calm, spike))
