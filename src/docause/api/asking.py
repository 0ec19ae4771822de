"""The verb `ask`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from docause.api.models import costs_for, learned_or_given, rows_with
from docause.api.options import Keywords, Options
from docause.api.sources import Source, open_source
from docause.api.tied import across_ties
from docause.design.costs import Costs
from docause.design.hidden_causes.hidden import plan_open_question
from docause.design.hidden_causes.settling import best_answer, settling_experiments
from docause.design.planning import has_hidden_causes, plan_graph
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.estimation.answering import answer
from docause.identification.identify import is_identified
from docause.identification.query import Query, parse_query
from docause.report.views import as_discovery

if TYPE_CHECKING:
    from docause.formats.objects import Model
    from docause.tables.table import Table


def ask(
    source: Source,
    query: str,
    *,
    data: Source = None,
    costs: Any = None,
    **keywords: Unpack[Keywords],
) -> Answer:
    """The answer to a query such as `P(Y=1 | do(X=1))`, or bounds and what would settle it.

    `data` holds rows to go with a graph; a graph alone gives the formula. `costs` rank the
    experiments in `settled_by`. The keywords are the fields of `TableOptions` and `Settings`.
    """
    options, parsed = Options.of(keywords), parse_query(query)
    opened = open_source(source, options.reading, data=data)
    if opened.sites is not None:
        from docause.api.sites import ask_sites

        return ask_sites(opened.sites, parsed, costs, options)
    model = learned_or_given(opened, options, streams=opened.data is not None)
    table, prices = rows_with(model, opened), costs_for(model, costs, opened.record)
    found = answer_model(model, parsed, table, prices, options.settings.seed)
    return replace(found, notes=[*table.notes, *found.notes]) if table is not None else found


def answer_model(
    model: Model, query: Query, table: Table | None, costs: Costs, seed: int
) -> Answer:
    """The answer, with the experiments that would settle it if it is open."""
    known = replace(as_discovery(model), table=table)
    if isinstance(model, Discovery):
        drawn = _settled(best_answer(known, query, seed), known, query, costs, seed)
        return across_ties(drawn, known, query, costs, seed)
    return _settled(answer(model, query, table=table, seed=seed), known, query, costs, seed)


def _settled(found: Answer, known: Discovery, query: Query, costs: Costs, seed: int) -> Answer:
    graph = known.graph
    if found.identified:
        return found
    if is_identified(graph, query):
        return replace(found, settled_by=settling_experiments(known, query, costs))
    if has_hidden_causes(graph):
        plan = plan_open_question(known, query, costs)
    else:
        plan = plan_graph(graph, costs=costs, question=query, seed=seed)
    return replace(found, settled_by=list(plan), notes=[*found.notes, *plan.notes])
