"""Second moments of continuous columns, and Gaussian BIC (Schwarz 1978), which needs only them."""

from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.native.entries import Record
from docause.native.scores.gaussian import MAX_PARENTS, Covariances, toggled
from docause.stats.curves import standardised
from docause.stats.protocols import Score
from docause.stats.scores.compiled import CompiledScore
from docause.tables.table import Continuous, Table

MAX_MATRIX_BYTES = 1 << 32
_BLOCK_CELLS = 1 << 16


class Moments:
    """Covariances of a table whose columns are all continuous. Safe on threads.

    Columns are scaled to mean 0 and variance 1 first, so that nothing depends on their units.
    """

    def __init__(self, table: Table) -> None:
        self.names = table.names
        self._table = table
        for column in table.columns:
            if not isinstance(column, Continuous):
                raise InputError(
                    f"{table.source}: column {column.name!r} is categorical, so it has no moments"
                )
        self.values = np.array(table.columns, np.float64).reshape(len(self.names), len(table))
        """[variable, row], standardised, with NaN where the cell is missing."""
        step = _BLOCK_CELLS // max(len(table), 1) + 1
        for start in range(0, len(self.values), step):
            self.values[start : start + step] = standardised(self.values[start : start + step])
        self._incomplete = np.isnan(self.values.sum(axis=1)).tolist()
        self._cuts = [set(regime.cut) for regime in table.regimes]
        self._whole: dict[tuple[bool, ...], tuple[int, Floats]] = {}

    def covariance(
        self, variables: Sequence[int], *, without_cut: Sequence[int] = ()
    ) -> tuple[int, Floats]:
        """The number of rows, and the covariance matrix (divided by that number) of `variables`.

        Rows with a missing cell among them, or in which one of `without_cut` was set, are left out.
        """
        kept, chosen = self._regimes_without(without_cut), list(variables)
        cached = kept in self._whole or 8 * len(self.names) ** 2 * len(self._whole) < 1 << 28
        if cached and not any(self._incomplete[variable] for variable in chosen):
            if kept not in self._whole:
                self._whole[kept] = _covariance(self._rows(kept, self.values))
            rows, matrix = self._whole[kept]
            return rows, matrix[np.ix_(chosen, chosen)]
        values = self._rows(kept, self.values[chosen])
        return _covariance(values[:, ~np.isnan(values).any(axis=0)])

    def score(self, edge_penalty: float) -> Score:
        """Gaussian BIC, less `edge_penalty` for each parent."""
        if any(self._incomplete):
            return _ScoreOnCompleteRows(self, edge_penalty)
        patterns = [self._regimes_without([child]) for child in range(len(self.names))]
        numbers = {kept: number for number, kept in enumerate(dict.fromkeys(patterns))}
        if 8 * len(numbers) * len(self.names) ** 2 > MAX_MATRIX_BYTES:
            raise LimitError(
                f"{self._table.source}: {len(self.names):,} continuous columns with "
                f"{len(numbers):,} different sets of experiments need more than "
                f"{MAX_MATRIX_BYTES >> 30} GB for their covariances"
            )
        rows, matrices = np.empty(len(numbers)), np.empty((len(numbers), *2 * [len(self.names)]))
        for kept, number in numbers.items():
            rows[number], matrices[number] = _covariance(self._rows(kept, self.values))
        matrix_of = [numbers[kept] for kept in patterns]
        return gaussian_score(self.names, rows, matrices, matrix_of, edge_penalty)

    def _regimes_without(self, variables: Sequence[int]) -> tuple[bool, ...]:
        return tuple(all(self.names[v] not in cut for v in variables) for cut in self._cuts)

    def _rows(self, kept: tuple[bool, ...], values: Floats) -> Floats:
        return values if all(kept) else values[:, np.array(kept)[self._table.regime_codes]]


def _covariance(values: Floats) -> tuple[int, Floats]:
    rows = values.shape[1]
    centred = values - values.sum(axis=1, keepdims=True) / max(rows, 1)
    return rows, centred @ centred.T / max(rows, 1)


def gaussian_score(
    names: tuple[str, ...],
    rows: Floats,
    matrices: Floats,
    matrix_of: Sequence[int],
    edge_penalty: float,
) -> CompiledScore:
    """Gaussian BIC from covariances of standardised columns, wherever they were worked out.

    Variable i is scored on `matrices[matrix_of[i]]`, which comes from `rows[matrix_of[i]]` rows.
    """
    fields = Covariances(
        len(names),
        np.array(matrix_of, np.int64),
        np.ascontiguousarray(rows, np.float64),
        np.ascontiguousarray(matrices, np.float64),
        float(edge_penalty),
    )
    most = min(len(names), MAX_PARENTS) + 2
    space = most * most
    return CompiledScore(names, toggled, Record(fields), scratch_size=space, worth_caching=False)


class _ScoreOnCompleteRows:
    """Each family is scored on the rows that are complete for it."""

    def __init__(self, moments: Moments, edge_penalty: float) -> None:
        self.names = moments.names
        self._moments = moments
        self._edge_penalty = edge_penalty

    def family(self, child: int, parents: Sequence[int]) -> float:
        variables = [*parents, child]
        rows, matrix = self._moments.covariance(variables, without_cut=[child])
        names, matrix_of = tuple(self.names[v] for v in variables), [0] * len(variables)
        own = gaussian_score(names, np.array([rows]), matrix, matrix_of, self._edge_penalty)
        return own.family(len(parents), range(len(parents)))

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        return np.array([self.family(child, sorted({*parents} ^ {c})) for c in candidates])
