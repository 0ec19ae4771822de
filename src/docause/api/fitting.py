"""The verb `fit`."""

from typing import Unpack

from docause.api.sources import Source, open_graph, open_table
from docause.estimation.confounded_network import ConfoundedNetwork, fit_confounded
from docause.models.fitting import fitting
from docause.models.network import Network
from docause.tables.options import TableKeywords, TableOptions


def fit(
    dag: Source,
    data: Source,
    *,
    prior: float = 0.0,
    linear: bool = False,
    **reading: Unpack[TableKeywords],
) -> Network | ConfoundedNetwork:
    """A network with the graph's structure and parameters estimated from the rows.

    With no `prior` these are the maximum-likelihood ones; otherwise that many imagined rows are
    spread evenly over each table (a Dirichlet prior). A continuous variable gets the curve and the
    noise that its rows show, unless all are to be `linear` with normal noise.
    """
    graph = open_graph(dag)
    table = open_table(data, TableOptions(**reading), graph.nodes)
    if graph.kind == "admg":
        return fit_confounded(graph, table, prior=prior)
    return fitting.fit(graph, table, prior=prior, linear=linear)
