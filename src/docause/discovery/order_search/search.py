"""The default learner, for any score: best order score search (BOSS; Andrews et al. 2023).

A score that has a quicker form, `rough`, is searched twice: with that, and then from its best DAG.
For categories it is qNML, after which comes the form of the adaptive score that suits the rows; for
curves it is the score of a sample, whose clearest arrows then stay. Further sweeps show what else
is plausible.
"""

from dataclasses import dataclass
from operator import attrgetter, methodcaller

import numpy as np

from docause.base.errors import InputError, LimitError
from docause.base.threads import Progress, silent
from docause.discovery.knowledge.order import is_acyclic, joined
from docause.discovery.order_search.annealing import Annealer
from docause.discovery.order_search.crossover import grown
from docause.discovery.order_search.efforts import Work, work_for
from docause.discovery.order_search.interactions import joint_causes
from docause.discovery.order_search.restarts import Elsewhere, in_form
from docause.discovery.order_search.sweeps import Parents, Sweeper
from docause.graphs.nodesets import Relation
from docause.stats.protocols import Score
from docause.stats.scores.adaptive import AdaptiveScore

MAX_VARIABLES = 10_000
_ROUGH = attrgetter("rough")


@dataclass(frozen=True)
class Searched:
    """The best DAG found, and DAGs drawn in about the proportion of their probability."""

    parents: Parents
    plausible: tuple[Parents, ...]
    final: bool = False
    """Whether `parents` must be reported as it is, whatever the plausible DAGs say."""
    score: Score | None = None
    """The form of the score that decided, if that is not the one that was given."""


def search_orders(
    score: Score,
    *,
    allowed: Relation | None = None,
    required: Relation | None = None,
    order: Relation = (),
    effort: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
    start: Relation | None = None,
    samples: int | None = None,
    elsewhere: Elsewhere | None = None,
) -> Searched:
    """Search for the DAG with the best score, from the DAG `start` if one is given.

    `allowed` and `required` hold each variable's parents, and `order` those that stand before
    it, parents or not. `samples` overrides the number of plausible DAGs that goes with the effort.
    """
    work = work_for(effort, samples)
    work = work if getattr(score, "worth_restarts", True) else work.without_restarts()
    allowed, required = _constraints(len(score.names), allowed, required)
    if not allowed:
        return Searched((), ((),) * work.samples)
    generator, parents = np.random.default_rng(seed), _first_dag(start, allowed, required, order)
    stage, rough = "searching", getattr(score, "rough", None)

    def roughly(work: Work) -> tuple[Parents, Relation]:
        """The best DAG, and the order with the arrows that a sample of the rows has settled."""
        with Sweeper(rough or score, required, order, work, jobs) as sweeper:
            annealer = Annealer(sweeper, allowed, generator, in_form(elsewhere, _ROUGH))
            best = annealer.improve(parents, progress, "searching")
            if isinstance(score, AdaptiveScore) and sweeper.compiled is rough:
                progress("looking for joint causes", 0, 0)
                more = joint_causes(score, sweeper, allowed, best.parents)
                return grown(best.parents, more, order), order
            if type(rough) is type(score) and not work.thorough:
                return best.parents, joined(annealer.settled(best), order)
            return best.parents, order

    if isinstance(score, AdaptiveScore) and work.rounds:
        (parents, order), stage = roughly(work.first_stage()), "refining"
        fit = methodcaller("fitted", parents, thorough=work.thorough)
        fitted, elsewhere = fit(score), in_form(elsewhere, fit)
        score, work = fitted, work.second_stage()
    elif isinstance(score, AdaptiveScore):
        score, work = score.rough, work.only_stage()
    elif rough is not None:
        parents, order = roughly(work.only_stage())
        stage, work = "refining", work.on_all_rows()
    else:
        work = work.only_stage()
    with Sweeper(score, required, order, work, jobs) as sweeper:
        annealer = Annealer(sweeper, allowed, generator, elsewhere)
        best = annealer.improve(parents, progress, stage)
        return Searched(best.parents, annealer.wander(best, progress), score=score)


def _constraints(
    size: int, allowed: Relation | None, required: Relation | None
) -> tuple[Parents, Parents]:
    if size > MAX_VARIABLES:
        raise LimitError(f"the order search takes up to {MAX_VARIABLES:,} variables, not {size:,}")
    everything, needed = (1 << size) - 1, tuple(required or [0] * size)
    if not is_acyclic(needed):
        raise InputError("the required edges form a cycle")
    given = allowed or [everything] * size
    return tuple((given[v] | needed[v]) & everything & ~(1 << v) for v in range(size)), needed


def _first_dag(
    start: Relation | None, allowed: Parents, required: Parents, order: Relation
) -> Parents:
    """The start, as far as it agrees with the knowledge."""
    given = zip(start or required, allowed, required, strict=True)
    parents = tuple(own & may | must for own, may, must in given)
    return parents if is_acyclic(joined(parents, order)) else required
