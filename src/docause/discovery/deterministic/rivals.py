"""Information equivalences that no function explains, met and settled within one search.

If x and y each separate the other from a target, a plain search deletes both edges. A variable that
separates two others tells at least as much about each as they do about each other, so only a
separation by the weaker of two can be such a case. There the stronger keeps its edge: with equal
information, the smaller p-value is the relation with fewer parameters.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, members
from docause.stats.independence.chi_squared import Questions, finding_of
from docause.stats.independence.shortcuts import guide_of
from docause.stats.protocols import Contrast, Finding, Findings, IndependenceTest

STRONG = -30.0
"""The log p-value of a dependence that can't vanish on both sides for mere lack of rows."""
WITHHELD = math.nan, False
"""The finding that shows neither dependence nor independence."""


class Relay:
    """A test that passes questions on to another."""

    def __init__(self, inner: IndependenceTest) -> None:
        self.inner, self.names, self.level = inner, inner.names, inner.level
        self.guide = guide_of(inner)

    def contrasts(self) -> Iterator[Contrast]:
        """Those of the inner test."""
        return self.inner.contrasts()

    def test(self, a: int, b: int, given: Sequence[int]) -> Finding:
        """Whether a and b are dependent once `given` are known."""
        return finding_of(self, a, b, given)

    def findings(self, questions: Questions) -> Findings:
        """Many tests at once."""
        return self.inner.findings(questions)


class Rivals(Relay):
    """Withholds the separation of a pair by any set that holds a weaker rival of one end.

    Rivalries between two of the `explained` variables are left alone.
    """

    def __init__(self, inner: IndependenceTest, explained: NodeSet) -> None:
        super().__init__(inner)
        self.met: dict[tuple[int, int, int], None] = {}
        """Each as (target, the stronger variable, the weaker)."""
        size = len(inner.names)
        self._alone = np.full((size, size), np.nan)
        self._explained = np.zeros(size, bool)
        self._explained[list(members(explained))] = True
        self._contested = np.zeros((size, size), bool)

    def findings(self, questions: Questions) -> Findings:
        """Many tests at once."""
        log_p, independent = found = self.inner.findings(questions)
        if questions.shape[1] == 2:
            self._note(questions, log_p)
            return found
        if questions.shape[1] == 3:
            self._look_for_rivals(questions.compress(independent, axis=0))
        if self.met:
            places = np.flatnonzero(self._contested[questions[:, 0], questions[:, 1]] & independent)
            for place, (a, b, *given) in zip(places, questions[places].tolist(), strict=True):
                if any((a, b, node) in self.met or (b, a, node) in self.met for node in given):
                    log_p[place], independent[place] = WITHHELD
        return found

    def _look_for_rivals(self, separations: Questions) -> None:
        triples = np.concatenate([separations, separations[:, [1, 0, 2]]])
        target, own, rival = triples.T
        ours, theirs = self._log_p(target, own), self._log_p(target, rival)
        weaker = (theirs < STRONG) & (ours <= theirs)
        weaker &= ((ours < theirs) | (own < rival)) & ~(
            self._explained[own] & self._explained[rival]
        )
        if not len(triples := triples[weaker]):
            return
        log_p, independent = self.inner.findings(triples[:, [0, 2, 1]])
        if len(triples := triples[independent | np.isnan(log_p)]):
            self.met |= dict.fromkeys(map(tuple, triples.tolist()))
            target, own, _ = triples.T
            self._contested[target, own] = self._contested[own, target] = True

    def _log_p(self, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
        """With nothing given. A learner that starts from few edges has not asked all pairs."""
        if (unknown := np.isnan(log_p := self._alone[a, b])).any():
            pairs = np.column_stack([a, b])[unknown]
            self._note(pairs, self.inner.findings(pairs).log_p)
            return self._alone[a, b]
        return log_p

    def _note(self, pairs: Questions, log_p: Floats) -> None:
        a, b = pairs.T
        self._alone[a, b] = self._alone[b, a] = np.fmin(log_p, 0.0)
