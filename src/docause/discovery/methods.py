"""The methods by name. They see a score or a test, so they run without rows too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, permutations

from docause.base.threads import Progress, silent
from docause.discovery.amending import amended
from docause.discovery.confidence.model_averaging import summarise, total_score
from docause.discovery.knowledge.order import honours, joined, nearest_sequence, tiered
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.order_search.restarts import Elsewhere
from docause.discovery.order_search.search import Searched, search_orders
from docause.discovery.result import Discovery
from docause.discovery.score_based.exact import Optimum, search_exactly
from docause.discovery.score_based.ges import search_classes
from docause.discovery.score_based.hill_climbing import (
    TABU_STEPS,
    climb,
    grow_in_order,
)
from docause.discovery.settings import Settings
from docause.graphs.nodesets import NodeSet, Relation, reverse, topological_order
from docause.native.order_search.boss import TIE
from docause.stats.protocols import IndependenceTest, Score


@dataclass(frozen=True)
class Problem:
    """What a method that searches with a score is given."""

    score: Score
    constraints: Constraints
    targets: Sequence[NodeSet] = ()
    """What each experiment set."""
    shown: Relation = ()
    """For each node, those whose edge with it was oriented by an experiment not among `targets`."""
    start: Relation | None = None
    """A good DAG that is already known, from which the order search goes on."""
    filled_targets: Sequence[NodeSet] | None = None
    """What each experiment set, if cells were filled: to the score they all measured everything."""
    recipe: Callable[[], Score] | None = None
    """What makes the score again in another process."""

    @property
    def known(self) -> list[NodeSet]:
        """For each node, those whose arrows into it no member of the class turns round."""
        known = self.constraints.known
        return [a | b for a, b in zip(known, self.shown, strict=True)] if self.shown else known


def learn_by_score(problem: Problem, settings: Settings, progress: Progress) -> Discovery:
    """The class of the best DAG that the method finds, with confidences and reasons."""
    if settings.method == "exact":
        return _learn_exactly(problem, settings, progress)
    if settings.method == "order":
        return summarised(problem, search_of(problem, settings, progress, samples=None))
    return _around(problem, best_dag(problem, settings, progress), settings)


def best_dag(problem: Problem, settings: Settings, progress: Progress) -> Relation:
    """The parents of each node in the best DAG that the method finds."""
    search = _SEARCHES[settings.method]
    dag = search(problem, settings, progress)
    if honours(dag, problem.constraints.order):
        return dag
    return search(
        _in_tiers(problem, _short_search(problem, settings, progress)), settings, progress
    )


def _in_tiers(problem: Problem, dag: Relation) -> Problem:
    """For a search that knows only of single arrows: every variable in a tier, as `dag` has it."""
    own = problem.constraints
    preferred = topological_order(dag, reverse(dag))
    allowed = tiered(own.allowed, nearest_sequence(preferred, own.order), own.order)
    return replace(problem, constraints=replace(own, allowed=joined(allowed, own.required)))


def learn_by_test(
    test: IndependenceTest,
    constraints: Constraints,
    settings: Settings,
    start: Searched | None,
    progress: Progress,
) -> Discovery:
    """PC, UnCaDo, FCI or RFCI, or else FCI started from the DAG that a score found."""
    from docause.discovery.constraint_based.fci import learn_fci, learn_fci_from, learn_rfci
    from docause.discovery.constraint_based.pc import learn_pc
    from docause.discovery.constraint_based.uncado import learn_uncado

    if start is not None:
        return learn_fci_from(
            start.parents,
            test,
            constraints,
            plausible=start.plausible,
            depth=settings.depth,
            progress=progress,
        )
    learner = {"pc": learn_pc, "uncado": learn_uncado, "fci": learn_fci, "rfci": learn_rfci}
    colliders = settings.colliders or "majority"
    return learner[settings.method](
        test, constraints, colliders=colliders, depth=settings.depth, progress=progress
    )


def search_of(
    problem: Problem, settings: Settings, progress: Progress, samples: int | None = 0
) -> Searched:
    """The order search's best DAG, and so many plausible ones; None leaves that to the effort."""
    executor, recipe = settings.executor, problem.recipe
    return search_orders(
        problem.score,
        allowed=problem.constraints.allowed,
        required=problem.constraints.required,
        order=problem.constraints.order,
        effort=settings.effort,
        start=problem.start,
        samples=samples,
        elsewhere=Elsewhere(executor, recipe) if executor and recipe else None,
        seed=settings.seed,
        jobs=settings.jobs,
        progress=progress,
    )


def _short_search(problem: Problem, settings: Settings, progress: Progress) -> Relation:
    short = Settings(effort=1, seed=settings.seed, jobs=settings.jobs)
    return search_of(problem, short, progress).parents


def _k2(problem: Problem, settings: Settings, progress: Progress) -> Relation:
    """K2 needs an order. Where the tiers leave it open, a short order search fills it in."""
    dag = _short_search(problem, settings, progress)
    order = nearest_sequence(
        topological_order(dag, reverse(dag)), joined(dag, problem.constraints.order)
    )
    return grow_in_order(
        problem.score, problem.constraints, order, max_parents=settings.max_parents
    )


def _ges(problem: Problem, settings: Settings, progress: Progress) -> Relation:
    """With experiments or required edges, GES can stop short of the best class on any number of
    rows (Wang et al. 2017). It then goes on from whatever a short order search finds."""
    score, constraints = problem.score, problem.constraints
    targets = problem.targets if problem.filled_targets is None else problem.filled_targets
    search = partial(search_classes, score, constraints, targets, progress=progress)
    dag = search()
    if not any(targets) and not any(constraints.required):
        return dag
    other = _short_search(replace(problem, start=dag), settings, progress)
    gain = total_score(score, other) - total_score(score, dag)
    return search(start=other) if gain > TIE else dag


def _optimum(problem: Problem, settings: Settings, progress: Progress) -> Optimum:
    return search_exactly(
        problem.score,
        problem.constraints,
        max_parents=settings.max_parents,
        jobs=settings.jobs,
        progress=progress,
    )


_SEARCHES: dict[str, Callable[[Problem, Settings, Progress], Relation]] = {
    "order": lambda *given: search_of(*given).parents,
    "exact": lambda *given: _optimum(*given).parents,
    "ges": _ges,
    "gies": _ges,
    "k2": _k2,
    "hill-climbing": lambda own, _, progress: climb(own.score, own.constraints, progress=progress),
    "tabu": lambda own, _, progress: climb(
        own.score, own.constraints, patience=TABU_STEPS, progress=progress
    ),
}


def redrawn(found: Discovery, problem: Problem, dag: Relation) -> Discovery:
    """The result with another DAG's class in place of its own."""
    plausible = tuple(map(tuple, found.plausible))
    again = summarised(problem, Searched(tuple(dag), plausible, final=True))
    return replace(again, notes=found.notes, arrows=found.arrows, true_levels=found.true_levels)


def summarised(problem: Problem, searched: Searched) -> Discovery:
    """The class that a search found, with confidences and reasons."""
    return summarise(
        problem.score, searched, problem.constraints, targets=problem.targets, known=problem.known
    )


def _around(problem: Problem, dag: Relation, settings: Settings) -> Discovery:
    """A DAG's class, with confidences from the graphs near it."""
    quick = Settings(effort=0, seed=settings.seed, jobs=settings.jobs)
    near = search_of(replace(problem, start=dag), quick, silent, samples=None).plausible
    return summarised(problem, Searched(tuple(dag), near, final=True))


def _learn_exactly(problem: Problem, settings: Settings, progress: Progress) -> Discovery:
    progress("scoring families", 0, 0)
    optimum, names = _optimum(problem, settings, progress), problem.score.names
    if not honours(optimum.parents, problem.constraints.order):
        tiers = _in_tiers(problem, _short_search(problem, settings, progress))
        note = "exact only within tiers that fit the stated order, so without arrows' probabilities"
        found = _around(problem, _optimum(tiers, settings, progress).parents, settings)
        return amended(found, notes=[note])
    found = _around(problem, optimum.parents, settings)
    chances = optimum.arrows.tolist()
    arrows = {(names[a], names[b]): chances[a][b] for a, b in permutations(range(len(names)), 2)}
    pairs = list(combinations(names, 2))
    confidences = {(a, b): min(arrows[a, b] + arrows[b, a], 1.0) for a, b in pairs}
    for a, mark, b in found.graph.edges:
        if mark == "->":
            confidences[(a, b) if (a, b) in confidences else (b, a)] = arrows[a, b]
    said = {
        (a, b): f"Over all DAGs, {a} -> {b} has probability {arrows[a, b]:.3g} "
        f"and {b} -> {a} has {arrows[b, a]:.3g}."
        for a, b in pairs
    }
    notes = []
    if (limit := optimum.max_parents) is not None and settings.max_parents is None:
        notes.append(f"exact among the DAGs with at most {limit} parents each; see max_parents")
    return amended(replace(found, arrows=arrows), said=said, confidences=confidences, notes=notes)
