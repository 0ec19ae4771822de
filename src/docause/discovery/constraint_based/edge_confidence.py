"""A confidence and a reason for each edge that PC or FCI drew or left out."""

import math
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple, Protocol

from docause.base.lazy_mapping import LazyMapping
from docause.discovery.constraint_based.colliders import belief
from docause.discovery.constraint_based.directions import Direction
from docause.discovery.constraint_based.sepset_candidates import MOST_SETS, Pair
from docause.discovery.constraint_based.skeleton import Skeleton
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, members

_UNTRACED = 0.8
"""The strength of a mark that follows from several others."""
_BOTH_HEADS = 0.5
"""Two colliders that contradict each other give `<->` about as often as a hidden cause does."""
_BESIDE_WEAK = 0.9
_OUTSIDE_THE_TESTS = ("required", "forbidden", "responds", "still")

_SENTENCES = {
    "forbidden": "{0} -> {1} is ruled out.",
    "responds": "{1} responded to the experiment {note}, so {0} is a cause of it.",
    "still": "{1} did not respond to the experiment {note}, yet its relation to {0} changed, "
    "so {0} is no cause of it.",
    "collider": "{0} and {1} collide at {node}: {note}.",
    "no collider": "An arrow from {0} goes on along this edge, or it would form a collider "
    "that the tests don't show.",
    "path": "A path of colliders from {0} to {1} discriminates this edge.",
    "no cycle": "{node} can't be a cause of {other} without contradicting other arrowheads.",
    "forced collider": "If {node} caused {other}, there would be a collider at {other} "
    "that the tests don't show.",
    "ancestor": "Other arrows already lead from {0} to {1}.",
    "either way": "Whichever of its open edges leads out of {0}, it leads on to {1}.",
    "": "Its direction follows from the other arrows: the reverse would add a cycle or a collider.",
}


class Voting(Protocol):
    """Verdicts on triples and edges, from separating sets or from plausible DAGs."""

    def is_collider(self, a: int, middle: int, c: int) -> bool | None:
        """The verdict, or None if the vote is undecided."""

    def support(self, a: int, middle: int, c: int) -> float:
        """The share of the vote for a collider."""

    def ground(self, a: int, middle: int, c: int) -> str:
        """Why the triple is a collider, in words."""

    def presence(self, a: int, b: int) -> float:
        """The chance that an edge is real."""

    def weak_edges(self, node: int, others: NodeSet) -> float:
        """How many of these edges are so weak that others like them were missed unseen."""


class MarkEvidence(NamedTuple):
    """Why a mark is as it is: the rule, how far to trust it, and the nodes that it rests on."""

    rule: str
    strength: float
    nodes: tuple[int, ...] = ()
    note: str = ""

    @classmethod
    def of_experiment(cls, shown: Direction) -> "MarkEvidence":
        """The ground that an experiment gives."""
        note = f"{shown.experiment} ({_p_text(shown.log_p)})"
        rule = "responds" if shown.causes else "still"
        return cls(rule, belief(shown.log_p, 1.0), (shown.target, shown.other), note)


class EdgeEvidence:
    """The tests, the votes and the knowledge behind one search."""

    def __init__(self, skeleton: Skeleton, votes: Voting, known: Constraints) -> None:
        self.skeleton, self.votes, self._names = skeleton, votes, skeleton.test.names
        self.known, self._allowed, self._required = known, known.allowed, known.required
        self._presence = cache(self._chance_of_edge)
        self.marks: dict[Pair, MarkEvidence] = {}
        """For (node, other), the ground of the mark at node."""

    def required_arrows(self) -> list[Pair]:
        """Each as (cause, effect)."""
        return [(cause, node) for node, own in enumerate(self._required) for cause in members(own)]

    def forbidden_arrows(self, adjacent: Relation) -> list[Pair]:
        """Those along these edges, each as (cause, effect)."""
        barred = [around & ~own for around, own in zip(adjacent, self._allowed, strict=True)]
        return [(cause, node) for node, own in enumerate(barred) for cause in members(own)]

    def of_triple(self, rule: str, a: int, middle: int, c: int) -> MarkEvidence:
        """A verdict on a triple is as strong as its vote and as the weaker of its edges."""
        edges = min(self._presence(a, middle), self._presence(middle, c))
        support = self.votes.support(a, middle, c)
        against = rule == "no collider" or (rule != "collider" and support < 0.5)
        return MarkEvidence(rule, edges * (1 - support if against else support), (a, c))

    def of_rule(self, rule: str, node: int, other: int, nodes: tuple[int, ...]) -> MarkEvidence:
        """The ground of the mark that one of Zhang's rules put at `node`, after those before it."""
        if rule == "collider":
            return self.of_triple(rule, nodes[0], node, nodes[1])
        if rule != "no collider":
            return MarkEvidence(rule, _UNTRACED, nodes)
        start, middle, end = nodes
        strength = self.of_triple(rule, start, middle, end).strength
        return MarkEvidence(rule, min(strength, self.marks[middle, start].strength), nodes)

    def discovery(self, graph: Graph, ceiling: float = 1.0) -> Discovery:
        """The graph with its reasons, and confidences that are scaled to stay below `ceiling`."""
        note = (
            "Some pairs had too many separating sets to try; only the likeliest were tried "
            f"(at most {MOST_SETS:,} of one size), so a few edges may be extra."
        )
        return Discovery(
            graph,
            LazyMapping(partial(self._confidences, graph, ceiling)),
            lambda a, b: " ".join(self._sentences(graph, graph.index[a], graph.index[b])),
            notes=(note,) if self.skeleton.cut_short else (),
            presences=LazyMapping(partial(self._presences, graph, ceiling)),
        )

    def _presences(self, graph: Graph, ceiling: float) -> dict[tuple[str, str], float]:
        pairs = (sorted((graph.index[a], graph.index[b])) for a, _, b in graph.edges)
        return {
            (graph.nodes[a], graph.nodes[b]): self._presence(a, b)
            * (1.0 if self._is_required(a, b) else ceiling)
            for a, b in pairs
        }

    def _confidences(self, graph: Graph, ceiling: float) -> dict[tuple[str, str], float]:
        adjacent, confidences = self.skeleton.adjacent, {}
        for first, mark, second in graph.edges:
            a, b = sorted((graph.index[first], graph.index[second]))
            chance = (
                self._presence(a, b) * self._trust(a, b, adjacent) * self._trust(b, a, adjacent)
            )
            if not self._is_required(a, b):
                chance *= ceiling * (_BOTH_HEADS if mark == "<->" else 1.0)
            confidences[graph.nodes[a], graph.nodes[b]] = chance
        return confidences

    def _is_required(self, a: int, b: int) -> bool:
        return bool(self._required[a] >> b & 1 or self._required[b] >> a & 1)

    def _chance_of_edge(self, a: int, b: int) -> float:
        if self._is_required(a, b):
            return 1.0
        return self.votes.presence(a, b)

    def _trust(self, node: int, other: int, adjacent: Relation) -> float:
        """One end's share of the confidence in an edge's marks.

        A mark with no ground of its own stands or falls with the triples that it is part of. Any
        mark that the tests gave is less sure beside weak edges, since others like them were missed.
        """
        ground = self.marks.get((node, other))
        if ground and ground.rule in _OUTSIDE_THE_TESTS:
            return math.sqrt(ground.strength)
        ends = members(adjacent[node] & ~adjacent[other] & ~(1 << other))
        triples = (self.of_triple("", other, node, end).strength for end in ends)
        strength = ground.strength if ground else min(triples, default=1.0)
        weak = self.votes.weak_edges(node, adjacent[node] ^ 1 << other)
        return math.sqrt(strength) * math.pow(_BESIDE_WEAK, weak)

    def _sentences(self, graph: Graph, a: int, b: int) -> Iterable[str]:
        edges = graph.edges_between(graph.nodes[a], graph.nodes[b])
        if not edges:
            return [
                f"No edge between {graph.nodes[a]} and {graph.nodes[b]}: {self._absence(a, b)}."
            ]
        drawn, weakest = " ".join(edges[0]), _p_text(self.skeleton.log_p[a, b])
        if self._is_required(a, b):
            return [f"{drawn}: it is required."]
        if edges[0][1] == "??":
            return [f"{drawn}: too few rows to show dependence or independence ({weakest})."]
        marks = [self._mark(*end) for end in ((a, b), (b, a)) if end in self.marks]
        if edges[0][1] in ("--", "o-o"):
            marks = ["Nothing decides its direction."]
        presence = f"{drawn}: no set that was tried separates them (at most {weakest})."
        if self.skeleton.kept[a, b]:
            presence = f"{drawn}: the search over orders needs it, and no test removes it."
        return [presence, *dict.fromkeys(marks or [_SENTENCES[""]])]

    def _absence(self, a: int, b: int) -> str:
        given = self.skeleton.separator(a, b)
        if given is not None and self.skeleton.log_p[a, b] > -math.inf:
            names = ", ".join(self._names[node] for node in given) or "nothing else"
            return f"they are independent given {names} ({_p_text(self.skeleton.log_p[a, b])})"
        if self._allowed[a] >> b & 1 and self._allowed[b] >> a & 1:
            return "the search over orders fitted the rows better without one"
        return "both directions are ruled out"

    def _mark(self, node: int, other: int) -> str:
        rule, _, nodes, note = self.marks[node, other]
        if rule == "collider":
            node = other if node in nodes else node
            note = self.votes.ground(nodes[0], node, nodes[1])
        names = [self._names[member] for member in nodes]
        return _SENTENCES[rule].format(
            *names, node=self._names[node], other=self._names[other], note=note
        )


def _p_text(log_p: float) -> str:
    return f"p = {math.exp(log_p):.2g}" if log_p > -690 else "p < 1e-300"
