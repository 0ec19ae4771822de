"""Sites with the same columns: their scores and statistics add up, so any learner runs on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, compress

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError, unknown_name
from docause.base.names import in_order
from docause.base.threads import Progress
from docause.discovery.amending import amended
from docause.discovery.confidence.support import Pair
from docause.discovery.evidence import GivenEvidence
from docause.discovery.pipeline import learn_from
from docause.discovery.preparing.problems import CATEGORICAL_DEFAULTS
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.sites.caller.visit import Visit
from docause.sites.protocol import messages, sum_messages
from docause.sites.protocol.wire import MAX_AXES, unpacked
from docause.stats.independence.chi_squared import Questions
from docause.stats.independence.independence import TESTS, ChiSquaredTest
from docause.stats.scores.scores import SCORES, penalty_for
from docause.tables.combining import concat
from docause.tables.table import Categorical, Table

_ALL_AT_ONCE = 64
"""With up to this many variables, a request asks for every change to a family."""
_MOST_REMEMBERED = 2_000_000
_NAMES_IN_A_REQUEST = 8000
_WEIGHTINGS = 1000
_REDRAWN = "scored synthetic rows, which lack the edges that a site can't see alone"
_THINNED = "left out the rows with an outlier or a rare combination of states"
_UNSEEN = "But synthetic rows were scored, so a link too weak for any one site would not show."


class SummedScore:
    """A Score that is the sum of the sites' own, less `penalty` for each edge."""

    def __init__(
        self, visit: Visit, names: tuple[str, ...], name: str | None, penalty: float
    ) -> None:
        self.names, self._visit, self._name = names, visit, name
        self.penalty = penalty
        self._known: dict[tuple[int, NodeSet], float] = {}

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        own = node_set(parents)
        known = self._known.get((child, own))
        return self._fetched(child, own, [])[child, own] if known is None else known

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        own, known = node_set(parents), self._known
        keys = [(child, own ^ 1 << int(other)) for other in candidates]
        if any(key not in known for key in keys):
            known = self._fetched(child, own, candidates)
        return np.array([known[key] for key in keys])

    def by_site(self, child: int, parents: NodeSet, others: Sequence[int]) -> Floats:
        """[site, family]: the family's score, and then with each of the others toggled."""
        names, visit = self.names, self._visit
        family = sum_messages.Family(
            child=names[child],
            parents=[names[node] for node in members(parents)],
            candidates=[names[other] for other in others],
        )
        request = sum_messages.Rate(score=self._name, families=[family])
        requests = dict.fromkeys(visit.members, request)
        replies = visit.gather(requests, sum_messages.Scores, patient=not self._known)
        for site, reply in replies.items():
            if len(reply.scores) != len(others) + 1:
                raise visit.links[site].nonsense("it has the wrong number of scores")
        return np.array(
            [[-math.inf if one is None else one for one in own.scores] for own in replies.values()]
        )

    def _fetched(
        self, child: int, parents: NodeSet, candidates: Sequence[int]
    ) -> dict[tuple[int, NodeSet], float]:
        size = len(self.names)
        wanted = range(size) if size <= _ALL_AT_ONCE else map(int, candidates)
        others = [other for other in dict.fromkeys(wanted) if other != child]
        sets = [parents, *(parents ^ 1 << other for other in others)]
        if parents.bit_count() > MAX_AXES:
            return {(child, one): -math.inf for one in sets}
        totals = self.by_site(child, parents, others).sum(axis=0).tolist()
        found = {
            (child, one): total - self.penalty * one.bit_count()
            for one, total in zip(sets, totals, strict=True)
        }
        if len(self._known) > _MOST_REMEMBERED:
            self._known = {}
        self._known.update(found)
        return found


def summed_test(visit: Visit, names: tuple[str, ...], settings: Settings) -> ChiSquaredTest:
    """The test whose statistics and degrees of freedom are the sums of the sites' own."""

    def statistic(questions: Questions) -> Floats:
        total = np.zeros((len(questions), 3))
        batch = _NAMES_IN_A_REQUEST // questions.shape[1]
        for start in range(0, len(questions) * (questions.shape[1] <= MAX_AXES), batch):
            asked = [[names[v] for v in row] for row in questions[start : start + batch].tolist()]
            requests = dict.fromkeys(
                visit.members, sum_messages.Examine(test=settings.test, questions=asked)
            )
            for site, reply in visit.gather(
                requests, sum_messages.Statistics, patient=True
            ).items():
                if len(reply.statistics) != len(asked):
                    raise visit.links[site].nonsense("it has the wrong number of statistics")
                total[start : start + batch] += reply.statistics
        return total

    return ChiSquaredTest(names, statistic, settings.test_level, settings.test_tolerance)


@dataclass(kw_only=True)
class SummedEvidence(GivenEvidence):
    """The sites' summed score and test."""

    settings: Settings
    notes: Sequence[str]
    is_synthetic: bool

    def qualified(self, found: Discovery) -> Discovery:
        """Synthetic rows show a site's own DAG as certain, errors and all, and no edge besides.

        So an edge is no surer than that it pays when the sites are weighted at random (Rubin 1981),
        and the chance that one was missed is not known.
        """
        if not self.is_synthetic:
            return amended(found, notes=self.notes)
        graph, score, settings = found.graph, self.score, self.settings
        apart = [pair for pair in combinations(graph.nodes, 2) if not graph.edges_between(*pair)]
        said, chances = dict.fromkeys(apart, _UNSEEN), dict[Pair, float | None].fromkeys(apart)
        dags = [list(dag) for dag in found.plausible]
        if isinstance(score, SummedScore) and not settings.uses_test:
            for pair, own in _gains(found, score, settings).items():
                generator, (a, b) = np.random.default_rng(settings.seed), map(graph.place, pair)
                weights = generator.dirichlet([1] * len(own), max(_WEIGHTINGS, len(dags)))
                pays = len(own) * weights @ own > score.penalty
                chances[pair] = min(found.confidences[pair], float(pays.mean()))
                said[pair] = f"The edge pays at {np.sum(own > 0)} of {len(own)} sites."
                for dag in compress(dags, ~pays):
                    dag[a], dag[b] = dag[a] & ~(1 << b), dag[b] & ~(1 << a)
        found = replace(found, plausible=dags)
        return amended(found, said=said, confidences=chances, notes=self.notes)


def learn_summed(visit: Visit, settings: Settings, progress: Progress) -> Discovery:
    """Run the chosen method on summed scores, summed statistics or both."""
    for kind, name, known in (("score", settings.score, SCORES), ("test", settings.test, TESTS)):
        if name is not None and name not in known:
            raise unknown_name(kind, name, known)
    if settings.sample_size is not None or settings.bootstrap or settings.baseline:
        raise InputError(
            "the options sample_size, bootstrap and baseline need count tables from every site"
        )
    coded = None not in [visit.states(name) for name in visit.holders]
    requests = dict.fromkeys(visit.members, sum_messages.Prepare())
    bases = visit.gather(requests, sum_messages.Basis, patient=True)
    copies = _copies(visit, bases)
    names = in_order(name for name in visit.holders if name not in copies)
    hiding = [site for site, basis in bases.items() if basis.is_altered]
    score = _summed_score(visit, names, settings, len(hiding), coded=coded)
    notes = [f"set aside the column {name!r}: it is {what}" for name, what in copies.items()]
    notes.append("learned on sums: one graph for all sites, each with its own parameters")
    if hiding:
        notes.append(f"to hide small groups, {', '.join(hiding)} {_REDRAWN if coded else _THINNED}")
    evidence = SummedEvidence(
        score if settings.uses_score else None,
        summed_test(visit, names, settings),
        set_aside=copies,
        settings=settings,
        notes=notes,
        is_synthetic=bool(hiding) and coded,
    )
    return learn_from(evidence, settings, progress)


def _summed_score(
    visit: Visit, names: tuple[str, ...], settings: Settings, hiding: int, *, coded: bool
) -> SummedScore:
    """Each site that redraws its rows pays the prior on edges itself, unless a penalty is stated.

    It chose its edges without one, and its rows show a chance edge as plainly as a true one.
    """
    name = settings.score or (CATEGORICAL_DEFAULTS.get(settings.method) if coded else None)
    times = hiding if coded and hiding and settings.edge_penalty is None else 1
    penalty = times * penalty_for(name, len(names), settings.edge_penalty)
    return SummedScore(visit, names, name, penalty)


def _copies(visit: Visit, bases: Mapping[str, sum_messages.Basis]) -> dict[str, str]:
    """The columns that copy an earlier one at every site. Each would vie with it for its edges."""
    for site, basis in bases.items():
        visit.links[site].check_names(chain(*basis.copies), visit.holders)
    everywhere = set.intersection(*(set(basis.copies) for basis in bases.values()))
    pairs = (pair for pair in combinations(in_order(visit.holders), 2) if pair in everywhere)
    found: dict[str, str] = {}
    for original, copy in pairs:
        found.setdefault(copy, f"a copy of {original}")
    return found


def _gains(found: Discovery, score: SummedScore, settings: Settings) -> dict[Pair, Floats]:
    """What each site's score gains by each edge that the knowledge doesn't require."""
    dag, gains = found.graph.to_pdag().extension(), {}
    assert dag is not None
    for child, required in enumerate(
        settings.known.constraints(score.names, found.set_aside).required
    ):
        if free := list(members(dag[child] & ~required)):
            scores = score.by_site(child, dag[child], free).T
            for parent, without in zip(free, scores[1:], strict=True):
                if np.isfinite(scores[0] + without).all():
                    a, b = sorted([parent, child])
                    gains[score.names[a], score.names[b]] = scores[0] - without
    return gains


def pooled_table(visit: Visit) -> Table | None:
    """A table with the sites' summed counts, if every operator allows count tables."""
    if not all(visit.greetings[site].allows_counts for site in visit.members):
        return None
    tables, requests = [], dict.fromkeys(visit.members, messages.Pool())
    for site, joint in visit.gather(requests, messages.Joint, patient=True).items():
        if [axis.name for axis in joint.axes] != list(visit.greetings[site].variables):
            raise visit.links[site].nonsense("this is not the table that was asked for")
        cells = unpacked(joint.cells, "<i2").reshape(-1, len(joint.axes))
        columns = [
            Categorical(axis.name, tuple(axis.states), np.repeat(codes, joint.counts))
            for axis, codes in zip(joint.axes, cells.T, strict=True)
        ]
        tables.append(Table.of(columns))
    return replace(concat(tables), source="the sites' counts")
