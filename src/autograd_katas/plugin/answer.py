"""Loads the file under test, and turns what it raised into a `Problem` that points into it."""

import ast
import bdb
import re
import sys
import traceback
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import pytest

from autograd_katas.checks import CheckFailed
from autograd_katas.verdict import Problem, printable

MESSAGE_LIMIT = 1500
_LOADS = count()
_LOADED: dict[tuple[Path, bytes], ModuleType] = {}
_REPLACED_STREAMS: set[object] = set()

_ADVICE: list[tuple[type[BaseException] | tuple[type[BaseException], ...], str]] = [
    (SystemExit, "The program exited before the check could finish."),
    (
        (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest),
        "A skipped check is not a passed check.",
    ),
    (EOFError, "The checks have no keyboard, so input() cannot be answered."),
    (bdb.BdbQuit, "A debugger needs a terminal of its own: run pytest on this kata's folder."),
]


class FailedElsewhere(CheckFailed):
    """A problem that was diagnosed in another process, where its traceback stayed."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


class Answer:
    """The `answer` fixture: attribute access reaches the names that the file defines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # torch.compile remembers modules by name, even past a reset, so each load gets a new one.
        self._module = ModuleType(f"kata_{path.stem}_{next(_LOADS)}")
        self._source = b""
        self._last_used: str | None = None
        self._load_error: BaseException | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not hasattr(self._module, name):
            raise CheckFailed(f"{self._path.name} defines no `{name}`, and the checks use it.")
        self._last_used = name
        return getattr(self._module, name)


def load(path: Path) -> Answer:
    """Run the file afresh. Its bytes are compiled directly, so bytecode is never stale."""
    answer = Answer(path)
    module = answer._module
    module.__file__ = str(path)
    # Dataclasses and pickle look a class's module up by name.
    sys.modules[module.__name__] = module
    try:
        answer._source = path.read_bytes()
        if b"\0" in answer._source:
            raise CheckFailed(f"{path.name} is not UTF-8 text (is it UTF-16?). Save it as UTF-8.")
        with _streams_restored():
            exec(_compiled(answer._source, str(path)), vars(module))
        _LOADED[path, answer._source] = module
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if earlier := _LOADED.get((path, answer._source)):
            # A line such as set_start_method() works once per process, and is no fault.
            answer._module = earlier
        else:
            # Kept for the check to raise: a fixture's exception would be an error, not a fail.
            answer._load_error = error
    return answer


@contextmanager
def _streams_restored() -> Iterator[None]:
    streams = sys.stdout, sys.stderr
    try:
        yield
    finally:
        # A dropped wrapper around `sys.stdout.buffer` would close it for everyone.
        _REPLACED_STREAMS.update({sys.stdout, sys.stderr} - set(streams))
        sys.stdout, sys.stderr = streams


@lru_cache(maxsize=1)
def _compiled(source: bytes, filename: str) -> CodeType:
    return compile(source, filename, "exec", dont_inherit=True)


def diagnose(check: str, error: BaseException, answer: Answer | None, warned: list[str]) -> Problem:
    if isinstance(error, CheckFailed):
        text = str(error)
    elif isinstance(error, SyntaxError):
        text = f"{type(error).__name__}: {error.msg}"
    else:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    lines = [_clip(text.strip(), MESSAGE_LIMIT)]
    lines += [advice for kinds, advice in _ADVICE if isinstance(error, kinds)]
    lines += [f"On the way: {_clip(warning, 220)}" for warning in warned[:1]]
    message = printable("\n".join(lines))
    if isinstance(error, FailedElsewhere):
        return Problem(check, message, error.problem.line, error.problem.code)
    line = answer and (_raised_at(error, answer._path) or _defined_at(answer, text))
    if not answer or not line:
        return Problem(check, message)
    code = b"".join(answer._source.splitlines()[line - 1 : line]).decode("utf-8-sig", "replace")
    return Problem(check, message, line, printable(_clip(code.strip(), 200)))


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + " ..."


def _raised_at(error: BaseException, path: Path) -> int | None:
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return error.lineno
    for raised in filter(None, (error, error.__cause__, error.__context__)):
        frames = traceback.walk_tb(raised.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(path)]
        if lines:
            return lines[-1]
    return None


def _defined_at(answer: Answer, message: str) -> int | None:
    """With no frame in the file: the backward that torch names, or what the check last used."""
    if answer._last_used is None:
        return None
    lines = {}
    for node in ast.parse(answer._source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            lines[node.name] = node.lineno
            for member in node.body:
                if isinstance(member, ast.FunctionDef) and member.name == "backward":
                    lines[f"{node.name}Backward"] = member.lineno
    candidates = [*re.findall(r"\w+Backward\b", message), answer._last_used]
    return next((lines[name] for name in candidates if name in lines), None)
