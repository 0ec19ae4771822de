"""A site's share of an answer: its districts' factors, with every private variable summed out."""

import hashlib
import math
from collections.abc import Hashable, Iterable

import numpy as np

from docause.estimation.evaluation import DRAW, BoundedCells, Evaluator, Tables
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, components, members, reach
from docause.graphs.separation import representative
from docause.identification.expressions import (
    Expression,
    Probability,
    factors_of,
    leaves,
    product,
    summed,
)
from docause.identification.id_algorithm import Hedge, district_factor
from docause.sites.errors import RefusalError
from docause.sites.inside.local_data import LocalData
from docause.sites.inside.parts import edges_among, marked
from docause.sites.protocol.messages import Distribution, Factors, Multiply
from docause.sites.protocol.wire import packed

MOST_DRAWS, FEWEST_DRAWS = 1000, 200
_EFFORT, _MOST_WORK = 4e6, 2e6
"""The cells that the draws visit at once, and the most that a single draw may."""


def multiply(data: LocalData, request: Multiply) -> Factors:
    """The product of the site's factors, in as many separate tables as it falls into."""
    graph = data.graph
    parts = sorted(factors_of(_formula(data, request)), key=lambda part: part.random)
    layouts = [[*members(part.free & ~part.random), *members(part.random)] for part in parts]
    cleared = [data.cleared([graph.nodes[node] for node in nodes]) for nodes in layouts]

    found = []
    for part, nodes, axes in zip(parts, layouts, cleared, strict=True):
        sent = [axis.name for axis in axes]
        cells = {
            leaf: cells_of(
                leaf, data.pooled_counts(graph.names(leaf.given), graph.names(leaf.random), sent)
            )
            for leaf in dict.fromkeys(leaves(part))
        }
        point = Evaluator(cells.__getitem__, len(graph.nodes))
        shares = point.value(part, {}, "filled").aligned(nodes)
        seed = [_digest(cells.values()), request.seed]
        draws = _draws(part, nodes, cells.__getitem__, point.work, seed)
        least = point.value(part, {}, "low").aligned(nodes)
        shares = _normalised(shares, part.random.bit_count())
        distribution = Distribution(
            axes=axes,
            outcomes=part.random.bit_count(),
            shares=shares.ravel().tolist(),
            least=np.minimum(least, shares).ravel().tolist(),
            draws=packed(draws, "<f4"),
        )
        found.append(distribution)
    return Factors(factors=found)


def cells_of(leaf: Probability, counts: np.ndarray) -> BoundedCells:
    """A probability's numbers, from counts with the axes of what is given first."""
    outcomes = leaf.random.bit_count()
    support = counts.sum(axis=tuple(range(-outcomes, 0)), keepdims=True).astype(float)
    nodes = (*members(leaf.given), *members(leaf.random))
    rows = support.reshape(support.shape[:-outcomes])
    return BoundedCells(nodes, outcomes, counts / np.maximum(support, 1), rows)


def _formula(data: LocalData, request: Multiply) -> Expression:
    data.checked(name for own in request.above.items() for name in (own[0], *own[1]))
    districts, needed = marked(data, request.scope)
    foreign = data.named & ~data.nodes(request.owned)
    owned = sum(district for district in districts if not district & foreign)
    model = _with_outside_paths(data, sum(districts), owned, request.above)
    if data.doubtful is not None:
        model = _with_missed_edges(model, owned & needed, request)
    arrows, factors = representative(model), []
    for district in components(needed & owned, arrows.spouses):
        if isinstance(factor := district_factor(arrows, model.order, district), Hedge):
            raise RefusalError("the factor that it is asked for is not identifiable")
        factors.append(factor)
    joint = product(factors)
    formula = summed(joint.random & ~data.nodes(request.keep), joint)
    if formula.free & ~data.named:
        raise RefusalError("the factors that it is asked for would have a private axis")
    return formula


def _with_outside_paths(
    data: LocalData, ancestors: NodeSet, owned: NodeSet, above: dict[str, list[str]]
) -> Graph:
    """The part among the ancestors, with an arrow for each causal path through other sites.

    Without them the site could pick an order that no order of the whole graph agrees with. Such a
    path ends in a district that the site doesn't own, so no factor gains a parent.
    """
    graph = data.graph
    edges = edges_among(graph, graph.names(ancestors))
    for name in graph.names(data.nodes(above) & ancestors & ~owned):
        edges += [(cause, "->", name) for cause in above[name]]
    return Graph(edges, nodes=graph.nodes)


def _with_missed_edges(model: Graph, owned: NodeSet, request: Multiply) -> Graph:
    """A learned part with an edge from each cause, and from each ancestor that it doesn't show.

    An effect too weak to have been learned is still an effect.
    """
    parents, edges = model.links.parents, list(model.edges)
    for name in (name for name in model.names(owned) if name in request.above):
        shown = model.names(reach(1 << model.index[name], parents))
        missed = [other for other in request.above[name] if other not in shown]
        further = {other for one in missed for other in request.above.get(one, ())}
        causes = [cause for cause in request.scope.causes if cause in request.above[name]]
        edges += [(one, "->", name) for one in [*missed, *causes] if one not in further - {*causes}]
    return Graph(edges, nodes=model.nodes)


def _normalised(shares: np.ndarray, outcomes: int) -> np.ndarray:
    """Shares that add up to 1. A ratio of two empty cells leaves a line short of that."""
    axes = tuple(range(-outcomes, 0))
    missing = np.maximum(1 - shares.sum(axis=axes, keepdims=True), 0)
    return np.asarray(shares + missing / math.prod(shares.shape[-outcomes:]))


def _digest(tables: Iterable[BoundedCells]) -> int:
    """A seed that differs between sites, and says no more of the rows than these tables do."""
    return int.from_bytes(hashlib.sha256(b"".join(own.shares.tobytes() for own in tables)).digest())


def _draws(
    part: Expression, nodes: list[int], tables: Tables, work: float, seed: list[int]
) -> np.ndarray:
    if work > _MOST_WORK:
        raise RefusalError("its share of the answer is past its limit of work", status=413)
    axes: list[Hashable] = [*nodes, DRAW]
    count, size = int(np.clip(_EFFORT / max(work, 1), 1, MOST_DRAWS)), 1 << 16
    batches = [
        Evaluator(tables, size, (count, [*seed, number])).value(part, {}, "filled").aligned(axes)
        for number in range(math.ceil(FEWEST_DRAWS / count))
    ]
    return np.concatenate(batches, axis=-1)
