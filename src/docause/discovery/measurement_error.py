"""A linear DAG among true levels, of which each column is a noisy measurement (errors in variables;
Silva, Scheines, Glymour and Spirtes 2006, Zhang et al. 2018).

Given a noisy measurement of a regulator, its targets still depend on each other and on its causes,
so a plain score joins them. Here the covariance is A W A' + D, where A = (I - B)^-1 and D holds the
errors' variances. It is fitted by Fisher scoring. Edges come by score tests and go by Wald tests.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.decisive import member_of
from docause.discovery.confidence.residual_dependence import Dependences
from docause.discovery.knowledge.order import closure, honours, joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem, summarised
from docause.discovery.order_search.search import Searched, search_orders
from docause.discovery.result import Discovery
from docause.graphs.nodesets import Relation, members, node_set, reach, reverse
from docause.stats.copula import normal_scores
from docause.stats.curves import standardised
from docause.stats.moments import gaussian_score
from docause.stats.protocols import Score
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import gram_inverse
from docause.tables.table import Categorical, Continuous, Table

DependencesAmong = Callable[[Sequence[int]], Dependences]
Arrows = NDArray[np.intp]
"""[end, edge]: the children, then the parents."""

MOST_COLUMNS = 500
"""Memory grows with the square of the columns, and time with their cube."""

_TYPICAL = math.log(0.3)
"""The prior's median for both variances of a standardised column, whose logs have a spread of 1.
The rows can't tell the two apart in a column without effects."""
_ROUNDS = 12
_RESTARTS, _CORRECTED = 3, 0.85
_SCORING_STEPS = 12


@dataclass(frozen=True)
class Measurements:
    """Standardised columns. The first are measured with error; the rest have no causes."""

    correlations: Floats
    count: int
    noisy: int
    penalty: float

    @property
    def cost(self) -> float:
        """BIC's price of an edge, and the prior's."""
        return math.log(self.count) / 2 + self.penalty


@dataclass(frozen=True)
class ErrorModel:
    """`values` holds the log variances of the noises, those of the errors, and the slopes."""

    rows: Measurements
    arrows: Arrows
    values: Floats

    @property
    def parents(self) -> list[int]:
        """The DAG."""
        children, parents = self.arrows
        size = len(self.rows.correlations)
        return [node_set(parents[children == node].tolist()) for node in range(size)]

    @property
    def errors(self) -> Floats:
        """Each column's share of variance that is error."""
        size, noisy = len(self.rows.correlations), self.rows.noisy
        return np.append(np.exp(self.values[noisy : 2 * noisy]), np.zeros(size - noisy))

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """A, `levels`, and the columns' precision."""
        noisy, noise = self.rows.noisy, self.rows.correlations.copy()
        noise[:noisy] = noise[:, :noisy] = 0
        noise[range(noisy), range(noisy)] = np.exp(self.values[:noisy])
        unmixing = np.eye(len(noise))
        unmixing[*self.arrows] = -self.values[2 * noisy :]
        mixing = np.linalg.inv(unmixing).astype(float)
        levels = mixing @ noise @ mixing.T
        return mixing, levels, np.linalg.inv(levels + np.diag(self.errors))

    @property
    def levels(self) -> Floats:
        """The true levels' covariance."""
        return self._parts[1]

    @cached_property
    def score(self) -> float:
        """BIC with the variances' prior."""
        rows, precision = self.rows, self._parts[2]
        fit = np.linalg.slogdet(precision)[1] - np.vdot(precision, rows.correlations)
        prior = ((self.values[: 2 * rows.noisy] - _TYPICAL) ** 2).sum()
        return float((rows.count * fit - prior) / 2 - rows.cost * self.arrows.shape[1])

    def expected(self) -> Floats:
        """The E step: the true levels' covariance, given the columns."""
        _, levels, precision = self._parts
        weights = levels @ precision
        return np.asarray(weights @ self.rows.correlations @ weights.T + levels - weights @ levels)

    @cached_property
    def _products(self) -> tuple[Floats, Floats]:
        """Each derivative of the covariance is uv' + vu', for two columns of [A, levels, I]. These
        are the columns' products through the precision, and through the misfit."""
        mixing, levels, precision = self._parts
        columns = np.hstack([mixing, levels, np.eye(len(mixing))])
        through = precision @ columns
        plain = columns.T @ through
        return plain, through.T @ (self.rows.correlations @ through) - plain

    def quadratic(self, arrows: Arrows) -> tuple[Floats, Floats]:
        """The gradient and Fisher's information, for the variances and these edges' slopes.

        A parent's place less the number of columns stands for a covariance of the two noises.
        """
        size, noisy = len(self.rows.correlations), self.rows.noisy
        own = np.r_[:noisy, 2 * size : 2 * size + noisy]
        u, v = np.r_[own, arrows[0]], np.r_[own, arrows[1] + size]
        scale = np.r_[np.exp(self.values[: 2 * noisy]) / 2, np.ones(arrows.shape[1])]
        plain, misfit = self._products
        from_u, from_v = plain[u], plain[v]
        information = from_u[:, u] * from_v[:, v] + from_u[:, v] * from_v[:, u]
        information *= self.rows.count * np.outer(scale, scale)
        information[np.diag_indices(len(u))] += np.where(np.arange(len(u)) < 2 * noisy, 1, 1e-3)
        gradient = self.rows.count * scale * misfit[u, v]
        gradient[: 2 * noisy] -= self.values[: 2 * noisy] - _TYPICAL
        return gradient, information

    def promise(self) -> Floats:
        """[child, parent]: the nats that an edge would gain if nothing else were refitted."""
        size, (plain, misfit) = len(self.rows.correlations), self._products
        across, own = np.s_[:size, size : 2 * size], plain.diagonal()
        information = np.outer(own[:size], own[size : 2 * size]) + plain[across] ** 2
        return np.asarray(self.rows.count / 2 * misfit[across] ** 2 / information)

    def gains(self) -> Floats:
        """The nats that each edge is worth, by Wald's test."""
        variances = np.linalg.inv(self.quadratic(self.arrows)[1]).diagonal()
        return np.asarray(self.values**2 / variances / 2)[2 * self.rows.noisy :]

    def statistics(self, pairs: Arrows) -> Floats:
        """Chi-squared for each pair: Wald's if it is joined, or else the score test's."""
        count, size = len(self.values), len(self.rows.correlations)
        gradient, information = self.quadratic(np.c_[self.arrows, pairs - [[0], [size]]])
        swept, scores = _swept(information, gradient, count)
        wald = np.zeros((size, size))
        wald[*self.arrows] = 2 * self.gains()
        own = (wald + wald.T)[*pairs]
        absent = scores[count:] ** 2 / swept.diagonal()[count:].clip(1e-9)
        return np.asarray(np.where(own > 0, own, absent))


@one_blas_thread()
def with_measurement_error(
    found: Discovery, problem: Problem, table: Table, contexts: int, penalty: float
) -> tuple[Discovery, DependencesAmong | None]:
    """The class among the true levels, if BIC prefers it when a variance costs as much as an edge,
    and the dependences that it leaves.

    `table` is what the score saw, with so many contexts last. Edges of categories stay as they are.
    """
    known, size = problem.constraints, len(table.columns)
    start = member_of(found.graph, known)
    noisy = [n for n, column in enumerate(table.columns) if isinstance(column, Continuous)]
    flags = [n for n in range(size - contexts, size) if np.max(_codes(table, n)) == 1]
    nodes = noisy + flags
    if len(noisy) < 3 or not len(nodes) <= min(MOST_COLUMNS, len(table) / 3):
        return found, None

    def inner(relation: Relation) -> list[int]:
        return [node_set(i for i, p in enumerate(nodes) if relation[n] >> p & 1) for n in nodes]

    def outer(relation: Relation) -> tuple[int, ...]:
        whole = list(start)
        for node, own in zip(nodes, relation, strict=True):
            whole[node] = start[node] & ~inside | node_set(nodes[place] for place in members(own))
        return tuple(whole)

    inside = node_set(nodes)
    given = {parent for node in noisy for parent in members(start[node] & ~inside)}
    rows = Measurements(_correlations(table, nodes, sorted(given)), len(table), len(noisy), penalty)
    around = closure(joined(outer([0] * len(nodes)), known.order or known.required))
    order = inner(around) if known.order or any(inner(around)[: len(noisy)]) else ()
    limits = Constraints(inner(known.allowed), inner(known.required), order=order)
    model = search_with_errors(rows, inner(start), limits)
    causes = len({parent for parent in model.arrows[1].tolist() if parent < len(noisy)})
    if model.score - rows.cost * causes <= _score_without_errors(rows, inner(start)):
        return found, None
    if model.arrows.shape[1] >= sum(map(int.bit_count, inner(start))):
        return found, None  # errors explain edges away, so something else is amiss
    model, draws = _restarted(model, limits), len(found.plausible)
    dag, plausible = outer(model.parents), tuple(map(outer, _plausible(model, limits, draws)))
    again = summarised(problem, Searched(dag, plausible, final=True))
    errors = dict(zip(nodes, model.errors.tolist(), strict=True))
    before, after = _pairs(start), _pairs(dag)
    gone = "Their measured values depend no more than errors of measurement would make them."
    new = "That is by the measured values; it shows once errors of measurement are allowed for."
    typical = np.median([errors[node] for node in noisy if any(own >> node & 1 for own in dag)])
    note = (
        f"the causes are measured with error (typically {typical:.0%} of their variance), "
        "so the edges are those among their true levels"
    )
    found = amended(
        replace(again, notes=found.notes),
        instead={
            pair_of(table.names, a, b): f"There is no edge between {table.names[a]} and "
            f"{table.names[b]}. {gone}"
            for a, b in before - after
        },
        said={pair_of(table.names, a, b): new for a, b in after - before},
        notes=[note],
    )
    return found, partial(_dependences, model, {node: place for place, node in enumerate(noisy)})


def _dependences(model: ErrorModel, places: dict[int, int], nodes: Sequence[int]) -> Dependences:
    own = np.array([places.get(node, -1) for node in nodes])
    tested, statistics = np.triu(np.outer(own >= 0, own >= 0), 1), np.zeros((len(own), len(own)))
    statistics[tested] = model.statistics(own[np.array(tested.nonzero())])
    return Dependences(statistics, tested.astype(float))


def _pairs(dag: Relation) -> set[tuple[int, int]]:
    return {(min(a, b), max(a, b)) for b, own in enumerate(dag) for a in members(own)}


def _codes(table: Table, node: int) -> Floats:
    column = table.columns[node]
    return (
        column.codes.astype(float)
        if isinstance(column, Categorical)
        else normal_scores(column.values)
    )


def _correlations(table: Table, nodes: list[int], given: list[int]) -> Floats:
    """Of normal scores, less what the `given` categories explain."""
    cells = np.nan_to_num(standardised(np.array([_codes(table, node) for node in nodes])))
    if given:
        terms = np.vstack([column_basis(table.columns[node]) for node in given])
        terms = terms - terms.mean(axis=1, keepdims=True)
        cells -= cells @ terms.T @ gram_inverse(terms @ terms.T) @ terms
    matrix = cells @ cells.T / len(table) + 1e-4 * np.eye(len(nodes))
    return np.asarray(matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))).round(9)


def _score_without_errors(rows: Measurements, dag: Relation) -> float:
    noise = _regressions(rows.correlations, dag[: rows.noisy])[0]
    log_det = np.linalg.slogdet(rows.correlations[rows.noisy :, rows.noisy :])[1]
    fit = np.log(noise).sum() + log_det + len(dag)
    return float(-rows.count / 2 * fit - rows.cost * sum(map(int.bit_count, dag)))


def _plausible(model: ErrorModel, limits: Constraints, draws: int) -> Iterator[Relation]:
    """DAGs near the model's. The E step takes the levels as known, and so overrates every edge:
    each is left out of as many as Wald's test calls for."""
    doubts = 1 / (1 + np.exp((model.gains() - model.rows.cost).clip(max=50)))
    dags, generator = _among_levels(model, limits, draws).plausible, np.random.default_rng(0)
    places = np.array([generator.permutation(len(dags)) for _ in doubts]).reshape(-1, len(dags))
    rivals = list(_rival_hubs(model))
    for own, place in zip(map(list, dags), places.T, strict=True):
        for child, parent in model.arrows.T[place + 0.5 < doubts * len(dags)].tolist():
            own[child] &= ~(1 << parent) | limits.required[child]
            own[parent] &= ~(1 << child) | limits.required[parent]
        for candidates, chances in rivals:
            own = _exchanged(
                own, candidates[0], int(generator.choice(candidates, p=chances)), limits
            )
        yield own


def _rival_hubs(model: ErrorModel) -> Iterator[tuple[list[int], Floats]]:
    """Each cause with its effects that have no other edge, and the chance that each is the cause.

    All of them measure the same level, and fit alike in its place unless an experiment names it.
    What that level leaves of the cause is all error; of the others, only some of it is.
    """
    dag, errors, prior = model.parents, model.errors, NormalDist(_TYPICAL)
    children, shared = reverse(dag), model.levels
    for hub in range(model.rows.noisy):
        leaves = [n for n in members(children[hub]) if dag[n] == 1 << hub and not children[n]]
        if leaves and not dag[hub] >> model.rows.noisy:
            left = [errors[hub], *(1 - shared[hub, leaves] ** 2 / shared[hub, hub]).clip(1e-3)]
            odds = np.array([prior.pdf(x) / prior.cdf(x) for x in np.log(left)]) / left
            yield [hub, *leaves], odds / odds.sum()


def _exchanged(dag: list[int], a: int, b: int, limits: Constraints) -> list[int]:
    """With each of two nodes in the other's place, if the limits allow that."""
    if a == b:
        return dag
    both = 1 << a | 1 << b
    other, changed = list(dag), [n for n, own in enumerate(dag) if 0 != own & both != both]
    for node in changed:
        other[node] ^= both
    other[a], other[b] = other[b], other[a]
    fits = all(
        other[n] == other[n] & limits.allowed[n] | limits.required[n] for n in (a, b, *changed)
    )
    return other if fits and (not limits.order or honours(other, limits.order)) else dag


def search_with_errors(rows: Measurements, start: Relation, limits: Constraints) -> ErrorModel:
    """The best model that steps from a DAG lead to."""
    return _climbed(_started(rows, start, rows.correlations, None), limits)


def _restarted(model: ErrorModel, limits: Constraints) -> ErrorModel:
    """The best of searches from the correlations corrected for attenuation (Spearman 1904).

    Steps and EM both cling to a proxy that has taken its regulator's place. The corrected matrix is
    noisy, so most of the errors are taken out and its rows count for little.
    """
    rows = model.rows
    for seed in range(_RESTARTS):
        values, axes = np.linalg.eigh(rows.correlations - _CORRECTED * np.diag(model.errors))
        levels = axes * values.clip(0.02) @ axes.T
        score = _score(rows, levels, 1 - _CORRECTED)
        dag = _search(limits)(score, samples=0, seed=seed).parents
        other = _climbed(_started(rows, dag, levels, model.errors[: rows.noisy]), limits)
        if other.score < model.score + 1:
            break
        model = other
    return model


def _climbed(model: ErrorModel, limits: Constraints) -> ErrorModel:
    for _ in range(_ROUNDS):
        before = model.score
        for propose in (_stepwise, _reordered):
            model = next((own for own in propose(model, limits) if own.score > model.score), model)
        if model.score < before + 1:
            break
    return model


def _regressions(covariance: Floats, dag: Relation) -> tuple[Floats, list[float]]:
    """The variances that the parents leave, and all the slopes."""
    noise, slopes = np.empty(len(dag)), list[float]()
    for child, parents in enumerate([*members(own)] for own in dag):
        own = np.linalg.lstsq(covariance[np.ix_(parents, parents)], covariance[parents, child])[0]
        noise[child] = max(covariance[child, child] - own @ covariance[parents, child], 1e-4)
        slopes += own.tolist()
    return noise, slopes


def _started(
    rows: Measurements, dag: Relation, covariance: Floats, errors: Floats | None
) -> ErrorModel:
    noise, slopes = _regressions(covariance, dag[: rows.noisy])
    if errors is None:
        noise, errors = noise * 0.7, noise * 0.3
    pairs = [(child, parent) for child in range(rows.noisy) for parent in members(dag[child])]
    arrows = np.array(pairs, np.intp).reshape(-1, 2).T
    return _fitted(ErrorModel(rows, arrows, np.r_[np.log(noise), np.log(errors), slopes]))


def _fitted(model: ErrorModel) -> ErrorModel:
    """Fisher scoring, in which a step is halved until it gains."""
    for _ in range(_SCORING_STEPS):
        gradient, information = model.quadratic(model.arrows)
        step = np.linalg.solve(information, gradient)
        if gradient @ step < 1:
            break
        steps = (step.clip(-2, 2) / 2**halvings for halvings in range(6))
        trials = (replace(model, values=model.values + own) for own in steps)
        if (better := next((own for own in trials if own.score > model.score), None)) is None:
            break
        model = better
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
    swept, moments = _swept(information, gradient + information @ values, len(model.values))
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
        yield _fitted(ErrorModel(model.rows, arrows[:, kept[fixed:]], values[kept]))
        del path[len(path) // 3 :]


def _swept(information: Floats, moments: Floats, count: int) -> tuple[Floats, Floats]:
    """With the first so many terms swept into a regression (Goodnight 1979)."""
    inverse = np.linalg.inv(information[:count, :count])
    slopes = inverse @ information[:count, count:]
    rest = information[count:, count:] - information[count:, :count] @ slopes
    solved = np.r_[inverse @ moments[:count], moments[count:] - slopes.T @ moments[:count]]
    return np.block([[-inverse, slopes], [slopes.T, rest]]), solved


def _reordered(model: ErrorModel, limits: Constraints) -> Iterator[ErrorModel]:
    """A step of structural EM (Friedman 1998), which can turn edges round."""
    if (dag := list(_among_levels(model, limits, 0).parents)) != model.parents:
        yield _started(model.rows, dag, model.expected(), model.errors[: model.rows.noisy])


def _among_levels(model: ErrorModel, limits: Constraints, samples: int) -> Searched:
    score = _score(model.rows, model.expected(), 1.0)
    return _search(limits)(score, effort=0, samples=samples, start=model.parents)


def _score(rows: Measurements, covariance: Floats, worth: float) -> Score:
    size, scale = len(covariance), np.sqrt(covariance.diagonal())
    names, matrix = tuple(map(str, range(size))), (covariance / np.outer(scale, scale)).round(9)
    counts = np.array([worth * rows.count])
    return gaussian_score(names, counts, matrix[None], [0] * size, rows.penalty)


def _search(limits: Constraints) -> Callable[..., Searched]:
    return partial(
        search_orders, allowed=limits.allowed, required=limits.required, order=limits.order, jobs=1
    )
