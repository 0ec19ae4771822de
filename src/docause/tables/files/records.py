"""The records of a text or a sheet, before it is known which of them are the table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from docause.tables.arrow import Texts, bytes_of, taker, texts_of, values_of

Places = NDArray[np.intp]


class Records:
    """Columns for the records of the usual width, and the `odd` ones by their place among all."""

    def __init__(
        self, columns: Sequence[Texts], odd: Mapping[int, list[str]], head: Sequence[list[str]] = ()
    ) -> None:
        """`head` holds the first records, if they have been taken apart already."""
        self._head = head
        self._columns, self.odd, self._usual = columns, odd, len(columns[0]) if columns else 0
        self.widths = np.full(self._usual + len(odd), len(columns))
        self.widths[list(odd)] = list(map(len, odd.values()))
        is_odd = np.zeros(len(self), bool)
        is_odd[list(odd)] = True
        self._slots = np.where(is_odd, self._usual + is_odd.cumsum(), (~is_odd).cumsum()) - 1

    def __len__(self) -> int:
        return len(self.widths)

    def column(self, number: int, places: Places) -> Texts:
        """One cell of each of these records, which is empty if the record is too short."""
        return next(self.columns([number], places))

    def columns(self, numbers: Iterable[int], places: Places) -> Iterator[Texts]:
        """The same for several columns."""
        slots, columns = self._slots[places], self._columns
        take, has_odd = taker(slots), slots.max(initial=0) >= self._usual
        for number in numbers:
            cells = columns[number] if number < len(columns) else texts_of([""] * self._usual)
            if has_odd:
                others = ["".join(row[number : number + 1]) for row in self.odd.values()]
                cells = pa.concat_arrays([cells, texts_of(others)])
            yield take(cells)

    def rows(self, places: Places) -> list[list[str]]:
        """A few records."""
        if places.max(initial=0) < len(self._head):
            return [self._head[at] for at in places.tolist()]
        usual = self._slots[places][self._slots[places] < self._usual]
        rows = zip(*(cells.to_pylist() for cells in map(taker(usual), self._columns)), strict=True)
        return [self.odd[at] if at in self.odd else list(next(rows)) for at in places.tolist()]

    def blank(self, places: Places, start: int = 0) -> Places:
        """Those of these records that hold nothing but spaces, from the column `start` on."""
        odd = [at for at, row in self.odd.items() if "".join(row[start:]).strip()]
        places = places[~np.isin(places, odd)]
        for number in range(start, len(self._columns)):
            if len(places):
                trimmed = pc.utf8_trim_whitespace(self.column(number, places))
                places = places[np.diff(bytes_of(trimmed)[1]) == 0]
        return places

    def starting(self, places: Places, start: str) -> Places:
        """Those of these records whose first cell starts so."""
        return np.asarray(places[values_of(pc.starts_with(self.column(0, places), start))])

    def holding(self, places: Places, number: int, text: str) -> Places:
        """Those of these records with this text in one column."""
        same = pc.equal(self.column(number, places), texts_of([text])[0])
        return np.asarray(places[values_of(same)])

    def breaks(self) -> Places:
        """The line breaks inside each record's cells."""
        counts = np.zeros(len(self), np.intp)
        for cells in self._columns:
            counts[: self._usual] += values_of(pc.count_substring(cells, "\n"))
        counts[self._usual :] = ["".join(row).count("\n") for row in self.odd.values()]
        return np.asarray(counts[self._slots])
