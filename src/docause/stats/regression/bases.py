"""Covariates as numbers, and the basis functions made of them: splines, steps and interactions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import LimitError
from docause.stats.regression.least_squares import Floats
from docause.tables.table import Categorical, Column

Mask = NDArray[np.bool_]
Shape = Literal["power", "log", "hinge", "bump", "sigmoid", "above", "below", "at"]

MAX_INPUTS = 1_000
MAX_INPUT_CELLS = 100_000_000
"""Rows times inputs. A regression holds about five such arrays."""

_MOST_STRATA = 100
_KNOTS = np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])


class BasisTerm(NamedTuple):
    """One column of a design: a function of an input and a number, perhaps times another term."""

    shape: Shape
    input: int
    number: float
    width: float = 1.0
    """The scale of a bump or a sigmoid. A hinge opens to the left if it is negative."""
    times: "BasisTerm | None" = None

    def of(self, inputs: Floats) -> Floats:
        """The column for these rows."""
        own = self.alone(inputs[:, self.input])
        return own if self.times is None else own * self.times.of(inputs)

    def alone(self, x: Floats) -> Floats:
        """The function of its own input, without the other factors."""
        if self.shape == "power":
            return np.asarray(math.prod([x] * int(self.number - 1), start=x))
        if self.shape == "log":
            return np.log(np.maximum(x - self.number, 1e-12))
        if self.shape == "hinge":
            return np.maximum(x - self.number if self.width > 0 else self.number - x, 0)
        if self.shape == "sigmoid":
            return np.tanh((x - self.number) / self.width)
        if self.shape == "bump":
            away = np.square(x - self.number) * (-1 / self.width**2)
            return np.asarray(np.exp(np.maximum(away, -50, out=away), out=away))
        compare = {"above": np.greater, "below": np.less, "at": np.equal}[self.shape]
        return np.asarray(compare(x, self.number), np.float64)


class Inputs:
    """Columns as numbers: the named ones first and standardised, then indicators of states."""

    def __init__(self, values: Floats, names: Sequence[str]) -> None:
        """Takes `values` [row, input] over, and standardises its first columns in place."""
        self.values, self.names = values, list(names)
        numbers = values[:, : len(names)]
        self.centres = numbers.mean(axis=0)
        numbers -= self.centres
        sizes = np.maximum(numbers.max(axis=0), -numbers.min(axis=0))  # squares could underflow
        numbers /= np.where(sizes, sizes, 1)
        spreads = np.sqrt(np.einsum("ij,ij->j", numbers, numbers) / len(numbers))
        numbers /= np.where(sizes, spreads, 1)
        self.scales = np.where(sizes, sizes * spreads, 1)

    @classmethod
    def of(cls, columns: Sequence[Column], rows: Mask) -> Self:
        """Where the categorical columns have few combinations, each has its own indicator."""
        numeric = [c for c in columns if not isinstance(c, Categorical)]
        groups = _groups([c.codes[rows] for c in columns if isinstance(c, Categorical)])
        numbers = [column.values[rows] for column in numeric]
        states = [(group, int(group.max()) + 1) for group in groups]
        return cls(encoded(numbers, states, int(rows.sum())), [c.name for c in numeric])

    def linear(self, among: Iterable[int] | None = None) -> list[BasisTerm]:
        """A term for each input."""
        return [BasisTerm("power", i, 1) for i in self._indices(among)]

    def splines(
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
        bumps = zip(knots[1:-1].tolist(), (knots[2:] - knots[:-2]).tolist(), strict=True)
        return terms + [BasisTerm("bump", i, *own) for own in bumps]

    def _indices(self, among: Iterable[int] | None) -> Iterable[int]:
        return range(self.values.shape[1]) if among is None else among


def encoded(
    numbers: Sequence[Floats], states: Sequence[tuple[NDArray[np.integer], int]], rows: int
) -> Floats:
    """[row, input]: the numbers, then for each (codes, size) an indicator of each state but 0."""
    width = len(numbers) + sum(size - 1 for _, size in states)
    if width > MAX_INPUTS or width * rows > MAX_INPUT_CELLS:
        raise LimitError(
            f"the regression would have {width:,} inputs and {rows:,} rows; the limits are "
            f"{MAX_INPUTS:,} inputs and {MAX_INPUT_CELLS:,} cells"
        )
    values = np.empty((rows, width), order="F")
    for place, column in enumerate(numbers):
        values[:, place] = column
    indicators = (codes == code for codes, size in states for code in range(1, size))
    for place, indicator in enumerate(indicators, len(numbers)):
        values[:, place] = indicator
    return values


def design(inputs: Floats, terms: Sequence[BasisTerm]) -> Floats:
    """A column of ones and a column for each term."""
    matrix = np.empty((len(inputs), len(terms) + 1), order="F")
    matrix[:, 0] = 1
    known: dict[tuple[object, ...], Floats] = {}
    for column, term in zip(matrix.T[1:], terms, strict=True):
        if term.times and term.times in known and (first := (*term[:-1], None)) in known:
            np.multiply(known[first], known[term.times], out=column)
        else:
            column[:] = term.of(inputs)
        known[term] = column
    return matrix


def taken(inputs: Floats, rows: Mask | NDArray[np.intp]) -> Floats:
    """These rows, with each column still in one piece."""
    places = np.flatnonzero(rows) if rows.dtype == bool else rows
    return inputs.T.take(places, axis=1).T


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
