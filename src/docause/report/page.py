"""The report: one HTML file that loads nothing from outside and holds no rows."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import accumulate

from docause.design.plan import Plan
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.report.drawing import can_draw, inline_svg, key
from docause.report.fragments import answer_html, bullets, plan_html, table, text
from docause.report.listings import Listing, edge_listing
from docause.report.plots import answer_plot, spending_plot
from docause.report.text import counted, graph_summary, remarks


@dataclass(frozen=True)
class StudyStep:
    """One table that was added to a study."""

    label: str
    rows: int
    cost: float
    arrows: int
    """The number of arrows known after it."""
    decided: Sequence[str]


@dataclass(frozen=True)
class Report:
    """All that a page shows."""

    title: str
    found: Discovery
    plan: Plan
    assumptions: Sequence[str]
    answers: Sequence[Answer] = ()
    steps: Sequence[StudyStep] = ()


def page(report: Report) -> str:
    """The whole document. Its policy lets only our own script run, and nothing be fetched."""
    assets = files("docause.report")
    style, script = ((assets / f"page.{end}").read_text("utf-8") for end in ("css", "js"))
    script = script if can_draw(report.found) else ""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    stated = [*report.assumptions, *(a for answer in report.answers for a in answer.assumptions)]
    sections = {
        "Graph": _graph(report.found),
        "Answers": _answers(report.answers),
        "Next experiments": plan_html(report.plan),
        "Spending": _spending(report.steps),
        "Assumptions": bullets(dict.fromkeys(stated)),
        "Notes": bullets(report.found.notes),
    }
    body = "\n".join(
        f"<section><h2>{title}</h2>{content}</section>"
        for title, content in sections.items()
        if content
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{text(report.title)}</title><style>{style}</style></head>\n"
        f"<body><h1>{text(report.title)}</h1>{_size(report.found)}\n"
        f"{body}\n<script>{script}</script></body></html>\n"
    )


def _size(found: Discovery) -> str:
    rows = "" if found.table is None else f", from {counted(len(found.table), 'row')}"
    return f'<p class="key">{graph_summary(found)[0]}{rows}</p>'


def _graph(found: Discovery) -> str:
    graph = found.graph
    if not can_draw(found):
        lines = ["too large to draw; `docause learn -o FILE.csv` lists every edge"]
        return bullets(graph_summary(found)[1:] + lines) + table(edge_listing(found))
    reasons = [found.why(a, b) if found.explain else "" for a, _, b in graph.edges]
    attributes = [
        f' tabindex="0" data-edge="edge-{number}" data-reason="{text(reason)}"'
        f' data-ends="node-{graph.index[a]} node-{graph.index[b]}"'
        for number, ((a, _, b), reason) in enumerate(zip(graph.edges, reasons, strict=True))
    ]
    buttons = "".join(
        f'<button id="{name}" aria-label="{name}">{sign}</button>'
        for name, sign in (("zoom-in", "+"), ("zoom-out", "&minus;"), ("fit", "fit"))
    )
    hint = (
        "Select an edge for its reason, or a variable to see only its edges.\n"
        "Drag to pan. Pinch, or scroll with Ctrl, to zoom."
    )
    svg, looks = (
        inline_svg(found, captioned=False),
        "".join(f"<li>{text(line)}</li>" for line in key(found)),
    )
    edges = table(edge_listing(found), attributes) if attributes else ""
    return (
        f'<div class="graph"><div id="canvas">{svg}<nav>{buttons}</nav></div>'
        f'<aside><p id="reason" aria-live="polite">{hint}</p><div id="edges">{edges}</div></aside>'
        f'</div><ul class="key">{looks}</ul>{bullets(remarks(found))}'
    )


def _answers(answers: Sequence[Answer]) -> str:
    plots = [answer_plot(answer) for answer in answers]
    rows = [row for answer, plot in zip(answers, plots, strict=True) if plot for row in answer.rows]
    signs = {
        "A dot is a value.": any(row.value is not None for row in rows),
        "A bar spans all values that the graph and the rows allow.": any(r.bounds for r in rows),
        "Whiskers are 95% intervals.": any(row.interval for row in rows),
    }
    used = " ".join(sentence for sentence, needed in signs.items() if needed)
    shown = [
        f"<article>{answer_html(*both)}</article>" for both in zip(answers, plots, strict=True)
    ]
    return (f'<p class="key">{used}</p>' if used else "") + "".join(shown)


def _spending(steps: Sequence[StudyStep]) -> str:
    if not steps:
        return ""
    spent = list(accumulate(step.cost for step in steps))
    listing = Listing(
        ("step", "rows", "cost", "spent", "decided"),
        [
            (step.label, step.rows, step.cost, total, ", ".join(step.decided) or None)
            for step, total in zip(steps, spent, strict=True)
        ],
    )
    plot = spending_plot(spent, [step.arrows for step in steps], [step.label for step in steps])
    return plot + table(listing)
