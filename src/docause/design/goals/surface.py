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

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.design.goals.evidence_ridge import Bias, EvidenceRidge, Mask
from docause.design.goals.polynomials import FactorBasis
from docause.design.levels import DesignFactor
from docause.identification.query import Mention, state_index, state_number
from docause.stats.regression.bases import Inputs
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Categorical, Continuous, Table

MAX_FACTORS = 30
MAX_TERMS = 1500

_MOST_ROWS = 20_000
"""Of the log, and of the runs. More would hardly move the surface."""
_MOST_BLOCKS = 60
_MOST_PARTS = 4
_CONFOUNDED = (0.15, 0.03)
"""The prior chance that the log has a factor's slope wrong, and its curvature."""
_UNSEEN = 1e-9
"""The same for a factor that no run has varied, whose bias no row could show."""
_MISSED = (0.3, 0.04)
"""The variance of a bias that the fit has missed, as a share of the slab, in a factor that is
untried or asked about, and in any other. The covariance includes what it would do to the mean."""
_OTHER_LEVEL = 0.5
"""The prior chance that the log's outcome stands at another level than the runs'."""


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
        self, outcome: Mention, *, trusting: bool = False, causes: Collection[str] = ()
    ) -> SurfacePosterior:
        """No row can show a bias in a factor that no run has varied. If `trusting` it has none;
        otherwise its slope is less sure.

        The `causes` are the factors whose effect is asked for, perhaps far from the runs. Their
        slopes are taken to be biased, since runs that fail to show a bias seldom rule it out, and
        the covariance allows for the bends of higher order that no row has ruled out.
        """
        target = _outcome_values(self.table, outcome)
        seen = ~np.isnan(target)
        untried = self.never_set(len(self.cells))
        biases = list(self._biases(untried, causes, trusting))
        offsets, covariates = self._offsets(), self._covariates
        matrix = np.column_stack(
            [self.basis.product(self._columns), *(b.shape for b in biases), offsets, covariates]
        )
        fitter = EvidenceRidge(
            self.basis, matrix[seen], self.is_run[seen], biases, offsets.shape[1], causes
        )
        sensors, parts = self._parts(outcome.variable, target[seen], seen)
        means, covariances, noises, days, chances = zip(*map(fitter.fit, parts), strict=True)
        wrong = np.max(chances, axis=0) > 0.95
        contradicted = frozenset(biases[at].factor for at in np.flatnonzero(wrong)) - {"", *untried}
        mean, covariance, noise = np.sum(means, axis=0), np.sum(covariances, axis=0), sum(noises)
        return SurfacePosterior(mean, covariance, noise, sum(days), contradicted, tuple(sensors))

    def _biases(
        self, untried: Collection[str], causes: Collection[str], trusting: bool
    ) -> Iterator[Bias]:
        """Each way that the rows in which a factor wasn't set may mislead."""
        if self.is_run.any() and not self.is_run.all():
            yield Bias("", _OTHER_LEVEL, 1.0 * ~self.is_run)
        for one, columns, cut in zip(self.basis.factors, self._columns, self.cut, strict=True):
            is_tried = one.name not in untried
            if cut.all() or (trusting and not is_tried):
                continue
            for line in columns[:, 1 : 2 if one.is_numeric else None].T:
                if not (slope := _standard(line, ~cut)).any():
                    continue
                chance = _CONFOUNDED[0] if is_tried else _UNSEEN
                missed = _MISSED[is_tried and one.name not in causes]
                yield Bias(one.name, chance, slope, missed, one.name in causes)
                bend = _standard(slope**2, ~cut)
                if is_tried and one.is_numeric and columns.shape[1] > 2 and bend.any():
                    yield Bias(one.name, _CONFOUNDED[1], bend)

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
