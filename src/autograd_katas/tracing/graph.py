"""Labels each node of the graph as the forward pass makes it.

The label lives in the node's own `metadata`, so it is freed with the graph.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from autograd_katas.tracing import internals
from autograd_katas.tracing.internals import HookTable, Node
from autograd_katas.tracing.operation import Operation
from autograd_katas.tracing.record import Spot
from autograd_katas.tracing.saved import Role, Saved, SavedTensors
from autograd_katas.tracing.scene import Scene
from autograd_katas.tracing.source import Site, user_site
from autograd_katas.tracing.tensors import Fault, fault_in

KEY = "autograd_katas"


class ForwardFault(NamedTuple):
    """Where a non-finite value first appeared in the forward pass."""

    fault: Fault
    site: Site | None


@dataclass(eq=False)
class Label:
    site: Site | None = None
    saved: list[Saved] = field(default_factory=list)
    tensor_hooks: list[weakref.ref[HookTable]] = field(default_factory=list)
    input_fault: ForwardFault | None = None
    output_fault: ForwardFault | None = None
    # What follows if backward gets this far.
    on_reached: list[Callable[[Spot], None]] = field(default_factory=list)


def label_of(node: Node) -> Label:
    metadata = node.metadata
    if KEY not in metadata:
        metadata[KEY] = Label()
    label: Label = metadata[KEY]
    return label


def children(node: Node) -> list[Node]:
    return [child for child, _ in node.next_functions if child is not None]


def walk(roots: Iterable[Node], enter: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node once. Keeps those seen, for a node's Python object is otherwise made anew."""
    waiting, seen = list(roots), set()
    while waiting:
        node = waiting.pop()
        if node not in seen and (enter is None or enter(node)):
            seen.add(node)
            yield node
            waiting.extend(children(node))


def nodes_of(tensors: Iterable[Tensor]) -> list[Node]:
    nodes = []
    for tensor in tensors:
        try:
            nodes.append(tensor.grad_fn)
        except RuntimeError:  # A view that may no longer be used; its next use will say so.
            continue
    return [node for node in nodes if node is not None]


class Graph:
    def __init__(self, scene: Scene, saved: SavedTensors) -> None:
        self._scene = scene
        self._saved = saved
        self._unfinished: list[tuple[weakref.ref[Node], Site | None, bool]] = []

    def label_operation(self, operation: Operation) -> list[Label]:
        """Labels the nodes that an operation made, and returns the labels of its results."""
        outputs = operation.results + operation.written
        heads = [n for n in nodes_of(outputs) if internals.node_number(n) in operation.node_numbers]
        nodes = self.label_new_nodes(heads, operation.node_numbers, operation.site)
        if operation.name not in ("__setitem__", "copy_"):
            for node in filter(internals.hides_saved_tensors, nodes):
                self._watch(
                    node, [("its operand", each) for each in operation.written], Role.GUESSED
                )
        inherited = _worst_input_fault(nodes)
        fault = fault_in(outputs) if heads else None
        for node in nodes:
            label_of(node).input_fault = inherited
        labels = [label_of(node) for node in heads]
        if fault:
            passed_on = inherited if inherited and inherited.fault == fault else None
            for label in labels:
                label.output_fault = passed_on or ForwardFault(fault, operation.site)
        return labels

    def label_new_nodes(self, heads: list[Node], numbers: range, site: Site | None) -> list[Node]:
        def is_new(node: Node) -> bool:
            return internals.node_number(node) in numbers and KEY not in node.metadata

        nodes = list(walk(heads, is_new))
        hooked = bool(nodes) and self._saving_is_hooked()
        for node in nodes:
            label_of(node).site = site
            if not hooked:
                self._watch(node, internals.saved_tensors(node))
        return nodes

    def function_applied(self, context: Node) -> None:
        """A custom Function's forward is about to run. What it saves is known only afterwards."""
        self.label_functions()
        self._unfinished.append((weakref.ref(context), user_site(), self._saving_is_hooked()))

    def label_functions(self) -> None:
        """Labels the custom Functions that have returned since the last call."""
        waiting, self._unfinished = self._unfinished, []
        for reference, site, hooked in waiting:
            node = reference()
            if node is None:
                continue
            if not internals.forward_has_returned(node):
                self._unfinished.append((reference, site, hooked))
                continue
            label = label_of(node)
            label.site = site
            label.input_fault = label.output_fault = _worst_input_fault([node])
            if not hooked:
                self._watch(node, internals.saved_tensors(node))
            # An input or output kept as `ctx.x` is saved too, only with no check by autograd.
            for name, value in vars(node).items():
                if isinstance(value, Tensor) and value.requires_grad:
                    self._watch(node, [(f"ctx.{name}", value)], Role.ATTRIBUTE)

    def _saving_is_hooked(self) -> bool:
        hooked = internals.saving_is_hooked()
        if hooked:
            self._scene.record.cannot_see(
                "tensors saved under saved_tensors_hooks, which non-reentrant checkpointing uses"
            )
        return hooked

    def _watch(
        self, node: Node, tensors: Iterable[tuple[str, Tensor]], role: Role = Role.SAVED
    ) -> None:
        watched = (self._saved.watch(name, tensor, role) for name, tensor in tensors)
        label_of(node).saved.extend(saved for saved in watched if saved is not None)


def _worst_input_fault(nodes: list[Node]) -> ForwardFault | None:
    labels = (child.metadata.get(KEY) for node in nodes for child in children(node))
    faults: list[ForwardFault] = [
        each.output_fault for each in labels if each and each.output_fault
    ]
    return min(faults, key=lambda each: each.fault != "NaN", default=None)
