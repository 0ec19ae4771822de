"""The rows on which a site works out the scores, test statistics and edges that it sends.

Enough scores of the real rows could be solved for their count tables, down to single rows. Blanking
the small cells of each table is no cure: exact margins give them back, and two scores that rest on
different rows can't be compared. So all scores rest on one set of rows that may be known in full.
"""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.discovery.order_search.search import search_orders
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import members, reverse, topological_order
from docause.models.mechanisms import ConditionalTable
from docause.sites.errors import RefusalError
from docause.sites.inside.disclosure import check_parameters, dominant, with_used_states
from docause.sites.protocol.wire import WITHHELD
from docause.stats.counts import Counts
from docause.stats.protocols import Score
from docause.stats.scores.scores import make_score
from docause.tables.codes import cells_of, numbered
from docause.tables.combining import concat
from docause.tables.table import Categorical, Continuous, Table

MOST_LEFT_OUT = 0.1
"""If a larger share of the rows had to be left out, the rest would show false edges."""
MOST_CENSORED = 0.05
"""If a larger share of the rows were censored, true edges would go with them."""
_ROUNDS, _DRAWS_FOR_A_ROW, _FADING = 12, 4, 0.7


def scored_rows(table: Table, least_rows: int, counted: Collection[str] = ()) -> Table:
    """Rows with the dependences of a sorted table without missing values, but no small group.

    If every categorical column is among the `counted`, their small cells may show.
    """
    coded = [column for column in table.columns if isinstance(column, Categorical)]
    numbers = [column.values for column in table.columns if isinstance(column, Continuous)]
    hides = any(column.name not in counted for column in coded)
    cells = _cells([column.codes for column in coded if hides], len(table))
    sizes = np.bincount(cells)
    if not numbers:
        return table if sizes.min() >= least_rows else with_used_states(_redrawn(table, least_rows))
    check_parameters(len(numbers) + 1, len(table), least_rows, "its scores")
    usual = ~np.any([dominant(values, least_rows) for values in numbers], axis=0)
    if least_rows > 1:  # the covariances of fewer rows tie each column to the others exactly
        least_rows = max(least_rows, len(numbers) + 2)
    if sizes.min() >= least_rows and usual.all():
        return table
    table, cells = table.take(usual), cells[usual]
    return with_used_states(table.take(_common_rows(table, cells, least_rows)))


def learned_rows(table: Table, least_rows: int) -> Table:
    """Rows to learn edges from, which depend on no rare combination of states.

    Leaving those rows out would be selection, which shows as false edges. So they are censored:
    as many are drawn again, by stochastic EM on what the others show. In a wide table too many rows
    are rare for that, and it is used as it is.
    """
    table = table.sorted()
    coded = [column for column in table.columns if isinstance(column, Categorical)]
    cells = _cells([table.regime_codes, *(column.codes for column in coded)], len(table))
    sizes = np.bincount(cells)
    rare = int(sizes[sizes < least_rows].sum())
    if not 0 < rare <= MOST_CENSORED * len(table):
        return table
    if len(coded) < len(table.columns):
        return table.take(_coarse_rows(table, cells, least_rows))
    firsts, times = np.unique(cells, return_index=True)[1], coarse(sizes, least_rows)
    halves = np.maximum(least_rows, np.sqrt(times).astype(np.int64)) // 2 * (times > 0)
    common = filled = table.take(firsts.repeat(times + halves))
    if len(table.regimes) > 1 or any(column.missing.any() for column in coded):
        return common
    rare = int(coarse(np.array(rare), least_rows))
    for step in range(_ROUNDS if rare else 0):  # selection can lend an edge about a nat a rare row
        penalty = math.log(len(coded)) + rare * _FADING**step
        drawn = _redrawn(filled, 1, _DRAWS_FOR_A_ROW * len(common), penalty)
        filled = concat([common, drawn.take(_unlike(drawn, common, rare))])
    return filled


def _unlike(drawn: Table, common: Table, count: int) -> Integers:
    """Up to so many of the drawn rows, in combinations that the common ones lack."""
    both = concat([common, drawn])
    cells = _cells([c.codes for c in both.columns if isinstance(c, Categorical)], len(both))
    return np.flatnonzero(~np.isin(cells[len(common) :], cells[: len(common)]))[:count]


def coarse(counts: Integers, least_rows: int) -> Integers:
    """Counts rounded down, in steps of `least_rows` or of their own standard error if that is more.

    An exact large cell, taken from an exact margin, would give the small cell beside it away.
    """
    steps = np.floor(2 * np.sqrt(counts)) ** 2 // 4
    fine = counts // least_rows * least_rows
    return np.where(counts < least_rows**2, fine, steps).astype(np.int64)


def _common_rows(table: Table, cells: Integers, least_rows: int) -> Integers:
    sizes = np.bincount(cells)
    if sizes[sizes < least_rows].sum() > MOST_LEFT_OUT * len(table):
        raise RefusalError(
            f"it withholds its scores, since too many rows share their states with fewer than "
            f"{least_rows - 1} others; its operator can name fewer categorical columns, or list "
            "them in --counts",
            status=WITHHELD,
        )
    return _coarse_rows(table, cells, least_rows)


def _coarse_rows(table: Table, cells: Integers, least_rows: int) -> Integers:
    """A coarse number of the rows of each cell, picked by the bits of their numbers."""
    sizes, lots = np.bincount(cells), np.zeros(len(table), np.uint64)
    for column in (column for column in table.columns if isinstance(column, Continuous)):
        lots = (lots ^ column.values.astype(float).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        lots ^= lots >> np.uint64(29)
    order = np.lexsort([lots, cells])
    places = np.arange(len(table)) - (sizes.cumsum() - sizes)[cells[order]]
    return np.asarray(order[places < coarse(sizes, least_rows)[cells[order]]])


def _redrawn(table: Table, least_rows: int, rows: int = 0, edge_penalty: float = 0) -> Table:
    """Rows from the site's own best DAG, with chances that come from coarse counts alone."""
    score, counts = make_score(table, edge_penalty=edge_penalty), Counts(table)
    best = search_orders(score, samples=0, jobs=1).parents
    dag = essential(best, (), ()).extension() or best  # a single row could pick among equals
    rows = rows or int(coarse(np.array(len(table)), least_rows))
    columns = [column for column in table.columns if isinstance(column, Categorical)]
    drawn: dict[str, Any] = {}
    seeds = hashlib.sha256()  # so that two sites don't draw the same chance associations
    for child in topological_order(dag, reverse(dag)):
        parents, own = _strongest_first(score, child, list(members(dag[child]))), columns[child]
        chances = _chances(counts.table([*parents, child]), least_rows)
        given = tuple(columns[parent].name for parent in parents)
        seeds.update(chances.round(6).tobytes())
        lots = _stratified([drawn[name] for name in given], rows, list(seeds.digest()))
        drawn[own.name] = ConditionalTable(own.name, own.states, given, chances).outcome(
            drawn, lots
        )
    return Table.of([replace(own, codes=drawn[own.name].astype(np.int16)) for own in columns])


def _strongest_first(score: Score, child: int, parents: Sequence[int]) -> list[int]:
    ranked: list[int] = []
    while rest := [parent for parent in parents if parent not in ranked]:
        ranked.append(rest[int(score.toggled(child, ranked, rest).argmax())])
    return ranked


def _chances(counts: Integers, least_rows: int) -> Floats:
    """The chances of the last axis given the others, which come strongest first.

    A small or empty cell gets what the table without its weakest parent expects, up to one row.
    """
    known = coarse(counts, least_rows)
    if counts.ndim == 1:
        return np.asarray(known / known.sum() if known.any() else np.eye(len(known))[0])
    fewer = _chances(counts.sum(axis=-2), least_rows)[..., None, :]
    expected = fewer * coarse(counts.sum(axis=-1, keepdims=True), least_rows)
    cells = np.where(known > 0, known + least_rows / 2, np.minimum(expected, 1))
    cells = np.where(known.any(axis=-1, keepdims=True), cells, fewer)
    return np.asarray(cells / cells.sum(axis=-1, keepdims=True))


def _stratified(parents: Sequence[Integers], rows: int, seed: list[int]) -> Floats:
    """Uniform numbers, evenly spaced in each stratum, so that it gets its states' exact shares."""
    generator, strata = np.random.default_rng(seed), _cells(parents, rows)
    sizes, shuffled, places = np.bincount(strata), generator.permutation(rows), np.empty(rows)
    places[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(rows)
    starts = sizes.cumsum() - sizes - generator.random(len(sizes))
    return np.asarray((places - starts[strata]) / sizes[strata])


def _cells(columns: Sequence[NDArray[Any]], rows: int) -> Integers:
    """For each row, the number of its combination of codes, among those that occur."""
    codes: Any = np.array(columns, np.int32).reshape(len(columns), rows)
    return numbered(cells_of(codes))
