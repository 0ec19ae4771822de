"""How far a network's answer leans on parent combinations that no fitted row showed."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.models.junction_tree.engine import NOTHING, Engine, IndexedQuery, logarithms
from docause.models.results import Unknown
from docause.models.unseen import (
    LARGEST_ERROR,
    Side,
    outweighs,
    sampling_error,
    share_bound,
    with_unseen,
)
from docause.native.junction_tree.propagation import COLLECT

_BOTH: tuple[Side, Side] = ("low", "high")


class UnseenBounds:
    """The unseen rows of an engine's tables."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        supports = [
            np.full(table.unseen.size, np.inf) if (own := table.support) is None else own.ravel()
            for table in engine.tables
        ]
        self._support = np.concatenate(supports)
        self._owners = np.repeat(np.arange(len(supports)), list(map(len, supports)))
        self.known = self._with(self._support == 0, "low")
        """The engine's values with 0 in each unseen row."""
        self.highest = self._with(self._support == 0, "high")
        """The same with 1."""
        self.negligible = sampling_error(max(own.sum() for own in supports if own[0] < np.inf))
        """A weight that is below the sampling error of every answer."""

    def generous(self, case: IndexedQuery) -> Floats:
        """The engine's values with 1 in each unseen row that the evidence depends on."""
        above = self._engine.evidence_roles(case)[self._owners] > 0
        return self._with((self._support == 0) & above, "high")

    def suspects(self, case: IndexedQuery, targets: Iterable[int]) -> list[int]:
        """The targets whose marginals may lean too far, by one pass over the whole tree."""
        engine, free = self._engine, [target for target in targets if case.fixed[target] < 0]
        if engine.is_heavy(engine.shared_plan, case):
            return free
        _, weights, errors = self._leaning(case, engine.all_roles(case), whole=True)
        if not outweighs(weights.sum(), self.negligible):
            return []

        def leans(target: int) -> bool:
            needed = engine.needed_roles(case, np.array([target]), NOTHING)[: len(weights)] > 0
            return bool(outweighs(weights[needed].sum(), errors[needed].max(initial=0)))

        return list(filter(leans, free))

    def bounds(self, case: IndexedQuery, targets: Sequence[int]) -> list[float] | None:
        """The targets' joint as unknowns, or None if the unseen rows weigh too little to matter."""
        engine = self._engine
        roles = engine.needed_roles(case, np.array(targets, np.int64), NOTHING)
        most, weights, errors = self._leaning(case, roles)
        if not outweighs(weights.sum(), errors.max(initial=0)):
            return None
        least, posterior = engine.joint(case, targets, roles, self.known)
        share = math.exp(least - most)
        if not outweighs(1 - share, errors.max()):
            return None
        possible = engine.joint(case, targets, roles)[1].ravel() > 0
        if possible.sum() == 1:
            return None
        known = share * posterior.ravel()
        lows, highs = (share_bound(known, share, 1 - share, side) for side in _BOTH)
        return [
            Unknown(low, high) if may else 0.0
            for low, high, may in zip(lows, highs, possible, strict=True)
        ]

    def log_probability(self, case: IndexedQuery, filled: float) -> float:
        """The evidence's log-probability with the fillers, or an unknown in its place."""
        most, _, errors = self._leaning(case, self._engine.evidence_roles(case))
        least = self._engine.log_probability(case, self.known)
        if filled == -math.inf or not outweighs(1 - math.exp(least - most), errors.max()):
            return filled
        return Unknown(least, most if self._engine.logs else min(most, 0.0))

    def first_used(self, case: IndexedQuery, states: Integers) -> str:
        """An unseen combination among these states of all variables, in words."""
        engine = self._engine
        variable, parents = next(
            (variable, family[:-1])
            for variable, family in enumerate(engine.families)
            if variable not in case.cut
            and engine.tables[variable].unseen[tuple(states[family[:-1]])]
        )
        shown = [f"{engine.names[v]}={engine.tables[v].states[states[v]]}" for v in parents]
        return f"{engine.names[variable]} given {', '.join(shown) or 'nothing'}"

    def _with(self, rows: NDArray[np.bool_], side: Side) -> Floats:
        values, unseen = self._engine.values, rows.repeat(self._engine.widths)
        own = values[: len(unseen)]
        own = with_unseen(np.exp(own) if self._engine.logs else own, unseen, side, 1)
        return np.append(logarithms(own) if self._engine.logs else own, values[len(unseen) :])

    def _leaning(
        self, case: IndexedQuery, roles: Integers, *, whole: bool = False
    ) -> tuple[float, Floats, Floats]:
        """The log of the generous total, and each table's unseen weight and sampling error.

        The error is that of an average of the table's rows, weighed as the question weighs them.
        """
        engine, count = self._engine, len(self._engine.names)
        roles = roles.copy()
        roles[:count] *= 1 + COLLECT
        plan = engine.shared_plan if whole else engine.plan(case, roles, passes=2)
        total, cells = engine.posteriors(case, roles, plan, self.generous(case))
        rows = roles[self._owners] > 0
        owners, support, widths = self._owners[rows], self._support[rows], engine.widths[rows]
        shares = np.add.reduceat(cells, widths.cumsum() - widths)
        variances = np.bincount(owners, shares**2 / np.where(support, support, np.inf), count)
        weights = np.bincount(owners, shares * (support == 0), count)
        return total, weights.astype(float), np.minimum(np.sqrt(variances), LARGEST_ERROR)
