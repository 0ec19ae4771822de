"""The last stage of `learn`: confidences that are frequencies on real tables too.

A learner's own confidence assumes that absent edges are independences. `faithfulness.py` gives the
chance of that, and each arrow that rests on it counts for so much. docs/trust.md has the method.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from docause.base.blas import one_blas_thread
from docause.base.errors import InputError
from docause.base.lazy_mapping import LazyMapping
from docause.base.names import split_lag
from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.decisive import DECISIVE, FEWEST_ROWS, Weigh
from docause.discovery.confidence.faithfulness import Faithfulness, faithfulness
from docause.discovery.confidence.model_averaging import agreement, arrow_votes
from docause.discovery.confidence.noise_directions import with_noise_directions
from docause.discovery.confidence.residual_dependence import (
    Dependences,
    off_target_share,
    residual_dependences,
    tested_dependences,
)
from docause.discovery.confidence.strength import edge_strengths
from docause.discovery.confidence.support import (
    DRAWN_FROM,
    LEAST_TRUST,
    UNFAITHFUL,
    Arrow,
    Basis,
    EdgeSupport,
    Pair,
    Support,
)
from docause.discovery.confidence.triangles import spurious_edges
from docause.discovery.knowledge.order import closure, is_acyclic, joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.preparing.one_hot import has_collider_of_levels
from docause.discovery.result import Discovery
from docause.discovery.temporal.artefacts import artefacts
from docause.discovery.temporal.memory import chance_of_clean_lags, lagged_links
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse, step
from docause.graphs.separation import representative
from docause.stats.protocols import IndependenceTest
from docause.tables.table import Continuous, Regime, Table

_RAMP = (0.35, 0.85)
"""The chances of faithfulness between which trust rises from its least to 1. The model's posterior
is cautious both ways, so this was set on real and simulated tables whose order is known."""

_SURE = 0.9
_SPURIOUS = "But errors in the measurement of a neighbour of both could have made it."
_SPURIOUS_IN_TIME = (
    "But series that are noisy or averaged, or that shift together once, can show such an edge."
)

_MOST_NODES = 36
"""Their 630 pairs tell what kind of table it is."""


def calibrated(
    found: Discovery,
    weigh: Weigh | None = None,
    test: IndependenceTest | None = None,
    filled: Table | None = None,
    among: Callable[[Sequence[int]], Dependences] | None = None,
) -> Discovery:
    """The result with its support, and without the arrows that the evidence barely favours.

    `weigh` judges experiments' rows. The `test` stands in for the rows where there are none.
    Where cells were imputed, the `filled` table does, since complete rows may be a biased sample.
    A model that is more than its DAG gives the dependences that it leaves `among` any nodes.
    """
    graph, size = found.graph, len(found.graph.nodes)
    rules = found.constraints or Constraints.free(size)
    dag = representative(graph).parents
    complete = found if filled is None else replace(found, table=filled)
    verdict = _faithfulness(complete, dag, test, among)
    clean_lags = chance_of_clean_lags(graph) if found.lags else 1.0
    doubts = {} if among else _spurious(complete, dag, rules, clean_lags)
    spurious = round(sum(doubts.values()) / max(len(graph.edges), 1), 4)
    rise = _rise(verdict.chance * clean_lags)
    trust = LEAST_TRUST + (1 - LEAST_TRUST) * rise
    aim = 1 - _off_target(found, dag) if trust < 1 else 1.0
    trust = max(trust * (1 - spurious), LEAST_TRUST)
    known = _known_order(rules, size)
    votes = arrow_votes(found.plausible)
    grounds = dict(_grounds(found, votes, rules, known, dag, weigh if trust < 1 else None))
    grounds = dict(_responses(found, grounds)) | grounds
    certain = [0] * size
    for tail, head in grounds:
        certain[head] |= 1 << tail
    if not is_acyclic(joined(certain, known)):
        known = list(rules.order or closure(rules.required))
    edges, confidences = _weighed(found, votes, grounds, trust, aim, doubts)
    drawn = _without_doubtful_arrows(graph, edges, grounds, trust)
    timed = found.lags or (found.table is not None and found.table.times is not None)
    why = _SPURIOUS_IN_TIME if timed else _SPURIOUS
    said = {pair: why for pair, chance in doubts.items() if chance > 1 - _SURE}
    for pair in _opened(graph, drawn):
        presence, forward, _ = edge = edges[pair]
        edges[pair] = edge._replace(basis=None)
        cause, effect = pair if forward >= 0.5 else pair[::-1]
        chance = max(forward, 1 - forward)
        said[pair] = (
            f"Yet {cause} -> {effect} has only a chance of {chance:.2f}, so it is left open."
        )
        if pair in confidences:
            confidences[pair] = presence * (2 - 2 * chance)
    for a, mark, b in drawn.edges if drawn.kind == "pdag" or trust <= LEAST_TRUST else ():
        if mark in ("--", "o-o") and (a, b) in confidences:  # it claims no more than that
            confidences[a, b] = edges[a, b].presence
    missed = round((1 - rise) * verdict.missed, 4) if graph.kind in ("cpdag", "pag") else 0.0
    support = Support(graph, trust, edges, known, certain, found.plausible, missed)
    support = replace(support, spurious=spurious, causeless=rules.causeless)
    found = replace(
        amended(found, said=said, confidences=confidences), graph=drawn, support=support
    )
    found = with_noise_directions(found)
    return replace(found, strengths=LazyMapping(partial(edge_strengths, found)))


def _rise(chance: float) -> float:
    return float(np.interp(round(chance, 6), _RAMP, (0, 1)))


@one_blas_thread()
def _faithfulness(
    found: Discovery,
    dag: Relation,
    test: IndependenceTest | None,
    among: Callable[[Sequence[int]], Dependences] | None,
) -> Faithfulness:
    graph = found.graph
    computed = {one.variable for one in found.determined}
    # Earlier values are related through a past that the graph leaves out.
    computed |= {name for name in graph.nodes if found.lags and split_lag(name)[1]}
    nodes = [node for node, name in enumerate(graph.nodes) if name not in computed]
    nodes = nodes[:: -(-len(nodes) // _MOST_NODES) or 1]
    if len(nodes) < 3:
        return Faithfulness(1.0, 0.0)
    # An edge from a computed column stands for edges from its inputs.
    dag, through = _acyclic(dag), graph.node_set(computed)
    dag = [own | step(reach(own & through, dag, through), dag) for own in dag]
    if among is not None:
        dependences = among(nodes)
    elif found.table is not None:
        factors = [Continuous(one.name, one.scores) for one in found.factors]
        dependences = residual_dependences(found.table.select(graph.nodes), dag, nodes, factors)
    elif test is not None:
        dependences = tested_dependences(test, dag, nodes)
    else:
        return Faithfulness(1.0, 0.0)
    children, above = reverse(dag), {node: reach(1 << node, dag) for node in nodes}

    def siblings(a: int, b: int) -> bool:
        lineal = above[a] >> b & 1 or above[b] >> a & 1
        return bool(above[a] & above[b]) and not lineal and not children[a] & children[b]

    apart = np.array([[siblings(a, b) for a in nodes] for b in nodes])
    edges = np.array([[(dag[a] >> b | dag[b] >> a) & 1 for a in nodes] for b in nodes], bool)
    whole = graph.kind == "cpdag" and not graph.has_hidden_causes and not any(graph.links.unsure)
    verdict = faithfulness(dependences, apart, edges if whole else None)
    drawn = members(graph.node_set(graph.nodes) & ~through)
    if found.table and has_collider_of_levels(found.table.select(graph.nodes), dag, drawn):
        return verdict._replace(chance=0.0)
    # Each regression was chosen and fitted in these rows, so few of them leave too little over.
    most = 1.0 if found.table is None else 1 / (1 + 2 * len(nodes) / len(found.table))
    return verdict._replace(chance=min(verdict.chance, most))


@one_blas_thread()
def _spurious(
    found: Discovery, dag: Relation, rules: Constraints, clean_lags: float
) -> dict[Pair, float]:
    """The chance that each doubtful edge comes from errors. A PAG's may anyway."""
    graph, table = found.graph, found.table
    if table is None or graph.kind != "cpdag":
        return {}
    if found.lags:
        doubt = (1 - _rise(clean_lags)) / 2
        doubts = dict.fromkeys(lagged_links(graph, rules.randomised) if doubt else (), doubt)
    else:
        exact = {one.variable for one in found.determined}
        numbers = {c.name for c in table.columns if isinstance(c, Continuous)} - exact
        factors = [Continuous(one.name, one.scores) for one in found.factors]
        nodes = graph.node_set(numbers.intersection(graph.nodes)) & ~rules.randomised
        doubts = spurious_edges(table.select(graph.nodes), dag, nodes, factors) if nodes else {}
    if table.times is not None:
        for (a, b), chance in artefacts(table, graph, dag).items():
            if split_lag(graph.nodes[a])[0] not in graph.names(rules.randomised):
                doubts[a, b] = max(doubts.get((a, b), 0), chance / 2)
    return {
        pair_of(graph.nodes, a, b): chance
        for (a, b), chance in doubts.items()
        if not rules.required[b] >> a & 1
    }


@one_blas_thread()
def _off_target(found: Discovery, dag: Relation) -> float:
    targets = {one.regime: one.targets for one in _experiments(found)}
    if found.table is None or not targets or found.factors:
        return 0.0
    return off_target_share(found.table.select(found.graph.nodes), _acyclic(dag), targets)


def _acyclic(parents: Relation) -> Relation:
    """A partly known model may have arrows both ways; of those, one is kept."""
    if is_acyclic(parents):
        return parents
    kept = [0] * len(parents)
    for node, own in enumerate(parents):
        kept[node] = node_set(p for p in members(own) if not reach(1 << p, kept) >> node & 1)
    return kept


def _known_order(rules: Constraints, size: int) -> list[NodeSet]:
    """What was stated, and that a variable which can have no causes comes before all that can."""
    order = list(rules.order or closure(rules.required))
    everything = (1 << size) - 1
    roots = rules.randomised | node_set(
        node for node in range(size) if not rules.allowed[node] & everything and size > 1
    )
    later = everything & ~reach(roots, order)
    return closure([own | roots * (later >> node & 1) for node, own in enumerate(order)])


def _grounds(
    found: Discovery,
    votes: Counter[Arrow],
    rules: Constraints,
    known: Relation,
    dag: Relation,
    weigh: Weigh | None,
) -> Iterator[tuple[Arrow, Basis]]:
    """The arrowheads that don't rest on absent edges, as (other end, head)."""
    graph = found.graph
    computed = {
        (graph.index[name], graph.index[one.variable])
        for one in found.determined
        for name in one.by
        if not one.rivals and not one.by_graph
    }
    experiments = list(_experiments(found))

    def tried(a: int, b: int) -> bool:
        own = [one for one in experiments if one.tells_apart(1 << a | 1 << b)]
        along, against = votes[a, b], votes[b, a]
        if sum(one.rows for one in own) < FEWEST_ROWS or along < _SURE * (along + against):
            return False
        soft = any(one.soft for one in own)
        return soft or weigh is None or weigh(a, b, dag[a] & dag[b])[1] >= DECISIVE

    for first, mark, second in graph.edges:
        a, b = graph.index[first], graph.index[second]
        if mark not in ("->", "o->"):
            continue
        if (rules.randomised | rules.shown[b]) >> a & 1:
            yield (a, b), "experiment"
        elif known[b] >> a & 1 or rules.required[b] >> a & 1 or not rules.allowed[a] >> b & 1:
            yield (a, b), "knowledge"
        elif tried(a, b):
            yield (a, b), "experiment"
        elif (a, b) in computed:
            yield (a, b), "observation"


def _responses(found: Discovery, grounds: Mapping[Arrow, Basis]) -> Iterator[tuple[Arrow, Basis]]:
    """The sure arrows along which a target's effect goes on to a variable that it doesn't join.

    A target is independent of all else, so no weak edge at it could hide a collider.
    """
    graph, adjacent = found.graph, found.graph.to_pdag().adjacent
    targets = 0
    for one in _experiments(found):
        targets |= one.targets
    for (target, middle), basis in grounds.items():
        if basis == "experiment" and targets >> target & 1 and graph.kind == "cpdag":
            for end in members(graph.links.children[middle] & ~adjacent[target]):
                if found.confidences.get(pair_of(graph.nodes, middle, end), 0) >= _SURE:
                    yield (middle, end), basis


class _Experiment(NamedTuple):
    regime: Regime
    targets: NodeSet
    unmeasured: NodeSet
    rows: int
    soft: bool

    def tells_apart(self, ends: NodeSet) -> bool:
        """Whether it set one of these two, and measured both."""
        return (self.targets & ends).bit_count() == 1 and not self.unmeasured & ends


def _experiments(found: Discovery) -> Iterator[_Experiment]:
    table, graph = found.table, found.graph
    if table is None or table.regimes == (Regime(),):
        return
    size, codes = len(table.regimes), table.regime_codes
    sizes, absent = np.bincount(codes, minlength=size), [0] * size
    for node, name in enumerate(graph.nodes):
        if (missing := table[name].missing).any():
            for code in np.flatnonzero(np.bincount(codes[missing], minlength=size) == sizes):
                absent[code] |= 1 << node
    for regime, rows, unmeasured in zip(table.regimes, sizes.tolist(), absent, strict=True):
        shifted = (*regime.shifted, *found.targets.get(regime.condition, ()))
        if targets := graph.node_set([n for n in (*regime.cut, *shifted) if n in graph.index]):
            yield _Experiment(regime, targets, unmeasured, rows, bool(shifted))


def _weighed(
    found: Discovery,
    votes: Counter[Arrow],
    grounds: Mapping[Arrow, Basis],
    trust: float,
    aim: float,
    doubts: Mapping[Pair, float],
) -> tuple[dict[Pair, EdgeSupport], dict[Pair, float]]:
    """Each edge's support, and its chance of being as drawn.

    `aim` is the chance that a response to an experiment is its target's doing.
    """
    graph, dags = found.graph, found.plausible
    edges, confidences = dict[Pair, EdgeSupport](), dict[Pair, float]()
    for first, mark, second in sorted(graph.edges, key=lambda edge: edge[1] in ("->", "o->")):
        a, b = graph.index[first], graph.index[second]
        pair, ground = pair_of(graph.nodes, a, b), grounds.get((a, b))
        own = found.confidences.get(pair)
        along, against = votes[a, b], votes[b, a]
        if found.arrows:
            chances = found.arrows.get((first, second), 0.0), found.arrows.get((second, first), 0.0)
            presence, direction = min(sum(chances), 1.0), chances[0] / (sum(chances) or 1)
        elif dags:
            presence = agreement(along + against, len(dags))
            direction = agreement(along, along + against)
        else:
            presence = max(found.presences.get(pair, 0.5 if own is None else own), own or 0.0)
            direction = 1.0 if own is None else (1 + own / (presence or 1)) / 2
        presence, arrow = max(presence, own or 0.0), mark in ("->", "o->")
        weight = max(aim, trust) if ground == "experiment" else 1.0 if ground else trust
        real = 1 - doubts.get(pair, 0.0)
        direction = 1.0 if ground == "knowledge" else weight * direction + (1 - weight) / 2
        direction = direction if arrow else 0.5
        basis = (ground or "observation") if arrow else None
        edges[pair] = EdgeSupport(real * presence, direction if a < b else 1 - direction, basis)
        if own is not None:
            otherwise = presence if mark in ("--", "o-o", "??") else presence / 2
            confidences[pair] = real * (weight * own + (1 - weight) * otherwise)
    return edges, confidences


def _without_doubtful_arrows(
    graph: Graph, edges: Mapping[Pair, EdgeSupport], grounds: Mapping[Arrow, Basis], trust: float
) -> Graph:
    """A class stays one if it can. A PAG's marks follow from each other, so they go together."""

    def marked(a: str, mark: str, b: str) -> tuple[str, str, str]:
        i, j = graph.index[a], graph.index[b]
        ground, forward = grounds.get((i, j)), edges[pair_of(graph.nodes, i, j)].forward
        if graph.kind == "pag":
            kept = mark if ground in ("experiment", "observation") else "o->"
            return a, kept if ground else "o-o", b
        sure = ground or (not unfaithful and (forward if i < j else 1 - forward) > DRAWN_FROM)
        return a, "--" if mark == "->" and not sure else mark, b

    unfaithful = trust <= UNFAITHFUL
    if graph.kind == "pag" and unfaithful:
        return Graph([marked(*edge) for edge in graph.edges], nodes=graph.nodes, kind="pag")
    if graph.kind != "cpdag":
        return graph
    opened = [marked(*edge) for edge in graph.edges]
    if opened == graph.edges:
        return graph
    if not unfaithful:
        with suppress(InputError):
            drawn = Graph(opened, nodes=graph.nodes, kind="cpdag")
            if not drawn.to_pdag().apply_meek_rules():
                return drawn
    pdag = Graph(opened, nodes=graph.nodes, kind="pdag").to_pdag()
    pdag.apply_meek_rules()
    rest: list[Edge] = [edge for edge in graph.edges if edge[1] in ("<->", "<?>")]
    return Graph([*Graph.from_pdag(graph.nodes, pdag).edges, *rest], nodes=graph.nodes, kind="pdag")


def _opened(before: Graph, after: Graph) -> list[Pair]:
    lost = set(before.edges) - set(after.edges) if after is not before else ()
    pairs = (pair_of(before.nodes, before.index[a], before.index[b]) for a, _, b in sorted(lost))
    return [pair for pair in pairs if after.edges_between(*pair)[0][1] in ("--", "o-o")]
