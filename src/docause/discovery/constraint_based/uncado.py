"""UnCaDo (Meganck 2008, 4.2): PC with a test that may be unsure, and experiments that decide.

Where X was set it has no causes, so Y's parents separate the two unless X is one of them. Hence
X -> Y holds just when no subset of Y's other neighbours separates them. The thesis instead
conditions on one set that cuts the longer paths, which can open a collider and invent an edge.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from docause.base.threads import Progress, silent
from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.support import Pair
from docause.discovery.constraint_based.colliders import ColliderRule
from docause.discovery.constraint_based.directions import Direction
from docause.discovery.constraint_based.edge_confidence import MarkEvidence
from docause.discovery.constraint_based.pc import learn_pc
from docause.discovery.constraint_based.sepset_candidates import (
    MOST_SETS,
    SepsetCandidates,
    most_covered,
)
from docause.discovery.constraint_based.skeleton import Skeleton, find_skeleton
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.result import Discovery
from docause.graphs.nodesets import members, reach
from docause.stats.protocols import Contrast, IndependenceTest


class _Verdicts(NamedTuple):
    """What experiments have decided of the unsure pairs, by (target, other end)."""

    affirmed: dict[tuple[int, int], Direction]
    refuted: dict[tuple[int, int], Direction]


def learn_uncado(
    test: IndependenceTest,
    known: Constraints | None = None,
    *,
    colliders: ColliderRule = "majority",
    depth: int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """The class that a three-valued test leaves, with `??` where rows and experiments can't say.

    An unsure edge becomes an arrow once an experiment affirms it, and goes only when both
    directions are ruled out.
    """
    known, contrasts = known or Constraints.free(len(test.names)), list(test.contrasts())
    may, must, verdicts = list(known.allowed), list(known.required), _Verdicts({}, {})
    settled = not contrasts
    while not settled:
        skeleton = find_skeleton(test, start=may, kept=must, depth=depth, progress=progress)
        before = may[:], must[:]
        shown = (one for contrast in contrasts for one in _directions(skeleton, contrast, depth))
        for direction in sorted(shown):
            _record(direction, may, must, verdicts)
        settled = before == (may, must)
    known = replace(known, allowed=may, required=must)
    found = learn_pc(test, known, colliders=colliders, depth=depth, progress=progress)
    return _citing_experiments(found, verdicts)


def _directions(skeleton: Skeleton, contrast: Contrast, depth: int | None) -> Iterator[Direction]:
    """What one experiment decides of the unsure edges at the variables that it set."""
    adjacent, unsure = skeleton.adjacent, skeleton.unsure
    level = math.log(contrast.within.level)
    for x in members(contrast.cut):
        for y in members(unsure[x] & ~contrast.targets):
            others = skeleton.ranked(y, members(adjacent[y] & ~(1 << x)))
            pools, weakest = SepsetCandidates.listed([(x, y)], [others]), -math.inf
            for size in range(min(len(others), len(others) if depth is None else depth) + 1):
                found = contrast.within.findings(pools.first(size, MOST_SETS))
                if found.independent.any():
                    log_p = float(found.log_p[found.independent].max())
                    yield Direction(log_p, x, y, False, contrast.label)
                    break
                complete = not size or len(others) <= most_covered(size)
                weakest = max(weakest, np.nan_to_num(found.log_p).max() if complete else 0.0)
            else:
                if weakest < level:
                    yield Direction(float(weakest), x, y, True, contrast.label)


def _record(shown: Direction, may: list[int], must: list[int], verdicts: _Verdicts) -> None:
    """Turn a verdict into constraints. The clearer of two that contradict each other stands."""
    x, y = shown.target, shown.other
    if shown.causes and may[y] >> x & 1 and not reach(1 << x, must) >> y & 1:
        verdicts.affirmed.setdefault((x, y), shown)
        must[y] |= 1 << x
    elif not shown.causes and not (must[y] >> x | must[x] >> y) & 1:
        verdicts.refuted.setdefault((x, y), shown)
        if (y, x) in verdicts.refuted or not may[x] >> y & 1:
            may[x] &= ~(1 << y)
            may[y] &= ~(1 << x)


def _citing_experiments(found: Discovery, verdicts: _Verdicts) -> Discovery:
    """PC took the verdicts for knowledge; give them their own reasons and confidences."""
    graph, names = found.graph, found.graph.nodes
    instead, said, confidences = dict[Pair, str](), dict[Pair, str](), dict[Pair, float]()
    for (x, y), shown in sorted(verdicts.refuted.items()):
        pair = pair_of(names, x, y)
        if not graph.edges_between(*pair):
            instead[pair] = "No edge between {} and {}.".format(*pair)
        said[pair] = (
            f"{said.get(pair, '')} Under {shown.experiment} a set of {names[y]}'s other neighbours "
            f"separates them, which rules out {names[x]} -> {names[y]}."
        ).lstrip()
    for (x, y), shown in verdicts.affirmed.items():
        said.pop(pair := pair_of(names, x, y), None)
        confidences[pair] = MarkEvidence.of_experiment(shown).strength
        instead[pair] = (
            f"{names[x]} -> {names[y]}: the observed rows left it unsure, but under "
            f"{shown.experiment} no set of {names[y]}'s other neighbours separates them."
        )
    unsure = sum(mark == "??" for _, mark, _ in graph.edges)
    notes = [f"Unsure edges (??): {unsure:,}. `plan` names the experiments that test them."]
    return amended(found, instead=instead, said=said, confidences=confidences, notes=notes[:unsure])
