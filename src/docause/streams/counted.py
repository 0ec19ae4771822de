"""Scores and tests of a categorical data set, from the count tables that a ledger has so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.graphs.nodesets import NodeSet, node_set
from docause.native.scores.multinomial import MAX_CELLS
from docause.stats.counts import Counts
from docause.stats.protocols import Score
from docause.stats.scores.multinomial import MultinomialScore
from docause.streams.ledger import Ledger


class CountedScore:
    """A family whose table is yet to be counted scores minus infinity, so it is never chosen."""

    def __init__(self, ledger: Ledger, formula: MultinomialScore, without_cut: NodeSet) -> None:
        self.names = ledger.names
        self._ledger, self._formula = ledger, formula
        self._without_cut = without_cut
        self._scores: dict[tuple[int, NodeSet], float] = {}

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        return self._score(int(child), node_set(parents), list(map(int, [*parents, child])))

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        own, family, scores = node_set(parents), sorted(map(int, [*parents, child])), []
        for other in map(int, candidates):
            axes = [v for v in family if v != other] if own >> other & 1 else [*family, other]
            scores.append(self._score(int(child), own ^ 1 << other, axes))
        return np.array(scores, float)

    def _score(self, child: int, parents: NodeSet, axes: list[int]) -> float:
        if (child, parents) not in self._scores:
            if math.prod(self._ledger.sizes[v] for v in axes) > MAX_CELLS:
                return -math.inf
            if (counts := self._ledger.table(axes, self._without_cut | 1 << child)) is None:
                return -math.inf
            others = sorted(v for v in axes if v != child)
            counts = counts.transpose([axes.index(v) for v in (*others, child)])
            self._scores[child, parents] = self._formula.score(child, others, counts)
        return self._scores[child, parents]


class LedgerCounts:
    """A ledger as the adaptive score wants it, for the rows in which none of some was set."""

    def __init__(self, ledger: Ledger, margins: list[Integers], without_cut: NodeSet) -> None:
        self.names, self.sizes, self.regimes = ledger.names, ledger.sizes[:-1], ledger.sizes[-1]
        self._ledger, self._margins, self._without_cut = ledger, margins, without_cut

    def margins(self) -> list[Integers]:
        """As `Counts.margins`."""
        return self._margins

    def score(self, formula: MultinomialScore) -> Score:
        """As `Counts.score`."""
        return CountedScore(self._ledger, formula, self._without_cut)

    def by_regime(self, family: Sequence[int]) -> Integers:
        """As `Counts.by_regime`, but empty while it is still to be counted."""
        axes = [len(self.names), *family]
        counts = self._ledger.table(axes, self._without_cut | 1 << family[-1])
        empty = np.zeros([self._ledger.sizes[axis] for axis in axes], np.int64)
        return empty if counts is None else counts.astype(np.int64)


@dataclass(frozen=True)
class DryRun:
    """A sample's score, which has each table that it is asked about counted in all rows."""

    names: tuple[str, ...]
    sample: Score
    whole: Score

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        self.whole.family(child, parents)
        return self.sample.family(child, parents)

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        self.whole.toggled(child, parents, candidates)
        return self.sample.toggled(child, parents, candidates)


def tables_or_guesses(
    ledger: Ledger, sample: Counts, questions: Integers
) -> tuple[Integers, Integers]:
    """As `Counts.tables`, with the sample's table for each one that is still to be counted."""
    tables = [ledger.table(variables) for variables in questions.tolist()]
    missed = np.array([table is None for table in tables], bool)
    cells, starts = sample.tables(questions[missed])
    guesses = iter(np.split(cells, starts[1:]))
    flat = [next(guesses) if table is None else table.ravel() for table in tables]
    sizes = np.array([0, *map(len, flat)], np.int64)
    return np.concatenate([cells[:0], *flat], dtype=np.int64, casting="unsafe"), sizes.cumsum()
