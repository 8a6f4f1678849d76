"""Watches one call of a gradient hook or of a custom backward, and judges it."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from torch import Tensor

from autograd_katas.tracing import internals, results
from autograd_katas.tracing.dataflow import Dataflow, Edit
from autograd_katas.tracing.findings import Kind
from autograd_katas.tracing.record import Record, Spot, Trouble
from autograd_katas.tracing.results import Objection, Shape
from autograd_katas.tracing.source import RELAY, Site, is_users
from autograd_katas.tracing.syntax import may_be_used, return_statement
from autograd_katas.tracing.tensors import tensors_in

CUSTOM_BACKWARD = "custom backward"
HAND_OFFS = ("torch.distributed", "concurrent.futures", "multiprocessing", "queue")
# The gradients that each kind of hook gets, last among its arguments. It may replace the first.
GRADIENT_ARGUMENTS = {
    "tensor hook": ("grad",),
    "full backward hook": ("grad_input", "grad_output"),
    "legacy backward hook": ("grad_input", "grad_output"),
    "backward pre-hook": ("grad_output",),
    "node hook": ("grad_inputs", "grad_outputs"),
    "node pre-hook": ("grad_outputs",),
}


@dataclass(eq=False)
class Call:
    kind: str
    title: str
    site: Site
    spot: Spot
    gradients: dict[str, Any]
    # For a custom backward: the shape of each argument of forward that needs a gradient.
    input_shapes: list[Shape | None] = field(default_factory=list)
    # Only the user's own code is followed: a library's odd ways are not the user's to mend.
    dataflow: Dataflow | None = None
    return_site: Site | None = None
    _returned_id: int | None = None

    @property
    def incoming(self) -> list[Tensor]:
        return tensors_in(self.gradients)

    @property
    def result_site(self) -> Site:
        return return_statement(self.return_site) if self.return_site else self.site

    def trouble(self, kind: Kind, site: Site | None, complaint: str) -> Trouble:
        detail = "function" if self.kind == CUSTOM_BACKWARD else "hook"
        return Trouble(kind, site or self.site, f"The {self.title} {complaint}", detail, self.spot)

    def objection(self, result: Any) -> Objection | None:
        if self.kind == CUSTOM_BACKWARD:
            return results.check_backward(self.input_shapes, result)
        if not self.gradients:
            return None
        name, replaced = next(iter(self.gradients.items()))
        if self.kind == "tensor hook":
            return results.check_tensor_hook(replaced, result)
        return results.check_tuple_hook(name, replaced, result)

    @contextlib.contextmanager
    def profiled(self) -> Iterator[None]:
        """Python's profiler hook shows which `return` ran, and any call into foreign code."""
        outer = sys.getprofile()
        if self.dataflow is None:
            yield
        elif outer is not None and not is_call_profiler(outer):
            self.dataflow.complete = False  # A real profiler cannot be taken off and put back.
            yield
        else:
            sys.setprofile(self._profile)
            try:
                yield
            finally:
                sys.setprofile(outer)

    def _profile(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if event == "return" and code.co_name != RELAY and is_users(code.co_filename):
            # The outermost frame returns last. A lambda that only passes a result on is no help.
            if code.co_name != "<lambda>" or id(argument) != self._returned_id:
                self.return_site, self._returned_id = Site.of(frame), id(argument)
        elif self.dataflow and (
            (event == "c_call" and _is_foreign(argument)) or (event == "call" and _hands_off(frame))
        ):
            self.dataflow.complete = False


def is_call_profiler(profiler: Any) -> bool:
    return isinstance(getattr(profiler, "__self__", None), Call)


def _is_foreign(builtin: Any) -> bool:
    """Could this compiled function work on a tensor without the tracer seeing it?"""
    owner = type(getattr(builtin, "__self__", None))
    if issubclass(owner, Tensor):
        return False
    package = str(getattr(builtin, "__module__", None) or owner.__module__).partition(".")[0]
    if package == "torch":
        return getattr(builtin, "__name__", None) == internals.UNSEEN_EXPORT
    return package not in sys.stdlib_module_names


def _hands_off(frame: FrameType) -> bool:
    """Does this function pass work to another thread or process?"""
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(HAND_OFFS) or frame.f_code.co_qualname == "Thread.start"


class Judge:
    """Finds what is wrong with a call that torch has no objection to."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._discarded: dict[Edit, Trouble] = {}
        self._edits_read: set[Edit] = set()

    def judge_writes(self, call: Call, flow: Dataflow) -> None:
        if edit := flow.write_to_incoming:
            complaint = (
                f"writes into the gradient it was given, with {edit.spelling}. Other branches of "
                "the graph may share that tensor. Return a changed copy instead."
            )
            self._record.report(call.trouble(Kind.INCOMING_GRADIENT_MODIFIED, edit.site, complaint))

    def judge_result(self, call: Call, flow: Dataflow, result: Any) -> None:
        flow.see_result(tensors_in(result))
        self._edits_read |= flow.edits_read
        if call.kind == CUSTOM_BACKWARD:
            self._judge_summed_axes(call, flow, result)
        if flow.complete:
            self._judge_discarded(call, flow)
            if call.incoming and not flow.escaped:
                self._judge_dependence(call, flow, result)

    def conclude(self) -> None:
        for edit, trouble in self._discarded.items():
            # A copy that some calls use, or could use, is dead code in the others and no fault.
            could_be_used = not edit.of_temporary and may_be_used(
                trouble.site, edit.operation, edit.in_place
            )
            if edit not in self._edits_read and not could_be_used:
                self._record.report(trouble)

    def _judge_discarded(self, call: Call, flow: Dataflow) -> None:
        for edit in flow.unread_edits:
            if edit.site and edit not in self._discarded:
                how = "changes a copy" if edit.in_place else "builds a modified copy"
                complaint = (
                    f"{how} of the gradient with {edit.spelling}, and neither returns, stores "
                    "nor reads that copy. The change is lost."
                )
                kind = Kind.MODIFIED_GRADIENT_DISCARDED
                self._discarded[edit] = call.trouble(kind, edit.site, complaint)

    def _judge_dependence(self, call: Call, flow: Dataflow, result: Any) -> None:
        returned = _gradients_used(call, result)
        independent = {
            i: each for i, each in returned.items() if not flow.may_depend_on_gradient(each)
        }
        what = "a result"
        if len(independent) < len(returned):
            # Beside a gradient that is passed on, a constant is how an extra loss is injected.
            independent = {
                i: each for i, each in independent.items() if flow.value(each).from_saved
            }
            what = f"a gradient for argument {min(independent, default=0)} of forward"
        if not independent:
            return
        nonzero = [each for each in independent.values() if each.detach().any()]
        computed = any(flow.value(each).made_here for each in nonzero)
        if computed or (nonzero and call.kind == CUSTOM_BACKWARD):
            complaint = (
                f"returned {what} that does not depend on the incoming gradient, so the chain "
                "rule stops here: whatever was computed after this point has no effect on it."
            )
            kind = Kind.INCOMING_GRADIENT_IGNORED
            self._record.report(call.trouble(kind, call.result_site, complaint))
        else:
            self._record.note(
                f"The {call.title} ({call.result_site}) replaces a gradient with "
                f"{'a tensor made elsewhere' if nonzero else 'zeros'}."
            )

    def _judge_summed_axes(self, call: Call, flow: Dataflow, result: Any) -> None:
        if not isinstance(result, tuple | Tensor) or call.objection(result):
            return
        shapes = [shape for shape in call.input_shapes if shape is not None]
        shapes += [tuple(each.shape) for each in call.incoming if not each.is_nested]
        for index, gradient in _gradients_used(call, result).items():
            wanted = call.input_shapes[index]
            if wanted is None or not internals.is_plain(gradient):
                continue
            sizes = results.summed_sizes(wanted, tuple(gradient.shape))
            if not sizes:
                continue
            fact = (
                f"returned shape {list(gradient.shape)} for argument {index} of forward, which "
                f"has shape {list(wanted)}. The engine sums over the difference without a word"
            )
            is_joined = flow.value(gradient).made_by in ("stack", "cat")
            stacked = is_joined and tuple(gradient.shape) not in shapes
            if results.could_be_broadcast(sizes, shapes) and not stacked:
                self._record.note(
                    f"The {call.title} ({call.result_site}) {fact}, which is right if forward "
                    "broadcast that argument."
                )
            else:
                kind = Kind.WRONG_GRADIENT_SHAPE
                self._record.report(call.trouble(kind, call.result_site, f"{fact}."))


def _gradients_used(call: Call, result: Any) -> dict[int, Tensor]:
    """The returned tensors by position, less those for inputs that need no gradient."""
    entries = result if isinstance(result, tuple | list) else (result,)
    needed = [shape is not None for shape in call.input_shapes] or [True] * len(entries)
    pairs = enumerate(zip(entries, needed, strict=False))
    return {i: entry for i, (entry, need) in pairs if need and isinstance(entry, Tensor)}
