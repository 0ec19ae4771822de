"""Columns that go from one site to another, and how the receiver links them to its rows."""

import hmac
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.base.names import in_order
from docause.graphs.graph import Graph
from docause.sites.errors import RefusalError
from docause.sites.inside.local_data import LocalData
from docause.sites.inside.parts import edges_among
from docause.sites.protocol.exchange_messages import Deposit, PackedColumn
from docause.sites.protocol.wire import Edge, packed, require, unpacked
from docause.tables.table import MISSING, Categorical, Column, Continuous, Table

FEWEST_LINKED = 50
_DIGEST = "S16"
_FEWEST_UNLINKED = 20

Digests = NDArray[np.bytes_]


def digests(data: LocalData, secret: str) -> Digests:
    """The keys as hashes that only holders of the receiver's peer token can compare."""
    if data.keys is None:
        raise RefusalError("it has no key by which rows could be linked (--key)")
    code = secret.encode()
    return np.array([hmac.digest(code, key.encode(), "sha256") for key in data.keys], _DIGEST)


def renamed(edges: Sequence[Edge], aliases: Mapping[str, str]) -> list[Edge]:
    """The edges with each name that has an alias replaced by it."""
    return [(aliases.get(a, a), mark, aliases.get(b, b)) for a, mark, b in edges]


def disguised(column: Column, aliases: Mapping[str, str]) -> Column:
    """A column under its alias, if it has one, and then with numbers for its states."""
    if column.name not in aliases:
        return column
    if isinstance(column, Categorical):
        column = replace(column, states=tuple(map(str, range(len(column.states)))))
    return replace(column, name=aliases[column.name])


def packed_columns(
    data: LocalData, columns: Sequence[Column], secret: str
) -> tuple[str, list[PackedColumn]]:
    """The keys and columns of a Deposit. Without columns, no keys go either."""
    keys = digests(data, secret) if columns else np.zeros(0, _DIGEST)
    order, sent = np.argsort(keys), []
    for column in columns:
        if isinstance(column, Categorical):
            states, cells = list(column.states), packed(column.codes[order], "<i2")
        else:
            states, cells = None, packed(column.values[order], "<f8")
        sent.append(PackedColumn(name=column.name, states=states, cells=cells))
    return packed(keys[order], _DIGEST), sent


def opened(deposit: Deposit) -> tuple[Digests, list[Column]]:
    """The keys and columns of a Deposit, or a ValueError."""
    keys, columns = unpacked(deposit.keys, _DIGEST), list[Column]()
    sound = bool((keys[1:] > keys[:-1]).all())
    for sent in deposit.columns:
        if sent.states is None:
            columns.append(Continuous(sent.name, values := unpacked(sent.cells, "<f8").copy()))
            sound &= not np.isinf(values).any()
        else:
            codes = unpacked(sent.cells, "<i2").copy()
            columns.append(Categorical(sent.name, tuple(sent.states), codes))
            sound &= bool(((codes >= MISSING) & (codes < len(sent.states))).all())
    require(sound and all(len(column) == len(keys) > 0 for column in columns))
    return keys, columns


def linked_table(deposits: Sequence[Deposit]) -> Table:
    """The columns of all deposits, for the rows that all of them have."""
    parts = [opened(deposit) for deposit in deposits if deposit.columns]
    common = parts[0][0] if parts else np.zeros(0, _DIGEST)
    for keys, _ in parts[1:]:
        common = np.intersect1d(common, keys, assume_unique=True)
    _check_linked(len(common))
    found = {c.name: c.take(np.searchsorted(keys, common)) for keys, own in parts for c in own}
    return Table.of(list(found.values())).sorted()


def with_received(
    data: LocalData, aliases: Mapping[str, str], deposits: Sequence[Deposit], secret: str
) -> LocalData:
    """The local data within one session: what it sent and what it received may be axes there."""
    columns = {
        aliases.get(column.name, column.name): disguised(column, aliases)
        for column in data.table.columns
    }
    public = {*data.public, *aliases.values()}
    edges = renamed(edges_among(data.graph, data.graph.nodes), aliases)
    for keys, sent in (opened(deposit) for deposit in deposits if deposit.columns):
        places = _places(digests(data, secret), keys)
        for column in (column for column in sent if column.name not in public):
            if column.name in columns:
                raise RefusalError("it can't take the columns that it was sent")
            columns[column.name] = _at(column, places)
            public.add(column.name)
    edges += [e for deposit in deposits for e in deposit.edges if {e[0], e[2]} <= public]
    return replace(
        data,
        table=Table.of(list(columns.values())),
        public=in_order(public),
        part=Graph(edges, nodes=columns),
    )


def _places(own: Digests, theirs: Digests) -> NDArray[np.intp]:
    """For each own row, its place among their rows, or -1.

    If a handful of rows found no partner, tables with and without the columns would differ by just
    those. So some more are left unlinked, picked by their hashes.
    """
    places = np.minimum(np.searchsorted(theirs, own), len(theirs) - 1)
    linked = theirs[places] == own
    if 0 < (~linked).sum() < _FEWEST_UNLINKED:
        linked[np.argsort(own)[:_FEWEST_UNLINKED]] = False
    _check_linked(int(linked.sum()))
    return np.where(linked, places, -1)


def _at(column: Column, places: NDArray[np.intp]) -> Column:
    if isinstance(column, Categorical):
        return replace(column, codes=np.append(column.codes, np.int16(MISSING))[places])
    return replace(column, values=np.append(column.values, np.nan)[places])


def _check_linked(rows: int) -> None:
    if rows < FEWEST_LINKED:
        raise RefusalError(f"fewer than {FEWEST_LINKED} rows have the same key at all the sites")
