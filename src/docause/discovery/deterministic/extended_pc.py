"""The extended PC of Lemeire et al. (2007), as a test that any learner with a test can be given.

Algorithm 1 withholds each independence that comes from an information equivalence, so the edge
stays. Algorithm 2 keeps the simplest of the equivalent edges, and the test then reports the others
as separated by it. The skeleton is sought once; orienting and selecting then alternate until no
equivalence is open.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from itertools import groupby
from operator import or_

import numpy as np
from numpy.typing import NDArray

from docause.discovery.constraint_based.skeleton import Skeleton
from docause.discovery.deterministic.equivalences import Swap, adjacencies
from docause.discovery.deterministic.rivals import STRONG, WITHHELD, Relay, Rivals
from docause.discovery.relations import Dependency, closure
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, node_set, reach
from docause.stats.deterministic.complexity import code_lengths
from docause.stats.deterministic.function import OPERATION
from docause.stats.independence.chi_squared import Questions
from docause.stats.protocols import Findings, IndependenceTest
from docause.tables.table import Table

Learner = Callable[[IndependenceTest], Discovery]
Met = dict[int, list[list[NodeSet]]]
"""For each target, its groups of equivalent sets."""

_MOST_ROUNDS = 8
_SEPARATED = math.log(0.5), True


class _Extended(Relay):
    """Algorithm 1, for the questions about variables that are `involved` in functions."""

    def __init__(
        self,
        inner: IndependenceTest,
        dependencies: Sequence[Dependency],
        joined: Sequence[NodeSet],
        originals: Mapping[int, int],
    ) -> None:
        self.involved = reduce(or_, (1 << node | inputs for node, inputs in dependencies), 0)
        self.rivals = Rivals(inner, self.involved)
        super().__init__(self.rivals)
        self.joined, self.originals = joined, originals
        self._closure = cache(partial(closure, dependencies=dependencies))
        self._dependencies = [(node, list(members(inputs))) for node, inputs in dependencies]
        self.skeletons: dict[object, Skeleton] = {}
        self.met: Met = {}
        self.losers: dict[NodeSet, NodeSet] = {}
        """For each pair whose edge lost, the winning set, which separates it."""
        size = len(self.names)
        self._involved, self._duplicates = np.zeros((2, size), np.bool_)
        self._involved[list(members(self.involved))] = self._duplicates[list(originals)] = True
        self._joined, self._apart = np.zeros((2, size, size), np.bool_)
        """The pairs that a function joins, and those that a real test separated."""
        for node, others in enumerate(joined):
            self._joined[node, list(members(others))] = True
        self._ruled = self._joined.copy()
        """With the pairs that lost."""
        self._answers: dict[tuple[int, ...], tuple[float, bool]] = {}

    def findings(self, questions: Questions) -> Findings:
        """Most questions are answered in bulk; only possible equivalences are looked at singly."""
        a, b, involved = questions[:, 0], questions[:, 1], self._involved[questions]
        duplicates = self._duplicates[questions] & (questions.shape[1] > 2)
        ruled = self._ruled[a, b] | duplicates[:, :2].any(axis=1)
        withheld = duplicates.any(axis=1) & ~ruled
        log_p, independent = np.full(len(a), np.nan), np.zeros(len(a), np.bool_)
        if (asked := ~withheld & ~(ruled & (questions.shape[1] > 2))).any():
            log_p[asked], independent[asked] = self.inner.findings(questions[asked])
        watched = involved[:, :2].any(axis=1) & involved[:, 2:].any(axis=1) & asked & ~ruled
        plain = independent & ~watched & ~ruled
        self._apart[a[plain], b[plain]] = self._apart[b[plain], a[plain]] = True
        watched[watched] = (independent | np.isnan(log_p))[watched] | self._fixed(
            questions[watched]
        )
        singly = [(x, y, node_set(given)) for x, y, *given in questions[watched].tolist()]
        known = zip(log_p[watched].tolist(), independent[watched].tolist(), strict=True)
        self._answers.update(zip((_key(*question) for question in singly), known, strict=True))
        self._ask(key for question in singly for key in self._swapped(*question))
        if questions.shape[1] > 2:  # nothing can come of the rest, which are withheld
            ruled &= ~self._joined[a, b] & involved[:, 2:].any(axis=1)
        for place in np.flatnonzero(watched | ruled).tolist():
            x, y, *given = questions[place].tolist()
            log_p[place], independent[place] = self._verdict(x, y, node_set(given))
        return Findings(log_p, independent)

    def separations(self) -> Iterator[list[int]]:
        """Each pair whose edge lost, followed by the winning set."""
        return ([*members(pair), *members(winner)] for pair, winner in self.losers.items())

    def _fixed(self, questions: Questions) -> NDArray[np.bool_]:
        """For each question, whether the variables given determine one of the two."""
        rows = np.arange(len(questions))[:, None]
        known, before = np.zeros((len(questions), len(self.names)), np.bool_), -1
        known[rows, questions[:, 2:]] = True
        while before < (before := int(known.sum())):
            for node, inputs in self._dependencies:
                known[:, node] |= known[:, inputs].all(axis=1)
        return np.asarray(known[rows, questions[:, :2]].any(axis=1))

    def drop(self, loser: int, target: int, winner: NodeSet) -> None:
        """From now on the winning set, and no other, separates the pair."""
        self.losers[1 << loser | 1 << target] = winner
        self._ruled[loser, target] = self._ruled[target, loser] = True

    def _swapped(self, a: int, b: int, given: NodeSet) -> Iterator[tuple[int, ...]]:
        """The questions that `_swaps` will probably ask, so that they can go in one batch."""
        for one, target in ((a, b), (b, a)):
            for other in members(given & self.involved if self.involved >> one & 1 else 0):
                rest = given ^ 1 << other
                if not self._is_trivial(1 << other | 1 << target, rest | 1 << one):
                    yield _key(other, target, rest | 1 << one)
                yield _key(one, target, rest)

    def _ask(self, keys: Iterable[tuple[int, ...]]) -> None:
        unknown = sorted({key for key in keys if key not in self._answers}, key=len)
        for new in (list(own) for _, own in groupby(unknown, len)):
            found = self.inner.findings(np.array(new, np.intp))
            self._answers.update(
                zip(new, zip(*(own.tolist() for own in found), strict=True), strict=True)
            )

    def _answer(self, a: int, b: int, given: NodeSet) -> tuple[float, bool]:
        """No test is run on a variable that those given determine: it would go by rounding."""
        if self._is_trivial(1 << a | 1 << b, given):
            return _SEPARATED
        if (key := _key(a, b, given)) not in self._answers:
            self._ask([key])
        return self._answers[key]

    def _is_trivial(self, ends: NodeSet, given: NodeSet) -> bool:
        inputs = given & self.involved
        return bool(inputs and (self._closure(inputs) | given) & ends)

    def _verdict(self, a: int, b: int, given: NodeSet) -> tuple[float, bool]:
        if self.joined[a] >> b & 1:
            return -700.0, False
        pair = 1 << a | 1 << b
        twins = node_set(self.originals[end] for end in (a, b) if end in self.originals)
        if given and (winner := twins or self.losers.get(pair, 0)):
            beaten = twins & given if twins else not winner & ~given
            return _SEPARATED if beaten else WITHHELD
        if any(node in self.originals for node in members(given)):
            return WITHHELD
        trivial, answer = self._is_trivial(pair, given), self._answer(a, b, given)
        if trivial and self._apart[a, b]:  # it would only outvote the sets that show a collider
            return WITHHELD
        if not given or not (answer[1] or math.isnan(answer[0])):
            return answer
        if self._is_explained(a, b, given) or self._is_explained(b, a, given):  # step 1
            return WITHHELD
        both = [self._swaps(a, b, given), self._swaps(b, a, given)]  # steps 2 to 4
        if answer[1] and not trivial and not any(both):
            self._apart[a, b] = self._apart[b, a] = True
        return WITHHELD if any(both) else answer  # step 5

    def _is_explained(self, one: int, target: int, given: NodeSet) -> bool:
        return any(
            any(own >> one & 1 for own in group) and any(not own & ~given for own in group)
            for group in self.met.get(target, ())
        )

    def _swaps(self, one: int, target: int, given: NodeSet) -> bool:
        """Whether `one`, padded to the size of `given`, separates that from the target in turn."""
        if not self.involved >> one & 1 or not given & self.involved:
            return False
        certain = self._is_trivial(1 << one, given)
        for padding in self._paddings(one, target, given):
            swapped = padding | 1 << one
            bar = math.log(self.level) if certain or self._is_trivial(given, swapped) else STRONG
            answers = (self._answer(other, target, swapped) for other in members(given & ~swapped))
            if all(apart or math.isnan(log_p) for log_p, apart in answers) and (
                self._answer(one, target, padding)[0] < bar
            ):
                self._record(target, swapped & self.involved, given & self.involved)
                return True
        return False

    def _paddings(self, one: int, target: int, given: NodeSet) -> Iterator[NodeSet]:
        yield from (given ^ 1 << other for other in members(given & self.involved))
        if given.bit_count() == 2 and not given & ~self.involved:
            for other in members(self.involved & ~given & ~(1 << one | 1 << target)):
                if self._is_trivial(given, 1 << one | 1 << other):
                    yield 1 << other

    def _record(self, target: int, one: NodeSet, other: NodeSet) -> None:
        groups = self.met.setdefault(target, [])
        group = next((own for own in groups if one in own or other in own), None)
        if group is None:
            groups.append(group := [])
        group[:] = sorted({*group, one, other})


def learn_extended(
    learn: Learner,
    test: IndependenceTest,
    table: Table,
    dependencies: Sequence[Dependency],
    joined: Sequence[NodeSet],
    originals: Mapping[int, int],
) -> tuple[Discovery, list[Swap]]:
    """What `learn` finds, by Algorithms 1 and 2 if it meets an equivalence, and those it met.

    `joined` holds the edges of the functions that are drawn, and `originals` each duplicate's.
    """
    extended = _Extended(test, dependencies, joined, originals)
    found = learn(extended if extended.involved else extended.rivals)
    for done in range(_MOST_ROUNDS):
        if not _select(extended, found.graph, table, last=done >= _MOST_ROUNDS // 2):
            break
        found = learn(extended)
    met = [(target, 1 << own, 1 << other) for target, own, other in extended.rivals.met]
    for target, groups in extended.met.items():
        met += [(target, own, other) for group in groups for own in group for other in group]
    adjacent = adjacencies(found.graph) if met else []
    return found, [
        (t, own, to) for t, own, to in met if to & ~adjacent[t] and not own & ~adjacent[t]
    ]


def _select(test: _Extended, graph: Graph, table: Table, *, last: bool) -> bool:
    """Algorithm 2, clearest lead first. Ties wait for the arrows that those decisions bring."""
    adjacent = adjacencies(graph) if test.met else []
    contests = []
    for target, groups in sorted(test.met.items()):
        for group in groups:
            if len(sets := [own for own in group if not own & ~adjacent[target]]) > 1:
                bits = dict(zip(sets, _complexities(graph, table, target, sets), strict=True))
                best, second = sorted(bits.values())[:2]
                contests.append((second - best, target, bits))
    clear = [contest for contest in contests if contest[0] >= OPERATION]
    before = len(test.losers)
    for _, target, bits in sorted(clear if clear and not last else contests, key=lambda c: -c[0]):
        left = {own: length for own, length in bits.items() if not own & ~adjacent[target]}
        tied = [own for own in left if left[own] < min(left.values()) + OPERATION]
        winner = min(tied, key=lambda own: (_depth(graph, own), own), default=0)
        for loser in members(reduce(or_, left, 0) & ~winner):
            if not test.joined[target] >> loser & 1:
                test.drop(loser, target, winner)
                adjacent[target] &= ~(1 << loser)
                adjacent[loser] &= ~(1 << target)
    if len(test.losers) == before and clear and not last:
        return _select(test, graph, table, last=True)
    return len(test.losers) > before


def _complexities(graph: Graph, table: Table, target: int, sets: Sequence[NodeSet]) -> list[float]:
    links, contested = graph.links, reduce(or_, sets)

    def lengths(child: int, choices: Sequence[NodeSet]) -> list[float]:
        return code_lengths(table, graph.nodes[child], [graph.names(own) for own in choices])

    def saving(child: int) -> float:
        others = links.parents[child] & ~contested & ~(1 << target)
        having, lacking = lengths(child, [others | 1 << target, 0])
        return having - lacking

    if not contested & ~links.children[target]:  # step 1(b)
        return [sum(map(saving, members(own))) for own in sets]
    if not contested & ~links.parents[target]:  # step 1(a)
        return lengths(target, [own | links.parents[target] & ~contested for own in sets])
    return lengths(target, sets)  # step 2


def _depth(graph: Graph, nodes: NodeSet) -> int:
    """A set that causes another has fewer ancestors."""
    return reach(nodes, graph.links.parents).bit_count()


def _key(a: int, b: int, given: NodeSet) -> tuple[int, ...]:
    return min(a, b), max(a, b), *members(given)
