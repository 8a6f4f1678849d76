"""Runs a check on the file under test. Only a check that returns has passed.

PYTEST_DONT_REWRITE
"""

import os
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NoReturn

import pytest

from autograd_katas.catalog import Kata, kata_of_checks
from autograd_katas.checks import CheckFailed
from autograd_katas.plugin.answer import Answer, diagnose, load
from autograd_katas.plugin.devices import device_of
from autograd_katas.plugin.isolation import isolated, seed
from autograd_katas.verdict import CheckResult, Problem

# Set by the runner, which hands over a snapshot of the answer and survives its crashes.
SNAPSHOT = pytest.StashKey[Path]()
PROBLEM = pytest.StashKey[Problem]()
PASSED = pytest.StashKey[bool]()
_ANSWER = pytest.StashKey[Answer]()
_WARNED = pytest.StashKey[list[warnings.WarningMessage]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("katas").addoption(
        "--solutions",
        action="store_true",
        help="check the reference solutions instead of your answers, with warnings as errors",
    )


def file_under_test(config: pytest.Config, kata: Kata) -> Path:
    if SNAPSHOT in config.stash:
        return config.stash[SNAPSHOT]
    return kata.solution if config.getoption("solutions") else kata.answer


def check_name(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2].partition("[")[0]


def result_of(item: pytest.Item) -> CheckResult:
    problem = item.stash.get(PROBLEM, None)
    if problem is None and not item.stash.get(PASSED, False):
        problem = Problem(check_name(item), "This check did not run.")
    return CheckResult(check_name(item), item.nodeid.partition("::")[2], device_of(item), problem)


@pytest.fixture(scope="module")
def answer_path(request: pytest.FixtureRequest) -> Path:
    """The file under test, for checks that load it in processes of their own."""
    return file_under_test(request.config, Kata(request.path.parent))


@pytest.fixture
def answer(request: pytest.FixtureRequest, answer_path: Path) -> Answer:
    """The file under test, freshly loaded for each check."""
    request.node.stash[_ANSWER] = loaded = load(answer_path)
    # After loading, so that a seed in the answer cannot change what the checks draw.
    seed(device_of(request.node))
    return loaded


@pytest.fixture(autouse=True)
def _kata_isolation(request: pytest.FixtureRequest) -> Iterator[None]:
    if kata_of_checks(request.path) is None:
        yield
        return
    with (
        isolated(),
        warnings.catch_warnings(record=True) as warned,
        pytest.MonkeyPatch.context() as patch,
    ):
        warnings.simplefilter("error" if request.config.getoption("solutions") else "always")
        request.node.stash[_WARNED] = warned
        if SNAPSHOT not in request.config.stash:
            _guard_hard_exit(patch)
        seed(device_of(request.node))
        yield


def _guard_hard_exit(patch: pytest.MonkeyPatch) -> None:
    """`os._exit(0)` would end pytest itself with the status that means "all passed"."""
    hard_exit, pid = os._exit, os.getpid()

    def guarded(status: int) -> NoReturn:
        if os.getpid() != pid:
            hard_exit(status)
        raise SystemExit(f"os._exit({status})")

    patch.setattr(os, "_exit", guarded)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    try:
        return (yield)
    except pytest.exit.Exception as error:
        if kata_of_checks(pyfuncitem.path) is None or "Quitting debugger" in error.msg:
            raise
        raise CheckFailed(f"pytest.exit({error.msg!r}) ended the check early.") from error


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    loaded = item.stash.get(_ANSWER, None)
    error = loaded and loaded._load_error
    if isinstance(error, pytest.exit.Exception):
        raise CheckFailed(f"pytest.exit({error.msg!r}) ended the check early.") from error
    if error:
        raise error


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    kata = kata_of_checks(item.path)
    if kata is None:
        return (yield)
    if call.excinfo is None:
        if call.when == "call":
            item.stash[PASSED] = True
        return (yield)

    loaded = item.stash.get(_ANSWER, None)
    error = (loaded and loaded._load_error) or call.excinfo.value
    warned = [
        f"{warning.category.__name__}: {warning.message}".partition(" (Triggered internally")[0]
        for warning in item.stash.get(_WARNED, [])
    ]
    problem = diagnose(check_name(item), error, loaded, warned)
    item.stash.setdefault(PROBLEM, problem)
    text = describe(problem, file_under_test(item.config, kata).name)
    wants_traceback = item.config.getoption("tbstyle", "auto") not in ("auto", "no")
    # pytest's own rendering parses every source file in the traceback, which takes longer
    # than the checks do. Hiding the exception also keeps pytest from treating it as a skip.
    excinfo, call.excinfo = call.excinfo, None
    try:
        report = yield
    finally:
        call.excinfo = excinfo
    report.outcome = "failed"
    longrepr: Any = item.repr_failure(excinfo) if wants_traceback else text
    report.longrepr = longrepr
    vars(report).pop("wasxfail", None)
    return report


def describe(problem: Problem, filename: str) -> str:
    where = f"\n{filename}:{problem.line}: {problem.code}" if problem.line else ""
    return problem.message + where
