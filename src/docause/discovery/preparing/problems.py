"""A table as evidence: a score or a test that suits it, cells filled, contexts as columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from docause.discovery.confidence.decisive import evidence_in_rows
from docause.discovery.evidence import Evidence, Learning, Prepared
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem
from docause.discovery.missing_values.measured import Measured
from docause.discovery.missing_values.missingness import experiments_shown
from docause.discovery.missing_values.partial_experiments import (
    split_off_partial,
    with_partial_experiments,
)
from docause.discovery.missing_values.structural_em import fill_missing_cells, has_missing_cells
from docause.discovery.preparing.jci import with_contexts, with_targets
from docause.discovery.preparing.screening import Screened, check_size, screen
from docause.discovery.settings import Settings
from docause.graphs.nodesets import members
from docause.stats.copula import TiedResiduals
from docause.stats.deterministic.function import as_numbers
from docause.stats.protocols import IndependenceTest
from docause.stats.scores.scores import Scorer, make_score, penalty_for
from docause.stats.shapes import suits_curves
from docause.stats.subsampling import in_canonical_order
from docause.tables.table import Categorical, Column, Continuous, Table

_RARE_HIGHEST = 0.02
CATEGORICAL_DEFAULTS = {"ges": "bdeu", "gies": "bdeu", "k2": "k2"}
"""The methods whose own score takes the place of the usual one when every column is categorical."""


@dataclass
class TableEvidence(Evidence):
    """Rows in memory."""

    table: Table
    gone: Mapping[str, str] = field(default_factory=dict)
    """The columns that were set aside before, which the knowledge may still name."""
    _filling: tuple[Table, bool, Table] | None = field(default=None, init=False)
    """The last rows that had cells drawn, whether responses were heeded by then, and the result."""

    def screened(self, settings: Settings) -> Screened:
        """The sorted table without its unusable columns."""
        check_size(self.table.source, len(self.table), len(self.table.columns))
        return screen(self.table, settings.known, self.gone)

    def prepared(self, run: Learning, settings: Settings) -> Prepared:
        """The score over the table's variables and contexts, with missing cells filled."""
        table, constraints, functions = run.given_factors, run.bound, run.functions
        if run.contexts:
            table, constraints = with_contexts(table, constraints, run.contexts)
        name, notes = _chosen_score(table, settings, run)
        table = _counts_as_numbers(table, run.rows) if name == "copula" else table
        scorer = _scorer(name, len(table.columns), settings)
        plain = (
            settings.method == "order" and not run.contexts and not (functions and functions.bound)
        )
        core, narrow = split_off_partial(table) if plain else (table, [])
        rows, heeded, filled = self._filling or (None, None, None)
        # A search that is sent back keeps its draws, unless they echo arrows since turned.
        if rows is not run.given_factors or heeded != bool(run.unheeded) or narrow:
            filled = None
        problem, filled, measured = _problem(core, filled, constraints, scorer, settings, run)
        self._filling = None if narrow else (run.given_factors, bool(run.unheeded), filled)
        problem = functions.scoring(problem, filled) if functions else problem
        if narrow:
            problem = with_partial_experiments(
                problem, table, narrow, scorer, settings, run.progress
            )
        linear = None if name == "nonlinear" else filled
        return Prepared(problem, partial(evidence_in_rows, table, scorer), measured, notes, linear)

    def tested(self, run: Learning) -> tuple[IndependenceTest, tuple[str, ...]]:
        """The test that was named, or else the one that suits the columns."""
        from docause.stats.independence.independence import make_test

        table, settings = (
            _unset(with_targets(run.given_factors, run.targets), run.limits),
            run.settings,
        )
        name, notes = run.functions.test_name if run.functions else settings.test, tuple[str, ...]()
        if name is None:
            name, notes = _suited(run, "test")
        return make_test(table, name, settings.test_level, tolerance=settings.test_tolerance), notes


def _is_count(column: Column) -> bool:
    """Low counts have so few values that they were read as categories. They are known by their
    tail: from 0 up, with the highest value rare. Codes of groups have none."""
    if isinstance(column, Continuous):
        return not ((column.values < 0) | (column.values % 1 > 0)).any()
    whole = column.states[0] == "0" and all(state.isdecimal() for state in column.states)
    return whole and bool(np.mean(column.codes == len(column.states) - 1) < _RARE_HIGHEST)


def _holds_counts(table: Table) -> bool:
    wide = sum(isinstance(column, Continuous) and _is_count(column) for column in table.columns)
    return 2 * wide >= len(table.columns)


def _counts_as_numbers(table: Table, measured: Table) -> Table:
    """If the `measured` table is one of counts, with the low ones as numbers too."""

    def as_number(column: Column) -> Column:
        if isinstance(column, Continuous) or column.name not in measured or not _is_count(column):
            return column
        return Continuous(column.name, as_numbers(column))

    if not _holds_counts(measured):
        return table
    return replace(table, columns=tuple(map(as_number, table.columns)))


def _unset(table: Table, constraints: Constraints) -> Table:
    """To a test, what was set in every row is one more variable, though it has no causes."""
    always = {table.names[node] for node in members(constraints.randomised)}
    regimes = [replace(r, cut=tuple(n for n in r.cut if n not in always)) for r in table.regimes]
    return table.with_regimes(regimes)


def _problem(
    table: Table,
    filled: Table | None,
    constraints: Constraints,
    scorer: Scorer,
    settings: Settings,
    run: Learning,
) -> tuple[Problem, Table, Measured | None]:
    """With the rows that the score sees, which may have been `filled` before."""
    if not has_missing_cells(table):
        problem = Problem(scorer(table), constraints, *experiments_shown(table, incomplete=False))
        problem = replace(problem, recipe=partial(scorer, table))
        return problem, table, None
    table, start = in_canonical_order(table), None
    if filled is None:
        filled, start = fill_missing_cells(table, constraints, scorer, settings, run.progress)
    targets, shown = experiments_shown(table, incomplete=True)
    all_targets, _ = experiments_shown(filled, incomplete=False)
    problem = Problem(scorer(filled), constraints, targets, shown, start, all_targets)
    problem = replace(problem, recipe=partial(scorer, filled))
    return problem, filled, Measured(table, filled, scorer)


def score_name(settings: Settings, *, categorical: bool) -> str | None:
    """The score that was stated, or else the method's own if every column is `categorical`."""
    if settings.score is None and categorical:
        return CATEGORICAL_DEFAULTS.get(settings.method)
    return settings.score


def _chosen_score(
    table: Table, settings: Settings, run: Learning
) -> tuple[str | None, tuple[str, ...]]:
    """The score's name, or None for the usual one, and notes on the choice."""
    categorical = sum(isinstance(column, Categorical) for column in table.columns)
    name = score_name(settings, categorical=categorical == len(table.columns))
    if name == "gaussian" and categorical == len(run.contexts):
        return None, ()  # which turns to the mixed score if a context needs it
    if name is not None:
        return name, ()
    return _suited(run, "score")


def _suited(run: Learning, kind: str) -> tuple[str | None, tuple[str, ...]]:
    """By the columns as they were measured: the shapes of residuals would only mislead."""
    if any(isinstance(column, TiedResiduals) for column in run.given_factors.columns):
        return "copula", ()
    if run.contexts and _holds_counts(run.rows):  # their uneven noise would pass for curves
        return "copula", (f"the columns are counts, so the {kind} copula was used",)
    columns = run.rows.columns + tuple(own.column for own in run.contexts)
    return suits_curves(replace(run.rows, columns=columns), kind)


def _scorer(name: str | None, variables: int, settings: Settings) -> Scorer:
    """What makes the chosen score for a table of so many variables or for a part of it."""
    penalty = penalty_for(name, variables, settings.edge_penalty)
    scorer = partial(make_score, name=name, edge_penalty=penalty)
    return partial(scorer, sample_size=settings.sample_size) if settings.sample_size else scorer
