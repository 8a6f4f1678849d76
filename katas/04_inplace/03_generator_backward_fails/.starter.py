"""Train a small GAN to draw sine waves."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.optim import Optimizer


def train_round(
    generator: nn.Module,
    discriminator: nn.Module,
    opt_g: Optimizer,
    opt_d: Optimizer,
    real: Tensor,
    noise: Tensor,
) -> tuple[float, float]:
    """Give the discriminator its turn, and then the generator. Return their losses."""
    fake = generator(noise)
    real_score, fake_score = discriminator(real), discriminator(fake)

    loss_d = softplus(-real_score).mean() + softplus(fake_score).mean()
    opt_d.zero_grad()
    loss_d.backward(retain_graph=True)
    opt_d.step()

    loss_g = softplus(-fake_score).mean()
    opt_g.zero_grad()
    loss_g.backward()
    opt_g.step()
    return loss_d.item(), loss_g.item()


if __name__ == "__main__":
    torch.manual_seed(0)
    generator = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 15))
    discriminator = nn.Sequential(nn.Linear(15, 32), nn.ReLU(), nn.Linear(32, 1))
    opt_g = torch.optim.Adam(generator.parameters(), lr=1e-3)
    opt_d = torch.optim.Adam(discriminator.parameters(), lr=1e-3)
    wave = torch.linspace(-torch.pi, torch.pi, 15).sin()

    for done in range(1, 151):
        real, noise = wave + 0.02 * torch.randn(16, 15), torch.randn(16, 4)
        loss_d, loss_g = train_round(generator, discriminator, opt_g, opt_d, real, noise)
        if done % 50 == 0:
            print(f"round {done}: discriminator {loss_d:.2f}, generator {loss_g:.2f}")
