"""The parametric g-formula (Robins 1986): every mechanism is fitted, and the model is asked.

It is the last resort without hidden causes, since it needs each variable's whole distribution.
"""

from collections.abc import Iterator

import numpy as np

from docause.estimation.network_inference import by_inference
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import EffectEstimate
from docause.estimation.term_rows import beyond_the_rows, extremes
from docause.graphs.nodesets import members, reach, step
from docause.identification.estimand import cut


def estimates(problem: EstimationProblem) -> Iterator[EffectEstimate]:
    """The network's answer, for what neither adjustment nor counting gives."""
    question, sample, arrows = problem.question, problem.sample, problem.member.arrows
    estimands = question.estimands
    named = estimands[0].variables | estimands[-1].variables
    above = reach(named, arrows.parents)
    confounded = above & (sample.hidden | step(above, arrows.spouses))
    causes = estimands[0].causes & estimands[-1].causes
    parents = cut(arrows, into=causes).parents
    above = reach(named, parents)
    if problem.modelled or confounded or estimands[0].natural | estimands[-1].natural:
        return
    if not above & sample.continuous:
        return
    unknown = question.unknown(extremes(question, sample))
    faults = (beyond_the_rows(part, above, sample) for part in question.parts)
    if note := next(filter(None, faults), ""):
        yield unknown.remarked(notes=[note])
        return
    network = problem.pool.network_on(parents, list(members(above)))
    estimate = by_inference(question, network, sample.seed)
    yield estimate.where(~np.isnan(estimate.value), unknown).traced(rows_used=len(sample.table))
