"""A sample from the posterior over DAGs, and the pairs on which its DAGs disagree."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_, or_

import numpy as np
from numpy.typing import NDArray

from docause.discovery.confidence.posterior import drawn_dags
from docause.discovery.confidence.support import Support
from docause.discovery.knowledge.order import joined
from docause.discovery.missing_values.missingness import experiments_shown
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import draw, essential
from docause.graphs.nodesets import NodeSet, Relation, first, members, node_set, reach, reverse
from docause.graphs.pdag import Pdag
from docause.identification.estimand import Estimand
from docause.tables.table import Table

Pair = tuple[int, int]

ABSENT, FORWARD, BACKWARD, OPEN = range(4)
"""How a pair (a, b) stands: no edge, a -> b, b -> a, or drawn without saying which."""

_MOST_CLASSES = 64
_DRAWS = 12_000
"""Variables times DAGs, as far as the limits on DAGs allow."""
_FEWEST_DAGS, _MOST_DAGS = 80, 400
_OWN_SHARE = 5
"""One DAG in this many is of the best class, so that each edge that it leaves open varies."""


@dataclass(frozen=True, eq=False)
class UncertainPairs:
    """Pairs, and how each stands in every DAG and in the reported graph."""

    pairs: list[Pair]
    states: NDArray[np.int8]  # [pair, DAG]
    drawn: NDArray[np.int8]  # [pair]
    is_free: NDArray[np.bool_]
    """Whether a pair is open in the best class too, and not only for want of confidence."""
    own: int
    """The first so many DAGs are of the best class."""

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """By pair and state, the share of the DAGs."""
        return np.stack([(self.states == state).mean(axis=1) for state in range(OPEN)], axis=1)

    @cached_property
    def wrong(self) -> NDArray[np.float64]:
        """For each pair, the share of the DAGs in which the reported graph would change."""
        return np.asarray((self.states != self.drawn[:, None]).mean(axis=1))

    def ended(self, answers: NDArray[np.bool_]) -> NDArray[np.float64]:
        """By question, answer (no, yes) and pair, the share of the pair's loss that should go.

        `answers` is by question and DAG. A pair is then drawn as most of the DAGs that are left
        have it. An edge that the best class leaves open is drawn only if the class has no other
        way, or none of them has the edge. A gain within two standard errors is taken for chance.
        """
        marks = np.array([state == self.states.T for state in range(OPEN)], np.float32)
        samples, shape = answers.shape[1], (len(answers), 2, len(self.pairs))
        agreeing = np.stack([~answers, answers], axis=1).reshape(-1, samples).astype(np.float32)
        votes = agreeing @ marks
        right = votes.max(axis=0).astype(float)
        ways = np.count_nonzero(agreeing[:, : self.own] @ marks[:, : self.own], axis=0)
        left = agreeing.sum(axis=1, keepdims=True)
        decided = (right * ((ways == 1) | (votes[ABSENT] == left)) / left).reshape(shape)
        likeliest = self.shares.max(axis=1)
        fall = right.reshape(shape).sum(axis=1) / samples - likeliest
        is_real = fall > 2 * np.sqrt(likeliest * (1 - likeliest) / samples)
        mended = is_real * fall / np.where(self.drawn == OPEN, 1 - likeliest, self.wrong)
        return np.asarray(np.where(self.is_free, decided, mended[:, None]))

    def part(
        self, places: list[int], samples: NDArray[np.bool_] | slice = slice(None)
    ) -> "UncertainPairs":
        """These pairs, in these DAGs."""
        pairs = [self.pairs[place] for place in places]
        states = self.states[places][:, samples]
        return UncertainPairs(pairs, states, self.drawn[places], self.is_free[places], self.own)


class PosteriorDags:
    """Equally likely DAGs: first some of the best class, and then draws from the posterior."""

    def __init__(self, found: Discovery, table: Table, seed: int) -> None:
        graph, generator, nothing = found.graph, random.Random(seed), [0] * len(found.graph.nodes)
        support = found.support or Support(graph, 1.0, {}, nothing, nothing, found.plausible)
        self.reported, best = graph.to_pdag(), support.best.to_pdag()
        self.dag = dag = best.extension() or nothing
        shown = _shown(self.reported, dag, table)
        for pair in (pair for pair, edge in support.edges.items() if edge.basis == "noise"):
            for name in pair:  # the draws hold it with its chance
                shown[graph.index[name]] &= ~graph.node_set(pair)
        self._shown = joined(shown, support.certain)
        self._best, unsure = essential(dag, (), self._shown), graph.links.unsure
        plausible = support.plausible or [dag]
        support = replace(
            support,
            best=Graph.from_pdag(graph.nodes, best),
            certain=self._shown,
            plausible=plausible[:: -(-len(plausible) // _MOST_CLASSES)],
        )
        count = min(max(_DRAWS // len(dag), _FEWEST_DAGS), _MOST_DAGS)
        own = [draw(self._best, generator) for _ in range(count // _OWN_SHARE)]
        others = [list(one) for one in drawn_dags(support, count - len(own), seed)]
        own += _rare_members(self._best, own, generator)
        self._own = len(own)
        self.dags = [_with_some(one, unsure, generator) for one in own + others]

    def edges(self) -> UncertainPairs:
        """The pairs on which the DAGs differ."""
        return _uncertain_pairs(self.dags, self.reported, self._best, self._own)

    def answer(self, goals: Sequence[Estimand], *, identified: bool) -> UncertainPairs:
        """The edges on which the DAGs differ, among those that decide a question's answer.

        If the reported class identifies it, DAGs of one class are taken to give one answer.
        """
        dags = self.dags
        if identified:
            dags = [essential(dag, (), self._shown).extension() or dag for dag in dags]
        deciding = [_deciding(dag, goals) for dag in dags]
        own = deciding[: self._own]
        reported = Pdag.directed(own[0])
        for other in own:
            for node, (one, another) in enumerate(zip(own[0], other, strict=True)):
                reported.neighbours[node] |= one ^ another
        uncertain = _uncertain_pairs(deciding, reported, reported, self._own)
        is_a_class = self.reported.neighbours == self._best.neighbours
        if identified or not is_a_class or OPEN in uncertain.drawn:
            return uncertain
        # The answer hangs on open edges in another way, as through what it is conditioned on.
        edges, named = self.edges(), node_set(n for g in goals for n in members(g.variables))
        near = reach(reach(named, self.dag), self.reported.neighbours)
        opened = np.flatnonzero(edges.drawn == OPEN).tolist()
        return edges.part([place for place in opened if near >> edges.pairs[place][0] & 1])


def _shown(reported: Pdag, dag: Relation, table: Table) -> list[NodeSet]:
    """For each node, those whose edge with it has a direction that more than observation gave."""
    cuts, partial = experiments_shown(table, incomplete=True)
    observed = essential(dag)
    shown = [own & ~seen for own, seen in zip(reported.parents, observed.parents, strict=True)]
    for node, (back, other) in enumerate(zip(reverse(shown), partial, strict=True)):
        shown[node] |= back | other
        for cut in cuts:
            shown[node] |= ~cut if cut >> node & 1 else cut
    return [own & ~loose for own, loose in zip(shown, reported.neighbours, strict=True)]


def _rare_members(
    pdag: Pdag, drawn: Sequence[Relation], generator: random.Random
) -> list[list[NodeSet]]:
    """Further members of a class, until each open edge has been seen pointing both ways."""
    seen = [reduce(or_, families) for families in zip(*drawn, strict=True)]
    rare: list[list[NodeSet]] = []
    for effect, others in enumerate(pdag.neighbours):
        while (unseen := others & ~seen[effect]) and len(rare) < _MOST_DAGS:
            turned = pdag.copy()
            turned.orient(first(unseen), effect)
            turned.apply_meek_rules(1 << first(unseen) | 1 << effect)
            rare.append(draw(turned, generator))
            seen = list(map(or_, seen, rare[-1]))
    return rare


def _with_some(dag: list[NodeSet], unsure: Relation, generator: random.Random) -> list[NodeSet]:
    """The DAG with an edge on each `??` pair as often as not."""
    for a, others in enumerate(unsure):
        for b in members(others >> a << a):
            if not (dag[a] >> b | dag[b] >> a) & 1 and generator.random() < 0.5:
                cause, effect = generator.sample((a, b), 2)
                if reach(dag[cause], dag) >> effect & 1:
                    cause, effect = effect, cause
                dag[effect] |= 1 << cause
    return dag


def _deciding(dag: Relation, goals: Sequence[Estimand]) -> list[NodeSet]:
    """The arrows that start a causal path of the question, and those from its confounders."""
    kept = [0] * len(dag)
    for goal in goals:
        above = reach(goal.seen & ~goal.causes, dag, ~goal.causes)
        effective = 0
        for node in members(above):
            kept[node] |= dag[node] & goal.causes
            effective |= dag[node] & goal.causes
        for cause in members(effective):
            kept[cause] |= dag[cause] & above
    return kept


def _uncertain_pairs(
    dags: Sequence[Relation], reported: Pdag, best: Pdag, own: int
) -> UncertainPairs:
    arrows: dict[Pair, list[int]] = {}
    for child, families in enumerate(zip(*dags, strict=True)):
        common = reduce(and_, families)
        for sample, family in enumerate(families):
            for parent in members(family & ~common) if family != common else ():
                arrows.setdefault((parent, child), []).append(sample)
    pairs = sorted({(min(arrow), max(arrow)) for arrow in arrows})
    states = np.zeros((len(pairs), len(dags)), np.int8)
    for row, (a, b) in zip(states, pairs, strict=True):
        row[arrows.get((a, b), [])], row[arrows.get((b, a), [])] = FORWARD, BACKWARD
    drawn = np.array([_as_drawn(reported, *pair) for pair in pairs], np.int8)
    is_free = np.array([_as_drawn(best, *pair) == OPEN for pair in pairs], bool)
    return UncertainPairs(pairs, states, drawn, is_free & (drawn == OPEN), own)


def _as_drawn(graph: Pdag, a: int, b: int) -> int:
    if (graph.neighbours[a] >> b | graph.neighbours[b] >> a) & 1:
        return OPEN
    if graph.parents[b] >> a & 1:
        return FORWARD
    if graph.parents[a] >> b & 1:
        return BACKWARD
    return OPEN if graph.adjacent[a] >> b & 1 else ABSENT
