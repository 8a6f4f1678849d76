"""Starts the ranks, waits for them, and says why one hung or died."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autograd_katas.processes import describe_exit, kill_session
from autograd_katas.ranks.messages import GRACE_SECONDS, Outcome, Report
from autograd_katas.verdict import Problem

KEPT_BYTES = 4000


class Rank:
    """The caller's end of one rank. Commands go to its stdin, and reports come back as files."""

    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        self._folder = folder
        self._log = folder / f"printed-{number}"
        self._shown = 0
        command = "from autograd_katas.ranks.worker import Worker; Worker().serve()"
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

    def report(self, step: str) -> Report | None:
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
        kill_session(self.process)


def await_step(ranks: list[Rank], step: str, seconds: float) -> Outcome:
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
    return Outcome(list(reports.values()) if fit else [], problem, printed)


def _death(rank: Rank) -> Problem:
    cause = describe_exit(rank.process.returncode)
    return Problem("", f"Rank {rank.number} {cause} before the check could finish.")


def _hang(ranks: list[Rank], stuck: list[Rank], step: str, seconds: float) -> Problem:
    if step == "start":
        return Problem("", f"The ranks did not start within {seconds:g} s.")
    for rank in stuck:
        rank.tell("where")
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline and not all(rank.report("where") for rank in stuck):
        time.sleep(0.005)
    places = {rank: (rank.report("where") or Report()).problem for rank in stuck}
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
