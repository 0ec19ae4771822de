"""The score `logistic` on all rows: BIC of a linear or logistic regression for each family.

Numbers' families share Gram matrices. A category's family is fitted to the sample; one pass sums
its likelihood, gradient and information in all rows, and a Newton step from there is as good as the
whole fit (Le Cam 1956). A pass also gives Rao's (1948) score statistic of every further parent, so
only those that may pay are fitted.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.stats.protocols import Score
from docause.stats.regression.glm import fit_glm
from docause.streams.lines import Gram, Lines, Numbers, Odds, Term, chances, design, sum_up
from docause.streams.passes import Passes
from docause.streams.schema import Schema
from docause.tables.table import Table

MOST_PARAMETERS = 200
"""Of a category's family."""
SURE_LOSS = 3.0
"""A parent that loses more nats than this by Rao's statistic is not fitted."""
_MOST_PRODUCTS = 100
"""The interactions that share a Gram matrix."""
_RIDGE, _ROUNDING = 1e-3, 1e-6
_MOST_STEPS = 5
_EXACT_ENOUGH = 0.5
"""The nats by which a score may be in doubt without a further step."""


class _FamilyKey(NamedTuple):
    """A child and its parents, in the rows in which none of `without_cut` was set."""

    child: int
    parents: NodeSet
    without_cut: NodeSet


class Fitted(NamedTuple):
    """A family's BIC, and about what each further parent would add to it."""

    score: float
    gains: Floats


class Regressions:
    """A ledger of families: one that isn't known yet is noted, and a pass fits all that were."""

    def __init__(self, schema: Schema, passes: Passes, sample: Table) -> None:
        self.names, self._schema, self._passes = schema.names, schema, passes
        self._sample, self.lines = sample, Lines(sample)
        self._known: dict[_FamilyKey, Fitted] = {}
        self._grams = defaultdict[NodeSet, list[tuple[dict[Term, int], Floats]]](list)
        """By the rows' `without_cut`. Each starts with the plain terms, and gives terms' places."""
        self.wanted: dict[_FamilyKey, None] = {}

    def fit(self, child: int, parents: NodeSet, without_cut: NodeSet) -> Fitted | None:
        """The family's fit, or None if it takes another pass."""
        if (found := self.known(child, parents, without_cut)) is None:
            self.wanted[self._family(child, parents, without_cut)] = None
        return found

    def known(self, child: int, parents: NodeSet, without_cut: NodeSet) -> Fitted | None:
        """The same, without asking for that pass."""
        family = self._family(child, parents, without_cut)
        if family in self._known:
            return self._known[family]
        terms = self.lines.terms(child, parents)
        if self._schema.rows(family.without_cut) < 2:
            self._known[family] = Fitted(0.0, np.zeros(len(self.names)))
        elif not self.lines.coded[child]:
            for places, gram in self._grams[family.without_cut]:
                if all(term in places for term in terms):
                    self._known[family] = self._solved(family, gram, [places[t] for t in terms])
                    break
        elif len(terms) * len(self.lines.of[child]) > MOST_PARAMETERS:
            self._known[family] = Fitted(-math.inf, np.zeros(len(self.names)))
        return self._known.get(family)

    def settle(self) -> None:
        """Fit all that are wanted. Those of categories may take further steps."""
        wanted, coded = sorted(self.wanted), self.lines.coded
        self.wanted.clear()
        grams = list(self._grams_for([own for own in wanted if not coded[own.child]]))
        models = {own: self._started(own) for own in wanted if coded[own.child]}
        for _ in range(_MOST_STEPS):
            if not grams and not models:
                break
            asked = [gram for _, gram in grams], list(models.values())
            work, totals = partial(sum_up, self._schema, self.lines, *asked), list[Floats]()
            stage = f"{len(grams):,} Gram matrices and {len(models):,} logistic regressions"
            for found in self._passes.each(f"summing {stage}", work):
                totals = list(map(np.add, totals, found)) if totals else found
            sums = iter(totals)
            for without_cut, gram in grams:
                self._keep(without_cut, gram, next(sums))
            for family, model in list(models.items()):
                if self._stepped(family, model, *(next(sums) for _ in range(4))):
                    del models[family]
            grams = []

    def _family(self, child: int, parents: NodeSet, without_cut: NodeSet) -> _FamilyKey:
        return _FamilyKey(child, parents, (without_cut | 1 << child) & self._schema.ever_cut)

    def _grams_for(self, families: Sequence[_FamilyKey]) -> Iterator[tuple[NodeSet, Gram]]:
        """Those that hold the families' terms. The plain terms' products are summed only once."""
        shares: dict[NodeSet, list[dict[Term, None]]] = defaultdict(lambda: [{}])
        for child, parents, without_cut in families:
            own = shares[without_cut]
            own += [{}] * (len(own[-1]) > _MOST_PRODUCTS)
            own[-1].update((term, None) for term in self.lines.terms(child, parents) if term[1:])
        plain = self.lines.plain
        for without_cut, own in shares.items():
            for at, products in enumerate(own):
                first = len(plain) if at or self._grams[without_cut] else 0
                yield (
                    without_cut,
                    Gram([*plain, *products], first, self._schema.leaving(without_cut)),
                )

    def _keep(self, without_cut: NodeSet, gram: Gram, sums: Floats) -> None:
        kept, first = self._grams[without_cut], gram.first
        if first:
            sums = np.block([[kept[0][1][:first, :first], sums[:, :first].T], [sums]])
        kept.append(({term: place for place, term in enumerate(gram.terms)}, sums))

    def _solved(self, family: _FamilyKey, gram: Floats, places: list[int]) -> Fitted:
        """A number's family by least squares."""
        rows, line, lines = gram[0, 0], self.lines.of[family.child][0], len(self.lines.plain)
        inverse = np.linalg.inv(gram[np.ix_(places, places)] + _RIDGE * np.eye(len(places)))
        slopes = inverse @ (shared := gram[places, 1:lines])
        left = gram[1:lines, 1:lines] - shared.T @ slopes
        variance = max(left[line, line] / rows, 1e-8)
        score = -rows / 2 * math.log(variance)
        score -= self._price(family, slopes[None, :, line], inverse * variance)
        shares = self._statistics(left[[line]], left / rows, np.array([[variance * rows]])) / rows
        return self._fitted(family, score, -rows * np.log1p(-np.clip(shares, 0, 1 - 1e-8)))

    @cached_property
    def _values(self) -> Floats:
        return self.lines.values(self._sample)

    def _sampled(self, regimes: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """The sample's lines in these regimes, and the rows that each of its rows stands for."""
        codes = self._sample.regime_codes
        times = self._schema.regime_rows / np.maximum(np.bincount(codes, None, len(regimes)), 1)
        kept = slice(None) if regimes.all() else regimes[codes]
        return self._values[:, kept], times[codes[kept]]

    def _started(self, family: _FamilyKey) -> Odds:
        outputs, regimes = self.lines.of[family.child], self._schema.leaving(family.without_cut)
        terms, (lines, _) = self.lines.terms(*family[:2]), self._sampled(regimes)
        return Odds(outputs, terms, regimes, fitted_odds(design(lines, terms), lines[outputs]))

    def _stepped(self, family: _FamilyKey, model: Odds, *sums: Floats) -> bool:
        """Take Newton's step and note the score. False if the step was too long to be exact.

        The sample shows by how much the likelihood departs from its quadratic along the step, and
        how the residuals move. That spares a pass at the new weights.
        """
        fit, gradient, information, products = sums
        inverse = np.linalg.inv(information + np.diag(_RIDGE + _ROUNDING * information.diagonal()))
        step = inverse @ (gradient - _RIDGE * model.weights).ravel()
        step /= max((longest := float(np.abs(step).max())) / 2, 1)
        gain = float(step @ gradient.ravel() - step @ information @ step / 2)
        lines, times = self._sampled(model.regimes)
        values = design(lines, model.terms)
        predictors, moves = model.weights @ values, step.reshape(gradient.shape) @ values
        (means, before), (moved, after) = chances(predictors), chances(predictors + moves)
        slope = (means * moves).sum(axis=0)
        rests = times * (before - after + slope + ((means * moves**2).sum(axis=0) - slope**2) / 2)
        model.weights = model.weights + step.reshape(gradient.shape)
        score = fit + gain + rests.sum() - self._price(family, model.weights, inverse)
        changes = times * (moved - means)
        slopes, left = self._beside(model.terms)
        scores = products - changes @ lines.T - (gradient - changes @ values.T) @ slopes
        spread = information[:: len(model.terms), :: len(model.terms)]
        self._known[family] = self._fitted(family, score, self._statistics(scores, left, spread))
        doubt = math.sqrt(rests @ rests) + abs(rests.sum()) * longest
        return longest < 2 and doubt < _EXACT_ENOUGH

    def _beside(self, terms: Sequence[Term]) -> tuple[Floats, Floats]:
        """In the sample, each line's slopes on the terms, and the covariances of what is left."""
        lines, scatter = self._few
        values = design(lines, terms)
        shared = values @ lines.T
        slopes = np.linalg.solve(values @ values.T + _RIDGE * np.eye(len(values)), shared)
        return slopes.astype(float), (scatter - shared.T @ slopes) / lines.shape[1]

    @cached_property
    def _few(self) -> tuple[Floats, Floats]:
        lines = np.ascontiguousarray(self._values[:, :: len(self._sample) // 10_000 + 1])
        return lines, lines @ lines.T

    def _price(self, family: _FamilyKey, weights: Floats, covariance: Numbers) -> float:
        """BIC's for the terms; for an optional group, at most what dropping it costs (Wald)."""
        price, places = math.log(self._schema.rows(family.without_cut)) / 2, np.arange(weights.size)
        ends = list(accumulate(map(len, self.lines.groups(*family[:2]))))
        needed, *optional = map(np.ravel, np.split(places.reshape(weights.shape), ends[:-1], 1))
        total = price * len(needed)
        for own in optional:
            values = weights.ravel()[own]
            wald = values @ np.linalg.solve(covariance[np.ix_(own, own)], values)
            total += min(price * len(own), float(wald) / 2)
        return total

    def _statistics(self, scores: Floats, left: Floats, spread: Floats) -> Floats:
        """Rao's for each variable, from the residuals' products [output, line] with what is left of
        the lines, the covariances of that, and the residuals' own summed products."""
        weighed, found = np.linalg.pinv(spread) @ scores, []
        for own in (slice(lines.start, lines.stop) for lines in self.lines.of):
            steady = left[own, own] + 1e-9 * np.eye(own.stop - own.start)
            found.append(np.vdot(np.linalg.solve(steady, scores[:, own].T), weighed[:, own].T))
        return np.array(found)

    def _fitted(self, family: _FamilyKey, score: float, statistics: Floats) -> Fitted:
        sizes = np.array([len(own) for own in self.lines.of])
        prices = sizes * sizes[family.child] * math.log(self._schema.rows(family.without_cut))
        return Fitted(round(score * 256) / 256, np.round((statistics - prices) / 2, 2))


def fitted_odds(values: Numbers, seen: Floats) -> Floats:
    """[line of the child, term]: the log odds against the first state, from [term, row]."""
    matrix = np.asarray(values.T, float)
    if not len(matrix):
        return np.zeros((len(seen), len(values)))
    if len(seen) == 1:
        return fit_glm("logistic", matrix, seen[0], ridge=_RIDGE).coefficients[None]
    shares = np.vstack([1 - seen.sum(axis=0), seen]).T
    odds = fit_glm("multinomial", matrix, shares, ridge=_RIDGE).coefficients.T
    return np.asarray(odds[1:] - odds[0])


@dataclass(frozen=True)
class RegressionScore:
    """The variables in `sampled` have the sample's score, and the others that of all rows.

    A family that is yet to be fitted has Rao's estimate, if one with a parent fewer is known, and
    otherwise minus infinity.
    """

    names: tuple[str, ...]
    ledger: Regressions
    sample: Score
    sampled: NodeSet
    edge_penalty: float
    without_cut: NodeSet

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        child, own = int(child), node_set(parents)
        if self.sampled >> child & 1:
            return self.sample.family(child, parents)
        found = self.ledger.known(child, own, self.without_cut)
        score = self._estimated(child, own) if found is None else found.score
        return score - self.edge_penalty * len(parents)

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        if self.sampled >> int(child) & 1:
            return self.sample.toggled(child, parents, candidates)
        own, base = {*map(int, parents)}, self.family(child, parents)
        if found := self.ledger.fit(int(child), node_set(own), self.without_cut):
            gains = found.gains[list(candidates)] - self.edge_penalty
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

    def _estimated(self, child: int, parents: NodeSet) -> float:
        """By the parent that adds least. The family is asked for unless that one surely loses."""
        estimates = [(math.inf, -math.inf)]
        for parent in members(parents):
            if fewer := self.ledger.known(child, parents ^ 1 << parent, self.without_cut):
                estimates.append((fewer.gains[parent], fewer.score + fewer.gains[parent]))
        gain, score = min(estimates)
        if gain - self.edge_penalty > -SURE_LOSS:
            self.ledger.fit(child, parents, self.without_cut)
        return float(score)
