"""Results as aligned plain text."""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from rich.cells import cell_len

from docause.base.names import split_lag
from docause.estimation.answer import digits_needed
from docause.report.listings import (
    Cell,
    Chance,
    Listing,
    Within,
    column_listing,
    edge_listing,
    experiment_listing,
    further_listings,
    is_by_row,
    outcome_listing,
    reading_listing,
    shown_answer,
)
from docause.sites.results import NOT_COMPUTABLE, SitesAnswer

if TYPE_CHECKING:
    from collections.abc import Sequence

    from docause.base.experiment import Experiment
    from docause.design.plan import Plan
    from docause.discovery.relations import Equivalence
    from docause.discovery.result import Discovery
    from docause.estimation.answer import Answer
    from docause.graphs.graph import Graph
    from docause.graphs.marks import Mark
    from docause.tables.table import Table

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
MOST_EXPERIMENTS = 10
_MOST_NAMES = 50
_MOST_QUESTIONS = 4
_MOST_UNITS = 10

_MEANINGS: dict[Mark, str] = {
    "--": "one causes the other; the data don't say which",
    "<->": "a hidden common cause",
    "<?>": "a hidden common cause is not yet ruled out",
    "o->": "the second doesn't cause the first; a hidden common cause is possible",
    "o-o": "related; neither direction nor a hidden common cause is ruled out",
    "??": "the data are too thin to say whether there is an edge",
}
_OPEN_ARROWS: dict[Mark, str] = {
    "o->": "the first may be a direct cause of the second",
    "o-o": "either may be a direct cause of the other",
}


def printable(text: str) -> str:
    """Text with control characters spelled out, so that a name can't steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def cell_text(cell: Cell) -> str:
    """A number to four significant digits, a span as `low to high`, and None as nothing."""
    match cell:
        case tuple() if cell == (-math.inf, math.inf):
            return "unknown"
        case tuple():
            return " to ".join(map(cell_text, cell))
        case Chance():
            return f"{cell:.2f}"
        case Within() if 0 < cell.span < abs(cell) / 100 and abs(cell) < 1e15:
            return f"{cell:,.{digits_needed(cell, cell.span)}g}"
        case float() if abs(cell) < 1000 or abs(cell) >= 1e15:
            return f"{cell:.4g}"
        case int() | float():
            return f"{cell:,.0f}"
    return printable(cell or "").replace("\n", "\\n")


def aligned(listing: Listing) -> str:
    """A listing's filled columns, each padded to its widest cell."""
    header, rows = listing.without_empty_columns()
    lines = [[cell_text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        "  ".join(
            text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)
        )
        for line in lines
    )
    return "\n".join(line.rstrip() for line in padded)


def discovery_text(found: Discovery) -> str:
    """The edges with their confidences, and what each mark in use means."""
    edges = [aligned(edge_listing(found)), ""] if found.graph.edges else []
    caveats = ["", *found.caveats] * bool(found.caveats)
    return "\n".join(edges + graph_summary(found) + caveats)


def meanings(graph: Graph) -> dict[Mark, str]:
    """What each mark says in this kind of graph, but for an arrow that is a direct cause."""
    if graph.kind in ("mag", "pag"):
        return _MEANINGS | {"->": "a cause, direct or not, and possibly confounded"}
    return _MEANINGS | _OPEN_ARROWS if graph.kind == "partial" else _MEANINGS


def graph_summary(found: Discovery) -> list[str]:
    """The graph's size, the meaning of its marks, and what its edges don't show."""
    graph = found.graph
    marks = Counter(mark for _, mark, _ in graph.edges)
    lines = [f"{counted(len(_variables(found)), 'variable')}, {counted(marks.total(), 'edge')}"]
    lines += [f"{marks[m]} marked {m}: {words}" for m, words in meanings(graph).items() if marks[m]]
    return lines + remarks(found)


def _variables(found: Discovery) -> list[str]:
    """The nodes, but for earlier values."""
    return [name for name in found.graph.nodes if not (found.lags and split_lag(name)[1])]


def remarks(found: Discovery) -> list[str]:
    """The variables without an edge, the determined ones and the equivalences."""
    ends = {name for a, _, b in found.graph.edges for name in (a, b)}
    lines, joined = [], ends | {split_lag(name)[0] for name in ends if found.lags}
    if alone := [name for name in _variables(found) if name not in joined]:
        more = f" and {len(alone) - _MOST_NAMES:,} more" * (len(alone) > _MOST_NAMES)
        lines.append(f"without an edge: {', '.join(alone[:_MOST_NAMES])}{more}")
    targets: dict[Equivalence, list[str]] = {}
    for one in found.equivalences:
        targets.setdefault(replace(one, target=""), []).append(one.target)
    merged = (replace(one, target=", ".join(names)) for one, names in targets.items())
    return lines + [str(relation) for relation in (*found.factors, *found.determined, *merged)]


def plan_text(plan: Plan) -> str:
    """The best experiments, and what to do with them."""
    shown = plan[:] if plan.batch else plan[:MOST_EXPERIMENTS]
    lines = [aligned(experiment_listing(shown))] if plan else []
    if len(plan) > len(shown):
        lines.append(f"and {len(plan) - len(shown):,} more, which --json lists")
    advice = plan_advice(plan)
    advice[1:1] = _outcome_lines(plan[0]) if plan and not plan.batch else []
    asking = [*_asking(plan.questions)[1:], ""] * bool(plan.questions)
    advice += ["", *plan.explanation] * bool(plan.explanation)
    return "\n".join(asking + lines + [""] * bool(plan) + advice)


def plan_advice(plan: Plan) -> list[str]:
    """What to run, and the cost to finish."""
    if not plan:
        return [
            "No experiment is proposed." if plan.notes else "No possible experiment adds anything."
        ]
    lines = ["Run them all." if plan.batch else "Run the first, then plan again."]
    if plan.expected_cost is not None:
        worst = "at worst among those sampled" if plan.estimated else "at worst"
        tail = "" if plan.worst_cost is None else f", {cell_text(plan.worst_cost)} {worst}"
        lines.append(f"Cost to finish: {cell_text(plan.expected_cost)} expected{tail}.")
    return lines


def answer_verdict(answer: Answer) -> str:
    """What follows the query: its formula, or why it has none."""
    if isinstance(answer, SitesAnswer) and answer.verdict == NOT_COMPUTABLE:
        return f"is identifiable, but {NOT_COMPUTABLE}"
    if answer.formula is not None:
        return f"= {answer.formula}" + (
            "" if answer.identified else ", which these rows leave open"
        )
    if answer.identified and answer.rows:
        return "is reached at this setting" * answer.query.startswith(("max ", "min "))
    if answer.readings and answer.questions and answer.reason == "graph":
        return "depends on what comes first"
    if answer.reason in (None, "graph", "hidden cause"):
        return "is not identified"
    return f"has no value ({answer.reason})"


def answer_text(answer: Answer) -> str:
    """The numbers, what they rest on, what would settle an open answer, and the formula last."""
    lines = [answer.query]
    if answer.formula is None or not answer.rows:
        lines += filter(None, [answer_verdict(answer)])
    elif not answer.identified:
        lines.append(f"has no value ({answer.reason})")
    lines += _asking(answer.questions)
    if answer.rows:
        header, rows = shown_answer(answer)
        shown = rows[:_MOST_UNITS] if is_by_row(answer) else rows
        lines += ["", aligned(Listing(header, shown))]
        if more := len(rows) - len(shown):
            lines.append(f"and {counted(more, 'more row')}, which the JSON and the frame list")
    for title, listing, said in further_listings(answer):
        lines += ["", f"{title}:", *[aligned(listing)] * bool(listing.rows), *said]
    if answer.readings and not readings_differ(answer):
        lines += ["", "Every reading of the graph gives the same numbers."]
    elif answer.readings:
        lead = "The readings agree:" if answer.identified else "It depends on the reading:"
        lines += ["", lead, aligned(reading_listing(answer))]
    advice = answer.plan_notes if answer.settled_by else []
    notes = [note for note in answer.notes if note not in advice]
    checks = [str(answer.sensitivity)] if answer.sensitivity is not None else []
    lines += titled("Assumes", answer.assumptions)
    lines += titled("Notes", [*answer.caveats, *notes, *filter(None, checks)])
    if answer.settled_by:
        lines += ["", "Experiments that would settle it, best first:"]
        lines.append(aligned(experiment_listing(answer.settled_by[:MOST_EXPERIMENTS])))
    lines += advice
    if answer.formula is not None and answer.rows:
        lines += titled("Formula", [str(answer.formula)])
    return "\n".join(lines)


def titled(title: str, texts: Sequence[str]) -> list[str]:
    """Indented lines below a blank one and a title, or nothing if there are none."""
    return ["", f"{title}:", *(f"  {text}" for text in texts)] * bool(texts)


def readings_differ(answer: Answer) -> bool:
    """Whether a list of the readings would show more than the answer itself."""
    shown = (shown_answer(replace(answer, rows=one.rows)).rows for one in answer.readings)
    texts = {tuple(cell_text(cell) for row in rows for cell in row) for rows in shown}
    return len(texts) > 1 or () in texts or not answer.identified


def _asking(questions: Sequence[tuple[str, str]]) -> list[str]:
    """The best question of order with its two answers as knowledge, and the next few."""
    if not questions:
        return []
    from docause.discovery.knowledge.text import quoted

    (a, b), *others = questions
    lines = ["", f"Which comes first, {a} or {b}? Add the answer to the knowledge:"]
    lines += [f"  {quoted(one)} before {quoted(other)}" for one, other in ((a, b), (b, a))]
    further = "; ".join(f"{one} or {other}" for one, other in others[:_MOST_QUESTIONS])
    return lines + [f"Next: {further}."] * bool(others)


def table_text(table: Table) -> str:
    """The size of a table and how each column was read."""
    size = f"{counted(len(table), 'row')}, {counted(len(table.columns), 'column')}"
    return f"{table.source}: {size}\n\n{aligned(column_listing(table))}"


def counted(number: int, noun: str) -> str:
    """Such as `1 row` or `2,000 rows`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _outcome_lines(experiment: Experiment) -> list[str]:
    rows = outcome_listing(experiment).rows
    return [f"  {chance!s:>4}  if {seen}: {settled}" for chance, seen, settled in rows]
