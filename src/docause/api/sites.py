"""The three verbs for a group of sites."""

from dataclasses import replace
from typing import Any

from docause.api.answers import INDEPENDENT_ROWS, answer_model
from docause.api.models import costs_for
from docause.api.options import Options
from docause.base.errors import InputError
from docause.design.plan import Plan
from docause.design.planning import plan_for_answer, plan_model
from docause.design.problem import Request
from docause.discovery.result import Discovery, as_discovery
from docause.estimation.answer import Answer
from docause.estimation.settings import AskSettings
from docause.identification.query import Query
from docause.identification.query_parser import parse_query
from docause.sites.caller.asking import ask_columns, ask_rows
from docause.sites.caller.group import Sites
from docause.sites.caller.learning import has_graphs, learn_columns
from docause.sites.caller.overview import Overview
from docause.sites.caller.planning import direct_experiment, plan_columns
from docause.sites.caller.populations import unlike_variables
from docause.sites.caller.readings import ask_learned_columns, ask_learned_rows
from docause.sites.caller.visit import Visit
from docause.sites.results import SiteExperiment

_ANY_SITE = "any"


def learn_sites(sites: Sites, options: Options) -> Discovery:
    """The graph of sites that share their columns, or the named part of one that they split."""
    with sites.visit() as visit:
        return _learn_rows(visit, options) if visit.by_rows else _learn_columns(visit, options)


def ask_sites(
    sites: Sites, query: Query, costs: Any, options: Options, settings: AskSettings
) -> Answer:
    """The answer across sites, which learn first if they have no graph."""
    usual = vars(AskSettings(settings.confidence))
    stated = [f"the option {name}" for name, own in vars(settings).items() if own != usual[name]]
    if stated := stated + ["'among compliers'"] * bool(query.compliers):
        raise InputError(f"{stated[0]} needs the rows, which the sites keep")
    with sites.visit(settings.confidence) as visit:
        visit.check_countable(query.variables)
        found = (_ask_rows if visit.by_rows else _ask_columns)(visit, query, costs, options)
    return replace(found, assumptions=list(dict.fromkeys([*found.assumptions, INDEPENDENT_ROWS])))


def _ask_rows(visit: Visit, query: Query, costs: Any, options: Options) -> Answer:
    model, seed = _learn_rows(visit, options), options.settings.seed
    for name in (name for name in query.variables if name in model.set_aside):
        raise InputError(f"{name} was set aside, since it is {model.set_aside[name]}")
    prices = costs_for(model, costs)
    if model.table is not None:
        source, settings = model if visit.learners else model.graph, AskSettings(visit.confidence)
        pooled = answer_model(source, query, model.table, prices, seed, settings)
        return replace(pooled, notes=[*pooled.notes, *_pooling_notes(visit)])
    if visit.learners:
        found = ask_learned_rows(visit, model, query, seed)
    else:
        found = ask_rows(visit, model.graph, query, seed)
    found = replace(found, notes=[*found.notes, *model.notes])
    if found.verdict != "not identifiable":
        return found
    plan = plan_for_answer(model, query, prices, reason=found.reason or "graph", seed=seed)
    return replace(found, settled_by=list(plan))


def _ask_columns(visit: Visit, query: Query, costs: Any, options: Options) -> Answer:
    overview, seed = _overview(visit, options, query), options.settings.seed
    found = (ask_learned_columns if visit.learners else ask_columns)(overview, query, seed)
    if found.verdict != "not identifiable":
        return found
    prices = costs_for(overview.graph, costs)
    plan = plan_columns(overview, prices, query, None, seed)
    if visit.learners and not plan:
        plan = direct_experiment(overview, prices, query)
    return replace(found, settled_by=list(plan), notes=[*found.notes, *plan.notes])


def plan_sites(sites: Sites, costs: Any, weights: Any, request: Request, options: Options) -> Plan:
    """The best experiments, each with the site that should run it."""
    with sites.visit() as visit:
        overview = None if visit.by_rows else _overview(visit, options)
        model = overview.graph if overview else _learn_rows(visit, options)
        prices = costs_for(model, costs)
        prices = prices.with_weights(weights)
        if overview is None:
            plan = plan_model(as_discovery(model), prices, request)
            placed = (SiteExperiment(**vars(one), site=_ANY_SITE) for one in plan)
            return replace(plan, experiments=tuple(placed))
        usual = Request(question=request.question, criterion=request.criterion, seed=request.seed)
        if stated := [name for name, value in vars(request).items() if value != vars(usual)[name]]:
            raise InputError(f"the option {stated[0]} needs the whole graph, which no site holds")
        query = None if request.question is None else parse_query(request.question)
        return plan_columns(overview, prices, query, request.criterion, request.seed)


def _pooling_notes(visit: Visit) -> list[str]:
    unlike = ", ".join(unlike_variables(visit))
    note = f"the sites differ in {unlike}, and pooled counts don't adjust for the site"
    return [note] * bool(unlike)


def _overview(visit: Visit, options: Options, query: Query | None = None) -> Overview:
    if visit.has_fixed_graphs:
        overview = Overview.of(visit, query)
        options.refuse_learning(but=("hidden_causes",) * overview.graph.has_hidden_causes)
        return overview
    if not has_graphs(visit) or "method" in options.stated_settings:
        _learn_columns(visit, options)
    else:
        options.refuse_learning()
    return Overview.of(visit, query)


def _learn_columns(visit: Visit, options: Options) -> Discovery:
    stated = [name for name in options.stated_settings if name not in ("method", "seed", "jobs")]
    if stated:
        raise InputError(f"the option {stated[0]} doesn't apply to sites with different columns")
    return learn_columns(visit, options.settings, options.progress)


def _learn_rows(visit: Visit, options: Options) -> Discovery:
    from docause.discovery.confidence.calibration import calibrated
    from docause.discovery.pipeline import learn_table
    from docause.sites.caller.summed import learn_summed, pooled_table
    from docause.sites.caller.trials import with_experiments

    table = pooled_table(visit)
    if visit.has_fixed_graphs:
        options.refuse_learning()
        found = replace(learn_columns(visit, options.settings, options.progress), table=table)
        return calibrated(found) if visit.learners else found
    known, tried = with_experiments(visit, options.settings.known)
    settings = replace(options.settings, knowledge=known)
    if table is None:
        found = learn_summed(visit, settings, options.progress)
    else:
        found = learn_table(table, settings, progress=options.progress)
    private = any(greeting.has_private for greeting in visit.greetings.values())
    notes = ["the sites' private columns take no part, as if they were not measured"] * private
    return replace(found, notes=(*found.notes, *tried, *notes))
