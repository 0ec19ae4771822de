"""The rows and columns of an adjustment, as the inputs and terms that its regressions share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.clusters import is_constant_within, one_row_each
from docause.estimation.numeric_states import cell_numbers, first_word
from docause.estimation.positivity import EDGE, FEW_UNITS, LEAST_UNEXPLAINED, is_surrounded
from docause.stats.intervals import Clusters
from docause.stats.regression.bases import BasisTerm, Inputs, Mask, design, taken
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Categorical, Column, Continuous

Held = Mapping[str, float]
"""The value of each of some continuous columns."""

ROWS_FOR_EACH_INPUT = 30
"""With so many, a term of its own for each state costs next to no precision."""

_ENOUGH_TIES = 50


@dataclass(eq=False)
class AdjustmentDesign:
    """What is known before the outcome is looked at."""

    covariates: Sequence[Column]
    """The continuous causes and conditions among them."""
    optional: Sequence[Column]
    """Further covariates. Their lack of overlap counts only if they predict the outcome."""
    rows: Mask
    arms: NDArray[np.intp]
    """For each of the rows, its combination of the categorical causes, numbered from 0."""
    masses: Floats
    """How many units each row stands for."""
    doses: Sequence[Held]
    """Each setting of the continuous causes that will be asked about."""
    conditions: Sequence[str]
    clusters: Clusters | None

    @cached_property
    def between(self) -> set[int]:
        """The places of the values that differ only between clusters."""
        if (clusters := self.clusters) is None:
            return set()
        return {i for i, own in enumerate(self.values.T) if is_constant_within(own, clusters)}

    def draws(self, place: int) -> int:
        """How many independent draws of one of the values there are."""
        if self.clusters is None or place not in self.between:
            return len(self.arms)
        return int(self.clusters.max()) + 1

    def selected(
        self,
        base: list[BasisTerm],
        splines: Sequence[BasisTerm],
        target: Floats,
        watched: Sequence[int] = (),
    ) -> list[BasisTerm]:
        """Forward selection, in which a term of the clusters' own values must pay by clusters."""

        def apart(terms: Sequence[BasisTerm], wanted: bool = True) -> list[BasisTerm]:
            return [term for term in terms if self.between.issuperset(read_by(term)) == wanted]

        values, masses, clusters = self.values, self.masses, self.clusters
        terms = select_terms(values, base, apart(splines, False), target, masses, watched=watched)
        if clusters is None or not self.between:
            return terms
        terms = base + apart(terms[len(base) :], False)
        left = WeightedLeastSquares(design(values, terms), target, masses).residuals
        means = np.bincount(clusters, left * masses) / np.bincount(clusters, masses)
        own = select_terms(
            taken(values, one_row_each(clusters)), apart(base), apart(splines), means
        )
        return terms + own[len(apart(base)) :]

    @cached_property
    def inputs(self) -> Inputs:
        """The covariates as numbers."""
        return self.inputs_of([*self.covariates, *self.optional])

    @cached_property
    def values(self) -> Floats:
        """The inputs, then an indicator for each arm but the first."""
        indicators = np.equal.outer(self.arms, range(1, self.arms.max() + 1))
        return np.asfortranarray(np.hstack([self.inputs.values, indicators]))

    @cached_property
    def arm_terms(self) -> list[BasisTerm]:
        """A term for each arm but the first."""
        places = range(self.inputs.values.shape[1], self.values.shape[1])
        return [BasisTerm("power", place, 1) for place in places]

    @cached_property
    def others(self) -> list[int]:
        """The places of the inputs that are no dose."""
        doses = self.places(list(self.doses[0]))
        return [place for place in range(self.inputs.values.shape[1]) if place not in doses]

    @cached_property
    def held(self) -> list[int]:
        """The places of the doses and the conditions."""
        return self.places([*self.doses[0], *self.conditions])

    @cached_property
    def base(self) -> list[BasisTerm] | None:
        """The terms that the outcome's model has in any case. None if a dose has no room to vary.

        With those that predict a dose, its effect is right if either model is.
        """
        terms = self.inputs.linear() + self.arm_terms
        terms += [BasisTerm("power", place, 2) for place in self.held]
        for own, line in self._dose_models.values():
            if line.residuals.var() < LEAST_UNEXPLAINED:
                return None
            terms += [term for term in own if term not in terms]
        return terms

    @cached_property
    def level_terms(self) -> list[BasisTerm]:
        """An indicator for each value of a covariate that has few, such as the hour of the day."""
        places = (i for i in range(len(self.inputs.names)) if i not in self.held)
        levels = {place: np.unique(self.values[:, place]) for place in places}
        most = len(self.arms) ** 0.5 / 3
        few = [place for place, own in levels.items() if len(own) <= most]
        return [BasisTerm("at", place, level) for place in few for level in levels[place].tolist()]

    @cached_property
    def dose_interactions(self) -> list[BasisTerm]:
        """Each dose times the input that predicts it best, and that input's square.

        Where the two move together, no selection can tell their interaction from their bends. The
        additive model (Robinson 1988) then gives the value, and the interval must allow for these.
        """
        values, terms = self.values, []
        for dose in self.places(list(self.doses[0])) if self.others else ():
            others = values[:, self.others]
            ties = np.abs(values[:, dose] @ others) / (others.std(axis=0) + 1e-12)
            best = self.others[int(ties.argmax())]
            terms += [
                BasisTerm("power", best, 2),
                BasisTerm("power", best, 1, times=BasisTerm("power", dose, 1)),
            ]
        return terms

    @cached_property
    def extrapolates(self) -> bool:
        """Whether many units' covariates rule out a dose, so that no weights can stand for them."""
        return any(
            np.mean((line.residuals.min() - EDGE <= away) & (away <= line.residuals.max() + EDGE))
            < 1 - FEW_UNITS
            for name, (_, line) in self._dose_models.items()
            for setting in self.doses
            for away in [self.inputs.standard(name, setting[name]) - line.target + line.residuals]
        )

    def reaches(self, arm: Mask, held: Held) -> bool:
        """Whether the arm's rows surround the values asked about, and each dose can vary."""
        return arm.sum() >= 2 and is_surrounded(self.offsets(held)[arm]) and self.base is not None

    def set_to(self, arm: Mask, held: Held) -> Floats:
        """The values with every row put in the arm, and at these doses and conditions."""
        values, width = self.values.copy(order="F"), self.inputs.values.shape[1]
        values[:, width:] = values[arm.argmax(), width:]
        values[:, self.places(list(held))] = [self.inputs.standard(*one) for one in held.items()]
        return values

    def nearest(self, rows: Mask, held: Held) -> Mask:
        """The rows at these values if enough are, or else the closest: a share of n^(-1/5)."""
        if not held or not rows.any():
            return rows
        distances = (self.offsets(held) ** 2).sum(axis=1)
        if (exact := rows & (distances < 1e-18)).sum() >= _ENOUGH_TIES:
            return np.asarray(exact)
        radius = np.quantile(distances[rows], 0.7 * rows.sum() ** -0.2, method="higher")
        return np.asarray(rows & (distances <= radius * (1 + 1e-9) + 1e-18))

    def shares(self, predicted: Floats, target: Mask, held: Held) -> tuple[Floats, Floats]:
        """Each row's weight in the target, and the design that ties it to the conditions."""
        inputs, places = self.inputs, self.places(self.conditions)
        values, own = taken(inputs.values, target), predicted[target]
        splines = inputs.splines(places, smooth=places)
        terms = select_terms(values, inputs.linear(places), splines, own, watched=places)
        smoother, shares = design(values, terms), np.zeros(len(predicted))
        asked = values[:1].copy()
        asked[0, places] = [inputs.standard(name, held[name]) for name in self.conditions]
        line = WeightedLeastSquares(smoother, own, self.masses[target])
        shares[target] = line.row_weights(design(asked, terms)[0])
        return shares, smoother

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

    def inputs_of(self, columns: Sequence[Column]) -> Inputs:
        """These columns as numbers."""
        return Inputs.of([_graded(column, self.rows) for column in columns], self.rows)

    def places(self, names: Sequence[str]) -> list[int]:
        """Those of these continuous columns among the inputs."""
        return [self.inputs.names.index(name) for name in names]

    def offsets(self, held: Held) -> Floats:
        """How far each row lies from these values, in standard deviations."""
        asked = [self.inputs.standard(name, value) for name, value in held.items()]
        return np.subtract(self.inputs.values[:, self.places(list(held))], asked)

    @cached_property
    def _dose_models(self) -> dict[str, tuple[list[BasisTerm], WeightedLeastSquares]]:
        """Each continuous cause's regression on the covariates."""
        inputs, models = self.inputs, {}
        for name in self.doses[0]:
            dose, linear = inputs.values[:, inputs.names.index(name)], inputs.linear(self.others)
            splines = inputs.splines(self.others)
            terms = self.selected(linear + self.arm_terms, splines, dose)
            models[name] = terms, WeightedLeastSquares(design(self.values, terms), dose)
        return models


def read_by(term: BasisTerm) -> list[int]:
    """The places of the values that a term is a function of."""
    return [term.input, *(read_by(term.times) if term.times else ())]


def _graded(column: Column, rows: Mask) -> Column:
    """A count or a grade as a number, unless each of its values has rows enough to stand alone."""
    if not isinstance(column, Categorical) or len(column.states) < 3:
        return column
    counts = np.bincount(column.codes[rows], minlength=1)
    if first_word(column.states) is not None or counts[counts > 0].min() >= ROWS_FOR_EACH_INPUT:
        return column
    return Continuous(column.name, cell_numbers(column))
