"""Scores that regress each variable on its parents: the additive noise model (Hoyer et al. 2009),
the nonparanormal (Liu, Lafferty and Wasserman 2009) and logistic regression.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from docause.native.entries import Record
from docause.native.scores.additive_noise.family import Parts, toggled
from docause.native.scores.additive_noise.noise import noise_space, of_gaussian, of_number
from docause.native.scores.additive_noise.odds import odds_space, of_category
from docause.native.scores.additive_noise.screening import idlest
from docause.native.scores.additive_noise.terms import (
    FIT_SIZE,
    choose_terms,
)
from docause.stats.copula import in_normal_scores
from docause.stats.counts import Counts
from docause.stats.moments import Moments
from docause.stats.protocols import Score
from docause.stats.scores import multinomial
from docause.stats.scores.additive_noise.features import features_of
from docause.stats.scores.compiled import CompiledScore
from docause.stats.scores.conditional_gaussian import MixedScore
from docause.stats.shapes import MOST_CURVED_ROWS, curved_rows, drop_outliers, has_free_category
from docause.stats.subsampling import sampled
from docause.tables.table import Categorical, Continuous, Table

_ROUGH_ROWS = 2000
MISFIT = 0.001
"""The nats for each row that an edge costs, about what a partial correlation of 0.045 gains.

No fitted curve is exact, and with enough rows some other column would explain the remainder. An
edge of a category that is nearly always the same, such as a small experiment's, pays for fewer."""


class _RegressionScore(CompiledScore):
    """The log-likelihood with BIC's cost for each term. What a parent lacks counts as typical."""

    def __init__(
        self,
        table: Table,
        edge_penalty: float,
        misfit: float,
        *,
        curved: bool,
        ranked: Collection[int] = (),
    ) -> None:
        data, space = features_of(table, curved=curved, ranked=ranked), noise_space(len(table))
        features, counted, categories = Record(data), None, (0, 0, 0)
        if names := [c.name for c in table.columns if isinstance(c, Categorical)]:
            counts = Counts(table.select(names))
            counted = counts.score(multinomial.adaptive(counts.margins(), 0.0))
            categories = of_category.address, counted.address, counted.context
            space = max(space, odds_space(len(table)), len(counted.scratch()))
        rarer = np.count_nonzero(data.codes, axis=1)
        telling = np.where(data.states, np.minimum(3 * rarer, len(table)), len(table))
        places, costs = np.cumsum(data.states > 0) - 1, edge_penalty + misfit * telling
        number = of_number if curved else of_gaussian  # which spares compiling the first
        entries = choose_terms.address, idlest.address, number.address, of_gaussian.address
        parts = Parts(features.address, *entries, *categories, places, costs)
        record = Record(parts, needs=(features, counted))
        space += FIT_SIZE + 3 * data.variables + 8
        super().__init__(table.names, toggled, record, scratch_size=space, worth_caching=True)


class LogisticScore(_RegressionScore):
    """Straight lines with Gaussian noise for a number, and a logistic regression for a category."""

    def __init__(self, table: Table, *, edge_penalty: float = 0.0, misfit: float = 0.0) -> None:
        self._table, self._edge_penalty = table, edge_penalty
        super().__init__(sampled(table, curved_rows(table)), edge_penalty, misfit, curved=False)

    @cached_property
    def rough(self) -> Score:
        """A much quicker score to search with first: `mixed`, or `gaussian` if the categories only
        flag experiments."""
        rows = sampled(self._table, 2 * _ROUGH_ROWS)
        flags = all(len(c.states) <= 2 for c in rows.columns if isinstance(c, Categorical))
        if not flags or has_free_category(rows) or any(c.missing.any() for c in rows.columns):
            return MixedScore(rows, edge_penalty=self._edge_penalty)
        numbers = (
            Continuous(c.name, c.codes.astype(float)) if isinstance(c, Categorical) else c
            for c in rows.columns
        )
        return Moments(replace(rows, columns=tuple(numbers))).score(self._edge_penalty)


def copula_score(table: Table, *, edge_penalty: float = 0.0) -> Score:
    """The score `gaussian` of the normal scores, or `logistic` if there are categories."""
    table = in_normal_scores(table)
    if any(isinstance(column, Categorical) for column in table.columns):
        return LogisticScore(table, edge_penalty=edge_penalty, misfit=MISFIT)
    return Moments(table).score(edge_penalty + MISFIT * min(len(table), MOST_CURVED_ROWS))


class NonlinearScore(_RegressionScore):
    """Curves, a changing spread and noise of any shape, on a sample without outliers."""

    def __init__(self, table: Table, *, edge_penalty: float = 0.0) -> None:
        self._table, self._edge_penalty = table, edge_penalty
        rows, ranked = drop_outliers(sampled(table, curved_rows(table)))
        super().__init__(rows, edge_penalty, MISFIT, curved=True, ranked=ranked)
        self.worth_restarts = any(regime.cut for regime in table.regimes)
        """Random orders would take two thirds of a search's time, and pay only with experiments."""

    @cached_property
    def rough(self) -> "NonlinearScore | None":
        """The score of a sample, to search with first, if the rows are many."""
        if min(len(self._table), curved_rows(self._table)) < 2 * _ROUGH_ROWS:
            return None
        return NonlinearScore(sampled(self._table, _ROUGH_ROWS), edge_penalty=self._edge_penalty)


BY_NAME: dict[str, Callable[..., Score]] = {
    "logistic": LogisticScore,
    "copula": copula_score,
    "nonlinear": NonlinearScore,
}
