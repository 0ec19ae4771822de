"""What the rows at hand have told already, and how many rows a new experiment needs."""

import math
from dataclasses import replace

import numpy as np

from docause.base.blas import one_blas_thread
from docause.design.hidden_causes.trials import LinkDesign
from docause.discovery.hidden_causes.establishing import TOLERANCE, Judge
from docause.discovery.preparing.jci import with_targets
from docause.discovery.result import Discovery
from docause.graphs.checks import Check
from docause.graphs.nodesets import members
from docause.models.imputation import measuring_regimes
from docause.stats.independence.comparisons import Comparisons
from docause.tables.table import MISSING, Categorical, Table

MOST_ROWS = 20_000
"""A check that this many rows of an experiment leave undecided is given up."""

_LOPSIDED = 4
"""Past this many times the observed rows, an experiment's rows add little to a comparison."""
_SHARED_BY = 10
"""The learner shares the level among a link's checks, which are seldom more than this."""
_STEP = 500


def rows_by_node(found: Discovery) -> Table:
    """A result's rows with a column for each node, all missing if no row records it."""
    table = found.table
    assert table is not None
    missing = np.full(len(table), MISSING, np.int16)
    columns = (table[n] if n in table else Categorical(n, (), missing) for n in found.graph.nodes)
    return with_targets(replace(table, columns=tuple(columns)), found.targets)


def tried_pairs(table: Table, rows: int) -> list[tuple[str, str]]:
    """Each target with each variable that it left free and measured, in at least so many rows."""
    if not any(regime.cut for regime in table.regimes):
        return []
    sizes = np.bincount(table.regime_codes, minlength=len(table.regimes))
    cut = np.array([[name in own.cut for own in table.regimes] for name in table.names])
    targets = np.flatnonzero(cut.any(axis=1))
    together = (cut[targets] * sizes) @ (measuring_regimes(table) & ~cut).T
    return [(table.names[targets[a]], table.names[b]) for a, b in np.argwhere(together >= rows)]


class PastExperiments:
    """The trials among the rows that a result was learned from."""

    def __init__(self, found: Discovery) -> None:
        self._table = rows_by_node(found)
        self._comparisons = Comparisons(self._table)
        self.trials = self._comparisons.trials
        self._judge = Judge(self._comparisons, self.trials, tolerance=found.tolerance or TOLERANCE)

    @one_blas_thread()
    def is_spent(self, check: Check) -> bool:
        """Whether the check has a verdict, or more rows of its experiments would be wasted."""
        if (verdict := self._judge.verdict(check)) is not None:
            return not verdict.present or verdict.error < self._judge.level / _SHARED_BY
        arms = [trial for trial in (check.trial, check.baseline) if trial is not None]
        sizes = [len(self._comparisons.rows(trial, check.variables)) for trial in arms]
        if not check.trial.cut or not self._is_randomised(check):
            return False
        return min(sizes) >= MOST_ROWS or (
            not arms[-1].cut and sizes[0] >= min(_LOPSIDED * sizes[-1], MOST_ROWS)
        )

    def is_lopsided(self, check: Check) -> bool:
        """Whether the new one of two experiments that are compared has more rows already."""
        if check.baseline is None or not check.baseline.cut:
            return False
        new, old = sorted((check.trial, check.baseline), key=lambda trial: trial.regime)
        same = [t for t in self.trials if (t.cut, t.shifted) == (new.cut, 0)]
        if old.regime < 0 or not same:
            return False
        held, other = (len(self._comparisons.rows(t, check.variables)) for t in (same[0], old))
        return held > other

    def rows_for(self, design: LinkDesign) -> int:
        """Enough for the widest of its checks to be likely to reach a verdict."""
        freedom = max(self._freedom(use.check) for use in design.uses)
        rows = (20 + 6 * math.sqrt(freedom)) / self._judge.tolerance**2
        return min(math.ceil(rows / _STEP) * _STEP, MOST_ROWS)

    def _is_randomised(self, check: Check) -> bool:
        """However many rows hold a target at one value, they leave the others to be tried."""
        rows = self._comparisons.rows(check.trial, check.variables)
        return not check.trial.cut >> check.a & 1 or (
            len(rows) > 0 and self._comparisons.spread(check.a, [], rows) > 0.1
        )

    def _freedom(self, check: Check) -> int:
        columns = (self._table.columns[node] for node in members(check.variables))
        return math.prod(len(c.states) if isinstance(c, Categorical) else 1 for c in columns)
