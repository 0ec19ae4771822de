"""The extended PC of Lemeire et al. (2007), as a test that any learner with a test can be given.

Algorithm 1 withholds each independence that comes from an information equivalence, so the edge
stays. Algorithm 2 keeps the simplest of the equivalent edges, and the test then reports the others
as separated by it. The skeleton is sought once; orienting and selecting then alternate until no
equivalence is open.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.discovery.constraint_based.skeleton import Skeleton
from docause.discovery.deterministic.equivalences import Swap, adjacencies
from docause.discovery.deterministic.rivals import STRONG, WITHHELD, Relay, Rivals
from docause.discovery.relations import Dependency, closure
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach
from docause.stats.deterministic.complexity import code_lengths
from docause.stats.deterministic.function import OPERATION, Mask
from docause.stats.independence.chi_squared import Questions
from docause.stats.independence.shortcuts import in_standard_form
from docause.stats.protocols import Findings, IndependenceTest
from docause.tables.table import Table

Learner = Callable[[IndependenceTest], Discovery]
Met = dict[int, list[list[NodeSet]]]
"""For each target, its groups of equivalent sets."""

_MOST_ROUNDS = 8
_SEPARATED = math.log(0.5), True
_JOINED = -700.0, False


class _Remembering(Relay):
    """Asks only once about the `watched` variables. Swaps and later rounds repeat much."""

    def __init__(self, inner: IndependenceTest, watched: Mask) -> None:
        super().__init__(inner)
        self._watched, self._places = watched, dict[bytes, int]()
        self._log_p, self._independent = np.zeros(0), np.zeros(0, np.bool_)

    def findings(self, questions: Questions) -> Findings:
        """Many tests at once."""
        if questions.shape[1] == 2:
            return self.inner.findings(questions)
        log_p, independent = np.empty(len(questions)), np.empty(len(questions), np.bool_)
        if not (kept := self._watched[questions].any(axis=1)).all():
            log_p[~kept], independent[~kept] = self.inner.findings(questions[~kept])
        asked, known = np.ascontiguousarray(in_standard_form(questions[kept])), self._places
        keys = asked.view(f"V{asked.itemsize * asked.shape[1]}").ravel().tolist()
        places = np.array([known.setdefault(key, len(known)) for key in keys], np.intp)
        if count := len(known) - len(self._log_p):
            fresh, new = np.empty((count, asked.shape[1]), asked.dtype), places >= len(self._log_p)
            fresh[places[new] - len(self._log_p)] = asked[new]
            found = self.inner.findings(fresh)
            self._log_p = np.append(self._log_p, found.log_p)
            self._independent = np.append(self._independent, found.independent)
        log_p[kept], independent[kept] = self._log_p[places], self._independent[places]
        return Findings(log_p, independent)


class _Extended(Relay):
    """Algorithm 1, for the questions about variables that are `involved` in functions."""

    def __init__(
        self,
        inner: IndependenceTest,
        dependencies: Sequence[Dependency],
        joined: Sequence[NodeSet],
        originals: Mapping[int, int],
    ) -> None:
        size = len(inner.names)
        self.involved = reduce(or_, (1 << node | inputs for node, inputs in dependencies), 0)
        self._involved = np.zeros(size, np.bool_)
        self._involved[list(members(self.involved))] = True
        once = _Remembering(inner, self._involved) if self.involved else inner
        self.rivals = Rivals(once, self.involved)
        super().__init__(self.rivals)
        self.joined = joined
        self.skeletons: dict[object, Skeleton] = {}
        self.met: Met = {}
        self._closure = cache(partial(closure, dependencies=dependencies))
        self._bits = np.array([1 << n for n in range(size)], np.int64 if size < 64 else object)
        self._originals = np.zeros_like(self._bits)
        """For a duplicate, the set of its original."""
        self._originals[list(originals)] = self._bits[list(originals.values())]
        self._duplicates = self._originals != 0
        self._winners = np.zeros((size, size), self._bits.dtype)
        """For each pair whose edge lost, the winning set, which separates it."""
        self._joined, self._apart, self._grouped = np.zeros((3, size, size), np.bool_)
        """The pairs that a function joins, those that a real test separated, and [target, node]:
        whether the node is in any of the target's groups."""
        for node, others in enumerate(joined):
            self._joined[node, list(members(others))] = True

    def findings(self, questions: Questions) -> Findings:
        """Many tests at once."""
        (a, b), given = questions.T[:2], questions[:, 2:]
        if not given.shape[1]:
            log_p, independent = self.inner.findings(questions)
            joined = self._joined[a, b]
            log_p[joined], independent[joined] = _JOINED
            self._note_apart(questions[independent])
            return Findings(log_p, independent)
        log_p, independent = np.full(len(a), np.nan), np.zeros(len(a), np.bool_)
        winners, twins = self._winners[a, b], self._originals[a] | self._originals[b]
        ruled = self._joined[a, b] | (winners != 0) | (twins != 0)
        if ruled.any():
            sets, winners, twins = self._sets(given[ruled]), winners[ruled], twins[ruled]
            beaten = np.where(twins != 0, twins & sets != 0, winners & ~sets == 0)
            independent[ruled] = beaten & ~self._joined[a[ruled], b[ruled]]
            log_p[independent] = _SEPARATED[0]
        if (asked := ~ruled & ~self._duplicates[given].any(axis=1)).any():
            log_p[asked], independent[asked] = self._verdicts(questions[asked])
        return Findings(log_p, independent)

    def separations(self) -> Iterator[list[int]]:
        """Each pair whose edge lost, followed by the winning set."""
        lost = np.argwhere(np.triu(self._winners != 0)).tolist()
        return ([a, b, *members(self._winners.item(a, b))] for a, b in lost)

    def drop(self, loser: int, target: int, winner: NodeSet) -> None:
        """From now on the winning set, and no other, separates the pair."""
        self._winners[loser, target] = self._winners[target, loser] = winner

    def _verdicts(self, questions: Questions) -> Findings:
        """The answers, without the independences that come from an equivalence."""
        (log_p, independent), trivial = self._answers(questions)
        self._note_apart(questions[independent & ~(watched := self._is_watched(questions))])
        # A trivial separation of a pair that is apart would only outvote sets that show a collider.
        withheld = trivial & self._apart[questions[:, 0], questions[:, 1]]
        places = np.flatnonzero(watched & ~withheld & (independent | np.isnan(log_p)))
        turned = questions[places]
        turned[:, :2] = turned[:, 1::-1].copy()
        both, places = np.concatenate([questions[places], turned]), np.tile(places, 2)
        withheld[places[self._are_explained(both)]] = True  # step 1
        able = ~withheld[places] & self._involved[both[:, 0]]
        if able.any():
            withheld[places[able][self._swap(both[able])]] = True  # steps 2 to 4
            left = ~withheld[places]
            withheld[places[left][self._are_explained(both[left])]] = True
        log_p[withheld], independent[withheld] = WITHHELD  # step 5
        self._note_apart(questions[independent & ~trivial])
        return Findings(log_p, independent)

    def _answers(self, questions: Questions) -> tuple[Findings, Mask]:
        """And which are trivial. No test is run on a variable that those given determine: it would
        go by rounding."""
        trivial = self._are_fixed(questions[:, :2], questions[:, 2:])
        log_p, independent = np.full(len(trivial), _SEPARATED[0]), trivial.copy()
        if not trivial.all():
            log_p[~trivial], independent[~trivial] = self.inner.findings(questions[~trivial])
        return Findings(log_p, independent), trivial

    def _sets(self, nodes: Questions) -> NDArray[Any]:
        return np.asarray(self._bits[nodes].sum(axis=1))

    def _note_apart(self, questions: Questions) -> None:
        a, b = questions.T[:2]
        self._apart[a, b] = self._apart[b, a] = True

    def _is_watched(self, questions: Questions) -> Mask:
        involved = self._involved[questions]
        return np.asarray(involved[:, :2].any(axis=1) & involved[:, 2:].any(axis=1))

    def _are_fixed(self, nodes: Questions, given: Questions) -> Mask:
        """For each row, whether the variables given hold or determine any of its nodes."""
        sets = self._sets(given)
        inputs, places = np.unique(sets & self.involved, return_inverse=True)
        fixed = np.array(list(map(self._closure, inputs.tolist())), self._bits.dtype)[places]
        return np.asarray((fixed | sets) & self._sets(nodes) != 0)

    def _are_explained(self, questions: Questions) -> Mask:
        """Whether a set that is given is known to be equivalent to one with the first variable."""
        found = self._grouped[questions[:, 1], questions[:, 0]]
        own = questions[found]
        sets = self._sets(own[:, 2:]) & self.involved
        cases = list(zip(*own.T[:2].tolist(), sets.tolist(), strict=True))
        verdicts = {case: self._is_explained(*case) for case in set(cases)}
        found[found] = [verdicts[case] for case in cases]
        return found

    def _is_explained(self, one: int, target: int, given: NodeSet) -> bool:
        return any(
            any(own >> one & 1 for own in group) and any(not own & ~given for own in group)
            for group in self.met[target]
        )

    def _swap(self, questions: Questions) -> NDArray[np.intp]:
        """The rows (one, target, given) in which `one`, padded to the size of `given`, separates
        that from the target in turn, and depends on the target given the padding alone."""
        rows, paddings = self._paddings(questions)
        ends, given = questions[rows, :2], questions[rows, 2:]
        swapped, going = np.hstack([ends[:, :1], paddings]), np.ones(len(rows), np.bool_)
        tried, places = np.nonzero((given[:, :, None] != paddings[:, None]).all(axis=2))
        others = np.column_stack([given[tried, places], ends[tried, 1], swapped[tried]])
        log_p, independent = self._answers(others)[0]
        going[tried[~(independent | np.isnan(log_p))]] = False
        rows, ends, given, swapped = rows[going], ends[going], given[going], swapped[going]
        certain = self._are_fixed(ends[:, :1], given) | self._are_fixed(given, swapped)
        log_p = self._answers(np.hstack([ends, swapped[:, 1:]]))[0].log_p
        holds = np.flatnonzero(log_p < np.where(certain, math.log(self.level), STRONG))
        rows, firsts = np.unique(rows[holds], return_index=True)
        sets = (self._sets(own[holds[firsts]]) & self.involved for own in (swapped, given))
        met = zip(questions[rows, 1].tolist(), *(own.tolist() for own in sets), strict=True)
        for swap in dict.fromkeys(met):
            self._record(*swap)
        return np.asarray(rows)

    def _paddings(self, questions: Questions) -> tuple[Questions, Questions]:
        """Each with its question's row: the given variables but one, or for two of them, another
        variable with which the first end determines either."""
        given = questions[:, 2:]
        rows, places = np.nonzero(involved := self._involved[given])
        size = given.shape[1]
        paddings = given[rows][np.arange(size) != places[:, None]].reshape(len(rows), size - 1)
        if size == 2:
            free = self._involved & involved.all(axis=1, keepdims=True)
            np.put_along_axis(free, questions, False, axis=1)
            more, others = np.nonzero(free)
            able = self._are_fixed(given[more], np.column_stack([questions[more, 0], others]))
            return np.append(rows, more[able]), np.vstack([paddings, others[able, None]])
        return rows, paddings

    def _record(self, target: int, one: NodeSet, other: NodeSet) -> None:
        groups = self.met.setdefault(target, [])
        group = next((own for own in groups if one in own or other in own), None)
        if group is None:
            groups.append(group := [])
        group[:] = sorted({*group, one, other})
        self._grouped[target, list(members(one | other))] = True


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
    dropped = False
    for _, target, bits in sorted(clear if clear and not last else contests, key=lambda c: -c[0]):
        left = {own: length for own, length in bits.items() if not own & ~adjacent[target]}
        tied = [own for own in left if left[own] < min(left.values()) + OPERATION]
        winner = min(tied, key=lambda own: (_depth(graph, own), own), default=0)
        for loser in members(reduce(or_, left, 0) & ~winner):
            if not test.joined[target] >> loser & 1:
                test.drop(loser, target, winner)
                dropped = True
                adjacent[target] &= ~(1 << loser)
                adjacent[loser] &= ~(1 << target)
    if not dropped and clear and not last:
        return _select(test, graph, table, last=True)
    return dropped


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
