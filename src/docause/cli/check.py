"""The command check."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from docause.base.errors import InputError
from docause.cli.options import AS_FOUND, Json, Reading
from docause.cli.terminal import progress_bar, show, show_json, tell


def check(
    graph: str,
    /,
    *,
    data: list[str] | None = None,
    against: str | None = None,
    question: Annotated[str | None, Parameter(name="--for")] = None,
    level: float | None = None,
    tolerance: float | None = None,
    json: Json = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Test a graph against rows, or compare it with another.

    Args:
        graph: A graph, a network or a learned result.
        data: The rows to test it against. May be repeated.
        against: Another graph, to list the differences.
        question: With --against, say whether this query's estimand changes.
        level: The chance of refuting a true graph, over all tests. By default 0.05.
        tolerance: The least size of a violation, as a partial correlation. By default 0.05.
    """
    from docause.api import checking
    from docause.api.sources import open_graph, open_source, refuse_reading

    stated = {k: v for k, v in (("level", level), ("tolerance", tolerance)) if v is not None}
    if (against is None) == (not data):
        raise InputError("check takes either --data, with rows, or --against, with another graph")
    if against is not None:
        if stated:
            raise InputError(f"--{next(iter(stated))} goes with --data, not with --against")
        refuse_reading(reading)
        comparison = checking.compare(graph, against, question)
        show_json(comparison.to_json()) if json else show(str(comparison))
        return
    if question is not None:
        raise InputError("--for goes with --against; `ask` tests what its own answer rests on")
    open_graph(graph)  # a table in its place is refused before any rows are read
    with progress_bar() as progress:
        progress("reading", 0, 0)
        opened = open_source(graph, reading, data=data)
    tell(opened.notes)
    with progress_bar() as progress:
        found = checking.check(opened, progress=progress, **stated)  # type: ignore[arg-type]
    own = replace(found, notes=[note for note in found.notes if note not in opened.notes])
    show_json(found.to_json()) if json else show(str(own))
