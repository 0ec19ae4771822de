"""A query on a learned graph: weigh its readings, and let randomised rows answer for themselves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np

from docause.base.blas import one_blas_thread
from docause.base.errors import InputError
from docause.base.names import in_order
from docause.discovery.confidence.posterior import sequence
from docause.discovery.confidence.support import Support
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.estimation.answering import answer
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.randomised import combined, randomised_answer
from docause.estimation.readings.orders import AnswerOn, OrderReadings
from docause.estimation.readings.spanning import (
    NEGLIGIBLE,
    Case,
    is_exact,
    spanned,
    with_resolution,
)
from docause.estimation.settings import AskSettings
from docause.estimation.true_levels import on_true_levels
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach
from docause.graphs.separation import representative
from docause.identification.estimand import estimands_of
from docause.identification.ida import envelope
from docause.identification.identify import is_identified
from docause.identification.query import Query
from docause.stats.intervals import critical_value
from docause.tables.table import Continuous, Table

_MARKS_HOLD = 0.85
"""The confidence in its marks from which a PAG's effect stands alone. In simulations with and
without a hidden cause, 19 in 20 of the intervals then held."""

_GRAPHS_SHARE = 0.4
"""The share of an interval's misses that is kept for graphs which were not weighed."""


@one_blas_thread()
def learned_answer(found: Discovery, query: Query, seed: int, settings: AskSettings) -> Answer:
    """The answer from a result with its support, and from its table if it has one."""
    assert found.support is not None
    table, graph = found.table, found.graph
    direct, averaged = None, tuple[str, ...]()
    causes = _causes(graph, query)
    if table is not None:
        names, design = _known_earlier(found.support, causes), _design_factors(table)
        if not query.feature:
            direct = randomised_answer(
                table, query, names, seed, settings=settings, even_if_open=True
            )
        if direct is not None and design >= {*graph.names(causes)}:
            return direct
        design -= {one.variable for term in query.terms for one in term.outcomes if causes}
        design -= {*graph.names(causes)} if found.support.best.kind != "cpdag" else set()
        table, averaged = _as_roots(table, design), in_order(design - {*query.variables})
        found = _with_scores(found, table, seed)
    factors = [Continuous(f.name, f.scores) for f in found.factors if f.scores is not None]
    factors += _trend(table)
    rows = None if table is None else replace(table, columns=(*table.columns, *factors))
    confounding = [(f.name, "->", name) for f in found.factors for name in f.columns]

    def answer_on(member: Graph, offered: Sequence[str]) -> Answer:
        if confounding:
            member = Graph([*member.edges, *confounding], nodes=member.nodes, kind=member.kind)
        offered = [*offered, *(factor.name for factor in factors)]
        return answer(member, query, table=rows, seed=seed, offered=offered, settings=settings)

    answers = on_true_levels(answer_on, found, query, seed, settings)
    try:
        observed = across_readings(found, query, answers, seed, settings.confidence, factors)
    except InputError:
        if direct is None or not direct.identified:
            raise
        return direct  # such as a dose between the levels of an experiment
    if averaged:
        assumed = f"averaged over the design's settings of {', '.join(averaged)}"
        observed = replace(observed, assumptions=[*observed.assumptions, assumed])
    return combined(observed, direct)


def _known_earlier(support: Support, causes: NodeSet) -> Sequence[str]:
    """The columns that knowledge or an experiment puts before every cause."""
    earlier = -1 if causes else 0
    for cause in members(causes):
        earlier &= support.known[cause]
    return support.best.names(earlier)


def _design_factors(table: Table) -> set[str]:
    """The variables that were set in every row."""
    used = np.flatnonzero(np.bincount(table.regime_codes)).tolist()
    return set.intersection(*({*table.regimes[code].cut} for code in used)) if used else set()


def _as_roots(table: Table, design: set[str]) -> Table:
    """No row shows such a variable left alone, so the design's distribution counts as its own."""
    if not design:
        return table
    freed = [replace(r, cut=tuple(n for n in r.cut if n not in design)) for r in table.regimes]
    return table.with_regimes(freed)


def _with_scores(found: Discovery, table: Table, seed: int) -> Discovery:
    """The result with these rows. A saved one holds no factor scores, so they are drawn again."""
    if all(one.scores is not None for one in found.factors):
        return replace(found, table=table)
    from docause.discovery.factors.adjusting import factors_in

    return replace(found, table=table, factors=factors_in(found, table, seed))


def _trend(table: Table | None) -> list[Continuous]:
    """One series' time, if it was set aside as numbering the rows. It confounds all that drifts."""
    if table is None or table.times is None or table.units is not None:
        return []
    if table.time is None or table.time in table:
        return []
    return [Continuous(table.time, table.times.astype(np.float64))]


def across_readings(
    found: Discovery,
    query: Query,
    answer_on: AnswerOn,
    seed: int = 0,
    confidence: float = 0.95,
    factors: Sequence[Continuous] = (),
) -> Answer:
    """The same for any way of answering in one graph, such as by sites that keep their rows."""
    support, graph = found.support, found.graph
    assert support is not None
    estimands_of(graph, query)
    _check_mediators(support, query)
    if not _causes(graph, query):
        return answer_on(_with_query_joined(support.best, query), [])
    orders = cache(partial(OrderReadings, found, query, seed, factors))
    if support.best.kind == "cpdag":
        cases = orders().cases(answer_on, confidence)
    else:
        cases = _with_hidden_causes(found, query, answer_on, orders, confidence)
    if not _order_is_known(support, query):
        sampling = 1 - (1 - confidence) * (1 - _GRAPHS_SHARE)
        stretch = critical_value(sampling) / critical_value(confidence)
        cases = [case._replace(stretch=stretch) for case in cases]
    result = spanned(cases, query)
    if any(map(is_exact, result.rows)) and not _ruled_out(support, query):
        result = with_resolution(result, _association(support, query, answer_on))
    elif all(case.null for case in cases) and not (found.lags or _ruled_out(support, query)):
        note = "by the learned arrows the outcome is among the cause's own causes"
        result = replace(result, notes=[*result.notes, note])
    plain = graph_assumptions(Graph(), query)[: 1 if support.best.kind == "cpdag" else None]
    given = [graph_assumptions(own, query)[0] for own in (graph, found.pag or graph)] + plain
    assumed = [text for text in result.assumptions if text not in given]
    settled = result.identified or result.reason not in ("graph", "hidden cause")
    return replace(
        result,
        assumptions=["no feedback loops" + " within one step" * bool(found.lags), *assumed],
        questions=[] if settled else orders().questions(),
        caveats=list(found.caveats) if result.readings or not settled else [],
    )


def _with_hidden_causes(
    found: Discovery,
    query: Query,
    answer_on: AnswerOn,
    orders: Callable[[], OrderReadings],
    confidence: float,
) -> list[Case]:
    """The marks' own answer as far as they hold, and else any order, confounded or not."""
    graph, support = found.graph, found.support
    assert support is not None
    if assumed := _unconfounded(found, query):
        plain = _association(support, query, answer_on)
        return [Case("", 1.0, replace(plain, assumptions=[assumed, *plain.assumptions]))]
    earlier = _known_earlier(support, _causes(graph, query))
    drawn = answer_on(graph, earlier)
    if not drawn.identified and found.pag and not query.feature and is_identified(found.pag, query):
        drawn = answer_on(found.pag, earlier)
    if graph.kind != "pag" and (not drawn.identified or _rests_on_experiments(found, query)):
        return [Case("", 1.0, drawn)]
    weight = _chance_of_marks(found, query) if drawn.identified else 0.0
    if weight >= _MARKS_HOLD:
        if (other := _if_confounded(graph, query, answer_on)) is None:
            return [Case("", 1.0, drawn)]
        slight = "if a hidden cause too slight to show moves both cause and outcome"
        return [
            Case("if the learned marks hold", _MARKS_HOLD, drawn),
            Case(slight, 1 - _MARKS_HOLD, other),
        ]
    left = (1 - weight) / 2
    trusted = not drawn.identified and not found.caveats
    confounded = drawn if trusted else answer_on(_claiming_nothing(support, query), [])
    return [
        *[Case("if the learned marks hold", weight, drawn)] * bool(weight),
        Case("if a hidden cause may move both cause and outcome", left, confounded),
        *(
            case._replace(
                condition=f"{case.condition}, with no hidden cause"
                if case.condition
                else "if there is no hidden cause",
                weight=case.weight * left,
            )
            for case in orders().cases(answer_on, confidence)
        ),
    ]


def _if_confounded(graph: Graph, query: Query, answer_on: AnswerOn) -> Answer | None:
    """The value with a hidden cause of cause and outcome added, as instruments may give one.

    The PAG rules that out since the cause's causes tell nothing more of the outcome. The rows show
    this only as precisely as those serve as instruments (Hausman 1978).
    """
    goal, member = estimands_of(graph, query)[0], representative(graph)
    if (
        query.feature
        or goal.given
        or (goal.causes.bit_count(), goal.outcomes.bit_count()) != (1, 1)
    ):
        return None
    (cause,), (outcome,) = graph.names(goal.causes), graph.names(goal.outcomes)
    edges = [
        (other, mark, name)
        for mark, side in (("->", member.parents), ("<->", member.spouses))
        for name, own in zip(graph.nodes, side, strict=True)
        for other in graph.names(own)
    ]
    found = answer_on(Graph([*edges, (cause, "<->", outcome)], nodes=graph.nodes), [])
    return replace(found, assumptions=[]) if found.identified else None


def _unconfounded(found: Discovery, query: Query) -> str:
    """Why the plain association is the effect even with hidden causes, if it is."""
    graph, support = found.graph, found.support
    assert support is not None
    causes = _causes(graph, query)
    if query.feature and not any(term.shifts and not term.among for term in query.terms):
        return ""
    if not causes & ~support.causeless:
        return f"nothing causes {', '.join(graph.names(causes))}, hidden or measured, as stated"
    joined = {name for a, _, b in support.best.edges for name in (a, b)}
    joined |= {name for factor in found.factors for name in factor.columns}
    if joined.isdisjoint(query.variables) and not _ruled_out(support, query):
        return "no hidden cause just cancels an effect"
    return ""


def _rests_on_experiments(found: Discovery, query: Query) -> bool:
    """Whether one set a variable of the query, or a cause of one of its causes."""
    graph, regimes = found.graph, found.table.regimes if found.table else ()
    targets = {name for one in regimes for name in (*one.cut, *one.shifted)}
    targets |= {name for own in found.targets.values() for name in own}
    above = graph.names(reach(_causes(graph, query), graph.links.parents))
    return not regimes or not targets.isdisjoint([*query.variables, *above])


def _chance_of_marks(found: Discovery, query: Query) -> float:
    """The confidence in the marks on which a PAG's answer rests.

    An effect is known to be unconfounded by an arrowhead into the cause. That there is none rests
    on absent edges, which a hidden cause that cancels it also gives, so that never stands alone.
    """
    graph, support = found.graph, found.support
    assert support is not None
    goal = estimands_of(graph, query)[0]
    if _ruled_out(support, query):
        return 1.0
    chances = [support.trust]
    for cause in graph.names(goal.causes):
        heads = [
            found.confidence(a, b) or 0.0
            for a, mark, b in graph.edges
            if (b == cause and mark != "o-o") or (a == cause and mark == "<->")
        ]
        chances.append(max(heads, default=1.0))
    if reach(goal.causes, envelope(graph).children) & goal.outcomes:
        return min(chances)
    return min(*chances, _MARKS_HOLD - NEGLIGIBLE)


def _claiming_nothing(support: Support, query: Query) -> Graph:
    """The PAG over the query's variables that keeps only what is known of their order."""
    index, edges = support.best.index, []
    for pair in combinations(query.variables, 2):
        a, b = sorted(pair, key=lambda name: support.known[index[name]].bit_count())
        edges.append((a, "o->" if support.known[index[b]] >> index[a] & 1 else "o-o", b))
    return Graph(edges, nodes=query.variables, kind="pag")


def _association(support: Support, query: Query, answer_on: AnswerOn) -> Answer:
    """The answer if the causes came first and nothing confounded them."""
    causes = support.best.names(_causes(support.best, query))
    order = [*causes, *(name for name in reversed(query.variables) if name not in causes)]
    return answer_on(_complete(order), [])


def _complete(order: Sequence[str]) -> Graph:
    return Graph([(a, "->", b) for a, b in combinations(order, 2)], nodes=order)


def _check_mediators(support: Support, query: Query) -> None:
    """Refuse one that is known to come before the cause, or after the outcomes."""
    graph, term = support.best, query.terms[0]
    for name in query.mediators:
        pairs = [(name, term.do[0].variable)], [(one.variable, name) for one in term.outcomes]
        for own in pairs:
            if all(support.known[graph.index[b]] >> graph.index[a] & 1 for a, b in own):
                raise InputError(f"{name} is no mediator: {own[0][0]} comes before {own[0][1]}")


def _order_is_known(support: Support, query: Query) -> bool:
    """Whether knowledge puts every other variable before or after each cause."""
    known = support.known
    causes = _causes(support.best, query) | support.best.node_set(query.mediators)
    return support.best.kind == "cpdag" and all(
        node == cause or known[cause] >> node & 1 or known[node] >> cause & 1
        for cause in members(causes)
        for node in range(len(known))
    )


def _ruled_out(support: Support, query: Query) -> bool:
    """Whether it is known that every outcome comes before every cause."""
    graph = support.best
    outcomes = graph.node_set([mention.variable for t in query.terms for mention in t.outcomes])
    return not any(outcomes & ~support.known[cause] for cause in members(_causes(graph, query)))


def _with_query_joined(graph: Graph, query: Query) -> Graph:
    """A member of the class that claims no independence among the query's own variables."""
    if graph.kind != "cpdag" or graph.has_hidden_causes or any(graph.links.unsure):
        return _complete(query.variables[::-1])
    parents, named = list(representative(graph).parents), graph.node_set(query.variables)
    order = [node for node in sequence(parents, float) if named >> node & 1]
    for a, b in combinations(order, 2):
        parents[b] |= 1 << a
    return Graph.from_parents(graph.nodes, parents)


def _causes(graph: Graph, query: Query) -> NodeSet:
    return graph.node_set([mention.variable for term in query.terms for mention in term.do])
