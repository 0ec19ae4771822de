"""The default score for categorical tables, a mixture of Dirichlet marginal likelihoods (Cooper and
Herskovits 1992), and the other forms in which a search uses it.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import median_low
from typing import Protocol

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.graphs.nodesets import Relation, members
from docause.native.scores.multinomial import MAX_CELLS
from docause.stats.protocols import Score
from docause.stats.scores import multinomial
from docause.stats.scores.multinomial import or_additive

_AMPLE_ROWS = 20
"""For each cell of the largest table of two variables."""


class Counting(Protocol):
    """What the score needs of `Counts`, or of anything else that counts rows."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    regimes: int

    def margins(self) -> list[Integers]: ...

    def score(self, formula: multinomial.MultinomialScore) -> Score: ...

    def by_regime(self, family: Sequence[int]) -> Integers: ...


class AdaptiveScore:
    """`multinomial.adaptive` on a table's counts."""

    def __init__(self, counts: Counting, edge_penalty: float) -> None:
        self.names = counts.names
        self._counts, self._edge_penalty = counts, edge_penalty
        self._additive: dict[int, Score] = {}

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        return self.plain.family(child, parents)

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        return self.plain.toggled(child, parents, candidates)

    @cached_property
    def plain(self) -> Score:
        """This score itself, compiled."""
        return self._counts.score(self._full)

    @cached_property
    def rough(self) -> Score:
        """qNML, to search with first: it is quicker, and level across equivalent DAGs.

        It would take any parents that make a table sparse, so it is kept from such tables. Where
        the rows are too few for that, this score itself is used.
        """
        sizes, rows = self._counts.sizes, max(map(np.sum, self._counts.margins()), default=0)
        if rows < _AMPLE_ROWS * max(sizes, default=0) ** 2:
            return self.plain
        formula = multinomial.bic(sizes, self._edge_penalty, normalised=True, crowding=1.0)
        return self._counts.score(formula)

    def fitted(self, parents: Relation, *, thorough: bool = False) -> Score:
        """The form that suits the rows, judged by a DAG that is roughly right.

        If mechanisms drift between experiments, rows count for less, and weak additive effects,
        which is how drift looks, are not sought. Otherwise additive families are tried if the DAG
        has a fair share of them or the search is `thorough`: they take several times as long.
        """
        if (dispersion := self.dispersion(parents)) > 1:
            return self._counts.score(self._formula(1 / dispersion))
        either = self._either(16_384 if thorough else 2048)
        families = [(v, list(members(own))) for v, own in enumerate(parents) if own.bit_count() > 1]
        gains = [either.family(*family) - self.plain.family(*family) for family in families]
        # The log odds that a quarter are additive rather than none, with no family deciding alone.
        support = sum(
            math.log(0.5 + 0.5 * math.exp(min(gain, 2.5))) for gain in gains if gain == gain
        )
        return either if thorough or support >= 0 else self.plain

    def dispersion(self, parents: Relation) -> float:
        """How many times too strong the evidence for a typical edge is: 1 unless that is clear.

        Rows from one batch share whatever else was peculiar to it, so variables that drift together
        would get an edge. The excess of a mechanism's differences between regimes over chance
        (Wedderburn 1974) touches only that share of a parent's variance which lies between regimes
        (the design effect of Scott and Holt 1982).
        """
        if self._counts.regimes < 2:
            return 1.0
        tests = [self._heterogeneity(child, own) for child, own in enumerate(parents)]
        ratios = [(x2 - 2 * (2 * df) ** 0.5) / df for x2, df in tests if df]
        if len(ratios) < 3 or (excess := median_low(ratios) - 1) <= 0:
            return 1.0
        shares = (
            self._heterogeneity(parent, 0)[0] / (margin.sum() * (np.count_nonzero(margin) - 1))
            for parent, margin in enumerate(self._counts.margins())
            if np.count_nonzero(margin) > 1
        )
        return float(1 + excess * median_low(shares))

    @cached_property
    def _full(self) -> multinomial.MultinomialScore:
        return self._formula(1.0)

    def _either(self, most_cells: int) -> Score:
        """Made once, since a score of counts from elsewhere remembers its families."""
        if most_cells not in self._additive:
            formula = or_additive(self._full, self._counts.sizes, most_cells)
            self._additive[most_cells] = self._counts.score(formula)
        return self._additive[most_cells]

    def _formula(self, worth: float) -> multinomial.MultinomialScore:
        return multinomial.adaptive(self._counts.margins(), self._edge_penalty, worth)

    def _heterogeneity(self, child: int, parents: int) -> tuple[float, int]:
        """Pearson's statistic of regime against child given parents, and its degrees of freedom."""
        family = [*members(parents), child]
        shape = [self._counts.regimes, *(self._counts.sizes[v] for v in family)]
        if np.prod(shape, dtype=float) > 4 * MAX_CELLS:
            return 0.0, 0
        seen = self._counts.by_regime(family).reshape(shape[0], -1, shape[-1])
        if (seen.any(axis=1).sum(axis=1) <= 1).all():
            return 0.0, 0  # the child is the regime's label
        in_regime, in_state = seen.sum(axis=2, keepdims=True), seen.sum(axis=0, keepdims=True)
        expected = in_regime * in_state / np.maximum(in_state.sum(axis=2, keepdims=True), 1)
        statistic = ((seen - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
        regimes, states = (in_regime[..., 0] > 0).sum(axis=0), (in_state[0] > 0).sum(axis=1)
        return float(statistic), int((np.maximum(regimes - 1, 0) * (states - 1)).sum())
