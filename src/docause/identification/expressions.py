"""Formulas as frozen trees, with constructors that simplify by algebra alone.

Variables are node indices. Every expression is a conditional distribution: it sums to 1 over its
`random` variables for each value of its other `free` ones. A sum hides any outer variable of the
same index, so a summed x' and a set x never meet.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import is_not

from docause.graphs.nodesets import NodeSet


@dataclass(frozen=True, slots=True)
class Probability:
    """The distribution of `random` given the rest of `free`, in rows where `setting` was set."""

    random: NodeSet
    free: NodeSet
    setting: NodeSet = 0

    @property
    def given(self) -> NodeSet:
        """The variables behind the bar."""
        return self.free & ~self.random


@dataclass(frozen=True, slots=True)
class Product:
    """Factors with no random variable in common. The empty product is 1."""

    random: NodeSet
    free: NodeSet
    factors: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Sum:
    """`body` with the variables `over` summed out."""

    random: NodeSet
    free: NodeSet
    over: NodeSet
    body: "Expression"


@dataclass(frozen=True, slots=True)
class Conditional:
    """`body` divided by its sum over `random`."""

    random: NodeSet
    free: NodeSet
    body: "Expression"


@dataclass(frozen=True, slots=True)
class AtLeast:
    """An unknown distribution of `random` that is nowhere less than `body`."""

    random: NodeSet
    free: NodeSet
    body: "Expression"


Expression = Probability | Product | Sum | Conditional | AtLeast


def probability(outcomes: NodeSet, given: NodeSet = 0, setting: NodeSet = 0) -> Probability:
    """P(outcomes | given), from the rows in which `setting` was set."""
    return Probability(outcomes, outcomes | given, setting)


def factors_of(expression: Expression) -> tuple[Expression, ...]:
    """The factors of a product, or else the expression alone."""
    return expression.factors if isinstance(expression, Product) else (expression,)


def product(parts: Iterable[Expression]) -> Expression:
    """The product, flattened."""
    factors: list[Expression] = []
    random = free = 0
    for part in parts:
        factors += part.factors if type(part) is Product else (part,)
        random |= part.random
        free |= part.free
    return factors[0] if len(factors) == 1 else Product(random, free, tuple(factors))


def summed(over: NodeSet, body: Expression) -> Expression:
    """The sum, with all that adds up to 1 dropped and each factor outside the sums it can leave."""
    over &= body.random
    if not over:
        return body
    factors = list(factors_of(body))
    if any(isinstance(factor, Sum) and factor.random & over for factor in factors):
        factors, over = _unnested(factors, over, body.free)
    factors, over = _without_barren(factors, over)
    if not over:
        return product(factors)
    outside = [factor for factor in factors if not factor.free & over]
    groups = _groups([factor for factor in factors if factor.free & over], over)
    return product(outside + [plain_sum(over, product(group)) for group in groups])


def plain_sum(over: NodeSet, body: Expression) -> Expression:
    """The sum as it stands, for a body that may add up to less than 1."""
    over &= body.free
    return Sum(body.random & ~over, body.free & ~over, over, body) if over else body


def conditional(outcomes: NodeSet, joint: Expression) -> Expression:
    """The distribution of `outcomes` given all else in `joint`, with common factors cancelled."""
    body = product(factor for factor in factors_of(joint) if factor.free & outcomes)
    if body.random == outcomes:
        return body
    if isinstance(body, Probability):
        return Probability(outcomes, body.free, body.setting)
    return Conditional(outcomes, body.free, body.body if isinstance(body, Conditional) else body)


def leaves(expression: Expression) -> Iterator[Probability]:
    """The probabilities in a formula. A part that is shared is visited once."""
    stack, seen = [expression], set()
    while stack:
        part = stack.pop()
        if id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, Probability):
                yield part
            else:
                stack += part.factors if isinstance(part, Product) else [part.body]


def variables_in(expression: Expression) -> NodeSet:
    """Every variable that a formula reads or needs set."""
    variables = 0
    for leaf in leaves(expression):
        variables |= leaf.free | leaf.setting
    return variables


def with_sums_changed(expression: Expression, change: Callable[[Sum], Expression]) -> Expression:
    """The formula with `change` applied to each sum, from the innermost out."""
    done: dict[int, Expression] = {}

    def visit(part: Expression) -> Expression:
        if isinstance(part, Probability):
            return part
        if id(part) not in done:
            old = part.factors if isinstance(part, Product) else (part.body,)
            inner = [visit(one) for one in old]
            body = product(inner) if any(map(is_not, old, inner)) else None
            if isinstance(part, Sum):
                parts = factors_of(part if body is None else summed(part.over, body))
                done[id(part)] = product(change(p) if isinstance(p, Sum) else p for p in parts)
            elif body is not None and isinstance(part, Conditional):
                done[id(part)] = conditional(part.random, body)
            else:
                done[id(part)] = body or part
        return done[id(part)]

    return visit(expression)


def shifted(expression: Expression, variables: NodeSet, offset: int) -> Expression:
    """The formula with `offset` added to the index of each of these variables where it is free."""
    if not variables & expression.free:
        return expression
    random, free = (
        nodes & ~variables | (nodes & variables) << offset
        for nodes in (expression.random, expression.free)
    )
    if isinstance(expression, Probability):
        return Probability(random, free, expression.setting)
    if isinstance(expression, Product):
        return product(shifted(factor, variables, offset) for factor in expression.factors)
    if isinstance(expression, Sum):
        body = shifted(expression.body, variables & ~expression.over, offset)
        return Sum(random, free, expression.over, body)
    return type(expression)(random, free, shifted(expression.body, variables, offset))


def _unnested(
    factors: list[Expression], over: NodeSet, taken: NodeSet
) -> tuple[list[Expression], NodeSet]:
    """Merge inner sums with the outer one, where their variables mean nothing else there."""
    opened: list[Expression] = []
    for factor in factors:
        if isinstance(factor, Sum) and factor.random & over and not factor.over & taken:
            opened += factors_of(factor.body)
            over |= factor.over
            taken |= factor.over
        else:
            opened.append(factor)
    return opened, over


def _without_barren(factors: list[Expression], over: NodeSet) -> tuple[list[Expression], NodeSet]:
    """Sum out, inside its own factor, each variable that no other factor reads."""
    while True:
        read = 0
        for factor in factors:
            read |= factor.free & ~factor.random
        barren, kept = over & ~read, list[Expression]()
        for factor in factors:
            gone = factor.random & barren
            if gone == factor.random:
                over &= ~gone
            elif gone and isinstance(factor, Probability):
                kept.append(Probability(factor.random & ~gone, factor.free & ~gone, factor.setting))
                over &= ~gone
            else:
                kept.append(factor)
        if len(kept) == len(factors):
            return kept, over
        factors = kept


def _groups(factors: list[Expression], over: NodeSet) -> list[list[Expression]]:
    """The factors, in groups that share no summed variable."""
    groups: list[tuple[NodeSet, list[Expression]]] = []
    for factor in factors:
        scope, joined, apart = factor.free & over, [factor], []
        for other, group in groups:
            if other & scope:
                scope, joined = scope | other, group + joined
            else:
                apart.append((other, group))
        groups = [*apart, (scope, joined)]
    return [group for _, group in groups]
