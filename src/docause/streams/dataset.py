"""A Parquet data set as pieces that each fit in memory, and whether it needs to be streamed."""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from docause.base.errors import InputError
from docause.base.files import FilePath
from docause.base.names import matching
from docause.tables.codes import count_of
from docause.tables.files.parquet import Arrays, ParquetPart, find_parts
from docause.tables.frames import frame_cells
from docause.tables.options import TableOptions
from docause.tables.raw import MAX_CELLS, as_text, check_size, tidied
from docause.tables.reading import read_structured
from docause.tables.structure import check_independent, dependence

MOST_CELLS_WHOLE = 50_000_000
"""A data set with more cells than this is streamed."""
MOST_REGRESSED_STATES = 300
"""Of a category beside numbers. Each is a regressor, and a Gram matrix grows with the square."""
PIECE_CELLS = 1 << 24
PIECE_ROWS = 1 << 18
_TELLING_ROWS = 64
_SERIAL_CELLS = 2_000_000
_BYTES_FOR_A_CELL = 64
"""About twice what reading a table whole takes at worst, so that the machine stays usable."""


class NeedsRowsError(Exception):
    """Raised while streaming, with the reason why sums over the pieces won't do."""


@dataclass(frozen=True)
class Partition:
    """Consecutive rows of one part."""

    number: int
    part: ParquetPart
    start: int
    rows: int
    header: tuple[str, ...]
    """The part's columns, spelled as in the data set."""

    def read(self, names: Collection[str] | None = None) -> Arrays:
        """The rows, with those of these columns that the part has, or with all."""
        kept = [name for name in self.header if names is None or name in names]
        but = {at for at, name in enumerate(self.header) if name not in kept}
        if len(found := self.part.read(self.start, self.rows, but)) != len(kept):
            raise InputError(f"{self.part.path}: the file changed while it was being read")
        return dict(zip(kept, found.values(), strict=True))


@dataclass(frozen=True)
class Dataset:
    """Parquet files whose rows belong together, of which little but the footers has been read."""

    paths: tuple[FilePath, ...]
    reading: TableOptions
    header: tuple[str, ...]
    pieces: tuple[Partition, ...]

    @property
    def source(self) -> str:
        """What messages call it."""
        return " and ".join(os.fspath(path) for path in self.paths)

    @property
    def rows(self) -> int:
        """The number of rows in all."""
        return sum(piece.rows for piece in self.pieces)

    @property
    def is_large(self) -> bool:
        """Whether it is streamed even on one machine."""
        return self.rows * len(self.header) > MOST_CELLS_WHOLE

    def is_streamed(self, variables: Collection[str] = ()) -> bool:
        """Whether it is large, and its first rows show no time or unit, which passes would miss.

        If they do, it must be read whole, or else is refused. But a unit with few levels, each of
        which has so many rows, serves as a category, if any stated `variables` include it.
        """
        if not self.is_large or self.reading.independent_rows:
            return self.is_large
        first = max(self.pieces, key=lambda piece: piece.rows)
        head = replace(first, rows=min(first.rows, _SERIAL_CELLS // len(first.header))).read()
        try:
            table = read_structured(frame_cells(head, self.source), self.reading)
        except InputError:  # the survey, which sees all rows, will tell if that is a fault
            return True
        named = table.unit in (variables or table.names) and table.times is None
        if named and table.units is not None and count_of(table.units) <= MOST_REGRESSED_STATES:
            return True
        if not self.fits_in_memory:
            check_independent(table, "a data set that memory can't hold")
        return dependence(table) is None

    @property
    def fits_in_memory(self) -> bool:
        """Whether it could be read whole, if it came to that."""
        most = min(MAX_CELLS, _memory() // _BYTES_FOR_A_CELL)
        return not self.is_large or self.rows * len(self.header) <= most


def open_dataset(
    paths: Sequence[FilePath], reading: TableOptions, known: Collection[str] = ()
) -> Dataset:
    """The data set of these files and folders. Letter case is as in `known`."""
    names: dict[str, None] = {}
    wholes: list[Partition] = []
    for part in (part for path in paths for part in find_parts(path)):
        rows, written = part.shape()
        check_size(part.path, len(written))
        tidy = tidied(written)
        others = [name for name in (*known, *names) if name not in tidy]
        header = tuple(
            name if name in names or name in known else matching(name, others) or name
            for name in tidy
        )
        if len(set(header)) < len(header):
            raise InputError(f"{part.path}: a column's name is repeated")
        names.update(dict.fromkeys(header))
        placed = replace(part, path=str(Path(part.path).absolute()))  # workers start elsewhere
        wholes.append(Partition(0, placed, 0, rows, header))
    dataset = Dataset(tuple(paths), reading, tuple(names), tuple(wholes))
    if dataset.is_large and len(wholes) > 1:
        wholes.sort(key=_first_cells)
    return replace(dataset, pieces=tuple(_cut_up(wholes)))


def _first_cells(whole: Partition) -> tuple[int, bytes]:
    """A key by which parts, and so the samples, don't depend on the files' names or order."""
    head = replace(whole, rows=min(whole.rows, _TELLING_ROWS)).read()
    texts = map(as_text, frame_cells(dict(sorted(head.items())), whole.part.path).columns)
    cells = [[text.labels[code] for code in text.codes.tolist()] for text in texts]
    return whole.rows, hashlib.sha256(repr(cells).encode()).digest()


def _cut_up(wholes: Sequence[Partition]) -> Iterator[Partition]:
    numbers = count()
    for whole in wholes:
        step = min(PIECE_ROWS, 1 << (PIECE_CELLS // max(len(whole.header), 1)).bit_length() - 1)
        for start in range(0, whole.rows, step):
            rows = min(step, whole.rows - start)
            yield replace(whole, number=next(numbers), start=start, rows=rows)


def _memory() -> int:
    """The bytes that the machine, its container and this process may have; 0 if none says."""
    if not hasattr(os, "sysconf"):
        return 0
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # control groups 2 and 1
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limit for limit in limits if limit > 0)
