"""Columns as standardised inputs, the same for the rows of a fit and for new rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.numeric_states import cell_numbers
from docause.stats.regression.bases import Mask, encoded
from docause.tables.table import Categorical, Column

_FARTHEST = 0.5
"""How far past the range that the rows show a new value may lie, as a share of that range."""


class Input(NamedTuple):
    """A column's number, the indicator of one of its states, or that of a missing cell."""

    column: str
    state: str | None = None
    blank: bool = False

    @property
    def numeric(self) -> bool:
        """Whether it is no indicator."""
        return self.state is None and not self.blank


class Encoding:
    """The numbers first. A covariate whose states are over two numbers counts as a number."""

    def __init__(self, covariates: Sequence[Column], causes: Sequence[Column]) -> None:
        found = [one for column in covariates for one in _inputs(column, graded=True)]
        found.sort(key=lambda one: not one.numeric)
        self.inputs = found + [one for column in causes for one in _inputs(column, graded=False)]
        self.causes = list(range(len(found), len(self.inputs)))
        self._columns = {column.name: column for column in (*covariates, *causes)}
        raw = self._raw(self._columns, len(causes[0]))
        self._units = np.nanmax(np.abs(raw), axis=0)  # squares could overflow
        raw /= self._units
        self._centres, self._scales = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
        self.values = self.of(self._columns, len(raw))

    def of(self, columns: Mapping[str, Column], rows: int) -> Floats:
        """[row, input]. What a row lacks is at its mean."""
        raw = self._raw(columns, rows) / self._units
        return np.asarray(np.nan_to_num((raw - self._centres) / self._scales, copy=False))

    def numbers(self, name: str) -> Floats:
        """A numeric column in its own units."""
        return cell_numbers(self._columns[name])

    def other_state(self, place: int) -> str | None:
        """What the rows have where an indicator is 0, if they all have the same."""
        column, state = self._columns[self.inputs[place].column], self.inputs[place].state
        others = set(np.asarray(column)) - {state}
        return others.pop() if state is not None and len(others) == 1 else None

    def places(self, names: Sequence[str]) -> list[int]:
        """Those of these columns' inputs."""
        return [place for place, one in enumerate(self.inputs) if one.column in names]

    def unknown(self, column: Column) -> Mask:
        """The blank cells of a column that had none in the fit, so that they say nothing."""
        return column.missing & (not self._columns[column.name].missing.any())

    def unseen(self, column: Column) -> Mask:
        """The cells with a state that no row of the fit had, or a number far from theirs."""
        own = self._columns[column.name]
        if isinstance(column, Categorical) and Input(column.name) not in self.inputs:
            assert isinstance(own, Categorical)
            return ~np.isin(column.codes, own.codes) & ~column.missing
        seen, asked = cell_numbers(own) / 4, cell_numbers(column) / 4
        low, high = np.nanmin(seen), np.nanmax(seen)
        near = np.abs(asked - (low + high) / 2) <= (0.5 + _FARTHEST) * (high - low)
        return np.asarray(~near & ~column.missing)

    def _raw(self, columns: Mapping[str, Column], rows: int) -> Floats:
        def read(one: Input) -> Floats:
            if (column := columns.get(one.column)) is None:
                return np.full(rows, np.nan)
            if one.state is not None:
                assert isinstance(column, Categorical)
                return np.asarray(column.codes == column.states.index(one.state), np.float64)
            return column.missing.astype(np.float64) if one.blank else cell_numbers(column)

        return encoded(list(map(read, self.inputs)), [], rows)


def _inputs(column: Column, *, graded: bool) -> list[Input]:
    """Those that vary. Of two states only one needs an indicator."""
    name, missing = column.name, column.missing
    blank = [Input(name, blank=True)] * bool(missing.any() and not missing.all())
    seen = cell_numbers(column)[~missing]
    if isinstance(column, Categorical):
        states = [column.states[code] for code in np.unique(column.codes[~missing])]
        if not graded or len(states) < 3 or np.isnan(seen).any():
            kept = states[1:] if len(states) < 3 or not graded else states
            return [Input(name, state) for state in kept] + blank
    return [Input(name)] * bool((seen != seen[:1]).any()) + blank
