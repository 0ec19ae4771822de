"""The options that several commands share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from docause.base.cluster import Cluster
from docause.discovery.settings import Settings
from docause.tables.options import TableOptions


@dataclass(frozen=True, kw_only=True)
class LearningOptions(Settings):
    """The settings, with a file or text for the knowledge and an address for the executor."""

    knowledge: Annotated[str | None, Parameter(metavar="FILE")] = None
    """What is known of order and edges: a file, or text such as "age before dose"."""
    executor: Annotated[None, Parameter(parse=False)] = None
    cluster: Annotated[str | None, Parameter(metavar="ADDRESS")] = None
    """A Dask scheduler whose workers run resamples, restarts and passes over a large table."""

    def keywords(self) -> dict[str, Any]:
        """The options as the library's verbs take them."""
        keywords = {field.name: getattr(self, field.name) for field in fields(Settings)}
        return keywords | {"executor": None if self.cluster is None else Cluster(self.cluster)}


Reading = Annotated[TableOptions, Parameter(name="*", group=Group("Reading a table", sort_key=3))]
Learning = Annotated[LearningOptions, Parameter(name="*", group=Group("Learning", sort_key=2))]
Json = Annotated[bool, Parameter(name="--json", help="Print one JSON object and nothing else.")]
Output = Annotated[Path, Parameter(name=["--output", "-o"])]

AS_FOUND = TableOptions()
USUAL = LearningOptions()
