"""Marginals by likelihood weighting (Fung and Chang 1989), for networks past exact answers."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, LimitError
from docause.models.junction_tree.engine import logarithms
from docause.models.junction_tree.triangulation import Reals
from docause.models.mechanisms import ConditionalTable, Mechanism
from docause.models.model import Assignments, Model, is_single, state_weights
from docause.models.results import Estimate, Unknown
from docause.models.sampling import check_whole, draw, find_lines, heights
from docause.models.unseen import sampling_error
from docause.tables.table import Categorical, Column, Continuous

_CELLS_AT_ONCE = 10_000_000
_FEWEST_EFFECTIVE_ROWS = 50


def weighted_marginals(
    model: Model, evidence: Assignments, rows: int, seed: int
) -> dict[str, dict[str, float]]:
    """Each state's probability, or a continuous variable's mean, with its standard error."""
    check_whole(rows, seed)
    seen = {name: model.replacement(name, v) for name, v in evidence.items() if is_single(v)}
    clamped = Model((model.mechanisms | seen).values())
    sums: dict[str, Reals] = {}
    peak, totals = -math.inf, np.zeros(2)
    at_once = 1 + _CELLS_AT_ONCE // max(len(model.variables), 1)
    for start in range(0, rows, at_once):
        columns = draw(clamped, min(at_once, rows - start), seed + (start << 64))
        logs = np.zeros(min(at_once, rows - start))
        for name in sorted(evidence):
            logs += _log_weights(model.mechanism(name), evidence[name], columns)
        if logs.max() == -math.inf:
            continue
        fade = math.exp(min(peak - logs.max(), 0)) ** np.array([1, 2, 2, 1])
        peak = max(peak, logs.max())
        weights = np.exp(logs - peak)
        totals = totals * fade[:2] + (weights.sum(), weights @ weights)
        for name, made_up in _made_up(model, evidence, columns):
            sums[name] = sums.get(name, 0) * fade[:, None] + _sums(columns[name], weights, made_up)
    effective = totals[0] ** 2 / totals[1] if totals[1] else 0
    if effective < _FEWEST_EFFECTIVE_ROWS:
        raise LimitError(
            f"the evidence is impossible or too rare to sample: {rows:,} draws are worth "
            f"{effective:.0f} rows, and {_FEWEST_EFFECTIVE_ROWS} are needed; raise n"
        )
    fitted = [own.counts.sum() for own in model.mechanisms.values() if own.counts is not None]
    allowed = sampling_error(max(fitted, default=0))
    return {
        name: _estimates(model.mechanisms[name], sums[name], totals, allowed, name in seen)
        for name in model.variables
    }


def _log_weights(own: Mechanism, value: object, columns: dict[str, Column]) -> Reals:
    column = columns[own.variable]
    lines = find_lines(own, columns, np.empty(len(column), np.int64))
    if isinstance(own, ConditionalTable):
        assert isinstance(column, Categorical)
        if is_single(value):
            return logarithms(own.normalised[..., own.index(value)]).ravel()[lines]
        return logarithms(state_weights(own, value))[column.codes]
    assert isinstance(column, Continuous)
    if not is_single(value) or not own.variances.all():
        raise InputError(f"evidence on {own.variable!r} must be a number that has a density")
    variances = own.variances.ravel()[lines]
    return -0.5 * (
        (column.values - heights(own, columns, lines)) ** 2 / variances + np.log(variances)
    )


def _made_up(
    model: Model, evidence: Assignments, columns: dict[str, Column]
) -> Iterator[tuple[str, NDArray[np.bool_] | bool]]:
    """For each variable, the rows in which it or the evidence depends on a filler."""
    masks: dict[str, NDArray[np.bool_] | bool] = {}
    for node in model.graph.order:
        own = model.mechanisms[model.graph.nodes[node]]
        mask: NDArray[np.bool_] | bool = reduce(
            or_, (masks[parent] for parent in own.parents), False
        )
        if own.counts is not None and own.unseen.any():
            lines = find_lines(own, columns, np.empty(len(columns[own.variable]), np.int64))
            mask = mask | own.unseen.ravel()[lines]
        masks[own.variable] = mask
    shared = reduce(or_, (masks[name] for name in evidence), False)
    return ((name, mask | shared) for name, mask in masks.items())


def _sums(column: Column, weights: Reals, made_up: NDArray[np.bool_] | bool) -> Reals:
    """For each state's indicator x, or the value: sums of w x, w² x, w² x², and made-up w x."""
    if isinstance(column, Categorical):
        once, twice, filled = (
            np.bincount(column.codes, part, len(column.states))
            for part in (weights, weights**2, weights * made_up)
        )
        return np.array([once, twice, twice, filled])
    weighed = weights * column.values
    return np.array(
        [[weighed.sum(), weighed @ weights, weighed @ weighed, (weights * made_up).sum()]]
    ).T


def _estimates(
    own: Mechanism, sums: Reals, totals: Reals, allowed: float, seen: bool
) -> dict[str, float]:
    means, filled = sums[0] / totals[0], sums[3] / totals[0]
    variances = np.maximum(sums[2] - 2 * means * sums[1] + means**2 * totals[1], 0) / totals[0] ** 2
    unknown = filled.sum() > allowed and not seen
    if not isinstance(own, ConditionalTable):
        return {"mean": Unknown() if unknown else Estimate(means[0], math.sqrt(variances[0]))}
    # A state that no draw hit is not known to be impossible: its error is one effective row.
    errors = np.sqrt(variances + (totals[1] / totals[0] ** 2) ** 2) * (not seen)
    return {
        state: Unknown(low, low + filled.sum()) if unknown else Estimate(mean, error)
        for state, mean, error, low in zip(own.states, means, errors, means - filled, strict=True)
    }
