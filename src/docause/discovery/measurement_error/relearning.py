"""The stage of `learn` that takes the graph among the true levels, where that fits better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.decisive import member_of
from docause.discovery.confidence.residual_dependence import Dependences
from docause.discovery.confidence.triangles import spurious_edges
from docause.discovery.knowledge.order import closure, joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import (
    MOST_COLUMNS,
    ErrorModel,
    Measurements,
    score_without_errors,
)
from docause.discovery.measurement_error.plausible import plausible_dags
from docause.discovery.measurement_error.search import restarted, search_with_errors
from docause.discovery.methods import Problem, summarised
from docause.discovery.order_search.search import Searched
from docause.discovery.result import Discovery
from docause.graphs.nodesets import Relation, members, node_set
from docause.stats.copula import normal_scores
from docause.stats.curves import standardised
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import gram_inverse
from docause.tables.table import Categorical, Continuous, Table

DependencesAmong = Callable[[Sequence[int]], Dependences]


@one_blas_thread()
def with_measurement_error(
    found: Discovery, problem: Problem, table: Table, contexts: int, penalty: float
) -> tuple[Discovery, DependencesAmong | None]:
    """The class among the true levels, if BIC prefers it when a variance costs as much as an edge,
    and the dependences that it leaves.

    `table` is what the score saw, with so many contexts last. Without any, the graph's triangles
    must point to errors. Edges of categories stay as they are.
    """
    known, size = problem.constraints, len(table.columns)
    start = member_of(found.graph, known)
    noisy = [n for n, column in enumerate(table.columns) if isinstance(column, Continuous)]
    flags = [n for n in range(size - contexts, size) if np.max(_codes(table, n)) == 1]
    nodes = noisy + flags
    if len(noisy) < 3 or not len(nodes) <= min(MOST_COLUMNS, len(table) / 3):
        return found, None
    if not contexts and not spurious_edges(table, start, node_set(noisy)):
        return found, None

    def inner(relation: Relation) -> list[int]:
        return [node_set(i for i, p in enumerate(nodes) if relation[n] >> p & 1) for n in nodes]

    def outer(relation: Relation) -> tuple[int, ...]:
        whole = list(start)
        for node, own in zip(nodes, relation, strict=True):
            whole[node] = start[node] & ~inside | node_set(nodes[place] for place in members(own))
        return tuple(whole)

    inside = node_set(nodes)
    given = {parent for node in noisy for parent in members(start[node] & ~inside)}
    rows = Measurements(_correlations(table, nodes, sorted(given)), len(table), len(noisy), penalty)
    around = closure(joined(outer([0] * len(nodes)), known.order or known.required))
    order = inner(around) if known.order or any(inner(around)[: len(noisy)]) else ()
    limits = Constraints(inner(known.allowed), inner(known.required), order=order)
    model = search_with_errors(rows, inner(start), limits)
    if model.score - rows.cost * model.causes <= score_without_errors(rows, inner(start)):
        return found, None
    if model.arrows.shape[1] >= sum(map(int.bit_count, inner(start))):
        return found, None  # errors explain edges away, so something else is amiss
    models = restarted(model, limits)
    plausible = plausible_dags(models, limits, max(len(found.plausible), 1))
    model = models[0]
    dag = outer(model.parents)
    again = summarised(problem, Searched(dag, tuple(map(outer, plausible)), final=True))
    errors = dict(zip(nodes, model.errors.tolist(), strict=True))
    before, after = _pairs(start), _pairs(dag)
    gone = "Their measured values depend no more than errors of measurement would make them."
    new = "That is by the measured values; it shows once errors of measurement are allowed for."
    typical = np.median([errors[node] for node in noisy if any(own >> node & 1 for own in dag)])
    note = (
        f"the causes are measured with error (typically {typical:.0%} of their variance), "
        "so the edges are those among their true levels"
    )
    found = amended(
        replace(again, notes=found.notes, true_levels=True),
        instead={
            pair_of(table.names, a, b): f"There is no edge between {table.names[a]} and "
            f"{table.names[b]}. {gone}"
            for a, b in before - after
        },
        said={pair_of(table.names, a, b): new for a, b in after - before},
        notes=[note],
    )
    return found, partial(_dependences, model, {node: place for place, node in enumerate(noisy)})


def _dependences(model: ErrorModel, places: dict[int, int], nodes: Sequence[int]) -> Dependences:
    own = np.array([places.get(node, -1) for node in nodes])
    tested, statistics = np.triu(np.outer(own >= 0, own >= 0), 1), np.zeros((len(own), len(own)))
    statistics[tested] = model.statistics(own[np.array(tested.nonzero())])
    return Dependences(statistics, tested.astype(float))


def _pairs(dag: Relation) -> set[tuple[int, int]]:
    return {(min(a, b), max(a, b)) for b, own in enumerate(dag) for a in members(own)}


def _codes(table: Table, node: int) -> Floats:
    column = table.columns[node]
    return (
        column.codes.astype(float)
        if isinstance(column, Categorical)
        else normal_scores(column.values)
    )


def _correlations(table: Table, nodes: list[int], given: list[int]) -> Floats:
    """Of normal scores, less what the `given` categories explain."""
    cells = np.nan_to_num(standardised(np.array([_codes(table, node) for node in nodes])))
    if given:
        terms = np.vstack([column_basis(table.columns[node]) for node in given])
        terms = terms - terms.mean(axis=1, keepdims=True)
        cells -= cells @ terms.T @ gram_inverse(terms @ terms.T) @ terms
    matrix = cells @ cells.T / len(table) + 1e-4 * np.eye(len(nodes))
    return np.asarray(matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))).round(9)
