"""The commands that keep a study."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from docause.cli.options import AS_FOUND, USUAL, Json, Learning, Reading
from docause.cli.terminal import progress_bar, show, show_json, tell
from docause.report.listings import Cell, Listing
from docause.report.text import aligned, cell_text, counted

if TYPE_CHECKING:
    from docause.design.studies.record import Edge, StudyRecord

Question = Annotated[str | None, Parameter(name="--for")]

_MOST_EDGES = 6

study = App(
    name="study",
    help="Keep the rows, costs and findings of a series of experiments in a folder.",
)


@study.command(sort_key=0)
def init(
    folder: Path,
    table: Path,
    /,
    *,
    costs: Path | None = None,
    run_cost: float | None = None,
    question: Question = None,
    budget: float | None = None,
    json: Json = False,
    learning: Learning = USUAL,
    reading: Reading = AS_FOUND,
) -> None:
    """Start a study. learn, plan and ask then take its folder.

    Args:
        folder: Where to keep it.
        table: The rows so far.
        costs: A table with the columns variable, intervene, measure, and low and high or levels.
        run_cost: The price of one run, however many variables it sets.
        question: What the experiments are for: a query, an outcome, or "max E(Y | do(A, B))".
        budget: The most that all experiments together may cost.
    """
    from docause.design.studies.study import Study

    with progress_bar() as progress:
        started = Study.init(
            folder,
            table,
            costs=costs,
            run_cost=run_cost,
            question=question,
            budget=budget,
            progress=progress,
            **learning.keywords(),
            **vars(reading),
        )
    record = started.status()
    tell(f"the study ignores the column {name!r}" for name in record.ignored)
    _report(record, folder, json)


@study.command(sort_key=1)
def add(
    folder: Path,
    table: Path,
    /,
    *,
    cost: float | None = None,
    new_states: bool = False,
    again: bool = False,
    json: Json = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Add a run sheet, or the rows of an experiment whose targets --do names, and learn.

    Args:
        folder: The study.
        table: The new rows. They need not hold every column.
        cost: What the experiment really cost, if the prices don't say.
        new_states: Accept states that the study has not seen before.
        again: Count the rows even if they equal those of an earlier table.
    """
    from docause.design.studies.study import Study

    opened = Study(folder)
    with progress_bar() as progress:
        addition = opened.add(
            table, cost=cost, new_states=new_states, again=again, progress=progress, **vars(reading)
        )
    tell(addition.notes)
    _report(opened.status(), folder, json)


@study.command(sort_key=2)
def status(folder: Path, /, *, json: Json = False) -> None:
    """Show the tables, what was spent, and which experiment decided which edge.

    Args:
        folder: The study.
    """
    from docause.design.studies.storage import read_record

    _report(read_record(folder), folder, json)


@study.command(sort_key=3)
def undo(folder: Path, /, *, json: Json = False) -> None:
    """Take back the last table and its cost. Its file stays in the folder.

    Args:
        folder: The study.
    """
    from docause.design.studies.study import Study

    opened = Study(folder)
    tell([f"took back {opened.undo().name}"])
    _report(opened.status(), folder, json)


@study.command(sort_key=4)
def amend(
    folder: Path,
    /,
    *,
    costs: Path | None = None,
    run_cost: float | None = None,
    question: Question = None,
    budget: float | None = None,
    json: Json = False,
) -> None:
    """Change the costs, the question or the budget. What was spent stays.

    Args:
        folder: The study.
        costs: A table that replaces all prices and ranges.
        run_cost: The new price of one run.
        question: The new query, or "" for the whole graph.
        budget: The new total, or inf for no limit.
    """
    from docause.design.studies.study import Study

    opened = Study(folder)
    opened.amend(costs=costs, run_cost=run_cost, question=question, budget=budget)
    _report(opened.status(), folder, json)


def _report(record: StudyRecord, folder: Path, json: bool) -> None:
    summary = _summary(record)
    show_json(summary) if json else show(_text(summary, folder))


def _summary(record: StudyRecord) -> dict[str, Any]:
    decided = record.decided
    tables = [
        {
            **{key: getattr(entry, key) for key in ("name", "file", "added", "rows", "targets")},
            "cost": entry.cost,
            "decided": [edge for edge, since in decided.items() if since == number],
        }
        for number, entry in enumerate(record.entries)
    ]
    return {
        "question": record.question,
        "budget": record.budget,
        "spent": record.spent,
        "rows": sum(entry.rows for entry in record.entries),
        "tables": tables,
        "open": [edge for edge in record.entries[-1].graph if edge not in decided],
        "undone": [{"name": one.name, "file": one.file} for one in record.undone],
    }


def _text(summary: dict[str, Any], folder: Path) -> str:
    rows: list[tuple[Cell, ...]] = [
        (
            number,
            one["name"],
            one["added"][:10],
            ", ".join(one["targets"]) or None,
            one["rows"],
            one["cost"] if number else None,
            _edges(one["decided"]) if number else counted(len(one["decided"]), "edge"),
        )
        for number, one in enumerate(summary["tables"])
    ]
    budget = "" if summary["budget"] is None else f" of {cell_text(summary['budget'])}"
    lines = [
        aligned(Listing(("", "table", "added", "set", "rows", "cost", "decided"), rows)),
        "",
        *([f"Question: {summary['question']}"] if summary["question"] else []),
        f"Spent: {cell_text(summary['spent'])}{budget}",
        f"Open: {_edges(summary['open'])}",
        *(f"Taken back: {folder / 'tables' / one['file']}" for one in summary["undone"]),
    ]
    return "\n".join(lines)


def _edges(edges: list[Edge]) -> str:
    more = f" and {len(edges) - _MOST_EDGES:,} more" if len(edges) > _MOST_EDGES else ""
    return ", ".join(" ".join(edge) for edge in edges[:_MOST_EDGES]) + more or "no edge"
