"""DAGs that fit about as well as an `ErrorModel`'s own, from which its confidences come."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.knowledge.order import honours
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import TYPICAL, ErrorModel
from docause.discovery.measurement_error.search import among_levels
from docause.graphs.nodesets import Relation, members, reverse


def plausible_dags(model: ErrorModel, limits: Constraints, draws: int) -> Iterator[Relation]:
    """DAGs near the model's. The E step takes the levels as known, and so overrates every edge:
    each is left out of as many as Wald's test calls for."""
    doubts = 1 / (1 + np.exp((model.gains() - model.rows.cost).clip(max=50)))
    dags, generator = among_levels(model, limits, draws).plausible, np.random.default_rng(0)
    places = np.array([generator.permutation(len(dags)) for _ in doubts]).reshape(-1, len(dags))
    rivals = list(_rival_hubs(model))
    for own, place in zip(map(list, dags), places.T, strict=True):
        for child, parent in model.arrows.T[place + 0.5 < doubts * len(dags)].tolist():
            own[child] &= ~(1 << parent) | limits.required[child]
            own[parent] &= ~(1 << child) | limits.required[parent]
        for candidates, chances in rivals:
            own = _exchanged(
                own, candidates[0], int(generator.choice(candidates, p=chances)), limits
            )
        yield own


def _rival_hubs(model: ErrorModel) -> Iterator[tuple[list[int], Floats]]:
    """Each cause with its effects that have no other edge, and the chance that each is the cause.

    All of them measure the same level, and fit alike in its place unless an experiment names it.
    What that level leaves of the cause is all error; of the others, only some of it is.
    """
    dag, errors, prior = model.parents, model.errors, NormalDist(TYPICAL)
    children, shared = reverse(dag), model.levels
    for hub in range(model.rows.noisy):
        leaves = [n for n in members(children[hub]) if dag[n] == 1 << hub and not children[n]]
        if leaves and not dag[hub] >> model.rows.noisy:
            left = [errors[hub], *(1 - shared[hub, leaves] ** 2 / shared[hub, hub]).clip(1e-3)]
            odds = np.array([prior.pdf(x) / prior.cdf(x) for x in np.log(left)]) / left
            yield [hub, *leaves], odds / odds.sum()


def _exchanged(dag: list[int], a: int, b: int, limits: Constraints) -> list[int]:
    """With each of two nodes in the other's place, if the limits allow that."""
    if a == b:
        return dag
    both = 1 << a | 1 << b
    other, changed = list(dag), [n for n, own in enumerate(dag) if 0 != own & both != both]
    for node in changed:
        other[node] ^= both
    other[a], other[b] = other[b], other[a]
    fits = all(
        other[n] == other[n] & limits.allowed[n] | limits.required[n] for n in (a, b, *changed)
    )
    return other if fits and (not limits.order or honours(other, limits.order)) else dag
