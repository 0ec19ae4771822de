"""Microsoft's DSC, as bnlearn writes it: BIF's blocks, with rows labelled by states' numbers."""

from itertools import product

from docause.formats.networks.aliases import aliased, restored
from docause.formats.networks.blocks import read_blocks
from docause.formats.networks.writing import rows_of, tables_of, title_of
from docause.models.network import Network

_KEYWORD = "(?<=prob)a(?=bility)"
"""bnlearn takes any line with this word for the start of a table."""
_NOT_IN_NAMES = rf"{_KEYWORD}|[^A-Za-z0-9_]"
_NOT_IN_STATES = _KEYWORD + r'|[\0-\x1f";{}\ud800-\udfff]|/(?=/)|^\s|\s$'


def read(text: str) -> Network:
    """The network in a DSC file."""
    return restored(read_blocks(text, numbered_rows=True), text)


def write(network: Network) -> str:
    """A network as DSC."""
    tables_of(network, "DSC")
    network, remark = aliased(network, "//", variables=_NOT_IN_NAMES, states=_NOT_IN_STATES)
    lines = [f'belief network "{title_of(network)}"']
    for table in network.tables.values():
        states = ", ".join(f'"{state}"' for state in table.states)
        lines.append(f"node {table.variable} {{")
        lines += [f"  type : discrete [ {len(table.states)} ] = {{ {states} }};", "}"]
    for table in network.tables.values():
        given = f" | {', '.join(table.parents)}" if table.parents else ""
        lines.append(f"probability ( {table.variable}{given} ) {{")
        labels = product(*(map(str, range(size)) for size in table.probabilities.shape[:-1]))
        for label, row in zip(labels, rows_of(table, ", "), strict=True):
            lines.append(f"  ({', '.join(label)}) : {row};" if label else f"  {row};")
        lines.append("}")
    return remark + "\n".join(lines) + "\n"
