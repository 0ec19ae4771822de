"""What a method needs of a table: a score or test that suits it, no gaps, contexts as columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from docause.base.threads import Progress
from docause.discovery.deterministic.augmenting import Functions
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem
from docause.discovery.missing_values.gaps import experiments_shown
from docause.discovery.missing_values.measured import Measured
from docause.discovery.missing_values.partial_experiments import (
    split_off_narrow,
    with_narrow_evidence,
)
from docause.discovery.missing_values.structural_em import fill_gaps, has_gaps
from docause.discovery.preparing.jci import Context, with_contexts
from docause.discovery.settings import Settings
from docause.stats.scores.scores import Scorer, make_score, penalty_for
from docause.stats.shapes import suits_curves
from docause.stats.subsampling import in_canonical_order
from docause.tables.table import Categorical, Table

CATEGORICAL_DEFAULTS = {"ges": "bdeu", "gies": "bdeu", "k2": "k2"}
"""The methods whose own score takes the place of the usual one when every column is categorical."""


class Prepared(NamedTuple):
    """A problem, and what it takes to judge its answer by the cells that were really measured."""

    problem: Problem
    table: Table
    """The problem's variables, with their gaps."""
    scorer: Scorer
    measured: Measured | None
    notes: tuple[str, ...]


def prepare(
    functions: Functions, contexts: Sequence[Context], settings: Settings, progress: Progress
) -> Prepared:
    """The score over the table's variables and contexts, on rows without gaps."""
    table, constraints = functions.table, functions.constraints
    if contexts:
        table, constraints = with_contexts(table, constraints, contexts)
    name, notes = _chosen_score(table, settings, contexts)
    scorer = _scorer(name, len(table.columns), settings)
    plain = settings.method == "order" and not contexts and not functions.bound
    core, narrow = split_off_narrow(table) if plain else (table, [])
    problem, core, measured = _problem(functions, core, constraints, scorer, settings, progress)
    if not narrow:
        return Prepared(problem, core, scorer, measured, notes)
    problem = with_narrow_evidence(problem, table, narrow, scorer, settings, progress)
    return Prepared(problem, table, scorer, measured, notes)


def _problem(
    functions: Functions,
    table: Table,
    constraints: Constraints,
    scorer: Scorer,
    settings: Settings,
    progress: Progress,
) -> tuple[Problem, Table, Measured | None]:
    """With the table in the order in which it was filled, if it has gaps."""
    if not has_gaps(table):
        problem = Problem(scorer(table), constraints, *experiments_shown(table, gappy=False))
        problem = replace(problem, recipe=partial(scorer, table))
        return functions.scoring(problem, table), table, None
    table = in_canonical_order(table)
    filled, start = fill_gaps(table, constraints, scorer, settings, progress)
    targets, shown = experiments_shown(table, gappy=True)
    all_targets, _ = experiments_shown(filled, gappy=False)
    problem = Problem(scorer(filled), constraints, targets, shown, start, all_targets)
    problem = replace(problem, recipe=partial(scorer, filled))
    return functions.scoring(problem, filled), table, Measured(table, filled, scorer)


def score_name(settings: Settings, *, categorical: bool) -> str | None:
    """The score that was stated, or else the method's own if every column is `categorical`."""
    if settings.score is None and categorical:
        return CATEGORICAL_DEFAULTS.get(settings.method)
    return settings.score


def chosen_test(
    functions: Functions, contexts: Sequence[Context]
) -> tuple[str | None, tuple[str, ...]]:
    """The test's name, or None for the usual one, and notes on the choice."""
    if functions.test_name is not None:
        return functions.test_name, ()
    table = functions.table
    table = replace(table, columns=table.columns + tuple(own.column for own in contexts))
    return suits_curves(table, "test")


def _chosen_score(
    table: Table, settings: Settings, contexts: Sequence[Context]
) -> tuple[str | None, tuple[str, ...]]:
    """The score's name, or None for the usual one, and notes on the choice."""
    categorical = sum(isinstance(column, Categorical) for column in table.columns)
    name = score_name(settings, categorical=categorical == len(table.columns))
    if name == "gaussian" and categorical == len(contexts):
        return None, ()  # which turns to the mixed score if a context needs it
    if name is not None:
        return name, ()
    return suits_curves(table, "score")


def _scorer(name: str | None, variables: int, settings: Settings) -> Scorer:
    """What makes the chosen score for a table of so many variables or for a part of it."""
    penalty = penalty_for(name, variables, settings.edge_penalty)
    scorer = partial(make_score, name=name, edge_penalty=penalty)
    return partial(scorer, sample_size=settings.sample_size) if settings.sample_size else scorer
