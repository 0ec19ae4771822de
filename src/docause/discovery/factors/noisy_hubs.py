"""Whether factors only stand in for the true levels of columns that are measured with error.

A star of a noisy column fits just as a factor does. But a chain of such columns takes far fewer
edges than the factors take loadings, and then the columns' effects on each other are real.
"""

import math

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.factors.model import FactorModel, best_dag, edge_cost
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import MOST_COLUMNS, Measurements
from docause.discovery.measurement_error.search import search_with_errors

_MARGIN = 0.6
"""The edges for each column by which errors must fit better. Rounded or counted columns gain up to
half of one beside true factors."""
_FEW_COLUMNS = 24
"""Among more, the search is worth its time only if the factors leave an edge for each column."""
_BROAD = 2 / 3


def count_beyond_errors(model: FactorModel, correlations: Floats, rows: int) -> int:
    """The model's factors or, if errors fit far better, the levels that move most columns."""
    size, edges = len(correlations), sum(map(int.bit_count, model.parents))
    if size > min(MOST_COLUMNS, rows / 3, max(edges, _FEW_COLUMNS)):
        return model.count
    free = Constraints([(1 << size) - 1 & ~(1 << node) for node in range(size)], [0] * size)
    start = best_dag(correlations, rows, model.parents)
    other = search_with_errors(Measurements(correlations, rows, size, math.log(size)), start, free)
    lead = other.score + rows * size / 2 - model.score(rows)
    if lead <= _MARGIN * edge_cost(rows, size) * size:
        return model.count
    return min(int((np.bincount(other.arrows[1]) >= _BROAD * size).sum()), model.count)
