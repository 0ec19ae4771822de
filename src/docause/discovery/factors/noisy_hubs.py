"""Whether factors only stand in for the true levels of columns that are measured with error.

A star of a noisy column fits just as a factor does. But a chain of such columns takes far fewer
edges than the factors take loadings, and then the columns' effects on each other are real. The
factors that remain are fitted beside those errors.
"""

import math
from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.factors.model import FactorModel, best_dag, edge_cost
from docause.discovery.knowledge.order import joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import (
    MOST_COLUMNS,
    ErrorModel,
    Measurements,
    started,
)
from docause.discovery.measurement_error.search import search_with_errors
from docause.graphs.nodesets import Relation, reverse

_MARGIN = 0.6
"""The edges for each column by which errors must fit better. Rounded or counted columns gain up to
half of one beside true factors."""
_FEW_COLUMNS = 24
"""Among more, the search is worth its time only if the factors leave an edge for each column."""


def beside_errors(
    model: FactorModel, correlations: Floats, targets: Relation, rows: int, most: int
) -> FactorModel | None:
    """The model itself or, if errors fit far better, the factors that BIC keeps beside them.

    After the model's columns, the correlations have a flag for each soft intervention, which acts
    on its `targets`. A knock-down moves what its target's level moves, but never a factor.
    """
    size, edges = len(model.noise), sum(map(int.bit_count, model.parents))
    if size > max(edges, _FEW_COLUMNS) or len(correlations) > min(MOST_COLUMNS, rows / 3):
        return model
    required = reverse([*[0] * size, *targets])
    allowed = [(1 << size) - 1 & ~(1 << node) | required[node] for node in range(size)]
    limits = Constraints([*allowed, *[0] * len(targets)], required)
    columns = Measurements(correlations, rows, size, math.log(size))
    best = last = _searched_afresh(columns, limits, model.parents)
    margin = _MARGIN * edge_cost(rows, size) * size
    if not targets and best.score + rows * size / 2 - model.score(rows) <= margin:
        return model
    while last.rows.factors < min(most, best.rows.factors + 2):  # a search is noisy
        before, last = last, _with_another_factor(last, limits)
        best = max(best, last, key=lambda own: own.score)
        if last.score < before.score - margin / 2:
            break
    return _as_factors(best) if best.rows.factors else None


def _searched_afresh(rows: Measurements, limits: Constraints, start: Relation) -> ErrorModel:
    """From the best DAG among the measurements, given the leading components for factors."""
    rest = started(rows, limits.required, rows.correlations, None).given_factors()
    dag = best_dag(rest[: rows.noisy, : rows.noisy], rows.count, start)
    return search_with_errors(
        rows, joined([*dag, *limits.required[len(dag) :]], limits.required), limits
    )


def _with_another_factor(model: ErrorModel, limits: Constraints) -> ErrorModel:
    """Steps from the model's own DAG cling to the edges that stood in for the factor. A fresh start
    lets the factor take a real hub's place. So both are tried."""
    rows = replace(model.rows, factors=model.rows.factors + 1)
    fresh = _searched_afresh(rows, limits, [0] * rows.noisy)
    return max(search_with_errors(rows, model.parents, limits), fresh, key=lambda own: own.score)


def _as_factors(model: ErrorModel) -> FactorModel:
    """Errors leave no pair of measurements independent, so the DAG among those is complete."""
    size = model.rows.noisy
    root = np.linalg.cholesky((model.levels + np.diag(model.errors))[:size, :size])
    unmixing = np.linalg.inv(root / root.diagonal()).astype(float)
    parents = [(1 << node) - 1 for node in range(size)]
    return FactorModel(parents, unmixing, unmixing @ model.loadings[:size], root.diagonal() ** 2)
