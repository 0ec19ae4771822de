"""A designed experiment's response surface (Box and Wilson 1951).

The outcome is regressed on orthogonal polynomials in each factor, and on their products as far as
the runs allow. A factor that the query leaves out is averaged over the runs. Between the levels of
a number, each polynomial is continued by a cubic spline.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.back_door import with_offered
from docause.estimation.clusters import held_out
from docause.estimation.double_selection import selected_covariates
from docause.estimation.influence import Mean
from docause.estimation.positivity import FEWEST_VALUES, Mask
from docause.estimation.term_rows import ONE_CLUSTER, Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import NodeSet, members
from docause.stats.intervals import by_cluster
from docause.stats.regression.bases import Inputs
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Categorical, Column

_RUNS_FOR_EACH_TERM = 3
"""Terms that the question doesn't need are fitted up to this, which leaves most runs for noise."""

_MOST_TERMS, _MOST_FACTORS_IN_A_TERM = 150, 3

Effect = tuple[tuple[int, int], ...]
"""A product of contrasts, each a factor and the contrast's place."""


class _DesignFactor:
    """One factor's contrasts: polynomials for a number, and any that span its states otherwise."""

    def __init__(self, column: Column, rows: Mask) -> None:
        self.graded = not isinstance(column, Categorical)
        own = column.cells[rows]
        self.levels = self.knots = np.unique(own).astype(np.float64)
        if self.graded and len(self.levels) > FEWEST_VALUES:
            self.knots = np.quantile(self.levels, np.linspace(0, 1, FEWEST_VALUES))
        count = len(self.knots)
        spread = (self.knots - self.knots.mean()) / (np.ptp(self.knots) or 1)
        spanning = np.vander(spread, increasing=True) if self.graded else np.tri(count)
        self.contrasts = np.linalg.qr(spanning)[0][:, 1:] * np.sqrt(count)
        self.degrees = list(range(1, count)) if self.graded else [1] * (count - 1)
        self.in_runs = self.at(own.astype(np.float64))

    def at(self, values: Floats | Sequence[float]) -> Floats:
        """[value, contrast]."""
        if np.isin(values, self.knots).all():
            return np.asarray(self.contrasts[np.searchsorted(self.knots, values)])
        from scipy.interpolate import CubicSpline

        ends = self.knots[[0, -1]]
        spline = CubicSpline(np.interp(self.knots, ends, [0, 1]), self.contrasts)
        return np.asarray(spline(np.interp(values, ends, [0, 1])))

    def straight(self, value: float) -> Floats:
        """The contrasts if straight lines join the levels, which the runs allow as well."""
        if len(self.levels) > len(self.knots):
            return self.at([value])
        return np.array([[np.interp(value, self.knots, own) for own in self.contrasts.T]])


class _Surface(NamedTuple):
    factors: dict[int, _DesignFactor]
    effects: list[Effect]
    covariates: Floats
    left_out: bool
    """Whether some interaction or higher degree is not among the effects."""

    def matrix(self, settings: dict[int, Floats]) -> Floats:
        """A row for each run, with these factors' contrasts in place of their own."""
        contrasts = {node: factor.in_runs for node, factor in self.factors.items()} | settings
        ones = np.ones(len(self.covariates))
        columns = (_column(effect, contrasts, ones) for effect in self.effects)
        return np.column_stack([*columns, self.covariates])


def estimator(term: TermRows) -> TermEstimator | None:
    """The estimator, for the rows of an experiment with several factors or with a few doses."""
    estimand, sample = term.estimand, term.sample
    held = estimand.causes | estimand.given & sample.factors
    if not held or held & ~sample.factors or estimand.given & sample.continuous & ~held:
        return None
    if sample.factors.bit_count() == 1 and sample.settings.estimator is None:
        column = sample.columns[next(members(held))]
        levels = len(np.unique(np.asarray(column)))  # doses that don't recur are no levels
        most = np.clip(len(column) / 2, FEWEST_VALUES, FEWEST_VALUES**2)
        if isinstance(column, Categorical) or levels > most:
            return None
    with_offered(term, 0)
    return partial(_mean, term, held)


def _mean(term: TermRows, held: NodeSet, at: Ranging) -> Mean:
    sample, estimand = term.sample, term.estimand
    runs = sample.complete(sample.factors) & term.matching(estimand.given & ~held, at)
    rows, masses = term.missingness.weighed(estimand.outcomes | sample.factors, runs)
    if rows.sum() < 3:
        return term.too_few("too few runs record the outcome")
    term.used |= rows
    surface = sample.remembered(
        (held, estimand, rows.tobytes()), partial(_surface, term, held, rows)
    )
    values = {node: float(term.value(node, at) or 0) for node in members(held)}
    between = [node for node, value in values.items() if value not in surface.factors[node].levels]
    for factor, value in ((surface.factors[node], values[node]) for node in between):
        if not factor.graded or not factor.levels[0] < value < factor.levels[-1]:
            return term.unknown(1.0)
        if len(factor.levels) == 2:
            term.notes.append("two levels can't show a curve between them; add runs at a third")
            return term.unknown()
    outcome, shares = term.outcome(at)[rows], masses / masses.sum()
    line = WeightedLeastSquares(surface.matrix({}), outcome, masses)
    settings = {node: surface.factors[node].at([value]) for node, value in values.items()}
    weights = line.row_weights(asked := shares @ surface.matrix(settings))
    if not np.allclose(weights @ line.matrix, asked, atol=1e-6):
        term.notes.append("the design aliases this effect with another, so no run tells them apart")
        return term.unknown()
    if (freedom := len(outcome) - line.matrix.shape[1]) < 1:
        return term.too_few("the design leaves no run to show the noise; repeat a few runs")
    _remark(term, surface, held, between)
    # HC2 residuals, and two more runs with a rare state, as in Agresti and Coull's interval.
    rare = 0 if term.part.unbounded else 2 * np.ptp(term.limits) ** 2 * (weights @ weights)
    errors = np.copysign(
        np.sqrt(np.abs(line.residuals * line.loo_residuals) + rare), line.residuals
    )
    if (clusters := sample.clusters_in(rows)) is not None:
        own = held_out(line, masses, clusters)
        parts = weights * own
        if np.linalg.norm(by_cluster(parts, clusters)) < 1e-4 * np.linalg.norm(parts):
            return term.too_few(ONE_CLUSTER)
        errors = np.copysign(np.hypot(own, np.sqrt(rare)), own)
    rival = settings | {node: surface.factors[node].straight(values[node]) for node in between}
    moved = float((shares @ surface.matrix(rival) - asked) @ line.coefficients)
    mean = Mean.exact(float(weights @ outcome), weights * errors)
    return mean._replace(extrapolation=abs(moved), freedom=freedom).spread_over(rows)


def _remark(term: TermRows, surface: _Surface, held: NodeSet, between: Sequence[int]) -> None:
    if others := term.listed(term.sample.factors & ~held):
        term.assumptions.append(f"averaged over the design's settings of {others}")
    if surface.left_out:
        term.assumptions.append("the interactions and curves that the runs can't carry are slight")
    for node in between:
        name = term.graph.nodes[node]
        term.assumptions.append(f"the outcome is smooth between the levels of {name}")


def _surface(term: TermRows, held: NodeSet, rows: Mask) -> _Surface:
    """The effects by the hierarchy principle: those of lower degree first. No outcome chooses."""
    columns, runs = term.sample.columns, int(rows.sum())
    factors = {node: _DesignFactor(columns[node], rows) for node in members(term.sample.factors)}
    contrasts, ones = {node: factor.in_runs for node, factor in factors.items()}, np.ones(runs)
    room = min(runs // _RUNS_FOR_EACH_TERM, _MOST_TERMS)

    def ranked(effect: Effect) -> tuple[bool, int, bool]:
        degrees = [factors[node].degrees[place] for node, place in effect]
        asked = all(held >> node & 1 for node, _ in effect)
        needed = sum(degrees) <= 1 or (asked and len(effect) <= 2 and max(degrees) == 1)
        return not needed, sum(degrees) - asked, not asked

    effects, basis, left_out = list[Effect](), np.zeros((runs, 0)), False
    for effect in sorted(islice(_effects(factors), 100 * _MOST_TERMS), key=ranked):
        spare, degree, apart = ranked(effect)
        if spare and basis.shape[1] >= (runs - 2 if (degree, apart) == (1, False) else room):
            left_out = True
            continue
        column = _column(effect, contrasts, ones)
        fresh = column - basis @ (column @ basis)
        if new := fresh @ fresh > 1e-9 * runs:
            basis = np.column_stack([basis, fresh / np.linalg.norm(fresh)])
        effects += [effect] * bool(new or not spare)
        left_out |= spare and not new
    chosen = term.offered
    if chosen and runs - len(effects) > _RUNS_FOR_EACH_TERM * len(chosen):
        outcomes = [columns[node] for node in members(term.estimand.outcomes)]
        chosen = selected_covariates(chosen, [], [], outcomes, rows, randomised=True)
        names = ", ".join(dict.fromkeys(one.name for one in chosen))
        term.notes += [f"sharpened by {names}"] * bool(names)
        return _Surface(factors, effects, Inputs.of(chosen, rows).values, left_out)
    return _Surface(factors, effects, np.zeros((runs, 0)), left_out)


def _effects(factors: dict[int, _DesignFactor]) -> Iterator[Effect]:
    for size in range(_MOST_FACTORS_IN_A_TERM + 1):
        for nodes in combinations(factors, size):
            for places in product(*(range(len(factors[node].degrees)) for node in nodes)):
                yield tuple(zip(nodes, places, strict=True))


def _column(effect: Effect, contrasts: dict[int, Floats], ones: Floats) -> Floats:
    for node, place in effect:
        ones = ones * contrasts[node][:, place]
    return ones
