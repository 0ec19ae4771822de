"""Reading knowledge in our text form and in Tetrad's."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from docause.base.errors import InputError, located, suggestion
from docause.base.files import FilePath, read_text
from docause.discovery.knowledge.rules import Knowledge, Rule, before_rules, tier_rules

Line = tuple[str, str]
"""A line's text and its place."""

_OPENED = r'"(?:[^"\\]|\\.)*+'
_QUOTED = re.compile(_OPENED + '"')
_TOKEN = re.compile(rf'{_OPENED}"?|#.*|<->|->|<-|--|(?:(?!->|--)[^\s;,#"<>:])+|\S')
_MARKS = ("->", "<-", "--")
_KEYWORDS = {
    "require": "required",
    "required": "required",
    "forbid": "forbidden",
    "forbidden": "forbidden",
    "tier": "tier",
}
_SECTIONS = (
    "addtemporal",
    "tierstructure",
    "forbiddirect",
    "requiredirect",
    "forbiddengroup",
    "requiredgroup",
)
_TIER_NUMBER = re.compile(r"([0-9]{1,9})([*-]*)(?:\s+(.*))?")


def read_knowledge(path: FilePath) -> Knowledge:
    """The knowledge in a file of either form."""
    return parse_knowledge(read_text(path), source=str(path))


def parse_knowledge(text: str, *, source: str = "the knowledge") -> Knowledge:
    """Read `require A -> B; forbid C -> A; tier A, B; tier C; A before D`, or Tetrad's sections."""
    numbered = enumerate(text.split("\n"), start=1)
    lines = [(line.strip(), f"{source}, line {number}") for number, line in numbered]
    lines = [line for line in lines if line[0] and not line[0].startswith(("#", "//"))]
    opening = lines[0][0].lower() if lines else ""
    is_tetrad = opening.startswith("/knowledge") or opening in _SECTIONS
    return Knowledge(tuple(_tetrad_rules(lines) if is_tetrad else _own_rules(lines)))


def quoted(name: str) -> str:
    """A column's name as a statement must have it. One that exists is never read as a wildcard."""
    bare = re.fullmatch(r"\w+", name) and name.lower() not in (*_KEYWORDS, "before", "kind")
    return name if bare else json.dumps(name, ensure_ascii=False)


def _own_rules(lines: Sequence[Line]) -> list[Rule]:
    rules: list[Rule] = []
    tiers, is_graph = [], bool(lines) and lines[0][0].lower().startswith("kind:")
    for line, place in lines:
        with located(place):
            for tokens in _statements(line):
                words = [token for token in tokens if token != ","]
                if len(words) <= is_graph:  # a graph also lists its nodes without edges
                    continue
                if len(groups := _split_at_before(tokens)) > 1:
                    rules += before_rules([_names(group) for group in groups], place)
                    continue
                kind, rest = _keyword(words)
                if kind == "tier":
                    tiers.append((_names(rest), place))
                elif kind:
                    rules += _arrows("required" if kind == "required" else "forbidden", rest, place)
    return rules + tier_rules(tiers)


def _statements(line: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in [*_TOKEN.findall(line), ";"]:
        if token != ";" and not token.startswith("#"):
            words.append(token)
        elif words:
            yield words
            words = []


def _split_at_before(tokens: list[str]) -> list[list[str]]:
    """The groups of `a, b before c`. Where only a name can stand, `before` is a column's name."""
    if tokens[0].lower() == "tier" or any(token in _MARKS for token in tokens):
        return []
    groups: list[list[str]] = [[]]
    for previous, token, following in zip([",", *tokens], tokens, [*tokens[1:], ","], strict=False):
        if token.lower() == "before" and groups[-1] and "," not in (previous, following):
            groups.append([])
        elif token != ",":
            groups[-1].append(token)
    return groups


def _keyword(words: list[str]) -> tuple[str | None, list[str]]:
    """What a statement says. Arrows alone are required, so a saved DAG can serve as knowledge."""
    opening = words[0].lower()
    if words[1:2] == [":"] and opening == "kind":
        return None, []
    if len(words) > 1 and words[1] in _MARKS:
        return "required", words
    if opening not in _KEYWORDS:
        hint = suggestion(opening, ["require", "forbid", "tier"])
        hint += "" if hint.endswith("?") else ", or else write `A before B` or `A -> B`"
        raise InputError(f"a statement can't start with {words[0][:30]!r}{hint}")
    if opening == "tier" and words[2:3] == [":"]:
        raise InputError("tiers take no number or label: write `tier A, B`, the earliest first")
    return _KEYWORDS[opening], words[2:] if words[1:2] == [":"] else words[1:]


def _arrows(kind: Literal["required", "forbidden"], words: list[str], place: str) -> Iterator[Rule]:
    """The rules of a chain such as `A, B -> C <- D`."""
    marks = [at for at, word in enumerate(words) if word in _MARKS]
    groups = [_names(words[a + 1 : b]) for a, b in pairwise([-1, *marks, len(words)])]
    if not marks:
        raise InputError("expected an arrow, such as `A -> B`")
    for at, (left, right) in zip(marks, pairwise(groups), strict=True):
        if words[at] == "--" and kind == "required":
            raise InputError("a required edge needs a direction: write `->`")
        if words[at] != "<-":
            yield Rule(kind, left, right, place)
        if words[at] != "->":
            yield Rule(kind, right, left, place)


def _names(words: Sequence[str]) -> tuple[str, ...]:
    if not words:
        raise InputError("a name is missing")
    for word in words:
        if word in (*_MARKS, "<->", "<", ">", ":"):
            raise InputError(
                f"expected a name at {word!r}; a name with spaces or signs goes in double quotes"
            )
    return tuple(map(_unquoted, words))


def _unquoted(word: str) -> str:
    if word.startswith('"') and not _QUOTED.fullmatch(word):
        raise InputError(f"the double quotes are not closed at {word[:30]}")
    try:
        return str(json.loads(word, strict=False)) if word.startswith('"') else word
    except json.JSONDecodeError:
        raise InputError(f"the backslash in {word} must be doubled") from None


def _tetrad_rules(lines: Sequence[Line]) -> list[Rule]:
    heading = lines[0][0].lower()
    has_heading = heading.startswith("/knowledge")
    name = re.compile(r'"([^"]*)"|([^,\s][^,]*)' if "comma" in heading else r'"([^"]*)"|([^,\s]+)')
    sections: list[tuple[str, list[Line]]] = []
    for line, place in lines[has_heading:]:
        opening = line.split()[0].lower()
        if opening in _SECTIONS:
            sections.append((opening, []))
        elif sections:
            sections[-1][1].append((line, place))
        else:
            raise InputError(f"{place}: unknown section {line!r}{suggestion(line, _SECTIONS)}")
    rules: list[Rule] = []
    for section, body in sections:
        if section in ("addtemporal", "tierstructure"):
            rules += _tetrad_tiers(body, name)
        else:
            rules += _tetrad_arrows(section, [(_split(line, name), place) for line, place in body])
    return rules


def _split(line: str, name: re.Pattern[str]) -> tuple[str, ...]:
    return tuple(quoted or bare.strip() for quoted, bare in name.findall(line))


def _tetrad_tiers(body: Sequence[Line], name: re.Pattern[str]) -> list[Rule]:
    """A `*` after a tier's number forbids edges within it, and a `-` edges past the next tier."""
    tiers: dict[int, tuple[tuple[str, ...], str, str]] = {}
    for line, place in body:
        if not (parts := _TIER_NUMBER.fullmatch(line)):
            hint = suggestion(line, _SECTIONS) if " " not in line else ""
            raise InputError(f"{place}: expected a tier's number at {line[:30]!r}{hint}")
        names, flags, _ = tiers.get(int(parts[1]), ((), "", ""))
        tiers[int(parts[1])] = names + _split(parts[3] or "", name), flags + parts[2], place
    rules = tier_rules((names, place) for _, (names, _, place) in sorted(tiers.items()))
    for number, (names, flags, place) in tiers.items():
        if "*" in flags:
            rules.append(Rule("forbidden", names, names, place))
        if "-" in flags:
            far = tuple(n for later, tier in tiers.items() if later > number + 1 for n in tier[0])
            rules.append(Rule("forbidden", names, far, place))
    return rules


def _tetrad_arrows(section: str, body: Sequence[tuple[tuple[str, ...], str]]) -> Iterator[Rule]:
    kind: Literal["required", "forbidden"] = "required" if "require" in section else "forbidden"
    if section.endswith("direct"):
        for names, place in body:
            if len(names) != 2:
                raise InputError(f"{place}: expected two names, a cause and its effect")
            yield Rule(kind, names[:1], names[1:], place)
        return
    if len(body) % 2:
        raise InputError(f"{body[-1][1]}: a line of causes needs a line of effects after it")
    for (causes, place), (effects, _) in zip(body[::2], body[1::2], strict=True):
        yield Rule(kind, causes, effects, place)
