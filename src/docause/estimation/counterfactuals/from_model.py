"""A counterfactual from a structural model: which units it is asked of, and what it rests on."""

import math
from collections.abc import Iterator

import numpy as np

from docause.estimation.asked import Asked
from docause.estimation.clusters import numbered
from docause.estimation.counterfactuals.mentions import (
    impossible,
    known_limits,
    met,
)
from docause.estimation.counterfactuals.structural import StructuralModel, affected, observed_rows
from docause.estimation.counterfactuals.units import UnitEstimator
from docause.estimation.question import EffectEstimate
from docause.estimation.term_rows import beyond_the_rows
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.identification.query import Query
from docause.models.mechanisms import values_of
from docause.stats.subsampling import sampled_rows
from docause.tables.table import Regime, Table

_FEWEST_UNITS, _MOST_UNITS = 30, 10_000
_FEW_CASES = 4096
"""With more combinations of the variables, rows stand for the units better than a model does."""

_METHOD = (
    "Each unit's noise was recovered from its facts, and the mechanisms were run again with the "
    "causes set (Pearl 2009, section 7.1). The interval comes from draws of their parameters."
)


def from_model(
    asked: Asked, model: StructuralModel, query: Query
) -> tuple[EffectEstimate, list[str]]:
    """For a query in which every variable has a value; and the variables needed in both worlds."""
    each, sample, clusters = query.each, model.sample, None
    units = Table((), (Regime(),), np.zeros(1, np.int32))
    matching = _matching_rows(model, query) if each is None else None
    if each is not None:
        named = reach(model.dag.node_set(query.variables), model.dag.links.parents)
        joined = {name for a, _, b in model.dag.edges for name in (a, b)} | {
            *model.dag.names(named)
        }
        units = each.select(name for name in each.names if name in joined)
    elif matching is not None and sample is not None:
        units = sample.table.take(matching).select(_seen_in_rows(model.dag, query))
        clusters = None if sample.clusters is None else numbered(sample.clusters[matching])
    estimator = UnitEstimator(model, query, units, averaged=matching is not None, seed=asked.seed)
    estimate = estimator.estimate(asked.settings.confidence, clusters)
    anything = known_limits(query, model.states)[:, None] * np.ones(len(estimate.low))
    causes = {cause.variable for term in query.terms for cause in term.do}
    if sample is not None and (note := beyond_the_rows(query, causes, sample.table)):
        return EffectEstimate(*anything).remarked(notes=[note]).because(
            "overlap"
        ), estimator.in_both
    estimate = estimate.remarked([*_assumptions(estimator)], [*_notes(estimator, estimate)])
    if len(lost := np.flatnonzero(np.isnan(estimate.low))):
        if each is None:
            raise impossible(query.terms[0].among + query.terms[0].given)
        note = (
            f"left open: {len(lost):,} of the rows, from row {lost[0] + 1:,} on, for a "
            "state that was never seen, or cells that can't go together"
        )
        blank = EffectEstimate(*anything).remarked(notes=[note])
        estimate = estimate.where(~np.isnan(estimate.low), blank)
    return estimate.traced(method=_METHOD), estimator.in_both


def _matching_rows(model: StructuralModel, query: Query) -> np.typing.NDArray[np.intp] | None:
    """The rows that meet the facts, if they can stand for the units with no model of covariates."""
    dag, states, first = model.dag, model.states, query.terms[0]
    names = dag.names(reach(dag.node_set(query.variables), dag.links.parents))
    cases = math.prod(len(states[name]) if name in states else math.inf for name in names)
    facts, later = first.among + first.given, affected(dag, query)
    if model.sample is None or cases <= _FEW_CASES:
        return None
    if any(term.given != first.given for term in query.terms):
        return None
    if dag.node_set([one.variable for one in first.given]) & later:
        return None
    if any(fact.sign == "=" and fact.variable not in states for fact in facts):
        return None
    table = model.sample.table
    rows = np.flatnonzero(observed_rows(table) & met(facts, values_of(table.columns), states))
    if len(rows) < _FEWEST_UNITS:
        return None
    return rows[sampled_rows(table.take(rows).select(names), _MOST_UNITS)]


def _seen_in_rows(dag: Graph, query: Query) -> list[str]:
    """Of what the causes affect, only what the facts turn on: more would need its noise too."""
    parents, facts = dag.links.parents, [fact.variable for fact in query.terms[0].among]
    early = reach(dag.node_set(query.variables), parents) & ~affected(dag, query)
    return dag.names(early | reach(dag.node_set(facts), parents))


def _assumptions(estimator: UnitEstimator) -> Iterator[str]:
    model = estimator.model
    if not model.states.keys() >= {*estimator.in_both}:
        yield (
            "each unit keeps its noise, and so its rank among units with the same causes, in every "
            "number that changes (rank preservation; additive noise implies it)"
        )
    if (sample := model.sample) is not None and estimator.mechanisms:
        if any(
            name not in model.states or hasattr(own, "predictor")
            for name, own in estimator.mechanisms.items()
        ):
            yield "each variable's regression on its causes is right"
        read = {
            name for own in estimator.mechanisms.values() for name in (own.variable, *own.parents)
        }
        if model.dag.node_set(read) & sample.incomplete:
            yield "whether a cell is missing does not depend on the noise of its row"


def _notes(estimator: UnitEstimator, estimate: EffectEstimate) -> Iterator[str]:
    model, each = estimator.model, estimator.query.each
    checks = {v: own for v, own in estimator.checks.items() if v in estimator.in_both}
    if passed := [v for v, own in checks.items() if not own.parent and v not in model.states]:
        yield f"in the rows, the noise of {', '.join(passed)} shows no dependence on its causes"
    for name, check in checks.items():
        if check.parent:
            yield (
                f"the noise of {name} changes with {check.parent} in a way that its mechanism "
                "misses; the interval allows for that"
            )
    coupled = [name for name in estimator.in_both if name in model.states]
    if not estimate.settled and estimate.reason == "overlap":
        yield "the answer leans on values of some variable's causes that the rows don't show"
    elif coupled and not estimate.settled and each is not None:
        yield f"no table shows how each unit's {', '.join(coupled)} would have differed"
    if each is not None:
        if lacking := [
            v for v in estimator.mechanisms if v not in each and v in estimator.inferred
        ]:
            yield f"the rows lack {', '.join(lacking)}, over which each answer averages"
        if each.set_aside:
            yield f"not used, being no variable of the source: {', '.join(each.set_aside)}"
