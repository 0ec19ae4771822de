"""A total effect in its direct and indirect parts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from docause.estimation.answer import Span


class Part(NamedTuple):
    """One effect."""

    value: float
    interval: Span | None


@dataclass(frozen=True)
class Decomposition:
    """The parts add up to the total, or for a ratio multiply to it."""

    natural: bool
    """Otherwise they are interventional: the mediators are drawn at random from those of units
    with the same covariates, and are not each unit's own."""
    total: Part
    direct: Part
    indirect: Part
    proportion: Part | None
    """The indirect effect's share of a difference, if the total can be told from zero."""
    confidence: float

    @property
    def title(self) -> str:
        """What the effects are called."""
        return "Natural effects" if self.natural else "Interventional effects"

    @property
    def remarks(self) -> list[str]:
        """What they mean, where they are not what was asked for."""
        drawn = (
            "These draw the mediators at random from those of units with the same covariates. "
            "They are not the natural effects: the indirect one may be nonzero although no "
            "unit's effect is mediated."
        )
        return [drawn] * (not self.natural)

    def listing(self) -> tuple[tuple[str, ...], list[tuple[str, float, Span | None]]]:
        """A header, and a row for each part."""
        names = {"proportion": "proportion mediated"} | (
            {} if self.natural else {"total": "overall"}
        )
        rows = [(names.get(name, name), *part) for name, part in self._parts.items()]
        return ("effect", "value", f"{self.confidence * 100:g}% interval"), rows

    def widened(self, margin: float) -> "Decomposition":
        """With intervals that reach so much further. That leaves the proportion unknown."""
        parts = {
            name: Part(value, interval and (interval[0] - margin, interval[1] + margin))
            for name, (value, interval) in self._parts.items()
        }
        return replace(self, **parts | {"proportion": None})  # type: ignore[arg-type]

    def to_json(self) -> dict[str, Any]:
        """The fields by name."""
        parts = {
            name: {"value": value, "interval": interval and list(interval)}
            for name, (value, interval) in self._parts.items()
        }
        return vars(self) | parts

    def __str__(self) -> str:
        return f"{self.title}: " + ", ".join(
            f"{n} {value:.4g}" for n, value, _ in self.listing()[1]
        )

    @property
    def _parts(self) -> dict[str, Part]:
        return {name: own for name, own in vars(self).items() if isinstance(own, Part)}
