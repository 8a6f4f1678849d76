"""Finds the katas of a workspace and reads their `kata.toml`. Never imports torch."""

import difflib
import hashlib
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from autograd_katas.errors import KataError

FORMAT = 1
DIFFICULTIES = ("easy", "medium", "hard")
NUMBERED = re.compile(r"(\d+)_([a-z][a-z0-9_]*)")

T = TypeVar("T")


@dataclass(frozen=True)
class Symptom:
    """How the untouched starter fails."""

    summary: str
    check: str
    match: str
    seen_as: tuple[str, ...]


@dataclass(frozen=True)
class Metadata:
    title: str
    difficulty: str
    source: str
    links: tuple[str, ...]
    hints: tuple[str, ...]
    symptom: Symptom
    teaches: tuple[str, ...]
    memory_mb: int


@dataclass(frozen=True)
class Kata:
    """The folder `katas/<track>/<NN>_<slug>` and its twin under `solutions/`."""

    folder: Path

    @property
    def slug(self) -> str:
        return self.folder.name.partition("_")[2]

    @property
    def track(self) -> str:
        return self.folder.parent.name

    @property
    def root(self) -> Path:
        return self.folder.parents[2]

    @property
    def answer(self) -> Path:
        return self.folder / f"{self.slug}.py"

    @property
    def frozen_starter(self) -> Path:
        return self.folder / ".starter.py"

    @property
    def starter(self) -> Path:
        """The pristine program. Until an author freezes it, that is the answer file itself."""
        return self.frozen_starter if self.frozen_starter.exists() else self.answer

    @property
    def checks(self) -> Path:
        return self.folder / f"test_{self.slug}.py"

    @property
    def readme(self) -> Path:
        return self.folder / "README.md"

    @property
    def solution_folder(self) -> Path:
        return self.root / "solutions" / self.track / self.folder.name

    @property
    def solution(self) -> Path:
        return self.solution_folder / self.answer.name

    @cached_property
    def meta(self) -> Metadata:
        return _read_metadata(self.folder / "kata.toml")

    def is_starter(self, program: bytes) -> bool:
        return digest(program) == digest(self.starter.read_bytes())

    def data_files(self) -> list[Path]:
        """What else the kata keeps in its folder. Code and notebooks may be someone's answer."""
        return [
            path
            for path in visible_files(self.folder)
            if not re.search(
                r"\.py|\.ipynb|solution|^(readme.md|kata.toml|attempts.toml)$", path.name.lower()
            )
        ]

    def require_solution(self) -> None:
        if not self.solution.is_file():
            raise KataError(f"This workspace has no solution for {self.slug}. Try `kata hint`.")

    def fingerprint(self, answer: bytes) -> str:
        """Names one answer under one edition of the checks: a verdict holds while it matches."""
        return digest(digest(answer).encode() + self.checks.read_bytes())


@dataclass(frozen=True)
class Workspace:
    """A folder with `katas/` in it: a checkout, a learner's copy or a handout."""

    root: Path

    @classmethod
    def around(cls, start: Path) -> "Workspace":
        start = start.resolve()
        for folder in (start, *start.parents):
            if any(folder.glob("katas/*/*/kata.toml")):
                return cls(folder)
        raise KataError(
            f"There is no katas/ folder in {start} or above it. "
            "Change into your workspace, or make one with `kata init DIR`."
        )

    @classmethod
    def bundled(cls) -> "Workspace":
        """The content that came with the package; for an editable install, the checkout."""
        package = Path(__file__).resolve().parent
        return cls(package / "bundled" if (package / "bundled").is_dir() else package.parents[1])

    @property
    def state(self) -> Path:
        return self.root / ".kata"

    @cached_property
    def katas(self) -> list[Kata]:
        folders = sorted(path.parent for path in self.root.glob("katas/*/*/kata.toml"))
        # Editors and file managers leave copies such as "01_slug copy", which are not katas.
        return [Kata(folder) for folder in folders if NUMBERED.fullmatch(folder.name)]

    def find(self, name: str) -> Kata:
        """The kata that a slug, a unique prefix or a path stands for."""
        exact = [kata for kata in self.katas if name in (kata.slug, kata.folder.name)]
        path = Path(name).resolve()
        found = (
            exact
            or [kata for kata in self.katas if path.is_relative_to(kata.folder)]
            or [kata for kata in self.katas if name and kata.slug.startswith(name)]
        )
        if len(found) == 1:
            return found[0]
        if found:
            folders = ", ".join(f"{kata.track}/{kata.folder.name}" for kata in found)
            raise KataError(f"'{name}' fits several katas: {folders}.")
        slugs = [kata.slug for kata in self.katas]
        close = [slug for slug in slugs if name and name in slug][:3]
        close = close or difflib.get_close_matches(name, slugs, n=1, cutoff=0.5)
        advice = f"Did you mean {' or '.join(close)}?" if close else "`kata list` shows them all."
        raise KataError(f"No kata is called '{name}'. {advice}")

    def select(self, names: Iterable[str]) -> list[Kata]:
        """The katas that names of katas or tracks stand for, in order; no name means all."""
        wanted = [name.strip() for text in names for name in text.split(",")]
        chosen = {kata for name in wanted for kata in self._track(name) or [self.find(name)]}
        # By slug again, which refuses a copied folder: it would be worth a second point.
        return [self.find(kata.slug) for kata in self.katas if kata in chosen or not wanted]

    def _track(self, name: str) -> list[Kata]:
        path = Path(name).resolve()
        return [
            kata
            for kata in self.katas
            if name in (kata.track, kata.track.partition("_")[2])
            or (name and path in kata.folder.parents[:2])
        ]


@cache
def kata_of_checks(path: Path) -> Kata | None:
    """The kata whose checks are in this file, if there is one."""
    kata = Kata(path.parent)
    return kata if path == kata.checks and (kata.folder / "kata.toml").is_file() else None


def visible_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
    ]


def digest(content: bytes) -> str:
    """A hash that ignores what editors change unasked: a BOM, line endings, a last newline."""
    plain = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").rstrip(b"\n")
    return hashlib.sha256(plain).hexdigest()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise KataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """A versioned TOML file of ours."""
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise KataError(f"{path} is not valid TOML: {error}") from None
    if table.get("format", FORMAT) != FORMAT:
        raise KataError(
            f"{path} has format {table['format']!r} and this release reads format {FORMAT}. "
            "Upgrade autograd-katas."
        )
    return table


def _read_metadata(path: Path) -> Metadata:
    def field(table: dict[str, Any], key: str, kind: type[T], default: T | None = None) -> T:
        value = table.get(key, default)
        if not isinstance(value, kind):
            raise KataError(f"{path} needs `{key}`, of type {kind.__name__}.")
        return value

    def texts(table: dict[str, Any], key: str) -> tuple[str, ...]:
        values = field(table, key, list, [])
        if not all(isinstance(value, str) for value in values):
            raise KataError(f"{path}: `{key}` must be a list of strings.")
        return tuple(value.strip() for value in values)

    table = read_toml(path)
    symptom = field(table, "symptom", dict)
    return Metadata(
        title=field(table, "title", str),
        difficulty=field(table, "difficulty", str),
        source=field(table, "source", str),
        links=texts(table, "links"),
        hints=texts(table, "hints"),
        symptom=Symptom(
            summary=field(symptom, "summary", str),
            check=field(symptom, "check", str),
            match=field(symptom, "match", str),
            seen_as=texts(symptom, "seen_as"),
        ),
        teaches=texts(table, "teaches"),
        memory_mb=field(table, "memory_mb", int, 768),
    )
