"""Runs `kata trace` beside watch mode, which stays responsive even if the program hangs."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from rich.console import Console

from autograd_katas.catalog import Kata
from autograd_katas.processes import kill_descendants

SECONDS = 60
KEPT_BYTES = 30_000


class BackgroundTrace:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, kata: Kata, console: Console, on_done: Callable[[str], None]) -> None:
        self.stop()
        colour = {"FORCE_COLOR": "1"} if console.color_system and not console.no_color else {}
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "autograd_katas", "trace", str(kata.answer)],
            cwd=kata.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"COLUMNS": str(console.width), "PYTHONIOENCODING": "utf-8"} | colour,
        )

        def collect() -> None:
            assert process.stdout is not None
            deadline = time.monotonic() + SECONDS
            limit = threading.Timer(SECONDS, _kill, [process])
            limit.daemon = True
            limit.start()
            tail = b""
            with process.stdout as stream:
                while chunk := stream.read(KEPT_BYTES):
                    tail = (tail + chunk)[-KEPT_BYTES:]
            process.wait()
            note = f"\nStopped after {SECONDS} s." if time.monotonic() >= deadline else ""
            limit.cancel()
            on_done(tail.decode(errors="replace").rstrip() + note)

        threading.Thread(target=collect, daemon=True).start()

    def stop(self) -> None:
        if self._process:
            _kill(self._process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        kill_descendants(process.pid)
        process.kill()
