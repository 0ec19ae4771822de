"""The Bayesian Interchange Format (Cozman, version 0.15), as bnlearn and aGrUM also write it."""

from collections.abc import Iterator
from itertools import product

from docause.formats.networks.aliases import aliased, restored
from docause.formats.networks.blocks import read_blocks
from docause.formats.networks.writing import rows_of, tables_of, title_of
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network

_NOT_IN_NAMES = r"\W"
_NOT_IN_STATES = r"[^\w.+<>=?%/-]|/(?!\w)"


def read(text: str) -> Network:
    """The network in a BIF file."""
    return restored(read_blocks(text, numbered_rows=False), text)


def write(network: Network) -> str:
    """A network as BIF, with no name in quotes, since other readers keep them or fail."""
    tables_of(network, "BIF")
    network, remark = aliased(network, "//", variables=_NOT_IN_NAMES, states=_NOT_IN_STATES)
    title = title_of(network)
    lines = ["network " + (title if title.isidentifier() else f'"{title}"') + " {", "}"]
    for table in network.tables.values():
        states = ", ".join(table.states)
        lines.append(f"variable {table.variable} {{")
        lines += [f"  type discrete [ {len(table.states)} ] {{ {states} }};", "}"]
    for table in network.tables.values():
        lines += _table(table, network)
    return remark + "\n".join(lines) + "\n"


def _table(table: ConditionalTable, network: Network) -> Iterator[str]:
    given = f" | {', '.join(table.parents)}" if table.parents else ""
    yield f"probability ( {table.variable}{given} ) {{"
    labels = product(*(network.states[parent] for parent in table.parents))
    for label, row in zip(labels, rows_of(table, ", "), strict=True):
        yield f"  ({', '.join(label)}) {row};" if label else f"  table {row};"
    yield "}"
