"""What changes for a search with a score once some variables are computed from others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from docause.base.arrays import Floats
from docause.base.names import is_named_after
from docause.discovery.deterministic.choices import FunctionChoice, Rules
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem
from docause.discovery.settings import Settings
from docause.graphs.nodesets import NodeSet, Relation
from docause.stats.deterministic.function import Function
from docause.stats.protocols import Score
from docause.tables.table import Table


@dataclass(frozen=True)
class Given:
    """A score without the computed variables, whose likelihood has no bound."""

    score: Score
    computed: NodeSet

    @property
    def names(self) -> tuple[str, ...]:
        """All variables, since a computed one may still be a parent."""
        return self.score.names

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        return 0.0 if self.computed >> child & 1 else self.score.family(child, parents)

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        if self.computed >> child & 1:
            return np.zeros(len(candidates))
        return self.score.toggled(child, parents, candidates)


@dataclass(frozen=True)
class _Provisional(Constraints):
    """Constraints of which some only pick one of several tied graphs, and so orient nothing."""

    settled: Relation = ()

    @property
    def known(self) -> list[NodeSet]:
        return list(self.settled)


def has_curved_laws(functions: Iterable[Function]) -> bool:
    """Whether the formulas show that the system is not linear. An analyst's logarithm doesn't, nor
    a ratio that was worked out from the recorded digits."""
    return any(
        one.kind == "curve"
        and not one.exact
        and (len(one.by) > 1 or not is_named_after(*sorted(one.members, key=len, reverse=True)))
        for one in functions
    )


def scored(
    problem: Problem,
    filled: Table,
    rules: Rules,
    choices: Sequence[FunctionChoice],
    settings: Settings,
) -> Problem:
    """The problem whose ties orient nothing, and whose score sees curves if a formula has one."""
    bound, size = problem.constraints, len(rules.place)
    settled = rules.binding(choice for choice in choices if not choice.rivals)
    known = [own >> size << size for own in bound.known[:size]]
    known = [a | b for a, b in zip(known, settled.known, strict=True)] + bound.known[size:]
    constraints = _Provisional(
        bound.allowed, bound.required, bound.sources, bound.order, bound.randomised, known
    )
    problem = replace(problem, constraints=constraints, recipe=None)
    if settings.score is None and has_curved_laws(choice.function for choice in choices):
        from docause.stats.deterministic.terms import CURVE, TermScore, fits_library

        if fits_library(filled):
            penalty = CURVE if settings.edge_penalty is None else settings.edge_penalty
            computed = rules.nodes(choice.function.variable for choice in choices)
            return replace(problem, score=Given(TermScore(filled, edge_penalty=penalty), computed))
    return problem
