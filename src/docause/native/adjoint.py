"""Reverse-mode differentiation through a linear system in time."""

from docause.base.arrays import Floats, Integers
from docause.native.kernel import kernel


@kernel
def pull_back(weights: Floats, links: Integers, slopes: Floats, earlier: Integers) -> None:
    """Turns `weights` [row, series] into the weighted sum's derivative by each innovation.

    Rows are in time order. `links` has a child, a parent and a lag in each line, with parents'
    lines first. `slopes` is [row, link], and `earlier` [lag, row] is -1 where there is no row.
    """
    for row in range(len(weights) - 1, -1, -1):
        for link in range(len(links) - 1, -1, -1):
            source = earlier[links[link, 2], row]
            if source >= 0:
                weights[source, links[link, 1]] += slopes[row, link] * weights[row, links[link, 0]]
