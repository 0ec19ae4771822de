"""IDP (Jaber, Zhang and Bareinboim 2019): whether all models behind a PAG share an effect.

Only the verdict needs the PAG. Once it is yes, the formula of any one member serves for all.
"""

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, components, members, reach, reverse, step
from docause.graphs.separation import Adjacency
from docause.identification.estimand import Estimand, with_effective_causes


def identified_in_pag(graph: Graph, estimand: Estimand) -> bool:
    """Jaber, Zhang and Bareinboim's (2019) criterion; with conditions, Jaber et al.'s (2022)."""
    pag = _Marks(graph)
    estimand = with_effective_causes(pag.envelope, estimand)
    if estimand.natural:
        return not step(estimand.natural, pag.invisible)
    if pag.identifies(estimand):
        return True
    if not estimand.given:
        return False
    buckets = list(components((1 << len(graph.nodes)) - 1, graph.links.circle_neighbours))
    while True:
        needed = reach(estimand.seen, pag.possible_parents, ~estimand.causes)
        split = next((bucket for bucket in buckets if bucket & needed and bucket & ~needed), 0)
        if not split:
            break
        if not pag.seeing_is_setting(estimand, split & estimand.causes):
            return False
        estimand = estimand.watching(split & estimand.causes)
    while True:
        parts = (bucket & estimand.given for bucket in buckets if bucket & estimand.given)
        if not (part := next((part for part in parts if pag.seeing_is_setting(estimand, part)), 0)):
            return pag.identifies(estimand)
        estimand = estimand._replace(causes=estimand.causes | part, given=estimand.given & ~part)


def pag_envelope(graph: Graph) -> Adjacency:
    """Every arrow that a member may have, and a hidden cause beside each edge that allows one."""
    return _Marks(graph).envelope


class _Marks:
    def __init__(self, graph: Graph) -> None:
        self.links = links = graph.links
        nodes = range(len(graph.nodes))
        circles = links.circle_neighbours
        self.possible_parents = [
            links.parents[n] | links.circle_parents[n] | circles[n] for n in nodes
        ]
        self.possible_children = reverse(self.possible_parents)
        self.heads = [links.parents[n] | links.circle_parents[n] | links.spouses[n] for n in nodes]
        self.adjacent = [self.heads[n] | circles[n] | self.possible_children[n] for n in nodes]
        visible = [self._visible_parents(node) for node in nodes]
        leaving = reverse(visible)
        self.invisible = [self.adjacent[n] & ~visible[n] & ~leaving[n] for n in nodes]
        self.inward = [self.heads[n] & self.invisible[n] for n in nodes]
        self.outward = reverse(self.inward)
        self.envelope = Adjacency(self.possible_parents, self.possible_children, self.invisible)

    def seeing_is_setting(self, estimand: Estimand, nodes: NodeSet) -> bool:
        """Rule 2: every open path of definite status leaves `nodes` by a visible arrow."""
        others, links = estimand.causes & ~nodes, self.links
        known = (estimand.given | others) & ~nodes
        above_known = reach(estimand.given & ~nodes, self.possible_parents, ~others & ~nodes)
        starts = {a: (self.invisible[a] | links.parents[a]) & ~nodes for a in members(nodes)}
        walks = [(a, b) for a, ends in starts.items() for b in members(ends)]
        taken: dict[int, NodeSet] = {}
        for last, node in walks:
            if estimand.outcomes >> node & 1:
                return False
            ahead = 0
            if self.heads[node] >> last & 1:
                ahead |= self.heads[node] if above_known >> node & 1 else 0
                ahead |= 0 if known >> node & 1 else links.children[node]
            elif not known >> node & 1:
                by_tail = links.children[node] >> last & 1
                unshielded = self.possible_children[node] & ~self.adjacent[last]
                ahead = self.adjacent[node] if by_tail else links.children[node] | unshielded
            ahead &= ~nodes & ~(1 << last) & ~taken.get(node, 0)
            taken[node] = taken.get(node, 0) | ahead
            walks += [(node, to) for to in members(ahead)]
        return True

    def _visible_parents(self, node: int) -> NodeSet:
        """The arrows into a node that no hidden cause can stand beside (Zhang 2008)."""
        parents, apart = self.links.parents[node], ~self.adjacent[node] & ~(1 << node)
        chains = components(parents, self.links.spouses)
        return sum(chain for chain in chains if step(chain, self.heads) & apart)

    def identifies(self, estimand: Estimand) -> bool:
        needed = reach(estimand.seen, self.possible_parents, ~estimand.causes)
        pending, done = [(needed, reach(needed, self.possible_parents))], set()
        while pending:
            wanted, known = pending.pop()
            if not wanted or wanted in done:
                continue
            done.add(wanted)
            known = self._narrowed(wanted, known)
            if known != wanted:
                if not (parts := self._regions(wanted)):
                    return False
                pending += [(part, known) for part in parts]
        return True

    def _narrowed(self, wanted: NodeSet, known: NodeSet) -> NodeSet:
        """From Q[known], set each bucket that shares no hidden cause with a possible child."""
        while True:
            before = known
            for bucket in components(known, self.links.circle_neighbours):
                children = step(bucket, self.possible_children) & known & ~bucket
                if not bucket & wanted and not children & self._confounded(bucket, known):
                    known &= ~bucket
            if known == before:
                return known

    def _confounded(self, nodes: NodeSet, within: NodeSet) -> NodeSet:
        """The nodes that may share a district with these: their pc-component."""
        colliders = reach(step(nodes, self.outward) & within, self.links.spouses, within)
        ends = step(nodes, self.invisible) | step(colliders, self.inward)
        return (nodes | colliders | ends) & within

    def _regions(self, wanted: NodeSet) -> list[NodeSet]:
        """Two smaller sets, and their overlap, whose factors give Q[wanted]."""

        def region(nodes: NodeSet) -> NodeSet:
            return reach(self._confounded(nodes, wanted), self.links.circle_neighbours, wanted)

        for node in members(wanted):
            one = region(reach(1 << node, self.links.circle_neighbours, wanted))
            if one != wanted and (other := region(wanted & ~one)) != wanted:
                return [one, other, one & other]
        return []
