"""A mean under an intervention by AIPW (Robins, Rotnitzky and Zhao 1994), which is doubly robust.

One regression of the outcome serves all arms, and each arm's residuals, weighted by the inverse of
the propensity, correct it. At a dose, the rows nearby are the arm. The estimate is linear in the
outcomes, so each row's influence is its weight times its residual from the fit to the other rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.cross_fitting import CrossFit, boosted_trees
from docause.estimation.influence import Mean, with_rare_rows
from docause.estimation.positivity import (
    FEW_UNITS,
    FEWEST_VALUES,
    LEAST_UNEXPLAINED,
    has_counterpart,
    is_surrounded,
    truncated,
)
from docause.estimation.propensity import propensities
from docause.estimation.settings import AskSettings
from docause.stats.regression.bases import BasisTerm, Inputs, Mask, design, taken
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Categorical, Column, Continuous

Held = Mapping[str, float]
"""The value of each of some continuous columns."""

_ROWS_FOR_EACH_INPUT = 30
"""With so many, a term of its own for each state costs next to no precision."""

_ENOUGH_TIES = 50


_FEWEST_ROWS_FOR_TREES = 1000
"""With fewer, a held-out fifth can't show that trees help."""


@dataclass
class Learners:
    """The caller's models, and whether boosted trees may join ours."""

    settings: AskSettings
    seed: int
    trees: bool
    randomised: bool
    """Whether the propensities are known to be the same in every row."""
    used: dict[str, None] = field(default_factory=dict)
    """The names of those that were cross-fitted."""


class _OutcomeFit(NamedTuple):
    terms: list[BasisTerm]
    line: WeightedLeastSquares
    bent: bool
    """Whether the rows refute the base terms."""
    rival: tuple[list[BasisTerm], Floats] | None
    """The terms and weights of a plainer regression, which is more precise if it is right."""
    chosen: list[BasisTerm]
    """The terms that selection added."""
    offset: Callable[[Floats], Floats] | None = None
    """A cross-fitted model. The line is fitted to what it leaves."""


@dataclass(eq=False)
class Adjustment:
    """Some rows, ready to say what their outcome would be had they all been like those of an arm.

    Each fit is made once, and serves every term of a query.
    """

    covariates: Sequence[Column]
    """The continuous causes and conditions among them."""
    optional: Sequence[Column]
    """Further covariates, whose lack of overlap is no reason to give up."""
    rows: Mask
    arms: NDArray[np.intp]
    """For each of the rows, its combination of the categorical causes, numbered from 0."""
    masses: Floats
    """How many units each row stands for."""
    doses: Sequence[Held]
    """Each setting of the continuous causes that will be asked about."""
    conditions: Sequence[str]
    learners: Learners
    _fits: dict[bytes, _OutcomeFit] = field(default_factory=dict)
    _propensities: dict[tuple[bytes, bytes], Floats] = field(default_factory=dict)

    def mean(
        self,
        outcome: Floats,
        arm: Mask,
        target: Mask,
        held: Held,
        extremes: tuple[float, float],
        *,
        counted: bool,
    ) -> tuple[Mean, Floats]:
        """The mean in the target rows, and how much each row's outcome counts in it.

        In a `counted` outcome, a rare state may not have turned up.
        """
        if not target.any() or not self._reaches(arm, held):
            return Mean.unknown(extremes, len(outcome), 1.0), np.zeros(len(outcome))
        fit, values = self._fit(outcome, counted), self._set_to(arm, held)
        line, matrix = fit.line, design(values, fit.terms)
        ratios = self.weights(arm, target) if not held else np.zeros(len(arm))
        if held and fit.bent and not self.extrapolates:
            ratios = self._local_weights(arm, target, held)
        if self.learners.settings.estimator == "regression":
            ratios = np.zeros(len(arm))
        errors = line.loo_residuals - (ratios > 0) * (ratios @ line.residuals)
        rare = np.ptp(extremes) ** 2 if counted else _rare_square(outcome)
        errors = with_rare_rows(errors, self.arms, rare)
        predicted = matrix @ line.coefficients + (fit.offset(values) if fit.offset else 0)
        shares, smoother = self._shares(predicted, target, held)

        def side(used: Floats, own: Floats) -> tuple[float, Floats, Floats]:
            correction = ratios * used.sum()
            leaning = correction + line.row_weights(used @ matrix - correction @ line.matrix)
            influence = leaning * errors
            spread = WeightedLeastSquares(smoother, own[target], self.masses[target]).loo_residuals
            influence[target] += shares[target] * spread
            return shares @ own + correction @ line.residuals, influence, leaning

        value, influence, weights = side(shares, predicted)
        mean, covered = Mean.exact(value, influence), self._covered(arm, target, self.chances)
        uncovered = float(1 - covered[target].mean())
        if self.optional and uncovered > FEW_UNITS:
            covered = self._covered(arm, target, self._chances_without_optional)
        if 1 - covered[target].mean() > FEW_UNITS:
            ends = [side(shares * covered, np.where(covered, predicted, end)) for end in extremes]
            mean.values[1:], mean.influence[1:] = sorted(e[0] for e in ends), [e[1] for e in ends]
        else:
            doubt = min(uncovered, FEW_UNITS) * float(outcome[arm].std())
            mean = mean._replace(extrapolation=doubt)
        if fit.rival is not None:
            moved = float(shares @ (design(values, fit.rival[0]) @ fit.rival[1] - predicted))
            mean = mean._replace(to_plain=moved)
        return mean._replace(uncovered=uncovered), weights

    def regression(
        self, outcome: Floats, arm: Mask, held: Held
    ) -> tuple[WeightedLeastSquares, Floats] | None:
        """The outcome's regression, and its design with every row put in the arm, if it reaches."""
        if not self._reaches(arm, held):
            return None
        fit = self._regressed(outcome, counted=False)
        return fit.line, design(self._set_to(arm, held), fit.terms)

    def is_linear(self, outcome: Floats) -> bool:
        """Whether the outcome's regression needs no spline and no interaction."""
        return self._base is None or not self._fit(outcome, counted=False).chosen

    def named_inputs(self) -> Iterator[tuple[str, str, Floats]]:
        """Each number, and each state but the first, with its column's name and its own."""
        for column in (*self.covariates, *self.optional):
            if isinstance(column, Categorical):
                codes = column.codes[self.rows]
                for code in np.flatnonzero(np.bincount(codes))[1:]:
                    state = column.states[code] or "other"
                    yield column.name, f"{column.name}={state}", 1.0 * (codes == code)
            elif column.name not in self.doses[0]:
                yield column.name, column.name, column.values[self.rows]

    def chances(self, arm: Mask, rows: Mask | None = None) -> Floats:
        """Each row's propensity: its chance of being in the arm, among these rows or all."""
        rows = np.ones(len(arm), bool) if rows is None else rows
        turned = not arm[rows.argmax()]
        side = rows & (arm ^ turned)
        if (key := (rows.tobytes(), side.tobytes())) not in self._propensities:
            self._propensities[key] = chances = np.full(len(rows), np.nan)
            model, inside = self.learners.settings.classifier, side[rows]
            among = [] if self.learners.randomised else self._others
            if model is None or not among or min(inside.sum(), (~inside).sum()) < 2:
                chances[rows] = propensities(self.inputs, among, rows, side, self.masses)
            else:
                values = self.inputs.values[rows][:, self._others]
                chances[rows] = self._cross_fitted(model, values, inside, self.masses[rows])(values)
        return 1 - self._propensities[key] if turned else self._propensities[key]

    def weights(self, arm: Mask, target: Mask) -> Floats:
        """The weights that make the arm's rows like the target's. They add up to 1."""
        if not arm[target].all() and not target[arm].any():  # the effect on the treated
            chances = self.chances(arm, arm | target)
            return self._normalised(arm, (1 - chances) / truncated(chances, arm))
        if (arm == target).all():
            return self._normalised(arm, np.ones(len(arm)))
        return self._normalised(arm & target, 1 / truncated(self.chances(arm), arm))

    @cached_property
    def inputs(self) -> Inputs:
        """The covariates as numbers."""
        return self._inputs([*self.covariates, *self.optional])

    @cached_property
    def extrapolates(self) -> bool:
        """Whether many units' covariates rule out a dose, so that no weights can stand for them."""
        return any(
            np.mean((line.residuals.min() - 1e-9 <= away) & (away <= line.residuals.max() + 1e-9))
            < 1 - FEW_UNITS
            for name, (_, line) in self._dose_models.items()
            for setting in self.doses
            for away in [self.inputs.standard(name, setting[name]) - line.target + line.residuals]
        )

    def _reaches(self, arm: Mask, held: Held) -> bool:
        return arm.sum() >= 2 and is_surrounded(self._offsets(held)[arm]) and self._base is not None

    def _cross_fitted(
        self, model: object, values: Floats, target: NDArray[Any], masses: Floats
    ) -> CrossFit:
        self.learners.used[type(model).__name__] = None
        return CrossFit(model, values, target, masses, self.learners.seed)

    def _inputs(self, columns: Sequence[Column]) -> Inputs:
        return Inputs.of([_graded(column, self.rows) for column in columns], self.rows)

    @cached_property
    def _sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.arms)

    @cached_property
    def _values(self) -> Floats:
        """The inputs, then an indicator for each arm but the first."""
        indicators = np.equal.outer(self.arms, range(1, len(self._sizes)))
        return np.asfortranarray(np.hstack([self.inputs.values, indicators]))

    @cached_property
    def _arm_terms(self) -> list[BasisTerm]:
        places = range(self.inputs.values.shape[1], self._values.shape[1])
        return [BasisTerm("power", place, 1) for place in places]

    @cached_property
    def _level_terms(self) -> list[BasisTerm]:
        """An indicator for each value of a covariate that has few, such as the hour of the day."""
        places = (i for i in range(len(self.inputs.names)) if i not in self._held)
        levels = {place: np.unique(self._values[:, place]) for place in places}
        most = len(self.arms) ** 0.5 / 3
        few = [place for place, own in levels.items() if len(own) <= most]
        return [BasisTerm("at", place, level) for place in few for level in levels[place].tolist()]

    @cached_property
    def _others(self) -> list[int]:
        doses = self._places(list(self.doses[0]))
        return [place for place in range(self.inputs.values.shape[1]) if place not in doses]

    def _places(self, names: Sequence[str]) -> list[int]:
        return [self.inputs.names.index(name) for name in names]

    def _set_to(self, arm: Mask, held: Held) -> Floats:
        values, width = self._values.copy(order="F"), self.inputs.values.shape[1]
        values[:, width:] = values[arm.argmax(), width:]
        values[:, self._places(list(held))] = [self.inputs.standard(*one) for one in held.items()]
        return values

    def _offsets(self, held: Held) -> Floats:
        """How far each row lies from these values, in standard deviations."""
        asked = [self.inputs.standard(name, value) for name, value in held.items()]
        return np.subtract(self.inputs.values[:, self._places(list(held))], asked)

    @cached_property
    def _dose_models(self) -> dict[str, tuple[list[BasisTerm], WeightedLeastSquares]]:
        """Each continuous cause's regression on the covariates."""
        inputs, models = self.inputs, {}
        for name in self.doses[0]:
            dose, linear = inputs.values[:, inputs.names.index(name)], inputs.linear(self._others)
            splines = inputs.splines(self._others)
            terms = select_terms(self._values, linear + self._arm_terms, splines, dose, self.masses)
            models[name] = terms, WeightedLeastSquares(design(self._values, terms), dose)
        return models

    @cached_property
    def _base(self) -> list[BasisTerm] | None:
        """The terms that the outcome's model has in any case. None if a dose has no room to vary.

        With those that predict a dose, its effect is right if either model is.
        """
        terms = self.inputs.linear() + self._arm_terms
        terms += [BasisTerm("power", place, 2) for place in self._held]
        for own, line in self._dose_models.values():
            if line.residuals.var() < LEAST_UNEXPLAINED:
                return None
            terms += [term for term in own if term not in terms]
        return terms

    @cached_property
    def _dose_interactions(self) -> list[BasisTerm]:
        """Each dose times the input that predicts it best, and that input's square.

        Where the two move together, no selection can tell their interaction from their bends. The
        additive model (Robinson 1988) then gives the value, and the interval must allow for these.
        """
        values, terms = self._values, []
        for dose in self._places(list(self.doses[0])) if self._others else ():
            others = values[:, self._others]
            ties = np.abs(values[:, dose] @ others) / (others.std(axis=0) + 1e-12)
            best = self._others[int(ties.argmax())]
            terms += [
                BasisTerm("power", best, 2),
                BasisTerm("power", best, 1, times=BasisTerm("power", dose, 1)),
            ]
        return terms

    @cached_property
    def _held(self) -> list[int]:
        return self._places([*self.doses[0], *self.conditions])

    def _fit(self, outcome: Floats, counted: bool) -> _OutcomeFit:
        if (key := outcome.tobytes()) not in self._fits:
            self._fits = dict(list(self._fits.items())[-3:])
            self._fits[key] = self._fitted(outcome, counted)
        return self._fits[key]

    def _fitted(self, outcome: Floats, counted: bool) -> _OutcomeFit:
        """The caller's regressor, or else our regression, with trees if it needed many terms."""
        settings, values, masses = self.learners.settings, self._values, self.masses
        weighting = settings.estimator == "ipw" and not self._held
        if not weighting and (settings.regressor is None or not values.shape[1]):
            return self._with_trees(self._regressed(outcome, counted), outcome)
        model = (
            None if weighting else self._cross_fitted(settings.regressor, values, outcome, masses)
        )
        left = outcome - model(values) if model else outcome
        line = WeightedLeastSquares(design(values, self._arm_terms), left, masses)
        return _OutcomeFit(self._arm_terms, line, True, None, [], model)

    def _with_trees(self, fit: _OutcomeFit, outcome: Floats) -> _OutcomeFit:
        """Trees shrink what they fit, so they get the outcome without the arms' own effects."""
        learners, values, line, masses = self.learners, self._values, fit.line, self.masses
        nonlinear = {place for term in fit.chosen for place in _read_by(term)}
        worth = len(nonlinear) > 2 and len(outcome) >= _FEWEST_ROWS_FOR_TREES and not self._held
        if not learners.trees or not worth:
            return fit
        others = values.copy(order="F")
        others[:, self.inputs.values.shape[1] :] = 0
        target = line.residuals + design(others, fit.terms) @ line.coefficients
        linear = np.abs(line.coefficients[1 : values.shape[1] + 1]) * values.std(axis=0)
        read = sorted(nonlinear | set(np.argsort(-linear)[: len(nonlinear)].tolist()))
        trees = boosted_trees(values[:, read], target, line.residuals, masses, learners.seed)
        if trees is None:
            return fit
        learners.used["boosted trees"], own = None, trees(values[:, read])
        stacked = WeightedLeastSquares(np.column_stack([line.matrix, own]), outcome, masses)
        share = float(stacked.coefficients[-1])
        line = WeightedLeastSquares(line.matrix, outcome - share * own, masses)
        return fit._replace(line=line, offset=lambda values: share * trees(values[:, read]))

    def _regressed(self, outcome: Floats, counted: bool) -> _OutcomeFit:
        assert self._base is not None
        values, base, held, masses = self._values, self._base, self._held, self.masses

        def fitted(terms: list[BasisTerm]) -> WeightedLeastSquares:
            return WeightedLeastSquares(design(values, terms), outcome, masses)

        splines = self.inputs.splines(smooth=held) + self._level_terms
        chosen = select_terms(values, base, splines, outcome, masses, watched=held)
        terms = chosen + [
            bump for place in held for bump in _fixed_splines(values[:, place], place)
        ]
        bent, plain = counted or chosen != base, None
        if self.extrapolates:
            doses = set(self._places(list(self.doses[0])))
            plain = [term for term in terms if len({i in doses for i in _read_by(term)}) == 1]
            terms += [term for term in self._dose_interactions if term not in terms]
        if held and not bent:
            plain = base
        rival = None if plain is None else (plain, fitted(plain).coefficients)
        return _OutcomeFit(terms, fitted(terms), bent, rival, chosen[len(base) :])

    def _covered(self, arm: Mask, target: Mask, chances: Callable[[Mask, Mask], Floats]) -> Mask:
        """The rows that the arm has a counterpart for."""
        rows = arm | target if not target[arm].any() else np.ones(len(arm), bool)
        return has_counterpart(chances(arm, rows), arm, rows)

    def _chances_without_optional(self, arm: Mask, rows: Mask) -> Floats:
        inputs, chances = self._inputs(self.covariates), np.full(len(rows), np.nan)
        doses = [inputs.names.index(name) for name in self.doses[0]]
        among = [place for place in range(inputs.values.shape[1]) if place not in doses]
        chances[rows] = propensities(inputs, among, rows, arm, self.masses)
        return chances

    def _normalised(self, rows: Mask, ratios: Floats) -> Floats:
        weights = np.where(rows, ratios * self.masses, 0)
        return np.asarray(weights / (weights.sum() or 1))

    def _local_weights(self, arm: Mask, target: Mask, held: Held) -> Floats:
        """The weights of the rows near the doses and conditions.

        Their residuals make up for what the regression gets wrong just there.
        """
        local = self._nearest(arm | target, {name: held[name] for name in self.conditions})
        near = self._nearest(arm & local, {name: held[name] for name in self.doses[0]})
        if not near.any():
            return np.zeros(len(arm))
        chances = truncated(self.chances(near, local), near)
        return self._normalised(near, (1 if target[arm].all() else 1 - chances) / chances)

    def _nearest(self, rows: Mask, held: Held) -> Mask:
        """The rows at these values if enough are, or else the closest: a share of n^(-1/5)."""
        if not held or not rows.any():
            return rows
        distances = (self._offsets(held) ** 2).sum(axis=1)
        if (exact := rows & (distances < 1e-18)).sum() >= _ENOUGH_TIES:
            return np.asarray(exact)
        radius = np.quantile(distances[rows], 0.7 * rows.sum() ** -0.2, method="higher")
        return np.asarray(rows & (distances <= radius * (1 + 1e-9) + 1e-18))

    def _shares(self, predicted: Floats, target: Mask, held: Held) -> tuple[Floats, Floats]:
        """Each row's weight in the target, and the design that ties it to the conditions."""
        inputs, places = self.inputs, self._places(self.conditions)
        values, own = taken(inputs.values, target), predicted[target]
        splines = inputs.splines(places, smooth=places)
        terms = select_terms(values, inputs.linear(places), splines, own, watched=places)
        smoother, shares = design(values, terms), np.zeros(len(predicted))
        asked = values[:1].copy()
        asked[0, places] = [inputs.standard(name, held[name]) for name in self.conditions]
        line = WeightedLeastSquares(smoother, own, self.masses[target])
        shares[target] = line.row_weights(design(asked, terms)[0])
        return shares, smoother


def _graded(column: Column, rows: Mask) -> Column:
    """A count or a grade as a number, unless each of its values has rows enough to stand alone."""
    if not isinstance(column, Categorical) or len(column.states) < 3:
        return column
    counts = np.bincount(column.codes[rows], minlength=1)
    try:
        numbers = np.array(column.states, np.float64)
    except ValueError:
        return column
    if counts[counts > 0].min() >= _ROWS_FOR_EACH_INPUT or not np.isfinite(numbers).all():
        return column
    return Continuous(column.name, numbers[column.codes])


def _read_by(term: BasisTerm) -> list[int]:
    return [term.input, *(_read_by(term.times) if term.times else ())]


def _fixed_splines(values: Floats, place: int) -> list[BasisTerm]:
    """Splines for the regression to have in any case: a bend too slight to find still biases it."""
    if len(levels := np.unique(values)) < FEWEST_VALUES or len(values) < _ROWS_FOR_EACH_INPUT:
        return []
    knots = np.quantile(levels, np.linspace(0.05, 0.95, 5)).tolist()
    return [BasisTerm("bump", place, knots[i], knots[i + 1] - knots[i - 1]) for i in (1, 2, 3)]


def _rare_square(outcome: Floats) -> float:
    """If most rows have one value, as with accidents' costs, the others' mean square from it."""
    away = outcome - np.median(outcome)
    others = np.count_nonzero(away)
    return float(away @ away / others) if 0 < others < len(away) / 2 else 0.0
