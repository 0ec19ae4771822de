"""From the text of a query to a `Query`, by recursive descent."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from docause.base.errors import InputError, LimitError
from docause.identification.query import COMPARISONS, SHIFTS, Mention, Query, Term, as_number

MAX_QUERY_LENGTH = 50_000
"""In characters."""

MAX_TERMS = 4
"""Enough for a difference between two effects."""

_THROUGH = r"(?:not\s+)?through\s"
_SIGN = r"[<>]=?(?=\s*[-+.0-9e]++\s*(?:[,|)\]]|\Z|(?:not|through)\s))"
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_EXAMPLE = "a query looks like P(Y=yes | do(X=1), Z=a) or E(Y | do(X=1)) - E(Y | do(X=0))"


def parse_query(text: str | Query) -> Query:
    """Read a query. Its names and states are checked later, against the source."""
    if isinstance(text, Query):
        return text
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"the query is empty or isn't text; {_EXAMPLE}")
    if len(text) > MAX_QUERY_LENGTH:
        raise LimitError(
            f"the query has {len(text):,} characters; the limit is {MAX_QUERY_LENGTH:,}"
        )
    try:
        return _Reader(text).query()
    except InputError as error:
        raise InputError(f"in the query {text.strip()[:200]!r}: {error}") from None


def _sets_what_is_seen(one: Term, other: Term) -> bool:
    seen = {mention.variable for mention in other.outcomes + other.given}
    return any(mention.variable in seen for mention in one.do)


def _roles(term: Term) -> tuple[frozenset[str], ...]:
    parts = (term.outcomes, term.do, term.given)
    return tuple(frozenset(mention.variable for mention in part) for part in parts)


def _checked(term: Term) -> Term:
    ranges = {m.variable: m for m in term.given if m.sign != "="}
    mentions = (*term.outcomes, *term.do, *(m for m in term.given if m.sign == "="))
    mentions += tuple(ranges.values())
    if len({mention.variable for mention in mentions}) < len(mentions):
        raise _named_twice(term, mentions)
    for mention in (term.outcomes + term.do)[len(term.outcomes) == 1 :]:
        if mention.sign in COMPARISONS:
            raise InputError(
                f"a threshold such as {mention} can only be a condition or the one outcome of P; "
                f"give {mention.variable} a value, or add a column that says whether {mention} "
                "(a name with < or > goes in double quotes)"
            )
    if term.kind == "E" and (len(term.outcomes) > 1 or term.outcomes[0].value is not None):
        raise InputError("E takes one variable without a value; for a state's chance use P")
    values = [mention.variable for mention in term.among if mention.sign == "="]
    for mention in term.among:
        if mention.value is None:
            raise InputError(f"'among {mention}' must give {mention} a value or a range")
        if mention.variable in values and [m.variable for m in term.among].count(mention[0]) > 1:
            raise InputError(f"{mention.variable} is named twice after 'among'")
    return term


def _check_mediation(query: Query) -> None:
    one, other = query.terms[0], query.terms[-1]
    alike = (one.kind, one.outcomes, one.given) == (other.kind, other.outcomes, other.given)
    causes = [[(m.variable, m.sign, m.value is None) for m in term.do] for term in query.terms]
    contrast = len(causes) == 2 and not query.added and len(one.do) == 1
    if not (alike and contrast and causes[0] == causes[1] == [(one.do[0].variable, "=", False)]):
        raise InputError(
            "'through' follows a contrast of two values of one cause, as in "
            "E(Y | do(X=1)) - E(Y | do(X=0)) through M"
        )
    if named := [m.variable for m in one.mentions if m.variable in query.mediators]:
        raise InputError(f"{named[0]} can't be a mediator and have another part in the query")


def _days_since_1970(variable: str, threshold: str) -> str:
    """A date as tables hold it."""
    from datetime import date

    try:
        return str((date.fromisoformat(threshold) - date(1970, 1, 1)).days)
    except ValueError:
        raise InputError(
            f"the threshold for {variable} must be a number, not {threshold!r}; a date is written "
            "as 2024-03-31"
        ) from None


def _as_shift(mention: Mention) -> Mention:
    """`X+=1` was read as the variable `X+` with the value 1."""
    name, sign = mention.variable[:-1].rstrip(), mention.variable[-1:] + mention.sign
    if name and sign in SHIFTS and as_number(mention.value or "") is not None:
        return Mention(name, mention.value, sign)
    return mention


def _named_twice(term: Term, mentions: Sequence[Mention]) -> InputError:
    setting = {mention.variable for mention in term.do}
    if both := [mention for mention in term.given if mention.variable in setting]:
        return InputError(
            f"{both[0].variable} is both set and seen; for those who would have had that value "
            f"by themselves, end the query with 'among {both[0]}'"
        )
    names = Counter(mention.variable for mention in mentions)
    return InputError(f"{names.most_common(1)[0][0]} is named twice in one term")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


class _Reader:
    def __init__(self, text: str) -> None:
        self.rest = text.strip()

    def take(self, pattern: str) -> str | None:
        found = _compiled(pattern).match(self.rest)
        if found is None:
            return None
        self.rest = self.rest[found.end() :].lstrip()
        return found[0]

    def skip(self, mark: str) -> bool:
        if found := self.rest.startswith(mark):
            self.rest = self.rest[1:].lstrip()
        return found

    def expect(self, pattern: str, wanted: str) -> str:
        found = self.take(pattern)
        if found is None:
            raise self.lacking(wanted)
        return found

    def lacking(self, wanted: str) -> InputError:
        place = f"at {self.rest[:30]!r}" if self.rest else "at the end"
        return InputError(f"expected {wanted} {place}; {_EXAMPLE}")

    def query(self) -> Query:
        signed = self.contrast(nested=False)
        if ratio := len(signed) == 1 and self.skip("/"):
            signed.append((-1, self.term()))
        terms, compliers = [term for _, term in signed], False
        direct, mediators = self.through()
        if self.rest and self.take(r"among\b"):
            compliers = bool(self.take(r"(?:the\s+)?compliers\Z"))
            among = () if compliers else self.mentions("")
            terms = [replace(term, among=among) for term in terms]
        if not mediators:
            direct, mediators = self.through()
        if self.rest:
            raise self.lacking("the end of the query")
        if len(terms) == 2 and _sets_what_is_seen(*terms) and _sets_what_is_seen(*terms[::-1]):
            raise InputError("each term sets something that the other sees; ask them one by one")
        if len(terms) > 2 and len(set(map(_roles, terms))) > 1:
            raise InputError("more than two terms must all set and see the same variables")
        added = tuple(place for place, (sign, _) in enumerate(signed) if place and sign > 0)
        query = Query(tuple(map(_checked, terms)), added, ratio, compliers, mediators, direct)
        if mediators:
            _check_mediation(query)
        return query.plain("'among compliers' can't go with") if compliers else query

    def through(self) -> tuple[bool, tuple[str, ...]]:
        """Whether it is `not through`, and the mediators."""
        if not self.rest or not (opening := self.take(_THROUGH)):
            return False, ()
        named = self.mentions("")
        if valued := [mention for mention in named if mention.value is not None]:
            raise InputError(f"a mediator takes no value; to hold it fixed, use do({valued[0]})")
        return opening[0] in "nN", tuple(dict.fromkeys(mention.variable for mention in named))

    def contrast(self, *, nested: bool) -> list[tuple[int, Term]]:
        """Terms with their signs. Brackets may group them, one level deep."""
        signed, sign = list[tuple[int, Term]](), 1
        while True:
            if not nested and self.rest.startswith(("(", "[")):
                closing = ")" if self.take(r"[(\[]") == "(" else "]"
                signed += [(sign * own, term) for own, term in self.contrast(nested=True)]
                if not self.skip(closing):
                    raise self.lacking(repr(closing))
            else:
                signed.append((sign, self.term()))
            if len(signed) > MAX_TERMS:
                raise InputError(f"a query has at most {MAX_TERMS} terms")
            if not self.rest or not (mark := self.take(r"[-+\u2212\u2013]")):
                return signed
            sign = 1 if mark == "+" else -1

    def term(self) -> Term:
        opening = self.expect(r"(?:Pr?|E)\s*[(\[]", "P( or E(")
        closing = ")" if opening.endswith("(") else "]"
        if self.take(r"do\s*\("):
            raise InputError(f"do() goes after the bar; {_EXAMPLE}")
        outcomes = self.mentions(closing)
        do: list[Mention] = []
        given: list[Mention] = []
        more = self.skip("|")
        while more:
            if self.take(r"do\s*\("):
                do += self.mentions(")", setting=True)
                if not self.skip(")"):
                    raise self.lacking("',' or ')'")
            else:
                given.append(self.mention(closing))
            more = self.skip(",")
        if not self.skip(closing):
            raise self.lacking(f"{closing!r} (a name with ,()|= goes in double quotes)")
        return Term("E" if opening[0] in "Ee" else "P", outcomes, tuple(do), tuple(given))

    def mentions(self, closing: str, *, setting: bool = False) -> tuple[Mention, ...]:
        read = self.setting if setting else self.mention
        mentions = [read(closing)]
        while self.skip(","):
            mentions.append(read(closing))
        return tuple(mentions)

    def setting(self, closing: str) -> Mention:
        if not self.rest.startswith(("'", '"')):
            return _as_shift(self.mention(closing))
        if (mention := self.mention(closing)).value is None and (sign := self.take("[-+*]=")):
            if as_number(size := self.word(closing, "a number", "[<>]")) is None:
                raise InputError(f"the shift of {mention} must be a number, not {size!r}")
            return Mention(mention.variable, size, sign)
        return mention

    def mention(self, closing: str) -> Mention:
        variable = self.word(closing, "a variable", f"(?:(?!{_SIGN})[<>])", "=")
        sign = self.take(f"=|{_SIGN}") if self.rest.startswith(("=", "<", ">")) else None
        if sign is None:
            return Mention(variable)
        value = self.word(closing, f"a value for {variable}", "[<>]")
        if sign != "=" and as_number(value) is None:
            value = _days_since_1970(variable, value)
        return Mention(variable, value, sign)

    def word(self, closing: str, wanted: str, angle: str, stops: str = "") -> str:
        """Outside all brackets, `among` and `through` end it too."""
        quoted = self.take(_QUOTED) if self.rest.startswith(("'", '"')) else None
        if quoted is None:
            space = r"\s" if closing else rf"(?!\s(?:among\s|{_THROUGH}))\s"
            letters = rf"[^{closing}{stops},()|<>\s]++"
            return self.expect(f'(?!")(?:{letters}|{space}|{angle})++', wanted).rstrip()
        try:
            return str(json.loads(quoted, strict=False)) if quoted[0] == '"' else quoted[1:-1]
        except json.JSONDecodeError:
            raise InputError(f"the backslash in {quoted} must be doubled") from None
