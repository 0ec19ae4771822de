"""The usual learners on a streamed data set's evidence.

Each is run on the count tables known so far, which notes the others that it asks for; one pass
counts those, and it is run again, until it asks for nothing new. That last run has seen only exact
counts of all rows. Moments are all known from the start.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import and_, or_

from docause.base.threads import Progress, silent
from docause.discovery.amending import amended
from docause.discovery.confidence.decisive import arrow_lead, evidence_in_rows
from docause.discovery.evidence import Evidence, Learning, Prepared, Result
from docause.discovery.knowledge.order import closure, joined
from docause.discovery.methods import (
    Problem,
    best_dag,
    learn_by_score,
    search_of,
    summarised,
)
from docause.discovery.missing_values.measured import Measured
from docause.discovery.missing_values.missingness import experiments_shown
from docause.discovery.order_search.search import Searched
from docause.discovery.preparing.screening import Screened
from docause.discovery.relations import Determined
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse, step
from docause.stats.independence.independence import ChiSquaredTest
from docause.stats.protocols import IndependenceTest, Score
from docause.streams.counted import DryRun
from docause.streams.dataset import NeedsRowsError
from docause.streams.evidence import Spreads, StreamedCounts, StreamedRegressions, Summed
from docause.streams.exceptions import exceptions
from docause.streams.passes import Passes
from docause.streams.schema import Schema
from docause.tables.table import Table

CURVED = "the numbers depart from straight lines with Gaussian noise"

_PLAUSIBLE_DAGS = 48
_IDLE_PASSES = 1
"""The passes in a row that may change nothing before the order search ends."""


@dataclass
class StreamEvidence(Evidence):
    """Sums over all rows. A sample takes the stages that need single rows."""

    schema: Schema
    passes: Passes
    sums: Summed | Spreads
    sample: Screened
    measured: Measured | None = None
    """The sample with and without its missing cells, if the sums are of filled rows."""

    def screened(self, settings: Settings) -> Screened:
        """The sample."""
        return self.sample

    def prepared(self, run: Learning, settings: Settings) -> Prepared:
        """The score of all rows."""
        _check_no_factors(run)
        plain = Problem(
            self.sums.score(), run.bound, *experiments_shown(run.rows, incomplete=False)
        )
        problem = run.functions.scoring(plain, run.rows) if run.functions else plain
        if problem.score is not plain.score:
            raise NeedsRowsError(CURVED)
        return Prepared(problem, partial(self._weight, problem), self.measured)

    def tested(self, run: Learning) -> tuple[IndependenceTest, tuple[str, ...]]:
        """The test of all rows."""
        _check_no_factors(run)
        own, name = run.settings, run.functions and run.functions.test_name
        if name != own.test and isinstance(self.sums, Spreads):
            raise NeedsRowsError(CURVED)
        assert isinstance(self.sums, StreamedCounts | Spreads)
        statistic = self.sums.statistic()
        return ChiSquaredTest(run.rows.names, statistic, own.test_level, own.test_tolerance), ()

    def settled(self, work: Callable[[], Result]) -> Result:
        """The result of work that asks for sums, with those that its reasons will ask for."""
        if not isinstance(counts := self.sums, Summed):
            return work()

        def with_reasons_asked() -> Result:
            if isinstance(found := work(), Discovery) and not counts.wants:
                counts.ask_reasons(found)
            return found

        return counts.settled(with_reasons_asked)

    def best_dag(self, problem: Problem, settings: Settings, progress: Progress) -> Relation:
        """The best DAG that the method finds."""
        if isinstance(self.sums, Summed) and settings.method == "order":
            return _refined(self.sums, problem, settings).parents
        return self._after_dry_run(best_dag, problem, settings)

    def best_class(self, problem: Problem, settings: Settings, progress: Progress) -> Discovery:
        """Its class, with confidences and reasons."""
        if isinstance(self.sums, Summed) and settings.method == "order":
            searched = _refined(self.sums, problem, settings)
            return self.settled(partial(summarised, problem, searched))
        return self._after_dry_run(learn_by_score, problem, settings)

    def exceptions(self, sample: Table, functions: Sequence[Determined]) -> list[Table]:
        """A few rows that break each function, if any does, from one pass."""
        return exceptions(self.schema, self.passes, sample, functions)

    def qualified(self, found: Discovery) -> Discovery:
        """The result with a note on what the sample decided."""
        sample = found.table
        assert sample is not None
        tried = any(name in sample for regime in sample.regimes for name in regime.cut)
        judged = ["equivalences"] * bool(found.equivalences) + ["hidden causes"] * tried
        if isinstance(sums := self.sums, StreamedRegressions) and sums.sampled:
            names = ", ".join(sample.names[node] for node in members(sums.sampled))
            judged.append(f"the causes of {names} (by the score {sums.name})")
        note = f"{' and '.join(judged)} were judged on a sample of {len(sample):,} rows"
        return amended(found, notes=[note] * bool(judged))

    def _weight(
        self, problem: Problem, cause: int, effect: int, common: NodeSet
    ) -> tuple[int, float]:
        """The rows that set one end of an arrow, and the nats by which they favour it."""
        sums, ends, given = self.sums, 1 << cause | 1 << effect, list(members(common))
        if isinstance(sums, StreamedRegressions) and ends & sums.sampled:
            return evidence_in_rows(sums.sample, sums.scorer, cause, effect, common)
        rows = self.schema.rows
        before = arrow_lead(sums.score(ends), cause, effect, given) if rows(ends) else 0.0
        lead = arrow_lead(problem.score, cause, effect, given)
        return rows(1 << cause) + rows(1 << effect) - 2 * rows(ends), round(lead - before, 4)

    def _after_dry_run(
        self,
        search: Callable[[Problem, Settings, Progress], Result],
        problem: Problem,
        settings: Settings,
    ) -> Result:
        """A run on the sample first notes the tables that will be wanted."""
        if isinstance(self.sums, Summed):
            score = DryRun(problem.score.names, self.sums.sample_score, problem.score)
            search(replace(problem, score=score), settings, silent)
            self.sums.count()
        return self.settled(partial(search, problem, settings, silent))


def _check_no_factors(run: Learning) -> None:
    if run.adjusted:
        raise NeedsRowsError("hidden factors are drawn for single rows")


def _refined(evidence: Summed, problem: Problem, settings: Settings) -> Searched:
    """The order search on all rows, from the sample's DAG.

    Trying every variable in every family that the search meets would take most of the counting.
    So only the best DAG's families try all, and the search keeps to the pairs that this shows.
    """
    dag = best_dag(replace(problem, score=evidence.sample_score), settings, silent)
    allowed, samples = problem.constraints.allowed, None
    if settings.effort is None:
        settings, samples = replace(settings, effort=evidence.effort), _PLAUSIBLE_DAGS
    before = _before_sampled(dag, evidence.sampled, problem.constraints.order)
    near, idle = (
        evidence.settled(partial(_near, evidence.near_miss, problem.score, allowed, dag)),
        0,
    )
    most = sum(map(int.bit_count, dag))
    while True:
        narrow = replace(problem.constraints, allowed=list(map(and_, allowed, near)), order=before)
        searched = search_of(
            replace(problem, constraints=narrow, start=dag), settings, silent, samples
        )
        shown = partial(
            _near, evidence.near_miss, searched.score or problem.score, allowed, searched.parents
        )
        if sum(map(int.bit_count, searched.parents)) > most:
            # What the search asked for on the way to these further edges is of no more use.
            evidence.forget_wants()
            dag, near = searched.parents, list(map(or_, near, evidence.settled(shown)))
            most, idle = sum(map(int.bit_count, dag)), 0
            continue
        wider = list(map(or_, near, shown()))
        idle = idle + 1 if (tuple(dag), near) == (searched.parents, wider) else 0
        if idle > _IDLE_PASSES or (wider == near and not evidence.wants):
            evidence.forget_wants()
            return searched
        evidence.count()
        dag, near = searched.parents, list(map(or_, near, shown()))


def _before_sampled(dag: Relation, sampled: NodeSet, order: Relation) -> Relation:
    """The order, in which what the sample puts above a variable that it judges now stays there.

    An edge into that variable would gain more on all rows if it were turned round, right or not.
    """
    if not sampled:
        return order
    above = [own & ~sampled if sampled >> v & 1 else 0 for v, own in enumerate(closure(dag))]
    return closure(joined(above, order))


def _near(loss: float, score: Score, allowed: Relation, dag: Relation) -> Relation:
    """The pairs that share a family, or of which one nearly pays as a parent of the other."""
    children, found = reverse(dag), []
    for child, own in enumerate(dag):
        parents, below = list(members(own)), reach(1 << child, children)
        others = list(members(allowed[child] & ~own & ~below))
        floor = score.family(child, parents) - loss
        scores = score.toggled(child, parents, others)
        misses = node_set(v for v, one in zip(others, scores, strict=True) if one > floor)
        found.append((own | misses | step(children[child], dag)) & ~(1 << child))
    return list(map(or_, found, reverse(found)))
