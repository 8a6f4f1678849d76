"""Ending child processes, and saying how one ended."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil


def descendants(pid: int | None = None) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def kill_descendants(pid: int | None = None) -> None:
    for process in descendants(pid):
        with suppress(psutil.Error):
            process.kill()


def kill_session(process: subprocess.Popen[bytes]) -> None:
    """End a process that was started with `start_new_session`, and all that it started."""
    if process.poll() is None:
        kill_descendants(process.pid)
    if sys.platform != "win32":
        # Its group still holds the children that it left behind if it died first.
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    if process.stdin:
        process.stdin.close()


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
