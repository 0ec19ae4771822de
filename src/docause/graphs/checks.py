"""Which tests on which experiments decide the open links of a pair.

With every possible link drawn but those in question, look for a set that separates the pair. If
there is one, dependence given that set can come from those links alone. So no collider is opened
by mistake, whatever the open links turn out to be. Two experiments are compared through a switch
with an arrow into each of their targets (Mooij, Magliacane and Claassen 2020); given x, that is the
test of seeing against setting (Kocaoglu, Shanmugam and Bareinboim 2017).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach, step
from docause.graphs.partial import Link, LinkSet, Partial


class Trial(NamedTuple):
    """Rows in which `cut` was set, `shifted` was nudged and `measured` was recorded."""

    cut: NodeSet = 0
    measured: NodeSet = -1
    shifted: NodeSet = 0
    regime: int = -1
    """Where a table holds these rows; -1 if none does."""

    @property
    def targets(self) -> NodeSet:
        """The nodes that were not left alone."""
        return self.cut | self.shifted


class Check(NamedTuple):
    """Whether b depends on a, given others, in one trial.

    With a baseline, whether b's law differs between the two, a being one of their targets.
    """

    trial: Trial
    baseline: Trial | None
    a: int
    b: int
    given: NodeSet
    links: tuple[Link, ...] = ()
    """Independence rules out all of these, and dependence shows that one is there."""

    @property
    def variables(self) -> NodeSet:
        """What must be recorded."""
        return self.given | 1 << self.a | 1 << self.b


class Checker:
    """Finds the checks for a state, for as long as that doesn't change."""

    def __init__(self, state: Partial) -> None:
        self.state = state
        self._graphs: dict[tuple[NodeSet, ...], LinkSet] = {}

    def checks(
        self, a: int, b: int, trials: Sequence[Trial], *, involving: Sequence[Trial] = ()
    ) -> Iterator[Check]:
        """Those that these trials allow, leaving out experiments far from the pair."""
        near, pair = self.near(a, b), 1 << a | 1 << b
        trials = [trial for trial in trials if trial.measured & pair == pair]
        for trial in trials:
            lacking = [other for other in involving if other is not trial]
            if not lacking and (not trial.targets or trial.targets & near):
                yield from self.within(trial, a, b)
            if (trial.targets & pair).bit_count() == 1:
                x, y = (a, b) if trial.targets >> a & 1 else (b, a)
                for baseline in baselines(trial, pair, trials):
                    if all(other is baseline for other in lacking):
                        yield from self.seeing(trial, baseline, x, y)
                        yield from self.moving(trial, baseline, x, y)

    def near(self, a: int, b: int) -> NodeSet:
        """The targets that may matter to a pair."""
        possible, pair = self.state.possible, 1 << a | 1 << b
        around = pair | possible.around(a) | possible.around(b)
        return around | step(around, possible.spouses)

    def within(self, trial: Trial, a: int, b: int) -> Iterator[Check]:
        """The check of all of a pair's links that the trial leaves in place, if there is one."""
        a, b = (b, a) if trial.cut >> b & 1 else (a, b)
        if not trial.cut >> b & 1:
            links = [Link(a, b), Link(b, a), Link.shared(a, b)][: 1 if trial.cut >> a & 1 else 3]
            yield from self._checked(Check(trial, None, a, b, 0), links)

    def seeing(self, trial: Trial, baseline: Trial, x: int, y: int) -> Iterator[Check]:
        """Given x, it matters how x came by its value only through the links into x."""
        if trial.cut >> x & 1:
            check = Check(trial, baseline, x, y, 1 << x)
            yield from self._checked(check, [Link(y, x), Link.shared(x, y)])

    def moving(self, trial: Trial, baseline: Trial, x: int, y: int) -> Iterator[Check]:
        """The check of x -> y that serves where x was held at one value, or only nudged."""
        yield from self._checked(Check(trial, baseline, x, y, 0), [Link(x, y)])

    def responses(self, x: int, y: int, trials: Sequence[Trial]) -> Iterator[Check]:
        """The checks in which dependence shows that x causes y, directly or not."""
        above = reach(1 << y, self.state.possible.parents) & ~(1 << x)
        pair = 1 << x | 1 << y
        trials = [trial for trial in trials if trial.measured >> y & 1]
        for trial in (trial for trial in trials if trial.targets & pair == 1 << x):
            others = trial.cut & above
            if trial.cut >> x & 1 and not (others | 1 << x) & ~trial.measured:
                yield Check(trial, None, x, y, others)
            for baseline in baselines(trial, pair, trials):
                if not (trial.targets | baseline.targets) & above:
                    yield Check(trial, baseline, x, y, 0)

    def _checked(self, check: Check, links: Sequence[Link]) -> Iterator[Check]:
        state, (trial, baseline, a, b, included, _) = self.state, check
        links = [link for link in links if link in state.possible]
        if not links or any(link in state.sure for link in links):
            return
        graph, measured = self._graph_in(trial, baseline), trial.measured
        if baseline is not None:
            a, measured = state.size, measured & baseline.measured & ~(1 << check.a) | included
        for link in links:
            graph.put(link, present=False)
        given = _separator(graph, a, b, included, measured & (1 << state.size) - 1)
        for link in links:
            graph.put(link, present=True)
        if given is not None:
            yield check._replace(given=given, links=tuple(links))

    def _graph_in(self, trial: Trial, baseline: Trial | None) -> LinkSet:
        """The possible links in those rows. Targets may have been set in step with each other."""
        cuts = (trial.cut, (baseline or trial).cut)
        switched = 0 if baseline is None else trial.targets | baseline.targets
        if (key := (*cuts, switched)) not in self._graphs:
            graph = self._graphs[key] = LinkSet.of(self.state.possible.arrows)
            for relation in (graph.parents, graph.children, graph.spouses):
                relation.append(0)
            for node in members(cuts[0] & cuts[1]):
                for other in members(graph.parents[node] | graph.spouses[node]):
                    graph.put(Link(other, node), present=False)
                    graph.put(Link.shared(other, node), present=False)
            for cut in cuts:
                for node in members(cut):
                    graph.spouses[node] |= cut & ~(1 << node)
            for node in members(switched):
                graph.put(Link(self.state.size, node), present=True)
        return self._graphs[key]


def baselines(trial: Trial, pair: NodeSet, trials: Sequence[Trial]) -> list[Trial]:
    """The trials that left a pair alone and set no more than this one, the most alike first.

    If there are none, as when no rows were merely observed, those that set least besides.
    """
    alone = [other for other in trials if not other.targets & pair]
    least = min(((other.targets & ~trial.targets).bit_count() for other in alone), default=0)
    alike = (other for other in alone if (other.targets & ~trial.targets).bit_count() == least)
    return sorted(alike, key=lambda other: -other.targets.bit_count())


def known_from(graph: Graph, pag: Graph | None = None) -> Partial:
    """`Partial.of`, and each link that is the only way to keep a MAG's or PAG's pair dependent."""
    state = Partial.of(graph, pag)
    if graph.kind in ("mag", "pag"):
        checker = Checker(state)
        checks = [c for a, b in state.open_pairs() for c in checker.within(Trial(), a, b)]
        for check in (check for check in checks if len(check.links) == 1):
            state.decide(check.links[0], present=True)
        state.deduce()
    return state


def _separator(
    graph: LinkSet, a: int, b: int, included: NodeSet, measured: NodeSet
) -> NodeSet | None:
    """A minimal one that holds `included` (van der Zander and Liśkiewicz 2019), if there is any."""
    pair = 1 << a | 1 << b
    above = reach(pair | included, graph.parents)
    given = measured & above & ~pair
    for start, goal in ((b, a), (a, b)):
        met = _met(graph, start, given, above)
        if met >> goal & 1:
            return None
        given = given & met | included
    return given


def _met(graph: LinkSet, start: int, given: NodeSet, above: NodeSet) -> NodeSet:
    """What `start` reaches in the moral graph of `above`, stopping at the nodes given."""
    reached = frontier = 1 << start
    while frontier:
        colliders = reach((frontier | step(frontier, graph.children)) & above, graph.spouses, above)
        new = (colliders | step(colliders, graph.parents)) & ~reached
        reached |= new
        frontier = new & ~given
    return reached
