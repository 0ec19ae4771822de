"""A result with its functions and equivalences: what they do to confidences, and the reasons."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from docause.discovery.deterministic.choices import FunctionChoice
from docause.discovery.relations import Equivalence
from docause.discovery.result import Discovery, Pair

_BY_KNOWLEDGE = "the knowledge given leaves no other way"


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

    def explain(a: str, b: str) -> str:
        own = [c for c in choices if c.function.variable in (a, b) and c.function.members >= {a, b}]
        sentences = [_of_function(choice) for choice in own]
        computed = [fixed[name] for name in (a, b) if name in fixed]
        if not (own and computed):
            sentences.append(_of_pair(found, a, b, computed))
        return " ".join([*sentences, *_of_equivalences(listed, a, b)])

    ties = sum(one.tied for one in listed) + sum(bool(choice.rivals) for choice in choices)
    note = f"ties among equivalent columns: {ties:,}; the graph draws one choice for each"
    result = replace(
        found,
        determined=tuple(choice.determined() for choice in choices),
        equivalences=tuple(listed),
        explain=explain,
        notes=(*found.notes, *[note] * bool(ties)),
        score=found.score if math.isfinite(found.score or 0) else None,
    )
    return with_shared_confidence(result)


def with_shared_confidence(found: Discovery) -> Discovery:
    """The result in which tied edges share the chance of the one that is drawn."""
    graph, shares = found.graph, dict[Pair, float]()

    def pair(a: str, b: str) -> Pair:
        return (a, b) if graph.index[a] < graph.index[b] else (b, a)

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
    confidences = ChainMap(shares, cast(Any, found.confidences))
    return replace(found, confidences=confidences) if shares else found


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


def _of_pair(found: Discovery, a: str, b: str, computed: Sequence[FunctionChoice]) -> str:
    """The learner's own reason, in which a function must not pass for the user's knowledge."""
    if not computed:
        return found.why(a, b)
    own = computed[0].function
    because = f"{own.variable} has no causes but {', '.join(own.by)}"
    if found.graph.edges_between(a, b):
        return found.why(a, b).replace(_BY_KNOWLEDGE, because)
    reason = found.why(a, b)
    if "ruled out" in reason or "knowledge" in reason:
        reason = f"There is no edge between {a} and {b}."
    return (
        f"{reason} {own.variable} is determined by {', '.join(own.by)}, so it tells nothing more."
    )


def _of_equivalences(listed: Sequence[Equivalence], a: str, b: str) -> Iterator[str]:
    for one in listed:
        other = b if one.target == a else a
        if one.target in (a, b) and any(other in names for names in one.sets):
            settled = " The first is drawn, and only an experiment can decide." * one.tied
            yield f"{one}.{settled}"
