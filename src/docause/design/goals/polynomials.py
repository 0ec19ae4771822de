"""A response surface's terms: orthonormal polynomials and contrasts, and their products.

They are a functional ANOVA decomposition (Sobol 1993), so each term belongs to one main effect or
one interaction, and the squares of the coefficients add up to the surface's variance.
"""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.design.levels import DesignFactor

Settings = NDArray[np.intp]
"""[setting, factor]: the place of each factor's level."""

_DEGREE = 8
_SMOOTHNESS = 4
"""A term's prior variance falls with this power of its degree: a cubic smoothing spline's."""
_MOST_INTERACTIONS = 320
_THREE_WAY = 0.1
"""A three-way interaction's prior variance, against that of a two-way one."""
_DECAY = 0.25
"""How a term's square falls with each order past the second, on the flanks of a peak."""


class FactorBasis:
    """The terms for some factors. The first is the constant."""

    def __init__(self, factors: Sequence[DesignFactor], cells: Sequence[Floats]) -> None:
        """`cells` are the values that the rows hold, which the polynomials must cover too."""
        self.factors = list(factors)
        both = zip(factors, cells, strict=True)
        self._seen = [np.union1d(one.points, own) for one, own in both]
        self.at_levels = [self.columns(j, one.points) for j, one in enumerate(factors)]
        """For each factor, [level, degree]."""
        own = [
            [(k, k**-_SMOOTHNESS if one.is_numeric else 1.0) for k in range(1, table.shape[1])]
            for one, table in zip(factors, self.at_levels, strict=True)
        ]
        terms: list[tuple[tuple[int, ...], tuple[int, ...], float]]
        terms = [((j,), (k,), w) for j, degrees in enumerate(own) for k, w in degrees]
        products = [
            ((i, j), (a, b), v * w)
            for i, j in combinations(range(len(own)), 2)
            for (a, v), (b, w) in product(own[i], own[j])
        ]
        moving = [j for j, degrees in enumerate(own) if degrees]
        triples = [(three, (1, 1, 1), _THREE_WAY) for three in combinations(moving, 3)]
        ranked = sorted([*products, *triples], key=lambda term: -term[2])
        if len(ranked) > _MOST_INTERACTIONS:  # whole ranks only, so that no factor is favoured
            least = ranked[_MOST_INTERACTIONS][2]
            linear = [term for term in ranked if term[1] == (1, 1)]
            ranked = [term for term in ranked if term[2] > least] or linear
        terms = [((), (), 1.0), *terms, *ranked]
        self.members = [members for members, _, _ in terms]
        """The factors of each term."""
        self.weights = np.array([weight for _, _, weight in terms])
        self.degrees = np.zeros((len(terms), len(own)), np.intp)
        for row, (members, degrees, _) in zip(self.degrees, terms, strict=True):
            row[list(members)] = degrees
        numeric = [one.is_numeric for one in factors]
        self.orders = np.where(numeric, self.degrees, self.degrees > 0).sum(axis=1)
        """Each term's total degree. A contrast of states counts as a line."""

    def columns(self, j: int, cells: Floats) -> Floats:
        """[row, degree] for one factor. Degree 0 is a column of ones."""
        seen = self._seen[j]
        if not self.factors[j].is_numeric:
            from scipy.linalg import helmert

            contrasts = helmert(len(seen), full=True).T * np.sqrt(len(seen))
            return np.asarray(contrasts[cells.astype(np.intp)])
        degree = min(_DEGREE, len(seen) - 1)
        scaled = 2 * (cells - seen[0]) / (np.ptp(seen) or 1) - 1
        return np.asarray(legvander(scaled, degree) * np.sqrt(2 * np.arange(degree + 1) + 1))

    def product(self, columns: Sequence[Floats], but: int = -1) -> Floats:
        """[row, term] from each factor's columns, perhaps leaving one factor out."""
        terms = np.ones((len(self.degrees), len(columns[0])))
        for j, (own, degrees) in enumerate(zip(columns, self.degrees.T, strict=True)):
            if j != but:
                terms[degrees > 0] *= own.T[degrees[degrees > 0]]
        return terms.T

    def at(self, settings: Settings, but: int = -1) -> Floats:
        """[setting, term]."""
        both = zip(self.at_levels, settings.T, strict=True)
        return self.product([table[places] for table, places in both], but)

    def inherited(self, squares: Floats) -> Floats:
        """The squares to expect of terms past the second order, given these for all terms.

        Each takes after the second-order terms that divide it. Around a peak the factors multiply,
        so a further factor joins in by the spread that it causes, against the largest such spread.
        """
        second, has = self.orders == 2, self.degrees > 0
        strengths = np.sqrt(squares @ has + 1e-300)
        shares = np.exp((has * np.log(strengths / strengths.max())) @ ~has[second].T)
        for own, one in zip(self.degrees.T, self.factors, strict=True):
            lower, upper = own[second], own[:, None]
            shares *= lower <= upper if one.is_numeric else (lower == 0) | (lower == upper)
        decay = (self.orders > 2) * _DECAY ** (self.orders - 2.0)
        return np.asarray(decay * (shares @ squares[second]))

    def main_effect(self, j: int) -> Floats:
        """[level, term]: one factor's levels, with the others averaged over theirs."""
        count = len(self.at_levels[j])
        means = [np.tile(table.mean(axis=0), (count, 1)) for table in self.at_levels]
        return self.product([*means[:j], self.at_levels[j], *means[j + 1 :]])
