"""The tight bounds that an instrument gives (Balke and Pearl 1997), by linear programming."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.evaluation import Tables
from docause.estimation.plug_in import MOST_DRAWS
from docause.estimation.question import EffectEstimate, Question
from docause.graphs.nodesets import first, members, node_set
from docause.graphs.separation import Adjacency
from docause.identification.adjustment import find_instruments
from docause.identification.expressions import probability
from docause.identification.id_algorithm import Source
from docause.models.factors import Factor
from docause.stats.intervals import lower_limit

MAX_UNKNOWNS = 60_000
"""The size of the linear program, over all rows of the answer and all strata."""

_SOLVED_DRAWS = 12
_MOST_SETTINGS = 32
_PENALTY = 4.0
"""What a unit of misfit costs, in ranges of the objective. It exceeds any dual price."""


def instrument_bounds(
    question: Question, arrows: Adjacency, tables: Tables, sources: Sequence[Source], seed: int
) -> Iterator[EffectEstimate]:
    """The bounds, if the model has an instrument and the linear program is small enough."""
    estimand, everything = question.estimands[0], (1 << len(question.graph.nodes)) - 1
    found = find_instruments(arrows, estimand, everything & ~node_set(question.states))
    plain = not (estimand.natural or estimand.given or question.query.ratio)
    if found is None or not plain or estimand != question.estimands[-1] or not sources:
        return
    chosen = 0
    for node in members(found.nodes):
        if not chosen or question.cells(chosen | 1 << node) <= _MOST_SETTINGS:
            chosen |= 1 << node
    groups = (found.covariates, chosen, estimand.causes, estimand.outcomes)
    strata, settings, arms, outcomes = shape = [question.cells(g) for g in groups]
    if 2 * question.size * strata * settings * arms * outcomes**arms > MAX_UNKNOWNS:
        return
    setting = next((s.setting for s in sources if s.setting and not s.setting & ~chosen), 0)
    joint = tables(
        probability(estimand.causes | estimand.outcomes, found.covariates | chosen, setting)
    )
    weights = tables(probability(found.covariates, 0, setting))
    if joint.support is None:
        return
    generator, axes = np.random.default_rng(seed), [n for group in groups for n in members(group)]
    shares, weight = (
        np.concatenate([cells.shares[..., None], cells.drawn(MOST_DRAWS, generator)], axis=-1)
        for cells in (joint, weights)
    )
    shares = Factor((*joint.nodes, -1), shares).aligned((*axes, -1)).reshape(*shape, -1)
    rows = Factor(joint.nodes[:-2], joint.support).aligned(axes[:-2]).reshape(strata, settings)
    objectives = _objectives(question, arms, outcomes)
    both = np.concatenate([objectives, -objectives])
    solved = [
        _least(both, shares[at][rows[at] > 0], rows[at][rows[at] > 0]) for at in range(strata)
    ]
    names = ", ".join(question.graph.names(chosen))
    if any(least is None for least in solved):
        note = f"the rows contradict the graph: {names} can't be an instrument"
        yield question.unknown().remarked(notes=[note])
        return
    least = np.einsum("srd,sd->rd", np.array(solved), weight.reshape(strata, -1))
    floor, count = lower_limit(least[:, 0], least[:, 1:], question.confidence), question.size
    low, high = least[:count, 0], np.maximum(-least[count:, 0], least[:count, 0])
    estimate = EffectEstimate(np.full(count, np.nan), low, high, floor[:count], -floor[count:])
    note = f"the bounds are Balke and Pearl's, with {names} as an instrument"
    yield estimate.clipped(*question.limits()).remarked(notes=[note])


def _responses(arms: int, outcomes: int) -> np.typing.NDArray[np.int64]:
    """Each type of unit, as the outcome that it would have in each arm."""
    return np.array(list(product(range(outcomes), repeat=arms)))


def _objectives(question: Question, arms: int, outcomes: int) -> Floats:
    """For each row of the answer, what each type of unit adds to it."""
    responses = _responses(arms, outcomes)
    objectives = np.zeros((question.size, len(responses)))
    for row, ranging in enumerate(question.combinations()):
        for sign, part in zip(question.query.signs, question.parts, strict=True):
            states = ranging | part.fixed
            outcome = responses[:, states[first(part.estimand.causes)]]
            gain = outcome == states[part.outcome] if part.scores is None else part.scores[outcome]
            objectives[row] += sign * gain
    return objectives


def _least(objectives: Floats, shares: Floats, rows: Floats) -> Floats | None:
    """The least of each objective at the estimate and at each draw, unless no model fits.

    `shares` has the axes setting, arm, outcome, draw. The least value is convex and piecewise
    linear in them, so the dual solutions of a few draws serve for all the others.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    if not len(rows):
        return np.repeat(objectives.min(axis=1, keepdims=True), shares.shape[-1], axis=1)
    matrix = _constraints(*shares.shape[:3])
    cells = shares.reshape(-1, shares.shape[-1])
    totals = np.zeros((matrix.shape[0], cells.shape[1]))
    totals[: len(cells)], totals[-1] = cells, 1
    costs = np.zeros((len(objectives), matrix.shape[1]))
    costs[:, : objectives.shape[1]] = objectives
    costs[:, -2 * len(cells) :] = _PENALTY * np.ptp(objectives, axis=1, keepdims=True) + 1e-6
    solved = int(np.clip(MAX_UNKNOWNS // 4 // costs.size, 1, 1 + _SOLVED_DRAWS))
    result = linprog(
        np.tile(costs.ravel(), solved),
        A_eq=sparse.block_diag([matrix] * (solved * len(costs)), format="csr"),
        b_eq=np.repeat(totals.T[:solved], len(costs), axis=0).ravel(),
    )
    solution = result.x.reshape(solved, *costs.shape)[0]
    if solution[:, -2 * len(cells) :].sum(axis=1).max() > 2 * np.sqrt(np.sum(1 / rows)):
        return None
    prices = result.eqlin.marginals.reshape(solved, len(costs), -1)
    least = np.asarray((prices @ totals).max(axis=0))
    least[:, 0] = (solution[:, : objectives.shape[1]] * objectives).sum(axis=1)
    return least


def _constraints(settings: int, arms: int, outcomes: int) -> Any:
    """The unknowns are each type's share, its share in each arm at each setting, and the misfits.

    The equations say that these give the shares seen, that every setting meets the same types, and
    that the types add up to 1.
    """
    from scipy import sparse

    responses = _responses(arms, outcomes)
    shown = sparse.block_diag([np.equal.outer(range(outcomes), arm) * 1.0 for arm in responses.T])
    types, each = sparse.eye(len(responses)), sparse.eye(settings)
    misfit = sparse.eye(settings * arms * outcomes)
    blocks = [
        [None, sparse.kron(each, shown), misfit, -misfit],
        [
            sparse.vstack([-types] * settings),
            sparse.kron(each, sparse.hstack([types] * arms)),
            None,
            None,
        ],
        [sparse.csr_matrix(np.ones((1, len(responses)))), None, None, None],
    ]
    return sparse.bmat(blocks, format="csr")
