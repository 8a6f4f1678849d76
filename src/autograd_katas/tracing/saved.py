"""Finds writes to a tensor between the node that saved it and the backward that reads it."""

import weakref
from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import Tensor

from autograd_katas.tracing import internals
from autograd_katas.tracing.findings import Kind
from autograd_katas.tracing.operation import Operation
from autograd_katas.tracing.record import Spot, Trouble
from autograd_katas.tracing.scene import Scene
from autograd_katas.tracing.source import Site
from autograd_katas.tracing.tensors import shape_of

# A constraint that is applied again, such as `renorm`, moves values by a little more than rounding.
DRIFT = 1e-5


class Role(Enum):
    SAVED = auto()
    # Kept as an attribute of a custom Function's `ctx`, where autograd checks nothing.
    ATTRIBUTE = auto()
    # Perhaps saved, by a node that does not say. Only backward's refusal to run confirms it.
    GUESSED = auto()


class Write(NamedTuple):
    site: Site | None
    spelling: str
    writer: str | None


class Saved:
    """Watches one saved tensor through an alias, which goes when the node lets the tensor go."""

    def __init__(self, name: str, tensor: Tensor, role: Role) -> None:
        self.label = f"{name} {shape_of(tensor)}"
        self.role = role
        self.memory = internals.memory_id(tensor)
        self.version = internals.version(tensor)
        # A node holds a leaf itself, and so it also sees what is assigned to the leaf's `.data`.
        # Only one that learns is followed: running estimates are kept that way on purpose.
        is_leaf = tensor.requires_grad and internals.base(tensor) is tensor and tensor.is_leaf
        self.identity = internals.identity(tensor) if is_leaf else None
        self.alias: Tensor | None = tensor.detach()
        self.original_values: Tensor | None = None
        # Autograd counts most writes and then refuses to run. One through `.data` it misses.
        self.counted_write: Write | None = None
        self.silent_write: Write | None = None

    @property
    def current_version(self) -> int | None:
        return None if self.alias is None else internals.version(self.alias)

    def values_changed(self) -> bool:
        alias, before = self.alias, self.original_values
        if alias is None or before is None or not internals.is_plain(alias):
            return False
        if (alias.shape, alias.dtype, alias.device) != (before.shape, before.dtype, before.device):
            return False  # Moved or put away, as offloading does.
        if not (alias.is_floating_point() or alias.is_complex()):
            return not torch.equal(alias, before)
        # To add noise and take it off again restores a tensor only up to rounding.
        scale = before.abs().nan_to_num(0, 0, 0).max().item()
        slack = 4 * torch.finfo(alias.dtype).eps * scale
        return not torch.allclose(alias, before, rtol=DRIFT, atol=slack, equal_nan=True)

    def release(self) -> None:
        self.alias = self.original_values = None


class SavedTensors:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._by_memory: dict[int | None, set[weakref.ref[Saved]]] = {}
        self._reassigned: list[Saved] = []

    @property
    def none_alive(self) -> bool:
        return not self._by_memory

    def watch(self, name: str, tensor: Tensor, role: Role) -> Saved | None:
        if not internals.is_plain(tensor) or not tensor.numel():
            return None
        saved = Saved(name, tensor, role)
        self._remember(saved)
        return saved

    def _remember(self, saved: Saved) -> None:
        memory = saved.memory
        reference = weakref.ref(saved, lambda dead: self._forget(memory, dead))
        self._by_memory.setdefault(memory, set()).add(reference)

    def release(self, saved: Saved) -> None:
        saved.release()
        self._forget(saved.memory, weakref.ref(saved))

    def release_all(self) -> None:
        for memory in list(self._by_memory):
            for saved in self._in(memory):
                self.release(saved)

    def _forget(self, memory: int | None, reference: weakref.ref[Saved]) -> None:
        references = self._by_memory.get(memory, set())
        references.discard(reference)
        if not references:
            self._by_memory.pop(memory, None)

    def _in(self, memory: int | None) -> list[Saved]:
        alive = (reference() for reference in tuple(self._by_memory.get(memory, ())))
        return [saved for saved in alive if saved is not None and saved.counted_write is None]

    def before(self, operation: Operation) -> None:
        if operation.name == "data=":
            self._reassigned = self._holding(operation.operands[0])
        for target in operation.targets:
            for saved in self._in(internals.memory_id(target)):
                alias = saved.alias
                if (
                    saved.original_values is None
                    and alias is not None
                    and internals.is_plain(alias)
                ):
                    saved.original_values = alias.clone()

    def _holding(self, tensor: Tensor) -> list[Saved]:
        sharing = self._in(internals.memory_id(tensor))
        return [saved for saved in sharing if saved.identity == internals.identity(tensor)]

    def _follow_new_data(self, operation: Operation) -> None:
        tensor = operation.operands[0]
        reassigned, self._reassigned = self._reassigned, []
        for saved in reassigned:
            if saved.original_values is None and saved.alias is not None:
                is_plain = internals.is_plain(saved.alias)
                saved.original_values = saved.alias.clone() if is_plain else None
            self._forget(saved.memory, weakref.ref(saved))
            saved.alias, saved.memory = tensor.detach(), internals.memory_id(tensor)
            self._remember(saved)
            write = saved.silent_write or self._write(operation, tensor)
            saved.silent_write = write if saved.values_changed() else None

    def after(self, operation: Operation) -> None:
        if operation.name == "data=":
            self._follow_new_data(operation)
        for target in (*operation.written, *operation.targets):
            for saved in self._in(internals.memory_id(target)):
                if saved.current_version != saved.version and saved.role is not Role.ATTRIBUTE:
                    saved.counted_write = self._write(operation, target)
                    saved.original_values = None
                elif not saved.values_changed():
                    saved.silent_write = None
                elif saved.silent_write is None:
                    saved.silent_write = self._write(operation, target)

    def _write(self, operation: Operation, target: Tensor) -> Write:
        if internals.in_optimizer_step():
            return Write(operation.site, "the optimiser's step", "optimizer")
        if self._scene.here.hook_depth:
            return Write(operation.site, f"{operation.spelling} in a hook", "hook")
        through_view = operation.name == "__setitem__" or internals.base(target) is not target
        return Write(operation.site, operation.spelling, "view" if through_view else None)

    def report_silent_write(self, saved: Saved, spot: Spot) -> None:
        if saved.role is Role.GUESSED or not saved.silent_write or not saved.values_changed():
            return
        why = "Autograd does not count this write, as it counts none through `.data`"
        if saved.role is Role.ATTRIBUTE:
            why = "Autograd checks only what goes through `save_for_backward`"
        outcome = f"{why}, so backward ran on the changed tensor without an error."
        self._report(saved, saved.silent_write, outcome, spot)

    def explain_refusal(self, error: BaseException, candidates: list[Saved], spot: Spot) -> None:
        """If the node at `spot` refused to run on a changed tensor, names the write."""
        match = internals.STALE_SAVED_TENSOR.search(str(error))
        if match is None:
            return
        versions = (int(match[1]), int(match[2]))
        for saved in candidates:
            if saved.counted_write and (saved.current_version, saved.version) == versions:
                outcome = "Backward needs the old values, and refuses to run."
                if saved.counted_write.writer == "view":
                    outcome = "A write to any part of a tensor counts, so backward refuses to run."
                self._report(saved, saved.counted_write, outcome, spot)
                return
        record = self._scene.record
        message = (
            f"A tensor that {spot.step.name} needs was written in place after it was saved, and "
            "backward refuses to run. The trace did not see which line wrote it."
        )
        site = spot.step.site or spot.backward.site or record.start
        record.report(Trouble(Kind.SAVED_TENSOR_MODIFIED, site, message, None, spot))

    def _report(self, saved: Saved, write: Write, outcome: str, spot: Spot) -> None:
        record, step = self._scene.record, spot.step
        site = write.site or record.start
        where = f" at {step.site.seen_from(site)}" if step.site else ""
        message = (
            f"{step.name} saved a tensor ({saved.label}){where}, and {write.spelling} at "
            f"line {site.line} wrote to its memory before backward read it. {outcome}"
        )
        record.report(Trouble(Kind.SAVED_TENSOR_MODIFIED, site, message, write.writer, spot))
