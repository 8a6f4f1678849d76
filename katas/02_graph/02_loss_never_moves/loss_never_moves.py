"""Teach a search engine to put first the result that the user clicked."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def ranking_loss(
    scorer: nn.Module, results: Sequence[Tensor], clicks: Sequence[int], temperature: float = 1.0
) -> Tensor:
    """The mean over the searches of -log p(the clicked result).

    `results[i]` has a row of features for each result of search `i`, however many there were.
    """
    losses = []
    for features, clicked in zip(results, clicks, strict=True):
        scores = scorer(features).squeeze(1) / temperature
        losses.append(-scores.log_softmax(dim=0)[clicked])
    return torch.tensor(losses, requires_grad=True).mean()


if __name__ == "__main__":
    torch.manual_seed(0)
    results = [torch.randn(count, 4) for count in (3, 7, 5, 2, 9, 4)]
    clicks = [int(features[:, 0].argmax()) for features in results]
    scorer = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(scorer.parameters(), lr=0.5)

    for step in range(31):
        loss = ranking_loss(scorer, results, clicks)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step:2}: loss {loss.item():.4f}")
