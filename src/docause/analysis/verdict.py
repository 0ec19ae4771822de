"""What `check` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from docause.graphs.marks import Edge
from docause.graphs.text import quoted

if TYPE_CHECKING:
    import polars as pl

_MOST_REPAIRS, _MOST_FOR_A_REPAIR = 10, 3


@dataclass(frozen=True)
class Repair:
    """One edge to draw, perhaps in place of another."""

    add: Edge
    remove: Edge | None = None

    def __str__(self) -> str:
        return f"reverse {edge_text(self.remove)}" if self.remove else f"add {edge_text(self.add)}"


@dataclass(frozen=True)
class Violation:
    """The graph says that a and b are independent once `given` are known, and the rows don't."""

    a: str
    b: str
    given: list[str]
    p_value: float
    """Of this test alone, before the number of tests is allowed for."""
    size: float
    """From 0 to 1, on the scale of a partial correlation."""
    repair: Repair | None
    """None where no single edge would do."""

    def __str__(self) -> str:
        given = f" given {', '.join(self.given)}" if self.given else ""
        chance = f"p = {self.p_value:.1g}" if self.p_value > 1e-16 else "p < 1e-16"
        return f"{self.b} depends on {self.a}{given} (size {self.size:.2f}, {chance})"


@dataclass(frozen=True, repr=False)
class GraphCheck:
    """A graph's implications against the rows. The violations come worst first."""

    violations: list[Violation]
    tests: int
    """The number of independences that were tested."""
    rows_used: int
    level: float
    tolerance: float
    notes: list[str] = field(default_factory=list)

    @property
    def refuted(self) -> bool:
        """Whether any independence fails."""
        return bool(self.violations)

    @property
    def repairs(self) -> list[Repair]:
        """Each repair once, that of the worst violation first."""
        return list(dict.fromkeys(one.repair for one in self.violations if one.repair))

    def to_json(self) -> dict[str, Any]:
        """The JSON form, in which an edge is a list."""
        violations = [
            {
                **vars(one),
                "repair": one.repair and {k: e and list(e) for k, e in vars(one.repair).items()},
            }
            for one in self.violations
        ]
        return {"refuted": self.refuted, **vars(self), "violations": violations}

    def to_polars(self) -> "pl.DataFrame":
        """A Polars frame with a row for each violation."""
        from docause.tables.table import to_polars

        return to_polars(self._columns())

    def to_pandas(self) -> Any:
        """A pandas frame with a row for each violation."""
        from docause.tables.table import to_pandas

        return to_pandas(self._columns())

    def __repr__(self) -> str:
        groups: dict[Repair | None, list[Violation]] = {}
        for one in self.violations:
            groups.setdefault(one.repair, []).append(one)
        lines, shown = [self._headline()], 0
        for repair, own in list(groups.items())[:_MOST_REPAIRS]:
            lines += ["", str(repair or "no single edge repairs these")]
            lines += [f"  {one}" for one in own[:_MOST_FOR_A_REPAIR]]
            if (more := len(own) - _MOST_FOR_A_REPAIR) > 0:
                lines.append(f"  and {more:,} more")
            shown += len(own)
        if rest := len(self.violations) - shown:
            lines += ["", f"and {rest:,} more, which the JSON and the frame list"]
        return "\n".join(lines + [""] * bool(self.notes) + self.notes)

    def _headline(self) -> str:
        if not self.tests:
            return "not tested: the graph implies no independence that these rows can test"
        tested = f"{self.tests:,} implied independence{'s' * (self.tests > 1)}"
        rows, count = f"{self.rows_used:,} rows", len(self.violations)
        if not count:
            return f"not refuted: no violation among {tested}, on {rows}"
        return f"refuted: {count:,} violation{'s' * (count > 1)} among {tested}, on {rows}"

    def _columns(self) -> dict[str, list[Any]]:
        rows = [
            (v.a, v.b, ", ".join(v.given), v.p_value, v.size, v.repair and str(v.repair))
            for v in self.violations
        ]
        names = ("a", "b", "given", "p_value", "size", "repair")
        return {name: [row[at] for row in rows] for at, name in enumerate(names)}


def edge_text(edge: Edge) -> str:
    """An edge as a graph's text has it."""
    return f"{quoted(edge[0])} {edge[1]} {quoted(edge[2])}"


def some_of(names: Sequence[str], most: int = 8) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
