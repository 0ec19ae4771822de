"""The stage of `learn` that takes the graph among the true levels, where that fits better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.decisive import member_of
from docause.discovery.confidence.residual_dependence import Dependences
from docause.discovery.knowledge.order import closure, joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import (
    MOST_COLUMNS,
    ErrorModel,
    Measurements,
    score_without_errors,
    sign_of_errors,
    started,
)
from docause.discovery.measurement_error.plausible import plausible_dags
from docause.discovery.measurement_error.reversals import turned
from docause.discovery.measurement_error.search import restarted, search_with_errors
from docause.discovery.methods import Problem, summarised
from docause.discovery.order_search.search import Searched
from docause.discovery.result import Discovery
from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    members,
    node_set,
    reach,
    reverse,
    step,
    topological_order,
)
from docause.stats.copula import normal_scores
from docause.stats.curves import standardised
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import gram_inverse
from docause.stats.subsampling import at_most
from docause.tables.table import Categorical, Column, Continuous, Table

DependencesAmong = Callable[[Sequence[int]], Dependences]

_EXACT = 0.05
"""The share of error below which a hub is as good as its true level."""
_CLEAR = 4.0
"""In standard errors."""
_FEWEST_TRIANGLES = 7
_MOST_ROWS = 5000


@dataclass(frozen=True)
class _Levels:
    """The part of a DAG that is learned again: the `noisy` columns, and then the contexts' flags.
    All other edges stay as they are."""

    start: Relation
    noisy: list[int]
    flags: list[int]

    @property
    def nodes(self) -> list[int]:
        return self.noisy + self.flags

    def inner(self, relation: Relation) -> list[int]:
        nodes = self.nodes
        return [node_set(i for i, p in enumerate(nodes) if relation[n] >> p & 1) for n in nodes]

    def outer(self, relation: Relation) -> tuple[int, ...]:
        whole, nodes, inside = list(self.start), self.nodes, node_set(self.nodes)
        for node, own in zip(nodes, relation, strict=True):
            whole[node] = whole[node] & ~inside | node_set(nodes[place] for place in members(own))
        return tuple(whole)

    @property
    def _given(self) -> list[int]:
        return list(members(step(node_set(self.noisy), self.start) & ~node_set(self.nodes)))

    def measurements(self, table: Table, penalty: float) -> Measurements:
        correlations = _correlations(table, self.nodes, self._given, ranked=True)
        return Measurements(correlations, len(table), len(self.noisy), penalty)

    def limits(self, known: Constraints) -> Constraints:
        around = closure(joined(self.outer([0] * len(self.nodes)), known.order or known.required))
        order = self.inner(around)
        ordered = known.order or any(order[: len(self.noisy)])
        allowed, required = self.inner(known.allowed), self.inner(known.required)
        return Constraints(allowed, required, order=order if ordered else ())

    def shows_errors(self, table: Table) -> bool:
        """A quick look. Errors close triangles, and leave traces too weak for an edge."""
        dag, inside = self.start, node_set(self.noisy)
        closed = (dag[n] & dag[p] & inside for n in self.noisy for p in members(dag[n] & inside))
        if sum(map(int.bit_count, closed)) < _FEWEST_TRIANGLES:
            return False
        rows = at_most(table, _MOST_ROWS)
        correlations = _correlations(rows, self.nodes, self._given, ranked=False)
        return sign_of_errors(correlations, len(rows), self.inner(dag)) > _CLEAR

    def given_covariates(self, table: Table, known: Constraints, penalty: float) -> "_Levels":
        """With the exact hubs that no context moves taken out, as causes of their neighbours.

        A batch or a library size acts on all columns. Left in, it would make a false edge pay
        wherever that cancels one of its own.
        """
        noisy, children = node_set(self.noisy), reverse(self.start)
        moved = reach(node_set(self.flags), children)
        hubs = [
            node
            for node, own in enumerate(joined(self.start, children))
            if 2 * (own & noisy).bit_count() >= len(self.noisy)
            and not (moved >> node & 1 and _responds(table, node, self.flags))
        ]
        if {*hubs} & {*self.noisy}:
            rows = self.measurements(table, penalty)
            errors = started(rows, self.inner(self.start), rows.correlations, None).errors
            hubs = [n for n in hubs if n not in self.noisy or errors[self.noisy.index(n)] < _EXACT]
        rest, dag = [node for node in self.noisy if node not in hubs], list(self.start)
        order = topological_order(dag, children)
        for hub, parent in product([node for node in order if node in hubs], order[::-1]):
            dag = dag if parent in hubs else turned(dag, parent, hub, known)
        return _Levels(dag, rest, self.flags)


@one_blas_thread()
def with_measurement_error(
    found: Discovery,
    problem: Problem,
    table: Table,
    contexts: int,
    computed: NodeSet,
    penalty: float,
) -> tuple[Discovery, DependencesAmong | None]:
    """The class among the true levels, if BIC prefers it when a variance costs as much as an edge,
    and the dependences that it leaves.

    `table` is what the score saw, with so many contexts last. Without any, the residuals must
    point to errors. Edges of categories and of `computed` columns stay as they are.
    """
    known, size = problem.constraints, len(table.columns)
    start = member_of(found.graph, known)
    numbers = node_set(n for n, own in enumerate(table.columns) if isinstance(own, Continuous))
    flags = [n for n in range(size - contexts, size) if table.columns[n].cells.max() == 1]
    levels = _Levels(start, list(members(numbers & ~computed)), flags)
    if len(levels.noisy) < 3 or len(levels.nodes) > min(MOST_COLUMNS, len(table) / 3):
        return found, None
    if not contexts and not levels.shows_errors(table):
        return found, None
    if flags:
        levels = levels.given_covariates(table, known, penalty)
    inner, outer, nodes, noisy = levels.inner, levels.outer, levels.nodes, levels.noisy
    rows, limits = levels.measurements(table, penalty), levels.limits(known)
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


def _responds(table: Table, node: int, flags: list[int]) -> bool:
    """Whether any of these contexts goes with the column beyond chance."""
    own = standardised(_terms(table.columns[node]))
    contexts = standardised(np.array([table.columns[flag].cells for flag in flags], float))
    return bool(np.nanmax(abs(own @ contexts.T)) > _CLEAR * len(table) ** 0.5)


def _terms(column: Column) -> Floats:
    if isinstance(column, Categorical):
        return column_basis(column)
    return np.nan_to_num(normal_scores(column.values))[None]


def _correlations(table: Table, nodes: list[int], given: list[int], *, ranked: bool) -> Floats:
    """Of normal scores if `ranked`, less what the `given` columns explain."""
    values = [1.0 * table.columns[node].cells for node in nodes]
    values = list(map(normal_scores, values)) if ranked else values
    cells = np.nan_to_num(standardised(np.array(values)), copy=False)
    if given:
        terms = np.vstack([_terms(table.columns[node]) for node in given])
        terms = terms - terms.mean(axis=1, keepdims=True)
        cells -= cells @ terms.T @ gram_inverse(terms @ terms.T) @ terms
    matrix = cells @ cells.T / len(table) + 1e-4 * np.eye(len(nodes))
    return np.asarray(matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))).round(9)
