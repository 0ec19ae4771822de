"""The last step of learning: what the rows of experiments say about hidden causes."""

from collections.abc import Callable
from dataclasses import replace

from docause.base.blas import one_blas_thread
from docause.discovery.hidden_causes.do_see_tests import heeding_responses, with_disagreements
from docause.discovery.hidden_causes.establishing import LEVEL, TOLERANCE, Judge
from docause.discovery.hidden_causes.semi_markov import with_experiments
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.preparing.jci import with_targets
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.stats.independence.comparisons import Comparisons
from docause.tables.table import Table


@one_blas_thread()
def with_confounding(
    found: Discovery,
    table: Table,
    constraints: Constraints,
    settings: Settings,
    learn: Callable[[Constraints], Discovery],
) -> Discovery:
    """The result with the hidden causes that experiments show, whether or not any were allowed."""
    comparisons = Comparisons(with_targets(table, found.targets))
    judge = Judge(comparisons, comparisons.trials)
    if not settings.hidden_causes:
        if heeding := heeding_responses(found.graph, judge, constraints):
            found = _citing_responses(learn(heeding), constraints, heeding)
        return with_disagreements(found, judge, constraints)
    level = LEVEL if settings.level is None else settings.level / 100
    judge = replace(judge, level=level, tolerance=settings.tolerance or TOLERANCE)
    return replace(with_experiments(found, judge, constraints), tolerance=judge.tolerance)


def _citing_responses(found: Discovery, stated: Constraints, heeding: Constraints) -> Discovery:
    """The learner takes what responses forbid for knowledge, which the user never gave."""

    def explain(a: str, b: str) -> str:
        for cause, effect in ((a, b), (b, a)):
            x, y = found.graph.index[cause], found.graph.index[effect]
            drawn = found.graph.links.children[x] >> y & 1
            if drawn and (stated.allowed[x] & ~heeding.allowed[x]) >> y & 1:
                return f"It points {cause} -> {effect} because {effect} moves when {cause} is set."
        return found.why(a, b)

    return replace(found, explain=explain)
