"""dagitty's old form: a line for each variable, a blank line, and then the arrows."""

import re
from urllib.parse import unquote

from docause.base.errors import suggestion
from docause.formats.graphs.draft import GraphDraft, selection_node
from docause.formats.scanner import error_at
from docause.graphs.graph import Graph

_OLD_NODE = re.compile(r"(\S++) ++([0-9EOAUS]++)( ++@[-+.,0-9e]++)?")


def is_old_form(text: str) -> bool:
    """Whether a text starts with a line for each variable and its role.

    A table can look so too, hence the need for a position or for an exposure and an outcome.
    """
    if not _OLD_NODE.fullmatch(text.lstrip()[:1000].partition("\n")[0].strip()):
        return False
    nodes = [_OLD_NODE.fullmatch(line) for _, line in _paragraphs(text)[0]]
    roles = {node[2] for node in nodes if node}
    return all(nodes) and ({"E", "O"} <= roles or any(node and node[3] for node in nodes))


def _paragraphs(text: str) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """The numbered lines before the first blank one, and those after it."""
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    gap = next((at for at, (n, _) in enumerate(lines) if n > lines[0][0] + at), len(lines))
    return lines[:gap], lines[gap:]


def read_old_form(text: str) -> Graph:
    """Below the variables, each one's children or a matrix. Arrows both ways mean `<->`."""
    declared, listed = _paragraphs(text)
    roles = {unquote(line.split()[0]): line.split()[1] for _, line in declared}
    if selected := [name for name, own in roles.items() if "S" in own]:
        raise selection_node(selected[0], "the role 'S'")
    rows = [(n, [unquote(w) for w in line.split() if w[0] != "@"]) for n, line in listed]
    if rows and all(len(row) == len(roles) == len(rows) and {*row} <= {*"01"} for _, row in rows):
        rows = [
            (n, [name, *(child for child, cell in zip(roles, row, strict=True) if cell == "1")])
            for name, (n, row) in zip(roles, rows, strict=True)
        ]
    for line, row in rows:
        if unknown := [name for name in row if name not in roles]:
            raise error_at(line, unknown[0], f"not listed above{suggestion(unknown[0], roles)}")
    arrows = {(row[0], child): line for line, row in rows for child in row[1:]}
    draft = GraphDraft(int, None, list(roles), [name for name in roles if "U" in roles[name]])
    for (a, b), line in arrows.items():
        draft.add(a, "<->" if (b, a) in arrows else "->", b, line)
    return draft.graph()
