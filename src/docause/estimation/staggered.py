"""A staggered roll-out's effect on the treated, by imputation (Borusyak, Jaravel and Spiess 2024).

The untreated rows alone fit the intercepts of units and periods, which then say what each treated
row would have been. Effects may differ in any way between units and over time.
"""

from copy import copy
from functools import cached_property, partial

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.absorbing import FixedEffects, is_estimable
from docause.estimation.adjustment_design import AdjustmentDesign
from docause.estimation.answer import numbers_text
from docause.estimation.clusters import count_of, held_out, numbered
from docause.estimation.diagnostics import EventStudy, Period
from docause.estimation.fixed_effects import REFUTING, Panel, adoptions, panel_of
from docause.estimation.influence import Mean, with_rare_rows
from docause.estimation.positivity import Mask
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import first, reach
from docause.identification.estimand import Estimand
from docause.identification.query import Mention
from docause.stats.intervals import Clusters
from docause.stats.regression.bases import BasisTerm
from docause.stats.regression.least_squares import WeightedLeastSquares

_MOST_LEADS = 5
"""A test of more periods before adoption has less power against a drift."""

_MOST_PERIODS_AFTER = 30

_FEWEST_IN_A_CELL = 3
"""The rows of one cohort in one period that can show their own mean effect."""


def estimator(term: TermRows) -> TermEstimator | None:
    """The estimator, if units adopt the one cause and keep it, and the unit is a confounder."""
    query, graph, outcomes = term.question.query, term.graph, term.part.estimand.outcomes
    names = {tuple(mention.variable for mention in one.do) for one in query.terms}
    if term.sample.table.times is None or len(names) > 1 or len(name := names.pop()) != 1:
        return None
    cause, inner = graph.node_set(name), copy(term)
    if not cause & reach(outcomes, term.arrows.parents) or cause & term.source.unmeasured:
        return None
    if (adopted := adoptions(term.sample.table, term.sample.columns[first(cause)])) is None:
        return None
    inner.estimand = Estimand(outcomes, cause, term.part.estimand.given & ~cause)
    if inner.estimand.given & term.sample.continuous:
        return None
    if (panel := panel_of(inner, with_periods=True)) is None:
        return None
    return partial(_mean, term, inner, panel, *adopted)


def _mean(
    term: TermRows, inner: TermRows, panel: Panel, state: int, starts: Clusters, at: Ranging
) -> Mean:
    """`inner` is the term with its cause set, even where that changes nothing."""
    cause, sample = first(inner.estimand.causes), term.sample
    column = sample.categorical[cause]
    treated = Mention(column.name, column.states[state])
    if term.part.fixed.get(cause + len(term.graph.nodes), state) != state:
        term.notes.append(f"a roll-out shows the effect only on the treated: ask among {treated}")
        return term.unknown()
    rows, masses = inner.weighed_rows(inner.estimand.outcomes, panel.covariates, at)
    on, outcome = column.codes[rows] == state, term.outcome(at)[rows]
    factors = [codes[rows] for codes in panel.factors.values()]
    target = on & np.all([np.bincount(own, ~on)[own] > 0 for own in factors], axis=0)
    if not target.any():
        term.notes.append("no treated row has untreated rows both of its unit and of its period")
        return term.unknown()
    if min(count_of(factors[0][own]) for own in (target, ~on)) < 2:
        return term.too_few("a single treated or untreated unit can't show how units differ")
    assert sample.table.times is not None
    layout, periods = inner.adjustment(panel.covariates, rows, masses).layout, sample.table.times
    timing = numbered(periods)[rows], starts[rows], int(numbered(periods).max())
    rare = 0.0 if term.part.unbounded else float(np.ptp(term.limits) ** 2)
    work = partial(_Imputation, layout, factors, outcome, on, timing, rare)
    fit = sample.remembered((layout, state, hash(outcome.tobytes())), work)
    if (means := fit.means(target)) is None:
        term.notes.append("the untreated rows don't connect the treated rows' units and periods")
        return term.unknown()
    term.treated, confidence = treated, term.question.confidence
    term.diagnostics = EventStudy(partial(fit.event_study, target, confidence, term.unit))
    term.notes.append(
        f"{column.name} is rolled out, so this is for the treated rows, with their other outcomes "
        f"imputed from the untreated rows by {panel.described(term, layout)}"
    )
    if lost := int((on & ~target).sum()):
        term.notes.append(f"{lost:,} treated rows have no untreated row of their unit or period")
    if not sample.factors and not _trends_hold(term, fit, means):  # a trial's hold by design
        term.failure = "hidden cause"
        return term.unknown()
    return means[term.value(cause, at) == state].spread_over(rows)


def _trends_hold(term: TermRows, fit: "_Imputation", means: tuple[Mean, Mean]) -> bool:
    """Whether no period before adoption shows an effect, with Bonferroni's allowance."""
    assumed = "untreated, the units would have moved in parallel, and none acted ahead of adoption"
    if not (leads := fit.leads):
        term.assumptions.append(f"{assumed}; too few periods come before it to check that")
        return True
    for period, lead in leads.items():
        value, *_, low, high = lead.numbers(1 - (1 - REFUTING) / len(leads))
        if not low - fit.rounding <= 0 <= high + fit.rounding:
            gap, effect = (
                numbers_text([number * term.unit])[0]
                for number in (value, means[1].values[0] - means[0].values[0])
            )
            term.notes.append(
                f"the earlier trends are not parallel: {-period} period{'s' * (period < -1)} "
                f"before adoption the outcome is already off by {gap}, so the difference of "
                f"{effect} after it need not be an effect; plot('event-study') shows them"
            )
            return False
    term.assumptions.append(assumed)
    checked = f"{len(leads)} periods" if len(leads) > 1 else "period"
    term.notes.append(f"the {checked} before adoption showed no departure from parallel trends")
    return True


class _Imputation:
    """The fit to the untreated rows. Its residuals in the treated rows are their effects."""

    def __init__(
        self,
        layout: AdjustmentDesign,
        factors: list[Clusters],
        outcome: Floats,
        on: Mask,
        timing: tuple[Clusters, Clusters, int],
        rare: float,
    ) -> None:
        """`timing` has each row's period, that of its unit's adoption, and the last one."""
        self.layout, self.factors, self.outcome, self.on = layout, factors, outcome, on
        self.periods, self.starts, self.last = timing
        self.rare, self.rounding = rare, 1e-9 * float(outcome.std())
        self.effects, inputs = FixedEffects(factors, layout.masses * ~on), layout.inputs
        self.terms, self.line = self.effects.selected(
            inputs.values, inputs.linear(), inputs.splines(), outcome
        )
        self.errors = self._errors(self.line)

    def means(self, target: Mask) -> tuple[Mean, Mean] | None:
        """The mean of these treated rows had they been untreated, and as they are."""
        shares = self.layout.masses * target / (self.layout.masses @ target)
        leaning = self.effects.weights * self.effects.solved(shares)
        direction = shares @ self.line.matrix
        if not is_estimable(self.line, direction) or not all(
            np.allclose(np.bincount(own, leaning - shares), 0, atol=1e-7) for own in self.factors
        ):
            return None
        leaning += self.line.row_weights(direction)
        imputed, cells = self.outcome - self.line.residuals, self._cells(target)
        without, seen = (self._departures(own, target, cells) for own in (imputed, self.outcome))
        seen[target] = with_rare_rows(seen[target], np.zeros(target.sum(), np.intp), self.rare)
        return (
            Mean.exact(float(shares @ imputed), shares * without + leaning * self.errors),
            Mean.exact(float(shares @ self.outcome), shares * seen),
        )

    @cached_property
    def leads(self) -> dict[int, Mean]:
        """For the last periods before adoption, the outcome against that in the earlier ones."""
        ahead = np.where((self.starts <= self.last) & ~self.on, self.starts - self.periods, 0)
        count, values = min(int(ahead.max()) // 2, _MOST_LEADS), self.layout.inputs.values
        values = np.asfortranarray(np.column_stack([values, ahead]))
        own = [BasisTerm("at", values.shape[1] - 1, lead) for lead in range(count, 0, -1)]
        line, found = self.effects.fitted(values, self.terms + own, self.outcome), {}
        errors, directions = self._errors(line), np.eye(line.matrix.shape[1])[1 + len(self.terms) :]
        for lead, direction in zip(range(count, 0, -1), directions, strict=True):
            if is_estimable(line, direction) and count_of(self.factors[0][ahead == lead]) > 1:
                influence = line.row_weights(direction) * errors
                mean = Mean.exact(direction @ line.coefficients, influence)
                found[-lead] = mean.by_cluster(self.layout.clusters)
        return found

    def event_study(self, target: Mask, confidence: float, unit: float) -> list[Period]:
        """The leads, then the effect in each period since adoption that several units reach."""
        found, since = dict(self.leads), self.periods - self.starts
        for period in range(min(int(since[target].max()) + 1, _MOST_PERIODS_AFTER)):
            own = target & (since == period)
            if count_of(self.factors[0][own]) > 1 and (means := self.means(own)):
                found[period] = means[1].plus(means[0], -1).by_cluster(self.layout.clusters)
        numbers = {period: mean.numbers(confidence) for period, mean in found.items()}
        return [(at, own[0] * unit, own[3] * unit, own[4] * unit) for at, own in numbers.items()]

    def _errors(self, line: WeightedLeastSquares) -> Floats:
        """Held-out residuals. A period's intercept has followed its few untreated rows too."""
        weights = self.effects.weights
        errors = held_out(line, weights, self.layout.clusters) * ~self.on
        for periods in self.factors[1:]:
            others = 1 - weights / np.maximum(np.bincount(periods, weights), 1e-300)[periods]
            typical = errors[~self.on].std()
            errors = np.where(others > 1e-9, errors / np.maximum(others, 1e-9), typical)
        return errors

    def _cells(self, target: Mask) -> Clusters:
        """Each target row's cohort and period, with the thin cells joined."""
        cells = numbered(self.starts[target] * (self.last + 1) + self.periods[target])
        thin = np.bincount(cells)[cells] < _FEWEST_IN_A_CELL
        if 0 < count_of(self.factors[0][target][thin]) < _FEWEST_IN_A_CELL:
            return np.zeros_like(cells)
        return numbered(np.where(thin, 0, cells + 1))

    def _departures(self, values: Floats, target: Mask, cells: Clusters) -> Floats:
        """Each target row's value less the mean of the other units in its cell (their 4.3)."""
        masses, found = self.layout.masses[target], np.zeros(len(values))
        own = numbered(self.factors[0][target] * (cells.max() + 1) + cells)
        totals, sizes = (
            np.bincount(cells, one)[cells] - np.bincount(own, one)[own]
            for one in (masses * values[target], masses)
        )
        found[target] = values[target] - totals / np.maximum(sizes, 1e-9 * masses)
        return found
