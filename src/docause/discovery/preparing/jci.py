"""Joint causal inference (Mooij, Magliacane and Claassen 2020): soft interventions and conditions
as extra variables that have no causes.

A soft intervention's context is a required parent of its targets. A condition's context may be a
parent of anything, and the children that it gets are its targets (Eaton and Murphy 2007). Every
method then handles both unchanged. Contexts sort after all variables, whose indices so stay put.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, LimitError, unknown_name
from docause.base.names import in_order, matching, natural_key, split_lag
from docause.discovery.amending import SORTS_LAST, amended, pair_of
from docause.discovery.confidence.decisive import FEWEST_ROWS, gain_of, member_of, shift_decides
from docause.discovery.knowledge.order import class_of
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, members, node_set
from docause.stats.protocols import Score
from docause.tables.table import Categorical, Column, Table

MAX_CONDITIONS = 1000

_SLIGHT = 0.1


@dataclass(frozen=True, eq=False)
class Context:
    """A column that says which of some variables' mechanisms were in force."""

    column: Categorical
    children: NodeSet
    """The variables that it must point into or, for a condition, those that it may."""
    condition: str | None = None


def find_contexts(table: Table, baseline: str | None) -> tuple[list[Context], list[str]]:
    """The contexts of a sorted table, in the order of their names, and notes."""
    contexts, notes = _soft_contexts(table), []
    conditions = in_order(regime.condition for regime in table.regimes)
    if len(conditions) > MAX_CONDITIONS:
        raise LimitError(f"the table has {len(conditions):,} conditions; the limit is 1,000")
    reference = _stated_baseline(baseline, conditions)
    if len(conditions) > 1:
        if reference is None and "" not in conditions:
            reference = _most_central(table, conditions)
            notes.append(f"compared the conditions with {reference!r}; baseline names another")
        contexts += [_condition(table, name) for name in conditions if name != (reference or "")]
    return sorted(contexts, key=lambda context: natural_key(context.column.name)), notes


def with_contexts(
    table: Table, constraints: Constraints, contexts: Sequence[Context]
) -> tuple[Table, Constraints]:
    """The table and the constraints with the contexts as further variables."""
    allowed, required = list(constraints.allowed), list(constraints.required)
    for node, context in enumerate(contexts, start=len(table.columns)):
        for child in members(context.children):
            allowed[child] |= 1 << node
            required[child] |= (context.condition is None) << node
    roots = [0] * len(contexts)
    columns = table.columns + tuple(context.column for context in contexts)
    order = [*constraints.order, *roots] if constraints.order else ()
    return replace(table, columns=columns), replace(
        constraints, allowed=allowed + roots, required=required + roots, order=order
    )


def inferred_targets(
    parents: Relation, contexts: Sequence[Context], names: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """For each condition, the variables that its context points into."""
    return {
        context.condition: tuple(names[child] for child in _acted_on(parents, node, names))
        for node, context in enumerate(contexts, start=len(names))
        if context.condition is not None
    }


def _acted_on(parents: Relation, context: int, names: Sequence[str]) -> list[int]:
    """A context's children, but for a series' earlier values, which only share its condition."""
    children = (child for child in range(len(names)) if parents[child] >> context & 1)
    return [n for n in children if not (lag := split_lag(names[n]))[1] or lag[0] not in names]


def target_notes(
    parents: Relation, contexts: Sequence[Context], names: Sequence[str], score: Score
) -> list[str]:
    """The inferred targets in words, the most changed first. Batches differ a little in much."""
    notes = []
    for node, context in enumerate(contexts, start=len(names)):
        if context.condition is None:
            continue
        gains = {
            names[n]: round(gain_of(score, node, n, list(members(parents[n] ^ 1 << node))), 2)
            for n in _acted_on(parents, node, names)
        }
        ranked = sorted(gains, key=gains.__getitem__, reverse=True)
        slight = [name for name in ranked[1:] if gains[name] < _SLIGHT * gains[ranked[0]]]
        main = ", ".join(name for name in ranked if name not in slight) or "nothing further"
        rest = f", and far less on {', '.join(slight)}" if slight else ""
        notes.append(f"the condition {context.condition!r} was found to act on {main}{rest}")
    return notes


def with_targets(table: Table, targets: Mapping[str, Sequence[str]]) -> Table:
    """The table in which each condition is a soft intervention on these targets."""
    regimes = [
        replace(r, shifted=in_order({*r.shifted, *targets.get(r.condition, ())} - set(r.cut)))
        for r in table.regimes
    ]
    return table.with_regimes(regimes)


def without_contexts(
    found: Discovery,
    contexts: Sequence[Context],
    table: Table,
    problem: Problem,
) -> Discovery:
    """The result over the table's own variables, with the arrows that the contexts decided."""
    extended, size = member_of(found.graph, problem.constraints), len(table.columns)
    deciding = _deciding(extended, contexts, table, problem.score)
    shown = problem.known[:size]
    for cause, effect in deciding:
        shown[effect] |= 1 << cause

    def own(parents: Relation) -> list[NodeSet]:
        return [nodes & (1 << size) - 1 for nodes in parents[:size]]

    order = problem.constraints.order[:size]
    graph = Graph.from_pdag(table.names, class_of(own(extended), problem.targets, shown, order))

    said = {
        (a, b): "But too few rows show the change behind that direction, so it is left open."
        for a, mark, b in graph.edges
        if mark == "--" and graph.edges_between(a, b) != found.graph.edges_between(a, b)
    }
    for arrow, decided in deciding.items():
        said[pair_of(table.names, *arrow)] = (
            f"Of the two, {decided} alone, which shows the direction."
        )
    found = replace(
        found,
        graph=graph,
        confidences={p: c for p, c in found.confidences.items() if p[1] in table},
        arrows={p: c for p, c in found.arrows.items() if p[0] in table and p[1] in table},
        plausible=[own(parents) for parents in found.plausible],
        targets=inferred_targets(extended, contexts, table.names),
        notes=(*target_notes(extended, contexts, table.names, problem.score), *found.notes),
    )
    return amended(found, said=said)


def _deciding(
    parents: Relation, contexts: Sequence[Context], table: Table, score: Score
) -> dict[tuple[int, int], str]:
    """The arrows with just one end under a context, where enough rows show which way."""
    missing = [column.missing for column in table.columns]
    deciding = {}
    for effect, own in enumerate(parents[: len(missing)]):
        for cause in members(own & (1 << len(missing)) - 1):
            for place in members((own ^ parents[cause]) >> len(missing)):
                column = contexts[place].column
                states = column.codes[~(missing[cause] | missing[effect])]
                others = len(states) - np.bincount(states, minlength=1).max()
                if others >= FEWEST_ROWS and shift_decides(
                    score, parents, (cause, effect), -1 << len(missing)
                ):
                    end = effect if own >> len(missing) + place & 1 else cause
                    deciding[cause, effect] = f"{column.name} changed {table.names[end]}"
    return deciding


def _soft_contexts(table: Table) -> list[Context]:
    """One context for each way in which soft interventions split the regimes."""
    children: dict[tuple[int, ...], NodeSet] = {}
    regimes = sorted(table.regimes)
    shifted = {name for regime in regimes for name in regime.shifted}
    for node, name in enumerate(table.names):
        if name in shifted:
            versions = [regime if name in regime.shifted else None for regime in regimes]
            split = tuple(versions.index(version) for version in versions)
            children[split] = children.get(split, 0) | 1 << node
    places = [regimes.index(regime) for regime in table.regimes]
    contexts = []
    for split, nodes in children.items():
        distinct, codes = np.unique(split, return_inverse=True)
        if len(distinct) > 1:
            name = f"the shift of {' and '.join(table.names[node] for node in members(nodes))}"
            contexts.append(Context(_column(name, codes[places], table), nodes))
    return contexts


def _condition(table: Table, condition: str) -> Context:
    """It may point into any variable that it measured and is not already known to act on."""
    own = np.array([regime.condition == condition for regime in table.regimes])
    declared = set.intersection(
        *({*r.cut, *r.shifted} for r in table.regimes if r.condition == condition)
    )
    rows = np.flatnonzero(own[table.regime_codes])
    children = node_set(
        node
        for node, column in enumerate(table.columns)
        if column.name not in declared and not column.take(rows).missing.all()
    )
    name = f"the condition {condition}" if condition else "having no condition"
    return Context(_column(name, own, table), children, condition)


def _column(name: str, by_regime: NDArray[np.generic], table: Table) -> Categorical:
    codes = by_regime.astype(np.int16)
    states = tuple(map(str, range(codes.max() + 1)))
    return Categorical(SORTS_LAST + name, states, codes[table.regime_codes])


def _stated_baseline(baseline: str | None, conditions: Sequence[str]) -> str | None:
    if baseline is None:
        return None
    if not any(conditions):
        raise InputError("baseline names a condition, but the table has none; see --condition")
    if (found := matching(str(baseline), conditions)) is None:
        raise unknown_name("condition", str(baseline), filter(None, conditions))
    return found


def _most_central(table: Table, conditions: Sequence[str]) -> str:
    """The condition nearest to all rows. If each changes a few things, it is the untouched one.

    One without known targets is preferred, and of two that are equally near, the larger.
    """
    codes = np.array([conditions.index(r.condition) for r in table.regimes])[table.regime_codes]
    distances, sizes = np.zeros(len(conditions)), np.bincount(codes, minlength=len(conditions))
    for column in table.columns:
        profiles = _profiles(column, codes, len(conditions))
        distances += [np.nansum(abs(profiles - profile), axis=1) @ sizes for profile in profiles]
    untouched = {r.condition for r in table.regimes if not r.cut and not r.shifted}
    ranks = zip(conditions, distances.round(4).tolist(), sizes.tolist(), strict=True)
    return min(ranks, key=lambda rank: (rank[0] not in untouched, rank[1], -rank[2]))[0]


def _profiles(column: Column, groups: NDArray[np.intp], size: int) -> NDArray[np.float64]:
    """For each group of rows, the share of each state, or of each fifth of a continuous range."""
    present = ~column.missing
    if isinstance(column, Categorical):
        states, width = column.codes[present].astype(np.intp), len(column.states)
    else:
        values = column.values[present]
        states, width = np.digitize(values, np.quantile(values, [0.2, 0.4, 0.6, 0.8])), 5
    counts = np.bincount(groups[present] * width + states, minlength=size * width)
    counts = counts.reshape(size, width)
    totals = counts.sum(axis=1, keepdims=True)
    return np.where(totals > 0, counts / np.maximum(totals, 1), np.nan)
