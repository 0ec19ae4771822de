"""Results as pieces of HTML, for a notebook's cell or a page. Every name goes through `text`."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from docause.design.plan import Plan
from docause.estimation.answer import Answer
from docause.report.listings import (
    Cell,
    Chance,
    Listing,
    experiment_listing,
    outcome_listing,
    shown_answer,
)
from docause.report.text import MOST_EXPERIMENTS, answer_verdict, cell_text, plan_advice

_MOST_ROWS = 200
_SUM = re.compile(r"\bsum_\{([^{}]*)\}")


def text(cell: Cell) -> str:
    """A name, a number or a sentence that the browser can't take for markup."""
    return escape(cell_text(cell))


def table(listing: Listing, attributes: Sequence[str] = (), *, most: int = _MOST_ROWS) -> str:
    """A listing as a table. With `attributes`, one for each row, every row is shown."""
    header, rows = listing.without_empty_columns()
    shown = rows if attributes else rows[:most]
    columns = [_column(name, [row[at] for row in shown]) for at, name in enumerate(header)]
    head, *lines = map("".join, zip(*columns, strict=True)) if columns else [""]
    body = "".join(
        f"<tr{extra}>{line}</tr>"
        for line, extra in zip(lines, attributes or [""] * len(lines), strict=True)
    )
    rest = paragraph(f"and {len(rows) - len(shown):,} more") if len(rows) > len(shown) else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{rest}"


def _column(name: str, cells: Sequence[Cell]) -> list[str]:
    """The heading and the cells. Text stands left; numbers stand right, with like decimals."""
    if any(isinstance(cell, str) for cell in cells):
        left = ' style="text-align: left"'
        return [f"<th{left}>{text(name)}</th>", *(f"<td{left}>{text(c)}</td>" for c in cells)]
    return [f"<th>{text(name)}</th>", *(f"<td>{number}</td>" for number in _alike(cells))]


def _alike(cells: Sequence[Cell]) -> list[str]:
    """Numbers and spans with two to four decimals each, unless some are too large or small."""
    spans = [
        c if isinstance(c, tuple) else (c,) if isinstance(c, int | float) else () for c in cells
    ]
    sizes = [abs(number) for span in spans for number in span if number]
    plain = not sizes or all(size % 1 == 0 for size in sizes) or isinstance(cells[0], Chance)
    if plain or not all(0.0005 <= size < 100 for size in sizes):
        return list(map(cell_text, cells))
    decimals = 2 + (min(sizes) < 1) + (min(sizes) < 0.005)
    return [" to ".join(f"{number:.{decimals}f}" for number in span) for span in spans]


def paragraph(sentence: str) -> str:
    """One paragraph."""
    return f"<p>{text(sentence)}</p>"


def bullets(items: Iterable[str], lead: str = "") -> str:
    """A list below a line that leads into it, or nothing if there are no items."""
    listed = "".join(f"<li>{text(item)}</li>" for item in items)
    return f"{paragraph(lead) if lead else ''}<ul>{listed}</ul>" if listed else ""


def plan_html(plan: Plan) -> str:
    """The ranked experiments, and what to do with them."""
    advice = paragraph(" ".join(plan_advice(plan)))
    if plan and not plan.batch and plan[0].outcomes:
        advice += table(outcome_listing(plan[0]))
    most = _MOST_ROWS if plan.batch else MOST_EXPERIMENTS
    ranked = table(experiment_listing(plan), most=most) if plan else ""
    return ranked + advice + bullets(plan.notes, "Notes:")


def answer_html(answer: Answer, plot: str = "") -> str:
    """The formula, the numbers, and what would settle an open answer."""
    verdict = _SUM.sub(r"&sum;<sub>\1</sub>", text(answer_verdict(answer)))
    parts = [f'<p class="query"><b>{text(answer.query)}</b> {verdict}</p>']
    if answer.rows:
        parts.append(f'<div class="beside">{table(shown_answer(answer))}{plot}</div>')
    if answer.settled_by:
        parts.append(paragraph("Experiments that would settle it, best first:"))
        parts.append(table(experiment_listing(answer.settled_by), most=MOST_EXPERIMENTS))
    return "".join(parts) + bullets(answer.notes, "Notes:")
