"""How much dependence a DAG leaves between variables: the generalised covariance measure (Shah and
Peters 2020) between the residuals of every two of its regressions.

If the DAG is right, the residuals of two variables that it doesn't join are uncorrelated. For an
edge, the statistic is that between the parent's residual and the child itself.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, Relation, members, reverse, topological_order
from docause.stats.protocols import IndependenceTest
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import solve_gram
from docause.stats.shapes import is_gaussian, straightened
from docause.stats.subsampling import at_most, commonest_regime
from docause.tables.table import Categorical, Column, Regime, Table

_MOST_CELLS = 60_000
_ROWS = (1_500, 5_000)
"""Many pairs make up for few rows. With more rows, the statistics would show how roughly the
regressions here follow a curve, and not a missing edge."""

_KNOTS = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
_MOST_STATES = 12
_ROWS_FOR_A_CELL = 5
_SLIGHT = 0.1
"""A shift, in standard deviations of the noise, that a rough regression can make."""

Basis = Callable[[Column], Floats]


class Dependences(NamedTuple):
    """A chi-squared statistic for every two of some variables. Without freedom there is none."""

    statistics: Floats
    freedom: Floats


def residual_dependences(
    table: Table, dag: Relation, nodes: Sequence[int], given: Sequence[Column] = ()
) -> Dependences:
    """Among `nodes`, in the rows of the commonest regime. Every regression also has `given`."""
    used = sorted({*nodes, *(parent for node in nodes for parent in members(dag[node]))})
    rows = Table((*(table.columns[n] for n in used), *given), table.regimes, table.regime_codes)
    rows = at_most(commonest_regime(rows), int(np.clip(_MOST_CELLS // len(nodes), *_ROWS)))
    knots = () if is_gaussian(rows) else _KNOTS
    columns = (straightened(rows) if knots else rows).columns
    named, common = dict(zip(used, columns, strict=False)), columns[len(used) :]
    basis, gaps = cache(partial(column_basis, knots=knots)), {c for c in columns if c.missing.any()}
    families = (
        [named[node], *map(named.__getitem__, members(dag[node])), *common] for node in nodes
    )
    fits = [
        _whitened(own, basis) if gaps.isdisjoint(own) else _where_complete(own, basis.__wrapped__)
        for own in families
    ]
    widths = np.array([len(residuals) for residuals, _ in fits])
    owner = (np.repeat(np.arange(len(nodes)), widths) == np.arange(len(nodes))[:, None]) * 1.0
    residuals = np.concatenate([own for own, _ in fits])
    sizes = np.array([np.einsum("fr,fr->r", own, own) / max(len(own), 1) for own, _ in fits])
    totals = sizes.sum(axis=1)  # rare states that never meet would seem to vary too little
    variances = np.maximum(sizes @ sizes.T, np.outer(totals, totals) / sizes.shape[1])
    squares = owner @ np.square(residuals @ residuals.T) @ owner.T
    for (i, a), (j, b) in permutations(enumerate(nodes), 2):
        if dag[b] >> a & 1:
            squares[i, j] = squares[j, i] = np.square(fits[i][0] @ fits[j][1].T).sum()
    freedom = np.outer(widths, widths) * (variances > 1e-9)
    return Dependences(squares / np.maximum(variances, 1e-9), freedom.astype(float))


def off_target_share(table: Table, dag: Relation, targets: Mapping[Regime, NodeSet]) -> float:
    """How often a regime clearly shifts a variable that it doesn't aim at, given its parents.

    Perfect experiments leave those mechanisms invariant (Peters, Bühlmann and Meinshausen 2016).
    """
    rows = straightened(at_most(table, _ROWS[1]))
    basis, shifts = partial(column_basis, knots=_KNOTS), []
    for node in range(0, len(dag), -(-len(dag) * len(rows) // (3 * _MOST_CELLS))):
        spared = np.array([not targets.get(own, 0) >> node & 1 for own in rows.regimes])
        kept = spared[rows.regime_codes] & ~rows.columns[node].missing
        family = [rows.columns[n].take(kept) for n in (node, *members(dag[node]))]
        residuals, codes = _where_complete(family, basis)[0], rows.regime_codes[kept]
        sizes = np.bincount(codes)
        if len(residuals) and np.count_nonzero(sizes) > 1:
            sums = sum(np.bincount(codes, own) ** 2 for own in residuals)
            sizes, statistics = sizes[sizes > 0], (sums / np.maximum(sizes, 1))[sizes > 0]
            shifts += list(np.sqrt(statistics) - len(residuals) ** 0.5 > 3 + _SLIGHT * sizes**0.5)
    return float(np.mean(shifts)) if shifts else 0.0


def tested_dependences(test: IndependenceTest, dag: Relation, nodes: Sequence[int]) -> Dependences:
    """The same without rows: each pair given the other parents of its later node."""
    place = {node: at for at, node in enumerate(topological_order(dag, reverse(dag)))}
    asked = defaultdict[int, list[tuple[int, ...]]](list)
    for (i, a), (j, b) in combinations(enumerate(nodes), 2):
        given = dag[max(a, b, key=place.__getitem__)] & ~(1 << a | 1 << b)
        asked[given.bit_count()].append((i, j, a, b, *members(given)))
    log_p = np.full((len(nodes), len(nodes)), np.nan)
    for questions in map(np.array, asked.values()):
        found = test.findings(np.ascontiguousarray(questions[:, 2:]))
        log_p[questions[:, 0], questions[:, 1]] = found.log_p
    fisher = -2 * np.clip(np.nan_to_num(log_p), -1e4, 0)
    return Dependences(fisher, 2.0 * ~np.isnan(log_p))


def _where_complete(family: Sequence[Column], basis: Basis) -> tuple[Floats, Floats]:
    """`_whitened`, with 0 in each row that lacks any of the family."""
    complete = ~np.logical_or.reduce([column.missing for column in family])
    fit = _whitened([column.take(complete) for column in family], basis)
    spread = np.zeros((2, len(fit[0]), len(complete)))
    spread[:, :, complete] = fit
    return spread[0], spread[1]


def _whitened(family: Sequence[Column], basis: Basis) -> tuple[Floats, Floats]:
    """The first one's residuals of unit variance, and itself on the same scale: [feature, row]."""
    child, *parents = family
    rows = len(child)
    if rows < 2 or (isinstance(child, Categorical) and len(child.states) < 2):
        return np.zeros((0, rows)), np.zeros((0, rows))
    response = basis(child)[: _MOST_STATES if isinstance(child, Categorical) else 1]
    response = response - response.sum(axis=1, keepdims=True) / rows
    residuals = response - _fitted(response, parents, basis) if parents else response
    moments = residuals @ residuals.T / rows
    variances, axes = np.linalg.eigh(moments) if len(moments) > 1 else (moments[0], np.eye(1))
    scales = (axes[:, variances > 1e-8] / np.sqrt(variances[variances > 1e-8])).T
    return scales.dot(residuals), scales.dot(response)


def _fitted(response: Floats, parents: Sequence[Column], basis: Basis) -> Floats:
    """The means in the parents' cells where there are rows for them, or else additive splines."""
    rows, cells, count = response.shape[1], np.zeros(1, np.intp), 1
    categories = [parent for parent in parents if isinstance(parent, Categorical)]
    for parent in categories:
        if (count := count * len(parent.states)) <= rows:
            cells = cells * len(parent.states) + parent.codes
    if len(categories) == len(parents) and count * _ROWS_FOR_A_CELL <= rows:
        sums = np.array([np.bincount(cells, own) for own in response], ndmin=2)
        means = sums / np.maximum(np.bincount(cells), 1)
        return np.asarray(means.take(cells, axis=1))
    design = np.concatenate([np.ones((1, rows)), *map(basis, parents)])
    return np.asarray(solve_gram(design @ design.T, response @ design.T, 1e-6) @ design)
