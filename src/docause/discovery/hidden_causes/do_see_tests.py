"""Do-see tests (Kocaoglu, Shanmugam and Bareinboim 2017): where seeing a parent and setting it
disagree, experiments contradict "no hidden causes".

Without hidden causes, a variable's law given its parents is the same in all rows that leave it
alone. A parent that the search missed would break that too, so the disagreement must outlast the
target's own parents being given, and be far too large for chance and for drift.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

from docause.base.errors import InputError
from docause.discovery.amending import amended, pair_of
from docause.discovery.confidence.support import Pair
from docause.discovery.hidden_causes.batch_effects import BatchEffects
from docause.discovery.hidden_causes.computed import computed_inputs
from docause.discovery.hidden_causes.establishing import Judge, Verdict
from docause.discovery.hidden_causes.semi_markov import evidence_text
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.result import Discovery
from docause.graphs.checks import Check, Trial, baselines
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge
from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    members,
    node_set,
    reach,
    reverse,
    step,
)

_FALSE_ALARMS = 0.01
"""The chance of any alarm in a table without hidden causes."""
_FALSE_TURNS = 0.001
"""The chance that any arrow is turned round against the score for nothing."""
_MOST_NEAR_MISSES = 15


def heeding_responses(graph: Graph, judge: Judge, constraints: Constraints) -> Constraints | None:
    """If an arrow points from an effect back to a target, constraints that forbid all such arrows.

    A score turns an arrow round when a hidden cause or noisy measurement spoils the fit of the
    true one. What responds to a target is its effect, whatever is hidden. If two targets move each
    other, the experiments also acted elsewhere, and only what varies with a set target counts.
    """
    touched = [x for trial in judge.trials for x in members(trial.targets)]
    size, targets = len(graph.nodes), node_set(touched)
    arrows = sum(graph.links.parents[x].bit_count() for x in touched)
    strict = _batch_effects(judge, graph, _FALSE_TURNS / max(arrows, 1))

    @cache
    def are_clean() -> bool:
        pairs = combinations(members(targets), 2)
        moves = partial(_moves, judge=judge, differs=strict.is_significant)
        return not any(moves(x, y) and moves(y, x) for x, y in pairs)

    def responds(x: int, y: int) -> bool:
        return _varies(x, y, strict) or (_moves(x, y, judge, strict.is_clear) and are_clean())

    allowed, turned = list(constraints.allowed), False
    for x in members(targets):
        free = (1 << size) - 1 & ~constraints.required[x] & ~(1 << x)
        suspects = members(graph.links.parents[x] & free)
        if any(responds(x, y) and not responds(y, x) for y in suspects):
            allowed[x] &= ~node_set(y for y in members(free) if responds(x, y))
            turned = True
    return replace(constraints, allowed=allowed) if turned else None


def citing_responses(found: Discovery, before: Constraints, heeding: Constraints) -> Discovery:
    """The result with a reason for each arrow whose reverse those constraints forbade."""
    names, said = found.graph.nodes, {}
    for x, children in enumerate(found.graph.links.children):
        for y in members(children & before.allowed[x] & ~heeding.allowed[x]):
            said[pair_of(names, x, y)] = f"{names[y]} moves in the experiments on {names[x]}."
    return amended(found, said=said)


def _batch_effects(judge: Judge, graph: Graph, level: float) -> BatchEffects:
    parents = graph.to_pdag().extension()
    assert parents is not None
    return BatchEffects(replace(judge, level=level), parents)


def _targets(trials: Sequence[Trial]) -> NodeSet:
    return node_set(x for trial in trials for x in members(trial.cut))


def _inside(x: int, y: int, trials: Sequence[Trial]) -> Iterator[Check]:
    """y against x where x was set, given the other targets, which may have been set in step."""
    for trial in trials:
        recorded = not (trial.cut | 1 << y) & ~trial.measured
        if recorded and trial.cut >> x & 1 and not trial.cut >> y & 1:
            yield Check(trial, None, x, y, trial.cut & ~(1 << x))


def _varies(x: int, y: int, batches: BatchEffects) -> bool:
    return any(map(batches.is_clear, _inside(x, y, batches.judge.trials)))


def _moves(x: int, y: int, judge: Judge, differs: Callable[[Check], bool]) -> bool:
    """Whether y is not as it was observed where x alone was shifted, or held at one value."""
    observed = [trial for trial in judge.trials if not trial.targets and trial.measured >> y & 1]
    alone = [trial for trial in judge.trials if trial.targets == 1 << x and observed]
    checks = [check for check in _inside(x, y, alone) if not judge.read(check).freedom]
    checks += [Check(t, None, x, y, 0) for t in alone if t.shifted and t.measured >> y & 1]
    return any(
        all(differs(check._replace(baseline=baseline)) for baseline in observed) for check in checks
    )


def with_disagreements(found: Discovery, judge: Judge, constraints: Constraints) -> Discovery:
    """The result with `<->` on each pair for which the rows refute "no hidden causes".

    Where an experiment set several parents at once, each of them gets `<?>`.
    """
    graph, parents = found.graph, found.graph.to_pdag().extension()
    assert parents is not None
    checks = list(_checks(parents, _near_misses(found, judge.trials), judge.trials))
    computed = computed_inputs(found)
    checks = [check for check in checks if check.a not in computed and check.b not in computed]
    strict = _batch_effects(judge, graph, _FALSE_ALARMS / max(len(checks), 1))
    alarms = [alarm for check in checks if (alarm := _alarm(check, parents, strict))]
    if not (alarms := _unexplained(alarms, parents)):
        return found
    marks, reasons, confidences = dict[Pair, Edge](), dict[Pair, str](), dict[Pair, float]()
    needless: list[Edge] = []
    for alarm, alone in _blamed(alarms, parents):
        x, y = alarm.check.a, alarm.check.b
        if (pair := pair_of(graph.nodes, x, y)) in marks:
            continue
        marks[pair] = pair[0], "<->" if alone else "<?>", pair[1]
        reasons[pair] = (
            f"{' '.join(marks[pair])}: {evidence_text(alarm, graph.nodes)}, which takes a hidden "
            f"common cause{'' if alone else ' here or beside another of the targets'}, or an "
            "experiment that also acted elsewhere."
        )
        drawn = (
            confidences.get(pair, found.confidences.get(pair, 1.0))
            if graph.edges_between(*pair)
            else 1.0
        )
        confidences[pair] = min(drawn, 1 - math.sqrt(alarm.error * len(checks)))
        for still in _spurious(alarm.check, graph, parents[y] & ~constraints.required[y], judge):
            needless.append((graph.nodes[still.check.a], "->", graph.nodes[y]))
            own = pair_of(graph.nodes, still.check.a, y)
            reason = f"{' '.join(needless[-1])} is ruled out: {evidence_text(still, graph.nodes)}."
            reasons[own] = f"{reasons.get(own, '')} {reason}".strip()
            confidences[own] = 1 - still.error if own in marks else still.error
    return _redrawn(amended(found, confidences=confidences), [*marks.values()], needless, reasons)


def _near_misses(found: Discovery, trials: Sequence[Trial]) -> Relation:
    """The pairs of targets likeliest to lack an edge only because both experiments dilute it."""
    graph, targets = found.graph, _targets(trials)
    pairs = [
        pair for pair in combinations(graph.names(targets), 2) if not graph.edges_between(*pair)
    ]
    pairs.sort(key=lambda pair: -found.confidences.get(pair, 0.0))
    missed = [0] * len(graph.nodes)
    for a, b in pairs[:_MOST_NEAR_MISSES]:
        missed[graph.index[a]] |= graph.node_set(b)
        missed[graph.index[b]] |= graph.node_set(a)
    return missed


def _checks(parents: Relation, missed: Relation, trials: Sequence[Trial]) -> Iterator[Check]:
    """Each target against its children, and against other targets, whose edge may be missed."""
    children = reverse(parents)
    for trial in trials:
        for x in members(trial.cut & trial.measured):
            later = missed[x] & ~reach(1 << x, parents)
            for y in members((children[x] | later) & ~trial.targets):
                needed = parents[y] | 1 << x | 1 << y
                measuring = [other for other in trials if not needed & ~other.measured]
                for baseline in baselines(trial, 1 << x | 1 << y, measuring)[:1]:
                    if trial in measuring:
                        yield Check(trial, baseline, x, y, needed & ~(1 << y))


def _alarm(check: Check, parents: Relation, batches: BatchEffects) -> Verdict | None:
    assert check.baseline is not None
    changed = (check.trial.targets | check.baseline.targets) & check.given
    more = step(changed, parents) & check.trial.measured & check.baseline.measured
    more &= ~reach(1 << check.b, reverse(parents))
    if batches.is_clear(check) and batches.is_clear(check._replace(given=check.given | more)):
        return Verdict(check, True, math.exp(batches.judge.read(check).log_p))
    return None


def _unexplained(alarms: Sequence[Verdict], parents: Relation) -> list[Verdict]:
    """Those that a missed arrow into the target can't explain, as it alarms one way only."""
    raised = {(alarm.check.a, alarm.check.b) for alarm in alarms}
    kept = {(x, y) for x, y in raised if (y, x) in raised or reach(1 << y, parents) >> x & 1}
    return [alarm for alarm in alarms if (alarm.check.a, alarm.check.b) in kept]


def _blamed(alarms: Sequence[Verdict], parents: Relation) -> Iterator[tuple[Verdict, bool]]:
    """Each alarm that a known culprit doesn't explain, and whether it has one suspect alone."""
    culprits = [0] * len(parents)
    ranked = sorted(alarms, key=lambda one: (_suspects(one.check).bit_count(), one.error))
    for alarm in ranked:
        check, suspects = alarm.check, _suspects(alarm.check)
        if (
            not parents[check.b] >> check.a & 1
            and (culprits[check.b] | suspects) & parents[check.b]
        ):
            continue  # a parent's hidden cause shows through any other variable that is given
        if suspects == 1 << check.a:
            culprits[check.b] |= suspects
            yield alarm, True
        elif not suspects & culprits[check.b]:
            yield alarm, False


def _suspects(check: Check) -> NodeSet:
    assert check.baseline is not None
    return (check.trial.cut ^ check.baseline.cut) & check.given


def _spurious(alarm: Check, graph: Graph, parents: NodeSet, judge: Judge) -> Iterator[Verdict]:
    """The arrows that only the confounding called for: they vanish once the target is set."""
    x, y, given = alarm.a, alarm.b, alarm.given
    suspected = (1 << x | graph.links.parents[x] | graph.links.neighbours[x]) & parents
    for other in members(suspected & graph.links.parents[y]):
        verdict = judge.verdict(Check(alarm.trial, None, other, y, given & ~(1 << other)))
        if verdict is not None and not verdict.present:
            given &= ~(1 << other)
            yield verdict


def _redrawn(
    found: Discovery, added: list[Edge], needless: list[Edge], reasons: dict[Pair, str]
) -> Discovery:
    before = found.graph
    kind = "cpdag" if any(mark in ("--", "??") for _, mark, _ in before.edges) else "admg"
    graph = Graph([*before.edges, *added], nodes=before.nodes, kind=kind)
    with suppress(InputError):  # the `--` edges may leave no DAG without those arrows
        graph = Graph([e for e in graph.edges if e not in needless], nodes=graph.nodes, kind=kind)

    kept = {p for p in reasons if set(before.edges_between(*p)) & set(graph.edges_between(*p))}
    note = (
        f"seeing and setting disagree on {len(added):,} pair{'s' * (len(added) > 1)}, drawn as "
        f"confounded, such as {' '.join(added[0])}; --hidden-causes looks for others"
    )
    sides = zip(before.links.parents, graph.links.parents, strict=True)
    gone = [old & ~new for old, new in sides]
    gone = [up | down for up, down in zip(gone, reverse(gone), strict=True)]
    plausible = [[own & ~out for own, out in zip(d, gone, strict=True)] for d in found.plausible]
    return amended(
        replace(found, graph=graph, plausible=tuple(plausible)),
        instead={pair: text for pair, text in reasons.items() if pair not in kept},
        said={pair: reasons[pair] for pair in kept},
        notes=[note],
    )
