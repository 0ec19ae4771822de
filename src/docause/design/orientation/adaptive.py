"""Plans for one experiment at a time, where each is chosen knowing how the last turned out."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from docause.base.experiment import Experiment, Outcome
from docause.design.orientation.chain_component import Branch, ChainComponent, Pair
from docause.design.orientation.criteria import precedence
from docause.design.orientation.evaluation import EXACT_NODES, Review, Reviewer
from docause.design.orientation.policies import Totals
from docause.design.orientation.query_component import QueryComponent
from docause.design.plan import Plan, rounded
from docause.design.problem import Problem
from docause.graphs.markov_equivalence import closed, open_components
from docause.graphs.nodesets import members

MOST_OUTCOMES = 16
"""The most outcomes listed for one experiment."""

_WORK = 150_000
"""What the boards past `EXACT_NODES` share for each attempt: roughly a tenth of a second."""
_LEAST_WORK = 10_000
_MOST_EDGES_LISTED = 40_000


def plan_adaptively(problem: Problem) -> Plan:
    """The experiments on all chain components, or on those that bear on the question."""
    pdag, costs, query = closed(problem.graph), problem.sized_costs, problem.query
    criterion, seed = problem.request.criterion or "optimal", problem.request.seed
    if query is None:
        boards = [ChainComponent(pdag, nodes, costs) for nodes in open_components(pdag)]
        return problem.sized(_ranked(boards, criterion, seed, helpful_only=False))
    board = QueryComponent(problem.graph, pdag, query, costs)
    if not board.places:
        return Plan((), (f"No direction of an open edge would identify {query}.",), criterion)
    return problem.sized(_ranked([board], criterion, seed, helpful_only=True))


def _ranked(
    boards: Sequence[ChainComponent], criterion: str, seed: int, *, helpful_only: bool
) -> Plan:
    """The experiments, best first, with the totals of following the criterion.

    Under `optimal`, `helpful_only` drops those that would save nothing of the later cost.
    """
    generator = random.Random(seed)
    large = sum(len(board.places) for board in boards if len(board.places) > EXACT_NODES)
    shares = [max(_WORK * len(board.places) / max(large, 1), _LEAST_WORK) for board in boards]
    reviews = [
        Reviewer(board, criterion, min(share, _WORK), generator).review()
        for board, share in zip(boards, shares, strict=True)
    ]
    both = list(zip(boards, reviews, strict=True))
    finishes = [_finish(board, review) for board, review in both]
    totals = [finish for finish in finishes if finish is not None]
    expected = sum(total.expected for total in totals) if len(totals) == len(boards) else None
    edges = sum(board.size(board.start) for board in boards)
    burden = sum(min(review.burdens.values(), default=0.0) for review in reviews)
    searched = criterion == "optimal" and expected is not None
    ranked = []
    for (board, review), finish in zip(both, finishes, strict=True):
        least = min(review.burdens.values(), default=0.0)
        for node in review.burdens if searched else review.utilities:
            worth = generator.random() if criterion == "random" else review.utilities[node]
            experiment = _proposal(board, review, node, worth)
            if searched:
                if helpful_only and _saves_nothing(board, review, node):
                    continue
                overall = board.costs.utility(edges, burden + (review.burdens[node] - least))
                experiment = replace(experiment, utility=rounded(overall))
            if expected is not None and finish is not None and node in review.totals:
                total = expected + (review.totals[node].expected - finish.expected)
                experiment = replace(experiment, expected_total=rounded(total))
            ranked.append(
                ((-experiment.utility, precedence(board, board.start, node, worth)), experiment)
            )
    ends = list(zip(boards, finishes, strict=True))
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
        estimated=any(review.simulated for review in reviews),
        unorientable=tuple(never),
        at_risk=tuple(risky),
    )


def _finish(board: ChainComponent, review: Review) -> Totals | None:
    """What finishing a board costs when its best experiment comes first, if that is known."""
    if not review.utilities:
        stuck = frozenset(board.dead_ends(board.start))
        return Totals(0.0, 0.0, stuck, stuck)

    def rank(node: int) -> tuple[float, ...]:
        one_step = precedence(board, board.start, node, review.utilities[node])
        return rounded(review.burdens.get(node, 0.0)), *one_step

    return review.totals[min(review.totals, key=rank)] if review.totals else None


def _saves_nothing(board: ChainComponent, review: Review, node: int) -> bool:
    """Whether as much is still to pay after this experiment as before it."""
    least, own = min(review.burdens.values()), review.burdens[node]
    return own > least and rounded(own) >= rounded(board.burden(board.start, node) + least)


def _proposal(board: ChainComponent, review: Review, node: int, utility: float) -> Experiment:
    names = board.costs.variables
    measure = [names[other] for other in members(board.measured(board.start, node))]
    room = _MOST_EDGES_LISTED // (board.size(board.start) * len(review.burdens or review.utilities))
    most = max(2, min(MOST_OUTCOMES, room))
    if review.sampled:
        branches = review.branches[node]
    else:
        branches = list(islice(board.branches(board.start, node, merged=False), 2 * most))
    likeliest = sorted(branches, key=lambda branch: (-branch.chance, branch.parents))[:most]
    return Experiment(
        [names[node]],
        measure,
        rounded(board.cost(board.start, node)),
        utility,
        outcomes=[_outcome(board, node, branch) for branch in likeliest],
        settles=[(names[node], other) for other in measure],
    )


def _outcome(board: ChainComponent, node: int, branch: Branch) -> Outcome:
    names, revealed = board.costs.variables, board.revealed(board.start, node, branch.parents)
    responding = board.measured(board.start, node) & ~branch.parents
    arrows = [(cause, effect) for effect, causes in revealed.items() for cause in members(causes)]
    return Outcome(
        [names[other] for other in members(responding)],
        branch.chance,
        _named(board, arrows),
        finishes=not branch.parts,
    )


def _named(board: ChainComponent, pairs: Iterable[Pair]) -> list[tuple[str, str]]:
    names = board.costs.variables
    return [(names[a], names[b]) for a, b in sorted(pairs)]


def _notes(reviews: Sequence[tuple[ChainComponent, Review]], criterion: str) -> Iterable[str]:
    if sizes := [len(board.places) for board, review in reviews if review.narrowed]:
        yield (
            f"A component of {max(sizes):,} variables is too large to search in full, so only its "
            "most promising experiments were compared."
        )
    if any(review.utilities and not review.totals for _, review in reviews):
        yield "The cost of finishing is unknown: a component is too entangled to play to the end."
    elif any(review.simulated for _, review in reviews):
        yield "The costs of finishing are estimates from random DAGs; the worst is the worst seen."
