"""The search for the DAG of an `ErrorModel`. Edges come by score tests and go by Wald tests."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.knowledge.order import joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import (
    ErrorModel,
    Measurements,
    fitted,
    started,
    sweep,
)
from docause.discovery.measurement_error.reversals import reversal_gains, turned
from docause.discovery.order_search.search import Searched, search_orders
from docause.graphs.nodesets import Relation, reach
from docause.stats.moments import gaussian_score
from docause.stats.protocols import Score

_ROUNDS = 12
_KEPT, _CORRECTED = 5, 0.85
_RESTARTS, _RESTARTED_COLUMNS = (2, 7), 500
"""The fewest and the most, and restarts times columns."""


def search_with_errors(rows: Measurements, start: Relation, limits: Constraints) -> ErrorModel:
    """The best model that steps from a DAG lead to."""
    return _climbed(started(rows, start, rows.correlations, None), limits)


def restarted(model: ErrorModel, limits: Constraints) -> list[ErrorModel]:
    """The best few of the model and others, from searches that start at the correlations corrected
    for attenuation (Spearman 1904).

    Steps and EM both cling to a proxy that has taken its regulator's place. So each start counts as
    error a random share of the noise of the columns without effects, where the rows can't tell. The
    corrected matrix is noisy, so most of the errors are taken out and its rows count for little.
    """
    rows, models, generator = model.rows, [model], np.random.default_rng(0)
    for seed in range(np.clip(_RESTARTED_COLUMNS // len(rows.correlations), *_RESTARTS)):
        best = max(models, key=lambda own: own.score)
        shares = generator.random(rows.noisy) * ~np.isin(np.arange(rows.noisy), best.arrows[1])
        errors = best.errors
        errors[: rows.noisy] += shares * np.exp(best.values[: rows.noisy])
        values, axes = np.linalg.eigh(rows.correlations - _CORRECTED * np.diag(errors))
        levels = axes * values.clip(0.02) @ axes.T
        dag = _search(limits)(_score(rows, levels, 1 - _CORRECTED), seed=seed).parents
        models.append(_climbed(started(rows, dag, levels, errors[: rows.noisy]), limits))

    def merit(own: ErrorModel) -> float:
        """A cause has one parameter more. Charged in the climb, that would bar many good steps."""
        return round(own.score - math.log(rows.count) / 2 * own.causes, 4)

    distinct = {tuple(own.parents): own for own in sorted(models, key=merit)}
    ranked = sorted(distinct.values(), key=merit, reverse=True)[:_KEPT]
    return [own for own in ranked if merit(own) > merit(ranked[0]) - rows.noisy]


def _climbed(model: ErrorModel, limits: Constraints) -> ErrorModel:
    for _ in range(_ROUNDS):
        before = model.score
        for propose in (_stepwise, _reordered, _reversed):
            model = next((own for own in propose(model, limits) if own.score > model.score), model)
        if model.score < before + model.rows.noisy / 50:
            break
    return model


def _stepwise(model: ErrorModel, limits: Constraints) -> Iterator[ErrorModel]:
    """Stepwise selection in the likelihood's quadratic approximation: first with many steps and
    then, for where that doesn't hold so far, with ever fewer."""
    size, fixed, dag = len(model.rows.correlations), 2 * model.rows.noisy, model.parents
    free = [limits.allowed[node] & ~own for node, own in enumerate(dag)]
    promise = model.promise() * [[own >> node & 1 for node in range(size)] for own in free]
    best = np.argsort(-promise.round(6), axis=None, kind="stable")[: 3 * size]
    arrows = np.c_[model.arrows, np.array(np.divmod(best[promise.flat[best] > 0], size))]
    gradient, information = model.quadratic(arrows)
    values = np.r_[model.values, np.zeros(len(gradient) - len(model.values))]
    swept, moments = sweep(information, gradient + information @ values, len(model.values))
    inside, tried = np.arange(len(values)) < len(model.values), np.arange(len(values)) < fixed
    tried[fixed:] = [limits.required[child] >> parent & 1 for child, parent in arrows.T.tolist()]
    path, diagonal = [], swept.diagonal().copy()
    updates, pivots = np.zeros((0, len(values))), np.zeros(0)
    while True:
        worth = moments**2 / abs(diagonal).clip(1e-9) / 2 - model.rows.cost
        worth = np.where(tried, 0, np.where(inside, -worth, worth))
        if worth[place := int(worth.round(6).argmax())] <= 1e-6:
            break
        tried[place], (child, parent) = True, arrows[:, place - fixed].tolist()
        if (
            not inside[place]
            and reach(1 << parent, joined(dag, limits.order) if limits.order else dag) >> child & 1
        ):
            continue
        dag[child] ^= 1 << parent
        # Sweeping a place in or out is an update of rank one, and only one row is needed next.
        row = swept[place] - updates[:, place] / pivots @ updates
        pivot, row[place] = row[place], row[place] + (1 if inside[place] else -1)
        moments, diagonal = moments - row * moments[place] / pivot, diagonal - row * row / pivot
        updates, pivots = np.vstack([updates, row]), np.append(pivots, pivot)
        inside[place] ^= True
        path.append((inside.copy(), moments))
    while path:
        kept, values = path[-1]
        values[:fixed] = model.values[:fixed]
        yield fitted(ErrorModel(model.rows, arrows[:, kept[fixed:]], values[kept]))
        del path[len(path) // 3 :]


def _reordered(model: ErrorModel, limits: Constraints) -> Iterator[ErrorModel]:
    """A step of structural EM (Friedman 1998), which can turn edges round."""
    score = _score(model.rows, model.expected(), 1.0)
    if (
        dag := list(_search(limits)(score, effort=0, start=model.parents).parents)
    ) != model.parents:
        yield started(model.rows, dag, model.expected(), model.errors[: model.rows.noisy])


def _reversed(model: ErrorModel, limits: Constraints) -> Iterator[ErrorModel]:
    """With the edges turned that gain by it. EM alone is held by its own E step."""
    gains, dag, touched = reversal_gains(model), model.parents, 0
    for edge in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 1)]:
        child, parent = model.arrows[:, edge].tolist()
        if not touched & (ends := 1 << child | 1 << parent):
            dag, touched = turned(dag, parent, child, limits), touched | ends
    if dag != model.parents:
        yield started(model.rows, dag, model.expected(), model.errors[: model.rows.noisy])


def _score(rows: Measurements, covariance: Floats, worth: float) -> Score:
    size, scale = len(covariance), np.sqrt(covariance.diagonal())
    names, matrix = tuple(map(str, range(size))), (covariance / np.outer(scale, scale)).round(9)
    counts = np.array([worth * rows.count])
    return gaussian_score(names, counts, matrix[None], [0] * size, rows.penalty)


def _search(limits: Constraints) -> Callable[..., Searched]:
    return partial(
        search_orders,
        allowed=limits.allowed,
        required=limits.required,
        order=limits.order,
        samples=0,
        jobs=1,
    )
