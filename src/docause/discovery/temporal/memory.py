"""Whether a series' lags show which way an influence runs.

A process that is measured with noise, or averaged over each step, depends on its whole past, ever
more weakly (Granger and Morris 1976). The lagged edges that a graph lacks are then no
independences, and an effect's past predicts its cause as well as the other way round (Andersson
2005). The sign of it is that a column needs more of its own past than the last step.
"""

from collections.abc import Iterator

from docause.base.names import split_lag
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet


def chance_of_clean_lags(graph: Graph) -> float:
    """That one at least of two columns that have a memory needs only its last step."""
    loops = [(b, lag) for a, _, b in graph.edges for base, lag in [split_lag(a)] if base == b]
    longer = {name for name, lag in loops if lag > 1}
    return 1 - (len(longer) / max(len({name for name, _ in loops}), 1)) ** 2


def lagged_links(graph: Graph, randomised: NodeSet) -> Iterator[tuple[int, int]]:
    """The arrows from one column's past to another, but for those of a randomised column."""
    set_at_random = graph.names(randomised)
    for a, _, b in graph.edges:
        base, lag = split_lag(a)
        if lag and base != b and base not in set_at_random:
            yield graph.index[a], graph.index[b]
