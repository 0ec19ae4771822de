"""What the writers of networks share."""

import re
from collections.abc import Iterator, Sequence

from docause.base.errors import InputError
from docause.formats.networks.probabilities import EXACT
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network

LOSSLESS = "save it as .json, which holds everything"
TRUE_NAME = "docause_name"
"""The attribute that holds a variable's name in a format that wants identifiers."""

_IDENTIFIER = re.compile("[A-Za-z][A-Za-z0-9_]*")
_RESERVED = frozenset(
    {"class", "continuous", "data", "decision", "discrete", "function", "instance", "label"}
    | {"net", "node", "normal", "position", "potential", "states", "temporal", "utility"}
)


def tables_of(network: Network, form: str) -> list[ConditionalTable]:
    """Every variable's table, for a format that holds nothing else."""
    network.check_conditional_gaussian(form, LOSSLESS)
    tables = []
    for variable, mechanism in network.mechanisms.items():
        if not isinstance(mechanism, ConditionalTable):
            raise InputError(f"{form} can't hold the continuous variable {variable!r}; {LOSSLESS}")
        tables.append(mechanism)
    return tables


def check_lines(network: Network) -> None:
    """Refuse a fitted continuous variable that the rows left open, since its line is a filler."""
    network.check_conditional_gaussian("this format", LOSSLESS)
    for variable, own in network.lines.items():
        if own.unseen.any():
            raise InputError(
                f"the rows left a line of {variable!r} open, which would pass for knowledge; "
                f"{LOSSLESS}, or accept the filler with network.filled()"
            )


def check_names(network: Network, *, variables: str, states: str, rule: str) -> None:
    """Refuse a network unless its variables and states match the two patterns."""
    name_fits, state_fits = re.compile(variables).fullmatch, re.compile(states).fullmatch
    for variable in network.variables:
        if not name_fits(variable):
            raise InputError(f"the name {variable!r} can't be saved: {rule}; {LOSSLESS}")
        for state in network.states.get(variable, ()):
            if not state_fits(state):
                what = f"the state {state!r} of {variable!r}"
                raise InputError(f"{what} can't be saved: {rule}; {LOSSLESS}")


def title_of(network: Network) -> str:
    """The network's own name, in characters that every format can quote."""
    printable = "".join(letter if letter.isprintable() else " " for letter in network.name)
    return printable.replace('"', "'").strip() or "unknown"


def identifier(name: str) -> str:
    """The name if it is an ASCII identifier and no keyword, or else one that resembles it."""
    word = name if _IDENTIFIER.fullmatch(name) else re.sub("[^A-Za-z0-9_]", "_", name)
    return word if _IDENTIFIER.fullmatch(word) and word not in _RESERVED else f"v_{word}"


def identifiers(names: Sequence[str]) -> dict[str, str]:
    """A different identifier for each name. A name that is one already stays as it is."""
    chosen, taken = {}, set(names)
    for place, name in enumerate(names):
        word = identifier(name)
        while word != name and word in taken:
            word += f"_{place}"
        chosen[name] = word
        taken.add(word)
    return chosen


def rows_of(table: ConditionalTable, separator: str = " ") -> Iterator[str]:
    """Each row as text that reads back to the same bits. The last parent runs fastest."""
    rows = list(zip(*[iter(table.probabilities.ravel().tolist())] * len(table.states), strict=True))
    spelled = dict.fromkeys(rows, "")
    for row in spelled:
        cells = row if abs((total := sum(row)) - 1) <= EXACT else [cell / total for cell in row]
        spelled[row] = separator.join(map(repr, cells))
    return map(spelled.__getitem__, rows)
