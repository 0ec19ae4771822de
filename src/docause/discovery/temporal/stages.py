"""The stages of `learn` that turn rows which belong together into independent ones, and back.

Given its past, each step of a series is a fresh draw, so any learner can take the table with its
lags, whose nodes have no causes (Entner and Hoyer 2010; Malinsky and Spirtes 2018).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.base.errors import InputError
from docause.base.names import lagged, split_lag
from docause.discovery.amending import amended
from docause.discovery.evidence import Learning
from docause.discovery.factors.adjusting import MOST_FACTORS
from docause.discovery.knowledge.rules import Knowledge, Rule
from docause.discovery.missing_values.missingness import without_pairs
from docause.discovery.preparing.problems import TableEvidence
from docause.discovery.preparing.screening import check_size, screen
from docause.discovery.relations import HiddenFactor
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.discovery.temporal.absorbing import (
    SEASON,
    TREND,
    Pairs,
    absorbed_groups,
    apart_given,
    as_factors,
    with_ties_marked,
    within,
    without_terms,
)
from docause.discovery.temporal.innovations import innovations
from docause.discovery.temporal.lag_selection import made_by_hand, select_lags
from docause.discovery.temporal.robust_tests import RobustTests
from docause.discovery.temporal.seasons import cycles, trend_terms, waves
from docause.graphs.nodesets import members
from docause.stats.copula import TiedResiduals
from docause.stats.regression.columns import column_basis
from docause.stats.shapes import suits_curves
from docause.tables.clocks import is_calendar, is_kind_of_day
from docause.tables.lags import undated_runs, with_lags
from docause.tables.separate_runs import separate_runs
from docause.tables.structure import dependence
from docause.tables.table import Continuous, Table, varies
from docause.tables.units import demeaned, has_many_units, standard_numbers

_ONLY_GROUPS = (
    "Once the rows' groups, trend and seasons are allowed for, the two aren't clearly related."
)
_MOST_RETESTS = 3
_SURE = 0.9


@dataclass
class DependentRows(TableEvidence):
    """Rows with a time or a unit. `table` is what the learner sees of them."""

    measured: Table | None = None
    """The rows with their lags, as they were measured."""
    rows: NDArray[np.intp] | slice = field(default_factory=lambda: slice(None))
    """The places in `measured` of the learner's rows."""
    with_runs: Table | None = None
    """All rows, if runs beside the series have been set apart."""
    rules: list[Rule] = field(default_factory=list)
    calendar: Sequence[str] = ()
    """The columns that time or the unit alone fixes, which have no past and no other causes."""
    past: Sequence[str] = ()
    terms: Floats | None = None
    """[term, row] of the trend and the seasons that are to be taken out."""
    factors: list[HiddenFactor] = field(default_factory=list)
    apart: Pairs = field(default_factory=list)
    groups: Sequence[NDArray[np.integer]] = ()
    """Those whose levels are taken out."""
    tests: RobustTests | None = None
    retests: int = 0

    def as_measured(self, table: Table) -> Table:
        """With their levels, trend and seasons. A formula reaches back one step at most."""
        assert self.measured is not None
        older = {name for name in self.past if split_lag(name)[1] > 1}
        columns = (
            own if own.name in older else self.measured[own.name].take(self.rows)
            for own in table.columns
        )
        return replace(table, columns=tuple(columns))

    def note(self, text: str) -> None:
        """Add to what the result says."""
        self.table = replace(self.table, notes=(*self.table.notes, text))

    def set_aside(self, name: str, why: str) -> None:
        """Leave a column out of the graph."""
        rest = self.table.select(other for other in self.table.names if other != name)
        self.table = replace(rest, set_aside={**rest.set_aside, name: why})


def _own(run: Learning) -> DependentRows:
    assert isinstance(run.evidence, DependentRows)
    return run.evidence


def has_time(run: Learning) -> bool:
    """Whether the rows are a series, or several."""
    return _own(run).table.times is not None


def find_variables(run: Learning) -> None:
    """Set aside what can't be a variable, and spell out the knowledge before any lag has a name."""
    own = _own(run)
    table, stated = own.table, run.settings.known.rules
    if run.settings.lags and table.times is None:
        raise InputError(f"{table.source}: lags need a time; name its column with --time")
    own.rules = [rule for rule in stated if _names_lags(rule, table)]
    screened = screen(table, Knowledge(tuple(r for r in stated if r not in own.rules)))
    assert screened.table is not None
    own.table = replace(screened.table, set_aside=screened.set_aside)
    own.table = replace(own.table, notes=tuple(n for n in screened.notes if "was set in" not in n))
    names, known = own.table.names, screened.constraints
    for rule, *sides in known.sources:
        causes, effects = (tuple(names[node] for node in members(side)) for side in sides)
        own.rules.append(replace(rule, causes=causes, effects=effects))
    fixed = {
        n for n in names if n == table.unit or (table.times is not None and is_calendar(table, n))
    }
    own.calendar = [
        name
        for node, name in enumerate(names)
        if name in fixed and fixed.issuperset(names[n] for n in members(known.earlier[node]))
    ]
    if table.unit in names and has_many_units(table) and len(names) > 1:
        if _is_required(table.unit, own.rules):
            own.note(f"{table.unit!r} has the edges that the knowledge requires, and no others")
        else:
            own.set_aside(str(table.unit), "the unit")


def set_runs_apart(learner: Callable[[Table, Settings], Discovery], run: Learning) -> None:
    """Runs beside a series have no past, so they would only spoil the fit of its trend and lags.

    They say what comes first instead, through the arrows that they decide in a graph without lags.
    They stay if they alone show a variable move.
    """
    own = _own(run)
    runs = separate_runs(table := own.table)
    if table.units is not None or not runs.any() or runs.all():
        return
    series = table.take(~runs)
    if not dependence(series) or not all(map(varies, series.columns)):
        return
    present = table.select(name for name in table.names if name not in own.calendar)
    stated = [rule for rule in own.rules if {*rule.causes, *rule.effects} <= {*present.names}]
    settings = Settings(knowledge=Knowledge(tuple(stated)), seed=run.settings.seed, jobs=1)
    found = learner(replace(present, time=None, times=None, independent=True), settings)
    for a, mark, b in found.graph.edges:
        is_tried = any(a in regime.cut or b in regime.cut for regime in table.regimes)
        is_shown = mark == "->" and is_tried and found.basis(a, b) == "experiment"
        if is_shown and (found.confidence(a, b) or 0) > _SURE:
            own.rules.append(Rule("before", (b,), (a,), "the runs", by_experiment=True))
    own.with_runs, own.table = table, series
    own.note(f"{runs.sum():,} runs have no past, so they only say what comes first")


@one_blas_thread()
def add_lags(run: Learning) -> None:
    """Find the trend, the seasons and the lags, and put the earlier values beside each row."""
    own, stated = _own(run), run.settings.lags
    table = own.table
    assert table.times is not None
    names = [name for name in table.names if name not in own.calendar]
    if not (names := [name for name in names if _changes(table, name)]):
        return
    run.progress("choosing lags", 0, 0)
    if stated is None and (copy := made_by_hand(table, names)):
        own.note(f"{copy[0]!r} is the last value of {copy[1]!r}, so no more lags were added")
        stated = 0
    check_size(table.source, len(table), len(names) * (1 + (stated or 0)))
    inner = table.select(names)
    calendar = [name for name in own.calendar if name in table and name != table.unit]
    fixed = np.concatenate([np.empty((0, len(table))), *(_basis(table, n) for n in calendar)])
    trend, periods = fixed[:0], []
    if set(calendar) <= {table.time} and not has_many_units(table):
        periods = cycles(standard_numbers(inner, but=[], most=len(names)), table.times)
        fixed = waves(table.times, periods)
        trend = (
            trend_terms(table.times) if len({r.condition for r in table.regimes}) == 1 else trend
        )
    past = select_lags(inner, names, fixed, trend, [*absorbed_groups(table, few=True)], stated)
    asked = [n for rule in own.rules for n in rule.causes + rule.effects if n not in table]
    wanted = [lagged(name, lag) for name, lag in past.lags]
    if taken := next((name for name in wanted if name in table), None):
        raise InputError(f"{table.source}: the column {taken!r} has the name of a lag; rename it")
    own.table = with_lags(table, [*wanted, *asked])
    own.past = own.table.names[len(table.names) :]
    if own.past:
        last = max(split_lag(name)[1] for name in own.past)
        own.note(
            f"causes may lie up to {last} step{'s' * (last > 1)} back, where X:{last} stands for X "
            f"then; {len(own.table):,} rows have that past (see --lags)"
        )
    _take_out_time(own, names, periods, past.trending)
    if calendar == [table.time] and not has_many_units(table):
        _join_time(own, str(table.time), past.trending, run.settings.known)


@one_blas_thread()
def absorb(run: Learning) -> None:
    """Take the trend, the seasons, the units' levels and the periods' out of the numbers."""
    own = _own(run)
    own.measured = table = own.table
    if (levels := [*absorbed_groups(table, few=table.unit is None)]) or own.terms is not None:
        own.table = with_ties_marked(table, but=[*own.calendar, *_constants(table)])
    if any(isinstance(column, TiedResiduals) for column in own.table.columns):
        run.settings = _fitting(run.settings, "copula", "copula")
    if own.terms is not None:
        own.apart += apart_given(own.table, own.terms, but=own.calendar)
        own.table = without_terms(own.table, own.terms, but=own.calendar)
    own.groups = levels
    for groups in levels:
        own.table, apart = within(own.table, groups)
        own.apart += apart
        kind = "unit" if groups is table.units else "period"
        own.note(f"the edges are those that remain given each {kind}'s own level")
    if table.units is not None and has_many_units(table):
        # Less its mean, one of a unit's rows follows from its others.
        order = np.lexsort([*standard_numbers(table, but=[], most=2), table.units])
        units, starts, sizes = np.unique(table.units[order], return_index=True, return_counts=True)
        own.rows = np.sort(np.delete(order, starts + units % sizes))


@one_blas_thread()
def read_innovations(run: Learning) -> None:
    """Find the hidden factors, and the score or the test, in what the past doesn't predict."""
    own, settings = _own(run), run.settings
    if not own.past:
        return
    table, known = own.table, {*own.past, *own.calendar}
    given = np.concatenate([_basis(table, name) for name in table.names if name in known])
    present = [c.name for c in table.columns if c.name not in known and isinstance(c, Continuous)]
    run.settings = replace(settings, factors=0)
    if not present or 2 * len(given) > len(table):
        return
    most = MOST_FACTORS if settings.factors is None else settings.factors
    found = innovations(table, present, list(own.past), given, most, settings.seed)
    own.table, own.factors = found.adjusted, own.factors + found.factors
    if count := len(found.factors):
        own.note(
            f"found {count} hidden factor{'s' * (count > 1)} in what the past doesn't predict; "
            "the edges are those that remain (see factors)"
        )
    numeric = all(isinstance(column, Continuous) for column in table.columns)
    if numeric:  # factors were taken out along straight lines
        name = "nonlinear" if found.curved and not count else None
        name = name if name or count else suits_curves(found.residuals, "score")[0]
        run.settings = _fitting(run.settings, name or "gaussian", name or "fisher")


def state_order(run: Learning) -> None:
    """Time's own order joins the knowledge. An edge that is forbidden is so at every lag."""
    own = _own(run)
    names, past = own.table.names, tuple(own.past)
    assert own.measured is not None
    own.tests = RobustTests(own.table, own.measured, own.groups, own.terms)
    own.table = own.table.take(own.rows)
    rules = [_with_past(rule, own) for rule in own.rules]
    calendar = tuple(name for name in own.calendar if name in names)
    rest = tuple(name for name in names if name not in {*past, *calendar})
    place = "the order of time"
    fixed = tuple(name for name in _constants(own.measured) if name in rest)  # with no present
    rules.append(Rule("before", tuple(n for n in rest if n not in fixed), past, place))
    rules.append(Rule("before", rest, calendar, place))
    rules.append(Rule("forbidden", names, past, place))
    rules.append(Rule("forbidden", past, calendar + fixed, place))
    parts = tuple(name for name in calendar if name not in (own.table.time, own.table.unit))
    rules.append(
        Rule("forbidden", parts, tuple(n for n in calendar if not is_kind_of_day(n)), place)
    )
    required = {(a, b) for r in rules if r.kind == "required" for a in r.causes for b in r.effects}
    own.apart = [(a, b) for a, b in own.apart if not {(a, b), (b, a)} & required]
    if (unit := own.table.unit) in names and has_many_units(own.table):
        own.apart += [(str(unit), name) for name in rest if (unit, name) not in required]
    for a, b in (*own.apart, *(pair[::-1] for pair in own.apart)):
        rules.append(Rule("forbidden", (a,), (b,), "the test among groups"))
    stated = Knowledge(tuple(rule for rule in rules if rule.causes and rule.effects))
    run.settings = replace(run.settings, knowledge=stated)


@one_blas_thread()
def retest_edges(run: Learning) -> bool:
    """True if some edges owe their support to rows that belong together. They are then barred."""
    own, graph = _own(run), run.found.graph
    assert own.tests is not None
    run.progress("testing edges", 0, 0)
    bound, barred = run.bound.required, [0] * len(graph.nodes)
    for pair in own.tests.refuted(graph) if own.retests < _MOST_RETESTS else ():
        a, b = (graph.index[name] for name in pair)
        if not (bound[b] >> a | bound[a] >> b) & 1 and {*pair}.isdisjoint(own.calendar):
            barred[a] |= 1 << b
            barred[b] |= 1 << a
            own.apart.append(pair)
    run.limits, own.retests = without_pairs(run.limits, barred), own.retests + 1
    for rules in (run.functions.base, run.functions.rules) if run.functions else ():
        rules.constraints = without_pairs(rules.constraints, barred)
    return any(barred)


def count_lags(run: Learning) -> None:
    """Say that the graph is a lagged one."""
    lags = max((split_lag(name)[1] for name in _own(run).past), default=0)
    run.found = replace(run.found, lags=lags)


def restore_rows(run: Learning) -> None:
    """The result with the rows as they were measured, for whatever is asked of it."""
    own, found = _own(run), run.found
    assert own.measured is not None
    factors = list(own.factors)
    for factor in found.factors:
        scores = np.zeros(len(own.measured))
        scores[own.rows] = factor.scores
        factors.append(replace(factor, scores=scores))
    rows = own.measured
    if own.with_runs is not None:
        whole = with_lags(own.with_runs, own.past)
        rows, observed = replace(whole, notes=rows.notes), ~undated_runs(whole)
        for at, factor in enumerate(factors):
            scores = np.zeros(len(rows))
            scores[observed] = factor.scores
            factors[at] = replace(factor, scores=scores)
    index = found.graph.index
    pairs = [pair for pair in own.apart if pair[0] in index and pair[1] in index]
    pairs = [(a, b) if index[a] < index[b] else (b, a) for a, b in pairs]
    found = replace(found, table=rows.select(found.graph.nodes), factors=tuple(factors))
    instead, unknown = dict.fromkeys(pairs, _ONLY_GROUPS), dict.fromkeys(pairs)
    run.found = amended(found, instead=instead, confidences=unknown)


def _fitting(settings: Settings, score: str, test: str) -> Settings:
    """With this score and this test, where the method needs one and none has been chosen."""
    return replace(
        settings,
        score=settings.score or (score if settings.uses_score else None),
        test=settings.test or (test if settings.uses_test else None),
    )


def _constants(table: Table) -> list[str]:
    return [name for name in table.names if not _changes(table, name)]


def _names_lags(rule: Rule, table: Table) -> bool:
    names = rule.causes + rule.effects
    return any(name not in table and split_lag(name)[0] in table for name in names)


def _is_required(name: str | None, rules: Sequence[Rule]) -> bool:
    return any(rule.kind == "required" and name in rule.causes + rule.effects for rule in rules)


def _changes(table: Table, name: str) -> bool:
    """Whether a column has more than one value in some unit."""
    if table.units is None:
        return True
    seen = ~table[name].missing
    values, units = column_basis(table[name])[:, seen], table.units[seen]
    return bool(np.abs(demeaned(values, units)).max(initial=0) > 1e-9)


def _basis(table: Table, name: str) -> Floats:
    curved = name != table.time and is_calendar(table, name)
    return column_basis(table[name], tuple(np.arange(1, 12) / 12) if curved else ())


def _take_out_time(
    own: DependentRows, names: Sequence[str], frequencies: list[float], trending: Sequence[str]
) -> None:
    table = own.table
    assert table.times is not None
    seasons, trend = (
        waves(table.times, frequencies),
        trend_terms(table.times)[: None if trending else 0],
    )
    if len(terms := np.concatenate([seasons, trend])):
        own.terms = terms
        own.factors += as_factors(table, trending, trend, TREND)
        own.factors += as_factors(table, names, seasons, SEASON)
        steps = [1 / frequency for frequency in sorted(frequencies)[:4]]
        lengths = ", ".join(f"{own:.0f}" if own >= 100 else f"{own:.3g}" for own in steps)
        found = ["a trend"] * bool(trending) + [f"cycles of {lengths} steps"] * bool(frequencies)
        own.note(f"the edges are those that remain given {' and '.join(found)} (see factors)")


def _join_time(own: DependentRows, time: str, trending: Sequence[str], known: Knowledge) -> None:
    """A random walk drifts with any clock, so the time's edges are those of the test for trends."""
    named = any(time in rule.causes + rule.effects for rule in known.rules)
    if not trending and not named:
        own.set_aside(time, "the time")
        return
    stated = [rule for rule in own.rules if time in rule.causes]
    free = [n for n in own.table.names if not any(n in rule.effects for rule in stated)]
    for kind, wanted in (("required", True), ("forbidden", False)):
        effects = tuple(name for name in free if (name in trending) == wanted and name != time)
        own.rules.append(Rule(kind, (time,), effects, "the test for a trend"))  # type: ignore[arg-type]


def _with_past(rule: Rule, own: DependentRows) -> Rule:
    if rule.kind != "forbidden":
        return rule
    parts = [(name, split_lag(name)[0]) for name in own.past]
    # No rule speaks of a variable and itself, so a wildcard doesn't take away its memory.
    earlier = [name for name, base in parts if base in rule.causes and base not in rule.effects]
    return replace(rule, causes=(*rule.causes, *earlier))
