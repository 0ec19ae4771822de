"""How an outcome responds over time: the g-formula (Robins 1986) in a structural autoregression.

Each variable between cause and outcome gets a regression on its parents. The causes' own equations
are cut, so a controller that sets them plays no part. Errors come from the delta method.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.base.names import split_lag
from docause.discovery.temporal.short_panels import by_earlier_rows, free_rows
from docause.estimation.absorbing import FixedEffects
from docause.estimation.answer import Row
from docause.estimation.clusters import clusters_of, held_out, numbered
from docause.stats.intervals import by_cluster, upper_margin
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.clocks import is_calendar
from docause.tables.table import Categorical, Column, Table
from docause.tables.units import has_many_units

_QUARTILES = (0.25, 0.5, 0.75)
_CALENDAR_KNOTS = tuple(np.arange(1, 24) / 24)
_UNIT_ROOT = 20
"""Over the rows: how far below 1 a random walk's memory may seem (Dickey and Fuller 1979)."""
_SETTLED = 1e-4


class StateEncoding(NamedTuple):
    """A variable as terms: indicators of its states but the first, or its number and hinges."""

    column: Column
    knots: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        """The number of terms."""
        own = self.column
        return len(own.states) - 1 if isinstance(own, Categorical) else 1 + len(self.knots)

    def at(self, cells: NDArray[np.number]) -> Floats:
        """[term, cell] for numbers, or for states' codes."""
        if isinstance(self.column, Categorical):
            return np.asarray(cells == np.arange(1, self.size + 1)[:, None], np.float64)
        return np.array([cells, *(np.maximum(cells - knot, 0) for knot in self.knots)], np.float64)

    def of(self, column: Column) -> Floats:
        """[term, row] for the variable or one of its lags."""
        return self.at(column.cells)


class _Equation(NamedTuple):
    rows: NDArray[np.intp]
    line: WeightedLeastSquares
    errors: Floats
    target: int
    """Its term's place in the state."""
    inputs: NDArray[np.intp]
    """[2, coefficient]: the lag and the place in the state of each leading coefficient's term."""
    slopes: Floats


class Autoregression:
    """The equations of the variables that the causes move. A state holds those and the causes."""

    def __init__(
        self, table: Table, parents: Mapping[str, Sequence[str]], causes: Sequence[StateEncoding]
    ) -> None:
        self.table = table
        self.codings = {own.column.name: own for own in causes}
        self.codings |= {name: StateEncoding(table[name]) for name in parents}
        ends = np.cumsum([own.size for own in self.codings.values()])
        self.places = dict(zip(self.codings, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self.clusters = clusters_of(table)
        self.equations = [one for name, own in parents.items() for one in self._fit(name, own)]
        self.lags = max(int(one.inputs[0].max(initial=0)) for one in self.equations)
        self.slopes = np.zeros((self.lags + 1, ends[-1], ends[-1]))
        """[lag, effect, cause]."""
        for one in self.equations:
            self.slopes[one.inputs[0], one.target, one.inputs[1]] = one.slopes

    @property
    def misfit(self) -> float:
        """Schwarz's criterion over all equations."""
        return sum(
            len(one.rows) * np.log(np.mean(one.line.residuals**2) + 1e-12 * one.line.target.var())
            + len(one.slopes) * np.log(len(one.rows))
            for one in self.equations
            if one.line.target.any()
        )

    @cached_property
    def settling(self) -> int | None:
        """The steps after which the response no longer changes, unless it may never stop."""
        size, lags = self.slopes.shape[1], max(self.lags, 1)
        companion = np.eye(size * lags, k=-size)
        companion[:size, : size * self.lags] = np.hstack([*self._within @ self.slopes[1:]] or [[]])
        memory = float(np.abs(np.linalg.eigvals(companion)).max())
        if memory > max(1 - _UNIT_ROOT / len(self.table), 0.5):
            return None
        return self.lags * len(self.codings) + int(np.log(_SETTLED) / np.log(max(memory, 0.01)))

    def impulses(self, horizon: int) -> Floats:
        """[step, effect, cause]: the state after a unit push to each of its terms at step 0."""
        found = np.zeros((horizon + 1, *self.slopes.shape[1:]))
        found[0], reduced = self._within, self._within @ self.slopes[1:]
        for step in range(1, horizon + 1):
            back = min(step, self.lags)
            found[step] = (reduced[:back] @ found[step - back : step][::-1]).sum(axis=0)
        return found

    def influence(self, states: Floats, pushes: Floats) -> Floats:
        """Each row's part in the error of an outcome at the last of these [step, term] states.

        `pushes` is [step, term]: what a push so many steps before does to that outcome.
        """
        steps = len(states)
        gradient = np.zeros_like(self.slopes)
        for lag in range(min(self.lags + 1, steps)):
            gradient[lag] = pushes[: steps - lag][::-1].T @ states[: steps - lag]
        total = np.zeros(len(self.table))
        for one in self.equations:
            direction = np.zeros(len(one.line.coefficients))
            direction[: len(one.slopes)] = gradient[one.inputs[0], one.target, one.inputs[1]]
            total[one.rows] += one.line.row_weights(direction) * one.errors
        return total

    @cached_property
    def _within(self) -> Floats:
        return np.linalg.inv(np.eye(self.slopes.shape[1]) - self.slopes[0]).astype(np.float64)

    def _fit(self, name: str, parents: Sequence[str]) -> list[_Equation]:
        table = self.table
        moved = [(own, *split_lag(own)) for own in parents if split_lag(own)[0] in self.codings]
        others = [own for own in parents if split_lag(own)[0] not in self.codings]
        unusable = [table[own].missing for own in (name, *(own for own, _, _ in moved))]
        rows = np.flatnonzero(~np.any([*unusable, table.rows_where_cut(name)], axis=0))
        terms = [self.codings[base].of(table[own]) for own, base, _ in moved]
        for own in others:
            knots = _CALENDAR_KNOTS if is_calendar(table, own) else _QUARTILES
            terms.append(column_basis(table[own], knots if len(rows) > 30 * len(knots) else ()))
        size = self.codings[name].size
        whole = np.concatenate([self.codings[name].of(table[name]), *terms])[:, rows]
        if (free := free_rows(table, rows)) < 2 * len(whole):
            raise InputError(
                f"{table.source}: {free} rows show how {name!r} follows from its past, which "
                f"is too few for its {len(whole) - size} terms"
            )
        inputs = [(lag, place) for _, base, lag in moved for place in self.places[base]]
        places, equations = np.array(inputs, np.intp).reshape(-1, 2).T, []
        clusters = None if self.clusters is None else self.clusters[rows]
        for term, target in enumerate(self.places[name].tolist()):
            both = np.concatenate([whole[term : term + 1], whole[size:]])
            line = self._line(both, rows)
            slopes = line.coefficients[: len(inputs)]
            errors = held_out(line, np.ones(len(rows)), clusters)
            equations.append(_Equation(rows, line, errors, target, places, slopes))
        return equations

    def _line(self, terms: Floats, rows: NDArray[np.intp]) -> WeightedLeastSquares:
        """The first term on the rest, with a level for each unit and, in a panel, each period."""
        units, times = self.table.units, self.table.times
        groups = [units, times] if has_many_units(self.table) else [units]
        factors = [numbered(own[rows]) for own in groups if own is not None]
        levels = FixedEffects(factors or [np.zeros(len(rows), np.intp)], np.ones(len(rows)))
        raw, terms = terms, np.array([levels.net(own) for own in terms])
        if units is None or times is None or not has_many_units(self.table):
            return WeightedLeastSquares(terms[1:].T, terms[0])
        return by_earlier_rows(terms, raw, factors[0], times[rows])


@dataclass(frozen=True, eq=False)
class Response:
    """The answer to a query at each step after its causes were set."""

    model: Autoregression
    outcome: str
    scores: Floats
    """What each of the outcome's terms counts, after what it counts if all are 0."""
    settings: Mapping[str, Floats]
    """For each cause, the sum of its terms' values over the query's terms, with their signs."""
    total: int
    """The sum of those signs: 0 for a contrast."""
    confidence: float
    horizon: int = 0

    def held(self, steps: int) -> Row:
        """So many steps after the causes were set, if they are held there."""
        return self.estimate(steps, held=True)[0]

    def pulse(self, steps: int) -> Row:
        """So many steps after they were set for one step, and then went on as they would have."""
        return self.estimate(steps, held=False)[0]

    def peak(self, last: int) -> int:
        """The step, up to `last`, at which the outcome responds most to a pulse in the causes."""
        model, places = self.model, self.model.places
        pushes = self.scores[1:] @ model.impulses(last)[:, places[self.outcome]]
        return int(np.abs(sum(pushes[:, places[n]] @ x for n, x in self.settings.items())).argmax())

    def response(self) -> list[tuple[int, Row, Row]]:
        """Up to 40 steps that lead to the horizon, each with `held` and `pulse`."""
        last = max(self.horizon, self.model.lags, 1)
        steps = np.unique(np.rint(last * np.linspace(0, 1, 40) ** 2).astype(int)).tolist()
        return [(step, self.held(step), self.pulse(step)) for step in steps]

    def estimate(self, steps: int, *, held: bool) -> tuple[Row, float]:
        """With its standard error."""
        model, table = self.model, self.model.table
        impulses, push = model.impulses(steps), np.zeros(model.slopes.shape[1])
        pushes = self.scores[1:] @ impulses[:, model.places[self.outcome]]
        effects = pushes.sum(axis=0) if held else pushes[-1]
        levels = self.scores[0] + self.scores[1:] @ self._terms(self.outcome)
        for name, setting in self.settings.items():
            terms = self._terms(name)
            push[model.places[name]] = setting - self.total * terms.mean(axis=1)
            levels -= effects[model.places[name]] @ (terms - terms.mean(axis=1, keepdims=True))
        states = (impulses @ push).cumsum(axis=0) if held else impulses @ push
        value = float(self.total * levels.mean() + effects @ push)
        own = self.total * (levels - levels.mean()) / len(table)
        parts = by_cluster(model.influence(states, pushes) + own, model.clusters)
        low, high = (upper_margin(s * parts, self.confidence, len(parts) - 1) for s in (-1, 1))
        return Row({}, value, (value - low, value + high)), float(np.linalg.norm(parts))

    def _terms(self, name: str) -> Floats:
        column = self.model.table[name]
        terms, missing = self.model.codings[name].of(column), column.missing
        return np.where(missing, terms[:, ~missing].mean(axis=1, keepdims=True), terms)
