"""Teach a pretrained embedding table some new tokens, and leave its vocabulary alone."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def learn_tokens(
    embedding: nn.Embedding,
    new_ids: list[int],
    compute_loss: Callable[[], Tensor],
    steps: int,
    lr: float = 0.05,
    weight_decay: float = 0.01,
) -> None:
    """Train the rows `new_ids` of `embedding` with AdamW. All other rows are frozen."""
    table = embedding.weight
    frozen = torch.ones(len(table), 1, dtype=torch.bool, device=table.device)
    frozen[new_ids] = False
    original = table.detach().clone()
    optimizer = torch.optim.AdamW([table], lr=lr, weight_decay=weight_decay)
    with table.register_hook(lambda grad: grad.masked_fill(frozen, 0)):
        for _ in range(steps):
            optimizer.zero_grad()
            compute_loss().backward()
            optimizer.step()
            # Weight decay moves a row even when its gradient is zero, so put those rows back.
            with torch.no_grad():
                table.copy_(torch.where(frozen, original, table))


if __name__ == "__main__":
    torch.manual_seed(0)
    words = ["a", "photo", "of", "<my-cat>"]
    embedding = nn.Embedding(len(words), 8)
    pretrained = embedding.weight.detach().clone()
    prompt, concept = torch.arange(len(words)), torch.randn(8)

    learn_tokens(embedding, [3], lambda: (embedding(prompt).sum(0) - concept).square().mean(), 300)
    grads = torch.zeros_like(pretrained) if embedding.weight.grad is None else embedding.weight.grad
    for word, row, old, grad in zip(words, embedding.weight, pretrained, grads, strict=True):
        print(f"{word:8}  last gradient {grad.norm():.4f}  moved by {(row - old).norm():.4f}")
