"""`kata grade` on the five forum katas, with answers that all differ."""

import csv
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle

import psutil

from autograd_katas.author.attempts import read_attempts
from support import FORUM, KATA, copy_workspace, environment, run_pytest

JOBS = 2


def make_class(folder, size):
    """Each student hands in a workspace. About half the answers are right."""
    wrong = {k: cycle(a.source for a in read_attempts(k) if a.check) for k in FORUM}
    for number in range(size):
        katas = copy_workspace(folder / f"student {number:03}").katas
        for place, (kata, built_in) in enumerate(zip(katas, FORUM, strict=True)):
            source = kata.solution.read_text() if (number + place) % 2 else next(wrong[built_in])
            kata.answer.write_text(f"{source}\nSTUDENT = {number}\n")
    return folder


def grade(workspace, submissions):
    """Seconds, the peak memory of the long-lived processes, and the scores."""
    out, start, peak = submissions.with_suffix(".out"), time.perf_counter(), 0
    command = [*KATA, "grade", submissions, "--out", out, "--jobs", str(JOBS)]
    process = psutil.Popen(
        command, cwd=workspace.root, env=environment(), stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    seconds = time.perf_counter() - start
    with (out / "grades.csv").open(encoding="utf-8-sig") as grades:
        return seconds, peak, [int(row["score"]) for row in csv.DictReader(grades)]


def test_grading_throughput_and_growth(benchmark, report_ratio, workspace, tmp_path):
    small, large = make_class(tmp_path / "small", 30), make_class(tmp_path / "large", 300)

    def cold_pytest(student):
        return run_pytest(student, "katas", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout.count(
            "\nsolved "
        )

    start = time.perf_counter()
    with ThreadPoolExecutor(JOBS) as threads:
        expected = list(threads.map(cold_pytest, sorted(small.iterdir())))
    cold = time.perf_counter() - start

    seconds, memory, scores = benchmark.pedantic(grade, (workspace, small), rounds=1)
    more_seconds, more_memory, more_scores = grade(workspace, large)
    assert scores == expected == more_scores[:30]
    assert len(more_scores) == 300
    report_ratio("grading throughput / one cold pytest per student: 30 students", cold / seconds)
    report_ratio(
        "grading throughput / one cold pytest per student: 300 students", 10 * cold / more_seconds
    )
    report_ratio("grading time: 300 students / 30", more_seconds / seconds)
    report_ratio("grading memory: 300 students / 30", more_memory / memory)
