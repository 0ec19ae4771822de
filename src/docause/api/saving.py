"""`save`, which also draws and writes tables."""

from docause.base.files import FilePath, extension, write_atomically
from docause.base.outputs import writes
from docause.formats import files
from docause.formats.objects import as_model
from docause.report import drawing

_TABLES = (".csv", ".tsv", ".parquet", ".pq")


@writes("path")
def save(thing: object, path: FilePath, *, format: str | None = None) -> None:
    """Write a graph, learned result, network or table in the format that the extension names.

    `.svg`, `.png` and `.pdf` draw a graph; `.csv`, `.tsv` and `.parquet` list a result's edges,
    experiments or answers. A format that would change what is saved is refused.
    """
    kind = extension(path) if format is None else ""
    if kind in drawing.FORMATS:
        from docause.discovery.result import as_discovery

        write_atomically(path, drawing.draw(as_discovery(as_model(thing)), drawing.FORMATS[kind]))
    elif kind in _TABLES and hasattr(thing, "to_polars"):
        from docause.report.views import write_rows

        write_rows(thing, path)
    else:
        files.save(thing, path, format=format)
