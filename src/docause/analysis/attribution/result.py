"""What `explain` returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from docause.base.shown import Shown
from docause.estimation.answer import Span

Kind = Literal["drivers", "row", "change", "root causes"]
Aspect = Literal["level", "spread", "burst", "missing"]


class Shift(NamedTuple):
    """The test of one variable's mechanism between the baseline and the other rows."""

    aspect: Aspect
    """What differs most in its noise. A burst is the level in a few rows on end."""
    p_value: float
    """With the number of variables and aspects allowed for."""
    given: list[str]
    """The variables that were taken as its causes."""
    before: float | str | None
    """Its mean in the baseline, or its commonest state."""
    after: float | str | None


@dataclass(frozen=True, repr=False)
class Attribution(Shown):
    """Each variable's share, the largest in size first.

    Drivers have signed shares of the outcome's variance. The shares of a row or a change are in the
    outcome's units, and add up to `value - baseline`. Root causes have z-scores.
    """

    kind: Kind
    shares: dict[str, float]
    intervals: dict[str, Span]
    confidence: float
    outcome: str | None = None
    """A variable, or one state of it as in `Y=yes`."""
    baseline: float | None = None
    """The outcome's mean: in all rows or, for a change, in the baseline's."""
    value: float | None = None
    """The outcome in the row, or its mean after the change."""
    unexplained: float | None = None
    """For drivers, the share of the variance that is the outcome's own noise."""
    periods: tuple[str, str] | None = None
    """The labels of the baseline, and of the rows that were compared with it."""
    shifts: dict[str, Shift] = field(default_factory=dict)
    """For root causes, each variable's test."""
    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        names = sorted(self.shares, key=lambda name: -abs(self.shares[name]))
        for own in ("shares", "intervals"):
            object.__setattr__(self, own, {name: getattr(self, own)[name] for name in names})

    def __repr__(self) -> str:
        return str(self)

    @property
    def significant(self) -> list[str]:
        """The variables whose interval leaves out 0, the largest share first."""
        return [name for name, (low, high) in self.intervals.items() if low > 0 or high < 0]

    def to_json(self) -> dict[str, Any]:
        """The form that `docause explain --json` prints."""
        return {
            **vars(self),
            "intervals": {name: list(span) for name, span in self.intervals.items()},
            "periods": self.periods and list(self.periods),
            "shifts": {name: shift._asdict() for name, shift in self.shifts.items()},
            "significant": self.significant,
        }
