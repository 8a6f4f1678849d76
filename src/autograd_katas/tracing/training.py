"""Compares what the optimisers hold with what gets a gradient, over the whole run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor
from torch.optim import Optimizer

from autograd_katas.tracing.findings import Kind
from autograd_katas.tracing.leaves import Leaf, Leaves
from autograd_katas.tracing.record import Spot, Trouble, counted, listing
from autograd_katas.tracing.scene import Scene
from autograd_katas.tracing.source import Site

# A run that makes new models without end must not fill the memory with their leaves.
MAX_SUSPECTS = 2000
MAX_SPOTS = 20


class Holding(NamedTuple):
    """How an optimiser came by a leaf."""

    site: Site | None
    group_number: int


class Training:
    def __init__(self, scene: Scene, leaves: Leaves) -> None:
        self._record = scene.record
        self._leaves = leaves
        self._holdings: dict[Tensor, Holding] = scene.tensor_table()
        self._last_holding: Holding | None = None
        self._steps = 0
        self._step_site: Site | None = None
        self._fed_steps = 0
        self._frozen = 0
        # Held, and without a gradient at a step; with whether it had been used by then.
        self._starved: dict[Leaf, tuple[Site | None, bool]] = {}
        # With a gradient and no optimiser; with the number of steps taken before the first.
        self._unheld: dict[Leaf, int] = {}

    def optimiser_took(self, optimiser: Optimizer, site: Site | None) -> None:
        self._leaves.groups_taken += 1
        self._last_holding = Holding(site, self._leaves.groups_taken)
        for parameter in _parameters(optimiser):
            if parameter not in self._holdings:
                leaf = self._hold(parameter, self._last_holding)
                # What came before was setting up, as when weight norm computes a first weight.
                leaf.used_at = leaf.cut = None

    def _hold(self, parameter: Tensor, holding: Holding) -> Leaf:
        self._holdings.setdefault(parameter, holding)
        leaf = self._leaves.of(parameter)
        self._unheld.pop(leaf, None)
        return leaf

    def gradient_reached(self, tensor: Tensor, spot: Spot) -> None:
        leaf = self._leaves.of(tensor)
        leaf.has_gradient = True
        self._starved.pop(leaf, None)
        if leaf.models and tensor not in self._holdings:
            self._leaves.watch_memory(tensor)
            if leaf not in self._unheld and len(self._unheld) < MAX_SUSPECTS:
                self._unheld[leaf] = self._steps
                leaf.spot = spot if len(self._unheld) <= MAX_SPOTS else None

    def before_step(self, optimiser: Optimizer, site: Site | None) -> None:
        for parameter in _parameters(optimiser):
            leaf = self._hold(parameter, Holding(site, 0))
            for model in leaf.models:
                model.optimised = True
            leaf.has_seen_step = True
            # Loaded between steps, as a target network is, and not just from a final checkpoint.
            leaf.updated_by_hand |= leaf.reloaded
            if not leaf.has_gradient:
                self._leaves.watch_memory(parameter)

    def after_step(self, optimiser: Optimizer, site: Site | None) -> None:
        """Judged afterwards, because a closure runs its backward inside the step."""
        self._steps += 1
        self._step_site = site
        frozen, fed = 0, False
        for parameter in _parameters(optimiser):
            leaf = self._leaves.of(parameter)
            for model in leaf.models:
                model.optimised = True
            if parameter.is_leaf and parameter.grad is not None:
                leaf.has_gradient = True
            if leaf.has_gradient:
                fed = True
                self._starved.pop(leaf, None)
            elif not parameter.requires_grad:
                frozen += 1
            elif leaf in self._starved or len(self._starved) < MAX_SUSPECTS:
                holder = self._holdings.get(parameter, Holding(site, 0)).site or site
                self._starved[leaf] = (holder, leaf.used_at is not None)
        self._fed_steps += fed
        self._frozen = max(self._frozen, frozen)

    def conclude(self) -> None:
        if not self._steps:
            self._note_unrecorded()
            return
        unheld = [
            leaf
            for leaf, steps_before in self._unheld.items()
            if steps_before < self._steps and not (leaf.updated_by_hand or leaf.is_input)
        ]
        self._conclude_starved(unheld)
        self._conclude_unheld(unheld)
        if self._frozen:
            frozen = counted(self._frozen, "frozen parameter")
            self._record.note(f"An optimiser holds {frozen} (requires_grad is False).")

    def _note_unrecorded(self) -> None:
        """With no optimiser there is no telling which parameters were meant to learn."""
        leaves = [
            leaf
            for leaf in self._leaves.used_without_grad
            if leaf.used_in_training and not leaf.was_in_a_graph
        ]
        if leaves and self._record.pass_count:
            self._record.note(
                f"No gradient reached {_names(leaves)}, used with gradient recording off "
                f"(first at {leaves[0].used_at})."
            )

    def _conclude_starved(self, unheld: list[Leaf]) -> None:
        groups: dict[tuple[Site | None, str], list[Leaf]] = defaultdict(list)
        idle = []
        for leaf, (holder, was_used) in self._starved.items():
            if leaf.has_gradient or leaf.updated_by_hand:
                continue
            if was_used and leaf.used_in_training and not leaf.was_differentiated:
                groups[self._why_starved(leaf)].append(leaf)
            elif unheld and not self._fed_steps:
                why = f"The gradients go to other tensors, such as {unheld[0].name}."
                groups[holder, why].append(leaf)
            else:
                idle.append(leaf)
        for (site, why), leaves in groups.items():
            message = f"No gradient ever reached {_names(leaves)}, which an optimiser holds. {why}"
            kind = Kind.PARAMETER_WITHOUT_GRADIENT
            self._record.report(Trouble(kind, site or self._record.start, message))
        if idle:
            self._record.note(
                f"An optimiser holds {_names(idle)}, which no gradient reached. That is expected "
                "of a branch that training never took, or that the loss does not depend on."
            )

    def _why_starved(self, leaf: Leaf) -> tuple[Site | None, str]:
        if leaf.used_without_grad:
            why = (
                "This line computes with gradient recording off, as it is under `no_grad` and in "
                "the forward of a custom Function or of a reentrant checkpoint."
            )
            return leaf.used_at, why
        if not self._record.pass_count and not self._record.unseen:
            return self._step_site, "No backward pass ran before this step."
        if leaf.cut:
            return leaf.cut.site, f"This line {leaf.cut.how}."
        return leaf.used_at, "This line uses it, but no backward pass came back through its result."

    def _conclude_unheld(self, unheld: list[Leaf]) -> None:
        groups: dict[tuple[Site | None, str], list[Leaf]] = defaultdict(list)
        apart = []
        for leaf in unheld:
            if any(model.optimised for model in leaf.models):
                groups[self._why_unheld(leaf)].append(leaf)
            else:
                apart.append(leaf.models[-1].name)
        for (site, why), leaves in groups.items():
            message = f"Gradients reach {_names(leaves)}, which no optimiser holds. {why}"
            site = site or self._record.start
            self._record.report(
                Trouble(Kind.TENSOR_NOT_OPTIMISED, site, message, None, leaves[0].spot)
            )
        if apart:
            self._record.note(
                f"Gradients reach {listing(apart)}, of which no optimiser holds any part."
            )

    def _why_unheld(self, leaf: Leaf) -> tuple[Site | None, str]:
        holding = self._last_holding or Holding(None, 0)
        made_at = leaf.made_at or holding.site or leaf.used_at or self._step_site
        if not leaf.registered:
            why = (
                "`parameters()` lists only what a module registers: an nn.Parameter or a module "
                "that is an attribute, or is in a container such as nn.ModuleList."
            )
            return made_at, why
        if leaf.made_at and leaf.groups_before >= holding.group_number:
            return made_at, "This line ran after the optimiser was given its parameters."
        why = "If that is meant, `requires_grad_(False)` says so and saves the work."
        return holding.site or made_at, why


def _parameters(optimiser: Optimizer) -> Iterator[Tensor]:
    for group in vars(optimiser).get("param_groups", ()):
        yield from group["params"]


def _names(leaves: list[Leaf]) -> str:
    return listing([leaf.name for leaf in leaves])
