"""DAGs that fit about as well as an `ErrorModel`'s own, from which its confidences come."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.knowledge.order import honours
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import TYPICAL, ErrorModel
from docause.discovery.measurement_error.reversals import reversal_gains, turned
from docause.graphs.nodesets import Relation, members, reverse


def plausible_dags(models: Sequence[ErrorModel], limits: Constraints, draws: int) -> list[Relation]:
    """As many near each model. Those are local optima, and their scores say little of which is
    nearer to the truth."""
    generator, each = np.random.default_rng(0), math.ceil(draws / len(models))
    return [dag for model in models for dag in _near(model, limits, each, generator)]


def _near(
    model: ErrorModel, limits: Constraints, draws: int, generator: np.random.Generator
) -> Iterator[Relation]:
    """Each edge is left out or turned as often as the likelihood calls for. An edge that the
    search kept pays its way, even where Wald's test says less."""
    from scipy.special import expit  # slow to import, and most tables never get here

    missing = expit((model.rows.cost - model.gains()).clip(max=0))
    against = expit(reversal_gains(model))
    rivals = list(_rival_hubs(model))
    for _ in range(draws):
        dag, touched = model.parents, 0
        for child, parent in model.arrows.T[generator.random(len(missing)) < missing].tolist():
            dag[child] &= ~(1 << parent) | limits.required[child]
        turns = model.arrows.T[generator.random(len(against)) < against]
        for child, parent in generator.permutation(turns).tolist():
            if not touched & (ends := 1 << child | 1 << parent):  # two could make a collider
                dag, touched = turned(dag, parent, child, limits), touched | ends
        for candidates, chances in rivals:
            dag = _exchanged(
                dag, candidates[0], int(generator.choice(candidates, p=chances)), limits
            )
        yield dag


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
