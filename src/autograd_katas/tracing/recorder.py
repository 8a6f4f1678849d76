"""Attaches the watchers to torch, steps aside for the compiler, and undoes it all."""

import contextlib
import multiprocessing.process
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from autograd_katas.tracing import internals
from autograd_katas.tracing.calls import is_call_profiler
from autograd_katas.tracing.internals import HookTable
from autograd_katas.tracing.models import instances_of
from autograd_katas.tracing.patches import Patches
from autograd_katas.tracing.record import Record
from autograd_katas.tracing.source import called_by_user, user_site
from autograd_katas.tracing.watchers import Watchers

HOOK_KINDS = ("forward_pre", "forward", "full_backward_pre", "full_backward", "backward")

Original = Callable[..., Any]
_recorders: list["Recorder"] = []


class Recorder:
    def __init__(self, record: Record) -> None:
        self._watchers = Watchers(record)
        self._scene = self._watchers.scene
        self._patches = Patches()
        self._step_hooks = contextlib.ExitStack()
        self._undo = contextlib.ExitStack()

    def start(self) -> None:
        with contextlib.ExitStack() as undo:
            if _recorders and _recorders[-1]._scene.here.watching:
                undo.enter_context(_recorders[-1]._aside("a trace inside this one"))
            _recorders.append(self)
            undo.callback(_recorders.remove, self)
            undo.callback(self._watchers.conclude)
            with self._scene.inspecting():
                self._find_earlier_work()
            self._choose_patches()
            undo.callback(self._detach)
            self._attach()
            undo.enter_context(self._watching_the_compiler())
            undo.enter_context(self._watchers.watching())
            self._undo = undo.pop_all()

    def stop(self) -> None:
        self._undo.close()

    def _find_earlier_work(self) -> None:
        for each in instances_of(nn.Module, Optimizer):
            if isinstance(each, Optimizer):
                self._watchers.training.optimiser_took(each, None)
            elif internals.has_hooks(each):
                self._watchers.unfired.has_hooks(each)

    def _choose_patches(self) -> None:
        add = self._patches.add
        add(internals.MODULE_CALL, self._watchers.call_module)
        add(internals.ENGINE, self._watchers.run_engine)
        add(internals.FUNCTION_CONTEXT, self._apply_function)
        for place in internals.SCRIPTED_CALLS:
            add(place, self._call_scripted)
        for kind in HOOK_KINDS:
            add((nn.Module, f"register_{kind}_hook"), self._register_hook)
            add((nn.modules.module, f"register_module_{kind}_hook"), self._register_global_hook)
        add((nn.Module, "compile"), self._compile_module)
        add((nn.Parameter, "__new__"), self._make_parameter)
        add((Optimizer, "add_param_group"), self._add_param_group)
        add((torch.utils, "swap_tensors"), self._swap_tensors)
        add((multiprocessing.process.BaseProcess, "start"), self._start_process)
        add((subprocess.Popen, "__init__"), self._start_program)

    def _attach(self) -> None:
        self._patches.apply()
        self._step_hooks.enter_context(register_optimizer_step_pre_hook(self._before_step))
        self._step_hooks.enter_context(register_optimizer_step_post_hook(self._after_step))

    def _detach(self) -> None:
        self._step_hooks.close()
        self._patches.revert()

    @contextlib.contextmanager
    def _aside(self, what: str) -> Iterator[None]:
        """Leaves torch as it is untraced. A compiler that met the tracer would act otherwise."""
        self._watchers.cannot_see(what)
        self._watchers.calls_went_unseen = True
        profiler = sys.getprofile()
        with contextlib.ExitStack() as undo:
            if is_call_profiler(profiler):
                sys.setprofile(None)
                undo.callback(sys.setprofile, profiler)
            undo.enter_context(self._watchers.watching(on=False))
            self._detach()
            undo.callback(self._attach)
            yield

    @contextlib.contextmanager
    def _watching_the_compiler(self) -> Iterator[None]:
        """A compiled call switches the compiler on, and off again from the same frame."""
        owner, name = internals.COMPILER_SWITCH
        original, here = getattr(owner, name), self._scene.here
        aside = contextlib.ExitStack()
        compiled_call = None

        def switch(callback: Any) -> Any:
            nonlocal compiled_call
            caller = sys._getframe(1)
            if caller is compiled_call:
                previous = original(callback)
                compiled_call = None
                aside.close()
                return previous
            # A checkpoint repeats its compiled calls in backward, where no operation is watched.
            ours = here.watching or (self._watchers.backward and _recorders[-1] is self)
            if callback is not None and compiled_call is None and ours:
                aside.enter_context(self._aside("compiled regions"))
                compiled_call = caller
            return original(callback)

        internals.never_compile(switch)
        setattr(owner, name, switch)
        try:
            yield
        finally:
            if getattr(owner, name) is switch:
                setattr(owner, name, original)

    def _apply_function(self, original: Original, context: Any) -> None:
        original(context)
        if self._watchers.can_watch():
            with self._scene.inspecting():
                self._watchers.graph.function_applied(context)

    def _call_scripted(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        self._watchers.cannot_see("TorchScript")
        return original(*args, **kwargs)

    def _register_hook(
        self, original: Original, module: nn.Module, /, *args: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        handle = original(module, *args, **kwargs)
        with self._scene.inspecting():
            self._hook_registered(handle, internals.module_hooks(module))
            self._watchers.unfired.has_hooks(module)
        return handle

    def _register_global_hook(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        handle = original(*args, **kwargs)
        with self._scene.inspecting():
            self._hook_registered(handle, internals.global_hooks())
        return handle

    def _hook_registered(self, handle: Any, tables: list[tuple[str, HookTable]]) -> None:
        for kind, table in tables:
            if table is internals.table_of(handle) and self._scene.here.watching:
                self._watchers.hooks.registered(kind, table, handle.id, called_by_user())

    def _compile_module(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        """`Module.compile` keeps the module's call method, which must be torch's own."""
        with self._aside("compiled regions"):
            return original(*args, **kwargs)

    def _make_parameter(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        parameter = original(*args, **kwargs)
        if self._watchers.can_watch():
            with self._scene.inspecting():
                self._watchers.leaves.made(parameter, user_site())
                self._watchers.parameter_made()
        return parameter

    def _add_param_group(
        self, original: Original, optimiser: Optimizer, /, *args: Any, **kwargs: Any
    ) -> None:
        __tracebackhide__ = True
        original(optimiser, *args, **kwargs)
        with self._scene.inspecting():
            self._watchers.training.optimiser_took(optimiser, user_site())

    def _before_step(self, optimiser: Optimizer, args: Any, kwargs: Any) -> None:
        if self._scene.here.watching:
            with self._scene.inspecting():
                self._watchers.training.before_step(optimiser, user_site())

    def _after_step(self, optimiser: Optimizer, args: Any, kwargs: Any) -> None:
        if self._scene.here.watching:
            with self._scene.inspecting():
                self._watchers.training.after_step(optimiser, user_site())
                self._watchers.nonfinite.optimiser_stepped()

    def _swap_tensors(self, original: Original, t1: Tensor, t2: Tensor) -> None:
        """Torch refuses to swap a tensor that anything refers to, however weakly."""
        with self._scene.without_references_to(t1, t2):
            original(t1, t2)

    def _start_process(self, original: Original, process: Any) -> None:
        self._scene.record.cannot_see("other processes")
        original(process)

    def _start_program(
        self, original: Original, process: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        __tracebackhide__ = True
        original(process, *args, **kwargs)
        if any(launcher in str(process.args) for launcher in ("python", "torchrun")):
            self._scene.record.cannot_see("other processes")


def _stop_watching_in_child() -> None:
    """A forked worker inherits the tracer, and nobody will read what it records."""
    for recorder in _recorders:
        recorder._scene.here.watching = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_watching_in_child)
