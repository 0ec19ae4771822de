"""The same question for each row of a table of evidence."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.base.errors import InputError, LimitError, located
from docause.graphs.nodesets import reach
from docause.models.junction_tree.engine import NOTHING, IndexedQuery
from docause.models.junction_tree.plans import in_bytes
from docause.models.mechanisms import CategoricalMechanism, NumericMechanism, values_of
from docause.models.model import Assignments, Model, normal
from docause.models.queries.gaussian import alike_rows, normal_laws, observe
from docause.models.queries.questions import NetworkQuery
from docause.models.queries.sampled import SampledQuery
from docause.models.results import ImpossibleError, Mixture
from docause.native.junction_tree.propagation import COLLECT
from docause.tables.table import Categorical, Continuous, Table

_FEW_VARIABLES = 5

Ask = Callable[[Assignments, Assignments], NetworkQuery | SampledQuery]
"""Makes the question for some evidence and interventions, besides those on every row."""


def answer_rows(
    model: Model, ask: Ask, table: Table, names: Sequence[str], do: Assignments, limit: float
) -> tuple[Floats, dict[str, Floats]]:
    """Each row's log-probability if no names are given, and else their marginals, by rows.

    Rows go through the compiled loops together. Those that leave a switch of a continuous variable
    open, or may lean on unseen combinations, are then put as questions of their own.
    """
    widths = [len(model.states.get(name, ("mean", "variance"))) for name in names]
    ask({}, {})
    if (needed := 8 * len(table) * (2 * sum(widths) + 3 * len(model.variables))) > limit:
        raise LimitError(
            f"the answers for {len(table):,} rows would need {in_bytes(needed)}; the limit is "
            f"{in_bytes(limit)}; ask for fewer variables or rows"
        )
    coded = (column for column in table.columns if isinstance(column, Categorical))
    known = np.all([c.codes < len(model.states[c.name]) for c in coded], axis=0)
    totals = np.where(known, np.zeros(len(table)), np.nan)
    found = {name: np.outer(totals, np.ones(w)) for name, w in zip(names, widths, strict=True)}
    fitted = any(own.counts is not None for own in model.mechanisms.values())
    with located(table.source):
        for rows, cut in _regimes(model, table, ~np.isnan(totals)):
            question = ask({}, {})
            if isinstance(question, SampledQuery):
                rows = rows if do else _by_mechanisms(model, table, rows, cut, totals, found)
            elif model.lines.keys().isdisjoint([*table.names, *names]):
                rows = _together(question, table, rows, cut, totals, found)
            else:
                together = _switched(model, table, rows)
                together &= not (
                    model.lines.keys() & cut or question.case.numbers.keys() & table.names
                )
                if together.any():
                    left = _together(question, table, rows[together], cut, totals, found)
                    _continuous(model, question.case, table, rows[together], totals, found)
                    rows = np.union1d(rows[~together], left)
            for row in rows.tolist():
                for lines in found.values():
                    lines[row] = np.nan
                with located(f"row {row + 1}"), suppress(*[ImpossibleError] * fitted):
                    _alone(ask, table, row, cut, totals, found)
    return totals, found


def _regimes(
    model: Model, table: Table, known: NDArray[np.bool_]
) -> Iterator[tuple[Integers, list[str]]]:
    for code, regime in enumerate(table.regimes):
        rows = np.flatnonzero(known & (table.regime_codes == code))
        if len(rows) and regime.shifted:
            raise InputError(
                f"row {rows[0] + 1}: {regime.shifted[0]!r} was shifted in a way that the table "
                "doesn't give; pass its new mechanism in `do`, with rows that name no target"
            )
        for name in regime.cut if len(rows) else ():
            if name not in table or table[name].missing[rows].any():
                raise InputError(f"{name!r} was set in some rows, but its value is missing")
        if len(rows):
            yield rows, [name for name in regime.cut if model.mechanism(name)]


def _by_mechanisms(
    model: Model,
    table: Table,
    rows: Integers,
    cut: Sequence[str],
    totals: Floats,
    found: dict[str, Floats],
) -> Integers:
    """Answer the rows that need no inference, and return the others.

    A row's density is a product if it shows all ancestors of its cells. A variable's own mechanism
    gives its law if the row shows its parents, and neither it nor any of its effects.
    """
    graph, shown = model.graph, dict.fromkeys(model.variables, np.zeros(len(rows), bool))
    shown |= {column.name: ~column.missing[rows] for column in table.columns}
    easy, names = np.ones(len(rows), bool), [*found] or [v for v in table.names if v not in cut]
    for name in names:
        has_parents = np.all([shown[parent] for parent in graph.parents(name)], axis=0)
        if found:
            below = graph.names(reach(graph.node_set([name]), graph.links.children))
            easy &= has_parents & ~np.any([shown[v] for v in below], axis=0)
        else:
            easy &= has_parents | ~shown[name]
    cells = values_of(table.columns)
    for name in names:
        own, some = model.mechanisms[name], rows[easy & (bool(found) | shown[name])]
        if not len(some):
            continue
        values = {v: cells[v][some] for v in (*own.parents, name) if v in cells}
        if not found:
            totals[some] += own.log_density(values)
        elif isinstance(own, CategoricalMechanism):
            found[name][some] = own.chances(values).T
        elif isinstance(own, NumericMechanism):
            found[name][some] = np.transpose(np.broadcast_arrays(*own.moments(values)))
        found.get(name, totals)[some[np.broadcast_to(own.extrapolates(values), len(some))]] = np.nan
    return np.asarray(rows[~easy])


def _together(
    question: NetworkQuery,
    table: Table,
    rows: Integers,
    cut: Sequence[str],
    totals: Floats,
    found: dict[str, Floats],
) -> Integers:
    """Answer these rows, and return the ones that need a question of their own."""
    engine, case = question.engine, question.case
    codes = np.full((len(rows), len(engine.names)), -1, np.int16)
    if not engine.names:
        return NOTHING
    for column in table.columns:
        if isinstance(column, Categorical):
            codes[:, engine.index[column.name]] = column.codes[rows]
    clash = (codes[:, case.cut] >= 0) & (codes[:, case.cut] != case.fixed[case.cut])
    codes[:, case.cut] = case.fixed[case.cut]
    keys = codes.view(f"V{codes.shape[1] * codes.itemsize}")[:, 0]
    _, firsts, back = np.unique(keys, return_index=True, return_inverse=True)
    distinct = codes[firsts].astype(np.int64)
    case.cut += [engine.index[name] for name in cut]
    case.fixed = distinct.min(axis=0)
    asked = np.array(sorted(engine.index[v] for v in found if v in engine.index), np.int64)
    targets = np.concatenate([asked, np.flatnonzero(distinct.max(axis=0) >= 0)])
    roles = engine.needed_roles(case, targets, np.ones(len(engine.names), np.int64))
    collecting = roles.copy()
    collecting[engine.alone + asked] |= COLLECT
    plan = engine.plan(case, collecting, passes=2, uses=len(distinct))
    if not plan.fits(case.memory_limit):
        return rows
    ends, ones = engine.sizes[asked].cumsum(), np.ones(len(distinct))
    out = np.zeros((len(distinct), engine.sizes[asked].sum() + 1))
    logs = engine.run_rows(engine.values, collecting, plan, distinct, ones, out)
    for variable, end in zip(asked, ends, strict=True):
        found[engine.names[variable]][rows] = out[back, end - engine.sizes[variable] : end]
    totals[rows], again = logs[back], (logs == -math.inf) & bool(found)
    if unseen := question.unseen:
        least, most = (
            engine.run_rows(values, roles, plan, distinct, ones, np.zeros((1, 1)))
            for values in (unseen.known, unseen.highest)
        )
        again |= least < most + math.log1p(-unseen.negligible)
    return np.asarray(rows[again[back] | clash.any(axis=1)])


def _switched(model: Model, table: Table, rows: Integers) -> NDArray[np.bool_]:
    """Which rows show every switch, so that their continuous cells tell nothing of the others."""
    shown = np.full(len(rows), not any(own.unseen.any() for own in model.lines.values()))
    for name in {name: 0 for own in model.lines.values() for name in own.switches}:
        shown &= ~table[name].missing[rows] if name in table else False
    return shown


def _continuous(
    model: Model,
    case: IndexedQuery,
    table: Table,
    rows: Integers,
    totals: Floats,
    found: dict[str, Floats],
) -> None:
    """Add the continuous part of rows that show every switch, by pattern of missing cells."""
    names, absent = list(model.lines), np.full(len(table), np.nan)
    lines = [normal(v, case.numbers[v], 0) if v in case.numbers else model.lines[v] for v in names]
    cells = {c.name: c.values for c in table.columns if isinstance(c, Continuous)}
    values = np.array([cells.get(name, absent) for name in names]).T
    switches = {name for own in lines for name in own.switches}
    codes = {
        c.name: c.codes for c in table.columns if c.name in switches and isinstance(c, Categorical)
    }
    answers, missing = np.zeros((2, len(table), len(names))), np.isnan(values)
    for same in alike_rows(np.array([*codes.values(), table.regime_codes]), rows):
        mean, root = normal_laws(lines, {v: own[same[:1]] for v, own in codes.items()}, {}, 1)
        for alike in alike_rows(missing.T.view(np.int8), same):
            means, roots = mean.repeat(len(alike), axis=0), root.copy()
            seen = np.flatnonzero(~missing[alike[0]]).tolist()
            totals[alike] += observe(means, roots, names, seen, values[alike][:, seen])
            answers[0, alike], answers[1, alike] = means, (roots[0] ** 2).sum(axis=1)
    for place, name in enumerate(names):
        if name in found:
            found[name][rows] = answers[:, rows, place].T


def _alone(
    ask: Ask, table: Table, row: int, cut: Sequence[str], totals: Floats, found: dict[str, Floats]
) -> None:
    cells: dict[str, object] = {}
    for column in table.columns:
        if isinstance(column, Categorical):
            if column.codes[row] >= 0:
                cells[column.name] = column.states[column.codes[row]]
        elif not math.isnan(column.values[row]):
            cells[column.name] = float(column.values[row])
    question = ask(cells, {name: cells[name] for name in cut})
    totals[row] = math.nan if found else question.log_probability()
    every = question.all_marginals() if len(found) > _FEW_VARIABLES else {}
    for name, lines in found.items():
        answer = every[name] if every else question.marginal(name)
        if isinstance(answer, Mixture):
            lines[row] = answer.mean, answer.variance
        else:
            lines[row] = list(answer.values()) if isinstance(answer, dict) else answer
