"""From a model and its rows to an `Attribution`: what is asked, what it rests on, and its notes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from docause.analysis.attribution import root_causes, shapley
from docause.analysis.attribution.outcomes import ScoredOutcome, numbers_of, spelled_numbers
from docause.analysis.attribution.periods import PERIOD, Periods
from docause.analysis.attribution.result import Attribution
from docause.analysis.attribution.shapley import System
from docause.analysis.attribution.shares import Shares, estimated_shares
from docause.analysis.attribution.systems import FEWEST_ROWS, likely_systems
from docause.analysis.autocorrelation import in_sequence
from docause.analysis.verdict import some_of
from docause.base.errors import InputError, unknown_name
from docause.base.names import in_order, matching, split_lag
from docause.discovery.result import Discovery, as_discovery
from docause.graphs.nodesets import reach, reverse
from docause.identification.query import as_number
from docause.models.class_network import ClassNetwork
from docause.models.mechanisms import Values, values_of
from docause.models.model import Model
from docause.models.queries.row_tables import typed_rows
from docause.models.sampling import ancestral
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.dates import date_readings
from docause.tables.table import Categorical, Column, Continuous, Table

_DRAWS = 200_000


def of_outcome(
    model: Any,
    table: Table | None,
    text: str,
    row: Any,
    periods: Periods | None,
    confidence: float,
    seed: int,
) -> Attribution:
    """The shares in an outcome's change, in a row's outcome, or else in its variance."""
    found, table = as_discovery(model), _rows(model, table, periods, seed)
    if table is None:
        kinds = {name: model.states.get(name) for name in model.variables}
    else:
        kinds = {c.name: getattr(c, "states", None) for c in table.columns if c.name != PERIOD}
    dated = [] if table is None else [name for name in table.dated if not kinds.get(name)]
    cells = None if row is None else _one_row(row, kinds, dated)
    outcome = _outcome(text, found, kinds, cells, table)
    if table is None:
        systems = [(System(model.above([outcome.variable]), outcome), 1.0)]
        drawn = ancestral(systems[0][0].mechanisms, {}, _DRAWS, np.random.default_rng(seed))
        column = outcome.of(drawn[outcome.variable])
    else:
        own = table[outcome.variable]
        column = np.where(own.missing, np.nan, outcome.of(own.cells))
        condition = None if periods is None else periods.condition
        _check_seen(column, table, outcome, periods)
        systems = likely_systems(found, table, outcome, condition, seed, unrolled=row is None)
    names = dict.fromkeys(own.variable for system, _ in systems for own in system.mechanisms)
    others = [name for name in found.graph.nodes if name in kinds and not split_lag(name)[1]]
    variables, notes = in_order([*names, *others]), [*_graph_notes(found, systems, table)]
    mean = float(np.nanmean(column if periods is None else column[~periods.later]))
    result = Attribution("drivers", {}, {}, confidence, outcome.label, mean)

    def shares(swap: shapley.Swap, value: float | None = None) -> Shares:
        total = None if value is None else value - mean
        return estimated_shares(systems, swap, total, variables, confidence, seed)

    if periods is not None:
        value = float(np.nanmean(column[periods.later]))
        result = replace(result, kind="change", value=value, periods=periods.labels)
        parts = shares(shapley.other_period, value)
    elif cells is not None:
        values = _row_values(cells, list(names), kinds, found, table)
        notes += _row_notes(values, systems)
        value = float(outcome.of(values[outcome.variable])[0])
        result = replace(result, kind="row", value=value)
        parts = shares(shapley.noise_of(values), value)
    else:
        if np.nanmin(column) == np.nanmax(column):
            raise InputError(f"{outcome.label} never varies, so nothing drives it")
        parts = shares(shapley.other_noise)
        result = replace(result, unexplained=abs(parts.values.pop(outcome.variable)))
        if (series := systems[0][0].rows) is not None and series.wanders(outcome):
            notes.append(
                f"{outcome.label} wanders like a random walk, whose level has no fixed variance. "
                "The shares are of the variance of its changes from one step to the next."
            )
        raised = [
            f"{name}={states[1]}"
            for name, share in parts.values.items()
            if share and (states := kinds.get(name)) and spelled_numbers(states) is None
            if len(states) == 2 and name not in parts.unsigned
        ]
        notes += [f"Signs are those of the effect of {some_of(raised)}."] * bool(raised)
        if both := [n for n in parts.unsigned if n in parts.values and parts.intervals[n][0] > 0]:
            notes.append(
                f"No one sign holds for {some_of(both)}; such shares are given as positive."
            )
    assumed = ["no hidden common causes" + " but the factors" * bool(found.factors)]
    assumed += ["under other causes, each variable would keep the rank of its noise"] * (
        not periods
    )
    assumed += ["the rows are independent draws"] * (
        table is not None and in_sequence(table) is None
    )
    return replace(
        result, shares=parts.values, intervals=parts.intervals, assumptions=assumed, notes=notes
    )


def of_system(model: Any, periods: Periods, confidence: float, independent: bool) -> Attribution:
    """The mechanisms that changed. With no `model`, any variable may cause any other."""
    table, later, labels, _ = periods
    if (rows := int((~later).sum())) < root_causes.FEWEST_ROWS:
        raise InputError(
            f"{table.source}: the baseline {labels[0]!r} has {rows} rows, and "
            f"{root_causes.FEWEST_ROWS} are needed to tell what is usual"
        )
    causes, possible = _possible_causes(model, table)
    if not causes:
        raise InputError(f"{table.source}: no column is left to compare")
    order = in_sequence(table)
    serial = not independent and (order is not None or not _is_sorted(table, later))
    order = np.arange(len(table)) if order is None else order
    order = order[np.argsort(later[order], kind="stable")]
    found = root_causes.root_causes(
        table.select(causes).take(order), rows, causes, possible, serial, confidence
    )
    assumed = ["the baseline shows how far each variable usually wanders"]
    left_out = [n for n in table.names if n not in causes and not split_lag(n)[1]]
    notes = [*table.notes, *[f"not compared: {some_of(left_out)}"] * bool(left_out)]
    if len(found.significant) >= root_causes.MANY:
        notes.append(
            "So many changes suggest that the baseline is too short, or that something unmeasured "
            "moved. Their z-scores are weighed by how many times over each level changed."
        )
    return replace(found, periods=labels, assumptions=assumed, notes=notes)


def with_factors(model: Any, table: Table | None) -> Table | None:
    """The rows with a column for each hidden factor, which the learned edges take as given.
    It is missing in the rows that learning left out."""
    if table is None or not isinstance(model, Discovery) or not model.factors:
        return table
    places = np.full(len(table), -1)
    if model.table is not None and (names := [n for n in model.table.names if n in table]):
        both = [[own[n].cells for n in names] for own in (model.table, table)]
        keys = np.unique(np.nan_to_num(np.hstack(both)), axis=1, return_inverse=True)[1].ravel()
        learned = np.full(len(keys), -1)
        learned[keys[: len(model.table)]] = np.arange(len(model.table))
        places = learned[keys[len(model.table) :]]
        if len(table) == len(model.table) and (keys[: len(table)] == keys[len(table) :]).all():
            places = np.arange(len(table))  # equal rows keep their own draws
    if np.mean(places < 0) > 0.5:
        raise InputError(
            "this result has hidden factors, whose scores belong to the rows that it was learned "
            "from; explain the table itself, or learn with factors=0"
        )
    scores = (Continuous(own.name, np.append(own.scores, np.nan)[places]) for own in model.factors)
    return replace(table, columns=(*table.columns, *scores))


def _rows(model: Any, table: Table | None, periods: Periods | None, seed: int) -> Table | None:
    """None for a network that answers by itself. A class has as many as it was fitted to."""
    if periods is not None:
        period = Categorical(PERIOD, ("0", "1"), periods.later.astype(np.int16))
        return replace(periods.table, columns=(*periods.table.columns, period))
    if table is None and isinstance(model, ClassNetwork):
        rows = min(own.fitted_rows for own in model.observed.mechanisms.values())
        return model.sample(int(min(rows or _DRAWS, _DRAWS)), seed=seed)
    if table is None and not isinstance(model, Model):
        raise InputError("a graph alone has no shares: give its rows as data")
    return table


def _outcome(
    text: str, found: Discovery, kinds: dict[str, Any], row: Table | None, table: Table | None
) -> ScoredOutcome:
    """`Y=yes` is that state's chance. Without one, states count as the numbers that they spell;
    else the state is the row's, the second of two, or the commonest."""
    nodes = [name for name in found.graph.nodes if name in kinds]
    written, sign, state = (text, "", "") if matching(text, nodes) else text.partition("=")
    if (name := matching(written.strip(), nodes)) is None:
        aside = {**found.set_aside, **(table.set_aside if table is not None else {})}
        if written in aside or written in found.graph.index:
            raise InputError(
                f"{written!r} can't be explained: it is {aside.get(written, 'no column')}"
            )
        raise unknown_name("outcome", written.strip(), nodes)
    if (states := kinds[name]) is None:
        if sign:
            raise InputError(f"{name!r} is continuous, so it has no state {state.strip()!r}")
        return ScoredOutcome(name, name)
    if not sign and (numbers := spelled_numbers(states)) is not None:
        return ScoredOutcome(name, name, numbers)
    if sign:
        number = as_number(state := state.strip())
        same = (one for one in states if number is not None and as_number(one) == number)
        if (state := matching(state, states) or next(same, "")) not in states:
            raise unknown_name(f"state of {name}", text.partition("=")[2].strip(), states)
    elif row is not None and name in row and next(iter(row[name])) in states:
        state = str(next(iter(row[name])))
    elif len(states) > 2 and table is not None:
        state = states[np.bincount(table[name].cells + 1)[1:].argmax()]
    else:
        state = states[-1]
    return ScoredOutcome(name, f"{name}={state}", np.array([one == state for one in states], float))


def _check_seen(column: Any, table: Table, outcome: ScoredOutcome, periods: Periods | None) -> None:
    parts = (
        {"": slice(None)}
        if periods is None
        else {f" in {label!r}": periods.later == side for side, label in enumerate(periods.labels)}
    )
    for where, rows in parts.items():
        if (seen := int(np.isfinite(column[rows]).sum())) < FEWEST_ROWS:
            raise InputError(
                f"{table.source}: {outcome.variable!r} has {seen} of the {FEWEST_ROWS} values that "
                f"are needed{where}" + "; to explain one row, give it as the row" * bool(where)
            )


def _one_row(row: Any, kinds: dict[str, Any], dated: Collection[str]) -> Table:
    """A mapping, a row of a pandas frame, or a table of one row."""
    if hasattr(row, "items") and all(np.ndim(cell) == 0 for _, cell in row.items()):
        row = [{name: _day(cell) if name in dated else cell for name, cell in row.items()}]
    elif isinstance(row, int | float):
        raise InputError(f"the row is its cells, as in {{'X': 1, 'Y': 2}}, and not {row!r}")
    cells = typed_rows(row, kinds, "the row")
    if len(cells) != 1:
        raise InputError(f"{cells.source}: one row is explained at a time, not {len(cells):,}")
    return cells


def _day(cell: Any) -> Any:
    """A date as the table holds it, in days since 1970."""
    days = date_readings([str(cell)])
    return float(days["plain"][0]) if "plain" in days else cell


def _row_values(
    row: Table, needed: list[str], kinds: dict[str, Any], found: Discovery, table: Table | None
) -> Values:
    factors = {factor.name: factor.columns for factor in found.factors if factor.name in needed}
    needed = [name for name in needed if name not in factors]
    needed += [name for columns in factors.values() for name in columns]
    if lacking := [n for n in in_order(needed) if n not in row or row[n].missing[0]]:
        raise InputError(f"{row.source} has no value for {some_of(lacking)}, which the shares need")
    values = values_of(row[name] for name in needed)
    for name in (name for name in needed if kinds[name] and values[name][0] >= len(kinds[name])):
        state = str(next(iter(row[name])))
        raise InputError(f"{row.source}: {unknown_name(f'state of {name}', state, kinds[name])}")
    for name, columns in factors.items():
        assert table is not None
        both = np.array([np.append(_numbers(table[n]), _numbers(row[n])) for n in columns]).T
        both = np.nan_to_num(both - np.nanmean(both[:-1], axis=0))
        fit = WeightedLeastSquares(both[:-1], _numbers(table[name]))
        values[name] = both[-1:] @ fit.coefficients
    return values


def _numbers(column: Column) -> Any:
    numbers = numbers_of(column)
    return column.cells if numbers is None else numbers


def _row_notes(row: Values, systems: Sequence[tuple[System, float]]) -> list[str]:
    mechanisms = [own for system, _ in systems for own in system.mechanisms]
    for own in (own for own in mechanisms if hasattr(own, "states")):
        if own.log_density(row)[0] == -np.inf:
            raise InputError(
                f"the row has probability 0: {own.variable} can't be "
                f"{own.states[row[own.variable][0]]}"
                + f" with its values of {some_of(own.parents)}"
                * bool(own.parents)
            )
    far = in_order(own.variable for own in mechanisms if own.extrapolates(row).any())
    note = f"No fitted row had such causes of {some_of(far)}, so their shares are extrapolated."
    return [note] * bool(far)


def _graph_notes(
    found: Discovery, systems: Sequence[tuple[System, float]], table: Table | None
) -> Iterator[str]:
    yield from table.notes if table is not None else ()
    if len(systems) > 1:
        yield (
            f"The graph is in doubt: shares are averaged over {len(systems)} ways in which it may "
            "run, and the intervals span those. Saying what comes first narrows them."
        )
    yield from found.caveats


def _possible_causes(model: Any, table: Table) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Each variable's causes, now or earlier, and those that may be. A learned graph rules out only
    what is certain to come later."""
    found = None if model is None else as_discovery(model)
    learned = found is None or found.support is not None
    factors = [factor.name for factor in found.factors] if found else []
    unused = {table.time, table.unit, *table.dated, *factors}
    nodes = table.names if found is None or learned else found.graph.nodes
    own = (split_lag(name)[0] if split_lag(name)[0] in table else name for name in nodes)
    names = in_order(name for name in own if name in table and name not in unused)
    causes = {name: set[str]() for name in names}
    possible = {name: set(names) - {name} if learned else set[str]() for name in names}
    if found is not None and found.support is not None:
        graph, support = found.support.best, found.support
        below = reverse([a | b for a, b in zip(support.certain, support.known, strict=True)])
        for name in (name for name in names if name in graph.index):
            possible[name] -= set(graph.names(reach(1 << graph.index[name], below)))
    elif found is not None:
        for first, mark, b in found.graph.edges:
            if (a := first if first in causes else split_lag(first)[0]) == b:
                continue
            if a in causes and b in causes:
                (causes if mark == "->" else possible)[b].add(a)
                possible[a] |= {b} if mark not in ("->", "o->") else set()
    return causes, {name: possible[name] - causes[name] for name in names}


def _is_sorted(table: Table, later: Any) -> bool:
    """Whether each period is sorted by a column, which makes neighbours alike without any time."""
    numbers = (column.values for column in table.columns if isinstance(column, Continuous))
    return any(
        (np.diff(own := sign * values[~later]) >= 0).all()
        and len(np.unique(own)) > len(own) / 2
        and np.median(sign * values[later]) < own[-1]
        for values in numbers
        for sign in (1, -1)
    )
