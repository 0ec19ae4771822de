"""The keywords that every verb shares: how to read a table and how to learn from it."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from typing import Any, Literal

from docause.base.errors import InputError
from docause.base.files import FilePath
from docause.base.threads import Progress, silent
from docause.discovery.knowledge.rules import Knowledge
from docause.discovery.settings import Settings, split_keywords
from docause.tables.options import TableKeywords, TableOptions

_ALWAYS_APPLY = ("seed", "jobs", "executor")


class Keywords(TableKeywords, total=False):
    """The fields of `TableOptions` and of `Settings`, and a progress callback."""

    method: str
    hidden_causes: bool
    knowledge: Knowledge | FilePath | None
    score: str | None
    sample_size: float | None
    edge_penalty: float | None
    effort: int | None
    max_parents: int | None
    test: str | None
    level: float | None
    colliders: Literal["majority", "conservative"] | None
    depth: int | None
    tolerance: float | None
    factors: int | None
    lags: int | None
    baseline: str | None
    bootstrap: int
    seed: int
    jobs: int | None
    executor: Executor | None
    progress: Progress


@dataclass(frozen=True)
class Options:
    """A verb's keywords, sorted by who uses them."""

    reading: TableOptions
    settings: Settings
    progress: Progress = silent

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        """Check the keywords and sort them."""
        return cls(*split_keywords(keywords, also=("progress",)), keywords.get("progress", silent))

    @property
    def stated_settings(self) -> dict[str, Any]:
        """The settings that differ from the usual ones."""
        usual, own = Settings(), self.settings
        names = (field.name for field in fields(Settings))
        return {n: getattr(own, n) for n in names if getattr(own, n) != getattr(usual, n)}

    def refuse_learning(self, *, but: tuple[str, ...] = ()) -> None:
        """Refuse options for learning where the graph is given, since they would change nothing."""
        for name in self.stated_settings:
            if name not in (*_ALWAYS_APPLY, *but):
                raise InputError(
                    f"the option {name} applies to learning from a table, and this source "
                    "already has its graph; give the table as the source to learn it again"
                )
