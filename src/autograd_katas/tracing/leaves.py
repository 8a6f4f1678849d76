"""Keeps what is known about each leaf tensor: its name, its use, and what cut it off."""

import weakref
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor, nn

from autograd_katas.tracing import internals
from autograd_katas.tracing.graph import label_of, nodes_of, walk
from autograd_katas.tracing.models import Member
from autograd_katas.tracing.operation import Operation
from autograd_katas.tracing.record import Spot
from autograd_katas.tracing.scene import Scene
from autograd_katas.tracing.source import Site
from autograd_katas.tracing.tensors import shape_of

# Operations whose result has no history, the likeliest culprits first.
CUTS = {
    **dict.fromkeys(("detach", "data", "tensor"), 0),
    **dict.fromkeys(("item", "tolist", "__float__"), 1),
    **dict.fromkeys(("argmax", "argmin", "long", "int", "bool", "gt", "ge", "lt", "le"), 2),
}
STEPS = frozenset({"add", "sub", "addcdiv", "addcmul"})
MAX_WALKS_PER_CUT = 4
MAX_LEAVES_NOTED = 200


class Cut(NamedTuple):
    rank: int
    site: Site | None
    how: str


@dataclass(eq=False)
class Model:
    """A module that was called from outside any other."""

    name: str
    calls: int = 0
    parameters_made_at_census: int = -1
    called_with_grad: bool = False
    optimised: bool = False


@dataclass(eq=False)
class Leaf:
    shape: str
    made_at: Site | None = None
    # How many parameter groups optimisers had taken by then.
    groups_before: int = 0
    path: str | None = None
    registered: bool = False
    models: list[Model] = field(default_factory=list)
    is_input: bool = False
    used_at: Site | None = None
    used_without_grad: bool = False
    used_in_evaluating: Model | None = None
    cut: Cut | None = None
    was_in_a_graph: bool = False
    has_gradient: bool = False
    # A loss made of derivatives rightly loses some parameters, such as the last bias.
    was_differentiated: bool = False
    has_seen_step: bool = False
    updated_by_hand: bool = False
    reloaded: bool = False
    spot: Spot | None = None
    pin: internals.Pin | None = None

    @property
    def name(self) -> str:
        return self.path or f"a tensor of shape {self.shape}"

    @property
    def used_in_training(self) -> bool:
        """A branch that a model takes only under `no_grad`, as in sampling, is not cut off."""
        model = self.used_in_evaluating
        return self.used_at is not None and not (model and model.called_with_grad)


class Leaves:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._leaves: dict[Tensor, Leaf] = scene.tensor_table()
        self._by_memory: weakref.WeakValueDictionary[int | None, Leaf] = (
            weakref.WeakValueDictionary()
        )
        self._walks: Counter[Site | None] = Counter()
        # The latest result that could be an update out of place, and the leaf it started from.
        self._successor: tuple[internals.Pin, Leaf] | None = None
        self.groups_taken = 0
        self.used_without_grad: deque[Leaf] = deque(maxlen=MAX_LEAVES_NOTED)

    def of(self, tensor: Tensor) -> Leaf:
        leaf = self._leaves.get(tensor)
        if leaf is None:
            leaf = self._leaves[tensor] = Leaf(shape_of(tensor))
        return leaf

    def made(self, tensor: Tensor, site: Site | None) -> None:
        leaf = self.of(tensor)
        if leaf.made_at is None:
            leaf.made_at, leaf.groups_before = site, self.groups_taken
        if self._successor and self._successor[0].memory == internals.memory_id(tensor):
            leaf.updated_by_hand = self._successor[1].updated_by_hand = True

    def watch_memory(self, tensor: Tensor) -> None:
        """From now on, knows this leaf behind its `.data` and `detach()` too."""
        memory, leaf = internals.memory_id(tensor), self.of(tensor)
        if self._by_memory.get(memory) is not leaf and internals.is_plain(tensor):
            if leaf.pin and self._by_memory.get(leaf.pin.memory) is leaf:
                del self._by_memory[leaf.pin.memory]
            self._by_memory[memory], leaf.pin = leaf, internals.Pin(tensor)

    def belongs_to(self, model: Model, member: Member) -> None:
        tensor = member.value
        if isinstance(tensor, nn.Module) or not tensor.requires_grad:
            return
        tensors, path = [tensor], member.path
        if not tensor.is_leaf:
            # As in `self.w = nn.Parameter(...) * 0.1`, which hides the parameter from the module.
            nodes = nodes_of([tensor])
            site = label_of(nodes[0]).site if nodes else None
            tensors = leaves_under(tensor) if site and site.function == "__init__" else []
            path = f"the leaf behind {path}"
        for each in tensors:
            leaf = self.of(each)
            if model not in leaf.models:
                # A layer may be called alone before the model that gives it its full name.
                if leaf.path is None or (tensor.is_leaf and path.count(".") > leaf.path.count(".")):
                    leaf.path = path
                leaf.models = [*leaf.models[-3:], model]
            leaf.registered |= member.registered

    def see(self, operation: Operation) -> None:
        self._see_updates(operation)
        self._see_successor(operation)
        # A stale view raises when asked whether it is a leaf. Its base never does.
        tracked = [internals.base(each) for each in operation.operands if each.requires_grad]
        if operation.name == "requires_grad_" or not tracked:
            for result in operation.results:
                if result.requires_grad and result.is_leaf:
                    self.made(result, operation.site)
        if operation.results or operation.name in CUTS:
            self._see_uses(operation)
            self._see_cuts(operation, tracked)

    def _see_updates(self, operation: Operation) -> None:
        if operation.name == "data=" and operation.by_user:
            leaves = [self._leaves.get(operation.operands[0])]
        elif operation.written and not internals.is_optimizer_code(operation.caller):
            leaves = [self._by_memory.get(internals.memory_id(each)) for each in operation.written]
        else:
            return
        for leaf in leaves:
            # Any earlier write is initialisation.
            if leaf and (leaf.has_gradient or leaf.has_seen_step):
                if internals.is_loading_state(operation.caller):
                    leaf.reloaded = True
                else:
                    leaf.updated_by_hand = True

    def _see_successor(self, operation: Operation) -> None:
        """As in `self.w = nn.Parameter(self.w - rate * self.w.grad)`."""
        if operation.name in STEPS and len(operation.operands) > 1 and operation.results:
            leaf = self._by_memory.get(internals.memory_id(operation.operands[0]))
            if leaf and leaf.has_gradient and internals.is_plain(operation.results[0]):
                self._successor = (internals.Pin(operation.results[0]), leaf)

    def _see_uses(self, operation: Operation) -> None:
        """A leaf is used if a forward pass reads it. To log or to copy it is no use."""
        modules = self._scene.here.modules
        tensors = [internals.base(operand) for operand in operation.sources]
        if operation.targets and not operation.node_numbers:
            return
        if modules:
            if not (operation.node_numbers or modules[-1].training):
                return
        # A leaf outside any model has no forward to be seen in. It is used when it meets data.
        elif not (operation.grad_enabled and _mixes_in_data(tensors)):
            return
        for tensor in tensors:
            if tensor.requires_grad:
                leaf = self.of(tensor) if tensor.is_leaf else None
            else:
                leaf = self._by_memory.get(internals.memory_id(tensor))
            if leaf is None or leaf.has_gradient or (leaf.models and not modules):
                continue
            evaluating = self._scene.here.evaluating if modules else None
            if leaf.used_at and (evaluating or not leaf.used_in_evaluating):
                continue
            leaf.used_in_evaluating = evaluating
            leaf.used_at, leaf.used_without_grad = operation.site, not operation.grad_enabled
            if not operation.grad_enabled:
                self.used_without_grad.append(leaf)
            elif not tensor.requires_grad:
                leaf.cut = Cut(0, operation.site, "uses it detached from the graph")

    def _see_cuts(self, operation: Operation, tracked: list[Tensor]) -> None:
        if not tracked:
            return
        rank = CUTS.get(operation.name)
        name = {"tensor": "torch.tensor", "__float__": "float"}.get(operation.name, operation.name)
        how = f"with `{name}`"
        if rank is None and not (operation.grad_enabled or internals.in_custom_forward()):
            rank, how = 2, "by computing under `no_grad`"
        if rank is None:
            return
        in_forward = bool(self._scene.here.modules) and operation.grad_enabled
        for tensor in tracked:
            if tensor.is_leaf and rank == 0:
                self.watch_memory(tensor)
        sources = [each for each in tracked if in_forward or not each.is_leaf]
        if not sources or self._walks[operation.site] >= MAX_WALKS_PER_CUT:
            return
        self._walks[operation.site] += 1
        cut = Cut(rank, operation.site, f"cuts the graph that leads back to it, {how}")
        for leaf in (self.of(each) for source in sources for each in leaves_under(source)):
            if leaf.cut is None or rank < leaf.cut.rank:
                leaf.cut = cut


def _mixes_in_data(tensors: list[Tensor]) -> bool:
    several = len(set(map(id, tensors))) > 1
    return several and not all(isinstance(tensor, nn.Parameter) for tensor in tensors)


def leaves_under(tensor: Tensor) -> list[Tensor]:
    if tensor.is_leaf:
        return [tensor]
    leaves = map(internals.leaf_of, walk(nodes_of([tensor])))
    return [leaf for leaf in leaves if leaf is not None]
