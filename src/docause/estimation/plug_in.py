"""The plug-in estimate of a formula on categorical variables, and Manski's bounds.

Its interval comes from Dirichlet draws of each table, as in the Bayesian bootstrap (Rubin 1981).
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import LimitError
from docause.estimation.evaluation import DRAW, Evaluator, Tables, own_nodes
from docause.estimation.question import EffectEstimate, QueryPart, Question, combined
from docause.graphs.nodesets import members, node_set, reach
from docause.graphs.separation import Adjacency
from docause.identification.estimand import Estimand
from docause.identification.expressions import AtLeast, Conditional, Expression, Probability, leaves
from docause.identification.id_algorithm import Hedge, Source, identify_effect, views
from docause.identification.ida import Member
from docause.models.factors import Factor, contract
from docause.models.unseen import NEGLIGIBLE
from docause.stats.intervals import lower_limit, upper_limit

MOST_DRAWS, FEWEST_DRAWS = 1000, 20
_CELLS_IN_A_BATCH = 5 * 10**6
_EFFORT = 6e6
"""The cells that the draws for one answer visit."""


def evaluated(
    question: Question,
    formulas: Sequence[Expression],
    tables: Tables,
    seed: int,
    share: float = 1.0,
    best: EffectEstimate | None = None,
) -> EffectEstimate:
    """The estimate from one formula for each term. Its draws get this `share` of the effort.

    If it would narrow no open row of the `best` so far, none are made and it knows nothing.
    """
    size = len(question.graph.nodes)
    point = Evaluator(tables, size)
    low, high = (side[:, 0] for side in _sides(question, formulas, point))
    has_gaps = bool((high > low).any())
    if not np.isfinite([low, high]).all():
        slack = point.slack(formulas[-1], question.parts[-1].fixed)
        if question.size == 1 and not slack.values.any():
            raise question.zero_denominator()
        return question.unknown()
    if best is not None and not (high - low < best.high - best.low - NEGLIGIBLE).any():
        return question.unknown()
    floor = ceiling = errors = np.full(question.size, np.nan)
    if any(tables(leaf).support is not None for leaf in _own_leaves(formulas, size)):
        total = int(np.clip(share * _EFFORT / point.work, FEWEST_DRAWS, MOST_DRAWS))
        batch = int(np.clip(_CELLS_IN_A_BATCH / max(point.cells, 1), 1, total))
        batches = [
            _sides(question, formulas, Evaluator(tables, size, (batch, [seed, number])))
            for number in range(round(total / batch))
        ]
        lows, highs = np.concatenate(batches, axis=-1)
        if not np.isfinite([lows, highs]).all():
            return question.unknown()
        floor = lower_limit(low, lows, question.confidence)
        ceiling, errors = upper_limit(high, highs, question.confidence), lows.std(axis=-1)
    value = _filled(question, formulas, point) if has_gaps else low
    estimate = EffectEstimate.judged(value, low, high, floor, ceiling).clipped(*question.limits())
    estimate = estimate.traced(standard_errors=errors)
    if not estimate.settled:
        return _with_unseen_named(estimate, question, formulas, tables)
    return estimate


def effect_formula(
    arrows: Adjacency, order: Sequence[int], estimand: Estimand, sources: Sequence[Source]
) -> Expression | None:
    """The effect in terms of the model's own mechanisms, if the sources give it."""
    found = (
        identify_effect(model, order, estimand, own)
        for model, own in views(arrows, estimand, sources)
    )
    return next((effect for effect in found if not isinstance(effect, Hedge)), None)


def natural_bound(
    arrows: Adjacency, order: Sequence[int], estimand: Estimand, sources: Sequence[Source]
) -> Expression | None:
    """Manski's (1990) bound: those who took the treatment by themselves are part of the answer.

    Each cause stays set if that can be identified.
    """
    if estimand.natural or not estimand.causes:
        return None
    after = estimand.given & reach(estimand.causes, arrows.children)
    best, setting = None, 0
    for cause in [0, *(1 << node for node in members(estimand.causes))]:
        watched = estimand.causes & ~setting & ~cause
        joint = Estimand(
            estimand.outcomes | after | watched, setting | cause, estimand.given & ~after
        )
        if watched and (formula := effect_formula(arrows, order, joint, sources)) is not None:
            best, setting = formula, setting | cause
    if best is None:
        return None
    bound = AtLeast(estimand.outcomes | after, best.free, best)
    return Conditional(estimand.outcomes, bound.free, bound) if after else bound


def possible_rows(
    question: Question,
    estimate: EffectEstimate,
    member: Member,
    sources: Sequence[Source],
    tables: Tables,
) -> EffectEstimate:
    """Open the rows whose conditions have no chance, which a formula may have cancelled."""
    point, possible = Evaluator(tables, len(question.graph.nodes)), np.ones(question.size, bool)
    for part in question.parts:
        estimand = Estimand(part.estimand.given & node_set(question.states), part.estimand.causes)
        if estimand.outcomes and (
            formula := effect_formula(member.arrows, member.order, estimand, sources)
        ):
            with suppress(LimitError):
                possible &= _by_row(question, point.value(formula, part.fixed, "high"))[:, 0] > 0
    if possible.all() or any(part.unbounded for part in question.parts):
        return estimate
    note = "the conditions have probability zero in the rows, so nothing is known of such cases"
    return estimate.where(possible, question.unknown()).remarked(notes=[note])


def _sides(question: Question, formulas: Sequence[Expression], evaluator: Evaluator) -> Floats:
    """The lower and the upper bounds, by row and by draw."""
    sides = []
    for part, formula in zip(question.parts, formulas, strict=True):
        low = _total(question, part, evaluator.value(formula, part.fixed, "low"))
        slack = evaluator.slack(formula, part.fixed, part.estimand.outcomes if part.mean else 0)
        missing = _by_row(question, slack)
        least, most = part.limits()
        sides.append(np.array([low + least * missing, low + most * missing]))
    if _same_terms(question, formulas):
        return np.full_like(sides[0], question.query.ratio)
    return combined(question.query, sides)


def _same_terms(question: Question, formulas: Sequence[Expression]) -> bool:
    """Whether a contrast is of one quantity with itself, as where the cause has no effect."""
    if question.query.added or len(formulas) != 2 or formulas[0] != formulas[1]:
        return False
    one, other = question.parts
    same = all(one.fixed.get(node) == other.fixed.get(node) for node in members(formulas[0].free))
    return same and (one.mean, one.threshold) == (other.mean, other.threshold)


def _filled(question: Question, formulas: Sequence[Expression], point: Evaluator) -> Floats:
    if any(isinstance(getattr(f, "body", f), AtLeast) or isinstance(f, AtLeast) for f in formulas):
        return np.full(question.size, np.nan)
    values = [
        _total(question, part, point.value(formula, part.fixed, "filled"))[:, 0]
        for part, formula in zip(question.parts, formulas, strict=True)
    ]
    return np.asarray(combined(question.query, [np.array([value, value]) for value in values])[0])


def _total(question: Question, part: QueryPart, chances: Factor) -> Floats:
    if part.scores is not None:
        rest = [axis for axis in chances.variables if axis != part.outcome]
        chances = contract([chances, Factor((part.outcome,), part.scores)], rest)
    return _by_row(question, chances)


def _by_row(question: Question, factor: Factor) -> Floats:
    values = factor.aligned((*question.ranging, DRAW))
    return np.broadcast_to(values, (*question.shape, values.shape[-1])).reshape(question.size, -1)


def _own_leaves(formulas: Sequence[Expression], size: int) -> list[Probability]:
    return [own_nodes(leaf, size) for formula in formulas for leaf in leaves(formula)]


def _with_unseen_named(
    estimate: EffectEstimate, question: Question, formulas: Sequence[Expression], tables: Tables
) -> EffectEstimate:
    """Name a combination that the question may meet and no row shows, with a cause if possible."""
    found = []
    for part, formula in zip(question.parts, formulas, strict=True):
        for leaf in _own_leaves([formula], len(question.graph.nodes)):
            cells = tables(leaf)
            if cells.support is None:
                continue
            given = cells.nodes[: cells.support.ndim]
            fixed = {node: part.fixed[node] for node in given if node in part.fixed}
            support = Factor(given, cells.support).at(dict(fixed.items()))
            if len(empty := np.argwhere(support.values == 0)):
                ranging = [node for node in given if node not in fixed]
                at = question.described(fixed | dict(zip(ranging, empty[0], strict=True)))
                found.append((not leaf.given & part.estimand.causes, leaf.random, at))
    if not found:
        return estimate
    apart, outcomes, at = min(found, key=lambda one: one[:2])
    names = ", ".join(question.graph.names(outcomes))
    where = " where " * bool(at) + ", ".join(f"{name}={state}" for name, state in at.items())
    note = f"the answer leans on cases that no row shows, such as {names}{where}"
    return estimate.remarked(notes=[note]).because("few rows" if apart else "overlap")
