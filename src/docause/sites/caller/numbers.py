"""From the sites' tables to an estimate, with its interval and bounds."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.evaluation import BoundedCells, own_nodes
from docause.estimation.plug_in import evaluated
from docause.estimation.question import EffectEstimate, Question
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members
from docause.identification.estimand import Estimand
from docause.identification.expressions import (
    AtLeast,
    Conditional,
    Expression,
    Probability,
    leaves,
    plain_sum,
    probability,
    product,
)
from docause.identification.identify import values_of
from docause.identification.query import Query
from docause.identification.rendering import Formula, Written
from docause.sites.caller.visit import Visit, merged
from docause.sites.inside.factors import cells_of
from docause.sites.protocol.messages import Distribution, Tabular, Tabulate, Tallies
from docause.sites.protocol.wire import unpacked

States = Mapping[str, Sequence[str]]
Terms = Sequence[tuple[Estimand, Sequence[Distribution]]]


def question_for(
    visit: Visit, graph: Graph, query: Query, sent: Sequence[Tabular] = ()
) -> Question:
    """The query resolved against the states that the sites have told of."""
    known = {name: [visit.states(name)] for name in graph.nodes if name in visit.holders}
    for axis in (axis for table in sent for axis in table.axes):
        known.setdefault(axis.name, []).append(tuple(axis.states))
    states = {
        graph.index[n]: merged([s or () for s in own]) for n, own in known.items() if any(own)
    }
    return Question.resolved(graph, query, states, visit.confidence)


def from_factors(
    question: Question, terms: Terms, seed: int, *, as_floor: bool = False
) -> EffectEstimate:
    """Multiply each term's distributions, and sum over all that the query doesn't name.

    With `as_floor` they give the joint law of causes and outcomes, which bounds the effect.
    """
    filled, least = dict[Probability, BoundedCells](), dict[Probability, BoundedCells]()
    formulas, bounds, known = [], [], dict[int, Probability]()
    for goal, distributions in terms:
        for own in (own for own in distributions if id(own) not in known):
            outcomes, given = _sides(question.graph, own)
            leaf = known[id(own)] = probability(outcomes, given, len(known))
            filled[leaf], least[leaf] = _cells(question, own)
        parts = [known[id(own)] for own in distributions]
        formulas.append(_effect(goal, parts))
        withheld = [not np.allclose(filled[p].shares, least[p].shares, 0, 1e-12) for p in parts]
        floors = [
            AtLeast(p.random, p.free, p) if g else p for p, g in zip(parts, withheld, strict=True)
        ]
        bounds.append(_effect(goal, floors))
    if as_floor:
        pairs = zip(question.estimands, formulas, strict=True)
        floors = [AtLeast(goal.outcomes, joint.free, joint) for goal, joint in pairs]
        return evaluated(question, floors, filled.__getitem__, seed)
    found = evaluated(question, formulas, filled.__getitem__, seed)
    sure = evaluated(question, bounds, least.__getitem__, seed)
    floor, ceiling = found.floor - (found.low - sure.low), found.ceiling + (sure.high - found.high)
    estimate = EffectEstimate.judged(found.value, sure.low, sure.high, floor, ceiling)
    notes = ["the answer leans on cases that too few rows at a site show"] * (not estimate.settled)
    return estimate.clipped(*question.limits()).remarked(notes=notes)


def written(question: Question, terms: Terms) -> Formula:
    """The formula in terms of the sites' tables, each an effect within one site."""
    graph, found = question.graph, []
    for (goal, tables), term in zip(terms, question.query.terms, strict=True):
        sides = (_sides(graph, table) for table in tables)
        effect = _effect(goal, [probability(outcomes, given, given) for outcomes, given in sides])
        found.append(Written(effect, values_of(graph, term), goal.outcomes * (term.kind == "E")))
    return Formula(graph.nodes, tuple(found), question.query)


def from_counts(
    visit: Visit,
    question: Question,
    formulas: Sequence[Expression],
    seed: int,
    *,
    apart: bool = False,
) -> EffectEstimate | None:
    """The formulas on count tables of named variables. None unless each is held at some site.

    Sites with the same columns have their tables summed or, if `apart`, their estimates averaged.
    """
    graph, wanted = question.graph, dict[str, list[Probability]]()
    needed = dict.fromkeys(own_nodes(p, len(graph.nodes)) for f in formulas for p in leaves(f))
    for leaf in needed:
        names = graph.names(leaf.free)
        able = [site for site in visit.holders[names[0]] if visit.at(site, names) == names]
        if not able or any(node not in question.states for node in members(leaf.free)):
            return None
        for site in able if visit.by_rows else [max(able, key=lambda s: visit.greetings[s].rows)]:
            wanted.setdefault(site, []).append(leaf)
    axes = {leaf: graph.names(leaf.given) + graph.names(leaf.random) for leaf in needed}
    asked = {site: [axes[leaf] for leaf in own] for site, own in wanted.items()}
    sent = tallies(visit, asked)

    def estimate(sites: Iterable[str]) -> EffectEstimate:
        counts: dict[Probability, Any] = dict.fromkeys(needed, 0)
        for site in sites:
            for leaf, table in zip(wanted[site], sent[site], strict=True):
                counts[leaf] = counts[leaf] + table
        cells = {leaf: cells_of(leaf, own) for leaf, own in counts.items()}
        return evaluated(question, formulas, cells.__getitem__, seed)

    if not apart:
        return estimate(sent)
    return _averaged([estimate([s]) for s in sent], [visit.greetings[s].rows for s in sent])


def from_margin(visit: Visit, question: Question, seed: int) -> EffectEstimate | None:
    """Manski's (1990) bounds from the table of causes and outcomes, which hold in any graph."""
    if any(goal.given or goal.natural or not goal.causes for goal in question.estimands):
        return None
    joints = ((goal, probability(goal.variables, 0, 0)) for goal in question.estimands)
    floors = [AtLeast(goal.outcomes, joint.free, joint) for goal, joint in joints]
    return from_counts(visit, question, floors, seed)


def _averaged(estimates: Sequence[EffectEstimate], rows: Sequence[int]) -> EffectEstimate:
    """The weighted mean of estimates from different rows, whose errors add in squares."""
    weights = np.array(rows) / sum(rows)
    value, low, high, floor, ceiling = np.stack([one.numbers for one in estimates], axis=-1)
    down, up = (np.sqrt(gap**2 @ weights**2) for gap in (low - floor, ceiling - high))
    low, high = low @ weights, high @ weights
    found = EffectEstimate.judged(value @ weights, low, high, low - down, high + up)
    return found.remarked(notes=[note for one in estimates for note in one.notes])


def tallies(visit: Visit, asked: Mapping[str, list[list[str]]]) -> dict[str, list[Floats]]:
    """Count tables from sites, each over all the states that any site has."""
    found = {}
    for site, reply in visit.gather(
        {s: Tabulate(tables=t) for s, t in asked.items()}, Tallies
    ).items():
        if [[axis.name for axis in table.axes] for table in reply.tables] != asked[site]:
            raise visit.links[site].nonsense("these are not the tables that were asked for")
        states = {name: visit.states(name) or () for names in asked[site] for name in names}
        for axis in (axis for table in reply.tables for axis in table.axes):
            visit.links[site].check_names(axis.states, states[axis.name])
        found[site] = [_padded(t, np.reshape(t.counts, t.shape), states) for t in reply.tables]
    return found


class _Drawn(BoundedCells):
    """Cells whose draws a site has made. Tables that are read equally often stay in step."""

    draws: Floats
    turns: "count[int]"

    def drawn(self, count: int, generator: np.random.Generator) -> Floats:
        return self.draws.take(np.arange(count) + count * next(self.turns), axis=-1, mode="wrap")


def _cells(question: Question, own: Distribution) -> tuple[BoundedCells, BoundedCells]:
    """A distribution with its draws, and its lower bound. A state that it lacks is unseen."""
    nodes = tuple(question.graph.index[axis.name] for axis in own.axes)
    states = {question.graph.nodes[node]: question.states[node] for node in nodes}
    shares, least = (
        _padded(own, np.reshape(v, own.shape), states) for v in (own.shares, own.least)
    )
    draws = _padded(own, unpacked(own.draws, "<f4").reshape(*own.shape, -1), states)
    given = shares.shape[: -own.outcomes]
    unseen = shares.reshape(*given, -1).sum(axis=-1) == 0
    shares[unseen] = draws[unseen] = np.prod(given) / shares.size
    drawn = _Drawn(nodes, own.outcomes, shares, np.ones(given))
    drawn.draws, drawn.turns = draws, count()
    return drawn, BoundedCells(nodes, own.outcomes, least, None)


def _padded(table: Tabular, values: Floats, states: States) -> Floats:
    """The values over all of these states, with 0 for those that the table lacks."""
    places = [[states[axis.name].index(state) for state in axis.states] for axis in table.axes]
    whole = np.zeros(
        [len(states[axis.name]) for axis in table.axes] + [*values.shape[len(places) :]]
    )
    whole[np.ix_(*places)] = values
    return whole


def _sides(graph: Graph, table: Distribution) -> tuple[NodeSet, NodeSet]:
    names = [axis.name for axis in table.axes]
    return graph.node_set(names[-table.outcomes :]), graph.node_set(names[: -table.outcomes])


def _effect(goal: Estimand, factors: Sequence[Expression]) -> Expression:
    joint = product(factors)
    joint = plain_sum(joint.random & ~goal.seen, joint)
    return Conditional(goal.outcomes, joint.free, joint) if goal.given else joint
