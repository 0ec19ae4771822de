"""The values that a factor may be set to, and the runs of a plain randomised block design."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from docause.base.errors import InputError
from docause.base.experiment import Experiment, Level
from docause.design.costs import Costs, SettingRange
from docause.identification.query import as_number, state_index

if TYPE_CHECKING:
    from docause.base.arrays import Floats
    from docause.tables.table import Table

BLOCK = 24
"""The most runs that are taken to be done under like conditions, such as on one day."""

FEWEST_RUNS = 8
"""A smaller batch is proposed only if the budget or the user asks for it."""

MAX_RUNS = 100_000
"""An experiment with more rows isn't listed run by run."""

_STEPS = 20


@dataclass(frozen=True)
class DesignFactor:
    """A variable that an experiment sets."""

    name: str
    levels: tuple[Level, ...]
    """All that it may be set to: states, or numbers in rising order."""
    is_range: bool = False
    """Whether the levels are only round steps through a range."""

    @property
    def is_numeric(self) -> bool:
        """Whether its levels are numbers."""
        return not isinstance(self.levels[0], str)

    @cached_property
    def points(self) -> Floats:
        """The levels as numbers; a state's is its place."""
        return np.array(self.levels if self.is_numeric else range(len(self.levels)), np.float64)

    @property
    def main_levels(self) -> list[int]:
        """The places of those that a plain design uses: of a range, the ends and the middle."""
        last = len(self.levels) - 1
        return sorted({0, last // 2, last}) if self.is_range else list(range(last + 1))

    def allows(self, state: str) -> bool:
        """Whether it may be set to this state."""
        if not self.is_numeric or (number := as_number(state)) is None:
            return state in self.levels
        return (
            self.points[0] <= number <= self.points[-1] if self.is_range else number in self.levels
        )

    def cells(self, table: Table) -> Floats:
        """Its column in the terms of `points`, with NaN for a state that is none of its levels."""
        from docause.tables.table import Continuous

        if isinstance(column := table[self.name], Continuous):
            return column.values
        places = {level: float(place) for place, level in enumerate(self.levels)}
        numbers = map(as_number if self.is_numeric else places.get, column.states)
        return np.array([*numbers, None], np.float64)[column.codes]


def design_factor(name: str, costs: Costs, table: Table | None) -> DesignFactor:
    """A variable with the levels that the costs state, or else with those that the rows show."""
    low, high, stated = costs.ranges.get(name, SettingRange())
    states: Sequence[str] = ()
    seen: list[float] = []
    if table is not None and name in table:
        states = getattr(column := table[name], "states", ())
        if not states:
            values = np.asarray(column)[~column.missing]
            seen = [float(values.min()), float(values.max())] if len(values) else []
        elif len(numbers := _numbers(states)) == len(states):
            seen = numbers
    if states and not seen and (low, high) != (None, None):
        raise InputError(f"{name} has states such as {states[0]!r}, so give it levels, not a range")
    if stated:
        if len(numbers := _numbers(stated)) == len(stated) and (seen or not states):
            return DesignFactor(name, tuple(numbers))
        if seen:
            raise InputError(f"{name} holds numbers, but its levels are {';'.join(stated)}")
        return DesignFactor(name, tuple(_spelled(name, level, states) for level in stated))
    if states and (low, high) == (None, None):
        return DesignFactor(name, tuple(seen or states))
    if not seen and (low is None or high is None):
        raise InputError(f"nothing says what {name} may be set to; give it low and high, or levels")
    bottom, top = seen[0] if low is None else low, seen[-1] if high is None else high
    if bottom > top:
        lacking = "high" if high is None else "low"
        raise InputError(f"the range of {name} lies outside all values seen; give {lacking} too")
    return DesignFactor(name, _steps(bottom, top, [low, high]), is_range=True)


def with_runs(
    experiment: Experiment,
    costs: Costs,
    table: Table | None,
    seed: int,
    chosen: Mapping[str, list[Level]] | None = None,
) -> Experiment:
    """The experiment with its runs, if its rows and its targets' levels are known.

    They are replicates of the full factorial, each in a random order, or else balanced columns.
    A target's `chosen` levels may repeat, to make some more common.
    """
    rows = experiment.rows
    if experiment.runs or experiment.soft or rows is None or rows > MAX_RUNS:
        return experiment
    known = (*costs.ranges, *(table.names if table is not None else ()))
    if not set(experiment.targets) <= set(known):
        return experiment
    factors = [design_factor(name, costs, table) for name in experiment.targets]
    levels = [(chosen or {}).get(one.name) or _plain_levels(one, table, rows) for one in factors]
    generator = np.random.default_rng([seed, 0 if table is None else len(table)])
    if math.prod(map(len, levels)) <= rows / (len(levels) if chosen else 1):
        return replicated(experiment, list(product(*levels)), generator)
    orders = (generator.permutation(rows) % len(own) for own in levels)
    columns = [[own[place] for place in order] for own, order in zip(levels, orders, strict=True)]
    runs = dict(zip(experiment.targets, columns, strict=True))
    return replace(experiment, runs=runs, blocks=[1 + run // BLOCK for run in range(rows)])


def _plain_levels(factor: DesignFactor, table: Table | None, rows: int) -> list[Level]:
    """Within a range, levels follow the values seen, since the runs are compared with those."""
    places = factor.main_levels
    if factor.is_range and table is not None and factor.name in table:
        count = min(max(rows // 4, len(places)), BLOCK)
        quantiles = np.nanquantile(factor.cells(table), (np.arange(count) + 0.5) / count)
        nearest = np.abs(factor.points - quantiles[:, None]).argmin(axis=1).tolist()
        places = nearest if len(set(nearest)) > 1 else places
    return [factor.levels[place] for place in places]


def replicated(
    experiment: Experiment, settings: Sequence[Sequence[Level]], generator: np.random.Generator
) -> Experiment:
    """The experiment as randomised complete blocks of these settings of its targets."""
    rows, size = experiment.rows or 0, max(BLOCK // len(settings), 1) * len(settings)
    order = np.arange(rows) % len(settings)
    blocks = np.arange(rows) // size
    order = order[np.lexsort((generator.random(rows), blocks))].tolist()
    runs = {name: [settings[k][at] for k in order] for at, name in enumerate(experiment.targets)}
    return replace(experiment, runs=runs, blocks=(blocks + 1).tolist())


def level_text(level: Level) -> str:
    """A level as a query or a table spells it."""
    return level if isinstance(level, str) else f"{level:.12g}"


def _numbers(texts: Sequence[str]) -> list[float]:
    return sorted({number for text in texts if (number := as_number(text)) is not None})


def _spelled(name: str, level: str, states: Sequence[str]) -> str:
    """A level as the rows spell it. It may also be a state that they haven't shown yet."""
    try:
        return states[state_index(name, level, states)]
    except InputError:
        return level


def _steps(low: float, high: float, stated: Sequence[float | None]) -> tuple[float, ...]:
    """The multiples of a round step within a range, and the ends that were stated."""
    if low == high:
        return (low,)
    unit = 10.0 ** math.floor(math.log10((high - low) / _STEPS))
    step = next(
        unit * size for size in (10, 5, 2, 1) if unit * size * _STEPS <= 1.001 * (high - low)
    )
    inside = (float(f"{k * step:.14g}") for k in range(int(low // step), int(high // step) + 2))
    ends = {float(end) for end in stated if end is not None}
    return tuple(sorted({value for value in inside if low <= value <= high} | ends))
