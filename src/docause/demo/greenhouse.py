"""A made-up greenhouse in which a fungus looks helpful and is harmful."""

import math
from pathlib import Path

import numpy as np

from docause.base.errors import InputError
from docause.base.files import write_atomically
from docause.formats.files import save
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from docause.tables.export import write_table
from docause.tables.table import Table

QUESTION = "P(Yield=high | do(Fungus=present)) - P(Yield=high | do(Fungus=absent))"
OBSERVED_ROWS = 5000

COSTS = {
    "variable": ["Compost", "Roots", "Fungus", "Yield", "Price", "Income"],
    "intervene": [1, 30, math.inf, math.inf, math.inf, math.inf],
    "measure": [0, 1, 1, 1, 0, 0],
}


def greenhouse() -> Network:
    """The true system."""
    low_high = ("low", "high")
    return Network(
        [
            _binary("Compost", ("no", "yes"), (), 0.5),
            _binary("Roots", ("small", "large"), ("Compost",), [0.25, 0.75]),
            _binary(
                "Fungus", ("absent", "present"), ("Compost", "Roots"), [[0.1, 0.55], [0.4, 0.88]]
            ),
            _binary("Yield", low_high, ("Roots", "Fungus"), [[0.3, 0.12], [0.9, 0.72]]),
            _binary("Price", low_high, (), 0.4),
            _binary("Income", low_high, ("Yield", "Price"), [[0.05, 0.4], [0.55, 0.95]]),
        ],
        name="greenhouse",
    )


def records(seed: int = 0) -> Table:
    """The grower's observations."""
    return greenhouse().sample(OBSERVED_ROWS, seed=seed)


def save_files(folder: Path, seed: int = 0) -> list[Path]:
    """Write the system, its records and its costs, leaving any file that is there untouched."""
    names = ("greenhouse.bif", "greenhouse.graph", "observed.csv", "costs.csv")
    network, graph, observed, costs = paths = [folder / name for name in names]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]}: exists already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    save(greenhouse(), network)
    save(greenhouse(), graph)
    write_table(records(seed), observed)
    rows = [COSTS.keys(), *zip(*COSTS.values(), strict=True)]
    write_atomically(costs, "".join(",".join(map(str, row)) + "\n" for row in rows))
    return paths


def _binary(
    name: str, states: tuple[str, str], parents: tuple[str, ...], second: object
) -> ConditionalTable:
    """A table from the chance of the second state, with an axis for each parent."""
    chance = np.asarray(second, dtype=np.float64)
    return ConditionalTable(name, states, parents, np.stack([(1 - chance).round(6), chance], -1))
