"""A query as a value: `P(Y=yes | do(X=1), Z=a)`, `E(Y | do(X=1)) - E(Y | do(X=0))`."""

import json
import math
import operator
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from docause.base.errors import InputError, unknown_name

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
SHIFTS = {"+=": operator.add, "-=": operator.sub, "*=": operator.mul}
_LIKE_AN_OPERATOR = re.compile(r"[<>]|[-+*]\Z")
_PLAIN = re.compile(
    r"""(?i)(?!.*\s(?:among|through)\s)[^\s,()\[\]|="'](?:[^,()\[\]|=\n]*[^\s,()\[\]|=])?"""
)


class Mention(NamedTuple):
    """A variable in a query. Without a value it ranges over its states."""

    variable: str
    value: str | None = None
    sign: str = "="
    """A comparison such as `>` makes the value a threshold. In do(), `+=`, `-=` or `*=` makes it
    a shift of each unit's own value."""

    @property
    def is_shift(self) -> bool:
        """Whether it is like `X+=0.5`."""
        return self.sign in SHIFTS

    def agrees(self, other: "Mention") -> bool:
        """Whether both give one variable the same value."""
        alike = self.sign == other.sign == "=" and self.variable == other.variable
        return (
            alike
            and None not in (self.value, other.value)
            and _meaning(self.value or "") == _meaning(other.value or "")
        )

    def applied(self, numbers: Any) -> Any:
        """Each number, shifted."""
        return SHIFTS[self.sign](numbers, float(self.value or ""))

    def passes(self, numbers: Any) -> Any:
        """Whether each number is on the side of the threshold that is asked about."""
        return COMPARISONS[self.sign](numbers, float(self.value or ""))

    def __str__(self) -> str:
        name = self.variable
        name = _quoted(name) if _LIKE_AN_OPERATOR.search(name) else spelled(name)
        return name if self.value is None else f"{name}{self.sign}{spelled(self.value)}"


@dataclass(frozen=True)
class Term:
    """One probability or expectation."""

    kind: Literal["P", "E"]
    outcomes: tuple[Mention, ...]
    do: tuple[Mention, ...] = ()
    given: tuple[Mention, ...] = ()
    """What is seen after the intervention."""
    among: tuple[Mention, ...] = ()
    """Facts of the actual world, where nothing is set: `X=1` is "the treated"."""

    @property
    def shifts(self) -> tuple[Mention, ...]:
        """The causes that are moved from each unit's own value."""
        return tuple(mention for mention in self.do if mention.is_shift)

    @property
    def is_of_the_treated(self) -> bool:
        """Whether its only fact is a value of the one variable that it sets."""
        pair = [(mention.variable, mention.sign) for mention in self.do + self.among]
        return len(self.do) == len(self.among) == 1 and pair[0] == pair[1]

    @property
    def mentions(self) -> tuple[Mention, ...]:
        """Every variable of the term."""
        return self.outcomes + self.do + self.given + self.among

    @property
    def threshold(self) -> Mention | None:
        """The outcome, if it is a comparison such as `Y>3`."""
        return None if self.outcomes[0].sign == "=" else self.outcomes[0]

    @property
    def changes_nothing(self) -> bool:
        """Whether the cause is set to the value that it has anyway."""
        return self.is_of_the_treated and self.do[0].agrees(self.among[0])

    def __str__(self) -> str:
        conditions = [f"do({_listed(self.do)})"] * bool(self.do) + list(map(str, self.given))
        bar = f" | {', '.join(conditions)}" if conditions else ""
        return f"{self.kind}({_listed(self.outcomes)}{bar})"


@dataclass(frozen=True)
class Query:
    """A term, a contrast of terms, or the ratio of two."""

    terms: tuple[Term, ...]
    added: tuple[int, ...] = ()
    """The places of the later terms that are added. The others are subtracted."""
    ratio: bool = False
    compliers: bool = False
    """Whether it is asked of the units whose treatment an instrument decides."""
    mediators: tuple[str, ...] = ()
    direct: bool = False
    """Whether it asks for the effect `not through` the mediators."""
    each: Any = field(default=None, compare=False, repr=False)
    """A `Table`, for one answer to each row as if its cells stood after `among`. Its columns are
    typed as the source's are; states that the source lacks come after those that it has."""

    @property
    def feature(self) -> str:
        """What it has beyond do(), conditions and "the treated", in words; or nothing."""
        if self.mediators:
            return "'through'"
        if self.each is not None:
            return "the option each"
        if shifts := [mention for term in self.terms for mention in term.shifts]:
            return f"a shift such as {shifts[0]}"
        plain = all(not term.among or term.is_of_the_treated for term in self.terms)
        return "" if plain else f"'among {_listed(self.terms[0].among)}'"

    def plain(self, refusal: str) -> "Query":
        """The query, if it has no such feature. Else `refusal` says who can't serve it."""
        if self.feature:
            raise InputError(f"{refusal} {self.feature}")
        return self

    def with_names(self, names: Container[str]) -> "Query":
        """`do(CD4+=1)` sets CD4+ to 1, if there is a variable of that name."""

        def read(one: Mention) -> Mention:
            whole = one.variable + one.sign[0]
            return Mention(whole, one.value) if one.is_shift and whole in names else one

        terms = (replace(term, do=tuple(map(read, term.do))) for term in self.terms)
        return replace(self, terms=tuple(terms))

    @property
    def signs(self) -> list[int]:
        """The sign of each term in a contrast."""
        return [1 if place in (0, *self.added) else -1 for place in range(len(self.terms))]

    @property
    def ranges(self) -> list[Mention]:
        """The conditions that are ranges, such as `age>50`."""
        return [mention for term in self.terms for mention in term.given if mention.sign != "="]

    def joined(self, texts: Sequence[str]) -> str:
        """A text for each term, with the operators between them."""
        operators = [" / "] if self.ratio else [" + " if s > 0 else " - " for s in self.signs[1:]]
        return texts[0] + "".join(map(operator.add, operators, texts[1:]))

    @property
    def variables(self) -> list[str]:
        """Every variable that the query names, in the order written."""
        named = [mention.variable for term in self.terms for mention in term.mentions]
        return list(dict.fromkeys([*named, *self.mediators]))

    @property
    def ranging(self) -> list[str]:
        """The variables left without a value. An answer has a row for each combination."""
        mentions = (m for term in self.terms for m in term.mentions[term.kind == "E" :])
        return list(dict.fromkeys(m.variable for m in mentions if m.value is None))

    def __str__(self) -> str:
        among = "compliers" if self.compliers else _listed(self.terms[0].among)
        through = f"{'not ' * self.direct}through {_listed(list(map(Mention, self.mediators)))}"
        endings = [through] * bool(self.mediators) + [f"among {among}"] * bool(among)
        return " ".join([self.joined(list(map(str, self.terms))), *endings])


def spelled(word: str) -> str:
    """A name or state as a query spells it: in double quotes if it would be misread."""
    return word if word.isalnum() or _PLAIN.fullmatch(word) else _quoted(word)


def as_number(word: str) -> float | None:
    """The finite number that a state or value spells, if it is one."""
    try:
        number = float(word)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in word else None


def state_number(state: str) -> float | None:
    """The same, where true and false also stand for 1 and 0."""
    return {"true": 1.0, "false": 0.0}.get(state.lower(), as_number(state))


def state_index(variable: str, value: str, states: Sequence[str]) -> int:
    """Which state a value names: as spelled, or else as the same number or truth value."""
    if value in states:
        return states.index(value)
    same = [place for place, state in enumerate(states) if _meaning(state) == _meaning(value)]
    # Stata and others keep 1.39 in single precision, which reads back as 1.3899999856948853.
    same = same or [place for place, state in enumerate(states) if _is_near(state, value)]
    if len(same) != 1:
        raise InputError(f"{variable}: {unknown_name('state', value, states)}")
    return same[0]


def _quoted(word: str) -> str:
    return json.dumps(word, ensure_ascii=False)


def _is_near(state: str, value: str) -> bool:
    own, asked = state_number(state) or 0.0, state_number(value) or 0.0
    return bool(own % 1) and math.isclose(own, asked, rel_tol=1e-7)


def _meaning(word: str) -> float | str:
    return word if (number := state_number(word)) is None else number


def _listed(mentions: Sequence[Mention]) -> str:
    return ", ".join(map(str, mentions))
