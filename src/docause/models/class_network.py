"""A class of DAGs with parameters.

Rows give the distribution that all members share. Setting variables whose parents are the same in
all members divides the same factors out of it (Pearl 2009, section 3.2), so any one member answers.
"""

from typing import Any

from docause.base.errors import InputError
from docause.graphs.graph import Graph
from docause.models.model import Assignments, assignments
from docause.models.network import Network
from docause.tables.table import Table


class ClassNetwork:
    """A graph with undirected edges, and the distribution of its variables.

    `observed` is the network of one member. Where `graph` leaves a direction open, its arrow is no
    claim about causes, so a variable at such an edge can't be set.
    """

    def __init__(self, graph: Graph, observed: Network) -> None:
        arrows = {(a, b) for a, _, b in observed.graph.edges}
        drawn = {(b, a) if m == "--" and (b, a) in arrows else (a, b) for a, m, b in graph.edges}
        if graph.nodes != observed.graph.nodes or drawn != arrows:
            raise InputError("the edges and the listed parents disagree")
        self.graph, self.observed = graph, observed
        self.name, self.variables, self.states = observed.name, observed.variables, observed.states

    def __repr__(self) -> str:
        return f"<ClassNetwork of {len(self.variables):,} variables>"

    def marginals(
        self, evidence: Assignments | None = None, *, do: Assignments | None = None
    ) -> dict[str, Any]:
        """Each variable's distribution."""
        return self.observed.marginals(evidence, do=self._identified(do))

    def marginal(
        self, variable: str, evidence: Assignments | None = None, *, do: Assignments | None = None
    ) -> Any:
        """One entry of `marginals`."""
        return self.observed.marginal(variable, evidence, do=self._identified(do))

    def predict(self, rows: Any, variable: str, *, do: Assignments | None = None) -> Any:
        """For each row, the variable's mean or likeliest state."""
        return self.observed.predict(rows, variable, do=self._identified(do))

    def sample(self, n: int, *, do: Assignments | None = None, seed: int = 0) -> Table:
        """`n` independent rows."""
        return self.observed.sample(n, do=self._identified(do), seed=seed)

    def _identified(self, do: Assignments | None) -> Assignments | None:
        for name in assignments(do, "do"):
            if others := self.graph.names(self.graph.links.neighbours[self.graph.place(name)]):
                raise InputError(
                    f"what setting {name!r} does depends on whether it comes before {others[0]!r}; "
                    "say which comes first, or use `ask` with the rows, which gives each reading"
                )
        return do
