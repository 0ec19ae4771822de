"""What every answer from a graph rests on, whatever its estimator."""

from docause.graphs.graph import Graph
from docause.identification.query import Query


def graph_assumptions(graph: Graph, query: Query) -> list[str]:
    """In words."""
    if not any(term.do for term in query.terms):
        return ["the independences that the graph implies"]
    if graph.kind in ("mag", "pag"):
        return [f"the {graph.kind.upper()} is right", "no selection bias"]
    if graph.has_hidden_causes:
        return ["the graph is right", "no hidden common causes but those drawn"]
    return ["the graph is right", "no hidden common causes"]
