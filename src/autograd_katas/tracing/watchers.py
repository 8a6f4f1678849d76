"""Hands what the program does to the watchers that care.

Operations arrive through a `TorchFunctionMode`. Unlike a dispatch mode it sits above autograd,
so it sees each node as it is made, and torch runs the very kernels that it runs untraced.
"""

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from autograd_katas.tracing import internals
from autograd_katas.tracing.backward import BackwardPass
from autograd_katas.tracing.calls import Judge
from autograd_katas.tracing.graph import Graph, label_of
from autograd_katas.tracing.hooks import Hook, Hooks
from autograd_katas.tracing.internals import HookTable
from autograd_katas.tracing.leaves import Leaves, Model
from autograd_katas.tracing.models import members_of, module_running_forward
from autograd_katas.tracing.nonfinite import NonFinite
from autograd_katas.tracing.operation import QUERIES, Operation, operation_name
from autograd_katas.tracing.patches import standing_in
from autograd_katas.tracing.record import Firing, Record
from autograd_katas.tracing.saved import SavedTensors
from autograd_katas.tracing.scene import Scene
from autograd_katas.tracing.source import call_from
from autograd_katas.tracing.tensors import describe, tensors_in
from autograd_katas.tracing.training import Training
from autograd_katas.tracing.unfired import ModuleLog, UnfiredHooks

HOOK_METHODS = ("register_hook", "register_post_accumulate_grad_hook")


class Watchers(TorchFunctionMode):
    def __init__(self, record: Record) -> None:
        super().__init__()
        self.scene = Scene(record)
        self.saved = SavedTensors(self.scene)
        self.graph = Graph(self.scene, self.saved)
        self.hooks = Hooks(record)
        self.unfired = UnfiredHooks(self.scene, self.hooks)
        self.judge = Judge(record)
        self.leaves = Leaves(self.scene)
        self.training = Training(self.scene, self.leaves)
        self.nonfinite = NonFinite(record)
        self.backward: BackwardPass | None = None
        self.calls_went_unseen = False
        self._models: dict[nn.Module, Model] = internals.WeakIdentityDict()
        self._parameters_made = 0

    @contextlib.contextmanager
    def watching(self, on: bool = True) -> Iterator[None]:
        """Switches the mode on or off for this thread."""
        here = self.scene.here
        was_watching, position = here.watching, internals.remove_mode(self)
        here.watching = on
        if on:
            internals.insert_mode(self)
        try:
            yield
        finally:
            here.watching = was_watching
            internals.remove_mode(self)
            if position is not None:
                internals.insert_mode(self, position)

    def can_watch(self) -> bool:
        if not self.scene.here.watching:
            return False
        blocker = internals.blocker()
        if blocker:
            self.cannot_see(blocker)
        return blocker is None

    def cannot_see(self, what: str) -> None:
        self.scene.record.cannot_see(what)
        self.scene.here.lose_dataflow()

    def conclude(self) -> None:
        self.saved.release_all()
        with self.scene.inspecting():
            self.judge.conclude()
            self.nonfinite.conclude()
            self.hooks.conclude(self.unfired.conclude(self.calls_went_unseen))
            self.training.conclude()

    # Operations

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        name = operation_name(func)
        if name in QUERIES:
            return func(*args, **(kwargs or {}))
        caller, kwargs = internals.original_call(sys._getframe(1), kwargs or {})
        # An optimiser's many small operations matter only if they can hit a saved tensor.
        harmless = self.saved.none_alive and internals.is_optimizer_code(caller)
        operation = None
        if not harmless and func not in internals.ENGINE_ENTRIES and self.can_watch():
            with self.scene.inspecting():
                self.graph.label_functions()
                operation = Operation(name, args, kwargs, caller)
                self.saved.before(operation)
        try:
            result = call_from(caller, func, args, kwargs)
        except RuntimeError:
            if operation and self.scene.here.dataflow:
                with self.scene.inspecting():
                    self.scene.here.dataflow.see_failure(operation)
            raise
        if operation:
            with self.scene.inspecting():
                self._see(operation, func, result)
        return result

    def _see(self, operation: Operation, function: Any, result: Any) -> None:
        operation.finish(result)
        self.saved.after(operation)
        labels = self.graph.label_operation(operation) if operation.node_numbers else []
        self.unfired.see(operation, labels)
        self.leaves.see(operation)
        if self.scene.here.dataflow:
            self.scene.here.dataflow.see(operation, function)
        if operation.name in HOOK_METHODS:
            self._tensor_hook_registered(operation, result)
        elif operation.name == internals.SCALER_CHECK:
            self.nonfinite.scaler_checked()

    def _tensor_hook_registered(self, operation: Operation, handle: Any) -> None:
        tensor, table = operation.operands[0], internals.table_of(handle)
        for kind, each in internals.tensor_hooks(tensor):
            if each is table:
                self.hooks.registered(kind, table, handle.id, operation.by_user)
        if tensor.grad_fn is not None:
            known = label_of(tensor.grad_fn).tensor_hooks
            if not any(reference() is table for reference in known):
                known.append(weakref.ref(table))

    def parameter_made(self) -> None:
        self._parameters_made += 1
        self.unfired.parameter_made()

    # Modules

    def call_module(
        self, call: Callable[..., Any], module: nn.Module, /, *args: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        if not self.can_watch():
            self.unfired.called_unseen(module)
            return call(module, *args, **kwargs)
        modules = self.scene.here.modules
        with contextlib.ExitStack() as undo:
            fast = False
            with self.scene.inspecting():
                inputs = tensors_in((args, kwargs))
                if not modules:
                    self._model_called(module_running_forward() or module, inputs)
                self._stand_in_for_hooks(module, undo)
                fast = internals.has_fast_path(module, inputs)
            if fast and (position := internals.remove_mode(self)) is not None:
                undo.callback(internals.insert_mode, self, position)
            modules.append(module)
            undo.callback(modules.pop)
            output = call(module, *args, **kwargs)
        with self.scene.inspecting():
            self.graph.label_functions()
            self.unfired.module_returned(module, output)
        return output

    def _model_called(self, module: nn.Module, inputs: list[Tensor]) -> None:
        for tensor in inputs:
            if tensor.requires_grad and tensor.is_leaf and not isinstance(tensor, nn.Parameter):
                self.leaves.of(tensor).is_input = True
        model = self._models.get(module)
        if model is None:
            model = self._models[module] = Model(type(module).__name__)
        model.calls += 1
        model.called_with_grad |= torch.is_grad_enabled()
        self.scene.here.evaluating = None if torch.is_grad_enabled() else model
        # A census walks the whole model, so it is repeated ever more rarely unless that grew.
        if model.calls.bit_count() == 1 or model.parameters_made_at_census != self._parameters_made:
            model.parameters_made_at_census = self._parameters_made
            for member in members_of(module):
                self.leaves.belongs_to(model, member)
                if isinstance(member.value, nn.Module):
                    log = self.unfired.log(member.value)
                    log.name = max(log.name, member.path, key=lambda path: path.count("."))

    def _stand_in_for_hooks(self, module: nn.Module, undo: contextlib.ExitStack) -> None:
        """Only for the length of the call, so that the tables are their own at any other time."""
        own = [(kind, table) for kind, table in internals.module_hooks(module) if table]
        shared = [(kind, table) for kind, table in internals.global_hooks() if table]
        for tables, log in ((own, self.unfired.log(module) if own else None), (shared, None)):
            for kind, table in tables:
                for key in list(table):
                    run = partial(
                        self._run_module_hook, self.hooks.find(kind, table, key), table, log
                    )
                    undo.enter_context(standing_in(table, key, run))

    def _run_module_hook(
        self, hook: Hook, table: HookTable, log: ModuleLog | None, function: Any, *args: Any
    ) -> Any:
        __tracebackhide__ = True
        if log:
            self.unfired.fired(log, hook)
        if "backward" in hook.kind and self.backward:
            owner = log.name if log else type(args[0]).__name__
            return self.backward.run_hook(hook, table, None, f" on {owner}", function, *args)
        if "backward" in hook.kind or not self.can_watch():
            self.hooks.lines_fired.add(hook.line)
            return function(*args)
        record, here = self.scene.record, self.scene.here
        record.firing_count += 1
        firing = Firing(record.firing_count, hook.title, hook.defined, [])
        record.forward_firings.append(firing)
        with self.scene.inspecting():
            self.hooks.fired(hook, table, None)
            firing.title += f" on {self.unfired.log(args[0]).name}"
            firing.got.append(f"args {describe(args[1])}")
            if hook.kind == "forward hook":
                firing.got.append(f"output {describe(args[-1])}")
        here.hook_depth += 1
        try:
            result = function(*args)
        finally:
            here.hook_depth -= 1
        with self.scene.inspecting():
            firing.returned = describe(result)
        return result

    # Backward passes

    def run_engine(self, engine: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        backward = outer = self.backward
        if not self.scene.here.watching and outer is None:
            self.scene.record.cannot_see("backward passes on other threads")
        self.scene.here.lose_dataflow()
        if self.can_watch():
            with self.scene.inspecting():
                call = internals.EngineCall(*args, **kwargs)
                if any(map(internals.is_transformed, tensors_in(call.roots))):
                    self.cannot_see("torch.func transforms")
                else:
                    self.graph.label_functions()
                    backward = BackwardPass(self, call, outer)
                    backward.attach()
        if backward is None or backward is outer:
            return engine(*args, **kwargs)
        self.backward = backward
        try:
            with self.watching(on=False):
                gradients = engine(*args, **kwargs)
        except Exception as error:
            with self.scene.inspecting():
                backward.failed(error)
            raise
        else:
            with self.scene.inspecting():
                backward.finished(gradients)
            return gradients
        finally:
            self.backward = outer
            backward.detach()
