"""A question's own randomised trial, sized for an interval of a given width.

The size comes from what a prognostic score leaves of the observed spread, and is estimated again
from the runs so far, as in Stein's (1945) two-stage procedure. It never depends on the estimate
itself, so the interval keeps its level.
"""

import math
from functools import cached_property, reduce
from itertools import product
from operator import and_

import numpy as np

from docause.base.errors import InputError, unknown_name
from docause.base.experiment import Experiment, Level
from docause.design.labs import USUAL_ROWS
from docause.design.levels import MAX_RUNS, design_factor, replicated
from docause.design.plan import Plan, rough, rounded
from docause.design.problem import DesignProblem, affordable_runs, trial_causes
from docause.estimation.prognostic import prognostic_score
from docause.estimation.randomised import randomised_answer
from docause.graphs.nodesets import members, node_set
from docause.identification.query import Mention, Query, as_number, state_index, state_number
from docause.stats.intervals import critical_value
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Continuous, Table

_CRITERION = "precision"
_CHECK = {"E": 1.5, "P": 0.5}
"""A check's width in the outcome's standard deviations, for a mean and for a chance."""
_FEWEST_IN_AN_ARM = 4
_FIRST_STAGE, _LATER_STAGE = 0.75, 0.5
"""The share of the runs still needed that come next. The rest wait for a better estimate."""


def plan_for_precision(problem: DesignProblem) -> Plan:
    """The runs that should bring the trial's own interval down to the requested width."""
    query, table, width = problem.query, problem.found.table, problem.request.precision
    if query is None or table is None or width is None:
        raise InputError("the option precision needs rows, and a question to be precise about")
    trial = _Trial(problem, query, table)
    so_far = randomised_answer(table, query, trial.earlier, problem.request.seed)
    spans = [row.interval for row in so_far.rows] if so_far else [None]
    if not so_far or not so_far.rows_used or None in spans:
        total = trial.runs_for(width)
        return trial.plan(trial.stage(total, _FIRST_STAGE), 0, total, width)
    now, done = max(span[1] - span[0] for span in spans if span), so_far.rows_used
    finding = f"The {done:,} runs so far give an interval {rough(now)} wide."
    if now <= width:
        assumed = "It is still assumed that the runs are typical, and were set at random."
        return Plan((), ("the precision is reached",), _CRITERION, explanation=(finding, assumed))
    total = done * (now / width) ** 2
    return trial.plan(trial.stage(total - done, _LATER_STAGE), done, total, width, finding)


def plan_check(problem: DesignProblem) -> Plan:
    """The question's own trial, large enough to show a hidden cause that matters."""
    query, table = problem.query, problem.found.table
    assert query is not None
    assert table is not None
    trial = _Trial(problem, query, table)
    width = trial.adjustment[1] * _CHECK[query.terms[0].kind]
    total = trial.runs_for(width)
    return trial.plan(total if trial.run_cost else USUAL_ROWS, 0, total, width)


class _Trial:
    """The experiment that sets a question's causes to the values that it compares."""

    def __init__(self, problem: DesignProblem, query: Query, table: Table) -> None:
        self._problem, self._query, self._table, costs = problem, query, table, problem.costs
        for name in query.variables:
            if name not in costs.variables:
                raise unknown_name("variable", name, costs.variables)
        self._names, self._arms = _arms(problem, query, table)
        self._targets = node_set(map(costs.variables.index, self._names))
        self._measured = node_set(map(costs.variables.index, query.variables))
        if costs.of(self._targets, self._measured) == math.inf:
            setting = ", ".join(self._names)
            raise InputError(f"the costs rule out the trial that sets {setting} for {query}")
        self._measured |= node_set(n for n, price in enumerate(costs.measure) if not price)
        self.run_cost = costs.of_run(self._targets)
        graph, support = problem.found.graph, problem.found.support
        support = None if problem.found.lags else support  # as `ask` has it
        known = [support.known[graph.index[n]] for n in self._names if support and n in graph.index]
        self.earlier = graph.names(reduce(and_, known)) if len(known) == len(self._names) else []

    @cached_property
    def _plain(self) -> float:
        """The outcome's standard deviation beside its causes."""
        return _spread(self._table, self._query, self._names)

    @cached_property
    def adjustment(self) -> tuple[list[str], float]:
        """The columns of a prognostic score that is worth its price, and the spread left."""
        costs, query, width = self._problem.costs, self._query, self._problem.request.precision
        width = width or self._plain * _CHECK[query.terms[0].kind]
        for recorded in (costs.measurable | self._measured, self._measured):
            names = (costs.variables[node] for node in members(recorded | self._targets))
            table = self._table.select(name for name in names if name in self._table)
            score = prognostic_score(table, query, np.zeros(len(table), bool), self.earlier)
            if score is None or query.terms[0].kind == "P":
                break
            spread = _spread(table, query, self._names, Continuous("", score.values))
            needed = node_set(map(costs.variables.index, score.columns)) & ~self._measured
            saved = self._runs(self._plain, width) - self._runs(spread, width)
            if costs.of(0, needed) <= saved * self.run_cost:
                return score.columns, spread
        return [], self._plain

    def runs_for(self, width: float) -> float:
        """As the observed rows suggest."""
        return self._runs(self.adjustment[1], width)

    def stage(self, needed: float, share: float) -> float:
        """A share of the runs, or all of them unless the rest is dear beside setting up again."""
        setting_up = self._problem.costs.of(self._targets, self._measured)
        return needed * (share if needed * (1 - share) * self.run_cost > 2 * setting_up else 1)

    def plan(self, wanted: float, done: int, total: float, width: float, finding: str = "") -> Plan:
        """About the `wanted` runs, after those `done`, if `total` would give this width."""
        problem, arms, (columns, _) = self._problem, self._arms, self.adjustment
        costs, request, targets = problem.costs, problem.request, self._targets
        finding = finding or (
            f"No experiment has answered {self._query} yet, so a hidden cause may mislead."
        )
        measured = (self._measured | node_set(map(costs.variables.index, columns))) & ~targets
        fewest = _FEWEST_IN_AN_ARM * (2 if columns else 1)  # a score is fitted too
        if done:  # a top-up may be small, but setting up should be at most half of its bill
            setting_up = costs.of(targets, measured) / (self.run_cost * len(arms) or 1e-9)
            fewest = math.ceil(min(max(setting_up, 2), _FEWEST_IN_AN_ARM))
        each = max(math.ceil(min(wanted, MAX_RUNS) / len(arms)), fewest)
        count = affordable_runs(problem, targets, measured, request.rows or each * len(arms))
        if count < len(arms):
            note = f"{count} runs are too few to try the question's {len(arms)} settings"
            return Plan((), (note,), _CRITERION, explanation=(finding,))
        cost = rounded(costs.of(targets, measured, count))
        recorded = [costs.variables[node] for node in members(measured)]
        trial = Experiment(self._names, recorded, cost, rounded(costs.utility(1, cost)), rows=count)
        if count <= MAX_RUNS:
            trial = replicated(trial, arms, np.random.default_rng([request.seed, len(self._table)]))
        after = rough(width * math.sqrt(total / (done + count)))
        said = [
            finding,
            f"These {count:,} runs cost {cost:g}, and should give an interval {after} wide.",
        ]
        if request.precision:
            said.append(f"A width of {width:g} takes about {math.ceil(total):,} runs in all.")
        if columns and request.precision and not done:
            plain = math.ceil(self._runs(self._plain, width))
            said.append(f"Without adjusting for {', '.join(columns)} it would take {plain:,}.")
        return Plan((trial,), (), _CRITERION, explanation=tuple(said))

    def _runs(self, spread: float, width: float) -> float:
        per_arm = (2 * critical_value() * spread / width) ** 2
        return per_arm * len(self._query.terms) * len(self._arms)


def _arms(
    problem: DesignProblem, query: Query, table: Table
) -> tuple[list[str], list[tuple[Level, ...]]]:
    """The causes, and each setting of them that the question compares."""
    if not (names := trial_causes(query)):
        raise InputError(
            "the option precision is for a mean, a chance or a difference, with the same "
            "variables in each do()"
        )

    def levels(one: Mention) -> list[Level]:
        factor, column = design_factor(one.variable, problem.costs, table), table[one.variable]
        if one.value is None:
            return [factor.levels[place] for place in factor.main_levels]
        if not factor.is_numeric or (number := as_number(one.value)) is None:
            states = getattr(column, "states", ())
            return [states[state_index(one.variable, one.value, states)]]
        if (
            one.variable in problem.costs.ranges
            and not factor.points[0] <= number <= factor.points[-1]
        ):
            raise InputError(f"{one} lies outside what the costs allow {one.variable} to be set to")
        return [number]

    each = (product(*map(levels, sorted(term.do))) for term in query.terms)
    return names, list(dict.fromkeys(arm for arms in each for arm in arms))


def _spread(table: Table, query: Query, causes: list[str], *others: Continuous) -> float:
    """The outcome's standard deviation beside its causes. A chance's is at most a half."""
    term = query.terms[0]
    if term.kind == "P":
        return 0.5
    column = table[term.outcomes[0].variable]
    if isinstance(column, Continuous):
        values = column.values
    else:
        values = np.array([*map(state_number, column.states), None], np.float64)[column.codes]
    given = [*(table[name] for name in causes), *others]
    rows = ~np.isnan(values) & ~np.any([own.missing for own in given], axis=0)
    if rows.sum() < 2 * _FEWEST_IN_AN_ARM:
        raise InputError(f"too few rows hold numbers for {column.name} to size a trial")
    inputs = Inputs.of(given, rows)
    fit = WeightedLeastSquares(design(inputs.values, inputs.linear()), values[rows])
    return float(fit.loo_residuals.std())
