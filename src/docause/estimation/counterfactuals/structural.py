"""A structural model for both worlds: a network's mechanisms, or those that rows give on demand."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from docause.estimation.asked import Asked
from docause.estimation.counterfactuals.mentions import NamedStates
from docause.estimation.double_selection import selected_covariates
from docause.estimation.sample import Sample
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, node_set, reach, step
from docause.identification.counterfactuals import regressors
from docause.identification.query import Query, state_index
from docause.models.fitting.fitting import fit_family
from docause.models.mechanisms import ConditionalTable, Mechanism
from docause.models.network import Network
from docause.tables.table import Table

_MOST_CELLS = 4096


@dataclass(frozen=True, eq=False)
class StructuralModel:
    """A DAG and its mechanisms."""

    dag: Graph
    states: NamedStates
    mechanism: Callable[[str], Mechanism]
    natural: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For some variables, the parents that they read in the actual world."""
    sample: Sample | None = None


def fitted_model(asked: Asked, sample: Sample, shown: Sequence[str]) -> StructuralModel | None:
    """The model of the query's ancestors, unless hidden causes leave its mechanisms open."""
    graph, query = sample.graph, asked.query
    causes = causes_in(graph, query)
    if asked.offered is not None:
        graph = _with_weak_edges(graph, causes, asked, sample)
    if (found := regressors(graph, causes, graph.node_set([*query.variables, *shown]))) is None:
        return None
    natural = {graph.nodes[node]: graph.names(own) for node, own in enumerate(found[1]) if own}
    dag, table = Graph.from_parents(graph.nodes, found[0]), sample.table
    if graph.has_hidden_causes:
        table = table.take(observed_rows(table))
    states = {graph.nodes[node]: own for node, own in sample.states.items()}
    return StructuralModel(dag, states, cache(partial(fit_family, dag, table)), natural, sample)


def network_model(network: Network, query: Query) -> StructuralModel:
    """With exact tables, the junction tree does the abduction for all that no cause affects.

    What is left of that part is the joint of the variables that the rest reads, as a chain.
    """
    dag, links = network.graph, network.graph.links
    whole = StructuralModel(dag, network.states, network.mechanism)
    exact = all(v in network.tables and own.counts is None for v, own in network.mechanisms.items())
    if not exact or query.each is not None:
        return whole
    named = dag.node_set(query.variables)
    later = affected(dag, query) & reach(named, links.parents)
    read = step(later, links.parents) | causes_in(dag, query) | later
    facts = set.intersection(*({*term.among, *term.given} for term in query.terms))
    others = {one.variable for term in query.terms for one in term.mentions if one not in facts}
    evidence = {
        name: network.states[name][state_index(name, value, network.states[name])]
        for name, value, sign in sorted(facts, key=str)
        if sign == "=" and value is not None and name not in {*others, *dag.names(read)}
    }
    last = causes_in(dag, query) & ~later  # nothing may follow a cause, or it would respond
    chain = dag.names((read | named) & ~later & ~last & ~dag.node_set(evidence)) + dag.names(last)
    shape = [len(network.states[name]) for name in chain]
    if last.bit_count() != 1 or math.prod(shape) > _MOST_CELLS:
        return whole
    joint = np.reshape([*network.joint(chain, evidence).values()], shape)
    tables = {name: network.tables[name] for name in dag.names(later)}
    for place, name in reversed([*enumerate(chain)]):
        own = ConditionalTable.estimated(name, network.states[name], tuple(chain[:place]), joint)
        tables[name], joint = own.filled(), joint.sum(axis=-1)
    edges = [(parent, "->", name) for name, own in tables.items() for parent in own.parents]
    return StructuralModel(Graph(edges, nodes=dag.nodes), network.states, tables.__getitem__)


def causes_in(graph: Graph, query: Query) -> NodeSet:
    """What any term sets or shifts."""
    return graph.node_set([cause.variable for term in query.terms for cause in term.do])


def affected(graph: Graph, query: Query) -> NodeSet:
    """What the causes affect, which may include some of them."""
    return reach(step(causes_in(graph, query), graph.links.children), graph.links.children)


def observed_rows(table: Table) -> np.typing.NDArray[np.bool_]:
    """The rows of no experiment."""
    return np.array([not (one.cut or one.shifted) for one in table.regimes])[table.regime_codes]


def _with_weak_edges(graph: Graph, causes: NodeSet, asked: Asked, sample: Sample) -> Graph:
    """A learned graph chooses the estimand, and not the number.

    So the causes enter the mechanism of each later ancestor of the outcomes, and the columns that
    come before the causes are offered to it (Belloni, Chernozhukov and Hansen 2014).
    """
    links, table = graph.links, sample.table
    offered = node_set(graph.index[name] for name in sample.offered or () if name in graph.index)
    offered &= ~(sample.hidden | sample.incomplete | reach(causes, links.children))
    outcomes = graph.node_set([m.variable for term in asked.query.terms for m in term.outcomes])
    if not reach(causes, links.children) & outcomes:
        return graph
    earlier = graph.node_set([name for name in sample.offered or () if name in graph.index])
    later = reach(outcomes, links.parents) & ~reach(earlier | causes, links.parents)
    edges, rows = set(graph.edges), sample.complete(causes | outcomes)
    treatments = [sample.columns[node] for node in members(causes)]
    for node in members(later):
        required = links.parents[node] & ~causes
        chosen = selected_covariates(
            [sample.columns[one] for one in members(offered & ~required)],
            [sample.columns[one] for one in members(required & offered)],
            treatments,
            [sample.columns[node]],
            rows & sample.complete(1 << node),
        )
        names = (column.name for column in (*treatments, *chosen) if column.name in table)
        edges |= {(name, "->", graph.nodes[node]) for name in names}
    return Graph(edges, nodes=graph.nodes)
