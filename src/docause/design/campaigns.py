"""The whole loop, unattended: learn, plan, run the best experiment, and learn again."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.design.costs import Costs, read_costs
from docause.design.labs import Lab
from docause.design.planning import needs_all_rows, plan_model
from docause.design.problem import Request, check_budget, check_count
from docause.design.studies.conforming import as_numbers, inherited, ranged, read_alike
from docause.design.studies.learning import learn_stacked
from docause.design.studies.storage import is_study
from docause.design.studies.study import Study
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings, split_keywords
from docause.graphs.graph import Graph
from docause.tables.combining import concat
from docause.tables.options import TableOptions
from docause.tables.reading import read_sources
from docause.tables.table import Table


@dataclass(frozen=True)
class Step:
    """An experiment that was run, and the graph that all rows then gave."""

    experiment: Experiment
    graph: Graph


@dataclass(frozen=True)
class Campaign:
    """How a campaign went."""

    found: Discovery = field(repr=False)
    """What all rows show. Its `table` holds them."""
    steps: tuple[Step, ...] = field(repr=False)
    spent: float
    """By these steps, so not what a study had spent before."""
    stopped: str
    """Why it ended."""


def run_campaign(
    source: Any,
    lab: Lab,
    *,
    costs: Any = None,
    run_cost: float | None = None,
    question: str | None = None,
    budget: float | None = None,
    rows: int | None = None,
    chance: float | None = None,
    precision: float | None = None,
    most_experiments: int = 100,
    on_step: Callable[[Step], None] | None = None,
    **keywords: Any,
) -> Campaign:
    """Run experiments until the budget is spent or none is likely to change anything.

    The source is a table, with the keywords of `learn`, or a study. A study gives the costs, the
    question and the budget that aren't stated, and records each step, so a later call resumes.

    Args:
        source: The first rows, or a study.
        lab: What runs an experiment and returns its rows, such as a `SimulatedLab`.
        costs: The prices of setting and of measuring each variable: a file or a mapping.
        run_cost: The price of one run.
        question: What the experiments are for, as in `plan`.
        budget: The most to spend in all.
        rows: The size of every experiment.
        chance: The least chance of changing the graph or the answer that is worth an experiment.
        precision: The width that the question's interval should reach.
        most_experiments: Stop after so many.
        on_step: Is called with each step once it is done.
    """
    check_count("most_experiments", most_experiments)
    store, costs, question, budget = _opened(source, keywords, costs, question, budget)
    run_cost = store.run_cost if run_cost is None else run_cost
    request = Request(
        question=question,
        rows=rows,
        chance=chance,
        precision=precision,
        seed=store.seed,
        unattended=True,
    )
    found, steps, spent, repeats = store.learn(), list[Step](), 0.0, 0
    while len(steps) < most_experiments:
        known, names = found, found.graph.nodes
        if needs_all_rows(found, costs, request):
            known, names = replace(found, table=(table := store.table())), table.sorted().names
        prices = read_costs(costs, names, ignored=found.set_aside).with_run_cost(run_cost)
        left = None if budget is None else max(budget - spent, 0.0)
        if not (plan := plan_model(known, prices, replace(request, budget=left))):
            why = "; ".join(plan.notes) or "no possible experiment adds anything"
            return Campaign(found, tuple(steps), spent, why)
        experiment = _sized(plan[0], rows)
        if not store.add(lab.run(experiment), experiment):
            if (repeats := repeats + 1) > 2:
                raise InputError("the lab keeps giving rows that the study has already")
            continue
        found, spent, repeats = store.learn(), spent + experiment.cost, 0
        steps.append(Step(experiment, found.graph))
        if on_step:
            on_step(steps[-1])
    return Campaign(found, tuple(steps), spent, f"the limit of {most_experiments} experiments")


def _sized(experiment: Experiment, rows: int | None) -> Experiment:
    return replace(experiment, rows=experiment.rows or rows)


class _RowStore(Protocol):
    """Where a campaign keeps its rows."""

    seed: int
    run_cost: float | None

    def learn(self) -> Discovery: ...

    def table(self) -> Table: ...

    def add(self, rows: Any, experiment: Experiment) -> bool: ...


class _InMemory:
    def __init__(self, table: Table, reading: TableOptions, settings: Settings) -> None:
        self._table, self._reading, self._settings = table, reading, settings
        self.seed, self._blocks = settings.seed, [len(table)]
        self.run_cost: float | None = None

    def learn(self) -> Discovery:
        found = learn_stacked(self._table, self._blocks, self._reading, self._settings)
        return replace(found, blocks=tuple(self._blocks))

    def table(self) -> Table:
        return self._table

    def add(self, rows: Any, experiment: Experiment) -> bool:
        options = TableOptions(do=experiment.targets, soft=experiment.soft)
        options = inherited(rows, options, self._reading, self._table, ())
        more = read_alike(rows, options, self._table, new_states=True)
        self._table = replace(concat([self._table, more]), source=self._table.source)
        self._blocks.append(len(more))
        return True


class _InStudy:
    def __init__(self, study: Study) -> None:
        self._study, self.seed = study, study.status().settings.seed
        self.run_cost: float | None = study.status().costs.per_run or None

    def learn(self) -> Discovery:
        return self._study.learn()

    def table(self) -> Table:
        return self._study.table()

    def add(self, rows: Any, experiment: Experiment) -> bool:
        return self._study.add(
            rows, do=experiment.targets, soft=experiment.soft, cost=experiment.cost, new_states=True
        ).counted


def _opened(
    source: Any, keywords: dict[str, Any], costs: Any, question: str | None, budget: float | None
) -> tuple[_RowStore, Costs | Any, str | None, float | None]:
    """The store, with the costs, the question and the budget that apply."""
    reading, settings = split_keywords(keywords)
    check_budget(budget)
    if not (isinstance(source, str) or hasattr(source, "__fspath__")) or not is_study(source):
        table = read_sources(source, reading)
        prices = read_costs(costs, table.names, ignored=table.set_aside)
        table = as_numbers(table, ranged(prices, table))
        return _InMemory(table, reading, settings), costs, question, budget
    if keywords:
        raise InputError(f"a study keeps its own settings, so {next(iter(keywords))} can't apply")
    study = source if isinstance(source, Study) else Study(source)
    record = study.status()
    limits = [limit for limit in (budget, record.remaining) if limit is not None]
    costs = record.costs if costs is None else costs
    return _InStudy(study), costs, question or record.question, min(limits, default=None)
