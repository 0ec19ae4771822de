"""Any compiled score, with nats added for each arrow."""

from typing import NamedTuple

from docause.base.arrays import Floats, Integers
from docause.native.dialect import call, reader
from docause.native.entries import Entry


class EdgePriors(NamedTuple):
    """A score, and the worth of each arrow."""

    entry: int
    context: int
    starts: Integers
    """Where each child's row of `worths` begins. Children without any share a row of zeros."""
    worths: Floats


_read_priors = reader(EdgePriors)


@Entry
def toggled(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    others: Integers,
    count: int,
    scores: Floats,
    scratch: Integers,
) -> float:
    priors = _read_priors(context)
    stop = call(
        priors.entry, (priors.context, child, parents, size, others, count, scores, scratch)
    )
    start = priors.starts[child]
    for place in range(count):
        other = others[place]
        added = priors.worths[start + other] if other >= 0 else 0.0
        for own in range(size):
            worth = priors.worths[start + parents[own]]
            added += -worth if parents[own] == other else worth
        scores[place] += added
    return stop
