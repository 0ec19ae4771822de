"""Pearl's front-door formula for a mean, where the cause or a mediator is continuous.

The outcome's regression is a sum of products: a function of the mediators, times a function of the
causes and covariates. Averaging the second over the causes leaves a number for each row, whose mean
under the intervention is found by adjustment. So units may differ in what the mediators do to them.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.back_door import adjustment_set
from docause.estimation.clusters import held_out
from docause.estimation.influence import Mean
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import NodeSet
from docause.identification.adjustment import find_front_door
from docause.stats.regression.bases import BasisTerm, Inputs, Mask, design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares

_ROWS_FOR_EACH_PRODUCT, _MOST_PRODUCTS = 15, 200
_OVERLAP_OF_STATES, _OVERLAP_OF_DOSES = 0.9, 0.5
"""The least overlap from which the regression may extend to all units."""


def estimator(term: TermRows) -> TermEstimator | None:
    """The estimator, if measured mediators carry the whole effect and adjustment can't give it."""
    estimand = term.estimand
    if (
        not estimand.causes
        or estimand.given
        or estimand.natural
        or estimand.outcomes.bit_count() > 1
    ):
        return None
    if term.sample.settings.estimator is None and adjustment_set(term, estimand) is not None:
        return None
    door = find_front_door(term.arrows, estimand, term.unusable)
    return door and partial(_mean, term, *door)


def _mean(term: TermRows, door: NodeSet, covariates: NodeSet, at: Ranging) -> Mean:
    """The mean, with the errors of all three regressions in its influence."""
    estimand, names = term.estimand, term.listed(door)
    term.notes.append(f"by the front door, {names}")
    inputs_named = term.listed(door | estimand.causes | covariates)
    term.assumptions.append(f"the regression of the outcome on {inputs_named} is right")
    rows, masses = term.weighed_rows(estimand.outcomes | door, covariates, at)
    if rows.sum() < 10:
        return term.too_few("too few rows for the front door")
    known = term.inputs(covariates, rows)

    def predictors(columns: Floats) -> tuple[Floats, Floats]:
        terms = known.linear()
        for column in columns.T[1:]:
            terms = select_terms(known.values, terms, known.splines(), column, masses)
        return (matrix := design(known.values, terms)), matrix

    inputs = term.inputs(door, rows), term.inputs(estimand.causes | covariates, rows)
    return two_sided_mean(term, inputs, predictors, covariates, rows, masses, at).spread_over(rows)


def two_sided_mean(
    term: TermRows,
    inputs: tuple[Inputs, Inputs],
    predictors: Callable[[Floats], tuple[Floats, Floats]],
    covariates: NodeSet,
    rows: Mask,
    masses: Floats,
    at: Ranging,
    *,
    needs_overlap: bool = True,
) -> Mean:
    """The mean with the mediators as the term leaves them, and the other inputs drawn apart.

    The `inputs` are those of the two sides. For the second side's columns, `predictors` gives the
    design to regress them on, and the design at which to predict them.
    """
    outcome = term.outcome(at)[rows]
    own, rest, pairs = _factors(*inputs, outcome, masses, curved=not term.part.unbounded)
    line = WeightedLeastSquares(own[:, pairs[0]] * rest[:, pairs[1]], outcome, masses)
    settings, asked = predictors(rest)
    averaging = [WeightedLeastSquares(settings, column, masses) for column in rest.T]
    averaged = asked @ np.transpose([one.coefficients for one in averaging])
    matrix = own[:, pairs[0]] * averaged[:, pairs[1]]
    mean, weights = term.adjusted_mean(matrix @ line.coefficients, covariates, rows, at, masses)
    leaning = line.row_weights(weights @ matrix)
    doses = term.estimand.causes & term.sample.continuous
    least, left = (
        _OVERLAP_OF_DOSES if doses else _OVERLAP_OF_STATES,
        [a.residuals for a in averaging],
    )
    overlaps = (
        _overlap(one, rest, averaged, np.transpose(left), weights) for one in inputs[0].values.T
    )
    overlap = min(overlaps, default=0) if needs_overlap else 1.0
    if overlap < least or not np.allclose(leaning @ line.matrix, weights @ matrix, 1e-4, 1e-4):
        return Mean.unknown(term.limits, len(outcome), 1 - overlap if overlap < least else 1.0)
    clusters = term.sample.clusters_in(rows)
    more = leaning * held_out(line, masses, clusters)
    for place, one in enumerate(averaging):
        slopes = own[:, pairs[0]] @ (line.coefficients * (pairs[1] == place))
        more += one.row_weights((weights * slopes) @ asked) * held_out(one, masses, clusters)
    return mean._replace(influence=mean.influence + more)


def _overlap(
    mediator: Floats, rest: Floats, averaged: Floats, left: Floats, weights: Floats
) -> float:
    """The share of units whose other inputs allow what the intervention makes of the mediator."""
    line = WeightedLeastSquares(rest, mediator)
    away = weights @ mediator - (averaged.mean(axis=0) + left) @ line.coefficients
    return float(np.mean((line.residuals.min() <= away) & (away <= line.residuals.max())))


def _factors(
    door: Inputs, rest: Inputs, outcome: Floats, masses: Floats, *, curved: bool
) -> tuple[Floats, Floats, np.typing.NDArray[np.intp]]:
    """A design for each side, and the pairs of their columns that make up the regression.

    Each side has squares whether or not the rows ask for them, since the interval must allow for a
    bend, and cubes too once something is known to be `curved`.
    """
    numeric = [range(len(side.names)) for side in (door, rest)]
    terms = [side.linear() for side in (door, rest)]
    for _ in range(2):
        for place, side in enumerate((door, rest)):
            both = np.hstack([design(door.values, terms[0]), design(rest.values, terms[1])])
            left = WeightedLeastSquares(both, outcome, masses).residuals
            terms[place] = select_terms(side.values, terms[place], side.splines(), left, masses)
    curved |= terms != [door.linear(), rest.linear()]
    for own, places in zip(terms, numeric, strict=True):
        powers = (BasisTerm("power", i, power) for power in range(2, 3 + curved) for i in places)
        own += [term for term in powers if term not in own]
    first, second = design(door.values, terms[0]), design(rest.values, terms[1])
    degrees = [[0, *(_degree(term) for term in own)] for own in terms]
    pairs = sorted(
        product(range(first.shape[1]), range(second.shape[1])),
        key=lambda pair: (all(pair), degrees[0][pair[0]] + degrees[1][pair[1]]),
    )
    additive = first.shape[1] + second.shape[1] - 1
    room = min(len(outcome) // _ROWS_FOR_EACH_PRODUCT, _MOST_PRODUCTS)
    sure = [p for p in pairs[additive:] if degrees[0][p[0]] + degrees[1][p[1]] <= 2 + curved]
    kept = pairs[:additive] + sure[:room]
    spare = [pair for pair in pairs if pair not in kept][:_MOST_PRODUCTS]
    return first, second, np.transpose(_chosen_pairs(first, second, kept, spare, outcome, masses))


def _degree(term: BasisTerm) -> int:
    own = int(term.number) if term.shape == "power" else 2
    return own + (_degree(term.times) if term.times else 0)


def _chosen_pairs(
    first: Floats,
    second: Floats,
    kept: list[tuple[int, int]],
    spare: list[tuple[int, int]],
    outcome: Floats,
    masses: Floats,
) -> list[tuple[int, int]]:
    def as_term(pair: tuple[int, int]) -> BasisTerm:
        return BasisTerm("power", pair[0], 1, times=BasisTerm("power", first.shape[1] + pair[1], 1))

    named = {as_term(pair): pair for pair in kept + spare}
    both, terms = np.asfortranarray(np.hstack([first, second])), list(named)
    chosen = select_terms(both, terms[: len(kept)], terms[len(kept) :], outcome, masses, rounds=1)
    return [named[term] for term in chosen]
