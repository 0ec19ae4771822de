"""Least squares for linear Gaussian variables, and the steps of EM where cells are missing."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.base.errors import LimitError
from docause.graphs.graph import Graph
from docause.models.mechanisms import LinearGaussian, flat_index
from docause.models.queries.gaussian import alike_rows, linear_system
from docause.stats.regression.least_squares import solve_gram
from docause.tables.table import Categorical, Continuous, Table

_CELLS_AT_ONCE = 2_000_000

_LEAST_NOISE = 1e-10
"""As a share of the variable's variance."""


def fit_linear_gaussian(dag: Graph, data: Table, variable: str) -> LinearGaussian:
    """A line for each combination of the variable's switches, from rows that show its family."""
    family = _Family(dag, data, variable)
    return family.fit({name: np.asarray(data[name]) for name in family.names})


class _Family:
    """One continuous variable with its parents, and the line that each row belongs to."""

    def __init__(self, dag: Graph, data: Table, variable: str) -> None:
        parents = [data[name] for name in dag.parents(variable)]
        self.switches = [column for column in parents if isinstance(column, Categorical)]
        self.names = (*(c.name for c in parents if isinstance(c, Continuous)), variable)
        self.shape = tuple(len(column.states) for column in self.switches)
        codes = [column.codes for column in self.switches]
        self.lines = np.zeros(len(data), np.int64) + flat_index(codes, self.shape)
        self.usable = ~data.rows_where_cut(variable)
        for column in self.switches:
            self.usable &= ~column.missing

    def fit(
        self,
        numbers: Mapping[str, Floats],
        covariance: Floats | float = 0.0,
        masses: Floats | None = None,
    ) -> LinearGaussian:
        """From the whole rows. `covariance` is each line's filled cells' covariance."""
        values = np.array([numbers[name] for name in self.names])
        rows, lines = self.usable & ~np.isnan(values).any(axis=0), self.lines
        if not rows.all():
            values, lines = values[:, rows], lines[rows]
        masses = None if masses is None else masses[rows]
        counts, centres, scatter = _moments(values, lines, math.prod(self.shape), masses)
        scatter += covariance
        inputs, across = scatter[:, :-1, :-1], scatter[:, :-1, -1]
        weights = solve_gram(inputs, across)
        residual = np.maximum(scatter[:, -1, -1] - (weights * across).sum(axis=1), 0)
        freedom = counts - len(self.names)
        filler = float(np.nanvar(numbers[self.names[-1]])) if freedom.min() < 1 else 0.0
        arrays = (
            centres[:, -1] - (weights * centres[:, :-1]).sum(axis=1),
            weights,
            np.where(freedom > 0, residual / np.maximum(freedom, 1), filler),
            counts,
            centres[:, :-1],
            inputs,
        )
        switches = tuple(column.name for column in self.switches)
        shaped = (array.reshape(self.shape + array.shape[1:]) for array in arrays)
        return LinearGaussian(self.names[-1], switches, self.names[:-1], *shaped)


def _moments(
    values: Floats, lines: Integers, size: int, masses: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """For each line its rows' mass, their means, and their sums of products about the means."""
    counts, width = np.bincount(lines, minlength=size), len(values)
    centres, scatter = np.zeros((size, width)), np.zeros((size, width, width))
    order = np.argsort(lines.astype(np.min_scalar_type(size)), kind="stable") if size > 1 else None
    ends = counts.cumsum()
    for line in np.flatnonzero(counts):
        rows = slice(None) if order is None else order[ends[line] - counts[line] : ends[line]]
        own, weights = values[:, rows], None if masses is None else masses[rows] + 1e-100
        moved = own - own[:, :1]  # a constant column then has a scatter of exactly 0
        means = np.average(moved, axis=1, weights=weights, keepdims=True)
        moved -= means
        centres[line] = own[:, 0] + means[:, 0]
        scatter[line] = (moved if weights is None else moved * weights) @ moved.T
    return np.bincount(lines, masses, size).astype(float), centres, scatter


class IncompleteGaussians:
    """The steps of EM, over the rows that show every switch.

    It starts from lines fitted to the rows that show a whole family, and keeps their counts.
    """

    def __init__(self, dag: Graph, data: Table, whole: Sequence[LinearGaussian]) -> None:
        self._whole, self._names = whole, [own.variable for own in whole]
        self._families = families = [_Family(dag, data, name) for name in self._names]
        self._switches = {c.name: c.codes for family in families for c in family.switches}
        keys = np.array([*self._switches.values(), data.regime_codes])
        values = np.array([data[name] for name in self._names])
        among, self._missing = keys.min(axis=0) >= 0, np.isnan(values)
        if not among.any():
            raise LimitError(f"{data.source}: every row has too many missing cells for EM")
        for family in families:
            family.usable &= among
        self._groups = alike_rows(keys, np.flatnonzero(among & self._missing.any(axis=0)))
        self._means, self._spreads = np.nanmean(values, axis=1), np.nanvar(values, axis=1)
        self._spreads[self._spreads == 0] = 1.0
        self._filled = np.where(self._missing, self._means[:, None], values)
        self._numbers = dict(zip(self._names, self._filled, strict=True))
        self._places = [[self._names.index(name) for name in own.names] for own in families]
        self._codes = {name: np.maximum(codes, 0) for name, codes in self._switches.items()}
        self._lines = [family.fit(self._numbers) for family in families]
        self.start = self._packed()

    def improved(self, parameters: Floats) -> tuple[Floats, float]:
        """The next parameters, and the mean log-likelihood at the old."""
        rows = np.ones(self._filled.shape[1])
        logs, bonus = self.expect(parameters, rows)
        return self.maximise(rows), (logs.sum() + bonus) / len(rows)

    def feasible(self, leap: Floats, near: Floats) -> Floats:
        """No parameter may move by more than 1, which for a variance is a factor of e."""
        return near + (leap - near) / max(np.abs(leap - near).max(), 1)

    def expect(self, parameters: Floats, masses: Floats) -> tuple[Floats, float]:
        """The E step for rows of these masses. Returns each row's log-density, and a bonus.

        Unbiased variances maximise the sum of the two.
        """
        self._lines = list(self._unpacked(parameters))
        families, logs, bonus = self._families, np.zeros(len(masses)), 0.0
        totals = [np.zeros((math.prod(f.shape), len(f.names), len(f.names))) for f in families]
        size = max(1, _CELLS_AT_ONCE // len(families) ** 2)
        for start in range(0, len(self._groups), size):
            groups = self._groups[start : start + size]
            firsts, covariance = (
                np.array([rows[0] for rows in groups]),
                self._fill(groups, masses, logs),
            )
            for family, total, own in zip(families, totals, self._places, strict=True):
                used = family.usable[firsts]
                np.add.at(total, family.lines[firsts[used]], covariance[np.ix_(used, own, own)])
        self._totals = totals
        for family, line in zip(families, self._lines, strict=True):
            logs += line.log_density(self._codes | self._numbers) * family.usable
            bonus += len(family.names) * np.log(line.variances).sum() / 2
        return logs, bonus

    def maximise(self, masses: Floats) -> Floats:
        """The M step, after the E step for the same masses."""
        both = zip(self._families, self._totals, strict=True)
        self._lines = [family.fit(self._numbers, covariance, masses) for family, covariance in both]
        return self._packed()

    def mechanisms(self, parameters: Floats) -> list[LinearGaussian]:
        """The lines of the last M step."""
        return [
            replace(new, counts=old.counts, centres=old.centres, scatter=old.scatter)
            for new, old in zip(self._lines, self._whole, strict=True)
        ]

    def _packed(self) -> Floats:
        """The slopes, heights and log variances, as they would be for standardised variables."""
        parts = []
        for own, places in zip(self._lines, self._places, strict=True):
            means, scales = self._means[places], np.sqrt(self._spreads[places])
            heights = (own.intercepts + own.weights @ means[:-1] - means[-1]) / scales[-1]
            noise = np.log(np.maximum(own.variances / scales[-1] ** 2, _LEAST_NOISE))
            parts += [own.weights * scales[:-1] / scales[-1], heights, noise]
        return np.concatenate(parts, axis=None)

    def _unpacked(self, parameters: Floats) -> Iterator[LinearGaussian]:
        for own, places in zip(self._lines, self._places, strict=True):
            means, scales = self._means[places], np.sqrt(self._spreads[places])
            ends = own.weights.size + own.intercepts.size * np.arange(3)
            slopes, heights, noise, parameters = np.split(parameters, ends)
            weights = slopes.reshape(own.weights.shape) * scales[-1] / scales[:-1]
            heights = heights.reshape(own.intercepts.shape) * scales[-1] + means[-1]
            variances = np.exp(noise).reshape(own.variances.shape) * scales[-1] ** 2
            line = heights - weights @ means[:-1], weights, variances
            yield LinearGaussian(own.variable, own.switches, own.inputs, *line)

    def _fill(self, groups: Sequence[Integers], masses: Floats, logs: Floats) -> Floats:
        """Move missing cells to their means given the rest, and sum each group's covariances.

        `logs` get what integrating over those cells adds to the density at their means.
        """
        filled, missing, size = self._filled, self._missing, len(self._names)
        precisions, pulls = self._normal_laws(np.array([rows[0] for rows in groups]))
        rows, owners = np.concatenate(groups), np.repeat(range(len(groups)), [*map(len, groups)])
        counts, covariance = missing[:, rows].sum(axis=0), np.zeros(precisions.size)
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for some in np.array_split(alike, 1 + len(alike) * count * size // _CELLS_AT_ONCE):
                part = rows[some]
                where = missing[:, part].T.nonzero()[1].reshape(len(part), count)
                lines = owners[some, None] * size + where
                cells = lines[:, :, None] * size + where[:, None]
                covariances = np.linalg.inv(precisions.ravel()[cells])
                pushes = np.einsum(
                    "rck,kr->rc", precisions.reshape(-1, size)[lines], filled[:, part]
                )
                moves = np.einsum("rcd,rd->rc", covariances, pulls.ravel()[lines] - pushes)
                filled[where, part[:, None]] += moves
                logs[part] += np.linalg.slogdet(covariances)[1] / 2
                covariances *= masses[part, None, None]
                covariance += np.bincount(cells.ravel(), covariances.ravel(), len(covariance))
        return covariance.reshape(precisions.shape)

    def _normal_laws(self, rows: Integers) -> tuple[Floats, Floats]:
        """For each row the precision of its continuous cells, and its product with their means."""
        states = {name: codes[rows] for name, codes in self._switches.items()}
        matrix, shift, noise = linear_system(self._lines, states, {}, len(rows))
        usable = np.transpose([family.usable[rows] for family in self._families])
        matrix = np.where(usable[..., None], matrix, np.eye(len(self._names)))
        shift, noise = np.where(usable, shift, self._means), np.where(usable, noise, self._spreads)
        weighed = matrix.mT / noise[:, None]
        return weighed @ matrix, (weighed @ shift[..., None])[..., 0]
