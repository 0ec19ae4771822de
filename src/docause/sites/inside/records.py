"""A site's table and graph, read and checked against what its operator has named."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, unknown_name
from docause.base.names import as_names, in_order, matching
from docause.discovery.result import Discovery
from docause.formats.files import model_from
from docause.formats.objects import graph_of
from docause.graphs.graph import Graph
from docause.graphs.marks import ANCESTRAL
from docause.sites.inside.disclosure import with_used_states
from docause.sites.inside.local_data import LocalData
from docause.sites.protocol.wire import Pair
from docause.tables.options import TableOptions
from docause.tables.structure import check_independent
from docause.tables.table import Regime, Table

Keys = NDArray[np.object_]


def read_rows(source: Any, key: str | None, reading: TableOptions) -> tuple[Table, Keys | None]:
    """The table without its key column, and the keys as text."""
    if isinstance(source, Table):
        check_independent(source, "a site")
        rest = source.select(name for name in source.names if name != key)
        cells = [] if key is None else list(source[key])
        texts = [c or "" if not isinstance(c, float) else f"{c:.17g}" * (c == c) for c in cells]
        return rest, None if key is None else _checked_keys(texts, key, source.source)
    from docause.tables.cells import read_cells
    from docause.tables.reading import read_independent

    if key is None:
        return read_independent(source, reading, "a site"), None
    found = read_cells(source, encoding=reading.encoding, sheet=reading.sheet)
    (key,) = columns_named([key], found.header, "key")
    table = read_independent(found, replace(reading, exclude=(*reading.exclude, key)), "a site")
    place = found.header.index(key)
    texts = [row[place].strip() for _, row in found.rows()]
    return table, _checked_keys(texts[: len(table)], key, table.source)


def columns_named(names: str | Iterable[str], known: Collection[str], option: str) -> list[str]:
    """The columns that an option names, as a list or as text with commas."""
    if isinstance(names, str):
        names = [names] if names in known else filter(None, map(str.strip, names.split(",")))
    found = []
    for name in as_names(names):
        if (spelled := matching(name, known)) is None:
            raise InputError(f"{option}: {unknown_name('column', name, known)}")
        found.append(spelled)
    return list(in_order(found))


def read_part(
    source: Any, table: Table, public: Iterable[str]
) -> tuple[Graph, frozenset[Pair] | None]:
    """A site's piece of the graph, from a graph, its text or a file. `<?>` counts as `<->`.

    With a result of learning come its arrows that are in doubt.
    """
    model = model_from(source)
    support = model.support if isinstance(model, Discovery) else None
    graph = support.best if support else graph_of(model)
    if graph.kind in ANCESTRAL or any(graph.links.unsure):
        raise InputError("a site's graph may have the edges ->, -- and <->, and no others")
    spelled = {name: columns_named([name], table.names, "graph")[0] for name in graph.nodes}
    edges = [(spelled[a], mark.replace("?", "-"), spelled[b]) for a, mark, b in graph.edges]
    part = Graph(edges, nodes=[*spelled.values(), *public])
    if not isinstance(model, Discovery):
        return part, None
    from docause.sites.inside.local_graph import LocalGraph

    return part, frozenset(
        (spelled[a], spelled[b]) for a, b in LocalGraph.of(model).doubtful(graph)
    )


def held(
    table: Table, keys: Keys | None, public: Iterable[str], part: Graph | None, least_rows: int
) -> LocalData:
    """The rows that messages rest on: observed, and with every named column filled."""
    public = in_order(public)
    kept = np.array([regime == Regime() for regime in table.regimes])[table.regime_codes]
    for name in public:
        kept &= ~table[name].missing
    if kept.sum() < 2 * least_rows:
        raise InputError(
            f"{table.source}: a site needs at least {2 * least_rows} observed rows with no missing "
            f"value in a shared or askable column, and has {kept.sum()}"
        )
    rows = with_used_states(table.sorted().take(kept))
    return LocalData(rows, public, least_rows, None if keys is None else keys[kept], part)


def _checked_keys(texts: list[str], key: str, source: str) -> Keys:
    seen: dict[str, int] = {}
    for row, text in enumerate(texts, 1):
        if not text or seen.setdefault(text, row) != row:
            fault = f"is the same as in row {seen[text]}" if text else "is empty"
            raise InputError(f"{source}: the key {key!r} of data row {row} {fault}")
    return np.array(texts, object)
