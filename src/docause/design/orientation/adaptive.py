"""Plans for one experiment at a time, where each is chosen knowing how the last turned out."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from docause.base.experiment import Experiment, Outcome
from docause.base.threads import tracked
from docause.design.orientation.chain_component import Branch, ChainComponent, Pair
from docause.design.orientation.criteria import precedence
from docause.design.orientation.evaluation import EXACT_NODES, CriterionEvaluator, Evaluation
from docause.design.orientation.policies import Totals
from docause.design.orientation.query_component import QueryComponent
from docause.design.plan import Plan, rounded
from docause.design.problem import DesignProblem
from docause.graphs.markov_equivalence import closed, open_components
from docause.graphs.nodesets import members

MOST_OUTCOMES = 16
"""The most outcomes listed for one experiment."""

_WORK = 150_000
"""What the components past `EXACT_NODES` share for each attempt: roughly a tenth of a second."""
_LEAST_WORK = 10_000
_MOST_EDGES_LISTED = 40_000


def plan_adaptively(problem: DesignProblem) -> Plan:
    """The experiments on all chain components, or on those that bear on the question."""
    pdag, costs, query = closed(problem.graph), problem.sized_costs, problem.query
    criterion, seed = problem.request.criterion or "optimal", problem.request.seed
    if query is None:
        components = [ChainComponent(pdag, nodes, costs) for nodes in open_components(pdag)]
        return problem.sized(_ranked(components, criterion, seed, helpful_only=False))
    component = QueryComponent(problem.graph, pdag, query, costs)
    if not component.places:
        return Plan((), (f"No direction of an open edge would identify {query}.",), criterion)
    return problem.sized(_ranked([component], criterion, seed, helpful_only=True))


def _ranked(
    components: Sequence[ChainComponent], criterion: str, seed: int, *, helpful_only: bool
) -> Plan:
    """The experiments, best first, with the totals of following the criterion.

    Under `optimal`, `helpful_only` drops those that would save nothing of the later cost.
    """
    generator = random.Random(seed)
    large = sum(
        len(component.places) for component in components if len(component.places) > EXACT_NODES
    )
    shares = [
        max(_WORK * len(component.places) / max(large, 1), _LEAST_WORK) for component in components
    ]
    evaluations = [
        CriterionEvaluator(component, criterion, min(share, _WORK), generator).evaluation()
        for component, share in tracked(list(zip(components, shares, strict=True)))
    ]
    both = list(zip(components, evaluations, strict=True))
    finishes = [_finish(component, evaluation) for component, evaluation in both]
    totals = [finish for finish in finishes if finish is not None]
    expected = sum(total.expected for total in totals) if len(totals) == len(components) else None
    edges = sum(component.size(component.start) for component in components)
    weighted_cost = sum(
        min(evaluation.costs_to_go.values(), default=0.0) for evaluation in evaluations
    )
    searched = criterion == "optimal" and expected is not None
    ranked = []
    for (component, evaluation), finish in zip(both, finishes, strict=True):
        least = min(evaluation.costs_to_go.values(), default=0.0)
        for node in evaluation.costs_to_go if searched else evaluation.utilities:
            worth = generator.random() if criterion == "random" else evaluation.utilities[node]
            experiment = _proposal(component, evaluation, node, worth)
            if searched:
                if helpful_only and _saves_nothing(component, evaluation, node):
                    continue
                overall = component.costs.utility(
                    edges, weighted_cost + (evaluation.costs_to_go[node] - least)
                )
                experiment = replace(experiment, utility=rounded(overall))
            if expected is not None and finish is not None and node in evaluation.totals:
                total = expected + (evaluation.totals[node].expected - finish.expected)
                experiment = replace(experiment, expected_total=rounded(total))
            ranked.append(
                (
                    (-experiment.utility, precedence(component, component.start, node, worth)),
                    experiment,
                )
            )
    ends = list(zip(components, finishes, strict=True))
    never = [pair for b, end in ends if end for pair in _named(b, end.never_oriented)]
    risky = [
        pair
        for b, end in ends
        for pair in _named(b, end.not_always_oriented - end.never_oriented if end else b.blocked)
    ]
    return Plan(
        tuple(experiment for _, experiment in sorted(ranked, key=lambda pair: pair[0])),
        tuple(_notes(both, criterion)),
        criterion,
        expected_cost=None if expected is None else rounded(expected),
        worst_cost=None if expected is None else rounded(sum(total.worst for total in totals)),
        estimated=any(evaluation.simulated for evaluation in evaluations),
        unorientable=tuple(never),
        at_risk=tuple(risky),
    )


def _finish(component: ChainComponent, evaluation: Evaluation) -> Totals | None:
    """What finishing a component costs when its best experiment comes first, if that is known."""
    if not evaluation.utilities:
        stuck = frozenset(component.dead_ends(component.start))
        return Totals(0.0, 0.0, stuck, stuck)

    def rank(node: int) -> tuple[float, ...]:
        one_step = precedence(component, component.start, node, evaluation.utilities[node])
        return rounded(evaluation.costs_to_go.get(node, 0.0)), *one_step

    return evaluation.totals[min(evaluation.totals, key=rank)] if evaluation.totals else None


def _saves_nothing(component: ChainComponent, evaluation: Evaluation, node: int) -> bool:
    """Whether as much is still to pay after this experiment as before it."""
    least, own = min(evaluation.costs_to_go.values()), evaluation.costs_to_go[node]
    return own > least and rounded(own) >= rounded(
        component.weighted_cost(component.start, node) + least
    )


def _proposal(
    component: ChainComponent, evaluation: Evaluation, node: int, utility: float
) -> Experiment:
    names = component.costs.variables
    measure = [names[other] for other in members(component.measured(component.start, node))]
    room = _MOST_EDGES_LISTED // (
        component.size(component.start) * len(evaluation.costs_to_go or evaluation.utilities)
    )
    most = max(2, min(MOST_OUTCOMES, room))
    if evaluation.sampled:
        branches = evaluation.branches[node]
    else:
        branches = list(islice(component.branches(component.start, node, merged=False), 2 * most))
    likeliest = sorted(branches, key=lambda branch: (-branch.chance, branch.parents))[:most]
    return Experiment(
        [names[node]],
        measure,
        rounded(component.cost(component.start, node)),
        utility,
        outcomes=[_outcome(component, node, branch) for branch in likeliest],
        settles=[(names[node], other) for other in measure],
    )


def _outcome(component: ChainComponent, node: int, branch: Branch) -> Outcome:
    names, revealed = (
        component.costs.variables,
        component.revealed(component.start, node, branch.parents),
    )
    responding = component.measured(component.start, node) & ~branch.parents
    arrows = [(cause, effect) for effect, causes in revealed.items() for cause in members(causes)]
    return Outcome(
        [names[other] for other in members(responding)],
        branch.chance,
        _named(component, arrows),
        finishes=not branch.parts,
    )


def _named(component: ChainComponent, pairs: Iterable[Pair]) -> list[tuple[str, str]]:
    names = component.costs.variables
    return [(names[a], names[b]) for a, b in sorted(pairs)]


def _notes(
    evaluations: Sequence[tuple[ChainComponent, Evaluation]], criterion: str
) -> Iterable[str]:
    if sizes := [
        len(component.places) for component, evaluation in evaluations if evaluation.narrowed
    ]:
        yield (
            f"A component of {max(sizes):,} variables is too large to search in full, so only its "
            "most promising experiments were compared."
        )
    if any(evaluation.utilities and not evaluation.totals for _, evaluation in evaluations):
        yield "The cost of finishing is unknown: a component is too entangled to follow to the end."
    elif any(evaluation.simulated for _, evaluation in evaluations):
        yield "The costs of finishing are estimates from random DAGs; the worst is the worst seen."
