"""How each kind of result shows itself in a notebook, and as a frame."""

from typing import TYPE_CHECKING, Any

from docause.analysis.attribution.result import Attribution
from docause.base.errors import InputError
from docause.base.files import FilePath
from docause.design.plan import Plan
from docause.discovery.result import Discovery, as_discovery
from docause.estimation.answer import Answer
from docause.report import attributions, fragments, text
from docause.report.drawing import inline_svg
from docause.report.listings import Listing, answer_listing, edge_listing, experiment_listing

if TYPE_CHECKING:
    import polars as pl

_MOST_EDGES_DRAWN = 300


def notebook_html(result: object) -> str:
    """A drawing for a graph, and tables for a plan or an answer."""
    if isinstance(result, Plan):
        return fragments.plan_html(result)
    if isinstance(result, Answer):
        return fragments.answer_html(result)
    if isinstance(result, Attribution):
        lead = fragments.paragraph(attributions.attribution_sentence(result))
        said = fragments.bullets(result.assumptions, "Assumes:")
        said += fragments.bullets(result.notes, "Notes:")
        return lead + fragments.attribution_html(result) + said
    found = as_discovery(result)
    notes = fragments.bullets(dict.fromkeys([*found.caveats, *found.notes]))
    if max(len(found.graph.edges), len(found.graph.nodes)) > _MOST_EDGES_DRAWN:
        return fragments.table(edge_listing(found)) + notes
    return (
        inline_svg(found).replace("<svg", '<svg style="max-width: 100%; height: auto"', 1) + notes
    )


def plain_text(result: object) -> str:
    """An answer, a plan or a learned result as aligned text. Anything else speaks for itself."""
    if isinstance(result, Answer):
        return text.answer_text(result)
    if isinstance(result, Attribution):
        return attributions.attribution_text(result)
    if isinstance(result, Plan):
        return "\n".join([text.plan_text(result), *result.notes])
    return text.discovery_text(result) if isinstance(result, Discovery) else repr(result)


def chart(result: object, kind: str) -> str:
    """The plot of an answer or of shares."""
    from docause.report.charts import answer_chart, attribution_chart

    if isinstance(result, Attribution):
        return attribution_chart(result, kind)
    if not isinstance(result, Answer):
        raise InputError(
            "only an answer or shares have plots; `docause.save` draws a graph to an .svg file"
        )
    return answer_chart(result, kind)


def polars_frame(result: object) -> "pl.DataFrame":
    """A result as a Polars frame."""
    from docause.tables.table import to_polars

    return to_polars(_columns(result))


def pandas_frame(result: object) -> Any:
    """A result as a pandas frame."""
    from docause.tables.table import to_pandas

    return to_pandas(_columns(result))


def write_rows(thing: object, path: FilePath) -> None:
    """Write a table, or a result's frame, as CSV, TSV or Parquet."""
    from docause.tables.export import write_columns
    from docause.tables.table import Table, columns_of

    write_columns(columns_of(thing) if isinstance(thing, Table) else _columns(thing), path)


def _columns(result: object) -> dict[str, list[Any]]:
    """A row for each edge, experiment or answer. A span becomes two columns, `_low` and `_high`."""
    header, rows = _listing(result)
    remarks = _remarks(result)
    spans = [at for at, name in enumerate(header) if name == "bounds" or "% interval" in name]
    spans = spans[-2:] if isinstance(result, Answer | Attribution) else []
    rows = [(*row, *remarks.values()) for row in rows]
    columns: dict[str, list[Any]] = {}
    for place, name in enumerate((*header, *remarks)):
        cells = [row[place] for row in rows]
        found: dict[str, list[Any]] = {name: cells}
        if place in spans:
            found = {
                f"{name.split()[-1]}_{end}": [
                    c[side] if isinstance(c, tuple) else None for c in cells
                ]
                for side, end in enumerate(("low", "high"))
            }
        for key, own in found.items():
            while key in columns:  # a variable called `value`
                key += "_"
            columns[key] = [float(cell) if isinstance(cell, float) else cell for cell in own]
    return columns


def _remarks(result: object) -> dict[str, str | None]:
    """What changes the meaning of the numbers, which every row carries."""
    if isinstance(result, Answer):
        caveats = "; ".join([*result.caveats, *result.notes])
        return {"reason": result.reason, "caveats": caveats or None}
    if isinstance(result, Attribution):
        return {"caveats": "; ".join(result.notes) or None}
    if isinstance(result, Discovery) and result.caveats:
        return {"caveats": " ".join(result.caveats)}
    return {}


def _listing(result: object) -> Listing:
    if isinstance(result, Plan):
        return experiment_listing(result)
    if isinstance(result, Answer):
        return answer_listing(result)
    if isinstance(result, Attribution):
        return attributions.attribution_listing(result)
    return edge_listing(as_discovery(result))
