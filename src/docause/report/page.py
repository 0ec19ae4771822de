"""The report: one HTML file that loads nothing from outside and holds no rows."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import accumulate

from docause.analysis.attribution.result import Attribution
from docause.design.plan import Plan
from docause.discovery.knowledge.text import quoted
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.report import fragments
from docause.report.attributions import attribution_sentence
from docause.report.drawing import can_draw, drawn_as, inline_svg, key, lines_of, sample
from docause.report.fragments import bullets, paragraph, table, text
from docause.report.listings import Listing, edge_listing
from docause.report.plots import answer_plot, attribution_plot, spending_plot
from docause.report.sentences import answer_sentence, graph_sentence, reason_sentence
from docause.report.text import cell_text, counted, graph_summary, remarks

_MOST_QUESTIONS = 12
_LONGEST_NAME_BESIDE = 9
"""With a longer one, the list of edges fits only below the drawing."""
_KNOWLEDGE_FILE = "order.knowledge.txt"

_TERMS = {
    ("do(X)", r"\bdo\("): "X is set from outside, as in an experiment, and not merely observed. "
    "P is a chance, E a mean, and | reads 'given'.",
    ("95% interval", "95% interval"): "A range, computed so that it holds the true value in 95 of "
    "100 studies like this one if the assumptions hold.",
    ("Bounds", r"\bbounds\b"): "The least and the greatest value that the evidence allows, where "
    "it doesn't single one out.",
    ("Identified", r"\bidentified\b"): "Enough rows would give one value, if the graph is right.",
    ("Reading", r"\breadings?\b"): "One way in which the variables could be ordered, with the "
    "answer that would follow. Its weight is its share of the graphs that fit the evidence.",
    ("Adjustment", r"\badjust"): "Rows are compared where the named variables are alike, so that "
    "their influence isn't taken for the effect.",
    ("Instrument", r"\binstrument\b"): "A variable that moves the treatment, and reaches the "
    "outcome in no other way.",
    ("Doubly robust", "doubly robust"): "The estimate uses one regression for the outcome and one "
    "for the treatment, and holds if either is right.",
    ("Robustness value", "robustness value"): "The share of the unexplained variance, of both "
    "treatment and outcome, that a hidden cause must explain to erase the effect.",
    ("E-value", "E-value"): "The risk ratio that a hidden cause must have with both treatment "
    "and outcome to erase the effect.",
    ("Share", ">share<"): "A variable's part in the outcome's variance, in one row's distance from "
    "the mean, or in a change. What a variable only passes on counts for its causes.",
    ("Mechanism", r"\bmechanism\b"): "How a variable follows from its causes and its own noise.",
    ("Mark", ">mark<"): "The edge as text. -> is a direct cause, -- an edge whose direction is "
    "open, and <-> a hidden common cause. An o is an end that may be a tail or a head, and a ? "
    "says that the data can't tell.",
    ("Confidence", r"\bconfidence\b"): "The chance that an edge is there as drawn, direction "
    "included.",
    ("Presence", r"\bpresence\b"): "The chance that two variables are joined, whichever way.",
    ("Direction", ">direction<"): "The chance that the edge runs from the first variable to the "
    "second, given that they are joined.",
    ("Basis", ">basis<"): "What an arrow's direction comes from: knowledge, an experiment, or "
    "observation alone, which is the weakest.",
    ("Strength", ">strength<"): "An edge's size, like a partial correlation: 0 is none, and 1 the "
    "most. It has a sign where the effect has one.",
    ("Knowledge", r"\bknowledge\b"): "What a person has stated about the variables, such as which "
    "comes first. It is taken as true.",
    ("Hidden common cause", "hidden common cause"): "Something that is not in the table, and moves "
    "two of its variables. It is also called an unmeasured confounder.",
    ("Collider", r"\bcollider\b"): "A variable at which two arrows meet head to head. Its causes "
    "become dependent once it is known, which lets observation show a direction.",
    ("Meek's rules", "Meek"): "Four rules that direct an edge whose other direction would make a "
    "cycle or a new collider.",
    ("Score, nats", r"\bnats\b"): "The score is a graph's log-likelihood less a penalty for its "
    "size, in natural-log units. A lead of 3 nats means odds of about 20 to 1.",
    ("Utility", r"\butility\b"): "What an experiment is expected to settle for each unit of cost. "
    "It serves only to rank them.",
    ("Cost to finish", "(?i)cost to finish"): "The cost of all the experiments that are still "
    "needed, averaged over their outcomes.",
}
"""Each term, with the pattern that shows whether a page uses it, and its meaning."""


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
    question: str | None = None
    """The query that the plan is for, unless it is for the whole graph."""
    priced: bool = False
    """Whether the plan rests on any price but the default."""
    steps: Sequence[StudyStep] = ()
    budget: float | None = None
    notes: Sequence[str] = ()
    attributions: Sequence[Attribution] = ()


def page(report: Report) -> str:
    """The whole document. Its policy lets only our own script run, and nothing be fetched."""
    found, questions = report.found, _questions(report)
    findings = {"The graph": _graph(found)}
    advice = {"How far to trust it": _trust(report), "Next step": questions + _experiments(report)}
    answers = {f"Answer{'s' * (len(report.answers) > 1)}": "".join(map(_answer, report.answers))}
    answers["Why"] = "".join(map(_attribution, report.attributions))
    sections = answers | advice | findings if any(answers.values()) else findings | advice
    notes = dict.fromkeys(note for note in report.notes if note not in found.caveats)
    sections |= {"Spending": _spending(report), "Notes": bullets(notes)}
    sections["Terms"] = _terms("".join(sections.values()))
    body = "\n".join(
        f"<section><h2>{title}</h2>{content}</section>"
        for title, content in sections.items()
        if content
    )
    needed = {"graph.js": can_draw(found), "questions.js": questions}
    script = '"use strict";\n' + "".join(_asset(name) for name, used in needed.items() if used)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    rows = "" if found.table is None else f", from {counted(len(found.table), 'row')}"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{text(report.title)}</title><style>{_asset('page.css')}</style></head>\n"
        f"<body><header><h1>{text(report.title)}</h1>"
        f"{paragraph(graph_summary(found)[0] + rows, 'quiet')}</header>\n"
        f"<main>{body}</main>\n<script>{script}</script></body></html>\n"
    )


def _asset(name: str) -> str:
    return (files("docause.report") / name).read_text("utf-8")


def _answer(answer: Answer) -> str:
    lead = paragraph(answer_sentence(answer), "lead") + paragraph(reason_sentence(answer))
    numbers = answer_plot(answer)
    if len(answer.rows) > 1 or any(row.if_in_range for row in answer.rows):
        numbers += fragments.numbers_html(answer)
    numbers += fragments.further_html(answer) + fragments.readings_html(answer)
    return f"<article>{lead}{numbers}{fragments.formula_html(answer)}</article>"


def _attribution(found: Attribution) -> str:
    lead = paragraph(attribution_sentence(found), "lead")
    return f"<article>{lead}{attribution_plot(found)}{fragments.attribution_html(found)}</article>"


def _trust(report: Report) -> str:
    answers = report.answers
    results: list[Answer | Attribution] = [*answers, *report.attributions]
    stated = [*report.assumptions, *(line for one in results for line in one.assumptions)]
    caveats = [*report.found.caveats, *(line for answer in answers for line in answer.caveats)]
    parts = [
        bullets(dict.fromkeys(caveats), look="caveats"),
        bullets(dict.fromkeys(stated), "It assumes:"),
    ]
    for answer in answers:
        notes = [str(answer.sensitivity or ""), *answer.notes]
        lead = f"Notes on {answer.query}:" if len(answers) > 1 else "Notes:"
        elsewhere = ("", *caveats, *report.notes, *report.plan.notes)
        parts.append(bullets((note for note in notes if note not in elsewhere), lead))
    said = dict.fromkeys(note for one in report.attributions for note in one.notes)
    fresh = (note for note in said if note not in (*caveats, *report.notes))
    return "".join(parts) + bullets(fresh, "Notes on the shares:")


def _questions(report: Report) -> str:
    ranked = [*(pair for one in report.answers for pair in one.questions), *report.plan.questions]
    pairs = {frozenset(pair): pair for pair in ranked}
    if not pairs:
        return ""
    asked = list(pairs.values())[:_MOST_QUESTIONS]
    advice = (
        "What you know costs less than an experiment. One variable comes before another if the "
        "other can't cause it, directly or through others. The most useful question is first."
    )
    again = "learn from the table again" if report.found.table is None else "run the same command"
    use = (
        f"Then {again} with <code>--knowledge {_KNOWLEDGE_FILE}</code>. If there is a knowledge "
        "file already, add these lines to that file."
    )
    return (
        f'<h3>Which comes first?</h3>{paragraph(advice)}<div id="questions">'
        f"{''.join(_question(number, *pair) for number, pair in enumerate(asked))}</div>"
        '<pre id="knowledge" hidden></pre><p id="conflict" role="alert" hidden>These answers go '
        "round in a circle, so one of them must be wrong.</p>"
        f'<p><button id="save" data-name="{_KNOWLEDGE_FILE}" disabled>Save the answers</button></p>'
        f'<p class="quiet">{use}</p>'
    )


def _question(number: int, a: str, b: str) -> str:
    radio = f'<label><input type="radio" name="question-{number}"'
    choices = "".join(
        f'{radio} value="{escape(f"{quoted(earlier)} before {quoted(later)}")}"'
        f' data-earlier="{escape(earlier)}" data-later="{escape(later)}"> '
        f"{text(earlier)} before {text(later)}</label>"
        for earlier, later in ((a, b), (b, a))
    )
    legend = f"<legend>{text(a)} or {text(b)}?</legend>"
    return f"<fieldset>{legend}{choices}{radio} checked> don't know</label></fieldset>"


def _experiments(report: Report) -> str:
    aim = f"to answer {report.question}" if report.question else "to settle the whole graph"
    unpriced = "No prices were given, so these costs are only counts: 1 for each variable that is "
    unpriced += "set, and 1 for each that is measured."
    return (
        f"<h3>Next experiments</h3>{paragraph(f'The aim is {aim}. {_balance(report)}')}"
        f"{paragraph(unpriced * bool(report.plan and not report.priced), 'caveats')}"
        f"{fragments.experiments_html(report.plan)}"
    )


def _graph(found: Discovery) -> str:
    graph, lead = found.graph, paragraph(graph_sentence(found))
    if not can_draw(found):
        lines = ["too large to draw; `docause learn -o FILE.csv` lists every edge"]
        return lead + bullets(graph_summary(found)[1:] + lines) + table(edge_listing(found))
    places = {name: graph.index[drawn_as(found, name)[0]] for name in graph.nodes}
    attributes = [
        f' data-edge="edge-{line}" data-ends="node-{places[a]} node-{places[b]}"'
        f' data-reason="{text(found.why(a, b) if found.explain else "")}"'
        for line, (a, _, b) in zip(lines_of(found), graph.edges, strict=True)
    ]
    names = "".join(
        f'<option data-node="node-{node}" data-name="{text(name)}" value="{text(name)}">'
        for node, name in enumerate(graph.nodes)
        if places[name] == node
    )
    tools = (
        '<input id="search" type="search" list="variables" placeholder="Find a variable" '
        f'aria-label="Find a variable"><datalist id="variables">{names}</datalist>'
        '<button id="zoom-in" aria-label="Zoom in">+</button>'
        '<button id="zoom-out" aria-label="Zoom out">&minus;</button>'
        '<button id="reset">Reset</button>'
    )
    hint = (
        "Select an edge for its reason, or a variable to see only its edges. Tab, the arrow keys "
        "and Enter do the same.\nDrag to pan. Pinch, or scroll with Ctrl, to zoom."
    )
    looks = "".join(f"<li>{sample(sign)}<span>{text(str(sign))}</span></li>" for sign in key(found))
    edges = table(edge_listing(found), attributes) if attributes else ""
    below = " below" * (max(map(len, graph.nodes), default=0) > _LONGEST_NAME_BESIDE)
    return (
        f'{lead}<div id="tools">{tools}</div><div class="graph{below}"><div>'
        f'<div id="canvas">{inline_svg(found, captioned=False)}</div>'
        f'<ul id="key" aria-label="Key">{looks}</ul></div>'
        f'<aside><p id="reason" aria-live="polite">{hint}</p><div id="edges">{edges}</div></aside>'
        f"</div>{bullets(remarks(found))}"
    )


def _balance(report: Report) -> str:
    if report.budget is None:
        return ""
    spent = sum(step.cost for step in report.steps)
    amounts = map(cell_text, (report.budget, spent, max(report.budget - spent, 0.0)))
    return "Of the budget of {}, {} is spent and {} is left.".format(*amounts)


def _spending(report: Report) -> str:
    if not (steps := report.steps):
        return ""
    spent = list(accumulate(step.cost for step in steps))
    listing = Listing(
        ("step", "rows", "cost", "spent", "decided"),
        [
            (step.label, step.rows, step.cost, total, ", ".join(step.decided) or None)
            for step, total in zip(steps, spent, strict=True)
        ],
    )
    plot = spending_plot(spent, [step.arrows for step in steps], report.budget)
    return paragraph(_balance(report)) + plot + table(listing)


def _terms(body: str) -> str:
    entries = "".join(
        f"<div><dt>{text(term)}</dt><dd>{text(meaning)}</dd></div>"
        for (term, pattern), meaning in _TERMS.items()
        if re.search(pattern, body)
    )
    return f"<dl>{entries}</dl>" if entries else ""
