"""A mean under an intervention, by doubly robust adjustment (Robins, Rotnitzky and Zhao 1994)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from docause.estimation.bases import BasisTerm, Inputs, Mask, WeightedLeastSquares, design, taken
from docause.estimation.forward_selection import chosen_terms
from docause.estimation.question import Floats

_UNCOVERED_SHARE = 0.2
"""Some units always lie past the last one of the other arm; this many only without overlap."""

_ENOUGH_TIES = 50
_FEWEST_VALUES, _FEWEST_ROWS = 10, 30

_FARTHEST_GAP = 0.5
"""How many standard deviations a value asked about may lie from the nearest one seen."""


class Mean(NamedTuple):
    """The estimate, then the lower and the upper bound, and each row's part in their errors."""

    values: Floats
    influence: Floats
    uncovered: float = 0.0
    """The share of units like whom nobody had the treatment that is asked about."""
    to_plain: float = 0.0
    """How far off a plainer regression's estimate lies, if the rows show no fault in that one."""

    @classmethod
    def unknown(cls, extremes: tuple[float, float], rows: int) -> "Mean":
        """A mean that could be anywhere in the outcome's range."""
        return cls(np.array([np.nan, *extremes]), np.zeros((3, rows)), 1.0)

    def spread_over(self, rows: Mask) -> "Mean":
        """The same, with a column for each row of the whole table."""
        influence = np.zeros((3, len(rows)))
        influence[:, rows] = self.influence
        return self._replace(influence=influence)

    def less(self, other: "Mean") -> "Mean":
        """The contrast. Its lower bound takes the other's upper one."""
        values = self.values - other.values[[0, 2, 1]]
        influence = self.influence - other.influence[[0, 2, 1]]
        uncovered = max(self.uncovered, other.uncovered)
        return Mean(values, influence, uncovered, self.to_plain - other.to_plain)


class _NuisanceFit(NamedTuple):
    line: WeightedLeastSquares
    errors: Floats
    matrix: Floats
    """The line's design for every row, at the values asked about."""
    ratios: Floats
    shares: Floats
    smoother: Floats


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What the outcome would be in `target` rows, had they been like the rows of the `arm`.

    `doses` are the continuous causes and `conditions` the continuous variables that were seen.
    """

    inputs: Inputs
    arm: Mask
    target: Mask
    doses: Mapping[str, float]
    conditions: Mapping[str, float]
    masses: Floats
    """How many units each row stands for."""
    propensities: Callable[[Inputs, list[int], Mask, Mask, Floats], Floats]
    counted: bool
    """Whether the outcome is categorical, so that a rare state may not have turned up."""

    def mean(self, outcome: Floats, extremes: tuple[float, float]) -> tuple[Mean, Floats]:
        """The mean, and how much each row's outcome counts in it."""
        possible = self.arm.sum() >= 2 and self.target.any() and self._within_range()
        if not possible or (base := self._base_terms()) is None:
            return Mean.unknown(extremes, len(outcome)), np.zeros(len(outcome))
        inputs, seen, masses = self.inputs, outcome[self.arm], self.masses[self.arm]
        held, own = self._places([*self.doses, *self.conditions]), taken(inputs.values, self.arm)
        terms = chosen_terms(own, base, inputs.bends(smooth=held), seen, masses, watched=held)
        bent = self.counted or terms != base
        terms += [bump for place in held for bump in _slight_bends(own, place)]
        line = WeightedLeastSquares(design(own, terms), seen, masses)
        chances = self._chances(self.arm | self.target, self.arm)
        ratios = self._local_ratios(bent) if held else self._ratios(chances)
        # Two more rows with a rare outcome, as in Agresti and Coull's interval.
        rare = np.ptp(extremes) ** 2 if self.counted else _rare_square(outcome)
        errors = line.errors - (ratios > 0) * (ratios @ line.residuals)
        errors = np.copysign(np.sqrt(errors**2 + 2 * rare / len(seen)), errors)
        matrix = design(inputs.set_to({**self.doses, **self.conditions}), terms)
        shares, smoother = self._shares(matrix @ line.weights)
        fit = _NuisanceFit(line, errors, matrix, ratios, shares, smoother)
        mean, weights = self._corrected(fit, self._covered(chances), extremes)
        if held and not bent:
            plain = WeightedLeastSquares(line.matrix[:, : len(base) + 1], seen, masses).weights
            moved = shares @ (matrix[:, : len(plain)] @ plain - matrix @ line.weights)
            mean = mean._replace(to_plain=float(moved))
        return mean, weights

    def _corrected(
        self, fit: _NuisanceFit, covered: Mask, extremes: tuple[float, float]
    ) -> tuple[Mean, Floats]:
        """The predictions' mean plus the weighted residuals; for the bounds, of covered rows."""
        line, errors, matrix, ratios, shares, smoother = fit
        predicted, target = matrix @ line.weights, self.target
        sides = [(shares, predicted)]
        if not covered.all():
            sides += [(shares * covered, np.where(covered, predicted, end)) for end in extremes]
        values, (influence, weights) = np.zeros(len(sides)), np.zeros((2, len(sides), len(shares)))
        for side, (used, own) in enumerate(sides):
            correction = ratios * used.sum()
            leaning = correction + line.row_weights(used @ matrix - correction @ line.matrix)
            values[side], weights[side][self.arm] = (
                shares @ own + correction @ line.residuals,
                leaning,
            )
            spread = WeightedLeastSquares(smoother, own[target], self.masses[target]).errors
            influence[side][target] = shares[target] * spread
            influence[side][self.arm] += leaning * errors
        values[1:].sort()
        three, uncovered = np.arange(3) % len(sides), float(1 - covered[target].mean())
        return Mean(values[three], influence[three], uncovered), weights[0]

    def _places(self, names: Sequence[str]) -> list[int]:
        return [self.inputs.names.index(name) for name in names]

    def _besides(self, names: Sequence[str]) -> list[int]:
        return [i for i in range(self.inputs.values.shape[1]) if i not in self._places(names)]

    def _offsets(self, held: Mapping[str, float]) -> Floats:
        """How far each row lies from these values, in standard deviations."""
        asked = [self.inputs.standard(name, value) for name, value in held.items()]
        return np.subtract(self.inputs.values[:, self._places(list(held))], asked)

    def _within_range(self) -> bool:
        """Whether the arm's rows surround the values asked about, one by one and together."""
        if not (held := {**self.doses, **self.conditions}):
            return True
        offsets = self._offsets(held)[self.arm]
        if not all(map(_surrounds_zero, offsets.T)):
            return False
        away = np.vstack([offsets, np.zeros(len(held))]) - offsets.mean(axis=0)
        scatter = away[:-1].T @ away[:-1] + 1e-9 * np.eye(len(held))
        distances = (away @ np.linalg.inv(scatter) * away).sum(axis=1)
        return bool(distances[-1] <= distances[:-1].max() + 1e-6)

    def _chances(self, rows: Mask, arm: Mask) -> Floats:
        """For each of these rows, its chance of being in that arm; for the others, 1."""
        chances = np.ones(len(rows))
        chances[rows] = self.propensities(
            self.inputs, self._besides(list(self.doses)), rows, arm, self.masses
        )
        return chances

    def _covered(self, chances: Floats) -> Mask:
        """The rows that the arm has a match for."""
        rows = (self.arm | self.target).sum()
        typical = self.arm.sum() / rows
        covered: Mask = self.arm | (chances >= min(0.1 / np.sqrt(rows), 0.05 * typical))
        beyond = chances < chances[self.arm].min() * (1 - 1e-6)
        if beyond[self.target].mean() > _UNCOVERED_SHARE and beyond.sum() * typical > 10:
            covered &= ~beyond
        return covered

    def _ratios(self, chances: Floats, used: Mask | bool = True) -> Floats:
        """The weights that make the arm's rows, or those of them that are used, like the target."""
        own = chances[self.arm]
        ratios = (
            (1 if self.target[self.arm].all() else 1 - own) / own * used * self.masses[self.arm]
        )
        return np.asarray(ratios / (ratios.sum() or 1))

    def _local_ratios(self, bent: bool) -> Floats:
        """The same for the rows near the doses and conditions, unless a plain line fits.

        Their residuals make up for what the regression gets wrong just there.
        """
        if not bent:
            return np.zeros(self.arm.sum())
        local = self._nearest(self.arm | self.target, self.conditions)
        near = self._nearest(self.arm & local, self.doses)
        if not near.any():
            return np.zeros(self.arm.sum())
        least = 0.02 * near.sum() / local.sum()
        return self._ratios(np.maximum(self._chances(local, near), least), near[self.arm])

    def _nearest(self, rows: Mask, held: Mapping[str, float]) -> Mask:
        """The rows at these values if enough are, or else the closest: a share of n^(-1/5)."""
        if not held or not rows.any():
            return rows
        distances = (self._offsets(held) ** 2).sum(axis=1)
        if (exact := rows & (distances < 1e-18)).sum() >= _ENOUGH_TIES:
            return np.asarray(exact)
        radius = np.quantile(distances[rows], 0.7 * rows.sum() ** -0.2, method="higher")
        return np.asarray(rows & (distances <= radius * (1 + 1e-9) + 1e-18))

    def _base_terms(self) -> list[BasisTerm] | None:
        """The linear terms and those that predict a dose, unless most units couldn't have it.

        With the latter in the outcome's model, the effect is right if either model is.
        """
        inputs, terms = self.inputs, self.inputs.linear()
        held = self._places([*self.doses, *self.conditions])
        terms += [
            BasisTerm("power", place, 2) for place in held
        ]  # the interval must allow for a bend
        others, asked = self._besides(list(self.doses)), inputs.set_to(self.doses)
        for place in self._places(list(self.doses)):
            values, dose = taken(inputs.values, self.arm), inputs.values[self.arm, place]
            own = chosen_terms(values, inputs.linear(others), inputs.bends(others), dose)
            line = WeightedLeastSquares(design(values, own), dose)
            away = asked[:, place] - design(inputs.values, own) @ line.weights
            inside = (line.residuals.min() - 1e-9 <= away) & (away <= line.residuals.max() + 1e-9)
            if inside[self.target].mean() < 0.5:
                return None
            terms += [term for term in own if term not in terms]
        return terms

    def _shares(self, predicted: Floats) -> tuple[Floats, Floats]:
        """Each row's weight in the target, and the design that ties it to the conditions."""
        inputs, places = self.inputs, self._places(list(self.conditions))
        values, own = taken(inputs.values, self.target), predicted[self.target]
        bends = inputs.bends(places, smooth=places)
        terms = chosen_terms(values, inputs.linear(places), bends, own, watched=places)
        smoother, shares = design(values, terms), np.zeros(len(predicted))
        asked = design(inputs.set_to(self.conditions)[:1], terms)[0]
        shares[self.target] = WeightedLeastSquares(
            smoother, own, self.masses[self.target]
        ).row_weights(asked)
        return shares, smoother


def _surrounds_zero(offsets: Floats) -> bool:
    """A few levels, as in an experiment, say nothing of the curve between them."""
    levels, gap = np.unique(offsets), np.abs(offsets).min()
    if len(levels) < min(_FEWEST_VALUES, len(offsets) / 2):
        return bool(gap <= 1e-9)
    return bool(levels[0] <= 1e-9 and levels[-1] >= -1e-9 and gap <= _FARTHEST_GAP)


def _slight_bends(inputs: Floats, place: int) -> list[BasisTerm]:
    """Bumps for the regression to have in any case: a bend too slight to find still biases it."""
    values = np.unique(inputs[:, place])
    if len(values) < _FEWEST_VALUES or len(inputs) < _FEWEST_ROWS:
        return []
    knots = np.quantile(values, np.linspace(0.05, 0.95, 5)).tolist()
    return [BasisTerm("bump", place, knots[i], knots[i + 1] - knots[i - 1]) for i in (1, 2, 3)]


def _rare_square(outcome: Floats) -> float:
    """If most rows have one value, as with accidents' costs, the others' mean square from it."""
    away = outcome - np.median(outcome)
    others = np.count_nonzero(away)
    return float(away @ away / others) if 0 < others < len(away) / 2 else 0.0
