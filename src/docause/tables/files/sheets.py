"""The table on one sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from datetime import timedelta

import fastexcel
import numpy as np

from docause.base.errors import InputError, LimitError, located, unknown_name
from docause.base.files import FilePath, check_unpacked, read_bytes
from docause.base.names import matching
from docause.tables.arrow import texts_of
from docause.tables.dates import duration_text
from docause.tables.files.layout import find_table
from docause.tables.files.records import Records
from docause.tables.raw import Cells, as_text

MAX_EMPTY_CELLS = 10_000_000
"""The reader takes memory for each cell up to a sheet's last row and column, filled or not."""

_FILLED_CELL = re.compile(rb' r="([A-Za-z]++)([0-9]++)"[^<>/]*+>(?!</)')
_LONGEST_DURATION = timedelta(days=3653)
"""Only a column of dates that all lie before 1910 is mistaken for durations."""


def sheet_cells(path: FilePath, sheet: str | None) -> Cells:
    """The named sheet, or the only one with a table. One column beside a table is notes."""
    content = read_bytes(path)
    records, source = _records(content, path, sheet)
    cells = find_table(records, np.arange(1, len(records) + 1), source)
    if content[:2] != b"PK" or b"xl/workbook.bin" in content:
        _refuse_blanks(cells)
    return cells


def _refuse_blanks(cells: Cells) -> None:
    """In a binary workbook, the reader gives a failed formula as a blank."""
    for name, column in zip(cells.header, cells.columns, strict=True):
        if "" in (text := as_text(column)).labels:
            raise InputError(
                f"{cells.place(text.first_row(~text.where(bool))[0], name)}: in .xls and .xlsb, "
                "an empty cell can't be told from a failed formula; save the workbook as .xlsx"
            )


def _records(content: bytes, path: FilePath, sheet: str | None) -> tuple[Records, str]:
    with located(path):
        try:
            book = fastexcel.read_excel(_checked(content) if content[:2] == b"PK" else content)
            name = _chosen(book, sheet)
            readings = [
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_arrow()
                for kind in ("string", "float", "duration")
            ]
        except fastexcel.FastExcelError as error:
            raise _unreadable(error) from None
    columns = [
        texts_of(_spelled(*(cells.to_pylist() for cells in column)))
        for column in zip(*(batch.columns for batch in readings), strict=True)
    ]
    return Records(columns, {}), f"{path}, sheet {name!r}"


def _unreadable(error: BaseException) -> InputError:
    return InputError(f"not a workbook that can be read ({str(error).partition(chr(10))[0]})")


def _checked(content: bytes) -> bytes:
    """A zipped workbook within the limits. Errors such as #DIV/0! become text, not blanks."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            check_unpacked(sum(part.file_size for part in book.infolist()), len(content))
            parts = {
                part.filename: book.open(part).read(part.file_size) for part in book.infolist()
            }
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise _unreadable(error) from None
    sheets = [name for name in parts if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)]
    for name in sheets:
        _check_span(parts[name])
    texts = {name: parts[name].replace(b' t="e"', b' t="str"') for name in sheets}
    if "content.xml" in parts:  # OpenDocument gives an error an empty value beside its text
        texts["content.xml"] = parts["content.xml"].replace(b' office:string-value=""', b"")
    if all(len(text) == len(parts[name]) for name, text in texts.items()):
        return content
    with zipfile.ZipFile(changed := io.BytesIO(), "w") as book:
        for name, part in (parts | texts).items():
            book.writestr(name, part)
    return changed.getvalue()


def _check_span(sheet: bytes) -> None:
    if cells := _FILLED_CELL.findall(sheet):
        letters, rows = (
            max(set(side), key=lambda x: (len(x), x)) for side in zip(*cells, strict=True)
        )
        width = sum((letter & 31) * 26**place for place, letter in enumerate(letters[:9][::-1]))
        if width * int(rows[:18]) - len(cells) > MAX_EMPTY_CELLS:
            raise LimitError(
                f"a sheet reaches column {letters[:9].decode()} and row {rows[:18].decode()}, "
                f"with more than the limit of {MAX_EMPTY_CELLS:,} empty cells; clear its far cells"
            )


def _chosen(book: fastexcel.ExcelReader, sheet: str | None) -> str:
    if not (names := book.sheet_names):
        raise InputError("the workbook has no sheet")
    if sheet is not None or len(names) == 1:
        if (name := matching(sheet := names[0] if sheet is None else sheet, names)) is None:
            raise unknown_name("sheet", sheet, names)
        return name
    widths = [book.load_sheet(n, header_row=None, n_rows=1, dtypes="string").width for n in names]
    least = 2 if max(widths) > 1 else 1
    used = [name for name, width in zip(names, widths, strict=True) if width >= least]
    if len(used) > 1:
        raise InputError(
            f"has several sheets ({', '.join(map(repr, used))}); name one with --sheet"
        )
    return (used or names)[0]


def _spelled(
    texts: list[str | None], numbers: list[float | None], spans: list[timedelta | None]
) -> list[str]:
    """As text, the reader rounds small numbers, spells huge ones like codes, and dates durations.

    A sheet counts its dates as time since 1900, so a column of short spans holds durations.
    """
    if all(span is None or span < _LONGEST_DURATION for span in spans):
        texts = [
            text if span is None else duration_text(span / timedelta(days=1))
            for text, span in zip(texts, spans, strict=True)
        ]
    return [
        repr(number) if text and number is not None and _is_misspelled(text, number) else text or ""
        for text, number in zip(texts, numbers, strict=True)
    ]


def _is_misspelled(text: str, number: float) -> bool:
    if number.is_integer() and "." not in text:
        return abs(number) >= 2**64 and text == f"{number:.0f}"
    try:
        return float(text) != number
    except ValueError:
        return False
