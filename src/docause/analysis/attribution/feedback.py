"""Mechanisms of a series that are straight lines in whatever they feed back into.

An innovation's weight is a product of slopes over all later steps. Around a loop, slopes that vary
from row to row make that product explode where the rows didn't. So a variable's own past, and any
cause that it acts back on, enter as in a vector autoregression. Its other causes may have curves.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from docause.base.names import split_lag
from docause.graphs.nodesets import node_set, reach
from docause.models.fitting.regressions import FamilyInputs
from docause.models.noise_shapes import NoiseShape
from docause.models.regressions import AdditiveNoise, Predictor
from docause.stats.regression.bases import design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Column, Continuous


def on_loops(families: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """For each variable, those of its parents that it is itself a cause of, at any lag."""
    places = {name: place for place, name in enumerate(families)}
    parents = {n: places.get(n, places.get(split_lag(n)[0])) for o in families.values() for n in o}
    up = [node_set(at for n in own if (at := parents[n]) is not None) for own in families.values()]
    above = {name: 0 if at is None else reach(1 << at, up) for name, at in parents.items()}
    return {
        name: tuple(one for one in own if above[one] >> places[name] & 1)
        for name, own in families.items()
    }


def fit_around_loops(
    child: Continuous, parents: Sequence[Column], straight: Collection[str]
) -> AdditiveNoise:
    """By least squares, with the curves and interactions that its other parents call for."""
    known = FamilyInputs(child, parents)
    values, terms = known.inputs.values, known.linear
    fit = WeightedLeastSquares(design(values, terms), child.values)
    free = [place for place, name in enumerate(known.owners) if name not in straight]
    base = known.inputs.linear(free)
    if more := select_terms(values, base, known.inputs.splines(free), fit.residuals)[len(base) :]:
        fit = WeightedLeastSquares(design(values, terms := terms + more), child.values)
    influence = fit.influence()
    mean = Predictor(tuple(terms), fit.coefficients[None], (influence @ influence.T)[None])
    unit = Predictor((), np.zeros((1, 1)), np.zeros((1, 1, 1)))
    shape = NoiseShape.normal(fit.residuals.std() + 1e-100)
    return AdditiveNoise(**known.fitted_fields(), predictor=mean, shape=shape, log_scale=unit)
