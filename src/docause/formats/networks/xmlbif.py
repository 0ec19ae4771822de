"""XMLBIF 0.3 (Cozman). In a table the variable runs fastest, then its last parent."""

from html import escape

from docause.formats.networks.draft import Draft
from docause.formats.networks.writing import check_names, rows_of, tables_of, title_of
from docause.formats.networks.xml_tree import XML_TEXT, Document, attribute, text
from docause.models.network import Network

_SAVABLE = rf"(?!\s){XML_TEXT}(?<!\s)"


def read(data: bytes) -> Network:
    """The network in an XMLBIF file."""
    document = Document(data, "bif")
    body, draft = document.one(document.root, "network"), Draft(document.line_at)
    draft.name = next(map(text, body.findall("name")), "")
    for element in body.findall("variable"):
        variable, at = text(document.one(element, "name")), document.at[element]
        if (kind := attribute(element, "type").lower()) in ("decision", "utility"):
            raise draft.unsupported(at, variable, f"{kind} nodes")
        draft.declare(variable, list(map(text, element.findall("outcome"))), at)
    for element in body.findall("definition"):
        variable = text(document.one(element, "for"))
        parents = list(map(text, element.findall("given")))
        shape = draft.shape(variable, parents, document.at[element])
        table = document.one(element, "table", variable)
        draft.define(variable, parents, shape, [text(table)], document.at[table])
    return draft.network()


def write(network: Network) -> str:
    """A network as XMLBIF."""
    tables = tables_of(network, "XMLBIF")
    rule = "XMLBIF keeps no control characters, and no space at either end"
    check_names(network, variables=_SAVABLE, states=_SAVABLE, rule=rule)
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<BIF VERSION="0.3">', "<NETWORK>"]
    lines.append(_element("NAME", title_of(network)))
    for table in tables:
        lines += ['<VARIABLE TYPE="nature">', _element("NAME", table.variable)]
        lines += [*(_element("OUTCOME", state) for state in table.states), "</VARIABLE>"]
    for table in tables:
        lines += ["<DEFINITION>", _element("FOR", table.variable)]
        lines += [_element("GIVEN", parent) for parent in table.parents]
        lines += [_element("TABLE", "\n    ".join(rows_of(table))), "</DEFINITION>"]
    return "\n".join([*lines, "</NETWORK>", "</BIF>", ""])


def _element(tag: str, content: str) -> str:
    return f"  <{tag}>{escape(content, quote=False)}</{tag}>"
