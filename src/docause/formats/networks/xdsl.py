"""GeNIe's XDSL. In a table the variable runs fastest, then its last parent."""

import math
import re
from collections.abc import Iterator
from functools import partial
from heapq import heapify, heappop, heappush
from html import escape
from xml.etree.ElementTree import Element

import numpy as np

from docause.base.errors import InputError, unknown_name
from docause.formats.networks.draft import Draft
from docause.formats.networks.probabilities import Numbers, rescale
from docause.formats.networks.writing import (
    TRUE_NAME,
    check_names,
    identifier,
    identifiers,
    rows_of,
    tables_of,
    title_of,
)
from docause.formats.networks.xml_tree import XML_TEXT, Document, attribute, text
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network

_FEATURES = {"noisyadder": "noisy-adder nodes", "mau": "utility nodes"}


def read(data: bytes) -> Network:
    """The network in an XDSL file, under its nodes' identifiers."""
    document = Document(data, "smile")
    root, draft = document.root, Draft(document.line_at)
    draft.name = attribute(root, "id")
    for dynamic in root.findall("dynamic"):
        raise draft.unsupported(document.at[dynamic], None, "dynamic networks")
    nodes = [(_name(node), node) for node in document.one(root, "nodes")]
    names = {attribute(node, "id"): variable for variable, node in nodes}
    for variable, node in nodes:
        if node.tag not in ("cpt", "deterministic", "noisymax"):
            feature = _FEATURES.get(node.tag, f"{node.tag} nodes")
            raise draft.unsupported(document.at[node], variable, feature)
        states = [attribute(state, "id") for state in node.findall("state")]
        draft.declare(variable, states, document.at[node])
    step = -1 if _first_parent_is_fastest(root) else 1
    for variable, node in nodes:
        given = " ".join(map(text, node.findall("parents"))).split()
        _define(draft, document, node, variable, [names.get(word, word) for word in given[::step]])
    return draft.network()


def _first_parent_is_fastest(root: Element) -> bool:
    """Whether aGrUM wrote the file: up to 3.3.1 at least, it lists parents in reverse."""
    editors = root.findall("extensions/genie")
    return any(re.match(r"aGrUM [0-3]\.", attribute(genie, "app")) for genie in editors)


def _name(node: Element) -> str:
    true_names = [text(x) for x in node.findall("property") if attribute(x, "id") == TRUE_NAME]
    return true_names[0] if true_names else attribute(node, "id")


def _define(
    draft: Draft, document: Document, node: Element, variable: str, parents: list[str]
) -> None:
    tag = {"cpt": "probabilities", "deterministic": "resultingstates"}.get(node.tag, "parameters")
    content = text(part := document.one(node, tag, variable))
    shape = draft.shape(variable, parents, at := document.at[part])
    if node.tag == "cpt":
        draft.define(variable, parents, shape, [content], at)
        return
    states, words = draft.states[variable], content.split()
    if node.tag == "deterministic":
        make = partial(_function, shape, states, words)
    else:
        strengths = " ".join(map(text, node.findall("strengths"))).split()
        rows = draft.table(variable, (sum(shape[:-1]) + 1, shape[-1]), words, at)
        make = partial(_noisy_max, shape, strengths, rows)
    with draft.within(at, variable):
        draft.add(ConditionalTable(variable, states, tuple(parents), make()), at)


def _function(shape: tuple[int, ...], states: tuple[str, ...], results: list[str]) -> Numbers:
    places = {state: place for place, state in enumerate(states)}
    if len(results) != (size := math.prod(shape[:-1])):
        raise InputError(f"{len(results):,} results are listed, of {size:,} needed")
    table = np.zeros((size, shape[-1]))
    for row, word in enumerate(results):
        if word not in places:
            raise unknown_name("state", word, places)
        table[row, places[word]] = 1
    return table.reshape(shape)


def _noisy_max(shape: tuple[int, ...], strengths: list[str], rows: Numbers) -> Numbers:
    """Each parent, and a leak, draws a state from a row of its own, and the first state wins.

    A parent's rows come in the order in which `strengths` lists its states. The leak's is last.
    """
    if fault := rescale(rows.ravel(), np.full(len(rows), shape[-1])):
        raise InputError(f"row {fault[0] + 1} of the parameters {fault[1]}")
    no_earlier = rows[:, ::-1].cumsum(axis=1)[:, ::-1]  # the chance of this state or a later one
    table, start = no_earlier[-1], 0
    for size in shape[:-1]:
        order = {state: start + place for place, state in enumerate(strengths[start:][:size])}
        if order.keys() != set(numbers := [str(state) for state in range(size)]):
            raise InputError("<strengths> should list each parent's states once, by number")
        table = table[..., None, :] * no_earlier[[order[state] for state in numbers]]
        start += size
    return np.asarray(abs(np.diff(table, append=0)))


def write(network: Network) -> str:
    """A network as XDSL. A name that is no identifier is kept in a property, and as the label."""
    tables = tables_of(network, "XDSL")
    rule = "XDSL keeps no control characters, and no space at either end of a variable's name"
    check_names(network, variables=rf"(?!\s){XML_TEXT}(?<!\s)", states=XML_TEXT, rule=rule)
    ids, title = identifiers(network.variables), title_of(network)
    lines = ['<?xml version="1.0" encoding="UTF-8"?>']
    lines += [f'<smile version="1.0" id="{identifier(title)}" numsamples="10000">', "<nodes>"]
    for place in _parents_first(network):
        lines += _node(tables[place], ids)
    lines += ["</nodes>", "<extensions>"]
    lines.append(f'<genie version="1.0" app="docause" name="{escape(title)}">')
    for place, variable in enumerate(network.variables):
        x, y = 20 + place % 8 * 130, 20 + place // 8 * 80
        lines.append(
            f'  <node id="{ids[variable]}"><name>{escape(variable)}</name>'
            '<interior color="e5f6f7" /><outline color="000080" />'
            '<font color="000000" name="Arial" size="8" />'
            f"<position>{x} {y} {x + 100} {y + 40}</position></node>"
        )
    return "\n".join([*lines, "</genie>", "</extensions>", "</smile>", ""])


def _node(table: ConditionalTable, ids: dict[str, str]) -> Iterator[str]:
    yield f'  <cpt id="{ids[table.variable]}">'
    yield from (f'    <state id="{escape(state)}" />' for state in table.states)
    if table.parents:
        yield f"    <parents>{' '.join(ids[parent] for parent in table.parents)}</parents>"
    yield f"    <probabilities>{' '.join(rows_of(table))}</probabilities>"
    if ids[table.variable] != table.variable:
        yield f'    <property id="{TRUE_NAME}">{escape(table.variable)}</property>'
    yield "  </cpt>"


def _parents_first(network: Network) -> Iterator[int]:
    """The variables' places, in the order that GeNIe needs and else as they were declared."""
    places = {variable: place for place, variable in enumerate(network.variables)}
    waiting = [len(own.parents) for own in network.mechanisms.values()]
    heapify(ready := [place for place, count in enumerate(waiting) if not count])
    while ready:
        yield (place := heappop(ready))
        for child in network.graph.children(network.variables[place]):
            waiting[places[child]] -= 1
            if not waiting[places[child]]:
                heappush(ready, places[child])
