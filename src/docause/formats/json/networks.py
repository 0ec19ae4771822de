"""Mechanisms in JSON: ours, and the linear-Gaussian ones that bnlearn's repository publishes."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from docause.base.errors import InputError
from docause.base.json_values import Record, typed
from docause.estimation.confounded_network import ConfoundedNetwork
from docause.formats.networks.draft import Draft
from docause.formats.networks.probabilities import Numbers
from docause.formats.scanner import line_finder
from docause.graphs.graph import Graph
from docause.models.class_network import ClassNetwork
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network
from docause.models.noise_shapes import NoiseShape, NumericSupport
from docause.models.regressions import (
    AdditiveNoise,
    CategoricalParent,
    Count,
    Logistic,
    NumericParent,
    Predictor,
)
from docause.stats.regression.bases import BasisTerm

_INTERCEPT = "(Intercept)"


class _Entry(Struct, tag_field="type", omit_defaults=True):
    """A stored mechanism. Its arrays are nested lists, whose shapes are checked on reading."""

    variable: str


class _Table(_Entry, tag="table"):
    states: list[str]
    parents: list[str]
    probabilities: Any
    counts: Any = None

    def mechanism(self, draft: Draft, at: int) -> Mechanism:
        shape = draft.shape(self.variable, self.parents, at)
        with draft.within(at, self.variable):
            table = _array(self.probabilities, "probabilities", shape)
            counts = None if self.counts is None else _array(self.counts, "counts", shape)
            return ConditionalTable(self.variable, (*self.states,), (*self.parents,), table, counts)


class _Gaussian(_Entry, tag="gaussian"):
    switches: list[str]
    inputs: list[str]
    intercepts: Any
    weights: Any
    variances: Any
    counts: Any = None
    centres: Any = None
    scatter: Any = None

    def mechanism(self, draft: Draft, at: int) -> Mechanism:
        shape = draft.gaussian_shape(self.variable, self.switches, self.inputs, at)
        input_axes = {"intercepts": 0, "weights": 1, "variances": 0}
        if self.counts is not None:
            input_axes |= {"counts": 0, "centres": 1, "scatter": 2}
        with draft.within(at, self.variable):
            arrays = {
                key: _array(getattr(self, key), key, shape + (len(self.inputs),) * axes)
                for key, axes in input_axes.items()
            }
            return LinearGaussian(self.variable, (*self.switches,), (*self.inputs,), **arrays)


class _Predictor(Struct, omit_defaults=True):
    terms: tuple[BasisTerm, ...]
    coefficients: Any
    covariances: Any = None
    span: tuple[float, float] | None = None

    def predictor(self, outputs: int) -> Predictor:
        size, spread = len(self.terms) + 1, self.covariances
        coefficients = _array(self.coefficients, "coefficients", (outputs, size))
        spread = None if spread is None else _array(spread, "covariances", (outputs, size, size))
        return Predictor(self.terms, coefficients, spread, self.span)


class _Shape(Struct):
    scores: list[float]
    quantiles: list[float]


class _Curve(_Entry, kw_only=True):
    """What the kinds of regression share."""

    numeric: tuple[NumericParent, ...]
    categorical: tuple[CategoricalParent, ...]
    predictor: _Predictor
    counts: float | None = None
    ties: tuple[tuple[float, ...], ...] = ()

    def mechanism(self, draft: Draft, at: int) -> Mechanism:
        coded, numeric = ([p.name for p in own] for own in (self.categorical, self.numeric))
        draft.check_family(self.variable, coded + numeric, at)
        kind = next(kind for kind, entry in _STORED_AS.items() if entry is type(self))
        fields, outputs = asdict(self), len(getattr(self, "states", [0]))
        with draft.within(at, self.variable):
            for name, own in fields.items():
                if isinstance(own, _Predictor):
                    fields[name] = own.predictor(outputs)
                elif isinstance(own, _Shape):
                    fields[name] = NoiseShape(np.array(own.scores), np.array(own.quantiles))
            return cast(Mechanism, kind(**fields))


class _AdditiveNoise(_Curve, tag="additive noise", kw_only=True):
    shape: _Shape
    log_scale: _Predictor | None
    support: NumericSupport


class _Count(_Curve, tag="count", kw_only=True):
    dispersion: float


class _Logistic(_Curve, tag="logistic", kw_only=True):
    states: list[str]


_STORED_AS: dict[type, Any] = {
    ConditionalTable: _Table,
    LinearGaussian: _Gaussian,
    AdditiveNoise: _AdditiveNoise,
    Count: _Count,
    Logistic: _Logistic,
}
"""The entry for each kind of mechanism. The two have the same fields."""


class StoredNetwork(Struct, kw_only=True):
    """What a network's JSON holds besides its graph."""

    name: str = ""
    mechanisms: list[_Table | _Gaussian | _AdditiveNoise | _Count | _Logistic]


class _PublishedLine(Struct):
    parents: list[str]
    coefficients: dict[str, Any]
    variance: Any


class _Published(Struct):
    nodes: list[str]
    arcs: list[tuple[str, str]]
    cpds: Record


def stored_network(network: Network) -> StoredNetwork:
    """A network's name and mechanisms, as they are stored."""
    return StoredNetwork(name=network.name, mechanisms=[*map(_stored, network.mechanisms.values())])


def _stored(own: Mechanism) -> Any:
    kind = _STORED_AS[type(own)]
    values = {name: getattr(own, name) for name in kind.__struct_fields__}
    return kind(
        **{key: list(own) if isinstance(own, tuple) else own for key, own in values.items()}
    )


def read_network(
    record: Record, graph: Graph, text: str
) -> Network | ClassNetwork | ConfoundedNetwork:
    """The network in our JSON, which must agree with the graph beside it."""
    stored = typed(record, StoredNetwork)
    names = [entry.variable for entry in stored.mechanisms]
    draft = Draft(_entry_lines(text, '"mechanisms"', r'"variable"\s*:\s*{}', names))
    draft.name = stored.name
    for at, entry in enumerate(stored.mechanisms):
        draft.declare(entry.variable, getattr(entry, "states", None), at)
    for at, entry in enumerate(stored.mechanisms):
        draft.add(entry.mechanism(draft, at), at)
    network = draft.network()
    if graph.kind == "admg":
        network.check_conditional_gaussian("a graph with hidden causes", "it needs tables")
        return ConfoundedNetwork(graph, network)
    if any(graph.links.neighbours) and all(mark in ("->", "--") for _, mark, _ in graph.edges):
        return ClassNetwork(graph, network)
    _check_agreement(network, graph.nodes, [(a, b) for a, _, b in graph.edges])
    return network


def read_bnlearn(record: Record, text: str) -> Network:
    """A network with "nodes", "arcs" and "cpds", each with coefficients and a variance."""
    stored = typed(record, _Published)
    draft = Draft(_entry_lines(text, '"cpds"', r"{}\s*:\s*\{{", stored.nodes))
    for at, variable in enumerate(stored.nodes):
        draft.declare(variable, None, at)
    for at, variable in enumerate(stored.nodes):
        with draft.within(at, variable):
            entry = typed(stored.cpds.get(variable, {}), _PublishedLine)
            terms = (_INTERCEPT, *entry.parents)
            if extra := sorted(entry.coefficients.keys() - set(terms)):
                raise InputError(f"{extra[0]!r} has a coefficient but is not a parent")
            intercept, *weights = (_array(entry.coefficients.get(term), term, ()) for term in terms)
            line = intercept, np.array(weights), _array(entry.variance, "variance", ())
            own = LinearGaussian(variable, (), terms[1:], *line)
        draft.check_family(variable, entry.parents, at)
        draft.add(own, at)
    network = draft.network()
    _check_agreement(network, list(stored.cpds), stored.arcs)
    return network


def _array(lists: object, key: str, shape: tuple[int, ...]) -> Numbers:
    if lists is None:
        raise InputError(f'"{key}" is missing')
    try:
        values = np.array(lists)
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
