"""Decides which of a student's files is their answer to a kata, or why none is."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from autograd_katas.catalog import NUMBERED, Kata, digest
from autograd_katas.grade.record import Outcome
from autograd_katas.grade.submissions import ANSWER_LIMIT, Contents, File, Unreadable

MOST_CANDIDATES = 20
_BACKUP = re.compile(r"(.*[-_ .])?(back-?ups?|bak)([-_ .].*)?|(ipynb_)?checkpoints|old|venv")


@dataclass(frozen=True)
class Picked:
    file: str
    content: bytes
    # What the instructor should know about the choice, if anything.
    remark: str


class NoAnswer(Exception):
    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


def pick(contents: Contents, kata: Kata, all_slugs: Collection[str]) -> Picked:
    workspaces = _workspace_roots(contents.files)
    named = [file for file in contents.files if file.path.name.lower() == kata.answer.name]
    candidates = [file for file in named if not _set_aside(file, workspaces)]
    if not candidates:
        raise _absent(contents, kata, all_slugs, named, workspaces)
    if len(candidates) > MOST_CANDIDATES:
        raise NoAnswer(Outcome.AMBIGUOUS, f"{len(candidates)} files are named {kata.answer.name}.")

    in_place = [file for file in candidates if _in_place(file)]
    versions: dict[str, tuple[File, bytes]] = {}
    for file in in_place + [file for file in candidates if file not in in_place]:
        try:
            content = file.read(ANSWER_LIMIT)
        except Unreadable as error:
            raise NoAnswer(Outcome.UNREADABLE, str(error)) from None
        versions.setdefault(digest(content), (file, content))

    (chosen, content), *rivals = versions.values()
    others = [file for file, _ in rivals]
    untouched = digest(content) == digest(kata.starter.read_bytes())
    # Work done where the workspace keeps it outranks a stray copy. Anything else is a guess.
    if others and (untouched or chosen not in in_place or any(file in in_place for file in others)):
        reason = f"Several candidates differ, so none was graded: {_names([chosen, *others])}."
        raise NoAnswer(Outcome.AMBIGUOUS, f"{reason} Keep one.")
    remark = f"Another candidate was not graded: {_names(others)}." if others else ""
    if untouched and (near := _misnamed(contents, kata, all_slugs, workspaces)):
        remark = f"{_names(near)} may be the answer, misnamed: only {kata.answer.name} is graded."
    return Picked(str(chosen.path), content, remark)


def _absent(
    contents: Contents,
    kata: Kata,
    all_slugs: Collection[str],
    set_aside: Sequence[File],
    workspaces: set[tuple[str, ...]],
) -> NoAnswer:
    reason = f"No {kata.answer.name} was handed in."
    if near := _misnamed(contents, kata, all_slugs, workspaces):
        return NoAnswer(Outcome.MISSING, f"{reason} {_names(near)} looks misnamed: rename it.")
    if contents.unopened:
        # Beside other code, the archive is more likely data than the missing answer.
        has_code = any(file.path.suffix.lower() == ".py" for file in contents.files)
        reason = f"No {kata.answer.name} was found. {contents.unopened[0]}"
        return NoAnswer(Outcome.MISSING if has_code else Outcome.UNREADABLE, reason)
    if set_aside:
        reason += f" Reference solutions and backups do not count: {_names(set_aside)}."
    return NoAnswer(Outcome.MISSING, reason)


def _workspace_roots(files: Sequence[File]) -> set[tuple[str, ...]]:
    folders = {_folders(file) for file in files}
    return {parts[: parts.index("katas")] for parts in folders if "katas" in parts}


def _set_aside(file: File, workspaces: set[tuple[str, ...]]) -> bool:
    """A backup or a reference solution. A student's own folder called "solutions" is neither."""
    folders = _folders(file)
    for depth, name in enumerate(folders):
        laid_out_like_ours = any(map(NUMBERED.fullmatch, folders[depth + 1 : depth + 2]))
        if name.startswith("solution") and (laid_out_like_ours or folders[:depth] in workspaces):
            return True
    return any(_BACKUP.fullmatch(name.removesuffix(".zip")) for name in folders)


def _in_place(file: File) -> bool:
    """Whether the file is at `katas/<track>/<NN>_<slug>/`."""
    folders = _folders(file)
    return len(folders) >= 3 and folders[-3] == "katas" and bool(NUMBERED.fullmatch(folders[-1]))


def _misnamed(
    contents: Contents, kata: Kata, all_slugs: Collection[str], workspaces: set[tuple[str, ...]]
) -> list[File]:
    def resembles(file: File) -> bool:
        name = file.path.name.lower()
        stem = re.sub(r"[^a-z0-9]+", "_", name.partition(".")[0])
        if name.removesuffix(".py") in all_slugs or stem.startswith("test_") or stem == "conftest":
            return False
        if "notebooks" in _folders(file) or not re.search(r"\.(py|ipynb|txt)|^[^.]*$", name):
            return False
        in_its_folder = file.path.parent.name == kata.folder.name and name.endswith(".py")
        similar = difflib.get_close_matches(stem, all_slugs, n=1, cutoff=0.8) == [kata.slug]
        return in_its_folder or similar or kata.slug in stem

    return [file for file in contents.files if resembles(file) and not _set_aside(file, workspaces)]


def _folders(file: File) -> tuple[str, ...]:
    return tuple(part.lower() for part in file.path.parts[:-1])


def _names(files: Sequence[File]) -> str:
    more = f" and {len(files) - 3} more" if len(files) > 3 else ""
    return ", ".join(str(file.path) for file in files[:3]) + more
