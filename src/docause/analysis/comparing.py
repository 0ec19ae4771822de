"""Two graphs side by side: the edges that differ, and what that does to a query's estimand."""

from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from docause.analysis.verdict import edge_text
from docause.base.errors import InputError
from docause.graphs.ancestral import to_pag
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge
from docause.identification.estimand import estimands_of, with_ranges_as_nodes
from docause.identification.identify import adjustment_sets, back_doors, identify
from docause.identification.query import Query

if TYPE_CHECKING:
    import polars as pl

_SETS_TRIED = 20
_MOST_SHOWN = 50


class EdgeDifference(NamedTuple):
    """A pair of variables, and its edges in each graph."""

    change: Literal["added", "removed", "reversed", "changed"]
    first: list[Edge]
    second: list[Edge]


@dataclass(frozen=True, repr=False)
class GraphComparison:
    """What it takes to turn the first graph into the second."""

    differences: list[EdgeDifference]
    only_in_first: list[str]
    only_in_second: list[str]
    equivalent: bool | None
    """Whether both imply the same independences among the variables that they share.

    None where a graph has no one set of independences."""
    query: str | None = None
    formulas: tuple[str | None, str | None] = (None, None)
    """The query's formula in each graph, or None where it is not identified."""
    shared_adjustment: list[str] | None = None
    """A set to adjust for that is valid in both, if the formulas differ and one was found."""

    @property
    def distance(self) -> int:
        """The structural Hamming distance: the number of pairs whose edges differ."""
        return len(self.differences)

    @property
    def estimand_changes(self) -> bool | None:
        """Whether the query's formula differs. None without a query."""
        return None if self.query is None else self.formulas[0] != self.formulas[1]

    def to_json(self) -> dict[str, Any]:
        """The JSON form, in which an edge is a list."""
        differences = [
            {"change": change, "first": list(map(list, one)), "second": list(map(list, other))}
            for change, one, other in self.differences
        ]
        derived = {"distance": self.distance, "estimand_changes": self.estimand_changes}
        return {**vars(self), "differences": differences, "formulas": [*self.formulas], **derived}

    def to_polars(self) -> "pl.DataFrame":
        """A Polars frame with a row for each pair that differs."""
        from docause.tables.table import to_polars

        return to_polars(self._columns())

    def to_pandas(self) -> Any:
        """A pandas frame with a row for each pair that differs."""
        from docause.tables.table import to_pandas

        return to_pandas(self._columns())

    def __repr__(self) -> str:
        count = self.distance
        lines = [
            f"the edges differ on {count:,} pair{'s' * (count > 1)}"
            if count
            else "the edges are the same"
        ]
        for change, one, other in self.differences[:_MOST_SHOWN]:
            lines.append(f"  {change:9} {'  to  '.join(filter(None, map(_listed, (one, other))))}")
        lines += [f"  and {count - _MOST_SHOWN:,} more"] * (count > _MOST_SHOWN)
        for side, names in (("first", self.only_in_first), ("second", self.only_in_second)):
            lines += [f"only in the {side}: {', '.join(names)}"] * bool(names)
        if count and self.equivalent:
            lines.append("both imply the same independences, so no test of those tells them apart")
        return "\n".join(lines + self._estimand_lines())

    def _estimand_lines(self) -> list[str]:
        one, other = (formula or "not identified" for formula in self.formulas)
        if not self.estimand_changes:
            return [f"the estimand of {self.query} is the same: {one}"] * bool(self.query)
        lines = [f"the estimand of {self.query} changes", f"  first:  {one}", f"  second: {other}"]
        if (shared := self.shared_adjustment) is not None:
            lines.append(f"adjusting for {', '.join(shared) or 'nothing'} is valid in both")
        return lines

    def _columns(self) -> dict[str, list[Any]]:
        rows = [(c, _listed(a) or None, _listed(b) or None) for c, a, b in self.differences]
        return {name: [row[at] for row in rows] for at, name in enumerate(EdgeDifference._fields)}


def compare_graphs(graph: Graph, other: Graph, query: Query | None = None) -> GraphComparison:
    """Edges are matched by their variables' names."""
    sides: dict[frozenset[str], tuple[list[Edge], list[Edge]]] = {}
    for side, own in enumerate((graph, other)):
        for edge in own.edges:
            sides.setdefault(frozenset(edge[::2]), ([], []))[side].append(edge)
    differences = [_difference(one, two) for one, two in sides.values() if one != two]
    alone = [[n for n in a.nodes if n not in b.index] for a, b in ((graph, other), (other, graph))]
    try:
        equivalent = to_pag(graph, alone[0]) == to_pag(other, alone[1])
    except InputError:
        equivalent = None
    if query is None:
        return GraphComparison(differences, alone[0], alone[1], equivalent)
    for which, own in (("first", graph), ("second", other)):
        if absent := [name for name in query.variables if name not in own.index]:
            raise InputError(f"the query names {absent[0]!r}, which the {which} graph lacks")
    one, two = (identify(*with_ranges_as_nodes(own, query)).formula for own in (graph, other))
    shared = _shared_adjustment(graph, other, query, [*chain(*alone)]) if one != two else None
    return GraphComparison(
        differences, alone[0], alone[1], equivalent, str(query), (one, two), shared
    )


def _difference(one: list[Edge], other: list[Edge]) -> EdgeDifference:
    if not one or not other:
        return EdgeDifference("removed" if one else "added", one, other)
    turned = {edge[::-1] if edge[1] == "->" else edge for edge in one} == set(other)
    return EdgeDifference("reversed" if turned else "changed", one, other)


def _shared_adjustment(
    graph: Graph, other: Graph, query: Query, alone: list[str]
) -> list[str] | None:
    """One of either graph's first minimal sets, or two together, that both graphs accept."""
    if not query.terms[0].do:
        return None
    sides = []
    for own, asked in (with_ranges_as_nodes(own, query) for own in (graph, other)):
        barred = [name for name in alone if name in own.index]
        sets = [*map(set, islice(adjustment_sets(own, asked, unmeasured=barred), _SETS_TRIED))]
        sides.append((own, back_doors(own, estimands_of(own, asked)[0], 0), sets))
    ones, twos = (sets for _, _, sets in sides)
    for names in sorted([*ones, *twos, *(one | two for one in ones for two in twos)], key=len):
        if all(
            sets and all(d.blocks(own.node_set(names)) for d in doors) for own, doors, sets in sides
        ):
            return [name for name in graph.nodes if name in names]
    return None


def _listed(edges: list[Edge]) -> str:
    return "; ".join(map(edge_text, edges))
