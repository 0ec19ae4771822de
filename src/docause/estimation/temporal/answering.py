"""A query on a lagged graph, whose causes are held from now on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.base.names import in_order, lagged, split_lag
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer, Row
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.clusters import numbered, varies_within
from docause.estimation.question import Question
from docause.estimation.randomised import combined, randomised_answer
from docause.estimation.readings.learned import across_readings
from docause.estimation.settings import AskSettings
from docause.estimation.temporal.paths import is_lag, on_the_way, takes_time
from docause.estimation.temporal.response import Autoregression, Response, StateEncoding
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members, reach
from docause.identification.query import Query
from docause.tables.lags import with_lags, without_lags
from docause.tables.separate_runs import separate_runs
from docause.tables.table import Categorical, Continuous, Table

_ASSUMED = (
    "each step follows from those before it in the same way throughout, and what lies between "
    "cause and outcome acts in straight lines"
)
_METHOD = (
    "The g-formula in a structural autoregression: a regression of each variable between cause and "
    "outcome on its parents, run forward with the cause held. The interval is the delta method's, "
    "with units or stretches of time as clusters."
)
_HELD = (
    "the cause is held from now on, so an outcome that comes first within a step responds in the "
    "next; each reading is of the outcome {}"
)
_AT_LAST = "when its own response has settled or peaked (see --horizon)"
_BETTER = 10
"""The lead in Schwarz's criterion by which a curve in the cause must beat a straight line."""


def answer_over_time(
    found: Discovery, query: Query, seed: int, settings: AskSettings, horizon: int | None
) -> Answer | None:
    """The outcome `horizon` steps after the causes were set, or else once it has settled.

    None if no horizon is stated and the ordinary estimators serve: no effect takes any time.
    """
    graph, table = found.graph, found.table
    if horizon is not None and (table is None or table.times is None):
        where = "" if table is None else f"{table.source}: "
        raise InputError(f"{where}a horizon needs rows with a time; name its column with --time")
    if table is None or table.times is None or not set(query.variables) <= set(graph.nodes):
        return None
    if not (horizon or takes_time(graph, query)):
        return None
    if found.support is None and not any(is_lag(graph, name) for name in graph.nodes):
        raise InputError('a horizon needs a graph that says how long effects take: "X:1" -> Y')
    if obstacle := _obstacle(graph, query, table, settings):
        if horizon:
            raise InputError(f"a horizon can't go with {obstacle}")
        return None
    scores = [Continuous(one.name, one.scores) for one in found.factors if one.scores is not None]
    rows = replace(table, columns=(*table.columns, *scores))

    def answer_on(member: Graph, offered: Sequence[str] | None) -> Answer:
        extra = None if offered is None else [own.name for own in scores]
        if offered is not None and member.kind == "dag":
            member = _with_weak_paths(_as_drawn(member, graph, query), query, offered)
        return _in_graph(member, query, rows, extra, settings.confidence, horizon)

    if found.support is None:
        observed = answer_on(graph, None)
    else:
        observed = across_readings(found, query, answer_on, seed, settings.confidence, scores)
        if not observed.identified and observed.readings:  # their own notes are not shown
            when = _AT_LAST if horizon is None else f"{horizon} step{'s' * (horizon != 1)} later"
            observed = replace(observed, notes=[*observed.notes, _HELD.format(when)])
    if horizon is not None or (runs := _separate_runs(table, query)) is None:
        return observed
    return combined(observed, randomised_answer(runs, query, seed=seed, settings=settings))


def _separate_runs(table: Table, query: Query) -> Table | None:
    """The table without its time, if its runs are no series nor part of one, and so had settled."""
    table = without_lags(table)
    cut = table.rows_where_cut(query.terms[0].do[0].variable)
    is_apart = cut.any() and separate_runs(table)[cut].all()
    return replace(table, time=None, times=None) if is_apart else None


def _as_drawn(dag: Graph, drawn: Graph, query: Query) -> Graph:
    """A reading's directions without its chance edges, each of which would open a path in time."""
    pairs = {frozenset(edge[::2]) for edge in drawn.edges}
    named = set(query.variables)
    kept = [(a, mark, b) for a, mark, b in dag.edges if {a, b} in pairs or {a, b} <= named]
    return Graph(kept, nodes=dag.nodes)


def _with_weak_paths(dag: Graph, query: Query, earlier: Sequence[str]) -> Graph:
    """The causes may move each of the outcome's causes that comes after them in its step."""
    term, parents = query.terms[0], list(dag.links.parents)
    causes = dag.node_set([mention.variable for mention in term.do])
    before = reach(causes, parents) | dag.node_set(earlier)
    for node in members(reach(dag.node_set([term.outcomes[0].variable]), parents) & ~before):
        parents[node] |= 0 if is_lag(dag, dag.nodes[node]) else causes
    return Graph.from_parents(dag.nodes, parents)


def _obstacle(graph: Graph, query: Query, table: Table, settings: AskSettings) -> str:
    first = query.terms[0]
    causes = {mention.variable for mention in first.do}
    if settings != AskSettings(settings.confidence):
        return "row weights or a choice of estimator"
    if query.ratio or query.compliers or query.ranging or first.threshold or not causes:
        return "a ratio, a threshold, compliers, a variable without a value, or no cause"
    for term in query.terms:
        alike = term.outcomes == first.outcomes and {m.variable for m in term.do} == causes
        plain = all(mention.sign == "=" for mention in term.do) and len(term.outcomes) == 1
        if term.given or term.among or not (alike and plain):
            return "conditions, or terms that differ in more than the causes' values"
    if any(name not in table or is_lag(graph, name) for name in query.variables):
        return "a variable that is unmeasured or has a lag of its own"
    units = None if table.units is None else numbered(table.units)
    if units is not None and not all(varies_within(table[name], units) for name in causes):
        return "a cause that never changes within a unit"
    return ""


def _in_graph(
    graph: Graph,
    query: Query,
    table: Table,
    extra: Sequence[str] | None,
    confidence: float,
    horizon: int | None,
) -> Answer:
    """With `extra` covariates the graph was learned, so it may lack a weak lag."""
    causes = in_order(mention.variable for mention in query.terms[0].do)
    outcome = query.terms[0].outcomes[0].variable
    coded = {n: own for n in query.variables if isinstance(own := table[n], Categorical)}
    states = {graph.index[name]: own.states for name, own in coded.items()}
    parts = Question.resolved(graph, query, states, confidence).parts
    open_rows = [Row({}, bounds=parts[0].limits() if len(parts) == 1 else (-np.inf, np.inf))]
    unknown = Answer(str(query), False, rows=open_rows, confidence=confidence)
    parents = _equations(graph, causes, outcome, table, extra)
    if parents is None:
        note = "the response over time needs each edge on its way to be a known, measured cause"
        hidden = graph.has_hidden_causes or any(name not in table for name in graph.nodes)
        return replace(unknown, notes=[note], reason="hidden cause" if hidden else "graph")
    table = with_lags(table, [name for own in parents.values() for name in own])
    cells = {
        name: np.array([(p.fixed if name in coded else p.doses)[graph.index[name]] for p in parts])
        for name in causes
    }
    for name in causes:
        if name in coded:
            if not np.isin(cells[name], coded[name].codes).all():
                return replace(unknown, notes=[f"no row has {name} there"], reason="overlap")
            continue
        least, most = np.nanmin(table[name]), np.nanmax(table[name])
        if cells[name].min() < least or cells[name].max() > most:
            note = f"no row has {name} there: it goes from {least:.4g} to {most:.4g}"
            return replace(unknown, notes=[note], reason="overlap")
    model = _best_model(table, parents, causes)
    settings = {name: model.codings[name].at(cells[name]) @ query.signs for name in causes}
    scores = _scores(query, table, outcome)
    response = Response(model, outcome, scores, settings, sum(query.signs), confidence)
    steps, note = _horizon(response, horizon, cells)
    response = replace(response, horizon=steps)
    row, error = response.estimate(steps, held=True)
    assumed = [*graph_assumptions(graph, query), _ASSUMED]
    answer = Answer(str(query), True, None, [row], assumed, [note], confidence=confidence)
    return replace(
        answer, standard_error=error, rows_used=len(table), method=_METHOD, diagnostics=response
    )


def _equations(
    graph: Graph, causes: Sequence[str], outcome: str, table: Table, extra: Sequence[str] | None
) -> dict[str, Sequence[str]] | None:
    """Each moved variable's parents, unless some are hidden or in doubt."""
    between = on_the_way(graph, causes, outcome) | {outcome}
    marks = {mark for a, mark, b in graph.edges if b in between or (a in between and mark != "->")}
    parents = {n: set(graph.names(graph.links.parents[graph.index[n]])) for n in in_order(between)}
    unmeasured = any(name not in table for own in parents.values() for name in own - {table.unit})
    if unmeasured or marks - {"->"}:
        return None
    if extra is not None:
        roots = graph.node_set(causes)
        before = {n for cause in members(roots) for n in graph.names(graph.links.parents[cause])}
        moved = between | set(causes)
        for name, own in parents.items():
            depth = max([1, *(split_lag(parent)[1] for parent in own)])
            bases = moved & {name, *(split_lag(parent)[0] for parent in own)}
            own |= {lagged(base, lag) for base in bases for lag in range(1, depth + 1)}
            own |= {
                *extra,
                *(n for n in before if bases & {*causes} and split_lag(n)[0] not in moved),
            }
            own -= set(graph.names(reach(graph.node_set([name]), graph.links.children)))
    return {name: in_order(own - {str(table.unit)}) for name, own in parents.items()}


def _best_model(
    table: Table, parents: dict[str, Sequence[str]], causes: Sequence[str]
) -> Autoregression:
    model = Autoregression(
        table, parents, straight := [StateEncoding(table[name]) for name in causes]
    )
    if len(table) < 200 or all(isinstance(own.column, Categorical) for own in straight):
        return model
    curved = [
        StateEncoding(c, tuple(np.nanquantile(c.values, [0.2, 0.4, 0.6, 0.8]).tolist()))
        if isinstance(c := own.column, Continuous)
        else own
        for own in straight
    ]
    other = Autoregression(table, parents, curved)
    return other if other.misfit < model.misfit - _BETTER else model


def _horizon(
    response: Response, stated: int | None, cells: Mapping[str, NDArray[np.number]]
) -> tuple[int, str]:
    """The steps after which the outcome is read, and a note that says so.

    Rain that never ends is no state that the rows know, so a category is held for its usual time.
    """
    model, names = response.model, list(cells)
    held = f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} held from now on"
    steps, why = stated, ""
    if steps is None:
        last = model.settling or model.lags
        spells = [
            _usual_spell(model.table, column, state)
            for name in names
            if isinstance(column := model.table[name], Categorical)
            for state in cells[name]
        ]
        steps = min(last, max(min(spells, default=last), response.peak(last)))
        if steps == model.settling:
            return steps, f"{held}, and the outcome is read once it has settled (see --horizon)"
        cause = "the rows seldom show it held for longer" if steps < last else "it may never settle"
        why = f", since {cause} (see --horizon)"
    return steps, f"{held}, and the outcome is read {steps} step{'s' * (steps != 1)} later{why}"


def _usual_spell(table: Table, column: Categorical, state: int) -> int:
    """For how many steps the middle one of the rows in this state has been in it."""
    assert table.times is not None
    order = np.lexsort((table.times, table.times if table.units is None else table.units))
    codes, places = column.codes[order], np.arange(len(order))
    starts = np.append(True, (np.diff(codes) != 0) | (np.diff(table.times[order]) < 1))
    lasted = (places - np.maximum.accumulate(places * starts))[codes == state]
    return int(np.median(lasted)) if len(lasted) else 0


def _scores(query: Query, table: Table, outcome: str) -> Floats:
    """What the outcome counts if all its terms are 0, and then what each term adds."""
    column, term = table[outcome], query.terms[0]
    if isinstance(column, Continuous):
        return np.array([0.0, 1.0])
    part = Question.resolved(
        Graph(nodes=[outcome]), Query((replace(term, do=()),)), {0: column.states}, 0.95
    ).parts[0]
    counts = part.scores if part.scores is not None else np.eye(len(column.states))[part.fixed[0]]
    return np.append(counts[0], np.asarray(counts[1:]) - counts[0])
