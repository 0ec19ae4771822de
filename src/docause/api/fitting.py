"""The verb `fit`."""

from dataclasses import replace
from typing import Unpack

from docause.api.models import rows_with
from docause.api.sources import Opened, Source, open_graph, open_source, open_table
from docause.base.docstrings import lists_keywords
from docause.base.errors import InputError
from docause.discovery.confidence.posterior import oriented, sequence
from docause.discovery.result import Discovery, as_discovery
from docause.estimation.confounded_network import ConfoundedNetwork, fit_confounded
from docause.graphs.graph import Graph
from docause.models.class_network import ClassNetwork
from docause.models.fitting import fitting
from docause.models.network import Network
from docause.tables.options import TableKeywords, TableOptions
from docause.tables.table import Column, Continuous, Table


@lists_keywords(TableOptions)
def fit(
    dag: Source,
    data: Source,
    *,
    prior: float = 0.0,
    linear: bool = False,
    **reading: Unpack[TableKeywords],
) -> Network | ClassNetwork | ConfoundedNetwork:
    """A network with the graph's structure and parameters estimated from the rows.

    A graph with undirected edges gives a `ClassNetwork`, which sets only the variables whose
    parents are known.

    Args:
        dag: A graph as text or a file, or a learned result.
        data: The rows.
        prior: So many imagined rows are spread evenly over each table (a Dirichlet prior). With 0
            the estimates are those of maximum likelihood.
        linear: Give every continuous variable a linear regression with normal noise, and not the
            curve and the noise that its rows show.
    """
    graph, model = open_graph(dag), open_source(dag, TableOptions()).model
    assert model is not None
    table = rows_with(model, Opened(data=open_table(data, TableOptions(**reading), graph.nodes)))
    assert table is not None
    found = as_discovery(model)
    if found.factors:
        graph, table = _with_factors(found, table)
    if graph.kind == "admg":
        return fit_confounded(graph, table, prior=prior)
    if not any(graph.links.neighbours) or any(m not in ("->", "--") for _, m, _ in graph.edges):
        return fitting.fit(graph, table, prior=prior, linear=linear)
    member = _member(graph, found)
    return ClassNetwork(graph, fitting.fit(member, table, prior=prior, linear=linear))


def _with_factors(found: Discovery, table: Table) -> tuple[Graph, Table]:
    """The graph and the rows with each hidden factor as a variable, since the edges assume them."""
    names, learned = found.graph.nodes, found.table
    if learned is None or not all(_agree(learned[name], table[name]) for name in names):
        raise InputError(
            "this result has hidden factors, whose scores belong to the rows that it was learned "
            "from; learn from these rows, or learn with factors=0"
        )
    edges = [(one.name, "->", name) for one in found.factors for name in one.columns]
    kind = "pdag" if any(found.graph.links.neighbours) else found.graph.kind
    scores = [Continuous(one.name, one.scores) for one in found.factors]
    graph = Graph([*found.graph.edges, *edges], nodes=names, kind=kind)
    return graph, replace(table, columns=(*table.columns, *scores))


def _agree(learned: Column, given: Column) -> bool:
    """Learning may have dropped a column's outliers."""
    a, b = learned.cells, given.cells
    return len(a) == len(b) and bool(((a == b) | learned.missing).all())


def _member(graph: Graph, found: Discovery) -> Graph:
    """A DAG with the graph's arrows, whose other edges follow the class that fits best."""
    best = found.support.best if found.support else found.graph
    if (parents := best.to_pdag().extension()) is None:
        raise InputError("no DAG has this graph's arrows and colliders, so none can be fitted")
    dag = Graph.from_parents(best.nodes, parents)
    rank = {dag.nodes[node]: place for place, node in enumerate(dag.order)}
    order = sequence(graph.links.parents, (rank.get(name, -1) for name in graph.nodes).__next__)
    return Graph.from_parents(graph.nodes, oriented(graph.to_pdag(), order))
