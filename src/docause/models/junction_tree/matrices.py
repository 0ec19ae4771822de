"""All marginals by products of matrices, for large cliques with few zeros to skip.

Tables are contracted two at a time in a plan's order, so a clique's cells are never visited one by
one. The marginals are the total's derivatives (Darwiche 2003), found by going back the same way.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats

Axes = tuple[int, ...]

_CANDIDATES = 6


class _Product(NamedTuple):
    """Of two tables, each as [shared axes, own axes, summed axes]."""

    places: tuple[int, int]
    layouts: tuple[Axes, Axes]
    stacks: tuple[Floats, Floats]


def derivatives(
    tables: Sequence[tuple[Axes, Floats]], wanted: int, order: Sequence[int], sizes: Sequence[int]
) -> tuple[float, list[Floats]]:
    """The sum of the tables' product, and its derivatives by the first so many of them.

    Each variable must be in two tables or more.
    """
    axes, values = [own for own, _ in tables], [own for _, own in tables]
    live, products = dict.fromkeys(range(len(tables))), list[_Product]()
    holders: dict[int, set[int]] = {variable: set() for variable in order}
    for place, own in enumerate(axes):
        for variable in own:
            holders[variable].add(place)

    def cells(variables: Sequence[int] | set[int]) -> int:
        return math.prod([sizes[variable] for variable in variables])

    def kept(pair: tuple[int, int]) -> set[int]:
        return {v for v in {*axes[pair[0]], *axes[pair[1]]} if not holders[v].issubset(pair)}

    def contract(pair: tuple[int, int]) -> None:
        a, b = pair = pair if values[pair[0]].size >= values[pair[1]].size else pair[::-1]
        left = kept(pair)
        both = [v for v in axes[a] if v in axes[b]]
        shared, summed = [v for v in both if v in left], [v for v in both if v not in left]
        own = [[v for v in axes[place] if v not in both] for place in pair]
        layouts = (*shared, *own[0], *summed), (*shared, *own[1], *summed)
        first, second = (
            values[place]
            .transpose([axes[place].index(v) for v in layout])
            .reshape(cells(shared), -1, cells(summed))
            for place, layout in zip(pair, layouts, strict=True)
        )
        products.append(_Product(pair, layouts, (first, second)))
        axes.append((*shared, *own[0], *own[1]))
        values.append(_times(first, second.mT).reshape([sizes[v] for v in axes[-1]]))
        del live[a], live[b]
        live[len(axes) - 1] = None
        for variable in {*axes[a], *axes[b]}:
            holders[variable] = (
                {len(axes) - 1, *holders[variable]} - {a, b} if variable in left else set()
            )

    for variable in order:
        while holders[variable]:
            smallest = sorted(holders[variable], key=lambda place: (values[place].size, place))
            contract(min(combinations(smallest[:_CANDIDATES], 2), key=lambda p: cells(kept(p))))
    total = math.prod(float(values[place]) for place in live)
    slopes = {place: np.array(total / (float(values[place]) or 1)) for place in live}
    for result, (pair, layouts, stacks) in reversed([*enumerate(products, len(tables))]):
        slope = slopes.pop(result).reshape(*stacks[0].shape[:2], -1)
        for place, layout, side, other in zip(
            pair, layouts, (slope, slope.mT), stacks[::-1], strict=True
        ):
            if not wanted <= place < len(tables):
                found = _times(side, other).reshape([sizes[v] for v in layout])
                slopes[place] = found.transpose([layout.index(v) for v in axes[place]])
    return total, [slopes[place] for place in range(wanted)]


def _times(first: Floats, second: Floats) -> Floats:
    return first * second if first.shape[2] == 1 else first @ second
