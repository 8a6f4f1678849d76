"""What running a kata's checks on one answer came to. Every view is drawn from this."""

import re
from dataclasses import dataclass
from enum import StrEnum

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out control characters, so that an answer's text cannot drive a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


class Status(StrEnum):
    SOLVED = "solved"
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong, and the line of the answer to look at, where there is one."""

    check: str
    message: str
    line: int | None = None
    code: str = ""


@dataclass(frozen=True)
class CheckResult:
    """One run of a check. `name` is the function's; `case` adds the device and parameters."""

    name: str
    case: str
    device: str
    problem: Problem | None
    output: str = ""

    @property
    def passed(self) -> bool:
        return self.problem is None


@dataclass(frozen=True)
class Verdict:
    slug: str
    status: Status
    # Every case the kata has. One that never reported carries the reason as its problem.
    results: tuple[CheckResult, ...]
    problem: Problem | None
    output: str

    @property
    def solved(self) -> bool:
        return self.status is Status.SOLVED

    @property
    def checks(self) -> dict[str, bool]:
        """Each check by name, and whether it passed in all its cases."""
        failed = {result.name for result in self.results if not result.passed}
        return {result.name: result.name not in failed for result in self.results}

    @property
    def devices(self) -> list[str]:
        return sorted({result.device for result in self.results})
