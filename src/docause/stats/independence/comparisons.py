"""Tests within an experiment and between two, each with an upper bound on what it missed."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from docause.base.arrays import Floats
from docause.graphs.checks import Check, Trial
from docause.graphs.nodesets import members, node_set
from docause.native.chi_squared import DETERMINED
from docause.stats.curves import centred_ranks, orthonormal, polynomials
from docause.stats.independence.chi_squared import log_p_values, of_counts
from docause.stats.independence.designs import Columns, DesignMatrix, Rows, indicators
from docause.tables.table import Categorical, Table

_FEWEST_ROWS = 10
_ROWS_OF_A_PATTERN = 30
_MOST_PATTERNS = 8
_MOST_STATES = 30
_MOST_CELLS = 1 << 22


class EffectBound(NamedTuple):
    """A chi-squared statistic, and how many rows of a well-balanced experiment it is worth."""

    value: float = 0.0
    freedom: float = 0.0
    rows: float = 0.0
    cautious: float = 0.0
    """A value whose tail can be trusted where cells are nearly empty."""

    @property
    def log_p(self) -> float:
        """Against independence."""
        statistic = np.array([[self.cautious, self.freedom]])
        return round(float(log_p_values(statistic)[0]), 9) if self.freedom else 0.0

    @property
    def size(self) -> float:
        """The effect size, on the scale of a correlation (Cohen's w)."""
        return math.sqrt(max(self.value - self.freedom, 0.0) / max(self.rows, 1.0))

    def missed(self, tolerance: float) -> float:
        """The chance of a statistic as low as this if the effect size were `tolerance`."""
        signal = self.rows * tolerance**2
        if not self.freedom or signal < 4:
            return 1.0
        return round(float(special.chndtr(self.value, self.freedom, min(signal, 1e6))), 9)


def trials_in(table: Table) -> list[Trial]:
    """A sorted table's regimes. One may hold several experiments that differ in their columns."""
    held, trials = np.array([~column.missing for column in table.columns]), []
    for code, regime in enumerate(table.regimes):
        if all(name in table for name in regime.cut + regime.shifted):
            cut, shifted = (
                node_set(map(table.names.index, own)) for own in (regime.cut, regime.shifted)
            )
            patterns = _patterns(held[:, table.regime_codes == code])
            trials += [Trial(cut, measured, shifted, code) for measured in patterns if measured]
    return sorted(trials)


class Comparisons:
    """Reads checks from the rows of a sorted table."""

    def __init__(self, table: Table) -> None:
        self._table, self._columns = table, Columns(table)
        self._missing = [column.missing for column in table.columns]
        self._rows = [np.flatnonzero(table.regime_codes == c) for c in range(len(table.regimes))]
        self._read: dict[tuple[int, ...], EffectBound] = {}
        self.trials = trials_in(table)

    def __call__(self, check: Check) -> EffectBound:
        baseline = -1 if check.baseline is None else check.baseline.regime
        if (key := (check.trial.regime, baseline, check.a, check.b, check.given)) not in self._read:
            self._read[key] = self._within(check) if baseline < 0 else self._between(check)
        return self._read[key]

    def rows(self, trial: Trial, variables: int) -> Rows:
        """The rows of a trial that hold all these variables."""
        rows = self._rows[trial.regime]
        for node in members(variables):
            rows = rows[~self._missing[node][rows]]
        return rows

    def _within(self, check: Check) -> EffectBound:
        rows, given = self.rows(check.trial, check.variables), list(members(check.given))
        if len(rows) < _FEWEST_ROWS:
            return EffectBound()
        reading = self._dependence(check.a, check.b, given, rows)
        if not check.trial.cut >> check.a & 1:
            return reading
        return reading._replace(rows=len(rows) * self.spread(check.a, given, rows))

    def _between(self, check: Check) -> EffectBound:
        """Only rows with a match in the other arm count, and only as far as the target moved."""
        assert check.baseline is not None
        x, given = check.a, list(members(check.given))
        recorded = (check.trial.measured & check.baseline.measured) >> x & 1
        needed = check.variables if recorded else check.variables & ~(1 << x)
        arms = [self.rows(trial, needed) for trial in (check.baseline, check.trial)]
        if min(map(len, arms)) < _FEWEST_ROWS:
            return EffectBound()
        rows, switch = np.concatenate(arms), np.repeat([0, 1], list(map(len, arms)))
        reading = self._shift(switch, check.b, given, rows, x if x in given else None)
        if x in given:
            return reading._replace(rows=reading.rows * self.spread(x, [], arms[1]))
        moved = self._shift(switch, x, given, rows, None) if recorded else EffectBound()
        return reading._replace(rows=min(reading.rows, max(moved.value - moved.freedom, 0.0)))

    def _dependence(self, a: int, b: int, given: list[int], rows: Rows) -> EffectBound:
        codes = self._columns.codes
        if all(node in codes for node in (a, b, *given)):
            return _counted(codes[a][rows], codes[b][rows], self._columns.cells(given, rows))
        design = self._columns.design(given, rows)
        return _scored(self._curves(a, design, rows), self._curves(b, design, rows), design)

    def _shift(
        self, switch: Rows, y: int, given: list[int], rows: Rows, x: int | None
    ) -> EffectBound:
        """Whether the switch changes y's law or, if it is continuous, its mean or slope on x."""
        codes = self._columns.codes
        if all(node in codes for node in (y, *given)):
            cells = self._columns.cells(given, rows)
            reading = _counted(switch, codes[y][rows], cells)
            left = DesignMatrix(np.empty((0, len(rows))), cells).residuals(
                switch[None].astype(float)
            )
        else:
            design = self._columns.design(given, rows)
            terms = np.vstack([np.ones(len(rows)), *([] if x is None else self._terms(x, rows))])
            left = design.residuals(terms * switch)
            reading = _scored(left, design.residuals(self._terms(y, rows)), design)
        matched = 4 * float(left[0] @ left[0])
        return reading._replace(rows=matched) if matched >= _FEWEST_ROWS else EffectBound()

    def spread(self, node: int, given: list[int], rows: Rows) -> float:
        """How far a target varies once others are given, as a share of what would be ideal."""
        left = self._columns.design(given, rows).residuals(self._terms(node, rows))
        if isinstance(column := self._table.columns[node], Categorical):
            ideal = 1 - 1 / max(len(column.states), 2)
        else:
            natural = ~self._table.rows_where_cut(column.name) & ~self._missing[node]
            ideal = float(self._columns.values[node][natural].var()) if natural.any() else 1.0
        return min(float((left**2).sum()) / len(rows) / max(ideal, DETERMINED), 1.0)

    def _terms(self, node: int, rows: Rows) -> Floats:
        if node in self._columns.codes:
            return indicators(self._columns.codes[node][rows], _MOST_STATES)
        return self._columns.lines([node], rows)

    def _curves(self, node: int, design: DesignMatrix, rows: Rows) -> Floats:
        left = design.residuals(self._terms(node, rows))
        if node in self._columns.codes or left.var() < DETERMINED:
            return left
        curve = polynomials(centred_ranks(left[0].round(9)), 2)[1:]
        return np.vstack([left, design.residuals(curve)])


def _patterns(held: NDArray[np.bool_]) -> list[int]:
    """The largest sets of columns that rows hold together, scattered missing values aside."""
    if (held.all(axis=1) != held.any(axis=1)).any() and held.size:
        packed = np.packbits(held.T, axis=1, bitorder="little")
        times = Counter(int.from_bytes(row.tobytes(), "little") for row in packed)
        common = sorted(times, key=lambda own: (-times[own], own))[:_MOST_PATTERNS]
        common = [own for own in common if times[own] >= _ROWS_OF_A_PATTERN]
        if sum(times[own] for own in common) > 0.9 * len(packed):
            return [p for p in common if not any(p != q and p & q == p for q in common)]
    return [node_set(np.flatnonzero(held.any(axis=1)))]


def _counted(a: NDArray[np.integer], b: NDArray[np.integer], cells: Rows) -> EffectBound:
    """Pearson's statistic has the right mean in thin tables, and G² the lighter tail."""
    shape = (int(cells.max()) + 1, int(a.max()) + 1, int(b.max()) + 1)
    if math.prod(shape) > _MOST_CELLS:
        return EffectBound()
    counts = np.bincount(np.ravel_multi_index((cells, a, b), shape), minlength=math.prod(shape))
    layout = (counts, np.zeros(1, np.int64), np.array(shape), np.array([[1, 2, 0]]))
    (ratio, freedom, _), (pearson, _, _) = (
        of_counts(*layout, pearson=own)[0].tolist() for own in (False, True)
    )
    faces = counts.reshape(shape)
    varied = np.count_nonzero(faces.sum(axis=2), axis=1) > 1
    rows = float(faces[varied].sum())
    crowding = 1 - float(varied.sum()) / max(rows, 1.0)  # a stratum of n rows inflates by n/(n-1)
    return EffectBound(pearson, freedom, rows, min(ratio, pearson) * crowding)


def _scored(left: Floats, right: Floats, design: DesignMatrix) -> EffectBound:
    """Whether products of two sets of residuals have mean zero (Shah and Peters 2020).

    It is biased only where both regressions are wrong, and assumes nothing of the noise.
    """
    rows = left.shape[1]
    left, right = orthonormal(left), orthonormal(right)
    terms = len(left) * len(right)
    if not terms or 2 * (design.parameters + terms) > rows or terms * rows > 16 * _MOST_CELLS:
        return EffectBound()
    products = orthonormal((left[:, None] * right[None]).reshape(terms, rows))
    value = (rows - design.parameters) * float((products.mean(axis=1) ** 2).sum())
    return EffectBound(value, len(products), rows - design.parameters, value)
