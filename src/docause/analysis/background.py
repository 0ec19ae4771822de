"""What each test of a graph is given besides its own variables, where rows belong together.

A graph leaves out what `learn` and `ask` allow for by themselves: a series' trend and seasons, the
levels of a panel's units and periods and, if it draws no lags, the step before.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.analysis.autocorrelation import drift, in_sequence
from docause.base.names import in_order, lagged, split_lag
from docause.discovery.temporal.absorbing import absorbed_groups, as_factors, within
from docause.discovery.temporal.seasons import cycles, waves
from docause.estimation.temporal.paths import is_lag
from docause.graphs.graph import Graph
from docause.tables.clocks import is_calendar
from docause.tables.codes import numbered
from docause.tables.columns import MAX_STATES
from docause.tables.lags import FEWEST_ROWS, blocks_of, earlier_rows, with_lags
from docause.tables.serial import is_series
from docause.tables.table import Categorical, Column, Continuous, Table
from docause.tables.units import has_many_units, standard_numbers

_DRIFTING = 0.15
"""The share of a series' variance in its slowest swings, beyond what its memory gives."""


class Background(NamedTuple):
    """Columns that are no nodes of the graph, and the table that holds them."""

    table: Table
    shared: Sequence[str] = ()
    """Those that every test is given."""
    lasts: Mapping[str, str] = {}
    """By variable, the one that a test which is about it, or is given it, is given too."""
    notes: Sequence[str] = ()


def background_of(graph: Graph, table: Table, *, learned: bool) -> Background:
    """A graph that was `learned` has the edges that remain within units and periods."""
    names = [name for name in graph.nodes if name in table and not table[name].missing.all()]
    table, notes, added = table.select(names), [], list[Column]()
    moving = [name for name in names if name != table.unit and not is_calendar(table, name)]
    inert = not learned and not any(is_lag(graph, name) for name in names) and _has_inertia(table)
    for groups in absorbed_groups(table, few=table.unit is None) if learned else ():
        if groups is table.units and groups.max() < MAX_STATES:
            added.append(_levels("\0unit", groups))
        else:
            table = within(table, groups)[0]
            fixed = table.time if groups is table.times else table.unit
            columns = (_levels(c.name, 0 * groups) if c.name == fixed else c for c in table.columns)
            table = replace(table, columns=tuple(columns))
    if table.times is not None and not has_many_units(table):
        values = standard_numbers(table.select(moving), but=[])
        if {*names} - {*moving} <= {table.time, table.unit} and (
            own := cycles(values, table.times)
        ):
            curves = as_factors(table, moving, waves(table.times, own), "\0season")
            added += [Continuous(curve.name, curve.scores) for curve in curves]
            notes.append("each test allows for the cycles that the series follow")
        present = [split_lag(name)[1] == 0 for name in in_order(moving)[: len(values)]]
        if sum(drift(own[in_sequence(table)]) > _DRIFTING for own in values[present]) > 1:
            added.append(_levels("\0stretch", blocks_of(table)))
            notes.append(f"the series drift, so each test is within {isqrt(len(table))} steps")
    table = replace(table, columns=(*table.columns, *added))
    lasts = {name: lagged(name, 1) for name in moving if inert}
    notes += ["an arrow may take a step, so each test is given its variables' last values"] * inert
    return Background(with_lags(table, lasts.values()), [own.name for own in added], lasts, notes)


def _levels(name: str, groups: NDArray[np.integer]) -> Categorical:
    codes = numbered(groups).astype(np.int16)
    return Categorical(name, tuple(map(str, range(codes.max() + 1))), codes)


def _has_inertia(table: Table) -> bool:
    """Whether the rows follow on from each other, and most have their last step."""
    least = max(len(table) / 2, FEWEST_ROWS)
    return is_series(table) and bool((earlier_rows(table, [1]) >= 0).sum() >= least)
