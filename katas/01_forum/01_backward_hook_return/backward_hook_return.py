"""DeepLIFT attributions, computed as a backward pass with modified gradients."""

import torch
from torch import Tensor, nn

NONLINEAR = (nn.Sigmoid, nn.Tanh, nn.ReLU)


def deeplift(model: nn.Module, x: Tensor, baseline: Tensor) -> Tensor:
    """How much each entry of `x` contributes to `model(x) - model(baseline)`."""
    layers = [module for module in model.modules() if isinstance(module, NONLINEAR)]
    passes = {layer: [] for layer in layers}  # (input, output) on the baseline, then on x

    def remember(layer, args, output):
        passes[layer].append((args[0].detach(), output.detach()))

    def rescale(layer, grad_input, grad_output):
        x_in, x_out = passes[layer][1]
        return x_out / x_in

    handles = [layer.register_forward_hook(remember) for layer in layers]
    handles += [layer.register_full_backward_hook(rescale) for layer in layers]
    try:
        with torch.no_grad():
            model(baseline)
        probe = x.detach().requires_grad_()
        (multipliers,) = torch.autograd.grad(model(probe).sum(), probe)
    finally:
        for handle in handles:
            handle.remove()
    return multipliers * (x - baseline)


if __name__ == "__main__":
    net = nn.Sequential(
        nn.Linear(2, 2, bias=False), nn.Sigmoid(), nn.Linear(2, 1, bias=False), nn.Sigmoid()
    )
    with torch.no_grad():
        net[0].weight.copy_(torch.tensor([[1.0, 2.0], [-1.0, 2.0]]))
        net[2].weight.copy_(torch.tensor([[1.0, 2.0]]))
    x, baseline = torch.ones(1, 2), torch.zeros(1, 2)
    attributions = deeplift(net, x, baseline)
    print("attributions:", attributions)
    print(f"their sum: {attributions.sum().item():.4f}")
    print(f"net(x) - net(baseline): {(net(x) - net(baseline)).item():.4f}")
