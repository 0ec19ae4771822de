"""A table as the curved score reads it: each variable's lines and curves, worked out once."""

import math
from collections.abc import Collection
from typing import cast

import numpy as np

from docause.base.arrays import Codes, Floats, Integers
from docause.base.blas import one_blas_thread
from docause.native.scores.additive_noise.features import ONES, Features
from docause.native.scores.additive_noise.vectors import BLOCK, Singles
from docause.stats.copula import blurred_scores, departures, normal_scores
from docause.stats.curves import by_frequency, centred_ranks, polynomials, standardised
from docause.tables.table import Categorical, Continuous, Table

_MOST_CONTRASTS = 24
_GRAIN = 2.0**16
"""Values are rounded to this share of a standard deviation, so that units leave no trace."""
_MOST_MEMORY = 1 << 20
_MOST_TABULATED = 800


def features_of(table: Table, *, curved: bool, ranked: Collection[int] = ()) -> Features:
    """The lines of a table's columns, and perhaps their curves. What is missing counts as typical.

    The columns `ranked` are taken as normal scores, and so are those that fit the copula.
    """
    rows, size = len(table), len(table.columns)
    codes, states = np.zeros((size, rows), np.int16), np.zeros(size, np.int64)
    blocks, extras, truths = {}, [], np.zeros(size, np.int64)
    prices, generator = np.full(size, 0.5 * math.log(max(rows, 2))), np.random.default_rng(0)
    spreads, shaped = np.zeros((size, size), np.bool_), np.zeros(size, np.bool_)
    if curved:
        found = departures(table)
        spreads, shaped = found.spread_alone, found.columns
        ranked = {*ranked, *np.flatnonzero(~shaped).tolist()}
    for place, column in enumerate(table.columns):
        if isinstance(column, Categorical):
            codes[place] = by_frequency(column)
            counts = np.bincount(codes[place], minlength=1)
            states[place], prices[place] = len(counts), (np.log1p(counts[1:]) + 1).sum() / 2
            continue
        scaled = (
            blurred_scores(column.values, generator)
            if place in ranked
            else standardised(column.values)
        )
        line = np.rint(np.nan_to_num(scaled) * _GRAIN) / _GRAIN
        blocks[place] = _with_curves(line, column) if curved else line[None].astype(np.float32)
        if curved and (widths := _cell_widths(column.values if place in ranked else scaled)).any():
            extras.append(
                np.nan_to_num(normal_scores(column.values, generator))
                if place in ranked
                else line + widths * (generator.random(rows) - 0.5)
            )
            truths[place] = len(extras)
    shapes = [own[:3] for own in blocks.values()]
    blocks |= {int(v): _contrasts(codes[v], shapes) for v in np.flatnonzero(states)}
    ordered = [blocks[place] for place in range(size)]
    lengths = np.array([len(own) for own in ordered], np.int64)
    ends, masks = 1 + np.cumsum(lengths), np.zeros(size, np.int64)
    for place, column in enumerate(table.columns):
        if (unscored := column.missing | table.rows_where_cut(column.name)).any():
            extras.append(np.where(unscored, 0.0, 1.0))
            masks[place] = ends[-1] - 1 + len(extras)
    values = np.ascontiguousarray(np.vstack([np.ones(rows), *ordered, *extras], dtype=np.float32))
    starts, numeric = ends - lengths, np.repeat([0, *(states == 0)], [1, *lengths])
    keys = generator.integers(1 << 58, size=max(len(values), 1 + size))
    keys[ONES] = 0
    products = _products(values[: ends[-1]])
    slots = min(1 << (4 * len(values) ** 2).bit_length(), _MOST_MEMORY)
    return Features(
        rows,
        size,
        cast(Integers, values),
        np.arange(size),
        starts,
        np.where(states, ends, starts + 1),
        ends,
        np.where(truths, ends[-1] - 1 + truths, starts),
        masks,
        numeric,
        states,
        codes,
        prices,
        shaped.astype(np.int64),
        np.ascontiguousarray(spreads, np.int16),
        keys,
        np.repeat(keys[: 1 + size] >> 8, [1, *lengths]) + np.arange(ends[-1]),
        len(products),
        products,
        np.zeros(2 * slots, np.int64),
        slots - 1,
    )


@one_blas_thread()
def _products(values: Singles) -> Floats:
    """The sums of products of all features, unless so many that a search asks for few of them."""
    size = len(values) * (len(values) <= _MOST_TABULATED)
    sums = np.zeros((size, size))
    for start in range(0, values.shape[1], BLOCK):
        block = values[:size, start : start + BLOCK]
        sums += block @ block.T
    return sums


def _with_curves(line: Floats, column: Continuous) -> Singles:
    """The line, polynomials in its ranks, its square and its cube, all of about unit size."""
    ranks = centred_ranks(column.values) * ~column.missing
    degree = int(np.clip(1.3 * len(line) ** 0.25, 4, 12))
    powers = np.array([square := line * line, square * line])
    powers /= np.sqrt((powers * powers).mean(axis=1, keepdims=True)) + 1e-9
    sizes = np.sqrt(2 * np.arange(1, degree + 1) + 1)[:, None]
    return np.vstack([line, sizes * polynomials(ranks, degree), powers], dtype=np.float32)


def _cell_widths(line: Floats) -> Floats:
    """For each row with a tie, the stretch of the scale that its value stands for, or else 0.

    Unless ties are spread over it, their sharp peaks favour a number that has no parents.
    """
    ordered = np.sort(line[~np.isnan(line)])
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if not 1 < len(distinct) < 0.98 * len(ordered):
        return np.zeros(1)
    steps = np.diff(distinct)
    widths = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    return np.asarray(widths[np.searchsorted(distinct[:-1], line)])


def _contrasts(codes: Codes, shapes: list[Singles]) -> Singles:
    """Uncorrelated lines that span the states, first those along which the numbers differ most.

    Of many states only these first are kept, since they hold what the states do to the numbers.
    """
    roots = np.sqrt(np.bincount(codes, minlength=1))[:, None]
    count = min(len(roots) - 1, _MOST_CONTRASTS)
    sums = [np.bincount(codes, term, len(roots)) for own in shapes for term in own]
    directions = np.column_stack([*sums, 0.01 * roots * np.eye(len(roots), count)])
    directions /= np.maximum(roots, 1)
    directions -= roots @ (roots.T @ directions) / max(len(codes), 1)
    axes = np.linalg.svd(directions, full_matrices=False)[0][:, :count]
    levels = axes * math.sqrt(len(codes)) / np.maximum(roots, 1)
    return np.asarray(np.rint(levels.T * _GRAIN) / _GRAIN, np.float32).take(codes, axis=1)
