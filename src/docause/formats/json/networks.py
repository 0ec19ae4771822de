"""Mechanisms in JSON: ours, and the linear-Gaussian ones that bnlearn's repository publishes."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import fields

import numpy as np

from docause.base.errors import InputError
from docause.estimation.confounded_network import ConfoundedNetwork
from docause.formats.json_values import Record, listed, member
from docause.formats.networks.draft import Draft
from docause.formats.networks.probabilities import Numbers
from docause.formats.scanner import line_finder
from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network

_INTERCEPT = "(Intercept)"


def network_fields(network: Network) -> Record:
    """What a network's JSON holds besides its graph."""
    return {"name": network.name, "mechanisms": [*map(_record, network.mechanisms.values())]}


def _record(own: Mechanism) -> Record:
    kind = "table" if isinstance(own, ConditionalTable) else "gaussian"
    record: Record = {"variable": own.variable, "type": kind}
    for field in fields(own)[1:]:
        value = getattr(own, field.name)
        if value is not None:
            record[field.name] = list(value) if isinstance(value, tuple) else value.tolist()
    return record


def read_network(record: Record, graph: Graph, text: str) -> Network | ConfoundedNetwork:
    """The network in our JSON, which must agree with the graph beside it."""
    entries = listed(record, "mechanisms", dict)
    names = [member(entry, "variable", str) for entry in entries]
    draft = Draft(_entry_lines(text, '"mechanisms"', r'"variable"\s*:\s*{}', names))
    draft.name = member(record, "name", str) if "name" in record else ""
    for at, (variable, entry) in enumerate(zip(names, entries, strict=True)):
        with draft.within(at, variable):
            if (kind := member(entry, "type", str)) not in ("table", "gaussian"):
                raise InputError(f'"type" should be "table" or "gaussian", not {kind!r}')
            states = listed(entry, "states", str) if kind == "table" else None
        draft.declare(variable, states, at)
    for at, (variable, entry) in enumerate(zip(names, entries, strict=True)):
        (_add_table if draft.states[variable] else _add_gaussian)(draft, variable, entry, at)
    network = draft.network()
    if graph.kind == "admg":
        return ConfoundedNetwork(graph, network)
    _check_agreement(network, graph.nodes, [(a, b) for a, _, b in graph.edges])
    return network


def _add_table(draft: Draft, variable: str, entry: Record, at: int) -> None:
    with draft.within(at, variable):
        parents = listed(entry, "parents", str)
    shape = draft.shape(variable, parents, at)
    with draft.within(at, variable):
        table = _array(entry, "probabilities", shape)
        counts = None if entry.get("counts") is None else _array(entry, "counts", shape)
        draft.add(
            ConditionalTable(variable, draft.states[variable], (*parents,), table, counts), at
        )


def _add_gaussian(draft: Draft, variable: str, entry: Record, at: int) -> None:
    with draft.within(at, variable):
        switches, inputs = (tuple(listed(entry, key, str)) for key in ("switches", "inputs"))
    shape = draft.gaussian_shape(variable, switches, inputs, at)
    with draft.within(at, variable):
        input_axes = {"intercepts": 0, "weights": 1, "variances": 0}
        if entry.get("counts") is not None:
            input_axes |= {"counts": 0, "centres": 1, "scatter": 2}
        arrays = {
            key: _array(entry, key, shape + (len(inputs),) * axes)
            for key, axes in input_axes.items()
        }
        draft.add(LinearGaussian(variable, switches, inputs, **arrays), at)


def read_bnlearn(record: Record, text: str) -> Network:
    """A network with "nodes", "arcs" and "cpds", each with coefficients and a variance."""
    names, entries = listed(record, "nodes", str), member(record, "cpds", dict)
    draft = Draft(_entry_lines(text, '"cpds"', r"{}\s*:\s*\{{", names))
    for at, variable in enumerate(names):
        draft.declare(variable, None, at)
    for at, variable in enumerate(names):
        with draft.within(at, variable):
            entry = member(entries, variable, dict)
            inputs = tuple(listed(entry, "parents", str))
            terms = member(entry, "coefficients", dict)
            if extra := sorted(terms.keys() - {_INTERCEPT, *inputs}):
                raise InputError(f"{extra[0]!r} has a coefficient but is not a parent")
            weights = np.array([_array(terms, parent, ()) for parent in inputs])
            line = _array(terms, _INTERCEPT, ()), weights, _array(entry, "variance", ())
            own = LinearGaussian(variable, (), inputs, *line)
        draft.check_family(variable, inputs, at)
        draft.add(own, at)
    network = draft.network()
    arcs = [tuple(map(str, arc)) for arc in listed(record, "arcs", list)]
    _check_agreement(network, list(entries), arcs)
    return network


def _array(entry: Record, key: str, shape: tuple[int, ...]) -> Numbers:
    if key not in entry:
        raise InputError(f'"{key}" is missing')
    try:
        values = np.array(entry[key])
    except ValueError:
        raise InputError(f'the rows of "{key}" differ in length') from None
    if values.dtype.kind not in "if":
        raise InputError(f'"{key}" should hold only numbers')
    if values.shape not in (shape, (math.prod(shape),)) and (values.size or math.prod(shape)):
        raise InputError(f'"{key}" has the shape {list(values.shape)} but needs {list(shape)}')
    return values.astype(np.float64).reshape(shape)


def _check_agreement(
    network: Network, nodes: Sequence[str], arcs: Sequence[tuple[str, ...]]
) -> None:
    if odd_nodes := sorted(set(nodes) ^ set(network.variables)):
        raise InputError(f"variable {odd_nodes[0]!r}: it needs both a node and a mechanism")
    if odd := sorted(set(arcs) ^ {(a, b) for a, _, b in network.graph.edges}):
        raise InputError(f"the edges and the listed parents disagree on {' -> '.join(odd[0])}")


def _entry_lines(text: str, section: str, opening: str, names: list[str]) -> Callable[[int], int]:
    """A function from a variable's number to the line where its entry opens, in a section."""

    def line_of(number: int) -> int:
        start = max(text.find(section), 0)
        spellings = (
            json.dumps(name, ensure_ascii=escaped)
            for name in names[number : number + 1]
            for escaped in (False, True)
        )
        pattern = re.compile(opening.format(f"(?:{'|'.join(map(re.escape, spellings))})"))
        found = pattern.search(text, start)
        return line_finder(text)(found.start() if found else start)

    return line_of
