"""Plots for pages: a forest plot of an answer, and a study's progress.

Horizontal places are percentages, so a plot fills any width while its text keeps its size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from docause.analysis.attribution.result import Attribution
from docause.design.goals.goal import Goal, parse_question
from docause.estimation.answer import Answer, Row
from docause.report.attributions import shown_names, unit_of
from docause.report.fragments import text

_MOST_ROWS = 40
_MOST_INTERVALS = 4
"""Between ticks; more labels would touch on a phone."""
_HEIGHT = 160


@dataclass(frozen=True)
class Axis:
    """Maps values to percentages, over a range widened to round ticks."""

    ticks: list[float]

    @classmethod
    def over(cls, values: Sequence[float], least: float = 0) -> "Axis":
        low, high = min(values), max(values)
        width = high - low if high - low > 1e-12 * abs(high) else abs(high) or 1
        rough = max(width / _MOST_INTERVALS, least)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([tick * step for tick in range(first, last + 1)])

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(100 * min(max(share, 0), 1), 2)

    def grid(self) -> str:
        return "".join(_upright("grid", self(tick)) for tick in self.ticks)

    def labels(self) -> str:
        names = [f"{tick:,.14g}" for tick in self.ticks]
        shown = list(zip(map(self, self.ticks), names, strict=True))
        shown = shown[:: len(shown) - 1] if max(map(len, names)) > 7 else shown  # the ends alone
        anchors = {0.0: "start", 100.0: "end"}
        return "".join(
            f'<text x="{x}%" y="16" text-anchor="{anchors.get(x, "middle")}">{name}</text>'
            for x, name in shown
        )


def plotted_rows(answer: Answer) -> tuple[list[tuple[str, Row]], list[float], list[float]]:
    """The first rows with their labels, their finite numbers, and the value of no effect if any."""
    whole = "over all readings" * bool(answer.readings)
    groups = [(whole, answer.rows), *((one.condition, one.rows) for one in answer.readings)]
    every = ((_row_label(row, rows, name), row) for name, rows in groups for row in rows)
    lines, query = list(islice(every, _MOST_ROWS)), parse_question(answer.query)
    spans = [(row.value, *(row.interval or ()), *(row.bounds or ())) for _, row in lines]
    values = [end for span in spans for end in span if end is not None and math.isfinite(end)]
    if isinstance(query, Goal):
        return lines, values, []
    return lines, values, [1.0] if query.ratio else [0.0] * (sum(query.signs) == 0)


def plotted_shares(found: Attribution) -> tuple[list[tuple[str, Row]], list[float], list[float]]:
    """The same for the largest shares."""
    lines = [(n, Row({}, found.shares[n], found.intervals[n])) for n in shown_names(found)]
    return lines, [end for name, _ in lines for end in found.intervals[name]], [0.0]


def attribution_plot(found: Attribution) -> str:
    """A dot for each of the largest shares, with whiskers for its interval."""
    lines, values, neutral = plotted_shares(found)
    caption = f"A dot is a {unit_of(found)}. Whiskers are {found.confidence * 100:g}% intervals."
    return _figure(_forest(lines, values, neutral), unit_of(found), caption) if lines else ""


def answer_plot(answer: Answer) -> str:
    """A line for each row: a dot for a value, a bar for bounds, and whiskers for the interval."""
    lines, values, neutral = plotted_rows(answer)
    if not values:
        return ""
    rows = [row for _, row in lines]
    count = sum(len(one.rows) for one in (answer, *answer.readings))
    signs = {
        "A dot is a value.": any(row.value is not None for row in rows),
        "A bar spans the values that the evidence allows.": any(row.bounds for row in rows),
        f"Whiskers are {answer.confidence * 100:g}% intervals.": any(row.interval for row in rows),
        "The dashed line is no effect.": neutral,
        f"The first {_MOST_ROWS} rows are plotted.": count > _MOST_ROWS,
    }
    used = " ".join(sentence for sentence, needed in signs.items() if needed)
    return _figure(_forest(lines, values, neutral), answer.query, used)


def _forest(lines: list[tuple[str, Row]], values: list[float], neutral: list[float]) -> str:
    x = Axis.over(values + neutral)
    grid = x.grid() + "".join(_upright("reference", x(value)) for value in neutral)
    body = "".join(
        f'<span>{text(label)}</span><svg height="30">{grid}{_row_marks(row, x)}</svg>'
        for label, row in lines
    )
    return f'{body}<span></span><svg height="22">{x.labels()}</svg>'


def spending_plot(spent: Sequence[float], settled: Sequence[int], budget: float | None) -> str:
    """The edges oriented so far against the money spent so far, with a dot for each step."""
    x, y = Axis.over([0, *spent, budget or 0]), Axis.over([0, *settled], least=1)
    points = [(x(cost), 100 - y(edges)) for cost, edges in zip(spent, settled, strict=True)]
    parts = [x.grid(), _upright("reference", x(budget)) if budget else ""]
    parts += [
        f'<text x="-10" y="{100 - y(tick)}%" dy="4" text-anchor="end">{tick:,.0f}</text>'
        for tick in y.ticks
    ]
    for (a, b), (c, d) in pairwise(points):
        parts += [_line("whisker", a, b, c, b), _line("whisker", c, b, c, d)]
    parts += [f'<circle class="value" cx="{a}%" cy="{b}%" r="4.5"/>' for a, b in points]
    body = (
        f'<svg class="steps" height="{_HEIGHT}">{"".join(parts)}</svg>'
        f'<svg class="steps" height="22">{x.labels()}</svg>'
    )
    title = "Edges with a known direction (up) against the cost so far (across)."
    dashed = " The dashed line is the budget." * bool(budget)
    return _figure(body, title, f"{title} A dot is a step.{dashed}")


def _row_label(row: Row, rows: Sequence[Row], condition: str) -> str:
    varying = [name for name in row.at if any(r.at.get(name) != row.at[name] for r in rows)]
    return ", ".join(filter(None, [*(f"{name}={row.at[name]}" for name in varying), condition]))


def _row_marks(row: Row, x: Axis) -> str:
    if row.bounds and not any(map(math.isfinite, row.bounds)):
        return '<text x="8" y="20">unknown</text>'
    marks = []
    if row.interval:
        low, high = map(x, row.interval)
        marks.append(_line("whisker", low, 50, high, 50))
        marks += [_line("whisker", end, 33, end, 67) for end in (low, high)]
    if row.bounds:
        low, high = map(x, row.bounds)
        width = max(high - low, 0.1)
        marks.append(f'<rect class="bounds" x="{low}%" y="8" width="{width:.2f}%" height="14"/>')
    if row.value is not None:
        marks.append(f'<circle class="value" cx="{x(row.value)}%" cy="50%" r="4.5"/>')
    return "".join(marks)


def _upright(look: str, x: float) -> str:
    return _line(look, x, 0, x, 100)


def _line(look: str, x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<line class="{look}" x1="{x1}%" y1="{y1}%" x2="{x2}%" y2="{y2}%"/>'


def _figure(body: str, title: str, caption: str) -> str:
    plot = f'<div class="plot" role="img" aria-label="{text(title)}">{body}</div>'
    return f"<figure>{plot}<figcaption>{text(caption)}</figcaption></figure>"
