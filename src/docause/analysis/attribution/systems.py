"""The mechanisms behind an outcome, fitted once for each family that any likely DAG has."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from docause.analysis.attribution.decomposition import RowDecomposition
from docause.analysis.attribution.feedback import fit_around_loops, on_loops
from docause.analysis.attribution.lack_of_fit import with_missed_curve
from docause.analysis.attribution.outcomes import ScoredOutcome, numbers_of
from docause.analysis.attribution.periods import PERIOD
from docause.analysis.attribution.shapley import System
from docause.analysis.autocorrelation import design_effect, in_sequence
from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.base.names import in_order, lagged, split_lag
from docause.base.threads import tracked
from docause.discovery.confidence.posterior import drawn_dags
from docause.discovery.result import Discovery
from docause.discovery.temporal.absorbing import is_curve_in_time
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import draw
from docause.graphs.nodesets import Relation, members, node_set, reach, reverse
from docause.models.fitting.fitting import MAX_MAGNITUDE
from docause.models.fitting.linear_gaussian import fit_linear_gaussian
from docause.models.fitting.regressions import fit_logistic, fit_numeric
from docause.models.imputation import Imputer
from docause.models.mechanisms import (
    CategoricalMechanism,
    ConditionalTable,
    LinearGaussian,
    Mechanism,
    NumericMechanism,
    flat_index,
    values_of,
)
from docause.models.regressions import Regression
from docause.tables.lags import check_past, earlier_rows
from docause.tables.serial import is_serial
from docause.tables.table import Categorical, Column, Continuous, Table

FEWEST_ROWS = 3
_DAGS, _SWEEPS = 20, 20
_MOST_OFFERED = 10
"""Further parents of an outcome in a learned graph, whose edges may have been too weak to draw."""
_ROWS_FOR_A_PARAMETER = 5
_ROWS_OF_A_PERIOD = 50
"""With fewer, its own slopes would be too unsure, and the other period's serve."""

Families = tuple[tuple[str, tuple[str, ...]], ...]
"""Variables with their parents, which come first."""


def likely_systems(
    found: Discovery,
    table: Table,
    outcome: ScoredOutcome,
    condition: str | None,
    seed: int,
    *,
    unrolled: bool,
) -> list[tuple[System, float]]:
    """Each with its weight. If they are `unrolled`, `X:1` is X's own past and no cause apart.

    The `condition` may be a node. Its edges go, since every mechanism may differ by it anyway.
    So do the learned edges of the clock, which say when a change came and not why, or what the
    trend says again.
    """
    graph = found.graph
    dags, clock = _dags(found, seed), {table.time, *table.dated}
    curves = [own.name for own in found.factors if is_curve_in_time(own)]
    told = (condition or curves) and found.support is not None
    when = {condition, *clock} if told else {condition}
    unrolled &= table.times is not None
    lags = {n: v for n in graph.nodes if unrolled and (v := split_lag(n)[0]) != n and v in table}
    if found.support is not None:
        dags = _with_weak_edges(graph, dags, table, outcome.variable, lags)
    others = ~graph.node_set([name for name in graph.nodes if name in when])
    dags = [[own & others for own in dag] for dag in dags]
    counted = Counter(
        _with_factors(_families(graph, dag, outcome.variable, lags), found) for dag in dags
    )
    if PERIOD in table and found.support is None and not lags and _is_one_series(table):
        counted = Counter({_with_inertia(own): count for own, count in counted.items()})
    needed = {n for own in counted for name, parents in own for n in (name, *parents)}
    _check_no_hidden_causes(graph, needed, outcome.variable)
    past = in_order(n for n in needed if unrolled and n != (v := split_lag(n)[0]) and v in table)
    table, rows = _with_past(table, past)
    if lacking := in_order(needed.difference(table.names)):
        raise InputError(
            f"{table.source}: no column holds {lacking[0]!r}, a cause of {outcome.variable}"
        )
    whole = table.select([*in_order(needed), *[PERIOD] * (PERIOD in table)])
    filled = _filled(whole, Graph.from_parents(graph.nodes, dags[0]), seed)
    period = values_of(whole.columns).get(PERIOD, np.zeros(len(whole), np.int16))
    short = PERIOD in whole and np.bincount(period[rows], minlength=2).min() < _ROWS_OF_A_PERIOD
    timed = {table.time, table.unit, *curves}
    decomposition = RowDecomposition(filled, past, timed, seed) if past or short else None
    kept = in_order(needed) if short else whole.names

    @cache
    def fitted(
        name: str, parents: tuple[str, ...], loop: tuple[str, ...]
    ) -> tuple[Mechanism, Mechanism]:
        """A parent that never varied in the longer period shows its effect only in both."""
        longer = rows & (period == np.bincount(period[rows]).argmax())
        varied = (np.ptp(filled[n].cells[longer]) for n in parents)
        used = longer if short and all(varied) else rows
        family = [n for n in kept if n in (name, *parents, PERIOD)]
        return _fitted(
            whole.select(family).take(used), filled.select(family).take(used), name, parents, loop
        )

    systems = []
    for families in tracked(counted):
        loops = on_loops(dict(families)) if past else {}
        fits = (fitted(name, parents, loops.get(name, ())) for name, parents in families)
        mechanisms, rivals = zip(*fits, strict=True)
        system = System(mechanisms, outcome, rivals, decomposition)
        systems.append((system, counted[families] / len(dags)))
    return systems


def _is_one_series(table: Table) -> bool:
    if table.times is None or table.units is not None:
        return False
    return is_serial(table, np.argsort(table.times), table[PERIOD].cells)


def _with_inertia(families: Families) -> Families:
    """In a series an arrow may take time, so each family's last values are parents too."""
    return tuple((n, (*own, *(lagged(v, 1) for v in (n, *own)))) for n, own in families)


def _with_past(table: Table, names: Sequence[str]) -> tuple[Table, NDArray[np.bool_]]:
    """With these lags as columns, and which rows have them. The others count in a period's mean
    all the same, so they start from their own values."""
    rows = np.ones(len(table), bool)
    if not (pairs := [split_lag(name) for name in names if name not in table]):
        return table, rows
    earlier = earlier_rows(table, [lag for _, lag in pairs])
    rows &= (earlier >= 0).all(axis=0)
    check_past(table, max(lag for _, lag in pairs), int(rows.sum()))
    earlier = np.where(earlier < 0, np.arange(len(rows)), earlier)
    past = (
        replace(table[name].take(own), name=lagged(name, lag))
        for (name, lag), own in zip(pairs, earlier, strict=True)
    )
    return replace(table, columns=(*table.columns, *past)), rows


def _dags(found: Discovery, seed: int) -> list[Relation]:
    graph, generator = found.graph, random.Random(seed)
    if found.support is not None:
        return drawn_dags(found.support, _DAGS, seed)
    if not any(graph.links.neighbours):
        return [graph.links.parents]
    if graph.to_pdag().extension() is None and graph.kind != "pdag":
        raise InputError("no DAG has this graph's arrows and colliders, so none can be fitted")
    return [draw(graph.to_pdag(), generator) for _ in range(_DAGS)]


def _check_no_hidden_causes(graph: Graph, needed: set[str], outcome: str) -> None:
    for a, mark, b in graph.edges:
        inside = (a in needed) + (b in needed)
        if (mark in ("<->", "<?>") and inside == 2) or ("o" in mark and inside):
            raise InputError(
                f"{a} {mark} {b} allows a hidden common cause, so the shares in {outcome} are not "
                "identified; `ask` gives the effects that are"
            )


def _with_weak_edges(
    graph: Graph, dags: list[Relation], table: Table, outcome: str, lags: dict[str, str]
) -> list[Relation]:
    """An edge that wasn't learned is no effect of 0, so the rows give the number."""
    target, place = _as_numbers(table[outcome]), graph.index[outcome]
    ranked = sorted(
        (node for node, name in enumerate(graph.nodes) if name in table and name not in lags),
        key=lambda node: -abs(round(float(_as_numbers(table[graph.nodes[node]]) @ target), 9)),
    )
    changed: list[Relation] = []
    for dag in dags:
        taken = reach(1 << place, reverse(dag)) | dag[place]
        more = node_set([node for node in ranked if not taken >> node & 1][:_MOST_OFFERED])
        changed.append([own | more * (node == place) for node, own in enumerate(dag)])
    return changed


def _as_numbers(column: Column) -> Floats:
    """Centred, and of length 1."""
    if (numbers := numbers_of(column)) is None:
        assert isinstance(column, Categorical)
        numbers = (column.codes == np.bincount(column.codes + 1)[1:].argmax()).astype(float)
    numbers = np.nan_to_num(numbers - np.nanmean(numbers))
    return np.asarray(numbers / (np.linalg.norm(numbers) or 1))


def _families(graph: Graph, dag: Relation, outcome: str, lags: dict[str, str]) -> Families:
    names, up = graph.nodes, list(dag)
    for name, variable in lags.items():
        up[graph.index[name]] = 1 << graph.index[variable] if variable in graph.index else 0
    left = reach(1 << graph.index[outcome], up) & ~graph.node_set([*lags])
    families = []
    while left:
        node = next(node for node in members(left) if not dag[node] & left)
        families.append((names[node], tuple(graph.names(dag[node]))))
        left &= ~(1 << node)
    past = {lags[name] for _, parents in families for name in parents if name in lags}
    return (*((name, ()) for name in in_order(past.difference(names))), *families)


def _with_factors(families: Families, found: Discovery) -> Families:
    """Each hidden factor that moves one of the variables, as its parent."""
    moving = {name: [f.name for f in found.factors if name in f.loadings] for name, _ in families}
    roots = in_order(factor for own in moving.values() for factor in own)
    return (*((name, ()) for name in roots), *((n, (*own, *moving[n])) for n, own in families))


def _filled(table: Table, dag: Graph, seed: int) -> Table:
    for column in table.columns:
        if (~column.missing).sum() < FEWEST_ROWS:
            raise InputError(f"{table.source}: {column.name!r} has fewer than {FEWEST_ROWS} values")
        size = np.nanmax(np.abs(column.values)) if isinstance(column, Continuous) else 1
        if size and not 1 / MAX_MAGNITUDE < size < MAX_MAGNITUDE:
            raise LimitError(
                f"{table.source}: the numbers in {column.name!r} are about {size:.0e}; "
                "change the column's unit"
            )
    if not any(column.missing.any() for column in table.columns):
        return table
    places = {name: place for place, name in enumerate(table.names)}
    parents = [
        node_set(places[n] for n in (*dag.parents(name), PERIOD) if n in places)
        if name in dag.index
        else 0
        for name in table.names
    ]
    imputer = Imputer(table, np.random.default_rng(seed), curved=True)
    imputer.run(parents, _SWEEPS)
    return imputer.filled()


def _fitted(
    whole: Table, filled: Table, name: str, causes: tuple[str, ...], loop: tuple[str, ...]
) -> tuple[Mechanism, Mechanism]:
    """With the sampling error of as many independent, whole rows as these are worth; and a rival.

    In a change, setting a variable is one way in which its mechanism may differ.
    """
    rows = np.ones(len(whole), bool) if PERIOD in whole else ~whole.rows_where_cut(name)
    if rows.sum() < FEWEST_ROWS:
        rows, causes = np.ones(len(whole), bool), ()
    family = filled.select([name, *causes, *[PERIOD] * (PERIOD in whole)]).take(rows)
    own = _mechanism(family, loop)
    lacking = np.any([whole[one].missing[rows] for one in family.names], axis=0).mean()
    share = max(1 - lacking, FEWEST_ROWS / len(family)) / _design_effect(own, family)
    return _resting_on(own, share), with_missed_curve(own, family, but=loop)


def _resting_on(own: Mechanism, share: float) -> Mechanism:
    if share == 1:
        return own
    if isinstance(own, Regression):
        return own.resting_on(share * own.fitted_rows)
    assert isinstance(own, LinearGaussian | ConditionalTable)
    assert own.counts is not None
    if isinstance(own, ConditionalTable):
        return replace(own, counts=own.counts * share)
    assert own.scatter is not None
    counts = np.maximum(own.counts * share, np.minimum(own.counts, len(own.inputs) + 5))
    return replace(own, counts=counts, scatter=own.scatter * share)


def _mechanism(family: Table, loop: tuple[str, ...]) -> Mechanism:
    """A table or a line for each combination of states, if the rows suffice; else a regression."""
    child, *parents = family.columns
    parents = [one for one in parents if np.ptp(one.cells)]
    coded = [one for one in parents if isinstance(one, Categorical)]
    shape = tuple(len(one.states) for one in coded)
    parameters = math.prod(shape) * (1 + len(parents) - len(coded))
    enough = parameters <= max(len(family) / _ROWS_FOR_A_PARAMETER, 2)
    names = tuple(one.name for one in parents)
    if isinstance(child, Categorical):
        if len(coded) < len(parents) or not enough:
            return fit_logistic(child, parents)
        shape = (*shape, len(child.states))
        cells = flat_index([one.codes for one in (*coded, child)], shape)
        counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
        return ConditionalTable.estimated(child.name, child.states, names, counts, prior=0.01)
    if loop and len(parents) * 2 < len(family):
        return fit_around_loops(child, parents, loop)
    star = Graph([(one, "->", child.name) for one in names], nodes=[child.name, *names])
    rows = Table.of(family.columns)
    lines = fit_linear_gaussian(star, rows, child.name) if enough else None
    if lines is not None and lines.counts is not None and parents:
        few = coded and lines.counts.min() < _ROWS_FOR_A_PARAMETER * len(lines.inputs)
        lines = None if few or lines.unseen.any() else lines
    return fit_numeric(child, parents, lines)


def _design_effect(own: Mechanism, family: Table) -> float:
    """How many times the variance of the residuals' mean is that of independent rows."""
    if (order := in_sequence(family)) is None:
        return 1.0
    values = values_of(family.columns)
    if isinstance(own, CategoricalMechanism):
        means = np.arange(len(own.states)) @ own.chances(values)
    else:
        assert isinstance(own, NumericMechanism)
        means = own.moments(values)[0]
    return design_effect((values[own.variable] - means)[order])
