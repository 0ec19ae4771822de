"""What a site's own experiments show. Their rows take part in nothing else that it sends."""

from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.nodesets import reach
from docause.sites.protocol.sum_messages import Arrows
from docause.tables.table import Table

LEAST_CONFIDENCE = 0.9
"""A caller takes these arrows for knowledge, so each must be nearly sure."""


def shown_arrows(table: Table, public: tuple[str, ...]) -> Arrows:
    """The named pairs that the site's own graph orders: by an arrow of which one end was acted on,
    or by a path from a target that begins with such an arrow."""
    found = learn_table(table, Settings(factors=0))
    graph, targets = found.graph, [{*regime.cut, *regime.shifted} for regime in table.regimes]
    targets += map(set, found.targets.values())
    children, pairs = [0] * len(graph.nodes), set[tuple[str, str]]()
    arrows = [(a, b) for a, mark, b in graph.edges if mark == "->"]
    for a, b in arrows:
        children[graph.index[a]] |= (
            (found.presence(a, b) or 0) >= LEAST_CONFIDENCE
        ) << graph.index[b]
    for a, b in (pair for pair in arrows if (found.confidence(*pair) or 0) >= LEAST_CONFIDENCE):
        if any(a in own and b not in own for own in targets):
            pairs |= {(a, end) for end in graph.names(reach(1 << graph.index[b], children))}
        elif any(b in own and a not in own for own in targets):
            pairs.add((a, b))
    return Arrows(arrows=sorted(pair for pair in pairs if set(pair) <= set(public)))
