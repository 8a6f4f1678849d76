"""Local self-attention over a batch of padded sequences, with a penalty on diffuse weights."""

import torch
from torch import Tensor, nn


def attend(
    attention: nn.MultiheadAttention, x: Tensor, padding: Tensor, reach: int = 1
) -> tuple[Tensor, Tensor]:
    """Let each token attend to the tokens at most `reach` places away from it.

    `x` is `[batch, length, width]`, and `padding` is `[batch, length]`, true where there is no
    token. Returns the output, shaped like `x`, and the weights, `[batch, length, length]`.
    """
    places = torch.arange(x.shape[1], device=x.device)
    too_far = (places[:, None] - places).abs() > reach
    output, weights = attention(x, x, x, attn_mask=too_far, key_padding_mask=padding)
    unused = padding[:, :, None]
    return output.masked_fill(unused, 0), weights.masked_fill(unused, 0)


if __name__ == "__main__":
    torch.manual_seed(0)
    attention = nn.MultiheadAttention(8, num_heads=2, batch_first=True)
    x, target = torch.randn(3, 6, 8), torch.randn(3, 6, 8)

    for lengths in ([6, 6, 6], [6, 5, 5], [6, 5, 3]):
        padding = torch.arange(6) >= torch.tensor(lengths)[:, None]
        output, weights = attend(attention, x, padding)
        diffuseness = (weights * (1 - weights)).sum(dim=2)
        loss = (output - target)[~padding].square().mean() + 0.1 * diffuseness[~padding].mean()
        attention.zero_grad()
        loss.backward()
        norm = attention.in_proj_weight.grad.norm()
        print(f"lengths {lengths}: loss {loss.item():.3f}, gradient norm {norm:.3f}")
