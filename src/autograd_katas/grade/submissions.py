"""Lists what each student handed in, and reads files from it. Nothing is ever unpacked."""

import io
import os
import stat
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from autograd_katas.errors import KataError
from autograd_katas.verdict import printable

MB = 2**20
ANSWER_LIMIT = 1 * MB
ARCHIVE_LIMIT = 1024 * MB
INNER_ARCHIVE_LIMIT = 50 * MB
INNER_ARCHIVES = 20
FILE_COUNT_LIMIT = 200_000
OTHER_ARCHIVES = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".rar", ".7z")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Unreadable(Exception):
    """Costs one answer, or one student. The message is the reason they are given."""


@dataclass(frozen=True)
class Submission:
    student: str
    path: Path


@dataclass(frozen=True)
class File:
    path: PurePosixPath
    # Takes the most bytes allowed; raises Unreadable.
    read: Callable[[int], bytes]


@dataclass(frozen=True)
class Contents:
    files: list[File]
    # Why some archive inside the submission could not be looked into.
    unopened: list[str]


def list_submissions(folder: Path) -> tuple[list[Submission], list[str]]:
    """The students, and the names of the loose files that belong to nobody."""
    if not folder.is_dir():
        raise KataError(f"{folder} is not a folder. It should hold one folder or zip per student.")
    entries = [path for path in sorted(folder.iterdir()) if not is_clutter(path.name)]
    names = {
        path: path.name if path.is_dir() else path.stem.removesuffix(".tar")
        for path in entries
        if path.is_dir() or path.suffix.lower() in (".zip", *OTHER_ARCHIVES)
    }
    if not names:
        raise KataError(f"{folder} holds no folder or zip, so there is nobody to grade.")
    uses = Counter(map(_label, names.values()))
    students = [
        Submission(_label(name if uses[_label(name)] == 1 else path.name), path)
        for path, name in names.items()
    ]
    return students, [_label(path.name) for path in entries if path not in names]


def is_clutter(name: str) -> bool:
    """Put there by a tool and not by a student: hidden things, caches, installed packages."""
    return name.startswith(".") or name.lower() in ("__macosx", "__pycache__", "site-packages")


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    with ExitStack() as stack:
        if path.is_dir():
            files = _folder_files(path)
        elif path.suffix.lower() == ".zip":
            files = _zip_files(path, path.name, PurePosixPath(), stack)
        else:
            raise Unreadable(f"{path.name} is not a zip. Unpack it, or ask for a zip.")
        # Course sites wrap each upload, zip or not, in a folder or zip of their own.
        inner = [file for file in files if file.path.suffix.lower() == ".zip"][:INNER_ARCHIVES]
        unopened = []
        for file in inner:
            try:
                # On disk it can be read in place; inside a zip it must be held in memory.
                on_disk = path / file.path
                source = (
                    on_disk if on_disk.is_file() else io.BytesIO(file.read(INNER_ARCHIVE_LIMIT))
                )
                files += _zip_files(source, str(file.path), file.path, stack)
            except Unreadable as error:
                unopened.append(str(error))
        for file in files:
            if file.path.suffix.lower() in OTHER_ARCHIVES:
                unopened.append(f"{file.path} is not a zip.")
            elif file.path.suffix.lower() == ".zip" and file not in inner:
                unopened.append(f"{file.path} was not opened: too many zips, or nested too deep.")
        yield Contents(files, unopened)


def _folder_files(root: Path) -> list[File]:
    def refuse(error: OSError) -> None:
        raise Unreadable(f"A folder cannot be read: {error.strerror}.")

    files = []
    for folder, subfolders, names in os.walk(root, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if not is_clutter(name))
        for path in (Path(folder, name) for name in sorted(names) if not is_clutter(name)):
            relative = PurePosixPath(path.relative_to(root).as_posix())
            files.append(File(relative, partial(_read_file, path, relative)))
        if len(files) > FILE_COUNT_LIMIT:
            raise Unreadable(f"It holds more than {FILE_COUNT_LIMIT:,} files.")
    return files


def _read_file(path: Path, name: PurePosixPath, limit: int) -> bytes:
    if path.is_symlink() or not path.is_file():
        raise Unreadable(f"{name} is a link or a device, not a file.")
    try:
        with path.open("rb") as stream:
            return _read_up_to(stream, name, limit)
    except OSError as error:
        raise Unreadable(f"{name} cannot be read: {error.strerror}.") from None


def _zip_files(
    source: Path | IO[bytes], name: str, prefix: PurePosixPath, stack: ExitStack
) -> list[File]:
    try:
        if isinstance(source, Path) and source.stat().st_size > ARCHIVE_LIMIT:
            raise Unreadable(f"{name} is larger than the limit of {ARCHIVE_LIMIT // MB} MB.")
        archive = stack.enter_context(zipfile.ZipFile(source))
    except _ZIP_ERRORS as error:
        raise Unreadable(f"{name} is a corrupt zip, or no zip at all ({error}).") from None
    if len(archive.infolist()) > FILE_COUNT_LIMIT:
        raise Unreadable(f"{name} holds more than {FILE_COUNT_LIMIT:,} files.")
    files = []
    for member in archive.infolist():
        inside = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if inside.name and not member.is_dir() and not any(map(is_clutter, inside.parts)):
            files.append(File(prefix / inside, partial(_read_member, archive, member, inside)))
    return files


def _read_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: PurePosixPath, limit: int
) -> bytes:
    if stat.S_ISLNK(member.external_attr >> 16):
        raise Unreadable(f"{name} is a link, not a file.")
    if member.flag_bits & 1:
        raise Unreadable(f"{name} is protected by a password.")
    # zipfile inflates the other methods without a bound, whatever size is asked for.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unreadable(f"{name} uses an unusual compression method. Zip it the ordinary way.")
    try:
        with archive.open(member) as stream:
            return _read_up_to(stream, name, limit)
    except _ZIP_ERRORS as error:
        raise Unreadable(f"{name} is corrupt inside its zip ({error}).") from None


def _read_up_to(stream: IO[bytes], name: PurePosixPath, limit: int) -> bytes:
    content = stream.read(limit + 1)
    if len(content) > limit:
        raise Unreadable(f"{name} is larger than the limit of {limit // MB} MB.")
    return content


def _label(name: str) -> str:
    return printable(unicodedata.normalize("NFC", name).replace("\n", "\\n").replace("\r", "\\r"))
