"""A plain factorial experiment for the knobs that no row has seen move (Fisher 1935)."""

from docause.base.experiment import Experiment
from docause.design.levels import BLOCK, design_factor, with_runs
from docause.design.plan import Plan, rounded
from docause.design.problem import DesignProblem, affordable_runs, unmoved_knobs
from docause.graphs.nodesets import members, node_set

_CRITERION = "screening"


def plan_screening(problem: DesignProblem) -> Plan:
    """Where a run costs the same however much it sets, other untried knobs with a range join."""
    costs, table, request = problem.costs, problem.found.table, problem.request
    unmoved = unmoved_knobs(problem.found, costs)
    names = sorted({*unmoved, *(problem.untried & {*costs.ranges} if costs.per_run else ())})
    targets = node_set(map(costs.variables.index, names))
    measured = costs.measurable & ~targets
    finding = f"No row shows what {', '.join(unmoved)} would change, since it never moved."
    if not (rows := affordable_runs(problem, targets, measured, request.rows or BLOCK)):
        note = f"what is left of the budget, {request.budget:g}, pays for no further run"
        return Plan((), (note,), _CRITERION, explanation=(finding,))
    cost = rounded(costs.of(targets, measured, rows))
    recorded = [costs.variables[node] for node in members(measured)]
    experiment = Experiment(names, recorded, cost, rounded(costs.utility(1, cost)), rows=rows)
    factors = [design_factor(name, costs, table) for name in names]
    levels = {one.name: [one.levels[place] for place in one.main_levels] for one in factors}
    experiment = with_runs(experiment, costs, table, request.seed, levels)
    prospect = f"These {rows:,} runs cost {cost:g}, and try each target across its range."
    return Plan((experiment,), (), _CRITERION, explanation=(finding, prospect))
