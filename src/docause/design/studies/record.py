"""What a study knows, and its form in `study.json`."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from docause.base.errors import InputError
from docause.design.costs import DEFAULTS, Costs, checked_amount, read_costs
from docause.discovery.knowledge.rules import Knowledge, Rule
from docause.discovery.settings import Settings
from docause.tables.options import TableOptions

FORMAT = 1

Edge = tuple[str, str, str]

_NOT_KEPT = ("knowledge", "jobs", "executor")
_FILE_NAME = re.compile(r"[0-9a-f]{12}-[\w.-]*")


@dataclass(frozen=True)
class StudyEntry:
    """One table of a study."""

    name: str
    """What the file was called when it was added."""
    file: str
    """Its copy's name in the folder `tables`."""
    sha256: str
    content: str
    """A digest of the rows and their targets, which is the same however the file was saved."""
    reading: TableOptions
    rows: int
    targets: tuple[str, ...]
    cost: float
    added: str
    """The time, in UTC."""
    graph: tuple[Edge, ...]
    """What was learned from this table and all before it."""


@dataclass(frozen=True)
class StudyRecord:
    """A study at one moment."""

    entries: tuple[StudyEntry, ...]
    costs: Costs
    settings: Settings
    question: str | None = None
    budget: float | None = None
    ignored: tuple[str, ...] = ()
    """The first table's columns that are not variables, such as one that numbers the rows."""
    undone: tuple[StudyEntry, ...] = ()
    """Tables that were taken back. Their files stay."""

    @property
    def spent(self) -> float:
        """What the tables that count have cost."""
        return math.fsum(entry.cost for entry in self.entries)

    @property
    def remaining(self) -> float | None:
        """What is left of the budget, if there is one."""
        return None if self.budget is None else max(self.budget - self.spent, 0.0)

    @property
    def decided(self) -> dict[Edge, int]:
        """For each present edge that has no open end, the table since which it has so stood."""
        since: dict[Edge, int] = {}
        for number, entry in enumerate(self.entries):
            since = {e: since.get(e, number) for e in entry.graph if e[1] in ("->", "<->")}
        return since

    def to_json(self) -> dict[str, Any]:
        """The content of `study.json`, where an impossible price is null."""
        costs = self.costs
        prices = zip(costs.variables, costs.intervene, costs.measure, costs.per_row, strict=True)
        learning = (field.name for field in fields(Settings) if field.name not in _NOT_KEPT)
        return {
            "format": FORMAT,
            "kind": "study",
            "question": self.question,
            "budget": self.budget,
            "costs": {
                name: {k: p if p < math.inf else None for k, p in zip(DEFAULTS, own, strict=True)}
                for name, *own in prices
            },
            "learning": {name: getattr(self.settings, name) for name in learning},
            "knowledge": [asdict(rule) for rule in self.settings.known.rules],
            "ignored": self.ignored,
            "tables": [asdict(entry) for entry in self.entries],
            "undone": [asdict(entry) for entry in self.undone],
        }


def parse_record(text: str) -> StudyRecord:
    """The record that `study.json` holds."""
    try:
        data = json.loads(text)
        if _of(int, data["format"]) > FORMAT:
            raise InputError(
                f"this study has format {data['format']}, and this version of docause reads "
                f"format {FORMAT}; upgrade docause"
            )
        if data["kind"] != "study":
            raise InputError("not the record of a study")
        return _record(data)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"the record is damaged: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"the record is damaged: {error}") from None


def _record(data: Mapping[str, Any]) -> StudyRecord:
    prices = {
        name: {key: math.inf if price is None else price for key, price in own.items()}
        for name, own in data["costs"].items()
    }
    rules = tuple(
        Rule(own["kind"], _texts(own["causes"]), _texts(own["effects"]), own["place"])
        for own in data["knowledge"]
    )
    if not data["tables"]:
        raise ValueError("it lists no table")
    return StudyRecord(
        tuple(map(_entry, data["tables"])),
        read_costs(prices, list(prices)),
        Settings(**data["learning"], knowledge=Knowledge(rules) if rules else None),
        None if data["question"] is None else _of(str, data["question"]),
        None if data["budget"] is None else checked_amount("the budget", data["budget"]),
        _texts(data["ignored"]),
        tuple(map(_entry, data["undone"])),
    )


def _entry(data: Mapping[str, Any]) -> StudyEntry:
    if not _FILE_NAME.fullmatch(data["file"]):
        raise ValueError(f"{data['file']!r} is not the name of a study's table")
    return StudyEntry(
        **{key: _of(str, data[key]) for key in ("name", "file", "sha256", "content", "added")},
        reading=TableOptions(**data["reading"]),
        rows=_of(int, data["rows"]),
        targets=_texts(data["targets"]),
        cost=checked_amount("a cost", data["cost"]),
        graph=tuple((a, mark, b) for a, mark, b in map(_texts, data["graph"])),
    )


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(_of(str, value) for value in _of(list, values))


def _of(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{json.dumps(value)[:40]} is not of the type {kind.__name__}")
    return value
