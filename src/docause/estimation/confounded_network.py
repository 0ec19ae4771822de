"""A semi-Markovian model with parameters: fitted, stored, sampled and questioned."""

from dataclasses import replace
from typing import Any

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.ancestral import latent_projection
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach, step
from docause.graphs.separation import representative
from docause.identification.ida import Member
from docause.identification.markov_pillows import pillow_parents
from docause.identification.query import Mention, Query, Term
from docause.models.mechanisms import ConditionalTable
from docause.models.model import Assignments, assignments, is_single
from docause.models.network import Network
from docause.models.results import Unknown
from docause.tables.table import Table


class ConfoundedNetwork:
    """A graph with hidden common causes, and the distribution of its variables.

    `observed` is the PR-representation, whose variables are declared in the order that it was built
    for. It answers questions about what is seen. Its extra arrows are not causes, so do() never
    goes to it: it goes through identification in `graph`.
    """

    def __init__(self, graph: Graph, observed: Network) -> None:
        if (
            graph.kind not in ("dag", "admg")
            or graph.nodes != observed.graph.nodes
            or observed.lines
        ):
            raise InputError("a semi-Markovian graph needs a table for each of its variables")
        self.graph, self.observed = graph, observed
        self.name, self.variables, self.states = observed.name, observed.variables, observed.states
        arrows, order = representative(graph), [graph.index[name] for name in observed.variables]
        self.member = Member(arrows, order, arrows)
        placed, wanted = 0, pillow_parents(arrows, order)
        for node in order:
            if wanted[node] & ~placed or wanted[node] != observed.graph.links.parents[node]:
                raise InputError(
                    f"the table of {graph.nodes[node]!r} must come after, and have as its parents, "
                    f"{', '.join(graph.names(wanted[node])) or 'nothing'}"
                )
            placed |= 1 << node

    def __repr__(self) -> str:
        return f"<ConfoundedNetwork of {len(self.variables):,} variables>"

    def marginals(
        self, evidence: Assignments | None = None, *, do: Assignments | None = None
    ) -> dict[str, dict[str, float]]:
        """Each variable's distribution. What isn't identified is `Unknown`, with its bounds."""
        if not do:
            return self.observed.marginals(evidence)
        return {name: self.marginal(name, evidence, do=do) for name in self.variables}

    def marginal(
        self, variable: str, evidence: Assignments | None = None, *, do: Assignments | None = None
    ) -> Any:
        """One entry of `marginals`."""
        if not do:
            return self.observed.marginal(variable, evidence)
        setting, seen = self._states(do, "do"), self._states(evidence, "evidence")
        if clash := [name for name in seen if seen[name] != setting.get(name, seen[name])]:
            raise InputError(f"the evidence on {clash[0]!r} has probability zero once it is set")
        if variable in (fixed := seen | setting):
            return {state: float(state == fixed[variable]) for state in self.states[variable]}
        given = tuple(Mention(*item) for item in seen.items() if item[0] not in setting)
        term = Term("P", (Mention(variable),), tuple(Mention(*i) for i in setting.items()), given)
        return {
            row.at[variable]: Unknown(*row.bounds) if row.bounds else row.value
            for row in answer(self, Query((term,))).rows
        }

    def predict(self, rows: Any, variable: str) -> Any:
        """For each row, the variable's likeliest state, given what the row shows."""
        return self.observed.predict(rows, variable)

    def sample(self, n: int, *, do: Assignments | None = None, seed: int = 0) -> Table:
        """Rows, under an intervention if its effect on all variables together is identified.

        Those who share a hidden cause with a set variable follow the value it would have had.
        """
        do = assignments(do, "do")
        causes, arrows = self.graph.node_set(do), self.member.arrows
        twins = {name: self._twin_name(name) for name in do}
        tables = {name: self.observed.tables[name] for name in self.variables}
        for cause in members(causes):
            district = reach(1 << cause, arrows.spouses)
            if blocking := step(1 << cause, arrows.children) & district:
                raise InputError(
                    f"rows under do({self.graph.nodes[cause]}) can't be drawn: hidden common "
                    f"causes link it to its effect {self.graph.names(blocking)[0]}"
                )
            tables |= self._reading_twin(tables, district, self.graph.nodes[cause], twins)
        natural = [replace(tables[name], variable=twin) for name, twin in twins.items()]
        rows = Network([*tables.values(), *natural]).sample(n, do=do, seed=seed)
        return rows.select(self.variables)

    def _reading_twin(
        self,
        tables: dict[str, ConditionalTable],
        district: NodeSet,
        cause: str,
        twins: dict[str, str],
    ) -> dict[str, ConditionalTable]:
        return {
            name: replace(own, parents=tuple(twins[p] if p == cause else p for p in own.parents))
            for name in self.graph.names(district)
            for own in [tables[name]]
        }

    def _twin_name(self, name: str) -> str:
        return name + "'" * max(map(len, self.variables))

    def _states(self, given: Assignments | None, what: str) -> dict[str, str]:
        states = {}
        for name, state in assignments(given, what).items():
            table = self.observed.tables[self.observed.mechanism(name).variable]
            if not is_single(state):
                raise InputError(f"with hidden common causes, {what} needs one state for {name!r}")
            states[name] = table.states[table.index(state)]
        return states


def fit_confounded(graph: Graph, table: Table, *, prior: float = 0.0) -> ConfoundedNetwork:
    """Fit a semi-Markovian graph in the order that needs the fewest parameters.

    Nodes that the table lacks are hidden. An experiment's rows serve the tables it doesn't change.
    """
    from docause.estimation.pooled_rows import PooledRows
    from docause.estimation.sample import Sample

    if graph.kind not in ("dag", "admg"):
        raise InputError(
            f"only a graph with every direction known can be fitted, not a {graph.kind}; "
            "`ask` allows for open edges"
        )
    sample = Sample(graph, table, [])
    if sample.continuous:
        name = graph.names(sample.continuous)[0]
        raise InputError(
            "a graph with hidden common causes is fitted to categorical columns only, but "
            f"{name!r} is continuous; `ask` takes the graph and the rows as they are"
        )
    arrows = representative(graph)
    network = PooledRows(sample, Member(arrows, graph.order, arrows)).fitted(prior)
    seen = latent_projection(graph, graph.names(sample.hidden)) if sample.hidden else graph
    return ConfoundedNetwork(seen, network)
