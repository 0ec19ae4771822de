"""The verb `plan`."""

from dataclasses import replace
from typing import Any, Unpack

from docause.api.models import costs_for, learned_or_given
from docause.api.options import Keywords, Options
from docause.api.sources import Source, open_source
from docause.design.plan import Plan
from docause.design.planning import plan_model
from docause.design.problem import INFORMATION, Request
from docause.discovery.result import as_discovery


def plan(
    source: Source,
    *,
    costs: Any = None,
    question: str | None = None,
    criterion: str | None = None,
    budget: float | None = None,
    batch: bool = False,
    max_targets: int | None = None,
    weights: tuple[float, float] | None = None,
    rows: int | None = None,
    chance: float | None = None,
    **keywords: Unpack[Keywords],
) -> Plan:
    """The experiments that would settle what is open, best first.

    A source with rows is planned for over the posterior of graphs. A graph alone, a
    named `criterion`, or a plan fixed in advance (`batch`, `max_targets`, `soft`) takes the graph
    as right. The other keywords are the fields of `TableOptions` and `Settings`.
    """
    options = Options.of(keywords)
    request = Request(
        question=question,
        criterion=criterion,
        budget=budget,
        batch=batch,
        max_targets=max_targets,
        soft=options.reading.soft,
        rows=rows,
        chance=chance,
        seed=options.settings.seed,
    )
    opened = open_source(source, options.reading, but=("soft",))
    if opened.sites is not None:
        from docause.api.sites import plan_sites

        return plan_sites(opened.sites, costs, weights, request, options)
    needs_rows = criterion == INFORMATION or chance is not None
    model = learned_or_given(opened, options, streams=not needs_rows)
    prices = costs_for(model, costs, opened.record)
    if opened.record is not None:
        request = request.within(opened.record)
    found = as_discovery(model)
    options.progress("planning", 0, 0)
    made = plan_model(found, prices.with_weights(weights), request)
    if found.table is None and opened.dataset is not None:
        note = "the rows were streamed, so the plan takes the learned graph as right"
        return replace(made, notes=(*made.notes, note))
    return made
