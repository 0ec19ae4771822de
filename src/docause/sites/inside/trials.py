"""What a site's own experiments show. Their rows take part in nothing else that it sends."""

from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.sites.inside.parts import edges_among
from docause.sites.protocol.sum_messages import Arrows
from docause.tables.table import Table

LEAST_CONFIDENCE = 0.9
"""A caller takes these arrows for knowledge, so each must be nearly sure."""


def shown_arrows(table: Table, public: tuple[str, ...]) -> Arrows:
    """The arrows among named variables in the site's own graph of which one end was acted on."""
    found = learn_table(table, Settings())
    targets = [{*regime.cut, *regime.shifted} for regime in table.regimes]
    targets += map(set, found.targets.values())
    return Arrows(
        arrows=[
            (a, b)
            for a, mark, b in edges_among(found.graph, public)
            if mark == "->"
            and any((a in own) != (b in own) for own in targets)
            and (found.confidence(a, b) or 0) >= LEAST_CONFIDENCE
        ]
    )
