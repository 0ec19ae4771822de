"""Rounds of annealed sweeps for one score, and the draws that follow them.

Each round runs a fixed number of seeded chains from the best DAG so far, and keeps every region
that one of them improved. Threads only share out the chains, so they can't change the result.
"""

import heapq
import math
from collections.abc import Sequence
from operator import and_

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.base.threads import Progress
from docause.discovery.knowledge.order import joined
from docause.discovery.order_search.candidate_parents import CandidateParents
from docause.discovery.order_search.crossover import grown, regions, spliced
from docause.discovery.order_search.restarts import Elsewhere
from docause.discovery.order_search.sweeps import Dag, Parents, Sweeper
from docause.graphs.nodesets import NodeSet, Relation, members, reverse
from docause.native.order_search.boss import TIE

_LEAST_GAIN = 0.5
"""The nats that are a reason to go on."""
_LAST_HEAT = 1.5
_SHUFFLING_HEAT = 1e10
"""A chain that starts so forgets the DAG. Experiments raise walls that grow with the rows."""
_FEW_VARIABLES = 16
_DRAWING_HEAT = 1.25
"""Above 1, since an order is judged by its best DAG and not by the sum over all of its DAGs."""
_DRAWS_IN_A_CHAIN = 6
_OPTIMA_HEAT = 2.0
"""Higher still: paths cancel more often than a score's penalty allows for, and so hide an edge."""
_SETTLING_SWEEPS, _SETTLING_HEAT = 24, 5.0


class Annealer:
    """The search with one Sweeper, and so with one score."""

    def __init__(
        self,
        sweeper: Sweeper,
        allowed: Relation,
        generator: np.random.Generator,
        elsewhere: Elsewhere | None = None,
    ) -> None:
        self._elsewhere = elsewhere
        self._sweeper, self._work, self._generator = sweeper, sweeper.work, generator
        self._order = sweeper.order
        self._lists = CandidateParents(sweeper, allowed)
        self._optima: list[Dag] = []

    def improve(self, start: Parents, progress: Progress, stage: str) -> Dag:
        """The best DAG that the rounds reach."""
        work, idle = self._work, 0
        progress(stage, 0, work.rounds + 1)
        best = self._descend(self._ordered(start))
        for done in range(work.rounds):
            progress(stage, done + 1, work.rounds + 1)
            before = best.scores.sum()
            reached = [best, *self._chains(best, self._schedules(best))]
            best, self._optima = _merged(reached, self._order), self._optima + reached
            if best.scores.sum() > before + _LEAST_GAIN:
                best, idle = self._descend(best), 0
            elif (idle := idle + 1) >= work.patience:
                break
        progress(stage, work.rounds + 1, work.rounds + 1)
        return best

    def settled(self, best: Dag) -> Relation:
        """The arrows that every one of a run of hot sweeps keeps."""
        dag, kept = best, best.parents
        for seed in self._seeds(_SETTLING_SWEEPS).tolist():
            dag = self._sweeper.sweep(dag, [_SETTLING_HEAT], seed)
            kept = tuple(map(and_, kept, dag.parents))
        return kept

    def wander(self, best: Dag, progress: Progress) -> tuple[Parents, ...]:
        """DAGs drawn by chains that start at the best one, or at other local optima."""

        def chain(task: tuple[Dag, Integers]) -> list[Parents]:
            (dag, seeds), drawn = task, []
            for seed in seeds.tolist():
                dag = self._sweeper.sweep(dag, [_DRAWING_HEAT], seed)
                drawn.append(tuple(shared.setdefault(own, own) for own in dag.parents))
            return drawn

        shared: dict[int, int] = {}  # most families recur, and one copy of each is enough
        plausible: list[Parents] = []
        samples = self._work.samples
        progress("weighing edges", 0, samples)
        seeds = np.array_split(self._seeds(samples), max(1, samples // _DRAWS_IN_A_CHAIN))
        tasks = list(zip(_starts(best, self._optima, len(seeds), self._order), seeds, strict=True))
        for drawn in self._sweeper.map(chain, tasks if samples else []):
            plausible += drawn
            progress("weighing edges", len(plausible), samples)
        return tuple(plausible)

    def _ordered(self, parents: Parents) -> Dag:
        """The DAG in an order in which each variable is as close as can be to earlier ones."""
        self._lists.extend(parents)
        ties: list[dict[int, float]] = [{} for _ in parents]
        for child, others in enumerate(self._lists.best.tolist()):
            for other, gain in zip(others, self._lists.gains[child].tolist(), strict=True):
                ties[child][other] = ties[other][child] = round(gain, 3) if gain > 0 else 0.0
        return Dag(
            parents, np.full(len(parents), -np.inf), _positions(joined(parents, self._order), ties)
        )

    def _descend(self, best: Dag) -> Dag:
        """Renew the candidate parents and make the moves that pay, until none does."""
        for _ in range(100 if self._work.rounds else 2):
            self._lists.extend(best.parents)
            before = best.scores.sum()
            # A sweep seldom finds the order that lets a far parent in.
            more = grown(
                best.parents, self._lists.paying() if before > -np.inf else (), self._order
            )
            if more != best.parents:
                best = Dag(more, best.scores, _positions(joined(more, self._order)))
            (best,) = self._chains(best, [[TIE]])
            if best.scores.sum() <= before + _LEAST_GAIN:
                break
        return best

    def _schedules(self, best: Dag) -> list[list[float]]:
        size = len(best.parents)
        work = self._work.for_density(sum(own.bit_count() for own in best.parents) / size)
        cooling = np.geomspace(work.heats, _LAST_HEAT, work.length, axis=1).tolist()
        schedules = [[*heats, TIE] for heats in cooling]
        if work.thorough or (work.restarts and size <= _FEW_VARIABLES):
            schedules += [[_SHUFFLING_HEAT, *heats] for heats in schedules[::2]]
        return schedules

    def _chains(self, start: Dag, schedules: list[list[float]]) -> list[Dag]:
        tasks = list(zip(schedules, self._seeds(len(schedules)).tolist(), strict=True))
        if self._elsewhere is not None and len(tasks) > 1:
            return self._elsewhere.chains(self._sweeper, start, tasks)
        return list(self._sweeper.map(lambda task: self._sweeper.sweep(start, *task), tasks))

    def _seeds(self, count: int) -> Integers:
        return self._generator.integers(1 << 62, size=count)


def _merged(dags: list[Dag], order: Relation) -> Dag:
    """The best DAG, with each region in which another is better taken from that one."""
    # Rounded, so that of DAGs that tie the first is taken, whatever the order of the rows.
    dags = sorted(dags, key=lambda dag: -round((dag.scores - dags[0].scores).sum(), 2))
    parents, scores = dags[0].parents, dags[0].scores.copy()
    for other in dags[1:]:
        gains = (other.scores - scores).tolist()
        for region in regions(parents, other.parents):
            nodes = list(members(region))
            pays = sum(gains[node] for node in nodes) > 10 * TIE
            if pays and (both := spliced(parents, other.parents, region, order)):
                parents, scores[nodes] = both, other.scores[nodes]
    if parents is dags[0].parents:
        return dags[0]
    return Dag(parents, scores, _positions(joined(parents, order)))


def _starts(best: Dag, optima: Sequence[Dag], count: int, order: Relation) -> list[Dag]:
    """Copies of the best DAG, of which each region of another optimum gets its share.

    A chain at a low heat never crosses from one optimum to a distant one, however well that fits.
    """
    rivals: dict[float, tuple[NodeSet, Parents]] = {}
    for other in optima:
        losses = (best.scores - other.scores).tolist()
        for region in regions(best.parents, other.parents):
            loss = round(sum(losses[node] for node in members(region)), 2)
            rivals.setdefault(loss, (region, other.parents))  # those that tie are equivalent
    starts, changed, turn = [best.parents] * count, [0] * count, 0
    for loss in sorted(loss for loss in rivals if loss):
        region, parents = rivals[loss]
        free = [at % count for at in range(turn, turn + count) if not changed[at % count] & region]
        for at in free[: round(len(free) * (1 - math.tanh(loss / _OPTIMA_HEAT / 2)) / 2)]:
            starts[at] = spliced(starts[at], parents, region, order) or starts[at]
            changed[at], turn = changed[at] | region, at + 1
    return [
        Dag(own, best.scores, _positions(joined(own, order))) if nodes else best
        for own, nodes in zip(starts, changed, strict=True)
    ]


def _positions(parents: Relation, ties: Sequence[dict[int, float]] = ()) -> Floats:
    """A topological order that next takes the variable most strongly tied to those before it."""
    children, pull = reverse(parents), [0.0] * len(parents)
    positions, placed = np.empty(len(parents)), 0
    ready = [(0.0, node) for node, own in enumerate(parents) if not own]
    while ready:
        node = heapq.heappop(ready)[1]
        if placed >> node & 1:
            continue
        positions[node], placed = placed.bit_count(), placed | 1 << node
        near = ties[node] if ties else {}
        for other in [*members(children[node]), *near]:
            pull[other] += near.get(other, 0.0)
            if not parents[other] & ~placed and not placed >> other & 1:
                heapq.heappush(ready, (-pull[other], other))
    return positions
