"""What a learner has solved and which hints they have seen: `.kata/progress.json`."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from autograd_katas.catalog import Kata, Workspace
from autograd_katas.errors import KataError
from autograd_katas.files import write_atomically

FORMAT = 1


@dataclass
class Record:
    current: str = ""
    hints: dict[str, int] = field(default_factory=dict)
    # By slug, the fingerprint of the answer that last passed, or last failed.
    passed: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def state(self, kata: Kata) -> str:
        """solved, unsolved (the checks fail), unchecked (changed since), or new."""
        if not (kata.answer.is_file() and kata.checks.is_file()):
            return "unsolved"
        answer = kata.answer.read_bytes()
        fingerprint = kata.fingerprint(answer)
        if self.passed.get(kata.slug) == fingerprint:
            return "solved"
        if kata.is_starter(answer):
            return "new"
        return "unsolved" if self.failed.get(kata.slug) == fingerprint else "unchecked"

    def solved(self, kata: Kata) -> bool:
        return self.state(kata) == "solved"


class Progress:
    def __init__(self, root: Path) -> None:
        self.workspace = Workspace(root)
        self.path = self.workspace.state / "progress.json"

    def read(self) -> Record:
        """The stored record; an empty one if the file is absent or damaged."""
        return self._load() or Record()

    @property
    def damaged(self) -> bool:
        return self._load() is None

    def current(self) -> Kata:
        """The kata whose folder we are in, the one last worked on, or the first unsolved one."""
        record, katas = self.read(), self.workspace.katas
        chosen = [kata for kata in katas if Path.cwd().resolve().is_relative_to(kata.folder)]
        chosen += [kata for kata in katas if kata.slug == record.current]
        return (chosen or [kata for kata in katas if not record.solved(kata)] or katas)[0]

    def named(self, name: str | None) -> Kata:
        return self.current() if name is None else self.workspace.find(name)

    def work_on(self, name: str | None) -> Kata:
        """The named kata, which becomes the current one."""
        kata = self.named(name)
        self.choose(kata)
        return kata

    def resume(self, name: str | None) -> Kata:
        """Like `work_on`, but with no name, move on from a kata that is finished."""
        kata = self.named(name)
        if name is None and self.read().solved(kata) and Path.cwd().resolve() != kata.folder:
            kata = self.next_unsolved(kata) or kata
        self.choose(kata)
        return kata

    def next_unsolved(self, after: Kata) -> Kata | None:
        record, katas = self.read(), self.workspace.katas
        place = katas.index(after)
        return next((k for k in katas[place + 1 :] + katas[:place] if not record.solved(k)), None)

    def choose(self, kata: Kata) -> None:
        with self._editing() as record:
            record.current = kata.slug

    def record(self, kata: Kata, fingerprint: str, solved: bool) -> None:
        with self._editing() as record:
            into, out_of = (
                (record.passed, record.failed) if solved else (record.failed, record.passed)
            )
            into[kata.slug] = fingerprint
            if out_of.get(kata.slug) == fingerprint:
                del out_of[kata.slug]

    def reveal_hint(self, kata: Kata) -> tuple[str, ...]:
        """The hints seen so far, and one more."""
        with self._editing() as record:
            seen = min(record.hints.get(kata.slug, 0) + 1, len(kata.meta.hints))
            record.hints[kata.slug] = seen
        return kata.meta.hints[:seen]

    @contextmanager
    def _editing(self) -> Iterator[Record]:
        self.path.parent.mkdir(exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            record = self._load()
            if record is None:
                self.path.replace(self.path.with_name(f"progress.damaged-{time.time_ns()}.json"))
                record = Record()
            yield record
            stored = {"format": FORMAT, **asdict(record)}
            write_atomically(self.path, json.dumps(stored, indent=1).encode())

    def _load(self) -> Record | None:
        try:
            stored = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return Record()
        except ValueError:
            return None
        match stored:
            case {"format": int(version)} if version > FORMAT:
                raise KataError(f"{self.path} was written by a newer autograd-katas. Upgrade it.")
            case {
                "current": str(current),
                "hints": dict(hints),
                "passed": dict(passed),
                "failed": dict(failed),
            } if all(isinstance(seen, int) and seen >= 0 for seen in hints.values()):
                return Record(current, hints, passed, failed)
        return None
