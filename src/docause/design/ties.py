"""Ties between equivalent variables: the graphs that they leave, and experiments that decide."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.design.costs import Costs
from docause.design.plan import Plan
from docause.discovery.relations import Determined, Equivalence
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import NodeSet, members, reach
from docause.identification.query import Query

MOST_GRAPHS = 64

_USUAL_ROWS = 500
"""A broken function shows in a few rows, but which variable a third one follows takes hundreds."""


class _Tie(NamedTuple):
    text: str
    targets: NodeSet
    """The variables of which one has to be set."""
    watched: NodeSet
    """Those that then show the answer."""
    sure: bool
    """Whether any outcome decides. An input that is set takes the computed variable with it."""


def ties_that_matter(found: Discovery, query: Query | None) -> list[Equivalence | Determined]:
    """Tied graphs differ only once a variable is set that takes part in their relation."""
    ties: list[Equivalence | Determined] = [one for one in found.equivalences if one.tied]
    ties += [one for one in found.determined if one.rivals]
    if query is None or not ties:
        return ties
    graph, linked = found.graph, [0] * len(found.graph.nodes)
    for one in found.determined:
        for node in members(nodes := graph.node_set([one.variable, *one.by])):
            linked[node] |= nodes
    done = graph.node_set(mention.variable for term in query.terms for mention in term.do)
    return [tie for tie in ties if reach(_involved(graph, tie), linked) & done]


def tied_graphs(found: Discovery, query: Query) -> list[Graph]:
    """The drawn graph, and those that the ties which matter make of it; past MOST_GRAPHS, just one
    more, to show that there are."""
    graphs = [found.graph]
    for tie in ties_that_matter(found, query):
        graphs = list(dict.fromkeys([*graphs, *(new for g in graphs for new in _turned(g, tie))]))
        if len(graphs) > MOST_GRAPHS:
            return graphs[: MOST_GRAPHS + 1]
    return graphs


def with_ties(
    plan: Plan,
    found: Discovery,
    costs: Costs,
    query: Query | None,
    budget: float | None,
    rows: int | None,
) -> Plan:
    """The plan with an experiment for each tie. One that it has already may measure more."""
    graph, notes, wanted = found.graph, [], dict[int, NodeSet]()
    settled: dict[str, list[_Tie]] = {}
    rows = rows or (None if found.table is None else _USUAL_ROWS)
    costs = costs.for_rows(rows or 0)
    for tie in (_as_tie(found, one) for one in ties_that_matter(found, query)):
        if not (able := [n for n in members(tie.targets & costs.settable) if _seen(tie, n, costs)]):
            notes.append(f"No possible experiment can settle {tie.text}.")
            continue
        target = min(
            able, key=lambda n: (n not in wanted, costs.weighted(1 << n, _seen(tie, n, costs)))
        )
        wanted[target] = wanted.get(target, 0) | _seen(tie, target, costs)
        settled.setdefault(graph.nodes[target], []).append(tie)
    notes += [_what_settles(name, ties) for name, ties in settled.items()]
    experiments = list(plan)
    for target, watched in wanted.items():
        grown = _including(experiments, graph, target, watched, costs, rows)
        if budget is None or sum(one.cost for one in grown) <= budget:
            experiments = grown
        else:
            notes.append(f"The budget doesn't reach to setting {graph.nodes[target]}.")
    told = (*plan.notes, *notes)
    return replace(
        plan, experiments=tuple(experiments), notes=told, expected_cost=None, worst_cost=None
    )


def _what_settles(name: str, ties: list[_Tie]) -> str:
    more = f", and {len(ties) - 1} more such" * (len(ties) > 1)
    sure = all(tie.sure for tie in ties)
    unless = "" if sure else f", unless the others follow {name}: then plan again"
    return f"Setting {name} settles {ties[0].text}{more}{unless}."


def _seen(tie: _Tie, target: int, costs: Costs) -> NodeSet:
    return tie.watched & costs.measurable & ~(1 << target)


def _including(
    experiments: list[Experiment],
    graph: Graph,
    target: int,
    watched: NodeSet,
    costs: Costs,
    rows: int | None,
) -> list[Experiment]:
    name = graph.nodes[target]
    same = next((one for one in experiments if one.targets == [name] and not one.soft), None)
    pairs = [(name, other) for other in graph.names(watched)]
    if same is None:
        cost, weighted = costs.of(1 << target, watched), costs.weighted(1 << target, watched)
        utility = min([costs.utility(1, weighted), *(one.utility for one in experiments)])
        return [
            *experiments,
            Experiment([name], graph.names(watched), cost, utility, settles=pairs, rows=rows),
        ]
    more = watched & ~graph.node_set(same.measure)
    wider = replace(
        same,
        measure=graph.names(more | graph.node_set(same.measure)),
        cost=same.cost + costs.of(0, more),
        settles=[*same.settles, *(p for p in pairs if {*p} not in map(set, same.settles))],
    )
    return [wider if one is same else one for one in experiments]


def _involved(graph: Graph, tie: Equivalence | Determined) -> NodeSet:
    if isinstance(tie, Determined):
        return graph.node_set([tie.variable, *tie.by])
    return graph.node_set(name for names in tie.sets for name in names)


def _as_tie(found: Discovery, tie: Equivalence | Determined) -> _Tie:
    """Setting an input moves all that is computed from it, so only a computed variable will do."""
    graph, involved = found.graph, _involved(found.graph, tie)
    if isinstance(tie, Determined):
        text = f"whether {' or '.join([tie.variable, *tie.rivals])} is the computed one"
        targets = graph.node_set([tie.variable, *tie.rivals])
        return _Tie(text, targets, involved, sure=len(tie.rivals) == 1)
    for one in found.determined:
        if not graph.node_set([one.variable, *one.by]) & ~involved:
            targets = graph.node_set([one.variable, *one.rivals])
            break
    else:
        targets = involved
    sets = " or ".join(" and ".join(names) for names in tie.sets)
    text, watched = f"whether {tie.target} goes with {sets}", involved | graph.node_set(tie.target)
    return _Tie(text, targets, watched, sure=targets.bit_count() == 1)


def _turned(graph: Graph, tie: Equivalence | Determined) -> Iterator[Graph]:
    """The graph with each other choice in the drawn one's place, where that makes a graph."""
    for other in tie.rivals if isinstance(tie, Determined) else tie.sets[1:]:
        if isinstance(tie, Equivalence):
            edges = _moved(graph, tie.target, tie.sets[0], tuple(other))
        else:
            edges = _computing(graph, tie, str(other))
        with suppress(InputError):
            turned = Graph(edges, nodes=graph.nodes, kind=graph.kind)
            collider = isinstance(tie, Determined) and len(tie.by) > 1 and graph.kind == "cpdag"
            yield _reopened(graph, turned, _involved(graph, tie)) if collider else turned


def _reopened(drawn: Graph, turned: Graph, inside: NodeSet) -> Graph:
    """Arrows that only followed from the drawn function's collider go when it does."""
    old, new = (graph.to_pdag().extension() for graph in (drawn, turned))
    if old is None or new is None:
        return turned
    forced, loose = essential(old).parents, essential(new).neighbours

    def is_open(a: int, b: int) -> bool:
        return bool((forced[b] & loose[b]) >> a & 1 and not inside >> b & 1)

    edges = [
        (a, "--" if mark == "->" and is_open(turned.index[a], turned.index[b]) else mark, b)
        for a, mark, b in turned.edges
    ]
    return Graph(edges, nodes=turned.nodes, kind=turned.kind)


def _moved(
    graph: Graph, target: str, own: tuple[str, ...], other: tuple[str, ...]
) -> list[tuple[str, str, str]]:
    gone = [e for name in own if name not in other for e in graph.edges_between(name, target)]
    new = [name for name in other if not graph.edges_between(name, target)]
    added = [(name, m, b) if b == target else (a, m, name) for a, m, b in gone[:1] for name in new]
    return [*(edge for edge in graph.edges if edge not in gone), *added]


def _computing(graph: Graph, tie: Determined, rival: str) -> list[tuple[str, str, str]]:
    """The rival becomes the computed one, and hands its own causes to the variable."""
    swap = {tie.variable: rival, rival: tie.variable}
    if len(tie.by) == 1:
        return [(swap.get(a, a), mark, swap.get(b, b)) for a, mark, b in graph.edges]
    inside = {tie.variable, *tie.by}

    def renamed(a: str, mark: str, b: str) -> tuple[str, str, str]:
        if {a, b} <= inside:
            return swap.get(a, a), mark, swap.get(b, b)
        if mark == "->" and b == rival:
            return a, mark, tie.variable
        return (
            (b, "->", a)
            if mark == "--" and b == rival
            else (a, "->" if mark == "--" and a == rival else mark, b)
        )

    return [renamed(*edge) for edge in graph.edges]
