"""What the caller and the ranks agree on, and send each other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autograd_katas.verdict import Problem

WORLD_SIZE = 2
# Once one rank has failed, the other is probably waiting for it in a collective call.
GRACE_SECONDS = 2

Scenario = Callable[..., Any]


@dataclass(frozen=True)
class Job:
    # The file name, source text and function name of each scenario.
    scenarios: list[tuple[str, str, str]]
    answer: Path | None
    seconds: float


@dataclass(frozen=True)
class Report:
    """What one rank says of one scenario."""

    # Unless it has failed, this only holds the line that the rank is on, or the function it used.
    problem: Problem = Problem("", "")
    failed: bool = False
    pickled: bytes = b""
    warned: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    reports: list[Report] = field(default_factory=list)
    problem: Problem | None = None
    printed: str = ""
