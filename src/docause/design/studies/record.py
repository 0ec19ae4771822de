"""What a study knows, and its form in `study.json`."""

import json
import math
import re
from dataclasses import dataclass, field, fields, replace
from typing import Any

from docause.base import json_values
from docause.base.errors import InputError, located
from docause.base.names import in_order
from docause.design.costs import DEFAULTS, Costs, SettingRange, checked_amount, read_costs
from docause.discovery.knowledge.rules import Knowledge, Rule
from docause.discovery.settings import Settings
from docause.tables.options import TableOptions

FORMAT = 2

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
    blocks: tuple[int, ...] = ()
    """If the file is a run sheet, the number of runs in each of its blocks."""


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
    numeric: tuple[str, ...] = ()
    """The variables that are numbers, however few values the first table shows of them."""

    @property
    def mark(self) -> str:
        """What tells this study's run sheets from another's."""
        return f"study-{self.entries[0].content[:8]}"

    @property
    def blocks(self) -> tuple[int, ...]:
        """The sizes of the stretches of rows that were each taken under like conditions."""
        return tuple(size for entry in self.entries for size in entry.blocks or [entry.rows])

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


@dataclass(frozen=True)
class _StoredStudy:
    """The content of `study.json`."""

    format: int
    kind: str
    question: str | None
    budget: float | None
    costs: dict[str, dict[str, float | None]]
    """An impossible price is null."""
    learning: dict[str, Any]
    knowledge: tuple[Rule, ...]
    ignored: tuple[str, ...]
    tables: tuple[StudyEntry, ...]
    undone: tuple[StudyEntry, ...]
    run_cost: float = 0.0
    ranges: dict[str, SettingRange] = field(default_factory=dict)
    numeric: tuple[str, ...] = ()
    priced: tuple[str, ...] | None = None
    """Format 1 doesn't say, so there they are those with any price but the default."""


def record_text(record: StudyRecord) -> str:
    """The text of `study.json`."""
    costs, settings = record.costs, record.settings
    prices = zip(costs.variables, costs.intervene, costs.measure, costs.per_row, strict=True)
    stored = _StoredStudy(
        FORMAT,
        "study",
        record.question,
        record.budget,
        {
            name: {k: p if p < math.inf else None for k, p in zip(DEFAULTS, own, strict=True)}
            for name, *own in prices
        },
        {f.name: getattr(settings, f.name) for f in fields(Settings) if f.name not in _NOT_KEPT},
        settings.known.rules,
        record.ignored,
        record.entries,
        record.undone,
        costs.per_run,
        dict(costs.ranges),
        record.numeric,
        in_order(costs.priced),
    )
    data = json_values.plain(stored)
    readings = [entry["reading"] for entry in (*data["tables"], *data["undone"])]
    for options in (data["learning"], *readings):  # so that an unused option changes no file
        for name in [name for name, value in options.items() if value is None]:
            del options[name]
    return json.dumps(data, indent=1, allow_nan=False) + "\n"


def parse_record(text: str) -> StudyRecord:
    """The record that `study.json` holds."""
    with located("the record is damaged"):
        data = json_values.parse(text)
    json_values.check_format(data, FORMAT, "this study")
    if data.get("kind") != "study":
        raise InputError("not the record of a study")
    with located("the record is damaged"):
        return _record(json_values.typed(data, _StoredStudy))


def _record(stored: _StoredStudy) -> StudyRecord:
    if not stored.tables:
        raise InputError("it lists no table")
    for entry in (*stored.tables, *stored.undone):
        checked_amount("a cost", entry.cost)
        if not _FILE_NAME.fullmatch(entry.file):
            raise InputError(f"{entry.file!r} is not the name of a study's table")
        if entry.blocks and (min(entry.blocks) < 1 or sum(entry.blocks) != entry.rows):
            raise InputError(f"the blocks of {entry.name} don't add up to its rows")
    prices: dict[str, dict[str, Any]] = {
        name: {key: math.inf if price is None else price for key, price in own.items()}
        for name, own in stored.costs.items()
        if own != DEFAULTS
    }
    for name, own in stored.ranges.items():
        prices[name] = prices.get(name, {}) | own._asdict()
    costs = read_costs(prices, list(stored.costs)).with_run_cost(stored.run_cost)
    if stored.priced is not None:
        costs = replace(costs, priced=frozenset(stored.priced))
    try:
        knowledge = Knowledge(stored.knowledge) if stored.knowledge else None
        settings = Settings(**stored.learning, knowledge=knowledge)
    except TypeError as error:
        raise InputError(str(error)) from None
    return StudyRecord(
        stored.tables,
        costs,
        settings,
        stored.question,
        None if stored.budget is None else checked_amount("the budget", stored.budget),
        stored.ignored,
        stored.undone,
        stored.numeric,
    )
