"""What runs inside each rank."""

import os
import pickle
import queue
import sys
import threading
import traceback
import warnings
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn

import psutil
from torch import distributed as dist

from autograd_katas.checks import CheckFailed
from autograd_katas.plugin.answer import diagnose, load
from autograd_katas.plugin.isolation import isolated, seed
from autograd_katas.ranks.messages import GRACE_SECONDS, WORLD_SIZE, Job, Report, Scenario
from autograd_katas.verdict import Problem, printable


def loopback_interface() -> str:
    """Linux calls it lo, macOS lo0, and Windows Loopback Pseudo-Interface 1."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(entry.address == "127.0.0.1" for entry in addresses):
            return name
    raise OSError("No network interface has the loopback address 127.0.0.1.")


class Worker:
    """One rank, seen from inside its own process."""

    def __init__(self) -> None:
        self.folder, self.rank = Path(sys.argv[1]), int(sys.argv[2])
        self.job: Job = pickle.loads((self.folder / "job").read_bytes())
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
        self.send("start", Report())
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

    def play(self, scenario: Scenario) -> Report:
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
        return Report(problem, failure is not None, pickled, texts)

    def listen(self) -> NoReturn:
        for command in self.commands:
            if command.strip() == "go":
                self.turns.put(None)
            else:
                self.send("where", Report(self.place()))
        os._exit(1)  # The caller is gone.

    def place(self) -> Problem:
        """The line of the answer that the main thread is on."""
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        for entry in reversed(traceback.extract_stack(frame)):
            if entry.filename == str(self.job.answer):
                return Problem("", "", entry.lineno, printable(entry.line or ""))
        return Problem("", "")

    def send(self, step: str, report: Report) -> None:
        draft = self.folder / f"draft-{self.rank}-{step}"
        draft.write_bytes(pickle.dumps(report))
        draft.replace(self.folder / f"report-{self.rank}-{step}")
