"""The best setting as an answer: its value, and what may be lost by taking it."""

import math
from collections.abc import Iterator

import numpy as np

from docause.base.errors import InputError
from docause.design.goals.fitted import FittedGoal
from docause.design.plan import rough
from docause.estimation.answer import Answer, Row, numbers_text
from docause.stats.intervals import CONFIDENCE, critical_value

SMOOTH = "the outcome's mean changes smoothly between the settings seen"
METHOD = (
    "A Bayesian response surface of main effects and interactions, fitted to observed rows and "
    "runs together, with an offset for each block of runs and a possible bias for each factor "
    "where it was only observed."
)


def best_answer(fitted: FittedGoal, confidence: float = CONFIDENCE) -> Answer:
    """The setting in `rows[0].at`, with its value and interval."""
    rows, goal = fitted.rows, fitted.goal
    if len(rows.is_run) < len(fitted.factors) + 2:
        raise InputError(
            f"the best setting needs rows that hold {goal.outcome.variable} and all the factors, "
            f"and there are {len(rows.is_run)}; `plan` proposes runs"
        )
    value, error, interval = best_value(fitted, confidence)
    assumptions = [SMOOTH]
    if fitted.never_set:
        assumptions.append(f"no hidden cause acts on {', '.join(fitted.never_set)} and the outcome")
    return Answer(
        goal.text,
        True,
        rows=[Row(fitted.spelled(fitted.best), value, interval)],
        assumptions=assumptions,
        notes=[loss_text(fitted), *remarks(fitted, confidence)],
        confidence=confidence,
        standard_error=error,
        rows_used=len(rows.is_run),
        method=METHOD,
    )


def best_value(
    fitted: FittedGoal, confidence: float = CONFIDENCE
) -> tuple[float, float, tuple[float, float]]:
    """The mean at the best setting less its prices, its standard error and its interval."""
    terms = fitted.basis.at(fitted.best)[0]
    critical = fitted.critical(confidence)
    ends = (0, 1) if fitted.goal.outcome.value is not None else (-math.inf, math.inf)
    numbers = np.clip(fitted.surface.interval(terms, critical), *ends) + fitted.paid(fitted.best)
    value, low, high = numbers.tolist()
    return value, float(fitted.surface.spread(terms)), (low, high)


def loss_text(fitted: FittedGoal) -> str:
    """What stands to be lost."""
    expected, most = fitted.losses.mean(), np.quantile(fitted.losses, 0.95)
    if most < expected or not most:
        return "No other setting is likely to be better."
    return (
        f"The true best setting is expected to be better by {rough(expected)}, and by more than "
        f"{rough(most)} with a chance of 5%."
    )


def remarks(fitted: FittedGoal, confidence: float = CONFIDENCE) -> Iterator[str]:
    """Where the best setting leaves the rows, its limits, and where runs overrule the log."""
    if fitted.goal.sign and (beyond := list(_beyond_the_rows(fitted))):
        yield f"No row has {' or '.join(beyond)}, so confirm this setting with a few runs."
    for limit, surface in zip(fitted.goal.limits, fitted.limited, strict=True):
        terms = fitted.basis.at(fitted.best)[0]
        value, low, high = numbers_text(
            numbers := surface.interval(terms, critical_value(confidence))
        )
        lead = "" if limit.passes(numbers[0]) else f"No setting is expected to meet {limit}. "
        yield f"{lead}At this setting the mean of {limit.variable} is {value} ({low} to {high})."
    if names := sorted(fitted.surface.contradicted):
        yield f"The runs contradict the observed rows on {', '.join(names)}, and overrule them."


def _beyond_the_rows(fitted: FittedGoal) -> Iterator[str]:
    for one, cells, place in zip(fitted.factors, fitted.rows.cells, fitted.best[0], strict=False):
        at, step = one.points[place], np.diff(one.points).max(initial=0) * one.is_range
        if not one.is_numeric:
            yield from [f"{one.name}={one.levels[place]}"] * (at not in cells)
        elif not cells.min() - step <= at <= cells.max() + step:
            side, end = ("above", cells.max()) if at > cells.max() else ("below", cells.min())
            yield f"{one.name} {side} {end:.4g}"
