"""Whether an experiment's rows really show the direction of an edge, or only touch it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.discovery.amending import amended, pair_of
from docause.discovery.knowledge.order import honours, orient_by_order
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem, redrawn
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import NodeSet, Relation, first, members, node_set
from docause.stats.protocols import Score
from docause.stats.scores.scores import Scorer
from docause.tables.table import Table

DECISIVE = 3.0
"""The evidence in nats, about 20 to 1, that orients an edge."""
FEWEST_ROWS = 10

Arrow = tuple[int, int]
Weigh = Callable[[int, int, NodeSet], tuple[int, float]]
"""From a cause, its effect and their common parents, the rows that set one of the two, and the
nats by which those favour the arrow over its reverse."""


def member_of(graph: Graph, constraints: Constraints) -> list[NodeSet]:
    """One DAG of a learned class, which honours the order if its arrows leave that possible."""
    pdag = graph.to_pdag()
    dag = pdag.extension()
    assert dag is not None
    if honours(dag, constraints.order):
        return dag
    for node in range(len(dag)):
        while pdag.neighbours[node]:
            pdag.orient(node, other := first(pdag.neighbours[node]))
            pdag.apply_meek_rules(1 << node | 1 << other)
            if not orient_by_order(pdag, constraints.order):
                return dag
    return pdag.parents


def thin_arrows(found: Discovery, problem: Problem, weigh: Weigh) -> dict[Arrow, int]:
    """The arrows that rest on experiments which gave too little, each with the rows it has."""
    if not problem.targets and not any(problem.shown):
        return {}
    dag, thin = member_of(found.graph, problem.constraints), {}
    touched = essential(dag, (), problem.constraints.known).neighbours
    for effect, own in enumerate(dag):
        for cause in members(own & touched[effect] & _shown(problem, effect)):
            rows, nats = weigh(cause, effect, own & dag[cause])
            if rows < FEWEST_ROWS or not nats >= DECISIVE:
                thin[cause, effect] = rows
    return thin


def opened(found: Discovery, problem: Problem, thin: dict[Arrow, int]) -> Discovery:
    """The result for a problem in which no experiment shows the thin arrows."""
    again = redrawn(found, problem, member_of(found.graph, problem.constraints))
    said = {
        pair_of(found.graph.nodes, a, b): f"One end was set in {rows:,} of the rows that hold "
        "both, which is too little to show the direction."
        for (a, b), rows in thin.items()
        if again.graph.links.neighbours[a] >> b & 1
    }
    more = f" and {len(said) - 1:,} more" if len(said) > 1 else ""
    notes = [f"the experiments' rows are too few to orient {a} -- {b}{more}" for a, b in said]
    return amended(replace(again, score=found.score), said=said, notes=notes[:1])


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


def not_showing(problem: Problem, thin: dict[Arrow, int]) -> Problem:
    """The problem in which no experiment shows these edges."""
    size = len(problem.score.names)
    whole = [cut for cut in problem.targets if not any((cut >> a ^ cut >> b) & 1 for a, b in thin)]
    rest = replace(problem, targets=[cut for cut in problem.targets if cut not in whole])
    shown = [_shown(rest, node) & (1 << size) - 1 for node in range(size)]
    for a, b in thin:
        shown[a] &= ~(1 << b)
        shown[b] &= ~(1 << a)
    return replace(problem, targets=whole, shown=shown)


def evidence_in_rows(
    table: Table, scorer: Scorer, cause: int, effect: int, common: NodeSet
) -> tuple[int, float]:
    """The rows that set one end, and the nats by which they favour the arrow over its reverse.

    What the score makes of the other rows is taken off, since it needn't treat both ways alike.
    """
    one, other = table.columns[cause], table.columns[effect]
    present = ~(one.missing | other.missing)
    telling = present & (table.rows_where_cut(one.name) ^ table.rows_where_cut(other.name))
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
