"""GES's operators (Chickering 2002; Hauser and Bühlmann 2012), at the cost of what changes alone.

Chickering's Insert and Delete, and Hauser and Bühlmann's Turn, are one operator here: pick a member
of the class by fixing the parents of one or two nodes, and change those parents by one arrow.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from docause.graphs.markov_equivalence import essential, restricted
from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    first,
    is_clique,
    members,
    node_set,
    reach,
    step,
)
from docause.graphs.pdag import MEEK_RULES, Pdag

Change = tuple[int, NodeSet, int]
"""A node, its parents in some member of the class, and the variable to add to or take from them."""


@dataclass(frozen=True)
class DagClass:
    """A class, drawn as `pdag`, together with one of its DAGs."""

    member: list[NodeSet]
    pdag: Pdag
    shown: Relation
    """For each node, those whose arrows into it are oriented by knowledge or an experiment."""

    @classmethod
    def of(cls, parents: Relation, targets: Sequence[NodeSet], known: Relation) -> "DagClass":
        """The class that `essential` draws."""
        shown = list(known)
        for cut in targets:
            shown = [own | (~cut if cut >> node & 1 else cut) for node, own in enumerate(shown)]
        return cls(list(parents), essential(parents, known=shown), shown)

    def choices(self, node: int) -> list[NodeSet]:
        """The sets of parents that the node has in one member or another."""
        fixed = self.pdag.parents[node]
        if not self.pdag.neighbours[node]:
            return [fixed]
        return [fixed | chosen for chosen in self.pdag.parent_choices(node)]

    def moved(self, changes: Sequence[Change]) -> tuple["DagClass", NodeSet] | None:
        """The class after a move, and the nodes whose marks may differ. None if it isn't valid."""
        member = self._member_with(changes)
        if member is None:
            return None
        pdag = self.pdag.copy()
        for node, _, other in changes:
            member[node] ^= 1 << other
            joined = (member[node] >> other | member[other] >> node) & 1
            for a, b in ((node, other), (other, node)):
                _erase(pdag, a, 1 << b)
                pdag.adjacent[a] = pdag.adjacent[a] & ~(1 << b) | joined << b
        changed = node_set(node for node, own in enumerate(member) if own != self.member[node])
        result = DagClass(member, pdag, self.shown)
        return result, result._redraw(changed | node_set(change[0] for change in changes))

    def _member_with(self, changes: Sequence[Change]) -> list[NodeSet] | None:
        """A member with the stated parents, if there is one in which the move closes no cycle.

        Once a node's own edges are all oriented, its descendants are the same in every member left.
        """
        fixed, loose = self.pdag.copy(), 0
        for node, parents, _ in changes:
            if not is_choice(fixed, node, parents):
                return None
            loose |= reach(1 << node, self.pdag.neighbours)
            fixed.settle(node, parents)
        node, parents, other = changes[-1]
        adds = not parents >> other & 1
        if adds and reach(fixed.children[node] & ~(1 << other), fixed.children) >> other & 1:
            return None
        member = self.member[:]
        if any(member[node] != parents for node, parents, _ in changes):
            nodes, inner = list(members(loose)), restricted(fixed, loose).extension()
            assert inner is not None
            for node, own in zip(nodes, inner, strict=True):
                member[node] = fixed.parents[node] | node_set(nodes[k] for k in members(own))
        return member

    def _redraw(self, changed: NodeSet) -> NodeSet:
        """Mend `pdag` where these nodes' parents changed, and return all nodes that it touched.

        Each of Meek's rules orients an edge into a node from arrows into it and into its parents,
        so a change spreads only to children, and only while their marks change.
        """
        pdag, member = self.pdag, self.member
        for node in members(changed):
            self._mark(node, 0)
        touched = pending = changed | step(changed, pdag.adjacent)
        while pending:
            node = first(pending)
            pending ^= 1 << node
            before = pdag.parents[node]
            self._compel(node)
            if pdag.parents[node] != before:
                pending |= pdag.adjacent[node] & ~member[node]
                touched |= pdag.adjacent[node]
        return touched

    def _compel(self, node: int) -> None:
        pdag, own = self.pdag, self.member[node]
        colliding = node_set(p for p in members(own) if own & ~pdag.adjacent[p] != 1 << p)
        self._mark(node, own & self.shown[node] | colliding)
        while forced := [
            parent
            for parent in members(own & pdag.neighbours[node])
            if any(rule(pdag, parent, node) for rule in MEEK_RULES)
        ]:
            for parent in forced:
                pdag.orient(parent, node)

    def _mark(self, node: int, compelled: NodeSet) -> None:
        """Draw the member's edges into a node: these as arrows, the others undirected."""
        pdag, loose = self.pdag, self.member[node] & ~compelled
        for parent in members(compelled & ~pdag.parents[node] | loose & ~pdag.neighbours[node]):
            _erase(pdag, node, 1 << parent)
            _erase(pdag, parent, 1 << node)
            if compelled >> parent & 1:
                pdag.orient(parent, node)
            else:
                pdag.neighbours[node] |= 1 << parent
                pdag.neighbours[parent] |= 1 << node


def is_choice(pdag: Pdag, node: int, parents: NodeSet) -> bool:
    """Whether some member of the class gives the node exactly these parents."""
    around = pdag.neighbours[node]
    chosen = parents & around
    return parents ^ chosen == pdag.parents[node] and (
        not chosen
        or (is_clique(chosen, pdag.adjacent) and not step(chosen, pdag.parents) & around & ~chosen)
    )


def _erase(pdag: Pdag, node: int, others: NodeSet) -> None:
    pdag.parents[node] &= ~others
    pdag.children[node] &= ~others
    pdag.neighbours[node] &= ~others
