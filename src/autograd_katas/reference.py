"""Gives notebooks a kata's real starter, solution and attempts, so that no copy can drift."""

import difflib
import linecache
import sys
from pathlib import Path
from types import ModuleType

from autograd_katas.author.attempts import read_attempts
from autograd_katas.catalog import Kata, Workspace, read_text
from autograd_katas.errors import KataError

__all__ = ["attempt", "show_fix", "solution", "starter"]


def starter(kata: str) -> ModuleType:
    """The broken program as it was handed out, whatever has been done to your copy."""
    found = _find(kata)
    return _run(found, "starter", read_text(found.starter))


def solution(kata: str) -> ModuleType:
    """The reference solution."""
    found = _find(kata)
    return _run(found, "solution", read_text(found.solution))


def attempt(kata: str, name: str) -> ModuleType:
    """The wrong or right fix of that name in the kata's `attempts.toml`."""
    found = _find(kata)
    sources = {entry.name: entry.source for entry in read_attempts(found)}
    if name not in sources:
        raise KataError(f"{found.slug} has no attempt '{name}'. It has: {'; '.join(sources)}.")
    return _run(found, f"attempt{list(sources).index(name)}", sources[name])


def show_fix(kata: str) -> None:
    """Print the solution as a diff against the starter."""
    found = _find(kata)
    before, after = (read_text(path).splitlines() for path in (found.starter, found.solution))
    print("\n".join(list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]))


def _find(name: str) -> Kata:
    kata = Workspace.around(Path.cwd()).find(name)
    kata.require_solution()
    return kata


def _run(kata: Kata, version: str, source: str) -> ModuleType:
    # A made-up file name keeps the reader's own paths out of tracebacks and pictures.
    filename = f"{version}/{kata.answer.name}"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = sys.modules[f"{kata.slug}_{version}"] = ModuleType(f"{kata.slug}_{version}")
    exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    return module
