"""Hidden factors in a series: a dynamic factor model (Geweke 1977) with a sparse lagged graph.

A factor's earlier values moved the columns' earlier values, so a graph that is given its present
alone fills with lagged edges. The fit is by stochastic EM (Celeux and Diebolt 1985): the graph
given the factors at every lag, and then a draw of the factors' whole path given the graph.
"""

import math

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.discovery.factors.model import FEWEST_MOVED, FactorModel, count_candidates, fit_factors
from docause.discovery.order_search.search import search_orders
from docause.graphs.nodesets import Relation, members
from docause.stats.moments import gaussian_score
from docause.stats.regression.least_squares import WeightedLeastSquares, gram_inverse, solve_gram

_ROUNDS = 30
_FIRST_PRICE, _CHEAPER = 0.1, 0.85
"""An edge's extra nats for each row, and their fall in a round. Edges that come in too early stand
in for what the path still lacks, and the path then fits itself to them."""
_MOST_PARENTS = 3
"""For each column, within one step. More are rather standing in for further factors."""


def factor_weights(residuals: Floats, most: int) -> Floats | None:
    """[factor, column]: what gives the mean of the factors, if the innovations have any.

    In the levels of a series, a long memory alone would look like one.
    """
    size, rows = residuals.shape
    if not most or size < FEWEST_MOVED:
        return None
    correlations = residuals @ residuals.T / rows
    if np.linalg.eigvalsh(correlations)[0] < 1e-6:  # a function of the others would be a factor
        return None
    count = count_candidates(correlations, rows, most)
    if not count or not (model := fit_factors(correlations, rows, count, most, 0)):
        return None
    if sum(own.bit_count() for own in model.parents) > _MOST_PARENTS * size:
        counts = range(model.count, max(min(most, size // 3), model.count) + 1)
        model = max((_alone(correlations, k) for k in counts), key=lambda own: own.score(rows))
    return model.posterior()[0].T


def factor_paths(
    scores: Floats,
    present: Floats,
    given: Floats,
    places: NDArray[np.int64],
    lags: int,
    seed: int,
) -> tuple[int, Floats]:
    """The graph's number of edges, and a draw as [lag, factor, row], the oldest lag first.

    It starts near the `scores`. They, `present` and `given` are [term, row]. Rows whose `places`
    differ by 1 follow each other.
    """
    values, random = np.concatenate([present, given]), np.random.default_rng(seed)
    values -= values.mean(axis=1, keepdims=True)
    wanted = places - np.arange(lags, -1, -1)[:, None]
    steps = np.unique(wanted)
    windows, path = np.searchsorted(steps, wanted), random.normal(size=(len(steps), len(scores)))
    path[windows[-1]] = scores.T / scores.std(axis=1) + 0.3 * path[windows[-1]]
    gram, count, size = values @ values.T, len(scores), len(present)
    parents: Relation = [0] * len(values)
    for dearer in len(places) * _FIRST_PRICE * _CHEAPER ** np.arange(_ROUNDS):
        terms = path[windows].mT.reshape(-1, len(places))
        across = terms @ values.T
        slopes = gram_inverse(terms @ terms.T) @ across
        rest = gram - across.T @ slopes
        parents = _graph(rest, size, len(places), parents, dearer)
        unmixing = _unmixing(rest, parents[:size], len(places))
        own = WeightedLeastSquares(terms[:-count].T, terms[-count:].T)
        whitening = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(own.residuals.T))))
        memory = whitening @ np.hstack([-own.coefficients.T, np.eye(count)])
        targets = np.vstack([unmixing @ values, np.zeros((count, len(places)))])
        loadings = np.vstack([unmixing @ slopes.T, memory])
        path = _drawn(loadings, targets, windows[0], path.shape, random)
        path = (path - path.mean(axis=0)) / path.std(axis=0)
    return sum(own.bit_count() for own in parents), path[windows].mT


def _graph(rest: Floats, size: int, rows: int, start: Relation, dearer: float) -> Relation:
    """The best parents of the first `size` terms. The others have none."""
    count, scale = len(rest), np.sqrt(rest.diagonal().clip(1e-9))
    matrix = (rest / np.outer(scale, scale)).round(9)[None]
    names, allowed = tuple(map(str, range(count))), [(1 << count) - 1] * size + [0] * (count - size)
    score = gaussian_score(
        names, np.array([rows], float), matrix, [0] * count, math.log(count) + dearer
    )
    return search_orders(score, allowed=allowed, effort=0, samples=0, start=start, jobs=1).parents


def _unmixing(rest: Floats, parents: Relation, rows: int) -> Floats:
    """[column, term]: what gives each column's noise, in standard deviations."""
    unmixing = np.eye(len(parents), len(rest))
    for child, own in enumerate(list(members(one)) for one in parents):
        if own:
            unmixing[child, own] = -solve_gram(rest[np.ix_(own, own)], rest[own, child])
    noise = ((unmixing @ rest) * unmixing).sum(axis=1, keepdims=True) / rows
    return np.asarray(unmixing / np.sqrt(noise.clip(1e-6)))


def _drawn(
    loadings: Floats,
    targets: Floats,
    starts: NDArray[np.intp],
    shape: tuple[int, ...],
    random: np.random.Generator,
) -> Floats:
    """[step, factor], if each row's targets are the loadings times its window of the path, plus
    standard noise. The fit to targets with such noise added is a draw from the posterior."""
    from scipy.linalg import solveh_banded

    width, gram = loadings.shape[1], loadings.T @ loadings
    pulls = loadings.T @ (targets + random.normal(size=targets.shape))
    # Steps before a series' first row have no equation of their own, so each gets a wide prior.
    bands, totals = np.zeros((width, math.prod(shape))), 0.1 * random.normal(size=math.prod(shape))
    bands[0] = 0.01
    for at in range(width):
        bands[: width - at, starts * shape[1] + at] += gram[at:, at, None]
        totals[starts * shape[1] + at] += pulls[at]
    return np.asarray(solveh_banded(bands, totals, lower=True)).reshape(shape)


def _alone(correlations: Floats, count: int) -> FactorModel:
    """So many factors and no edges, by Lawley's (1940) iteration for the maximum likelihood."""
    size, noise = len(correlations), 1 / np.linalg.inv(correlations).diagonal()
    for _ in range(_ROUNDS):
        scales = np.sqrt(noise)
        values, vectors = np.linalg.eigh(correlations / np.outer(scales, scales))
        loadings = scales[:, None] * vectors[:, -count:] * np.sqrt((values[-count:] - 1).clip(1e-6))
        noise = (1 - np.square(loadings).sum(axis=1)).clip(0.005)
    return FactorModel([0] * size, np.eye(size), loadings, noise)
