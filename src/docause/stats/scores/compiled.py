"""Scores as compiled searches call them: by address, a family and a batch of changes at a time.

The entry takes (context, child, parents, number of parents, candidates, number of candidates,
scores, scratch), fills `scores` as `Score.toggled` would, and returns 0, or 1 to stop the caller.
The candidate UNCHANGED stands for the family itself.
"""

import ctypes
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.entries import Entry, Record, prototype
from docause.native.scores import edge_priors
from docause.native.scores.toggling import UNCHANGED
from docause.stats.protocols import Score


class CompiledScore:
    """A Score that is an entry and the record that it reads."""

    def __init__(
        self,
        names: tuple[str, ...],
        entry: Entry,
        record: Record,
        *,
        scratch_size: int,
        worth_caching: bool,
    ) -> None:
        self.names = names
        self.context = record.address
        self.worth_caching = worth_caching
        """If so, a family's score is the same to the last bit however it is asked for."""
        self._entry = entry
        self._scratch_size = scratch_size
        self._record = record
        self._local = threading.local()

    @property
    def address(self) -> int:
        """The entry's address."""
        return self._entry.address

    def scratch(self) -> Integers:
        """This thread's scratch space."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = np.empty(self._scratch_size, np.int64)
        space: Integers = self._local.scratch
        return space

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        return float(self.toggled(child, parents, [UNCHANGED])[0])

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        own, others = np.array(parents, np.int64), np.array(candidates, np.int64)
        scores = np.empty(len(others))
        self._entry(self.context, child, own, len(own), others, len(others), scores, self.scratch())
        return scores

    def raise_failure(self) -> None:
        """Compiled scores don't fail."""


class CalledBack:
    """Any Score behind an address. An exception inside it stops the caller and is kept."""

    context = 0
    worth_caching = True

    def __init__(self, score: Score) -> None:
        self._score = score
        self._failure: BaseException | None = None
        self._callback = prototype(8)(self._answer)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def scratch(self) -> Integers:
        """None is needed."""
        return np.empty(0, np.int64)

    def raise_failure(self) -> None:
        """Raise what the score raised, if anything."""
        if self._failure is not None:
            raise self._failure

    def _answer(
        self,
        _: int,
        child: int,
        parents: int,
        size: int,
        others: int,
        count: int,
        out: int,
        __: int,
    ) -> float:
        try:
            own = list((ctypes.c_int64 * size).from_address(parents))
            candidates = list((ctypes.c_int64 * count).from_address(others))
            changes = [other for other in candidates if other != UNCHANGED]
            found = iter(self._score.toggled(child, own, changes) if changes else ())
            (ctypes.c_double * count).from_address(out)[:] = [
                self._score.family(child, own) if other == UNCHANGED else next(found)
                for other in candidates
            ]
        except BaseException as failure:  # Ctrl-C too: nothing can be raised through machine code
            self._failure = failure
        return float(self._failure is not None)


def with_edge_priors(
    score: CompiledScore, worths: Mapping[tuple[int, int], float]
) -> CompiledScore:
    """The score with these nats added for each (cause, effect)."""
    size, children = len(score.names), sorted({effect for _, effect in worths})
    starts, added = np.zeros(size, np.int64), np.zeros((len(children) + 1) * size)
    starts[children] = size * np.arange(1, len(children) + 1)
    for (cause, effect), nats in worths.items():
        added[starts[effect] + cause] = round(nats * 1024) / 1024  # sums of these are exact
    record = Record(
        edge_priors.EdgePriors(score.address, score.context, starts, added), needs=score
    )
    space, caching = len(score.scratch()), score.worth_caching
    return CompiledScore(
        score.names, edge_priors.toggled, record, scratch_size=space, worth_caching=caching
    )
