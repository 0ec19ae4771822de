"""The Bayesian Interchange Format (Cozman, version 0.15), as bnlearn and aGrUM also write it."""

import re
from collections.abc import Iterator
from itertools import product

from docause.formats.networks.blocks import read_blocks
from docause.formats.networks.writing import QUOTABLE, check_names, rows_of, tables_of, title_of
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network

_BARE = re.compile(r"(?:[\w.+<>=?%-]|/(?=\w))+")


def read(text: str) -> Network:
    """The network in a BIF file."""
    return read_blocks(text, numbered_rows=False)


def write(network: Network) -> str:
    """A network as BIF, with quotes only around the names that need them."""
    tables = tables_of(network, "BIF")
    rule = "BIF has no way to write a double quote or a line break"
    check_names(network, variables=QUOTABLE, states=QUOTABLE, rule=rule)
    title = title_of(network)
    lines = ["network " + (title if title.isidentifier() else f'"{title}"') + " {", "}"]
    for table in tables:
        states = ", ".join(map(_spelled, table.states))
        lines.append(f"variable {_spelled(table.variable)} {{")
        lines += [f"  type discrete [ {len(table.states)} ] {{ {states} }};", "}"]
    for table in tables:
        lines += _table(table, network)
    return "\n".join(lines) + "\n"


def _table(table: ConditionalTable, network: Network) -> Iterator[str]:
    given = f" | {', '.join(map(_spelled, table.parents))}" if table.parents else ""
    yield f"probability ( {_spelled(table.variable)}{given} ) {{"
    labels = product(*(map(_spelled, network.states[parent]) for parent in table.parents))
    for label, row in zip(labels, rows_of(table, ", "), strict=True):
        yield f"  ({', '.join(label)}) {row};" if label else f"  table {row};"
    yield "}"


def _spelled(name: str) -> str:
    return name if _BARE.fullmatch(name) else f'"{name}"'
