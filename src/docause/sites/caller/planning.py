"""The next experiment across sites: each site proposes its own, and the caller ranks them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from docause.base.errors import InputError, unknown_name
from docause.base.names import in_order
from docause.design.costs import Costs
from docause.design.orientation.criteria import CRITERIA
from docause.design.plan import Plan
from docause.design.planning import assumed_settable
from docause.identification.estimand import estimands_of
from docause.identification.identify import helpful_experiments
from docause.identification.query import Query
from docause.sites.caller.asking import is_blocked
from docause.sites.caller.overview import Overview
from docause.sites.protocol.exchange_messages import Proposals, Propose
from docause.sites.protocol.wire import Pair
from docause.sites.results import PRIVATE, SiteExperiment

USUAL_CRITERION = "expected"


def plan_columns(
    overview: Overview, costs: Costs, query: Query | None, criterion: str | None, seed: int
) -> Plan:
    """Experiments on the open edges, or on those that matter to a query, each with its site."""
    graph, criterion = overview.graph, criterion or USUAL_CRITERION
    if criterion not in CRITERIA:
        raise unknown_name("criterion", criterion, CRITERIA)
    if criterion == "optimal":
        raise InputError("the criterion optimal needs the whole graph, which no one holds")
    paths: dict[str, list[Pair]] = {s: [] for s, own in overview.as_held.items() if own.is_open}
    if query is not None:
        overview.visit.check_named(query.variables)
        found = [overview.open_paths(goal) for goal in estimands_of(graph, query)]
        paths = {site: [p for own in found for p in own.get(site, ())] for site in paths}
        if not (paths := {site: pairs for site, pairs in paths.items() if pairs}):
            return _against_hidden_causes(overview, costs, query)
    if not paths:
        return Plan((), ("Every edge is oriented, so no experiment is needed.",), criterion)
    requests = {
        site: _request(overview, costs, site, paths[site], criterion, seed) for site in paths
    }
    experiments = []
    for site, reply in overview.visit.gather(requests, Proposals, patient=True).items():
        for one in reply.proposals:
            named = [*one.measure, *filter(None, [one.target])]
            overview.visit.links[site].check_names(named, overview.outlines[site].variables)
            measure = one.measure + [PRIVATE] * one.measures_private
            targets = [one.target or PRIVATE]
            experiments.append(SiteExperiment(targets, measure, one.cost, one.utility, site=site))
    experiments.sort(key=lambda experiment: -experiment.utility)
    hidden = any(PRIVATE in one.targets + one.measure for one in experiments)
    note = f"{PRIVATE} stands for a site's own variables, which its log names"
    return _with_assumption(Plan(tuple(experiments), (note,) * hidden, criterion), costs)


def _with_assumption(plan: Plan, costs: Costs) -> Plan:
    return replace(plan, notes=(*plan.notes, *assumed_settable(plan, {*costs.priced, PRIVATE})))


def _request(
    overview: Overview, costs: Costs, site: str, paths: Sequence[Pair], criterion: str, seed: int
) -> Propose:
    def prices(name: str) -> tuple[float | None, float | None]:
        node = overview.graph.index[name]
        both = (costs.intervene[node], costs.measure[node])
        setting, measuring = (float(cost) if cost < math.inf else None for cost in both)
        return setting, measuring

    causes = list(dict.fromkeys(cause for cause, _ in paths))
    return Propose(
        costs={name: prices(name) for name in overview.outlines[site].variables},
        criterion=criterion,
        causes=causes,
        outcomes=list(dict.fromkeys(end for _, end in paths if end not in causes)),
        seed=seed,
    )


def _against_hidden_causes(overview: Overview, costs: Costs, query: Query) -> Plan:
    graph = overview.graph
    if not is_blocked(overview, query):
        return Plan((), (f"{query} is identified already, so it needs no experiment.",))
    helps = helpful_experiments(graph, query, cost=lambda name: costs.intervene[graph.index[name]])
    return _with_assumption(_placed(overview, costs, helps or ()), costs)


def direct_experiment(overview: Overview, costs: Costs, query: Query) -> Plan:
    """Set the causes and record the rest, which answers a query whatever the graph."""
    causes = in_order(one.variable for term in query.terms for one in term.do)
    trial = list(causes), [name for name in query.variables if name not in causes]
    plan = _placed(overview, costs, [trial])
    possible = tuple(one for one in plan if one.cost < math.inf)
    return _with_assumption(replace(plan, experiments=possible), costs)


def _placed(
    overview: Overview, costs: Costs, wanted: Iterable[tuple[list[str], list[str]]]
) -> Plan:
    """Each experiment at the site that holds most of it."""
    graph, visit, experiments = overview.graph, overview.visit, []
    for targets, measure in wanted:
        cost = costs.of(graph.node_set(targets), graph.node_set(measure))
        best = max(
            visit.members, key=lambda s: (len(visit.at(s, targets)), len(visit.at(s, measure)))
        )
        sites = dict.fromkeys(best if visit.at(best, [t]) else visit.holders[t][0] for t in targets)
        utility = costs.utility(1, cost)
        experiments.append(SiteExperiment(targets, measure, cost, utility, site=", ".join(sites)))
    return Plan(tuple(experiments), batch=True)
