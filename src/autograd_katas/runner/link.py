"""The client's end of one host process: start it, talk to it, end it."""

import json
import os
import queue
import secrets
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

import psutil

from autograd_katas.processes import descendants, kill_session

Event = dict[str, Any]
# With its heap on huge pages, the host has far fewer page tables to copy at each fork.
HUGE_PAGES = {"PYTHONMALLOC": "malloc", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# Importing torch makes many objects and little garbage, so collection waits until it is done.
START = "import gc; gc.disable(); from autograd_katas.runner.host import main; main()"


class Link:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._marker = f"\x1e{secrets.token_hex(8)}"
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")
        } | {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONIOENCODING": "utf-8:backslashreplace",
            "PYTHONOPTIMIZE": "",
            "OMP_NUM_THREADS": "1",
            "MPLBACKEND": "agg",
        }
        if settings["device"] == "cpu":
            # With the GPU out of sight, the host is free to fork.
            environment["CUDA_VISIBLE_DEVICES"] = "-1"
        if settings["fork"] and sys.platform == "linux":
            environment = HUGE_PAGES | environment
        argument = json.dumps({**settings, "marker": self._marker})
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-c", START, argument],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=environment,
            # Out of reach of Ctrl-C, and a process group that can be ended as one.
            start_new_session=True,
        )
        self._host = psutil.Process(self._process.pid)
        # Bounded, so that a flood of prints waits in the pipe instead of filling memory.
        self._events: queue.Queue[Event] = queue.Queue(maxsize=256)
        self._closed = False
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, **command: Any) -> None:
        assert self._process.stdin is not None
        # A dead host is noticed, with its last words, by whoever reads the events.
        with suppress(OSError):
            self._process.stdin.write(json.dumps(command).encode() + b"\n")

    def receive(self, timeout: float) -> Event | None:
        try:
            return self._events.get(timeout=timeout)
        except queue.Empty:
            status = self._process.poll()
            if status is None:
                return None
        # The pipe may still hold the host's last words, or be held open by a stray process.
        try:
            return self._events.get(timeout=0.2)
        except queue.Empty:
            return {"event": "gone", "status": status}

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def memory_mb(self, forks: bool) -> float:
        """Resident memory of the processes that run the answer."""
        total = 0
        for process in descendants(self._host.pid) + ([] if forks else [self._host]):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / 2**20

    def close(self) -> None:
        self._closed = True
        kill_session(self._process)

    def _read(self) -> None:
        assert self._process.stdout is not None
        marker, pending = self._marker.encode(), b""
        with self._process.stdout as stream:
            while not self._closed and (chunk := stream.read(65536)):
                pending += chunk
                while pending:
                    printed, found, rest = pending.partition(marker)
                    if not found:
                        # Hold back what may be the start of a marker.
                        cut = printed.rfind(marker[:1], -len(marker))
                        printed, rest = (
                            (printed[:cut], printed[cut:]) if cut >= 0 else (printed, b"")
                        )
                    if printed:
                        self._put({"event": "printed", "bytes": printed})
                    line, ended, after = rest.partition(b"\n")
                    if not (found and ended):
                        pending = found + rest
                        break
                    # A child that is killed in mid-write leaves a torn line.
                    with suppress(ValueError):
                        self._put(json.loads(line.rpartition(marker)[2]))
                    pending = after

    def _put(self, event: Event) -> None:
        while not self._closed:
            with suppress(queue.Full):
                self._events.put(event, timeout=0.1)
                return
