"""A study's folder. Replacing `study.json` is the one step that changes the study.

Tables are written before the record that names them, and are never changed or removed afterwards.
So a reader needs no lock, and a writer that dies leaves at most a file that nothing refers to.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from docause.base.errors import InputError, located
from docause.base.files import FilePath, clear_drafts, existing_file, read_text, replace_file
from docause.design.studies.record import StudyEntry, StudyRecord, parse_record, record_text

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
    text, fresh = record_text(record), None
    for own in (folder, folder / TABLES):
        clear_drafts(own)
    if content is not None:
        file = folder / TABLES / record.entries[-1].file
        fresh = None if file.exists() else file
        file.parent.mkdir(exist_ok=True)
        replace_file(file, content)
    try:
        replace_file(folder / RECORD, text.encode())
    except OSError:
        if fresh:
            fresh.unlink(missing_ok=True)
        raise
