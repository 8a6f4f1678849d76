"""Reads `attempts.toml`: wrong fixes and other right fixes, as small edits of a known file."""

from dataclasses import dataclass
from typing import Any

from autograd_katas.catalog import Kata, read_text, read_toml
from autograd_katas.errors import KataError


@dataclass(frozen=True)
class Attempt:
    name: str
    source: str
    # The check that must reject it; None for a right fix.
    check: str | None


def read_attempts(kata: Kata) -> list[Attempt]:
    table = read_toml(kata.solution_folder / "attempts.toml")
    return [
        _build(kata, kind, entry) for kind in ("wrong", "right") for entry in table.get(kind, [])
    ]


def _build(kata: Kata, kind: str, entry: Any) -> Attempt:
    def invalid(reason: str) -> KataError:
        return KataError(f"{kata.solution_folder / 'attempts.toml'}: {reason}")

    match entry:
        case {"name": str(name), "replace": list(edits)}:
            base = entry.get("from", "solution")
        case _:
            raise invalid(f"each [[{kind}]] needs a `name` and a `replace` list.")
    if kind == "wrong" and not isinstance(entry.get("check"), str):
        raise invalid(f"'{name}' needs `check`, the name of the check that rejects it.")
    if base not in ("solution", "starter"):
        raise invalid(f'\'{name}\': `from` is "solution" or "starter".')
    source = read_text(kata.solution if base == "solution" else kata.starter)
    for edit in edits:
        match edit:
            case [str(old), str(new)] if source.count(old) == 1:
                source = source.replace(old, new)
            case [str(old), str()]:
                raise invalid(
                    f"'{name}': {old!r} is in the {base} {source.count(old)} times, not once."
                )
            case _:
                raise invalid(f"'{name}': each entry of `replace` is a pair [old, new].")
    return Attempt(name, source, entry["check"] if kind == "wrong" else None)
