"""Results as a header and rows, which the terminal, pages and frames all show."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from docause.sites.results import SiteExperiment

if TYPE_CHECKING:
    from collections.abc import Sequence

    from docause.base.experiment import Experiment
    from docause.discovery.result import Discovery
    from docause.estimation.answer import Answer
    from docause.tables.table import Column, Table

Cell = str | int | float | tuple[float, float] | None

_STATES_SHOWN = 6
_MOST_OUTCOMES = 6
_MOST_EDGES = 8
_MOST_UNITS_OF_A_READING = 3
_ANYTHING = (-math.inf, math.inf)


class Chance(float):
    """A number that is shown to two decimals, since more would claim too much."""


class Signed(Chance):
    """The same, shown with its sign."""

    def __format__(self, spec: str) -> str:
        return super().__format__(f"+{spec}")


class Within(float):
    """A number that is shown with enough digits to tell the ends of a span apart."""

    span: float


class Listing(NamedTuple):
    """A small table of text, numbers and (low, high) spans."""

    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]

    def without_empty_columns(self) -> Listing:
        """The listing less each column that no row fills."""
        used = [any(row[at] is not None for row in self.rows) for at in range(len(self.header))]
        return Listing(
            tuple(name for name, kept in zip(self.header, used, strict=True) if kept),
            [tuple(c for c, kept in zip(row, used, strict=True) if kept) for row in self.rows],
        )


def edge_listing(found: Discovery) -> Listing:
    """Each edge with its confidence and, if it was learned, what that is made of."""
    header = ("from", "mark", "to", "confidence", "presence", "direction", "basis", "strength")
    rows: list[tuple[Cell, ...]] = [
        (
            *(a, mark, b),
            *map(_chance, (found.confidence(a, b), found.presence(a, b), found.direction(a, b))),
            found.basis(a, b),
            strength_cell(found, a, b),
        )
        for a, mark, b in found.graph.edges
    ]
    width = len(header) if found.support else 4
    return Listing(header[:width], [row[:width] for row in rows])


def strength_cell(found: Discovery, a: str, b: str) -> Chance | None:
    """An edge's strength, which shows its sign if it has one."""
    strength = found.strengths.get((a, b)) or found.strengths.get((b, a))
    return strength and (Signed if strength.signed else Chance)(strength.value)


def _chance(chance: float | None) -> Chance | None:
    return None if chance is None else Chance(chance)


def experiment_listing(experiments: Sequence[Experiment]) -> Listing:
    """Each experiment with what it costs and what it is worth."""
    rows: list[tuple[Cell, ...]] = [
        (", ".join(e.targets), ", ".join(e.measure), e.rows, e.cost, e.utility, e.expected_total)
        for e in experiments
    ]
    verb = "nudge" if any(experiment.soft for experiment in experiments) else "set"
    header = (verb, "measure", "rows", "cost", "utility", "cost to finish")
    sites = [one.site for one in experiments if isinstance(one, SiteExperiment)]
    if sites:
        return Listing(("site", *header), [(s, *row) for s, row in zip(sites, rows, strict=True)])
    return Listing(header, rows)


def outcome_listing(experiment: Experiment) -> Listing:
    """The likeliest outcomes of an experiment, and what each would settle."""
    rows: list[tuple[Cell, ...]] = []
    for outcome in experiment.outcomes[:_MOST_OUTCOMES]:
        edges = [f"{cause} -> {effect}" for cause, effect in outcome.settles[:_MOST_EDGES]]
        edges += [f"{more} more"] if (more := len(outcome.settles) - _MOST_EDGES) > 0 else []
        verb = "respond" if len(outcome.responding) > 1 else "responds"
        seen = f"{', '.join(outcome.responding) or 'nothing'} {verb}"
        rows.append((f"{outcome.probability:.0%}", seen, ", ".join(edges) or "no new arrow"))
    return Listing(("chance", "outcome of the first", "arrows that follow"), rows)


def answer_listing(answer: Answer) -> Listing:
    """The numbers for each combination of the query's variables."""
    names = list(dict.fromkeys(name for row in answer.rows for name in row.at))
    rows: list[tuple[Cell, ...]] = [
        (*map(row.at.get, names), row.value, row.bounds, row.interval) for row in answer.rows
    ]
    return Listing((*names, "value", "bounds", f"{answer.confidence * 100:g}% interval"), rows)


def shown_answer(answer: Answer) -> Listing:
    """The same for a reader: an open mean is unknown once, beside what the range seen allows."""
    header, rows = answer_listing(answer)
    for place, row in enumerate(answer.rows):
        numbers = (row.bounds, None, None) if row.bounds == _ANYTHING else rows[place][-3:]
        low, high = row.bounds or row.interval or (0.0, 0.0)
        cells = (_within(cell, high - low) for cell in (*numbers, row.if_in_range))
        rows[place] = (*rows[place][:-3], *cells)
    return Listing((*header, "bounds if within the range seen"), rows)


def is_by_row(answer: Answer) -> bool:
    """Whether it has a row for each row of a table."""
    return bool(answer.rows) and all(
        row.at.get("row") == str(number) for number, row in enumerate(answer.rows[:3], 1)
    )


def further_listings(answer: Answer) -> list[tuple[str, Listing, list[str]]]:
    """The title, numbers and remarks of how an effect differs between units, and of its parts."""
    parts = filter(None, (answer.heterogeneity, answer.mediation, answer.interventional))
    return [(part.title, Listing(*part.listing()), list(part.remarks)) for part in parts]


def reading_listing(answer: Answer) -> Listing:
    """Each reading's weight and condition, with its numbers."""
    header, rows = shown_answer(answer).header, list[tuple[Cell, ...]]()
    for reading in answer.readings:
        exact = [
            replace(r, interval=None) if r.interval == (r.value,) * 2 else r for r in reading.rows
        ]
        exact = exact[:_MOST_UNITS_OF_A_READING] if is_by_row(answer) else exact
        own = shown_answer(replace(answer, rows=exact)).rows or [(None,) * len(header)]
        formula = None if reading.rows else str(reading.formula or "not identified")
        rows.append((Chance(reading.weight), reading.condition, formula, *own[0]))
        rows += [(None, None, None, *row) for row in own[1:]]
    return Listing(("weight", "reading", "formula", *header), rows)


def _within(cell: Any, span: float) -> Any:
    if not isinstance(cell, float):
        return cell and tuple(_within(end, span) for end in cell)
    number = Within(cell)
    number.span = span
    return number


def column_listing(table: Table) -> Listing:
    """How each column was read."""
    rows: list[tuple[Cell, ...]] = [
        (
            column.name,
            type(column).__name__.lower(),
            int(column.missing.sum()) or None,
            int(table.rows_where_cut(column.name).sum()) or None,
            _values(column),
        )
        for column in table.columns
    ]
    return Listing(("column", "type", "missing", "rows set", "values"), rows)


def _values(column: Column) -> str:
    from docause.tables.table import Categorical

    if not isinstance(column, Categorical):
        seen = column.values[~column.missing]
        return f"{seen.min():.6g} to {seen.max():.6g}" if len(seen) else ""
    more = len(column.states) - _STATES_SHOWN
    return ", ".join(column.states[:_STATES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
