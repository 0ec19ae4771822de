"""Natural direct and indirect effects (Robins and Greenland 1992; Pearl 2001) from any source.

NumPy is imported only once there are numbers.
"""

import math
from dataclasses import replace

from docause.base.errors import InputError
from docause.estimation.answer import Answer, Row
from docause.estimation.asked import Asked
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.mediation.paths import Adjusting, Paths, adjusting
from docause.estimation.mediation.summary import Decomposition, Part
from docause.estimation.readings.spanning import Case, spanned
from docause.graphs.graph import Graph
from docause.graphs.marks import ANCESTRAL
from docause.graphs.nodesets import NodeSet, first, members, reach
from docause.identification.estimand import Estimand, estimands_of
from docause.identification.expressions import Expression, plain_sum, probability, product, shifted
from docause.identification.ida import distinct_members, envelope, graph_of_member
from docause.identification.identify import values_of
from docause.identification.query import Query
from docause.identification.rendering import Formula, Written

_TOTAL, _DIRECT, _INDIRECT = _CONTRASTS = ((0, 0), (1, 1)), ((0, 1), (1, 1)), ((0, 0), (0, 1))
"""For each of the two terms: the term whose value the cause has, and that which the mediators
follow."""

_CROSS_WORLD = "no confounder of the mediators and the outcome is moved by the cause"


def mediation_answer(asked: Asked) -> Answer:
    """The answer in one graph, or the span of those in the members of a class."""
    query, graph = _without_facts(asked), asked.graph
    goal, named = estimands_of(graph, query)[0], graph.node_set(asked.query.mediators)
    if asked.offered is None:
        _check_between(graph, goal, named)
    goals = [
        goal._replace(outcomes=goal.outcomes | named),
        goal._replace(causes=goal.causes | named),
    ]
    if graph.kind in ANCESTRAL:
        return _open(
            asked, query, f"a {graph.kind.upper()} doesn't show which paths are unconfounded"
        )
    if graph.kind != "cpdag":
        return _in_graph(asked, query)
    own = [graph_of_member(graph, member) for member in distinct_members(graph, goals)]
    if asked.model is not graph and own[1:]:
        raise InputError("'through' needs rows where the fitted class leaves these arrows open")
    cases = [
        Case(
            _condition(graph, one, goals[1].causes),
            1.0,
            _in_graph(replace(asked, graph=one), query),
        )
        for one in own
    ]
    return spanned(cases, asked.query)


def _without_facts(asked: Asked) -> Query:
    """The query of the total effect. A fact that the cause can't affect is a condition."""
    query, term = asked.query, asked.query.terms[0]
    if query.each is not None:
        raise InputError("the option each can't go with 'through'; put a subgroup after the bar")
    seen = [one for one in (*term.given, *term.among) if one.variable in asked.downstream]
    if seen and (asked.offered is None or seen[0].variable == term.do[0].variable):
        raise InputError(
            f"'through' can't go with the condition {seen[0]}, which the cause may affect"
        )
    terms = tuple(replace(one, given=one.given + one.among, among=()) for one in query.terms)
    return replace(query, terms=terms, mediators=(), direct=False)


def _check_between(graph: Graph, goal: Estimand, named: NodeSet) -> None:
    arrows = envelope(graph)
    cause, outcome = (", ".join(graph.names(nodes)) for nodes in (goal.causes, goal.outcomes))
    for node in members(named):
        name = graph.nodes[node]
        if not reach(goal.causes, arrows.children) >> node & 1:
            raise InputError(f"{name} is no mediator: no path leads from {cause} to {name}")
        if not reach(goal.outcomes, arrows.parents) >> node & 1:
            raise InputError(f"{name} is no mediator: no path leads from {name} to {outcome}")


def _in_graph(asked: Asked, query: Query) -> Answer:
    graph = asked.graph
    goal, arrows = estimands_of(graph, query)[0], envelope(graph)
    paths = Paths.of(arrows, goal, graph.node_set(asked.query.mediators))
    if not paths.mediators or not paths.direct:
        return _all_or_nothing(asked, query, through=bool(paths.mediators))
    if goal.given & reach(goal.causes, arrows.children):
        return _open(asked, query, "the cause affects a condition")
    held, effects = _effects(asked, query, goal, paths)
    witnesses = ", ".join(graph.names(paths.witnesses or (held.confounders if held else 0)))
    cause, mediators = (", ".join(graph.names(nodes)) for nodes in (goal.causes, paths.mediators))
    if held is None or held.confounders:
        obstacle = f"no measured covariates block every back door to {mediators} and the outcome"
        if witnesses:
            obstacle = (
                f"{cause} moves {witnesses}, a confounder of {mediators} and the outcome (a "
                "recanting witness), so no study can give the natural effects"
            )
        found = _open(asked, query, obstacle, hidden=not paths.witnesses)
        if not effects or not (analogue := _decomposition(effects, natural=False, query=query)):
            return found
        own = effects[0]
        return replace(
            found,
            interventional=analogue,
            assumptions=own.assumptions,
            notes=[*found.notes, *own.notes],
        )
    place = 1 if asked.query.direct else 2
    formula = _formula(graph, query, goal, paths.mediators, held.covariates, _CONTRASTS[place])
    found = (
        effects[place] if effects else Answer("", True, None, [], graph_assumptions(graph, query))
    )
    return replace(
        found,
        query=str(asked.query),
        formula=formula,
        assumptions=[*found.assumptions, _CROSS_WORLD],
        mediation=(effects and _decomposition(effects, natural=True, query=query)) or None,
    )


def _effects(
    asked: Asked, query: Query, goal: Estimand, paths: Paths
) -> tuple[Adjusting | None, list[Answer]]:
    """What must be held fixed, and if there are numbers the total, direct and indirect effects."""
    if asked.table is not None:
        from docause.estimation.mediation.from_rows import effects_from_rows

        return effects_from_rows(asked, query, _CONTRASTS) or (None, [])
    held = adjusting(envelope(asked.graph), goal, paths, [0])
    if isinstance(asked.model, Graph) or (held is None and asked.graph.has_hidden_causes):
        return held, []
    from docause.estimation.mediation.networks import split

    if asked.graph.has_hidden_causes:
        raise InputError("'through' needs rows where the graph has hidden causes")
    whole, cause = getattr(asked.model, "observed", asked.model), query.terms[0].do[0]
    network, twin = split(whole, cause.variable, paths.mediators)
    values = [term.do[0] for term in query.terms]

    def contrast(worlds: tuple[tuple[int, int], ...]) -> Answer:
        terms = tuple(
            replace(query.terms[0], do=(values[own], values[followed]._replace(variable=twin)))
            for own, followed in worlds
        )
        own = replace(asked, model=network, graph=network.graph)
        return own.again(replace(query, terms=terms))

    return held or Adjusting(0, paths.witnesses), list(map(contrast, _CONTRASTS))


def _all_or_nothing(asked: Asked, query: Query, *, through: bool) -> Answer:
    """Where all paths go through the mediators or none does, one part is the total effect."""
    total = asked.again(query, None if asked.graph.kind == "cpdag" else _own(asked))
    note = f"{'every' if through else 'no'} path goes through {', '.join(asked.query.mediators)}"
    if through != asked.query.direct:
        return replace(total, query=str(asked.query), notes=[note, *total.notes])
    none = float(query.ratio)
    rows = [Row(row.at, none, row.interval and (none, none)) for row in total.rows]
    return Answer(
        str(asked.query),
        True,
        None,
        rows,
        graph_assumptions(asked.graph, query),
        [note],
        confidence=total.confidence,
    )


def _own(asked: Asked) -> Graph | None:
    return asked.graph if isinstance(asked.model, Graph) else None


def _open(asked: Asked, query: Query, obstacle: str, *, hidden: bool = True) -> Answer:
    """The mean across worlds may be anything that the outcome can be."""
    rows = []
    if asked.table is not None or not isinstance(asked.model, Graph):
        from docause.estimation.mediation.bounds import open_rows

        rows = open_rows(replace(asked, model=_own(asked) or asked.model), query)
    return Answer(
        str(asked.query),
        False,
        None,
        rows,
        graph_assumptions(asked.graph, query),
        [obstacle],
        reason="hidden cause" if hidden else "graph",
        confidence=asked.settings.confidence,
    )


def _decomposition(effects: list[Answer], *, natural: bool, query: Query) -> Decomposition | None:
    parts = [Part(one.value, one.interval) for one in effects if one.value is not None]
    if len(parts) < len(effects):
        return None
    total, direct, indirect = parts
    proportion = None if query.ratio else _proportion(total, direct, indirect)
    return Decomposition(natural, total, direct, indirect, proportion, effects[0].confidence)


def _proportion(total: Part, direct: Part, indirect: Part) -> Part | None:
    from docause.estimation.fieller import fieller

    below, rest, above = (
        (p.interval[1] - p.interval[0]) / 2 if p.interval else 0.0
        for p in (total, direct, indirect)
    )
    low, high = map(float, fieller(indirect.value, total.value, above, below, rest))
    return (
        None
        if math.isnan(low)
        else Part(indirect.value / total.value, total.interval and (low, high))
    )


def _formula(
    graph: Graph,
    query: Query,
    goal: Estimand,
    mediators: NodeSet,
    covariates: NodeSet,
    worlds: tuple[tuple[int, int], ...],
) -> Formula | None:
    """Pearl's mediation formula."""
    if query.ranges:
        return None
    size, known = len(graph.nodes), goal.causes | goal.given | covariates

    def written(own: int, followed: int) -> Written:
        values = values_of(graph, query.terms[own])
        inner = mediators * (own != followed)
        factors: list[Expression] = [probability(covariates, goal.given)] * bool(covariates)
        factors += [shifted(probability(inner, known), goal.causes, size)] * bool(inner)
        body = product([*factors, probability(goal.outcomes, known | inner)])
        values[size + first(goal.causes)] = query.terms[followed].do[0]
        mean_of = goal.outcomes if query.terms[0].kind == "E" else 0
        return Written(plain_sum(covariates | inner, body), values, mean_of)

    return Formula(graph.nodes, tuple(written(*one) for one in worlds), query)


def _condition(graph: Graph, member: Graph, nodes: NodeSet) -> str:
    """How a member directs the open edges at these nodes."""
    names = graph.names(nodes)
    own = [" ".join(e) for e in member.edges if e not in graph.edges and {e[0], e[2]} & {*names}]
    return f"if {' and '.join(own[:3])}{', and more' * (len(own) > 3)}"
