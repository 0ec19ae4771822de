"""The types and states of a data set's columns, decided once from the survey of all its pieces.

The reader of tables decides them, on a small outline of each column that holds every label in
about its true share. So a data set is read just as it would be in memory.
"""

import math
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, located
from docause.base.names import in_order
from docause.graphs.nodesets import NodeSet, node_set
from docause.streams.dataset import Dataset, NeedsRowsError, Partition
from docause.streams.passes import Passes
from docause.streams.survey import Summary, labelled, raw_columns, survey
from docause.tables.columns import MAX_STATES, ColumnReader
from docause.tables.numbers import parse_numbers
from docause.tables.options import TableOptions
from docause.tables.raw import Cells, Labelled, Numerals, RawColumn
from docause.tables.reading import matched_options
from docause.tables.regimes import Roles, find_roles, read_regimes
from docause.tables.table import MISSING, Categorical, Column, Continuous, Regime, Table

_OUTLINE_ROWS = 20_000
_ROOM = 2 * MAX_STATES


@dataclass(frozen=True)
class Coding:
    """How one column's cells become codes or numbers."""

    name: str
    states: tuple[str, ...] | None
    meanings: Mapping[str, float] | None
    """Each label's code or number. None for a column of numbers that are taken as they are."""
    unit: float = 1.0
    """The largest size of a number."""
    marks: tuple[float, ...] = ()
    """The numbers that stand for a missing cell."""
    has_gaps: bool = False

    def column(self, raw: RawColumn | None, piece: Partition) -> Column:
        """The typed cells of a piece. Codes take one byte where that is enough."""
        raw = Labelled([""], np.zeros(piece.rows, np.int8)) if raw is None else raw
        if self.meanings is None and not isinstance(raw, Labelled):
            values = np.asarray(raw.values if isinstance(raw, Numerals) else raw, np.float64)
            absent = np.isin(values, self.marks)
            return Continuous(self.name, np.where(absent, np.nan, values) if self.marks else values)
        text, known = labelled(raw), self.meanings or {"": np.nan}
        meanings = np.array([known.get(label, np.inf) for label in text.labels], np.float64)
        if (unknown := np.isinf(meanings)).any() and unknown.take(text.codes).any():
            raise InputError(f"{piece.part.path}: the file changed while it was being read")
        if self.states is None:
            return Continuous(self.name, meanings[text.codes])
        narrow: Any = np.int8 if len(self.states) < 128 else np.int16
        codes = np.where(unknown, MISSING, meanings).astype(narrow).take(text.codes)
        return Categorical(self.name, self.states, codes)


@dataclass(frozen=True)
class Schema:
    """All that a worker needs to turn a piece into a table. Columns are in name order."""

    codings: tuple[Coding, ...]
    regimes: tuple[Regime, ...]
    regime_coding: Coding | None
    regime_rows: tuple[int, ...]
    fill: Callable[[Table, int], Table] | None = None
    """What draws the missing cells of a random block of rows, given the block's number."""
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Tells this reading of the files from any other."""

    @property
    def names(self) -> tuple[str, ...]:
        """The variables."""
        return tuple(coding.name for coding in self.codings)

    @cached_property
    def cuts(self) -> tuple[NodeSet, ...]:
        """For each regime, the variables that it set."""
        places = list(enumerate(self.names))
        return tuple(node_set(v for v, name in places if name in own.cut) for own in self.regimes)

    @cached_property
    def ever_cut(self) -> NodeSet:
        """The variables that any regime set."""
        return reduce(or_, self.cuts)

    def leaving(self, untouched: NodeSet) -> NDArray[np.bool_]:
        """For each regime, whether it set none of these variables."""
        return np.array([not cut & untouched for cut in self.cuts])

    def rows(self, untouched: NodeSet = 0) -> int:
        """The number of rows in which none of these variables was set."""
        return int(self.leaving(untouched) @ self.regime_rows)

    def only(self, names: Collection[str]) -> "Schema":
        """Another reading, of these columns."""
        codings = tuple(coding for coding in self.codings if coding.name in names)
        return Schema(codings, self.regimes, self.regime_coding, self.regime_rows)

    def table(self, piece: Partition) -> Table:
        """A piece's rows, with the states and regimes of the whole data set."""
        own, codes = self.regime_coding, np.zeros(piece.rows, np.int32)
        raw = raw_columns(piece, {*self.names, *([own.name] if own else [])})
        if own is not None:
            codes += np.asarray(own.column(raw[own.name], piece), np.int32)
        columns = tuple(coding.column(raw.get(coding.name), piece) for coding in self.codings)
        return Table(columns, self.regimes, codes, piece.part.path)


class _Outlines(Cells):
    def place(self, row: int, column: str | None = None) -> str:
        return self.source if column is None else f"{self.source}, column {column!r}"


def describe(dataset: Dataset, passes: Passes) -> tuple[Schema, Table]:
    """The schema, and a table of the columns' outlines with the regimes and the reader's notes."""
    with located(dataset.source):
        options = matched_options(dataset.reading, dataset.header)
    summaries = {name: Summary() for name in dataset.header}
    for found in passes.each("surveying", partial(survey, options)):
        for name, summary in found.items():
            summaries[name].add(summary)
    for summary in summaries.values():
        if absent := dataset.rows - summary.rows:
            summary.add(Summary(absent, missing=absent))
            summary.labels[""] += absent
    texts = {name: _outline(summary) for name, summary in summaries.items()}
    cells = _Outlines(dataset.source, dataset.header, tuple(texts.values()), np.arange(0))
    roles = find_roles(cells, options, dataset.header)
    regimes, regime_coding, notes = _regimes(dataset, cells, roles, options)
    reader = ColumnReader(cells, options, notes)
    names = in_order(n for n in dataset.header if n not in (*roles.names, *options.exclude))
    typed = [_typed(dataset, reader, name, summaries[name], texts[name]) for name in names]
    kept = [one for one in typed if one is not None]
    if not kept:
        raise InputError(f"{dataset.source}: the table has no column with values")
    rows = _regime_rows(regime_coding, summaries) if regime_coding else (dataset.rows,)
    schema = Schema(tuple(coding for coding, _ in kept), regimes, regime_coding, rows)
    columns = tuple(column.take(np.arange(_ROOM) % len(column)) for _, column in kept)
    codes = np.zeros(_ROOM, np.int32)
    reasons = reader.set_aside | dict.fromkeys(options.exclude, "excluded")
    aside = {name: reasons[name] for name in in_order(reasons)}
    return schema, Table(columns, regimes, codes, dataset.source, tuple(sorted(notes)), aside)


def _outline(summary: Summary) -> Labelled:
    """Its first rows hold each label once."""
    labels = sorted(summary.labels)
    times = np.array([summary.labels[label] for label in labels], float)
    more = np.ceil(times * min(_OUTLINE_ROWS / max(times.sum(), 1), 1)).astype(np.intp) - 1
    each = np.arange(len(labels))
    codes = np.concatenate([each, each.repeat(more)])
    return Labelled(labels, codes, summary.declared, content=summary.content)


def _regimes(
    dataset: Dataset, cells: Cells, roles: Roles, options: TableOptions
) -> tuple[tuple[Regime, ...], Coding | None, list[str]]:
    if soft := roles.shifted or roles.condition:
        raise NeedsRowsError(f"the column {soft!r} names soft interventions or conditions")
    if options.soft:
        raise NeedsRowsError("the interventions are soft")
    variables = [name for name in cells.header if name not in roles.names]
    if roles.intervened is None:
        regimes, _, notes = read_regimes(
            replace(cells, lines=np.arange(1)), roles, options, variables
        )
        return regimes, None, notes
    if any(roles.intervened not in piece.header for piece in dataset.pieces):
        raise NeedsRowsError(f"some parts lack the column {roles.intervened!r}")
    text = cells.columns[cells.header.index(roles.intervened)]
    assert isinstance(text, Labelled)
    if len(text.labels) > MAX_STATES:
        raise NeedsRowsError(f"there are over {MAX_STATES:,} different experiments")
    rows = replace(cells, lines=np.arange(len(text.codes)))
    regimes, codes, notes = read_regimes(rows, roles, options, variables)
    meanings = dict(zip(text.labels, codes.tolist(), strict=False))
    return regimes, Coding(roles.intervened, None, meanings), notes


def _regime_rows(coding: Coding, summaries: Mapping[str, Summary]) -> tuple[int, ...]:
    labels, meanings = summaries[coding.name].labels, coding.meanings or {}
    rows = np.bincount([int(meanings[label]) for label in labels], list(labels.values()))
    return tuple(map(int, rows))


def _typed(
    dataset: Dataset, reader: ColumnReader, name: str, summary: Summary, text: Labelled
) -> tuple[Coding, Column] | None:
    """A column's coding and its outline, or None if it is set aside."""
    if summary.many and summary.numeric and name not in reader.options.categorical:
        return _numbers(dataset, name, summary, reader.options)
    if summary.many:
        trial = replace(reader, notes=[], set_aside={}).read(name, text)
        if trial is not None or len(summary.labels) <= MAX_STATES:
            raise NeedsRowsError(f"the column {name!r} holds many numbers or dates as text")
        reader.notes.append(f"set aside the column {name!r}: it has over {MAX_STATES:,} states")
        reader.set_aside[name] = f"text with more than {MAX_STATES:,} states"
        return None
    if (column := reader.read(name, text)) is None:
        return None
    if isinstance(column, Continuous) and summary.numeric:
        return _numbers(dataset, name, summary, reader.options)
    values = column.cells
    meanings = dict(zip(text.labels, values.tolist(), strict=False))
    states = column.states if isinstance(column, Categorical) else None
    unit, gaps = float(np.nanmax(np.abs(values))) or 1.0, bool(column.missing.any())
    return Coding(name, states, meanings, unit, has_gaps=gaps), column


def _numbers(
    dataset: Dataset, name: str, summary: Summary, options: TableOptions
) -> tuple[Coding, Column]:
    """The outline is constant, counts, or never repeats, just if the column does."""
    if not math.isfinite(unit := max(abs(summary.low), abs(summary.high))):
        raise InputError(f"{dataset.source}, column {name!r}: a number is infinite")
    values = np.arange(float(_ROOM)) * (summary.low < summary.high)
    shuffled = summary.whole and summary.distinct and summary.high - summary.low == summary.rows - 1
    if not (summary.counting or shuffled):
        values = 2 * values if summary.distinct else values // 2
    marks = tuple(mark for mark in parse_numbers(options.missing, ".").tolist() if mark == mark)
    return Coding(name, None, None, unit or 1.0, marks, summary.missing > 0), Continuous(
        name, values
    )
