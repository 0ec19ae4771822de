"""A result with its functions and equivalences: what they do to confidences, and the reasons."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.support import Pair
from docause.discovery.deterministic.choices import FunctionChoice
from docause.discovery.relations import Equivalence
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph


def augmented(
    found: Discovery,
    choices: Sequence[FunctionChoice],
    bound: Sequence[FunctionChoice],
    listed: Sequence[Equivalence],
) -> Discovery:
    """`bound` holds the choices that the learner was held to."""
    graph = found.graph
    choices = sorted(choices, key=lambda choice: graph.index[choice.function.variable])
    fixed = {choice.function.variable: choice for choice in bound}
    instead, said = defaultdict[Pair, str](str), defaultdict[Pair, str](str)
    for choice in choices:
        for a, b in (_pair(graph, choice.function.variable, name) for name in choice.function.by):
            (instead if a in fixed or b in fixed else said)[a, b] += f" {_of_function(choice)}"
    found = amended(found, said=_Computed(graph, fixed))
    for one in listed:
        settled = " The first is drawn, and only an experiment can decide." * one.tied
        for name in {name for names in one.sets for name in names}:
            said[_pair(graph, name, one.target)] += f" {one}.{settled}"
    ties = sum(one.tied for one in listed) + sum(bool(choice.rivals) for choice in choices)
    note = f"ties among equivalent columns: {ties:,}; the graph draws one choice for each"
    result = replace(
        found,
        determined=tuple(choice.determined() for choice in choices),
        equivalences=tuple(listed),
        score=found.score if math.isfinite(found.score or 0) else None,
    )
    result = amended(result, instead=_trimmed(instead), said=_trimmed(said), notes=[note][:ties])
    return with_shared_confidence(result)


def with_shared_confidence(found: Discovery) -> Discovery:
    """The result in which tied edges share the chance of the one that is drawn."""
    graph, shares = found.graph, dict[Pair, float]()
    pair = partial(_pair, graph)
    for tie in (one for one in found.equivalences if one.tied):
        pairs = [pair(name, tie.target) for names in tie.sets for name in names]
        chances = [found.confidences.get(pair(name, tie.target)) for name in tie.sets[0]]
        for own in pairs if None not in chances else ():
            share = min(cast(list[float], chances)) * pairs.count(own) / len(tie.sets)
            shares[own] = max(
                share, 0 if own in pairs[: len(chances)] else found.confidences.get(own, 0)
            )
    for one in found.determined:
        for name in one.by if one.rivals else ():
            own = pair(name, one.variable)
            if name in graph.parents(one.variable) and own in found.confidences:
                shares[own] = min(found.confidences[own], 1 / (1 + len(one.rivals)))
    return amended(found, confidences=shares)


def _of_function(choice: FunctionChoice) -> str:
    own = choice.function
    fact = (
        f"{own.variable} is determined by {', '.join(own.by)} ({own.formula}), "
        f"without exception in {own.rows:,} rows."
    )
    if choice.rivals:
        return (
            f"{fact} The rows don't say whether it or {' or '.join(choice.rivals)} is the computed "
            "one: that is a tie, which setting one of them would settle."
        )
    reason = choice.reason or "no input follows from the rest as simply"
    return f"{fact} It is taken for the computed one because {reason}."


@dataclass(frozen=True)
class _Computed:
    """Why the learner could give a computed variable no further cause."""

    graph: Graph
    fixed: dict[str, FunctionChoice]

    def get(self, pair: Pair, /) -> str | None:
        own = next((self.fixed[name].function for name in pair if name in self.fixed), None)
        if own is None:
            return None
        if self.graph.edges_between(*pair):
            return f"{own.variable} has no causes but {', '.join(own.by)}."
        return f"{own.variable} is determined by {', '.join(own.by)}, so it tells nothing more."


def _pair(graph: Graph, a: str, b: str) -> Pair:
    return pair_of(graph.nodes, graph.index[a], graph.index[b])


def _trimmed(texts: dict[Pair, str]) -> dict[Pair, str]:
    return {pair: text.strip() for pair, text in texts.items()}
