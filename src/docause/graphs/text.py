"""The text form of a graph: `A -> B; B -- C`, with an optional first line `kind: pag`."""

import json
import re
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from docause.base.errors import InputError, LimitError
from docause.graphs.marks import MARKS, MIRRORED, Edge

MAX_EDGES = 2_000_000

read_any: Callable[[str], Any]
"""The graph in a text of any language. Those live in a higher folder, so the root supplies it."""

_SIGNS = "|".join(map(re.escape, sorted([*MARKS, *MIRRORED], key=len, reverse=True)))
# A circle is a letter, so a mark that starts or ends with one must stand apart from the name.
_MARK = rf'(?>(?:{_SIGNS})(?:(?<!o)|(?![^\s"])))'
_LETTERS = r'[^\s,;#"<>:?-]++'
_BARE = rf"(?!{_MARK})(?:{_LETTERS}|-(?![->])|\?(?!\?))++(?::[0-9]++)?"
_NAME = rf'(?:{_BARE}|"(?:[^"\\\n]|\\.)*+")'
_SPACE, _BETWEEN, _END = r"[^\S\n]*+", r"[\s;]*+(?:#.*+[\s;]*+)*+", r"(?![^\n;#])"
_LIST = rf"{_NAME}(?:{_SPACE},{_SPACE}{_NAME})*+"
_STEP = re.compile(
    rf"(?:({_LIST}){_SPACE}(?:({_MARK}){_SPACE}(?=({_LIST}))(?:\3{_SPACE}{_END})?|{_END})|(.+))"
    + _BETWEEN
)
"""Lone names; or an edge, less its second end if a chain goes on from there; or else a fault."""
_BEGUN = re.compile(rf"(?:({_LIST}){_SPACE}(?:({_MARK}){_SPACE})?)?")
_HEADING = re.compile(rf"{_BETWEEN}(?:(?i:kind){_SPACE}:{_SPACE}(\w*+){_SPACE}{_END}{_BETWEEN})?")
_ONE_NAME, _GOES_ON = re.compile(_NAME), re.compile(_SPACE + _MARK)
_PLAIN = re.compile(r"[\w.]+(?::[0-9]+)?")


def quoted(name: str) -> str:
    """A name as the text form spells it: in double quotes unless it is a plain word."""
    return name if _PLAIN.fullmatch(name) and name != "o" else json.dumps(name, ensure_ascii=False)


def format_graph(kind: str, nodes: Iterable[str], edges: Iterable[Edge]) -> str:
    """One line for the kind, one for each edge, and one for each node without an edge."""
    lines = [f"kind: {kind}"]
    joined: set[str] = set()
    for a, mark, b in edges:
        lines.append(f"{quoted(a)} {mark} {quoted(b)}")
        joined.update((a, b))
    return "\n".join(lines + [quoted(node) for node in nodes if node not in joined])


def parse_graph(text: str) -> tuple[str | None, list[str], list[tuple[str, str, str]]]:
    """The stated kind, names that may have no edge, and the edges.

    `A -> B -> C` is two edges, and `A, B -> X, Y` is four.
    """
    heading = _HEADING.match(text)
    assert heading is not None
    steps = _STEP.findall(text, heading.end())
    if '"' in text or "," in text or any(map(itemgetter(3), steps)):
        steps = []
        for step in _STEP.finditer(text, heading.end()):
            try:
                steps += _spelled_out(step, len(steps))
            except InputError as error:
                line = text.count("\n", 0, step.start()) + 1
                raise type(error)(f"line {line}: {error}") from None
    nodes = [a for a, mark, *_ in steps if not mark]
    return heading[1] and heading[1].lower(), nodes, [step[:3] for step in steps if step[1]]


def check_edge_count(count: int) -> None:
    """Refuse more edges than the limit, before they are spelled out."""
    if count > MAX_EDGES:
        raise LimitError(f"the graph has more than the limit of {MAX_EDGES:,} edges")


def _spelled_out(step: re.Match[str], earlier: int) -> list[tuple[str, str, str]]:
    """A step's edges or lone names, out of their quotes."""
    first, mark, second, fault = step.groups("")
    if fault:
        raise _expected(fault.rstrip())
    these, those = (list(map(_unquoted, _ONE_NAME.findall(end))) for end in (first, second))
    if len(those) > 1 and _GOES_ON.match(step.string, step.end(3)):
        raise InputError(
            f"{second!r} may be a list, or end one edge and start the next; put ; between edges"
        )
    check_edge_count(earlier + len(these) * len(those))
    return [(a, mark, b) for a in these for b in those or [""]]


def _expected(rest: str) -> InputError:
    begun = _BEGUN.match(rest)
    assert begun is not None
    (name, mark), rest = begun.groups(), rest[begun.end() :]
    if mark and rest[:1] in ("", ";", "#"):
        return InputError(f"a name is missing after '{name} {mark}'")
    wanted = f"a mark ({', '.join(MARKS)})" if name and not mark else "a name"
    return InputError(
        f"expected {wanted} at {rest[:30]!r}; a name with spaces or signs goes in double quotes"
    )


def _unquoted(word: str) -> str:
    try:
        return str(json.loads(word, strict=False)) if word.startswith('"') else word
    except json.JSONDecodeError:
        raise InputError(f"the backslash in {word} must be doubled") from None
