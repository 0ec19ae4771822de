"""From files and frames to one typed table."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from docause.base.docstrings import lists_keywords
from docause.base.errors import InputError, located, unknown_name
from docause.base.names import in_order, matching
from docause.base.outputs import reads
from docause.tables.cells import read_cells
from docause.tables.columns import TOO_MANY_STATES, ColumnReader
from docause.tables.combining import concat
from docause.tables.counters import with_increases
from docause.tables.frames import array_columns, is_records
from docause.tables.long_form import metric_names, widened
from docause.tables.missing_marks import ALWAYS_MISSING
from docause.tables.options import TableKeywords, TableOptions
from docause.tables.raw import Cells, Labelled, Numerals, as_text
from docause.tables.regimes import find_roles, read_regimes
from docause.tables.repeats import row_keys
from docause.tables.structure import check_independent, with_structure
from docause.tables.table import Categorical, Column, Continuous, Table
from docause.tables.units import Grouping, grouping

_TELLING_ROWS = 12
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@reads
@lists_keywords(TableOptions)
def read_table(
    source: Any, *, names: Sequence[object] | None = None, **options: Unpack[TableKeywords]
) -> Table:
    """Read a path, a frame, an array, or a list of them whose rows belong together.

    `names` names an array's columns, which are otherwise numbered from 0.
    """
    if names is not None:
        several = isinstance(source, list | tuple)
        source = [array_columns(one, names) for one in (source if several else [source])]
    return read_structured(source, TableOptions(**options))


def read_structured(source: Any, options: TableOptions, known: Collection[str] = ()) -> Table:
    """`read_table`, spelling each column as it is in `known` if only its letter case differs."""
    return _structured(*_read_parts(source, options, known))


def _structured(parts: list[Cells | Table], tables: list[Table], options: TableOptions) -> Table:
    kept = [0] if len(tables) == 1 else _distinct_parts(tables, options)
    whole = _joined([tables[place] for place in kept], options, several=len(tables) > 1)
    twice = [table.source for place, table in enumerate(tables) if place not in kept]
    notes = [f"set aside {name}, whose rows were given before" for name in twice]
    whole = replace(whole, notes=(*whole.notes, *notes))
    files = np.repeat(kept, [len(tables[place]) for place in kept])
    named = [options.time, options.unit, *options.categorical]
    if not options.independent_rows and len(whole := widened(whole, but=named)) < len(files):
        files = np.zeros(len(whole), np.intp)
    wide = _wide_text(whole, [parts[place] for place in kept])
    table = with_structure(whole, options, wide, files)
    read = [name for part in parts if isinstance(part, Table) for name in part.names]
    return with_increases(table, but=[*options.continuous, *read])


def read_sources(source: Any, options: TableOptions, known: Collection[str] = ()) -> Table:
    """The same for rows that are taken to be independent, as a study's or a sample's are."""
    if options.time or options.unit:
        raise InputError("the options time and unit can't apply to rows that must be independent")
    _, tables, options = _read_parts(source, options, known)
    return _joined(tables, options, several=len(tables) > 1)


def read_independent(source: Any, options: TableOptions, taker: str) -> Table:
    """`read_sources`, but rows that show a time or a unit are refused in the `taker`'s name."""
    if options.time or options.unit:
        raise InputError(f"{taker} takes independent rows only, so no time or unit")
    parts, tables, options = _read_parts(source, options, ())
    check_independent(_structured(parts, tables, options), taker)
    return _joined(tables, options, several=len(tables) > 1)


def _read_parts(
    source: Any, options: TableOptions, known: Collection[str]
) -> tuple[list[Cells | Table], list[Table], TableOptions]:
    """Each source as it was found and as it is typed, and the options with the tables' spelling."""
    several = isinstance(source, list | tuple) and not is_records(source)
    sources = list(source) if several else [source]
    if not sources:
        raise InputError("no table was given")
    names = dict.fromkeys(known)
    parts = [_named_alike(one, options, names) for one in sources]
    found = [part for part in parts if isinstance(part, Cells)]
    with located(" and ".join(dict.fromkeys(part.source for part in parts))):
        typing = replace(options, time=None, unit=None, independent_rows=None)
        if not found and typing != TableOptions():
            raise InputError("it has been read already, so options for reading can't apply")
        metrics = [name for part in found if options.continuous for name in metric_names(part)]
        options = matched_options(options, names, metrics)
    tables = [_typed(part, options, names) if isinstance(part, Cells) else part for part in parts]
    if len(tables) == 1:
        return parts, tables, options
    _check_overlap(tables)
    numeric = {c.name for table in tables for c in table.columns if isinstance(c, Continuous)}
    for place, (part, table) in enumerate(zip(parts, tables, strict=True)):
        few = [c.name for c in table.columns if isinstance(c, Categorical) and c.name in numeric]
        if few and isinstance(part, Cells):
            wider = replace(options, continuous=[*options.continuous, *few])
            tables[place] = _typed(part, wider, names)
    return parts, tables, options


def _joined(tables: Sequence[Table], options: TableOptions, *, several: bool) -> Table:
    if not several:
        return tables[0]
    whole = concat([replace(t, notes=tuple(f"{t.source}: {n}" for n in t.notes)) for t in tables])
    return replace(whole, columns=tuple(_retyped(c, tables, options) for c in whole.columns))


def _distinct_parts(tables: Sequence[Table], options: TableOptions) -> list[int]:
    """The places of the tables that aren't an earlier one again. A few rows may agree by chance."""
    first: dict[object, int] = {}
    for place, table in enumerate(tables):
        states = tuple(c.states for c in table.sorted().columns if isinstance(c, Categorical))
        keys = row_keys(table.sorted())
        telling = not options.independent_rows and (keys[1:] != keys[:-1]).sum() >= _TELLING_ROWS
        content = frozenset(table.names), states, table.regimes, keys.tobytes()
        first.setdefault(content if telling else place, place)
    return list(first.values())


def _wide_text(table: Table, parts: Sequence[Cells | Table]) -> dict[str, Grouping]:
    """The text that was set aside for its many levels, which may be the unit."""
    found = {}
    for name in (name for name, why in table.set_aside.items() if why == TOO_MANY_STATES):
        texts = [
            as_text(part.columns[part.header.index(name)])
            for part in parts
            if isinstance(part, Cells) and name in part.header
        ]
        if sum(map(len, texts)) == len(table):
            labels = np.array([label for text in texts for label in text.labels], "T")
            starts = np.cumsum([0, *(len(text.labels) for text in texts[:-1])])
            codes = np.concatenate([t.codes + at for t, at in zip(texts, starts, strict=True)])
            places = np.unique(labels, return_inverse=True)[1]
            found[name] = grouping(name, places[codes], (labels == "")[codes])
    return found


def _named_alike(source: Any, options: TableOptions, names: dict[str, None]) -> Cells | Table:
    """A source with its columns spelled as earlier ones are. Adds its own to `names`."""
    if isinstance(source, Table):
        names.update(dict.fromkeys(source.names))
        return source
    cells = read_cells(source, encoding=options.encoding, sheet=options.sheet)
    if not len(cells.lines):
        raise InputError(f"{cells.source}: the table has no rows")
    own = set(cells.header)
    others = [name for name in names if name not in own]
    header = tuple(
        name if name in names else matching(name, others) or name for name in cells.header
    )
    names.update(dict.fromkeys(header))
    return _without_total(replace(cells, header=header))


def _without_total(cells: Cells) -> Cells:
    """Drop a last row that starts with a word such as Total, if no other row does."""
    first = cells.columns[0] if cells.columns else None
    if isinstance(first, Numerals) and any(map(_TOTAL.fullmatch, first.others)):
        first = first.text()
    if not isinstance(first, Labelled) or len(cells.lines) < 3:
        return cells
    last = int(first.codes[-1])
    if not _TOTAL.fullmatch(first.labels[last]) or last in first.codes[:-1]:
        return cells
    columns = tuple(
        c[:-1] if isinstance(c, np.ndarray) else _but_last(as_text(c)) for c in cells.columns
    )
    note = "set aside the last row, which holds totals"
    return replace(cells, columns=columns, lines=cells.lines[:-1], notes=(*cells.notes, note))


def _but_last(column: Labelled) -> Labelled:
    used, codes = np.unique(column.codes[:-1], return_inverse=True)
    labels, numbers = [column.labels[code] for code in used.tolist()], column.numbers
    numbers = None if numbers is None else numbers[used]
    return replace(column, labels=labels, codes=codes, numbers=numbers)


def matched_options(
    options: TableOptions, names: Collection[str], metrics: Collection[str] = ()
) -> TableOptions:
    """The options with every column spelled as the tables spell it. `continuous` may also name the
    `metrics`, which become columns later."""

    def column(name: str, names: Collection[str] = names) -> str:
        if (spelled := matching(name, names)) is None:
            raise unknown_name("column", name, names)
        return spelled

    changes: dict[str, Any] = {}
    for field in ("intervened", "shifted", "condition", "time", "unit"):
        changes[field] = None if (name := getattr(options, field)) is None else column(name)
    for field in ("categorical", "exclude"):
        changes[field] = [column(name) for name in getattr(options, field)]
    changes["continuous"] = [column(name, [*names, *metrics]) for name in options.continuous]
    if both := [name for name in changes["categorical"] if name in changes["continuous"]]:
        raise InputError(f"the column {both[0]!r} can't be both categorical and continuous")
    return replace(options, **changes)


def _typed(cells: Cells, options: TableOptions, names: Collection[str]) -> Table:
    roles = find_roles(cells, options, names)
    variables = dict.fromkeys(name for name in names if name not in roles.names)
    regimes, codes, notes = read_regimes(cells, roles, options, variables)
    reader = ColumnReader(cells, options, notes)
    typed = [
        reader.read(name, raw)
        for name, raw in zip(cells.header, cells.columns, strict=True)
        if name in variables and name not in options.exclude
    ]
    columns = tuple(column for column in typed if column is not None)
    if not columns:
        raise InputError(f"{cells.source}: the table has no column with values")
    all_notes = tuple(sorted([*cells.notes, *notes]))
    reasons = reader.set_aside | dict.fromkeys(options.exclude, "excluded")
    aside = {name: reasons[name] for name in in_order(reasons)}
    dated = frozenset(reader.dated)
    return _without_empty_rows(
        Table(columns, regimes, codes, cells.source, all_notes, aside, dated)
    )


def _without_empty_rows(table: Table) -> Table:
    empty = np.ones(len(table), np.bool_)
    for column in table.columns:
        if not (empty := empty & column.missing).any():
            return table
    return table.take(~empty)


def _check_overlap(tables: Sequence[Table]) -> None:
    holders = Counter(name for table in tables for name in table.names)
    for table in tables:
        if all(holders[name] == 1 for name in table.names):
            raise InputError(f"{table.source}: shares no column with the other tables")


def _retyped(column: Column, tables: Sequence[Table], options: TableOptions) -> Column:
    """A joined column as it would be typed if all its rows had come in one file."""
    if not isinstance(column, Categorical) or column.name in options.categorical:
        return column
    parts = [table[column.name] for table in tables if column.name in table]
    if any(isinstance(part, Categorical) and part.states == column.states for part in parts):
        return column
    if not ALWAYS_MISSING.isdisjoint(column.states):  # a frame declared them to be states
        return column
    text = Labelled(["", *column.states], column.codes.astype(np.intp) + 1)
    source = " and ".join(table.source for table in tables)
    cells = Cells(source, (column.name,), (text,), np.arange(1, len(column) + 1), "joined row")
    return ColumnReader(cells, TableOptions(decimal=".")).read(column.name, text) or column
