"""The back-door formula (Pearl 1995): which covariates to adjust for, and in which units."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from docause.estimation.diagnostics import Comparison
from docause.estimation.double_selection import is_rescaled, nests, restates
from docause.estimation.influence import Mean
from docause.estimation.positivity import FEW_UNITS, Mask, trimmed
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import NodeSet, members, reach
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand
from docause.tables.table import Column

_FEWEST_ROWS = 10
"""Of a subgroup that is defined by the rows themselves."""

_DESCRIBING_COLUMNS = 3


def estimator(term: TermRows) -> TermEstimator | None:
    """Adjustment, if some measured set blocks every back door."""
    estimand = term.estimand
    if (covariates := adjustment_set(term, estimand)) is not None:
        return partial(_adjusted, term, with_offered(term, covariates))
    late = estimand.given & reach(estimand.causes, term.arrows.children)
    if late and not late & term.sample.continuous and not estimand.natural:
        joint = Estimand(estimand.outcomes | late, estimand.causes, estimand.given & ~late)
        if (covariates := adjustment_set(term, joint)) is not None:
            return partial(_given_an_effect, term, joint, with_offered(term, covariates))
    return None


def adjustment_set(term: TermRows, estimand: Estimand) -> NodeSet | None:
    """The least set near the outcome, without missing cells if there is one."""
    if not estimand.causes:
        return 0
    choices = (term.unusable | term.sample.incomplete, term.unusable)
    found = (
        BackDoors(term.arrows, estimand, barred).smallest_near_outcomes() for barred in choices
    )
    return next((covariates for covariates in found if covariates is not None), None)


def with_offered(term: TermRows, covariates: NodeSet) -> NodeSet:
    """Give the term the offered columns that open no path, and return the required ones.

    A column that is missing in many rows is only offered, which loses none of them.
    """
    sample, graph, estimand = term.sample, term.graph, term.estimand
    if sample.offered is None or not estimand.causes:
        return covariates
    causes = [sample.columns[node] for node in members(estimand.causes)]
    named = term.question.query.variables
    offered = [sample.table[name] for name in sample.offered if name not in named]
    copies, nesting = sample.remembered(
        (*causes, *offered),
        lambda: [
            [one for one in offered if any(relation(one, cause) for cause in causes)]
            for relation in (restates, nests)
        ],
    )

    def nodes_of(columns: Sequence[Column]) -> NodeSet:
        return graph.node_set([column.name for column in columns if column.name in graph.index])

    doses, covariates = estimand.causes & sample.continuous, covariates | nodes_of(nesting)
    # What a dose is computed from confounds it, unless that is the dose in other units.
    same = [one for one in copies if not doses or any(is_rescaled(one, own) for own in causes)]
    covariates &= ~nodes_of(same)
    if sample.complete(covariates).mean() < 0.5:
        covariates &= ~(sample.incomplete & nodes_of(offered))
    doors = BackDoors(term.arrows, estimand)
    allowed = nodes_of(offered) & ~doors.forbidden
    if not doors.blocks(allowed | covariates):
        allowed &= doors.ancestors
    barred = set(graph.names(nodes_of(offered) & ~allowed | covariates))
    term.offered = [one for one in offered if one not in copies and one.name not in barred]
    if left := [one.name for one in copies if not nodes_of([one]) & covariates]:
        term.notes.append(f"not held fixed, being a function of the cause: {', '.join(left)}")
    return covariates


def overlapping_units(terms: Sequence[TermRows], at: Ranging) -> tuple[Mask, float, str] | None:
    """The rows that could have had every term's treatment, their share, and what they are like."""
    term = terms[0]
    if (
        term.adjusted is None
        or term.estimand.natural
        or term.estimand.causes & term.sample.continuous
    ):
        return None
    adjustment, rows = term.adjusted, term.adjusted.layout.rows
    arms = [other.matching(other.estimand.causes, at)[rows] for other in terms]
    if any(other.estimand != term.estimand for other in terms) or not all(
        arm.any() for arm in arms
    ):
        return None
    kept = trimmed([adjustment.chances(arm) for arm in arms])
    if min((kept & arm).sum() for arm in arms) < _FEWEST_ROWS:
        return None
    masses, contrasts = adjustment.layout.masses, []
    for _, label, values in adjustment.layout.named_inputs():
        inside, overall = (np.average(values, weights=masses * own) for own in (kept, 1))
        shown = [
            f"{mean:,.0f}" if abs(mean) >= 1000 else f"{mean:.3g}" for mean in (inside, overall)
        ]
        size = abs(inside - overall) / (values.std() or 1)
        contrasts.append((-round(size, 9), f"{label} {shown[0]} against {shown[1]}"))
    most = ", ".join(text for _, text in sorted(contrasts)[:_DESCRIBING_COLUMNS])
    within = rows.copy()
    within[rows] = kept
    share = float(np.average(kept, weights=masses))
    return within, share, f"with overlap, whose means differ from everyone's: {most}"


def comparison(
    terms: Sequence[TermRows], at: Ranging, covariates: NodeSet | None = None
) -> Callable[[], Comparison] | None:
    """A way to the rows behind two terms that differ in the values of their causes alone.

    The `covariates` are those of the adjustment set, unless they are given.
    """
    one, other = sorted(terms, key=lambda term: not term.estimand.causes)
    estimand, sample, (first, second) = one.estimand, one.sample, one.question.query.terms
    doses = estimand.causes & sample.continuous
    if not estimand.causes or first.do == second.do or replace(first, do=second.do) != second:
        return None
    if one.quantity(at) == other.quantity(at) or not (
        estimand.natural or other.estimand == estimand
    ):
        return None
    if estimand.given & sample.continuous or (doses and estimand.causes.bit_count() > 1):
        return None
    if one.unit != 1 or estimand.variables & one.source.unmeasured:
        return None
    if covariates is None:
        if (found := adjustment_set(one, estimand)) is None:
            return None
        covariates = with_offered(one, found)
    rows, masses = one.weighed_rows(estimand.outcomes, covariates, at)
    arms = {
        ", ".join(map(str, own.do)): term.matching(estimand.causes, at)[rows]
        for term, own in zip(terms, (first, second), strict=True)
    }
    if not all(arm.any() for arm in arms.values()):
        return None

    def rows_compared() -> Comparison:
        treatment = np.select(list(arms.values()), [1.0, 0.0], np.nan)
        for node in members(doses):
            step = one.part.doses[node] - other.part.doses[node]
            treatment = np.asarray(sample.columns[node])[rows] / step
            treatment = treatment - treatment.mean()
        adjustment, outcome = one.adjustment(covariates, rows, masses), one.outcome(at)[rows]
        places = np.flatnonzero(rows)
        return Comparison(
            adjustment, {} if doses else arms, one.target(rows), outcome, treatment, places
        )

    return rows_compared


def _adjusted(term: TermRows, covariates: NodeSet, at: Ranging) -> Mean:
    rows, masses = term.weighed_rows(term.estimand.outcomes, covariates, at)
    mean, _ = term.adjusted_mean(term.outcome(at)[rows], covariates, rows, at, masses)
    term.covariates = term.adjusted_for(covariates)
    if names := ", ".join(term.covariates):
        robust = "doubly robust " * (term.sample.settings.estimator in (None, "aipw"))
        term.notes.append(f"by {robust}adjustment for {names}")
    return mean.spread_over(rows)


def _given_an_effect(term: TermRows, joint: Estimand, covariates: NodeSet, at: Ranging) -> Mean:
    """For a condition that the causes affect: the mean where it is met, over its chance.

    A ratio's error is that of one mean: of the departures from it where the condition is met.
    """
    term.notes.append(f"by doubly robust adjustment for {term.listed(covariates) or 'nothing'}")
    inner = copy(term)
    inner.estimand, inner.limits = joint, (0.0, 1.0)
    rows, masses = inner.weighed_rows(joint.outcomes, covariates, at)
    outcome, met = term.outcome(at)[rows], term.matching(term.estimand.given, at)[rows]
    if (shown := met & term.matching(joint.causes, at)[rows]).sum() < _FEWEST_ROWS:
        return term.too_few("too few rows have the causes' values and meet the conditions")
    chance, _ = inner.adjusted_mean(met.astype(np.float64), covariates, rows, at, masses)
    if chance.uncovered > FEW_UNITS or not (share := chance.values[0]) > 0:
        return term.unknown(chance.uncovered)
    ratio, (least, most) = outcome[shown].mean(), term.limits
    for _ in range(2):
        inner.limits = ratio + (least - ratio) / share, ratio + (most - ratio) / share
        departures = ratio + met * (outcome - ratio) / share
        mean, _ = inner.adjusted_mean(departures, covariates, rows, at, masses)
        ratio = mean.values[0]
    return mean.spread_over(rows)
