"""The process that holds torch and pytest warm. Run by `link.py`, never imported by it.

Commands arrive on stdin as JSON lines. Events leave on stdout as JSON lines behind a marker, in
one stream with whatever the answer prints, so that prints keep their place and survive a crash.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import select
import sys
import tempfile
import threading
import traceback
from collections.abc import Generator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

import pytest
import torch

from autograd_katas.catalog import Kata
from autograd_katas.plugin import devices, judge
from autograd_katas.plugin.answer import Answer, diagnose
from autograd_katas.plugin.isolation import seed
from autograd_katas.processes import kill_descendants
from autograd_katas.runner.link import HUGE_PAGES
from autograd_katas.verdict import CheckResult

# torch imports these on first use, which would cost every forked child a second or two.
LAZY_IMPORTS = (
    "torch._dynamo",
    "torch.fx.experimental.symbolic_shapes",
    "torch.profiler._cupti_monitor",
)
UNUSED_PLUGINS = (
    "terminal",
    "cacheprovider",
    "faulthandler",
    "logging",
    "warnings",
    "debugging",
    "junitxml",
    "pastebin",
    "doctest",
    "stepwise",
    "unraisableexception",
    "threadexception",
)
PR_SET_CHILD_SUBREAPER = 36


class Host:
    def __init__(self, marker: str, forks: bool) -> None:
        self.marker = marker
        self.forks = forks
        self.commands = os.fdopen(os.dup(0), "rb", buffering=0)
        self.events = os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.collected: dict[Kata, list[pytest.Item]] = {}
        self.collection_errors: list[str] = []
        self.folders: dict[Path, object] = {}

    def emit(self, event: str, **fields: Any) -> None:
        line = f"{self.marker}{json.dumps({'event': event, **fields})}\n".encode()
        while line:
            line = line[os.write(self.events, line) :]

    def pytest_collection(self) -> bool:
        return True  # Each kata is collected when it is first asked for.

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_directory(self, path: Path) -> Generator[None, object, object]:
        # A conftest's fixtures belong to its folder's first node, so later collections reuse it.
        return self.folders.setdefault(path, (yield))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.collection_errors.append(report.longreprtext)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for line in self.commands:
            job = json.loads(line)
            if "kata" not in job:
                continue  # A stop that crossed with the end of its run.
            items = self.collect(session, Kata(Path(job["kata"])))
            if "answer" not in job:
                continue
            cases = [] if job["script"] else [asdict(judge.result_of(item)) for item in items]
            self.emit("started", forks=self.forks, cases=cases)
            if not self.forks:
                threading.Thread(target=self.die_with_client, daemon=True).start()
                self.run(session.config, items, job)
            if (pid := os.fork()) == 0:
                self.commands.close()
                self.run(session.config, items, job)
            self.emit("exited", status=self.supervise(pid))
        return True

    def collect(self, session: pytest.Session, kata: Kata) -> list[pytest.Item]:
        if kata not in self.collected:
            items: list[Any] = list(session.perform_collect([str(kata.checks)]))
            if self.collection_errors or not items:
                reason = "\n".join(self.collection_errors) or "It defines no test_ function."
                self.fail(f"The checks in {kata.checks} cannot run:\n{reason}")
            self.collected[kata] = items
            for item in items:
                _ = item.location  # Cached once here, instead of looked up in every child.
            # Otherwise each child's first collection copies every page that holds an object.
            gc.freeze()
        return self.collected[kata]

    def fail(self, message: str) -> NoReturn:
        self.emit("failed", message=message)
        os._exit(1)

    def run(self, config: pytest.Config, items: list[pytest.Item], job: dict[str, Any]) -> NoReturn:
        pid, status = os.getpid(), 0
        try:
            path = Path(job["answer"])
            # Whatever the run writes goes with its scratch folder, even if it is killed.
            os.chdir(path.parent)
            tempfile.tempdir = str(path.parent)
            config.stash[judge.SNAPSHOT] = path
            config.option.solutions = job["strict"]
            if job["script"]:
                self.emit("result", result=asdict(_run_as_script(path)))
                items = []
            for item, following in zip(items, [*items[1:], None], strict=False):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
                if os.getpid() != pid:
                    os._exit(0)  # The answer forked; only the original may report.
                self.emit("result", result=asdict(judge.result_of(item)))
            self.emit("finished")
        except BaseException as error:
            status = 1
            traceback.print_exception(error, limit=0)
        finally:
            if not self.forks:
                kill_descendants()
            os._exit(status)

    def supervise(self, pid: int) -> int:
        """Wait for the child, or for a word from the client; then end all that is left."""
        while True:
            done, status = os.waitpid(pid, os.WNOHANG)
            if done or select.select([self.commands], [], [], 0.002)[0]:
                break
        with suppress(ChildProcessError):
            while True:
                if os.waitpid(-1, os.WNOHANG)[0] == 0:
                    kill_descendants()
        return os.waitstatus_to_exitcode(status)

    def die_with_client(self) -> None:
        self.commands.read(1)
        kill_descendants()
        os._exit(1)


def _run_as_script(path: Path) -> CheckResult:
    problem = None
    sys.argv = [str(path)]
    seed("cpu")
    try:
        runpy.run_path(str(path), run_name="__main__")
    except Exception as error:
        problem = diagnose("script", error, Answer(path), [])
    return CheckResult("script", "script", "cpu", problem)


def main() -> None:
    settings = json.loads(sys.argv[1])
    for name, value in HUGE_PAGES.items():
        if os.environ.get(name) == value:
            del os.environ[name]  # Meant for this process, not for those that a check starts.
    linux = sys.platform == "linux"
    host = Host(settings["marker"], settings["fork"] and linux and not torch.cuda.is_available())
    if linux:
        # Processes that an answer detaches become ours to end, and not init's.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        devices.choose(settings["device"])
    except pytest.UsageError as error:
        host.fail(str(error))
    # A child that inherits a started thread pool hangs in its first parallel operation.
    torch.set_num_threads(1)
    for name in LAZY_IMPORTS if settings["warm"] else ():
        with suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()
    gc.enable()
    katas = settings["katas"]
    arguments = ["-c", os.devnull, "--rootdir", katas, "--confcutdir", katas, "--capture=no"]
    arguments += ["--import-mode=importlib", "-p", "autograd_katas.plugin"]
    arguments += [f"-pno:{name}" for name in UNUSED_PLUGINS]
    arguments += [f"--device={settings['device']}"] if settings["device"] else []
    os._exit(pytest.main([*arguments, katas], plugins=[host]))
