"""Microsoft's DSC, as bnlearn writes it: BIF's blocks, with rows labelled by states' numbers."""

from itertools import product

from docause.formats.networks.blocks import read_blocks
from docause.formats.networks.writing import QUOTABLE, check_names, rows_of, tables_of, title_of
from docause.models.network import Network


def read(text: str) -> Network:
    """The network in a DSC file."""
    return read_blocks(text, numbered_rows=True)


def write(network: Network) -> str:
    """A network as DSC."""
    tables = tables_of(network, "DSC")
    rule = "DSC has no way to write a double quote or a line break"
    check_names(network, variables=QUOTABLE, states=QUOTABLE, rule=rule)
    lines = [f'belief network "{title_of(network)}"']
    for table in tables:
        states = ", ".join(f'"{state}"' for state in table.states)
        lines.append(f"node {_spelled(table.variable)} {{")
        lines += [f"  type : discrete [ {len(table.states)} ] = {{ {states} }};", "}"]
    for table in tables:
        given = f" | {', '.join(map(_spelled, table.parents))}" if table.parents else ""
        lines.append(f"probability ( {_spelled(table.variable)}{given} ) {{")
        labels = product(*(map(str, range(size)) for size in table.probabilities.shape[:-1]))
        for label, row in zip(labels, rows_of(table, ", "), strict=True):
            lines.append(f"  ({', '.join(label)}) : {row};" if label else f"  {row};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _spelled(name: str) -> str:
    return name if name.isidentifier() else f'"{name}"'
