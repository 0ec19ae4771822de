"""What is known beforehand, and the parents that it allows and requires for each variable."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import chain
from numbers import Integral
from operator import or_
from typing import Literal, cast

from docause.base.errors import InputError, LimitError, located, unknown_name
from docause.base.names import matching
from docause.discovery.knowledge.order import closure, is_acyclic, joined
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, first, members, node_set, reverse

MAX_TIERS = 5000
MAX_TIERED_NAMES = 10_000

Group = str | int | Iterable[str | int]


@dataclass(frozen=True)
class Rule:
    """Every arrow from one of `causes` to one of `effects` is required, or is forbidden."""

    kind: Literal["required", "forbidden", "tier", "before"]
    """The last two forbid every directed path too: `causes` are later than `effects`."""
    causes: tuple[str, ...]
    effects: tuple[str, ...]
    place: str = "the knowledge"
    """Where it was stated: a file and a line, if it was read from one."""
    by_experiment: bool = False
    """Whether experiments showed it, and nobody stated it."""

    @property
    def orders(self) -> bool:
        """Whether it says what comes first."""
        return self.kind in ("tier", "before")

    @property
    def verdict(self) -> str:
        """What it says of one of its arrows."""
        against = {"tier": "goes against the tiers", "before": "goes against the stated order"}
        return against.get(self.kind, f"is {self.kind}")


Source = tuple[Rule, NodeSet, NodeSet]
"""A rule with the causes and the effects that it names."""


@dataclass(frozen=True)
class Constraints:
    """Knowledge as learners take it: for each variable's index, a set of parents."""

    allowed: Relation
    required: Relation
    sources: tuple[Source, ...] = ()
    order: Relation = ()
    """For each node, those that `before`, tiers and required edges put before it. It is closed and
    has no cycle, and no DAG may close one with it. Empty unless `before` or tiers say something."""
    randomised: NodeSet = 0
    """The variables that were set in every row, and so have no causes, hidden or measured."""

    @classmethod
    def free(cls, size: int) -> "Constraints":
        """Nothing is known of so many variables."""
        return cls([(1 << size) - 1 & ~(1 << node) for node in range(size)], [0] * size)

    def stated(self, cause: int, effect: int) -> Rule | None:
        """The first rule that requires or forbids this arrow."""
        return next(
            (rule for rule, tails, heads in self.sources if tails >> cause & heads >> effect & 1),
            None,
        )

    @property
    def known(self) -> list[NodeSet]:
        """For each node, those from which an edge could only point into it."""
        everything = (1 << len(self.allowed)) - 1
        banned = reverse([everything & ~own for own in self.allowed])
        return [out | own for out, own in zip(banned, self.required, strict=True)]

    @property
    def causeless(self) -> NodeSet:
        """The variables of which `forbid * -> x` was stated, which rules out hidden causes too."""
        return _union(
            heads
            for rule, _, heads in self.sources
            if rule.kind == "forbidden" and "*" in rule.causes
        )

    @cached_property
    def earlier(self) -> list[NodeSet]:
        """For each node, those known not to be its effects, directly or through others.

        A randomised variable is among every other's, so two nodes can each be among the other's.
        """
        order = self.order or closure(self.required)
        return [(own | self.randomised) & ~(1 << node) for node, own in enumerate(order)]

    @cached_property
    def shown(self) -> list[NodeSet]:
        """For each node, those that come before it only by the rules that experiments gave."""
        size, stated = len(self.allowed), [s for s in self.sources if not s[0].by_experiment]
        if len(stated) == len(self.sources) or not self.order:
            return [0] * size
        turned = [(rule, b, a) for rule, a, b in stated if rule.kind != "required"]
        order = closure(joined(_parents((s for s in turned if s[0].orders), size), self.required))
        directed = joined(order, _parents(turned, size))
        return [own & ~rest for own, rest in zip(self.order, directed, strict=True)]

    def with_randomised(self, nodes: NodeSet) -> "Constraints":
        """With no causes for these variables but those that are required."""
        allowed = list(self.allowed)
        for node in members(nodes):
            allowed[node] = self.required[node]
        causeless = node_set(node for node in members(nodes) if not allowed[node])
        return replace(self, allowed=allowed, randomised=self.randomised | causeless)

    def carrying_order(self, parents: Relation) -> "Constraints":
        """With the order carried along arrows that are certain.

        What follows from a later variable is no earlier, and so can't cause an earlier one.
        """
        if not self.order:
            return self
        whole, plain = closure(joined(parents, self.order)), closure(parents)
        timed = [own & ~rest for own, rest in zip(whole, plain, strict=True)]
        later = reverse(joined(timed, self.order))
        return replace(self, allowed=[a & ~b for a, b in zip(self.allowed, later, strict=True)])


@dataclass(frozen=True)
class Knowledge:
    """Required arrows, forbidden arrows and order. A `*` in a name stands for any characters."""

    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(
        cls,
        *,
        required: Iterable[tuple[str, str]] = (),
        forbidden: Iterable[tuple[str, str]] = (),
        tiers: Iterable[Group] = (),
        before: Iterable[Iterable[Group]] = (),
    ) -> "Knowledge":
        """From (cause, effect) pairs, tiers of names with the earliest first, and statements such
        as `("age", "dose")` or `(["age", "sex"], "dose", "cure")`, each with the earliest first."""
        rules = [Rule("required", _group(cause), _group(effect)) for cause, effect in required]
        rules += [Rule("forbidden", _group(cause), _group(effect)) for cause, effect in forbidden]
        for number, statement in enumerate(before, start=1):
            groups = [] if isinstance(statement, str) else list(map(_group, statement))
            if len(groups) < 2:
                raise InputError(f"before takes pairs such as ('age', 'dose'), not {statement!r}")
            rules += before_rules(groups, f"statement {number} of before")
        placed = [(_group(tier), f"tier {number}") for number, tier in enumerate(tiers, start=1)]
        return cls((*rules, *tier_rules(placed)))

    def constraints(
        self, names: Sequence[str], set_aside: Mapping[str, str] | None = None
    ) -> Constraints:
        """The rules as sets of indices into `names`. They may also name columns in `set_aside`.

        A required edge may lose an end only if that was "excluded", and so on purpose.
        """
        everything, named = (1 << len(names)) - 1, [*names, *(set_aside or {})]
        whole = self._resolved(named, set_aside or {})
        sources = tuple((rule, a & everything, b & everything) for rule, a, b in whole)
        demands = [source for source in sources if source[0].kind == "required"]
        bans = [source for source in sources if source[0].kind != "required"]
        required = _parents(demands, len(names))
        allowed = [
            everything & ~(own | 1 << node) for node, own in enumerate(_parents(bans, len(names)))
        ]
        if any(required):
            _check_required(names, allowed, required, demands, bans)
        # An order holds across a column that was set aside. Each rule turns into early -> late.
        timed = [(rule, early, late) for rule, late, early in whole if rule.orders and early]
        if not timed:
            return Constraints(allowed, required, sources)
        order = [own & everything for own in _closed_order(named, demands + timed)[: len(names)]]
        return Constraints(allowed, required, sources, order).carrying_order(required)

    def tells_apart(self, names: Sequence[str], parts: Sequence[str]) -> bool:
        """Whether it relates some of these columns to each other, or forbids an arrow of only
        some. Neither can be said of one variable that they make up."""
        index = {name: place for place, name in enumerate(names)}
        whole = node_set(index[name] for name in parts)

        @cache
        def named(name: str) -> NodeSet:
            try:
                return _named(name, index) & whole
            except InputError:
                return 0

        for rule in self.rules:
            sides = [_union(map(named, side)) for side in (rule.causes, rule.effects)]
            partly = any(0 != side != whole for side in sides)
            related = all(sides) and "*" not in (*rule.causes, *rule.effects)
            if partly and (related or rule.kind == "forbidden"):
                return True
        return False

    def renamed(self, names: Sequence[str], wholes: Mapping[str, str]) -> "Knowledge":
        """With what it says of a column said of the variable that the column is part of."""
        index = {name: place for place, name in enumerate([*names, *set(wholes.values())])}
        listed = list(index)

        @cache
        def meant(name: str) -> tuple[str, ...]:
            try:
                named = [listed[node] for node in members(_named(name, index))]
            except InputError:
                return (name,)
            if name == "*" or wholes.keys().isdisjoint(named):
                return (name,)
            return tuple(sorted({wholes.get(own, own) for own in named}))

        def side(own: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(chain(*map(meant, own)))

        rules = (replace(r, causes=side(r.causes), effects=side(r.effects)) for r in self.rules)
        return Knowledge(tuple(rules))

    def _resolved(self, names: Sequence[str], set_aside: Mapping[str, str]) -> list[Source]:
        index = {name: place for place, name in enumerate(names)}
        nodes = cache(lambda name: _named(name, index))
        lost = node_set(index[name] for name, why in set_aside.items() if why != "excluded")
        sources = []
        for rule in self.rules:
            with located(rule.place):
                causes, effects = (_union(map(nodes, own)) for own in (rule.causes, rule.effects))
                if rule.orders and causes & effects:
                    causes, effects = _apart(rule, causes, effects, nodes)
                _check_rule(rule, causes, effects, names, lost)
            sources.append((rule, causes, effects))
        return sources


def before_rules(groups: Sequence[tuple[str, ...]], place: str) -> Iterator[Rule]:
    """The rules of `a before b before c`. A lone `*` is whatever the statement doesn't name."""
    for cut in range(1, len(groups)):
        early = groups[:cut] if "*" in groups[cut] else groups[cut - 1 : cut]
        late = groups[cut:] if "*" in groups[cut - 1] else groups[cut : cut + 1]
        yield Rule("before", tuple(chain(*late)), tuple(chain(*early)), place)


def tier_rules(tiers: Iterable[tuple[tuple[str, ...], str]]) -> list[Rule]:
    """The rules for tiers, earliest first, each given as its names and where it was stated."""
    rules, earlier = list[Rule](), tuple[str, ...]()
    for names, place in tiers:
        if len(rules) == MAX_TIERS or len(earlier) + len(names) > MAX_TIERED_NAMES:
            raise LimitError(
                f"{place}: the limit is {MAX_TIERS:,} tiers with {MAX_TIERED_NAMES:,} names in all"
            )
        rules.append(Rule("tier", names, earlier, place))
        earlier += names
    for at, rule in enumerate(rules):  # a lone `*` is whatever no tier names
        if "*" in rule.effects:
            rules[at] = replace(rule, causes=earlier[len(rule.effects) :])
    return rules


def _named(name: str, index: dict[str, int]) -> NodeSet:
    if not isinstance(name, str):
        raise InputError(f"a variable's name must be text, but one is {name!r}")
    if (found := matching(name, index)) is not None:
        return 1 << index[found]
    dotted = [node for known, node in index.items() if known.replace(" ", ".") == name]
    if len(dotted) == 1:  # how Tetrad writes a name with spaces
        return 1 << dotted[0]
    # Atomic groups keep a name with many stars from taking exponential time.
    start, *middle, end = map(re.escape, name.split("*")) if "*" in name else ("", "")
    pattern = re.compile(start + "".join(f"(?>.*?{part})" for part in middle) + f".*{end}", re.S)
    if "*" in name and (nodes := node_set(index[n] for n in index if pattern.fullmatch(n))):
        return nodes
    raise unknown_name("variable", name, index)


def _group(names: Group) -> tuple[str, ...]:
    """An array's columns are named by their numbers."""
    many = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return tuple(str(name) if isinstance(name, Integral) else cast(str, name) for name in many)


def _union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


def _parents(sources: Iterable[Source], size: int) -> list[NodeSet]:
    """For each node, the others from which these rules name an arrow into it."""
    merged: dict[NodeSet, NodeSet] = defaultdict(int)
    for _, causes, effects in sources:
        merged[effects] |= causes
    parents = [0] * size
    for effects, causes in merged.items():
        for effect in members(effects):
            parents[effect] |= causes & ~(1 << effect)
    return parents


def _apart(
    rule: Rule, causes: NodeSet, effects: NodeSet, nodes: Callable[[str], NodeSet]
) -> tuple[NodeSet, NodeSet]:
    """A column on both sides stays on the one that names it more exactly."""
    for is_exact in (lambda name: "*" not in name, lambda name: name != "*"):
        late, early = (
            _union(map(nodes, filter(is_exact, own))) for own in (rule.causes, rule.effects)
        )
        both = causes & effects
        causes, effects = causes & ~(both & early & ~late), effects & ~(both & late & ~early)
    return causes, effects


def _check_rule(
    rule: Rule, causes: NodeSet, effects: NodeSet, names: Sequence[str], lost: NodeSet
) -> None:
    if rule.orders and causes & effects:
        fault = "is already in an earlier tier" if rule.kind == "tier" else "can't be before itself"
        raise InputError(f"{names[first(causes & effects)]!r} {fault}")
    if rule.kind != "required":
        return
    if causes == effects and causes.bit_count() == 1:
        raise InputError(f"{names[first(causes)]!r} can't be required to cause itself")
    if unused := (causes | effects) & lost:
        name = names[first(unused)]
        raise InputError(f"an edge of {name!r} is required, but that column had to be set aside")


def _check_required(
    names: Sequence[str],
    allowed: Relation,
    required: Relation,
    demands: Sequence[Source],
    bans: Sequence[Source],
) -> None:
    for effect, own in enumerate(required):
        for cause in members(own & ~allowed[effect]):
            demand, ban = (_first_naming(rules, cause, effect) for rules in (demands, bans))
            raise InputError(
                f"{demand.place}: {names[cause]} -> {names[effect]} is required, "
                f"but it {ban.verdict} ({ban.place})"
            )
    if not is_acyclic(required):
        closing = demands[_closing(demands, len(names))][0]
        with located(closing.place + ": with the required edges"):
            Graph.from_parents(names, required)


def _closed_order(names: Sequence[str], steps: Sequence[Source]) -> list[NodeSet]:
    """`steps` lead from earlier variables to later ones. A cycle names each line that it takes."""
    if is_acyclic(stated := _parents(steps, len(names))):
        return closure(stated)
    at = _closing(steps, len(names))
    (rule, early, late), before = steps[at], closure(_parents(steps[:at], len(names)))
    a = next(node for node in members(early) if before[node] & late)
    b = first(before[a] & late)
    places, node = [], a
    while node != b:
        between = node_set(n for n in members(before[node]) if (before[n] | 1 << n) >> b & 1)
        own, causes, _ = next(s for s in steps[:at] if s[2] >> node & 1 and s[1] & between)
        places.append(own.place)
        node = b if causes >> b & 1 else first(causes & between)
    raise InputError(
        f"{rule.place}: {names[a]!r} can't be before {names[b]!r}, since the reverse follows from "
        + " and ".join(dict.fromkeys(reversed(places)))
    )


def _first_naming(sources: Iterable[Source], cause: int, effect: int) -> Rule:
    return next(rule for rule, tails, heads in sources if tails >> cause & heads >> effect & 1)


def _closing(steps: Sequence[Source], size: int) -> int:
    """The place of the first rule with which those so far hold a cycle."""
    return bisect_left(
        range(len(steps)), True, key=lambda at: not is_acyclic(_parents(steps[: at + 1], size))
    )
