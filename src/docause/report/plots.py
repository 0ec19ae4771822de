"""Small SVG plots for pages: answers with their intervals and bounds, and a study's progress."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from docause.estimation.answer import Answer, Row
from docause.report.text import cell_text

_WIDTH, _LINE, _MARGIN = 720, 30, 24
_MOST_ROWS = 40
_LONGEST_LABEL = 34
_MOST_LABELLED = 8


@dataclass(frozen=True)
class _Axis:
    """Maps values to pixels, over a range widened to round ticks."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float, least: float = 0) -> "_Axis":
        low, high = min(values), max(values)
        rough = max((high - low or abs(high) or 1) / 5, least)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([round(tick * step, 12) + 0.0 for tick in range(first, last + 1)], start, end)

    def __call__(self, value: float) -> str:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{self.start + min(max(share, 0), 1) * (self.end - self.start):.1f}"


def answer_plot(answer: Answer) -> str:
    """A line for each row: a dot for a value, a bar for bounds, and whiskers for the interval."""
    rows = answer.rows[:_MOST_ROWS]
    spans = [(row.value, *(row.interval or ()), *(row.bounds or ())) for row in rows]
    values = [
        value for span in spans for value in span if value is not None and math.isfinite(value)
    ]
    if not values:
        return ""
    labels = [_row_label(row, answer.rows) for row in rows]
    values += [0] * (") - " in answer.query)  # a difference is read against no effect
    x = _Axis.over(values, _MARGIN + 7.5 * max(map(len, labels)), _WIDTH - _MARGIN)
    bottom = _LINE * len(rows) + 6
    parts = [_vertical_tick(x, tick, bottom) for tick in x.ticks]
    for place, (row, label) in enumerate(zip(rows, labels, strict=True)):
        y = _LINE * place + _LINE // 2 + 3
        parts.append(_text(x.start - 10, y + 4, label, "end"))
        parts += _row_marks(row, x, y)
    if more := len(answer.rows) - len(rows):
        parts.append(_text(0, (bottom := bottom + _MARGIN) + 16, f"and {more:,} more", "start"))
    return _svg(bottom + _MARGIN, answer.query, parts)


def spending_plot(spent: Sequence[float], settled: Sequence[int], labels: Sequence[str]) -> str:
    """The edges oriented so far against the money spent so far, with a dot for each step."""
    bottom = 200
    x = _Axis.over([0, *spent], 2.5 * _MARGIN, _WIDTH - _MARGIN)
    y = _Axis.over([0, *settled], bottom, 1.5 * _MARGIN, least=1)
    parts = [_vertical_tick(x, tick, bottom) for tick in x.ticks]
    parts += [_text(x.start - 10, float(y(tick)) + 4, cell_text(tick), "end") for tick in y.ticks]
    points = [(x(cost), y(edges)) for cost, edges in zip(spent, settled, strict=True)]
    path = "M{} {}".format(*points[0]) + "".join(f"H{a}V{b}" for a, b in points[1:])
    parts.append(f'<path class="whisker" d="{path}"/>')
    for (a, b), label in zip(points, labels, strict=True):
        parts.append(f'<circle class="value" cx="{a}" cy="{b}" r="4"/>')
        shift, anchor = (7, "start") if float(a) < _WIDTH / 2 else (-7, "end")
        if len(points) <= _MOST_LABELLED:
            parts.append(_text(float(a) + shift, float(b) - 7, _shortened(label), anchor))
    parts.append(_text(_WIDTH / 2, bottom + 38, "cost so far", "middle"))
    parts.append(_text(x.start + 8, 12, "edges with a known direction", "start"))
    return _svg(bottom + 2 * _MARGIN, "arrows known against money spent", parts)


def _row_label(row: Row, rows: Sequence[Row]) -> str:
    varying = [name for name in row.at if any(r.at.get(name) != row.at[name] for r in rows)]
    return _shortened(", ".join(f"{name}={row.at[name]}" for name in varying))


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def _row_marks(row: Row, x: _Axis, y: int) -> list[str]:
    if row.bounds and not any(map(math.isfinite, row.bounds)):
        return [_text(x.start + 8, y + 4, "unknown", "start")]
    marks = []
    if row.interval:
        low, high = map(x, row.interval)
        ends = f"M{low} {y - 5}v10M{high} {y - 5}v10"
        marks.append(f'<path class="whisker" d="M{low} {y}H{high}{ends}"/>')
    if row.bounds:
        low, high = map(x, row.bounds)
        marks.append(f'<path class="bounds" d="M{low} {y - 7}H{high}v14H{low}z"/>')
    if row.value is not None:
        marks.append(f'<circle class="value" cx="{x(row.value)}" cy="{y}" r="4.5"/>')
    return marks


def _vertical_tick(x: _Axis, tick: float, bottom: int) -> str:
    line = f'<path class="{"grid" if tick else "zero"}" d="M{x(tick)} 0V{bottom}"/>'
    return line + _text(float(x(tick)), bottom + 16, cell_text(tick), "middle")


def _text(x: float, y: float, content: str, anchor: str) -> str:
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(cell_text(content))}</text>'
    )


def _svg(height: int, title: str, parts: Sequence[str]) -> str:
    return (
        f'<svg class="plot" viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'aria-label="{escape(title)}">{"".join(parts)}</svg>'
    )
