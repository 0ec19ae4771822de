"""What `plan` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.base.outputs import FilePath, writes
from docause.base.shown import Shown

_MOST_PAIRS_NAMED = 8


@dataclass(frozen=True)
class Plan(Sequence[Experiment], Shown):
    """Experiments, best first. Run the first and plan again or, if `batch` is set, run them all."""

    experiments: tuple[Experiment, ...] = ()
    notes: tuple[str, ...] = ()
    criterion: str = ""
    batch: bool = False
    expected_cost: float | None = None
    """The cost of finishing, averaged over the DAGs of the class. None where it isn't known."""
    worst_cost: float | None = None
    estimated: bool = False
    """Whether figures come from a sample of DAGs; `worst_cost` is then only the worst seen."""
    unorientable: tuple[tuple[str, str], ...] = ()
    """The edges that stay open whatever the possible experiments show."""
    at_risk: tuple[tuple[str, str], ...] = ()
    """The edges that no experiment can examine, but that some outcomes may force."""
    questions: tuple[tuple[str, str], ...] = ()
    """Pairs of which to ask a person "which comes first?" before any experiment, best first."""
    explanation: tuple[str, ...] = ()
    """Plain sentences on what the first experiment is for or, if there is none, what is settled."""
    study: str = ""
    """The mark of the study that it is for, which its run sheet carries."""

    @overload
    def __getitem__(self, index: int) -> Experiment: ...

    @overload
    def __getitem__(self, index: slice) -> list[Experiment]: ...

    def __getitem__(self, index: int | slice) -> Experiment | list[Experiment]:
        return (
            list(self.experiments[index]) if isinstance(index, slice) else self.experiments[index]
        )

    def __len__(self) -> int:
        return len(self.experiments)

    def __eq__(self, other: object) -> bool:
        """A plan also equals the list of its experiments, so `plan == []` means what it says."""
        if isinstance(other, Plan):
            return vars(self) == vars(other)
        return isinstance(other, list) and list(self.experiments) == other

    def within(self, budget: float) -> "Plan":
        """The plan with only the experiments that `budget` pays for together, in their order."""
        kept, left = [], budget * (1 + 1e-12)
        for experiment in self:
            if experiment.cost <= left:
                kept.append(experiment)
                left -= experiment.cost
        if len(kept) == len(self):
            return self
        note = f"A budget of {budget:g} pays for {len(kept) or 'none'} of {len(self)} proposals."
        return replace(self, experiments=tuple(kept), notes=(*self.notes, note))

    @writes("path")
    def write_run_sheet(self, path: FilePath) -> None:
        """Write the first experiment's runs as .csv, .tsv or .xlsx, with columns to fill in."""
        from docause.design.run_sheets import write_run_sheet

        if not self:
            raise InputError(f"{path}: no experiment is proposed, so there is no run sheet")
        write_run_sheet(self[0], path, self.study)

    def to_json(self) -> dict[str, Any]:
        """The JSON form. It holds no infinity and no NaN."""
        return {
            **vars(self),
            "experiments": [experiment.to_json() for experiment in self.experiments],
            "notes": list(self.notes),
            "explanation": list(self.explanation),
            "unorientable": list(map(list, self.unorientable)),
            "at_risk": list(map(list, self.at_risk)),
            "questions": list(map(list, self.questions)),
        }


def rounded(value: float) -> float:
    """A figure without the noise of its last digits, so that equal experiments tie."""
    return float(f"{value:.12g}")


def rough(number: float) -> str:
    """A figure that is itself uncertain, to two or three digits."""
    return (
        f"{number:,.0f}" if 100 <= abs(number) < 1e15 else f"{number:.{2 + (abs(number) >= 10)}g}"
    )


def listed(pairs: Sequence[tuple[str, str]], mark: str = "--") -> str:
    """Some edges for a note, with the number of the rest."""
    named = ", ".join(f"{a} {mark} {b}" for a, b in pairs[:_MOST_PAIRS_NAMED])
    more = len(pairs) - _MOST_PAIRS_NAMED
    return f"{named} and {more:,} more" if more > 0 else named
