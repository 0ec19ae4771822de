"""Intervals on clustered rows for estimators that have no influence values.

The delete-a-group jackknife (Kott 2001) estimates again without each group of clusters.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from docause.base.errors import InputError
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import EffectEstimate
from docause.estimation.sample import Sample
from docause.estimation.term_rows import ONE_CLUSTER
from docause.stats.intervals import critical_value

Estimates = Callable[[EstimationProblem], Iterator[EffectEstimate]]

_GROUPS = 20
"""With so many, Student's t is within 7% of the normal."""


def jackknifed(estimates: Estimates, problem: EstimationProblem) -> Iterator[EffectEstimate]:
    """The same estimates, each interval widened as far as the clusters differ."""
    if (clusters := problem.sample.clusters) is None:
        yield from estimates(problem)
        return
    count = min(int(clusters.max()) + 1, _GROUPS)
    others = [_without(estimates, problem, clusters % count == group) for group in range(count)]
    for estimate in estimates(problem):
        unknown = problem.question.unknown()
        numbers = np.array([next(other, unknown).numbers for other in others])
        with np.errstate(invalid="ignore"):  # bounds may be infinite
            errors = np.nan_to_num(numbers[:, 1:3].std(axis=0), nan=np.inf) * np.sqrt(count - 1)
        down, up = critical_value(problem.question.confidence, count - 1) * errors
        floor = np.minimum(estimate.floor, estimate.low - down)
        ceiling = np.maximum(estimate.ceiling, estimate.high + up)
        widened = replace(estimate, floor=floor, ceiling=ceiling)
        if (frail := np.isnan(numbers[:, 0]).any(axis=0) & ~np.isnan(estimate.value)).any():
            widened = widened.where(~frail, unknown).because("few rows")
            widened = widened.remarked(notes=[ONE_CLUSTER])
        yield widened.clipped(*problem.question.limits()).traced(standard_errors=errors[0])


def _without(
    estimates: Estimates, problem: EstimationProblem, rows: np.typing.NDArray[np.bool_]
) -> Iterator[EffectEstimate]:
    """It ends early if the other rows alone can't answer."""
    whole = problem.sample
    table = replace(whole.table.take(~rows), units=None, times=None)
    try:
        sample = Sample(whole.graph, table, (), whole.settings, whole.seed)
        if sample.hidden == whole.hidden:
            yield from estimates(replace(problem, sample=sample, share=0.0))
    except InputError:
        return
