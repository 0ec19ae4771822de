"""Keeping a result to what was really measured, where it was learned from filled cells."""

import math
from dataclasses import replace

import numpy as np

from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.decisive import member_of
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.missing_values.measured import Measured
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, members, node_set
from docause.models.imputation import measuring_regimes
from docause.tables.table import Table


def experiments_shown(table: Table, *, incomplete: bool) -> tuple[list[NodeSet], Relation]:
    """The targets of the experiments that measured everything, and the arrows that others show.

    An experiment shows the direction of an edge at a target only if it measured both ends.
    """
    index = {name: node for node, name in enumerate(table.names)}
    cuts = [node_set(index[name] for name in r.cut if name in index) for r in table.regimes]
    if not incomplete:
        return sorted(set(cuts) - {0}), ()
    whole, shown = set(), [0] * len(index)
    for cut, measuring in zip(cuts, measuring_regimes(table).T, strict=True):
        if measuring.all():
            whole.add(cut)
            continue
        measured = node_set(np.flatnonzero(measuring))
        for node in members(measured):
            shown[node] |= measured & (~cut if cut >> node & 1 else cut)
    return sorted(whole - {0}), shown


def never_together(table: Table) -> list[NodeSet]:
    """For each column, those with which it shares no row."""
    present = np.array([~column.missing for column in table.columns])
    if 2 * present.sum(axis=1).min() > len(table):
        return [0] * len(present)
    packed = np.packbits(present, axis=1)
    return [node_set(np.flatnonzero(~(packed & own).any(axis=1))) for own in packed]


def without_pairs(constraints: Constraints, apart: Relation) -> Constraints:
    """The constraints that also keep these pairs apart, unless an edge is required."""
    sides = zip(constraints.allowed, constraints.required, apart, strict=True)
    return replace(constraints, allowed=[may & ~out | must for may, must, out in sides])


def with_unknown_pairs(found: Discovery, apart: Relation) -> Discovery:
    """The result with `??` on the pairs that were never measured together."""
    graph = found.graph
    pairs = [
        (graph.nodes[a], graph.nodes[b])
        for b, others in enumerate(apart)
        for a in members(others & (1 << b) - 1)
        if not graph.edges_between(graph.nodes[a], graph.nodes[b])
    ]
    if not pairs:
        return found
    if graph.kind == "cpdag":
        unsure = [(a, "??", b) for a, b in pairs]
        graph = Graph([*graph.edges, *unsure], nodes=graph.nodes, kind=graph.kind)
    instead = {
        (a, b): f"No row holds both {a} and {b}, so an edge between them can't be ruled out."
        for a, b in pairs
    }
    more = f" (and {len(pairs) - 1:,} more pairs)" if len(pairs) > 1 else ""
    note = f"no row holds both {pairs[0][0]!r} and {pairs[0][1]!r}{more}: an edge may be missed"
    found = replace(found, graph=graph)
    return amended(found, instead=instead, confidences=dict.fromkeys(pairs), notes=[note])


def capped_by_measured_rows(
    found: Discovery, measured: Measured, constraints: Constraints
) -> Discovery:
    """The result with no edge of an incomplete column surer than its measured rows make it."""
    graph = found.graph
    note = (
        "missing cells were drawn from the graph as it was learned; they must be missing at random"
    )
    said, confidences = {}, {}
    for child, own in enumerate(member_of(graph, constraints) if measured.incomplete else ()):
        if not (own | 1 << child) & measured.incomplete:
            continue
        worth = measured.worth(child, own, own)
        for parent in members(own & ~constraints.required[child]):
            pair, nats = pair_of(graph.nodes, parent, child), worth.get(parent, 0.0)
            rows = measured.rows(child, own, parent).bit_count()
            confidences[pair] = min(found.confidences[pair], _chance(nats))
            said[pair] = (
                f"That counts filled cells; in the {rows:,} rows that really measured it, the "
                f"edge is worth {nats:,.1f} nats."
            )
    return amended(found, said=said, confidences=confidences, notes=[note])


def _chance(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
