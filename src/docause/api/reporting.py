"""`write_report`: learn, ask and plan in one page."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from docause.api.answers import INDEPENDENT_ROWS, answer_model
from docause.api.explaining import explain_model
from docause.api.goals import best_of, with_all_rows
from docause.api.models import costs_for, learned_or_given, rows_with
from docause.api.options import Keywords, Options
from docause.api.sources import Source, open_source
from docause.base.docstrings import lists_keywords
from docause.base.errors import InputError
from docause.base.files import FilePath, extension, write_atomically
from docause.base.outputs import writes
from docause.base.threads import in_stage, tracked
from docause.design.goals.goal import Goal, parse_goal, parse_question
from docause.design.planning import plan_model
from docause.design.problem import Request
from docause.design.studies.record import StudyRecord
from docause.discovery.result import Discovery, as_discovery
from docause.discovery.settings import Settings
from docause.report.page import Report, StudyStep, page
from docause.tables.options import TableOptions


@writes("path")
@lists_keywords(TableOptions, Settings)
def write_report(
    source: Source,
    path: FilePath,
    *,
    queries: str | Sequence[str] = (),
    question: str | None = None,
    explain: str | Sequence[str] | None = None,
    data: Source = None,
    costs: Any = None,
    title: str | None = None,
    **keywords: Unpack[Keywords],
) -> None:
    """Write one HTML file with the graph, the answers to `queries`, and the next experiments.

    Args:
        source: A table, a learned result, a graph, a network or a study.
        path: The page to write, whose name ends in `.html`.
        queries: One or several queries to answer.
        question: A query that is answered too, and that the experiments are for; by default a
            study's own.
        explain: Outcomes whose drivers to show or, with a `condition`, whose change. With a
            condition and a `baseline`, the mechanisms that changed are shown too.
        data: Rows to go with a graph.
        costs: The prices of setting and of measuring each variable: a file or a mapping.
        title: The page's heading; by default the source's file name.
    """
    if extension(path) not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name ends in .html")
    options = Options.of(keywords)
    opened = open_source(source, options.reading, data=data)
    record = opened.record
    request = Request(question=question, seed=options.settings.seed)
    request = request.within(record) if record else request
    asked = [request.question, *([queries] if isinstance(queries, str) else queries)]
    goal = parse_goal(request.question)
    asked = asked[1:] if goal and not goal.sign else asked
    parsed = [parse_question(str(query)) for query in dict.fromkeys(asked) if query]
    given = replace(options, settings=replace(options.settings, baseline=None))
    model = learned_or_given(opened, options if opened.model is None else given)
    table, prices = rows_with(model, opened), costs_for(model, costs, record)
    found = as_discovery(model)
    with in_stage(options.progress, "estimating"):
        answers = [
            best_of(model, opened, query, costs, request.seed)
            if isinstance(query, Goal)
            else answer_model(model, query, table, None, request.seed)
            for query in tracked(parsed)
        ]
    outcomes: list[str | None] = [*([explain] if isinstance(explain, str) else explain or ())]
    outcomes += [None] * bool(options.reading.condition and options.settings.baseline)
    with in_stage(options.progress, "explaining"):
        shares = [explain_model(model, opened, one, None, None, 0.95, options) for one in outcomes]
    with in_stage(options.progress, "planning"):
        planned = with_all_rows(model, opened, costs) if goal else (found, prices)
        questions = answers[0].questions if request.question and not goal else None
        plan = plan_model(*planned, request, asked=questions)
    options.progress("drawing", 0, 0)
    report = Report(
        title or (Path(source).name if isinstance(source, str | os.PathLike) else "Causal report"),
        found,
        plan,
        _assumptions(found),
        answers,
        question=str(request.question) if request.question else None,
        priced=prices != costs_for(model, None),
        steps=_steps(record) if record else (),
        budget=record.budget if record else None,
        notes=(*opened.notes, *(table.notes if table is not None else ()), *found.notes),
        attributions=shares,
    )
    write_atomically(path, page(report))


def _assumptions(found: Discovery) -> list[str]:
    assumptions = ["no feedback loops" + " within one step" * bool(found.lags)]
    if found.table is not None:
        assumptions += [INDEPENDENT_ROWS] * (found.table.times is found.table.units is None)
        assumptions += [
            "effects don't cancel exactly, so that every edge shows as a dependence",
        ]
    if not found.graph.has_hidden_causes:
        assumptions.append("no hidden common causes" + " but the factors" * bool(found.factors))
    return assumptions


def _steps(record: StudyRecord) -> list[StudyStep]:
    decided = record.decided
    return [
        StudyStep(
            f"set {', '.join(entry.targets)}" if entry.targets else "observed",
            entry.rows,
            entry.cost,
            sum(since <= number for since in decided.values()),
            [" ".join(edge) for edge, since in decided.items() if since == number],
        )
        for number, entry in enumerate(record.entries)
    ]
