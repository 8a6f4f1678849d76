"""How katas and verdicts look in a terminal. Users' text goes in as `Text`, never as markup."""

import difflib
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from autograd_katas.catalog import Kata, read_text
from autograd_katas.learn.progress import Record
from autograd_katas.verdict import Status, Verdict, printable

PRINTED_LINES = 20
_STATE_STYLES = {"solved": "green", "unsolved": "red", "unchecked": "yellow", "new": "dim"}
_HEADLINES = {Status.WRONG: "Not yet", Status.CRASHED: "Crashed", Status.TIMED_OUT: "Timed out"}


def shown(path: Path) -> str:
    here = Path.cwd().resolve()
    return printable(str(path.relative_to(here) if path.is_relative_to(here) else path))


def heading(kata: Kata) -> RenderableType:
    title = Text.assemble(
        (printable(kata.meta.title), "bold"), (f"  {kata.slug}, {kata.meta.difficulty}", "dim")
    )
    return Group(title, Text.assemble("Edit ", (shown(kata.answer), "cyan"), overflow="fold"))


def task(kata: Kata) -> RenderableType:
    story, found, rest = read_text(kata.readme).partition("## Your task")
    return _markdown(rest if found else story)


def story(kata: Kata) -> RenderableType:
    return _markdown(read_text(kata.readme).partition("## Your task")[0])


def verdict(kata: Kata, outcome: Verdict) -> RenderableType:
    checks, problem = outcome.checks, outcome.problem
    count = f"{sum(checks.values())} of {len(checks)} checks pass on {', '.join(outcome.devices)}"
    if problem is None:
        parts: list[RenderableType] = [
            Text.assemble(("Solved", "bold green"), f"  {kata.slug}: {count}")
        ]
    else:
        parts = [
            Text.assemble((_HEADLINES[outcome.status], "bold red"), f"  {kata.slug}: {count}"),
            _indented(Text(problem.check, "bold", overflow="fold")),
            _indented(Text(problem.message, overflow="fold")),
        ]
        if problem.line:
            parts.append(
                _indented(Text(f"{shown(kata.answer)}:{problem.line}", "cyan", overflow="fold"))
            )
            parts.append(_indented(Text(problem.code, overflow="fold"), 6))
    if outcome.output.strip():
        parts += [Text("Your code printed", "bold"), _indented(_printed(outcome.output))]
    return Group(*parts)


def hints(kata: Kata, seen: Sequence[str]) -> RenderableType:
    parts: list[RenderableType] = []
    for number, hint in enumerate(seen, start=1):
        parts.append(Text(f"Hint {number} of {len(kata.meta.hints)}", "bold yellow"))
        parts.append(_indented(_markdown(hint)))
    return Group(*parts)


def explanation(kata: Kata) -> RenderableType:
    kata.require_solution()
    yours = kata.answer.read_text("utf-8-sig", "replace") if kata.answer.exists() else ""
    lines = difflib.unified_diff(
        yours.splitlines(), read_text(kata.solution).splitlines(), "yours", "solution", lineterm=""
    )
    styles = {"+": "green", "-": "red", "@": "cyan"}
    diff = [Text(printable(line), styles.get(line[0], ""), overflow="fold") for line in lines]
    notes = _markdown(read_text(kata.solution_folder / "README.md"))
    return Group(notes, Text(), *diff or [Text("Your file is the same as the solution.")])


def listing(katas: Sequence[Kata], record: Record, current: Kata) -> RenderableType:
    table = Table(box=None, show_header=False, pad_edge=False)
    for _ in range(3):
        table.add_column(overflow="fold")
    for track, members in groupby(katas, key=lambda kata: kata.track):
        table.add_row(Text(printable(track), "bold"))
        for kata in members:
            state = record.state(kata)
            name = Text(f"{'>' if kata == current else ' '} {kata.slug}")
            table.add_row(name, Text(kata.meta.difficulty), Text(state, _STATE_STYLES[state]))
    return Group(table, Text(), progress_bar(katas, record))


def summary(kata: Kata, record: Record) -> dict[str, object]:
    """One entry of `kata list --json`."""
    return {
        "slug": kata.slug,
        "track": kata.track,
        "solved": record.solved(kata),
        "title": kata.meta.title,
        "difficulty": kata.meta.difficulty,
        "file": str(kata.answer),
    }


def menu(katas: Sequence[Kata], record: Record, current: Kata) -> RenderableType:
    """The list in as few rows as the terminal allows, numbered for jumping."""
    entries = []
    for number, kata in enumerate(katas, start=1):
        solved = record.solved(kata)
        text = f"{'>' if kata == current else ' '}{number:2} [{'x' if solved else ' '}] {kata.slug}"
        entries.append(Text(text, "green" if solved else "", overflow="fold"))
    return Columns(entries, column_first=True)


def progress_bar(katas: Sequence[Kata], record: Record) -> RenderableType:
    solved = sum(map(record.solved, katas))
    filled = 20 * solved // len(katas)
    return Text.assemble(
        "[",
        ("#" * filled, "green"),
        ("-" * (20 - filled), "dim"),
        f"] {solved}/{len(katas)} solved",
    )


def matches(katas: Sequence[Kata]) -> RenderableType:
    parts: list[RenderableType] = []
    for kata in katas:
        parts.append(Text.assemble((kata.slug, "bold"), (f"  {printable(kata.track)}", "dim")))
        parts.append(_indented(Text(printable(kata.meta.symptom.summary))))
    return Group(*parts, Text(f"\nStart with `kata watch {katas[0].slug}`."))


def _printed(output: str) -> Text:
    lines = [line if len(line) <= 300 else line[:300] + " ..." for line in output.splitlines()]
    if (extra := len(lines) - PRINTED_LINES) > 1:
        half = PRINTED_LINES // 2
        lines[half : half + extra] = ["[... more lines left out ...]"]
    return Text("\n".join(lines), overflow="fold")


def _markdown(text: str) -> Markdown:
    return Markdown(printable(text.strip()), hyperlinks=False, code_theme="ansi_dark")


def _indented(renderable: RenderableType, columns: int = 2) -> Padding:
    return Padding(renderable, (0, 0, 0, columns), expand=False)
