"""Results as sentences of plain English, and numbers rounded to what is known of them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from docause.design.goals.goal import Goal, parse_question
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer, Reason, Span
from docause.identification.query import Mention, Query, Term
from docause.report.listings import is_by_row
from docause.report.text import answer_verdict, cell_text, counted

_SIGNS = {"=": "is", ">": "is above", ">=": "is at least", "<": "is below", "<=": "is at most"}
_SHIFTS = {"+=": "raised", "-=": "lowered", "*=": "multiplied"}
_BASES = {
    "knowledge": "knowledge",
    "experiment": "experiments",
    "noise": "the shape of the noise",
    "observation": "observation alone",
}
_REASONS: dict[Reason | None, str] = {
    "graph": "The evidence leaves several graphs, and they give different answers.",
    "hidden cause": "A hidden common cause could account for some or all of the association.",
    "overlap": "Some kinds of rows never or hardly ever have the value that the question sets.",
    "few rows": "Too few rows bear on the question.",
    "missing values": "It depends on values that are missing.",
}


def reason_sentence(answer: Answer) -> str:
    """Why an answer has no value, or nothing if it has one."""
    query = parse_question(answer.query)
    across_worlds = not isinstance(query, Goal) and (query.feature or is_by_row(answer))
    own = across_worlds and answer.reason == "hidden cause"  # its first note says what is hidden
    return "" if own else _REASONS.get(answer.reason, "")


def answer_sentence(answer: Answer) -> str:
    """What was asked, in words, and its value or its bounds."""
    query = parse_question(answer.query)
    if isinstance(query, Goal):
        at = ", ".join(f"{name}={level}" for name, level in answer.rows[0].at.items())
        return f"The best setting is {at}, which gives {cell_text(answer.value)}."
    subject = _subject(query)
    if not answer.rows:
        formula = "follows from the graph, but a number needs rows"
        return f"{subject} {formula if answer.identified else answer_verdict(answer)}."
    width = narrowest(row.interval or row.bounds for row in answer.rows)
    ends = [end for row in answer.rows for end in row.bounds or [row.value] if end is not None]
    if not ends or not all(map(math.isfinite, ends)):
        return f"{subject} is {'unknown' if len(answer.rows) == 1 else 'not settled'}."
    low, high = rounded(min(ends), width), rounded(max(ends), width)
    if len(answer.rows) > 1:
        if any(row.value is None for row in answer.rows):
            known = all(row.bounds or row.value is not None for row in answer.rows)
            span = f": in each case it lies between {low} and {high}" * known
            return f"{subject} is not settled{span}."
        varying = ["the row"] * is_by_row(answer) + list(query.ranging)
        return f"{subject} runs from {low} to {high}, depending on {_joined(varying)}."
    spread = " to ".join(rounded(end, width) for end in answer.interval or ())
    interval = f" ({answer.confidence * 100:g}% interval {spread})" * bool(spread)
    if answer.value is None:
        return f"{subject} is not settled: it lies between {low} and {high}{interval}."
    return f"{subject} is {low}{interval}."


def graph_sentence(found: Discovery) -> str:
    """How many edges there are, how many of them are arrows, and what directs those."""
    edges = found.graph.edges
    if not edges:
        return "The graph has no edges."
    bases: Counter[str | None] = Counter(
        found.basis(a, b) for a, mark, b in edges if mark in ("->", "o->")
    )
    sources = [f"{bases[basis]:,} from {words}" for basis, words in _BASES.items() if bases[basis]]
    directed = f"{bases.total():,}" if bases else "none"
    size = f"The graph has {counted(len(edges), 'edge')}, {directed} with a direction"
    return f"{size}: {_joined(sources)}." if sources else f"{size}."


def narrowest(spans: Iterable[Span | None]) -> float:
    """The least finite width above zero, or zero if there is none."""
    widths = (span[1] - span[0] for span in spans if span)
    return min((width for width in widths if 0 < width < math.inf), default=0.0)


def rounded(number: float, width: float) -> str:
    """A number to the decimal place that shows two digits of half an interval's width."""
    size = max(abs(number), width)
    if width <= 1e-12 * size or not math.isfinite(number):
        return cell_text(float(number))
    place = math.floor(math.log10(width / 2)) - 1
    if not 1e-4 <= size < 1e15:
        return f"{number:z.{math.floor(math.log10(size)) - place}e}"
    return f"{number:z,.{max(-place, 0)}f}"


def _subject(query: Query) -> str:
    first, *others = query.terms
    among = f"among those whose {_facts(first.among)}" * bool(first.among)
    among += "among those whose treatment the instrument decides" * query.compliers
    where = f"where {_facts(first.given)}" * bool(first.given)
    if not others:
        setting = f"if {_joined([_setting(one, ' is') for one in first.do])}" * bool(first.do)
        return _with_clauses(f"The {_quantity(first)}", setting, where, among)
    is_effect = first.do and replace(others[0], do=first.do) == first and query.signs == [1, -1]
    if is_effect and not others[0].do:
        setting = f"if {_joined([_setting(one, ' is') for one in first.do])}"
        kind = "ratio" if query.ratio else "change"
        return _with_clauses(f"The {kind} in the {_quantity(first)}", setting, where, among)
    if not is_effect or first.shifts or others[0].shifts:
        return f"The {'ratio' if query.ratio else 'contrast'} {query}"
    usual = [one for one in others[0].do if one not in first.do] or others[0].do
    same = len(first.do) == len(others[0].do) == 1 and first.do[0].variable == usual[0].variable
    instead = usual[0].value if same else _joined([_setting(one) for one in usual])
    change = f"setting {_joined([_setting(one) for one in first.do])} rather than {instead}"
    effect = f"The effect of {change} on the {_quantity(first)}"
    path = f"{'not ' * query.direct}through {_joined(query.mediators)}" * bool(query.mediators)
    return _with_clauses(effect, path, "as a ratio" * query.ratio, where, among)


def _with_clauses(subject: str, *clauses: str) -> str:
    return ", ".join([subject, *filter(None, clauses)]) + "," * any(clauses)


def _quantity(term: Term) -> str:
    if term.kind == "E":
        return f"mean of {term.outcomes[0].variable}"
    if all(one.value is None for one in term.outcomes):
        return f"chance of each value of {_joined([one.variable for one in term.outcomes])}"
    return f"chance that {_facts(term.outcomes)}"


def _facts(mentions: Sequence[Mention]) -> str:
    facts = [
        f"{name} has a given value" if value is None else f"{name} {_SIGNS[sign]} {value}"
        for name, value, sign in mentions
    ]
    return _joined(facts)


def _setting(mention: Mention, verb: str = "") -> str:
    if mention.is_shift:
        return f"{mention.variable}{verb} {_SHIFTS[mention.sign]} by {mention.value}"
    return f"{mention.variable}{verb and ' is set'}" + f" to {mention.value}" * (
        mention.value is not None
    )


def _joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
