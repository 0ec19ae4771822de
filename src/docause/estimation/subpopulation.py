"""An effect in the part of the population that the rows speak for, when everyone's is open."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Subpopulation:
    """The units with overlap, or an instrument's compliers."""

    description: str
    share: float
    value: float
    interval: tuple[float, float]

    def to_json(self) -> dict[str, Any]:
        """The fields by name."""
        return asdict(self) | {"interval": list(self.interval)}

    def __str__(self) -> str:
        low, high = (f"{end:,.0f}" if abs(end) >= 1000 else f"{end:.4g}" for end in self.interval)
        value = f"{self.value:,.0f}" if abs(self.value) >= 1000 else f"{self.value:.4g}"
        return f"{value} ({low} to {high}) in the {self.share:.0%} of units {self.description}"
