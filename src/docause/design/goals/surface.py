"""The posterior of an outcome's mean at every setting of some factors, from a log and from runs.

It is Bayesian ridge regression, with a prior variance for each main effect and interaction chosen
by the evidence (MacKay 1992), and interactions expected where main effects are (Chipman 1996).

Where a factor wasn't set, its slope and curvature have a bias (Kennedy and O'Hagan 2001) with a
spike-and-slab prior. So the log counts until runs contradict it, and then the runs win.

The outcome is split into what its best predictors among the other columns carry, and a remainder.
Each part has its own surface, noise and biases, so a quiet sensor shows a factor's effect that the
outcome's noise would hide. The parts add up to the outcome whatever the arrows among them are.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.design.goals.polynomials import FactorBasis
from docause.design.levels import DesignFactor
from docause.identification.query import Mention, state_index, state_number
from docause.stats.regression.bases import Inputs
from docause.stats.regression.least_squares import WeightedLeastSquares, gram_inverse
from docause.tables.table import Categorical, Continuous, Table

MAX_FACTORS = 30
MAX_TERMS = 1500

_MOST_ROWS = 20_000
"""Of the log, and of the runs. More would hardly move the surface."""
_MOST_BLOCKS = 60
_MOST_PARTS = 4
_ROUNDS = 12
_HYPERPRIOR = 0.5
"""How many well determined coefficients a group's expected variance counts for."""
_HEREDITY = 0.04
"""An interaction's expected variance, against its main effects': a third their size at the ends."""
_CURVATURE = 4
"""Raises a factor's expected curvature, since ranges are chosen to hold the optimum."""
_CONFOUNDED = (0.15, 0.03)
"""The prior chance that the log has a factor's slope wrong, and its curvature."""
_UNSEEN = 1e-9
"""The same for a factor that no run has varied, whose bias no row could show."""
_MISSED = (0.3, 0.04)
"""The variance of a bias that the fit has missed, as a share of the slab, in a factor that is
untried or doubted, and in any other. The covariance includes what it would do to the mean."""
_OTHER_LEVEL = 0.5
"""The prior chance that the log's outcome stands at another level than the runs'."""
_SPIKE = 1e-3
_LAGS = 50

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class SurfacePosterior:
    """The normal posterior of the coefficients of a basis."""

    mean: Floats
    covariance: Floats
    noise: float
    """The variance of one run."""
    between_blocks: float
    contradicted: frozenset[str]
    """The factors on which the runs overrule the log."""
    sensors: tuple[str, ...]

    def interval(self, terms: Floats, critical: float) -> tuple[float, float, float]:
        """One sum of coefficients, such as a setting's mean, and the ends of its interval."""
        mean, margin = float(terms @ self.mean), critical * float(self.spread(terms))
        return mean, mean - margin, mean + margin

    def spread(self, contrasts: Floats) -> Floats:
        """The standard deviation of each row's sum of coefficients."""
        variances = ((contrasts @ self.covariance) * contrasts).sum(axis=-1)
        return np.asarray(np.sqrt(np.maximum(variances, 0)))

    def draws(self, count: int, generator: np.random.Generator) -> Floats:
        """[draw, term]."""
        return generator.multivariate_normal(
            self.mean, self.covariance, count, method="eigh", check_valid="ignore"
        )


class _Bias(NamedTuple):
    factor: str
    chance: float
    shape: Floats
    missed: float = 0.0
    is_assumed: bool = False
    """Whether its prior is the slab alone."""


class SurfaceRows:
    """The rows that bear on some factors, as the inputs of a regression."""

    def __init__(
        self,
        table: Table,
        factors: Sequence[DesignFactor],
        others: Sequence[DesignFactor],
        earlier: Collection[str],
        blocks: Sequence[int] = (),
    ) -> None:
        """The `others` were set beside the factors, and are averaged over from now on. The log is
        adjusted for the `earlier` columns. `blocks` are sizes; without them a regime is a block."""
        every = [*factors, *others]
        if len(every) > MAX_FACTORS:
            raise LimitError(f"{len(every)} factors are set; the limit is {MAX_FACTORS}")
        names = [one.name for one in every]
        cells = [one.cells(table) for one in every]
        fitting = [set(own.cut) <= set(names) and not own.shifted for own in table.regimes]
        usable = np.array(fitting)[table.regime_codes]
        for one, own in zip(every, cells, strict=True):
            usable &= _near(one, own)
        cut = np.array([table.rows_where_cut(name) for name in names])
        is_run = np.asarray(cut.any(axis=0))
        rows = np.concatenate([_thinned(usable & ~is_run), _thinned(usable & is_run)])
        self.table, self.cut, self.is_run = table.take(rows), cut[:, rows], is_run[rows]
        self.cells = [own[rows] for own in cells]
        self.basis = basis = FactorBasis(every, self.cells)
        if len(basis.weights) > MAX_TERMS:
            raise LimitError(
                f"the factors' levels need over {MAX_TERMS:,} terms; list fewer levels"
            )
        self._columns = [basis.columns(j, own) for j, own in enumerate(self.cells)]
        for j in range(len(factors), len(every) if len(rows) else 0):
            natural = ~self.cut[j] if not self.cut[j].all() else slice(None)
            basis.at_levels[j] = self._columns[j][natural].mean(axis=0)[None]
        stated = sum(blocks) >= len(table) > 0
        labels = np.repeat(np.arange(len(blocks)), list(blocks)) if stated else table.regime_codes
        self._blocks = labels[rows - len(table)]  # a series has lost its first rows to the lags
        self._earlier = [name for name in earlier if name in table and name not in names]

    def never_set(self, count: int) -> list[str]:
        """Those of the first so many factors that no run has varied."""
        return [
            one.name
            for one, cells, cut in zip(
                self.basis.factors[:count], self.cells, self.cut, strict=False
            )
            if len(one.levels) > 1 and len(np.unique(cells[cut])) < 2
        ]

    def posterior(
        self, outcome: Mention, *, trusting: bool = False, doubted: Collection[str] = ()
    ) -> SurfacePosterior:
        """No row can show a bias in a factor that no run has varied. If `trusting` it has none;
        otherwise its slope is less sure. The `doubted` slopes are taken to be biased, since runs
        that fail to show a bias seldom rule it out."""
        target = _outcome_values(self.table, outcome)
        seen = ~np.isnan(target)
        untried = self.never_set(len(self.cells))
        biases = list(self._biases(untried, doubted, trusting))
        offsets, covariates = self._offsets(), self._covariates
        matrix = np.column_stack(
            [self.basis.product(self._columns), *(b.shape for b in biases), offsets, covariates]
        )
        fitter = _EvidenceRidge(
            self.basis, matrix[seen], self.is_run[seen], biases, offsets.shape[1]
        )
        sensors, parts = self._parts(outcome.variable, target[seen], seen)
        means, covariances, noises, days, chances = zip(*map(fitter.fit, parts), strict=True)
        wrong = np.max(chances, axis=0) > 0.95
        contradicted = frozenset(biases[at].factor for at in np.flatnonzero(wrong)) - {"", *untried}
        mean, covariance, noise = np.sum(means, axis=0), np.sum(covariances, axis=0), sum(noises)
        return SurfacePosterior(mean, covariance, noise, sum(days), contradicted, tuple(sensors))

    def _biases(
        self, untried: Collection[str], doubted: Collection[str], trusting: bool
    ) -> Iterator[_Bias]:
        """Each way that the rows in which a factor wasn't set may mislead."""
        if self.is_run.any() and not self.is_run.all():
            yield _Bias("", _OTHER_LEVEL, 1.0 * ~self.is_run)
        for one, columns, cut in zip(self.basis.factors, self._columns, self.cut, strict=True):
            is_tried = one.name not in untried
            if cut.all() or (trusting and not is_tried):
                continue
            for line in columns[:, 1 : 2 if one.is_numeric else None].T:
                if not (slope := _standard(line, ~cut)).any():
                    continue
                chance = _CONFOUNDED[0] if is_tried else _UNSEEN
                missed = _MISSED[is_tried and one.name not in doubted]
                yield _Bias(one.name, chance, slope, missed, one.name in doubted)
                bend = _standard(slope**2, ~cut)
                if is_tried and one.is_numeric and columns.shape[1] > 2 and bend.any():
                    yield _Bias(one.name, _CONFOUNDED[1], bend)

    def _offsets(self) -> Floats:
        """An indicator for each block of runs, unless one block is all there is."""
        kinds, labels = np.unique(self._blocks[self.is_run], return_inverse=True)
        count = min(len(kinds), _MOST_BLOCKS) * (len(kinds) > 1 or not self.is_run.all())
        offsets = np.zeros((len(self.is_run), count))
        if count:
            offsets[self.is_run, labels * count // len(kinds)] = 1
        return offsets

    @cached_property
    def _covariates(self) -> Floats:
        """The earlier columns, centred, in the log's rows. Runs are randomised and need none."""
        log, found = ~self.is_run, [np.zeros((len(self.is_run), 0))]
        for column in (self.table[name] for name in sorted(self._earlier)):
            if (rows := log & ~column.missing).sum() > 1:
                inputs = Inputs.of([column], rows)
                values = np.column_stack(
                    [inputs.values, inputs.values[:, : len(inputs.names)] ** 2]
                )
                if sum(own.shape[1] for own in found) + values.shape[1] < min(
                    log.sum() / 5, MAX_TERMS / 5
                ):
                    found.append(np.zeros((len(log), values.shape[1])))
                    found[-1][rows] = values - values.mean(axis=0)
        return np.hstack(found)

    def _parts(self, outcome: str, target: Floats, seen: Mask) -> tuple[list[str], list[Floats]]:
        """The sensors that predict the outcome best, and orthogonal parts that add up to it."""
        known = np.column_stack(
            [np.ones(len(seen)), *(own[:, 1:2] for own in self._columns), self._covariates]
        )[seen]
        taken = {outcome, *self._earlier, *(one.name for one in self.basis.factors)}
        groups = [rows for rows in (self.is_run[seen], ~self.is_run[seen]) if rows.any()]
        offered = [
            own
            for own in self.table.sorted().take(seen).columns
            if isinstance(own, Continuous) and own.name not in taken
            if all(own.missing[rows].mean() < 0.2 for rows in groups)
        ]
        if not offered or len(target) < 5 * (known.shape[1] + _MOST_PARTS):
            return [], [target]
        raw = np.column_stack(
            [_filled(own.values, np.c_[known, target]) for own in offered] + [target]
        )
        left = WeightedLeastSquares(known, raw).residuals
        floors, names, parts = 1e-9 * len(raw) * raw.var(axis=0) + 1e-300, [], list[Floats]()
        while len(parts) < _MOST_PARTS:
            sizes = (left**2).sum(axis=0)
            shares = (
                (left[:, -1] @ left) ** 2 / np.maximum(sizes, floors) / max(sizes[-1], floors[-1])
            )
            best = int((shares * (sizes > floors))[:-1].argmax())
            if sizes[best] <= floors[best] or shares[best] < max(
                0.05, 3 * math.log(len(raw)) / len(raw)
            ):
                break
            slopes = left[:, best] @ left / sizes[best]
            names.append(offered[best].name)
            parts.append(slopes[-1] * raw[:, best])
            raw, left = raw - np.outer(raw[:, best], slopes), left - np.outer(left[:, best], slopes)
        return names, [*parts, raw[:, -1]]


class _EvidenceRidge:
    """The columns are the basis, the biases, the blocks' offsets and the covariates."""

    def __init__(
        self, basis: FactorBasis, matrix: Floats, is_run: Mask, biases: list[_Bias], blocks: int
    ) -> None:
        self._basis, self._is_run = basis, is_run
        self._chances = np.array([bias.chance for bias in biases])
        self._missed = np.array([bias.missed for bias in biases])
        self._assumed = np.array([bias.is_assumed for bias in biases], np.bool_)
        self._log, self._runs = matrix[~is_run], matrix[is_run]
        self._grams = self._log.T @ self._log, self._runs.T @ self._runs
        terms = len(basis.weights)
        self._biases = slice(terms, terms + len(biases))
        self._offsets = slice(self._biases.stop, self._biases.stop + blocks)
        keys = [
            (members if len(members) < 3 else (), len(members) == 1 and weight < 1, len(members))
            for members, weight in zip(basis.members, basis.weights, strict=True)
        ]
        self._kinds = list(dict.fromkeys(keys))
        """Each group's factors, whether it is their curvature, and its order."""
        self._groups = np.array([self._kinds.index(key) for key in keys])
        lines = [t for t, (_, curved, order) in enumerate(keys) if order == 1 and not curved]
        each = [_autocorrelations(self._log[:, t]) for t in lines]
        self._persistence = np.mean([own for own in each if own.any()] or [np.zeros(_LAGS)], axis=0)

    def fit(self, target: Floats) -> tuple[Floats, Floats, float, float, Floats]:
        """The terms' mean and covariance, the variances of a run and of a block, and the chance of
        each bias."""
        centre, scale = (target.mean(), target.std() or 1.0) if len(target) > 1 else (0.0, 1.0)
        log, runs = ((target[rows] - centre) / scale for rows in (~self._is_run, self._is_run))
        terms, moments = len(self._groups), (log @ self._log, runs @ self._runs)
        prior = np.ones(self._log.shape[1])
        prior[:terms] = self._basis.weights * [
            _HEREDITY ** (len(m) > 1) for m in self._basis.members
        ]
        prior[0], prior[self._offsets], prior[self._biases] = 1e4, 0.1, 0.25 * self._chances
        logged, noise, share = 0.25, 0.25, 1.0
        for _ in range(_ROUNDS):
            precisions = self._grams[0] * (share / logged), self._grams[1] / noise
            covariance = gram_inverse(precisions[0] + precisions[1], 1 / prior)
            mean = covariance @ (moments[0] * (share / logged) + moments[1] / noise)
            variances = np.maximum(covariance.diagonal(), 1e-300)
            determined = (1 - variances / prior).clip(0, 1)
            used = [float((covariance * own).sum()) for own in precisions]
            errors, misses = log - self._log @ mean, runs - self._runs @ mean
            share = 1 / max(1 + 2 * float(_autocorrelations(errors) @ self._persistence), 1)
            free = max(share * len(log) - used[0], 0)
            logged = max((share * float(errors @ errors) + 0.025) / (free + 0.1), 1e-7)
            borrowed = min(free, 4) + 0.5  # the runs' noise is about the log's, until they say more
            noise = (float(misses @ misses) + borrowed * logged) / (
                max(len(runs) - used[1], 0) + borrowed
            )
            days = mean[self._offsets]
            day = (days @ days + _HYPERPRIOR * noise / 4) / (
                determined[self._offsets].sum() + _HYPERPRIOR
            )
            own = self._biases
            chances, prior[own] = _spike_and_slab(
                mean[own], variances[own], prior[own], self._chances, logged if len(log) else noise
            )
            prior[own][self._assumed] = np.maximum(prior[own][self._assumed], logged)
            prior[1:terms] = self._term_variances(
                mean[:terms], variances[:terms], determined[:terms]
            )[1:]
            prior[self._offsets] = day
        shifts = covariance @ precisions[0][:, own]  # of the mean, for each unit of each bias
        covariance += (shifts * self._missed * logged) @ shifts.T
        mean = mean[:terms] * scale
        mean[0] += centre
        return (
            mean,
            covariance[:terms, :terms] * scale**2,
            noise * scale**2,
            day * scale**2,
            chances,
        )

    def _term_variances(self, mean: Floats, variances: Floats, determined: Floats) -> Floats:
        """MacKay's update for each group, drawn toward what the factors' main effects suggest."""
        groups, weights = self._groups, self._basis.weights
        squares = np.bincount(groups, mean**2 + variances)
        strengths, lines = np.zeros(len(self._basis.factors)), []
        for group, (members, curved, order) in enumerate(self._kinds):
            if order == 1:
                strengths[members[0]] += squares[group]
                lines += [squares[group] / weights[groups == group].sum()] * (not curved)
        typical = float(np.mean(lines or [1.0]))
        strengths += 0.02 * typical
        expected = [
            typical * _HEREDITY
            if not members
            else _HEREDITY * math.sqrt(strengths[list(members)].prod())
            if order == 2
            else (typical, _CURVATURE * strengths[members[0]])[bool(curved)]
            for members, curved, order in self._kinds
        ]
        shown = np.bincount(groups, mean**2 / weights) + _HYPERPRIOR * np.array(expected)
        each = shown / (np.bincount(groups, determined) + _HYPERPRIOR)
        return np.asarray(np.maximum(each, 1e-12)[groups] * weights)


def _spike_and_slab(
    mean: Floats, variance: Floats, prior: Floats, chances: Floats, slab: float
) -> tuple[Floats, Floats]:
    """Each coefficient's chance of being in the slab, and its expected square.

    A hidden cause's bias is at most about the residual's spread for each of the factor's standard
    deviations (Cinelli and Hazlett 2020), which sets the slab.
    """
    precision, pull = np.maximum(1 / variance - 1 / prior, 0), mean / variance
    widths = np.array([[slab * _SPIKE], [slab]])
    left = 1 / (precision + 1 / widths)
    evidence = (np.log(left / widths) + pull**2 * left) / 2
    odds = evidence[1] - evidence[0] + np.log(chances / (1 - chances))
    inside = (1 + np.tanh(odds / 2)) / 2
    squares = (pull * left) ** 2 + left
    return inside, (1 - inside) * squares[0] + inside * squares[1]


def _autocorrelations(values: Floats) -> Floats:
    """From lag 1. A log's neighbouring rows repeat each other, and so count for less."""
    values = values - values.mean() if len(values) else values
    if len(values) < 2 * _LAGS or (total := values @ values) < 1e-20:
        return np.zeros(_LAGS)
    return np.array([values[lag:] @ values[:-lag] / total for lag in range(1, _LAGS + 1)])


def _outcome_values(table: Table, outcome: Mention) -> Floats:
    """The outcome's numbers, or whether it has the state or passes the threshold asked about."""
    column, name = table[outcome.variable], outcome.variable
    if not len(table):
        return np.zeros(0)
    if column.missing.all():
        raise InputError(f"no row records {name} together with all the factors")
    if isinstance(column, Continuous):
        if outcome.value is not None and outcome.sign == "=":
            raise InputError(f"{name} holds numbers; ask for E({name} | ...) or a threshold")
        values = column.values
    else:
        values = np.array([*_state_numbers(column, outcome), np.nan])[column.codes]
    return (
        values if outcome.sign == "=" else np.where(column.missing, np.nan, outcome.passes(values))
    )


def _state_numbers(column: Categorical, outcome: Mention) -> list[float]:
    if outcome.value is not None and outcome.sign == "=":
        place = state_index(column.name, outcome.value, column.states)
        return [float(place == code) for code in range(len(column.states))]
    numbers = [number for own in column.states if (number := state_number(own)) is not None]
    if len(numbers) < len(column.states):
        raise InputError(
            f"{column.name} has states, not numbers; name the one that counts, as in "
            f"{Mention(column.name, column.states[-1])}"
        )
    return numbers


def _near(factor: DesignFactor, cells: Floats) -> Mask:
    """The rows that aren't missing or far off, where one curve couldn't serve the range too."""
    low, high = factor.points[0], factor.points[-1]
    margin = 2 * (high - low) or math.inf
    return np.asarray((cells >= low - margin) & (cells <= high + margin))


def _thinned(rows: Mask) -> NDArray[np.intp]:
    places = np.flatnonzero(rows)
    if len(places) <= _MOST_ROWS:
        return places
    return np.sort(np.random.default_rng(0).choice(places, _MOST_ROWS, replace=False))


def _standard(values: Floats, rows: Mask) -> Floats:
    """Standardised within these rows, and 0 in the others."""
    spread = values[rows].std()
    return np.asarray(
        rows * (values - values[rows].mean()) / (spread if spread > 1e-9 else math.inf)
    )


def _filled(values: Floats, predictors: Floats) -> Floats:
    """Any filling keeps the parts' sum right, and a good one keeps their noise small."""
    if not (missing := np.isnan(values)).any():
        return values
    fit = WeightedLeastSquares(predictors[~missing], values[~missing])
    return np.where(missing, predictors @ fit.coefficients, values)
