"""Least squares on covariates: their columns as numbers, and the terms made of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import LimitError
from docause.estimation.question import Floats
from docause.tables.table import Categorical, Column

Mask = NDArray[np.bool_]

MAX_INPUTS = 1_000
MAX_INPUT_CELLS = 100_000_000
"""Rows times inputs. A regression holds about five such arrays."""

_MOST_STRATA = 100
_KNOTS = np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])


class BasisTerm(NamedTuple):
    """One column of a design: a function of an input and a number, perhaps times another term."""

    shape: Literal["power", "log", "hinge", "bump", "above", "below", "at"]
    input: int
    number: float
    width: float = 1.0
    times: "BasisTerm | None" = None

    def of(self, inputs: Floats) -> Floats:
        """The column for these rows."""
        own = self._alone(inputs[:, self.input])
        return own if self.times is None else own * self.times.of(inputs)

    def _alone(self, x: Floats) -> Floats:
        if self.shape == "power":
            return np.asarray(math.prod([x] * int(self.number - 1), start=x))
        if self.shape == "log":
            return np.log(np.maximum(x - self.number, 1e-12))
        if self.shape == "hinge":
            return np.maximum(x - self.number, 0)
        if self.shape == "bump":
            away = np.square(x - self.number) * (-1 / self.width**2)
            return np.asarray(np.exp(np.maximum(away, -50, out=away), out=away))
        compare = {"above": np.greater, "below": np.less, "at": np.equal}[self.shape]
        return np.asarray(compare(x, self.number), np.float64)


class Inputs:
    """Columns as numbers: the continuous ones first and standardised, then indicators of states.

    Where the categorical columns have few combinations, each has its own indicator.
    """

    def __init__(self, columns: Sequence[Column], rows: Mask) -> None:
        numeric = [c for c in columns if not isinstance(c, Categorical)]
        self.names, count = [column.name for column in numeric], int(rows.sum())
        groups = _groups([c.codes[rows] for c in columns if isinstance(c, Categorical)])
        width = len(numeric) + sum(int(group.max()) for group in groups)
        if width > MAX_INPUTS or width * count > MAX_INPUT_CELLS:
            raise LimitError(
                f"the regression would have {width:,} inputs and {count:,} rows; the limits are "
                f"{MAX_INPUTS:,} inputs and {MAX_INPUT_CELLS:,} cells"
            )
        self.values: Floats = np.empty((count, width), order="F")
        for place, column in enumerate(numeric):
            self.values[:, place] = column.values[rows]
        indicators = (group == code for group in groups for code in range(1, group.max() + 1))
        for place, indicator in enumerate(indicators, len(numeric)):
            self.values[:, place] = indicator
        numbers = self.values[:, : len(numeric)]
        self.centres, self.scales = numbers.mean(axis=0), numbers.std(axis=0)
        self.scales[self.scales == 0] = 1
        numbers -= self.centres
        numbers /= self.scales

    def linear(self, among: Iterable[int] | None = None) -> list[BasisTerm]:
        """A term for each input."""
        return [BasisTerm("power", i, 1) for i in self._indices(among)]

    def bends(
        self, among: Iterable[int] | None = None, *, smooth: Sequence[int] = ()
    ) -> list[BasisTerm]:
        """Curves in each continuous input, and a step unless the input is to be `smooth`."""
        numeric = [i for i in self._indices(among) if i < len(self.names)]
        steps = [BasisTerm("above", i, 0.0) for i in numeric if i not in smooth]
        return steps + [term for i in numeric for term in self._curves[i]]

    def set_to(self, doses: Mapping[str, float]) -> Floats:
        """The inputs with these continuous columns held at a value."""
        values = self.values.copy(order="F") if doses else self.values
        for name, dose in doses.items():
            values[:, self.names.index(name)] = self.standard(name, dose)
        return values

    def standard(self, name: str, value: float) -> float:
        """A continuous column's value as an input."""
        place = self.names.index(name)
        return float((value - self.centres[place]) / self.scales[place])

    @cached_property
    def _curves(self) -> list[list[BasisTerm]]:
        return [self._curves_in(i) for i in range(len(self.names))]

    def _curves_in(self, i: int) -> list[BasisTerm]:
        values, zero = np.sort(self.values[:, i]), float(-self.centres[i] / self.scales[i])
        terms = [BasisTerm("power", i, 2), BasisTerm("power", i, 3)]
        terms += [BasisTerm("log", i, zero)] if values[0] > zero + 1e-12 else []
        knots = np.unique(values[(_KNOTS * len(values)).astype(int)])
        times = np.searchsorted(values, knots, "right") - np.searchsorted(values, knots)
        terms += [BasisTerm("at", i, x) for x in knots[times > 0.1 * len(values)].tolist()]
        terms += [BasisTerm("hinge", i, knot) for knot in knots[1::2].tolist()]
        widths = (knots[2:] - knots[:-2]).tolist()
        return terms + [BasisTerm("bump", i, *own) for own in zip(knots[1:], widths, strict=False)]

    def _indices(self, among: Iterable[int] | None) -> Iterable[int]:
        return range(self.values.shape[1]) if among is None else among


class WeightedLeastSquares:
    """A least-squares fit, in which rows may have different masses."""

    def __init__(self, matrix: Floats, target: Floats, masses: Floats | None = None) -> None:
        self.matrix, self.target = matrix, target
        plain = masses is None or (masses == 1).all()
        self._weighted = matrix if masses is None or plain else matrix * masses[:, None]
        self.inverse = _inverse(self._weighted.T @ matrix)
        self.weights: Floats = self.inverse @ (self._weighted.T @ target)
        self.residuals: Floats = target - matrix @ self.weights

    @cached_property
    def errors(self) -> Floats:
        """Each row's residual from the fit to the other rows."""
        leverage = np.einsum("ij,ij->j", self.inverse @ self.matrix.T, self._weighted.T)
        if not (alone := leverage > 1 - 1e-6).any():
            return np.asarray(self.residuals / (1 - leverage))
        errors = self.residuals / np.where(alone, 1, 1 - leverage)
        return np.where(alone, (self.target if alone.all() else errors).std(), errors)

    def row_weights(self, direction: Floats) -> Floats:
        """How much each row's target counts in `direction @ weights`."""
        return np.asarray(self._weighted @ (self.inverse @ direction))


def design(inputs: Floats, terms: Sequence[BasisTerm]) -> Floats:
    """A column of ones and a column for each term."""
    matrix = np.empty((len(inputs), len(terms) + 1), order="F")
    matrix[:, 0] = 1
    for place, term in enumerate(terms, 1):
        matrix[:, place] = term.of(inputs)
    return matrix


def taken(inputs: Floats, rows: Mask | NDArray[np.intp]) -> Floats:
    """These rows, with each column still in one piece."""
    places = np.flatnonzero(rows) if rows.dtype == bool else rows
    return inputs.T.take(places, axis=1).T


def _inverse(gram: Floats) -> Floats:
    """A generalised inverse that doesn't depend on the columns' scales."""
    scales = np.sqrt(np.diag(gram))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh(gram / scales / scales[:, None])
    kept = values > 1e-11 * values.max(initial=0)
    vectors = vectors[:, kept] / scales[:, None]
    return np.asarray(vectors / values[kept] @ vectors.T)


def _groups(codes: Sequence[NDArray[np.int16]]) -> list[NDArray[np.intp]]:
    """Each column's states that occur, numbered from 0, or else their combinations if few."""
    groups = list(map(_renumbered, codes))
    together = np.zeros(len(codes[0]) if codes else 0, np.intp)
    for group in groups:
        together = _renumbered(together * (group.max() + 1) + group)
        if together.max() >= np.clip(len(together) // 30, 8, _MOST_STRATA):
            return groups
    return [together] if groups else []


def _renumbered(codes: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes], np.intp)
