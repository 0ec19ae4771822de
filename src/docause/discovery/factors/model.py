"""A sparse linear DAG with hidden factors, x = Bx + Lf + e, fitted to a correlation matrix.

Factor analysis by EM (Rubin and Thayer 1982), in turn with a search for the DAG given the factors
(structural EM, Friedman 1998). The factors stay only if BIC prefers them to the best DAG alone.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.discovery.order_search.search import search_orders
from docause.graphs.nodesets import Relation, members
from docause.stats.moments import gaussian_score
from docause.stats.regression.least_squares import solve_gram

FEWEST_MOVED = 15
"""The columns that the factors must move in all. Among fewer, a dense graph fits as well."""
FEWEST_EACH = 5
"""The columns that each must move: from five, a factor saves half of the edges among them."""

_MARGIN = 0.5
"""The edges that a factor must save for each column that it moves. A hub that is measured with
noise also fits a little better as a factor, which would hide its real edges."""
_MARGIN_PER_ROW = 0.004
"""Such a hub's lead grows with the rows, so in a short table these nats for each are enough."""
_NEIGHBOURS = 20
"""The columns that a probe may call on to explain its own."""
_LEAST_NOISE = 1e-3
_EM_STEPS = 15


@dataclass(frozen=True)
class FactorModel:
    """The parameters for standardised columns. The factors are independent standard normals."""

    parents: Relation
    unmixing: Floats
    """I - B."""
    loadings: Floats
    """[column, factor]: L."""
    noise: Floats
    """The variances of e."""

    @property
    def count(self) -> int:
        """The number of factors."""
        return int(self.loadings.shape[1])

    def posterior(self) -> tuple[Floats, Floats]:
        """The weights [column, factor] of the factors' mean given a row, and their covariance."""
        scaled = self.loadings / self.noise[:, None]
        covariance = np.linalg.inv(np.eye(self.count) + self.loadings.T @ scaled).astype(float)
        return self.unmixing.T @ scaled @ covariance, covariance

    def precision(self) -> Floats:
        """The inverse covariance of the columns."""
        weights, covariance = self.posterior()
        given = self.unmixing.T @ (self.unmixing / self.noise[:, None])
        return np.asarray(given - weights @ np.linalg.solve(covariance, weights.T))

    def gains(self, rows: int) -> Floats:
        """[column, factor]: about the nats that each loading is worth, if factors may correlate."""
        return np.asarray(rows / 2 * np.log1p(_promax(self.loadings) ** 2 / self.noise[:, None]))

    def fit(self, rows: int) -> float:
        """BIC, but for the price of the loadings."""
        cost, edges = edge_cost(rows, len(self.noise)), sum(map(int.bit_count, self.parents))
        log_det = np.log(self.noise).sum() - np.linalg.slogdet(self.posterior()[1])[1]
        edges += math.comb(self.count, 2)
        return float(-rows / 2 * log_det - cost * edges)

    def score(self, rows: int) -> float:
        """BIC, in which a loading costs as much as an edge, or else what it gains."""
        return self.fit(rows) - float(
            self.gains(rows).clip(max=edge_cost(rows, len(self.noise))).sum()
        )


def edge_cost(rows: int, columns: int) -> float:
    """BIC's price of one parameter, and the prior's of one edge."""
    return math.log(rows) / 2 + math.log(columns)


def count_candidates(correlations: Floats, rows: int, most: int) -> int:
    """The number of leading components that no few columns can stand in for."""
    if not (loadings := _components(correlations, rows, most)).size:
        return 0
    return int(_beats_neighbours(correlations, _varimax(loadings), rows).sum())


def fit_factors(
    correlations: Floats, rows: int, count: int, most: int, fewest: int
) -> FactorModel | None:
    """The best model that `count` components lead to, unless a DAG alone does as well.

    Each factor must move the `fewest` columns directly. Their number is BIC's, with no margin:
    beside other factors, the column that best shows one can nearly stand in for it.
    """
    size, cost = len(correlations), edge_cost(rows, len(correlations))

    def score(model: FactorModel) -> float:
        return model.score(rows)

    model = first = _with_dag(
        _plain(_components(correlations, rows, count)), correlations, rows, fewest
    )
    if not first.count or _lead(first, correlations, rows, first.parents, 0)[0] <= 0:
        return None  # most graphs that only look like factors end here
    other = model
    while other.count > max(model.count - 2, 1) and score(other) > score(model) - cost * size / 2:
        # A quick search is noisy, so this looks two ahead.
        other = _narrower(other, correlations, rows, fewest)
        model = max(model, other, key=score)
    while 0 < first.count <= model.count < most:
        other = _wider(model, correlations, rows, fewest)
        if other.count <= model.count or score(other) <= score(model):
            break
        model = other
    model = _without_subtrees(model, correlations, rows, fewest)
    if (moved := int((model.gains(rows) > cost).any(axis=1).sum())) < FEWEST_MOVED:
        return None
    parents = model.parents
    for effort in (0, 1):
        lead, parents = _lead(model, correlations, rows, parents, effort)
        lead -= min(_MARGIN * cost, _MARGIN_PER_ROW * rows) * moved
        if not 0 < lead < cost * size:  # a longer search won't save an edge for every column
            break
    return model if lead > 0 else None


def _lead(
    model: FactorModel, correlations: Floats, rows: int, start: Relation, effort: int
) -> tuple[float, Relation]:
    """The model's BIC less that of the best DAG without factors, and that DAG."""
    parents = best_dag(correlations, rows, start, effort)
    alone = FactorModel(parents, np.eye(len(parents)), model.loadings[:, :0], model.noise)
    return model.score(rows) - _refitted(alone, correlations, 1).score(rows), parents


def refit_factors(correlations: Floats, parents: Relation, totals: Floats) -> FactorModel:
    """The model with this DAG, in the rotation whose total effects are nearest to these."""
    model = _refitted(replace(_plain(totals), parents=parents), correlations, 2 * _EM_STEPS)
    left, _, right = np.linalg.svd(_totals(model).T @ totals)
    return replace(model, loadings=model.loadings @ left @ right)


def _components(correlations: Floats, rows: int, most: int) -> Floats:
    """The loadings of the leading principal components, as far as they stand out from noise."""
    size = len(correlations)
    basis = np.random.default_rng(0).normal(size=(size, min(most + 3, size)))
    for _ in range(3):
        basis = np.linalg.qr(correlations @ (correlations @ basis))[0]
    values, vectors = np.linalg.eigh(basis.T @ correlations @ basis)
    above_noise = values > (1 + math.sqrt(size / rows)) ** 2  # the edge of Marchenko and Pastur
    return np.asarray(basis @ vectors * np.sqrt(abs(values)))[:, above_noise][:, ::-1][:, :most]


def _wider(model: FactorModel, correlations: Floats, rows: int, fewest: int) -> FactorModel:
    """With the leading component of what the factors leave: strong ones can hide a weak one."""
    rest, across = _given_factors(model, correlations)
    scale = np.sqrt(rest.diagonal().clip(_LEAST_NOISE))
    more = _components(rest / np.outer(scale, scale), rows, 1) * scale[:, None]
    return (
        _with_dag(_plain(np.hstack([across, more])), correlations, rows, fewest)
        if more.size
        else model
    )


def _narrower(model: FactorModel, correlations: Floats, rows: int, fewest: int) -> FactorModel:
    """Without the weakest direction, which may only stand in for edges."""
    turn = np.linalg.svd(model.loadings / np.sqrt(model.noise)[:, None], full_matrices=False)[2]
    narrow = replace(model, loadings=model.loadings @ turn[:-1].T)
    return _with_dag(narrow, correlations, rows, fewest)


def _without_subtrees(
    model: FactorModel, correlations: Floats, rows: int, fewest: int
) -> FactorModel:
    """Without all the narrow factors, unless they pay: a column with its effects looks like one.

    Only their own loadings are priced, since the price of the others' varies with the rotation.
    """
    size, cost = len(correlations), edge_cost(rows, len(correlations))
    moved = (model.gains(rows) > cost).sum(axis=0)
    if not 0 < (narrow := moved < max(FEWEST_MOVED, moved.max(initial=0) / 4)).sum() < model.count:
        return model
    rest = _with_dag(_plain(_totals(model)[:, ~narrow]), correlations, rows, fewest)
    price = (1 + _MARGIN) * cost * moved[narrow].sum() + size / 2 * narrow.sum()
    return model if model.fit(rows) - price > rest.fit(rows) else rest


def _totals(model: FactorModel) -> Floats:
    """[column, factor]: the effects along all paths."""
    return np.asarray(np.linalg.solve(model.unmixing, model.loadings))


def _plain(loadings: Floats) -> FactorModel:
    noise = (1 - (loadings**2).sum(axis=1)).clip(0.1)
    return FactorModel([0] * len(noise), np.eye(len(noise)), loadings, noise)


def _with_dag(model: FactorModel, correlations: Floats, rows: int, fewest: int) -> FactorModel:
    """Structural EM from this model. A factor that comes to move too few columns is dropped."""
    size, model = len(correlations), _refitted(model, correlations)
    for _ in range(1 if any(model.parents) else 2):
        parents = best_dag(_given_factors(model, correlations)[0], rows, model.parents)
        model = _refitted(replace(model, parents=parents), correlations)
    model = replace(model, loadings=_varimax(model.loadings))
    moved = (model.gains(rows) > edge_cost(rows, size)).sum(axis=0)
    if (moved < fewest).any():
        return _narrower(model, correlations, rows, fewest)
    if (broad := moved >= FEWEST_EACH).all():
        return model
    return _with_dag(replace(model, loadings=model.loadings[:, broad]), correlations, rows, fewest)


def _beats_neighbours(correlations: Floats, loadings: Floats, rows: int) -> NDArray[np.bool_]:
    """For each component, whether BIC prefers it as a predictor of most of its strongest columns.

    In a DAG a column depends on nothing beyond its Markov blanket, which holds any measured hub.
    Each probe regresses one column on the others by forward selection: once alone, and once after
    the components, which are made without that column.
    """
    size, count = loadings.shape
    probes = np.argsort(-abs(loadings).round(9), axis=0, kind="stable")[:FEWEST_EACH].T.ravel()
    each = np.arange(len(probes))
    weights = np.repeat(_promax(loadings).T[None], len(probes), axis=0)
    weights[each, :, probes] = 0
    across = (weights.reshape(-1, size) @ correlations).reshape(weights.shape)
    among = across @ weights.swapaxes(1, 2) + 1e-9 * np.eye(count)
    given = np.linalg.inv(np.linalg.cholesky(among)) @ across
    both = _selected(correlations, np.tile(probes, 2), np.vstack([given, 0 * given]), rows)
    inverse, moments = np.linalg.inv(among), across[each, :, probes]
    slopes = (inverse @ moments[..., None])[..., 0]
    left = (1 - (slopes * moments).sum(axis=1, keepdims=True)).clip(_LEAST_NOISE)
    gains = rows / 2 * np.log1p(slopes**2 / inverse.diagonal(0, 1, 2) / left)
    paid = gains.clip(max=edge_cost(rows, size)).sum(axis=1)
    lead = both[: len(probes)] - paid - both[len(probes) :]
    return np.asarray(np.median(lead.reshape(count, -1), axis=1) > 0)


def _selected(correlations: Floats, targets: NDArray[np.intp], given: Floats, rows: int) -> Floats:
    """Each target's BIC after forward selection. `given` holds, as [target, term, column], the
    columns' correlations with orthonormal terms that are there from the start and cost nothing."""
    each, start, size = np.arange(len(targets)), given.shape[1], len(correlations)
    steps = np.concatenate([given, np.zeros((len(targets), _NEIGHBOURS, size))], axis=1)
    left, cost, taken = 1 - (given**2).sum(axis=1), edge_cost(rows, size), np.zeros(len(targets))
    shared = correlations[targets] - (given[each, :, targets][:, None] @ given)[:, 0]
    for place in range(start, start + _NEIGHBOURS):
        explained = shared**2 / left.clip(_LEAST_NOISE)
        explained[each, targets] = 0
        best = explained.argmax(axis=1)
        pays = rows / 2 * explained[each, best] > cost * left[each, targets].clip(_LEAST_NOISE)
        if not pays.any():
            break
        step = correlations[best] - (steps[each, :place, best][:, None] @ steps[:, :place])[:, 0]
        step *= (pays / np.sqrt(left[each, best].clip(_LEAST_NOISE)))[:, None]
        steps[:, place], taken = step, taken + pays
        left, shared = left - step**2, shared - step * step[each, targets, None]
    return np.asarray(-rows / 2 * np.log(left[each, targets].clip(_LEAST_NOISE)) - cost * taken)


def _given_factors(model: FactorModel, correlations: Floats) -> tuple[Floats, Floats]:
    """The E step: the columns' covariance given the factors, and with them once standardised."""
    weights, covariance = model.posterior()
    across = correlations @ weights
    across = across @ np.linalg.inv(np.linalg.cholesky(weights.T @ across + covariance)).T
    return correlations - across @ across.T, across


def _refitted(model: FactorModel, correlations: Floats, steps: int = _EM_STEPS) -> FactorModel:
    """EM for the model's own DAG. Families of one size are solved together."""
    sizes = np.array([own.bit_count() for own in model.parents])
    groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes[sizes > 0])]
    families = [
        (own, np.array([list(members(model.parents[int(n)])) for n in own])) for own in groups
    ]
    for _ in range(steps):
        rest, across = _given_factors(model, correlations)
        unmixing, noise = np.eye(len(sizes)), rest.diagonal().copy()
        for children, parents in families:
            moments = rest[children[:, None], parents]
            slopes = solve_gram(rest[parents[:, :, None], parents[:, None]], moments, 1e-9)
            unmixing[children[:, None], parents] = -slopes
            noise[children] -= (slopes * moments).sum(axis=1)
        model = FactorModel(model.parents, unmixing, unmixing @ across, noise.clip(_LEAST_NOISE))
    return model


def best_dag(covariance: Floats, rows: int, start: Relation, effort: int = 0) -> Relation:
    """By the Gaussian score, at this module's price for an edge."""
    size, scale = len(covariance), np.sqrt(covariance.diagonal().clip(_LEAST_NOISE))
    names, matrix = tuple(map(str, range(size))), (covariance / np.outer(scale, scale)).round(9)
    score = gaussian_score(names, np.array([rows], float), matrix[None], [0] * size, math.log(size))
    return search_orders(score, effort=effort, samples=0, start=start, jobs=1).parents


def _promax(loadings: Floats) -> Floats:
    """From varimax, the loadings on correlated factors' own parts (Hendrickson and White 1964)."""
    turn = np.linalg.lstsq(loadings, loadings**3)[0]
    return np.asarray(loadings @ (turn / np.linalg.norm(turn, axis=0).clip(1e-300)))


def _varimax(loadings: Floats) -> Floats:
    """The rotation in which each factor moves as few columns as it can (Kaiser 1958)."""
    turned, before = loadings, 0.0
    for _ in range(50):
        squares = turned * turned
        left, sizes, right = np.linalg.svd(loadings.T @ (turned * (squares - squares.mean(axis=0))))
        turned = loadings @ left @ right
        if sizes.sum() < before * (1 + 1e-3):
            break
        before = sizes.sum()
    return turned
