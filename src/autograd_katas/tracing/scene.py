"""What the tracer's watchers share: the record, and where each thread now is."""

import contextlib
import threading
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from autograd_katas.tracing import internals
from autograd_katas.tracing.record import Record

if TYPE_CHECKING:
    from autograd_katas.tracing.dataflow import Dataflow
    from autograd_katas.tracing.leaves import Model


class ThreadState(threading.local):
    """On a GPU, hooks run on the engine's threads, so none of this can be global."""

    def __init__(self) -> None:
        self.watching = False
        self.modules: list[nn.Module] = []
        # The outermost module, if it was called with gradient recording off.
        self.evaluating: Model | None = None
        self.hook_depth = 0
        self.dataflow: Dataflow | None = None

    def lose_dataflow(self) -> None:
        """The running hook has called something that the tracer cannot follow."""
        if self.dataflow is not None:
            self.dataflow.complete = False


class Scene:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.here = ThreadState()
        self._tensor_tables: list[dict[Tensor, Any]] = []

    def tensor_table(self) -> dict[Tensor, Any]:
        """A new dictionary that keeps none of its tensors alive."""
        self._tensor_tables.append(internals.WeakIdentityDict())
        return self._tensor_tables[-1]

    @contextlib.contextmanager
    def without_references_to(self, *tensors: Tensor) -> Iterator[None]:
        entries = [
            (table, tensor, table.pop(tensor))
            for table in self._tensor_tables
            for tensor in tensors
            if tensor in table
        ]
        try:
            yield
        finally:
            for table, tensor, value in entries:
                table[tensor] = value

    def inspecting(self) -> "Inspection":
        return Inspection(self)


class Inspection:
    """Surrounds the tracer's own work: no mode sees it, and no error of it reaches the program."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def __enter__(self) -> None:
        self._function_guard, self._dispatch_guard = internals.unobserved()
        self._function_guard.__enter__()
        self._dispatch_guard.__enter__()

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self._dispatch_guard.__exit__(None, None, None)
        self._function_guard.__exit__(None, None, None)
        if not isinstance(error, Exception):
            return False
        self._scene.here.lose_dataflow()
        summary = f"{type(error).__name__}: {error}".splitlines()[0][:120]
        self._scene.record.cannot_see(f"a part of the run on which the tracer failed ({summary})")
        return True
