"""The categorical part of a network laid out for the compiled loops, and one question put to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise, starmap

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.base.names import in_order
from docause.models.junction_tree.plans import InferencePlan, Scopes, make_plan
from docause.models.junction_tree.propagation import Tables, propagate
from docause.models.mechanisms import ConditionalTable
from docause.native.junction_tree.propagation import COLLECT, MULTIPLY
from docause.native.junction_tree.pruning import mark_needed
from docause.native.junction_tree.sweeps import LOG_MAX, LOG_SUM, SUM

NOTHING = np.zeros(0, np.int64)
_ONE = np.ones(1)
_EXPECTED_USES = 30
_CELLS_FOR_A_QUESTION = 300_000
_CELLS_FOR_A_PLAN = 100_000
"""For each variable, the work that makes it worth planning again."""


@dataclass(eq=False)
class IndexedQuery:
    """The evidence and interventions of one question, by the variables' indices."""

    fixed: Integers
    """For each variable its state, whether seen or set, or -1."""
    memory_limit: float
    cut: list[int] = field(default_factory=list)
    soft: dict[int, Floats] = field(default_factory=dict)
    """Likelihoods, whose largest is 1."""
    log_scale: float = 0.0
    """What scaling the likelihoods took off the evidence's log-probability; -inf if impossible."""
    numbers: dict[str, float] = field(default_factory=dict)
    """The continuous variables that were seen or set."""
    set_numbers: list[str] = field(default_factory=list)
    """Those of them that were set."""

    def free(self, variables: Sequence[int]) -> Integers:
        """Those of these variables that were neither seen nor set."""
        return np.array([v for v in variables if self.fixed[v] < 0], np.int64)


class Engine:
    """Its tables are each variable's own, then any `extras`, then one over each variable alone.

    The last kind carries soft evidence in and marginals out. Extras are (variables, logarithms),
    and put the whole engine in logarithms. Nothing here changes, so threads can share it.
    """

    def __init__(
        self,
        tables: Mapping[str, ConditionalTable],
        extras: Sequence[tuple[Sequence[int], Floats]] = (),
    ) -> None:
        self.names = in_order(tables)
        self.index = {name: place for place, name in enumerate(self.names)}
        self.tables = [tables[name] for name in self.names]
        self.sizes = np.array([len(table.states) for table in self.tables], np.int64)
        self.alone = len(self.names) + len(extras)
        """The index of the table over the first variable alone."""
        self.families = [[self.index[v] for v in (*t.parents, t.variable)] for t in self.tables]
        singles = [[variable] for variable in range(len(self.names))]
        self.scopes = Scopes.of([*self.families, *(scope for scope, _ in extras), *singles])
        arrays = [table.probabilities.ravel() for table in self.tables]
        others = [
            *(logs.ravel() for _, logs in extras),
            np.full(self.sizes.sum(), 1.0 * (not extras)),
        ]
        lengths = [*map(len, arrays + others[:-1]), *self.sizes.tolist()]
        self.lengths = np.array(lengths, np.int64)
        self.offsets = np.array([*accumulate(lengths, initial=0)], np.int64)
        self.widths = self.sizes.repeat(self.lengths[: len(arrays)] // self.sizes)
        """The length of each line of the variables' own tables."""
        own = self.shares(np.concatenate([_ONE[:0], *arrays]))
        self.has_zeros = (np.minimum.reduceat(own, self.offsets[: len(arrays)]) == 0).astype(
            np.int64
        )
        self.logs = bool(extras)
        self.values = np.concatenate([logarithms(own) if extras else own, *others])
        spans = starmap(slice, pairwise(accumulate(self.sizes.tolist(), initial=0)))
        self.spans = dict(zip(self.names, spans, strict=True))
        """Where each variable's states lie in the marginals of all."""
        self.has_unseen = any(t.counts is not None and t.unseen.any() for t in self.tables)
        self._free = np.full(len(self.names), -1, np.int64)

    def shares(self, cells: Floats) -> Floats:
        """Cells in the layout of the variables' own tables, with each line divided by its sum."""
        sums: Floats = np.add.reduceat(cells, self.widths.cumsum() - self.widths)
        return cells / sums.repeat(self.widths)

    def case(self, memory_limit: float) -> IndexedQuery:
        """A question without evidence, for the caller to fill in."""
        return IndexedQuery(self._free.copy(), memory_limit)

    @cached_property
    def shared_plan(self) -> InferencePlan:
        """The junction tree of the whole network, which serves any evidence and intervention."""
        return self._plan_all(_EXPECTED_USES)

    @cached_property
    def polytree_plan(self) -> InferencePlan:
        """Pearl's scheme. A polytree needs no new edge, so the first order tried has the families
        as cliques, and each message is over one variable: lambda to a parent, pi to a child."""
        return self._plan_all(0)

    def all_roles(self, case: IndexedQuery) -> Integers:
        """The roles in which every table that the case leaves in force is multiplied."""
        roles = np.zeros(len(self.lengths), np.int64)
        roles[: self.alone] = MULTIPLY
        for variable in case.cut:
            roles[variable] = 0
        for variable in case.soft:
            roles[self.alone + variable] = MULTIPLY
        return roles

    def needed_roles(self, case: IndexedQuery, targets: Integers, suspects: Integers) -> Integers:
        """Only the tables that bear on `targets`, or on `suspects` that bear on the evidence."""
        roles = self.all_roles(case)
        mark_needed(self.scopes.starts, self.scopes.axes, case.fixed, targets, suspects, roles)
        return roles

    def plan(
        self,
        case: IndexedQuery,
        roles: Integers,
        keep: Integers = NOTHING,
        *,
        passes: int = 1,
        uses: int = 1,
    ) -> InferencePlan:
        """A plan for these roles alone, which counts on the case's variables being fixed."""
        sizes = np.where(case.fixed < 0, self.sizes, 1)
        cells = int(self.lengths.dot(roles > 0))
        return make_plan(
            sizes, self.scopes, roles, keep, table_cells=cells, passes=passes, uses=uses
        )

    def is_heavy(self, plan: InferencePlan, case: IndexedQuery) -> bool:
        """Whether a pruned question for each variable may well be quicker than this one plan."""
        return plan.work > _CELLS_FOR_A_QUESTION * len(self.names) or not plan.fits(
            case.memory_limit
        )

    def whole_plan(self, case: IndexedQuery, roles: Integers) -> InferencePlan:
        """The shared tree or, where that is large, one that the evidence makes much smaller."""
        shared = self.shared_plan
        fits = shared.fits(case.memory_limit)
        if fits and shared.work < _CELLS_FOR_A_PLAN * len(self.names):
            return shared
        own = self.plan(case, roles, passes=2)
        is_better = own.fits(case.memory_limit) and own.work < 0.75 * shared.work
        return own if is_better or not fits else shared

    def posteriors(
        self, case: IndexedQuery, roles: Integers, plan: InferencePlan, values: Floats | None = None
    ) -> tuple[float, Floats]:
        """The log of the total, and the posteriors of the collected tables, one after another."""
        size = int(self.lengths @ (roles >= COLLECT)) + 1
        total, cells = self._run(case, roles, plan, size, values)
        return total, cells[:-1]

    def _run(
        self,
        case: IndexedQuery,
        roles: Integers,
        plan: InferencePlan,
        cells: int,
        values: Floats | None,
    ) -> tuple[float, Floats]:
        plan.check(case.memory_limit, ADVICE)
        out, mode = np.zeros((1, cells)), LOG_SUM if self.logs else SUM
        rows = case.fixed[None].copy()
        totals = self.run_rows(self._weighed(case, values), roles, plan, rows, _ONE, out, mode)
        return float(totals[0]) + case.log_scale, out[0]

    def run_rows(
        self,
        values: Floats,
        roles: Integers,
        plan: InferencePlan,
        rows: Integers,
        weights: Floats,
        out: Floats,
        mode: int = SUM,
    ) -> Floats:
        """`propagate` on this layout."""
        tables = Tables(values, self.offsets, roles, self.sizes)
        return propagate(tables, plan, rows, weights, mode, out)

    def joint(
        self,
        case: IndexedQuery,
        targets: Sequence[int],
        roles: Integers,
        values: Floats | None = None,
        plan: InferencePlan | None = None,
    ) -> tuple[float, Floats]:
        """The log of the total of these tables, and the posterior with an axis for each target."""
        keep, shape = case.free(targets), [len(self.tables[target].states) for target in targets]
        plan = plan or self.plan(case, roles, keep)
        if 8 * math.prod(shape) > case.memory_limit:
            replace(plan, cells=max(plan.cells, min(math.prod(shape), 1e300))).check(
                case.memory_limit
            )
        cells = math.prod(len(self.tables[target].states) for target in keep.tolist())
        total, free = self._run(case, roles, plan, cells, values)
        if len(keep) == len(targets):
            return total, free.reshape(shape)
        posterior = np.zeros(shape)
        place = tuple(slice(None) if case.fixed[v] < 0 else case.fixed[v] for v in targets)
        posterior[place] = free.reshape(self.sizes[keep])
        return total, posterior

    def evidence_roles(self, case: IndexedQuery) -> Integers:
        """Only the tables that bear on the evidence."""
        return self.needed_roles(case, NOTHING, np.ones(len(self.names), np.int64))

    def log_probability(self, case: IndexedQuery, values: Floats | None = None) -> float:
        """Of the case's evidence."""
        return self.joint(case, [], self.evidence_roles(case), values)[0]

    def most_probable(
        self, case: IndexedQuery, values: Floats | None = None
    ) -> tuple[float, Integers]:
        """The log-probability of the best states of all variables with the evidence, and those."""
        roles = self.all_roles(case)
        roles[self.alone :] |= COLLECT
        plan = self.whole_plan(case, roles)
        plan.check(case.memory_limit)
        values, rows = self._weighed(case, values), case.fixed[None].copy()
        logs = values if self.logs else logarithms(values)
        totals = self.run_rows(logs, roles, plan, rows, _ONE, np.zeros((1, 0)), LOG_MAX)
        return float(totals[0]) + case.log_scale, rows[0]

    def _plan_all(self, uses: int) -> InferencePlan:
        every, cells = np.ones(len(self.lengths), np.int64), len(self.values)
        return make_plan(
            self.sizes, self.scopes, every, NOTHING, table_cells=cells, passes=2, uses=uses
        )

    def _weighed(self, case: IndexedQuery, values: Floats | None) -> Floats:
        values = self.values if values is None else values
        if case.soft:
            values = values.copy()
        for variable, weights in case.soft.items():
            start = self.offsets[self.alone + variable]
            values[start : start + len(weights)] = logarithms(weights) if self.logs else weights
        return values


ADVICE = "; raise memory_limit, ask for fewer variables, or sample with approximate_marginals"


def logarithms(values: Floats) -> Floats:
    """With -inf for 0."""
    with np.errstate(divide="ignore"):
        return np.log(values)
