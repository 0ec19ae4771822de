"""The best DAG and the probability of every arrow, by dynamic programming over subsets.

The optimum follows Silander and Myllymäki (2006), the probabilities Koivisto (2006). An array over
subsets is indexed by the subset's bits; one for a child leaves the child's own bit out.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.base.threads import Progress, map_in_threads, silent
from docause.discovery.knowledge.rules import Constraints
from docause.graphs.nodesets import NodeSet, members
from docause.stats.protocols import Score

MAX_VARIABLES = 22
USUAL_FAMILIES = 400_000
"""Unless told otherwise, sets of parents are as large as this many families allow."""
MAX_FAMILIES = 12_000_000

Families = tuple[NDArray[np.int64], Floats]
"""One child's sets of parents, and the score of each."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """The outcome of the exact search."""

    parents: list[NodeSet]
    arrows: Floats
    """The posterior probability of each arrow, by cause and then effect."""
    max_parents: int | None
    """The limit on each variable's parents, if it left any family out."""


def check_size(variables: int) -> None:
    """Refuse a problem whose subsets would not fit in memory."""
    if variables > MAX_VARIABLES:
        raise LimitError(
            f"the exact method takes at most {MAX_VARIABLES} variables, not {variables}; "
            "use the method order"
        )


def search_exactly(
    score: Score,
    constraints: Constraints,
    *,
    max_parents: int | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Optimum:
    """Search every DAG that the constraints allow.

    The probabilities' prior weighs each DAG by the number of orders of the variables that agree
    with it, times any prior on edges that the score holds.
    """
    size = len(score.names)
    check_size(size)
    limit = _parent_limit(constraints, max_parents)
    families = map_in_threads(
        lambda child: _families(score, constraints, child, limit),
        range(size),
        jobs=jobs,
        progress=progress,
        stage="scoring families",
    )
    layers = _layers(size)
    binding = any(own.bit_count() > limit for own in constraints.allowed)
    return Optimum(
        _best_dag(families, layers), _arrows(families, layers), limit if binding else None
    )


def _parent_limit(constraints: Constraints, wanted: int | None) -> int:
    pairs = list(zip(constraints.allowed, constraints.required, strict=True))

    def count(limit: int) -> int:
        return sum(
            math.comb((allowed & ~required).bit_count(), added)
            for allowed, required in pairs
            for added in range(limit - required.bit_count() + 1)
        )

    if wanted is None:
        return max(limit for limit in range(len(pairs)) if count(limit) <= USUAL_FAMILIES)
    if count(limit := min(wanted, len(pairs))) > MAX_FAMILIES:
        raise LimitError(
            f"max_parents={wanted} means {count(limit):,} families; the limit is {MAX_FAMILIES:,}"
        )
    return limit


def _families(score: Score, constraints: Constraints, child: int, limit: int) -> Families:
    """Every allowed set of parents, each reached by adding a variable later than those so far."""
    required = constraints.required[child]
    sets, scores = [required], [score.family(child, list(members(required)))]
    if not math.isfinite(scores[0]):
        raise InputError(f"the parents required of {score.names[child]!r} are too many to score")
    growing = [(required, list(members(constraints.allowed[child] & ~required)))]
    while growing:
        parents, candidates = growing.pop()
        if not candidates or parents.bit_count() >= limit:
            continue
        grown = score.toggled(child, list(members(parents)), candidates).tolist()
        for place, (added, value) in enumerate(zip(candidates, grown, strict=True)):
            if value > -math.inf:
                sets.append(parents | 1 << added)
                scores.append(value)
                growing.append((sets[-1], candidates[place + 1 :]))
    return np.array(sets, np.int64), np.array(scores) - scores[0]


def _layers(size: int) -> list[NDArray[np.int64]]:
    """The subsets with one member, then those with two, and so on."""
    counts = np.bitwise_count(np.arange(1 << size))
    return [np.flatnonzero(counts == count) for count in range(1, size + 1)]


def _without(sets: NDArray[np.int64], child: int) -> NDArray[np.int64]:
    """Sets as indices of a child's own array."""
    return sets & (1 << child) - 1 | sets >> child + 1 << child


def _fold(values: Floats, combine: np.ufunc, *, supersets: bool = False) -> Floats:
    """Combine into each entry those of all its subsets, or supersets, in place."""
    for bit in range(len(values).bit_length() - 1):
        halves = values.reshape(-1, 2, 1 << bit)
        combine(halves[:, 0], halves[:, 1], out=halves[:, 0 if supersets else 1])
    return values


def _over_subsets(families: list[Families], combine: np.ufunc) -> list[Floats]:
    """For each child and each set of predecessors, its families among them, combined."""
    tables = []
    for child, (sets, scores) in enumerate(families):
        values = np.full(1 << len(families) - 1, -np.inf)
        values[_without(sets, child)] = scores
        tables.append(_fold(values, combine))
    return tables


def _over_orders(
    local: list[Floats], layers: list[NDArray[np.int64]], combine: np.ufunc, *, last: bool = False
) -> Floats:
    """For each set, its orders combined, where it comes first of all variables, or `last`."""
    totals = np.zeros(1 << len(local))
    for layer in layers:
        combined = np.full(len(layer), -np.inf)
        for child, table in enumerate(local):
            places = np.flatnonzero(layer >> child & 1)
            rest = layer[places] ^ 1 << child
            earlier = len(totals) - 1 ^ rest if last else rest
            values = totals[rest] + table[_without(earlier, child)]
            combined[places] = combine(combined[places], values)
        totals[layer] = combined
    return totals


def _best_dag(families: list[Families], layers: list[NDArray[np.int64]]) -> list[NodeSet]:
    local = _over_subsets(families, np.maximum)
    totals = _over_orders(local, layers, np.maximum)
    parents, left = [0] * len(families), len(totals) - 1
    while left:
        sinks = list(members(left))
        rests = np.array([left ^ 1 << sink for sink in sinks])
        own = [local[sink][_without(rests, sink)[place]] for place, sink in enumerate(sinks)]
        sink = sinks[_first_best(totals[rests] + own)]
        left ^= 1 << sink
        sets, scores = families[sink]
        parents[sink] = int(sets[_first_best(np.where(sets & ~left, -np.inf, scores))])
    return parents


def _first_best(values: Floats) -> int:
    """Ties go to the first, whatever rounding did to them."""
    return int(np.argmax(values >= values.max() - 1e-6))


def _arrows(families: list[Families], layers: list[NDArray[np.int64]]) -> Floats:
    size = len(families)
    local = _over_subsets(families, np.logaddexp)
    heads = _over_orders(local, layers, np.logaddexp)
    tails = _over_orders(local, layers, np.logaddexp, last=True)[::-1]
    arrows = np.zeros((size, size))
    for child, (sets, scores) in enumerate(families):
        shape = (-1, 2, 1 << child)
        around = (heads.reshape(shape)[:, 0] + tails.reshape(shape)[:, 1]).ravel()
        weights = _fold(around, np.logaddexp, supersets=True)[_without(sets, child)]
        chances = np.exp(scores + weights - heads[-1])
        arrows[:, child] = [chances[sets >> cause & 1 == 1].sum() for cause in range(size)]
    return arrows.clip(0, 1)
