"""A partly directed graph while it is being oriented, and Meek's (1995) four rules."""

from collections.abc import Iterator
from dataclasses import dataclass

from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    first,
    is_clique,
    members,
    reach,
    reverse,
    step,
    topological_order,
)


@dataclass(slots=True)
class Pdag:
    """The scratch form that algorithms change in place; users only ever see a `Graph`.

    `neighbours` are joined by undirected edges. `adjacent` holds parents, children and neighbours,
    and also pairs that may have an edge (`??`), from which no rule may conclude anything.
    """

    parents: list[NodeSet]
    children: list[NodeSet]
    neighbours: list[NodeSet]
    adjacent: list[NodeSet]
    colliders_known: bool = True
    """If not, undirected edges may make new v-structures, and only cycles are ruled out."""

    @classmethod
    def undirected(cls, skeleton: Relation) -> "Pdag":
        """These adjacencies with no edge oriented."""
        return cls([0] * len(skeleton), [0] * len(skeleton), list(skeleton), list(skeleton))

    @classmethod
    def directed(cls, parents: Relation) -> "Pdag":
        """The DAG with these parents."""
        children = reverse(parents)
        adjacent = [up | down for up, down in zip(parents, children, strict=True)]
        return cls(list(parents), children, [0] * len(parents), adjacent)

    def copy(self) -> "Pdag":
        """A copy that can be changed on its own."""
        parents, children, neighbours = self.parents[:], self.children[:], self.neighbours[:]
        return Pdag(parents, children, neighbours, self.adjacent[:], self.colliders_known)

    def orient(self, cause: int, effect: int) -> None:
        """Make the edge between two adjacent nodes point from `cause` to `effect`."""
        self.neighbours[cause] &= ~(1 << effect)
        self.neighbours[effect] &= ~(1 << cause)
        self.children[cause] |= 1 << effect
        self.parents[effect] |= 1 << cause

    def apply_meek_rules(self, changed: NodeSet | None = None) -> int:
        """Orient every edge that Meek's rules force, and return how many that was.

        If the graph was closed before, `changed` names the ends of the arrows added since.
        """
        if not self.colliders_known:
            return self._follow_directed_paths()
        everything = (1 << len(self.parents)) - 1
        pending = everything if changed is None else changed | step(changed, self.neighbours)
        oriented = 0
        while pending:
            cause = first(pending)
            pending ^= 1 << cause
            for effect in members(self.neighbours[cause]):
                if any(rule(self, cause, effect) for rule in MEEK_RULES):
                    self.orient(cause, effect)
                    pending |= 1 << cause | 1 << effect | self.neighbours[effect]
                    oriented += 1
        return oriented

    def parent_choices(self, node: int) -> Iterator[NodeSet]:
        """Each set of `node`'s neighbours that some DAG of this closed graph has as its parents.

        These are the cliques that leave out no neighbour with an arrow into them. If colliders
        aren't known, they are any sets that leave out none of their ancestors.
        """
        around, known = self.neighbours[node], self.colliders_known
        growing = [(0, around)]
        while growing:
            chosen, candidates = growing.pop()
            if not (step if known else reach)(chosen, self.parents) & around & ~chosen:
                yield chosen
            for added in members(candidates):
                candidates ^= 1 << added
                further = candidates & self.adjacent[added] if known else candidates
                growing.append((chosen | 1 << added, further))

    def settle(self, node: int, parents: NodeSet) -> int:
        """Orient `node`'s undirected edges in from `parents` and out to the rest, and close.

        Returns the number of edges oriented, forced ones included.
        """
        around = self.neighbours[node]
        for other in members(around):
            self.orient(*((other, node) if parents >> other & 1 else (node, other)))
        return around.bit_count() + self.apply_meek_rules(around | 1 << node)

    def extension(self) -> list[NodeSet] | None:
        """The parents in a DAG that keeps the arrows and adds no v-structure, if there is one.

        Dor and Tarsi (1992): take away, again and again, a node that can be a sink.
        """
        parents = self.parents[:]
        pending = left = (1 << len(parents)) - 1
        while pending:
            node = pending.bit_length() - 1
            pending ^= 1 << node
            if self.children[node] & left:
                continue
            around = (self.parents[node] | self.neighbours[node]) & left
            loose = self.neighbours[node] & left
            if not self.colliders_known or all(
                around & ~self.adjacent[other] == 1 << other for other in members(loose)
            ):
                parents[node] |= loose
                left ^= 1 << node
                pending |= around
        return None if left else parents

    def _follow_directed_paths(self) -> int:
        """Rule 2 along paths of any length. Its arrows add no ancestors, so one pass is enough."""
        ancestors, oriented = [0] * len(self.parents), 0
        for node in topological_order(self.parents, self.children):
            ancestors[node] = self.parents[node] | step(self.parents[node], ancestors)
            for cause in members(ancestors[node] & self.neighbours[node]):
                self.orient(cause, node)
                oriented += 1
        return oriented


def _avoids_new_collider(graph: Pdag, a: int, b: int) -> bool:
    """Rule 1. With c -> a and c not adjacent to b, b -> a would add a v-structure."""
    return bool(graph.parents[a] & ~graph.adjacent[b])


def _avoids_cycle(graph: Pdag, a: int, b: int) -> bool:
    """Rule 2. With a -> c -> b, b -> a would close a cycle."""
    return bool(graph.children[a] & graph.parents[b])


def _avoids_collider_of_two_parents(graph: Pdag, a: int, b: int) -> bool:
    """Rule 3. With a -- c -> b and a -- d -> b, b -> a would force the v-structure c -> a <- d."""
    return not is_clique(graph.neighbours[a] & graph.parents[b], graph.adjacent)


def _avoids_collider_through_chain(graph: Pdag, a: int, b: int) -> bool:
    """Rule 4. With a -- c -> d -> b, b -> a would force the v-structure c -> a <- b."""
    starts = graph.neighbours[a] & ~graph.adjacent[b] & ~(1 << b)
    return bool(starts and starts & step(graph.parents[b] & graph.adjacent[a], graph.parents))


MEEK_RULES = (
    _avoids_new_collider,
    _avoids_cycle,
    _avoids_collider_of_two_parents,
    _avoids_collider_through_chain,
)
"""Each says whether the undirected edge a -- b must be a -> b."""
