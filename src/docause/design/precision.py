"""A question's own randomised trial, sized for an interval of a given width.

The size comes from the spread that is left in the observed rows, and is estimated again from the
runs so far, as in Stein's (1945) two-stage procedure. It never depends on the estimate itself, so
the interval keeps its level.
"""

import math
from itertools import product

import numpy as np

from docause.base.errors import InputError
from docause.base.experiment import Experiment, Level
from docause.design.levels import MAX_RUNS, design_factor, replicated
from docause.design.plan import Plan, rough, rounded
from docause.design.problem import DesignProblem, affordable_runs
from docause.estimation.randomised import randomised_answer
from docause.graphs.nodesets import members
from docause.identification.query import Mention, Query, as_number, state_index, state_number
from docause.stats.intervals import critical_value
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Continuous, Table

_FEWEST_IN_AN_ARM = 4
_FIRST_STAGE = 0.75
"""The share of the estimated runs that come first. The rest wait for a better estimate."""


def plan_for_precision(problem: DesignProblem) -> Plan:
    """The runs that should bring the trial's own interval down to the requested width."""
    query, table, costs, request = (
        problem.query,
        problem.found.table,
        problem.costs,
        problem.request,
    )
    if query is None or table is None or request.precision is None:
        raise InputError("the option precision needs rows, and a question to be precise about")
    graph, width = problem.found.graph, request.precision
    names, arms = _arms(problem, query, table)
    targets = graph.node_set(names)
    measured = graph.node_set(query.variables) & ~targets
    if costs.of(targets, measured) == math.inf:
        raise InputError(f"the costs rule out the trial that sets {', '.join(names)} for {query}")
    measured |= sum(1 << node for node, price in enumerate(costs.measure) if not price) & ~targets
    so_far = randomised_answer(table, query, seed=request.seed)
    spans = [row.interval for row in so_far.rows] if so_far else [None]
    if so_far and so_far.rows_used and None not in spans:
        now, done = max(span[1] - span[0] for span in spans if span), so_far.rows_used
        finding = f"The {done:,} runs so far give an interval {rough(now)} wide."
        if now <= width:
            return Plan((), ("the precision is reached",), "precision", explanation=(finding,))
        total = done * (now / width) ** 2
        wanted = total - done
    else:
        finding = (
            f"No experiment has answered {query}, and a hidden cause could mislead observation."
        )
        per_arm = (2 * critical_value() * _spread(table, query, names) / width) ** 2
        done, total = 0, per_arm * len(query.terms) * len(arms)
        wanted = total * (_FIRST_STAGE if costs.of_run(targets) else 1)
    each = max(math.ceil(min(wanted, MAX_RUNS) / len(arms)), _FEWEST_IN_AN_ARM)
    count = affordable_runs(problem, targets, measured, request.rows or each * len(arms))
    if count < len(arms):
        note = f"{count} runs are too few to try the question's {len(arms)} settings"
        return Plan((), (note,), "precision", explanation=(finding,))
    cost, after = (
        rounded(costs.of(targets, measured, count)),
        width * math.sqrt(total / (done + count)),
    )
    recorded = [graph.nodes[node] for node in members(measured)]
    trial = Experiment(names, recorded, cost, rounded(costs.utility(1, cost)), rows=count)
    if count <= MAX_RUNS:
        trial = replicated(trial, arms, np.random.default_rng([request.seed, len(table)]))
    prospect = (
        f"These {count:,} runs cost {cost:g}, and should make it about {rough(after)} wide. "
        f"A width of {width:g} takes about {math.ceil(total):,} runs in all."
    )
    return Plan((trial,), (), "precision", explanation=(finding, prospect))


def _arms(
    problem: DesignProblem, query: Query, table: Table
) -> tuple[list[str], list[tuple[Level, ...]]]:
    """The causes, and each setting of them that the question compares."""
    names = sorted(one.variable for one in query.terms[0].do)
    same = all(sorted(one.variable for one in term.do) == names for term in query.terms)
    if not names or not same or query.ratio or query.compliers or query.terms[0].among:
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


def _spread(table: Table, query: Query, causes: list[str]) -> float:
    """The outcome's standard deviation beside its causes. A chance's is at most a half."""
    term = query.terms[0]
    if term.kind == "P":
        return 0.5
    column = table[term.outcomes[0].variable]
    if isinstance(column, Continuous):
        values = column.values
    else:
        values = np.array([*map(state_number, column.states), None], np.float64)[column.codes]
    rows = ~np.isnan(values) & ~np.any([table[name].missing for name in causes], axis=0)
    if rows.sum() < 2 * _FEWEST_IN_AN_ARM:
        raise InputError(f"too few rows hold numbers for {column.name} to size a trial")
    inputs = Inputs.of([table[name] for name in causes], rows)
    fit = WeightedLeastSquares(design(inputs.values, inputs.linear()), values[rows])
    return float(fit.loo_residuals.std())
