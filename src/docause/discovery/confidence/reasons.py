"""Why a score put an edge where it is, or left one out, in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from docause.discovery.knowledge.rules import Constraints
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import NodeSet, Relation, first, members, reach
from docause.stats.protocols import Score


@dataclass(frozen=True)
class Reasons:
    """The reasons for `graph`, which is the class of `dag`."""

    score: Score
    dag: Relation
    graph: Graph
    targets: Sequence[NodeSet]
    known: Relation
    constraints: Constraints

    def explain(self, one: str, other: str) -> str:
        """A few sentences about a pair of variables, given in the order of the graph's nodes."""
        a, b = self.graph.index[one], self.graph.index[other]
        if self.dag[a] >> b & 1:
            a, b = b, a
        if not self.dag[b] >> a & 1:
            return f"There is no edge between {one} and {other}. {self._absence(a, b)}"
        return f"{self._presence(a, b)} {self._direction(a, b)}"

    def _presence(self, a: int, b: int) -> str:
        cause, effect = self.graph.nodes[a], self.graph.nodes[b]
        gain = self._gain(a, b, self.dag[b])
        if self._is_required(a, b):
            return f"{cause} -> {effect} is required; it changes the score by {gain:+,.1f} nats."
        given = self._given(self.dag[b] & ~(1 << a))
        if gain <= 0:
            return (
                f"The edge between {cause} and {effect} is a close call{given}: it costs "
                f"{-gain:,.1f} nats here, but the graphs that fit best tend to have it."
            )
        return (
            f"{effect} depends on {cause}{given}: without the edge the score falls by "
            f"{gain:,.1f} nats."
        )

    def _absence(self, a: int, b: int) -> str:
        options = [
            (self._gain(cause, effect, self.dag[effect]), cause, effect)
            for cause, effect in ((a, b), (b, a))
            if self._is_allowed(cause, effect) and not reach(1 << cause, self.dag) >> effect & 1
        ]
        if not self._is_allowed(a, b) and not self._is_allowed(b, a):
            return "It is ruled out in both directions."
        if not options:
            return "It is ruled out in one direction and would close a cycle in the other."
        gain, a, b = max(options)
        cause, effect = self.graph.nodes[a], self.graph.nodes[b]
        if not math.isfinite(gain):
            return f"With {cause} as well, {effect} would have too many parents to be scored."
        if gain > 0:
            return (
                f"It is a close call: adding {cause} -> {effect} would gain {gain:,.1f} nats here, "
                "but the search settled on graphs without it."
            )
        change = f"adding {cause} -> {effect} would lower the score by {-gain:,.1f} nats."
        if self._gain(a, b, 0) > 0:
            return f"They go together, but not{self._given(self.dag[b])}: {change}"
        given = self._given(self.dag[b])
        return f"The rows show no dependence strong enough for an edge{given}: {change}"

    def _direction(self, a: int, b: int) -> str:
        cause, effect = self.graph.nodes[a], self.graph.nodes[b]
        if self.graph.links.neighbours[b] >> a & 1:
            return (
                "Its direction is open, since both fit these rows; "
                f"an experiment that sets {cause} or {effect} would decide."
            )
        return f"It points {cause} -> {effect} because {self._ground(a, b)}."

    def _ground(self, a: int, b: int) -> str:
        """What oriented the edge: knowledge, an experiment, a collider, or one of Meek's rules."""
        names, links = self.graph.nodes, self.graph.links
        cause, effect = names[a], names[b]
        if self._is_required(a, b) or not self._is_allowed(b, a):
            return "the other way is ruled out"
        for cut in self.targets:
            if cut >> a & 1 and not cut >> b & 1:
                return (
                    f"{effect} still followed {cause} in the experiment that set {self._list(cut)}"
                )
            if cut >> b & 1 and not cut >> a & 1:
                return (
                    f"{cause} did not follow {effect} in the experiment that set {self._list(cut)}"
                )
        if self.known and self.known[b] >> a & 1:
            return "an experiment on one of the two showed it"
        if apart := links.parents[b] & ~self._adjacent(a) & ~(1 << a):
            third = names[first(apart)]
            return (
                f"{cause} -> {effect} <- {third} is a collider: {cause} and {third} have no edge, "
                f"and become dependent once {effect} is known"
            )
        if before := links.parents[a] & ~self._adjacent(b):
            return (
                f"the other way would make a collider {names[first(before)]} -> {cause} <- {effect}"
                " that the rows don't show (Meek's rule 1)"
            )
        if between := links.children[a] & links.parents[b]:
            return (
                f"the other way would close a cycle with {cause} -> {names[first(between)]} -> "
                f"{effect} (Meek's rule 2)"
            )
        if (
            self.constraints.order
            and essential(self.dag, self.targets, self.known).neighbours[b] >> a & 1
        ):
            return "the other way would lead from a later variable back to an earlier one"
        return (
            f"the other way, with the arrows from {self._list(links.parents[b] & ~(1 << a))} into "
            f"{effect}, would force a cycle or a new collider at {cause} (Meek's rules 3 and 4)"
        )

    def _gain(self, cause: int, effect: int, parents: NodeSet) -> float:
        having, lacking = (
            list(members(p)) for p in (parents | 1 << cause, parents & ~(1 << cause))
        )
        return self.score.family(effect, having) - self.score.family(effect, lacking)

    def _adjacent(self, node: int) -> NodeSet:
        links = self.graph.links
        return links.parents[node] | links.children[node] | links.neighbours[node]

    def _is_allowed(self, cause: int, effect: int) -> bool:
        return bool(self.constraints.allowed[effect] >> cause & 1)

    def _is_required(self, cause: int, effect: int) -> bool:
        return bool(self.constraints.required[effect] >> cause & 1)

    def _given(self, nodes: NodeSet) -> str:
        return f" given {self._list(nodes)}" if nodes else ""

    def _list(self, nodes: NodeSet) -> str:
        *most, last = self.graph.names(nodes)
        return f"{', '.join(most)} and {last}" if most else last
