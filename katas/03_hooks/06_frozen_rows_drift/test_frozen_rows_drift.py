import pytest
import torch
from torch import nn

from autograd_katas.checks import count_hooks, expect_close, require

NEW, OLD = [5, 1], [0, 2, 3, 4, 6]


def case(device, dtype):
    """A table, a copy of its weights, a batch of prompts, and a loss on the prompts' vectors."""
    embedding = nn.Embedding(7, 3).to(device, dtype)
    prompts = torch.tensor([[0, 5, 2], [1, 3, 5], [4, 1, 0], [2, 2, 1]], device=device)
    targets = torch.randn(4, 3).to(device, dtype)

    def loss_of(vectors):
        return (vectors.sum(dim=1) - targets).square().mean()

    return embedding, embedding.weight.detach().clone(), prompts, loss_of


def expect_frozen(table, before, when):
    moved = (table[OLD] - before[OLD]).abs()
    require(
        torch.equal(table[OLD], before[OLD]),
        f"{when}, {int(moved.ne(0).any(dim=1).sum())} of the {len(OLD)} frozen rows changed, by up "
        f"to {moved.max():.3g}.\nWhat, apart from its gradient, can move a weight?",
    )


def test_the_other_rows_end_where_they_began(answer, device, dtype):
    embedding, before, prompts, loss_of = case(device, dtype)
    answer.learn_tokens(embedding, NEW, lambda: loss_of(embedding(prompts)), 5, 0.1, 0.3)
    expect_frozen(embedding.weight.detach(), before, "In 5 steps")


def test_the_other_rows_hold_still_on_the_way(answer, device, dtype):
    embedding, before, prompts, loss_of = case(device, dtype)
    tables = []

    def compute_loss():
        tables.append(embedding(torch.arange(7, device=device)).detach())
        return loss_of(embedding(prompts))

    answer.learn_tokens(embedding, NEW, compute_loss, 4, 0.1, 0.3)
    for step, table in enumerate(tables, start=1):
        expect_frozen(table, before, f"As the loss of step {step} saw them")


@pytest.mark.parametrize(("lr", "decay"), [(0.1, 0.3), (0.02, 0.0)])
def test_the_new_rows_follow_adamw(answer, device, dtype, lr, decay):
    embedding, before, prompts, loss_of = case(device, dtype)
    rows, ids = before[NEW].requires_grad_(), torch.tensor(NEW, device=device)
    optimizer = torch.optim.AdamW([rows], lr=lr, weight_decay=decay)
    for _ in range(5):
        optimizer.zero_grad()
        loss_of(before.index_put((ids,), rows)[prompts]).backward()
        optimizer.step()
    answer.learn_tokens(embedding, NEW, lambda: loss_of(embedding(prompts)), 5, lr, decay)
    expect_close(
        embedding.weight[NEW],
        rows,
        f"The new rows after 5 steps with lr={lr} and weight_decay={decay}",
        "They need AdamW's whole update, decay included, from a loss that sees the true old rows.",
    )


def test_the_table_is_ordinary_afterwards(answer, device, dtype):
    embedding, _, prompts, loss_of = case(device, dtype)
    weight = embedding.weight
    answer.learn_tokens(embedding, NEW, lambda: loss_of(embedding(prompts)), 2)
    require(embedding.weight is weight, "embedding.weight is no longer the same parameter.")
    require(count_hooks(embedding) == 0, "A hook is still on the table after training.")
    require(weight.requires_grad, "embedding.weight no longer requires grad.")
    upstream = torch.randn(7, 3).to(device, dtype)
    (grad,) = torch.autograd.grad(embedding(torch.arange(7, device=device)), weight, upstream)
    expect_close(grad, upstream, "The table's gradient in a later backward")
