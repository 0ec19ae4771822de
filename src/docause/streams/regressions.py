"""The score `logistic` on all rows: BIC of a linear or logistic regression for each family.

A family is fitted to the sample. One pass sums its likelihood, gradient and information in all
rows, and a Newton step or two from there is as good as the whole fit (Le Cam 1956). A pass also
gives Rao's (1948) score statistic of every further parent, so only those that may pay are fitted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, combinations, product
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.stats.protocols import Score
from docause.stats.regression.glm import fit_glm, inverse_link
from docause.streams import tasks
from docause.streams.blocks import Piece
from docause.streams.passes import Passes
from docause.streams.schema import Schema
from docause.tables.table import Categorical, Table

MOST_PARAMETERS = 200
_MOST_CELLS = 36
"""Categorical parents with more combinations than this don't interact."""
_RIDGE = 1e-3
_ROWS_AT_ONCE, _FAMILIES_AT_ONCE = 8192, 64
_MOST_STEPS = 5
SURE_LOSS = 3.0
"""A parent that loses more nats than this by Rao's statistic is not fitted."""

Term = tuple[int, ...]
"""A product of lines."""


class _FamilyKey(NamedTuple):
    """A child and its parents, in the rows in which none of `without_cut` was set."""

    child: int
    parents: NodeSet
    without_cut: NodeSet


class Lines:
    """Each number standardised as in the sample, and an indicator of each state but the first."""

    def __init__(self, sample: Table) -> None:
        self.coded = [isinstance(column, Categorical) for column in sample.columns]
        sizes = [len(getattr(column, "states", "ab")) - 1 for column in sample.columns]
        ends = list(accumulate(sizes))
        self.of = [range(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self._scales = {}
        for node, column in enumerate(sample.columns):
            if not isinstance(column, Categorical):
                unit = np.abs(column.values).max() or 1.0
                scaled = column.values / unit
                self._scales[node] = scaled.mean() * unit, (scaled.std() or 1.0) * unit

    def values(self, table: Table, rows: slice = slice(None)) -> Floats:
        """[line, row]."""
        found = np.empty((self.of[-1].stop, len(table.regime_codes[rows])))
        for node, (column, own) in enumerate(zip(table.columns, self.of, strict=True)):
            if isinstance(column, Categorical):
                found[own] = column.codes[rows] == np.arange(1, len(own) + 1)[:, None]
            else:
                found[own] = (column.values[rows] - self._scales[node][0]) / self._scales[node][1]
        return found

    def terms(self, family: _FamilyKey) -> list[list[Term]]:
        """The terms that the family has in any case, then groups that it has only if they pay.

        In so many rows, another column would stand in for an interaction or a bend in the odds.
        """
        parents = list(members(family.parents))
        coded = [self.of[node] for node in parents if self.coded[node]]
        groups: list[list[Term]] = [[(), *((line,) for node in parents for line in self.of[node])]]
        if len(coded) > 1 and math.prod(len(own) + 1 for own in coded) <= _MOST_CELLS:
            sets = (
                some for size in range(len(coded) - 1) for some in combinations(coded, size + 2)
            )
            groups.append([term for some in sets for term in product(*some)])
        for node in parents if self.coded[family.child] else ():
            groups += [[(*self.of[node],) * 2, (*self.of[node],) * 3]] * (not self.coded[node])
        return groups


class _Sums(NamedTuple):
    rows: float
    fit: float
    """The log-likelihood of a category, or the summed squared residuals of a number."""
    gradient: Floats
    information: Floats
    products: Floats
    """Of the residuals with every line."""


@dataclass
class _Regression:
    """One family's model. `weights` is [line of the child, term]."""

    outputs: range
    coded: bool
    terms: list[Term]
    regimes: np.typing.NDArray[np.bool_]
    weights: Floats

    def design(self, lines: Floats) -> Floats:
        design = np.ones((len(self.terms), lines.shape[1]))
        for row, term in zip(design, self.terms, strict=True):
            for line in term:
                row *= lines[line]
        return design

    def start(self, lines: Floats) -> None:
        design, seen = self.design(lines), lines[self.outputs]
        if not self.coded or not lines.shape[1]:
            gram = design @ design.T + _RIDGE * np.eye(len(design))
            self.weights = np.asarray(np.linalg.solve(gram, design @ seen.T).T, float)
        elif len(seen) == 1:
            self.weights = fit_glm("logistic", design.T, seen[0], ridge=_RIDGE).coefficients[None]
        else:
            shares = np.vstack([1 - seen.sum(axis=0), seen]).T
            odds = fit_glm("multinomial", design.T, shares, ridge=_RIDGE).coefficients.T
            self.weights = odds[1:] - odds[0]

    def summed(self, lines: Floats) -> tuple[Floats, list[Floats]]:
        """The residuals, and the sums but for the products."""
        design, seen = self.design(lines), lines[self.outputs.start : self.outputs.stop]
        means = predictors = self.weights @ design
        if self.coded:
            means, constants = inverse_link("multinomial", np.vstack([0 * seen[0], predictors]))
            means, fit = means[1:], np.vdot(seen, predictors) - constants.sum()
            scaled = (means[:, None] * design).reshape(self.weights.size, -1)
            information, size = -scaled @ scaled.T, len(design)
            for at, own in enumerate(np.split(scaled @ design.T, len(seen))):
                information[at * size : (at + 1) * size, at * size : (at + 1) * size] += own
        else:
            fit, information = np.vdot(seen - means, seen - means), design @ design.T
        residuals = seen - means
        return residuals, [np.array([lines.shape[1], fit]), residuals @ design.T, information]


def _sum_up(
    schema: Schema, lines: Lines, models: Sequence[_Regression], piece: Piece
) -> list[list[Floats]]:
    totals: list[list[Floats]] = [[np.zeros(())] * 4 for _ in models]
    for table in tasks.kept_tables(schema, piece):
        for rows in (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(table), _ROWS_AT_ONCE)):
            values, regimes = lines.values(table, rows), table.regime_codes[rows]
            for first in range(0, len(models), _FAMILIES_AT_ONCE):
                some = models[first : first + _FAMILIES_AT_ONCE]
                ends = list(accumulate(len(model.outputs) for model in some))
                residuals, found = np.zeros((ends[-1], len(regimes))), []
                for model, own in zip(some, np.split(residuals, ends[:-1]), strict=True):
                    kept = slice(None) if model.regimes.all() else model.regimes[regimes]
                    own[:, kept], sums = model.summed(values[:, kept])
                    found.append(sums)
                for at, own in enumerate(np.split(residuals @ values.T, ends[:-1])):
                    totals[first + at] = list(map(np.add, totals[first + at], [*found[at], own]))
    return totals


class Regressions:
    """A ledger of families: one that isn't known yet is noted, and a pass fits all that were."""

    def __init__(self, schema: Schema, passes: Passes, sample: Table) -> None:
        self.names, self._schema, self._passes = schema.names, schema, passes
        self._sample, self._lines = sample, Lines(sample)
        cuts = [{*regime.cut} for regime in schema.regimes]
        self._cuts = [node_set(v for v, n in enumerate(self.names) if n in own) for own in cuts]
        self._ever_cut = node_set(v for own in self._cuts for v in members(own))
        self._known: dict[_FamilyKey, tuple[float, Floats]] = {}
        self.wanted: dict[_FamilyKey, None] = {}

    def rows(self, without_cut: NodeSet) -> int:
        """The number of rows in which none of these variables was set."""
        return int(self._regimes(without_cut) @ self._schema.regime_rows)

    def fit(
        self, child: int, parents: NodeSet, without_cut: NodeSet
    ) -> tuple[float, Floats] | None:
        """BIC, and about what each further parent would add to it, once it is fitted."""
        family = _FamilyKey(child, parents, (without_cut | 1 << child) & self._ever_cut)
        if family not in self._known:
            if (
                sum(map(len, self._lines.terms(family))) * len(self._lines.of[child])
                > MOST_PARAMETERS
            ):
                self._known[family] = -math.inf, np.zeros(len(self.names))
            else:
                self.wanted[family] = None
        return self._known.get(family)

    def settle(self) -> None:
        """Fit all that are wanted. Those of categories may take further steps."""
        models = {family: self._started(family) for family in sorted(self.wanted)}
        self.wanted.clear()
        for steps_left in reversed(range(_MOST_STEPS)):
            if not models:
                break
            totals: list[list[Floats]] = [[np.zeros(())] * 4 for _ in models]
            work = partial(_sum_up, self._schema, self._lines, list(models.values()))
            for found in self._passes.each(f"fitting {len(models):,} families", work):
                totals = [list(map(np.add, *both)) for both in zip(totals, found, strict=True)]
            for (family, model), (sizes, *sums) in zip(list(models.items()), totals, strict=True):
                if self._stepped(family, model, _Sums(sizes[0], sizes[1], *sums)) or not steps_left:
                    del models[family]

    def residuals(self, child: int, parents: NodeSet) -> Floats:
        """Of a number in the sample, with NaN where it was set."""
        model = self._started(_FamilyKey(child, parents, 1 << child))
        left = self._values[model.outputs] - model.weights @ model.design(self._values)
        return np.where(model.regimes[self._sample.regime_codes], left[0], np.nan)

    @cached_property
    def _values(self) -> Floats:
        return self._lines.values(self._sample)

    def _regimes(self, without_cut: NodeSet) -> np.typing.NDArray[np.bool_]:
        return np.array([not cut & without_cut for cut in self._cuts])

    def _started(self, family: _FamilyKey) -> _Regression:
        lines, regimes = self._lines, self._regimes(family.without_cut)
        terms = [term for group in lines.terms(family) for term in group]
        coded, kept = lines.coded[family.child], regimes[self._sample.regime_codes]
        model = _Regression(lines.of[family.child], coded, terms, regimes, np.zeros(0))
        model.start(self._values if kept.all() else self._values[:, kept])
        return model

    def _stepped(self, family: _FamilyKey, model: _Regression, sums: _Sums) -> bool:
        """Take Newton's step and note the score. False if the step was too long to be exact."""
        if (rows := sums.rows) < 2:
            self._known[family] = 0.0, np.zeros(len(self.names))
            return True
        shape, price = model.weights.shape, math.log(rows) / 2
        inverse = np.linalg.inv(sums.information + _RIDGE * np.eye(model.weights.size))
        step = inverse @ (sums.gradient - _RIDGE * model.weights).ravel()
        gain = float(step @ sums.gradient.ravel() - step @ sums.information @ step / 2)
        variance = 1.0 if model.coded else max((sums.fit - 2 * gain) / rows, 1e-8)
        score = sums.fit + gain if model.coded else -rows / 2 * math.log(variance)
        best, places = model.weights.ravel() + step, np.arange(step.size).reshape(shape)
        ends = list(accumulate(map(len, self._lines.terms(family))))
        needed, *optional = (own.ravel() for own in np.split(places, ends[:-1], axis=1))
        score -= price * len(needed)
        for own in optional:  # what it costs to keep, or by Wald's statistic to drop
            wald = best[own] @ np.linalg.solve(inverse[np.ix_(own, own)], best[own])
            score -= min(price * len(own), float(wald) / variance / 2)
        spread = sums.information[:: shape[1], :: shape[1]] * variance
        self._known[family] = round(score * 256) / 256, self._gains(model, sums, spread)
        longest = float(np.abs(step).max())
        model.weights = model.weights + step.reshape(shape) / max(longest / 2, 1)
        return not model.coded or gain * min(longest, 1) < 0.5  # about the cubic term, in nats

    def _gains(self, model: _Regression, sums: _Sums, spread: Floats) -> Floats:
        """The sample shows what is left of each line beside the family's terms."""
        values = self._values[:, :: self._values.shape[1] // 10_000 + 1]
        design = model.design(values)
        gram = design @ design.T + _RIDGE * np.eye(len(design))
        slopes = np.linalg.solve(gram, shared := design @ values.T)
        left = (self._scatter - shared.T @ slopes) / values.shape[1]
        scores = sums.products - sums.gradient @ slopes
        weighed = np.linalg.pinv(spread) @ scores
        gains = [
            np.vdot(
                np.linalg.solve(left[own][:, own] + 1e-9 * np.eye(len(own)), scores[:, own].T),
                weighed[:, own].T,
            )
            - len(own) * len(spread) * math.log(sums.rows)
            for own in self._lines.of
        ]
        return np.asarray(np.round(np.array(gains) / 2, 2))

    @cached_property
    def _scatter(self) -> Floats:
        values = self._values[:, :: self._values.shape[1] // 10_000 + 1]
        return values @ values.T


@dataclass(frozen=True)
class RegressionScore:
    """A family that is yet to be fitted scores minus infinity, so it is never chosen."""

    names: tuple[str, ...]
    ledger: Regressions
    sample: Score
    edge_penalty: float
    without_cut: NodeSet

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        found = self.ledger.fit(int(child), node_set(parents), self.without_cut)
        return -math.inf if found is None else found[0] - self.edge_penalty * len(parents)

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        own, base = {*map(int, parents)}, self.family(child, parents)
        if found := self.ledger.fit(int(child), node_set(own), self.without_cut):
            gains = found[1][list(candidates)] - self.edge_penalty
        else:  # the sample shows which will be wanted next
            gains = self.sample.toggled(child, parents, candidates)
            gains = np.nan_to_num(gains) - np.nan_to_num(self.sample.family(child, parents))
        scores = [
            self.family(child, list(own ^ {other}))
            if other in own or gain > -SURE_LOSS
            else base + gain
            for other, gain in zip(map(int, candidates), gains.tolist(), strict=True)
        ]
        return np.array(scores, float)
