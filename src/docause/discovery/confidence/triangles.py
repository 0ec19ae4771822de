"""Edges that errors of measurement would make, told by the signs of a graph's triangles.

Given a noisy measurement of z, its causes and effects still depend on each other, with the sign of
their path through z. So the triangle that such an edge closes has a positive product of slopes, and
the edge is mostly its weakest side (as in ARACNE; Margolin et al. 2006). Real triangles have either
sign, so the negative ones show how many of the positive ones are real.
"""

from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.discovery.confidence.support import Arrow
from docause.graphs.nodesets import NodeSet, Relation, members
from docause.stats.curves import centred_ranks
from docause.stats.subsampling import at_most, commonest_regime
from docause.tables.table import Column, Table

_PRIOR = 0.05
"""The chance that any of a table's triangles are spurious."""
_SHARES = np.linspace(0, 1, 21)
_FEWEST_TRIANGLES = 7
"""Fewer can't outweigh the prior."""
_WEAKEST = 0.8
"""How often the false side is the weakest, in simulations. A noisy hub can be the weaker proxy."""
_MOST_ROWS = 2000


def spurious_edges(
    table: Table, dag: Relation, numbers: NodeSet, given: Sequence[Column] = ()
) -> dict[Arrow, float]:
    """For the doubtful edges among these columns, the chance that each is only made by errors."""
    inner = {node: dag[node] & numbers for node in members(numbers)}
    triangles = [
        (a, b, c) for c, own in inner.items() for b in members(own) for a in members(own & inner[b])
    ]
    if len(triangles) < _FEWEST_TRIANGLES:
        return {}
    rows = Table((*(table.columns[n] for n in inner), *given), table.regimes, table.regime_codes)
    correlations = _correlations(at_most(commonest_regime(rows), _MOST_ROWS), len(inner))
    place, signs = {node: at for at, node in enumerate(inner)}, np.zeros_like(correlations)
    for node, own in inner.items():
        if parents := [place[parent] for parent in members(own)]:
            moments = correlations[parents]
            slopes = np.linalg.solve(moments[:, parents], moments[:, place[node]])
            signs[parents, place[node]] = np.sign(slopes)
    sides = np.array(triangles)[:, [[0, 1], [0, 2], [1, 2]]]
    tails, heads = np.searchsorted(list(inner), sides).transpose(2, 0, 1)
    positive = signs[tails, heads].prod(axis=1) > 0
    usual = (1 + (signs.sum() / max(np.count_nonzero(signs), 1)) ** 3) / 2
    if not (chance := _spurious_share(int(positive.sum()), int((~positive).sum()), usual)):
        return {}
    weakest = abs(correlations[tails, heads]).round(9).argmin(axis=1)
    doubts = dict.fromkeys(_arrows(sides[positive]), chance * (1 - _WEAKEST) / 2)
    return doubts | dict.fromkeys(_arrows(sides[positive, weakest[positive]]), chance * _WEAKEST)


def _arrows(sides: Integers) -> list[Arrow]:
    return [(a, b) for a, b in sides.reshape(-1, 2).tolist()]


def _correlations(rows: Table, count: int) -> Floats:
    """Of the first so many columns' ranks, given the others."""
    scores = np.array([centred_ranks(np.asarray(own)) * ~own.missing for own in rows.columns])
    sums = scores @ scores.T + 1e-6 * len(rows) * np.eye(len(scores))
    across = sums[count:, :count]
    sums = sums[:count, :count] - across.T @ np.linalg.solve(sums[count:, count:], across)
    return np.asarray(sums / np.sqrt(np.outer(sums.diagonal(), sums.diagonal())))


def _spurious_share(positive: int, negative: int, usual: float) -> float:
    """Of the positive triangles, if real ones are so with the `usual` chance; 0 if likely none."""
    chances = (_SHARES + (1 - _SHARES) * usual).clip(1e-9, 1 - 1e-9)
    prior = np.where(_SHARES > 0, _PRIOR / (len(_SHARES) - 1), 1 - _PRIOR)
    logs = np.log(prior) + positive * np.log(chances) + negative * np.log1p(-chances)
    weights = np.exp(logs - np.logaddexp.reduce(logs))
    return round(float(weights @ (_SHARES / chances)), 4) if weights[0] < 0.5 else 0.0
