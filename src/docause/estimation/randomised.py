"""A randomised comparison needs no graph: the rows in which the causes were set answer it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations

import numpy as np

from docause.base.arrays import Floats
from docause.base.names import in_order, split_lag
from docause.estimation.all_rows import over_all_rows
from docause.estimation.answer import Answer, Row, numbers_text
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.from_rows import answer_from_rows
from docause.estimation.prognostic import PrognosticScore, prognostic_score
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.identification.estimand import estimands_of
from docause.identification.expressions import probability
from docause.identification.identify import values_of
from docause.identification.query import Query, as_number
from docause.identification.query_parser import parse_query
from docause.identification.rendering import Formula, Written
from docause.stats.intervals import critical_value
from docause.tables.structure import dependence
from docause.tables.table import Categorical, Column, Continuous, Regime, Table

_CONTRADICTION = 3.0
"""The standard errors of their difference by which two answers contradict each other."""

_SCORE = "the prognostic score"

_FEWEST_AT_STATES = 16

_RUNS_FOR_A_COLUMN = 50
"""A coefficient for each earlier column then adds at most a fiftieth to the variance."""

_PILOT_SHARE = 0.1
"""An experiment with less of an answer's rows checks that answer, and doesn't replace it."""


@over_all_rows
def randomised_answer(
    table: Table,
    query: Query | str,
    earlier: Iterable[str] = (),
    seed: int = 0,
    *,
    settings: AskSettings | None = None,
    even_if_open: bool = False,
) -> Answer | None:
    """The answer from the rows in which just the query's causes were set, if they give a value.

    Variables that were set in every row are further factors of the design. The `earlier` columns
    only sharpen the comparison, as does a prognostic score. Any other column may be an effect.
    If the table has no other rows, `even_if_open` asks for their answer without a value too.
    """
    query = parse_query(query)
    causes, *others = ({mention.variable for mention in term.do} for term in query.terms)
    sizes = np.bincount(table.regime_codes, minlength=len(table.regimes))
    cuts = [set(regime.cut) for regime, size in zip(table.regimes, sizes, strict=True) if size]
    if (
        not cuts
        or not causes
        or query.feature
        or query.compliers
        or any(other != causes for other in others)
    ):
        return None
    factors = causes | (always := set.intersection(*cuts))
    outcomes = {mention.variable for term in query.terms for mention in term.outcomes}
    if outcomes & factors or any(name not in table for name in query.variables):
        return None
    if query.terms[0].among and not causes <= always:
        return None
    return _from_runs(table, query, set(earlier), seed, settings, even_if_open, factors)


def _from_runs(
    table: Table,
    query: Query,
    earlier: set[str],
    seed: int,
    settings: AskSettings | None,
    even_if_open: bool,
    factors: set[str],
) -> Answer | None:
    """The answer from the rows in which just these factors were set."""
    causes = {mention.variable for mention in query.terms[0].do}
    outcomes = {mention.variable for term in query.terms for mention in term.outcomes}
    own = np.array([set(regime.cut) == factors and not regime.shifted for regime in table.regimes])
    if not (rows := own[table.regime_codes]).any():
        return None
    trial = _as_observed(table.take(rows), query, factors)
    if trial.times is not None and trial.time is None and trial.units is None:
        now = trial.select(name for name in trial.names if not split_lag(name)[1])
        trial = trial if dependence(now) else replace(trial, times=None)  # only the log is a series
    if any(trial[name].missing.all() for name in query.variables):
        return None
    factors = {name for name in factors if name in trial and not trial[name].missing.all()}
    earlier = {name for name in earlier if name in trial} - outcomes - factors
    plain = replace(query, terms=tuple(replace(term, among=()) for term in query.terms))
    score = prognostic_score(table, query, rows, earlier) if factors == causes else None
    if score:
        earlier = {_SCORE, *(earlier if len(trial) >= _RUNS_FOR_A_COLUMN * len(earlier) else ())}
    graph = _design_graph(plain, factors, causes, earlier)
    late = set(query.variables) - outcomes - factors - earlier
    offered = earlier if earlier and not late else None

    def answer(*scores: Floats) -> Answer:
        columns = (*trial.columns, *(Continuous(_SCORE, own[rows]) for own in scores))
        own = replace(trial, columns=columns)
        return answer_from_rows(graph, plain, own, seed, offered, settings, factors=factors)

    found = _adjusted(answer, score) if score else answer()
    if all(row.value is None for row in found.rows) and not (even_if_open and rows.all()):
        return None
    names = ", ".join(in_order(causes))
    assumed = f"{names} {'were' if len(causes) > 1 else 'was'} set at random"
    assumed += f", in {rows.sum():,} rows that are otherwise typical" * (not rows.all())
    further = [text for text in found.assumptions if text not in graph_assumptions(graph, query)]
    formula = _formula(graph, query)
    if not rows.all() and factors == causes and _is_own_trial(table.take(rows), query):
        notes = [*found.notes, "the runs were made at just the values asked about"]
        found = replace(found, notes=notes, own_trial=True)
    return replace(found, query=str(query), formula=formula, assumptions=[assumed, *further])


def _is_own_trial(trial: Table, query: Query) -> bool:
    """Whether the runs measure a number at the values that the query names, and at no others.

    Observed rows only interpolate a dose. They do hold each state, so states need more runs.
    """
    named = [one for term in query.terms for one in term.do]
    if len(trial) < _FEWEST_AT_STATES and isinstance(trial[named[0].variable], Categorical):
        return False

    def spelled(cell: object) -> object:
        return cell if (number := as_number(str(cell))) is None else number

    return isinstance(trial[query.terms[0].outcomes[0].variable], Continuous) and all(
        {spelled(cell) for cell in set(trial[name].take(~trial[name].missing))}
        == {spelled(one.value) for one in named if one.variable == name}
        for name in {one.variable for one in named}
    )


def _adjusted(answer: Callable[[Floats], Answer], score: PrognosticScore) -> Answer:
    """The answer given the score, with the error of the score's slope added to each interval."""
    found = answer(score.values)
    moved = answer(score.values + score.error) if np.nanmax(np.abs(score.error)) else found
    rows, error = [], found.standard_error
    for row, other in zip(found.rows, moved.rows, strict=True):
        if row.value is None or other.value is None or row.interval is None:
            rows.append(row)
            continue
        margin = critical_value(found.confidence) * (shift := other.value - row.value)
        low, high = (math.hypot(end - row.value, margin) for end in row.interval)
        rows.append(replace(row, interval=(row.value - low, row.value + high)))
        error = error and math.hypot(error, shift)
    named = f"a prognostic score from the observed rows ({', '.join(score.columns)})"
    notes = [note.replace(_SCORE, named) for note in found.notes]
    return replace(found, rows=rows, standard_error=error, notes=notes)


def combined(observed: Answer, randomised: Answer | None, *, trusted: bool = False) -> Answer:
    """The experiment's values, and the other answer's where the experiment has none.

    If they contradict each other, the experiment alone counts. Otherwise the choice is by the
    numbers of rows and never by the results: a pilot leaves a much larger answer as it is, unless
    it is the question's own trial, and any experiment leaves one that is `trusted`.
    """
    if randomised is None:
        return observed
    old = {tuple(row.at.items()): row for row in observed.rows}
    pairs = [(old.get(tuple(row.at.items())), row) for row in randomised.rows]
    critical = critical_value(randomised.confidence)
    for one, other in pairs:
        if one is not None and one.value is not None and _contradict(one, other, critical):
            was = numbers_text([one.value])[0]
            note = f"the experiment contradicts the graph's answer, {was}, and overrules it"
            return replace(randomised, notes=[note, *randomised.notes])
    pilot = (randomised.rows_used or 0) < _PILOT_SHARE * (observed.rows_used or 0)
    pilot = pilot and not randomised.own_trial
    if pilot and not trusted and any(one and _doubts(new, one) for one, new in pairs):
        note = "the experiment casts doubt on the graph's answer, so the interval spans both"
        rows = [_spanning(new, one) for one, new in pairs]
        return replace(randomised, rows=rows, notes=[note, *randomised.notes])
    if (pilot or trusted) and observed.identified:
        note = f"the {randomised.rows_used:,} rows of the experiment alone agree with this"
        if len(pairs) == 1 and (span := pairs[0][1].interval):
            note += f", and give {' to '.join(numbers_text(span))}"
        return replace(observed, notes=[*observed.notes, note])
    rows = [one if one and new.value is None and _tells(one, new) else new for one, new in pairs]
    if rows == randomised.rows:
        return randomised
    settled = all(row.value is not None for row in rows)
    assumptions = list(dict.fromkeys([*randomised.assumptions, *observed.assumptions]))
    reason = None if settled else observed.reason or randomised.reason
    return replace(observed, identified=settled, rows=rows, assumptions=assumptions, reason=reason)


def _doubts(trial: Row, other: Row) -> bool:
    """Whether the other's value lies outside the trial's interval."""
    if trial.value is None or trial.interval is None or other.value is None:
        return False
    return not trial.interval[0] <= other.value <= trial.interval[1]


def _spanning(trial: Row, other: Row | None) -> Row:
    if other is None or trial.interval is None or other.interval is None:
        return trial
    ends = (*trial.interval, *other.interval)
    return replace(trial, interval=(min(ends), max(ends)))


def _tells(one: Row, other: Row) -> bool:
    """Whether the first row says more than the other, which is open."""
    return one.bounds is None or other.bounds is None or np.ptp(one.bounds) < np.ptp(other.bounds)


def _contradict(one: Row, other: Row, critical: float) -> bool:
    if one.value is None or other.value is None or other.interval is None:
        return False
    up, ends = other.value > one.value, one.interval or (one.value, one.value)
    margin = math.hypot(ends[up] - one.value, other.interval[not up] - other.value)
    return abs(other.value - one.value) > _CONTRADICTION / critical * margin


def _as_observed(trial: Table, query: Query, factors: set[str]) -> Table:
    """The rows without their regimes. A factor whose levels are numbers is a number if the query
    names a value between them, or if it has over two of them beside other factors."""
    named = [mention for term in query.terms for mention in term.do + term.given]

    def graded(column: Column) -> Column:
        if column.name not in factors or not isinstance(column, Categorical):
            return column
        levels = [as_number(state) for state in column.states]
        asked = [as_number(one.value or "") for one in named if one.variable == column.name]
        if None in levels or None in asked:
            return column
        if set(asked) <= set(levels) and (len(levels) < 3 or len(factors) == 1):
            return column
        return Continuous(column.name, np.array([*levels, np.nan], np.float64)[column.codes])

    columns, codes = tuple(map(graded, trial.columns)), np.zeros(len(trial), np.int32)
    return replace(trial, columns=columns, regimes=(Regime(),), regime_codes=codes)


def _design_graph(query: Query, factors: set[str], causes: set[str], earlier: set[str]) -> Graph:
    """Every arrow that the order allows. Factors may be related, since a design can be uneven."""
    outcomes = {mention.variable for term in query.terms for mention in term.outcomes}
    seen = set(query.variables) - causes
    tiers = (
        seen & earlier,
        factors - causes,
        causes,
        seen - earlier - factors - outcomes,
        outcomes,
    )
    order = [name for tier in tiers for name in in_order(tier)]
    return Graph([(a, "->", b) for a, b in combinations(order, 2)], nodes=order)


def _formula(graph: Graph, query: Query) -> Formula:
    terms = tuple(
        Written(
            probability(estimand.outcomes, estimand.causes | estimand.given, estimand.causes),
            values_of(graph, term),
            estimand.outcomes if term.kind == "E" else 0,
        )
        for estimand, term in zip(estimands_of(graph, query), query.terms, strict=True)
    )
    return Formula(graph.nodes, terms, query)
