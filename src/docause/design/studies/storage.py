"""A study's folder. Replacing `study.json` is the one step that changes the study.

Tables are written before the record that names them, and are never changed or removed afterwards.
So a reader needs no lock, and a writer that dies leaves at most a file that nothing refers to.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral
from pathlib import Path
from typing import SupportsFloat

from docause.base.errors import InputError, located
from docause.base.files import FilePath, existing_file, read_text, write_atomically
from docause.design.studies.record import StudyEntry, StudyRecord, parse_record

RECORD = "study.json"
TABLES = "tables"

_PATIENCE = 1800
"""The seconds that a writer waits for another, which holds the lock while it learns."""


def is_study(path: FilePath) -> bool:
    """Whether a path is a study's folder."""
    return os.path.isfile(os.path.join(path, RECORD))  # noqa: PTH113, PTH118 (never raises)


def read_record(folder: Path) -> StudyRecord:
    """The study as it stands."""
    if not is_study(folder):
        cause = f"it holds no {RECORD}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder}: not a study, since {cause}; start one with `study init`")
    text = read_text(folder / RECORD)
    with located(folder / RECORD):
        return parse_record(text)


def stored_file(folder: Path, entry: StudyEntry) -> Path:
    """The copy of a table, if it still is what was added."""
    file = existing_file(folder / TABLES / entry.file)
    if digest(file.read_bytes()) != entry.sha256:
        raise InputError(
            f"{file}: has changed since it was added to the study; put the original back"
        )
    return file


def digest(content: bytes) -> str:
    """The SHA-256 of a file's bytes."""
    return hashlib.sha256(content).hexdigest()


def stored_name(name: str, content: bytes) -> str:
    """A name that any system allows, that no other content has, and that keeps the extension."""
    start = f"{digest(content)[:12]}-"
    return start + re.sub(r"[^A-Za-z0-9_.-]", "_", name.removeprefix(start))[-80:].rstrip(".")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the only writer. The system frees the lock if the process dies."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / ".lock", timeout=_PATIENCE):
            yield
    except Timeout:
        raise TimeoutError(f"{folder}: another process has been writing for too long") from None


def commit(folder: Path, record: StudyRecord, content: bytes | None = None) -> None:
    """Make `record` the study's, while `writing`. `content` is the file of its last entry."""
    text = json.dumps(record.to_json(), indent=1, allow_nan=False, default=_plain) + "\n"
    fresh = None
    if content is not None:
        file = folder / TABLES / record.entries[-1].file
        fresh = None if file.exists() else file
        _store(file, content)
    try:
        write_atomically(folder / RECORD, text)
    except OSError:
        if fresh:
            fresh.unlink(missing_ok=True)
        raise
    _flush(folder)


def _plain(number: SupportsFloat) -> float:
    """One of NumPy's numbers as JSON takes it. A whole one, such as a seed, stays whole."""
    return int(number) if isinstance(number, Integral) else float(number)


def _store(file: Path, content: bytes) -> None:
    file.parent.mkdir(exist_ok=True)
    for leftover in file.parent.glob(".*.part"):
        leftover.unlink()
    draft = file.with_name(".table.part")  # under its own name, a .gz file would be packed again
    write_atomically(draft, content)
    draft.replace(file)
    _flush(file.parent)


def _flush(folder: Path) -> None:
    """Put a folder's new names on the disk, on the systems that can be asked to."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
