"""What the pipeline learns from, and the state that its stages share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from docause.base.errors import InputError
from docause.base.threads import Progress
from docause.discovery.confidence.decisive import Weigh
from docause.discovery.deterministic.augmenting import Functions
from docause.discovery.factors.adjusting import Adjusted
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.relearning import DependencesAmong
from docause.discovery.methods import Problem, learn_by_score
from docause.discovery.missing_values.measured import Measured
from docause.discovery.preparing.jci import Context
from docause.discovery.preparing.screening import Screened
from docause.discovery.relations import Determined
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.nodesets import NodeSet, Relation
from docause.stats.protocols import IndependenceTest, Score
from docause.tables.table import Table

if TYPE_CHECKING:
    from docause.discovery.hidden_causes.establishing import Judge

Result = TypeVar("Result")


class Prepared(NamedTuple):
    """A problem for a score, and what it takes to judge its answer."""

    problem: Problem
    weigh: Weigh | None = None
    measured: Measured | None = None
    """The cells that were really measured, if others were filled."""
    notes: tuple[str, ...] = ()
    linear: Table | None = None
    """The rows that the score sees, if it fits straight lines to them."""


class Evidence(ABC):
    """A table, a streamed data set or sites' sums: a score, a test, and any rows that it has."""

    @abstractmethod
    def screened(self, settings: Settings) -> Screened:
        """The usable variables, with all rows, a sample or none, and the knowledge about them."""

    @abstractmethod
    def prepared(self, run: "Learning", settings: Settings) -> Prepared:
        """The score that these settings call for, under the run's limits."""

    @abstractmethod
    def tested(self, run: "Learning") -> tuple[IndependenceTest, tuple[str, ...]]:
        """The test, and notes on its choice."""

    def settled(self, work: Callable[[], Result]) -> Result:
        """The result of work that asks the score or the test."""
        return work()

    def best_class(self, problem: Problem, settings: Settings, progress: Progress) -> Discovery:
        """The class of the best DAG that the method finds, with confidences and reasons."""
        return learn_by_score(problem, settings, progress)

    def as_measured(self, table: Table) -> Table:
        """The learner's rows before anything was taken out of them, which would break a formula."""
        return table

    def exceptions(self, sample: Table, functions: Sequence[Determined]) -> list[Table]:
        """Rows outside the sample that break one of its functions."""
        return []

    def calibration_test(self) -> IndependenceTest | None:
        """What shows whether absent edges are independences, where there are no rows to show it."""
        return None

    def qualified(self, found: Discovery) -> Discovery:
        """The result with what this source has to add or to take back."""
        return found


@dataclass
class GivenEvidence(Evidence):
    """A score, a test or both, without rows. A test knows its own experiments."""

    score: Score | None = None
    test: IndependenceTest | None = None
    targets: Sequence[NodeSet] = ()
    """What each experiment behind the score set."""
    set_aside: Mapping[str, str] = field(default_factory=dict)

    def screened(self, settings: Settings) -> Screened:
        """The knowledge, once it is clear that the method can do with this."""
        for kind, given, needed in (
            ("score", self.score, settings.uses_score),
            ("test", self.test, settings.uses_test),
        ):
            if needed and given is None:
                raise InputError(f"the method {settings.method} needs a {kind}")
        if settings.bootstrap:
            raise InputError("bootstrap needs rows to resample, but a score or a test was given")
        given = self.score or self.test
        assert given is not None
        constraints = settings.known.constraints(given.names, self.set_aside)
        return Screened(None, constraints, dict(self.set_aside), [])

    def prepared(self, run: "Learning", settings: Settings) -> Prepared:
        """The score as it was given."""
        assert self.score is not None
        return Prepared(Problem(self.score, run.limits, self.targets))

    def tested(self, run: "Learning") -> tuple[IndependenceTest, tuple[str, ...]]:
        """The test as it was given."""
        assert self.test is not None
        return self.test, ()

    def calibration_test(self) -> IndependenceTest | None:
        """The same test, if there is one."""
        return self.test


class Learning:
    """One run of the pipeline. The fields are in the order in which the stages fill them."""

    screened: Screened
    table: Table | None
    """The rows that stages may read, which for a streamed data set are a sample."""
    notes: list[str]
    contexts: Sequence[Context] = ()
    apart: Relation = ()
    """For each column, those with which it shares no row."""
    limits: Constraints
    """The knowledge, and what the stages so far have ruled out."""
    functions: Functions | None = None
    adjusted: Adjusted | None = None
    prepared: Prepared | None = None
    targets: Mapping[str, tuple[str, ...]]
    """For a test, the conditions' targets as a score found them."""
    found: Discovery
    dependences: DependencesAmong | None = None
    """What the graph leaves unexplained, if it is among levels that are measured with error."""
    checked: Sequence[Determined] = ()
    """The functions that have been checked against all rows."""
    judge: "Judge | None" = None
    unheeded: Constraints | None = None
    """The limits before responses to experiments added to them, if they did."""

    def __init__(self, evidence: Evidence, settings: Settings, progress: Progress) -> None:
        self.evidence, self.settings, self.progress = evidence, settings, progress

    @property
    def rows(self) -> Table:
        """The table, for a stage that only runs if there is one."""
        assert self.table is not None
        return self.table

    @property
    def given_factors(self) -> Table:
        """The table with any hidden factors taken out of its columns."""
        return self.adjusted.table if self.adjusted else self.rows

    @property
    def bound(self) -> Constraints:
        """The limits with the functions that a search with a score is held to."""
        return self.functions.constraints if self.functions else self.limits
