"""What each edge of an `ErrorModel` would gain by pointing the other way.

Only the families of its two ends change. All that the other families and the columns say of their
levels is one Gaussian factor, so the two can be refitted by EM on a few levels, for all edges at
once.
"""

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.discovery.knowledge.order import joined
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.measurement_error.model import ErrorModel
from docause.graphs.nodesets import members, reach

_EM_STEPS = 25


def turned(dag: list[int], parent: int, child: int, limits: Constraints) -> list[int]:
    """With this edge reversed, if it is there and the limits allow that."""
    if not (dag[child] & ~limits.required[child]) >> parent & limits.allowed[parent] >> child & 1:
        return dag
    other = list(dag)
    other[child] ^= 1 << parent
    if reach(1 << child, joined(other, limits.order) if limits.order else other) >> parent & 1:
        return dag
    other[parent] |= 1 << child
    return other


def reversal_gains(model: ErrorModel) -> Floats:
    """In nats, for each of the model's arrows. Minus infinity for one from a context, or whose
    reverse would close a cycle."""
    dag, gains = model.parents, np.full(model.arrows.shape[1], -np.inf)
    groups: dict[int, list[tuple[int, list[int]]]] = {}
    for edge, (child, parent) in enumerate(model.arrows.T.tolist()):
        around = reach(dag[child] & ~(1 << parent), dag)
        if parent < model.rows.noisy and not around >> parent & 1:
            nodes = [child, parent, *members((dag[child] | dag[parent]) & ~(1 << parent))]
            groups.setdefault(len(nodes), []).append((edge, nodes))
    for group in groups.values():
        edges, places = zip(*group, strict=True)
        gains[list(edges)] = _gains(model, np.array(places))
    return gains.round(6)


def _gains(model: ErrorModel, nodes: Integers) -> Floats:
    """`nodes` has a row for each edge: its child, its parent, and the other parents of both."""
    rows, within = model.rows, (nodes[:, :, None], nodes[:, None])
    of_means, doubt = model.posterior
    unmixing = np.eye(len(doubt))
    unmixing[*model.arrows] = -model.values[2 * rows.noisy :]
    families, noise = (
        unmixing[nodes[:, :2, None], nodes[:, None]],
        np.exp(model.values[nodes[:, :2]]),
    )
    precision = np.linalg.inv(doubt[within] + 1e-6 * np.eye(nodes.shape[1]))
    rest, evidence = (
        precision - _precision(families, noise),
        precision @ of_means[within] @ precision,
    )
    free = families != 0
    free[:, [0, 1], [0, 1]] = False
    other = free.copy()
    other[:, 0, 1], other[:, 1, 0] = False, True
    free, rest, evidence = np.r_[free, other], np.r_[rest, rest], np.r_[evidence, evidence]
    left, identity = np.linalg.inv(np.r_[precision, precision]), np.eye(nodes.shape[1])
    for _ in range(_EM_STEPS):
        moments = left + left @ evidence @ left
        gram = np.where(free[..., None] & free[..., None, :], moments[:, None], identity)
        slopes = np.linalg.solve(gram, (moments[:, :2] * free)[..., None])[..., 0]
        families = identity[:2] - slopes
        noise = (families * moments[:, :2]).sum(axis=2).clip(1e-3)
        left = np.linalg.inv(rest + _precision(families, noise))
    fit = (
        np.linalg.slogdet(left)[1] + (left * evidence).sum(axis=(1, 2)) - np.log(noise).sum(axis=1)
    )
    return np.asarray(rows.count / 2 * (fit[len(nodes) :] - fit[: len(nodes)]))


def _precision(families: Floats, noise: Floats) -> Floats:
    return np.asarray(families.swapaxes(1, 2) @ (families / noise[..., None]))
