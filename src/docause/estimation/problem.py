"""What every estimator is given: the estimands, one member of the class, and the rows."""

from dataclasses import dataclass, field
from functools import cached_property

from docause.estimation.pooled_rows import PooledRows
from docause.estimation.question import EffectEstimate, Question
from docause.estimation.sample import Sample
from docause.identification.id_algorithm import Source
from docause.identification.ida import Member
from docause.identification.identify import usable


@dataclass(eq=False)
class EstimationProblem:
    """A question in one member."""

    question: Question
    sample: Sample
    member: Member
    decides: bool
    """Whether the member identifies the question for its whole class."""
    share: float = 1.0
    """Its part of the effort that the draws for one answer may take."""
    modelled: bool = False
    """Whether regression has spoken. No structural model may overrule its lack of overlap."""
    best: EffectEstimate | None = field(default=None, init=False)
    """What the estimators so far have found. Later ones need work only on its open rows."""

    @cached_property
    def pool(self) -> PooledRows:
        """The rows that speak of each probability."""
        return PooledRows(self.sample, self.member)

    @cached_property
    def sources(self) -> list[Source]:
        """Observation, and the experiments that the member describes."""
        return usable(self.member, self.sample.sources)

    @cached_property
    def counted_sources(self) -> list[Source]:
        """The same, with the continuous columns taken to be unmeasured."""
        continuous = self.sample.continuous
        return [Source(source.setting, source.unmeasured | continuous) for source in self.sources]
