"""Answers where some variables are functions of others, and where equivalent causes tie."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from docause.design.costs import Costs
from docause.design.hidden_causes.settling import best_answer
from docause.design.plan import Plan
from docause.design.ties import MOST_GRAPHS, tied_graphs, with_ties
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer, Row, Span
from docause.graphs.graph import Graph
from docause.identification.query import Query


def across_ties(found: Answer, known: Discovery, query: Query, costs: Costs, seed: int) -> Answer:
    """The drawn graph's answer, widened to bounds if a tied graph disagrees."""
    found = replace(found, notes=[*found.notes, *_never_apart(known, query)])
    _, *others = tied_graphs(known, query)
    note = (
        f"equivalent variables tie, and the answer spans the {len(others) + 1} graphs that are left"
    )
    if len(others) >= MOST_GRAPHS:
        others = [_any_graph(known, query)]
        note = f"equivalent variables tie in over {MOST_GRAPHS} ways; the bounds hold in any graph"
    tied = (best_answer(replace(known, graph=graph, pag=None), query, seed) for graph in others)
    answers = [found, *tied]
    rows = [_spanning(own) for own in zip(*(one.rows for one in answers), strict=True)]
    same = all((one.identified, str(one.formula)) == (True, str(found.formula)) for one in answers)
    if not others or (all(row.bounds is None for row in rows) if rows else same):
        return found
    plan = with_ties(Plan(tuple(found.settled_by)), known, costs, query, None)
    notes = [*found.notes, note, *plan.notes]
    return replace(
        found, identified=False, formula=None, rows=rows, notes=notes, settled_by=[*plan]
    )


def _any_graph(known: Discovery, query: Query) -> Graph:
    """The PAG that claims nothing, over the query's variables and the experiments' targets."""
    regimes = known.table.regimes if known.table is not None else ()
    touched = {name for regime in regimes for name in (*regime.cut, *regime.shifted)}
    names = [name for name in known.graph.nodes if name in touched or name in query.variables]
    return Graph(((a, "o-o", b) for a, b in combinations(names, 2)), nodes=names, kind="pag")


def _spanning(rows: Sequence[Row]) -> Row:
    ends = [row.bounds or (row.value or 0.0, row.value or 0.0) for row in rows]
    bounds = _hull(ends)
    if all(row.bounds is None for row in rows) and math.isclose(*bounds, abs_tol=1e-12):
        return rows[0]
    intervals = [row.interval or own for row, own in zip(rows, ends, strict=True)]
    interval = _hull(intervals) if any(row.interval for row in rows) else None
    in_range = [row.if_in_range or own for row, own in zip(rows, ends, strict=True)]
    limited = any(row.if_in_range for row in rows) and all(map(math.isfinite, _hull(in_range)))
    return Row(rows[0].at, None, interval, bounds, _hull(in_range) if limited else None)


def _hull(spans: Sequence[Span]) -> Span:
    return min(low for low, _ in spans), max(high for _, high in spans)


def _never_apart(known: Discovery, query: Query) -> Iterator[str]:
    done = {mention.variable for term in query.terms for mention in term.do}
    tried = {name for regime in (known.table.regimes if known.table else ()) for name in regime.cut}
    for one in known.determined:
        if one.variable in done - tried:
            inputs = ", ".join(one.by)
            yield (
                f"{one.variable} is determined by {inputs}, so no row shows it set apart from "
                f"{inputs}: the data can't show this intervention; any number rests on the graph"
            )
