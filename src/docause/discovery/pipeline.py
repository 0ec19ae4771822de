"""From evidence to a class of graphs: the stages of `learn`, in order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from docause.base.threads import Progress, silent
from docause.discovery import stages
from docause.discovery.bootstrap import with_bootstrap
from docause.discovery.deterministic.reporting import with_shared_confidence
from docause.discovery.evidence import Evidence, Learning
from docause.discovery.preparing.one_hot import find_one_hot, with_one_hot
from docause.discovery.preparing.problems import TableEvidence
from docause.discovery.preparing.screening import check_size
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.discovery.temporal import stages as temporal
from docause.discovery.temporal.lasting_confounders import open_lasting_confounders
from docause.tables.table import Table

Step = Callable[[Learning], bool | None]


@dataclass(frozen=True)
class Stage:
    """One step, and when it is taken."""

    step: Step
    when: Callable[[Learning], object] = lambda _: True
    back_to: Step | None = None
    """Where to go on if the step returns True: it has overturned what the graph was learned on."""


def _has_rows(run: Learning) -> bool:
    return run.table is not None


def _by_score(run: Learning) -> bool:
    return not run.settings.uses_test


def _has_experiments(run: Learning) -> bool:
    return _has_rows(run) and any(name in run.rows for r in run.rows.regimes for name in r.cut)


def _has_targets(run: Learning) -> bool:
    return _has_experiments(run) or (_has_rows(run) and any(r.shifted for r in run.rows.regimes))


def _resample(run: Learning) -> None:
    learner = partial(_learn_resample, run.found.set_aside)
    found = with_bootstrap(run.found, run.rows, run.settings, learner, run.progress)
    run.found = with_shared_confidence(found)


GRAPH = (
    Stage(stages.screen_columns),
    Stage(stages.find_conditions, _has_rows),
    Stage(stages.find_functions, _has_rows),
    Stage(stages.find_factors, _has_rows),
    Stage(stages.prepare_score),
    Stage(stages.search_by_score, _by_score),
    Stage(stages.price_rare_edges, _by_score, back_to=stages.prepare_score),
    Stage(stages.allow_for_measurement_error, _by_score),
    Stage(stages.heed_measured_cells, _by_score),
    Stage(stages.open_thin_arrows, _by_score),
    Stage(stages.allow_for_filled_cells, _by_score),
    Stage(stages.drop_contexts, _by_score),
    Stage(stages.search_by_test, lambda run: run.settings.uses_test),
    Stage(stages.find_joint_functions, _has_rows, back_to=stages.prepare_score),
    Stage(stages.list_equivalences, _has_rows),
    Stage(stages.check_functions, _has_rows, back_to=stages.find_functions),
    Stage(stages.mark_unknown_pairs),
    Stage(stages.heed_responses, _has_targets, back_to=stages.find_functions),
    Stage(stages.mark_hidden_causes, _has_experiments),
    Stage(stages.cite_knowledge),
)
"""The stages that give a graph, which each resample goes through as well."""

STAGES = (*GRAPH, Stage(_resample, lambda run: run.settings.bootstrap), Stage(stages.calibrate))

FOR_DEPENDENT_ROWS = (
    Stage(temporal.find_variables),
    Stage(lambda run: temporal.set_runs_apart(learn_table, run)),
    Stage(temporal.add_lags, temporal.has_time),
    Stage(temporal.absorb),
    Stage(temporal.read_innovations),
    Stage(temporal.state_order),
    *STAGES[: len(GRAPH)],
    Stage(temporal.retest_edges, back_to=stages.prepare_score),
    Stage(temporal.count_lags),
    Stage(open_lasting_confounders),
    *STAGES[len(GRAPH) :],
    Stage(temporal.restore_rows),
)


def learn_from(
    evidence: Evidence,
    settings: Settings,
    progress: Progress = silent,
    stages: Sequence[Stage] = STAGES,
) -> Discovery:
    """The class of graphs that the evidence, its experiments and the knowledge leave."""
    run, steps, at = Learning(evidence, settings, progress), [own.step for own in stages], 0
    while at < len(stages):
        stage, at = stages[at], at + 1
        if stage.when(run) and stage.step(run) and stage.back_to:
            at = steps.index(stage.back_to)
    return run.found


def learn_table(table: Table, settings: Settings, *, progress: Progress = silent) -> Discovery:
    """The same for rows in memory, whose columns are the variables."""
    return learn_from(TableEvidence(table), settings, progress)


def learn_encoded(table: Table, settings: Settings, *, progress: Progress = silent) -> Discovery:
    """The same for a user's table, which may have one-hot columns, a time and a unit."""
    check_size(table.source, len(table), len(table.columns))
    if groups := find_one_hot(table, settings.known):
        wholes = {name: one.column.name for one in groups for name in one.states}
        settings = replace(settings, knowledge=settings.known.renamed(table.names, wholes))
        table = with_one_hot(table, groups)
    if table.times is None and table.units is None and not settings.lags:
        return learn_table(table, settings, progress=progress)
    return learn_from(temporal.DependentRows(table), settings, progress, FOR_DEPENDENT_ROWS)


def _learn_resample(gone: Mapping[str, str], table: Table, settings: Settings) -> Discovery:
    return learn_from(TableEvidence(table, gone), settings, stages=GRAPH)
