"""A mechanism with its residuals' own curve added, to show what its fit may have missed.

A curve that the rows can't prove is left out of a mechanism, and so out of its sampling error.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.models.mechanisms import Mechanism, NumericMechanism, Values, values_of
from docause.stats.regression.bases import BasisTerm, Inputs, design
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Continuous, Table


@dataclass(frozen=True, eq=False)
class _Bent(NumericMechanism):
    own: NumericMechanism
    inputs: Inputs
    terms: list[BasisTerm]
    coefficients: Floats

    def __post_init__(self) -> None:
        vars(self).update(variable=self.own.variable, parents=self.own.parents, counts=None)

    def outcome(self, values: Values, noise: Floats) -> Floats:
        return np.asarray(self.own.outcome(values, noise) + self._bend(values))

    def moments(self, values: Values) -> tuple[Floats, Floats]:
        means, variances = self.own.moments(values)
        return means + self._bend(values), variances

    def noise(self, values: Values, generator: np.random.Generator) -> Floats:
        return self.own.noise(self._straight(values), generator)

    def log_density(self, values: Values) -> Floats:
        return self.own.log_density(self._straight(values))

    def extrapolates(self, values: Values) -> NDArray[np.bool_]:
        return self.own.extrapolates(values)

    def filled(self) -> Mechanism:
        return replace(self, own=self.own.filled())  # type: ignore[arg-type]

    def _bend(self, values: Values) -> Floats:
        numbers = np.array([values[name] for name in self.inputs.names]).T
        standard = (numbers - self.inputs.centres) / self.inputs.scales
        return design(standard, self.terms) @ self.coefficients

    def _straight(self, values: Values) -> Values:
        return {**values, self.variable: values[self.variable] - self._bend(values)}


def with_missed_curve(own: Mechanism, family: Table, but: Collection[str]) -> Mechanism:
    """With a linear spline in each continuous parent `but` these, as far as the rows allow."""
    names = [n for n in own.parents if isinstance(family[n], Continuous) and n not in but]
    if not names or not isinstance(own, NumericMechanism):
        return own
    values = values_of(family.columns)
    inputs = Inputs(np.array([values[name] for name in names]).T, names)
    hinges = [term for term in inputs.splines() if term.shape == "hinge"]
    terms = inputs.linear() + hinges[:: math.ceil(len(hinges) * 10 / len(family)) or 1]
    left = values[own.variable] - own.moments(values)[0]
    fit = WeightedLeastSquares(design(inputs.values, terms), left)
    return _Bent(own, inputs, terms, fit.coefficients)
