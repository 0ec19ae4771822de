"""Which columns of a cluster of equations are its sources, from which the others are computed.

An equation can be solved for any member. Each set of sources gets its shortest formulas and its own
search for a DAG. Their likelihoods compare once the change of variables is allowed for.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.base.names import in_order, is_named_after, natural_key
from docause.discovery.deterministic.choices import FunctionChoice, Rules
from docause.discovery.deterministic.scoring import Given, has_curved_laws
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.order_search.search import search_orders
from docause.discovery.settings import Settings
from docause.graphs.nodesets import members, node_set
from docause.stats.curves import standardised
from docause.stats.deterministic.formula import slopes
from docause.stats.deterministic.function import OPERATION, Function, as_numbers, clusters
from docause.stats.deterministic.terms import CURVE, MOST_COLUMNS, TermScore, fits_library
from docause.stats.protocols import Score
from docause.stats.scores.scores import make_score
from docause.stats.subsampling import in_canonical_order
from docause.tables.table import Table

_MOST_LISTED = 200
_MOST_WEIGHED = 12
_FEWEST_ROWS = 30
_MOST_ROWS = 1000
_MISFIT = 0.15
"""The bits for each row that an edge between two sources may gain just because a form misfits."""
_SPARSER = 0.8
"""Lines fit alike however solved, so only so much sparser a graph beats the plainest."""


class Derivation(NamedTuple):
    """Sources, and formulas for the rest in an order in which they can be worked out."""

    sources: frozenset[str]
    steps: tuple[Function, ...]

    @property
    def bits(self) -> float:
        """The length of all its formulas."""
        return sum(step.bits for step in self.steps)

    @property
    def curved(self) -> bool:
        """Whether any of them is."""
        return any(step.kind == "curve" for step in self.steps)

    def rank(self) -> tuple[object, ...]:
        """Lower is plainer: short formulas, then totals before differences, then names."""
        names = [natural_key(name) for name in in_order(self.sources)]
        return self.bits, -sum(step.rising for step in self.steps), names


class _Weight(NamedTuple):
    bits: float  # of the rows and the formulas
    edges: int  # into the sources
    inside: int  # those of them that come from the cluster


def choose_sources(
    rules: Rules, functions: Sequence[Function], table: Table, settings: Settings
) -> None:
    """Add a formula for each variable that isn't a source. `log_x` is computed from `x`, and a
    rate with all its digits from the counts that it divides."""
    usable = [one for one in functions if one.predict and one.kind != "copy" and rules.admit(one)]
    usable = _preferring(usable, lambda o: len(o.by) == 1 and is_named_after(o.variable, o.by[0]))
    exact = {(name, one.members) for one in usable for name in one.exact}
    usable = _preferring(usable, lambda one: (one.variable, one.members) not in exact)
    options = [(_derivations(cluster), cluster) for cluster in clusters(usable)]
    current = [own[0] for own, _ in options]
    scales = None
    for place, (derivations, cluster) in enumerate(options):
        if len(derivations) == 1:
            choices = [FunctionChoice(step) for step in current[place].steps]
        else:
            if scales is None or len(table.columns) > MOST_COLUMNS:
                scales = _Scales(table, cluster, rules, settings, curved=has_curved_laws(usable))
            others = [step for own in current if own is not current[place] for step in own.steps]
            weights = [scales.weigh(own, derivations[0], others) for own in derivations]
            current[place], choices = _decided(derivations, weights)
        for choice in choices:
            rules.add(choice)


def _preferring(functions: list[Function], wanted: Callable[[Function], bool]) -> list[Function]:
    """Of each equation the solutions that are wanted, or all if none is."""
    solved = {one.members for one in functions if wanted(one)}
    return [one for one in functions if one.members not in solved or wanted(one)]


def derive(sources: frozenset[str], functions: Sequence[Function]) -> Derivation:
    """All that follows, shortest formula first. On a tie, the inputs nearest the sources win."""
    depths, steps = dict.fromkeys(sources, 0), []
    while ready := [f for f in functions if f.variable not in depths and depths.keys() >= {*f.by}]:
        step = min(ready, key=lambda f: (f.bits, sum(depths[name] for name in f.by), not f.rising))
        depths[step.variable] = 1 + max(depths[name] for name in step.by)
        steps.append(step)
    return Derivation(sources, tuple(steps))


def _derivations(cluster: Sequence[Function]) -> list[Derivation]:
    """The plainest, found by exchanging one source at a time, and those not far behind it."""
    names = in_order(name for function in cluster for name in function.members)
    sources = frozenset(names)
    for name in (
        one.variable for one in sorted(cluster, key=lambda one: (one.bits, not one.rising))
    ):
        if len(sources - {name}) + len(derive(sources - {name}, cluster).steps) == len(names):
            sources -= {name}
    found, waiting = {sources: derive(sources, cluster)}, [sources]
    while waiting and len(found) < _MOST_LISTED:
        waiting.sort(key=lambda own: found[own].rank(), reverse=True)
        for other in _exchanges(found[waiting.pop()]):
            if other not in found and len(other) + len(
                (own := derive(other, cluster)).steps
            ) == len(names):
                found[other] = own
                waiting.append(other)
    fewest = min(map(len, found))
    ranked = sorted(
        (own for own in found.values() if len(own.sources) == fewest), key=Derivation.rank
    )
    return [own for own in ranked[:_MOST_WEIGHED] if own.bits <= ranked[0].bits + 5 * OPERATION]


def _exchanges(derivation: Derivation) -> Iterator[frozenset[str]]:
    for step in derivation.steps:
        for name in step.by:
            if name in derivation.sources:
                yield derivation.sources - {name} | {step.variable}


def _decided(
    derivations: Sequence[Derivation], weights: Sequence[_Weight]
) -> tuple[Derivation, list[FunctionChoice]]:
    curved = any(own.curved for own in derivations)

    def lead(ours: int, theirs: int) -> float:
        """Without a parent to explain, a likelihood only says which column looks more Gaussian."""
        a, b = weights[ours], weights[theirs]
        if curved and not (a.edges or b.edges):
            return derivations[theirs].bits - derivations[ours].bits
        sparser = a.edges <= (1 if ours == 0 else _SPARSER) * b.edges or a.inside < b.inside
        if not curved and not sparser:
            return min(b.bits - a.bits, 0.0)
        return b.bits - a.bits

    best = 0
    for other in sorted(range(len(weights)), key=lambda place: round(weights[place].bits)):
        if lead(other, best) >= OPERATION:
            best = other
    leads = {own.sources: lead(best, place) for place, own in enumerate(derivations)}
    chosen, choices = derivations[best], []
    for step in chosen.steps:
        turned = {name: leads.get(chosen.sources - {name} | {step.variable}) for name in step.by}
        ahead = {name: bits for name, bits in turned.items() if bits is not None}
        rivals = tuple(name for name, bits in ahead.items() if bits < OPERATION)
        reason = ""
        if ahead and not rivals:
            reason = f"formulas and graph are then shorter by {min(ahead.values()):,.0f} bits"
        choices.append(FunctionChoice(step, rivals, reason, step not in derivations[0].steps))
    return chosen, choices


class _Scales:
    """Weighs derivations on the complete rows of the columns around a cluster."""

    def __init__(
        self,
        table: Table,
        cluster: Sequence[Function],
        rules: Rules,
        settings: Settings,
        *,
        curved: bool,
    ) -> None:
        duplicates = {choice.function.variable for choice in rules.choices if choice.is_duplicate}
        table = table.select(name for name in table.names if name not in duplicates)
        table = table.select(_around(table, {name for one in cluster for name in one.members}))
        table = table.take(~np.any([column.missing for column in table.columns], axis=0))
        if len(table) > _MOST_ROWS:
            table = in_canonical_order(table).take(slice(None, None, len(table) // _MOST_ROWS + 1))
        self._table = table
        self._settings, self._curved = settings, curved
        nodes, given = [rules.place[name] for name in table.names], rules.constraints
        allowed, required = (
            [node_set(at for at, n in enumerate(nodes) if own[node] >> n & 1) for node in nodes]
            for own in (given.allowed, given.required)
        )
        self._constraints = Constraints(allowed, required)

    @cached_property
    def _score(self) -> Score:
        if self._curved and fits_library(self._table):
            return TermScore(self._table, edge_penalty=CURVE)
        return make_score(self._table, edge_penalty=CURVE)

    def weigh(self, own: Derivation, base: Derivation, others: Sequence[Function]) -> _Weight:
        """The best DAG's length, with densities taken over the sources of `base`."""
        table = self._table
        if len(table) < _FEWEST_ROWS or not all(s.members <= {*table.names} for s in own.steps):
            return _Weight(own.bits, 0, 0)
        rules = Rules(table.names, self._constraints)
        for step in (*own.steps, *(one for one in others if one.members <= {*table.names})):
            rules.add(FunctionChoice(step))
        bound = rules.binding(rules.choices)
        computed = rules.nodes(choice.function.variable for choice in rules.choices)
        score = Given(self._score, computed)
        slow = isinstance(self._score, TermScore)
        parents = search_orders(
            score if slow else self._score,
            allowed=bound.allowed,
            required=bound.required,
            effort=0 if slow else 1,
            seed=self._settings.seed,
            jobs=1,
            samples=0,
        ).parents
        nats = sum(score.family(child, list(members(up))) for child, up in enumerate(parents))
        sources = rules.nodes(own.sources)
        inside = sources | rules.nodes(step.variable for step in own.steps)
        edges, within = (
            sum((parents[s] & of).bit_count() for s in members(sources)) for of in (-1, inside)
        )
        bits = own.bits - (nats + self._stretch(own, base)) / math.log(2)
        return _Weight(bits + within * _MISFIT * len(table), edges, within)

    @np.errstate(all="ignore")
    def _stretch(self, own: Derivation, base: Derivation) -> float:
        """The log Jacobian from the standardised sources of `base` to those of `own`."""
        names = [*in_order(base.sources), *(step.variable for step in base.steps)]
        values = {name: as_numbers(self._table[name]) for name in names}
        rows = len(self._table) if base.curved else 2
        units = np.eye(len(base.sources))[:, :, None] * np.ones(rows)
        rates = {name: unit * values[name].std() for name, unit in zip(names, units, strict=False)}
        for step in base.steps:
            assert step.predict is not None
            own_slopes = slopes(step.predict, np.array([values[name][:rows] for name in step.by]))
            rates[step.variable] = sum(
                rates[n] * s for n, s in zip(step.by, own_slopes, strict=True)
            )
        matrix = np.array([rates[name] / values[name].std() for name in in_order(own.sources)])
        logs = np.linalg.slogdet(matrix.transpose(2, 0, 1))[1]
        logs = logs[np.isfinite(logs)]
        return float(logs.mean() * len(self._table)) if len(logs) else 0.0


def _around(table: Table, cluster: set[str]) -> list[str]:
    """The cluster, and the columns that go with it most and cost it few of its complete rows."""
    others = [column for column in table.columns if column.name not in cluster]
    others.sort(key=lambda column: np.count_nonzero(column.missing))
    room = len(others)
    if len(table.columns) > MOST_COLUMNS:

        def scaled(name: str) -> Floats:
            return np.nan_to_num(standardised(table[name].cells.astype(np.float64)))

        inside = np.array([scaled(name) for name in sorted(cluster)])
        others.sort(key=lambda column: -np.abs(inside @ scaled(column.name)).max().round(3))
        room = max(MOST_COLUMNS // 2 - len(cluster), 4)
    complete, kept = ~np.any([table[name].missing for name in cluster], axis=0), list[str]()
    for column in others:
        left = complete & ~column.missing
        if len(kept) < room and left.sum() >= min(0.8 * complete.sum(), _MOST_ROWS):
            complete, kept = left, [*kept, column.name]
    return list(in_order([*cluster, *kept]))
