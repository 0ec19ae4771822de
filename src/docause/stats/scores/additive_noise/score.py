"""The score of a family: choose its terms, then judge the child as a number or as a category."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from docause.base.native import (
    Entry,
    Floats,
    Integers,
    Record,
    ahead,
    as_floats,
    call,
    reader,
    routine,
)
from docause.stats.counts import Counts
from docause.stats.scores import multinomial
from docause.stats.scores.additive_noise.features import Features, features_of, read_features
from docause.stats.scores.additive_noise.noise import noise_space, of_gaussian, of_number
from docause.stats.scores.additive_noise.odds import odds_space, of_category
from docause.stats.scores.additive_noise.terms import (
    FIT_SIZE,
    ROWS,
    TAKEN,
    choose_terms,
    fit_in,
    further_gain,
)
from docause.stats.scores.compiled import UNCHANGED, CompiledScore
from docause.stats.scores.conditional_gaussian import MixedScore
from docause.stats.scores.toggling import toggle
from docause.stats.shapes import curved_rows, drop_outliers
from docause.stats.subsampling import sampled
from docause.tables.table import Categorical, Table

_ROUGH_ROWS = 2000
_MISFIT = 0.001
"""The nats for each row that an edge costs, about what a partial correlation of 0.045 gains.

No fitted curve is exact, and with enough rows some other column would stand in for the rest. An
edge of a category that is nearly always the same, such as a small experiment's, pays for fewer."""


class _Parts(NamedTuple):
    features: int
    choose_terms: int
    further_gain: int
    of_number: int
    of_category: int
    of_counts: int
    counts: int
    places: Integers  # each category's place among the categories
    edge_costs: Floats  # an edge costs the lesser of its ends'


_read_parts = reader(_Parts)


class _RegressionScore(CompiledScore):
    """The log-likelihood with BIC's cost for each term. A parent's gaps count as typical values."""

    def __init__(self, table: Table, edge_penalty: float, *, curved: bool) -> None:
        data, space = features_of(table, curved=curved), noise_space(len(table))
        features, counted, categories = Record(data), None, (0, 0, 0)
        if names := [c.name for c in table.columns if isinstance(c, Categorical)]:
            counts = Counts(table.select(names))
            counted = counts.score(multinomial.adaptive(counts.margins(), 0.0))
            categories = of_category.address, counted.address, counted.context
            space = max(space, odds_space(len(table)), len(counted.scratch()))
        rarer = np.count_nonzero(data.codes, axis=1)
        telling = np.where(data.states, np.minimum(3 * rarer, len(table)), len(table))
        places, costs = np.cumsum(data.states > 0) - 1, edge_penalty + curved * _MISFIT * telling
        number = of_number if curved else of_gaussian
        entries = choose_terms.address, further_gain.address, number.address
        parts = _Parts(features.address, *entries, *categories, places, costs)
        record = Record(parts, needs=(features, counted))
        space += FIT_SIZE + 3 * data.variables + 8
        super().__init__(table.names, _toggled, record, scratch_size=space, worth_caching=True)


class LogisticScore(_RegressionScore):
    """Straight lines with Gaussian noise for a number, and a logistic regression for a category."""

    def __init__(self, table: Table, *, edge_penalty: float = 0.0) -> None:
        self._table, self._edge_penalty = table, edge_penalty
        super().__init__(sampled(table, curved_rows(table)), edge_penalty, curved=False)

    @cached_property
    def rough(self) -> MixedScore:
        """The conditional-Gaussian score, which is much the quicker, to search with first."""
        return MixedScore(sampled(self._table, 2 * _ROUGH_ROWS), edge_penalty=self._edge_penalty)


class NonlinearScore(_RegressionScore):
    """Curves, a changing spread and noise of any shape, on a sample of the rows without slips."""

    def __init__(self, table: Table, *, edge_penalty: float = 0.0) -> None:
        self._table, self._edge_penalty = table, edge_penalty
        rows = drop_outliers(sampled(table, curved_rows(table)))
        super().__init__(rows, edge_penalty, curved=True)

    @cached_property
    def rough(self) -> "NonlinearScore | None":
        """The score of a sample, to search with first, if the rows are many."""
        if min(len(self._table), curved_rows(self._table)) < 2 * _ROUGH_ROWS:
            return None
        return NonlinearScore(sampled(self._table, _ROUGH_ROWS), edge_penalty=self._edge_penalty)


@routine
def _of_table(
    parts: _Parts, data: Features, child: int, parents: Integers, size: int, space: Integers
) -> float:
    """A category's score with its categorical parents alone."""
    given, count = ahead(space, 2), 0
    for place in range(size):
        given[count] = parts.places[parents[place]]
        count += data.states[parents[place]] > 0
    space[0], out = UNCHANGED, as_floats(ahead(space, 1))
    call(
        parts.of_counts,
        (parts.counts, parts.places[child], given, count, space, 1, out, ahead(given, count + 1)),
    )
    return float(out[0])


@routine
def _fitted(parts: _Parts, child: int, parents: Integers, size: int, fit: Integers) -> float:
    """The score with all these parents. Their regression is left in `fit`."""
    data, space, numbers = read_features(parts.features), ahead(fit, FIT_SIZE), 0
    if not call(parts.choose_terms, (parts.features, child, parents, size, fit)):
        return -math.inf if size and fit_in(fit).sizes[ROWS] > 1 else 0.0
    question = parts.features, child, parents, size, fit, space
    if not data.states[child]:
        return call(parts.of_number, question)
    for place in range(size):
        numbers += not data.states[parents[place]]
    gain = call(parts.of_category, question) if numbers else 0.0
    return gain + _of_table(parts, data, child, parents, size, space)


@routine
def _near_ones(data: Features, child: int, family: Integers, size: int, out: Integers) -> int:
    count = 0
    for place in range(size):
        out[count] = family[place]
        count += data.near[child * data.variables + family[place]]
    return count


@routine
def _family(parts: _Parts, child: int, family: Integers, size: int, last: Integers) -> float:
    """Parents far from the child are fitted only if the near ones leave them something to explain.

    Most candidates are far and idle, and cost a few sums. `last` holds the key and the score of the
    near parents' fit, which such candidates share, and then space.
    """
    data, kept = read_features(parts.features), ahead(last, 2)
    fit = ahead(kept, data.variables)
    count, key, idle = _near_ones(data, child, family, size, kept), 1, 0.0
    for place in range(count):
        key += data.keys[1 + kept[place]]
    if last[0] != key:
        last[0], as_floats(last)[1] = key, _fitted(parts, child, kept, count, fit)
    score, near = as_floats(last)[1], count
    if count == size or not fit_in(fit).sizes[TAKEN]:
        return float(score if count == size or not fit_in(fit).sizes[ROWS] > 1 else -math.inf)
    count = 0
    for place in range(size):
        kept[count], gain = family[place], 1.0
        if not data.near[child * data.variables + family[place]]:
            gain = call(parts.further_gain, (parts.features, child, family[place], fit))
        count, idle = count + (gain > 0), idle + min(gain, 0.0)
    if count > near:
        last[0], score = 0, _fitted(parts, child, kept, count, fit)
    return float(score + idle)


@Entry
def _toggled(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    candidates: Integers,
    count: int,
    out: Floats,
    scratch: Integers,
) -> float:
    parts = _read_parts(context)
    data, family, last = read_features(parts.features), scratch, ahead(scratch, size + 1)
    last[0] = 0
    for place in range(count):
        made, numbers = (
            toggle(parents, size, candidates[place], data.ranks, family),
            not data.states[child],
        )
        cost = 0.0
        for parent in range(made):
            numbers |= not data.states[family[parent]]
            cost += min(parts.edge_costs[child], parts.edge_costs[family[parent]])
        if numbers:
            total = _family(parts, child, family, made, last)
        else:
            last[0], total = 0, _of_table(parts, data, child, family, made, ahead(last, 2))
        out[place] = np.rint((total - cost) * 1e4) / 1e4
    return 0.0
