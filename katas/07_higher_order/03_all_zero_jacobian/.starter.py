"""How alike do two inputs look to a network? Compare their Jacobians: the tangent kernel."""

import torch
from torch import Tensor, nn


def parameter_jacobian(model: nn.Module, x: Tensor) -> dict[str, Tensor]:
    """For each parameter's name, d output / d parameter: [*output.shape, *parameter.shape]."""
    parameters = {name: parameter.detach() for name, parameter in model.named_parameters()}

    def predict(parameters):
        return model(x)

    return torch.func.jacrev(predict)(parameters)


def tangent_kernel(model: nn.Module, x: Tensor) -> Tensor:
    """[N, N]: the inner products of the samples' Jacobians."""
    blocks = parameter_jacobian(model, x).values()
    rows = torch.cat([block.flatten(start_dim=1) for block in blocks], dim=1)
    return rows @ rows.T


if __name__ == "__main__":
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    print(tangent_kernel(model, torch.randn(3, 4)).detach())
