"""The cheapest experiments that would give a question one answer, hidden causes or not."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from docause.base.experiment import Experiment
from docause.design.costs import Costs
from docause.design.plan import rounded
from docause.discovery.result import Discovery
from docause.estimation.answering import answer
from docause.estimation.settings import AskSettings
from docause.graphs.nodesets import NodeSet, members
from docause.identification.estimand import estimands_of
from docause.identification.identify import helpful_experiments, is_identified
from docause.identification.query import Query

if TYPE_CHECKING:
    from docause.graphs.checks import Trial
    from docause.tables.table import Table

Need = tuple[NodeSet, NodeSet]
"""What to set, and what to record."""


def is_answered(found: Discovery, query: Query, seed: int = 0) -> bool:
    """Whether the graph, with the rows if it has any, gives the question one value."""
    estimands_of(found.graph, query)
    if found.table is None or not has_values(found.table, query):
        done = [found.graph.names(trial.cut) for trial in _covering(found, query)]
        graphs = filter(None, (found.graph, found.pag))
        return any(is_identified(graph, query, experiments=done) for graph in graphs)
    if found.support is None:
        return answer(found.graph, query, table=found.table).identified
    from docause.estimation.readings.learned import learned_answer

    return learned_answer(found, query, seed, AskSettings()).identified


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


def has_values(table: Table, query: Query) -> bool:
    """Whether rows can give numbers: a continuous variable needs a value, or its mean asked."""
    continuous = {name for name in query.variables if not hasattr(table[name], "states")}
    chances = (term for term in query.terms if term.kind == "P" and term.threshold is None)
    outcomes = {mention.variable for term in chances for mention in term.outcomes}
    return not continuous & {*outcomes, *query.ranging}
