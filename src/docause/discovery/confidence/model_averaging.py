"""Model averaging over orders (Friedman and Koller 2003): from plausible DAGs to one class, with a
confidence for each pair of variables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, combinations

from docause.discovery.confidence.reasons import Reasons
from docause.discovery.confidence.support import Arrow, Pair
from docause.discovery.knowledge.order import class_of
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.order_search.crossover import regions, spliced
from docause.discovery.order_search.search import Searched
from docause.discovery.order_search.sweeps import Parents
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, members
from docause.stats.protocols import Score

Edge = tuple[int, int, bool]
"""(cause, effect, True), or (lower end, higher end, False) if undirected."""
Marks = frozenset[Edge]

DONORS = 24
"""The plausible DAGs from which the reported one may take parts."""


class Ballot:
    """How often each edge, as drawn, is in the classes of some DAGs."""

    def __init__(
        self,
        dags: Sequence[Parents],
        targets: Sequence[NodeSet],
        known: Relation,
        order: Relation = (),
    ) -> None:
        self._dags, self._targets, self._known, self._order = dags, targets, known, order
        self._marks: dict[Parents, Marks] = {}
        self._edges_into = cache(_edges_into)  # most families recur
        self.voters = len(dags)
        self.votes = Counter(chain.from_iterable(map(self.marks, dags)))
        self.joined: Counter[tuple[int, int]] = Counter()
        for (a, b, _), votes in self.votes.items():
            self.joined[min(a, b), max(a, b)] += votes
        self._worths: dict[Edge, int] = {}

    def marks(self, dag: Parents) -> Marks:
        """The edges of a DAG's class."""
        if dag not in self._marks:
            pdag = class_of(dag, self._targets, self._known, self._order)
            families = map(self._edges_into, range(len(dag)), dag, pdag.parents)
            self._marks[dag] = frozenset(chain.from_iterable(families))
        return self._marks[dag]

    def consensus(self, best: Parents) -> Parents:
        """`best`, with regions taken from plausible DAGs where that makes fewer wrong edges likely.

        Whole regions are exchanged, not single edges, so that the result still fits the rows: of
        two rival causes with half the votes each, one is kept.
        """
        donors = sorted(dict.fromkeys(self._dags), key=lambda dag: -self._worth(self.marks(dag)))
        for donor in donors[:DONORS]:
            ours, theirs, trial = self.marks(best), self.marks(donor), best
            changed = ours ^ theirs
            for region in regions(best, donor, [edge[:2] for edge in changed]):
                inside = frozenset(edge for edge in changed if region >> edge[0] & 1)
                if self._worth(inside & theirs) > self._worth(inside & ours):
                    trial = spliced(trial, donor, region, self._order) or trial
            if self._worth(self.marks(trial)) > self._worth(ours):
                best = trial
        return best

    def _worth(self, edges: Marks) -> int:
        """The votes for these edges, less the votes for no edge in their place."""
        for edge in edges.difference(self._worths):
            joined = self.joined[min(edge[:2]), max(edge[:2])]
            self._worths[edge] = self.votes[edge] + joined - self.voters
        return sum(map(self._worths.__getitem__, edges))


def _edges_into(child: int, parents: NodeSet, compelled: NodeSet) -> list[Edge]:
    return [
        (parent, child, True)
        if compelled >> parent & 1
        else (min(parent, child), max(parent, child), False)
        for parent in members(parents)
    ]


class Confidences(Mapping[Pair, float]):
    """A number for every pair, of which only those above 0 take up room."""

    def __init__(self, graph: Graph, above_zero: dict[tuple[int, int], float]) -> None:
        self._graph, self._above_zero = graph, above_zero

    def __getitem__(self, pair: Pair) -> float:
        a, b = self._graph.index[pair[0]], self._graph.index[pair[1]]
        if a >= b:
            raise KeyError(pair)
        return self._above_zero.get((a, b), 0.0)

    def __iter__(self) -> Iterator[Pair]:
        return combinations(self._graph.nodes, 2)

    def __len__(self) -> int:
        return len(self._graph.nodes) * (len(self._graph.nodes) - 1) // 2


def agreement(votes: int, voters: int) -> float:
    """The share, with one imagined vote each way: a handful that agree proves little."""
    return (votes + 1) / (voters + 2)


def arrow_votes(dags: Sequence[Relation]) -> Counter[Arrow]:
    """The number of DAGs that have each arrow."""
    votes = Counter[Arrow]()
    for (child, parents), count in Counter(chain.from_iterable(map(enumerate, dags))).items():
        for parent in members(parents):
            votes[parent, child] += count
    return votes


def total_score(score: Score, dag: Relation) -> float:
    """The sum over a DAG's families."""
    return sum(score.family(child, list(members(own))) for child, own in enumerate(dag))


def summarise(
    score: Score,
    searched: Searched,
    constraints: Constraints | None = None,
    *,
    targets: Sequence[NodeSet] = (),
    known: Relation = (),
) -> Discovery:
    """The class that a search found. `targets` and `known` are as for `essential`."""
    constraints = constraints or Constraints.free(len(score.names))
    score, order = searched.score or score, constraints.order
    ballot = Ballot(searched.plausible, targets, known, order)
    dag = searched.parents if searched.final else ballot.consensus(searched.parents)
    graph = Graph.from_pdag(score.names, class_of(dag, targets, known, order))
    shares = {pair: votes / (ballot.voters + 2) for pair, votes in ballot.joined.items()}
    for edge in ballot.marks(dag):
        shares[min(edge[:2]), max(edge[:2])] = agreement(ballot.votes[edge], ballot.voters)
    confidences = Confidences(graph, shares)
    reasons = Reasons(score, dag, graph, targets, known, constraints)
    return Discovery(
        graph,
        confidences,
        reasons.explain,
        plausible=searched.plausible,
        score=total_score(score, dag),
    )
