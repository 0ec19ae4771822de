"""Bounds that need no mechanism: those of Tian and Pearl (2000), for any facts and any causes.

Units that had the treatment by themselves keep their outcome. The effect on everyone, less their
part of it, caps how many of the others can have each outcome.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.estimation.asked import Asked
from docause.estimation.counterfactuals.couplings import least_mean
from docause.estimation.counterfactuals.mentions import (
    NamedStates,
    impossible,
    limits_of,
    met,
    response,
)
from docause.estimation.counterfactuals.structural import observed_rows
from docause.estimation.numeric_states import state_numbers
from docause.estimation.question import EffectEstimate, combined
from docause.graphs.nodesets import reach
from docause.identification.ida import envelope
from docause.identification.query import Query, Term
from docause.models.mechanisms import Values, values_of
from docause.stats.intervals import lower_limit, upper_limit

_DRAWS = 1000


def tian_pearl(asked: Asked, query: Query, states: NamedStates) -> EffectEstimate:
    """For a query in which every variable has a value.

    The interval takes the effect on everyone at the ends of its own, so it errs on the wide side.
    """
    assumed: list[str] = []
    ends = np.array([_term(asked, term, states, assumed) for term in query.terms])
    (low, high), limits = combined(query, [*ends[:, :2]]), combined(query, [*ends[:, 2:]])
    value = np.where(np.isclose(low, high) & np.isfinite(low), low, np.nan)
    low, high = np.where(np.isnan(value), [low, high], value)
    interval = np.where(np.isnan(ends).any(), np.nan, limits)
    return EffectEstimate(value, low, high, interval[0], interval[1], tuple(assumed))


def _term(asked: Asked, term: Term, states: NamedStates, assumed: list[str]) -> Floats:
    """The bounds and the interval, as a column."""
    least, most = limits_of(term, states)
    anything = np.array([[least], [most], [least], [most]])
    exact = [m for m in term.given + term.among if m.sign == "=" and m.variable not in states]
    late = not asked.downstream.isdisjoint(one.variable for one in term.given)
    outcomes = asked.graph.node_set([one.variable for one in term.outcomes])
    above = asked.graph.names(reach(outcomes, envelope(asked.graph).parents))
    term = replace(term, do=tuple(cause for cause in term.do if cause.variable in above))
    if exact or late or term.shifts or np.isinf(least):
        return anything
    values, masses, rows = _actual_world(asked, term, states)
    scores = np.array([0.0, 1.0])
    if term.kind == "E":
        scores = state_numbers(name := term.outcomes[0].variable, states[name], "E")
    own = values[name] if term.kind == "E" else response(term, values, states).astype(np.intp)
    kept, facts = met(term.do, values, states), met(term.among, values, states)
    cells = (2 * kept + facts) * len(scores) + own
    masses = masses * met(term.given, values, states)
    shares = np.bincount(cells, masses, 4 * len(scores)).astype(np.float64)
    if not shares.reshape(2, 2, -1)[:, 1].any():
        raise impossible(term.given + term.among)
    caps = _caps(asked, term, assumed) if term.do else np.ones((2, len(scores)))
    low, high = _bounds(shares, caps[0], scores)
    if not rows:
        return np.array([[low], [high], [np.nan], [np.nan]])
    counts = shares * rows + 1 / len(shares)
    draws = np.random.default_rng(asked.seed).dirichlet(counts, _DRAWS)
    (lows, highs), outer = _bounds(draws, caps[1], scores), _bounds(shares, caps[1], scores)
    confidence = asked.settings.confidence
    ends = lower_limit(outer[0], lows, confidence), upper_limit(outer[1], highs, confidence)
    return np.array([[low], [high], *([end] for end in ends)]).clip(least, most)


def _bounds(masses: Floats, caps: Floats, scores: Floats) -> Floats:
    """From the masses [..., (treated, facts met, outcome)] and the most of each P(y | do(x))."""
    shares = (
        masses.reshape(*masses.shape[:-1], 2, 2, -1) / masses.sum(axis=-1)[..., None, None, None]
    )
    treated, others = shares[..., 1, :, :], shares[..., 0, 1, :].sum(axis=-1)
    room = np.maximum(caps - treated.sum(axis=-2), 0)
    room = (room + 1e-300) / np.minimum(room.sum(axis=-1) + 1e-300, others + 1e-300)[..., None]
    known, total = treated[..., 1, :] @ scores, treated[..., 1, :].sum(axis=-1) + others
    ends = least_mean(scores, room), -least_mean(-scores, room)
    return np.array([(known + others * end) / total for end in ends])


def _caps(asked: Asked, term: Term, assumed: list[str]) -> Floats:
    """[by the bounds or by the interval, outcome]: the most that its chance for everyone can be."""
    found = asked.again(Query((replace(term, kind="P", among=()),)))
    assumed += found.assumptions
    bounds = [row.bounds or (row.value, row.value) for row in found.rows]
    intervals = [row.interval or own for row, own in zip(found.rows, bounds, strict=True)]
    ends = np.array([bounds, intervals], np.float64)
    return ends[..., 1] if term.kind == "E" else np.array([1 - ends[:, 0, 0], ends[:, 0, 1]]).T


def _actual_world(asked: Asked, term: Term, states: NamedStates) -> tuple[Values, Floats, float]:
    """Cases with their shares, and the number of rows behind them, or 0 if they are exact."""
    names = list(dict.fromkeys(mention.variable for mention in term.mentions))
    if (table := asked.table) is not None:
        rows = observed_rows(table) & ~np.any([table[name].missing for name in names], axis=0)
        if not rows.any():
            raise InputError(
                f"{table.source}: no row outside an experiment shows {', '.join(names)}"
            )
        count = int(rows.sum())
        return values_of(table[name].take(rows) for name in names), np.full(count, 1 / count), count
    network = getattr(asked.model, "observed", asked.model)
    if numeric := [name for name in names if name not in states]:
        raise InputError(f"bounds on a counterfactual with {numeric[0]} need a table of rows")
    codes = np.array([*product(*(range(len(states[name])) for name in names))]).T
    shares = np.array([*network.filled().joint(names).values()])
    fitted = min(network.mechanisms[name].fitted_rows for name in names)
    return dict(zip(names, codes, strict=True)), shares, fitted
