"""Add image features to a span of a long token sequence, without copying the sequence."""

import torch
from torch import Tensor, nn
from torch.autograd import Function


class AddToSpan(Function):
    """In place, add `update`, [N, S, D], to S tokens of `hidden`, [N, T, D], from `start` on."""

    @staticmethod
    def forward(ctx, hidden: Tensor, update: Tensor, start: int) -> Tensor:
        ctx.span = slice(start, start + update.shape[1])
        hidden[:, ctx.span] += update
        return hidden

    @staticmethod
    def backward(ctx, grad_output: Tensor) -> tuple[Tensor, Tensor, None]:
        return grad_output, grad_output[:, ctx.span], None


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 4)
        self.projector = nn.Linear(6, 4)
        self.head = nn.Linear(4, 10)

    def forward(self, tokens: Tensor, patches: Tensor) -> Tensor:
        hidden = self.embedding(tokens)
        AddToSpan.apply(hidden, self.projector(patches), 1)
        return self.head(hidden.mean(dim=1))


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Captioner()
    logits = model(torch.randint(10, (3, 7)), torch.randn(3, 2, 6))
    nn.functional.cross_entropy(logits, torch.tensor([4, 0, 9])).backward()
    for name, layer in model.named_children():
        grad = layer.weight.grad
        print(f"gradient norm of the {name}:", None if grad is None else f"{grad.norm():.3f}")
