"""The verb `plan`."""

from dataclasses import replace
from typing import Any, Unpack

from docause.api.goals import with_all_rows
from docause.api.models import costs_for, learned_or_given
from docause.api.options import Keywords, Options
from docause.api.sources import Opened, Source, open_source
from docause.base.docstrings import lists_keywords
from docause.base.errors import InputError
from docause.base.outputs import reads
from docause.base.threads import in_stage
from docause.design.costs import read_costs
from docause.design.goals.goal import parse_goal
from docause.design.plan import Plan
from docause.design.planning import needs_all_rows, plan_model
from docause.design.problem import INFORMATION, Request, interventions
from docause.discovery.result import as_discovery
from docause.discovery.settings import Settings
from docause.identification.query import Query, as_number
from docause.tables.options import TableOptions


@reads
@lists_keywords(TableOptions, Settings)
def plan(
    source: Source,
    *,
    costs: Any = None,
    run_cost: float | None = None,
    question: str | None = None,
    criterion: str | None = None,
    budget: float | None = None,
    batch: bool = False,
    count: int | None = None,
    max_targets: int | None = None,
    weights: tuple[float, float] | None = None,
    rows: int | None = None,
    chance: float | None = None,
    precision: float | None = None,
    **keywords: Unpack[Keywords],
) -> Plan:
    """The experiments that would settle what is open, best first.

    A source with rows is planned for over the posterior of graphs. A graph alone, a
    named `criterion`, or a plan fixed in advance (`batch`, `max_targets`, `soft`) takes the graph
    as right, unless a `budget` or a `count` limits the batch.

    Args:
        source: A table, a learned result, a graph, a study or sites.
        costs: The prices of setting and of measuring each variable, and its range: a file
            or a mapping.
        run_cost: The price of one run, however many variables it sets.
        question: A query, an outcome whose drivers are wanted, or a best setting such as
            `max E(Y | do(A, B))`. Without one, the whole graph is to be settled.
        criterion: information (the default with rows), optimal (the default for a graph), expected,
            maximin, maximax, entropy or random.
        budget: Gives the best set of experiments for this much.
        batch: Fix the whole plan in advance.
        count: The most experiments in a batch.
        max_targets: Fix the plan in advance, with up to this many targets in one experiment.
        weights: How much the costs of setting and of measuring count.
        rows: The size of every experiment.
        chance: The least chance of changing the graph or the answer that is worth an experiment.
        precision: The width that the question's interval should reach.
    """
    options = Options.of(keywords)
    request = Request(
        question=question,
        criterion=criterion,
        budget=budget,
        batch=batch,
        count=count,
        max_targets=max_targets,
        soft=options.reading.soft,
        rows=rows,
        chance=chance,
        precision=precision,
        seed=options.settings.seed,
    )
    opened = open_source(source, options.reading, but=("soft",))
    if opened.sites is not None:
        from docause.api.sites import plan_sites

        if run_cost is not None or precision is not None or parse_goal(question):
            raise InputError(
                "run_cost, precision and goals need the rows in one place, and sites keep theirs"
            )
        return plan_sites(opened.sites, costs, weights, request, options)
    if (record := opened.record) is not None:
        request = request.within(record)
        run_cost = record.costs.per_run if run_cost is None else run_cost
    goal = parse_goal(request.question)
    needs_rows = criterion == INFORMATION or chance is not None or precision or goal
    opened = _with_set_points(opened, costs, request.question)
    model = learned_or_given(opened, options, streams=not needs_rows)
    found = as_discovery(model)
    if needs_all_rows(found, record.costs if record and costs is None else costs, request):
        found, prices = with_all_rows(model, opened, costs)
    else:
        prices = costs_for(model, costs, record)
    prices = prices.with_run_cost(run_cost)
    with in_stage(options.progress, "planning"):
        made = plan_model(found, prices.with_weights(weights), request)
    made = replace(made, study=record.mark if record else "")
    if found.table is None and opened.dataset is not None:
        note = "the rows were streamed, so the plan takes the learned graph as right"
        return replace(made, notes=(*made.notes, note))
    return made


def _with_set_points(opened: Opened, costs: Any, question: str | Query | None) -> Opened:
    """A few set-points are numbers if the costs give a range, or the question another value."""
    if (table := opened.table) is None or opened.data is not None:
        return opened
    from docause.design.studies.conforming import as_numbers, ranged

    names = ranged(read_costs(costs, table.names, ignored=table.set_aside), table)
    for one in interventions(question):
        states = getattr(table[one.variable], "states", ()) if one.variable in table else ()
        if as_number(one.value or "") not in (None, *map(as_number, states)):
            names.append(one.variable)
    return replace(opened, table=as_numbers(table, names))
