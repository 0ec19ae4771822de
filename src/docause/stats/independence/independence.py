"""Tests of conditional independence by name, and the one that suits a table.

Rows from different regimes are never pooled, since a variable that an experiment moves would seem
to depend on every other one that it moves. Each regime gives its own statistic, and they add up.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError, unknown_name
from docause.graphs.nodesets import node_set
from docause.stats.copula import in_normal_scores
from docause.stats.independence import row_statistics
from docause.stats.independence.chi_squared import (
    BEYOND_DOUBT,
    Questions,
    Statistic,
    finding_of,
    is_weaker,
    log_p_values,
)
from docause.stats.independence.counted import categorical
from docause.stats.independence.kernel_cmi import kernel_density
from docause.stats.independence.shortcuts import Guide, additive_guide, remembered
from docause.stats.independence.testwise_deletion import with_testwise_deletion
from docause.stats.protocols import Contrast, Finding, Findings
from docause.tables.table import Categorical, Continuous, Regime, Table

_STATISTICS: dict[str, Callable[[Table], Statistic]] = {
    "g2": categorical,
    "chi2": partial(categorical, pearson=True),
    "fisher": row_statistics.gaussian,
    "mixed": row_statistics.mixed,
    "nonlinear": row_statistics.nonlinear,
    "kernel": kernel_density,
}
TESTS = (*_STATISTICS, "copula")
_SLOW = ("nonlinear", "kernel")

_TIED_TARGETS = 0.001
"""The p-value below which two targets of one experiment count as having been set together."""


@dataclass(frozen=True)
class ChiSquaredTest:
    """A test from any statistic that is chi-squared under independence.

    Without a `tolerance`, whatever isn't shown dependent counts as independent. With one, that
    also takes an effect size shown to lie below it, and the verdict is otherwise `unsure`.
    """

    names: tuple[str, ...]
    statistic: Statistic
    level: float = 0.01
    tolerance: float | None = None
    contrasts: Callable[[], Iterator[Contrast]] = lambda: iter(())
    guide: Guide | None = None

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise InputError(f"the level of a test must lie between 0 and 1, not {self.level}")
        if self.tolerance is not None and not 0 < self.tolerance < math.inf:
            raise InputError(f"the tolerance of a test must be above 0, not {self.tolerance}")

    def test(self, a: int, b: int, given: Sequence[int] = ()) -> Finding:
        """Whether a and b are dependent once `given` are known."""
        return finding_of(self, a, b, given)

    def findings(self, questions: Questions) -> Findings:
        """Many tests at once. Each row of `questions` is a, b, and then the variables given."""
        statistics = self.statistic(questions)
        log_p = log_p_values(statistics).round(9)  # so that the order of the rows breaks no tie
        if questions.shape[1] > 2:
            log_p[statistics[:, 1] == 0] = np.nan
        independent = log_p >= math.log(self.level)
        if self.tolerance is not None:
            independent[independent] = is_weaker(statistics[independent], self.tolerance)
        return Findings(log_p, independent)


def make_test(
    table: Table, name: str | None = None, level: float = 0.01, *, tolerance: float | None = None
) -> ChiSquaredTest:
    """A test for this table: by default G², Fisher's z or the mixed one, as its columns require.

    `tolerance` is an effect size on the scale of a partial correlation, such as 0.1. The test
    `copula` is the default one on normal scores (Harris and Drton 2013).
    """
    if name == "copula":
        table, name = in_normal_scores(table), None
    name = _checked_name(table, name)
    statistic = with_testwise_deletion(partial(_over_regimes, name), table, level)
    contrasts = partial(_contrasts, table, name, level, tolerance)
    guide = additive_guide(table) if name in (*_SLOW, "mixed") else None
    statistic = remembered(statistic) if name in _SLOW else statistic
    return ChiSquaredTest(table.names, statistic, level, tolerance, contrasts, guide)


def _checked_name(table: Table, name: str | None) -> str:
    numbers = [column.name for column in table.columns if isinstance(column, Continuous)]
    states = [column.name for column in table.columns if isinstance(column, Categorical)]
    if name is None:
        return "g2" if not numbers else "mixed" if states else "fisher"
    if name not in TESTS:
        raise unknown_name("test", name, TESTS)
    if misfits := {"g2": numbers, "chi2": numbers, "fisher": states}.get(name):
        raise InputError(
            f"{table.source}: column {misfits[0]!r} is "
            f"{'categorical' if name == 'fisher' else 'continuous'}, which the test {name!r} "
            "can't take; 'mixed', 'copula' and 'nonlinear' take both kinds"
        )
    return name


def _over_regimes(name: str, table: Table) -> Statistic:
    """A slow test spares the smaller regimes a dependence that is already beyond doubt."""
    strata = [rows for code in range(len(table.regimes)) for rows in _strata(table, code, name)]
    strata.sort(key=len, reverse=True)
    parts = [_STATISTICS[name](rows) for rows in strata]

    def statistic(questions: Questions) -> Floats:
        out, unsettled = np.zeros((len(questions), 3)), np.arange(len(questions))
        for part in parts:
            out[unsettled] += part(questions[unsettled])
            if name in _SLOW and questions.shape[1] > 2:
                unsettled = unsettled[log_p_values(out[unsettled]) > BEYOND_DOUBT]
                if not len(unsettled):
                    break
        return out

    return parts[0] if len(parts) == 1 else statistic


def _rows_of(table: Table, code: int) -> Table:
    """A regime's rows, which among themselves are as good as observed."""
    rows = table if len(table.regimes) == 1 else table.take(table.regime_codes == code)
    return replace(rows, regimes=(Regime(),))


def _strata(table: Table, code: int, name: str) -> list[Table]:
    """A regime's rows, split by the values of any targets that were set together.

    Such targets would seem to depend on each other, and so would their effects.
    """
    rows = _rows_of(table, code)
    targets = rows.select(target for target in table.regimes[code].cut if target in table)
    if len(targets.columns) < 2:
        return [rows]
    pairs = np.array(list(combinations(range(len(targets.columns)), 2)))
    log_p = log_p_values(_STATISTICS[name](targets)(pairs))
    tied = [
        targets.columns[t] for t in np.unique(pairs[log_p < math.log(_TIED_TARGETS / len(pairs))])
    ]
    if not tied:
        return [rows]
    values = [c.codes if isinstance(c, Categorical) else np.nan_to_num(c.values) for c in tied]
    _, arms, sizes = np.unique(values, axis=1, return_inverse=True, return_counts=True)
    if 2 * sizes[sizes > 4].sum() < len(rows):  # doses that seldom recur are given like any column
        return [rows]
    return [rows.take(arms.ravel() == arm) for arm in np.flatnonzero(sizes > 4)]


def _contrasts(
    table: Table, name: str, level: float, tolerance: float | None
) -> Iterator[Contrast]:
    regimes = table.regimes
    sizes = np.bincount(table.regime_codes, minlength=len(regimes))

    def nodes(names: Sequence[str]) -> int:
        return node_set(place for place, own in enumerate(table.names) if own in names)

    def distance(own: Regime, other: int) -> tuple[object, ...]:
        regime = regimes[other]
        changes = len(regime.cut + regime.shifted)
        return changes, regime.condition != own.condition, -sizes[other], _label(regime)

    for code, regime in enumerate(regimes):
        if not sizes[code] or not (targets := regime.cut + regime.shifted):
            continue
        own = _over_regimes(name, table.take(table.regime_codes == code))
        within, against = ChiSquaredTest(table.names, own, level, tolerance), None
        others = [other for other in range(len(regimes)) if other != code]
        if (baseline := min(others, key=partial(distance, regime), default=None)) is not None:
            against = _against(table, code, baseline, name, level)
            targets += regimes[baseline].cut + regimes[baseline].shifted
        # A target that is no column still moves its effects, so it stands beyond the last node.
        unseen = any(target not in table for target in targets) << len(table.names)
        yield Contrast(_label(regime), nodes(regime.cut), nodes(targets) | unseen, within, against)


def _against(table: Table, code: int, baseline: int, name: str, level: float) -> ChiSquaredTest:
    both = np.isin(table.regime_codes, (code, baseline))
    arms = (table.regime_codes[both] == code).astype(np.int16)
    switch = Categorical("+" + max(table.names, key=len), ("baseline", "experiment"), arms)
    rows = Table.of([*table.take(both).columns, switch])
    statistic = _STATISTICS["mixed" if name == "fisher" else name](rows)
    if name not in ("g2", "chi2"):
        statistic = row_statistics.with_slopes(rows, statistic, curved=name == "nonlinear")
    return ChiSquaredTest(rows.names, statistic, level)


def _label(regime: Regime) -> str:
    targets = [f"do({', '.join(regime.cut)})"] if regime.cut else []
    targets += [f"shift({', '.join(regime.shifted)})"] if regime.shifted else []
    return " ".join([*targets, f"in {regime.condition}"] if regime.condition else targets)
