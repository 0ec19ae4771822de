"""All that a learner may ask of the data. Learners see a score or a test, never rows.

Variables are indices into `names`, which are sorted as a graph sorts its nodes.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Score(Protocol):
    """A score that is a sum over families, in nats, where higher is better. Safe on threads.

    A family's score leaves out the rows in which its child was set, and includes any prior on
    edges. A family that the score can't hold (too large a table, say) scores minus infinity.
    """

    @property
    def names(self) -> tuple[str, ...]: ...

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""

    def toggled(
        self, child: int, parents: Sequence[int], candidates: Sequence[int]
    ) -> NDArray[np.float64]:
        """For each candidate, the family's score with it added, or removed if it is a parent."""


class Finding(NamedTuple):
    """The outcome of one independence test."""

    p_value: float
    verdict: Literal["dependent", "independent", "unsure"]


class Findings(NamedTuple):
    """The outcomes of many tests. One that is neither below the level nor independent is unsure.

    The log p-value is NaN where the rows can't speak, as when the given variables fix a or b.
    """

    log_p: NDArray[np.float64]
    independent: NDArray[np.bool_]


class IndependenceTest(Protocol):
    """A test of conditional independence that carries its own level. Safe on threads."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def level(self) -> float:
        """A p-value below this means dependence."""

    def test(self, a: int, b: int, given: Sequence[int]) -> Finding:
        """Whether a and b are dependent once `given` are known."""

    def findings(self, questions: NDArray[np.intp]) -> Findings:
        """Many tests at once. Each row of `questions` is a, b, and then the variables given."""

    def contrasts(self) -> Iterator["Contrast"]:
        """One for each experiment among the rows."""


class Contrast(NamedTuple):
    """An experiment's rows, on their own and beside those of a baseline."""

    label: str
    cut: int
    """The bit set of the variables that it set."""
    targets: int
    """The bit set of the variables whose mechanism may differ from the baseline's.

    The bit after the last variable's stands for any target that was not measured."""
    within: IndependenceTest
    against: IndependenceTest | None
    """Has one more variable, the last: whether a row is the experiment's or the baseline's."""
