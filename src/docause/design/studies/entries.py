"""Entering a table in a study: what it cost, and whether the study has it already."""

import hashlib
import math
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from docause.base.errors import InputError
from docause.base.names import in_order
from docause.design.costs import Costs
from docause.design.studies import storage
from docause.design.studies.record import StudyEntry, StudyRecord
from docause.graphs.graph import Graph
from docause.graphs.nodesets import node_set
from docause.models.imputation import measuring_regimes
from docause.stats.subsampling import in_canonical_order
from docause.tables.options import TableOptions
from docause.tables.table import Categorical, Table

_FEWEST_TELLING_ROWS = 30
"""Two tables can begin with fewer equal rows by chance."""


def new_entry(
    file: Path, content: bytes, reading: TableOptions, rows: Table, cost: float, graph: Graph
) -> StudyEntry:
    """The entry of a table that is added now."""
    return StudyEntry(
        file.name,
        storage.stored_name(file.name, content),
        storage.digest(content),
        _content(rows),
        reading,
        len(rows),
        _targets(rows),
        cost,
        datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        tuple(graph.edges),
    )


def _targets(rows: Table) -> tuple[str, ...]:
    return in_order(name for regime in rows.regimes for name in regime.cut + regime.shifted)


def _content(rows: Table) -> str:
    """A digest that ignores the file's form, and the order of its rows and columns."""
    columns = [_by_spelling(c) if isinstance(c, Categorical) else c for c in rows.sorted().columns]
    ordered = in_canonical_order(replace(rows, columns=tuple(columns)))
    summary = hashlib.sha256(ascii(ordered.regimes).encode() + ordered.regime_codes.tobytes())
    for column in ordered.columns:
        summary.update(ascii((column.name, getattr(column, "states", None))).encode())
        summary.update(np.nan_to_num(column.cells).tobytes() + column.missing.tobytes())
    return summary.hexdigest()


def _by_spelling(column: Categorical) -> Categorical:
    """The column with only the states that it shows, sorted."""
    states = sorted(column.states[code] for code in np.unique(column.codes[~column.missing]))
    index = {state: code for code, state in enumerate(states)}
    codes = np.array([index.get(state, -1) for state in (*column.states, None)], np.int16)
    return Categorical(column.name, tuple(states), codes[column.codes])


def find_twin(
    record: StudyRecord, content: bytes, sheet: str | None, rows: Table
) -> StudyEntry | None:
    """The entry that has these rows. The same file with other targets is a mistake, either way."""
    own, sha256 = _content(rows), storage.digest(content)
    if twin := next((entry for entry in record.entries if entry.content == own), None):
        return twin
    for entry in record.entries:
        if entry.sha256 == sha256 and entry.reading.sheet == sheet:
            how = f"an experiment on {', '.join(entry.targets)}" if entry.targets else "observed"
            raise InputError(
                f"{rows.source}: the study has this file already, read with other options "
                f"(as {how}); if those were wrong, take it back with `study undo` first"
            )
    return None


def check_no_overlap(record: StudyRecord, earlier: Table, rows: Table) -> None:
    """Refuse a table that begins as an earlier one does, such as a log that has grown since."""
    start = 0
    for entry in record.entries:
        shared = min(entry.rows, len(rows))
        if entry.blocks and _holds(rows, earlier.take(slice(start, start + entry.rows))):
            raise InputError(
                f"{rows.source}: {entry.rows:,} of its runs are in the study already, from "
                f"{entry.name}; take that back with `study undo`, and add the whole sheet"
            )
        if shared >= _FEWEST_TELLING_ROWS and all(
            np.array_equal(
                earlier[own.name].cells[start : start + shared], own.cells[:shared], True
            )
            for own in rows.columns
        ):
            raise InputError(
                f"{rows.source}: its first {shared:,} rows are in the study already, from "
                f"{entry.name}; add only the new rows, or take that table back with `study undo`. "
                "If they really are new, use --again"
            )
        start += entry.rows


def _holds(rows: Table, runs: Table) -> bool:
    """Whether each of these runs is among the rows, with results that chance wouldn't repeat."""
    names = [name for name in rows.names if not runs[name].missing.all()]
    results = (runs[name] for name in names if not runs.rows_where_cut(name).any())
    if all(isinstance(column, Categorical) for column in results):
        return False
    new, old = (
        {*zip(*(np.nan_to_num(own[name].cells).tolist() for name in names), strict=True)}
        for own in (rows, runs)
    )
    return old <= new


def price_of(rows: Table, costs: Costs) -> tuple[float, list[str]]:
    """What the prices make of each experiment in a table, and notes."""
    index = {name: node for node, name in enumerate(costs.variables)}
    finite = replace(
        costs,
        intervene=tuple(price if price < math.inf else 0.0 for price in costs.intervene),
        measure=tuple(price if price < math.inf else 0.0 for price in costs.measure),
    )
    sizes, total, notes = np.bincount(rows.regime_codes).tolist(), 0.0, []
    for regime, size, held in zip(rows.regimes, sizes, measuring_regimes(rows).T, strict=True):
        targets = node_set(index[name] for name in regime.cut + regime.shifted)
        measured = node_set(index[name] for name, own in zip(rows.names, held, strict=True) if own)
        total += finite.of(targets, measured, size)
        if costs.of(targets, measured) == math.inf:
            notes = [
                "what the costs call impossible was counted as free; --cost gives the real sum"
            ]
    return total, notes
