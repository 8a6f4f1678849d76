"""Keeps the register of hooks, and finds those that pile up."""

import functools
import inspect
import itertools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from autograd_katas.tracing import internals
from autograd_katas.tracing.findings import Kind
from autograd_katas.tracing.internals import HookTable
from autograd_katas.tracing.patches import real_hook
from autograd_katas.tracing.record import Record, Spot, Trouble
from autograd_katas.tracing.source import Site, code_of, definition, name_of, user_sites

MAX_CONSTANTS = 1000


@dataclass(eq=False)
class Hook:
    """One registration. It holds neither the function nor what it is attached to."""

    kind: str
    name: str
    key: int
    # Where it was registered or, if that was before the trace, defined.
    site: Site | None
    defined: Site | None
    callers: tuple[Site, ...] = field(default=(), repr=False)
    firings: int = 0
    # The same hook from the same line, which had already fired when this one was registered.
    elder: int | None = None
    copies: int = 1
    differs_from_elder: bool = False
    # The constants inside each of its settings, before firing could change them.
    contents: list[dict[Any, Any]] = field(default_factory=list, repr=False)

    @property
    def title(self) -> str:
        return f"{self.kind} `{self.name}`"

    @property
    def line(self) -> tuple[str, Site | None]:
        return self.title, self.site


class Hooks:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._tables: dict[HookTable, dict[int, Hook]] = internals.WeakIdentityDict()
        self.registrations: Counter[tuple[str, Site | None]] = Counter()
        self.lines_fired: set[tuple[str, Site | None]] = set()

    def find(self, kind: str, table: HookTable, key: int) -> Hook:
        """The entry for a hook, made now if its registration was not seen."""
        known = self._tables.setdefault(table, {})
        if key not in known:
            for removed in known.keys() - table.keys():
                del known[removed]
            function = real_hook(table[key])
            defined = definition(function)
            known[key] = Hook(kind, name_of(function), key, defined, defined)
        return known[key]

    def registered(self, kind: str, table: HookTable, key: int, by_user: bool) -> None:
        hook = self.find(kind, table, key)
        hook.callers = tuple(user_sites())
        hook.site = hook.callers[0] if hook.callers else hook.site
        if not (by_user or hook.defined):
            return  # A library's own hook, registered by that library.
        self.registrations[hook.line] += 1
        function = real_hook(table[key])
        hook.contents = [_constants_in(each) for each in _settings(function)]
        for other in reversed(self._tables[table].values()):
            if other.firings and other.line == hook.line and other.defined == hook.defined:
                hook.elder = other.key
                hook.differs_from_elder = _differ(real_hook(table[other.key]), function, other)
                break

    def fired(self, hook: Hook, table: HookTable, spot: Spot | None) -> None:
        hook.firings += 1
        self.lines_fired.add(hook.line)
        if hook.firings == 1 and hook.elder is not None and hook.elder in table:
            self._stacked(hook, self._tables[table][hook.elder], spot)

    def _stacked(self, hook: Hook, elder: Hook, spot: Spot | None) -> None:
        hook.copies = elder.copies + 1
        # Two calls from different places may mean to add a hook twice. A loop is another matter.
        if hook.site is None or (hook.copies == 2 and hook.callers != elder.callers):
            return
        if hook.differs_from_elder:
            self._record.note(
                f"The {hook.title} ({hook.site}) is added again with other settings, while the "
                "earlier ones stay. All of them run."
            )
            return
        message = (
            f"This line registers the {hook.title} again while its earlier copy is still "
            "attached, so each time round it runs once more. Register it once, or remove it "
            "through the handle."
        )
        self._record.report(Trouble(Kind.HOOK_STACKED, hook.site, message, None, spot))

    def conclude(self, explained: set[tuple[str, Site | None]]) -> None:
        for title, site in self.registrations:
            if (title, site) not in self.lines_fired | explained:
                self._record.note(f"The {title} ({site}) was not seen to fire.")


def _differ(old: Any, new: Any, elder: Hook) -> bool:
    """Were two hooks of the same code set up for different jobs, such as one per head?"""
    if code_of(old) is not code_of(new):
        return True
    contents = dict(enumerate(elder.contents))
    for index, (before, now) in enumerate(zip(_settings(old), _settings(new), strict=False)):
        if _is_constant(before) and _is_constant(now):
            if before != now:
                return True
        elif inspect.isroutine(before) and inspect.isroutine(now):
            if name_of(before) != name_of(now) or code_of(before) is not code_of(now):
                return True
        # A new mask after many steps is another round of pruning, not the same hook again.
        elif isinstance(now, Tensor):
            if before is not now and elder.firings > 1:
                return True
        elif before is not now and index in contents and contents[index] != _constants_in(now):
            return True
    return False


def _constants_in(value: Any) -> dict[Any, Any]:
    """Those in a list or a dict, or among an object's attributes. Runs none of the user's code."""
    if type(value) in (list, set):
        return dict(enumerate(value)) if _is_short_and_constant(value) else {}
    if type(value) is not dict:
        if issubclass(type(value), Tensor | type):
            return {}
        try:
            value = object.__getattribute__(value, "__dict__")
        except AttributeError:
            return {}
    return {
        key: _constants_in(item) if type(item) in (list, set) else item
        for key, item in itertools.islice(value.items(), MAX_CONSTANTS)
        if type(key) in (int, str) and _is_short_and_constant(item)
    }


def _is_short_and_constant(value: Any) -> bool:
    if type(value) in (list, set):
        return len(value) <= MAX_CONSTANTS and all(map(_is_constant, value))
    return _is_constant(value)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | slice | range)


def _settings(function: Any) -> list[Any]:
    if isinstance(function, functools.partial):
        return [*function.args, *function.keywords.values(), *_settings(function.func)]
    values = [
        getattr(function, "__self__", function),
        *(getattr(function, "__defaults__", None) or ()),
        *(getattr(function, "__kwdefaults__", None) or {}).values(),
    ]
    for cell in getattr(function, "__closure__", None) or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # A variable that is assigned later, such as the hook's own handle.
            values.append(None)
    return values
