"""The price of an edge where a table shows hardly any.

The usual price expects about one edge for each variable. Among far fewer, the best of thousands of
chance correlations would pass for an edge. So the prior's rate is taken from the table (empirical
Bayes), and only ever lowered.
"""

import math

from docause.discovery.confidence.decisive import DECISIVE, gain_of
from docause.graphs.nodesets import Relation, members
from docause.stats.protocols import Score

_FEW = 0.25
"""The edges for each variable below which the price rises."""


def further_price(score: Score, dag: Relation) -> float:
    """The nats to add for each edge, by the edges that would pay them. 0 if no edge would mind."""
    if sum(map(int.bit_count, dag)) > 2 * _FEW * len(dag):
        return 0.0
    gains = [
        gain_of(score, parent, child, [*members(own & ~(1 << parent))])
        for child, own in enumerate(dag)
        for parent in members(own)
    ]
    price = 0.0
    while (more := math.log(_FEW * len(dag) / (1 + sum(g > price for g in gains)))) > price:
        price = more
    return price if any(gain < price + DECISIVE for gain in gains) else 0.0
