"""The run sheet: an experiment written out for a person to fill in, and read back as rows."""

import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.base.files import FilePath, extension, write_atomically
from docause.base.names import matching
from docause.design.costs import Costs, SettingRange
from docause.design.levels import FEWEST_RUNS, level_text
from docause.tables.export import write_columns
from docause.tables.raw import Cells, Labelled, as_text
from docause.tables.table import Continuous, Table

TARGETS = "intervened"

_KINDS = (".csv", ".tsv", ".xlsx")
_OWN = ("run", "block", "remarks", "study")
_ACTUAL = re.compile(r"actual[ _]+(.+)|(.+?)[ _]+\(?actual\)?", re.IGNORECASE)
_NUMBER = re.compile(r"[<>]?\s*[-+\u2212]?[.,]?\d")
_NOT_RUN = re.compile(r"\W*|n/?a|skip\w*|fail\w*|abort\w*|not (run|done)", re.IGNORECASE)
_WORDS = re.compile(r"[^\d#]*[^\W\d_][^\d#]*")
_CONTROL = "control run"
_FAR = 2
"""In widths of the range of a column's other values."""


def check_sheet_name(path: FilePath) -> None:
    """Refuse a kind of file that no sheet is written as."""
    if extension(path) not in _KINDS:
        raise InputError(f"{path}: a run sheet is written as .csv, .tsv or .xlsx")


def write_run_sheet(experiment: Experiment, path: FilePath, study: str = "") -> None:
    """A row for each run, with its settings, and empty columns for what is to be recorded."""
    check_sheet_name(path)
    if not experiment.runs:
        raise InputError(
            "a run sheet needs the number of runs and each target's levels; give --rows, and "
            "low and high or levels in the costs"
        )
    count, names = len(experiment.blocks), [*experiment.targets, *experiment.measure]
    if TARGETS in names:
        raise InputError(f"the variable {TARGETS!r} has the name of a column that a sheet needs")
    run, block, remarks, mark = _own_headings(names)
    columns: dict[str, list[Any]] = {
        run: list(range(1, count + 1)),
        block: experiment.blocks,
        **experiment.runs,
        **{name: [None] * count for name in experiment.measure},
        remarks: [_CONTROL if place in experiment.controls else None for place in range(count)],
        TARGETS: [";".join(experiment.targets)] * count,
        **({mark: [study] * count} if study else {}),
    }
    if extension(path) == ".xlsx":
        write_atomically(path, _workbook(columns))
    else:
        spelled = {name: list(map(level_text, own)) for name, own in experiment.runs.items()}
        write_columns(columns | spelled, path)


def _own_headings(variables: Collection[str]) -> list[str]:
    headings = []
    for heading in _OWN:
        while matching(heading, variables):
            heading = f"sheet {heading}"
        headings.append(heading)
    return headings


def _workbook(columns: Mapping[str, Sequence[Any]]) -> bytes:
    from xlsxwriter import Workbook  # type: ignore[import-untyped, unused-ignore]

    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("runs"), book.add_format({"bold": True, "bottom": 1})
        for place, (name, cells) in enumerate(columns.items()):
            sheet.write_string(0, place, name, bold)
            for row, cell in enumerate(cells, 1):
                if cell is not None:  # `write` would take some text for a formula or a link
                    write = sheet.write_string if isinstance(cell, str) else sheet.write_number
                    write(row, place, cell)
            sheet.set_column(place, place, min(max(len(name), len(str(cells[0])), 8) + 2, 40))
        sheet.freeze_panes(1, 1)
    return content.getvalue()


@dataclass(frozen=True)
class FilledSheet:
    """The runs of a sheet that were carried out."""

    cells: Cells
    blocks: tuple[int, ...]
    """The number of runs in each block, in turn."""
    study: str
    """The mark of the study that it was planned for, if it has one."""


def filled_sheet(
    cells: Cells, variables: Collection[str], numeric: Collection[str]
) -> FilledSheet | None:
    """The cells as a table of these variables, or None if they are no run sheet."""
    known = {name: own for name in cells.header if (own := matching(name, variables))}
    others = [name for name in cells.header if name not in known]
    run, block, remarks, mark = (matching(n, others) for n in _own_headings(known.values()))
    if not (run and (named := matching(TARGETS, others))):
        return None
    texts = {
        name: np.array(text.labels, object)[text.codes]
        for name, text in zip(cells.header, map(as_text, cells.columns), strict=True)
    }
    texts[named] = _filled_down(texts[named])
    targets = {name.strip() for cell in texts[named] for name in cell.split(";")}
    recorded = [name for name, own in known.items() if own not in targets]
    done = np.zeros(len(cells.lines), np.bool_)
    for name in recorded:
        is_number = known[name] in numeric
        done |= [
            bool(_NUMBER.match(x) if is_number else not _NOT_RUN.fullmatch(x)) for x in texts[name]
        ]
    if not done.any():
        raise InputError(f"{cells.source}: no run of this sheet has a result yet")
    notes, places = [], np.array([f"in {cells.unit} {line}" for line in cells.lines], object)
    labels = np.where(texts[run] == "", places, texts[run])
    if not done.all():
        left_out = map(labels.item, np.flatnonzero(~done))
        notes.append(f"left out the runs without a result: {', '.join(left_out)}")
    for name in (name for name in recorded if known[name] in numeric):
        for row in (row for row in np.flatnonzero(done) if _WORDS.fullmatch(texts[name][row])):
            notes.append(f"run {labels[row]} counts without {name}, which is {texts[name][row]!r}")
            texts[name][row] = ""
    for name in [name for name in others if name not in (run, block, remarks, mark, named)]:
        found = _ACTUAL.fullmatch(name)
        if planned := found and matching(found[1] or found[2], known):
            texts[planned] = np.where(texts[name] == "", texts[planned], texts[name])
            notes.append(f"took {planned} from the column {name!r} where that is filled in")
        else:
            notes.append(f"passed over the column {name!r}, which is no variable of the study")
    if remarks:
        said = zip(labels[done], texts[remarks][done], strict=True)
        notes += [
            f"run {n} counts, with the remark {x!r}" for n, x in said if x not in ("", _CONTROL)
        ]
    header = (*(name for name in known if (texts[name][done] != "").any()), named)
    columns = tuple(Labelled.of(texts[name][done].tolist()) for name in header)
    kept = replace(
        cells, header=header, columns=columns, lines=cells.lines[done], notes=(*cells.notes, *notes)
    )
    blocks = _filled_down(texts[block])[done] if block else done[done]
    sizes = tuple(len(list(group)) for _, group in groupby(blocks))
    return FilledSheet(kept, sizes, next(filter(None, texts[mark]), "") if mark else "")


def slips(sheet: FilledSheet, runs: Table, earlier: Table, costs: Costs) -> Iterator[str]:
    """Notes on settings that are blank, and on numbers far from all others, as typing errors are.

    A row without any setting is refused, since it would be paid for and count as a run.
    """
    for row, code in enumerate(runs.regime_codes.tolist()):
        targets = runs.regimes[code].cut
        blank = [name for name in targets if name not in runs or runs[name].missing[row]]
        if blank and len(blank) == len(targets):
            raise InputError(
                f"{sheet.cells.place(row)}: has results but no setting; write in what was set "
                "or, if it is a total or a mean, delete it"
            )
        if blank:
            yield f"{sheet.cells.place(row, blank[0])}: the setting is blank, so the run tells less"
    for column in (own for own in runs.columns if isinstance(own, Continuous)):
        low, high, _ = costs.ranges.get(column.name, SettingRange())
        values = np.r_[column.values, earlier[column.name], np.array([low, high], np.float64)]
        order = np.argsort(values)[: np.isfinite(values).sum()]
        for row, others in ((order[0], order[1:]), (order[-1], order[:-1])) if len(order) else ():
            if row < len(runs) and len(others) >= FEWEST_RUNS - 1:
                least, most = values[others[[0, -1]]]
                if max(least - values[row], values[row] - most) > _FAR * (most - least) > 0:
                    yield (
                        f"{sheet.cells.place(row, column.name)}: {values[row]:g} is far from all "
                        f"other values, {least:g} to {most:g}; if it is a slip, use `study undo`"
                    )


def _filled_down(cells: np.ndarray) -> np.ndarray:
    """A run that was added by hand continues the one above it."""
    return cells[np.maximum.accumulate(np.where(cells == "", 0, np.arange(len(cells))))]
