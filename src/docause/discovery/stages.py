"""What each stage of `learn` reads from the run and writes to it. `pipeline.py` has the order."""

from dataclasses import replace
from functools import partial

from docause.base.blas import one_blas_thread
from docause.base.names import split_lag
from docause.discovery.amending import amended
from docause.discovery.confidence import decisive
from docause.discovery.confidence.calibration import calibrated
from docause.discovery.deterministic import augmenting
from docause.discovery.evidence import Learning
from docause.discovery.factors.adjusting import MOST_FACTORS, adjust_for_factors
from docause.discovery.knowledge.citations import Citations
from docause.discovery.measurement_error.relearning import with_measurement_error
from docause.discovery.methods import learn_by_test, redrawn
from docause.discovery.missing_values import missingness
from docause.discovery.missing_values.structural_em import has_missing_cells
from docause.discovery.order_search.crossover import changed_alike
from docause.discovery.order_search.search import Searched
from docause.discovery.preparing import jci
from docause.discovery.preparing.sparseness import further_price
from docause.discovery.score_based import exact
from docause.discovery.settings import Settings
from docause.graphs.nodesets import node_set
from docause.stats.scores.scores import CATEGORICAL_SCORES, penalty_for
from docause.tables.combining import concat


def screen_columns(run: Learning) -> None:
    """Set aside what can't be a variable, and read the knowledge about the rest."""
    run.screened = run.evidence.screened(run.settings)
    run.table, run.limits = run.screened.table, run.screened.constraints
    run.notes = list(run.screened.notes)


def find_conditions(run: Learning) -> None:
    """Soft interventions and conditions become contexts. Pairs that no row holds get no edge."""
    run.contexts, notes = jci.find_contexts(run.rows, run.settings.baseline)
    run.notes += notes
    if run.settings.method == "exact":
        exact.check_size(len(run.rows.columns) + len(run.contexts))
    if has_missing_cells(run.rows):
        run.apart = missingness.never_together(run.rows)
        run.limits = missingness.without_pairs(run.limits, run.apart)


def find_functions(run: Learning) -> None:
    """The exact functions that can be found without a graph."""
    run.progress("looking for functions", 0, 0)
    rows = run.evidence.as_measured(run.rows)
    run.functions = augmenting.first_functions(rows, run.limits, run.settings)


def find_factors(run: Learning) -> None:
    """Hidden causes that move many columns. All that follows is learned given them."""
    most, named = run.settings.factors, {run.settings.score, run.settings.test}
    if most == 0 or run.adjusted or named & {*CATEGORICAL_SCORES, "g2", "chi2"}:
        return
    run.progress("looking for hidden factors", 0, 0)
    allowed, functions = run.screened.constraints.allowed, run.functions
    causeless = node_set(node for node, own in enumerate(allowed) if not own)
    choices = functions.rules.choices if functions else ()
    computed = {choice.function.variable for choice in choices}
    most = most or MOST_FACTORS
    run.adjusted = adjust_for_factors(run.rows, causeless, computed, most, run.settings.seed)
    if run.adjusted:
        count = len(run.adjusted.factors)
        run.notes.append(
            f"found {count} hidden factor{'s' * (count > 1)}, taken to have no measured causes; "
            f"the edges are those that remain given {'them' if count > 1 else 'it'} "
            "(see factors)"
        )


def prepare_score(run: Learning) -> None:
    """Tests take soft interventions as they are, so a score also finds conditions' targets."""
    if run.settings.uses_score or any(own.condition is not None for own in run.contexts):
        run.progress("preparing", 0, 0)
        run.prepared = run.evidence.prepared(run, _searching(run.settings))


def search_by_score(run: Learning) -> None:
    """The class of the best DAG, over the columns and the contexts."""
    assert run.prepared is not None
    found = run.evidence.best_class(run.prepared.problem, run.settings, run.progress)
    run.found = replace(found, notes=(*run.prepared.notes, *found.notes))


def price_rare_edges(run: Learning) -> bool:
    """True if edges are so rare that the default price rises. Only a table is read twice."""
    assert run.prepared is not None
    settings, problem = run.settings, run.prepared.problem
    if settings.score or settings.edge_penalty is not None or run.prepared.weigh is None:
        return False
    dag = decisive.member_of(run.found.graph, problem.constraints)
    if settings.method != "order" or not (more := further_price(problem.score, dag)):
        return False
    run.settings = replace(settings, edge_penalty=penalty_for(None, len(dag), None) + more)
    return True


def allow_for_measurement_error(run: Learning) -> None:
    """The edges among true levels. Those of a score that was named stay its own."""
    assert run.prepared is not None
    settings, table, run.dependences = run.settings, run.prepared.linear, None
    if table is None or settings.method != "order" or settings.score:
        return
    if not run.contexts and any(split_lag(name)[1] for name in table.names):
        return
    computed = run.functions.computed if run.functions else 0
    if any(regime.cut for regime in table.regimes) or (computed and not run.contexts):
        return
    run.progress("looking for errors of measurement", 0, 0)
    penalty = penalty_for(None, len(table.columns), settings.edge_penalty)
    problem, contexts = run.prepared.problem, len(run.contexts)
    run.found, run.dependences = with_measurement_error(
        run.found, problem, table, contexts, computed, penalty
    )


def heed_measured_cells(run: Learning) -> None:
    """Take away the edges that only filled cells support, and add those that they hid."""
    assert run.prepared is not None
    problem, measured = run.prepared.problem, run.prepared.measured
    if measured is not None and measured.incomplete:
        dag = decisive.member_of(run.found.graph, problem.constraints)
        if (kept := measured.mended(dag, problem.constraints, adds=False)) != dag:
            mended = measured.mended(kept, problem.constraints, adds=True)
            order = problem.constraints.order
            plausible = [changed_alike(own, dag, mended, order) for own in run.found.plausible]
            run.found = redrawn(replace(run.found, plausible=plausible), problem, mended)


def open_thin_arrows(run: Learning) -> None:
    """Take back the arrows for which experiments gave too few rows."""
    assert run.prepared is not None
    problem, weigh, settled = run.prepared.problem, run.prepared.weigh, run.evidence.settled
    if weigh and (thin := settled(partial(decisive.thin_arrows, run.found, problem, weigh))):
        run.prepared = run.prepared._replace(problem=decisive.not_showing(problem, thin))
        run.found = settled(partial(decisive.opened, run.found, run.prepared.problem, thin))


def allow_for_filled_cells(run: Learning) -> None:
    """No edge is surer than the rows that really hold it can make it."""
    assert run.prepared is not None
    if run.prepared.measured is not None:
        constraints = run.prepared.problem.constraints
        run.found = missingness.capped_by_measured_rows(
            run.found, run.prepared.measured, constraints
        )


def drop_contexts(run: Learning) -> None:
    """The graph over the columns alone, with the arrows that the contexts decided."""
    assert run.prepared is not None
    if run.contexts:
        run.found = jci.without_contexts(run.found, run.contexts, run.rows, run.prepared.problem)


def search_by_test(run: Learning) -> None:
    """PC, UnCaDo, FCI or RFCI, or FCI from the score's DAG, with equivalences allowed for."""
    settings, size, start, run.targets = run.settings, len(run.limits.allowed), None, {}
    target_notes: list[str] = []
    if run.prepared is not None:
        problem = run.prepared.problem
        best = run.evidence.best_class(problem, _searching(settings), run.progress)
        extended = decisive.member_of(best.graph, problem.constraints)
        names = problem.score.names[:size]
        run.targets = jci.inferred_targets(extended, run.contexts, names)
        target_notes = jci.target_notes(extended, run.contexts, names, problem.score)
        dags = [
            tuple(own & (1 << size) - 1 for own in dag[:size])
            for dag in (extended, *best.plausible)
        ]
        start = Searched(dags[0], tuple(dags[1:])) if settings.uses_score else None
    run.progress("testing independence", 0, 0)
    test, notes = run.evidence.tested(run)
    learner = partial(learn_by_test, settings=settings, start=start, progress=run.progress)
    if run.functions is None:
        found = run.evidence.settled(partial(learner, test, run.limits))
    else:
        found = run.evidence.settled(partial(run.functions.testing, learner, test))
    run.found = replace(found, targets=run.targets, notes=(*notes, *target_notes, *found.notes))


def find_joint_functions(run: Learning) -> bool:
    """Look-ups with several inputs, where the graph suggests them. True if one matters to it."""
    assert run.functions is not None
    run.progress("looking for functions", 0, 0)
    before, run.functions = (
        run.functions,
        augmenting.further_functions(run.functions, run.found.graph),
    )
    return run.functions is not before and (
        run.settings.uses_test
        or (run.functions.bound, run.functions.constraints) != (before.bound, before.constraints)
    )


def list_equivalences(run: Learning) -> None:
    """Report the functions, and the sets that could take the place of the edges that are drawn."""
    assert run.functions is not None
    run.found = augmenting.with_equivalences(run.found, run.functions)


def check_functions(run: Learning) -> bool:
    """True if rows outside the sample break one of its functions. They then join the sample."""
    fresh = [one for one in run.found.determined if one not in run.checked]
    run.checked = (*run.checked, *fresh)
    if breaking := fresh and run.evidence.exceptions(run.rows, fresh):
        run.table = concat([run.rows, *breaking])
    return bool(breaking)


def mark_unknown_pairs(run: Learning) -> None:
    """Draw `??` between columns that share no row."""
    run.found = missingness.with_unknown_pairs(run.found, run.apart)


@one_blas_thread()
def heed_responses(run: Learning) -> bool:
    """True, at most once, if an arrow points at a target from something that responds to it."""
    from docause.discovery.hidden_causes.do_see_tests import citing_responses, heeding_responses
    from docause.discovery.hidden_causes.establishing import Judge
    from docause.stats.independence.comparisons import Comparisons

    if run.unheeded is not None:
        run.found = citing_responses(run.found, run.unheeded, run.limits)
    if run.judge is not None:
        return False
    run.progress("comparing experiments", 0, 0)
    comparisons = Comparisons(jci.with_targets(run.given_factors, run.found.targets))
    run.judge = Judge(comparisons, comparisons.trials)
    if run.settings.hidden_causes:
        return False
    if heeding := heeding_responses(run.found.graph, run.judge, run.limits):
        run.unheeded, run.limits = run.limits, heeding
    return heeding is not None


@one_blas_thread()
def mark_hidden_causes(run: Learning) -> None:
    """Draw the hidden causes that experiments show, whether or not any were allowed for."""
    from docause.discovery.hidden_causes.do_see_tests import with_disagreements
    from docause.discovery.hidden_causes.establishing import LEVEL, TOLERANCE
    from docause.discovery.hidden_causes.semi_markov import with_experiments

    assert run.judge is not None
    settings, found = run.settings, run.found
    if settings.hidden_causes:
        level = LEVEL if settings.level is None else settings.level / 100
        judge = replace(run.judge, level=level, tolerance=settings.tolerance or TOLERANCE)
        run.found = replace(with_experiments(found, judge, run.limits), tolerance=judge.tolerance)
    else:
        run.found = with_disagreements(found, run.judge, run.unheeded or run.limits)


def cite_knowledge(run: Learning) -> None:
    """Say what was known of each pair, and add what screening and the source have to say."""
    known = run.screened.constraints
    found = replace(
        run.found,
        constraints=known,
        table=run.table,
        factors=run.adjusted.factors if run.adjusted else (),
        set_aside=run.screened.set_aside,
        notes=(*run.notes, *run.found.notes),
    )
    run.found = run.evidence.qualified(amended(found, said=Citations(found.graph, known)))


def calibrate(run: Learning) -> None:
    """Turn the confidences into frequencies, and open the arrows that are barely favoured."""
    run.progress("weighing directions", 0, 0)
    weigh, test = run.prepared.weigh if run.prepared else None, run.evidence.calibration_test()
    # The factors' scores go with the rows as they were given, and the filled rows are sorted.
    measured = run.prepared.measured if run.prepared and not run.adjusted else None
    filled = measured.filled if measured else None
    run.found = run.evidence.settled(
        partial(calibrated, run.found, weigh, test, filled, run.dependences)
    )


def _searching(settings: Settings) -> Settings:
    return settings if settings.uses_score else Settings(seed=settings.seed, jobs=settings.jobs)
