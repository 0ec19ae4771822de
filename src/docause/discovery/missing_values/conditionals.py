"""Quick, smoothed models of one variable given its parents, from which missing cells are drawn.

Unlike a network's mechanisms they allow a categorical child of continuous parents, and they cover
the rows in which the child was set, where it depends on the regime alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_MOST_CELLS = 1 << 16
_MOST_PAIRED = 4
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Grid:
    """A table without gaps: state codes, and continuous columns scaled to unit variance."""

    values: list[NDArray[Any]]
    sizes: Sequence[int]
    """Each column's number of states, or 0 if it is continuous."""
    cut: Sequence[NDArray[np.bool_] | None]
    """For each column that was ever set, the rows in which it was."""
    regime_codes: NDArray[np.int32]
    knots: Sequence[float] = ()
    """Where the effect of one number on another may bend."""


class ImputationModel:
    """What both kinds share. Each combination of the categorical parents is a cell."""

    def __init__(self, grid: Grid, child: int, parents: Sequence[int]) -> None:
        self.grid, self.child = grid, child
        self.inputs = [parent for parent in parents if not grid.sizes[parent]]
        self.switches: list[int] = []
        self.natural_cells = 1
        for parent in parents:
            if 0 < grid.sizes[parent] * self.natural_cells <= _MOST_CELLS:
                self.switches.append(parent)
                self.natural_cells *= grid.sizes[parent]
        regimes = 0 if grid.cut[child] is None else int(grid.regime_codes.max()) + 1
        self.cell_count = self.natural_cells + regimes

    def cells(self, rows: Indices) -> Indices:
        """Each row's cell. Those past `natural_cells` are the regimes that set the child."""
        grid = self.grid
        cells = np.zeros(len(rows), np.intp)
        for switch in self.switches:
            cells *= grid.sizes[switch]
            cells += grid.values[switch].take(rows)
        if (cut := grid.cut[self.child]) is None:
            return cells
        return np.where(cut[rows], self.natural_cells + grid.regime_codes[rows], cells)

    def design(self, rows: Indices) -> tuple[Indices, Floats]:
        """Each row's cell, and its continuous parents followed by a one."""
        cells, inputs = self.cells(rows), np.ones((len(rows), len(self.inputs) + 1))
        for place, parent in enumerate(self.inputs):
            inputs[:, place] = self.grid.values[parent].take(rows) * (cells < self.natural_cells)
        return cells, inputs


class CategoricalConditional(ImputationModel):
    """A categorical child: a table, tilted by linear discriminants of the continuous parents."""

    def __init__(self, grid: Grid, child: int, parents: Sequence[int], rows: Indices) -> None:
        super().__init__(grid, child, parents)
        cells, inputs = self.design(rows)
        size, states = grid.sizes[child], grid.values[child][rows]
        groups = cells * size + states
        counts = np.bincount(groups, minlength=self.cell_count * size).reshape(-1, size)
        smoothed = counts + (counts.sum(axis=0) + 1) / (len(rows) + size)
        self.logits = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
        if self.inputs:
            sums = _sums(groups, inputs[:, :-1], counts.size).reshape(*counts.shape, -1)
            pooled = sums.sum(axis=0) / (counts.sum(axis=0)[:, None] + 1)
            means = (sums + pooled) / (counts[..., None] + 1)
            means[self.natural_cells :] = 0
            spread = (inputs[:, :-1] - means[cells, states])[cells < self.natural_cells]
            covariance = (spread.T @ spread + np.eye(len(self.inputs))) / (len(spread) + 1)
            self.weights = means @ np.linalg.inv(covariance)
            self.logits -= (self.weights * means).sum(axis=-1) / 2

    def log_chances(self, rows: Indices) -> Floats:
        """For each row, the log probability of each state. In memory the states come first."""
        cells, inputs = self.design(rows)
        logits: Floats = self.logits.T.take(cells, axis=1)
        if self.inputs:
            logits += np.einsum("rsi,ri->sr", self.weights[cells], inputs[:, :-1])
            logits -= np.logaddexp.reduce(logits)
        return logits.T

    def log_density(self, rows: Indices) -> Floats:
        """The log probability of each row's own state."""
        states: Indices = self.grid.values[self.child][rows]
        if self.inputs:
            return self.log_chances(rows)[np.arange(len(rows)), states]
        own: Floats = self.logits.take(self.cells(rows) * self.logits.shape[1] + states)
        return own

    def draw(self, rows: Indices, generator: np.random.Generator) -> Indices:
        """A state for each row, given its parents alone."""
        return draw_states(self.log_chances(rows), generator)


class GaussianConditional(ImputationModel):
    """A continuous child: a regression in each cell, drawn towards the one over all cells.

    If the grid has knots, all cells share the bends at those and the products of two parents.
    """

    def __init__(self, grid: Grid, child: int, parents: Sequence[int], rows: Indices) -> None:
        super().__init__(grid, child, parents)
        cells, inputs = self.design(rows)
        own, width = grid.values[child][rows], inputs.shape[1]
        self.bends = np.zeros(0)
        if self.inputs and len(grid.knots):
            terms = self._curves(inputs)
            self.bends = _fit_bends(cells, inputs, terms, own)
            own = own - self.bends @ terms
        natural = inputs * (cells < self.natural_cells)[:, None]
        pooled = np.linalg.solve(natural.T @ natural + 1e-9 * np.eye(width), natural.T @ own)
        self.weights = np.tile(pooled, (self.cell_count, 1))
        if self.cell_count > 1:
            grams = np.stack([_sums(cells, inputs * x[:, None], self.cell_count) for x in inputs.T])
            moments = _sums(cells, inputs * (own - inputs @ pooled)[:, None], self.cell_count)
            ridged = grams.transpose(1, 0, 2) + 0.1 * np.eye(width)
            self.weights += np.linalg.solve(ridged, moments[..., None])[..., 0]
        squares = (own - np.einsum("ri,ri->r", self.weights[cells], inputs)) ** 2
        counts = np.bincount(cells, minlength=self.cell_count)
        totals = np.bincount(cells, squares, self.cell_count) + width * squares.mean()
        self.variances = np.maximum(totals / np.maximum(counts, width), _LEAST_VARIANCE)

    def moments(self, rows: Indices) -> tuple[Floats, Floats, Floats]:
        """Each row's mean and variance, and the straight weights of its continuous parents."""
        cells, inputs = self.design(rows)
        weights = self.weights[cells]
        slopes = weights[:, :-1] * (cells < self.natural_cells)[:, None]
        means = np.einsum("ri,ri->r", weights, inputs)
        if len(self.bends):
            means += self.bends @ self._curves(inputs)
        return means, self.variances[cells], slopes

    def log_density(self, rows: Indices) -> Floats:
        """The log density of each row's own value, but for a constant."""
        means, variances, _ = self.moments(rows)
        errors: Floats = self.grid.values[self.child][rows] - means
        return -(errors**2 / variances + np.log(variances)) / 2

    def draw(self, rows: Indices, generator: np.random.Generator) -> Floats:
        """A value for each row, given its parents alone."""
        means, variances, _ = self.moments(rows)
        return generator.normal(means, np.sqrt(variances))

    def _curves(self, inputs: Floats) -> Floats:
        """[term, row]. Hinges open outwards, so that one with few rows leaves the line as it is."""
        knots, lines = np.array(self.grid.knots)[:, None, None], inputs.T[:-1].copy()
        hinges = np.maximum((lines - knots) * np.where(knots < 0, -1, 1), 0)
        pairs = combinations(np.tanh(lines / 1.5) if len(lines) <= _MOST_PAIRED else (), 2)
        products = [term for a, b in pairs for term in (a * b, a * a * b, a * b * b)]
        return np.vstack([*hinges, *products])


def _fit_bends(cells: Indices, inputs: Floats, terms: Floats, values: Floats) -> Floats:
    """The terms' weights in a ridge regression that also has the lines and each cell's mean."""
    design = np.vstack([terms, inputs.T[:-1]])
    sizes = np.maximum(np.bincount(cells), 1)
    design -= (_sums(cells, design.T, len(sizes)).T / sizes)[:, cells]
    ridge = np.where(np.arange(len(design)) < len(terms), 0.5, 1e-9)
    return np.linalg.solve(design @ design.T + np.diag(ridge), design @ values)[: len(terms)]


def draw_states(logits: Floats, generator: np.random.Generator) -> Indices:
    """One state for each row, from its unnormalised log probabilities."""
    totals = list(accumulate(np.exp(logits.T - logits.T.max(axis=0))))
    tickets = generator.random(len(logits)) * totals.pop()
    states = np.zeros(len(tickets), np.intp)
    for total in totals:
        states += total < tickets
    return states


def _sums(groups: Indices, columns: Floats, size: int) -> Floats:
    return np.stack([np.bincount(groups, column, size) for column in columns.T], 1, dtype=float)
