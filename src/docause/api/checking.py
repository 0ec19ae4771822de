"""The verbs `check` and `compare`."""

from dataclasses import replace
from typing import Unpack

from docause.analysis.comparing import GraphComparison, compare_graphs
from docause.analysis.verdict import GraphCheck
from docause.api.models import rows_with
from docause.api.options import Options
from docause.api.sources import Source, open_graph, open_source
from docause.base.docstrings import lists_keywords
from docause.base.errors import InputError
from docause.base.threads import Progress, silent
from docause.discovery.result import Discovery
from docause.formats.objects import graph_of
from docause.identification.query_parser import parse_query
from docause.tables.options import TableKeywords, TableOptions


@lists_keywords(TableOptions)
def check(
    graph: Source,
    data: Source = None,
    *,
    level: float = 0.05,
    tolerance: float = 0.05,
    progress: Progress = silent,
    **keywords: Unpack[TableKeywords],
) -> GraphCheck:
    """Test the independences that a graph, a class, a network or a learned result implies.

    Args:
        graph: A graph as text or a file, a network, or a learned result.
        data: The rows to test it on; by default a learned result's own.
        level: The chance of refuting a true graph, over all tests.
        tolerance: A dependence below this size, measured like a correlation, is no violation.
        progress: Is called with a stage's name, the steps done, and the steps in all.
    """
    from docause.analysis.checking import check_graph

    options = Options.of(keywords)
    options.refuse_learning()
    opened = open_source(graph, options.reading, data=data)
    model = opened.model if opened.model is not None else open_graph(graph)
    if (table := rows_with(model, opened)) is None:
        raise InputError("a check needs rows: give them as data, or compare with another graph")
    tested, notes, learned = graph_of(model), list(table.notes), None
    if isinstance(model, Discovery):
        if tested.kind == "pdag" and model.support is not None:
            tested = model.support.best
            notes.append("edges that were left undirected were tested as they fit best")
        if opened.data is None:
            notes.append("the graph was learned from these rows, so new rows are a harder test")
        learned = model
    found = check_graph(tested, table, level, tolerance, progress, learned)
    return replace(found, notes=[*found.notes, *notes])


def compare(graph: Source, other: Source, query: str | None = None) -> GraphComparison:
    """The edges on which two graphs differ and, given a query, whether its estimand changes.

    Args:
        graph: A graph as text or a file, a network, or a learned result.
        other: The one to compare it with.
        query: Such as `P(Y | do(X))`.
    """
    parsed = None if query is None else parse_query(query).plain("check can't take")
    return compare_graphs(open_graph(graph), open_graph(other), parsed)
