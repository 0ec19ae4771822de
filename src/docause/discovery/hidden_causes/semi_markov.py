"""From a PAG and the experiments among its rows to the semi-Markovian model that they establish
(Meganck 2008)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from docause.discovery.amending import amended
from docause.discovery.confidence.support import Pair
from docause.discovery.hidden_causes.computed import add_functions, computed_inputs
from docause.discovery.hidden_causes.establishing import (
    Judge,
    LinkFindings,
    Verdict,
    establish,
    pooled,
)
from docause.discovery.knowledge.order import OrderedPag
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.result import Discovery
from docause.graphs.checks import Check, Trial, known_from
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach
from docause.graphs.pag import Pag
from docause.graphs.pag_rules import Orienter, Triple, unshielded_triples
from docause.graphs.partial import FROM_THE_PAG, Link, LinkSet, Partial, orienter_like
from docause.graphs.separation import Adjacency, connected, representative

_DEDUCED = 0.9
"""The least trust in a PAG's marks on a pair that experiments have tested as well."""

_TRIPLE_LEVEL = 0.001

_RULES = {
    "cycle": "{a} -> {b} would close a cycle.",
    "arrowhead": "{a} -> {b} would contradict the colliders that the rows show.",
    "visible": "A hidden cause of both would join two variables that the rows separate.",
    "only way": "{a} -> {b} is the only way left for an effect that is known.",
}


def with_experiments(found: Discovery, judge: Judge, constraints: Constraints) -> Discovery:
    """The model that the experiments establish. It stays a PAG for as long as that says as much."""
    names, adjacent = found.graph.nodes, Pag.of(found.graph).adjacent
    possible = _possible_links(adjacent, judge.trials, constraints.randomised)
    trusted = list(possible.arrows) == [adjacent] * 3
    state = Partial(possible.arrows)
    _add_knowledge(state, constraints)
    add_functions(state, found)
    findings, triples = LinkFindings(), _shown_triples(found.graph, judge)
    solid = None not in triples.values()
    establish(state, judge, findings)  # so that no mark of the PAG overrules an experiment
    if trusted:
        marks = _first_marks(state, adjacent, constraints)
        state.orienter = (
            orienter_like(found.graph, marks)
            if solid
            else Orienter(marks, lambda *triple: triples.get(triple))
        )
        state.orienter.add_colliders()
        establish(state, judge, findings)
    graph = state.to_graph(names)
    orienter = state.orienter if solid and not findings.refute_pag else None
    pag = orienter.pag.to_graph(names) if orienter else None
    if pag and graph.kind == "partial" and known_from(pag).to_graph(names) == graph:
        graph = pag
    account = _LinkReasons(found, graph, state, findings)
    joined = [(a, b) for b in range(len(names)) for a in members(possible.around(b)) if a < b]
    found = replace(
        found,
        graph=graph,
        pag=None if pag is graph else pag,
        confidences={
            (names[a], names[b]): chance
            for a, b in joined
            if (chance := account.confidence(a, b)) is not None
        },
    )
    return amended(found, instead=account, notes=_notes(state, judge))


def evidence_text(verdict: Verdict, names: Sequence[str]) -> str:
    """What a check showed, as a clause."""
    check, b = verdict.check, names[verdict.check.b]
    others = [names[node] for node in members(check.given & ~(1 << check.a))]
    given = f" given {', '.join(others)}" if others else ""
    if not verdict.present:
        figure = f"any effect size is below {verdict.tolerance:.2g}"
    else:
        figure = f"p = {verdict.error:.2g}" if verdict.error > 1e-300 else "p < 1e-300"
    return f"{_finding(check, verdict.present, names[check.a], b, names)}{given} ({figure})"


def _finding(check: Check, present: bool, a: str, b: str, names: Sequence[str]) -> str:
    trial = _label(check.trial, names)
    if check.baseline is None:
        return f"in {trial}, {b} {'depends' if present else 'does not depend'} on {a}"
    both = f"between {_label(check.baseline, names)} and {trial}"
    if check.given >> check.a & 1:
        return f"{both}, seeing {a} and setting it {'disagree' if present else 'agree'} on {b}"
    return f"{both}, {b} {'changes' if present else 'does not change'}"


def _label(trial: Trial, names: Sequence[str]) -> str:
    parts = [
        f"{verb}({', '.join(names[node] for node in members(targets))})"
        for verb, targets in (("do", trial.cut), ("shift", trial.shifted))
        if targets
    ]
    return " ".join(parts) or "the observed rows"


def _possible_links(
    adjacent: Sequence[int], trials: Sequence[Trial], randomised: NodeSet
) -> LinkSet:
    """Those along the PAG's edges, and those that no rows could have shown."""
    possible, everything = LinkSet.of(Adjacency(*[adjacent] * 3)), (1 << len(adjacent)) - 1
    for node in members(everything & ~randomised):
        unseen_parents = everything & ~(1 << node)
        unseen_spouses = unseen_parents & ~randomised
        for trial in (t for t in trials if (t.measured & ~t.cut) >> node & 1):
            unseen_parents &= ~trial.measured
            unseen_spouses &= ~trial.measured | trial.cut
        for other in members(unseen_parents):
            possible.put(Link(other, node), present=True)
        for other in members(unseen_spouses):
            possible.put(Link.shared(other, node), present=True)
    return possible


def _add_knowledge(state: Partial, constraints: Constraints) -> None:
    for node, parents in enumerate(state.possible.parents):
        for other in members(constraints.required[node]):
            state.decide(Link(other, node), present=True)
        for other in members(parents & ~constraints.allowed[node]):
            state.decide(Link(other, node), present=False)
    for node in members(constraints.randomised):
        for other in members(state.possible.spouses[node]):
            state.decide(Link.shared(node, other), present=False)


def _shown_triples(pag: Graph, judge: Judge) -> dict[Triple, bool | None]:
    """Whether each unshielded triple is a collider, or None if the rows don't really show it.

    Two weak edges leave their far ends independent with the middle given and without it. A learner
    must then guess, so the ends have to be dependent in the one case that the PAG says they are.
    """
    marks, arrows = Pag.of(pag), representative(pag)
    shown: dict[Triple, bool | None] = {}
    for a, middle, c in unshielded_triples(marks.adjacent):
        given = reach(1 << a | 1 << c, arrows.parents) & (marks.adjacent[a] | marks.adjacent[c])
        for node in members(given):
            if not connected(arrows, 1 << a, given ^ 1 << node) >> c & 1:
                given ^= 1 << node
        three = 1 << a | 1 << middle | 1 << c
        checks = (
            Check(trial, None, a, c, given ^ 1 << middle)
            for trial in judge.trials
            if not trial.cut & 1 << middle and not (given | three) & ~trial.measured
        )
        readings = list(map(judge.read, checks))
        clear = any(math.exp(one.log_p) < _TRIPLE_LEVEL for one in (*readings, pooled(readings)))
        collides = bool(marks.into[middle] >> a & marks.into[middle] >> c & 1)
        shown[a, middle, c] = collides if clear else None
    return shown


def _first_marks(state: Partial, adjacent: Sequence[int], constraints: Constraints) -> Pag:
    """Responses and knowledge. FCI's other marks from experiments come with no upper bound."""
    pag = OrderedPag(adjacent, constraints.order)
    for node, around in enumerate(adjacent):
        effects = around if constraints.randomised >> node & 1 else around & state.below(node)
        for other in members(effects):
            pag.add_arrow(node, other)
    for node, around in enumerate(adjacent):
        for other in members(around & ~constraints.allowed[node]):
            pag.add_head(node, other)
    return pag


def _notes(state: Partial, judge: Judge) -> Iterator[str]:
    yield (
        "where an experiment ruled out an arrow or a hidden cause, its effect size is below "
        f"{judge.tolerance:g}; see tolerance"
    )
    if left := len(state.open_pairs()):
        yield f"pairs that are still open: {left:,}; `plan` names the experiments that test them"


@dataclass(frozen=True)
class _LinkReasons:
    """The confidence and the reasons for each pair."""

    before: Discovery
    graph: Graph
    state: Partial
    findings: LinkFindings

    def confidence(self, a: int, b: int) -> float | None:
        """That all is as drawn or, with no edge, that one above the tolerance was missed."""
        links = (Link(a, b), Link(b, a), Link.shared(a, b))
        verdicts = [self.findings.links.get(link) for link in links]
        verdicts += [self.findings.effects.get(link[:2]) for link in links[:2]]
        chance = 1.0
        for verdict in dict.fromkeys(filter(None, verdicts)):
            chance *= 1 - (verdict.error**0.5 if verdict.present else verdict.error)
        names = self.graph.nodes
        if not self.graph.edges_between(names[a], names[b]):
            return 1 - chance
        earlier = self.before.confidence(names[a], names[b])
        if not any(verdicts):
            return earlier
        deduced = any(self.state.rules.get(link) in (*FROM_THE_PAG, "only way") for link in links)
        return chance * (max(earlier or 0.0, _DEDUCED) if deduced else 1.0)

    def get(self, pair: Pair, /) -> str | None:
        """One sentence for each link, whether it is there, ruled out or open."""
        first, second = pair
        a, b = self.graph.index[first], self.graph.index[second]
        links = (Link(a, b), Link(b, a), Link.shared(a, b))
        sentences = list(dict.fromkeys(one for link in links for one in self._sentences(link)))
        if not sentences:
            return None
        drawn = " and ".join(map(" ".join, self.graph.edges_between(first, second)))
        return " ".join([f"{drawn or f'No edge between {first} and {second}'}.", *sentences])

    def _sentences(self, link: Link) -> Iterator[str]:
        names = self.graph.nodes
        a, b = names[link.a], names[link.b]
        what = "A hidden cause of both" if link.hidden else f"{a} -> {b}"
        if not link.hidden and (effect := self.findings.effects.get((link.a, link.b))):
            yield f"{a} causes {b}: {evidence_text(effect, names)}."
        if verdict := self.findings.links.get(link):
            outcome = "is the only explanation of this" if verdict.present else "is ruled out"
            what = "Any edge" if len(verdict.check.links) == 3 else what
            yield f"{what} {outcome}: {evidence_text(verdict, names)}."
        elif link in self.state.rules:
            yield _RULES[self.state.rules[link]].format(a=a, b=b)
        elif link in self.state.sure and computed_inputs(self.before).get(link.b, 0) >> link.a & 1:
            yield f"{b} is computed from {a}."
        elif link in self.state.sure:
            yield f"The knowledge requires {what}."
        elif link in self.state.possible:
            yield f"{what} is neither shown nor ruled out by the rows so far."
