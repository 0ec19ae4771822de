"""Questions to a network that has regressions among its mechanisms.

A question needs only the ancestors of its variables. If those are all tables and linear Gaussian,
the answer is exact; otherwise it comes from likelihood weighting.
"""

import math
from collections.abc import Sequence
from typing import Any

from docause.base.errors import LimitError
from docause.graphs.nodesets import reach
from docause.models.junction_tree.plans import InferencePlan
from docause.models.model import Assignments, Model, is_single, number
from docause.models.queries.likelihood_weighting import WeightedDraws
from docause.models.queries.questions import Asker, NetworkQuery, check_joint
from docause.models.results import Explanation, ImpossibleError

_MOST_BATCHES = 20
"""Where weights are uneven, more rows are drawn until they are worth a twentieth of one batch."""


class SampledQuery:
    """`NetworkQuery`'s questions, to a model in which the variables of `do` are already set."""

    def __init__(
        self,
        model: Model,
        evidence: Assignments,
        do: Assignments,
        memory_limit: float,
        *,
        draws: int,
        seed: int,
    ) -> None:
        self._model, self._memory_limit, self._draws, self._seed = model, memory_limit, draws, seed
        self._given, self._do = evidence, do
        self._evidence = {
            model.mechanism(name).variable: given
            for name, given in evidence.items()
            if name not in do or name in model.states
        }
        both = evidence.keys() - self._evidence.keys()
        self._clash = any(number(v, evidence[v]) != number(v, do[v]) for v in both)

    def all_marginals(self, *, pearl: bool = False) -> dict[str, Any]:
        """Exact for the variables that no regression leads to, if none leads to the evidence."""
        model, graph = self._model, self._model.graph
        below = reach(graph.node_set(model.regressions), graph.links.children)
        exact = self._exact(graph.names(~below & (1 << len(graph.nodes)) - 1))
        found = exact.all_marginals() if exact else {}
        if rest := [name for name in model.variables if name not in found]:
            draws = self._drawn([(name,) for name in rest])
            found |= {v: draws.marginal(v) if v in model.states else draws.mixture(v) for v in rest}
        return {name: found[name] for name in model.variables}

    def marginal(self, name: str) -> Any:
        """Of one variable."""
        if exact := self._exact([self._model.mechanism(name).variable]):
            return exact.marginal(name)
        draws = self._drawn([(name,)])
        return draws.marginal(name) if name in self._model.states else draws.mixture(name)

    def joint(self, names: Sequence[str]) -> Any:
        """Of categorical variables alone, or of continuous ones alone."""
        if exact := self._exact(names):
            return exact.joint(names)
        if check_joint(self._model, names, self._memory_limit):
            return self._drawn([tuple(names)]).joint(names)
        return self._drawn([(name,) for name in names]).mixture(names)

    def log_probability(self) -> float:
        """Of the evidence. It is exact too if the evidence holds all of its own ancestors."""
        if self._clash:
            return -math.inf
        if exact := self._exact([]):
            return exact.log_probability()
        held = {name for name, given in self._given.items() if is_single(given)} | {*self._do}
        if all(own.variable in held for own in self._model.above(self._evidence)):
            draws = WeightedDraws(self._model, self._evidence, [])
            draws.add(1, 0)
            return draws.log_probability() if draws.effective_rows else -math.inf
        return self._drawn([]).log_probability()

    def most_probable(self) -> Explanation:
        """Only where it is exact."""
        return self._only_exact(list(self._model.states), "most_probable").most_probable()

    def plan(self, names: Sequence[str] | None) -> InferencePlan:
        """Only where the answer is exact."""
        return self._only_exact(names or self._model.variables, "an inference plan").plan(names)

    def _needed(self, names: Sequence[str]) -> Model:
        if self._clash:
            raise ImpossibleError("the evidence has probability zero: it differs from what is set")
        return Model(self._model.above([*names, *self._evidence]))

    def _exact(self, names: Sequence[str]) -> NetworkQuery | None:
        if (part := self._needed(names)).regressions:
            return None
        return Asker(part).ask(self._evidence, {}, self._memory_limit)

    def _only_exact(self, names: Sequence[str], what: str) -> NetworkQuery:
        self._needed(names).check_conditional_gaussian(what, "use marginals or joint")
        exact = self._exact(names)
        assert exact is not None
        return exact

    def _drawn(self, wanted: list[tuple[str, ...]]) -> WeightedDraws:
        names = [name for own in wanted for name in own]
        kept = [name for name in names if name not in self._model.states]
        draws, size = WeightedDraws(self._needed(names), self._evidence, wanted, kept), self._draws
        if not (batches := min(self._memory_limit // (24 * size * (len(kept) + 1)), _MOST_BATCHES)):
            raise LimitError(
                f"{size:,} draws of {len(kept):,} continuous variables are past the memory limit; "
                "ask for one at a time, or use approximate_marginals"
            )
        while draws.rows < batches * size and draws.effective_rows < size / _MOST_BATCHES:
            draws.add(size, self._seed)
        draws.check("use Network(network.mechanisms.values(), draws=...) for more")
        return draws
