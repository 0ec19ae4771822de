"""The effect of some factors, from a log and from runs that set other factors beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.base.errors import LimitError
from docause.base.names import in_order
from docause.design.costs import read_costs
from docause.design.goals.best_setting import METHOD, SMOOTH
from docause.design.goals.fitted import FittedGoal, known_order
from docause.design.goals.goal import Goal
from docause.design.levels import DesignFactor
from docause.discovery.confidence.support import FULL_TRUST
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer, Row
from docause.estimation.randomised import combined
from docause.estimation.readings.spanning import Case, spanned
from docause.graphs.nodesets import reach
from docause.identification.query import Mention, Query, as_number, state_index
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.lags import without_lags
from docause.tables.table import Continuous, Table, varies


def with_surface(observed: Answer, found: Discovery, query: Query) -> Answer:
    """The surface's answer in place of a learned graph's, which takes the log for unconfounded.

    It only checks an answer that has more to stand on: a given graph, runs that set the causes
    alone, or a trusted graph in which the causes move another factor.
    """
    assert found.table is not None
    if (own := surface_answer(found, query, observed.confidence)) is None:
        return observed
    graph, causes = found.graph, {one.variable for one in query.terms[0].do}
    cuts = [{*regime.cut} for regime in found.table.regimes]
    if found.support is None or causes in cuts:
        return combined(observed, own, trusted=not graph.has_hidden_causes)
    below = reach(graph.node_set(causes & {*graph.nodes}), graph.links.children)
    moved = {*graph.names(below)} - causes
    if found.support.trust >= FULL_TRUST and any(causes < cut and cut & moved for cut in cuts):
        return combined(observed, own, trusted=True)
    return own


def _has_wider_runs(table: Table, query: Query) -> bool:
    """Whether the query is of a number's mean, and a log was followed by runs that set more than
    its causes."""
    first = query.terms[0]
    causes, outcome = {one.variable for one in first.do}, first.outcomes[0].variable
    if query.feature or query.ratio or query.compliers or query.ranging or not causes:
        return False
    for term in query.terms:
        if term != replace(first, do=term.do) or {one.variable for one in term.do} != causes:
            return False
    if first.kind != "E" or first.given or first.among or not {*query.variables} <= {*table.names}:
        return False
    cuts = [{*table.regimes[code].cut} for code in np.unique(table.regime_codes)]
    is_wider = any(causes < cut and outcome not in cut for cut in cuts)
    return isinstance(table[outcome], Continuous) and is_wider and set() in cuts


@one_blas_thread()
def surface_answer(found: Discovery, query: Query, confidence: float) -> Answer | None:
    """The answer from the response surface, or None if the runs don't bear on the query.

    The other factors are averaged over their values in the log. Those that may follow the causes
    give a second reading, in which they move with the causes as they do there.
    """
    assert found.table is not None
    first, table = query.terms[0], without_lags(found.table)
    causes = in_order(one.variable for one in first.do)
    if not _has_wider_runs(table, query) or not all(varies(table[name]) for name in causes):
        return None
    goal = Goal(str(query), first.outcomes[0], 1, tuple(map(Mention, causes)))
    costs = read_costs(None, table.names)
    try:
        fitted = FittedGoal(goal, replace(found, table=table), costs, causes=causes)
    except LimitError:  # too many factors for a surface
        return None
    settings = [
        [_point(factor, one) for factor, one in zip(fitted.factors, sorted(term.do), strict=True)]
        for term in query.terms
    ]
    if fitted.never_set or fitted.rows.is_run.all() or np.isnan(settings).any():
        return None
    others = [one.name for one in fitted.basis.factors[len(causes) :]]
    if not others:
        return None
    free = in_order({*others} - known_order(found, causes)[1])

    def answer(following: Sequence[str]) -> Answer:
        terms = query.signs @ _terms(fitted, np.array(settings), following)
        value, low, high = fitted.surface.interval(terms, fitted.critical(confidence))
        randomised = f"{', '.join([*causes, *others])} were set at random in {fitted.runs:,} runs"
        return Answer(
            str(query),
            True,
            rows=[Row({}, value, (low, high))],
            assumptions=[randomised, SMOOTH],
            notes=[f"the answer averages over {', '.join(others)} as in the observed rows"],
            confidence=confidence,
            rows_used=fitted.runs,
            method=METHOD,
        )

    if not free:
        return answer(())
    named = f"{', '.join(causes)} leaves {', '.join(free)} alone"
    moving = f"if {', '.join(causes)} moves {', '.join(free)}, as in the observed rows"
    return spanned([Case(f"if {named}", 1.0, answer(())), Case(moving, 1.0, answer(free))], query)


def _point(factor: DesignFactor, mention: Mention) -> float:
    """Where a value lies among the factor's points, or NaN if it is beyond them."""
    if not factor.is_numeric:
        return state_index(factor.name, mention.value or "", [*map(str, factor.levels)])
    number, points = as_number(mention.value or ""), factor.points
    step = np.diff(points).max(initial=0) * factor.is_range
    if number is None or not points[0] - step <= number <= points[-1] + step:
        return np.nan
    return number


def _terms(fitted: FittedGoal, settings: Floats, following: Sequence[str]) -> Floats:
    """[setting, term]. The `following` factors are regressed on the causes in the log."""
    basis, rows, log = fitted.basis, fitted.rows, ~fitted.rows.is_run

    def lines(cells: Sequence[Floats]) -> Iterator[Floats]:
        yield np.ones((len(cells[0]), 1))
        for j, one in enumerate(fitted.factors):
            yield basis.columns(j, cells[j])[:, 1 : 2 if one.is_numeric else None]

    seen, asked = np.hstack([*lines(rows.cells)])[log], np.hstack([*lines([*settings.T])])
    columns = [basis.columns(j, own) for j, own in enumerate(settings.T)]
    for j, one in list(enumerate(basis.factors))[len(columns) :]:
        width = None if one.name in following else 1
        fit = WeightedLeastSquares(seen[:, :width], basis.columns(j, rows.cells[j][log]))
        columns.append(asked[:, :width] @ fit.coefficients)
    return basis.product(columns)
