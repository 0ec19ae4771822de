"""Bounds on a direct or indirect effect whose mean across worlds is not identified."""

from dataclasses import replace

import numpy as np

from docause.estimation.answer import Row
from docause.estimation.asked import Asked
from docause.estimation.preparing import posed
from docause.estimation.question import Question, combined
from docause.identification.query import Query


def open_rows(asked: Asked, query: Query) -> list[Row]:
    """One of the two means is that of a plain intervention. The other lies within the outcome's
    limits. The query is that of the total effect."""
    graph, place = asked.graph, int(asked.query.direct)
    if asked.table is None:
        states = {graph.index[name]: own for name, own in asked.model.states.items()}
        question = Question.resolved(graph, query, states)
    else:
        question, _ = posed(graph, query, asked.table, asked.seed, asked.offered, asked.settings)
    limits, rows = np.array(question.parts[0].limits()), []
    if np.isinf(limits).all():
        return question.unknown().rows(question.labels)

    def with_limits(span: tuple[float, float]) -> tuple[float, float]:
        spans = [limits, np.array(span)]
        low, high = combined(question.query, spans if place else spans[::-1]).tolist()
        return low, high

    for row in asked.again(replace(query, terms=query.terms[place : place + 1], ratio=False)).rows:
        bounds = with_limits(row.bounds or (row.value or 0.0, row.value or 0.0))
        rows.append(Row(row.at, None, row.interval and with_limits(row.interval), bounds))
    return rows
