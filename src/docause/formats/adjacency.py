"""Graphs as adjacency matrices, in the conventions of the usual libraries."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, unknown_name
from docause.base.names import as_names
from docause.formats.files import model_from
from docause.formats.graphs.draft import GraphDraft
from docause.formats.objects import graph_of
from docause.graphs.graph import MAX_NODES, Graph
from docause.graphs.marks import ANCESTRAL
from docause.graphs.text import check_edge_count

Convention = Literal["from-to", "to-from", "pcalg-pag", "causal-learn"]

_ENTRIES: dict[str, dict[str, tuple[int, int]]] = {
    "from-to": {"->": (1, 0), "--": (1, 1)},
    "to-from": {"->": (0, 1), "--": (1, 1)},
    "pcalg-pag": {"->": (2, 3), "--": (3, 3), "<->": (2, 2), "o->": (2, 1), "o-o": (1, 1)},
    "causal-learn": {"->": (-1, 1), "--": (-1, -1), "<->": (1, 1), "o->": (2, 1), "o-o": (2, 2)},
}
"""For the edge `a mark b`, the entries [a, b] and [b, a]."""
_WEIGHTED = ("from-to", "to-from")


def to_adjacency(
    thing: object, names: Sequence[object] | None = None, *, convention: Convention = "from-to"
) -> NDArray[np.int_]:
    """A graph's matrix, in the order of `names` or else of its `nodes`.

    By default `matrix[a, b]` is 1 for `a -> b`, and both entries are 1 for `a -- b`. The other
    conventions are those of `from_adjacency`.
    """
    graph, entries = graph_of(model_from(thing)), _entries(convention)
    order = list(graph.nodes) if names is None else as_names(names)
    if sorted(map(graph.place, order)) != list(range(len(graph.nodes))):
        raise InputError("names must list each of the graph's variables once")
    place, matrix = {name: at for at, name in enumerate(order)}, np.zeros((len(order),) * 2, int)
    for a, mark, b in graph.edges:
        # In such a matrix, arrowheads at both ends and circles make the graph a MAG or a PAG.
        if mark not in entries or (mark not in ("->", "--") and graph.kind not in ANCESTRAL):
            raise InputError(
                f"the convention {convention!r} can't hold the edge {a} {mark} {b} of a "
                f"{graph.kind}; only 'pcalg-pag' and 'causal-learn' hold those of a MAG or a PAG"
            )
        matrix[place[a], place[b]], matrix[place[b], place[a]] = entries[mark]
    return matrix


def from_adjacency(
    matrix: Any,
    names: Sequence[object] | None = None,
    *,
    convention: Convention = "from-to",
    kind: str | None = None,
) -> Graph:
    """The graph of a square array or frame. By default, `matrix[a, b]` other than 0 is `a -> b`.

    A frame's columns are the names; else they are numbered from 0.

    Args:
        matrix: An array, a sparse matrix or a frame.
        names: The variables, in the order of the rows and columns.
        convention: `from-to`, `to-from` (LiNGAM, pcalg's CPDAGs), `pcalg-pag` or `causal-learn`.
        kind: How to read the marks, such as `mag`. With `<->` or circles the default is `pag`.
    """
    marks = {ends: mark for mark, ends in _entries(convention).items()}
    values, labels = _square(matrix)
    nodes = as_names(labels if names is None else names)
    if not len(values) == len(nodes) == len(set(nodes)):
        raise InputError(f"the matrix needs {len(values)} different names, one for each row")
    values = (values != 0) * 1 if convention in _WEIGHTED else values
    pairs = np.argwhere(np.triu((values != 0) | (values.T != 0)))
    check_edge_count(len(pairs))
    draft = GraphDraft(nodes=nodes)
    for pair in pairs.tolist():
        a, b = pair if (values[*pair], values.T[*pair]) in marks else pair[::-1]
        if (mark := marks.get((values[a, b], values[b, a]))) is None:
            raise InputError(
                f"the entries {values[a, b]:g} and {values[b, a]:g} between {nodes[a]!r} and "
                f"{nodes[b]!r} are no edge in the convention {convention!r}"
            )
        draft.add(nodes[a], mark, nodes[b])
    is_pag = convention == "pcalg-pag" or any(mark == "<->" for _, mark, _ in draft.edges)
    draft.kind = kind or ("pag" if is_pag and all(e[1] != "--" for e in draft.edges) else None)
    return draft.graph()


def _entries(convention: str) -> dict[str, tuple[int, int]]:
    if convention not in _ENTRIES:
        raise unknown_name("convention", str(convention), _ENTRIES)
    return _ENTRIES[convention]


def _square(matrix: Any) -> tuple[NDArray[np.float64], Sequence[object]]:
    """The numbers and their labels. A frame's rows are put in the order of its columns."""
    labels = list(getattr(matrix, "columns", ()))
    if max(getattr(matrix, "shape", None) or (0,)) > MAX_NODES:
        raise InputError(f"an adjacency matrix has at most {MAX_NODES:,} rows and columns")
    if hasattr(matrix, "loc") and set(matrix.index) == set(labels):
        matrix = matrix.loc[labels]
    try:
        values = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)
    except (TypeError, ValueError):
        raise InputError("an adjacency matrix holds only numbers, in rows of one length") from None
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise InputError(f"an adjacency matrix is square, but this has the shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError("an entry of the adjacency matrix is missing or infinite")
    return values, labels or range(len(values))
