"""A query with all that it is asked of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from docause.estimation.answer import Answer
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.identification.ida import envelope
from docause.identification.query import Query

if TYPE_CHECKING:
    from docause.tables.table import Table


@dataclass(frozen=True, eq=False)
class Asked:
    """One graph, given or a reading of a learned one, with its rows or its network."""

    model: Any
    """The graph itself, or a network that has it."""
    graph: Graph
    query: Query
    table: Table | None
    seed: int
    offered: tuple[str, ...] | None
    """If the graph was learned, the columns that come before every cause."""
    settings: AskSettings
    answerer: Callable[[Asked], Answer]

    def again(self, query: Query, graph: Graph | None = None, table: Table | None = None) -> Answer:
        """The answer to another query, perhaps in another graph or from other rows."""
        asked = replace(self, query=query, table=self.table if table is None else table)
        return self.answerer(asked if graph is None else replace(asked, model=graph, graph=graph))

    @property
    def is_plain(self) -> bool:
        """Whether an estimand for one world serves. For "the treated" that needs tables of them."""
        if self.query.feature or not (facts := self.query.terms[0].among):
            return not self.query.feature
        if self.table is not None:
            return facts[0].variable not in self.table or hasattr(
                self.table[facts[0].variable], "states"
            )
        network = getattr(self.model, "observed", self.model)
        return self.model is self.graph or len(network.tables) == len(network.variables)

    @property
    def downstream(self) -> set[str]:
        """The causes, and all that they may affect."""
        causes = self.graph.node_set([m.variable for term in self.query.terms for m in term.do])
        return set(self.graph.names(reach(causes, envelope(self.graph).children)))

    @property
    def each_has_only_covariates(self) -> bool:
        """Whether the rows of `each`, with any facts, show nothing that the causes may affect."""
        facts = [mention.variable for mention in self.query.terms[0].among]
        return self.query.each is not None and self.downstream.isdisjoint(
            [*self.query.each.names, *facts]
        )
