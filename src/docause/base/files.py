"""Reading users' files, and writing ours so that a reader never sees half of one."""

import codecs
import gzip
import io
import os
import re
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from docause.base.errors import InputError, LimitError, located, suggestion
from docause.base.outputs import FilePath as FilePath
from docause.base.outputs import check_input, check_output

PARQUET = (".parquet", ".pq")

MAX_FILE_BYTES = 2 << 30
"""The most that is read into memory from one file, after unpacking."""
MAX_PACKING = 200
"""How many times its packed size a file's content may be, once it is over 64 MiB."""
_ALWAYS_UNPACKED = 64 << 20
_LONGEST_WRITE = 600
"""Seconds. A draft is written in one go, so one that has lain this long has lost its writer."""
_PAUSES = [0.001 * step for step in range(1, 141)]
"""About ten seconds in all."""
_BINARY_KINDS = {
    rb"PK\x03\x04.*xl/workbook": "an Excel workbook; its name should end in .xlsx",
    rb"PK\x03\x04.*opendocument\.spreadsheet": "an OpenDocument sheet; its name should end in .ods",
    rb"PK\x03\x04": "a ZIP archive, or a document that is stored as one; unpack or export it",
    rb"\xd0\xcf\x11\xe0": "an old Office file; if it is a workbook, its name should end in .xls",
    rb"PAR1": "a Parquet file; its name should end in .parquet",
    rb"ARROW1|FEA1": "a Feather file; its name should end in .feather",
    rb"<stata_dta>|[q-s][\x01\x02]\x01\0": "a Stata file; its name should end in .dta",
    rb"\$FL[23]": "an SPSS file; its name should end in .sav",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS file; its name should end in .sas7bdat",
    rb"HEADER RECORD\*": "a SAS transport file; its name should end in .xpt",
    rb"\x89HDF": "an HDF5 file; if it is AnnData's, its name should end in .h5ad",
    rb"\x1f\x8b": "packed by gzip, as R's .rds and .RData are; if it is text, add .gz to its name",
    rb"BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc|Rar!|.{257}ustar": "packed; unpack it first",
    rb"RD[XA]\d\n|X\n\0\0": "in R's own format; save it with write.csv",
    rb"SQLite format": "an SQLite database; export a table from it",
    rb".{8}DUCK|.{4}Standard (Jet|ACE) DB": "a DuckDB or Access database; export a table from it",
    rb"ORC|Obj\x01|CDF[\x01-\x05]": "an ORC, Avro or NetCDF file; save it as Parquet",
    rb"\x93NUMPY": "a NumPy array; load it in Python, and pass the array",
    rb"\x80[\x02-\x05]": "a Python pickle, which could run code and is never opened",
    rb"MATLAB ": "a MATLAB file; save it with writetable",
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*": "an image",
}
"""By how each starts."""


def extension(path: FilePath) -> str:
    """The extension that says what a file holds, in lower case and looking past `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def holds_parquet(path: FilePath) -> bool:
    """Whether a path is a folder with a Parquet file somewhere in it."""
    is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
    return is_folder and any(extension(file) in PARQUET for file in Path(path).rglob("*"))


def existing_file(path: FilePath) -> Path:
    """A file to read, or an error that suggests the nearest name in its folder."""
    file = Path(path)
    try:
        if file.is_dir():
            raise InputError(f"{file}: is a folder, not a file")
        if file.exists():
            check_input(file)
            return file
        nearby = [other.name for other in file.parent.iterdir()] if file.parent.is_dir() else []
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    hint = suggestion(file.name, sorted(nearby))
    raise InputError(f"{file}: no such file{hint if hint.endswith('?') else ''}")


def read_bytes(path: FilePath) -> bytes:
    """A file's content, unpacked if its name ends in `.gz`."""
    file = existing_file(path)
    try:
        with located(file):
            check_unpacked(size := file.stat().st_size, size)
            with file.open("rb") as stream:  # a pipe has no size
                content = stream.read() if size else b"".join(_pieces(stream, MAX_FILE_BYTES))
            return _unpacked(content) if file.suffix.lower() == ".gz" else content
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"not a whole gzip file ({error})"
        raise InputError(f"{file}: {cause}") from None


def check_unpacked(size: int, packed: int) -> None:
    """Refuse content past the limit, or far larger than any real table of that packed size."""
    if size > MAX_FILE_BYTES:
        raise LimitError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
    if size > max(_ALWAYS_UNPACKED, MAX_PACKING * packed):
        raise LimitError(
            f"unpacks to more than the limit of {MAX_PACKING} times its size; unpack it yourself"
        )


def _unpacked(packed: bytes) -> bytes:
    """Large content is first measured and thrown away, so that a refusal takes little memory."""
    with gzip.open(io.BytesIO(packed)) as stream:
        start = []
        for piece in _pieces(stream, len(packed)):
            start += [piece] if stream.tell() <= _ALWAYS_UNPACKED else []
        return b"".join(start) if stream.tell() <= _ALWAYS_UNPACKED else gzip.decompress(packed)


def _pieces(stream: io.BufferedIOBase, packed: int) -> Iterator[bytes]:
    size = 0
    while piece := stream.read(1 << 20):
        check_unpacked(size := size + len(piece), packed)
        yield piece


def read_text(path: FilePath, encoding: str = "utf-8") -> str:
    """A file's text, without a byte-order mark and with every line end as a line feed."""
    content = read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and encoding == "utf-8":
        encoding = "utf-16"
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        is_binary = encoding == "utf-8" and 0 in content
        fault = content.index(0) if is_binary else error.start
        raise _not_text(path, content, fault, encoding) from None
    if "\0" in text:
        raise _not_text(path, content, content.index(0), encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _not_text(path: FilePath, content: bytes, fault: int, encoding: str) -> InputError:
    for start, kind in _BINARY_KINDS.items():
        if re.match(start, content, re.DOTALL):
            return InputError(f"{path}: is not text, but {kind}")
    line = content.count(b"\n", 0, fault) + 1
    if content[fault] == 0:
        return InputError(
            f"{path}, line {line}: holds a NUL character, so it is a binary file of a kind that "
            "docause doesn't read (if it is UTF-16 text, say so with --encoding utf-16-le)"
        )
    return InputError(
        f"{path}, line {line}: not {encoding.upper()} text; if it is text at all, "
        "save it as UTF-8 or, for a table, name its encoding with --encoding"
    )


def write_atomically(path: FilePath, content: str | bytes) -> None:
    """Replace a file in one step, packing it if its name ends in `.gz`. Text is UTF-8."""
    check_output(path)
    data = content.encode() if isinstance(content, str) else content
    if Path(path).suffix.lower() == ".gz":
        data = gzip.compress(data, compresslevel=6, mtime=0)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device can't be replaced
        Path(path).write_bytes(data)
    else:
        replace_file(path, data)


def replace_file(path: FilePath, data: bytes) -> None:
    """Put these bytes under this name in one step, and on the disk before returning."""
    file = Path(path).resolve()
    _clear_stale_drafts(file.parent)
    draft = file.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, draft)
            stream.write(data)
            stream.flush()
            _sync(stream.fileno())
        _rename(draft, file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # not every system can be asked to sync a folder's names
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def clear_drafts(folder: Path, idle: float = 0) -> None:
    """Remove what killed writers left, and nobody has written to for `idle` seconds."""
    for draft in folder.glob(f".{'[0-9a-f]' * 16}.part"):
        with suppress(OSError):
            if not idle or time.time() - draft.stat().st_mtime > idle:
                draft.unlink()


@lru_cache(maxsize=64)
def _clear_stale_drafts(folder: Path) -> None:
    """Once for each folder, or writing many files to one would list it for each."""
    clear_drafts(folder, _LONGEST_WRITE)


def _sync(descriptor: int) -> None:
    """On macOS `fsync` stops at the drive's cache, and not every file system goes further."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _rename(draft: Path, file: Path) -> None:
    """Windows refuses to replace a file while anyone has it open, so outwait its readers."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            draft.replace(file)
            return
        time.sleep(pause)
    draft.replace(file)
