"""Augmented Bayesian networks (Lemeire et al. 2007): a table's functions and equivalences.

Equations and one-input look-ups are sought beforehand. Look-ups with several inputs are too many
for that, so a first graph says where to look, and the table is learned again if one matters.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from docause.discovery.deterministic.choices import (
    FunctionChoice,
    Rules,
    choose_copies,
    choose_tables,
)
from docause.discovery.deterministic.equivalences import (
    Swap,
    adjacencies,
    shared_partitions,
    weigh_equivalences,
)
from docause.discovery.deterministic.reporting import augmented
from docause.discovery.deterministic.scoring import has_curved_laws, scored
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members
from docause.native.screens import MOST_INPUTS
from docause.stats.deterministic.equations import find_equations
from docause.stats.deterministic.function import Function, Mask
from docause.stats.deterministic.lookups import Lookups
from docause.stats.protocols import IndependenceTest
from docause.tables.table import Categorical, Table

_MOST_NEIGHBOURS = 8
_BLIND_SETS = 60
"""For each column, how many sets of inputs are tried beyond those that the graph suggests."""
_FEWEST_BLIND_SETS = 1500


@dataclass
class Functions:
    """What a learner has to know of a table's functions."""

    table: Table
    settings: Settings
    lookups: Lookups
    base: Rules
    """The knowledge, with the copies and equations that were chosen."""
    rules: Rules
    """The same with the look-ups."""
    found: Sequence[Function] = ()
    bound: tuple[FunctionChoice, ...] = ()
    """The choices that a search with a score is held to."""
    met: list[Swap] = field(default_factory=list)
    """The equivalences that the tests came upon."""
    complete: bool = False
    """Whether a graph has already led to further look-ups."""

    @property
    def test_name(self) -> str | None:
        """The test asked for, or else one that sees curves if a formula has one."""
        return self.settings.test or ("nonlinear" if has_curved_laws(self.found) else None)

    @property
    def constraints(self) -> Constraints:
        """The knowledge and the functions, for a search with a score."""
        return self.rules.binding(self.bound)

    @property
    def computed(self) -> NodeSet:
        """The variables whose parents that fixes."""
        return self.rules.nodes(choice.function.variable for choice in self.bound)

    def scoring(self, problem: Problem, filled: Table) -> Problem:
        """The problem for that search, given its rows with no cell missing."""
        if not self.bound:
            return problem
        return scored(problem, filled, self.rules, self.bound, self.settings)

    def testing(
        self, learn: Callable[[IndependenceTest, Constraints], Discovery], test: IndependenceTest
    ) -> Discovery:
        """What a learner with a test finds once equivalences are kept from deleting edges."""
        from docause.discovery.deterministic.extended_pc import learn_extended

        rules, joined, originals = self.rules, [0] * len(test.names), dict[int, int]()
        for choice in rules.choices:
            node = rules.place[choice.function.variable]
            for other in members(rules.nodes(choice.function.by)):
                joined[node] |= 1 << other
                joined[other] |= 1 << node
                originals |= {node: other} if choice.is_duplicate else {}
        constraints = rules.binding(choice for choice in self.bound if not choice.rivals)
        always = [one for one in self.found if one.if_set != "breaks"]
        dependencies = [(rules.place[one.variable], rules.nodes(one.by)) for one in always]
        found, self.met = learn_extended(
            lambda own: learn(own, constraints), test, self.table, dependencies, joined, originals
        )
        return found


def first_functions(table: Table, constraints: Constraints, settings: Settings) -> Functions:
    """The functions of a sorted table that are sought before there is a graph."""
    lookups, base = Lookups(table), Rules(table.names, constraints)
    found = _equations_and_singles(table, base, lookups, settings)
    first = _with_tables(Functions(table, settings, lookups, base, base), found, None)
    if settings.effort == 0 or len(lookups.names) < 3 or _is_counted(table):
        return first
    bare = Graph(nodes=table.names)  # among numbers, looking now saves learning twice
    return _with_tables(first, found + _joint_lookups(first, bare), None)


def further_functions(known: Functions, graph: Graph) -> Functions:
    """With the look-ups that a first graph leads to, or `known` itself if there is nothing new."""
    if known.complete or not (more := _joint_lookups(known, graph)):
        return known
    return replace(_with_tables(known, [*known.found, *more], graph), complete=True)


def with_equivalences(found: Discovery, functions: Functions) -> Discovery:
    """The result with its functions and equivalences."""
    graph, table, choices = found.graph, functions.table, functions.rules.choices
    met, seeks = (
        functions.met[:],
        functions.settings.effort != 0 and len(functions.lookups.names) > 2,
    )
    adjacent = adjacencies(graph) if seeks or choices or met else []
    if seeks:
        singles = (one for one in functions.found if len(one.by) == 1)
        known = functions.rules.nodes(name for one in singles for name in one.members)
        met += shared_partitions(graph, adjacent, table, functions.lookups, known)
    if not choices and not met:
        return found
    listed = weigh_equivalences(graph, adjacent, table, functions.found, choices, met)
    return augmented(found, choices, functions.bound, listed) if choices or listed else found


def _equations_and_singles(
    table: Table, rules: Rules, lookups: Lookups, settings: Settings
) -> list[Function]:
    """Equations and look-ups that need no graph to be found. Copies and sources are chosen."""
    thorough, count = settings.effort != 0, len(lookups.names)
    equations = find_equations(table, thorough=thorough)
    singles = lookups.tables(np.ones((count, count), bool), 1, 1)
    steps = lookups.steps(int(thorough and count**2 * (len(table.columns) - count) < 20_000))
    if not (equations or singles or steps):
        return []
    solved = {one.members for one in equations}
    solved |= {one.members for one in steps} - {o.members for o in singles if o.kind == "copy"}
    singles = [one for one in singles if one.members not in solved]
    choose_copies(rules, [*equations, *singles], table)
    duplicates = {choice.function.variable for choice in rules.choices if choice.is_duplicate}
    copies = [one for one in (*equations, *singles) if one.kind == "copy"]
    if any(one.kind != "copy" and one.members & duplicates for one in equations):
        rest = table.select(name for name in table.names if name not in duplicates)
        equations = find_equations(rest, thorough=True)
    others = [
        one
        for one in (*equations, *singles, *steps)
        if one.kind != "copy" and not one.members & duplicates
    ]
    if any(one.predict for one in others):
        from docause.discovery.deterministic.sources import choose_sources

        choose_sources(rules, others, table, settings)
    return copies + others


def _with_tables(known: Functions, functions: Sequence[Function], graph: Graph | None) -> Functions:
    """Counts cope with a look-up by themselves, so among categories one binds only if the graph
    lacks one of its edges, or leaves all of them open."""
    if not functions:
        return known
    table, rules = known.table, known.base.copy()
    choose_tables(rules, functions, table, graph)
    counted = _is_counted(table)

    def binds(choice: FunctionChoice) -> bool:
        own = choice.function
        if not counted or own.kind == "copy":
            return True
        if graph is None or len(own.by) < 2:
            return False
        edges = [graph.edges_between(own.variable, name) for name in own.by]
        return not all(edges) or (not choice.rivals and all(e[0][1] == "--" for e in edges))

    bound = tuple(filter(binds, rules.choices))
    return replace(known, rules=rules, found=functions, bound=bound, met=[])


def _is_counted(table: Table) -> bool:
    return all(isinstance(column, Categorical) for column in table.columns)


def _joint_lookups(known: Functions, graph: Graph) -> list[Function]:
    """Look-ups with several inputs: among a column's possible parents, and then among all columns
    for those with the fewest edges, since an exclusive or shows no edge to either input."""
    lookups, thorough = known.lookups, known.settings.effort != 0
    if len(lookups.names) < 3:
        return []
    adjacent = adjacencies(graph)
    nodes = [graph.index[name] for name in lookups.names]
    place, usable = {node: at for at, node in enumerate(nodes)}, _usable(lookups.names, known)
    near = np.zeros_like(usable)
    for at, node in enumerate(nodes):
        above = adjacent[node] & ~graph.links.children[node]
        for other in members(above if above.bit_count() <= _MOST_NEIGHBOURS else 0):
            if other in place:
                near[at, place[other]] = True
    found = lookups.tables(near & usable, 2, MOST_INPUTS)
    taken = {name for one in found for name in one.members}
    taken |= {one.variable for one in known.found if one.kind != "copy"}
    degrees = [math.inf if graph.nodes[n] in taken else adjacent[n].bit_count() for n in nodes]
    budget = (_BLIND_SETS * len(nodes) + _FEWEST_BLIND_SETS) / (1 if thorough else 8)
    for size in (2, 3):
        affordable = int(budget / math.comb(len(nodes), size)) if len(nodes) > size else 0
        if size == 2:
            affordable = max(affordable, min(degrees.count(0), 4 * thorough))
        order = sorted(range(len(nodes)), key=degrees.__getitem__)[:affordable]
        if targets := [at for at in order if degrees[at] < (math.inf if thorough else 2)]:
            pools = np.zeros_like(usable)
            pools[targets] = usable[targets]
            found += lookups.tables(pools, size, size)
    return [one for one in _solved_each_way(lookups, found) if one not in known.found]


def _usable(names: Sequence[str], known: Functions) -> Mask:
    """[target, input]: no duplicate takes part, nor an input that fixes the target on its own."""
    usable = np.ones((len(names), len(names)), bool)
    place = {name: at for at, name in enumerate(names)} if known.found else {}
    for one in known.found:
        if len(one.by) == 1 and place.keys() >= one.members:
            usable[place[one.variable], place[one.by[0]]] = False
    for choice in known.rules.choices:
        if choice.is_duplicate and (at := place.get(choice.function.variable)) is not None:
            usable[at] = usable[:, at] = False
    return usable


def _solved_each_way(lookups: Lookups, found: Sequence[Function]) -> list[Function]:
    solved = []
    for names in dict.fromkeys(one.members for one in found):
        inside = np.array([name in names for name in lookups.names])
        solved += lookups.tables(np.outer(inside, inside), len(names) - 1, len(names) - 1)
    return solved
