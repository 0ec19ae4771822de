"""Whether an effect differs between units, by which columns, and in which subgroups."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from docause.estimation.answer import Span

Cells = tuple[str | float | Span | None, ...]


@dataclass(frozen=True)
class Subgroup:
    """Some units, and their average effect."""

    condition: str
    share: float
    value: float
    interval: Span


@dataclass(frozen=True)
class Heterogeneity:
    """It is about the rows that were fitted, whichever rows were asked about."""

    average: Subgroup
    p_value: float
    """Of the hypothesis that all units with the same covariates have the same mean effect."""
    columns: dict[str, float]
    """The effect modifiers, each with its p-value given those before it."""
    subgroups: list[Subgroup]
    """No unit is in two of them."""
    confidence: float

    title = "Average effects"

    @property
    def differs(self) -> bool:
        """Whether the rows refute one effect for all."""
        return self.p_value < 1 - self.confidence

    def listing(self) -> tuple[tuple[str, ...], list[Cells]]:
        """A header, and a row for everyone and for each subgroup."""
        groups = (self.average, *self.subgroups)
        rows: list[Cells] = [(g.condition, f"{g.share:.0%}", g.value, g.interval) for g in groups]
        return ("units", "share", "effect", f"{self.confidence * 100:g}% interval"), rows

    @property
    def remarks(self) -> list[str]:
        """The verdict in words."""
        if not self.differs:
            return [f"No sign that the effect differs between units ({_p(self.p_value)})."]
        named = ", ".join(f"{name} ({_p(p)})" for name, p in self.columns.items())
        by = f"by {named}" if named else f"between units ({_p(self.p_value)}), by no one column"
        honest = "Half of the rows chose the subgroups, and the other half gave their effects."
        return [f"The effect differs {by}.", *[honest] * bool(self.subgroups)]

    def widened(self, margin: float) -> "Heterogeneity":
        """With intervals that reach so much further."""
        average, *subgroups = (
            replace(one, interval=(one.interval[0] - margin, one.interval[1] + margin))
            for one in (self.average, *self.subgroups)
        )
        return replace(self, average=average, subgroups=subgroups)

    def to_json(self) -> dict[str, Any]:
        """The fields by name."""
        average, *subgroups = (
            asdict(one) | {"interval": list(one.interval)}
            for one in (self.average, *self.subgroups)
        )
        return asdict(self) | {"differs": self.differs, "average": average, "subgroups": subgroups}

    def __str__(self) -> str:
        return " ".join(self.remarks)


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"
