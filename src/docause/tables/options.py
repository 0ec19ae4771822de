"""How to read a table, where the table itself doesn't say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from docause.base.errors import InputError
from docause.base.names import as_names


class TableKeywords(TypedDict, total=False):
    """The fields of `TableOptions`, for functions that take them as keywords."""

    intervened: str | None
    shifted: str | None
    condition: str | None
    control: str | None
    do: Sequence[str]
    soft: bool
    categorical: Sequence[str]
    continuous: Sequence[str]
    exclude: Sequence[str]
    missing: Sequence[str]
    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy"] | None
    encoding: str
    sheet: str | None
    time: str | None
    unit: str | None
    independent_rows: bool | None


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read a table.

    Attributes:
        intervened: The column that names the variables set in each row (`;` between several).
        shifted: The column that names the variables whose mechanism was changed but not cut.
        condition: The column that names each row's condition. Unknown targets are inferred.
        control: The label of the untouched rows in one of those columns, such as `non-targeting`.
        do: A variable that was set in every row.
        soft: Interventions change their targets' mechanisms without cutting them.
        categorical: A column to read as categories, each spelling as it stands.
        continuous: A column to read as numbers, however few they are.
        exclude: A column to leave out.
        missing: A text that marks a missing cell in any column.
        decimal: The decimal mark, where the numbers don't show it.
        dates: Whether the day or the month comes first, where the dates don't show it.
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook.
        time: The column that says when each row was taken, if the table doesn't show it.
        unit: The column that says of whom each row was taken, if the table doesn't show it.
        independent_rows: Take rows as independent draws: look for no time, unit or copied rows.
    """

    intervened: str | None = None
    shifted: str | None = None
    condition: str | None = None
    control: str | None = None
    do: Sequence[str] = ()
    soft: bool = False
    categorical: Sequence[str] = ()
    continuous: Sequence[str] = ()
    exclude: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    time: str | None = None
    unit: str | None = None
    independent_rows: bool | None = None

    def __post_init__(self) -> None:
        """A frame's labels and a mark such as -999 may be given as numbers."""
        for field in ("do", "categorical", "continuous", "exclude", "missing"):
            given = () if (given := getattr(self, field)) is None else given
            object.__setattr__(self, field, tuple(as_names(given)))
        for field in ("intervened", "shifted", "condition", "control", "sheet", "time", "unit"):
            if (given := getattr(self, field)) is not None:
                object.__setattr__(self, field, str(given))
        object.__setattr__(self, "independent_rows", bool(self.independent_rows) or None)
        if self.independent_rows and (self.time or self.unit):
            raise InputError("independent rows have no time and no unit; leave out one option")
        if self.time is not None and self.time == self.unit:
            raise InputError(f"the column {self.time!r} can't be both the time and the unit")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(f"unknown text encoding {self.encoding!r}") from None
        for field, choices in (("decimal", (".", ",")), ("dates", ("dmy", "mdy"))):
            if (given := getattr(self, field)) not in (None, *choices):
                raise InputError(f"{field} is {choices[0]!r} or {choices[1]!r}, not {given!r}")
