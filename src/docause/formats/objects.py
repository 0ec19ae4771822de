"""Other libraries' graphs and networks, recognised without importing those libraries."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from docause.base.errors import InputError
from docause.formats.graphs import pasted
from docause.graphs.graph import Graph

if TYPE_CHECKING:
    from docause.discovery.result import Discovery
    from docause.estimation.confounded_network import ConfoundedNetwork
    from docause.models.class_network import ClassNetwork
    from docause.models.network import Network

Model: TypeAlias = "Graph | Discovery | Network | ClassNetwork | ConfoundedNetwork"

_OURS = {"Graph", "Discovery", "Network", "ClassNetwork", "ConfoundedNetwork"}
_LIBRARIES = ("networkx", "pgmpy", "pyagrum")


def is_model(thing: object) -> bool:
    """Whether `as_model` is meant for this: ours, a graph's text, or another library's."""
    return _library(thing) is not None or (isinstance(thing, str) and pasted.is_graph_text(thing))


def as_model(thing: Any) -> Model:
    """One of our graphs, learned results or networks as it is; any other, converted."""
    if isinstance(thing, str) and pasted.is_graph_text(thing):
        return pasted.read(thing)
    if (library := _library(thing)) is None:
        raise InputError(
            "expected a graph, a learned result or a network (ours, or from NetworkX, pgmpy or "
            f"pyAgrum), not a {type(thing).__name__}"
        )
    model: Model = thing if library == "docause" else _adapter(library).read(thing)
    return model


def graph_of(model: Model) -> Graph:
    """A graph itself, or the graph of a learned result or a network."""
    return model if isinstance(model, Graph) else model.graph


def is_network(model: Model) -> bool:
    """Whether a model has mechanisms, found without importing the numeric libraries."""
    return hasattr(model, "mechanisms")


def is_confounded(model: Model) -> bool:
    """Whether a model is fitted to a graph that is no DAG, which only JSON can hold."""
    return hasattr(model, "observed")


def to_networkx(thing: object) -> Any:
    """The graph as a NetworkX DiGraph, with each edge's `mark` and the graph's `kind`."""
    return _exported(graph_of(as_model(thing)), "networkx")


def to_pgmpy(thing: object) -> Any:
    """A network or a graph as the pgmpy model of the same meaning."""
    return _exported(as_model(thing), "pgmpy")


def to_pyagrum(thing: object) -> Any:
    """A categorical network as a pyAgrum BayesNet."""
    return _exported(as_model(thing), "pyagrum")


def _exported(model: Model, library: str) -> Any:
    if find_spec(library) is None:
        raise InputError(f"{library} is not installed; run: pip install {library}")
    return _adapter(library).write(model if is_network(model) else graph_of(model))


def _adapter(library: str) -> ModuleType:
    return import_module(f"docause.formats.libraries.{library}")


def _library(thing: object) -> str | None:
    for kind in type(thing).__mro__:
        library = kind.__module__.partition(".")[0].lower()
        if library in _LIBRARIES or (library == "docause" and kind.__name__ in _OURS):
            return library
    return None
