"""Hugin's NET language, with discrete and continuous chance nodes."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from docause.formats.networks.aliases import aliased, restored
from docause.formats.networks.draft import Draft
from docause.formats.networks.labelled_rows import BIN
from docause.formats.networks.writing import (
    TRUE_NAME,
    check_lines,
    identifiers,
    rows_of,
)
from docause.formats.scanner import (
    CLOSE,
    OPEN,
    STRING,
    Found,
    Scanner,
    repeated,
    token,
    without_comments,
)
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network

_NAME = r'[^\s"(){}|=;,]++'
_CLASS = token(rf"class\s++({_NAME})\s*+\{{")
_NET = token(r"net\b")
_NODE = token(rf"(?:(discrete|continuous)\s++)?node\s++({_NAME})")
_OTHER_NODE = token(
    rf"(?:(?:discrete|continuous)\s++)?(decision|utility|function|instance|temporal)\s++({_NAME})"
)
_POTENTIAL = token(rf"potential\s*+\(\s*+({_NAME})\s*+(?:\|([^()|]*+))?\)")
_ATTRIBUTE = repeated(rf'(\w++)\s*+=\s*+((?:[^";{{}}=]++|{STRING}|(?<=[<>=!])=|=(?==))*+);')
_LABEL = re.compile(rf"{STRING}|{BIN}|{_NAME}")
_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)")
_TERM = re.compile(rf"([-+]?) ?([-+]?{_NUMBER})(?: ?\* ?(\w++))? ?")
_ESCAPE = re.compile(r'\\(["\\])')
_UNSAFE = r'[\0-\x1f"\\%;(){}|\ud800-\udfff]|^\s'

_Attributes = dict[str, Found]


class _Potential(NamedTuple):
    at: int
    node: str
    parents: list[str]
    attributes: _Attributes


def read(text: str) -> Network:
    """The network in a NET file, under its nodes' names (not their labels)."""
    scanner = Scanner(without_comments(text, comment=r"%[^\n]*+") if "%" in text else text)
    draft = Draft(scanner.line_at)
    names: dict[str, str] = {}
    potentials = []
    if wrapper := scanner.accept(_CLASS):
        draft.name = wrapper[1]
    while not (scanner.accept(CLOSE) if wrapper else scanner.finished):
        at, scanner.variable = scanner.position, None
        if found := scanner.accept(_NODE):
            scanner.variable = found[2]
            names[found[2]] = _declare(draft, found, _attributes(scanner))
        elif found := scanner.accept(_POTENTIAL):
            scanner.variable, parents = found[1], (found[2] or "").replace(",", " ").split()
            potentials.append(_Potential(at, found[1], parents, _attributes(scanner)))
        elif found := scanner.accept(_OTHER_NODE):
            raise draft.unsupported(at, found[2], f"{found[1].lower()} nodes")
        elif not scanner.accept_all(_ATTRIBUTE):
            scanner.expect(_NET, "a net, node or potential block")
            _attributes(scanner)
    if not scanner.finished:
        raise draft.unsupported(scanner.position, None, "files of several classes")
    for potential in potentials:
        _define(draft, potential, names)
    return restored(draft.network(), text)


def _attributes(scanner: Scanner) -> _Attributes:
    scanner.expect(OPEN, "'{'")
    attributes: _Attributes = {}
    for found in scanner.accept_all(_ATTRIBUTE):
        key = found[1].lower()
        if attributes.setdefault(key, found) is not found and key in ("data", "states"):
            raise scanner.error(f"{key} is given twice", found.start())
    scanner.expect(CLOSE, "'name = value;' or '}'")
    return attributes


def _labels(attributes: _Attributes, key: str) -> list[str]:
    listed = attributes[key][2].strip() if key in attributes else ""
    words = _LABEL.findall(listed[1:-1] if listed[:1] + listed[-1:] == "()" else listed)
    labels = [word[1:-1] if word.startswith('"') else word for word in words]
    return [_ESCAPE.sub(r"\1", label) if "\\" in label else label for label in labels]


def _declare(draft: Draft, node: Found, attributes: _Attributes) -> str:
    variable = next(iter(_labels(attributes, TRUE_NAME)), node[2])
    states = _labels(attributes, "states")
    if not any(states):  # numbered and interval nodes have blank labels
        values = _labels(attributes, "state_values")
        if len(values) == len(states) + 1:
            values = [f"{low} - {high}" for low, high in pairwise(values)]
        states = values or [str(place) for place in range(len(states))]
    continuous = (node[1] or "").lower() == "continuous"
    draft.declare(variable, None if continuous else states, node.start())
    return variable


def _define(draft: Draft, potential: _Potential, names: dict[str, str]) -> None:
    variable, *parents = (names.get(node, node) for node in (potential.node, *potential.parents))
    draft.check_family(variable, parents, potential.at)
    if "data" not in potential.attributes:
        if "model_data" in potential.attributes:
            raise draft.unsupported(potential.at, variable, "tables given by expressions")
        raise draft.error(potential.at, variable, "its potential has no data")
    data, at = potential.attributes["data"][2], potential.attributes["data"].start()
    if draft.states[variable]:
        draft.define(variable, parents, draft.shape(variable, parents, at), [data], at)
    else:
        _define_normal(
            draft, variable, dict(zip(potential.parents, parents, strict=True)), data, at
        )


def _define_normal(draft: Draft, variable: str, names: dict[str, str], data: str, at: int) -> None:
    """Read a `normal(mean, variance)` for each row. `names` leads from parent nodes to names."""
    parents = list(names.values())
    switches = tuple(parent for parent in parents if draft.states[parent])
    inputs = tuple(parent for parent in parents if not draft.states[parent])
    shape = draft.gaussian_shape(variable, switches, inputs, at)
    normals = _NORMAL.findall(data)
    if len(normals) != math.prod(shape) or _NORMAL.sub("", data).strip("() \t\n"):
        raise draft.error(at, variable, f"expected {math.prod(shape)} of 'normal(mean, variance)'")
    nodes = [node for node, name in names.items() if not draft.states[name]]
    places = {node: place for place, node in enumerate(nodes, start=1)}
    means = np.zeros((len(normals), 1 + len(inputs)))
    for row, (mean, _) in enumerate(normals):
        terms = _TERM.findall(mean := " ".join(mean.split()))
        if not terms or _TERM.sub("", mean) or any(n and n not in places for _, _, n in terms):
            raise draft.error(at, variable, f"{mean[:60]!r} is not linear in its parents")
        for sign, number, node in terms:
            means[row, places.get(node, 0)] += -float(number) if sign == "-" else float(number)
    variances = draft.table(variable, shape, [variance for _, variance in normals], at)
    intercepts, weights = means[:, 0].reshape(shape), means[:, 1:].reshape(*shape, len(inputs))
    with draft.within(at, variable):
        draft.add(LinearGaussian(variable, switches, inputs, intercepts, weights, variances), at)


def write(network: Network) -> str:
    """A network as NET. A name that is no identifier is kept in an attribute, and as the label."""
    check_lines(network)
    network, remark = aliased(network, "%", variables=_UNSAFE, states=_UNSAFE)
    ids = identifiers(network.variables)
    lines = ["net", "{", "}"]
    for variable, node in ids.items():
        states = " ".join(f'"{state}"' for state in network.states.get(variable, ()))
        lines += (
            [f"node {node}", "{", f"  states = ({states});"]
            if states
            else [f"continuous node {node}", "{"]
        )
        if node != variable:
            lines += [f'  label = "{variable}";', f'  {TRUE_NAME} = "{variable}";']
        lines.append("}")
    for own in network.mechanisms.values():
        given = f" | {' '.join(ids[parent] for parent in own.parents)}" if own.parents else ""
        lines += [
            f"potential ({ids[own.variable]}{given})",
            "{",
            f"  data = {_data(own, ids)};",
            "}",
        ]
    return remark + "\n".join(lines) + "\n"


def _data(own: Mechanism, ids: dict[str, str]) -> str:
    """The rows, in a pair of brackets for each categorical parent."""
    if isinstance(own, ConditionalTable):
        parts, shape = [f"({row})" for row in rows_of(own)], own.probabilities.shape[:-1]
    else:
        assert isinstance(own, LinearGaussian)
        parts, shape = list(_normals(own, ids)), own.intercepts.shape
    for size in reversed(shape):
        groups = (parts[start : start + size] for start in range(0, len(parts), size))
        parts = ["(" + "\n    ".join(group) + ")" for group in groups]
    return parts[0]


def _normals(own: LinearGaussian, ids: dict[str, str]) -> Iterator[str]:
    for row in np.ndindex(own.intercepts.shape):
        terms = "".join(
            f" {'-' if weight < 0 else '+'} {abs(weight)!r} * {ids[parent]}"
            for weight, parent in zip(own.weights[row].tolist(), own.inputs, strict=True)
        )
        yield f"normal ({float(own.intercepts[row])!r}{terms}, {float(own.variances[row])!r})"
