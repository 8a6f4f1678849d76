"""Replaces pytest's tracebacks with the first problem of each kata and a table.

PYTEST_DONT_REWRITE
"""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.terminal import TerminalReporter

from autograd_katas.catalog import Kata, kata_of_checks
from autograd_katas.errors import KataError
from autograd_katas.learn.progress import Progress
from autograd_katas.plugin.judge import check_name, file_under_test, result_of
from autograd_katas.verdict import CheckResult, printable

# Past this many unsolved katas, each further one gets two lines.
SHOWN_IN_FULL = 5
PRINTED_LINES = 20


def pytest_configure(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin("terminal") and not config.pluginmanager.is_blocked(
        "terminal"
    ):
        config.pluginmanager.register(Summary(config))


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        # How many cases, over devices and parameters, each check of each kata has.
        self.cases: dict[Kata, Counter[str]] = defaultdict(Counter)
        self.results: dict[Kata, list[CheckResult]] = defaultdict(list)
        self.fingerprints: dict[Kata, str] = {}
        self.printed: dict[str, str] = {}
        self.only_katas = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        # Counted before any selection, so that passing a few checks never reads as solved.
        made = yield
        if isinstance(made, list) and (kata := kata_of_checks(collector.path)):
            self.cases[kata].update(check_name(n) for n in made if isinstance(n, pytest.Item))
        return made

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        katas = {kata_of_checks(item.path) for item in session.items}
        self.only_katas = bool(katas) and None not in katas and not session.testsfailed
        for kata in filter(None, katas):
            with suppress(OSError):
                self.fingerprints[kata] = kata.fingerprint(kata.answer.read_bytes())
        reporter = self.config.pluginmanager.get_plugin("terminalreporter")
        if reporter and self.only_katas and self.config.get_verbosity() == 0:
            reporter.showfspath = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.printed[report.nodeid] = report.capstdout + report.capstderr

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            output = self.printed.pop(item.nodeid, "")
            if kata := kata_of_checks(item.path):
                self.results[kata].append(replace(result_of(item), output=output))

    def pytest_sessionfinish(self) -> None:
        if self.config.getoption("solutions"):
            return
        for kata, results in self.results.items():
            # Progress is a convenience: a read-only workspace must still be gradable.
            with suppress(OSError, KataError):
                fingerprint = kata.fingerprint(kata.answer.read_bytes())
                saved_meanwhile = fingerprint != self.fingerprints.get(kata)
                if len(results) == self.cases[kata].total() and not saved_meanwhile:
                    Progress(kata.root).record(kata, fingerprint, self._solved(kata))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> Generator[None]:
        ours = self.only_katas and self.config.option.tbstyle == "auto"
        if ours:
            self.config.option.tbstyle = "no"
        yield
        if not self.results:
            return
        if ours:
            self._write_problems(terminalreporter)
        self._write_table(terminalreporter)

    def _solved(self, kata: Kata) -> bool:
        return self._passed(kata) == len(self.cases[kata])

    def _passed(self, kata: Kata) -> int:
        passes = Counter(result.name for result in self.results[kata] if result.passed)
        return sum(passes[name] == cases for name, cases in self.cases[kata].items())

    def _write_problems(self, out: TerminalReporter) -> None:
        failures = {
            kata: failed
            for kata, results in self.results.items()
            if (failed := [result for result in results if not result.passed])
        }
        verbose = self.config.get_verbosity() > 0
        width = out._tw.fullwidth - 1
        for position, (kata, failed) in enumerate(failures.items()):
            path = self._shown(file_under_test(self.config, kata))
            if verbose or position < SHOWN_IN_FULL:
                out.write_sep("_", kata.slug, red=True, bold=True)
                for result in failed if verbose else failed[:1]:
                    _write_in_full(out, result, path, width)
            elif problem := failed[0].problem:
                if position == SHOWN_IN_FULL:
                    out.write_sep("_", "in brief (run a kata's folder for the full text)")
                out.write_line(f"{path}:{problem.line}" if problem.line else path, red=True)
                out.write_line("    " + textwrap.shorten(problem.message, max(width - 4, 20)))

    def _write_table(self, out: TerminalReporter) -> None:
        out.write_sep("=", "reference solutions" if self.config.getoption("solutions") else "katas")
        width = max(len(f"{kata.track}/{kata.folder.name}") for kata in self.results)
        for kata, results in self.results.items():
            if self._solved(kata):
                out.write("solved    ", green=True)
            elif all(result.passed for result in results):
                out.write("part run  ", yellow=True)
            else:
                out.write("unsolved  ", red=True)
            name = f"{kata.track}/{kata.folder.name}"
            tail = " (some not run)" if len(results) < self.cases[kata].total() else ""
            out.write(
                f"{name:{width}}  {self._passed(kata)}/{len(self.cases[kata])} checks{tail}\n"
            )
        devices = sorted({result.device for results in self.results.values() for result in results})
        solved = sum(map(self._solved, self.results))
        out.write(f"{solved} of {len(self.results)} solved. Ran on: {', '.join(devices)}.\n")

    def _shown(self, path: Path) -> str:
        here = self.config.invocation_params.dir
        return printable(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _write_in_full(out: TerminalReporter, result: CheckResult, path: str, width: int) -> None:
    assert result.problem is not None
    out.write_line(result.case, bold=True)
    for line in result.problem.message.splitlines():
        out.write_line(textwrap.fill(line, width, initial_indent="    ", subsequent_indent="    "))
    if result.problem.line:
        out.write_line(f"{path}:{result.problem.line}", red=True)
        out.write_line(f"    {result.problem.code}")
    if printed := printable(result.output).splitlines():
        out.write_line("printed:")
        for line in printed[:PRINTED_LINES]:
            out.write_line(f"    {line[:500]}")
        if len(printed) > PRINTED_LINES:
            out.write_line(f"    ... {len(printed) - PRINTED_LINES} more lines (-s shows them all)")
