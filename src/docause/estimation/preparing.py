"""The table as a query needs it: with its ranges and rare states, and without gross errors."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from docause.base.errors import InputError
from docause.base.names import in_order
from docause.estimation.numeric_states import as_continuous
from docause.estimation.question import Question
from docause.estimation.sample import Sample
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.identification.estimand import estimands_of, ranges_of, with_ranges_as_nodes
from docause.identification.ida import envelope
from docause.identification.query import Mention, Query, state_number
from docause.tables.table import MISSING, Categorical, Column, Continuous, Table

_PAIRS = (("0", "1"), ("False", "True"), ("false", "true"), ("no", "yes"), ("No", "Yes"))
_OPPOSITES = dict(_PAIRS) | {other: one for one, other in _PAIRS}


_FEWEST_ROWS = 100
"""Fewer can't show where a column's tail ends. One in so many may be a gross error."""

_GROSS_ERROR = 10.0
"""A decimal point in the wrong place puts a value this far past the others; a tail doesn't."""


def posed(
    graph: Graph,
    query: Query,
    table: Table,
    seed: int,
    offered: Iterable[str] | None,
    settings: AskSettings,
    factors: Iterable[str] = (),
) -> tuple[Question, Sample]:
    """The question and its rows. Their graph and query have a variable for each range."""
    estimands_of(graph, query)
    earlier = None if offered is None else in_order(set(offered))
    table, notes = without_outliers(table, graph, query, earlier or ())
    graph, asked, table = with_range_indicators(graph, query, table)
    table, design = with_unseen_states(table, asked), graph.node_set(factors)
    sample = Sample(graph, table, asked.variables, settings, seed, earlier, design)
    sample.notes += notes
    return Question.resolved(graph, asked, sample.states, settings.confidence), sample


def without_outliers(
    table: Table, graph: Graph, query: Query, offered: Iterable[str]
) -> tuple[Table, list[str]]:
    """Without the rows that have a gross error in a column that may matter, and a note for each."""
    names = {
        *graph.names(reach(graph.node_set(query.variables), envelope(graph).parents)),
        *offered,
    }
    wild, notes = np.zeros(len(table), bool), []
    for column in table.sorted().columns:
        judged = column.name in names and isinstance(column, Continuous)
        if judged and len(own := _gross_errors(values := np.asarray(column))):
            wild[own], rows = True, f"{len(own):,} rows were" if len(own) > 1 else "a row was"
            notes.append(
                f"{rows} left out for a gross error: {column.name} is {values[own[0]]:.15g}, over "
                "ten times as far out as in the other rows"
            )
    return table.take(~wild) if notes else table, notes


def _gross_errors(values: np.typing.NDArray[np.float64]) -> np.typing.NDArray[np.intp]:
    """The few rows that a gap sets apart from all others, the farthest first."""
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    tails = values < 0.6 * low + 0.4 * high, values > 0.4 * low + 0.6 * high
    if min(map(np.count_nonzero, tails)) > len(values) // _FEWEST_ROWS:
        return np.empty(0, np.intp)  # wherever the median is, too many lie a tenth of the range off
    seen = np.flatnonzero(~np.isnan(values))
    if not (most := len(seen) // _FEWEST_ROWS):
        return seen[:0]
    away = np.abs(values[seen] / 2 - np.median(values[seen] / 2))
    farthest = np.argpartition(-away, 10 * most)[: 10 * most + 1]
    farthest = farthest[np.argsort(-away[farthest], kind="stable")]
    gaps = np.flatnonzero(away[farthest[:most]] / _GROSS_ERROR > away[farthest[1 : most + 1]])
    mostly_one_value = away[farthest[-1]] == 0
    return seen[:0] if mostly_one_value or not len(gaps) else seen[farthest[: gaps[-1] + 1]]


def with_range_indicators(graph: Graph, query: Query, table: Table) -> tuple[Graph, Query, Table]:
    """All three with a variable for each range, such as `age>50`, that says whether it is met."""
    added = []
    for name, own in {n: own for term in query.terms for n, own in ranges_of(term).items()}.items():
        column = as_continuous(table[own[0].variable], name)
        if not (met := np.all([mention.passes(column.values) for mention in own], axis=0)).any():
            raise InputError(f"{table.source}: no row has {name}, so that subgroup is empty")
        codes = np.where(column.missing, MISSING, met).astype(np.int16)
        added.append(Categorical(name, ("no", "yes"), codes))
    return *with_ranges_as_nodes(graph, query), replace(table, columns=(*table.columns, *added))


def with_unseen_states(table: Table, query: Query) -> Table:
    """Add a state to a column that shows only one, or only one side of a threshold.

    Such an event is rare, not impossible.
    """
    plain = [term for term in query.terms if term.threshold is None]
    outcomes = {mention.variable: term.kind for term in plain for mention in term.outcomes}
    named = {mention for term in query.terms for mention in term.mentions}

    def widened(column: Column) -> Column:
        if not isinstance(column, Categorical):
            return column
        passed = [t.threshold for t in query.terms if t.threshold]
        across = (_unseen_side(column, one) for one in passed if one.variable == column.name)
        if other := next(filter(None, across), None):
            return Categorical(column.name, (*column.states, other), column.codes)
        if len(column.states) != 1:
            return column
        other = _OPPOSITES.get(column.states[0])
        if other is None and outcomes.get(column.name) == "P":
            other = f"not {column.states[0]}"
        if other and (column.name in outcomes or Mention(column.name, other) in named):
            return Categorical(column.name, (*column.states, other), column.codes)
        return column

    return replace(table, columns=tuple(map(widened, table.columns)))


def _unseen_side(column: Categorical, threshold: Mention) -> str | None:
    """A state on the side of the threshold that has none, if the states are numbers."""
    numbers, edge = [state_number(state) for state in column.states], float(threshold.value or "")
    if None in numbers:
        return None
    sides = set(map(threshold.passes, numbers))
    return next((repr(n) for n in (edge - 1, edge + 1) if threshold.passes(n) not in sides), None)
