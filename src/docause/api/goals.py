"""What the verbs need for a goal: all the rows, and the best setting as an answer."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from docause.api.models import learned_or_given, rows_with
from docause.api.options import Options
from docause.api.sources import Opened
from docause.base.blas import one_blas_thread
from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.base.names import split_lag
from docause.base.threads import in_stage
from docause.design.costs import Costs, read_costs
from docause.design.goals.goal import Goal
from docause.discovery.result import Discovery, as_discovery
from docause.estimation.answer import Answer
from docause.estimation.answering import answer
from docause.estimation.settings import AskSettings
from docause.identification.query import Query, Term

if TYPE_CHECKING:
    from docause.formats.objects import Model
    from docause.models.network import Network

_SIMULATED_RUNS = 20_000


def with_all_rows(model: Model, opened: Opened, costs: Any) -> tuple[Discovery, Costs]:
    """The model with its rows and their costs. A column that never moved is no node, yet counts."""
    found, table = as_discovery(model), rows_with(model, opened)
    if opened.data is None and (opened.table is not None or opened.study is not None):
        table = opened.rows()
    if table is not None and found.lags:
        table = table.select(name for name in table.names if not split_lag(name)[1])
    names = found.graph.nodes if table is None else table.sorted().names
    kept = opened.record.costs if opened.record else None
    ignored = (*found.set_aside, *(table.set_aside if table is not None else ()))
    prices = read_costs(kept if costs is None else costs, names, ignored=ignored)
    return replace(found, table=table, blocks=found.blocks * (opened.data is None)), prices


def with_wider_runs(found: Answer, known: Discovery, query: Query) -> Answer:
    """The answer, as runs that set other factors beside its causes leave it."""
    if known.table is None or found.own_trial or not any(own.cut for own in known.table.regimes):
        return found
    from docause.design.goals.effects import with_surface

    return with_surface(found, known, query)


def ask_best(
    opened: Opened, goal: Goal, costs: Any, options: Options, settings: AskSettings
) -> Answer:
    """`ask`, for `max` and `min`."""
    if opened.sites is not None:
        raise InputError("a best setting needs the rows in one place, and sites keep theirs")
    usual = vars(AskSettings(settings.confidence))
    if stated := [name for name, own in vars(settings).items() if own != usual[name]]:
        raise InputError(f"the option {stated[0]} doesn't apply to a best setting")
    model = learned_or_given(opened, options)
    with in_stage(options.progress, "estimating"):
        return best_of(model, opened, goal, costs, options.settings.seed, settings.confidence)


@one_blas_thread()
def best_of(
    model: Model, opened: Opened, goal: Goal, costs: Any, seed: int, confidence: float = 0.95
) -> Answer:
    """The best setting from the rows or, without any, from a network."""
    from docause.design.goals.best_setting import best_answer
    from docause.design.goals.fitted import FittedGoal
    from docause.models.network import Network

    found, prices = with_all_rows(model, opened, costs)
    if found.table is None and isinstance(model, Network):
        return _best_of_network(model, goal, prices, seed, confidence)
    if found.table is None:
        raise InputError("a best setting needs rows or a network; give the graph rows with --data")
    stated = not isinstance(model, Discovery) and not found.graph.has_hidden_causes
    return best_answer(FittedGoal(goal, found, prices, seed, trusting=stated), confidence)


def _best_of_network(
    network: Network, goal: Goal, costs: Costs, seed: int, confidence: float
) -> Answer:
    """By exact inference where every factor has states, and else from simulated runs."""
    import numpy as np

    from docause.design.goals.best_setting import best_answer
    from docause.design.goals.fitted import FittedGoal, goal_factors
    from docause.design.labs import SimulatedLab

    lab = SimulatedLab(network, seed)
    found = Discovery(network.graph, table=lab.observe(_SIMULATED_RUNS))
    factors = goal_factors(goal, found, costs)
    if not goal.limits and not goal.prices and all(own.name in network.states for own in factors):
        term = Term("E" if goal.outcome.value is None else "P", (goal.outcome,), goal.factors)
        every = answer(network, Query((term,)), seed=seed, settings=AskSettings(confidence))
        allowed = {own.name: own for own in factors}
        rows = [
            row
            for row in every.rows
            if row.value is not None
            and all(allowed[n].allows(state) for n, state in row.at.items())
        ]
        if rows:
            best = max(rows, key=lambda row: goal.sign * (row.value or 0.0))
            return replace(every, query=goal.text, formula=None, rows=[best])
    generator = np.random.default_rng(seed)
    runs = {
        own.name: [own.levels[k] for k in generator.integers(len(own.levels), size=_SIMULATED_RUNS)]
        for own in factors
    }
    recorded = [name for name in goal.variables if name not in runs]
    rows_run = lab.run(Experiment(list(runs), recorded, 0, 0, rows=_SIMULATED_RUNS, runs=runs))
    fitted = FittedGoal(goal, replace(found, table=rows_run), costs, seed=seed)
    found_best = best_answer(fitted, confidence)
    note = f"The numbers come from {_SIMULATED_RUNS:,} runs simulated from the network."
    return replace(found_best, notes=[*found_best.notes, note], rows_used=None)
