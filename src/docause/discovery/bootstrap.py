"""Confidence by learning again from resampled rows (Friedman, Goldszmidt and Wyner 1999).

Unlike theirs, these resamples repeat no row: they are subsamples.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from docause.base.threads import Progress, map_in_threads
from docause.discovery.amending import amended
from docause.discovery.confidence.model_averaging import Confidences, agreement
from docause.discovery.confidence.support import Pair
from docause.discovery.preparing.screening import unusable_columns
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge
from docause.stats.subsampling import in_canonical_order
from docause.tables.table import Table

Learner = Callable[[Table, Settings], Discovery]
"""Must be a module's own function, so that other processes can be sent it."""

_STAGE = "resampling"
_SHARE = 1 - 1 / math.e


def with_bootstrap(
    found: Discovery, table: Table, settings: Settings, learner: Learner, progress: Progress
) -> Discovery:
    """The same graph, with each confidence from the resamples that agree with it."""
    drawn = Counter[tuple[Pair, tuple[Edge, ...]]]()
    joined = Counter[Pair]()
    for edges in _resampled_edges(table, settings, learner, progress):
        by_pair = _by_pair(edges, found.graph)
        drawn.update(by_pair.items())
        joined.update(by_pair.keys())
    own, size = _by_pair(found.graph.edges, found.graph), settings.bootstrap
    shares = {pair: times / size for pair, times in joined.items()}
    shares |= {pair: agreement(drawn[pair, edges], size) for pair, edges in own.items()}
    index = found.graph.index
    confidences = Confidences(found.graph, {(index[a], index[b]): shares[a, b] for a, b in shares})

    note = f"each confidence comes from {size:,} resamples, each of {_SHARE:.0%} of the rows"
    said = _Tally(size, joined, {pair: drawn[pair, edges] for pair, edges in own.items()})
    return amended(replace(found, confidences=confidences), said=said, notes=[note])


@dataclass(frozen=True)
class _Tally:
    resamples: int
    joined: Counter[Pair]
    as_drawn: dict[Pair, int]

    def get(self, pair: Pair, /) -> str:
        same = f", {self.as_drawn[pair]:,} of them as drawn" if pair in self.as_drawn else ""
        return f"{self.joined[pair]:,} of {self.resamples:,} resamples have an edge here{same}."


def resample(table: Table, generator: np.random.Generator) -> Table:
    """From each regime as many rows as a draw with replacement would hold, but each only once.

    Repeated rows look like dependence: a learner would fit them with many false parents.
    """
    regimes = [np.flatnonzero(table.regime_codes == code) for code in range(len(table.regimes))]
    drawn = [generator.permutation(rows)[: math.ceil(_SHARE * len(rows))] for rows in regimes]
    return table.take(np.concatenate(drawn))


def _resampled_edges(
    table: Table, settings: Settings, learner: Learner, progress: Progress
) -> list[list[Edge]]:
    alone = replace(settings, knowledge=settings.known, bootstrap=0, executor=None, jobs=1)
    work = partial(_learn_resample, learner, in_canonical_order(table), alone)
    numbers = range(settings.bootstrap)
    if settings.executor is None:
        return map_in_threads(work, numbers, jobs=settings.jobs, progress=progress, stage=_STAGE)
    results = []
    for edges in settings.executor.map(work, numbers):
        results.append(edges)
        progress(_STAGE, len(results), len(numbers))
    return results


def _learn_resample(learner: Learner, table: Table, settings: Settings, number: int) -> list[Edge]:
    generator = np.random.default_rng([settings.seed, number])
    rows = resample(table, generator)
    if len(unusable_columns(rows, {})) == len(rows.columns):
        return []
    return learner(rows, replace(settings, seed=int(generator.integers(1 << 31)))).graph.edges


def _by_pair(edges: Sequence[Edge], graph: Graph) -> dict[Pair, tuple[Edge, ...]]:
    pairs: dict[Pair, tuple[Edge, ...]] = {}
    for edge in edges:
        a, _, b = edge
        pair = (a, b) if graph.index[a] < graph.index[b] else (b, a)
        pairs[pair] = (*pairs.get(pair, ()), edge)
    return pairs
