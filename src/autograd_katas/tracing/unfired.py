"""Finds module hooks that never fired although the module did its work, and says why."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from autograd_katas.tracing import internals
from autograd_katas.tracing.findings import Kind
from autograd_katas.tracing.graph import Label, label_of, nodes_of
from autograd_katas.tracing.hooks import Hook, Hooks
from autograd_katas.tracing.operation import Operation
from autograd_katas.tracing.record import Spot, Trouble
from autograd_katas.tracing.scene import Scene
from autograd_katas.tracing.source import Site, code_of, frames, user_site
from autograd_katas.tracing.tensors import shape_of, tensors_in

MAX_SUSPECTS_PER_LINE = 100
PENALTIES = ("add", "sub", "mul", "dist", "mse_loss", "l1_loss")
Line = tuple[str, Site | None]


@dataclass(eq=False)
class ModuleLog:
    module: weakref.ref[nn.Module]
    name: str
    lines_fired: set[Line] = field(default_factory=set)
    called_unseen: bool = False
    # Hook keys only grow, so this tells the hooks that the last call could have set up.
    newest_key_at_call: int = -1


class Bypass(NamedTuple):
    """Evidence that a hook was passed by."""

    log: ModuleLog
    hook: Hook
    site: Site | None
    why: str
    by_parameters: bool = False
    # As when a ModuleList is iterated, or attention uses the weight of its `out_proj`.
    by_design: bool = False


class UnfiredHooks:
    def __init__(self, scene: Scene, hooks: Hooks) -> None:
        self._scene = scene
        self._hooks = hooks
        self._logs: dict[nn.Module, ModuleLog] = internals.WeakIdentityDict()
        self._hooked: dict[nn.Module, ModuleLog] = internals.WeakIdentityDict()
        self._suspects: dict[Line, dict[ModuleLog, tuple[Bypass, Spot | None]]] = {}
        # An index of the modules with a hook that has yet to fire.
        self._index_is_stale = self._index_can_shrink = False
        self._forwards: set[CodeType] = set()
        self._owners: dict[Tensor, list[ModuleLog]] = scene.tensor_table()

    def log(self, module: nn.Module) -> ModuleLog:
        log = self._logs.get(module)
        if log is None:
            log = self._logs[module] = ModuleLog(weakref.ref(module), type(module).__name__)
        return log

    def has_hooks(self, module: nn.Module) -> None:
        self._hooked[module] = self.log(module)
        self._index_is_stale = True

    def parameter_made(self) -> None:
        self._index_is_stale = True

    def fired(self, log: ModuleLog, hook: Hook) -> None:
        if hook.line not in log.lines_fired:
            log.lines_fired.add(hook.line)
            self._suspects.get(hook.line, {}).pop(log, None)
            self._index_can_shrink = True

    def called_unseen(self, module: nn.Module) -> None:
        if log := self._hooked.get(module):
            log.called_unseen = True

    def module_returned(self, module: nn.Module, output: Any) -> None:
        """Backward hooks are wired up by the call, and only to a tensor or a tuple of them."""
        self._index_is_stale |= self._index_can_shrink and not self._scene.here.modules
        if not torch.is_grad_enabled():
            return
        log = self.log(module)
        keys = (key for _, table in internals.module_hooks(module) for key in table)
        log.newest_key_at_call = max(keys, default=-1)
        container = None if isinstance(output, Tensor | tuple) else type(output).__name__
        check = partial(self._output_reached, log, log.newest_key_at_call, container)
        for node in nodes_of(tensors_in(output)):
            waiting = label_of(node).on_reached
            # A module may hand back the same long-lived tensor on every call.
            if len(waiting) < MAX_SUSPECTS_PER_LINE:
                waiting.append(check)

    def _output_reached(
        self, log: ModuleLog, newest: int, container: str | None, spot: Spot
    ) -> None:
        module = log.module()
        if module is None or module not in self._hooked:
            return
        for hook in self._waiting(log):
            if "backward" not in hook.kind:
                continue
            if hook.key > newest:
                why = (
                    "it was registered after the forward pass, and a module's backward hooks "
                    "are wired into the graph when the module is called"
                )
                self._suspect(Bypass(log, hook, hook.site, why), spot)
            elif container and not hook.kind.startswith("legacy"):
                why = (
                    f"the module returns a {container}, and backward hooks are wired only to a "
                    "tensor or a tuple of tensors"
                )
                self._suspect(Bypass(log, hook, hook.site, why), spot)

    def see(self, operation: Operation, labels: list[Label]) -> None:
        if self._index_is_stale and (labels or self._runs_in_forward(operation)):
            self._rebuild_index()
        if not self._forwards:
            return
        direct = self._direct_forwards(operation)
        for bypass in direct or (self._parameter_uses(operation) if labels else []):
            if "forward" in bypass.hook.kind:
                self._suspect(bypass, None)
            # A backward hook has missed its turn only once backward has come this way.
            confirm: Callable[[Spot], None] = partial(self._suspect, bypass)
            for label in labels:
                label.on_reached.append(confirm)

    def _direct_forwards(self, operation: Operation) -> list[Bypass]:
        found = []
        for frame in frames(operation.caller):
            code = frame.f_code
            if code.co_name != "forward" or code not in self._forwards or not code.co_argcount:
                continue
            module = frame.f_locals.get(code.co_varnames[0])
            if not isinstance(module, nn.Module) or self._is_being_called(module):
                continue
            why = (
                "this line runs its `forward` directly. Hooks run only when the module itself "
                "is called, as in `module(x)`"
            )
            log, site = self.log(module), user_site(frame.f_back)
            found += [Bypass(log, hook, site, why) for hook in self._waiting(log)]
        return found[::-1]

    def _parameter_uses(self, operation: Operation) -> list[Bypass]:
        operands = [internals.base(operand) for operand in operation.sources]
        owned = [(each, log) for each in operands for log in self._owners.get(each, ())]
        if not owned or not (_meets_data(operation) or self._runs_in_forward(operation)):
            return []
        found = []
        calling = self._scene.here.modules
        for parameter, log in owned:
            module = log.module()
            if module is None or self._is_being_called(module):
                continue
            tied = bool(calling) and _owns(calling[-1], parameter)
            if tied and not any(calling[-1] is each for each in module.modules()):
                continue
            why = (
                "this line uses its parameters, but the module is never called. Hooks run only "
                "when it is, as in `module(x)`"
            )
            by_design = not (operation.by_user and _owns(module, parameter))
            found += [
                Bypass(log, hook, operation.site, why, by_parameters=True, by_design=by_design)
                for hook in self._waiting(log)
                if hook.key > log.newest_key_at_call
            ]
        return found

    def _runs_in_forward(self, operation: Operation) -> bool:
        names = (frame.f_code.co_name for frame in frames(operation.caller))
        return bool(self._scene.here.modules) or "forward" in names

    def _is_being_called(self, module: nn.Module) -> bool:
        return any(module is each for each in self._scene.here.modules)

    def _waiting(self, log: ModuleLog) -> list[Hook]:
        module = log.module()
        tables = [] if module is None or log.called_unseen else internals.module_hooks(module)
        hooks = (self._hooks.find(kind, table, key) for kind, table in tables for key in table)
        return [hook for hook in hooks if hook.site and hook.line not in log.lines_fired]

    def _rebuild_index(self) -> None:
        self._index_is_stale = self._index_can_shrink = False
        self._forwards.clear()
        self._owners.clear()
        for module, log in list(self._hooked.items()):
            if self._waiting(log) and (code := code_of(module.forward)):
                self._forwards.add(code)
                for parameter in module.parameters():
                    self._owners.setdefault(parameter, []).append(log)

    def _suspect(self, bypass: Bypass, spot: Spot | None) -> None:
        suspects = self._suspects.setdefault(bypass.hook.line, {})
        if bypass.hook.line in bypass.log.lines_fired or len(suspects) >= MAX_SUSPECTS_PER_LINE:
            return
        known, known_spot = suspects.get(bypass.log, (None, None))
        if known is None or (known.by_design and not bypass.by_design):
            suspects[bypass.log] = (bypass, spot)
        elif known_spot is None and known.site == bypass.site:
            suspects[bypass.log] = (known, spot)

    def conclude(self, calls_went_unseen: bool) -> set[Line]:
        """Reports, and returns the registering lines that it has accounted for."""
        record, explained = self._scene.record, set()
        for line, suspects in self._suspects.items():
            certain, doubtful = [], []
            for bypass, spot in suspects.values():
                if bypass.log.called_unseen:
                    continue
                # One loop that hooks every module is bound to hook some that nobody calls.
                idle = bypass.by_design and line in self._hooks.lines_fired
                if idle or (bypass.by_parameters and calls_went_unseen):
                    doubtful.append(bypass)
                else:
                    certain.append((bypass, spot))
            if certain:
                bypass, spot = min(certain, key=lambda each: each[0].by_design)
                record.report(self._trouble(bypass, len(certain) - 1, spot))
            elif doubtful:
                record.note(
                    f"The {line[0]} ({line[1]}) was not seen to fire on {doubtful[0].log.name}, "
                    f"whose parameters are used at {doubtful[0].site} without a call."
                )
            if certain or doubtful:
                explained.add(line)
        return explained

    def _trouble(self, bypass: Bypass, others: int, spot: Spot | None) -> Trouble:
        hook = bypass.hook
        site = bypass.site or self._scene.record.start
        origin = f" ({hook.site.seen_from(site)})" if hook.site and hook.site != site else ""
        message = f"The {hook.title}{origin} on {bypass.log.name} never fired: {bypass.why}."
        if others:
            message += f" The same hook was passed by on {others} more."
        return Trouble(Kind.HOOK_NEVER_FIRED, site, message, None, spot)


def _meets_data(operation: Operation) -> bool:
    """A parameter on its own, or beside a copy of itself, is being logged or penalised."""
    operands = operation.sources
    if not operation.by_user or len({id(internals.base(each)) for each in operands}) < 2:
        return False
    return operation.name not in PENALTIES or len(set(map(shape_of, operands))) > 1


def _owns(module: nn.Module, parameter: Tensor) -> bool:
    return any(parameter is each for each in module.parameters(recurse=False))
