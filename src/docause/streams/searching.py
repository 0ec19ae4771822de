"""The usual learners on a streamed data set's evidence.

Each is run on the count tables known so far, which notes the others that it asks for; one pass
counts those, and it is run again, until it asks for nothing new. That last run has seen only exact
counts of all rows. Moments are all known from the start.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations
from operator import and_, or_

from docause.base.threads import silent
from docause.discovery.confidence.decisive import arrow_lead, opened_where_thin
from docause.discovery.constraint_based.uncado import TOLERANCE
from docause.discovery.deterministic.augmenting import Functions
from docause.discovery.methods import (
    Problem,
    best_dag,
    learn_by_score,
    learn_by_test,
    search_of,
    summarised,
)
from docause.discovery.order_search.search import Searched
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse, step
from docause.stats.independence.independence import ChiSquaredTest
from docause.stats.protocols import Score
from docause.streams.counted import DryRun
from docause.streams.evidence import Spreads, StreamedCounts

Evidence = StreamedCounts | Spreads

_EFFORT_ON_ALL_ROWS = 1
"""Unless an effort is stated. The usual one has been spent on the sample by then."""
_PLAUSIBLE_DAGS = 48
_IDLE_PASSES = 1
"""The passes in a row that may change nothing before the order search ends."""
_NEAR_MISS = 10.0
"""The nats that a further parent may lose, and still be tried in other families."""


def by_test(evidence: Evidence, problem: Problem, functions: Functions) -> Discovery:
    """What a method that tests finds."""
    settings = functions.settings
    dag = _best_dag(evidence, problem, settings) if settings.uses_score else None
    tolerance = (settings.tolerance or TOLERANCE) if settings.method == "uncado" else None
    names, level = functions.table.names, settings.level or 0.01
    test = ChiSquaredTest(names, evidence.statistic(), level, tolerance)
    learner = partial(learn_by_test, settings=settings, dag=dag, progress=silent)
    return evidence.settled(lambda: _with_reasons_asked(evidence, functions.testing(learner, test)))


def by_score(evidence: Evidence, problem: Problem, settings: Settings) -> Discovery:
    """What a method that searches with a score finds."""
    if isinstance(evidence, StreamedCounts) and settings.method == "order":
        learner = partial(summarised, problem, _refined(evidence, problem, settings))
    else:
        learner = partial(learn_by_score, problem, settings, silent)
        if isinstance(evidence, StreamedCounts):
            learn_by_score(_rehearsed(evidence, problem), settings, silent)
            evidence.count()
    found = evidence.settled(lambda: _with_reasons_asked(evidence, learner()))
    opening = partial(opened_where_thin, found, problem, partial(_weight, evidence, problem))
    return evidence.settled(lambda: _with_reasons_asked(evidence, opening()[0]))


def _best_dag(evidence: Evidence, problem: Problem, settings: Settings) -> Relation:
    if isinstance(evidence, StreamedCounts):
        if settings.method == "order":
            return _refined(evidence, problem, settings).parents
        best_dag(_rehearsed(evidence, problem), settings, silent)
        evidence.count()
    return evidence.settled(partial(best_dag, problem, settings, silent))


def _rehearsed(evidence: StreamedCounts, problem: Problem) -> Problem:
    score = DryRun(problem.score.names, evidence.sample_score, problem.score)
    return replace(problem, score=score)


def _refined(evidence: StreamedCounts, problem: Problem, settings: Settings) -> Searched:
    """The order search on all rows, from the sample's DAG.

    Trying every variable in every family that the search meets would take most of the counting.
    So only the best DAG's families try all, and the search keeps to the pairs that this shows.
    """
    dag = best_dag(replace(problem, score=evidence.sample_score), settings, silent)
    allowed, samples = problem.constraints.allowed, None
    if settings.effort is None:
        settings, samples = replace(settings, effort=_EFFORT_ON_ALL_ROWS), _PLAUSIBLE_DAGS
    near, idle = evidence.settled(partial(_near, problem.score, allowed, dag)), 0
    while True:
        narrow = replace(problem.constraints, allowed=list(map(and_, allowed, near)))
        searched = search_of(
            replace(problem, constraints=narrow, start=dag), settings, silent, samples
        )
        shown = partial(_near, searched.score or problem.score, allowed, searched.parents)
        wider = list(map(or_, near, shown()))
        idle = idle + 1 if (tuple(dag), near) == (searched.parents, wider) else 0
        if idle > _IDLE_PASSES or (wider == near and not evidence.wants):
            evidence.forget_wants()
            return searched
        evidence.count()
        dag, near = searched.parents, list(map(or_, near, shown()))


def _near(score: Score, allowed: Relation, dag: Relation) -> Relation:
    """The pairs that share a family, or of which one nearly pays as a parent of the other."""
    children, found = reverse(dag), []
    for child, own in enumerate(dag):
        parents, below = list(members(own)), reach(1 << child, children)
        others = list(members(allowed[child] & ~own & ~below))
        floor = score.family(child, parents) - _NEAR_MISS
        scores = score.toggled(child, parents, others)
        misses = node_set(v for v, one in zip(others, scores, strict=True) if one > floor)
        found.append((own | misses | step(children[child], dag)) & ~(1 << child))
    return list(map(or_, found, reverse(found)))


def _with_reasons_asked(evidence: Evidence, found: Discovery) -> Discovery:
    """Reasons are worked out on demand, so their tables must be counted while that is possible."""
    if isinstance(evidence, StreamedCounts) and not evidence.wants:
        for pair in combinations(found.graph.nodes, 2):
            found.why(*pair)
    return found


def _weight(
    evidence: Evidence, problem: Problem, cause: int, effect: int, common: NodeSet
) -> tuple[int, float]:
    """The rows that set one end of an arrow, and the nats by which they favour its direction."""
    ends, given = 1 << cause | 1 << effect, list(members(common))
    rows = evidence.rows(1 << cause) + evidence.rows(1 << effect) - 2 * evidence.rows(ends)
    before = arrow_lead(evidence.score(ends), cause, effect, given)
    lead = arrow_lead(problem.score, cause, effect, given)
    return rows, round(lead - (before if evidence.rows(ends) else 0.0), 4)
