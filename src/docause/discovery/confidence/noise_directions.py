"""Arrows from the noise, for the edges that the class or the calibration leaves open.

`stats/directions.py` weighs each pair. Here its lead becomes a chance, and the arrows are made to
agree with each other and with the graph. docs/directions.md has the method and the figures.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from docause.base.blas import one_blas_thread
from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.posterior import add_arrow
from docause.discovery.confidence.support import Arrow, EdgeSupport, Support
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members
from docause.graphs.pdag import Pdag
from docause.stats.directions import NoiseVerdict, Regressor, noise_verdict
from docause.stats.shapes import is_gaussian
from docause.stats.subsampling import commonest_regime, sampled
from docause.tables.table import Continuous, Table

_LOG_ODDS = 0.8
"""For each standard error of a direction's lead. It and the two ceilings were set on half of the
Tübingen pairs and on simulations."""

_LEAST_CHANCE = 2 / 3
"""Below this the noise is taken to say nothing."""

_SUREST = {True: 0.99, False: 0.85}
"""By whether the noise passes for independent. If not, more rows only magnify a model's flaws."""

_SHARED_CAUSES = 2.0
"""The lead that counts for nothing where the two may have other causes in the graph: a regression
that misses some of those, or that was picked from several, makes as much from nothing."""

_LEVEL = 0.01
"""For all of a table's open edges together: the chance of looking at one of a Gaussian copula."""

_MOST_TIED = 0.2
"""The share of the rows that one value may hold. Past it, such as the zeros of rainfall, a column
has no density, and comes out as the cause of anything."""

_FEWEST_ROWS = 100
_ROWS = (500, 2_000)
_MOST_CELLS = 20_000
"""Rows times open edges."""

_MOST_GIVEN = 6


@one_blas_thread()
def with_noise_directions(found: Discovery) -> Discovery:
    """A calibrated result with the arrows that the noise shows, and those that follow from them."""
    support, graph = found.support, found.graph
    if support is None or found.table is None or graph.kind not in ("cpdag", "pdag"):
        return found
    odds = dict(_log_odds(found, found.table, support))
    if not odds:
        return found
    noise, drawn, sources = _consistent(graph.to_pdag(), odds, support)
    edges, confidences, said = dict(support.edges), {}, {}
    for (a, b), source in sources.items():
        pair, names = pair_of(graph.nodes, a, b), (graph.nodes[a], graph.nodes[b])
        chance = _direction(support, (a, b), noise[source], follows=source != (a, b))
        edges[pair] = EdgeSupport(edges[pair].presence, chance if a < b else 1 - chance, "noise")
        if pair in found.confidences:
            confidences[pair] = edges[pair].presence * chance
        cause, effect = (graph.nodes[node] for node in source)
        shown = f"But the noise fits better if {cause} causes {effect}"
        said[pair] = f"{shown}, so {' -> '.join(names)} has a chance of {chance:.2f}."
    rest = [edge for edge in graph.edges if edge[1] not in ("->", "--")]
    arrows = [edge for edge in Graph.from_pdag(graph.nodes, drawn).edges if edge[1] in ("->", "--")]
    return replace(
        amended(found, said=said, confidences=confidences),
        graph=Graph([*arrows, *rest], nodes=graph.nodes, kind=graph.kind),
        support=replace(support, edges=edges, noise=noise),
    )


def _log_odds(found: Discovery, table: Table, support: Support) -> Iterator[tuple[Arrow, float]]:
    """For each open edge between numbers on which the noise has a say, the arrow that leads."""
    graph = found.graph
    computed = {name for one in found.determined for name in (one.variable, *one.rivals)}
    numbers = {c.name for c in table.columns if isinstance(c, Continuous)} - computed
    pairs = [(a, b) for a, mark, b in graph.edges if mark == "--" and {a, b} <= numbers]
    if not pairs:
        return
    factors = [Continuous(one.name, one.scores) for one in found.factors]
    rows = Table((*table.select(graph.nodes).columns, *factors), table.regimes, table.regime_codes)
    rows = commonest_regime(rows)
    ends = sorted({name for pair in pairs for name in pair})
    if len(rows) * len(pairs) > _ROWS[1] and is_gaussian(sampled(rows.select(ends), _ROWS[1])):
        return  # a short cut, which few rows neither need nor can be trusted with
    best, most = support.best.to_pdag(), int(np.clip(_MOST_CELLS // len(pairs), *_ROWS))
    scales = _logit(_SUREST[False]) * support.trust > _logit(_LEAST_CHANCE)
    common = [factor.name for factor in factors]
    for first, second in map(sorted, pairs):
        a, b = graph.index[first], graph.index[second]
        givens = [[*sorted(graph.names(own)), *common] for own in _conditioning_sets(best, a, b)]
        verdict = _verdict(rows, first, second, givens, most, _LEVEL / 2 / len(pairs), scales)
        lead = abs(verdict.lead) - _SHARED_CAUSES * (len(givens) > 1)
        odds = min(_LOG_ODDS * lead, _logit(_SUREST[verdict.independent]))
        # Where all variables are related, any two share causes that no regression here holds.
        if (odds := odds * support.trust) > _logit(_LEAST_CHANCE):
            yield (a, b) if verdict.lead > 0 else (b, a), odds


def _conditioning_sets(best: Pdag, a: int, b: int) -> list[NodeSet]:
    """Nothing; the parents of either; and those with the variables that may be parents of both."""
    parents = (best.parents[a] | best.parents[b]) & ~(1 << a | 1 << b)
    shared = best.adjacent[a] & best.adjacent[b] & ~(best.children[a] & best.children[b])
    return sorted({0, parents, parents | shared})


def _verdict(
    table: Table, a: str, b: str, givens: list[list[str]], most: int, level: float, scales: bool
) -> NoiseVerdict:
    """On the complete rows, if those are enough and neither end has a point mass."""
    givens = [given for at, given in enumerate(givens) if not at or len(given) <= _MOST_GIVEN]
    rows = table.select([a, b, *givens[-1]])
    rows = sampled(rows.take(~np.any([column.missing for column in rows.columns], axis=0)), most)
    ends = [column.values for column in rows.columns[:2] if isinstance(column, Continuous)]
    ties = (np.unique(values, return_counts=True)[1].max() for values in ends)
    if len(rows) < _FEWEST_ROWS or max(ties) > _MOST_TIED * len(rows):
        return NoiseVerdict(0.0, False)
    regressor = cache(lambda name: Regressor(rows[name]))
    sets = [list(map(regressor, given)) for given in givens]
    return noise_verdict(regressor(a), regressor(b), sets, level, scales=scales)


def _consistent(
    start: Pdag, odds: dict[Arrow, float], support: Support
) -> tuple[dict[Arrow, float], Pdag, dict[Arrow, Arrow]]:
    """The arrows' chances, the graph with them, and for each new arrow the one that it comes from.

    They are added from the surest down. One that a surer one rules out is evidence against that.
    """
    names = support.best.nodes
    while True:
        graph, sources = start.copy(), dict[Arrow, Arrow]()
        ranked = sorted(odds, key=lambda own: (-round(odds[own], 9), names[own[0]], names[own[1]]))
        for arrow in ranked:
            before = graph.parents[:]
            if not add_arrow(graph, arrow, support.known):
                against, rival = odds.pop(arrow), sources.get(arrow[::-1])
                if rival is not None:
                    odds[rival] -= against
                    if odds[rival] <= _logit(_LEAST_CHANCE):
                        del odds[rival]
                break
            for head, (old, new) in enumerate(zip(before, graph.parents, strict=True)):
                if new != old:
                    sources |= {(tail, head): arrow for tail in members(new & ~old)}
        else:
            return {own: 1 / (1 + math.exp(-odds[own])) for own in ranked}, graph, sources


def _direction(support: Support, arrow: Arrow, chance: float, follows: bool) -> float:
    """The share of the support's draws with this arrow, if it comes from one with this chance."""
    (a, b), best = arrow, support.best
    forward = support.edges[pair_of(best.nodes, a, b)].forward
    left_open = best.edges_between(best.nodes[a], best.nodes[b])[0][1] == "--"
    share = (support.trust if follows else 1.0) if left_open else 1 - support.trust
    return (forward if a < b else 1 - forward) + share * (chance - 0.5)


def _logit(chance: float) -> float:
    return math.log(chance / (1 - chance))
