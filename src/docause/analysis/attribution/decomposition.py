"""Shares read from the rows' own residuals, which in a series is the historical decomposition.

A mechanism is written as its secant slopes times its parents' distances from their usual values.
One pass back in time then gives every innovation's weight in the outcome's variance, or in the
change of its mean. So a fault is followed only as far as it went, and a period of a few rows needs
no mechanisms of its own.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.analysis.attribution.outcomes import ScoredOutcome, states_rise
from docause.analysis.attribution.periods import PERIOD
from docause.analysis.autocorrelation import design_effect, follows_on, in_sequence
from docause.base.arrays import Floats, Integers
from docause.base.names import split_lag
from docause.estimation.network_inference import drawn_mechanism
from docause.graphs.nodesets import members, reach
from docause.models.mechanisms import (
    CategoricalMechanism,
    Mechanism,
    NumericMechanism,
    Values,
    values_of,
)
from docause.models.regressions import Regression
from docause.native.adjoint import pull_back
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.lags import earlier_rows
from docause.tables.table import Categorical, Table

_CELLS_KEPT = 5_000_000
_ROWS_FOR_A_SLOPE = 128
"""Of each period, to tell how a redrawn mechanism's slopes differ."""
_BY_INTERACTION = 0.01
"""The prior odds that a link's slope was changed by the child's other causes."""
_DAMPINGS = (1, 0.999, 0.99, 0.9, 0.5, 0)
_MOST_ROUNDS, _BATCHES = 30, 16
_UNIT_ROOT, _MOST_DECAY = 30, 0.15
"""About its trend, a random walk of n steps seldom seems to lose over 30 / n of its level a step.
A short series must also persist in fact."""


class _Links(NamedTuple):
    """A system as series of numbers: a variable, or the indicators of its states but the first."""

    owners: Integers
    """[series]: the place of its mechanism."""
    centred: Floats
    """[row, series]."""
    links: Integers
    """[link]: the child's series, the parent's, and the lag."""
    inputs: Floats
    """[row, link]: the parent's centred value at that lag."""


class RowDecomposition:
    """Rows with their lags as columns, and with `PERIOD` if a change is to be explained."""

    def __init__(
        self, table: Table, lags: Collection[str], timed: Collection[str | None], seed: int
    ) -> None:
        """Time or the unit fixes the `timed` columns, so their values are no matter of chance."""
        self._timed = timed
        self._related = (order := in_sequence(table)) is not None
        self._table = table = table if order is None else table.take(order)
        self._lags = {name: split_lag(name) for name in lags}
        steps = range(1 + max((lag for _, lag in self._lags.values()), default=0))
        self._earlier = earlier_rows(table, steps) if lags else np.arange(len(table))[None]
        self._values, self._change = values_of(table.columns), PERIOD in table
        self._period = self._values.get(PERIOD, np.zeros(len(table))).astype(np.intp)
        self._values[PERIOD] = np.zeros(len(table), np.int16)  # the mechanisms are the baseline's
        sides = np.equal.outer(range(1 + self._change), self._period)
        self._means = sides / sides.sum(axis=1, keepdims=True)
        """[period, row]: the weights of each period's mean."""
        spaced = (
            rows[:: 1 + len(rows) // _ROWS_FOR_A_SLOPE] for rows in map(np.flatnonzero, sides)
        )
        self._few, self._seed = np.concatenate([*spaced]), seed
        self._centred, self._drawn = cache(self._centred), cache(self._drawn)  # type: ignore[method-assign]
        self._mean_slopes = cache(self._mean_slopes)  # type: ignore[method-assign]
        self._innovations = lru_cache(_CELLS_KEPT // len(table))(self._innovations)  # type: ignore[method-assign]

    def shares(
        self,
        mechanisms: Sequence[Mechanism],
        rivals: Sequence[Mechanism],
        outcome: ScoredOutcome,
        redraws: int,
    ) -> Floats:
        """Each variable's share, its standard error, and its net and gross push on the outcome."""
        system, names = self._linked(mechanisms), [own.variable for own in mechanisms]
        owned = np.equal.outer(system.owners, range(len(names))).astype(float)
        scores = 1.0 if outcome.scores is None else outcome.scores[1:] - outcome.scores[0]
        read = np.zeros(len(owned))
        read[system.owners == names.index(outcome.variable)] = scores
        target = system.centred @ read
        in_steps = self.wanders(outcome)
        rows, sizes = self._variance_weights(target, in_steps=in_steps)
        rows = np.diff(self._means, axis=0)[0] if self._change else rows
        secants = np.hstack([self._secants(own, slice(None)) for own in mechanisms])
        slopes = (self._means @ secants)[self._period] if self._change else secants
        usual = np.hstack([*map(self._mean_slopes, mechanisms)])

        def weighed(these: Sequence[Mechanism], rows: Floats = rows) -> tuple[Floats, Floats]:
            """[row, series]: each innovation's weight, and the innovations."""
            tilts = np.hstack([*map(self._mean_slopes, these)]) - usual
            fresh = np.hstack([*map(self._innovations, these)])
            most = np.abs(rows).sum() * np.ptp(target) / (fresh.std(axis=0) + 1e-300)
            tilted = slopes + tilts[self._period]
            return self._weights(system, tilted, np.outer(rows, read), most), fresh

        def again(these: Sequence[Mechanism]) -> Floats:
            found = np.einsum("ij,ij->j", *weighed(these)) @ owned
            return np.asarray(found if self._change else _as_shares(found))

        weights, fresh = weighed(mechanisms)
        parts = (weights * fresh) @ owned
        values = parts.sum(axis=0)
        drawn = [again([self._drawn(own, at) for own in mechanisms]) for at in range(redraws)]
        shares = values if self._change else _as_shares(values)
        fitting = np.var(drawn, axis=0, ddof=1) + (again(rivals) - shares) ** 2
        if self._change:
            far = np.array([self._extrapolates(own) for own in mechanisms]).T[:, system.owners]
            strays, chance = weights * fresh * far, self._chance(weights, fresh)
            values -= strays.sum(axis=0) @ owned
            evidence = values**2 / (chance @ owned + 1e-300)
            evidence += self._spread_tests(fresh * ~far) @ owned
            curved, doubt = self._curvature(system, secants - slopes, weights, strays, evidence)
            chance *= owned @ [name not in self._timed for name in names]
            chance += self._restart(system, weights) + (strays.sum(axis=0) / 2) ** 2
            errors = np.sqrt(chance @ owned + fitting + doubt)
            return np.array([values + curved, errors, 0 * values, 0 * values])
        influence = parts - np.outer(sizes, values)
        batches = [own.sum(axis=0) for own in np.array_split(influence, _BATCHES)]
        chance = _BATCHES * np.var(batches, axis=0, ddof=1)
        # As in a squared correlation, the same chance moves a slope and the covariance.
        errors = np.sqrt(chance + fitting * np.maximum(3 - 4 * shares, 1) + (shares - values) ** 2)
        if in_steps:  # the signs are those of the first few steps
            slopes = slopes * 0.5 ** system.links[:, 2]
        pushes = weighed(mechanisms, self._means[0])[0] * fresh**2 @ owned
        pushes *= [states_rise(getattr(own, "states", ())) for own in mechanisms]
        return np.array([shares, errors, pushes.sum(axis=0), np.abs(pushes).sum(axis=0)])

    def wanders(self, outcome: ScoredOutcome) -> bool:
        """Whether one series persists about its trend as a random walk may (Dickey and Fuller
        1979). Its level then has no variance to share out, but its steps have."""
        if (
            self._change
            or not self._lags
            or self._table.units is not None
            or outcome.scores is not None
        ):
            return False
        levels, last = self._values[outcome.variable], self._earlier[1]
        line = np.vander(np.linspace(-1, 1, len(levels)), 2)
        left = WeightedLeastSquares(line, levels).residuals
        now, before = left[last >= 0], left[last[last >= 0]]
        decay = 1 - now @ before / (before @ before + 1e-300)
        return bool(decay < min(_UNIT_ROOT / len(now), _MOST_DECAY))

    def _variance_weights(self, target: Floats, *, in_steps: bool) -> tuple[Floats, Floats]:
        """[row]: the weights that give a covariance with the outcome, or between steps, as a
        share of its variance; and each row's part in that variance."""
        rows = moves = target
        if in_steps:
            last = self._earlier[1]
            moves = target - target[last]
            moves = (moves - moves[last >= 0].mean()) * (last >= 0)
            rows = moves - np.bincount(last.clip(0), moves, len(moves))
        total = moves @ moves + 1e-300
        return rows / total, moves**2 / total

    def _weights(self, system: _Links, slopes: Floats, start: Floats, most: Floats) -> Floats:
        """A fit near a unit root may explode, which the rows didn't. Then its lags are damped."""
        for damping in _DAMPINGS:
            damped = slopes * damping ** system.links[:, 2] if damping < 1 else slopes
            with np.errstate(all="ignore"):
                found = sum(self._rounds(system, damped, start.copy()), 0 * start)
            if (np.abs(found) <= most).all():
                break
        return found

    def _rounds(self, system: _Links, slopes: Floats, weights: Floats) -> Iterator[Floats]:
        """What came before a unit's first row is made up as its variable is in the other rows."""
        (children, parents, lags), spreads = system.links.T, system.centred.std(axis=0)
        firsts = np.flatnonzero((self._earlier < 0).any(axis=0))
        passed = slopes[firsts] * (self._earlier[:, firsts][lags] < 0).T
        into = np.equal.outer(parents, range(len(spreads)))
        least = 1e-3 * np.abs(weights).sum(axis=0) @ spreads
        for _ in range(_MOST_ROUNDS):
            pull_back(weights, system.links, slopes, self._earlier)
            yield weights
            left = passed * weights[firsts][:, children]
            if self._change:
                weights = self._means.T @ ((self._means[:, firsts] > 0) @ left @ into)
            else:
                sums = (left * system.inputs[firsts]).sum(axis=0) @ into
                weights = system.centred * (sums / (len(weights) * spreads**2 + 1e-300))
            if not np.abs(weights).sum(axis=0) @ spreads > least:
                return

    def _chance(self, weights: Floats, fresh: Floats) -> Floats:
        """[series]: the variance of its weighted innovations. A fault's first jump is no noise."""
        old, new = (fresh[self._period == side] for side in (0, 1))
        before, after = (
            np.ptp(np.quantile(own, [0.25, 0.75], axis=0), axis=0) for own in (old, new)
        )
        wider = np.minimum(old.std(axis=0) * after / (before + 1e-150), new.std(axis=0))
        variances = np.array([old.var(axis=0), np.maximum(old.std(axis=0), wider) ** 2])
        effects = [*map(design_effect, max(old, new, key=len).T)] if self._related else 1
        return np.asarray((weights**2 * variances[self._period]).sum(axis=0) * effects)

    def _restart(self, system: _Links, weights: Floats) -> Floats:
        """[series]: that of its step to the second period, if there may be an unseen gap there."""
        first = int((self._period != self._period[0]).argmax())
        joined = self._table.time or not self._lags or follows_on(system.centred.T, first)
        return np.asarray(
            2 * system.centred[:first].var(axis=0) * weights[first] ** 2 * (not joined)
        )

    def _spread_tests(self, fresh: Floats) -> Floats:
        """[series]: the squared deviate for a change in the size of its innovations."""
        sizes, contrast = np.abs(fresh), np.diff(self._means, axis=0)[0]
        return np.asarray((contrast @ sizes) ** 2 / (contrast @ contrast * sizes.var(0) + 1e-300))

    def _curvature(
        self, system: _Links, bends: Floats, weights: Floats, strays: Floats, evidence: Floats
    ) -> tuple[Floats, Floats]:
        """What each link adds beyond its mean slope, as when a cause's spread moves the mean of a
        convex effect. It goes to the mechanisms behind it that changed; with its variance.

        So do the `strays`: what a curve leaves past the fitted rows, by its farthest parents.
        """
        children, parents = system.owners[system.links[:, :2].T]
        up = [
            sum(1 << n for n in {*parents[children == at].tolist()}) for at in range(len(evidence))
        ]
        odds = np.zeros((len(parents), len(evidence)))
        for own, child, parent in zip(odds, children.tolist(), parents.tolist(), strict=True):
            own[[*members(reach(up[child], up))]] = _BY_INTERACTION
            own[[*members(reach(1 << parent, up))]] = 1
        odds *= (1 + evidence.clip(max=1e6)) ** 2
        odds /= odds.sum(axis=1, keepdims=True)
        left = bends * system.inputs
        left = (left - self._means[0] @ left) * weights[:, system.links[:, 0]]
        squares = system.inputs**2
        squares = squares / ((self._means @ squares).min(axis=0) + 1e-150) + 1e-9
        squares /= squares @ np.equal.outer(*[system.links[:, 0]] * 2)
        beyond = (strays[:, system.links[:, 0]] * squares).sum(axis=0)
        sums, doubt = left.sum(axis=0) + beyond, (left**2).sum(axis=0) @ odds
        return sums @ odds, doubt + sums**2 @ (odds * (1 - odds)) + (beyond @ odds / 2) ** 2

    def _linked(self, mechanisms: Sequence[Mechanism]) -> _Links:
        centred = [self._centred(own.variable) for own in mechanisms]
        owners = np.repeat(range(len(centred)), [own.shape[1] for own in centred])
        series = {
            m.variable: np.flatnonzero(owners == at).tolist() for at, m in enumerate(mechanisms)
        }
        links, inputs = list[tuple[int, int, int]](), [np.zeros((len(self._table), 0))]
        for own in mechanisms:
            for name in (name for name in own.parents if name != PERIOD):
                variable, lag = self._lags.get(name, (name, 0))
                links += [
                    (child, one, lag) for one in series[variable] for child in series[own.variable]
                ]
                inputs.append(self._centred(name).repeat(len(series[own.variable]), axis=1))
        lines = np.array(links, np.int64).reshape(-1, 3)
        return _Links(owners, np.hstack(centred), lines, np.hstack(inputs))

    def _centred(self, name: str) -> Floats:
        """[row, series], less the baseline's mean."""
        own = self._values[name][:, None]
        if isinstance(column := self._table[name], Categorical):
            own = (own == np.arange(1, len(column.states))).astype(float)
        return np.asarray(own - self._means[0] @ own)

    def _drawn(self, own: Mechanism, number: int) -> Mechanism:
        place = sorted(self._values).index(own.variable)
        return drawn_mechanism(own, np.random.default_rng([self._seed, number, place]))

    def _innovations(self, own: Mechanism) -> Floats:
        """[row, series]: what the mechanism leaves."""
        fitted = _expected(own, self._values, len(self._table))
        fitted = (fitted - self._means[0] @ fitted) * self._caused(own)
        left = self._centred(own.variable) - fitted
        return np.asarray(left - self._means[0] @ left)

    def _extrapolates(self, own: Mechanism) -> NDArray[np.bool_]:
        """Past the baseline's range, a fit to both periods can't tell a curve from a change."""
        found = np.broadcast_to(own.extrapolates(self._values), len(self._table))
        for name in (
            own.curved_parents if isinstance(own, Regression) and PERIOD in own.parents else ()
        ):
            if split_lag(name)[0] != own.variable:
                usual = (values := self._values[name])[self._period == 0]
                found = found | (values != values.clip(usual.min(), usual.max()))
        return found

    def _caused(self, own: Mechanism) -> Floats:
        """[row, 1]: 0 where an experiment set it. In a change, that counts as a change."""
        return (~self._table.rows_where_cut(own.variable) | self._change).astype(float)[:, None]

    def _mean_slopes(self, own: Mechanism) -> Floats:
        """[period, link]."""
        means = self._means[:, self._few]
        return np.asarray(means / means.sum(axis=1, keepdims=True) @ self._secants(own, self._few))

    def _secants(self, own: Mechanism, rows: Integers | slice) -> Floats:
        """[row, link]. The parents leave their usual values in turn, and again in reverse order."""
        names, count = [name for name in own.parents if name != PERIOD], len(self._period[rows])
        ends = {name: self._values[name][rows] for name in own.parents}
        starts, slopes = dict(ends), dict[str, Floats]()
        for name in names:
            if isinstance(self._table[name], Categorical):
                starts[name] = np.full(count, np.bincount(self._values[name]).argmax(), np.int16)
            else:
                starts[name] = np.full(count, self._means[0] @ self._values[name])
                least = 1e-6 * self._values[name].std()
                ends[name] = ends[name] + 2 * least * (np.abs(ends[name] - starts[name]) < least)
        for order in (names, names[::-1]):
            at = dict(starts)
            before = _expected(own, at, count)
            for name in order:
                after = _expected(own, at := at | {name: ends[name]}, count)
                if isinstance(column := self._table[name], Categorical):
                    states = np.arange(len(column.states), dtype=np.int16)
                    means = [_expected(own, at | {name: s.repeat(count)}, count) for s in states]
                    slope = np.hstack([mean - means[0] for mean in means[1:]])
                else:
                    slope = (after - before) / (ends[name] - starts[name])[:, None]
                slopes[name], before = slopes.get(name, 0) + slope / 2, after
        found = np.hstack([np.zeros((count, 0)), *slopes.values()])
        return np.asarray(found * self._caused(own)[rows])


def _as_shares(covariances: Floats) -> Floats:
    """Innovations that go together by chance can take one below 0."""
    return np.asarray(covariances.clip(0) / (covariances.clip(0).sum() + 1e-300))


def _expected(own: Mechanism, values: Values, rows: int) -> Floats:
    """[row, series]."""
    if isinstance(own, CategoricalMechanism):
        return np.broadcast_to(own.chances(values)[1:].T, (rows, len(own.states) - 1))
    assert isinstance(own, NumericMechanism)
    return np.broadcast_to(own.moments(values)[0][:, None], (rows, 1))
