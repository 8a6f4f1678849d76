"""Runs answers one at a time, and holds each to the limits."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from autograd_katas.catalog import Kata, Workspace
from autograd_katas.errors import KataError
from autograd_katas.processes import describe_exit
from autograd_katas.runner.link import Link
from autograd_katas.runner.transcript import Transcript
from autograd_katas.verdict import Status, Verdict, printable

STARTUP_SECONDS = 300
SETTLE_SECONDS = 5
MEMORY_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Limits:
    """Per answer. The clock starts once torch is imported."""

    seconds: float = 60
    memory_mb: int = 4096


class Cancelled(Exception):
    """The caller asked for the run to be abandoned."""


class Runner:
    """Use as a context manager, from one thread at a time.

    `warm` pays at start-up for imports that speed up every run; turn it off for a single run.
    """

    def __init__(
        self,
        workspace: Workspace,
        limits: Limits | None = None,
        device: str | None = None,
        warm: bool = True,
    ) -> None:
        self._limits = limits or Limits()
        self._settings = {
            "katas": str(workspace.root / "katas"),
            "device": device,
            "warm": warm,
            "fork": not os.environ.get("KATA_NO_FORK"),
        }
        self._link: Link | None = None
        self._collected: dict[Kata, bytes] = {}
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._forks = False
        self._busy = False
        self._aborted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def abort(self) -> None:
        """From any thread: make the run in progress, and every later one, raise `Cancelled`."""
        self._aborted = True

    def close(self) -> None:
        if self._link:
            self._link.close()
        if self._scratch:
            self._scratch.cleanup()
        self._link, self._collected, self._scratch, self._busy = None, {}, None, False

    def run(
        self,
        kata: Kata,
        answer: bytes,
        *,
        strict: bool = False,
        script: bool = False,
        cancel: Callable[[], bool] = lambda: False,
    ) -> Verdict:
        """Check `answer`. `strict` makes warnings errors; `script` runs it as a program."""
        link = self._host_for(kata)
        self._scratch = tempfile.TemporaryDirectory(prefix="kata-", ignore_cleanup_errors=True)
        snapshot = Path(self._scratch.name) / kata.answer.name
        snapshot.write_bytes(answer)
        for data in kata.data_files():
            copy = snapshot.parent / data.relative_to(kata.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data, copy)
        self._busy = True
        link.send(kata=str(kata.folder), answer=str(snapshot), strict=strict, script=script)
        transcript = Transcript(kata.slug)
        try:
            self._await_start(link, transcript, cancel)
        except BaseException:
            self.close()
            raise
        try:
            return self._follow(link, transcript, cancel)
        finally:
            if self._forks:
                link.send(stop=True)
            else:
                self.close()
                if self._settings["warm"]:
                    self._host_for(kata).send(kata=str(kata.folder))

    def _host_for(self, kata: Kata) -> Link:
        """An idle host whose copy of the kata's checks, if it has one, is up to date."""
        self._settle()
        checks = kata.checks.read_bytes()
        if self._link and (not self._link.alive or self._collected.get(kata, checks) != checks):
            self.close()
        self._link = self._link or Link(self._settings)
        self._collected[kata] = checks
        return self._link

    def _settle(self) -> None:
        """Wait until the last child is gone. Done late, so that no verdict waits for it."""
        deadline = time.monotonic() + SETTLE_SECONDS
        while self._link and self._busy:
            event = self._link.receive(0.01) or {"event": None}
            if event["event"] == "exited":
                self._busy = False
            elif event["event"] == "gone" or time.monotonic() > deadline:
                self.close()
        if self._scratch:
            self._scratch.cleanup()

    def _await_start(self, link: Link, transcript: Transcript, cancel: Callable[[], bool]) -> None:
        deadline = time.monotonic() + STARTUP_SECONDS
        reason = f"torch and the checks did not load within {STARTUP_SECONDS} s."
        while time.monotonic() < deadline:
            # The caller stays responsive, but a warming host is too dear to drop for a new save.
            cancel()
            if self._aborted:
                raise Cancelled
            match link.receive(0.01):
                case {"event": "started", "forks": forks, "cases": cases}:
                    self._forks = forks
                    transcript.start(cases)
                    return
                case {"event": "printed", "bytes": printed}:
                    transcript.add_output(printed)
                case {"event": "failed", "message": message}:
                    reason = message
                    break
                case {"event": "gone"}:
                    reason = f"The checks could not start.\n{transcript.take_output()}"
                    break
        raise KataError(printable(reason))

    def _follow(self, link: Link, transcript: Transcript, cancel: Callable[[], bool]) -> Verdict:
        seconds, memory_mb = self._limits.seconds, self._limits.memory_mb
        started = measured = time.monotonic()
        while not (self._aborted or cancel()):
            match link.receive(0.005):
                case {"event": "printed", "bytes": printed}:
                    transcript.add_output(printed)
                case {"event": "result", "result": fields}:
                    transcript.add_result(fields)
                case {"event": "finished"}:
                    return transcript.finished()
                case {"event": "exited" | "gone", "status": status}:
                    self._busy = False
                    reason = f"The process {describe_exit(status)} before the checks had finished."
                    return transcript.cut_short(Status.CRASHED, reason)
            now = time.monotonic()
            if now - started > seconds:
                reason = f"Stopped after {seconds:g} s. Look for a loop that never ends."
                return transcript.cut_short(Status.TIMED_OUT, reason)
            if now - measured > MEMORY_POLL_SECONDS:
                measured = now
                if link.memory_mb(self._forks) > memory_mb:
                    reason = f"Stopped for using more than {memory_mb} MB of memory."
                    return transcript.cut_short(Status.CRASHED, reason)
        raise Cancelled
