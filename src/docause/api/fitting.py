"""The verb `fit`."""

from typing import Unpack

from docause.api.sources import Source, open_graph, open_table
from docause.estimation.confounded_network import ConfoundedNetwork, fit_confounded
from docause.models.fitting import fitting
from docause.models.network import Network
from docause.tables.options import TableKeywords, TableOptions


def fit(
    dag: Source, data: Source, *, prior: float = 0.0, **reading: Unpack[TableKeywords]
) -> Network | ConfoundedNetwork:
    """A network with the graph's structure and parameters estimated from the rows.

    With no `prior` these are the maximum-likelihood ones; otherwise that many imagined rows are
    spread evenly over each table (a Dirichlet prior).
    """
    graph = open_graph(dag)
    table = open_table(data, TableOptions(**reading), graph.nodes)
    return (fit_confounded if graph.kind == "admg" else fitting.fit)(graph, table, prior=prior)
