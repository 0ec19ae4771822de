"""Whether an experiment's rows really show the direction of an edge, or only touch it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from docause.discovery.methods import Problem, redrawn
from docause.discovery.result import Discovery
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import NodeSet, Relation, members, node_set
from docause.stats.protocols import Score
from docause.stats.scores.scores import Scorer
from docause.tables.table import Table

DECISIVE = 3.0
"""The evidence in nats, about 20 to 1, that orients an edge."""
FEWEST_ROWS = 10

Arrow = tuple[int, int]


def with_thin_edges_open(
    found: Discovery, problem: Problem, table: Table, scorer: Scorer
) -> tuple[Discovery, Problem]:
    """The result and its problem, without the arrows for which experiments gave too little.

    `table` has the problem's variables and only the cells that were really measured.
    """
    return opened_where_thin(found, problem, partial(_evidence, table, scorer=scorer))


def opened_where_thin(
    found: Discovery, problem: Problem, weigh: Callable[[int, int, NodeSet], tuple[int, float]]
) -> tuple[Discovery, Problem]:
    """The same, where `weigh(cause, effect, common parents)` gives an arrow's rows and nats."""
    if not problem.targets and not any(problem.shown):
        return found, problem
    dag = found.graph.to_pdag().extension()
    assert dag is not None
    touched = essential(dag, (), problem.constraints.known).neighbours
    thin: dict[Arrow, tuple[int, float]] = {}
    for effect, own in enumerate(dag):
        for cause in members(own & touched[effect] & _shown(problem, effect)):
            rows, nats = weigh(cause, effect, own & dag[cause])
            if rows < FEWEST_ROWS or not nats >= DECISIVE:
                thin[cause, effect] = rows, nats
    if not thin:
        return found, problem
    problem = _without(problem, thin)
    again = redrawn(found, problem, dag)
    loose = {
        (a, b): own for (a, b), own in thin.items() if again.graph.links.neighbours[a] >> b & 1
    }
    named = [" -- ".join(again.graph.names(1 << a | 1 << b)) for a, b in loose]
    more = f" and {len(named) - 1:,} more" if len(named) > 1 else ""
    notes = [f"the experiments' rows are too few to orient {first}{more}" for first in named[:1]]
    return replace(
        found,
        graph=again.graph,
        confidences=again.confidences,
        explain=_explaining(again, loose),
        notes=(*found.notes, *notes),
    ), problem


def shift_decides(score: Score, dag: Relation, arrow: Arrow, contexts: NodeSet) -> bool:
    """Whether the contexts that point into an arrow's ends favour it enough over its reverse."""
    cause, effect = arrow
    common = dag[cause] & dag[effect] & ~contexts

    def lead(acting: NodeSet) -> float:
        given = {end: list(members(common | dag[end] & acting)) for end in arrow}
        return gain_of(score, cause, effect, given[effect]) - gain_of(
            score, effect, cause, given[cause]
        )

    return round(lead(contexts) - lead(0), 4) >= DECISIVE


def arrow_lead(score: Score, cause: int, effect: int, given: list[int]) -> float:
    """The score with an arrow, less that with its reverse, if both ends have these parents."""
    return gain_of(score, cause, effect, given) - gain_of(score, effect, cause, given)


def gain_of(score: Score, parent: int, child: int, given: list[int]) -> float:
    """What a further parent adds to a family's score. NaN if the score can't hold the family."""
    gain = score.family(child, [parent, *given]) - score.family(child, given)
    return gain if math.isfinite(gain) else math.nan


def _shown(problem: Problem, node: int) -> NodeSet:
    """The nodes whose edge with this one has just one end among some experiment's targets."""
    shown = problem.shown[node] if problem.shown else 0
    for cut in problem.targets:
        shown |= ~cut if cut >> node & 1 else cut
    return shown


def _without(problem: Problem, thin: dict[Arrow, tuple[int, float]]) -> Problem:
    """The problem in which no experiment shows these edges."""
    size = len(problem.score.names)
    whole = [cut for cut in problem.targets if not any((cut >> a ^ cut >> b) & 1 for a, b in thin)]
    rest = replace(problem, targets=[cut for cut in problem.targets if cut not in whole])
    shown = [_shown(rest, node) & (1 << size) - 1 for node in range(size)]
    for a, b in thin:
        shown[a] &= ~(1 << b)
        shown[b] &= ~(1 << a)
    return replace(problem, targets=whole, shown=shown)


def _evidence(
    table: Table, cause: int, effect: int, common: NodeSet, scorer: Scorer
) -> tuple[int, float]:
    """The rows that set one end, and the nats by which they favour the arrow over its reverse.

    What the score makes of the other rows is taken off, since it needn't treat both ways alike.
    """
    first, second = table.columns[cause], table.columns[effect]
    present = ~(first.missing | second.missing)
    telling = present & (table.rows_where_cut(first.name) ^ table.rows_where_cut(second.name))
    given = node_set(n for n in members(common) if _mostly_there(table, n, telling))
    for node in members(given):
        present &= ~table.columns[node].missing
    family = table.select(table.names[node] for node in (cause, effect, *members(given)))
    if (rows := int((telling & present).sum())) < FEWEST_ROWS:
        return rows, 0.0
    others = present & ~telling
    before = _lead(family.take(others), scorer) if others.sum() >= FEWEST_ROWS else 0.0
    return rows, round(_lead(family.take(present), scorer) - before, 4)


def _mostly_there(table: Table, node: int, rows: NDArray[np.bool_]) -> bool:
    return bool(2 * table.columns[node].missing[rows].sum() <= rows.sum())


def _lead(family: Table, scorer: Scorer) -> float:
    """The score with the first column as a cause of the second, less that of the reverse."""
    return arrow_lead(scorer(family), 0, 1, list(range(2, len(family.columns))))


def _explaining(
    found: Discovery, loose: dict[Arrow, tuple[int, float]]
) -> Callable[[str, str], str]:
    def explain(a: str, b: str) -> str:
        pair = found.graph.index[a], found.graph.index[b]
        if (own := loose.get(pair) or loose.get((pair[1], pair[0]))) is None:
            return found.why(a, b)
        return (
            f"{found.why(a, b)} One end was set in {own[0]:,} of the rows that hold both, which "
            "is too little to show the direction."
        )

    return explain
