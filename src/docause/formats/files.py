"""`load` and `save`. A format's module is imported on first use, so graph files need no NumPy."""

from __future__ import annotations

import os
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, cast

from docause.base.errors import InputError, located, unknown_name
from docause.base.files import FilePath, extension, read_bytes, read_text, write_atomically
from docause.base.outputs import writes
from docause.formats.graphs import pasted
from docause.formats.objects import Model, as_model, graph_of, is_confounded, is_network

if TYPE_CHECKING:
    from docause.models.network import Network


class _Format(NamedTuple):
    module: str
    holds: str
    extensions: tuple[str, ...]
    remark: str = ""
    """How a format of networks writes a comment."""


_FORMATS = {
    "graph": _Format("graphs.pasted", "graph", (".graph",)),
    "json": _Format("json.document", "anything", (".json",)),
    "bif": _Format("networks.bif", "network", (".bif",), "//{}"),
    "xmlbif": _Format("networks.xmlbif", "network", (".xmlbif", ".bifxml", ".xml"), "<!--{}-->"),
    "net": _Format("networks.hugin", "network", (".net",), "%{}"),
    "xdsl": _Format("networks.xdsl", "network", (".xdsl",), "<!--{}-->"),
    "dsc": _Format("networks.dsc", "network", (".dsc",), "//{}"),
    "uai": _Format("networks.uai", "network", (".uai",), "#{}"),
    "dot": _Format("graphs.dot", "graph", (".dot", ".gv")),
    "dagitty": _Format("graphs.dagitty", "graph", (".dagitty", ".dag")),
    "tetrad": _Format("graphs.tetrad", "graph", (".tetrad", ".txt")),
}
EXTENSIONS = {ending: name for name, form in _FORMATS.items() for ending in form.extensions}
"""The format that each extension is saved in. A `.txt` file is read by its first words."""


def load(path: FilePath, *, format: str | None = None) -> Model:
    """The graph, learned result or network in a file, or the graph in pasted text.

    The extension picks the format, unless `format` names one, such as `bif` or `dagitty`.
    """
    if isinstance(path, str) and extension(path) not in EXTENSIONS and pasted.is_graph_text(path):
        return pasted.read(path)
    content = None
    if format is None and extension(path) == ".txt":
        content = read_text(path)
        if re.match(f"{pasted.REMARKS}/knowledge", content, re.IGNORECASE):
            raise InputError(f"{path}: holds background knowledge, not a graph; see --knowledge")
        format = "graph"
    elif format is None and extension(path) == ".evid":
        raise InputError(f"{path}: holds UAI evidence, not a network; load the .uai file")
    form = _format(path, format)
    if form.module in ("networks.xmlbif", "networks.xdsl"):  # XML declares its own encoding
        source: str | bytes = read_bytes(path)
    else:
        source = read_text(path) if content is None else content
    with located(path):
        if not source or source.isspace():
            raise InputError("the file is empty")
        return _read(source, form)


def model_from(source: object) -> Model:
    """The model that a path, pasted text or any library's object gives."""
    return load(source) if isinstance(source, str | os.PathLike) else as_model(source)


@writes("path")
def save(thing: object, path: FilePath, *, format: str | None = None) -> None:
    """Write a graph, learned result or network, or refuse if the format would change it.

    A graph format takes the graph of whatever it is given. The file is replaced in one step.
    """
    model = as_model(thing)
    if format is None and extension(path) == ".txt":  # as in `asia.dagitty.txt`
        inner = extension(Path(Path(path).name.lower().removesuffix(".gz")).stem)
        format = "dagitty" if inner == ".dagitty" else None
    form = _format(path, format)
    with located(path):
        try:
            content = _written(model, form).encode()
        except UnicodeEncodeError as error:
            raise InputError(f"a name holds {error.object[error.start]!a}: not text") from None
    write_atomically(path, content)


def load_evidence(path: FilePath, network: Network) -> dict[str, str]:
    """The observed states in a UAI `.evid` file, by name, for the network that it goes with."""
    from docause.formats.networks.uai import read_evidence

    text = read_text(path)
    with located(path):
        return read_evidence(text, network)


def is_model_file(path: FilePath) -> bool:
    """Whether a file holds a graph or a network, as opposed to a table."""
    if extension(path) != ".txt":
        return extension(path) in EXTENSIONS
    return pasted.starts_as_graph(read_bytes(path)[:65536].decode("utf-8-sig", "replace"))


def _read(source: str | bytes, form: _Format) -> Model:
    if form.holds != "network":
        return cast(Model, _module(form).read(source))
    from docause.formats.networks.support import with_support

    return with_support(_module(form).read(source), source)


def _written(model: Model, form: _Format) -> str:
    if form.holds != "network":
        return str(_module(form).write(graph_of(model) if form.holds == "graph" else model))
    if is_confounded(model):
        raise InputError(
            "this format has no hidden common causes or undirected edges, so arrows that only "
            "store the distribution would be read as causes; save it as .json"
        )
    if not is_network(model):
        raise InputError(
            "this format holds networks with probabilities, and a graph has none; "
            "save it as .graph, .json or .dot, or fit it to a table first"
        )
    from docause.formats.networks.support import support_remark

    return f"{_module(form).write(model)}{support_remark(cast('Network', model), form.remark)}"


def _format(path: FilePath, name: str | None) -> _Format:
    if name is None and (name := EXTENSIONS.get(extension(path))) is None:
        known = ", ".join(EXTENSIONS)
        raise InputError(f"{path}: the name of a graph or network file ends in one of {known}")
    if name not in _FORMATS:
        raise unknown_name("format", name, _FORMATS)
    return _FORMATS[name]


def _module(form: _Format) -> ModuleType:
    return import_module(f"docause.formats.{form.module}")
