"""The value of a formula on tables of shares, with bounds for the cells that no row shows.

The bounds follow the rules in `models.unseen`. The mass that a lower bound misses could be
anywhere, which often gives a better upper one.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, members
from docause.identification.expressions import (
    AtLeast,
    Conditional,
    Expression,
    Probability,
    Sum,
    factors_of,
    plain_sum,
)
from docause.models.factors import Contraction, Factor
from docause.models.unseen import NEGLIGIBLE, Side, share_bound, with_unseen

DRAW = "draw"
"""The axis along which a batch of draws lies."""

Fixed = Mapping[int, int]


class BoundedCells(NamedTuple):
    """The numbers behind one probability: the axes of what is given, then those of the outcomes."""

    nodes: tuple[int, ...]
    outcomes: int
    """How many of the last axes are outcomes."""
    shares: Floats
    support: Floats | None
    """The rows behind each combination of what is given, unless the shares are exact."""

    @property
    def width(self) -> int:
        """The number of combinations of the outcomes."""
        return math.prod(self.shares.shape[len(self.nodes) - self.outcomes :])

    def drawn(self, count: int, generator: np.random.Generator) -> Floats:
        """Draws of the shares along a new last axis: Dirichlet, with one row's worth of prior.

        A posterior from n rows is narrower than the spread of their share, so it is widened to it.
        """
        assert self.support is not None
        shares, rows = self.shares.reshape(-1, self.width), self.support.reshape(-1, 1)
        weights = (shares * rows + 1 / self.width) * (rows + 0.5) / (rows + 3.5)
        draws = generator.standard_gamma(weights[..., None], (*weights.shape, count))
        draws += 1e-300
        draws /= draws.sum(axis=1, keepdims=True)
        return draws.reshape(*self.shares.shape, count)


Tables = Callable[[Probability], BoundedCells]


def own_nodes(leaf: Probability, size: int) -> Probability:
    """The probability with a cause's natural value, which has a node apart, read from the cause."""
    random, free = (nodes & (1 << size) - 1 | nodes >> size for nodes in (leaf.random, leaf.free))
    return Probability(random, free, leaf.setting)


class Evaluator:
    """Evaluates formulas at the estimates or, given a `batch` (size, seed), at that many draws."""

    def __init__(self, tables: Tables, size: int, batch: tuple[int, list[int]] | None = None):
        self.tables, self.size, self.batch = tables, size, batch
        self.work = self.cells = 0.0
        """The cells visited so far, and the most held at once."""
        self._shares: dict[Hashable, Floats] = {}
        self._known: dict[Hashable, tuple[Expression, Factor]] = {}
        self._products: dict[Hashable, Factor] = {}

    def value(self, part: Expression, fixed: Fixed, side: Side) -> Factor:
        """A factor over the part's free variables that aren't fixed."""
        fixed = {node: state for node, state in fixed.items() if part.free >> node & 1}
        if side != "low" and isinstance(part, Probability) and self._is_all_seen(part):
            side = "low"  # the same factor, so that the same product is found again
        key = (id(part), tuple(fixed.items()), side)
        if key not in self._known:
            self._known[key] = part, self._value(part, fixed, side)
        return self._known[key][1]

    def slack(self, part: Expression, fixed: Fixed, outcomes: NodeSet = 0) -> Factor:
        """How much more than its lower bound the part can be, once summed over `outcomes`."""
        total = plain_sum(outcomes, part)
        low = self.value(total, fixed, "low")
        spread = self.value(total, fixed, "high").aligned(low.variables) - low.values
        if (spread > NEGLIGIBLE * low.values).any():
            mass = self.value(plain_sum(part.random, part), fixed, "low")
            spread = np.minimum(spread, 1 - mass.aligned(low.variables))
        return Factor(low.variables, np.maximum(spread, 0))

    def _value(self, part: Expression, fixed: Fixed, side: Side) -> Factor:
        if isinstance(part, Probability):
            return self._probability(part, side).at(dict(fixed.items()))
        if isinstance(part, Conditional):
            return self._conditional(part, fixed, side)
        if isinstance(part, AtLeast):
            low = self.value(part.body, fixed, "low")
            return Factor(low.variables, np.ones_like(low.values)) if side == "high" else low
        body = part.body if isinstance(part, Sum) else part
        factors = [self.value(factor, fixed, side) for factor in factors_of(body)]
        keep = tuple(node for node in members(part.free) if node not in fixed)
        if (key := (*factors, keep)) not in self._products:
            self._products[key] = self._product(factors, [*keep])
        return self._products[key]

    def _product(self, factors: list[Factor], keep: list[Hashable]) -> Factor:
        contraction = Contraction(
            factors, keep + [DRAW] * any(DRAW in f.variables for f in factors)
        )
        self.work, self.cells = self.work + contraction.work, max(self.cells, contraction.cells)
        return contraction.result()

    def _conditional(self, part: Conditional, fixed: Fixed, side: Side) -> Factor:
        inner: Side = "filled" if side == "filled" else "low"
        joint = self.value(part.body, fixed, inner)
        axes = joint.variables
        total = self.value(plain_sum(part.random, part.body), fixed, inner).aligned(axes)
        slack = 0 if side == "filled" else self.slack(part.body, fixed, part.random).aligned(axes)
        return Factor(axes, share_bound(joint.values, total, slack, side))

    def _is_all_seen(self, leaf: Probability) -> bool:
        support = self.tables(own_nodes(leaf, self.size)).support
        return support is None or bool(support.all())

    def _probability(self, leaf: Probability, side: Side) -> Factor:
        cells = self.tables(own := own_nodes(leaf, self.size))
        axes: list[Hashable] = [n if leaf.free >> n & 1 else n + self.size for n in cells.nodes]
        self.work += cells.shares.size
        if cells.support is None:
            return Factor(tuple(axes), cells.shares)
        shares = cells.shares
        if self.batch is not None:
            if (key := (own.random, own.free, own.setting)) not in self._shares:
                generator = np.random.default_rng([*self.batch[1], *key])
                self._shares[key] = cells.drawn(self.batch[0], generator)
            shares = self._shares[key]
            axes.append(DRAW)
        return Factor(tuple(axes), with_unseen(shares, cells.support == 0, side, cells.width))
