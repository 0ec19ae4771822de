"""Abduction, action and prediction (Pearl 2009, section 7.1), for many units at once.

Each unit's unknown variables are enumerated, or drawn and weighted by its facts. A number that is
needed in both worlds keeps its noise. For a category only the two worlds' own distributions are
known, so their worst and best couplings are found by backward induction, which gives bounds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.estimation.counterfactuals.couplings import least_joint_mean, least_mean
from docause.estimation.counterfactuals.mentions import (
    NamedStates,
    limits_of,
    met,
    response,
    value_of,
)
from docause.estimation.numeric_states import state_numbers
from docause.graphs.graph import Graph
from docause.identification.counterfactuals import TwinNetwork
from docause.identification.query import Mention, Term
from docause.models.mechanisms import CategoricalMechanism, Mechanism, NumericMechanism, Values

MAX_BRANCHES = 1 << 16
"""For one unit: the combinations of the categories that are enumerated."""

_ROOM_BESIDE_DRAWS = 16
_HALVINGS = 40
_FARTHEST = 1.5
"""How much further than for a mean a curve is continued for one unit, in standard deviations."""

Mechanisms = Mapping[str, Mechanism]
Fold = Callable[[Floats], Floats]
"""From the values [side, branch] after a split to the least of their means before it."""


@dataclass(frozen=True, eq=False)
class Worlds:
    """What one term needs of a DAG, for units that show the same variables."""

    dag: Graph
    natural: Mapping[str, Sequence[str]]
    """For some variables, the parents that they read in the actual world."""
    states: NamedStates
    term: Term
    shown: frozenset[str]
    room: int
    """How many combinations of unknown categories may be enumerated for each unit."""

    @cached_property
    def twins(self) -> TwinNetwork:
        """Both worlds as one graph."""
        dag = self.dag
        natural = [dag.node_set(self.natural.get(name, ())) for name in dag.nodes]
        return replace(TwinNetwork.of(dag, self.term, dag.node_set(self.shown)), natural=natural)

    @cached_property
    def later(self) -> set[str]:
        """The variables that are needed after the intervention, and may differ there."""
        return set(self.dag.names(self.twins.needed >> self.twins.size))

    @property
    def changed(self) -> list[str]:
        """The causes and all that they affect."""
        return self.dag.names(self.twins.changed)

    @cached_property
    def actual(self) -> set[str]:
        """Those that are needed in the actual world."""
        return set(self.dag.names(self.twins.needed & (1 << self.twins.size) - 1))

    @cached_property
    def responding(self) -> set[str]:
        """Of the later ones, those that their mechanisms give."""
        return self.later & {*self.dag.names(self.twins.responding)}

    @cached_property
    def in_both(self) -> set[str]:
        """Those whose noise links the two worlds."""
        return self.actual & self.responding

    @cached_property
    def modelled(self) -> list[str]:
        """The variables whose mechanisms are needed, parents first."""
        names = (self.dag.nodes[node] for node in self.dag.order)
        return [name for name in names if name in self.responding or self.is_inferred(name)]

    def is_inferred(self, name: str) -> bool:
        """Whether its actual value is unknown, or tells of one that is."""
        return name in self.actual and not self.shown.issuperset([name, *self.dag.parents(name)])

    @cached_property
    def averaged(self) -> str | None:
        """The outcome, if it is a number whose mechanism gives its mean with no draw."""
        name, term = self.term.outcomes[0].variable, self.term
        read = {parent for other in self.modelled for parent in self.dag.parents(other)}
        named = {mention.variable for mention in term.given + term.among}
        known = name in self.in_both or (name in self.shown and name not in self.later)
        plain = term.kind == "E" and name not in self.states and name not in read | named
        return name if plain and not known else None

    @cached_property
    def enumerated(self) -> tuple[set[str], int]:
        """The categories that are not drawn, and the number of their combinations."""
        coupled = [name for name in self.modelled if name in self.in_both and name in self.states]
        width = math.prod(len(self.states[name]) for name in coupled)
        if width > MAX_BRANCHES:
            raise LimitError(
                f"{', '.join(coupled[:8])} have {width:,} combinations that the intervention "
                f"could give; the limit is {MAX_BRANCHES:,}"
            )
        chosen, unknown = set[str](), [name for name in self._unknown if name in self.states]
        whole = width * math.prod(len(self.states[name]) for name in unknown) <= self.room
        numeric = {*self._unknown} - {*unknown, self.averaged}
        room = self.room if whole and not numeric else min(self.room, _ROOM_BESIDE_DRAWS * width)
        for name in sorted(unknown, key=lambda name: name in coupled)[::-1]:
            if width * len(self.states[name]) <= room:
                chosen, width = chosen | {name}, width * len(self.states[name])
        return chosen, width

    def draws_anything(self, mechanisms: Mechanisms, cells: Values) -> bool:
        """Whether two runs may differ."""
        numbers = (mechanisms[name] for name in self.in_both & self.shown - self.states.keys())
        exact = all(isinstance(own, NumericMechanism) and own.inverts(cells) for own in numbers)
        return not exact or bool(self.drawn)

    @property
    def drawn(self) -> set[str]:
        """The unknown variables that are drawn."""
        return {name for name in self._unknown if name != self.averaged} - self.enumerated[0]

    @property
    def _unknown(self) -> list[str]:
        return [v for v in self.modelled if v not in self.shown or v not in self.actual]


class Particles:
    """The units' draws, each split into the branches of its enumerated categories."""

    def __init__(
        self,
        worlds: Worlds,
        cells: Values,
        units: int,
        draws: int,
        seed: Sequence[int],
        apart: bool,
    ) -> None:
        """Units share their random numbers, unless they are to be `apart` for an average."""
        self._streams = units if apart else 1
        self._worlds, self._units, self._draws, self._seed = worlds, units, draws, seed
        self._actual = {name: cells[name].repeat(draws) for name in worlds.shown}
        self._later: dict[str, NDArray[Any]] = {}
        self._logs, self._outside = np.zeros(units * draws), np.zeros(units * draws, bool)
        self._folds: list[Fold] = []

    def run(self, mechanisms: Mechanisms, errors: Values) -> Floats:
        """[end, unit]: the term's bounds, then those that allow for extrapolation, its share,
        and the log of the facts' weight. A unit whose facts are impossible gets NaN.

        `errors` has two numbers for some variables: one is added where the intervention changes
        it, and the other multiplies the part of that change which lies past the fitted rows.
        """
        worlds, causes = self._worlds, {cause.variable: cause for cause in self._worlds.term.do}
        for name, cause in causes.items():
            if not cause.is_shift:
                self._later[name] = np.full(len(self._logs), value_of(cause, worlds.states))
            elif name in worlds.shown and name not in worlds.responding:
                self._shift(cause)
        for name in worlds.modelled:
            own = mechanisms[name]
            if name in worlds.in_both and isinstance(own, CategoricalMechanism):
                self._couple(own)
            else:
                if worlds.is_inferred(name):
                    self._infer(own)
                if name in worlds.responding:
                    self._predict(own, errors.get(name))
            shifts = name in causes and causes[name].is_shift and name in worlds.later
            if shifts and (name in worlds.responding or name not in worlds.shown):
                self._shift(causes[name])
        return self._bounds()

    def _infer(self, own: Mechanism) -> None:
        if own.variable not in self._actual:
            self._draw(own, self._actual, self._actual)
        else:
            self._logs += own.log_density(self._actual)

    def _predict(self, own: Mechanism, error: Floats | None) -> None:
        name, after = own.variable, self._after(own)
        if name not in self._worlds.in_both:
            self._draw(own, after, self._later)
            return
        assert isinstance(own, NumericMechanism)
        same, generator = self._same(own), np.random.default_rng(self._key(name))
        moved = own.carried(self._actual, after, generator)
        pair = [{v: world[v] for v in own.parents} for world in (self._actual, after)]
        if error is not None:
            moved = moved + error[0] + error[1] * _past_the_rows(own, *pair) / 2
        self._later[name] = np.where(same, self._actual[name], moved)
        for parents in pair:
            self._outside |= ~same & own.extrapolates(own.pulled_in(parents, _FARTHEST))

    def _draw(self, own: Mechanism, parents: Values, world: dict[str, NDArray[Any]]) -> None:
        name, size = own.variable, len(self._logs)
        self._outside |= own.extrapolates(parents) & (name in self._worlds.responding)
        if isinstance(own, CategoricalMechanism) and name in self._worlds.enumerated[0]:
            chances = self._chances(own, parents)
            world[name] = self._split(len(own.states))
            self._logs += _log(chances.ravel())
            self._folds.append(lambda values: values.reshape(len(values), size, -1).sum(axis=2))
        elif isinstance(own, NumericMechanism) and name == self._worlds.averaged:
            world[name] = np.broadcast_to(own.moments(parents)[0], size)
        else:  # a draw's branches share its noise, and normal noise comes in opposite pairs
            noise = own.new_noise(
                np.random.default_rng(self._key(name)), self._draws * self._streams
            )
            if isinstance(own, NumericMechanism):
                noise[1::2] = -noise[:-1:2]
            every = np.tile(noise, self._units // self._streams)
            world[name] = own.outcome(parents, every.repeat(size // len(every)))

    def _couple(self, own: CategoricalMechanism) -> None:
        name, count = own.variable, len(own.states)
        jointly = name in self._worlds.enumerated[0]
        if not jointly and name not in self._actual:
            self._draw(own, self._actual, self._actual)
        before, same = self._chances(own, self._actual), self._same(own)
        after = self._chances(own, self._after(own))
        unseen = own.extrapolates(self._actual) | own.extrapolates(self._after(own))
        self._outside |= unseen & ~same
        if jointly:
            self._folds.append(partial(_both_unknown, before, after, same))
            self._actual[name] = self._split(count)
        else:
            states = np.equal.outer(self._actual[name], range(count))
            chance = before[states]
            if name in self._worlds.shown:
                self._logs += _log(chance)
            caps = np.where(same[:, None], states, after / np.maximum(chance, 1e-300)[:, None])
            self._folds.append(lambda values: least_mean(_by_state(values, count), caps))
        self._later[name] = self._split(count)

    def _shift(self, cause: Mention) -> None:
        name, states = cause.variable, self._worlds.states
        own = self._later.get(name, self._actual.get(name))
        if name not in states:
            self._later[name] = cause.applied(own)
            return
        numbers = state_numbers(name, states[name], cause)
        gaps = np.abs(np.subtract.outer(cause.applied(numbers), numbers))
        self._later[name] = gaps.argmin(axis=1)[own]
        self._outside |= (gaps.min(axis=1) > 1e-9 * np.ptp(numbers))[own]

    def _bounds(self) -> Floats:
        worlds, term = self._worlds, self._worlds.term
        after = self._actual | self._later
        logs = self._logs.reshape(self._units, -1)
        peaks = np.maximum(logs.max(axis=1), -1e300)
        weights = np.exp(logs - peaks[:, None]).ravel()
        facts = [fact for fact in term.among if fact.variable in self._actual]
        seen = [one for one in term.given if one.variable in worlds.actual | worlds.later]
        if exact := [m for m in seen if m.sign == "=" and m.variable not in worlds.states]:
            raise InputError(
                f"the intervention changes {exact[0].variable}, which is continuous, so a "
                f"condition on it must be a range, such as {exact[0]._replace(sign='>')}"
            )
        weights *= met(facts, self._actual, worlds.states) & met(seen, after, worlds.states)
        own, outside = response(term, after, worlds.states), self._outside
        sides = [own, -own]
        if outside.any():
            least, most = limits_of(term, worlds.states)
            unknown = outside & math.isfinite(least)
            sides += [np.where(unknown, least, own), np.where(unknown, -most, -own), -1.0 * outside]
        values = np.array(np.broadcast_arrays(*sides, weights)[:-1])
        found, total = self._least_ratio(values, weights, bool(seen))
        found = found if len(found) > 2 else np.array([*found, *found, 0 * found[0]])
        return np.vstack([found * np.array([[1], [-1], [1], [-1], [-1]]), peaks + np.log(total)])

    def _least_ratio(
        self, values: Floats, weights: Floats, conditioned: bool
    ) -> tuple[Floats, Floats]:
        """With conditions after the intervention, their chance is open too (Dinkelbach 1967)."""
        found = self._folded(np.vstack([values * weights, -weights]))
        total = np.where(found[-1] < 0, -found[-1], np.nan)
        if not conditioned or self._worlds.in_both.isdisjoint(self._worlds.states):
            return found[:-1] / total, total
        each = values.reshape(len(values), self._units, -1)
        low, high = each.min(axis=2), each.max(axis=2)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            gains = self._folded((each - middle[..., None]).reshape(values.shape) * weights)
            low, high = np.where(gains >= -1e-12 * total, [middle, high], [low, middle])
        return np.round((low + high) / 2, 10) + 0 * total, total

    def _folded(self, values: Floats) -> Floats:
        for fold in reversed(self._folds):
            values = fold(values)
        return np.asarray(values.reshape(len(values), self._units, -1).sum(axis=2))

    def _split(self, count: int) -> NDArray[np.int16]:
        """Each branch becomes so many. Returns the number of each among its siblings."""
        for world in (self._actual, self._later):
            world.update({name: own.repeat(count) for name, own in world.items()})
        self._logs, self._outside = self._logs.repeat(count), self._outside.repeat(count)
        return np.tile(np.arange(count, dtype=np.int16), len(self._logs) // count)

    def _after(self, own: Mechanism) -> Values:
        natural = self._worlds.natural.get(own.variable, ())
        return self._actual | {v: later for v, later in self._later.items() if v not in natural}

    def _same(self, own: Mechanism) -> NDArray[np.bool_]:
        after = self._after(own)
        return np.asarray(np.all([after[v] == self._actual[v] for v in own.parents], axis=0))

    def _chances(self, own: CategoricalMechanism, parents: Values) -> Floats:
        return np.broadcast_to(own.chances(parents).T, (len(self._logs), len(own.states)))

    def _key(self, name: str) -> list[int]:
        return [*self._seed, self._worlds.dag.index[name]]


def _past_the_rows(own: NumericMechanism, before: Values, after: Values) -> Floats:
    """For each row, how much of the change in its mean comes from continuing a curve."""
    found = np.zeros(len(before[own.parents[0]]))
    for sign, parents in ((-1, before), (1, after)):
        held = own.pulled_in(parents, math.inf)
        if len(rows := np.flatnonzero(np.any([held[v] != parents[v] for v in parents], axis=0))):
            far, near = ({v: one[v][rows] for v in parents} for one in (parents, held))
            found[rows] += sign * (own.moments(far)[0] - own.moments(near)[0])
    return found


def _both_unknown(before: Floats, after: Floats, same: NDArray[np.bool_], values: Floats) -> Floats:
    costs = values.reshape(len(values), *before.shape, -1)
    kept = (costs.diagonal(axis1=2, axis2=3) * before).sum(axis=2)
    return np.where(same, kept, least_joint_mean(costs, before, after))


def _by_state(values: Floats, count: int) -> Floats:
    return values.reshape(len(values), -1, count)


def _log(chances: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(chances)
