"""What an experiment can find out, as noisy yes-or-no questions about single pairs.

Setting a variable asks of each measured one whether it is a child. Any experiment that measures a
uncertain edge's family also asks whether that edge is there, and asks it louder if it makes the
family's rare combinations common. Each answer bears on the other pairs that it decides among the
DAGs: that is how it forces further arrows, or breaks a wrong collider.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from docause.design.bayesian.posterior_dags import (
    ABSENT,
    BACKWARD,
    FORWARD,
    OPEN,
    Pair,
    PosteriorDags,
    UncertainPairs,
)
from docause.design.bayesian.preposterior import Preposterior
from docause.design.costs import Costs
from docause.graphs.nodesets import NodeSet, components, members, node_set

_SHRINKAGE = 0.5
"""An uncertain edge is partly fitted noise, so new rows bear out this share of its strength."""
_STEP = 0.5
"""Whether an arrow decides an answer may hang on other edges too. Its direction is this share."""
_MOST_PRESENCE_TESTS = 300
_BATCH = 256


@dataclass(frozen=True, eq=False)
class EdgeTest:
    """One question, what it takes to ask it, and what its answer would decide."""

    cause: int
    effect: int
    needs: NodeSet
    """The variables that must be set or measured."""
    answers: NDArray[np.bool_]
    """In each DAG."""
    bears_on: NDArray[np.intp]
    """Places among the uncertain pairs that matter."""
    ends: NDArray[np.float64]
    """For the answers no and yes, the share of each that a sure one would remove."""
    distances: Mapping[int | None, float]
    """By target, as in `Preposterior.distances`. None stands for every target that isn't listed."""

    def distance(self, target: int) -> float:
        """What each row of an experiment on `target` adds to the answer's certainty."""
        return self.distances.get(target, self.distances.get(None, 0.0))


class EdgeTestFinder:
    """Finds the tests that bear on the uncertain pairs that matter."""

    def __init__(
        self,
        posterior: PosteriorDags,
        edges: UncertainPairs,
        relevant: UncertainPairs,
        preposterior: Preposterior,
        costs: Costs,
        *,
        together: bool = False,
    ) -> None:
        """Experiments that are run `together` count only on the pairs that they examine, and on
        the arrows that these force in the best class. Other links among the sampled DAGs are too
        loose to skip a target for, when no later step can make up for it."""
        self._together = together
        self._posterior, self._edges, self._relevant = posterior, edges, relevant
        self._preposterior, self._costs = preposterior, costs
        self._region = _regions(edges, len(posterior.dag))

    def directions(self, tried: Container[Pair]) -> Iterator[EdgeTest]:
        """Whether each possible child of a target is one, with and without its other parents.

        `tried` holds each target with the variables that were measured when it was set. Leaving
        out the parents can hide an arrow, so a second try measures them.
        """
        costs = self._costs
        asked = [
            (cause, effect, states == state)
            for (a, b), states in zip(self._edges.pairs, self._edges.states, strict=True)
            for cause, effect, state in ((a, b, FORWARD), (b, a, BACKWARD))
            if costs.settable >> cause & costs.measurable >> effect & 1
        ]
        for (cause, effect, answers), bears_on, ends in self._bearing(asked):
            given = self._other_parents(cause, effect)
            choices = {given: self._preposterior.distances(cause, effect, given, [cause])[0]}
            if costs.of(0, given) and (cause, effect) not in tried:
                bare = self._preposterior.distances(cause, effect, 0, [cause])[0]
                choices[0] = min(bare, choices[given]) / 2
            for others, distance in choices.items():
                needs = others | 1 << cause | 1 << effect
                yield EdgeTest(cause, effect, needs, answers, bears_on, ends, {cause: distance})

    def presences(self) -> Iterator[EdgeTest]:
        """Whether each uncertain edge is there, as experiments on other variables would show."""
        edges, asked = self._edges, []
        shares = edges.shares
        for place in np.argsort(abs(shares[:, ABSENT] - 0.5), kind="stable").tolist():
            a, b = edges.pairs[place]
            is_examined = self._together and self._costs.examines(a, b)
            if self._costs.measurable >> a & self._costs.measurable >> b & 1 and not is_examined:
                arrow = (a, b) if shares[place, FORWARD] >= shares[place, BACKWARD] else (b, a)
                asked.append((*arrow, edges.states[place] != ABSENT))
        bearing = zip(range(_MOST_PRESENCE_TESTS), self._bearing(asked), strict=False)
        for _, ((cause, effect, answers), bears_on, ends) in bearing:
            given = self._other_parents(cause, effect)
            pair = 1 << cause | 1 << effect
            near = self._preposterior.upstream(given | 1 << cause) & self._costs.settable & ~pair
            targets = [None, *members(near)]
            found = (
                self._preposterior.distances(cause, effect, given, targets) * _SHRINKAGE
            ).tolist()
            distances = {**dict(zip(targets, found, strict=True)), cause: 0.0, effect: 0.0}
            yield EdgeTest(cause, effect, given | pair, answers, bears_on, ends, distances)

    def _other_parents(self, cause: int, effect: int) -> NodeSet:
        """The effect's usual other parents where the arrow is there, as far as they can be seen."""
        families = Counter(dag[effect] for dag in self._posterior.dags if dag[effect] >> cause & 1)
        return families.most_common(1)[0][0] & ~(1 << cause) & self._costs.measurable

    def _bearing(
        self, asked: list[tuple[int, int, NDArray[np.bool_]]]
    ) -> Iterator[tuple[tuple[int, int, NDArray[np.bool_]], NDArray[np.intp], NDArray[np.float64]]]:
        """Each question that bears on any pairs, with them and the share of loss that it ends."""
        asked = [one for one in asked if one[2].any() and not one[2].all()]
        regions = self._region[[a for a, _ in self._relevant.pairs]]
        for start in range(0, len(asked), _BATCH):
            batch = asked[start : start + _BATCH]
            ended = self._ended(np.array([one[2] for one in batch]))
            for one, own in zip(batch, ended, strict=True):
                if self._together:
                    own *= self._edges.is_free
                    own[:, bisect_left(self._edges.pairs, (min(one[:2]), max(one[:2])))] = 1
                places = np.flatnonzero(own.any(axis=0) & (regions == self._region[one[0]]))
                if len(places):
                    yield one, places, own[:, places]

    def _ended(self, answers: NDArray[np.bool_]) -> NDArray[np.float64]:
        """As `UncertainPairs.ended`, but orienting an edge counts even if it settles nothing."""
        edges, relevant = self._edges, self._relevant
        ended = relevant.ended(answers)
        if relevant is not edges:
            opened = {edges.pairs[k]: k for k in np.flatnonzero(edges.drawn == OPEN).tolist()}
            places = np.flatnonzero(relevant.drawn == OPEN).tolist()
            if places := [place for place in places if relevant.pairs[place] in opened]:
                beneath = edges.part([opened[relevant.pairs[place]] for place in places])
                ended[..., places] = np.maximum(ended[..., places], _STEP * beneath.ended(answers))
        return ended


def _regions(edges: UncertainPairs, size: int) -> NDArray[np.intp]:
    """For each variable, its group. Groups that no uncertain pair joins are independent."""
    joined, numbers = [0] * size, np.full(size, -1)
    for a, b in edges.pairs:
        joined[a] |= 1 << b
        joined[b] |= 1 << a
    uncertain = node_set(node for node, others in enumerate(joined) if others)
    for number, group in enumerate(components(uncertain, joined)):
        numbers[list(members(group))] = number
    return numbers
