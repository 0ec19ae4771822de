"""What `ask` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from docause.base.experiment import Experiment
from docause.base.shown import Shown
from docause.identification.rendering import Formula

Span = tuple[float, float]
Reason = Literal["graph", "hidden cause", "overlap", "few rows", "missing values"]
_PARTS = ("sensitivity", "subpopulation", "heterogeneity", "mediation", "interventional")


@dataclass(frozen=True)
class Row:
    """The answer for one combination of the variables that the query leaves without a value."""

    at: dict[str, str]
    value: float | None = None
    interval: Span | None = None
    """95% sampling uncertainty: of the value, or else of the two bounds."""
    bounds: Span | None = None
    """Where graph and data admit several values, the least and the greatest."""
    if_in_range: Span | None = None
    """Where nothing bounds a mean, its bounds if the outcome stays within the range seen."""
    if_extrapolated: float | None = None
    """Where a unit has no overlap, what the regression would give it."""


class _WithRows:
    """The numbers of the only row, where there is just one."""

    rows: list[Row]

    @property
    def value(self) -> float | None:
        """The number, if there is one."""
        return self.rows[0].value if len(self.rows) == 1 else None

    @property
    def interval(self) -> Span | None:
        """Around the value or the bounds: sampling error, and any doubt about a learned graph."""
        return self.rows[0].interval if len(self.rows) == 1 else None

    @property
    def bounds(self) -> Span | None:
        """The least and greatest possible value, if the answer is open."""
        return self.rows[0].bounds if len(self.rows) == 1 else None


@dataclass(frozen=True)
class Reading(_WithRows):
    """The answer in those graphs, of all that the evidence leaves, that share an estimand."""

    condition: str
    """What they have in common, such as "if weight comes before mpg"."""
    weight: float
    rows: list[Row] = field(default_factory=list)
    knowledge: str = ""
    """The condition as a line of knowledge, if it is one of order."""
    formula: Formula | None = None


@dataclass(frozen=True, repr=False)
class Answer(_WithRows, Shown):
    """A query's formula, its numbers if the source has any, and what they rest on."""

    query: str
    identified: bool
    formula: Formula | None = None
    rows: list[Row] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    settled_by: list[Experiment] = field(default_factory=list)
    """The experiments that would decide an open answer."""
    reason: Reason | None = None
    """Why there is no value, if there is none."""
    readings: list[Reading] = field(default_factory=list)
    """Where a learned graph is in doubt, the answer under each condition, likeliest first."""
    questions: list[tuple[str, str]] = field(default_factory=list)
    """The pairs of which to ask "which comes first?" to close an open answer, best first."""
    caveats: list[str] = field(default_factory=list)
    """How far the learned graph behind the numbers can be trusted."""
    confidence: float = 0.95
    """The level of the intervals."""
    standard_error: float | None = None
    rows_used: int | None = None
    method: str = ""
    diagnostics: Any = field(default=None, compare=False, repr=False)
    sensitivity: Any = field(default=None, compare=False, repr=False)
    subpopulation: Any = field(default=None, compare=False, repr=False)
    """If everyone's effect is open, that of the units for whom it is known."""
    heterogeneity: Any = field(default=None, compare=False, repr=False)
    """With rows of covariates, whether and how the effect differs between units."""
    mediation: Any = field(default=None, compare=False, repr=False)
    """With `through`, the effect's parts."""
    interventional: Any = field(default=None, compare=False, repr=False)
    """Where a natural effect is not identified, its interventional analogue."""
    plan_notes: list[str] = field(default_factory=list)
    """Those of the notes that are about `settled_by`."""
    own_trial: bool = field(default=False, compare=False, repr=False)
    """Whether it comes from runs that were made at just the values asked about."""

    def __repr__(self) -> str:
        return str(self)

    def to_json(self) -> dict[str, Any]:
        """The form that `docause ask --json` prints."""
        return {
            "query": self.query,
            "identified": self.identified,
            "formula": None if self.formula is None else str(self.formula),
            "latex": None if self.formula is None else self.formula.latex,
            "assumptions": list(self.assumptions),
            "rows": [_row_json(row) for row in self.rows],
            "settled_by": [experiment.to_json() for experiment in self.settled_by],
            "notes": list(self.notes),
            "reason": self.reason,
            "readings": [_reading_json(reading) for reading in self.readings],
            "questions": [list(pair) for pair in self.questions],
            "caveats": list(self.caveats),
            "confidence": self.confidence,
            "standard_error": self.standard_error,
            "rows_used": self.rows_used,
            "method": self.method,
            **{name: (own := getattr(self, name)) and own.to_json() for name in _PARTS},
        }


def _reading_json(reading: Reading) -> dict[str, Any]:
    rows = [_row_json(row) for row in reading.rows]
    only = {key: rows[0][key] if len(rows) == 1 else None for key in ("value", "interval")}
    formula = None if reading.formula is None else str(reading.formula)
    return {**vars(reading), **only, "rows": rows, "formula": formula}


def _row_json(row: Row) -> dict[str, Any]:
    interval, bounds = (
        [end if math.isfinite(end) else None for end in span] if span else None
        for span in (row.interval, row.bounds)
    )
    record = {"at": dict(row.at), "value": row.value, "interval": interval, "bounds": bounds}
    if row.if_extrapolated is not None:
        record["if_extrapolated"] = row.if_extrapolated
    return record | ({"if_in_range": list(row.if_in_range)} if row.if_in_range else {})


def numbers_text(numbers: Sequence[float]) -> list[str]:
    """Numbers that are read together, each with the digits that it needs beside the others."""
    span = max(numbers) - min(numbers)
    return [f"{number:.{digits_needed(number, span)}g}" for number in numbers]


def digits_needed(number: float, span: float) -> int:
    """Four significant digits, or as many as show all units and two digits of a span around it."""
    size = abs(number)
    digits = len(f"{size:.0f}") if size < 1e15 else 0
    if 1e-12 * size < span < size:
        digits = max(digits, math.floor(math.log10(size)) - math.floor(math.log10(span)) + 2)
    return max(digits, 4)
