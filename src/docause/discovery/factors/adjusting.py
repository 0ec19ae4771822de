"""A table's hidden factors, and its columns with those taken out.

The model is a Gaussian copula: it holds for the columns' normal scores. Each row's factors are
drawn from their posterior. Its mean would not do: that is a function of the columns, so given it
they depend on each other.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.discovery.factors.model import (
    FEWEST_EACH,
    FEWEST_MOVED,
    FactorModel,
    count_candidates,
    edge_cost,
    fit_factors,
    refit_factors,
)
from docause.discovery.factors.noisy_hubs import beside_errors
from docause.discovery.factors.rating_scales import with_rating_scales
from docause.discovery.missing_values.structural_em import has_missing_cells
from docause.discovery.relations import HiddenFactor
from docause.discovery.result import Discovery
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.graphs.separation import representative
from docause.stats.copula import TiedResiduals, normal_scores
from docause.stats.curves import centred_ranks, standardised
from docause.stats.regression.least_squares import gram_inverse, solve_gram
from docause.stats.subsampling import sampled, sampled_rows
from docause.tables.states import are_numbers
from docause.tables.table import Categorical, Column, Continuous, Table

MOST_FACTORS = 10

_MOST_ROWS = 5000
"""The rows that the model is fitted to. All rows then get their factors from it."""
_FEWEST_ROWS = 50
_BINS = 12
_MOST_HUBS = 5
_HUB_LEAVES = 0.05
"""A column that leaves less of a factor's variance is a measurement of it."""
_ROWS_PER_SLOPE = 10
_GIBBS_SWEEPS = 6


class Adjusted(NamedTuple):
    """The factors, and the table in which each column that they move has become its residual."""

    factors: tuple[HiddenFactor, ...]
    table: Table


@one_blas_thread()
def adjust_for_factors(
    table: Table, causeless: NodeSet, computed: Collection[str], most: int, seed: int
) -> Adjusted | None:
    """None if there is no factor. None moves the `causeless`, and the `computed` show none."""
    given, table = table, with_rating_scales(table, FEWEST_MOVED)
    movable = [c for n, c in enumerate(table.columns) if not causeless >> n & 1 and _is_ordered(c)]
    names = [c.name for c in movable if c.name not in computed]
    if len(names) < FEWEST_MOVED or len(table) < _FEWEST_ROWS:
        return None
    draws = any(regime.cut for regime in table.regimes) or has_missing_cells(table)
    sample = sampled(table, _MOST_ROWS) if draws or len(table) > _MOST_ROWS else table
    cells = _cells(sample, names)
    if not _has_tails(cells) and not count_candidates(_correlations(cells), len(sample), most):
        return None  # most tables end here, before anything is sorted
    # Whoever perturbs columns expects hubs among them, and a noisy hub looks like a local factor.
    perturbed = any(name in names for r in table.regimes for name in r.cut + r.shifted)
    fewest = len(names) // 2 if perturbed else 0
    hubs = [table.names[node] for node in members(causeless)]
    for _ in range(_MOST_HUBS):
        cells = _cells(sample, names, hubs, ranked=True)
        correlations = _correlations(cells)
        count = count_candidates(correlations, len(sample), most)
        if not count or not (model := fit_factors(correlations, len(sample), count, most, fewest)):
            return None
        if (hub := _measured_hub(sample, names, cells, model, [*hubs, *computed])) is None:
            flagged = _with_flags(sample, names, hubs) or (correlations, [])
            if not (model := beside_errors(model, *flagged, len(sample), most)):
                return None
            order, generator = sampled_rows(table, len(table)), np.random.default_rng(seed)
            scores = np.empty((model.count, len(table)))
            if sample is not table or len(table.regimes) > 1:
                cells = _cells(table, names, hubs, ranked=True, centred=False)
            scores[:, order] = _drawn(model, cells[:, order], generator)
            signs = np.sign((model.loadings**3).sum(axis=0))
            return _adjusted(given, movable, signs[:, None] * scores)
        hubs, names = [*hubs, hub], [name for name in names if name != hub]
    return None


@one_blas_thread()
def factors_in(found: Discovery, table: Table, seed: int = 0) -> tuple[HiddenFactor, ...]:
    """A result's factors with scores for these rows, or with none if the rows can't show them.

    The model is fitted again with the result's DAG, and turned to agree with its loadings.
    """
    graph = found.support.best if found.support else found.graph
    table = with_rating_scales(table, FEWEST_MOVED)
    computed = {one.variable for one in found.determined}
    present = [name for name in graph.nodes if name in table and name not in computed]
    names = [n for n in present if _is_ordered(table[n]) and not table.rows_where_cut(n).all()]
    names = [name for name in names if np.nan_to_num(_normal_scores(table[name])).any()]
    loadings = np.array([[one.loadings.get(n, 0.0) for one in found.factors] for n in names])
    if len(table) < _FEWEST_ROWS or not names or np.count_nonzero(loadings, 0).min() < FEWEST_EACH:
        return tuple(replace(one, scores=None) for one in found.factors)
    dag, places = representative(graph).parents, [graph.index[name] for name in names]
    hubs = [
        n for n in present if n not in names and any(dag[p] >> graph.index[n] & 1 for p in places)
    ]
    parents = [node_set(i for i, p in enumerate(places) if dag[n] >> p & 1) for n in places]
    sample, order = sampled(table, _MOST_ROWS), sampled_rows(table, len(table))
    model = refit_factors(
        _correlations(_cells(sample, names, hubs, ranked=True)), parents, loadings
    )
    cells = _cells(table, names, hubs, ranked=True, centred=False)
    scores = np.empty((model.count, len(table)))
    scores[:, order] = _drawn(model, cells[:, order], np.random.default_rng(seed))
    return tuple(replace(one, scores=own) for one, own in zip(found.factors, scores, strict=True))


def _with_flags(
    table: Table, names: list[str], hubs: Sequence[str]
) -> tuple[Floats, list[NodeSet]] | None:
    """If all experiments are soft and on known columns, the correlations with a flag for each."""
    if any(own.cut or own.condition or not {*own.shifted} <= {*names} for own in table.regimes):
        return None
    ranked = sorted(range(len(table.regimes)), key=table.regimes.__getitem__)
    codes = [code for code in ranked if table.regimes[code].shifted]
    if not 0 < len(codes) < len(table.regimes):
        return None
    flags = np.array([table.regime_codes == code for code in codes], float)
    cells = np.vstack([_cells(table, names, hubs, ranked=True, centred=False), standardised(flags)])
    targets = [node_set(map(names.index, table.regimes[code].shifted)) for code in codes]
    return _correlations(cells), targets


def _is_ordered(column: Column) -> bool:
    return isinstance(column, Continuous) or len(column.states) == 2 or are_numbers(column.states)


def _numbers(column: Column) -> Floats:
    if isinstance(column, Continuous):
        return column.values
    return np.where(column.missing, np.nan, column.codes)


def _normal_scores(column: Column) -> Floats:
    return normal_scores(_numbers(column))


def _cells(
    table: Table,
    names: Sequence[str],
    hubs: Sequence[str] = (),
    *,
    ranked: bool = False,
    centred: bool = True,
) -> Floats:
    """[column, row], standardised, less what hubs explain and, if `centred`, less each regime's
    mean. NaN where a cell was set or is missing."""
    cells = np.array([(_normal_scores if ranked else _numbers)(table[name]) for name in names])
    for place, name in enumerate(names if any(regime.cut for regime in table.regimes) else ()):
        cells[place, table.rows_where_cut(name)] = np.nan
    gone = np.isnan(cells)
    cells[gone] = 0
    cells /= abs(cells).max(axis=1, keepdims=True).clip(1e-300)
    counts = (cells.shape[1] - np.count_nonzero(gone, axis=1)).clip(1)
    cells -= (cells.sum(axis=1) / counts)[:, None]
    cells[gone] = 0
    shifts = np.zeros((len(cells), len(table.regimes)))
    for code in range(len(table.regimes)) if len(table.regimes) > 1 else ():
        seen = ~gone[:, (rows := table.regime_codes == code)]
        shifts[:, code] = cells[:, rows].sum(axis=1) / seen.sum(axis=1).clip(1)
        cells[:, rows] -= seen * shifts[:, code, None]
    if hubs:
        terms = np.vstack([_broken_line(table[name]) for name in hubs])
        cells -= ~gone * (cells @ terms.T @ gram_inverse(terms @ terms.T) @ terms)
    spreads = np.sqrt(np.einsum("ij,ij->i", cells, cells) / counts)
    if not centred:
        cells += shifts[:, table.regime_codes]
    cells /= spreads.clip(1e-9)[:, None]
    cells[gone] = np.nan
    return cells


def _broken_line(column: Column) -> Floats:
    """[term, row]: a level for each state, or a level and a slope for each range of a number."""
    levels = 1.0 * (np.unique(bins := _bins(column))[:, None] == bins)
    if isinstance(column, Categorical):
        return np.asarray(levels)
    return np.vstack([levels, levels * np.nan_to_num(standardised(column.values))])


def _has_tails(cells: Floats) -> bool:
    """Whether most columns have twice a Gaussian's fourth moment, so that correlations mislead."""
    squares = np.fmax(cells * cells, 0)
    return bool(np.median(np.einsum("ij,ij->i", squares, squares)) > 6 * cells.shape[1])


def _bins(column: Column) -> NDArray[np.intp]:
    if isinstance(column, Categorical):
        return column.codes.astype(np.intp) + 1
    return ((centred_ranks(column.values) + 1) / 2 * _BINS).astype(np.intp).clip(max=_BINS)


def _correlations(cells: Floats) -> Floats:
    """Missing cells are drawn by stochastic EM. Each pair's own rows would give a matrix whose
    partial correlations are far noisier."""
    gone, generator = np.isnan(cells), np.random.default_rng(0)
    (size, rows), filled = cells.shape, np.where(gone, 0, cells) if gone.any() else cells
    for _ in range(_GIBBS_SWEEPS if gone.any() else 0):
        precision = np.linalg.inv((filled @ filled.T + 0.1 * size * np.eye(size)) / rows)
        _draw_missing(filled, gone, precision, generator)
    matrix = filled @ filled.T / rows + 1e-6 * np.eye(size)
    return np.asarray(matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal())))


def _draw_missing(
    cells: Floats, gone: NDArray[np.bool_], precision: Floats, generator: np.random.Generator
) -> None:
    """One sweep of Gibbs sampling, in place."""
    for column in np.flatnonzero(gone.any(axis=1)):
        rows, own = gone[column], precision[column]
        noise = generator.normal(size=rows.sum()) / np.sqrt(own[column])
        cells[column, rows] += noise - (own @ cells)[rows] / own[column]


def _measured_hub(
    table: Table, names: list[str], cells: Floats, model: FactorModel, barred: Sequence[str]
) -> str | None:
    """A column that measures some factor or blend of them, or along a curve leaves half of what a
    line leaves. The factors are only known up to a rotation."""
    weights, covariance = model.posterior()
    factors, best, least = weights.T @ np.nan_to_num(cells), None, 1.0
    for column in (own for own in table.columns if own.name not in barred):
        groups = np.unique(_bins(column), return_inverse=True)[1]
        sums = np.array([np.bincount(groups, own) for own in factors]) / np.bincount(groups) ** 0.5
        blends = np.c_[np.eye(model.count), np.linalg.svd(sums, full_matrices=False)[0][:, 0]].T
        reliable = 1 - np.einsum("ij,jk,ik->i", blends, covariance, blends)
        means = blends @ factors
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        binned = ((blends @ sums / lengths) ** 2).sum(axis=1) - groups.max() / len(groups)
        if binned.max() < reliable.min() / 2:
            continue
        own = cells[names.index(column.name)] if column.name in names else _normal_scores(column)
        line = np.nan_to_num(own) * _is_ordered(column)  # less what the hubs so far explain
        straight = (means / lengths @ line) ** 2 / max(float(line @ line), 1e-9)
        left = np.minimum(1 - binned / reliable, 1 - straight * reliable)
        curved = (binned > straight + _HUB_LEAVES) & (2 * left < 1 - straight / reliable)
        if (share := left[curved | (straight * reliable > 1 - _HUB_LEAVES)].min(initial=1)) < least:
            best, least = column.name, share
    return best


def _drawn(model: FactorModel, cells: Floats, generator: np.random.Generator) -> Floats:
    """[factor, row]: one draw of the missing cells, and then of the factors."""
    gone, cells = np.isnan(cells), np.nan_to_num(cells)
    for precision in [model.precision()] * _GIBBS_SWEEPS if gone.any() else ():
        _draw_missing(cells, gone, precision, generator)
    weights, covariance = model.posterior()
    noise = np.linalg.cholesky(covariance) @ generator.normal(size=(model.count, cells.shape[1]))
    return np.asarray(weights.T @ cells + noise)


def _adjusted(table: Table, movable: Sequence[Column], scores: Floats) -> Adjusted | None:
    cost, columns = edge_cost(len(table), len(table.columns)), {c.name: c for c in table.columns}
    cuts = sorted({regime.cut for regime in table.regimes})
    groups = np.array([cuts.index(regime.cut) for regime in table.regimes])[table.regime_codes]
    loadings: list[dict[str, float]] = [{} for _ in scores]
    for column in movable:
        values = _normal_scores(column)
        natural = ~(column.missing | table.rows_where_cut(column.name))
        if natural.sum() < _ROWS_PER_SLOPE * len(scores) or not values[natural].std():
            continue
        slopes = _slopes(scores[:, natural], values[natural]) / values[natural].std()
        gains = natural.sum() / 2 * slopes**2 / max(1 - slopes @ slopes, 1e-3)
        for factor in np.flatnonzero(gains > cost):
            loadings[factor][column.name] = round(float(slopes[factor].clip(-1, 1)), 4)
        if gains.sum() > cost:
            columns[column.name] = (TiedResiduals if _has_ties(values) else Continuous)(
                column.name, _residuals(values, scores, slopes @ scores, natural, groups)
            )
    ranked = sorted(range(len(scores)), key=lambda f: -sum(v * v for v in loadings[f].values()))
    free = (f"factor {n}" for n in range(1, len(columns) + len(scores) + 1))
    names = (name for name in free if name not in table)
    factors = tuple(
        HiddenFactor(next(names), loadings[f], scores[f]) for f in ranked if loadings[f]
    )
    return Adjusted(factors, replace(table, columns=tuple(columns.values()))) if factors else None


def _has_ties(scores: Floats) -> bool:
    """Whether ties hide a hundredth of the variance of these normal scores."""
    return bool(np.nanmean(scores * scores) < 0.99)


def _residuals(
    values: Floats,
    scores: Floats,
    index: Floats,
    natural: NDArray[np.bool_],
    groups: NDArray[np.intp],
) -> Floats:
    """Setting a variable cuts the factors' paths through it, so such rows get their own slopes."""
    terms = np.vstack(
        [scores, index * index, index * index * index]
    )  # ties and bounds curve the relation
    usual, residuals = _slopes(terms[:, natural], values[natural]), values.copy()
    for group in np.unique(groups[natural]):
        rows = natural & (groups == group)
        ample = _ROWS_PER_SLOPE * len(terms) <= rows.sum() < natural.sum()
        slopes = _slopes(terms[:, rows], values[rows]) if ample else usual
        residuals[rows] -= slopes @ (terms[:, rows] - terms[:, natural].mean(axis=1, keepdims=True))
    return residuals.round(9)


def _slopes(terms: Floats, values: Floats) -> Floats:
    centred = terms - terms.mean(axis=1, keepdims=True)
    return solve_gram(centred @ centred.T, centred @ values, 1e-9)
