"""Propensity scores (Rosenbaum and Rubin 1983), by logistic regression on selected terms."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from docause.estimation.clusters import is_constant_within
from docause.stats.intervals import Clusters
from docause.stats.regression.bases import BasisTerm, Inputs, Mask, design, taken
from docause.stats.regression.forward_selection import (
    enough_rows,
    row_keys,
    select_glm_terms,
    spread_rows,
)
from docause.stats.regression.glm import fit_glm, predicted
from docause.stats.regression.least_squares import Floats


def propensities(
    inputs: Inputs,
    among: Sequence[int],
    rows: Mask,
    arm: Mask,
    weights: Floats,
    clusters: Clusters | None = None,
) -> Floats:
    """For each of `rows`, its chance of being in the arm."""
    model = propensity_model(inputs, among, rows, arm, weights, clusters)
    return model(taken(inputs.values, rows))


def propensity_model(
    inputs: Inputs,
    among: Sequence[int],
    rows: Mask,
    arm: Mask,
    weights: Floats,
    clusters: Clusters | None = None,
) -> Callable[[Floats], Floats]:
    """The chance of being in the arm at any inputs, by logistic regression on `rows`.

    A step at each end of each side's range is on offer, to find regions that it never visits. The
    terms are chosen on enough rows of each side, which changes the intercept alone. Where whole
    clusters are in the arm, one row of each chooses them.
    """
    values, inside, weights = taken(inputs.values, rows), arm[rows], weights[rows]
    if inside.all() or not inside.any() or not among:
        return lambda new: np.full(len(new), np.average(inside, weights=weights))
    terms, splines, some = inputs.linear(among), inputs.splines(among), []
    choosing = np.ones(len(inside), bool)
    if clusters is not None and is_constant_within(inside, clusters := clusters[rows]):
        order = np.argsort(np.sin(1000 * np.round(row_keys(values), 9)), kind="stable")
        choosing = np.isin(range(len(order)), order[np.unique(clusters[order], True)[1]])
    for side in (inside, ~inside):
        seen = taken(values, side)
        for i in (i for i in among if i < len(inputs.names)):
            splines += [
                BasisTerm("above", i, seen[:, i].max()),
                BasisTerm("below", i, seen[:, i].min()),
            ]
        own, most = np.flatnonzero(side & choosing), enough_rows(len(inside)) // 2
        some.append(own[spread_rows(taken(values, own), weights[own], most)])
    kept = np.concatenate(some)
    terms, (start, _) = select_glm_terms(
        "logistic", taken(values, kept), terms, splines, inside[kept].astype(float), weights[kept]
    )
    start[0] += math.log(inside.sum() / len(some[0]) * len(some[1]) / (~inside).sum())
    shares = inside.astype(float)
    if not len(inputs.names):
        _, firsts, places = np.unique(row_keys(values), return_index=True, return_inverse=True)
        times = np.asarray(np.bincount(places, weights), np.float64)
        values, shares, weights = (
            values[firsts],
            np.bincount(places, shares * weights) / times,
            times,
        )
    fit = fit_glm("logistic", design(values, terms), shares, weights, start=start)
    return lambda new: predicted("logistic", design(new, terms), fit.coefficients)
