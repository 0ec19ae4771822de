"""Graphs and networks to and from pgmpy."""

import math
from typing import Any

import numpy as np

from docause.base.errors import InputError
from docause.formats.graphs.draft import BY_ENDS, SELECTION_BIAS, GraphDraft
from docause.formats.libraries.networkx import as_names
from docause.formats.networks.writing import check_lines, tables_of
from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network

_ENDS = {"-": "tail", ">": "arrow", "o": "circle"}
_MARKS_OF = {"dag": {"->"}, "cpdag": {"->", "--"}, "admg": {"->", "<->"}}


def read(theirs: Any) -> Graph | Network:
    """A pgmpy model: a network if it has distributions, and otherwise its graph."""
    classes = {kind.__name__ for kind in type(theirs).__mro__}
    if (
        not classes & {"DAG", "PDAG", "ADMG", "AncestralBase"}
        or "DynamicBayesianNetwork" in classes
    ):
        raise InputError(f"pgmpy's {type(theirs).__name__} is not supported")
    names = as_names(theirs.nodes)
    if not getattr(theirs, "cpds", None):
        return _graph(theirs, names, classes)
    distributions = {str(cpd.variable): cpd for cpd in theirs.cpds}
    if absent := [name for name in names if name not in distributions]:
        raise InputError(f"{absent[0]!r} has no distribution in the pgmpy model")
    network = Network(
        [_mechanism(distributions[name], distributions) for name in names], name=str(theirs.name)
    )
    arcs = {(str(a), "->", str(b)) for a, b in theirs.edges}
    if odd := sorted(arcs ^ set(network.graph.edges)):
        raise InputError(f"the model's edges and distributions disagree on {' '.join(odd[0])}")
    return network


def _graph(theirs: Any, names: list[str], classes: set[str]) -> Graph:
    kinds = {"PDAG": "cpdag", "ADMG": "admg", "MAG": "mag", "AncestralBase": "pag", "DAG": "dag"}
    kind = next(kind for name, kind in kinds.items() if name in classes)
    draft = GraphDraft(kind=kind, nodes=names, hidden=sorted(map(str, theirs.latents)))
    for a, b, own in theirs.edges(data=True):
        if "marks" in own:
            if (mark := BY_ENDS.get((_ENDS[own["marks"][a]], _ENDS[own["marks"][b]]))) is None:
                raise InputError(SELECTION_BIAS)
        elif kind == "cpdag" and theirs.has_edge(b, a):
            mark = "--"
        else:
            mark = "<->" if own.get("type") == "bidirected" else "->"
        draft.add(str(a), mark, str(b))
    return draft.graph()


def _mechanism(cpd: Any, distributions: dict[str, Any]) -> Mechanism:
    variable = str(cpd.variable)
    if hasattr(cpd, "beta"):
        beta, inputs = np.asarray(cpd.beta), tuple(map(str, cpd.evidence))
        return LinearGaussian(variable, (), inputs, beta[0], beta[1:], np.asarray(cpd.std) ** 2)
    if not hasattr(cpd, "state_names"):
        raise InputError(f"{variable!r}: pgmpy's {type(cpd).__name__} is not supported")
    parents, table = cpd.variables[1:], np.moveaxis(np.asarray(cpd.values), 0, -1)
    for axis, parent in enumerate(parents):  # each table has its own order of the parents' states
        here = list(cpd.state_names[parent])
        there = distributions.get(str(parent), cpd).state_names[parent]
        if set(here) != set(there):
            raise InputError(f"the table of {variable!r} has other states for {str(parent)!r}")
        table = table.take([here.index(state) for state in there], axis)
    states = tuple(map(str, cpd.state_names[cpd.variable]))
    return ConditionalTable(variable, states, tuple(map(str, parents)), table)


def write(model: Graph | Network) -> Any:
    """The pgmpy class that means the same."""
    if isinstance(model, Graph):
        return _their_graph(model)
    model.check_conditional_gaussian("pgmpy", "keep it as a docause network")
    if model.lines and model.tables:
        raise InputError("pgmpy has no network of both categorical and continuous variables")
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

    theirs = LinearGaussianBayesianNetwork() if model.lines else DiscreteBayesianNetwork()
    theirs.name = model.name
    theirs.add_nodes_from(model.variables)
    theirs.add_edges_from([(a, b) for a, _, b in model.graph.edges])
    theirs.add_cpds(*(_their_lines(model) if model.lines else _their_tables(model)))
    return theirs


def _their_tables(network: Network) -> list[Any]:
    from pgmpy.factors.discrete import TabularCPD

    return [
        TabularCPD(
            own.variable,
            len(own.states),
            own.normalised.reshape(-1, len(own.states)).T,
            evidence=list(own.parents),
            evidence_card=list(own.probabilities.shape[:-1]),
            state_names={v: list(network.states[v]) for v in (own.variable, *own.parents)},
        )
        for own in tables_of(network, "pgmpy")
    ]


def _their_lines(network: Network) -> list[Any]:
    from pgmpy.factors.continuous import LinearGaussianCPD

    check_lines(network)
    return [
        LinearGaussianCPD(
            variable, [float(own.intercepts), *own.weights], math.sqrt(own.variances), [*own.inputs]
        )
        for variable, own in network.lines.items()
    ]


def _their_graph(graph: Graph) -> Any:
    from pgmpy.base import ADMG, DAG, MAG, PDAG, AncestralBase

    if graph.kind in ("mag", "pag"):
        signs = {end: sign for sign, end in _ENDS.items()}
        ends = {mark: [signs[end] for end in pair] for pair, mark in BY_ENDS.items()}
        theirs = MAG() if graph.kind == "mag" else AncestralBase()
        theirs.add_edges_from([(a, b, *ends[mark]) for a, mark, b in graph.edges])
    elif odd := [edge for edge in graph.edges if edge[1] not in _MARKS_OF.get(graph.kind, ())]:
        raise InputError(f"pgmpy has no {graph.kind} with an edge such as {' '.join(odd[0])}")
    else:
        arrows = [(a, b) for a, mark, b in graph.edges if mark == "->"]
        others = [(a, b) for a, mark, b in graph.edges if mark != "->"]
        paired = PDAG if graph.kind == "cpdag" else ADMG
        theirs = DAG(arrows) if graph.kind == "dag" else paired(arrows, others)
    theirs.add_nodes_from(graph.nodes)
    return theirs
