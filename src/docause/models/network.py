"""A causal Bayesian network and the questions that it answers.

The compiled loops are imported by the first question, so reading and saving files stay light.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, located, unknown_name
from docause.base.shown import Shown
from docause.graphs.nodesets import components
from docause.models.mechanisms import Mechanism
from docause.models.model import MEMORY_LIMIT, Assignments, Model, assignments, is_single
from docause.models.queries.likelihood_weighting import WeightedDraws
from docause.models.queries.row_tables import evidence_table
from docause.models.results import Explanation, exponential
from docause.models.sampling import check_whole, randomised, regime_of, sample
from docause.tables.table import Table

if TYPE_CHECKING:
    from docause.models.junction_tree.plans import InferencePlan
    from docause.models.queries.questions import Asker, NetworkQuery
    from docause.models.queries.sampled import SampledQuery

DRAWS = 100_000
_DRAWS_FOR_A_ROW = 4_000
_METHODS = ("junction-tree", "pearl")


class Network(Model, Shown):
    """A causal Bayesian network. It never changes, and any number of threads may question it.

    `evidence` gives a variable a state or a number, or a likelihood for each state. `do` gives it
    a state or a number, None to randomise it, a share for each state, or a new mechanism. The
    intervention comes first, and the evidence is about the system after it.
    """

    def __init__(
        self, mechanisms: Iterable[Mechanism], *, name: str = "", draws: int = DRAWS, seed: int = 0
    ) -> None:
        """`draws` and `seed` serve the questions that regressions leave to sampling."""
        super().__init__(mechanisms, name=name)
        check_whole(draws, seed)
        self.draws, self.seed = max(draws, 1), seed

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return (
            f"<Network{name} of {len(self.variables):,} variables, {len(self.graph.edges):,} edges>"
        )

    def marginals(
        self,
        evidence: Assignments | None = None,
        *,
        do: Assignments | None = None,
        method: Literal["junction-tree", "pearl"] = "junction-tree",
        memory_limit: float = MEMORY_LIMIT,
    ) -> dict[str, Any]:
        """For every variable {state: probability}, or a Mixture if it is continuous."""
        if method not in _METHODS:
            raise unknown_name("method", str(method), _METHODS)
        if method == "pearl":
            self.check_conditional_gaussian("Pearl's method", "leave `method` out")
            return self.intervened(do)._pearl(evidence, memory_limit)
        return self._question(evidence, do, memory_limit).all_marginals()

    def marginal(
        self,
        variable: str,
        evidence: Assignments | None = None,
        *,
        do: Assignments | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> Any:
        """One entry of `marginals`, from only the part of the network that it needs."""
        return self._question(evidence, do, memory_limit).marginal(str(variable))

    def joint(
        self,
        variables: Iterable[str],
        evidence: Assignments | None = None,
        *,
        do: Assignments | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> Any:
        """{(state, ...): probability}, or a Mixture if the variables are continuous."""
        return self._question(evidence, do, memory_limit).joint(self._names(variables))

    def log_probability(
        self,
        evidence: Assignments,
        *,
        do: Assignments | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> float:
        """The natural logarithm of `probability`, which never underflows."""
        return self._question(evidence, do, memory_limit).log_probability()

    def probability(
        self,
        evidence: Assignments,
        *,
        do: Assignments | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> float:
        """The probability of the evidence, or its density if some of it is continuous."""
        return exponential(self.log_probability(evidence, do=do, memory_limit=memory_limit))

    def most_probable(
        self,
        evidence: Assignments | None = None,
        *,
        do: Assignments | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> Explanation:
        """The most probable states of all categorical variables together."""
        return self._question(evidence, do, memory_limit).most_probable()

    def marginals_by_row(
        self,
        rows: Any,
        variables: Iterable[str] | None = None,
        *,
        do: Assignments | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> dict[str, NDArray[np.float64]]:
        """With each row of a table as evidence: for each variable, an array of rows by states.

        A fitted network leaves a row NaN if it has a state, or states together, never seen.
        """
        names = self._names(self.variables if variables is None else variables)
        return self._by_row(self._evidence(rows), names, do, memory_limit)[1]

    def predict(self, rows: Any, variable: str, *, do: Assignments | None = None) -> NDArray[Any]:
        """For each row, the variable's mean or likeliest state; NaN or None where that is open.

        Its own column is ignored, and so are those that the network lacks.
        """
        table, (name,) = evidence_table(self, rows), self._names([variable])
        table = table.select(other for other in table.names if other != name)
        if not table.columns:
            raise InputError(f"{table.source}: no column is another variable of the network")
        found = self._by_row(table, [name], do, MEMORY_LIMIT)[1][name]
        if name not in self.states:
            return found[:, 0]
        likeliest = np.where(np.isnan(found).any(axis=1), -1, found.argmax(axis=1))
        return np.array([*self.states[name], None], object)[likeliest]

    def log_probability_by_row(
        self, rows: Any, *, do: Assignments | None = None, memory_limit: float = MEMORY_LIMIT
    ) -> NDArray[np.float64]:
        """The log-probability of the cells in each row of a table."""
        return self._by_row(self._evidence(rows), [], do, memory_limit)[0]

    def approximate_marginals(
        self,
        evidence: Assignments | None = None,
        *,
        do: Assignments | None = None,
        n: int = 100_000,
        seed: int = 0,
    ) -> dict[str, dict[str, float]]:
        """`marginals` from `n` weighted draws. Each number has a standard `.error`."""
        wanted = [(name,) for name in self.variables]
        draws = WeightedDraws(self.intervened(do), assignments(evidence, "evidence"), wanted)
        draws.add(n, seed)
        draws.check("raise n")
        return {name: draws.marginal(name) for name in self.variables}

    def inference_plan(
        self,
        variables: Iterable[str] | None = None,
        evidence: Assignments | None = None,
        *,
        do: Assignments | None = None,
        memory_limit: float = MEMORY_LIMIT,
    ) -> "InferencePlan":
        """The work and memory for all marginals, or for the joint of these variables."""
        names = None if variables is None else self._names(variables)
        return self._question(evidence, do, memory_limit).plan(names)

    def sample(self, n: int, *, do: Assignments | None = None, seed: int = 0) -> Table:
        """`n` independent rows, which remember the intervention that they were drawn under."""
        return sample(self.intervened(do), n, regime_of(assignments(do, "do")), seed)

    def intervened(self, do: Assignments | None) -> "Network":
        """The network in which these variables' mechanisms are replaced."""
        new = {
            name: randomised(self, name)
            if setting is None and self.mechanism(name).variable not in self.states
            else self.replacement(name, setting)
            for name, setting in assignments(do, "do").items()
        }
        return self._with((self.mechanisms | new).values()) if new else self

    def filled(self) -> "Network":
        """The network without its counts, which takes the fillers of unseen rows as known."""
        return self._with(own.filled() for own in self.mechanisms.values())

    def _with(self, mechanisms: Iterable[Mechanism]) -> "Network":
        return Network(mechanisms, name=self.name, draws=self.draws, seed=self.seed)

    @cached_property
    def _asker(self) -> "Asker":
        from docause.models.queries.questions import Asker

        return Asker(self)

    def _question(
        self, evidence: Assignments | None, do: Assignments | None, memory_limit: float
    ) -> "NetworkQuery | SampledQuery":
        if not isinstance(memory_limit, int | float | np.number) or not memory_limit > 0:
            raise InputError(f"memory_limit is a number of bytes, not {memory_limit!r}")
        network, plain = (self, {}) if do is None else self._split(do)
        evidence = assignments(evidence, "evidence")
        if not network.regressions:
            return network._asker.ask(evidence, plain, memory_limit)
        from docause.models.queries.sampled import SampledQuery

        model = network.intervened(plain)
        return SampledQuery(model, evidence, plain, memory_limit, draws=self.draws, seed=self.seed)

    def _split(self, do: Assignments | None) -> tuple["Network", Assignments]:
        """Setting a state reuses this network's tree. Other interventions make a new network."""
        do = assignments(do, "do")
        others = {name: setting for name, setting in do.items() if not is_single(setting)}
        plain = {name: setting for name, setting in do.items() if name not in others}
        return self.intervened(others) if others else self, plain

    def _names(self, variables: Iterable[str]) -> list[str]:
        given = [variables] if is_single(variables) else variables
        names = [self.mechanism(str(name)).variable for name in given]
        if len(set(names)) < len(names):
            raise InputError(f"{Counter(names).most_common(1)[0][0]!r} is asked for twice")
        return names

    def _pearl(self, evidence: Assignments | None, memory_limit: float) -> dict[str, Any]:
        nodes, links = self.graph.nodes, self.graph.links
        around = [up | down for up, down in zip(links.parents, links.children, strict=True)]
        trees = len(list(components((1 << len(nodes)) - 1, around)))
        if loops := len(self.graph.edges) - len(nodes) + trees:
            raise InputError(
                f"Pearl's method needs a polytree, but {loops:,} of this network's edges close a "
                "loop; the junction tree takes any network"
            )
        return self._question(evidence, None, memory_limit).all_marginals(pearl=True)

    def _evidence(self, rows: Any) -> Table:
        table = evidence_table(self, rows)
        with located(table.source):
            self._names(table.set_aside)
        return table

    def _by_row(
        self, rows: Table, names: list[str], do: Assignments | None, memory_limit: float
    ) -> tuple[NDArray[np.float64], dict[str, NDArray[np.float64]]]:
        from docause.models.queries.rows import answer_rows

        network, plain = self._split(do)
        if network.regressions:
            draws = self.draws * _DRAWS_FOR_A_ROW // DRAWS
            network = Network(network.mechanisms.values(), draws=draws, seed=self.seed)
        return answer_rows(
            network,
            lambda evidence, cut: network._question(evidence, {**cut, **plain}, memory_limit),
            rows,
            names,
            plain,
            memory_limit,
        )
