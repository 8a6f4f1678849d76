"""Prints docs/katas.md, the table from symptom to kata, from the katas' own metadata."""

from itertools import groupby

from autograd_katas.catalog import Kata, Workspace

INTRODUCTION = """# Find a kata by what you see

`kata find "your error or symptom"` searches these symptoms and the error texts behind them, and
`python train.py 2>&1 | kata find -` reads a whole traceback. For an order to take the katas in,
see the [primer](primer.md#a-path-through-the-katas).

<!-- Written by `make docs` from each kata.toml. -->"""


def row(kata: Kata) -> str:
    symptom = kata.meta.symptom.summary.replace("|", r"\|")
    folder = f"../katas/{kata.track}/{kata.folder.name}"
    return f"| {symptom} | [`{kata.slug}`]({folder}) | {kata.meta.difficulty} |"


print(INTRODUCTION)
for track, katas in groupby(Workspace.bundled().katas, key=lambda kata: kata.track):
    print(f"\n## {track}\n\n| What you see | Kata | Difficulty |\n|---|---|---|")
    print("\n".join(map(row, katas)))
