"""What a fitted mechanism's own rows say of it: whether its noise is independent of its parents.

This is Neyman's (1937) smooth test of the noise's ranks, within each group of a parent's values.
"""

import math
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.sample import Sample
from docause.models.mechanisms import CategoricalMechanism, Mechanism, NumericMechanism, values_of

_GROUPS, _DEGREES = 5, 4
_LEVEL = 0.01


class NoiseCheck(NamedTuple):
    """Of one mechanism."""

    design_effect: float = 1.0
    """By how much clusters raise the variance of its slopes."""
    parent: str = ""
    """One with which the noise's distribution changes, if the rows show any."""
    error: float = 0.0
    """About how far that puts a unit's counterfactual off."""


def checked(own: Mechanism, sample: Sample, changed: Container[str]) -> NoiseCheck:
    """Against the parents that are `changed`. A category's noise is never recovered."""
    from scipy.special import chdtrc

    table = sample.table
    rows = sample.complete(sample.graph.node_set([own.variable, *own.parents]))
    rows &= ~table.rows_where_cut(own.variable)
    values = values_of(table[name].take(rows) for name in (own.variable, *own.parents))
    if not own.parents or rows.sum() < 2:
        return NoiseCheck()
    if isinstance(own, CategoricalMechanism):
        left = values[own.variable] - np.arange(len(own.states)) @ own.chances(values)
    else:
        assert isinstance(own, NumericMechanism)
        left = own.noise(values, np.random.default_rng(sample.seed)).clip(-8, 8)
    effect = 1.0
    if (clusters := sample.clusters_in(rows)) is not None:
        scores = (left * (values[name] - values[name].mean()) for name in own.parents)
        effect = max(1, *(_square(np.bincount(clusters, s)) / (_square(s) or 1) for s in scores))
    tested = [name for name in own.parents if name in changed]
    if not isinstance(own, NumericMechanism) or not tested:
        return NoiseCheck(effect)
    degrees, found = np.arange(1, _DEGREES + 1), []
    basis = np.polynomial.legendre.legvander(2 * _ranks(left) - 1, _DEGREES).T[1:]
    basis = basis * np.sqrt(2 * degrees + 1)[:, None]
    for name in tested:
        coded = sample.graph.index[name] in sample.states
        groups = values[name] if coded else (_ranks(values[name]) * _GROUPS).astype(np.intp)
        sizes = np.bincount(groups)
        squares = np.array([_square(np.bincount(groups, b) / np.sqrt(sizes + 1e-9)) for b in basis])
        freedom = max(int(np.count_nonzero(sizes)) - 1, 1)
        excess = np.maximum(squares / effect - freedom, 0) @ (effect / degrees) / len(left)
        found.append((chdtrc(_DEGREES * freedom, squares.sum() / effect), name, excess))
    chance, name, excess = min(found)
    if chance * len(found) > _LEVEL:
        return NoiseCheck(effect)
    return NoiseCheck(effect, name, math.sqrt(2 * excess * own.moments(values)[1].mean()))


def _ranks(numbers: Floats) -> Floats:
    """From 0 to 1. Equal numbers share theirs."""
    ordered = np.sort(numbers)
    places = ordered.searchsorted(numbers) + ordered.searchsorted(numbers, "right")
    return np.asarray(places / (2 * len(numbers)))


def _square(parts: NDArray[Any]) -> float:
    return float(parts @ parts)
