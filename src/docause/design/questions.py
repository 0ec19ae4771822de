"""The cheapest experiment is a question: which of two variables comes first?

Questions are ranked greedily by the variance that they remove from the edges' directions, over
draws from the result's support. A query ranks them by what they remove from its answer.
"""

import random
from collections.abc import Collection

import numpy as np

from docause.discovery.confidence.posterior import drawn_dags, sequence
from docause.discovery.knowledge.order import joined
from docause.discovery.result import Discovery
from docause.estimation.readings.learned import learned_answer
from docause.estimation.settings import AskSettings
from docause.identification.query import Query

Question = tuple[str, str]

MOST_QUESTIONS = 50

_DRAWS = 128
_DOUBTFUL = 0.1
"""The least chance of the reverse at which an edge's direction is worth asking."""

_NOISE = 0.05
"""The variance that a question leaves, so that chance likenesses among few draws count little."""


def order_questions(
    found: Discovery, query: Query | None = None, seed: int = 0, asked: Collection[Question] = ()
) -> list[Question]:
    """The pairs to ask about, best first, but for those that were `asked` in vain."""
    if found.support is None:
        return []
    skipped = set(map(frozenset, asked))
    if query is not None:
        ranked = learned_answer(found, query, seed, AskSettings()).questions
        return [pair for pair in ranked if frozenset(pair) not in skipped]
    graph, support = found.graph, found.support
    doubted = [
        (a, b) if forward >= 0.5 else (b, a)
        for (a, b), (_, forward, basis) in sorted(support.edges.items())
        if min(forward, 1 - forward) >= _DOUBTFUL and basis != "knowledge"
        if not _is_settled(found, a, b)
    ]
    if not doubted:
        return []
    generator = random.Random(seed)
    dags = drawn_dags(support, _DRAWS, seed)
    places = np.argsort([sequence(joined(dag, support.known), generator.random) for dag in dags])
    tails, heads = ([graph.index[name] for name in side] for side in zip(*doubted, strict=True))
    answers = (places[:, tails] < places[:, heads]) * 1.0
    answers -= answers.mean(axis=0)
    left = {at for at, pair in enumerate(doubted) if frozenset(pair) not in skipped}
    ranked = []
    while left and len(ranked) < MOST_QUESTIONS:
        across = answers @ answers.T / len(dags)
        variances = np.square(answers).mean(axis=0)
        gains = np.einsum("dq,dq->q", across @ answers, answers) / len(dags) / (variances + _NOISE)
        best = max(sorted(left), key=lambda at: round(gains[at], 9))
        left.remove(best)
        ranked.append(doubted[best])
        told = answers[:, best] @ answers / len(dags) / (variances[best] + _NOISE)
        answers = answers - np.outer(answers[:, best], told)
    return ranked


def _is_settled(found: Discovery, a: str, b: str) -> bool:
    """Whether the order is known, or wouldn't turn the edge: only a hidden cause joins the two."""
    assert found.support is not None
    i, j = found.graph.index[a], found.graph.index[b]
    marks = {mark for _, mark, _ in found.graph.edges_between(a, b)}
    known = found.support.known
    return bool(known[i] >> j & 1 or known[j] >> i & 1) or marks <= {"<->", "<?>", "??"}
