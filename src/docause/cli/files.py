"""The commands that make, change and describe files."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from docause.base.errors import InputError
from docause.base.outputs import writes
from docause.cli.options import AS_FOUND, Json, Output, Reading
from docause.cli.terminal import progress_bar, show, show_data, show_json


@writes("output")
def simulate(
    network: Path,
    /,
    *,
    rows: Annotated[int, Parameter(name=["--rows", "-n"])],
    output: Output | None = None,
    do: list[str] | None = None,
    seed: int = 0,
) -> None:
    """Draw rows from a network, as observed or under an intervention.

    Args:
        network: A file with a network, such as alarm.bif.
        rows: The number of rows.
        output: A .csv, .tsv or .parquet file; standard output by default.
        do: X to set X at random, or X=v to set it to v. May be repeated.
        seed: The same seed gives the same rows.
    """
    from docause.estimation.confounded_network import ConfoundedNetwork
    from docause.formats.files import load
    from docause.models.class_network import ClassNetwork
    from docause.models.network import Network
    from docause.tables.export import delimited, write_table
    from docause.tables.table import columns_of

    model = load(network)
    if not isinstance(model, Network | ClassNetwork | ConfoundedNetwork):
        raise InputError(f"{network}: holds a graph without probabilities, so it can't give rows")
    table = model.sample(rows, do=_settings(do or [], model.variables), seed=seed)
    if output is None:
        show_data(delimited(columns_of(table)))
    else:
        write_table(table, output)


@writes("target")
def convert(source: str, target: Path, /) -> None:
    """Write a graph or a network in another format, or draw it as .svg, .png or .pdf.

    Args:
        source: The file to read.
        target: The file to write.
    """
    from docause.api.saving import save
    from docause.formats.files import load

    save(load(source), target)


def describe(tables: list[Path], /, *, json: Json = False, reading: Reading = AS_FOUND) -> None:
    """Show how each column of a table is read, and what is set aside.

    Args:
        tables: One file, or several whose rows belong together.
    """
    from docause.api.sources import open_table
    from docause.report.listings import column_listing
    from docause.report.text import table_text

    with progress_bar() as progress:
        progress("reading", 0, 0)
        table = open_table(tables, reading)
    if json:
        header, rows = column_listing(table)
        columns = [dict(zip(header, row, strict=True)) for row in rows]
        show_json({"rows": len(table), "columns": columns, "notes": list(table.notes)})
    else:
        show("\n".join([table_text(table), *([""] if table.notes else []), *table.notes]))


def _settings(given: list[str], variables: tuple[str, ...]) -> dict[str, str | None]:
    """`X=v` split at the sign that ends a variable's name, since names and states may hold one."""
    settings: dict[str, str | None] = {}
    for text in given:
        starts = [name for name in variables if text == name or text.startswith(f"{name}=")]
        name = max(starts, key=len, default=text.partition("=")[0].strip())
        if name in settings:
            raise InputError(f"--do names {name!r} twice")
        _, sign, state = text.removeprefix(name).partition("=")
        settings[name] = state.strip() if sign else None
    return settings
