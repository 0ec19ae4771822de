"""The within estimator (Mundlak 1961): a unit as a confounder, at any number of levels.

Least squares gives more weight to the units whose cause varies more, so each is weighted back
(Gibbons, Suárez Serrato and Urbancic 2019). For a number that can cost much precision, and is done
only where the units' effects differ. Within a unit it likewise favours the rows whose treatment was
most in doubt, so for a category the residuals correct it as in AIPW.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.estimation import back_door
from docause.estimation.absorbing import FixedEffects, is_estimable
from docause.estimation.adjustment_design import AdjustmentDesign
from docause.estimation.aipw import Adjustment
from docause.estimation.back_door import adjustment_set, with_offered
from docause.estimation.clusters import (
    FEW_CLUSTERS,
    held_out,
    moves_within,
    numbered,
    varies_within,
)
from docause.estimation.diagnostics import Comparison
from docause.estimation.influence import Mean, with_rare_rows
from docause.estimation.outcome_regression import Learners
from docause.estimation.positivity import FEW_UNITS, LEAST_UNEXPLAINED, Mask, is_surrounded
from docause.estimation.settings import AskSettings
from docause.estimation.term_rows import ONE_CLUSTER, Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import NodeSet, first, members
from docause.stats.intervals import Clusters, upper_margin
from docause.stats.regression.bases import BasisTerm, design
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Categorical, Column, Continuous, Table

REFUTING = 0.99
"""The confidence with which the rows must speak against an assumption."""

_AMPLE_ROWS = 100
"""From so many in each unit, a treatment's propensity can be fitted there. The unit is then a
covariate like any other, and each row counts the same however its unit's treatment varies."""


class Panel(NamedTuple):
    """What to adjust for."""

    factors: dict[str, Clusters]
    """By name, the units and then perhaps the periods, for each row of the table."""
    covariates: NodeSet

    def described(self, term: TermRows, layout: AdjustmentDesign) -> str:
        """In words, what the regression held."""
        names = dict.fromkeys(
            [*term.graph.names(self.covariates), *(c.name for c in layout.optional)]
        )
        settings = term.sample.settings
        unused = settings.regressor is not None or settings.classifier is not None
        return (
            f"an intercept for each {' and each '.join(self.factors)}"
            + f", adjusted for {', '.join(names)}" * bool(names)
            + "; no regressor or classifier can absorb these, so none was used" * unused
        )


class _FixedEffectsFit(NamedTuple):
    terms: list[BasisTerm]
    line: WeightedLeastSquares
    errors: Floats
    unchanged: float
    """The share of rows in units whose causes never change."""
    reweighted: bool = False


def absorbed(
    table: Table,
    causes: Sequence[Column],
    drawn: Collection[str],
    unsure: bool,
    *,
    with_periods: bool = False,
) -> dict[str, Clusters]:
    """By name, the unit and then perhaps the period, if they are to have intercepts.

    That is if they are `drawn` as confounders, or the graph is `unsure` and the causes vary within
    them. `with_periods` asks for those even where the graph doesn't.
    """
    assert table.units is not None
    unit, factors = table.unit or "unit", {}
    levels = {unit: numbered(table.units)}
    if table.times is not None and 2 * (periods := numbered(table.times)).max() < len(table):
        levels[table.time or "period"] = periods  # times that rows don't share are a covariate
    for name, codes in levels.items():
        if name in drawn or (unsure and all(moves_within(cause, codes) for cause in causes)):
            factors[name], unsure = codes, unsure or with_periods
    coded = all(isinstance(cause, Categorical) for cause in causes) and not with_periods
    few = len(table) >= _AMPLE_ROWS * (levels[unit].max() + 1)
    is_covariate = coded and few and list(factors) == [table.unit] and table.unit in drawn
    is_covariate = is_covariate and all(varies_within(cause, levels[unit]) for cause in causes)
    return factors if unit in factors and not is_covariate else {}


def panel_of(term: TermRows, *, with_periods: bool = False) -> Panel | None:
    """The factors and covariates, if the graph makes the unit a confounder or can't rule that out.

    A learned graph has no node for the unit or the period, and nor has an experiment's.
    """
    sample, estimand, table = term.sample, term.estimand, term.sample.table
    if table.units is None or table.unit in term.question.query.variables or not estimand.causes:
        return None
    if (found := adjustment_set(term, estimand)) is None:
        return None
    drawn, unsure = term.graph.names(found), sample.offered is not None or bool(sample.factors)
    causes = [sample.columns[node] for node in members(estimand.causes)]
    work = partial(absorbed, table, causes, drawn, unsure, with_periods=with_periods)
    if not (factors := sample.remembered((*causes, *drawn, with_periods), work)):
        return None
    found &= ~term.graph.node_set([name for name in factors if name in drawn])
    covariates = with_offered(term, found)
    term.offered = [column for column in term.offered if column.name not in factors]
    return Panel(factors, covariates)


def adoptions(table: Table, column: Column) -> tuple[int, Clusters] | None:
    """If units take up a state one after another and keep it: that state, and for each row the
    period in which its unit did. A unit that never does gets the one after the last."""
    if table.units is None or table.times is None:
        return None
    if not isinstance(column, Categorical) or len(column.states) != 2:
        return None
    units, periods = numbered(table.units), numbered(table.times)
    for state in (1, 0):
        adopted = np.full(units.max() + 1, periods.max() + 1)
        np.minimum.at(adopted, units[column.codes == state], periods[column.codes == state])
        starts, others = adopted[units], column.codes == 1 - state
        if (periods < starts)[others].all() and (starts[others] <= periods.max()).any():
            return state, starts
    return None


def estimator(term: TermRows) -> TermEstimator | None:
    """The estimator, unless it would compare a roll-out's adopters with earlier ones."""
    causes, sample = term.estimand.causes, term.sample
    if sample.factors or (panel := panel_of(term)) is None:
        return None
    if causes.bit_count() == 1 and adoptions(sample.table, sample.columns[first(causes)]):
        return None
    return partial(_mean, term, panel)


def comparison(terms: Sequence[TermRows], at: Ranging) -> Callable[[], Comparison] | None:
    """A way to the rows behind a contrast of two doses or the only two states, within units.

    The propensities of two states are given the unit's own level too.
    """
    term = max(terms, key=lambda one: one.estimand.causes)
    states = sum(len(term.sample.states.get(node, ())) for node in members(term.estimand.causes))
    if states > 2 or (panel := panel_of(term)) is None:
        return None
    if (plain := back_door.comparison(terms, at, panel.covariates)) is None:
        return None

    def within() -> Comparison:
        rows = plain()
        factors = [codes[rows.places] for codes in panel.factors.values()]
        effects, adjustment = _given_levels(rows.adjustment.layout, factors)
        return rows._replace(
            adjustment=adjustment if rows.arms else rows.adjustment, net=effects.net
        )

    return within


def _mean(term: TermRows, panel: Panel, at: Ranging) -> Mean:
    estimand, names = term.estimand, " and ".join(panel.factors)
    rows, masses = term.weighed_rows(estimand.outcomes, panel.covariates, at)
    arm, held = (
        term.matching(estimand.causes, at)[rows],
        term.doses(estimand.causes | estimand.given),
    )
    if not arm.any():
        return term.unknown(1.0)
    if term.has_one_cluster(rows, arm):
        return term.too_few(ONE_CLUSTER)
    layout, outcome = term.adjustment(panel.covariates, rows, masses).layout, term.outcome(at)[rows]
    factors = [codes if rows.all() else codes[rows] for codes in panel.factors.values()]
    fit = term.sample.remembered(
        (layout, *panel.factors, hash(outcome.tobytes())), lambda: _fitted(layout, factors, outcome)
    )
    if not is_surrounded(layout.offsets(held)[arm]) or not (target := term.target(rows)).any():
        return term.unknown(1.0)
    moves = design(layout.set_to(arm, held), fit.terms)
    moves -= design(layout.values, fit.terms)
    predicted = outcome + moves @ fit.line.coefficients
    shares = masses * target / (masses @ target)
    if layout.conditions:
        shares = layout.shares(predicted, target, held)[0]
    if not is_estimable(fit.line, direction := shares @ moves):
        cause = term.listed(estimand.causes)
        term.notes.append(f"{cause} doesn't vary once {names} and the covariates are held fixed")
        return term.unknown()
    errors = fit.errors
    if not term.part.unbounded:
        errors = with_rare_rows(errors, layout.arms, np.ptp(term.limits) ** 2)
    value, leaning = float(shares @ predicted), fit.line.row_weights(direction)
    influence = shares * (predicted - value)
    if layout.arm_terms and layout.others and not held:
        effects, adjustment = term.sample.remembered(
            (layout, *panel.factors), lambda: _given_levels(layout, factors)
        )
        ratios = adjustment.weights(arm, target)
        ratios = ratios - masses * effects.solved(ratios)
        value += float(ratios @ fit.line.residuals)
        leaning += ratios - fit.line.row_weights(ratios @ fit.line.matrix)
    _remark(term, fit, panel.described(term, layout))
    optional = (column.name for column in layout.optional)
    term.covariates = [*panel.factors, *term.graph.names(panel.covariates), *optional]
    return Mean.exact(value, influence + leaning * errors).spread_over(rows)


def _given_levels(
    layout: AdjustmentDesign, factors: list[Clusters]
) -> tuple[FixedEffects, Adjustment]:
    """For propensities, in which a unit's own level of each treatment stands in for the unit."""
    effects, columns = FixedEffects(factors, layout.masses), [*layout.covariates]
    inputs = [layout.values[:, place] for place in layout.others]
    for one in layout.arm_terms:
        levels = np.zeros(len(layout.rows))
        levels[layout.rows] = effects.intercepts(inputs, layout.values[:, one.input]).round(9)
        columns += [Continuous("the unit's level", levels)] * bool(levels.any())
    learners = Learners(AskSettings(), 0, trees=False, randomised=False)
    return effects, Adjustment(replace(layout, covariates=columns), learners)


def _remark(term: TermRows, fit: _FixedEffectsFit, described: str) -> None:
    cause = term.listed(term.estimand.causes)
    term.notes.append(f"by regression with {described}")
    term.assumptions.append("the regression of the outcome is right")
    if fit.reweighted:
        term.notes.append("each unit counts by its rows, and not by how much its cause varies")
    if fit.unchanged > FEW_UNITS:
        term.assumptions.append(
            f"the effect is the same in the {fit.unchanged:.0%} of rows whose unit never changes "
            + cause
        )


def _fitted(layout: AdjustmentDesign, factors: list[Clusters], outcome: Floats) -> _FixedEffectsFit:
    """The terms that predict a cause are kept too, as in double selection."""
    inputs, values, masses, units = layout.inputs, layout.values, layout.masses, factors[0]
    effects, terms = FixedEffects(factors, masses), inputs.linear() + layout.arm_terms
    causes = [*layout.places(list(layout.doses[0])), *(one.input for one in layout.arm_terms)]
    terms += [
        BasisTerm("power", cause, 1, times=condition)
        for cause in causes
        for condition in inputs.linear(layout.places(layout.conditions))
    ]
    for place in causes if layout.others else ():
        others, splines = inputs.linear(layout.others), inputs.splines(layout.others)
        found = effects.selected(values, others, splines, values[:, place])[0]
        terms += [one for one in found if one not in terms]
    terms, line = effects.selected(values, terms, inputs.splines(smooth=layout.held), outcome)
    by_unit = FixedEffects([units], masses) if factors[1:] else effects
    within = [by_unit.net(values[:, place]) for place in causes]
    sizes, squares = (np.bincount(units, w) for w in (masses, masses * sum(x * x for x in within)))
    changing: Mask = squares > LEAST_UNEXPLAINED**2 * sizes * squares.sum() / sizes.sum()
    unchanged = float(np.average(~changing, weights=sizes))
    plain = _FixedEffectsFit(terms, line, held_out(line, masses, layout.clusters), unchanged)
    if len(causes) != 1 or changing.sum() < FEW_CLUSTERS or layout.clusters is None:
        return plain
    # Hausman's test, by how far the units' own slopes would move the mean if each had its share.
    evens = sizes / np.where(changing, squares, np.inf)
    shifts, pulls = evens / sizes[changing].sum() - 1 / squares.sum(), masses * within[0]
    gap = shifts @ np.bincount(units, pulls * line.residuals)
    margin = upper_margin(
        -np.sign(gap) * shifts * np.bincount(units, pulls * plain.errors), REFUTING
    )
    if not layout.arm_terms and abs(gap) <= margin + 1e-9 * float(line.target.std()):
        return plain
    # Units that never change have no say in the effect, but they steady the covariates' slopes.
    weights = masses * np.where(changing, evens, evens[changing].min())[units]
    even = FixedEffects(factors, weights).fitted(values, terms, outcome)
    return _FixedEffectsFit(terms, even, held_out(even, weights, layout.clusters), unchanged, True)
