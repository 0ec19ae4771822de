"""The direct, indirect and total effects in one graph, from rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from docause.base.errors import InputError
from docause.estimation.answer import Answer
from docause.estimation.asked import Asked
from docause.estimation.by_regression import by_regression
from docause.estimation.from_rows import with_numbers
from docause.estimation.mediation import nested_means
from docause.estimation.mediation.nested_means import Worlds
from docause.estimation.mediation.paths import Adjusting, Paths, adjusting, with_weak_effects
from docause.estimation.preparing import posed
from docause.estimation.problem import EstimationProblem
from docause.identification.estimand import cut
from docause.identification.ida import deciding_member
from docause.identification.identify import Identification
from docause.identification.query import Query

_NATURAL = (
    "The mediation formula was estimated by a multiply robust method (Tchetgen Tchetgen and "
    "Shpitser 2012): regressions of the outcome and of its predictions, each corrected by inverse "
    "probability weights. The interval comes from each row's influence."
)


def effects_from_rows(
    asked: Asked, query: Query, contrasts: Sequence[tuple[Worlds, Worlds]]
) -> tuple[Adjusting, list[Answer]] | None:
    """What was adjusted for, and an answer for each contrast. None if nothing measured serves.

    The graph is one member, and the query is without its mediators.
    """
    assert asked.table is not None
    settings, whole = asked.settings, replace(query, mediators=asked.query.mediators)
    if settings.estimator not in (None, "aipw", "regression"):
        raise InputError(
            f"the estimator {settings.estimator} can't give an effect through mediators"
        )
    question, sample = posed(asked.graph, whole, asked.table, asked.seed, asked.offered, settings)
    graph, goal = question.graph, question.estimands[0]
    member = deciding_member(graph, [goal])
    assert member is not None
    problem = EstimationProblem(question, sample, member, decides=True)
    paths = Paths.of(member.arrows, goal, graph.node_set(whole.mediators))
    for source in problem.sources:
        if source.setting & (paths.mediators | paths.witnesses | goal.outcomes):
            continue
        barred = source.unmeasured | sample.incomplete & ~paths.mediators, source.unmeasured
        arrows = cut(member.arrows, into=source.setting)
        if (held := adjusting(arrows, goal, paths, barred)) is None:
            continue
        problem.sources, used = [source], held
        if asked.offered is not None:
            earlier = graph.node_set(graph.index.keys() & asked.offered)
            used = with_weak_effects(held, arrows, goal, paths.mediators, barred, earlier)
            held = held if used.confounders else used
        methods = (partial(nested_means.estimator, paths.mediators, used, own) for own in contrasts)
        estimates = [next(by_regression(method, problem), None) for method in methods]
        remarked = [
            one.remarked(sample.independence, sample.notes).traced(
                method=_NATURAL, subpopulation=None
            )
            for one in estimates
            if one is not None
        ]
        if remarked:
            return held, [with_numbers(question, Identification(), one, query) for one in remarked]
    return None
