"""Results as pieces of HTML, for a notebook's cell or a page. Every name goes through `text`."""

import math
import re
from collections.abc import Iterable, Sequence
from html import escape

from docause.analysis.attribution.result import Attribution
from docause.design.plan import Plan
from docause.discovery.knowledge.text import quoted
from docause.estimation.answer import Answer
from docause.report.attributions import shown_attribution
from docause.report.listings import (
    Cell,
    Chance,
    Listing,
    experiment_listing,
    further_listings,
    is_by_row,
    outcome_listing,
    reading_listing,
    shown_answer,
)
from docause.report.sentences import answer_sentence, narrowest, reason_sentence, rounded
from docause.report.text import (
    MOST_EXPERIMENTS,
    answer_verdict,
    cell_text,
    plan_advice,
    readings_differ,
)

_MOST_ROWS, _MOST_UNITS = 200, 20
_MOST_QUESTIONS = 5
_MOST_COLUMNS_ON_A_PHONE, _MOST_LETTERS_ON_A_PHONE = 4, 40
_SUM = re.compile(r"\bsum_\{([^{}]*)\}")


def text(cell: Cell) -> str:
    """A name, a number or a sentence that the browser can't take for markup."""
    return escape(cell_text(cell))


def table(listing: Listing, attributes: Sequence[str] = (), *, most: int = _MOST_ROWS) -> str:
    """A listing as a table. With `attributes`, one for each row, every row is shown."""
    header, rows = listing.without_empty_columns()
    shown = rows if attributes else rows[:most]
    width = narrowest(cell for row in shown for cell in row if isinstance(cell, tuple))
    letters = sum(max(map(_longest_word, cells)) for cells in zip(header, *shown, strict=True))
    wide = len(header) > _MOST_COLUMNS_ON_A_PHONE or letters > _MOST_LETTERS_ON_A_PHONE
    columns = [_column(name, [r[at] for r in shown], width, wide) for at, name in enumerate(header)]
    head, *lines = map("".join, zip(*columns, strict=True)) if columns else [""]
    body = "".join(
        f"<tr{extra}>{line}</tr>"
        for line, extra in zip(lines, attributes or [""] * len(lines), strict=True)
    )
    rest = paragraph(f"and {len(rows) - len(shown):,} more") if len(rows) > len(shown) else ""
    whole = (
        f"<table{_class('wide' * wide)}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )
    return f'<div class="scroll">{whole}</div>{rest}'


def _longest_word(cell: Cell) -> int:
    return max(map(len, cell_text(cell).split()), default=0)


def _column(name: str, cells: Sequence[Cell], width: float, wide: bool) -> list[str]:
    """Text stands left and numbers right. A phone shows a `wide` table's headings in each cell."""
    cell = f'<td data-label="{text(name)}"' if wide else "<td"
    if any(isinstance(cell, str) for cell in cells):
        left = ' style="text-align: left"'
        return [f"<th{left}>{text(name)}</th>", *(f"{cell}{left}>{_words(c)}</td>" for c in cells)]
    return [f"<th>{text(name)}</th>", *(f"{cell}>{_number(c, width)}</td>" for c in cells)]


def _words(cell: Cell) -> str:
    """A browser would break a line after the hyphen of an arrow."""
    return text(cell).replace(" -&gt; ", ' <span style="white-space: nowrap">-&gt;</span> ')


def _number(cell: Cell, width: float) -> str:
    """Values and spans all have the decimals that the table's narrowest span needs."""
    if isinstance(cell, tuple) and any(map(math.isfinite, cell)):
        return " to ".join(rounded(end, width) for end in cell)
    if isinstance(cell, float) and not isinstance(cell, Chance):
        return rounded(cell, width)
    return cell_text(cell)


def paragraph(sentence: str, look: str = "") -> str:
    """One paragraph with the class `look`, or nothing if it is empty."""
    return f"<p{_class(look)}>{text(sentence)}</p>" if sentence else ""


def bullets(items: Iterable[str], lead: str = "", look: str = "") -> str:
    """A list below a line that leads into it, or nothing if there are no items."""
    listed = "".join(f"<li>{text(item)}</li>" for item in items)
    return f"{paragraph(lead)}<ul{_class(look)}>{listed}</ul>" if listed else ""


def _class(look: str) -> str:
    return f' class="{look}"' if look else ""


def plan_html(plan: Plan) -> str:
    """For a notebook: the questions to ask first, and the experiments."""
    return _questions(plan.questions) + experiments_html(plan)


def experiments_html(plan: Plan) -> str:
    """The ranked experiments, and what to do with them."""
    advice = paragraph(" ".join(plan_advice(plan)))
    if plan and not plan.batch and plan[0].outcomes:
        advice += table(outcome_listing(plan[0]))
    most = _MOST_ROWS if plan.batch else MOST_EXPERIMENTS
    advice += bullets(plan.explanation)
    ranked = table(experiment_listing(plan), most=most) if plan else ""
    return ranked + advice + bullets(plan.notes, "Notes:")


def answer_html(answer: Answer) -> str:
    """For a notebook: the numbers, what they rest on, and what would settle an open answer."""
    parts = [f"<p><b>{text(answer_sentence(answer))}</b> {reason_sentence(answer)}</p>"]
    parts += [numbers_html(answer), further_html(answer), readings_html(answer)]
    parts.append(bullets(answer.caveats))
    parts += [paragraph(str(answer.sensitivity or "")), _questions(answer.questions)]
    if answer.settled_by:
        parts.append(paragraph("Experiments that would settle it, best first:"))
        parts.append(table(experiment_listing(answer.settled_by), most=MOST_EXPERIMENTS))
    parts += [bullets(answer.assumptions, "Assumes:"), bullets(answer.notes, "Notes:")]
    return "".join(parts) + formula_html(answer)


def numbers_html(answer: Answer) -> str:
    """The answer's rows as a table."""
    most = _MOST_UNITS if is_by_row(answer) else _MOST_ROWS
    return table(shown_answer(answer), most=most) if answer.rows else ""


def further_html(answer: Answer) -> str:
    """How the effect differs between units, and its parts."""
    return "".join(
        paragraph(f"{title}:") + table(listing) * bool(listing.rows) + bullets(said)
        for title, listing, said in further_listings(answer)
    )


def attribution_html(found: Attribution) -> str:
    """The largest shares as a table."""
    listing, more = shown_attribution(found)
    return table(listing) + paragraph(more) if listing.rows else ""


def readings_html(answer: Answer) -> str:
    """The answer under each condition that the evidence leaves."""
    return table(reading_listing(answer)) if answer.readings and readings_differ(answer) else ""


def _questions(pairs: Sequence[tuple[str, str]]) -> str:
    lines = (
        f"{a} before {b}, or {b} before {a}"
        for a, b in (map(quoted, pair) for pair in pairs[:_MOST_QUESTIONS])
    )
    return bullets(lines, "If you know which comes first, give it as knowledge:")


def formula_html(answer: Answer) -> str:
    """The query with its formula, or with the reason why it has none."""
    verdict = _SUM.sub(r"&sum;<sub>\1</sub>", text(answer_verdict(answer)))
    return f'<p class="query"><b>{text(answer.query)}</b> {verdict}</p>'
