"""Forward selection of splines, steps and interactions, as in MARS (Friedman 1991).

A term must pay the extended BIC (Chen and Chen 2008), and keep a large t statistic under the
sandwich covariance.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from docause.stats.regression.bases import BasisTerm, design, taken
from docause.stats.regression.glm import RIDGE, Family, GlmFit, fit_glm, variances
from docause.stats.regression.least_squares import Floats, WeightedLeastSquares

_ROUNDS = 4
_MOST_CHOSEN, _MOST_OFFERED, _MOST_PRODUCTS = 30, 200, 40
"""In one round."""

_CELLS_AT_ONCE = 20_000_000

_FIRM = 7.0
"""The least squared t statistic of a chosen term, with each row's own error."""


def select_columns(
    given: Floats, columns: Floats, target: Floats, needed: float, most: int
) -> list[int]:
    """At most so many columns, each explaining the share `needed` of what those before it leave.

    The `given` columns are in the regression from the start.
    """
    fit, across = WeightedLeastSquares(given, target), given.T @ columns
    sizes, total = np.einsum("ij,ij->j", columns, columns), fit.residuals @ fit.residuals
    # What the regression leaves of each column: its square, and its product with the target.
    own, shared = sizes - (across * (fit.inverse @ across)).sum(axis=0), fit.residuals @ columns
    chosen, taken_out = list[int](), list[Floats]()
    while len(chosen) < most and total > 1e-12 * (target @ target):
        fresh = own > 1e-7 * sizes
        gains = fresh * shared**2 / np.where(fresh, own, 1)
        if gains[best := _first_best(gains)] <= needed * total:
            break
        chosen.append(best)
        parts = columns[:, best] @ columns - across[:, best] @ fit.inverse @ across
        parts = (parts - sum(one[best] * one for one in taken_out)) / math.sqrt(own[best])
        shared = shared - parts * (shared[best] / parts[best])
        own, total = own - parts**2, total - gains[best]
        taken_out.append(parts)
    return chosen


def select_terms(
    inputs: Floats,
    base: Sequence[BasisTerm],
    splines: Sequence[BasisTerm],
    target: Floats,
    weights: Floats | None = None,
    *,
    rounds: int = _ROUNDS,
    watched: Sequence[int] = (),
) -> list[BasisTerm]:
    """The base, and what selection adds from the splines and from products of the base's inputs.

    Each round also offers the steps that fit best, and the last round's terms times each input.
    Of many rows, some do the choosing; splines in the `watched` inputs are then judged on them all.
    """
    linear = [term for term in base if term == BasisTerm("power", term.input, 1)]
    if not splines and len(linear) < 2:
        return list(base)
    target = target / (np.abs(target).max() or 1)
    roots = np.ones(len(target)) if weights is None else np.sqrt(weights)
    some = spread_rows(inputs, target, enough_rows(len(target)))
    search = _ForwardSelection(taken(inputs, some), target[some], roots[some], linear, splines)
    terms = search.grown(list(base), rounds)
    if watched and len(some) < len(target):
        offered = [term for term in splines if term.input in watched]
        offered += [
            one._replace(times=BasisTerm("power", i, 1)) for i in watched for one in linear[:20]
        ]
        search, room = (
            _ForwardSelection(inputs, target, roots, linear, splines),
            _CELLS_AT_ONCE // len(target),
        )
        for start in range(0, len(offered), max(room, 1)):
            terms = search.forward(terms, offered[start : start + max(room, 1)])
    return terms


def select_glm_terms(
    family: Family,
    inputs: Floats,
    base: Sequence[BasisTerm],
    splines: Sequence[BasisTerm],
    target: Floats,
    weights: Floats | None = None,
    *,
    ridge: float = RIDGE,
) -> tuple[list[BasisTerm], GlmFit]:
    """`select_terms` on the working response of IRLS, and the fit on what it chose.

    A multinomial's states share their terms, and those that are fitted worst choose them.
    """
    terms, times = list(base), np.ones(len(inputs)) if weights is None else weights
    fit = fit_glm(family, design(inputs, terms), target, weights, ridge=ridge)
    for _ in range(_ROUNDS - 1):
        spreads = np.atleast_2d(np.maximum(variances(family, fit.means), 1e-6).T)
        working, more = (target - fit.means).T / spreads, terms
        choosing = 1 if len(spreads) == 2 else _ROUNDS  # two states mirror each other
        for state in np.argsort(-spreads @ times, kind="stable")[:choosing]:
            own = spreads[state] * times
            more = select_terms(inputs, more, splines, working[state], own, rounds=1)
        if more == terms:
            break
        terms, matrix = more, design(inputs, more)
        fit = fit_glm(family, matrix, target, weights, start=fit.coefficients, ridge=ridge)
    return terms, fit


def enough_rows(rows: int) -> int:
    """So many rows find every term but those whose bias, squared, is well within the error of all.

    A doubly robust estimate is off by the product of its two models' biases.
    """
    return max(5_000, int(30 * math.sqrt(rows)))


def row_keys(inputs: Floats) -> Floats:
    """A number for each row, which no two different rows share."""
    return np.asarray(np.einsum("ij,j->i", inputs, np.sin(np.arange(inputs.shape[1]) + 1)))


def spread_rows(inputs: Floats, target: Floats, count: int) -> NDArray[np.intp]:
    """At most so many rows, evenly spread, whatever order they came in."""
    if len(target) <= count:
        return np.arange(len(target))
    order = np.argsort(row_keys(inputs) + target / (1000 * target.std() or 1))
    return order[(2 * np.arange(count) + 1) * len(target) // (2 * count)]


class _ForwardSelection:
    def __init__(
        self,
        inputs: Floats,
        target: Floats,
        roots: Floats,
        linear: Sequence[BasisTerm],
        splines: Sequence[BasisTerm],
    ) -> None:
        self.inputs, self.target, self.roots = inputs, target - target.mean(), roots
        self.linear, self.splines = linear, splines
        choices = len(splines) + len(linear) ** 2
        self.needed = -math.expm1(-math.log(len(target) * choices) / len(target))
        """The share of what is left that a term must explain: the extended BIC."""

    def grown(self, terms: list[BasisTerm], rounds: int) -> list[BasisTerm]:
        stepping = sorted({term.input for term in self.splines if term.shape == "above"})
        products: list[BasisTerm] = []
        for _ in range(rounds):
            left = WeightedLeastSquares(
                design(self.inputs, terms), self.target, self.roots**2
            ).residuals
            left *= self.roots**2
            offered = self._promising([*self.splines, *products], left) + self._best_products(left)
            offered += [step for i in stepping for step in self._best_step(i, left)]
            if (more := self.forward(terms, offered)) == terms:
                break
            pairs = ((new, one) for new in more[len(terms) :] for one in self.linear)
            products += [one._replace(times=new) for new, one in pairs]
            terms, products = more, products[: 3 * _MOST_OFFERED]
        return terms

    def forward(self, base: list[BasisTerm], offered: Sequence[BasisTerm]) -> list[BasisTerm]:
        if not offered:
            return base
        roots = self.roots[:, None]
        known, columns = design(self.inputs, base) * roots, design(self.inputs, offered)[:, 1:]
        columns *= roots
        most = min(_MOST_CHOSEN, len(self.target) // 10 + len(base) // 2 - len(base))
        chosen = select_columns(known, columns, self.target * self.roots, self.needed, most)
        return self._firm([*base, *(offered[place] for place in chosen)], len(base))

    def _firm(self, terms: list[BasisTerm], fixed: int) -> list[BasisTerm]:
        """Without the new terms that owe their place to a few rows with much noise."""
        while len(terms) > fixed:
            fit = WeightedLeastSquares(design(self.inputs, terms), self.target, self.roots**2)
            parts = fit.influence(slice(fixed + 1, None))
            firmness = fit.coefficients[fixed + 1 :] ** 2 / ((parts**2).sum(axis=1) + 1e-100)
            if firmness.min() >= _FIRM:
                break
            del terms[fixed + int(firmness.argmin())]
        return terms

    def _promising(self, terms: list[BasisTerm], left: Floats) -> list[BasisTerm]:
        """Of too many terms, those that go with the residuals most."""
        if len(terms) <= _MOST_OFFERED:
            return terms
        factor = lru_cache(1)(lambda term: term.of(self.inputs))  # products come factor by factor
        sums = np.empty((3, len(terms)))
        for place, term in enumerate(terms):
            column = term.alone(self.inputs[:, term.input])
            column = column if term.times is None else column * factor(term.times)
            sums[:, place] = column @ left, column @ column, column.sum()
        variances = np.maximum(sums[1] - sums[2] ** 2 / len(left), 0) / len(left)
        gains = sums[0] ** 2 / (variances + 1e-12)
        return [terms[place] for place in _greatest(gains, _MOST_OFFERED)]

    def _best_products(self, left: Floats) -> list[BasisTerm]:
        """The same of the products of two inputs, or of one and the square of another."""
        places, found = [term.input for term in self.linear], []
        others = self.inputs[:, places] - self.inputs[:, places].mean(axis=0)
        squared = [term for term in self.splines if term == BasisTerm("power", term.input, 2)]
        for firsts in filter(None, (self.linear, squared)):
            own = design(self.inputs, firsts)[:, 1:]
            own -= own.mean(axis=0)
            sizes = (own * self.roots[:, None]).T ** 2 @ others**2
            gains = ((own * left[:, None]).T @ others) ** 2 / (sizes + 1e-9 * sizes.max() + 1e-100)
            apart = np.subtract.outer([term.input for term in firsts], places)
            rows, columns = np.nonzero(apart < 0 if firsts is self.linear else apart)
            best = _greatest(gains[rows, columns], _MOST_PRODUCTS)
            found += [firsts[rows[i]]._replace(times=self.linear[columns[i]]) for i in best]
        return found

    def _best_step(self, i: int, left: Floats) -> list[BasisTerm]:
        """The step in an input that explains most, of those with enough rows on each side."""
        order = np.argsort(self.inputs[:, i])
        values, few = self.inputs[order, i], max(10, len(order) // 50)
        ends = few - 1 + np.flatnonzero(np.diff(values[few - 1 : len(order) - few + 1]))
        if not len(ends):
            return []
        weight, total = (self.roots[order] ** 2).cumsum(), left[order].cumsum()[ends]
        gains = total**2 / (weight[ends] * (weight[-1] - weight[ends]))
        return [BasisTerm("above", i, float(values[ends[_first_best(gains)]]))]


def _first_best(gains: Floats) -> int:
    """The place of the greatest, with ties broken alike whatever the rounding."""
    return int(np.argmax(gains >= gains.max() * (1 - 1e-9)))


def _greatest(gains: Floats, count: int) -> list[int]:
    """The places of so many of the greatest, in their own order."""
    rounded = np.round(gains / (gains.max(initial=0) or 1), 9)
    return sorted(np.argsort(-rounded, kind="stable")[:count].tolist())
