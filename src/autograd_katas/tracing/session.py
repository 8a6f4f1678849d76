"""`trace()`, and the object that it gives."""

import dataclasses
import json
import os
import sys
import textwrap
from pathlib import Path
from traceback import TracebackException
from types import TracebackType

from autograd_katas.errors import KataError
from autograd_katas.tracing import text
from autograd_katas.tracing.findings import Curriculum, Finding
from autograd_katas.tracing.record import Record, counted
from autograd_katas.tracing.recorder import Recorder
from autograd_katas.tracing.source import Site, user_site

PICTURE_FORMATS = ("png", "svg", "pdf")
MAX_ERROR_LENGTH = 150


class Trace:
    """What autograd did inside a `with trace()` block. Read it after the block has ended."""

    def __init__(self) -> None:
        self._record = Record(user_site() or Site.of(sys._getframe(1)))
        self._recorder: Recorder | None = None
        self._findings: list[Finding] | None = None

    def __enter__(self) -> "Trace":
        if self._recorder or self._findings is not None:
            raise KataError("A trace records once. Call trace() again for another.")
        self._recorder = Recorder(self._record)
        self._recorder.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.stop()
        if isinstance(error, Exception):
            self._record.error = _summary(error)
        curriculum = Curriculum()
        self._findings = [
            Finding(
                kind=str(trouble.kind),
                file=trouble.site.file,
                line=trouble.site.line,
                message=trouble.message,
                kata=curriculum.kata_teaching(trouble.kind, trouble.detail),
            )
            for trouble in self._record.troubles
        ]

    @property
    def findings(self) -> list[Finding]:
        if self._findings is None:
            raise KataError("A trace can be read only after its `with` block has ended.")
        return list(self._findings)

    def save_json(self, file: str | os.PathLike[str]) -> None:
        """Writes `{"findings": [{"kind", "file", "line", "message", "kata"}]}`."""
        findings = [dataclasses.asdict(finding) for finding in self.findings]
        Path(file).write_text(json.dumps({"findings": findings}, indent=2) + "\n", encoding="utf-8")

    def save_picture(self, file: str | os.PathLike[str]) -> None:
        """Writes a PNG, SVG or PDF, as the file's suffix says."""
        Path(file).write_bytes(self._picture(picture_format(Path(file))))

    def __str__(self) -> str:
        return text.report(self._record, self.findings).plain

    def __repr__(self) -> str:
        if self._findings is None:
            return "<trace: not finished>"
        kinds = ", ".join(finding.kind for finding in self._findings)
        count = counted(len(self._findings), "finding")
        return f"<trace: {count} ({kinds})>" if kinds else "<trace: no findings>"

    def _repr_png_(self) -> bytes | None:
        return None if self._findings is None else self._picture("png")

    def _picture(self, file_format: str) -> bytes:
        from autograd_katas.tracing import picture  # Matplotlib is slow to import.

        return picture.render(self._record, self.findings, file_format)


def trace() -> Trace:
    """Watches autograd for the length of a `with` block.

    Afterwards `print(t)` shows the graph as a tree, `t.findings` lists what is wrong, and in a
    notebook `t` is a picture. An exception passes through, and the trace can still be read.
    """
    return Trace()


def picture_format(file: Path) -> str:
    suffix = file.suffix.lower().removeprefix(".")
    if suffix not in PICTURE_FORMATS:
        raise KataError(
            f"Cannot draw {file}. Give the picture a name ending in .png, .svg or .pdf."
        )
    return suffix


def _summary(error: Exception) -> str:
    # The standard formatter copes with an exception whose `__str__` is broken.
    described = TracebackException(type(error), error, None)
    line = f"{type(error).__name__}: {described}".splitlines()[0].removesuffix(": ")
    return textwrap.shorten(line, MAX_ERROR_LENGTH, placeholder=" ...")
