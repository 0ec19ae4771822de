"""A graph's text in whichever language: ours, dagitty's, DOT or Tetrad's."""

import os
import re
from importlib import import_module

from docause.formats.graphs import text as own
from docause.formats.graphs.dagitty_old import is_old_form
from docause.formats.scanner import STRING
from docause.graphs.graph import Graph
from docause.graphs.marks import MARKS, MIRRORED

REMARKS = r"(?:\s++|\#[^\n]*+|//[^\n]*+|/\*[\s\S]*?\*/)*+"

_TITLE = r'\s*+(?:"[^"]*+"|[\w.]++)?\s*+\{'
_FIRST_WORDS = {
    r"Graph\ Nodes\s*:": "tetrad",
    rf"(?:dag|pdag|mag|pag)\b{_TITLE}": "dagitty",
    rf"(?:strict\s++)?(?:di)?graph\b{_TITLE}": "dot",
}
_ROLES = "exposure|outcome|latent|unobserved|adjusted|selected|pos|beta|label"
_ONLY_DAGITTY = rf"(?<![\w^])\{{|@-[->@]|<-@|--@|\[\s*+(?:{_ROLES})\b|\bbb\s*+="
_OWN_START = r"kind\s*:|(?:[^\n,\t]*?|[^\s,]++(?:,[ ]?[^\s,]++)++[ ])(?:->|<-|--|o-o|<\?>|\?\?)"


def read(text: str) -> Graph:
    """The graph, in the language that its first words or its signs show."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    stated = next((name for words, name in _FIRST_WORDS.items() if _starts(text, words)), None)
    language = stated or ("dagitty" if _is_bare_dagitty(text) else "text")
    graph: Graph = import_module(f"docause.formats.graphs.{language}").read(text)
    return graph


write = own.write


def is_graph_text(source: str) -> bool:
    """Whether a string is a graph itself, and not the name of a file."""
    marked = any(f" {mark} " in source for mark in (*MARKS, *MIRRORED)) or "->" in source
    has_lines = "\n" in source and (starts_as_graph(source) or not re.search("[,;\t]", source))
    is_graph = marked or has_lines or any(_starts(source, words) for words in _FIRST_WORDS)
    return is_graph and not os.path.lexists(source)


def starts_as_graph(text: str) -> bool:
    """Whether the start of a text is that of a graph, as opposed to a table."""
    openings = (*_FIRST_WORDS, _OWN_START, rf"[^\n,\t]*?\[\s*+(?:{_ROLES})\b")
    return any(_starts(text, words) for words in openings) or is_old_form(text)


def _starts(text: str, words: str) -> bool:
    return bool(re.match(f"{REMARKS}(?:{words})", text, re.IGNORECASE))


def _is_bare_dagitty(text: str) -> bool:
    if is_old_form(text):
        return True
    has_signs = any(sign in text for sign in "{@[=")
    return has_signs and bool(re.search(_ONLY_DAGITTY, re.sub(rf"{STRING}|#.*", "", text)))
