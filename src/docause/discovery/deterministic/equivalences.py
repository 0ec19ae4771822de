"""The sets that could replace a learned graph's edges, and by how much they lose."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np

from docause.base.arrays import Codes
from docause.discovery.deterministic.choices import FunctionChoice
from docause.discovery.relations import Equivalence, closure
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, members, reach
from docause.stats.deterministic.complexity import code_lengths, tell_the_same
from docause.stats.deterministic.function import OPERATION, Function
from docause.stats.deterministic.lookups import Lookups
from docause.tables.table import Table

Swap = tuple[int, NodeSet, NodeSet]
"""A target, a set that is joined to it, and a set that tells as much about it."""

_MOST_LOSERS = 4
_MOST_STATES = 12
_SCREENED_ROWS = 256


def adjacencies(graph: Graph) -> list[NodeSet]:
    """For each node, those that share an edge of any mark with it."""
    return [reduce(or_, ends) for ends in zip(*graph.links, strict=True)]


def weigh_equivalences(
    graph: Graph,
    adjacent: Relation,
    table: Table,
    functions: Sequence[Function],
    choices: Sequence[FunctionChoice],
    met: Sequence[Swap],
) -> tuple[Equivalence, ...]:
    """Those that the functions imply, and those in `met`. Tied sets and beaten ones stand apart."""
    leads: dict[tuple[int, NodeSet], dict[NodeSet, float]] = {}
    for (target, own, other), lead in _unweighed(graph, adjacent, functions, choices):
        leads.setdefault((target, own), {})[other] = lead
    rivals: dict[tuple[int, NodeSet], list[NodeSet]] = {}
    computed = graph.node_set(one.function.variable for one in choices if not one.is_duplicate)
    met = [  # what is computed from a target's effects can't take the place of its neighbour
        (target, own, other)
        for target, own, other in met
        if not other & ~own & computed & reach(1 << target, graph.links.children)
    ]
    for target, own, other in (*_implied(graph, adjacent, functions, choices), *met):
        if other not in leads.get((target, own), ()):
            rivals.setdefault((target, own), []).append(other)
    for (target, own), others in rivals.items():
        leads.setdefault((target, own), {}).update(_leads(graph, table, target, own, others))
    return tuple(one for key in sorted(leads) for one in _listed(graph, *key, leads[key]))


def _unweighed(
    graph: Graph,
    adjacent: Relation,
    functions: Sequence[Function],
    choices: Sequence[FunctionChoice],
) -> Iterator[tuple[Swap, float]]:
    """A duplicate ties with its original, and a formula may tie with another as short."""
    duplicates = graph.node_set(one.function.variable for one in choices if one.is_duplicate)
    for choice in choices:
        own, node = choice.function, graph.index[choice.function.variable]
        inputs, below = graph.node_set(own.by), reach(1 << node, graph.links.children)
        if choice.is_duplicate:
            original = graph.index[own.by[0]]
            causes = 0 if choice.rivals else graph.links.parents[original]
            for target in members(adjacent[original] & ~duplicates & ~causes & ~adjacent[node]):
                yield (target, inputs, 1 << node), 0.0
            continue
        for other in functions:
            rival = graph.node_set(other.by) if other.variable == own.variable else inputs
            if rival != inputs and not rival & below and other.bits < own.bits + OPERATION / 2:
                yield (node, inputs, rival), 0.0


def _implied(
    graph: Graph,
    adjacent: Relation,
    functions: Sequence[Function],
    choices: Sequence[FunctionChoice],
) -> Iterator[Swap]:
    """Whatever a variable tells about its effect, the variables that determine it tell as well."""
    parents = graph.links.parents
    computed = graph.node_set(choice.function.variable for choice in choices)
    always = [one for one in functions if one.if_set != "breaks"]
    dependencies = [(graph.index[one.variable], graph.node_set(one.by)) for one in always]
    drawn = {choice.function for choice in choices}
    for function, (node, inputs) in zip(always, dependencies, strict=True):
        above, fixed = reach(inputs, parents), closure(inputs, dependencies)
        for target in members(adjacent[node] & ~parents[node] & ~computed & ~above):
            own = 1 << node | inputs & adjacent[target] | fixed & parents[target]
            contends = function in drawn or inputs.bit_count() <= own.bit_count()
            if contends and inputs & ~adjacent[target]:
                yield target, own, inputs


def _leads(
    graph: Graph, table: Table, target: int, own: NodeSet, others: Sequence[NodeSet]
) -> dict[NodeSet, float]:
    rest = graph.links.parents[target] & ~own
    sets = [graph.names(one | rest) for one in (own, *others)]
    drawn, *lengths = code_lengths(table, graph.nodes[target], sets)
    return {other: bits - drawn for other, bits in zip(others, lengths, strict=True)}


def _listed(
    graph: Graph, target: int, own: NodeSet, leads: dict[NodeSet, float]
) -> Iterator[Equivalence]:
    """A set that does far better than the drawn one tells more, so it is not equivalent."""
    tied = sorted(other for other, lead in leads.items() if abs(lead) < OPERATION)
    beaten = sorted((round(lead, 1), other) for other, lead in leads.items() if lead >= OPERATION)

    def named(others: Sequence[NodeSet]) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple(graph.names(one)) for one in (own, *others))

    if tied:
        yield Equivalence(named(tied), graph.nodes[target])
    if beaten:
        sets = named([other for _, other in beaten[:_MOST_LOSERS]])
        yield Equivalence(sets, graph.nodes[target], beaten[0][0])


def shared_partitions(
    graph: Graph, adjacent: Relation, table: Table, lookups: Lookups, known: NodeSet
) -> Iterator[Swap]:
    """Equivalences with no function behind them: two neighbours whose states fall into matching
    blocks, of which a third variable heeds the block alone."""
    coded = {graph.index[name]: at for at, name in enumerate(lookups.names)}
    able = {n: at for n, at in coded.items() if 2 < lookups.sizes[at] <= _MOST_STATES}
    pairs = [
        (a, b)
        for a in able
        for b in members(adjacent[a] >> a << a)
        if b in able and (1 << a | 1 << b) & ~known
    ]
    for rows in (_SCREENED_ROWS, len(table)):
        if pairs:
            places = np.array([(able[a], able[b]) for a, b in pairs])
            codes = lookups.codes[:, :: max(len(table) // rows, 1)][places]
            pairs = [pair for pair, split in zip(pairs, _in_blocks(codes), strict=True) if split]
    for one, other in (way for a, b in pairs for way in ((a, b), (b, a))):
        for target in members(adjacent[one] & ~adjacent[other] & ~(1 << other)):
            if target in coded and tell_the_same(
                lookups.codes[[coded[n] for n in (target, one, other)]]
            ):
                yield target, 1 << one, 1 << other


def _in_blocks(codes: Codes) -> list[bool]:
    """For each of [pair, column, row], whether some two states are linked by no chain of rows."""
    width = int(codes.max()) + 2
    cells = (np.arange(len(codes))[:, None] * width + codes[:, 0] + 1) * width + codes[:, 1] + 1
    counts = np.bincount(cells.ravel(), minlength=len(codes) * width**2).reshape(-1, width, width)
    met = np.asarray(counts[:, 1:, 1:] > 0, np.float64)
    linked, seen = met @ met.swapaxes(1, 2), np.asarray(met.any(axis=2))
    for _ in range(4):
        linked = linked @ linked
    apart: list[bool] = ((linked == 0) & seen[:, None] & seen[:, :, None]).any(axis=(1, 2)).tolist()
    return apart
