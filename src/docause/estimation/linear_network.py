"""The last resort without hidden causes: a linear-Gaussian network, unless the rows refute it."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from docause.estimation.network_inference import by_inference
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import EffectEstimate
from docause.estimation.sample import PooledRows
from docause.estimation.term_rows import beyond_the_rows, extremes
from docause.graphs.nodesets import members, reach, step
from docause.identification.estimand import cut
from docause.identification.expressions import probability
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Continuous

_PLAINLY_BENT = 10.0
"""The fall in deviance, for each added term and one more, that refutes a linear mechanism."""

_PLAINLY_NOT_NORMAL = 20.0
"""The same for Jarque and Bera's statistic and normal noise."""


def estimates(problem: EstimationProblem) -> Iterator[EffectEstimate]:
    """The network's answer, for what neither adjustment nor counting gives."""
    question, sample, arrows = problem.question, problem.sample, problem.member.arrows
    goals = question.goals
    named = goals[0].variables | goals[-1].variables
    above = reach(named, arrows.parents)
    confounded = above & (sample.hidden | step(above, arrows.spouses))
    causes = goals[0].causes & goals[-1].causes
    parents = cut(arrows, into=causes).parents
    above = reach(named, parents)
    unfit = step(above & ~sample.continuous, parents) & sample.continuous
    if problem.modelled or confounded or unfit or goals[0].natural | goals[-1].natural:
        return
    if not above & sample.continuous or question.query.ratio or len(goals) > 2:
        return
    unknown = question.unknown(extremes(question, sample))
    after = reach(goals[0].causes | goals[-1].causes, arrows.children)
    normal = any(part.threshold or part.goal.given & after for part in question.parts)
    faults = chain(
        (beyond_the_rows(part, above, sample) for part in question.parts),
        (_misfit(problem.pool, node, normal=normal) for node in members(above & ~causes)),
    )
    if note := next(filter(None, faults), ""):
        yield unknown.remarked(notes=[note])
        return
    network = problem.pool.network_on(parents, list(members(above)))
    estimate = by_inference(question, network, sample.seed)
    yield estimate.where(~np.isnan(estimate.value), unknown).traced(rows_used=len(sample.table))


def _misfit(pool: PooledRows, node: int, *, normal: bool) -> str:
    """How the rows plainly refute that a node is linear in its causes, or its noise `normal`."""
    sample, parents = pool.sample, pool.member.arrows.parents[node]
    column, causes = sample.columns[node], [sample.columns[up] for up in members(parents)]
    rows = pool.regimes(probability(1 << node, parents))[sample.table.regime_codes]
    rows &= sample.complete(parents | 1 << node)
    if not isinstance(column, Continuous) or not rows.any():
        return ""
    inputs, target = Inputs.of(causes, rows), column.values[rows]
    linear, count = inputs.linear(), len(inputs.names)
    linear += [own._replace(times=state) for own in linear[:count] for state in linear[count:]]
    terms = select_terms(inputs.values, linear, inputs.splines(), target) if count else linear
    before, after = (
        WeightedLeastSquares(design(inputs.values, t), target).residuals for t in (linear, terms)
    )
    needed = _PLAINLY_BENT * (len(terms) - len(linear) + 1) / len(target)
    if after.var() < before.var() * np.exp(-needed):
        return f"the rows show that {column.name} isn't linear in its causes"
    noise = before / (before.std() or 1)
    shape = np.mean(noise**3) ** 2 / 6 + (np.mean(noise**4) - 3) ** 2 / 24
    if normal and len(noise) * shape > _PLAINLY_NOT_NORMAL:
        return f"the rows show that the noise of {column.name} isn't normal"
    return ""
