"""A soft regression tree that grows where it is most to blame for the loss."""

import torch
from torch import Tensor, nn


class Node(nn.Module):
    def __init__(self, weight: Tensor):
        super().__init__()
        self.weight = nn.Parameter(weight.detach().clone())
        self.left = self.right = None
        self.blame, self.reports = 0.0, 0
        self.register_full_backward_hook(self.report)

    def report(self, module, grad_input, grad_output):
        self.reports += 1
        if self.left is None:
            self.blame = grad_output[0].square().sum().item()
        else:
            self.blame = self.left.blame + self.right.blame

    def forward(self, x: Tensor) -> Tensor:
        score = x @ self.weight
        if self.left is None:
            return score
        gate = score.sigmoid()
        # Only calling a module wires its hooks into the graph.
        return gate * self.left(x) + (1 - gate) * self.right(x)

    def split(self) -> list[nn.Parameter]:
        self.left, self.right = Node(self.weight), Node(self.weight)
        return [self.left.weight, self.right.weight]


class Tree(nn.Module):
    def __init__(self, weight: Tensor):
        super().__init__()
        self.root = Node(weight)

    def forward(self, x: Tensor) -> Tensor:
        if not x.requires_grad:
            # With no input gradient to wait for, a parent's hook fires before its children's.
            x = x.detach().requires_grad_()
        return self.root(x)


def fit(tree: Tree, x: Tensor, y: Tensor, steps: int, grow_every: int) -> list[float]:
    optimizer, losses = torch.optim.Adam(tree.parameters(), lr=0.05), []
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = (tree(x) - y).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step % grow_every == 0 and step < steps:
            leaves = [node for node in tree.root.modules() if node.left is None]
            optimizer.add_param_group({"params": max(leaves, key=lambda leaf: leaf.blame).split()})
    return losses


if __name__ == "__main__":
    torch.manual_seed(0)
    tree, x = Tree(torch.randn(3)), torch.randn(64, 3)
    fit(tree, x, x[:, 0].abs(), steps=30, grow_every=10)
    for name, node in tree.root.named_modules(prefix="root"):
        print(f"{name:18} reports: {node.reports:2}   blame: {node.blame:.6f}")
