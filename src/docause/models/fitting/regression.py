"""Least squares for the continuous variables of a network, with EM where cells are missing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from docause.base.errors import LimitError
from docause.graphs.graph import Graph
from docause.models.fitting.categorical_em import MOST_ROUNDS
from docause.models.junction_tree.triangulation import Integers, Reals
from docause.models.mechanisms import LinearGaussian
from docause.models.queries.gaussian import alike_rows, linear_system
from docause.tables.table import Categorical, Continuous, Table

_SETTLED = 1e-6
"""EM stops when no filled cell moves by more than this many standard deviations."""

_CELLS_AT_ONCE = 2_000_000

_LEAST_NOISE = 1e-10
"""As a share of the variable's variance."""


def fit_lines(dag: Graph, data: Table) -> list[LinearGaussian]:
    """A line for each continuous column and combination of its switches, from whole families."""
    numbers = {c.name: c.values for c in data.columns if isinstance(c, Continuous)}
    return [_Family(dag, data, name).fit(numbers) for name in numbers]


class _Family:
    """One continuous variable with its parents, and the line that each row belongs to."""

    def __init__(self, dag: Graph, data: Table, variable: str) -> None:
        parents = [data[name] for name in dag.parents(variable)]
        self.switches = [column for column in parents if isinstance(column, Categorical)]
        self.names = (*(c.name for c in parents if isinstance(c, Continuous)), variable)
        self.shape = tuple(len(column.states) for column in self.switches)
        self.lines = np.zeros(len(data), np.int64)
        self.usable = ~data.rows_where_cut(variable)
        for column in self.switches:
            self.lines = self.lines * len(column.states) + column.codes
            self.usable &= ~column.missing

    def fit(
        self, numbers: Mapping[str, Reals], doubt: Reals | float = 0.0, masses: Reals | None = None
    ) -> LinearGaussian:
        """From the whole rows. `doubt` is each line's filled cells' covariance."""
        values = np.array([numbers[name] for name in self.names])
        rows, lines = self.usable & ~np.isnan(values).any(axis=0), self.lines
        if not rows.all():
            values, lines = values[:, rows], lines[rows]
        masses = None if masses is None else masses[rows]
        counts, centres, scatter = _moments(values, lines, math.prod(self.shape), masses)
        scatter += doubt
        inputs, across = scatter[:, :-1, :-1], scatter[:, :-1, -1]
        scales = np.sqrt(np.diagonal(inputs, axis1=1, axis2=2)) + 1e-100
        inverse = np.linalg.pinv(inputs / scales[:, None] / scales[..., None], 1e-12, True)
        weights = np.matmul(inverse, (across / scales)[..., None])[..., 0] / scales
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

    def log_densities(
        self, own: LinearGaussian, numbers: Mapping[str, Reals], least: float
    ) -> Reals:
        """Of each row's value given its parents, up to a constant. `least` is a floor for noise."""
        lines = np.where(self.usable, self.lines, 0)
        left = numbers[own.variable] - own.intercepts.ravel()[lines]
        for name, weights in zip(
            own.inputs, own.weights.reshape(own.intercepts.size, -1).T, strict=True
        ):
            left -= weights[lines] * numbers[name]
        variances = np.maximum(own.variances.ravel(), least)
        return np.asarray(
            (left**2 / variances[lines] + np.log(variances)[lines]) * self.usable / -2
        )


def _moments(
    values: Reals, lines: Integers, size: int, masses: Reals | None
) -> tuple[Reals, Reals, Reals]:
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


class LineFilling:
    """The rounds of EM, over the rows that show every switch.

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
            raise LimitError(f"{data.source}: every row has too many blanks for EM")
        for family in families:
            family.usable &= among
        self._groups = alike_rows(keys, np.flatnonzero(among & self._missing.any(axis=0)))
        self._means, self._spreads = np.nanmean(values, axis=1), np.nanvar(values, axis=1)
        self._spreads[self._spreads == 0] = 1.0
        self._filled = np.where(self._missing, self._means[:, None], values)
        self._numbers = dict(zip(self._names, self._filled, strict=True))
        self._lines = [family.fit(self._numbers) for family in families]
        self.settled = False

    def converged(self) -> list[LinearGaussian]:
        """The lines at EM's fixed point."""
        masses = np.ones(self._filled.shape[1])
        for _ in range(MOST_ROUNDS):
            self.weighed_round(masses)
            if self.settled:
                break
        return self.lines()

    def weighed_round(self, masses: Reals) -> Reals:
        """Refit to rows of these masses. Returns each row's log-density at the old lines."""
        families, missing, logs = self._families, self._missing, np.zeros(len(masses))
        before = self._filled[missing]
        doubts = [np.zeros((math.prod(f.shape), len(f.names), len(f.names))) for f in families]
        places = [[self._names.index(name) for name in family.names] for family in families]
        size = max(1, _CELLS_AT_ONCE // len(families) ** 2)
        for start in range(0, len(self._groups), size):
            groups = self._groups[start : start + size]
            firsts, doubt = np.array([rows[0] for rows in groups]), self._fill(groups, masses, logs)
            for family, total, own in zip(families, doubts, places, strict=True):
                used = family.usable[firsts]
                np.add.at(total, family.lines[firsts[used]], doubt[np.ix_(used, own, own)])
        for place, (family, doubt) in enumerate(zip(families, doubts, strict=True)):
            least = _LEAST_NOISE * self._spreads[place]
            logs += family.log_densities(self._lines[place], self._numbers, least)
            self._lines[place] = family.fit(self._numbers, doubt, masses)
        variables, rows = missing.nonzero()
        moves = np.abs(self._filled[missing] - before) * masses[rows]
        self.settled = bool(np.all(moves < _SETTLED * np.sqrt(self._spreads)[variables]))
        return logs

    def lines(self) -> list[LinearGaussian]:
        """The lines so far."""
        return [
            replace(new, counts=old.counts, centres=old.centres, scatter=old.scatter)
            for new, old in zip(self._lines, self._whole, strict=True)
        ]

    def _fill(self, groups: Sequence[Integers], masses: Reals, logs: Reals) -> Reals:
        """Move missing cells to their means given the rest, and sum each group's covariances.

        `logs` get what integrating over those cells adds to the density at their means.
        """
        filled, missing, size = self._filled, self._missing, len(self._names)
        precisions, pulls = self._normal_laws(np.array([rows[0] for rows in groups]))
        rows, owners = np.concatenate(groups), np.repeat(range(len(groups)), [*map(len, groups)])
        gaps, doubt = missing[:, rows].sum(axis=0), np.zeros(precisions.size)
        for count in np.unique(gaps):
            alike = np.flatnonzero(gaps == count)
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
                doubt += np.bincount(cells.ravel(), covariances.ravel(), len(doubt))
        return doubt.reshape(precisions.shape)

    def _normal_laws(self, rows: Integers) -> tuple[Reals, Reals]:
        """For each row the precision of its continuous cells, and its product with their means."""
        states = {name: codes[rows] for name, codes in self._switches.items()}
        matrix, shift, noise = linear_system(self._lines, states, {}, len(rows))
        usable = np.transpose([family.usable[rows] for family in self._families])
        matrix = np.where(usable[..., None], matrix, np.eye(len(self._names)))
        shift, noise = np.where(usable, shift, self._means), np.where(usable, noise, self._spreads)
        weighed = matrix.mT / np.maximum(noise, _LEAST_NOISE * self._spreads)[:, None]
        return weighed @ matrix, (weighed @ shift[..., None])[..., 0]
