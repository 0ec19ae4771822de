"""Which of the functions that hold are drawn, and what that asks of a learner."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from docause.base.names import natural_key
from docause.discovery.knowledge.order import joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.relations import Determined
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, node_set, reach
from docause.stats.deterministic.function import OPERATION, Function
from docause.tables.codes import cells_of
from docause.tables.table import Categorical, Table


@dataclass(frozen=True)
class FunctionChoice:
    """A function that is taken for its variable's mechanism."""

    function: Function
    rivals: tuple[str, ...] = ()
    reason: str = ""
    """Why it is this variable that is computed, if another could have been."""
    by_graph: bool = False

    @property
    def is_duplicate(self) -> bool:
        """Whether the variable is its input under another name in every row."""
        return self.function.kind == "copy" and self.function.if_set != "breaks"

    def determined(self) -> Determined:
        """What a result says of it."""
        own = self.function
        return Determined(own.variable, own.by, own.formula, self.rivals, self.by_graph)


class Rules:
    """The knowledge, and the choices made so far. A function may go against neither."""

    def __init__(self, names: Sequence[str], constraints: Constraints) -> None:
        self.place = {name: node for node, name in enumerate(names)}
        self.constraints = constraints
        self.choices: list[FunctionChoice] = []
        self._parents, self._computed = list(constraints.required), 0

    def nodes(self, names: Iterable[str]) -> NodeSet:
        """The set of these variables."""
        return node_set(self.place[name] for name in names)

    def admit(self, function: Function) -> bool:
        """Whether the function could be its variable's mechanism."""
        node, inputs = self.place[function.variable], self.nodes(function.by)
        against = inputs & ~self.constraints.allowed[node] | self._parents[node] & ~inputs
        steps = joined(self._parents, self.constraints.order)
        taken = (self._computed | reach(inputs, steps)) >> node & 1
        return not (function.if_set == "holds" or against or taken)

    def add(self, choice: FunctionChoice) -> None:
        """Make a choice, unless the earlier ones rule it out."""
        if self.admit(choice.function):
            node = self.place[choice.function.variable]
            self._parents[node] = self.nodes(choice.function.by)
            self._computed |= 1 << node
            self.choices.append(choice)

    def copy(self) -> "Rules":
        """Rules that can go on from here on their own."""
        rules = Rules(list(self.place), self.constraints)
        rules.choices = self.choices[:]
        rules._parents, rules._computed = self._parents[:], self._computed
        return rules

    def binding(self, choices: Iterable[FunctionChoice]) -> Constraints:
        """The knowledge, with each computed variable's parents fixed and duplicates left bare.

        The order passes along every function that was chosen, bound or not.
        """
        timed = self.constraints.carrying_order(self._parents)
        allowed, required = list(timed.allowed), list(timed.required)
        for choice in choices:
            node, inputs = self.place[choice.function.variable], self.nodes(choice.function.by)
            allowed[node] = required[node] = inputs
            for child in range(len(allowed) if choice.is_duplicate else 0):
                if allowed[child] & inputs and not required[child] >> node & 1:
                    allowed[child] &= ~(1 << node)
        return replace(self.constraints, allowed=allowed, required=required)


def choose_copies(rules: Rules, functions: Sequence[Function], table: Table) -> None:
    """Of columns that are one to one, the original is the fullest, then one that the knowledge
    names, then the finest, and then the first by name."""
    copies = [function for function in functions if function.kind == "copy"]
    solved = {(one.variable, one.by[0]) for one in copies if rules.admit(one)}
    named = reduce(or_, (causes | effects for _, causes, effects in rules.constraints.sources), 0)

    def rank(function: Function) -> tuple[object, ...]:
        original = table[function.by[0]]
        mirrored = (original.name, function.variable) in solved
        extended = any(other in original.name for other, own in solved if own == original.name)
        levels = len(np.unique(original.cells))
        use = original.missing.sum(), not named & rules.nodes(function.by)
        form = not isinstance(original, Categorical), -levels, extended
        return mirrored, *use, *form, natural_key(original.name), natural_key(function.variable)

    originals = set[str]()
    for function in sorted(copies, key=rank):
        made = {choice.function.variable for choice in rules.choices}
        if function.variable not in originals and function.by[0] not in made:
            mirrored = (function.by[0], function.variable) in solved
            reason = "" if mirrored else "the experiments or the knowledge leave no other way"
            rules.add(FunctionChoice(function, function.by * mirrored, reason))
            originals.update(function.by * (len(rules.choices) > len(made)))


def choose_tables(
    rules: Rules, functions: Sequence[Function], table: Table, graph: Graph | None
) -> None:
    """The look-ups with the fewest inputs first, but before them a code for independent inputs."""
    singles = {(one.variable, one.by) for one in functions}
    groups: dict[frozenset[str], list[Function]] = {}
    for function in functions:
        if function.kind in ("table", "steps"):
            groups.setdefault(function.members, []).append(function)

    def rank(group: list[Function]) -> tuple[object, ...]:
        code = any(
            all((name, (one.variable,)) in singles for name in one.by) and _unrelated(table, one.by)
            for one in group
        )
        return not code, min(one.bits for one in group), sorted(group[0].members)

    for group in sorted(groups.values(), key=rank):
        if solved := [function for function in group if rules.admit(function)]:
            rules.add(_direction(solved, table, graph))


def _direction(solved: Sequence[Function], table: Table, graph: Graph | None) -> FunctionChoice:
    """The result is the most varied member, which leaves the inputs most nearly independent.

    Of several, it is one that has no other cause, and then the last by name.
    """
    if len(solved) == 1:
        # A number whose values repeat may only label a group, such as a county, with its constants.
        labels = all(not isinstance(table[name], Categorical) for name in solved[0].by)
        return FunctionChoice(solved[0], by_graph=labels and solved[0].kind == "table")
    table = _complete(table, sorted(solved[0].members))
    bits = {one.variable: _bits(table, [one.variable]) for one in solved}
    tied = [one for one in solved if bits[one.variable] > max(bits.values()) - OPERATION]

    if graph:
        tied = [one for one in tied if set(graph.parents(one.variable)) <= set(one.by)] or tied
    best = max(tied, key=lambda one: natural_key(one.variable))
    rivals = tuple(name for name in best.by if name in {one.variable for one in tied})
    return FunctionChoice(
        best, rivals, "" if rivals else "that leaves the inputs most nearly independent"
    )


def _unrelated(table: Table, names: Sequence[str]) -> bool:
    """Whether a table for each column describes the rows more briefly than one for all."""
    table = _complete(table, names)
    states = [len(np.unique(table[name].cells)) for name in names]
    saved = np.prod(states, dtype=float) - 1 - sum(states) + len(states)
    shared = sum(_bits(table, [name]) for name in names) - _bits(table, names)
    return bool(shared < min(saved, 10) * np.log2(len(table)) / 2)


def _complete(table: Table, names: Sequence[str]) -> Table:
    """These columns without their missing cells, which would count as variety."""
    return table.select(names).take(~np.any([table[name].missing for name in names], axis=0))


def _bits(table: Table, names: Sequence[str]) -> float:
    codes = [np.unique(table[name].cells, return_inverse=True)[1] for name in names]
    counts = np.bincount(cells_of(np.array(codes, np.int16)))
    return float(-counts[counts > 0] @ np.log2(counts[counts > 0] / len(table)))
