"""An experiment as `plan` proposes it and as `ask` names it."""

from dataclasses import dataclass, field
from typing import Any

Level = float | str
"""What a variable is set to in one run: a number, or a state."""


@dataclass(frozen=True)
class Outcome:
    """One way that an experiment can turn out."""

    responding: list[str]
    """The measured variables that vary with the target. The others are its causes."""
    probability: float
    settles: list[tuple[str, str]]
    """Each (cause, effect) that this outcome orients, the edges that it forces included."""
    finishes: bool = False
    """Whether the question is then identified or, with none, the target's component is oriented."""


@dataclass(frozen=True)
class Experiment:
    """What to set, what to record, what that costs, and what it is worth for its cost."""

    targets: list[str]
    measure: list[str]
    cost: float
    utility: float
    outcomes: list[Outcome] = field(default_factory=list, repr=False)
    """Likeliest first. Where there are too many to list, the probabilities sum to less than 1."""
    settles: list[tuple[str, str]] = field(default_factory=list, repr=False)
    """The pairs whose edge it examines directly, whatever the outcome."""
    expected_total: float | None = None
    """The expected cost of finishing if this experiment comes first, its own cost included."""
    soft: bool = False
    """Whether the targets are only nudged, each on its own, and not set."""
    rows: int | None = None
    """The number of rows that the cost pays for, where that is known."""
    runs: dict[str, list[Level]] = field(default_factory=dict, repr=False, compare=False)
    """Each target's value in each run, in the order to run them. Empty where that isn't known."""
    blocks: list[int] = field(default_factory=list, repr=False, compare=False)
    """Each run's block, from 1. A block is to be run under like conditions, such as on one day."""
    controls: list[int] = field(default_factory=list, repr=False, compare=False)
    """The places of the runs that hold every target at its usual value."""

    def to_json(self) -> dict[str, Any]:
        """The JSON form, in which a pair is a list."""
        outcomes = [{**vars(one), "settles": list(map(list, one.settles))} for one in self.outcomes]
        return {**vars(self), "outcomes": outcomes, "settles": list(map(list, self.settles))}
