"""Goals as text: `Y` or `Y=good`, and `max E(Y | do(A, B)) - 2*A subject to Z<5`."""

import math
import re
from dataclasses import dataclass, field

from docause.base.errors import InputError, located
from docause.design.costs import Costs
from docause.identification.query import Mention, Query
from docause.identification.query_parser import MAX_QUERY_LENGTH, parse_query

_BEST = re.compile(r"(max|min)\s+((?:Pr?|E)\s*[(\[].*)", re.IGNORECASE | re.DOTALL)
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_LIMITS = re.compile(rf"{_QUOTED}|(\bsubject\s+to\b)", re.IGNORECASE)
_PRICE = re.compile(rf"{_QUOTED}|([-+])\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{{1,2}})?)\s*\*")
_EXAMPLE = "a best setting is asked as max E(Y | do(A, B)) - 2*A subject to Z<5"


@dataclass(frozen=True)
class Goal:
    """An outcome whose drivers are wanted or, given a sign, whose best setting is."""

    text: str
    outcome: Mention
    sign: int = 0
    """1 for the greatest mean, and -1 for the least."""
    factors: tuple[Mention, ...] = ()
    """What is set. One with a value is held there."""
    prices: dict[str, float] = field(default_factory=dict)
    """What each unit of a factor adds to the outcome."""
    limits: tuple[Mention, ...] = ()
    """Bounds on the means of other variables."""

    @property
    def variables(self) -> list[str]:
        """Every variable that it names."""
        return [one.variable for one in (self.outcome, *self.factors, *self.limits)]

    def check_possible(self, costs: Costs) -> None:
        """Refuse costs under which no run could serve it."""
        factors = [one.variable for one in self.factors]
        for name in self.variables:
            is_set, prices = name in factors, costs.prices(costs.variables.index(name))
            if prices[not is_set] == math.inf:
                verb = "set" if is_set else "measured"
                raise InputError(f"the costs say that {name} can't be {verb}")
        if not costs.settable & ~(1 << costs.variables.index(self.outcome.variable)):
            raise self.no_cause

    @property
    def no_cause(self) -> InputError:
        """The error for an outcome that nothing settable can move."""
        name = self.outcome.variable
        return InputError(
            f"no possible cause of {name} can be set; list those that can in the costs"
        )


def parse_goal(text: object) -> Goal | None:
    """The goal that a question states, or None if it is to be read as a query."""
    if not isinstance(text, str) or len(text) > MAX_QUERY_LENGTH or not (text := text.strip()):
        return None
    if best := _BEST.fullmatch(text):
        with located(f"in the query {text[:200]!r}"):
            return _best(text, 1 if best[1].lower() == "max" else -1, best[2])
    if "|" in re.sub(_QUOTED, "", text) or re.match(r"(?i)[(\[\s]*(Pr?|E|do)\s*[(\[]", text):
        return None
    try:
        (outcome,) = parse_query(f"P({text})").terms[0].outcomes
    except (InputError, ValueError):  # a name such as `yield (%)` needs no quotes when it is alone
        outcome = Mention(text)
    return Goal(text, outcome)


def parse_question(text: str) -> Goal | Query:
    """What `ask` takes: a best setting, or a query."""
    goal = parse_goal(text)
    return goal if goal and goal.sign else parse_query(text)


def _best(text: str, sign: int, rest: str) -> Goal:
    limits: tuple[Mention, ...] = ()
    if cut := next((found for found in _LIMITS.finditer(rest) if found[1]), None):
        rest, bounds = rest[: cut.start()], re.sub(r"\s+and\s+", ", ", rest[cut.end() :])
        limits = parse_query(f'E("" | {bounds})').terms[0].given
    marks = [found for found in _PRICE.finditer(rest) if found[1]]
    ends = [*(mark.start() for mark in marks), len(rest)]
    prices = {
        _name(rest[mark.end() : end]): float(mark[1] + mark[2])
        for mark, end in zip(marks, ends[1:], strict=True)
    }
    term, *others = parse_query(rest[: ends[0]]).terms
    if others or term.given or term.among or len(term.outcomes) > 1:
        raise InputError(f"it takes one outcome and only do() after the bar; {_EXAMPLE}")
    if all(one.value is not None for one in term.do):
        raise InputError(f"do() needs a variable without a value, to be chosen; {_EXAMPLE}")
    if term.kind == "P" and term.outcomes[0].value is None:
        raise InputError(f"say which state of {term.outcomes[0].variable} is meant")
    done = [one.variable for one in term.do]
    if strange := [name for name in prices if name not in done]:
        raise InputError(f"{strange[0]} has a price but is not in do()")
    for limit in limits:
        if limit.sign == "=" or limit.variable in done:
            raise InputError(
                f"{limit} is no limit on another variable's mean, such as Z<5; "
                "a factor's own range goes in the costs"
            )
    return Goal(text, term.outcomes[0], sign, term.do, prices, limits)


def _name(text: str) -> str:
    return parse_query(f"E({text})").terms[0].outcomes[0].variable
