import errno
import gzip
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from docause.base import files
from docause.base.errors import InputError, LimitError


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    files.write_atomically(tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left on device.*a\.txt"):
        files.write_atomically(tmp_path / "a.txt", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_packed_file_is_measured_after_unpacking(tmp_path, monkeypatch):
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(10_000)))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(LimitError, match="larger than the limit"):
        files.read_bytes(tmp_path / "a.gz")


def test_a_cut_packed_file_is_refused(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"some text")[:-6])
    with pytest.raises(InputError, match="not a whole gzip file"):
        files.read_text(tmp_path / "a.gz")


def test_a_write_clears_stale_drafts_and_no_other_file(tmp_path):
    stale, fresh, foreign = (tmp_path / f".{name}.part" for name in ("a" * 16, "b" * 16, "film"))
    for path in (stale, fresh, foreign):
        path.touch()
    for path in (stale, foreign):
        os.utime(path, (0, 0))
    files.write_atomically(tmp_path / "a.txt", "new")
    assert [path.exists() for path in (stale, fresh, foreign)] == [False, True, True]
    files.clear_drafts(tmp_path)
    assert [path.exists() for path in (fresh, foreign)] == [False, True]


def test_on_windows_a_write_outwaits_a_reader(tmp_path, monkeypatch):
    replace, refusals = os.replace, [PermissionError(errno.EACCES, "Access is denied")] * 3

    def while_read(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", while_read)
    files.write_atomically(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").read_text() == "new"


def test_on_macos_the_file_and_its_folder_are_synced_fully(tmp_path, monkeypatch):
    synced = []
    system = SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda own, _: synced.append(os.fstat(own)))
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", system)
    files.write_atomically(tmp_path / "a.txt", "new")
    assert [own.st_ino for own in synced] == [
        p.stat().st_ino for p in (tmp_path / "a.txt", tmp_path)
    ]


def test_an_unknown_kind_of_binary_file_is_not_blamed_on_its_encoding(tmp_path):
    (path := tmp_path / "rows.fst").write_bytes(b"\x9a\x81\0\0\1")
    with pytest.raises(InputError, match="binary file of a kind"):
        files.read_text(path)
    path.write_bytes(b"Obj\x01\x04\xff\0")
    with pytest.raises(InputError, match="Avro"):
        files.read_text(path)
