"""What a result holds beside its edges: functions, information equivalences and hidden factors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet
from docause.graphs.separation import Names, connected, representative

Dependency = tuple[int, NodeSet]
"""A node, and nodes that determine it."""


@dataclass(frozen=True)
class Determined:
    """A variable that is an exact function of a minimal set of others."""

    variable: str
    by: tuple[str, ...]
    formula: str = ""
    rivals: tuple[str, ...] = ()
    """The inputs that, for all the rows show, could be the one that is computed from the rest."""
    by_graph: bool = field(default=False, compare=False, repr=False)
    """Whether its arrows are as doubtful as the graph's: the graph chose this form over a plainer
    one, or the input may only label a group."""

    def __str__(self) -> str:
        how = f": {self.formula}" if self.formula else ""
        tie = f" (a tie: {' or '.join(self.rivals)} may be the computed one)" * bool(self.rivals)
        return f"{self.variable} is determined by {', '.join(self.by)}{how}{tie}"


@dataclass(frozen=True)
class Equivalence:
    """Sets of variables that carry the same information about a target. The first is drawn."""

    sets: tuple[tuple[str, ...], ...]
    target: str
    lead: float | None = None
    """The bits by which the first set's relation is the simplest. None if under 8: a tie."""

    @property
    def tied(self) -> bool:
        """Whether any of the sets could have been drawn."""
        return self.lead is None

    def __str__(self) -> str:
        sets = " and ".join(f"{{{', '.join(names)}}}" for names in self.sets)
        verdict = "a tie" if self.lead is None else f"the first is simpler by {self.lead:,.0f} bits"
        return f"{sets} carry the same information about {self.target} ({verdict})"


@dataclass(frozen=True)
class HiddenFactor:
    """An unmeasured cause that moves many columns."""

    name: str
    loadings: Mapping[str, float]
    """Each column that it moves, directly or not, with their correlation in normal scores."""
    scores: Any = field(default=None, repr=False, compare=False)
    """An array with one draw of it for each row of the result's table. A saved result has none."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it moves, the most strongly first."""
        return tuple(sorted(self.loadings, key=lambda name: -abs(self.loadings[name])))

    def __str__(self) -> str:
        first = ", ".join(f"{name} ({self.loadings[name]:+.2f})" for name in self.columns[:5])
        more = len(self.loadings) - 5
        return f"{self.name} moves {first}" + f" and {more:,} more" * (more > 0)


def closure(known: NodeSet, dependencies: Sequence[Dependency]) -> NodeSet:
    """These nodes and all that they determine."""
    before = None
    while known != before:
        before = known
        for node, inputs in dependencies:
            known |= (not inputs & ~known) << node
    return known


def separated_by_functions(
    graph: Graph, determined: Iterable[Determined], these: Names, those: Names, given: Names
) -> bool:
    """Separation given all that `given` determines. What it determines depends on nothing.

    Equivalences play no part. The paper's rule for them is unsound, since giving one more variable
    can destroy an equivalence.
    """
    dependencies = [
        (graph.place(result), graph.node_set([one.variable, *one.by]) ^ graph.node_set(result))
        for one in determined
        for result in (one.variable, *one.rivals)
    ]
    known = closure(graph.node_set(given), dependencies)
    left, right = graph.node_set(these) & ~known, graph.node_set(those)
    return not connected(representative(graph), left, known) & right
