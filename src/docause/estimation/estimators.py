"""The table of estimators. In one member of a class, the first that gives a value answers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from docause.base.errors import InputError, LimitError, unknown_name
from docause.estimation import (
    back_door,
    counting,
    fixed_effects,
    front_door,
    g_formula,
    instrumental_variables,
    response_surface,
    staggered,
    structural_model,
)
from docause.estimation.by_regression import by_regression
from docause.estimation.jackknife import jackknifed
from docause.estimation.plug_in import possible_rows
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import EffectEstimate
from docause.estimation.term_rows import extremes


class Estimator(NamedTuple):
    """One way to the numbers of an estimand. It yields nothing for an estimand it can't serve."""

    name: str
    estimates: Callable[[EstimationProblem], Iterator[EffectEstimate]]
    method: str
    """What a paper would say of it."""
    applies: Callable[[EstimationProblem], bool] = lambda _: True
    """Whether it is tried at this place in the table, when no estimator was named."""
    takes_weights: bool = True
    absorbs: bool = False
    """Whether it gives each unit an intercept. What that leaves open, no other may answer."""


_BY_INFLUENCE = "The interval comes from each row's influence, with leave-one-out residuals."
_BY_DRAWS = "The interval comes from Dirichlet draws of each table of counts."
_BY_CLUSTERS = (
    " Errors were summed within clusters, each judged by the fit to the others (the jackknife, "
    "CR3), and the interval uses Student's t."
)
_SELECTED = "splines and interactions chosen by forward selection"
_PLUG_IN = f"The identifying formula was evaluated on the rows' shares. {_BY_DRAWS}"
_adjusted = partial(by_regression, back_door.estimator)

ESTIMATORS = (
    Estimator(
        "imputation",
        partial(by_regression, staggered.estimator),
        "Each treated row's untreated outcome was imputed from fixed effects fitted to the "
        "untreated rows (Borusyak, Jaravel and Spiess 2024), and the differences were averaged.",
        absorbs=True,
    ),
    Estimator(
        "fixed-effects",
        partial(by_regression, fixed_effects.estimator),
        f"The outcome was regressed on the causes within each unit, with {_SELECTED}.",
        absorbs=True,
    ),
    Estimator(
        "response-surface",
        partial(by_regression, response_surface.estimator),
        "The outcome was regressed on the design's factors and their interactions, and its "
        "predictions were averaged over the runs. The interval uses HC2 standard errors.",
    ),
    Estimator(
        "plug-in",
        partial(jackknifed, counting.identified),
        _PLUG_IN,
        counting.suffices,
        takes_weights=False,
    ),
    Estimator(
        "aipw",
        _adjusted,
        "Augmented inverse probability weighting (Robins, Rotnitzky and Zhao 1994) combined a "
        f"regression of the outcome with one of the treatment. {_BY_INFLUENCE}",
    ),
    Estimator(
        "regression",
        _adjusted,
        f"A regression of the outcome was averaged over the units. {_BY_INFLUENCE}",
        lambda _: False,
    ),
    Estimator(
        "ipw",
        _adjusted,
        "Each arm's outcomes were weighted by the inverse of their propensities, which the "
        "interval takes as known.",
        lambda _: False,
    ),
    Estimator(
        "g-formula",
        partial(by_regression, g_formula.estimator),
        "The sequential g-formula was estimated by iterated regressions, each corrected by "
        f"inverse probability weights (Bang and Robins 2005). {_BY_INFLUENCE}",
    ),
    Estimator(
        "plug-in",
        partial(jackknifed, counting.identified),
        _PLUG_IN,
        lambda problem: not counting.suffices(problem),
        takes_weights=False,
    ),
    Estimator(
        "front-door",
        partial(by_regression, front_door.estimator),
        f"Pearl's front-door formula was estimated by regressions with {_SELECTED}. "
        + _BY_INFLUENCE,
    ),
    Estimator(
        "structural-model",
        partial(jackknifed, structural_model.estimates),
        "Each distribution in the identifying formula was fitted, and the formula was evaluated by "
        "simulation (Robins 1986). The interval comes from draws of the parameters.",
        lambda problem: not problem.question.query.compliers,
        takes_weights=False,
    ),
    Estimator(
        "iv",
        partial(by_regression, instrumental_variables.estimator),
        "An instrument's effect on the outcome was divided by its effect on the treatment. The "
        "interval allows for a weak first stage (Lee, McCrary, Moreira and Porter 2022).",
    ),
    Estimator(
        "bounds",
        partial(jackknifed, counting.bounds),
        f"The bounds hold whatever the hidden causes do. {_BY_DRAWS}",
        takes_weights=False,
    ),
)


def estimate_in_member(problem: EstimationProblem) -> EffectEstimate:
    """The values of the first estimator that has any for each row, or else the tightest bounds."""
    question, sample = problem.question, problem.sample
    best: EffectEstimate | None = None
    refusal: LimitError | None = None
    for estimator in _tried(problem):
        try:
            for estimate in estimator.estimates(problem):
                if question.query.compliers and not estimate.provenance.compliers:
                    continue
                method = estimator.method + _BY_CLUSTERS * (sample.clusters is not None)
                estimate = estimate.traced(method=method, estimator=estimator.name)
                problem.best = best = estimate if best is None else best.improved(estimate)
                if best.settled:
                    break
        except LimitError as error:
            if not best and any(
                estimand.variables & sample.continuous for estimand in question.estimands
            ):
                raise
            refusal = refusal or error
        if best is not None and (best.settled or estimator.absorbs):
            break
        adjusted = sample.offered and estimator.name in ("aipw", "g-formula")
        if best is not None and adjusted and best.reason == "overlap":
            break  # those that follow would leave out the offered confounders
    if best is None:
        if refusal or (refusal_by_choice := _unserved(problem)):
            raise refusal or InputError(refusal_by_choice)
        best = question.unknown(extremes(question, sample))
    best = best.remarked(problem.pool.assumptions)
    return possible_rows(question, best, problem.member, problem.counted_sources, problem.pool)


def _tried(problem: EstimationProblem) -> Iterator[Estimator]:
    settings, by_name = problem.sample.settings, {one.name: one for one in ESTIMATORS}
    if settings.estimator is not None and settings.estimator not in by_name:
        raise unknown_name("estimator", settings.estimator, by_name)
    for estimator in ESTIMATORS if settings.estimator is None else [by_name[settings.estimator]]:
        if settings.row_weights is not None and not estimator.takes_weights:
            continue
        if settings.estimator is not None or estimator.applies(problem):
            yield estimator


def _unserved(problem: EstimationProblem) -> str:
    """Why nothing answered, if a choice of the caller's is to blame."""
    settings, query = problem.sample.settings, problem.question.query
    weighted = " with row weights" * (settings.row_weights is not None)
    if query.compliers:
        return "'among compliers' needs one cause with two states, and an instrument in the graph"
    if settings.estimator is not None and problem.decides:
        return f"the estimator {settings.estimator} can't give {query} in this graph{weighted}"
    if weighted and problem.decides:
        return f"no estimator gives {query} in this graph{weighted}"
    return ""
