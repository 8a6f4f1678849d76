"""Gathers the events of one run into a Verdict."""

from dataclasses import replace
from typing import Any

from autograd_katas.verdict import CheckResult, Problem, Status, Verdict, printable

# Per check, this much of the start of the output is kept, and this much of its end.
KEPT_BYTES = 4000


class Transcript:
    def __init__(self, slug: str) -> None:
        self.slug = slug
        self.cases: list[CheckResult] = []
        self.results: list[CheckResult] = []
        self._printed = b""
        self._dropped = 0

    def start(self, cases: list[dict[str, Any]]) -> None:
        self.cases = [_result(case) for case in cases] or [
            CheckResult("script", "script", "cpu", None)
        ]
        self.take_output()

    def add_output(self, printed: bytes) -> None:
        self._printed += printed
        if (excess := len(self._printed) - 2 * KEPT_BYTES) > 0:
            self._dropped += excess
            self._printed = self._printed[:KEPT_BYTES] + self._printed[-KEPT_BYTES:]

    def take_output(self) -> str:
        gap = f"\n[... {self._dropped} bytes left out ...]\n" if self._dropped else ""
        kept = self._printed[:KEPT_BYTES] + gap.encode() + self._printed[KEPT_BYTES:]
        self._printed, self._dropped = b"", 0
        return printable(kept.decode(errors="replace"))

    def add_result(self, fields: dict[str, Any]) -> None:
        self.results.append(replace(_result(fields), output=self.take_output()))

    def finished(self) -> Verdict:
        if [result.case for result in self.results] != [case.case for case in self.cases]:
            return self.cut_short(Status.CRASHED, "Not every check reported a result.")
        failed = [result for result in self.results if not result.passed]
        # Every check runs the same prints, so one check's worth is shown: the one that matters.
        output = next((r.output for r in failed[:1] + self.results if r.output), "")
        status, problem = (Status.WRONG, failed[0].problem) if failed else (Status.SOLVED, None)
        return Verdict(self.slug, status, tuple(self.results), problem, output)

    def cut_short(self, status: Status, reason: str) -> Verdict:
        reported = {result.case for result in self.results}
        missing = [case for case in self.cases if case.case not in reported]
        problem = Problem((missing or self.cases)[0].name, reason)
        unfinished = [replace(case, problem=Problem(case.name, reason)) for case in missing]
        return Verdict(self.slug, status, (*self.results, *unfinished), problem, self.take_output())


def _result(fields: dict[str, Any]) -> CheckResult:
    problem = fields["problem"] and Problem(**fields["problem"])
    return CheckResult(fields["name"], fields["case"], fields["device"], problem)
