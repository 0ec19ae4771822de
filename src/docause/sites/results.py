"""What `learn`, `ask` and `plan` return for sites."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from docause.base.experiment import Experiment
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.graphs.graph import Graph

Verdict = Literal["answered", "not identifiable", "not computable from this split", "withheld"]

NOT_COMPUTABLE: Verdict = "not computable from this split"
PRIVATE = "(private)"
"""Stands for a site's own variables, which its log names."""


@dataclass(frozen=True)
class SitesAnswer(Answer):
    """An answer that tells what no rows could settle from what these sites' tables can't."""

    verdict: Verdict = "answered"
    disclosures: tuple[str, ...] = ()
    """The columns that went between sites or, if it isn't computable, the least that would do."""

    def to_json(self) -> dict[str, Any]:
        """The form that `docause ask --json` prints."""
        return super().to_json() | {"verdict": self.verdict, "disclosures": list(self.disclosures)}

    def __str__(self) -> str:
        other = self.verdict in (NOT_COMPUTABLE, "withheld")
        return super().__str__().replace(" is not identified", f" is {self.verdict}", int(other))


@dataclass(frozen=True)
class SiteExperiment(Experiment):
    """An experiment, and the site that should run it."""

    site: str = ""


def rated_graph(
    graph: Graph, rated: Iterable[tuple[tuple[str, str, str], float | None]]
) -> Discovery:
    """A learned graph, in which each edge has the lowest confidence that is listed for it."""
    chances: dict[tuple[str, str], float] = {}
    for (a, _, b), chance in rated:
        if chance is not None:
            pair = (a, b) if graph.index[a] < graph.index[b] else (b, a)
            chances[pair] = min(chance, chances.get(pair, 1.0))
    return Discovery(graph, chances)
