"""`answer.plot()`: standalone SVG charts of an answer and of what it rests on."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from docause.analysis.attribution.result import Attribution
from docause.base.errors import InputError, unknown_name
from docause.estimation.answer import Answer, Row
from docause.identification.query_parser import parse_query
from docause.report.attributions import unit_of
from docause.report.fragments import text
from docause.report.plots import Axis, plotted_rows, plotted_shares

_WIDTH, _HEIGHT, _LINE, _MARGIN = 480, 280, 22, 56
_LETTER = 6.8
"""A generous width for one letter."""
_MOST_LETTERS, _MOST_LINES, _BINS = 40, 30, 30
_FIRST, _SECOND, _FAINT = "#1f6fb2", "#c8551b", "#dddddd"


class Chart(str):
    """The text of an SVG file. A notebook shows it."""

    __slots__ = ()

    def _repr_svg_(self) -> str:
        return str(self)


class _Canvas:
    """Two axes. Names in place of the upright one's values get a line each, from the top down."""

    def __init__(
        self, across: Sequence[float], up: Sequence[float] = (), names: Sequence[str] = ()
    ):
        self.names = [
            name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"
            for name in names
        ]
        self.across, self.up = Axis.over(across), Axis.over(up) if len(up) else None
        self.height = _HEIGHT if self.up else _LINE * len(names)
        labels = [_number(tick) for tick in self.up.ticks] if self.up else self.names
        self.left = _MARGIN / 2 + 8 + _LETTER * max(map(len, labels))
        self.parts: list[str] = []
        for tick in self.across.ticks:
            self.upright(tick, _FAINT)
            self.write(self.x(tick), self.height + 18, _number(tick))
        for place, label in zip(
            self.up.ticks if self.up else range(len(names)), labels, strict=True
        ):
            self.write(-8, self.y(place) + 4, label, "end")

    def x(self, value: float) -> float:
        return self.across(value) * _WIDTH / 100

    def y(self, value: float) -> float:
        return self.height * (1 - self.up(value) / 100) if self.up else (value + 0.5) * _LINE

    def upright(self, value: float, colour: str) -> None:
        self.parts.append(f'<path d="M{self.x(value):.1f} 0V{self.height}" stroke="{colour}"/>')

    def line(
        self, xs: Iterable[float], ys: Iterable[float], colour: str, width: float = 1.5
    ) -> None:
        """A width of 0 fills the shape."""
        points = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in zip(xs, ys, strict=True))
        look = f'fill="none" stroke="{colour}"' if width else f'fill="{colour}" opacity="0.3"'
        self.parts.append(f'<polyline points="{points}" {look} stroke-width="{width}"/>')

    def dot(self, x: float, y: float, colour: str) -> None:
        self.parts.append(
            f'<circle cx="{self.x(x):.1f}" cy="{self.y(y):.1f}" r="4" fill="{colour}"/>'
        )

    def write(
        self, x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222"
    ) -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}"'
        self.parts.append(f"<text {place}>{text(words)}</text>")

    def chart(self, title: str, across: str, key: Sequence[str] = ()) -> Chart:
        self.write(_MARGIN / 2 - self.left, -_MARGIN + 22, title, "start")
        self.write(_WIDTH / 2, self.height + 40, across)
        for x, anchor, colour, name in zip(
            (0, _WIDTH), ("start", "end"), (_FIRST, _SECOND), key, strict=False
        ):
            self.write(x, -10, f"● {name}", anchor, colour)
        width = math.ceil(max(self.left + _WIDTH, _LETTER * len(title)) + _MARGIN)
        box = f'x="{-self.left:.0f}" y="{-_MARGIN}" width="100%" height="100%" fill="white"'
        height = self.height + 2 * _MARGIN
        return Chart(
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="{-self.left:.0f} {-_MARGIN} {width} {height}" font-family="sans-serif" '
            f'font-size="12"><title>{text(title)}</title><rect {box}/>{"".join(self.parts)}</svg>'
        )


def _effect(answer: Answer) -> Chart:
    canvas = _forest(*plotted_rows(answer))
    return canvas.chart(answer.query, f"with {answer.confidence * 100:g}% intervals")


def attribution_chart(found: Attribution, kind: str) -> Chart:
    """The largest shares. There is one kind of plot, which is also the usual one."""
    if kind not in ("effect", "shares"):
        raise unknown_name("kind of plot", kind, ["shares"])
    titles = {
        "drivers": f"What drives {found.outcome}",
        "row": f"Why {found.outcome} is what it is in this row",
        "change": f"Why {found.outcome} moved",
        "root causes": "What changed",
    }
    title = titles[found.kind] + (" from {} to {}".format(*found.periods) if found.periods else "")
    across = f"{unit_of(found)}, with {found.confidence * 100:g}% intervals"
    return _forest(*plotted_shares(found)).chart(title, across)


def _forest(lines: list[tuple[str, Row]], marks: list[float], neutral: list[float]) -> _Canvas:
    """A dot for each value, a bar for bounds, and a line for the interval."""
    if not marks:
        raise InputError("this answer has no numbers to plot")
    canvas = _Canvas(marks + neutral, names=[label for label, _ in lines])
    for value in neutral:
        canvas.upright(value, "#222")
    for place, (_, row) in enumerate(lines):
        if row.bounds and not any(map(math.isfinite, row.bounds)):
            canvas.write(8, canvas.y(place) + 4, "unknown", "start")
            continue
        for span, width in ((row.interval, 1.5), (row.bounds, 8)):
            if span:
                canvas.line(span, [place] * 2, _FIRST, width)
        if row.value is not None:
            canvas.dot(row.value, place, _FIRST)
    return canvas


def _dose_response(answer: Answer) -> Chart:
    doses, values, lows, highs = answer.diagnostics.dose_response.to_numpy().T
    if not len(doses):
        raise InputError("no dose but those asked about has a value, so there is no curve")
    canvas, term = _Canvas(doses, [*lows, *highs]), parse_query(answer.query).terms[0]
    canvas.line([*doses, *doses[::-1]], [*lows, *highs[::-1]], _FIRST, 0)
    canvas.line(doses, values, _FIRST)
    title = str(term).replace(f"do({term.do[0]})", f"do({term.do[0].variable})")
    return canvas.chart(
        f"{title}, with {answer.confidence * 100:g}% intervals", term.do[0].variable
    )


def _response(answer: Answer) -> Chart:
    steps, *curves = zip(*answer.diagnostics.response(), strict=True)
    canvas = _Canvas(steps, [end for rows in curves for row in rows for end in row.interval])
    for rows, colour in zip(curves, (_FIRST, _SECOND), strict=True):
        lows, highs = zip(*(row.interval for row in rows), strict=True)
        canvas.line([*steps, *steps[::-1]], [*lows, *highs[::-1]], colour, 0)
        canvas.line(steps, [row.value for row in rows], colour)
    title = f"The response over time, with {answer.confidence * 100:g}% intervals"
    return canvas.chart(title, "steps since the cause was set", ["held there", "for one step"])


def _event_study(answer: Answer) -> Chart:
    rows = answer.diagnostics.event_study.rows()
    periods = [row[0] for row in rows]
    span = [min(periods, default=0) - 1, max(periods, default=0) + 1]
    canvas = _Canvas(span, [0, *(end for row in rows for end in row[2:])])
    canvas.line([canvas.across.ticks[0], canvas.across.ticks[-1]], [0, 0], "#222", 1)
    for period, value, low, high in rows:
        colour = _FIRST if period < 0 else _SECOND
        canvas.line([period] * 2, [low, high], colour)
        canvas.dot(period, value, colour)
    title = f"The effect on the treated, with {answer.confidence * 100:g}% intervals"
    return canvas.chart(title, "periods since adoption", ["before: should be 0", "treated"])


def _overlap(answer: Answer) -> Chart:
    frame, edges = answer.diagnostics.propensity, np.linspace(0, 1, _BINS + 1)
    arms = answer.diagnostics.arms
    chances = [frame.filter(frame["arm"] == arm)["propensity"].to_numpy() for arm in arms]
    shares = [np.histogram(own, edges)[0] / len(own) for own in chances]
    canvas = _Canvas([0, 1], [0, np.max(shares)])
    for own, colour in zip(shares, (_FIRST, _SECOND), strict=True):
        canvas.line(np.repeat(edges, 2), [0, *np.repeat(own, 2), 0], colour, 0)
    return canvas.chart("Overlap: the share of each arm's rows", f"propensity of {arms[0]}", arms)


def _balance(answer: Answer) -> Chart:
    rows = sorted(answer.diagnostics.balance.rows(), key=lambda row: -abs(row[1]))[:_MOST_LINES]
    if not rows:
        raise InputError("this answer adjusts for nothing, so there is no balance to plot")
    canvas = _Canvas([0, *(end for row in rows for end in row[1:])], names=[row[0] for row in rows])
    canvas.upright(0, "#222")
    for place, (_, before, after) in enumerate(rows):
        canvas.line([before, after], [place] * 2, _FAINT)
        canvas.dot(before, place, _SECOND)
        canvas.dot(after, place, _FIRST)
    title = (
        f"Balance of the {len(rows)} most uneven covariates"
        if rows[_MOST_LINES - 1 :]
        else "Balance"
    )
    return canvas.chart(title, "standardised difference", ["after weighting", "before"])


def _sensitivity(answer: Answer) -> Chart:
    """Contours of the effect that a hidden cause would leave, and the measured covariates."""
    found = answer.sensitivity
    marks, effect = found.benchmarks[:3], found.adjusted(0.0, 0.0)
    ends = [2 * found.robustness_value, 0.01, *(1.2 * share for one in marks for share in one[1:3])]
    span = [0, min(max(ends), 0.99)]
    canvas = _Canvas(span, span)
    top = min(canvas.across.ticks[-1], 1)
    treatment = np.linspace(0, top**0.5, 200)[1:-1] ** 2
    greatest = np.abs(effect - found.adjusted(treatment, 1.0)) + 1e-300
    labelled: list[float] = []
    for lost in (1, 0.5, 1.5, 0.25):
        outcome, colour = (lost * effect / greatest) ** 2, _SECOND if lost == 1 else "#777"
        canvas.line(treatment[outcome <= top], outcome[outcome <= top], colour)
        middle, left = treatment[np.abs(outcome - treatment).argmin()], effect * (1 - lost) + 0.0
        if outcome.min() < top and all(abs(middle - other) > top / 16 for other in labelled):
            label = f"{left:.3g}" if abs(left) < 100 else f"{left:,.0f}"
            canvas.write(canvas.x(middle) + 4, canvas.y(middle) - 4, label, "start", colour)
            labelled.append(middle)
    for name, x, y, *_ in marks:
        canvas.dot(x, y, _FIRST)
        canvas.write(canvas.x(x) + 7, canvas.y(y) - 4, name[:_MOST_LETTERS], "start", _FIRST)
    title = "The effect left by a hidden cause, by its partial R² with the outcome (up)"
    return canvas.chart(
        title, "its partial R² with the treatment", ["measured covariates", "no effect left"]
    )


_KINDS: dict[str, tuple[Callable[[Answer], Chart], Callable[[Answer], bool], str]] = {
    "effect": (_effect, lambda _: True, ""),
    "dose-response": (
        _dose_response,
        lambda answer: hasattr(type(answer.diagnostics), "dose_response"),
        "one continuous cause, and rows",
    ),
    "response": (
        _response,
        lambda answer: hasattr(type(answer.diagnostics), "response"),
        "an effect that takes time",
    ),
    "event-study": (
        _event_study,
        lambda answer: hasattr(type(answer.diagnostics), "event_study"),
        "a staggered roll-out",
    ),
    "overlap": (
        _overlap,
        lambda answer: hasattr(type(answer.diagnostics), "propensity"),
        "an adjusted contrast of two states",
    ),
    "balance": (
        _balance,
        lambda answer: hasattr(type(answer.diagnostics), "balance"),
        "an adjusted contrast of two states",
    ),
    "sensitivity": (
        _sensitivity,
        lambda answer: answer.sensitivity is not None,
        "an adjusted contrast from observed rows",
    ),
}


def answer_chart(answer: Answer, kind: str) -> Chart:
    """The chart of one kind."""
    if kind not in _KINDS:
        raise unknown_name("kind of plot", kind, _KINDS)
    draw, possible, needs = _KINDS[kind]
    if not possible(answer):
        raise InputError(f"a plot of {kind} needs a value for {needs}")
    return draw(answer)


def _number(tick: float) -> str:
    return f"{tick:,.12g}"
