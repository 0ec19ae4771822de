"""The cheapest experiments that would give a question one answer, hidden causes or not."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

from docause.base.experiment import Experiment
from docause.base.names import in_order
from docause.design.costs import Costs
from docause.design.plan import rounded
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members
from docause.identification.estimand import estimands_of
from docause.identification.identify import helpful_experiments, is_identified
from docause.identification.query import Query

if TYPE_CHECKING:
    from docause.graphs.checks import Trial
    from docause.tables.table import Table

Need = tuple[NodeSet, NodeSet]
"""What to set, and what to record."""

_MARGINS = 1.5
"""Three standard errors, in margins of a 95% interval."""


def best_answer(found: Discovery, query: Query, seed: int = 0) -> Answer:
    """The graph's answer or, if that is open, its PAG's, which also knows where no collider is.

    Rows in which just the query's causes were set overrule a graph that they contradict. With
    hidden causes they also answer what the graph leaves open.
    """
    own = answer(found.graph, query, table=found.table, seed=seed, learned=True)
    if not own.identified and found.pag is not None and is_identified(found.pag, query):
        own = answer(found.pag, query, table=found.table, seed=seed, learned=True)
    if found.table is None or not (own.identified or found.graph.has_hidden_causes):
        return own
    direct = _direct_answer(found.table, query, seed)
    if direct is None:
        return own
    trusted = not found.graph.has_hidden_causes or is_identified(found.graph, query)
    if trusted and _agree(own, direct):
        return own
    if direct.identified:
        return direct
    rows = [
        new if new.value is not None else old
        for old, new in zip(own.rows, direct.rows, strict=True)
    ]
    assumptions = list(dict.fromkeys(own.assumptions + direct.assumptions))
    settled = all(row.value is not None for row in rows)
    return replace(own, identified=settled, rows=rows, assumptions=assumptions)


def is_answered(found: Discovery, query: Query) -> bool:
    """Whether the graph, with the rows if it has any, gives the question one value."""
    estimands_of(found.graph, query)
    if found.table is None or not _has_values(found.table, query):
        done = [found.graph.names(trial.cut) for trial in _covering(found, query)]
        graphs = filter(None, (found.graph, found.pag))
        return any(is_identified(graph, query, experiments=done) for graph in graphs)
    return best_answer(found, query).identified


def settling_experiments(
    found: Discovery, query: Query, costs: Costs, most_targets: int | None = None
) -> list[Experiment]:
    """For an open question, those that together settle it. Empty if none are possible."""
    graph, most = found.graph, most_targets or math.inf
    ways = [
        way
        for way in _ways(found, query, costs)
        if way and all(t.bit_count() <= most and costs.of(t, m) < math.inf for t, m in way)
    ]
    best = min(ways, key=lambda way: sum(costs.weighted(*need) for need in way), default=[])
    return [
        Experiment(
            graph.names(targets),
            graph.names(measured & ~targets),
            rounded(costs.of(targets, measured)),
            rounded(costs.utility(1 / len(best), costs.weighted(targets, measured))),
        )
        for targets, measured in sorted(best, key=lambda need: costs.weighted(*need))
    ]


def _direct_answer(table: Table, query: Query, seed: int) -> Answer | None:
    """The answer from the query's own experiment, under a graph that rules nothing out."""
    import numpy as np

    names = query.variables
    causes, *others = (in_order(one.variable for one in term.do) for term in query.terms)
    if not causes or others not in ([], [causes]) or any(term.among for term in query.terms):
        return None
    own = [regime.cut == causes and not regime.shifted for regime in table.regimes]
    kept = np.array(own)[table.regime_codes]
    for name in names:
        kept = kept & ~table[name].missing
    if not kept.any():
        return None
    blank = Graph([(a, "o-o", b) for a, b in combinations(names, 2)], nodes=names, kind="pag")
    found = answer(blank, query, table=table.select(names).take(kept), seed=seed)
    if all(row.value is None for row in found.rows):
        return None
    assumed = f"the rows in which {', '.join(causes)} {'were' if causes[1:] else 'was'} set"
    further = found.assumptions[len(answer(blank, query).assumptions) :]
    return replace(found, assumptions=[f"{assumed} are otherwise typical", *further])


def _agree(one: Answer, other: Answer) -> bool:
    """Whether the first has every value that the other has, to within three standard errors."""
    for row, its in zip(one.rows, other.rows, strict=True):
        if its.value is None or not its.interval:
            continue
        if row.value is None:
            return False
        if row.interval:
            up = its.value > row.value
            margin = math.hypot(row.interval[up] - row.value, its.interval[not up] - its.value)
            if abs(its.value - row.value) > _MARGINS * margin:
                return False
    return True


def _ways(found: Discovery, query: Query, costs: Costs) -> Iterator[list[Need]]:
    """Setting the causes themselves, and setting whatever breaks each hedge most cheaply."""
    graph, goals, trials = found.graph, estimands_of(found.graph, query), _trials(found)
    if any(goal.natural for goal in goals):
        return
    direct = dict.fromkeys((goal.causes, goal.variables) for goal in goals if goal.causes)
    yield [need for need in direct if not _is_held(found, need, trials)]
    if graph.kind == "pdag":  # its members need different experiments
        return
    done = [graph.names(trial.cut) for trial in _covering(found, query)]
    helps = helpful_experiments(
        graph, query, cost=lambda name: costs.intervene[graph.index[name]], experiments=done
    )
    needs = [(graph.node_set(targets), graph.node_set(measure)) for targets, measure in helps or ()]
    yield [need for need in needs if not _is_held(found, need, trials)]


def _trials(found: Discovery) -> list[Trial]:
    if found.table is None:
        return []
    from docause.design.past_experiments import rows_by_node
    from docause.stats.independence.comparisons import trials_in

    return [trial for trial in trials_in(rows_by_node(found)) if trial.cut and not trial.shifted]


def _covering(found: Discovery, query: Query) -> list[Trial]:
    """The experiments that recorded every variable, or else are the question's own."""
    graph, goals = found.graph, estimands_of(found.graph, query)
    everything = (1 << len(graph.nodes)) - 1
    return [
        trial
        for trial in _trials(found)
        if trial.measured == everything
        or all(trial.cut == g.causes and not g.variables & ~trial.measured for g in goals)
    ]


def _is_held(found: Discovery, need: Need, trials: list[Trial]) -> bool:
    """Whether the rows hold this experiment, with its targets at all their values."""
    targets, measured = need
    return any(
        trial.cut == targets
        and not (measured | targets) & ~trial.measured
        and all(_takes_all_values(found, trial, node) for node in members(targets))
        for trial in trials
    )


def _takes_all_values(found: Discovery, trial: Trial, node: int) -> bool:
    assert found.table is not None
    column = found.table[found.graph.nodes[node]]
    own = column.take((found.table.regime_codes == trial.regime) & ~column.missing)
    return len(set(own)) >= len(getattr(column, "states", "ab"))


def _has_values(table: Table, query: Query) -> bool:
    """Whether rows can give numbers: a continuous variable needs a value, or its mean asked."""
    continuous = {name for name in query.variables if not hasattr(table[name], "states")}
    chances = (term for term in query.terms if term.kind == "P" and term.threshold is None)
    outcomes = {mention.variable for term in chances for mention in term.outcomes}
    return not continuous & {*outcomes, *query.ranging}
