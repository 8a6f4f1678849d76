"""What a trace leaves behind. Only text and numbers: no tensor, node or module."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from autograd_katas.tracing.findings import Kind
from autograd_katas.tracing.source import Site

MAX_FORWARD_FIRINGS = 200
MAX_NOTES = 50


@dataclass(eq=False)
class Firing:
    """One call of a hook or of a custom backward."""

    order: int
    title: str
    site: Site | None
    got: list[str]
    returned: str = "nothing: it raised"


@dataclass(eq=False)
class Step:
    """One node of the graph in one backward pass."""

    name: str
    site: Site | None = None
    saved: list[str] = field(default_factory=list)
    leaf: str | None = None
    gradient: str | None = None
    children: list["Step"] = field(default_factory=list, repr=False)
    firings: list[Firing] = field(default_factory=list)
    ran: bool = False
    raised: bool = False


@dataclass(eq=False)
class Pass:
    """One call of `backward` or `grad`, with the forward hooks that fired since the last."""

    number: int
    site: Site | None
    forward_firings: list[Firing]
    roots: list[Step] = field(default_factory=list)
    size: int = 0
    raised: bool = False


class Spot(NamedTuple):
    backward: Pass
    step: Step


@dataclass(eq=False)
class Trouble:
    """A finding, with its place in a graph."""

    kind: Kind
    site: Site
    message: str
    detail: str | None = None
    spot: Spot | None = None


class Record:
    def __init__(self, start: Site) -> None:
        self.start = start
        self.troubles: list[Trouble] = []
        self.notes: list[str] = []
        self.unseen: list[str] = []
        # The latest pass from each calling line, so that a long run takes no more room.
        self.passes: dict[Site | None, Pass] = {}
        self.pass_count = 0
        self.firing_count = 0
        self.forward_firings: deque[Firing] = deque(maxlen=MAX_FORWARD_FIRINGS)
        self.error: str | None = None

    def report(self, trouble: Trouble, fatal: bool = False) -> None:
        """Keeps the first trouble of each kind on each line. One that made torch raise leads."""
        known = ((each.kind, each.site[:2]) for each in self.troubles)
        if (trouble.kind, trouble.site[:2]) not in known:
            self.troubles.insert(0 if fatal else len(self.troubles), trouble)

    def note(self, text: str) -> None:
        """Something that may well be intended."""
        if text not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes.append(text)

    def cannot_see(self, what: str) -> None:
        if what not in self.unseen and len(self.unseen) < MAX_NOTES:
            self.unseen.append(what)


def listing(names: list[str], limit: int = 3) -> str:
    """`a`, `a and b`, or `a, b, c and 4 more`."""
    names = list(dict.fromkeys(names))
    if len(names) > limit + 1:
        names = [*names[:limit], f"{len(names) - limit} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}{'es' if noun[-1] == 's' else 's'}"
