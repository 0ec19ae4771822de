"""One answer from several readings: a value where they agree, and else bounds."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, TypeVar

from docause.estimation.answer import Answer, Reading, Reason, Row, Span
from docause.identification.query import Query

Result = TypeVar("Result", bound=Answer)

NEGLIGIBLE = 0.045
"""The weight of the readings that a 95% interval may leave out."""

CLOSE = 1 / 3
"""The share of a reading's effect by which its graphs may differ, however precise it is."""

_MEETING = 0.15
"""Two readings agree if their intervals come within this share of the smaller effect."""

_MOST_LISTED = 10


class Case(NamedTuple):
    """A reading with its whole answer."""

    condition: str
    weight: float
    answer: Answer
    knowledge: str = ""
    spread: Span = (0.0, 0.0)
    """How far below and above its numbers those of its other graphs lie."""
    null: bool = False
    """Whether it denies any effect by order alone, so that its number is no estimate."""
    stretch: float = 1.0
    """By how much its sampling margins grow, to leave room for other errors."""


def weighty(weights: Sequence[float], confidence: float = 0.95) -> list[int]:
    """The places of all weights but the lightest, which together are negligible."""
    left = sum(weights) * NEGLIGIBLE * (1 - confidence) / 0.05
    order = sorted(range(len(weights)), key=weights.__getitem__)
    while len(order) > 1 and (left := left - weights[order[0]]) >= 0:
        order.pop(0)
    return sorted(order)


def spanned(cases: Sequence[Case], query: Query) -> Answer:
    """The central case's answer with an interval that holds all, or else bounds that do."""
    cases = sorted(cases, key=lambda case: -case.weight)
    central = _central(cases)
    widened = [[_widened(row, case, query) for row in case.answer.rows] for case in cases]
    rows = [
        _spanning_row(row, [(case, at) for case in cases], [own[at] for own in widened], query)
        for at, row in enumerate(central.answer.rows)
    ]
    formulas = {case.answer.identified and str(case.answer.formula) for case in cases}
    agreed = all(row.value is not None for row in rows) if rows else len(formulas) == 1
    agreed &= bool(rows) or central.answer.identified
    total = sum(case.weight for case in cases)
    readings = [
        Reading(case.condition, case.weight / total, own, case.knowledge, case.answer.formula)
        for case, own in zip(cases, widened, strict=True)
    ]
    assumed = _assumptions([case.answer for case in (central, *cases)])
    result = replace(central.answer, rows=rows, assumptions=assumed, readings=_listed(readings))
    result = replace(result, **_summaries(cases, central, rows))
    if agreed or (len(cases) == 1 and not central.answer.identified):
        return result
    still_open = [case.answer for case in cases if not case.answer.identified]
    reasons = [answer.reason for answer in still_open]
    reason: Reason | None = "hidden cause" if "hidden cause" in reasons else "graph"
    return replace(
        result,
        identified=False,
        formula=None,
        reason=reasons[0] if len(reasons) == len(cases) and reason == "graph" else reason,
        notes=_distinct(note for answer in still_open[:1] for note in answer.notes),
        standard_error=None,
        method="",
        diagnostics=None,
        sensitivity=None,
        subpopulation=None,
    )


def _summaries(cases: Sequence[Case], central: Case, rows: Sequence[Row]) -> dict[str, Any]:
    """The central case's further tables, with the doubt that the others add, if they agree."""
    pairs = [(a, b) for a, b in zip(rows, central.answer.rows, strict=True) if b.value is not None]
    alike = all(row.value is not None for row, _ in pairs)
    margins = [max(_margin(a, up) - _margin(b, up) for up in (False, True)) for a, b in pairs]
    margin = max(sum(margins) / len(margins), 0.0) if margins else 0.0
    found: dict[str, Any] = {}
    for name in ("heterogeneity", "mediation", "interventional"):
        own, others = getattr(central.answer, name), [getattr(c.answer, name) for c in cases]
        if not alike or (name == "interventional" and any(one != own for one in others)):
            own = None
        found[name] = own.widened(margin) if own and margin else own
    return found


def is_exact(row: Row) -> bool:
    """Whether its interval has no width."""
    return row.interval is not None and math.isclose(*row.interval)


def with_resolution(result: Result, association: Answer) -> Result:
    """Learned arrows can't make an effect exactly nothing, only less than the rows can show of the
    plain association."""
    rows = []
    for row, other in zip(result.rows, association.rows, strict=True):
        if is_exact(row) and row.interval and other.interval:
            margin = (other.interval[1] - other.interval[0]) / 2
            row = replace(row, interval=(row.interval[0] - margin, row.interval[1] + margin))
        rows.append(row)
    note = (
        "by the learned arrows the outcome is no effect of the cause; the interval allows for one "
        "too weak for these rows to show"
    )
    return replace(result, rows=rows, notes=[*result.notes, *[note] * (rows != result.rows)])


def _listed(readings: Sequence[Reading]) -> list[Reading]:
    """None if there is only one. Of very many, as ties give, those with equal numbers are one."""
    if len(readings) <= _MOST_LISTED:
        return list(readings) * (len(readings) > 1)
    alike: dict[str, list[Reading]] = {}
    for one in readings:
        alike.setdefault(repr((one.knowledge, one.rows or str(one.formula))), []).append(one)
    merged = [
        replace(
            first,
            condition=first.condition + f", and {len(rest)} more like it" * bool(rest),
            weight=first.weight + sum(one.weight for one in rest),
        )
        for first, *rest in alike.values()
    ]
    return sorted(merged, key=lambda one: -one.weight)


def _central(cases: Sequence[Case]) -> Case:
    """Of the cases that estimate an effect, that which lies nearest to the others."""
    valued = [case for case in cases if case.answer.identified]
    estimates = [case for case in valued if not case.null] or valued or list(cases)

    def distance(one: Case) -> float:
        return sum(
            other.weight * abs((own.value or 0.0) - (theirs.value or 0.0))
            for other in estimates
            for own, theirs in zip(one.answer.rows, other.answer.rows, strict=True)
        )

    return min(estimates, key=distance)


def _spanning_row(
    central: Row, places: Sequence[tuple[Case, int]], widened: Sequence[Row], query: Query
) -> Row:
    own = [case.answer.rows[at] for case, at in places]
    spans = [_spread(row, case) for row, (case, _) in zip(own, places, strict=True)]
    ends = list(map(_ends, own, spans))
    intervals = [row.interval or end for row, end in zip(widened, ends, strict=True)]
    interval = _hull(intervals) if any(row.interval for row in widened) else None
    spreads = [sum(span) / 2 for span in spans]  # half holds most of a case's graphs
    within = (_agree(r, r, spread, CLOSE, query) for r, spread in zip(own, spreads, strict=True))
    between = (_agree(a, b, 0.0, _MEETING, query) for a, b in product(widened, repeat=2))
    if all(within) and all(between):
        return replace(central, interval=interval)
    in_range = _hull([row.if_in_range or end for row, end in zip(widened, ends, strict=True)])
    limited = any(row.if_in_range for row in widened) and all(map(math.isfinite, in_range))
    bounds = _clipped(_hull(ends), query)
    interval = interval and _hull([interval, bounds])
    return Row(central.at, None, interval, bounds, in_range if limited else None)


def _agree(lower: Row, upper: Row, spread: float, share: float, query: Query) -> bool:
    """Whether two values, moved `spread` further apart, have intervals that meet or nearly do."""
    if lower.value is None or upper.value is None:
        return False
    effect = min(abs(lower.value - query.ratio), abs(upper.value - query.ratio))
    close = share * effect * (len(query.terms) > 1) + 1e-12 * abs(upper.value)
    return (
        upper.value - lower.value + spread <= _margin(lower, True) + _margin(upper, False) + close
    )


def _widened(row: Row, case: Case, query: Query) -> Row:
    """The row with an interval that also allows for the case's spread."""
    spread, stretch = _spread(row, case), case.stretch
    if row.interval is None or (spread, stretch) == ((0, 0), 1):
        return row
    low, high = _ends(row, (0.0, 0.0))
    if not math.isfinite(low + high):
        return row
    below = math.hypot(stretch * (low - row.interval[0]), spread[0])
    above = math.hypot(stretch * (row.interval[1] - high), spread[1])
    return replace(row, interval=_clipped((low - below, high + above), query))


def _spread(row: Row, case: Case) -> Span:
    """A row that compares a setting with itself is the same in all graphs."""
    return (0.0, 0.0) if is_exact(row) and not case.null else case.spread


def _margin(row: Row, up: bool) -> float:
    return abs(row.interval[up] - row.value) if row.interval and row.value is not None else 0.0


def _ends(row: Row, spread: Span) -> Span:
    low, high = row.bounds or (row.value or 0.0, row.value or 0.0)
    return low - spread[0], high + spread[1]


def _clipped(span: Span, query: Query) -> Span:
    """Within what chances can add up to."""
    if query.ratio or any(term.kind != "P" for term in query.terms):
        return span
    return max(span[0], 0.0 - query.signs.count(-1)), min(span[1], float(query.signs.count(1)))


def _hull(spans: Sequence[Span]) -> Span:
    return min(low for low, _ in spans), max(high for _, high in spans)


def _assumptions(answers: Sequence[Answer]) -> list[str]:
    """Those of all, but for one that only repeats an earlier one with another share."""
    kept: dict[str, str] = {}
    for text in (text for answer in answers for text in answer.assumptions):
        kept.setdefault(re.sub(r"[\d.]+%", "%", text), text)
    return list(kept.values())


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
