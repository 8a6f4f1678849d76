"""Checks a learner's own file and remembers the outcome."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from autograd_katas.catalog import Kata
from autograd_katas.errors import KataError
from autograd_katas.learn.progress import Progress
from autograd_katas.runner import Runner
from autograd_katas.verdict import Verdict


def read_answer(kata: Kata) -> bytes:
    try:
        return kata.answer.read_bytes()
    except FileNotFoundError:
        raise KataError(
            f"{kata.answer} is missing. `kata reset {kata.slug}` brings back the starter."
        ) from None


def check_answer(kata: Kata, runner: Runner, cancel: Callable[[], bool] = lambda: False) -> Verdict:
    answer = read_answer(kata)
    fingerprint = kata.fingerprint(answer)
    verdict = runner.run(kata, answer, cancel=cancel)
    Progress(kata.root).record(kata, fingerprint, verdict.solved)
    return verdict


def as_json(kata: Kata, verdict: Verdict) -> dict[str, Any]:
    return {
        "slug": kata.slug,
        "solved": verdict.solved,
        "status": verdict.status,
        "file": str(kata.answer),
        "checks": verdict.checks,
        "problem": verdict.problem and asdict(verdict.problem),
        "output": verdict.output,
        "devices": verdict.devices,
    }
