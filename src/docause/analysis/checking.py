"""Testing a graph against rows, and finding a repair for each violation."""

import math
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from numbers import Real

from docause.analysis.background import background_of
from docause.analysis.implications import Implications
from docause.analysis.local_tests import FailedTest, LocalTests
from docause.analysis.verdict import GraphCheck, Repair, Violation, some_of
from docause.base.blas import one_blas_thread
from docause.base.errors import InputError, LimitError, suggestion
from docause.base.names import split_lag
from docause.base.threads import Progress, silent
from docause.discovery.result import Discovery
from docause.discovery.temporal.absorbing import is_curve_in_time
from docause.estimation.temporal.paths import is_lag
from docause.graphs.graph import Graph
from docause.graphs.marks import Mark
from docause.graphs.nodesets import NodeSet, first, members, reach
from docause.graphs.separation import Adjacency, representative
from docause.stats.intervals import critical_value, normal_quantile
from docause.tables.table import Table

MAX_CHECKED_VARIABLES = 2_000

_FEWEST_ROWS = 20_000
_ERRORS_IN_TOLERANCE = 7.0
"""With so many standard errors in the least size that counts, more rows would change nothing."""

_SEARCHED_REPAIRS = 10
"""Past so many, each violation's repair is its own edge."""


@one_blas_thread()
def check_graph(
    graph: Graph,
    table: Table,
    level: float,
    tolerance: float,
    progress: Progress = silent,
    learned: Discovery | None = None,
) -> GraphCheck:
    """A true graph is refuted with a chance of at most `level`, and never by a dependence whose
    size is below `tolerance`. `learned` is the result that the graph is from, if any."""
    _check_input(graph, table, level, tolerance)
    most = max(_FEWEST_ROWS, (_ERRORS_IN_TOLERANCE / max(tolerance, 1e-6)) ** 2)
    progress("checking", 0, 0)
    background = background_of(graph, table, learned=learned is not None)
    tests = LocalTests(graph, _arrows(graph, learned), background, int(most))
    count, nodes = tests.count(tests.claimed), list(members(tests.claimed))
    threshold, failures = level / max(count, 1), []
    for done, node in enumerate(nodes, 1):
        failures += tests.failures(tests.implications, node, threshold)
        progress("checking", done, len(nodes))
    untested, failures = tests.untested, _worst_of_each_pair(failures)
    strong = [one for one in failures if one.size >= tolerance]
    selected = [one for one in strong if tests.may_be_selection(one)]
    violated = [one for one in strong if one not in selected]
    repairs = _RepairSearch(graph, tests, threshold, tolerance).repairs(violated)
    names, rows = tests.names, len(tests.table)
    violations = [
        Violation(names[f.other], names[f.node], [names[v] for v in members(f.given)], *f[3:], r)
        for f, r in zip(violated, map(repairs.get, violated), strict=True)
    ]
    said = list(_remarks(graph, tests, selected, [f for f in failures if f.size < tolerance]))
    said += background.notes
    if rows < len(background.table):
        said.append(f"a sample of the {len(table):,} rows is enough for a size of {tolerance:g}")
    if untested:
        said.append(f"{untested:,} could not be tested: too few rows vary once others are known")
    if violations:
        said.insert(0, "an added edge may also point the other way, or be a hidden common cause")
    elif count > untested:
        seen = (critical_value(1 - max(threshold, 1e-15)) + normal_quantile(0.9)) / math.sqrt(rows)
        size = max(math.tanh(seen), tolerance)
        said.insert(
            0, f"a dependence below about {size:.2f} could go unseen, and other graphs fit too"
        )
    return GraphCheck(violations, count - untested, rows, level, tolerance, said)


def _arrows(graph: Graph, learned: Discovery | None) -> Adjacency:
    """What a hidden factor moves shares a hidden cause, now and earlier."""
    arrows = representative(graph)
    spouses = list(arrows.spouses)
    for factor in filterfalse(is_curve_in_time, learned.factors if learned else ()):
        moved = graph.node_set(n for n in graph.nodes if {n, split_lag(n)[0]} & {*factor.loadings})
        for node in members(moved):
            spouses[node] |= moved & ~(1 << node)
    return arrows._replace(spouses=spouses)


def _remarks(
    graph: Graph, tests: LocalTests, selected: Sequence[FailedTest], weak: Sequence[FailedTest]
) -> Iterator[str]:
    if unmeasured := graph.names(tests.implications.hidden):
        yield f"taken as unmeasured, having no values in the table: {some_of(unmeasured)}"
    for lead, failures in (
        ("dependent, but within the tolerance", weak),
        ("dependent in complete rows, which the pattern of missing values may explain", selected),
    ):
        if pairs := [f"{tests.names[one.other]} and {tests.names[one.node]}" for one in failures]:
            yield f"{lead}: {some_of(pairs)}"


def _check_input(graph: Graph, table: Table, level: float, tolerance: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"the level must lie between 0 and 1, not {level!r}")
    if not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise InputError(f"the tolerance must be at least 0 and below 1, not {tolerance!r}")
    if len(graph.nodes) > MAX_CHECKED_VARIABLES:
        raise LimitError(
            f"the graph has {len(graph.nodes):,} variables; the limit for a check is "
            f"{MAX_CHECKED_VARIABLES:,}"
        )
    absent = [name for name in graph.nodes if name not in table or table[name].missing.all()]
    if absent and len(graph.nodes) - len(absent) < 2:
        spare = [name for name in table.names if name not in graph.index]
        raise InputError(
            f"{table.source}: a check needs values of at least two of the graph's variables, and "
            f"there are none of {some_of(absent)}{suggestion(absent[0], spare)}"
        )


def _worst_of_each_pair(failures: Sequence[FailedTest]) -> list[FailedTest]:
    """The largest first."""
    worst: dict[NodeSet, FailedTest] = {}
    for one in sorted(failures, key=lambda one: -round(one.size, 9)):
        worst.setdefault(1 << one.node | 1 << one.other, one)
    return list(worst.values())


class _RepairSearch:
    """One wrong edge violates many independences. So the worst violation is repaired first, and
    every other that is gone from the repaired graph shares that repair."""

    def __init__(self, graph: Graph, tests: LocalTests, threshold: float, tolerance: float) -> None:
        self._graph, self._tests, self._now = graph, tests, tests.implications
        self._threshold, self._tolerance = threshold, tolerance

    def repairs(self, failures: Sequence[FailedTest]) -> dict[FailedTest, Repair]:
        found: dict[FailedTest, Repair] = {}
        searched = 0
        for worst in failures:
            if worst in found:
                continue
            searched += 1
            thorough = searched <= _SEARCHED_REPAIRS
            rest = [one for one in failures if one not in found] if thorough else [worst]
            options = []
            for repair, graph in self._candidates(worst, thorough=thorough):
                gone = self._gone(graph, rest) if thorough else rest
                if worst in gone:
                    options.append((gone, repair, graph))
            if options:
                gone, repair, self._now = max(options, key=lambda one: len(one[0]))
                found |= dict.fromkeys(gone, repair)
        return found

    def _candidates(
        self, failure: FailedTest, *, thorough: bool
    ) -> Iterator[tuple[Repair, Implications]]:
        """Reversals that break nothing come first, as they add no edge."""
        graph, now, names = self._graph, self._now, self._tests.names
        targets = self._tests.targets.get(failure.other)
        a, b = failure.other if targets is None else first(targets), failure.node
        parents, children, _ = now.arrows
        between = (parents[a] | children[a]) & (parents[b] | children[b]) & self._tests.measured
        near = [(a, b), *((end, c) for c in members(between) for end in (b, a))]
        for x, y in near if thorough else ():
            cause, effect = (x, y) if graph.links.parents[x] >> y & 1 else (y, x)
            drawn = (graph.links.parents[cause] & parents[cause]) >> effect & 1
            drawn &= not is_lag(graph, names[effect])
            if drawn and (new := now.with_arrow(cause, effect)) and not self._breaks(new, x, y):
                old = names[effect], names[cause]
                yield Repair((old[1], "->", old[0]), (old[0], "->", old[1])), new
        for cause, effect in [(a, b), (b, a)][: 1 + (thorough and targets is None)]:
            joined = (parents[a] | children[a]) >> b & 1
            if (
                not joined
                and not is_lag(graph, names[effect])
                and (new := now.with_arrow(cause, effect))
            ):
                mark = "->" if targets else self._mark(cause, effect)
                yield Repair((names[cause], mark, names[effect])), new

    def _mark(self, cause: int, effect: int) -> Mark:
        """An arrow, unless the graph is a class that leaves the order of the two open."""
        graph = self._graph
        if (
            graph.kind in ("dag", "admg", "mag")
            or is_lag(graph, graph.nodes[cause])
            or reach(1 << effect, graph.links.parents) >> cause & 1
        ):
            return "->"
        return "--" if graph.kind in ("cpdag", "pdag") else "o-o"

    def _gone(self, graph: Implications, failures: Sequence[FailedTest]) -> list[FailedTest]:
        asked: dict[int, NodeSet] = {}
        for one in failures:
            asked[one.node] = asked.get(one.node, 0) | 1 << one.other
            asked[one.other] = asked.get(one.other, 0) | 1 << one.node
        left = set[NodeSet]().union(*(self._failing(graph, *own) for own in asked.items()))
        return [one for one in failures if 1 << one.node | 1 << one.other not in left]

    def _breaks(self, graph: Implications, *nodes: int) -> bool:
        """Whether one of these nodes fails with another that it didn't fail with before."""
        return any(self._failing(graph, n) - self._failing(self._now, n) for n in nodes)

    def _failing(self, graph: Implications, node: int, others: NodeSet = -1) -> set[NodeSet]:
        if not self._tests.claimed >> node & 1:
            return set()
        failures = self._tests.failures(graph, node, self._threshold, others)
        return {1 << node | 1 << one.other for one in failures if one.size >= self._tolerance}
