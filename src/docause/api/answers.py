"""The answer from any model: a given graph's, or one that spans a learned graph's readings."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

from docause.api.goals import with_wider_runs
from docause.base.errors import InputError
from docause.base.names import lagged
from docause.base.threads import tracked
from docause.design.costs import Costs
from docause.design.planning import plan_for_answer
from docause.design.ties import MOST_GRAPHS, tied_graphs
from docause.discovery.result import Discovery, as_discovery
from docause.estimation.answer import Answer
from docause.estimation.answering import answer
from docause.estimation.readings.spanning import Case, spanned
from docause.estimation.settings import AskSettings
from docause.estimation.temporal.paths import check_horizon, takes_time
from docause.graphs.graph import Graph
from docause.identification.query import Query

if TYPE_CHECKING:
    from docause.formats.objects import Model
    from docause.tables.table import Table

INDEPENDENT_ROWS = "the rows are independent draws"


def answer_model(
    model: Model,
    query: Query,
    table: Table | None,
    costs: Costs | None,
    seed: int,
    settings: AskSettings | None = None,
    horizon: int | None = None,
) -> Answer:
    """The answer, with the experiments that would settle it if it is open and has costs."""
    known, settings = _with_rows(as_discovery(model), table), settings or AskSettings()
    query = query.with_names(known.graph.index)
    if table is not None and not known.set_aside.keys().isdisjoint(query.variables):
        from docause.api.indicators import in_states
        from docause.api.one_unit import in_one_unit

        query = in_states(query, known.set_aside, table)
        if table.unit not in known.graph.index and (own := in_one_unit(known, query, table)):
            found = answer_model(*own, own[0].table, costs, seed, settings, horizon)
            return replace(found, query=str(query))
        _check_kept(query, known)
    if table is not None and known.determined:
        from docause.api.recodings import with_recodings_joined

        known = with_recodings_joined(known, query)
    if table is not None and known.table is not None:
        from docause.tables.structure import with_assigned_unit

        causes = {mention.variable for term in query.terms for mention in term.do}
        drawn = known.graph.nodes if known.support is None else query.variables
        if (rows := with_assigned_unit(known.table, causes, but=drawn)) is not known.table:
            known, table = replace(known, table=rows), rows
    if (timed := _over_time(known, query, seed, settings, horizon)) is not None:
        found = timed
    elif isinstance(model, Discovery):
        found = _across_ties(known, query, seed, settings)
    elif table is None:
        found = answer(model, query, seed=seed, settings=settings)
    else:
        from docause.estimation.temporal.confounding import allowing_for_time

        graph, rows = allowing_for_time(known.graph, query, table)
        found = answer(graph, query, table=rows, seed=seed, settings=settings)
        found = _across_repairs(found, Discovery(graph, table=rows), query, seed, settings)
        table = replace(table, notes=rows.notes)
    if horizon is None and settings == AskSettings(settings.confidence):
        found = with_wider_runs(found, known, query)
    if table is not None:
        alone = [INDEPENDENT_ROWS] * (table.times is None and table.units is None)
        assumed, notes = [*found.assumptions, *alone], [*table.notes, *found.notes]
        term = query.terms[0]
        if timed is None and horizon is None and table.times is not None and term.do:
            if takes_time(known.graph, query):
                notes.append("this is the effect within one step; more of it comes later")
            elif lagged(term.outcomes[0].variable, 1) in known.graph.index:
                notes.append("this is the effect within one step (see --horizon)")
        found = replace(found, assumptions=list(dict.fromkeys(assumed)), notes=notes)
    if found.identified or query.feature or costs is None:
        return found
    plan = plan_for_answer(known, query, costs, reason=found.reason or "graph", seed=seed)
    notes = [*found.notes, *plan.notes]
    return replace(found, settled_by=list(plan), notes=notes, plan_notes=list(plan.notes))


def _check_kept(query: Query, known: Discovery) -> None:
    """Refuse a column that the table had and the graph lacks, with the reason."""
    for name in query.variables:
        if name in known.set_aside and name not in known.graph.index:
            is_unit = known.table is not None and name == known.table.unit
            raise InputError(
                f"{name} was set aside, since it is {known.set_aside[name]}"
                + "; ask about one level at a time, or learn with --independent-rows" * is_unit
            )


def _over_time(
    known: Discovery, query: Query, seed: int, settings: AskSettings, horizon: int | None
) -> Answer | None:
    check_horizon(horizon)
    if known.support is not None and known.table is not None and known.table.times is not None:
        from docause.estimation.temporal.roll_outs import roll_out_answer

        rolled = known.lags or horizon is not None
        if rolled and (found := roll_out_answer(known, query, seed, settings, horizon)):
            return found
    if horizon is None and (known.table is None or not takes_time(known.graph, query)):
        return None
    from docause.estimation.temporal.answering import answer_over_time

    query.plain("an answer over time can't take")
    return answer_over_time(known, query, seed, settings, horizon)


def _with_rows(found: Discovery, table: Table | None) -> Discovery:
    """The result with these rows. One of format 1 holds no support, so they are to give it."""
    if table is not found.table:
        factors = tuple(replace(factor, scores=None) for factor in found.factors)
        found = replace(found, table=table, factors=factors)
    if found.support is not None or not found.confidences or table is None:
        return found
    from docause.discovery.confidence.calibration import calibrated

    whole = all(name in table for name in found.graph.nodes)
    return replace(calibrated(replace(found, table=table if whole else None)), table=table)


def _across_repairs(
    found: Answer, known: Discovery, query: Query, seed: int, settings: AskSettings
) -> Answer:
    """A given graph's answer, with a second reading if the rows refute what it rests on.

    Where both agree, the value is the repaired graph's, which holds in the drawn one too.
    Rows that need weights are a selection, in which independences need not hold.
    """
    if known.table is None or settings.row_weights is not None:
        return found
    from docause.analysis.second_reading import repaired_graphs

    cases, caveats = [Case("as drawn", 1.0, found)], list(found.caveats)
    for condition, graph in repaired_graphs(known.graph, query, known.table):
        caveats.append(
            "The rows refute an independence that this answer rests on. The estimand is another "
            f"{condition}; `check` lists the violations."
        )
        with suppress(InputError):  # an estimator that was asked for may not serve this graph
            repaired = answer(graph, query, table=known.table, seed=seed, settings=settings)
            cases.insert(0, Case(condition, 1.0, repaired))
    return replace(spanned(cases, query) if cases[1:] else found, caveats=caveats)


def _answered(found: Discovery, query: Query, seed: int, settings: AskSettings) -> Answer:
    if found.support is None:
        return answer(found.graph, query, table=found.table, seed=seed, settings=settings)
    from docause.estimation.readings.learned import learned_answer

    return learned_answer(found, query, seed, settings)


def _across_ties(known: Discovery, query: Query, seed: int, settings: AskSettings) -> Answer:
    """The drawn graph's answer, with a reading for each graph that ties with it."""
    found = _answered(known, query, seed, settings)
    best = known.graph if known.support is None else known.support.best
    _, *others = tied_graphs(replace(known, graph=best), query)
    note = (
        f"equivalent variables tie, and the answer spans the {len(others) + 1} graphs that are left"
    )
    if len(others) >= MOST_GRAPHS:
        others = [_any_graph(known, query)]
        note = f"equivalent variables tie in over {MOST_GRAPHS} ways; the bounds hold in any graph"
    unbounded = found.rows and all(row.bounds == (-math.inf, math.inf) for row in found.rows)
    if others and not unbounded:
        from docause.estimation.readings.ties import with_tied_graph

        cases = [Case("as drawn", 1.0, found)]
        for graph in tracked(others):
            tied = _answered(with_tied_graph(known, graph), query, seed, settings)
            cases.append(Case(_difference(best, graph), 1.0, tied))
        if not (spanning := spanned(cases, query)).identified:
            spanning = replace(spanning, notes=[*spanning.notes, note])
        if (spanning.identified, spanning.rows) != (found.identified, found.rows):
            readings = found.readings if found.questions else spanning.readings
            found = replace(
                spanning, readings=readings, questions=found.questions, caveats=found.caveats
            )
    return replace(found, notes=[*found.notes, *_never_apart(known, query)])


def _difference(drawn: Graph, tied: Graph) -> str:
    new = [" ".join(edge) for edge in tied.edges if edge not in drawn.edges]
    return f"if {' and '.join(new[:3])}{', and more' * (len(new) > 3)}"


def _any_graph(known: Discovery, query: Query) -> Graph:
    """The PAG that claims nothing, over the query's variables and the experiments' targets."""
    regimes = known.table.regimes if known.table is not None else ()
    touched = {name for regime in regimes for name in (*regime.cut, *regime.shifted)}
    names = [name for name in known.graph.nodes if name in touched or name in query.variables]
    return Graph(((a, "o-o", b) for a, b in combinations(names, 2)), nodes=names, kind="pag")


def _never_apart(known: Discovery, query: Query) -> Iterator[str]:
    done = {mention.variable for term in query.terms for mention in term.do}
    tried = {name for regime in (known.table.regimes if known.table else ()) for name in regime.cut}
    for one in known.determined:
        if one.variable in done - tried:
            inputs = ", ".join(one.by)
            yield (
                f"{one.variable} is determined by {inputs}, so no row shows it set apart from "
                f"{inputs}: the data can't show this intervention; any number rests on the graph. "
                f"If {one.variable} only sums up the exposure, exclude {inputs}"
            )
