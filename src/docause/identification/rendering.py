"""A formula as text and as LaTeX."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from docause.base.errors import LimitError
from docause.graphs.nodesets import NodeSet, first, members
from docause.identification.expressions import (
    Conditional,
    Expression,
    Probability,
    Product,
    Sum,
    factors_of,
    summed,
)
from docause.identification.query import Mention, Query, spelled

MAX_PROBABILITIES = 200_000
"""Written out, a formula can be exponentially longer than the graph."""

_SPECIAL = re.compile(r"[\\{}$&#^_%~<>|]")
_LATEX_WORDS = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "|": "bar"}
_LATEX_WORDS |= {"<": "less", ">": "greater"}


class Written(NamedTuple):
    """One term's expression, with what it takes to write it."""

    expression: Expression
    values: Mapping[int, Mention]
    """The term's variables, with the value of each that has one."""
    mean_of: NodeSet = 0


class Formula(str):
    """A formula as text. `latex` is the same in LaTeX; `terms` hold the trees, over `names`."""

    names: Sequence[str]
    terms: tuple[Written, ...]
    query: Query | None
    """What joins the terms. Without one, the second is taken from the first."""

    def __new__(
        cls, names: Sequence[str], terms: tuple[Written, ...], query: Query | None = None
    ) -> "Formula":
        formula = super().__new__(cls, _written(names, terms, query, _TEXT))
        vars(formula).update(names=names, terms=terms, query=query)
        return formula

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a formula can't be changed")

    def __reduce__(self) -> tuple[type["Formula"], tuple[object, ...]]:
        return Formula, (self.names, self.terms, self.query)

    @property
    def latex(self) -> str:
        """The formula for LaTeX's mathematics mode."""
        return _written(self.names, self.terms, self.query, _LATEX)

    def _repr_latex_(self) -> str:
        return f"${self.latex}$"


class _Style(NamedTuple):
    word: Callable[[str], str]
    bar: str
    do: str
    total: str
    ratio: str
    group: str
    times: str
    signs: Mapping[str, str]


def _latex_word(word: str) -> str:
    if re.fullmatch(r"[A-Za-z]|-?[0-9.]+", word):
        return word
    escaped = _SPECIAL.sub(
        lambda sign: (
            rf"\text{_LATEX_WORDS[sign[0]]}{{}}" if sign[0] in _LATEX_WORDS else f"\\{sign[0]}"
        ),
        word,
    )
    return rf"\text{{{escaped}}}"


_TEXT = _Style(spelled, " | ", "do(%s)", "sum_{%s} %s", "(%s) / (%s)", "[%s]", " ", {})
_LATEX = _Style(
    _latex_word,
    r" \mid ",
    r"\mathrm{do}(%s)",
    r"\sum_{%s} %s",
    r"\frac{%s}{%s}",
    r"\left[%s\right]",
    r"\, ",
    {">=": r" \ge ", "<=": r" \le "},
)


def _written(
    names: Sequence[str], terms: Sequence[Written], query: Query | None, style: _Style
) -> str:
    parts = [_Writer(names, style).term(term) for term in terms]
    if query and query.ratio:
        return style.ratio % tuple(parts)
    if any(style.total[:4] in part for part in parts[:-1]):
        parts = [style.group % part for part in parts]
    return query.joined(parts) if query else " - ".join(parts)


class _Scope(NamedTuple):
    labels: dict[int, str]
    primes: dict[int, int]
    """For each node, how many variables of that name are in use."""


class _Writer:
    """Index `len(names) + i` stands for the value that node i would have had by itself."""

    def __init__(self, names: Sequence[str], style: _Style) -> None:
        self.names, self.style, self.count = names, style, 0

    def term(self, term: Written) -> str:
        scope = _Scope({}, {node % len(self.names): 1 for node in term.values})
        for node, (_, value, sign) in term.values.items():
            shown = (
                "" if value is None else self.style.signs.get(sign, sign) + self.style.word(value)
            )
            scope.labels[node] = self.name(node) + shown
        for node, mention in term.values.items():
            outcome = term.expression.random >> node & 1
            if outcome and mention.sign != "=" and not _has_plain_mean(term.expression, 1 << node):
                passing, scope.labels[node] = scope.labels[node], self.name(node)
                return self.style.total % (passing, self.write(term.expression, scope))
        if not term.mean_of or _has_plain_mean(term.expression, term.mean_of):
            return self.write(term.expression, scope, term.mean_of)
        name = self.name(first(term.mean_of))
        return self.style.total % (
            name,
            name + self.style.times + self.write(term.expression, scope),
        )

    def name(self, node: int) -> str:
        return self.style.word(self.names[node % len(self.names)])

    def write(self, part: Expression, scope: _Scope, mean_of: NodeSet = 0) -> str:
        if isinstance(part, Probability):
            return self.probability(part, scope, "E" if part.random == mean_of else "P")
        if isinstance(part, Sum):
            inner = self.bound(part.over, scope)
            body = self.write(part.body, inner, mean_of)
            return self.style.total % (self.listed(part.over, inner), body)
        if isinstance(part, Conditional):
            below = summed(part.random, part.body)
            return self.style.ratio % (self.write(part.body, scope), self.write(below, scope))
        assert isinstance(part, Product)  # bounds are never written out
        plain = [factor for factor in part.factors if isinstance(factor, Probability)]
        texts = [self.write(factor, scope, mean_of) for factor in plain]
        others = [factor for factor in part.factors if not isinstance(factor, Probability)]
        for place, factor in enumerate(others, 1):
            text = self.write(factor, scope, mean_of)
            last = place == len(others) and isinstance(factor, Sum)
            texts.append(text if last else self.style.group % text)
        return self.style.times.join(texts) or "1"

    def probability(self, part: Probability, scope: _Scope, letter: str) -> str:
        self.count += 1
        if self.count > MAX_PROBABILITIES:
            raise LimitError(f"the formula has over {MAX_PROBABILITIES:,} factors when written out")
        conditions = []
        if part.random & part.setting:
            letter = "w"  # any weights will do; the numbers use the experiment's own shares
        elif part.setting:
            setting = [
                scope.labels[node] if part.free >> node & 1 else self.name(node)
                for node in members(part.setting)
            ]
            conditions.append(self.style.do % ", ".join(setting))
        if seen := part.given if letter == "w" else part.given & ~part.setting:
            conditions.append(self.listed(seen, scope))
        bar = self.style.bar + ", ".join(conditions) if conditions else ""
        return f"{letter}({self.listed(part.random, scope)}{bar})"

    def listed(self, nodes: NodeSet, scope: _Scope) -> str:
        if nodes and not nodes & nodes - 1:
            return scope.labels[nodes.bit_length() - 1]
        return ", ".join([scope.labels[node] for node in members(nodes)])

    def bound(self, nodes: NodeSet, scope: _Scope) -> _Scope:
        labels, primes = dict(scope.labels), dict(scope.primes)
        for node in members(nodes):
            used = primes.get(node % len(self.names), 0)
            labels[node] = self.name(node) + "'" * used
            primes[node % len(self.names)] = used + 1
        return _Scope(labels, primes)


def _has_plain_mean(expression: Expression, outcome: NodeSet) -> bool:
    """Whether the outcome stands in one probability only, so that E can take the place of P."""
    while True:
        holders = [factor for factor in factors_of(expression) if factor.free & outcome]
        if len(holders) != 1 or not isinstance(holders[0], Sum):
            break
        expression = holders[0].body
    shadowed = any(not isinstance(f, Probability) for f in factors_of(expression))
    return not shadowed and len(holders) == 1 and holders[0].random == outcome
