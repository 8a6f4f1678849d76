"""Fine-tune small adapters inside a frozen encoder, with checkpointing to save memory."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def encode(embedding: nn.Module, blocks: Iterable[nn.Module], tokens: Tensor) -> Tensor:
    """Embed `tokens` and run the blocks, which recompute their activations in backward."""
    hidden = embedding(tokens)
    for block in blocks:
        hidden = checkpoint(block, hidden, use_reentrant=True)
    return hidden


class AdaptedBlock(nn.Module):
    """A pretrained layer that stays as it is, and a low-rank adapter that learns."""

    def __init__(self, width: int, rank: int):
        super().__init__()
        self.pretrained = nn.Linear(width, width).requires_grad_(False)
        self.down = nn.Linear(width, rank, bias=False)
        self.up = nn.Linear(rank, width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + torch.tanh(self.pretrained(hidden) + self.up(self.down(hidden)))


if __name__ == "__main__":
    torch.manual_seed(0)
    embedding = nn.Embedding(50, 16).requires_grad_(False)
    blocks = nn.ModuleList(AdaptedBlock(16, rank=2) for _ in range(3))
    head = nn.Linear(16, 4)
    tokens, labels = torch.randint(50, (8, 12)), torch.randint(4, (8,))

    logits = head(encode(embedding, blocks, tokens).mean(dim=1))
    nn.functional.cross_entropy(logits, labels).backward()
    print("head has a gradient:", head.weight.grad is not None)
    print("adapters have one:  ", [block.up.weight.grad is not None for block in blocks])
