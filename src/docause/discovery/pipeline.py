"""From a table to a class of graphs: screen the columns, prepare the evidence, run the method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from docause.base.threads import Progress, silent
from docause.discovery.bootstrap import with_bootstrap
from docause.discovery.confidence.decisive import with_thin_edges_open
from docause.discovery.deterministic.augmenting import Functions, learn_augmented
from docause.discovery.deterministic.reporting import with_shared_confidence
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import (
    Problem,
    best_dag,
    citing_knowledge,
    learn_by_score,
    learn_by_test,
    redrawn,
)
from docause.discovery.missing_values.gaps import (
    allow_for_gaps,
    never_together,
    with_unknown_pairs,
    without_pairs,
)
from docause.discovery.missing_values.measured import Measured
from docause.discovery.missing_values.structural_em import has_gaps
from docause.discovery.preparing.jci import (
    Context,
    find_contexts,
    inferred_targets,
    target_notes,
    with_targets,
    without_contexts,
)
from docause.discovery.preparing.problems import chosen_test, prepare
from docause.discovery.preparing.screening import check_size, screen
from docause.discovery.result import Discovery
from docause.discovery.score_based import exact
from docause.discovery.settings import Settings
from docause.graphs.nodesets import members
from docause.tables.table import Table


def learn_table(table: Table, settings: Settings, *, progress: Progress = silent) -> Discovery:
    """The class of graphs that the rows, their experiments and the knowledge leave."""
    found = _learn_screened({}, table, settings, progress)
    if not settings.bootstrap:
        return found
    assert found.table is not None
    learner = partial(_learn_screened, found.set_aside)
    return with_shared_confidence(with_bootstrap(found, found.table, settings, learner, progress))


def _learn_screened(
    gone: Mapping[str, str], table: Table, settings: Settings, progress: Progress = silent
) -> Discovery:
    """`gone` holds the columns that were set aside before, which the knowledge may still name."""
    check_size(table.source, len(table), len(table.columns))
    table, constraints, set_aside, notes = screen(table, settings.known, gone)
    found = citing_knowledge(_learn(table, constraints, settings, progress), constraints)
    return replace(found, table=table, set_aside=set_aside, notes=(*notes, *found.notes))


def _learn(
    table: Table, constraints: Constraints, settings: Settings, progress: Progress
) -> Discovery:
    contexts, notes = find_contexts(table, settings.baseline)
    if settings.method == "exact":
        exact.check_size(len(table.columns) + len(contexts))
    apart = never_together(table) if has_gaps(table) else None
    if apart is not None:
        constraints = without_pairs(constraints, apart)
    learner = partial(_by_test if settings.uses_test else _by_score, contexts, progress)

    def within(limits: Constraints) -> Discovery:
        found = learn_augmented(table, limits, settings, learner)
        return found if apart is None else with_unknown_pairs(found, apart)

    found = within(constraints)
    if any(name in table for regime in table.regimes for name in regime.cut):
        from docause.discovery.hidden_causes.confounding import with_confounding

        found = with_confounding(found, table, constraints, settings, within)
    return replace(found, notes=(*notes, *found.notes))


def _by_score(contexts: Sequence[Context], progress: Progress, functions: Functions) -> Discovery:
    table, settings = functions.table, functions.settings
    problem, gappy, scorer, measured, notes = prepare(functions, contexts, settings, progress)
    found = learn_by_score(problem, settings, progress)
    if measured is not None and measured.patchy:
        found = _pruned(found, problem, measured)
    found, problem = with_thin_edges_open(found, problem, gappy, scorer)
    if measured is not None:
        found = allow_for_gaps(found, measured, problem.constraints)
    found = replace(found, notes=(*notes, *found.notes))
    return without_contexts(found, contexts, table, problem)


def _pruned(found: Discovery, problem: Problem, measured: Measured) -> Discovery:
    """The result without the edges that only filled cells support, and with those they hid."""
    dag = found.graph.to_pdag().extension()
    assert dag is not None
    kept = measured.mended(dag, problem.constraints, adds=False)
    if kept == dag:
        return found
    return redrawn(found, problem, measured.mended(kept, problem.constraints, adds=True))


def _by_test(contexts: Sequence[Context], progress: Progress, functions: Functions) -> Discovery:
    """Tests take soft interventions as they are, so a score first finds the conditions' targets."""
    from docause.discovery.constraint_based.uncado import TOLERANCE
    from docause.stats.independence.independence import make_test

    table, settings = _unset(functions.table, functions.constraints), functions.settings
    tolerance = (settings.tolerance or TOLERANCE) if settings.method == "uncado" else None
    name, notes = chosen_test(functions, contexts)
    build = partial(make_test, name=name, level=settings.level or 0.01, tolerance=tolerance)
    test, dag, targets = build(table), None, {}
    if settings.uses_score or any(context.condition is not None for context in contexts):
        searching = settings
        if not settings.uses_score:
            searching = Settings(seed=settings.seed, jobs=settings.jobs)
        problem = prepare(functions, contexts, searching, progress).problem
        extended = best_dag(problem, searching, progress)
        if targets := inferred_targets(extended, contexts, table.names):
            test = build(with_targets(table, targets))
        notes += tuple(target_notes(extended, contexts, table.names, problem.score))
        size = len(table.columns)
        dag = [own & (1 << size) - 1 for own in extended[:size]] if settings.uses_score else None
    found = functions.testing(
        partial(learn_by_test, settings=settings, dag=dag, progress=progress), test
    )
    return replace(found, targets=targets, notes=(*notes, *found.notes))


def _unset(table: Table, constraints: Constraints) -> Table:
    """To a test, what was set in every row is one more variable, though it has no causes."""
    always = {table.names[node] for node in members(constraints.randomised)}
    regimes = [replace(r, cut=tuple(n for n in r.cut if n not in always)) for r in table.regimes]
    return replace(table, regimes=tuple(regimes))
