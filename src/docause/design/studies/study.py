"""A study: the rows, costs and findings of weeks of experiments, in a folder that stands alone."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from docause.base.errors import InputError
from docause.base.files import FilePath, existing_file
from docause.base.names import in_order, matching
from docause.base.outputs import check_outside_studies
from docause.base.threads import Progress, silent
from docause.design.costs import checked_amount, read_costs
from docause.design.goals.goal import parse_goal
from docause.design.levels import design_factor
from docause.design.run_sheets import FilledSheet, filled_sheet, slips
from docause.design.studies import storage
from docause.design.studies.conforming import as_numbers, inherited, ranged, read_alike, with_levels
from docause.design.studies.entries import (
    check_no_overlap,
    find_twin,
    new_entry,
    price_of,
)
from docause.design.studies.learning import learn_stacked
from docause.design.studies.record import StudyEntry, StudyRecord
from docause.discovery.result import Discovery
from docause.discovery.settings import split_keywords
from docause.graphs.graph import Graph
from docause.identification.estimand import estimands_of
from docause.identification.query_parser import parse_query
from docause.tables.cells import read_cells
from docause.tables.combining import concat
from docause.tables.export import write_table
from docause.tables.options import TableKeywords, TableOptions
from docause.tables.raw import Cells, as_text
from docause.tables.reading import read_sources
from docause.tables.states import are_numbers
from docause.tables.table import Categorical, Regime, Table


@dataclass(frozen=True)
class Addition:
    """What came of adding a table."""

    entry: StudyEntry
    counted: bool
    """False if the study had these rows already, and so is unchanged."""
    notes: tuple[str, ...] = ()


class Study:
    """An existing study. It reads its folder at each call, so others' changes show at once."""

    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder)
        self._last: tuple[object, Discovery] | None = None
        storage.read_record(self.folder)

    def __repr__(self) -> str:
        return f"<Study in {self.folder}>"

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    @classmethod
    def init(
        cls,
        folder: FilePath,
        table: Any,
        *,
        costs: Any = None,
        run_cost: float | None = None,
        question: str | None = None,
        budget: float | None = None,
        progress: Progress = silent,
        **keywords: Any,
    ) -> "Study":
        """Start a study from its first table. The keywords are those of `learn`, and are kept."""
        folder, (reading, settings) = Path(folder), split_keywords(keywords)
        _check_free(folder)
        if not _is_path(table):
            table = read_sources(table, reading)
        with _as_file(table, reading) as (file, content, reading):
            rows = read_sources(file, reading)
            cells = read_cells(file, encoding=reading.encoding, sheet=reading.sheet)
        found = learn_stacked(rows, [len(rows)], reading, settings, progress)
        ignored = _ignored(rows, found, cells, reading)
        variables = in_order(name for name in rows.names if name not in ignored)
        rows = rows.select(variables)
        entry = new_entry(file, content, reading, rows, 0.0, found.graph)
        record = StudyRecord((entry,), read_costs(None, variables), settings, ignored=ignored)
        record = _amended(record, rows, costs, run_cost, question, budget)
        folder.mkdir(parents=True, exist_ok=True)
        with storage.writing(folder):
            _check_free(folder)
            storage.commit(folder, record, content)
        study = cls(folder)
        if not ignored and not record.numeric:
            study._remember(record, found)
        return study

    def status(self) -> StudyRecord:
        """The tables, the costs, what was spent, and which table decided which edge."""
        return storage.read_record(self.folder)

    def table(self) -> Table:
        """All rows that count."""
        return self._rows(self.status())

    def learn(self, *, progress: Progress = silent, **settings: Any) -> Discovery:
        """What all the rows show, under the study's own settings and knowledge.

        The keywords are fields of `Settings`, and stand in for the study's in this call.
        """
        record, last = self.status(), self._last
        record = replace(record, settings=replace(record.settings, **settings))
        if last is None or last[0] != _basis(record):
            return self._remember(record, _learned(self._rows(record), record, progress))
        return last[1]

    def add(
        self,
        table: Any,
        *,
        cost: float | None = None,
        new_states: bool = False,
        again: bool = False,
        progress: Progress = silent,
        **reading: Unpack[TableKeywords],
    ) -> Addition:
        """Add a run sheet, or rows such as `add("run.csv", do="Raf")`, and learn from all rows.

        `cost` is what it really cost, if the prices don't say. `new_states` accepts states that
        the study hasn't seen. `again` counts rows that equal an earlier table's.
        """
        with storage.writing(self.folder):
            record = self.status()
            earlier = self._rows(record)
            file, content, options, rows, blocks = _read(
                table, TableOptions(**reading), record, earlier, new_states
            )
            if not again and (twin := find_twin(record, content, options.sheet, rows)):
                return Addition(twin, False, (f"the study has these rows already, as {twin.name}",))
            if not again:
                check_no_overlap(record, earlier, rows)
            paid, notes = price_of(rows, record.costs)
            if cost is not None:
                paid, notes = checked_amount("the cost", cost), []
            whole = replace(concat([earlier, rows]), source=earlier.source, notes=())
            found = _learned(whole, record, progress)
            entry = new_entry(file, content, options, rows, paid, found.graph)
            entry = replace(entry, blocks=blocks)
            undone = tuple(one for one in record.undone if one.file != entry.file)
            record = replace(record, entries=(*record.entries, entry), undone=undone)
            storage.commit(self.folder, record, content)
        self._remember(record, found)
        if rows.regimes == (Regime(),):
            notes.append("no target was named, so the rows count as observed; see --do")
        if record.budget is not None and record.spent > record.budget:
            notes.append(
                f"{record.spent:g} is spent, which is over the budget of {record.budget:g}"
            )
        return Addition(entry, True, (*rows.notes, *notes))

    def undo(self) -> StudyEntry:
        """Take back the last table and its cost. Its file stays, and can be added again."""
        with storage.writing(self.folder):
            record = self.status()
            *kept, last = record.entries
            if not kept:
                raise InputError(f"{self.folder}: only the first table is left; nothing to undo")
            record = replace(record, entries=tuple(kept), undone=(*record.undone, last))
            storage.commit(self.folder, record)
        return last

    def amend(
        self,
        *,
        costs: Any = None,
        run_cost: float | None = None,
        question: str | None = None,
        budget: float | None = None,
    ) -> None:
        """Replace those given. What was spent stays; "" drops the question, and inf the budget."""
        with storage.writing(self.folder):
            record = self.status()
            amended = _amended(record, self._rows(record), costs, run_cost, question, budget)
            storage.commit(self.folder, amended)

    def _remember(self, record: StudyRecord, found: Discovery) -> Discovery:
        """The result with the record's blocks, kept so that `learn` needn't repeat it."""
        self._last = last = _basis(record), replace(found, blocks=record.blocks)
        return last[1]

    def _rows(self, record: StudyRecord) -> Table:
        first, *others = record.entries
        table = read_sources(storage.stored_file(self.folder, first), first.reading)
        table = table.select(name for name in table.names if name not in record.ignored)
        parts = [as_numbers(table, record.numeric)]
        like = parts[0].take(slice(0))
        for entry in others:
            file = storage.stored_file(self.folder, entry)
            sheet = _sheet(file, entry.reading, like) if entry.blocks else None
            source = sheet.cells if sheet else file
            parts.append(read_alike(source, entry.reading, like, new_states=True))
            like = concat([like, parts[-1].take(slice(0))])
        _check_described(parts, record, self.folder / storage.RECORD)
        return replace(concat(parts), source=str(self.folder), notes=())


def _learned(rows: Table, record: StudyRecord, progress: Progress) -> Discovery:
    """From the record's rows, and from any that follow them."""
    sizes = [entry.rows for entry in record.entries]
    sizes.append(len(rows) - sum(sizes))
    return learn_stacked(rows, sizes, record.entries[0].reading, record.settings, progress)


def _check_described(parts: list[Table], record: StudyRecord, file: Path) -> None:
    """Refuse a record that was edited until it no longer fits its tables."""
    if strange := sorted(set(parts[0].names) ^ set(record.costs.variables)):
        raise InputError(
            f"{file}: the record is damaged: its costs and its first table differ in {strange[0]!r}"
        )
    for part, entry in zip(parts, record.entries, strict=True):
        if len(part) != entry.rows:
            raise InputError(
                f"{file}: the record is damaged: {entry.name} has {len(part):,} rows, "
                f"not {entry.rows:,}"
            )


def _check_free(folder: Path) -> None:
    if storage.is_study(folder):
        raise InputError(f"{folder}: is a study already; use `study add`, or choose a new folder")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; a study is a folder, which is named first")
    check_outside_studies(folder)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _basis(record: StudyRecord) -> object:
    """All that a result depends on."""
    settings = replace(record.settings, jobs=None, knowledge=record.settings.known)
    tables = [(entry.sha256, entry.reading) for entry in record.entries]
    return settings, record.ignored, record.numeric, tables


@contextmanager
def _as_file(source: Any, options: TableOptions) -> Iterator[tuple[Path, bytes, TableOptions]]:
    """A file, its bytes, and how to read it. A `Table` becomes Parquet, which keeps every value."""
    if _is_path(source):
        content = (file := existing_file(source)).read_bytes()
        yield file, content, options
        if file.read_bytes() != content:
            raise InputError(f"{file}: changed while it was being read")
        return
    roles: dict[str, Any] = {
        role: role
        for role, field in (("intervened", "cut"), ("shifted",) * 2, ("condition",) * 2)
        if any(getattr(regime, field) for regime in source.regimes)
    }
    numeric = [own.name for own in source.columns if not isinstance(own, Categorical)]
    with TemporaryDirectory() as scratch:
        write_table(source, file := Path(scratch, "rows.parquet"))
        own = TableOptions(**roles, continuous=numeric, independent_rows=options.independent_rows)
        yield file, file.read_bytes(), own


def _read(
    source: Any, options: TableOptions, record: StudyRecord, like: Table, new_states: bool
) -> tuple[Path, bytes, TableOptions, Table, tuple[int, ...]]:
    """The file to keep, its bytes, the options that read it, its rows, and a sheet's blocks."""
    sheet = None if isinstance(source, Table) else _sheet(source, options, like)
    first, held = record.entries[0].reading, sheet.cells if sheet else source
    if sheet and sheet.study not in ("", record.mark):
        raise InputError(
            f"{held.source}: this run sheet was planned for another study ({sheet.study}; this "
            f"is {record.mark}). If its runs belong here, delete its column `study`"
        )
    if sheet:  # its own column names the targets
        options = replace(options, intervened=options.intervened or held.header[-1])
    like = with_levels(like, record.costs)
    options = inherited(held, options, first, like, record.ignored)
    if not _is_path(source):
        source = read_alike(held, options, like, ignored=record.ignored, new_states=new_states)
        sheet = None
    with _as_file(source, options) as (file, content, options):
        rows = read_alike(sheet.cells if sheet else file, options, like, new_states=new_states)
        if sheet:
            rows = replace(rows, notes=(*rows.notes, *slips(sheet, rows, like, record.costs)))
        return file, content, options, rows, sheet.blocks if sheet else ()


def _sheet(source: Any, options: TableOptions, like: Table) -> FilledSheet | None:
    cells = read_cells(source, encoding=options.encoding, sheet=options.sheet)
    numeric = [own.name for own in like.columns if are_numbers(getattr(own, "states", ()))]
    return filled_sheet(cells, like.names, numeric)


def _ignored(rows: Table, found: Discovery, cells: Cells, reading: TableOptions) -> tuple[str, ...]:
    """The columns that were left out or only label the rows, but none that is constant so far."""
    labels = [name for name in found.set_aside if _varies(cells, name)]
    roles = (reading.intervened or "intervened", reading.shifted or "shifted", reading.condition)
    folded = [role.casefold() for role in roles if role]
    unread = [name for name in cells.header if name not in rows and name.casefold() not in folded]
    left_out = [name for name in unread if matching(name, reading.exclude) or _varies(cells, name)]
    return (*left_out, *labels)


def _varies(cells: Cells, name: str) -> bool:
    labels = as_text(cells.columns[cells.header.index(name)]).labels
    return len(set(labels) - {""}) > 1


def _amended(
    record: StudyRecord,
    rows: Table,
    costs: Any,
    run_cost: float | None,
    question: str | None,
    budget: float | None,
) -> StudyRecord:
    variables = record.costs.variables
    if costs is not None:
        prices = read_costs(costs, variables, ignored=record.ignored)
        for name in prices.ranges.keys() & variables:
            design_factor(name, prices, rows)
        prices = replace(
            prices.with_run_cost(prices.per_run or record.costs.per_run),
            ranges={name: own for name, own in prices.ranges.items() if name in variables},
        )
        few = (name for name in ranged(prices, rows) if isinstance(rows[name], Categorical))
        record = replace(record, costs=prices, numeric=in_order({*record.numeric, *few}))
    record = replace(record, costs=record.costs.with_run_cost(run_cost))
    if goal := parse_goal(question):
        Graph(nodes=variables).node_set(goal.variables)
    elif question:
        estimands_of(Graph(nodes=variables), parse_query(question).plain("a plan can't take"))
    if question is not None:
        record = replace(record, question=str(question) or None)
    if budget is not None:
        limit = None if budget == math.inf else checked_amount("the budget", budget)
        record = replace(record, budget=limit)
        if 0 < budget < record.costs.per_run and not record.spent:
            raise InputError(
                f"a budget of {budget:g} is below one run, which costs {record.costs.per_run:g}"
            )
    if (question or costs is not None) and (goal := parse_goal(record.question)):
        goal.check_possible(record.costs)
    return record
