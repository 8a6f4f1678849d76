"""Runs functions on two real gloo ranks, for the checks and the notebook of the DDP katas.

The ranks are fresh interpreters: the caller may be a forked child with no importable `__main__`.
They meet through a file store and talk on the loopback interface only. A start costs seconds, so
one `run` takes all the scenarios of a kata and keeps what happened, for each check to replay.
"""

import inspect
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn

import psutil
from torch import distributed as dist

from autograd_katas.checks import CheckFailed
from autograd_katas.plugin.answer import FailedElsewhere, diagnose, load
from autograd_katas.plugin.isolation import isolated, seed
from autograd_katas.runner.link import kill_all
from autograd_katas.verdict import Problem, printable

__all__ = ["WORLD_SIZE", "Outcomes", "run"]

WORLD_SIZE = 2
STARTUP_SECONDS = 120
# Once one rank has failed, the other is probably waiting for it in a collective call.
GRACE_SECONDS = 2
KEPT_BYTES = 4000

Scenario = Callable[..., Any]


@dataclass(frozen=True)
class _Job:
    # The file name, source text and function name of each scenario.
    scenarios: list[tuple[str, str, str]]
    answer: Path | None
    seconds: float


@dataclass(frozen=True)
class _Report:
    """What one rank says of one scenario."""

    # Unless it has failed, this only holds the line that the rank is on, or the function it used.
    problem: Problem = Problem("", "")
    failed: bool = False
    pickled: bytes = b""
    warned: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Outcome:
    reports: list[_Report] = field(default_factory=list)
    problem: Problem | None = None
    printed: str = ""


class Outcomes:
    """What each scenario of a `run` came to."""

    def __init__(self, outcomes: dict[Scenario, _Outcome]) -> None:
        self._outcomes = outcomes

    @contextmanager
    def of(self, scenario: Scenario) -> Iterator[list[Any]]:
        """Replay the scenario's prints, warnings and failure, or give what each rank returned.

        A check that fails inside the block points at the answer's function that the scenario used.
        """
        outcome = self._outcomes[scenario]
        print(outcome.printed, end="")
        for text in dict.fromkeys(text for report in outcome.reports for text in report.warned):
            warnings.warn(text, stacklevel=3)
        if outcome.problem:
            raise FailedElsewhere(outcome.problem)
        try:
            yield [pickle.loads(report.pickled) for report in outcome.reports]
        except CheckFailed as error:
            raise FailedElsewhere(replace(outcome.reports[0].problem, message=str(error))) from None


def run(*scenarios: Scenario, answer: Path | None = None, seconds: float = 10) -> Outcomes:
    """Call each scenario on both ranks, in a process group of its own, for at most `seconds`.

    It is called as `scenario(rank)`, or as `scenario(answer, rank)` with that file freshly loaded.
    Scenarios are top-level functions. The ranks run the whole file that defines one, but of a
    notebook only the function itself, which must then do its own imports. Nothing that goes wrong
    in a rank is raised here: `Outcomes.of` raises it.
    """
    job = _Job([_source_of(scenario) for scenario in scenarios], answer, seconds)
    outcomes: dict[Scenario, _Outcome] = {}
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="kata-ranks-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        (folder / "job").write_bytes(pickle.dumps(job))
        ranks = [stack.enter_context(closing(_Rank(folder, n))) for n in range(WORLD_SIZE)]
        outcome = _await(ranks, "start", STARTUP_SECONDS)
        for step, scenario in enumerate(scenarios):
            # After a hang or a crash the ranks are lost, and the cause stands for all that is left.
            if outcome.reports:
                for rank in ranks:
                    rank.tell("go")
                outcome = _await(ranks, str(step), seconds)
            outcomes[scenario] = outcome
    return Outcomes(outcomes)


def loopback_interface() -> str:
    """Linux calls it lo, macOS lo0, and Windows Loopback Pseudo-Interface 1."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(entry.address == "127.0.0.1" for entry in addresses):
            return name
    raise OSError("No network interface has the loopback address 127.0.0.1.")


def _source_of(scenario: Scenario) -> tuple[str, str, str]:
    filename = scenario.__globals__.get("__file__")
    if filename:
        return filename, Path(filename).read_text(encoding="utf-8-sig"), scenario.__name__
    return f"<{scenario.__name__}>", textwrap.dedent(inspect.getsource(scenario)), scenario.__name__


class _Rank:
    """The caller's end of one rank. Commands go to its stdin, and reports come back as files."""

    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        self._folder = folder
        self._log = folder / f"printed-{number}"
        self._shown = 0
        command = "from autograd_katas.ranks import _Worker; _Worker().serve()"
        environment = {
            "CUDA_VISIBLE_DEVICES": "-1",
            "OMP_NUM_THREADS": "1",
            "PYTHONIOENCODING": "utf-8:backslashreplace",
        }
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", command, str(folder), str(number)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=os.environ | environment,
                start_new_session=True,
            )

    def tell(self, command: str) -> None:
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.write(f"{command}\n".encode())

    def report(self, step: str) -> _Report | None:
        path = self._folder / f"report-{self.number}-{step}"
        return pickle.loads(path.read_bytes()) if path.exists() else None

    def take_printed(self) -> str:
        with self._log.open("rb") as log:
            log.seek(self._shown)
            kept = log.read(KEPT_BYTES)
            start, self._shown = log.tell(), log.seek(0, os.SEEK_END)
        lines = kept.decode(errors="replace").splitlines()
        lines += [f"[... {self._shown - start} bytes left out ...]"] * (self._shown > start)
        return "".join(f"[rank {self.number}] {line}\n" for line in lines)

    def close(self) -> None:
        if self.process.poll() is None:
            with suppress(psutil.Error):
                kill_all(psutil.Process(self.process.pid).children(recursive=True))
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        assert self.process.stdin is not None
        self.process.stdin.close()


def _await(ranks: list[_Rank], step: str, seconds: float) -> _Outcome:
    """The outcome of one step. It holds reports only if the ranks are fit for another."""
    deadline = time.monotonic() + seconds
    while True:
        reports = {rank: report for rank in ranks if (report := rank.report(step))}
        failures = [(rank, report.problem) for rank, report in reports.items() if report.failed]
        ended = [rank for rank in ranks if rank.process.poll() is not None]
        if ended or len(reports) == len(ranks) or time.monotonic() > deadline:
            break
        if failures:
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        time.sleep(0.005)

    problem = None
    if ended:
        # The other rank's complaint about a closed connection is only the echo of this.
        problem = _death(ended[0])
    elif failures:
        rank, problem = failures[0]
        if [other.message for _, other in failures] != [problem.message] * len(ranks):
            problem = replace(
                problem, message=f"{problem.message}\nThis was on rank {rank.number}."
            )
    elif len(reports) < len(ranks):
        problem = _hang(ranks, [rank for rank in ranks if rank not in reports], step, seconds)
    fit = not ended and len(reports) == len(ranks)
    printed = "".join(rank.take_printed() for rank in ranks)
    return _Outcome(list(reports.values()) if fit else [], problem, printed)


def _death(rank: _Rank) -> Problem:
    status = rank.process.returncode
    if status < 0:
        cause = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    else:
        cause = f"exited with status {status}"
    return Problem("", f"Rank {rank.number} {cause} before the check could finish.")


def _hang(ranks: list[_Rank], stuck: list[_Rank], step: str, seconds: float) -> Problem:
    if step == "start":
        return Problem("", f"The ranks did not start within {seconds:g} s.")
    for rank in stuck:
        rank.tell("where")
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline and not all(rank.report("where") for rank in stuck):
        time.sleep(0.005)
    places = {rank: (rank.report("where") or _Report()).problem for rank in stuck}
    states = []
    for rank in ranks:
        state = "had finished" if rank not in places else "was stuck"
        line = rank in places and places[rank].line
        states.append(f"rank {rank.number} {state}" + (f" on line {line}" if line else ""))
    message = (
        f"Stopped after {seconds:g} s: {' and '.join(states)}. Look for a deadlock (every rank "
        "must make the same collective calls, in the same order) or a loop that never ends."
    )
    return replace(places[stuck[0]], message=message)


class _Worker:
    """One rank, seen from inside its own process."""

    def __init__(self) -> None:
        self.folder, self.rank = Path(sys.argv[1]), int(sys.argv[2])
        self.job: _Job = pickle.loads((self.folder / "job").read_bytes())
        self.commands = os.fdopen(os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.turns: queue.Queue[None] = queue.Queue()

    def serve(self) -> NoReturn:
        # DistributedDataParallel imports this on first use, which would count as a scenario's time.
        import torch._dynamo  # noqa: F401

        os.environ["GLOO_SOCKET_IFNAME"] = loopback_interface()
        files: dict[str, dict[str, Any]] = {}
        for filename, source, _ in self.job.scenarios:
            if filename not in files:
                files[filename] = {"__name__": "scenarios", "__file__": filename}
                exec(compile(source, filename, "exec", dont_inherit=True), files[filename])
        threading.Thread(target=self.listen, daemon=True).start()
        self.send("start", _Report())
        for step, (filename, _, name) in enumerate(self.job.scenarios):
            self.turns.get()
            # Not sooner: the other rank could still be receiving this one's last message.
            if dist.is_initialized():
                dist.destroy_process_group()
            dist.init_process_group(
                "gloo",
                store=dist.FileStore(str(self.folder / f"store-{step}"), WORLD_SIZE),  # type: ignore[attr-defined]
                rank=self.rank,
                world_size=WORLD_SIZE,
                # Longer than the caller waits, since the caller can say more about a hang.
                timeout=timedelta(seconds=self.job.seconds + 5 * GRACE_SECONDS),
            )
            self.send(str(step), self.play(files[filename][name]))
        self.turns.get()
        os._exit(0)

    def play(self, scenario: Scenario) -> _Report:
        answer, failure, pickled = None, None, b""
        with isolated(), warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                answer = load(self.job.answer) if self.job.answer else None
                if answer and answer._load_error:
                    raise answer._load_error
                seed("cpu")
                pickled = pickle.dumps(
                    scenario(answer, self.rank) if answer else scenario(self.rank)
                )
            except BaseException as error:
                failure = error
        problem = diagnose("", failure or CheckFailed(), answer, [])
        texts = [f"{warning.message}" for warning in warned]
        return _Report(problem, failure is not None, pickled, texts)

    def listen(self) -> NoReturn:
        for command in self.commands:
            if command.strip() == "go":
                self.turns.put(None)
            else:
                self.send("where", _Report(self.place()))
        os._exit(1)  # The caller is gone.

    def place(self) -> Problem:
        """The line of the answer that the main thread is on."""
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        for entry in reversed(traceback.extract_stack(frame)):
            if entry.filename == str(self.job.answer):
                return Problem("", "", entry.lineno, printable(entry.line or ""))
        return Problem("", "")

    def send(self, step: str, report: _Report) -> None:
        draft = self.folder / f"draft-{self.rank}-{step}"
        draft.write_bytes(pickle.dumps(report))
        draft.replace(self.folder / f"report-{self.rank}-{step}")
