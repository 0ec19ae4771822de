"""A unit as a confounder, for the estimators that can't give each unit an intercept.

Given its unit's own level of a variable, that variable says nothing more of the unit.
So one covariate for each cause, mediator and instrument stands in for any number of units,
and along straight lines the result is the within estimate.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from docause.base.errors import InputError
from docause.base.names import in_order
from docause.estimation.absorbing import FixedEffects
from docause.estimation.asked import Asked
from docause.estimation.clusters import moves_within
from docause.estimation.fixed_effects import absorbed, adoptions
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach, step
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import estimands_of
from docause.identification.ida import envelope
from docause.stats.intervals import Clusters
from docause.stats.regression.columns import column_basis
from docause.tables.table import Categorical, Column, Continuous, Table

Arrow = tuple[str, str, str]


class Levelled(NamedTuple):
    """What to ask instead, and what its answer should say of that."""

    asked: Asked
    notes: Sequence[str] = ()


def with_unit_levels(asked: Asked) -> Levelled:
    """With those levels in place of the unit and the period, if these may confound."""
    table, graph, query = asked.table, asked.graph, asked.query
    named = in_order({mention.variable for term in query.terms for mention in term.do})
    if table is None or table.unit in query.variables or not named:
        return Levelled(asked)
    if not all(name in table for name in query.variables) or _is_served(asked, table):
        return Levelled(asked)
    arrows, causes, learned = envelope(graph), graph.node_set(named), asked.offered is not None
    above = reach(graph.node_set(query.variables), arrows.parents)
    moved = reach(causes, arrows.children) & above
    if not learned and table.unit not in graph.names(
        reach(moved & ~causes, arrows.parents, ~causes)
    ):
        return Levelled(asked)  # it may even be an instrument
    drawn = graph.names(step(moved, arrows.parents) & ~moved)
    factors = absorbed(table, [table[name] for name in named], drawn, learned)
    factors = {name: codes for name, codes in factors.items() if name not in query.variables}
    if not factors or any(name.startswith(_prefix(factors)) for name in table.names):
        return Levelled(asked)
    if query.feature and len(named) == 1 and adoptions(table, table[named[0]]):
        raise InputError(
            f"{table.source}: {named[0]} is a roll-out, which shows its effect on the treated but "
            f"can't go with {query.feature}; ask for a subgroup after the bar"
        )
    levels, edges = _stand_ins(asked, table, factors, causes, moved)
    graph, table = (
        _redrawn(graph, edges, factors),
        replace(table, columns=(*table.columns, *levels)),
    )
    if (each := query.each) is not None:
        query = replace(query, each=each.select(n for n in each.names if n not in factors))
    earlier = {*(asked.offered or ()), *(one.name for one in levels)} - {*factors}
    asked = replace(asked, model=graph, graph=graph, query=query, table=table)
    note = f"each {' and each '.join(factors)} is allowed for by its own levels, and averaged over"
    return Levelled(replace(asked, offered=in_order(earlier)) if learned else asked, [note])


def _stand_ins(
    asked: Asked, table: Table, factors: Mapping[str, Clusters], causes: NodeSet, moved: NodeSet
) -> tuple[list[Continuous], list[Arrow]]:
    """The levels, and the arrows that have them adjusted for. A level is net of the covariates, so
    those must be too. `moved` leads from the causes to the query's other variables."""
    graph, arrows, learned = asked.graph, envelope(asked.graph), asked.offered is not None
    drawn, units = graph.node_set(factors.keys() & graph.index), next(iter(factors.values()))
    outside = step(moved, arrows.parents) & ~moved & ~drawn
    inner = causes | moved & step(moved, arrows.parents)
    if graph.has_hidden_causes or not learned:
        inner |= outside & ~step(moved & ~causes, arrows.parents)  # the instruments
    covariates = [name for name in graph.names(outside & ~inner) if name in table]
    edges = [(name, "->", other) for name in covariates for other in graph.names(moved)]
    given = {*covariates, *(asked.offered or ()), *graph.names(inner)} & {*table.names}
    complete, levels = ~np.any([table[n].missing for n in asked.query.variables], axis=0), []
    for node in members(inner if learned else inner & step(drawn, arrows.children)):
        name, after = graph.nodes[node], reach(1 << node, arrows.children)
        if name not in table or (learned and not moves_within(table[name], units)):
            continue
        if not (seen := complete & ~table[name].missing).any():
            continue
        before = [table[other] for other in in_order(given - {*graph.names(after), *factors})]
        effects = FixedEffects([*factors.values()], 1.0 * seen)
        for level in _levels(effects, table[name], before, _prefix(factors)):
            levels.append(level)
            edges += [(level.name, "->", b) for b in graph.names(after & (moved | inner))]
    return levels, edges


def _prefix(factors: Collection[str]) -> str:
    return " and ".join(factors) + " level of "


def _is_served(asked: Asked, table: Table) -> bool:
    """Whether fixed effects or an experiment can answer, or the graph leaves the arrows open."""
    graph = asked.graph
    if not asked.is_plain:
        return False
    if graph.kind not in ("dag", "admg") or any(regime.cut for regime in table.regimes):
        return True
    hidden = graph.node_set({*graph.nodes} - {*table.names, table.unit})
    return all(
        not goal.causes
        or BackDoors(envelope(graph), goal, hidden).smallest_near_outcomes() is not None
        for goal in estimands_of(graph, asked.query)
    )


def _levels(
    effects: FixedEffects, column: Column, before: Sequence[Column], prefix: str
) -> Iterator[Continuous]:
    """The intercepts of a number, or of each state but the first, given what comes before it."""
    names = [column.name]
    if isinstance(column, Categorical):
        names = [f"{column.name}={state}" for state in column.states[1:]]
    inputs = [term for own in before for term in column_basis(own)]
    for name, target in zip(names, column_basis(column), strict=True):
        if np.ptp(levels := effects.intercepts(inputs, target)) > 1e-9:
            yield Continuous(prefix + name, levels)


def _redrawn(graph: Graph, more: Sequence[Arrow], gone: Collection[str]) -> Graph:
    """With more arrows where it has no edge, and without some nodes."""
    joined = {frozenset((a, b)) for a, mark, b in graph.edges if mark != "<->"}
    edges = [*graph.edges, *(edge for edge in more if {edge[0], edge[2]} not in joined)]
    edges = [(a, mark, b) for a, mark, b in edges if a not in gone and b not in gone]
    return Graph(edges, nodes=[name for name in graph.nodes if name not in gone], kind=graph.kind)
