"""Each edge's size: the first partial canonical correlation (Rao 1969) of its two ends, given the
effect's other causes. Between two numbers on a straight line, that is the partial correlation.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.discovery.amending import pair_of
from docause.discovery.confidence.support import Pair, Strength
from docause.discovery.result import Discovery
from docause.graphs.nodesets import members
from docause.stats.curves import linear_terms, orthonormal
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import gram_inverse
from docause.stats.subsampling import at_most
from docause.tables.table import Column, Continuous, Table

_KNOTS = (0.1, 0.35, 0.65, 0.9)
_ROWS = (2_000, 20_000)
_MOST_CELLS = 500_000
"""Rows times edges."""

_ROWS_FOR_A_TERM = 10
_CLEARLY_MORE = 1.25
"""What a curve must explain against a line, so that most edges keep the familiar number."""


@one_blas_thread()
def edge_strengths(found: Discovery) -> dict[Pair, Strength]:
    """From a result's rows, if it has them."""
    return dict(_strengths(found))


def _strengths(found: Discovery) -> Iterator[tuple[Pair, Strength]]:
    if found.table is None or found.support is None or not found.graph.edges:
        return
    best, table = found.support.best, found.table
    factors = [Continuous(one.name, one.scores) for one in found.factors]
    table = Table((*table.select(best.nodes).columns, *factors), table.regimes, table.regime_codes)
    most = int(np.clip(_MOST_CELLS // len(best.edges), *_ROWS))
    table = at_most(table, most)
    for a, b, given in _families(found):
        names = [best.nodes[node] for node in (a, b, *members(given))]
        columns = [*(table[name] for name in names), *table.columns[len(best.nodes) :]]
        effects = names[1:2] if found.basis(*names[:2]) else names[:2]
        unusable = [columns[0].missing, columns[1].missing, *map(table.rows_where_cut, effects)]
        kept = ~np.any(unusable, axis=0)
        if (strength := _strength([column.take(kept) for column in columns])) is not None:
            yield pair_of(best.nodes, a, b), strength


def _families(found: Discovery) -> Iterator[tuple[int, int, int]]:
    """Each edge's ends, any effect second, and what else may be a cause of the one or the other."""
    assert found.support is not None
    best = found.support.best
    parents, loose = [0] * len(best.nodes), [0] * len(best.nodes)
    for first, mark, second in best.edges:
        a, b = best.index[first], best.index[second]
        if found.basis(first, second) == "noise":
            a, b = (a, b) if (found.direction(first, second) or 0) > 0.5 else (b, a)
        elif mark not in ("->", "o->"):
            loose[a] |= (mark != "??") << b
            loose[b] |= (mark != "??") << a
            continue
        parents[b] |= 1 << a
    for b, own in enumerate(parents):
        for a in members(own):
            yield a, b, (own | loose[b] & (loose[a] | parents[a])) & ~(1 << a)
        for a in members(loose[b] & ~own & (1 << b) - 1):
            if not parents[a] >> b & 1:
                yield a, b, parents[a] | own | loose[a] & loose[b]


def _strength(columns: Sequence[Column]) -> Strength | None:
    """Of the first two given the rest. A curve counts where it pays for its terms."""
    rows = len(columns[0])
    if rows < 3:
        return None
    knots = _KNOTS if rows > _ROWS_FOR_A_TERM * len(_KNOTS) * len(columns) else ()
    bases = [column_basis(c, knots) if isinstance(c, Continuous) else _states(c) for c in columns]
    given = np.concatenate([np.ones((1, rows)), *bases[2:]])
    inverse = gram_inverse(given @ given.T)
    ends = [np.nan_to_num(own - own @ given.T @ inverse @ given) for own in bases[:2]]
    lines = [
        own[:1] if isinstance(c, Continuous) else own
        for c, own in zip(columns[:2], ends, strict=True)
    ]
    straight = _canonical(*lines)
    if straight is None:
        return None
    curved = max(_canonical(ends[0], lines[1]) or 0, _canonical(lines[0], ends[1]) or 0)
    pays = rows * (curved**2 - straight**2) > len(_KNOTS) * np.log(rows) * (1 - curved**2)
    size = curved if pays and curved**2 > _CLEARLY_MORE * straight**2 else straight
    signed = len(lines[0]) == len(lines[1]) == 1 and 2 * straight**2 >= size**2
    negative = signed and lines[0][0] @ lines[1][0] < 0
    return Strength(round(-size if negative else size, 6), signed)


def _states(column: Column) -> Floats:
    """Of two states the second is flagged, which fixes the sign. Of many, the rarest are joined."""
    return column_basis(column) if len(getattr(column, "states", ())) == 2 else linear_terms(column)


def _canonical(these: Floats, those: Floats) -> float | None:
    products = orthonormal(these) @ orthonormal(those).T / these.shape[1]
    return min(float(np.linalg.norm(products, 2)), 1.0) if products.size else None
