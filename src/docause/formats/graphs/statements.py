"""The grammar that DOT and dagitty share: nodes, chains of edges, groups and attributes."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from docause.formats.graphs.draft import unsavable_name
from docause.formats.scanner import (
    CLOSE,
    EQUALS,
    OPEN,
    SLASH_COMMENT,
    STRING,
    UNCLOSED_STRING,
    Scanner,
    Token,
    token,
    without_comments,
)
from docause.graphs.text import check_edge_count

MAX_DEPTH = 50

Attributes = dict[str, str]

_HTML = r"<(?!-)(?:[^<>]++|<[^<>]*+>)*+>"
_QUOTED = token(STRING)
_BARE = token(rf"-?(?:[\w.]|[^\x00-\x7f\s])++|{_HTML}")
_PLUS = token(r"\+")
_PORT = token(":")
_SEPARATORS = token("[;,][;,\\s]*+")
_OPEN_LIST, _CLOSE_LIST = token(r"\["), token(r"\]")
_COMMA = token(",")
_DOT_DEFAULTS = token(r"(graph|node|edge)\s*+(?=\[)")
_DAGITTY_DEFAULTS = token(r"(?-i:(graph))\s*+(?=\[)")
_SUBGRAPH = token(rf"subgraph\b\s*+(?:{STRING}|[\w.]++)?(?=\s*+\{{)")
_ESCAPE = re.compile(r'\\(["\\\n])')


class EdgeStatement(NamedTuple):
    """One edge as it is written."""

    first: str
    operator: str
    second: str
    attributes: Attributes
    at: int


@dataclass
class Statements:
    """All that a file says."""

    keyword: str
    settings: Attributes = field(default_factory=dict)
    nodes: dict[str, Attributes] = field(default_factory=dict)
    links: list[EdgeStatement] = field(default_factory=list)


def parse(text: str, *, keywords: str, operators: Token) -> tuple[Statements, Scanner]:
    """Read `keyword name { ... }`, where `keywords` lists the choices, parted by `|`."""
    comment = rf"{SLASH_COMMENT}|\#[^\n]*+"
    scanner = Scanner(
        without_comments(text, comment=comment, string=rf"{UNCLOSED_STRING}|=\s*+{_HTML}")
    )
    wanted = " or ".join(f"'{word} {{'" for word in keywords.split("|"))
    keyword = scanner.expect(token(rf"(?:strict\s++)?({keywords})\b"), wanted)[1].lower()
    parser = _Parser(scanner, operators, Statements(keyword))
    parser.name()
    scanner.expect(OPEN, "'{'")
    parser.group({"graph": parser.found.settings, "node": {}, "edge": {}}, depth=0)
    scanner.accept(_SEPARATORS)
    if not scanner.finished:
        raise scanner.error("there is more after the graph's closing '}'; a file holds one graph")
    return parser.found, scanner


def quoted(name: str) -> str:
    """A name in double quotes. The only escape in either format is that of the quote itself."""
    if re.search(r'\\(?:["\n]|\Z)|[\r\0]', name):
        rule = "the format can't quote a carriage return, or a backslash before a quote or the end"
        raise unsavable_name(name, rule)
    return '"' + name.replace('"', '\\"') + '"'


@dataclass
class _Parser:
    scanner: Scanner
    operators: Token
    found: Statements

    @property
    def _is_dot(self) -> bool:
        return "graph" in self.found.keyword

    def group(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        """The statements up to the closing brace. Returns the nodes that they name."""
        scanner, nodes = self.scanner, []
        if depth > MAX_DEPTH:
            raise scanner.error(f"groups are nested more than {MAX_DEPTH} deep")
        while not scanner.accept(CLOSE):
            if scope := scanner.accept(_DOT_DEFAULTS if self._is_dot else _DAGITTY_DEFAULTS):
                defaults[scope[1].lower()].update(self._attributes())
            elif not scanner.accept(_SEPARATORS):
                nodes += self._statement(defaults, depth)
        return list(dict.fromkeys(nodes))

    def name(self) -> str | None:
        """The next name, if one follows."""
        if bare := self.scanner.accept(_BARE):
            return bare[0].rstrip()
        if not (found := self.scanner.accept(_QUOTED)):
            return None
        pieces = [found]
        while self.scanner.accept(_PLUS):
            pieces.append(self.scanner.expect(_QUOTED, "text in quotes"))
        return "".join(_ESCAPE.sub(_unescaped, piece[0].rstrip()[1:-1]) for piece in pieces)

    def _statement(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        scanner, at = self.scanner, self.scanner.position
        if (key := self.name()) is not None and scanner.accept(EQUALS):
            defaults["graph"][key.lower()] = self._required_name("a value")
            return []
        scanner.position = at
        ends, operators = [self._end(defaults, depth)], []
        while operator := scanner.accept(self.operators):
            operators.append(operator)
            ends.append(self._end(defaults, depth))
        attributes = self._attributes()
        if not operators:
            for node in ends[0]:
                self.found.nodes[node].update(attributes)
        shared, links = defaults["edge"] | attributes, self.found.links
        for left, operator, right in zip(ends, operators, ends[1:], strict=False):
            check_edge_count(len(links) + len(left) * len(right))
            mark, at = operator[0].rstrip(), operator.start()
            links += [EdgeStatement(a, mark, b, shared, at) for a in left for b in right]
        return [node for end in ends for node in end]

    def _end(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        """The nodes at one end of an edge: a group, or names parted by commas."""
        self.scanner.accept(_SUBGRAPH)
        if self.scanner.accept(OPEN):
            return self.group({scope: dict(own) for scope, own in defaults.items()}, depth + 1)
        nodes = [self._node(defaults)]
        while self._is_dot and self.scanner.accept(_COMMA):
            nodes.append(self._node(defaults))
        return nodes

    def _node(self, defaults: dict[str, Attributes]) -> str:
        at = self.scanner.position
        if not (node := self._required_name("a name, or '}' at the end")):
            raise self.scanner.error("a variable has no name", at)
        while self.scanner.accept(_PORT):
            self._required_name("a port")
        self.found.nodes.setdefault(node, dict(defaults["node"]))
        return node

    def _attributes(self) -> Attributes:
        scanner, attributes = self.scanner, {}
        while scanner.accept(_OPEN_LIST):
            while not scanner.accept(_CLOSE_LIST):
                key = self._required_name("an attribute or ']'").lower()
                attributes[key] = self._required_name("a value") if scanner.accept(EQUALS) else "1"
                scanner.accept(_SEPARATORS)
        return attributes

    def _required_name(self, wanted: str) -> str:
        if (name := self.name()) is None:
            raise self.scanner.unexpected(wanted)
        return name


def _unescaped(escape: re.Match[str]) -> str:
    return {'"': '"', "\n": ""}.get(escape[1], escape[0])
