"""Mechanisms made of regressions on splines and interactions of any parents.

`AdditiveNoise` is a location-scale noise model, `Count` a negative binomial regression and
`Logistic` a multinomial one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.models.mechanisms import (
    CategoricalMechanism,
    Mechanism,
    NumericMechanism,
    Values,
    freeze,
    freeze_names,
    normal_log_density,
)
from docause.models.noise_shapes import NoiseShape, NumericSupport, normal_between, normal_mass
from docause.stats.regression.bases import BasisTerm, design, encoded
from docause.stats.regression.glm import inverse_link

REACH = 0.5
"""How far past the fitted rows a curve is continued, in its parent's standard deviations."""
_CELLS_AT_ONCE = 1 << 20
_BROKEN_TIE = 0.01
_FAR = 1e5
"""No standardised row lies further out: that would take over 1e10 rows."""

_Line = tuple[int, Floats, Floats]
_Surface = tuple[list[int], Floats, float, Floats]


@dataclass(frozen=True)
class NumericParent:
    """A parent that enters as one input, standardised by its fitted rows."""

    name: str
    centre: float
    scale: float
    low: float
    high: float
    """The range of those rows, standardised."""


@dataclass(frozen=True)
class CategoricalParent:
    """A parent that enters as an indicator for each state but the first."""

    name: str
    size: int


@dataclass(frozen=True, eq=False)
class Predictor:
    """Weighted sums of basis terms."""

    terms: tuple[BasisTerm, ...]
    coefficients: Floats
    """[output, the intercept and then each term]."""
    covariances: Floats | None = None
    """[output, coefficient, coefficient]: their sampling error, if they were fitted."""
    span: tuple[float, float] | None = None
    """The sums are kept within this: terms that cancel in the fitted rows may not elsewhere."""

    @cached_property
    def factors(self) -> list[BasisTerm]:
        """The terms, with each product taken apart."""
        return [factor for term in self.terms for factor in _factors(term)]

    def of(self, inputs: Floats) -> Floats:
        """[output, row]."""
        splines, surfaces, terms, coefficients = self._gathered
        sums = np.empty((len(coefficients), len(inputs)))
        size = _CELLS_AT_ONCE // (1 + len(self.terms))
        for rows in (slice(start, start + size) for start in range(0, len(inputs), size)):
            sums[:, rows] = coefficients @ design(inputs[rows], terms).T
            for places, centres, width, weights in surfaces:
                sums[:, rows] += weights @ radial(inputs[rows][:, places], centres, width).T
        for place, knots, heights in splines:
            sums += [np.interp(inputs[:, place], knots, own) for own in heights]
        return sums if self.span is None else sums.clip(*self.span)

    def redrawn(self, generator: np.random.Generator) -> "Predictor":
        """With coefficients drawn from the normal law of their sampling error."""
        noise = generator.standard_normal((*self.coefficients.shape, 1))
        return Predictor(
            self.terms, self.coefficients + (self._roots @ noise)[..., 0], None, self.span
        )

    @cached_property
    def _gathered(self) -> tuple[list[_Line], list[_Surface], list[BasisTerm], Floats]:
        """Each input's hinges as one broken line, the products of bumps as radial functions, and
        then the other terms and their coefficients."""
        hinges: dict[int, list[int]] = {}
        bumps: dict[tuple[tuple[int, ...], float], list[int]] = {}
        others, splines, surfaces = list[int](), [], []
        for place, term in enumerate(self.terms):
            factors = [*_factors(term)]
            if term.shape == "hinge" and term.times is None:
                hinges.setdefault(term.input, []).append(place)
            elif term.times and all((f.shape, f.width) == ("bump", term.width) for f in factors):
                bumps.setdefault((tuple(f.input for f in factors), term.width), []).append(place)
            else:
                others.append(place)
        for (read, width), places in bumps.items():
            centres = np.array([[f.number for f in _factors(self.terms[at])] for at in places])
            surfaces.append(([*read], centres, width, self.coefficients[:, 1:][:, places]))
        for own, places in hinges.items():
            knots = np.sort([-_FAR, _FAR, *(self.terms[place].number for place in places)])
            columns = [self.terms[place].alone(knots) for place in places]
            splines.append((own, knots, self.coefficients[:, 1:][:, places] @ columns))
        terms = [self.terms[place] for place in others]
        return splines, surfaces, terms, self.coefficients[:, np.array([-1, *others]) + 1]

    @cached_property
    def _roots(self) -> Floats:
        assert self.covariances is not None
        squares, axes = np.linalg.eigh(self.covariances)
        return np.asarray(axes * np.sqrt(np.maximum(squares, 0))[:, None])


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Mechanism):
    """What the kinds share. The inputs are the numeric parents, then the others' indicators."""

    variable: str
    numeric: tuple[NumericParent, ...]
    categorical: tuple[CategoricalParent, ...]
    predictor: Predictor
    counts: Floats | None = None
    ties: tuple[tuple[float, ...], ...] = ()
    """Weights on a 1 and the inputs whose sum was 0 in every fitted row, as for an unseen state."""

    def __post_init__(self) -> None:
        parents: list[NumericParent | CategoricalParent] = [*self.categorical, *self.numeric]
        object.__setattr__(self, "parents", [parent.name for parent in parents])
        freeze_names(self, "parents")
        if self.counts is not None:
            freeze(self, "counts", least=0)
        self._check(all(p.scale > 0 and p.low <= p.high for p in self.numeric), "parents' ranges")
        width = self.width
        self._check(all(len(tie) == width + 1 for tie in self.ties), "ties")
        for own in self._predictors.values():
            shape = len(getattr(self, "states", [0])), len(own.terms) + 1
            self._check(all(self._is_sound(factor, width) for factor in own.factors), "terms")
            self._check(own.coefficients.shape == shape, "coefficients")
            wanted = None if self.counts is None else (*shape, shape[1])
            self._check(getattr(own.covariances, "shape", None) == wanted, "covariances")

    def extrapolates(self, values: Values) -> NDArray[np.bool_]:
        """Which rows break a tie, lie too far out along a curve, or reach the predictor's span."""
        if not self.fitted_rows or not (self.ties or self._curved or self.predictor.span):
            return np.array([self.counts == 0])
        inputs = self.inputs(values)
        held = self._held(inputs)
        found = (np.abs(inputs - held)[:, self._curved] > REACH).any(axis=1)
        for tie in self.ties:
            found |= np.abs(tie[0] + inputs @ tie[1:]) > _BROKEN_TIE
        if self.predictor.span:
            found |= np.isin(self.predictor.of(held)[0], self.predictor.span)
        return np.asarray(found)

    def pulled_in(self, values: Values, deviations: float) -> Values:
        """Only along curves, since a line holds anywhere."""
        found = dict(values)
        for own in (self.numeric[place] for place in self._curved):
            low, high = (own.centre + own.scale * end for end in (own.low, own.high))
            beyond = values[own.name] - values[own.name].clip(low, high)
            most = deviations * own.scale
            found[own.name] = values[own.name] - beyond.clip(-most, most)
        return found

    def filled(self) -> Self:
        """The regression without its sampling error."""
        plain = {name: replace(own, covariances=None) for name, own in self._predictors.items()}
        return replace(self, counts=None, **plain)  # type: ignore[arg-type]

    def resting_on(self, rows: float) -> Self:
        """A fitted regression with the sampling error of so many rows."""
        ratio = self.fitted_rows / max(rows, 1)
        wider = {
            name: replace(own, covariances=ratio * own.covariances)
            for name, own in self._predictors.items()
            if own.covariances is not None
        }
        return replace(self, counts=np.array(rows), **wider)  # type: ignore[arg-type]

    def redrawn(self, generator: np.random.Generator) -> Self:
        """A fitted regression with its parameters drawn from their sampling error."""
        drawn = {name: own.redrawn(generator) for name, own in self._predictors.items()}
        return replace(self, counts=None, **drawn)  # type: ignore[arg-type]

    @property
    def curved_parents(self) -> list[str]:
        """The numeric ones along which the mean is not a straight line."""
        return [self.numeric[place].name for place in self._curved if place < len(self.numeric)]

    @property
    def width(self) -> int:
        """The number of inputs."""
        return len(self.numeric) + sum(parent.size - 1 for parent in self.categorical)

    def inputs(self, values: Values) -> Floats:
        """[row, input]."""
        numbers = [(values[own.name] - own.centre) / own.scale for own in self.numeric]
        states = [(values[own.name], own.size) for own in self.categorical]
        return encoded(numbers, states, len(values[self.parents[0]]) if self.parents else 1)

    def _predicted(self, inputs: Floats) -> Floats:
        """Past the fitted rows a curve goes on with the slope that it has just inside them."""
        ends = self._held(inputs) if self._curved else inputs
        found = self.predictor.of(ends)
        if self._curved and len(rows := np.flatnonzero((ends != inputs).any(axis=1))):
            beyond = inputs[rows] - ends[rows]
            times = np.abs(beyond).max(axis=1) / REACH
            inside = self._held(ends[rows] - beyond / times[:, None])
            found[:, rows] += times * (found[:, rows] - self.predictor.of(inside))
            if self.predictor.span and len(self._curved) == len(self.numeric):
                found = found.clip(*self.predictor.span)
        return found

    def _held(self, inputs: Floats) -> Floats:
        """The inputs, kept within the fitted rows' range."""
        return np.asarray(np.minimum(np.maximum(inputs, self._ranges[0]), self._ranges[1]))

    @cached_property
    def _ranges(self) -> Floats:
        indicators = [(0, 1)] * (self.width - len(self.numeric))
        return np.reshape([(own.low, own.high) for own in self.numeric] + indicators, (-1, 2)).T

    @cached_property
    def _curved(self) -> list[int]:
        """The numeric inputs along which the mean is not a straight line."""
        curves = (f for f in self.predictor.factors if (f.shape, f.number) != ("power", 1))
        return sorted({factor.input for factor in curves})

    @property
    def _predictors(self) -> dict[str, Predictor]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in own.items() if isinstance(value, Predictor)}

    def _is_sound(self, factor: BasisTerm, inputs: int) -> bool:
        if factor.shape == "power" and factor.number == 1:
            return 0 <= factor.input < inputs
        known = factor.shape != "power" or factor.number in (2, 3)
        return known and 0 <= factor.input < len(self.numeric) and factor.width != 0

    def _check(self, sound: object, what: str) -> None:
        if not sound:
            raise InputError(f"the {what} of {self.variable!r} don't fit its mechanism")


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveNoise(Regression, NumericMechanism):
    """A number: a curve in its parents, plus noise of any shape whose size may depend on them."""

    shape: NoiseShape
    log_scale: Predictor | None
    """Of the noise. If None it is relative to the mean, and `predictor` is the mean's log."""
    support: NumericSupport = NumericSupport()  # noqa: RUF009 (it is frozen)

    def moments(self, values: Values) -> tuple[Floats, Floats]:
        """Each row's mean, and its variance before any limit cuts the noise."""
        inputs = self.inputs(values)
        means = self._predicted(inputs)
        if self.log_scale is None:
            means = scales = inverse_link("poisson", means)[0]
        else:
            scales = np.exp(
                self.log_scale.of(self._held(inputs) if self.log_scale.terms else inputs[:1])
            )
        return means[0].clip(*self.support.limits), scales[0] ** 2 * self.shape.variance

    def outcome(self, values: Values, noise: Floats) -> Floats:
        """The number in each row."""
        locations, scales = self._location_scale(values)
        return self.support.nearest(locations + scales * self.shape.at(noise))

    def noise(self, values: Values, generator: np.random.Generator) -> Floats:
        """The normal score of each row's residual."""
        return normal_between(self._noise_range(values), generator)

    def inverts(self, values: Values) -> bool:
        """Unless a number is at a limit, or one of a few levels."""
        censored = np.isin(values[self.variable], self.support.limits).any()
        return not (censored or self.support.levels)

    def carried(self, values: Values, changed: Values, generator: np.random.Generator) -> Floats:
        """The residual moves with the location and the scale. It is not rounded."""
        if not self.inverts(values):
            return super().carried(values, changed, generator)
        (old, before), (new, after) = map(self._location_scale, (values, changed))
        moved = new + (values[self.variable] - old) * (after / before)
        return np.asarray(moved.clip(*self.support.limits))

    def log_density(self, values: Values) -> Floats:
        """For a rounded number, its probability divided by the step of its last decimal."""
        if self.support != NumericSupport() or len(self.shape.scores) > 2:
            return normal_mass(self._noise_range(values)) - np.log(self._steps(values))
        return normal_log_density(values[self.variable], *self.moments(values))

    def redrawn(self, generator: np.random.Generator) -> Self:
        """The noise's shape is drawn too."""
        shape = self.shape.redrawn(self.fitted_rows, generator)
        return replace(super().redrawn(generator), shape=shape)

    def _location_scale(self, values: Values) -> tuple[Floats, Floats]:
        """Near a limit the location moves outwards, so that censoring leaves the mean as fitted."""
        means, variances = self.moments(values)
        scales = np.sqrt(variances / self.shape.variance)
        if self.log_scale is None or np.isinf(self.support.limits).all():
            return means, scales
        below, above = ((limit - means) / scales for limit in self.support.limits)
        return means + scales * self.shape.shifts(below, above), scales

    def _noise_range(self, values: Values) -> Floats:
        locations, scales = self._location_scale(values)
        edges = self.support.edges(values[self.variable], self._steps(values))
        return self.shape.score((edges - locations) / scales)

    def _steps(self, values: Values) -> Floats:
        """Numbers that aren't rounded get a step far below their noise, so that ties have mass."""
        size, decimals = (
            (self.log_scale or self.predictor).coefficients[0, 0],
            self.support.decimals,
        )
        step = 1e-7 * math.exp(size) if decimals is None else 10.0**-decimals
        return np.asarray(np.maximum(step, 1e-13 * np.abs(values[self.variable])))

    @cached_property
    def _curved(self) -> list[int]:
        return [*range(len(self.numeric))] if self.log_scale is None else super()._curved


@dataclass(frozen=True, eq=False, kw_only=True)
class Count(Regression, NumericMechanism):
    """A negative binomial count. `predictor` is the log of its mean."""

    dispersion: float
    """The variance is mean + dispersion * mean². Near 0 the count is Poisson."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(self.dispersion > 0, "variances")

    def moments(self, values: Values) -> tuple[Floats, Floats]:
        """Each row's mean and variance."""
        means = inverse_link("poisson", self._predicted(self.inputs(values)))[0][0]
        return means, means + self.dispersion * means**2

    def outcome(self, values: Values, noise: Floats) -> Floats:
        """The quantile at each row's noise, by bisection within Cantelli's inequality."""
        from scipy.special import ndtr

        shares = ndtr(noise.clip(-8, 8))
        means, variances, _ = np.broadcast_arrays(*self.moments(values), noise)
        odds = shares / (1 - shares)
        low = np.floor(means - np.sqrt(variances / odds)).clip(0, 2.0**52) - 1
        high = np.ceil(means + np.sqrt(variances * odds)).clip(0, 2.0**52)
        while len(rows := np.flatnonzero(high - low > 1)):
            middle = (low[rows] + high[rows]) // 2
            enough = self._at_most(middle, means[rows]) >= shares[rows]
            high[rows[enough]], low[rows[~enough]] = middle[enough], middle[~enough]
        return np.asarray(high)

    def noise(self, values: Values, generator: np.random.Generator) -> Floats:
        """The randomised quantile residuals (Dunn and Smyth 1996)."""
        from scipy.special import ndtri

        means, own = self.moments(values)[0], values[self.variable]
        return normal_between(ndtri(self._at_most(own - np.array([[1], [0]]), means)), generator)

    def log_density(self, values: Values) -> Floats:
        """The log probability of each row's own count."""
        return negative_binomial(values[self.variable], self.moments(values)[0], self.dispersion)

    def _at_most(self, counts: Floats, means: Floats) -> Floats:
        from scipy.special import betainc

        share = 1 / (1 + self.dispersion * means)
        return np.where(counts < 0, 0.0, betainc(1 / self.dispersion, counts + 1, share))

    @cached_property
    def _curved(self) -> list[int]:
        return [*range(len(self.numeric))]


@dataclass(frozen=True, eq=False, kw_only=True)
class Logistic(Regression, CategoricalMechanism):
    """A category with any parents. `predictor` gives each state's log odds."""

    states: tuple[str, ...]

    def __post_init__(self) -> None:
        freeze_names(self, "states")
        super().__post_init__()

    def chances(self, values: Values) -> Floats:
        """[state, row]: the probabilities given the parents."""
        return inverse_link("multinomial", self._predicted(self.inputs(values)))[0]

    def outcome(self, values: Values, noise: Floats) -> NDArray[np.int16]:
        """The state in each row."""
        from docause.models.inverse_transform import states_at

        chances = self.chances(values).T
        return states_at(chances, np.arange(len(chances), dtype=np.int32), noise)

    def log_density(self, values: Values) -> Floats:
        """The log probability of each row's own state."""
        odds = self._predicted(self.inputs(values))
        own = np.take_along_axis(odds, values[self.variable][None], 0)[0]
        return np.asarray(own - inverse_link("multinomial", odds)[1])


def negative_binomial(counts: Floats, means: Floats, dispersion: float) -> Floats:
    """The log probabilities, which are -inf for what is no count."""
    from scipy.special import betaln, xlogy

    size, whole = 1 / dispersion, np.maximum(counts, 0).round()
    ways = -betaln(size, whole + 1) - np.log(size + whole)
    logs = ways + xlogy(whole, means / (size + means)) - size * np.log1p(means / size)
    return np.where(counts == whole, logs, -np.inf)


def radial(points: Floats, centres: Floats, width: float) -> Floats:
    """[point, centre]: the product of a bump in each coordinate."""
    away = points @ (2 * centres.T) - (points**2).sum(axis=1)[:, None] - (centres**2).sum(axis=1)
    return np.asarray(np.exp(np.maximum(away / width**2, -50)))


def _factors(term: BasisTerm | None) -> Iterator[BasisTerm]:
    while term is not None:
        yield term
        term = term.times
