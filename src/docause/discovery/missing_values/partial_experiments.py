"""Experiments that measured few columns, as evidence for and against single arrows.

Filling their rows would swamp the table with drawn cells, whose noise adds and removes edges among
variables that no experiment looked at. So the other rows are scored on their own, and each arrow
between columns that were measured together gains what the experiment's rows say of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.threads import Progress, silent
from docause.discovery.confidence.decisive import DECISIVE, FEWEST_ROWS
from docause.discovery.methods import Problem, search_of
from docause.discovery.missing_values.missingness import experiments_shown
from docause.discovery.settings import Settings
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse
from docause.stats.protocols import Score
from docause.stats.scores.compiled import CompiledScore, with_edge_priors
from docause.stats.scores.scores import Scorer
from docause.tables.table import Categorical, Continuous, Regime, Table

_FEWEST_OBSERVED_ROWS = 30
_UNFORESEEN = 3.0
"""The nats against a response that is unlike the one that the observed rows foretell."""
_OVERRULING = 100.0
"""The nats against an arrow that an experiment decisively reversed. It stands for a ban, and is
finite so that a search may start from a DAG that has the arrow."""

Rows = NDArray[np.intp]
Arrow = tuple[int, int]
Worth = tuple[Arrow, float]
"""An arrow, and the nats that it gains."""


class PartialExperiment(NamedTuple):
    """Rows that set the same targets and hold the same few columns."""

    targets: NodeSet
    measured: NodeSet
    rows: Rows
    observed: Rows
    """The rows that were left alone and hold these columns."""


def split_off_partial(table: Table) -> tuple[Table, list[PartialExperiment]]:
    """The other rows, and the experiments that measured at most half of the columns."""
    if not any(regime.cut for regime in table.regimes):
        return table, []
    present = np.array([~column.missing for column in table.columns])
    few, kept, found = 2 * present.sum(axis=0) <= len(present), np.ones(len(table), bool), []
    alone = np.array([regime == Regime() for regime in table.regimes])[table.regime_codes]
    for code, regime in enumerate(table.regimes):
        if not regime.cut or not all(name in table for name in regime.cut):
            continue
        targets = node_set(map(table.names.index, regime.cut))
        for held, rows in _alike(present, np.flatnonzero(few & (table.regime_codes == code))):
            observed = np.flatnonzero(alone & present[held].all(axis=0))
            if len(observed) >= _FEWEST_OBSERVED_ROWS and not targets & ~node_set(held):
                found.append(PartialExperiment(targets, node_set(held), rows, observed))
                kept[rows] = False
    if not found or not (present & kept).any(axis=1).all():
        return table, []
    size = int(kept.sum())
    return table.take(slice(size) if kept[:size].all() else kept), found  # a slice copies nothing


def _alike(present: NDArray[np.bool_], rows: Rows) -> Iterator[tuple[Rows, Rows]]:
    """Each set of columns that enough of these rows hold, and those rows."""
    patterns, groups, sizes = np.unique(
        np.packbits(present[:, rows], axis=0), axis=1, return_inverse=True, return_counts=True
    )
    for group in np.flatnonzero(sizes >= FEWEST_ROWS):
        yield np.flatnonzero(np.unpackbits(patterns[:, group])), rows[groups.ravel() == group]


def with_partial_experiments(
    problem: Problem,
    table: Table,
    experiments: Sequence[PartialExperiment],
    scorer: Scorer,
    settings: Settings,
    progress: Progress,
) -> Problem:
    """The problem of the other rows, with a score that also hears these experiments of `table`.

    Responses first turn the best DAG, which then says given what each arrow must be judged.
    """
    searched = search_of(problem, settings, progress)
    score, dag = searched.score, searched.parents
    assert isinstance(score, CompiledScore)
    opened = essential(dag, problem.targets, problem.known).neighbours
    scores = [_ExperimentScore(table, experiment, scorer) for experiment in experiments]
    responses = _summed((worth for one in scores for worth in one.responses()), opened)
    problem = replace(problem, score=with_edge_priors(score, responses), start=dag, recipe=None)
    short = replace(settings, effort=0 if settings.effort == 0 else 1)
    dag = search_of(problem, short, silent).parents
    worths = _summed((worth for one in scores for worth in one.worths(dag, opened)), opened)
    targets, shown = experiments_shown(table, incomplete=True)
    return replace(
        problem, score=with_edge_priors(score, worths), targets=targets, shown=shown, start=dag
    )


def _summed(worths: Iterable[Worth], opened: Relation) -> dict[Arrow, float]:
    """A score may much prefer one DAG of a class, but a decisive experiment overrules that."""
    sums = defaultdict[Arrow, float](float)
    for arrow, nats in worths:
        sums[arrow] += nats
    for cause, others in enumerate(opened):
        for effect in members(others):
            if round(sums.get((cause, effect), 0) - sums.get((effect, cause), 0), 4) >= DECISIVE:
                sums[effect, cause] -= _OVERRULING
    return sums


class _ExperimentScore:
    """One experiment's rows, on their own and after the observed ones."""

    def __init__(self, table: Table, experiment: PartialExperiment, scorer: Scorer) -> None:
        self._targets, self._measured, rows, observed = experiment
        self._free = self._measured & ~self._targets
        self._place = {node: place for place, node in enumerate(members(self._measured))}
        part = table.select(table.names[node] for node in self._place)
        own, both = part.take(rows), part.take(np.concatenate([observed, rows]))
        self._before, self._after = scorer(part.take(observed)), scorer(both)
        target = table.names[self._targets.bit_length() - 1]
        held = self._targets.bit_count() == 1 and len(set(own[target])) == 1
        self._anyhow = scorer(_switched(both, target) if held else own)
        self._response = cache(self._weigh_response)

    def responses(self) -> Iterator[Worth]:
        """Against the arrows into a target from what follows it, and from it to what doesn't."""
        for x in members(self._targets):
            for y in members(self._free):
                nats = self._response(x, y, 0)
                yield ((y, x), -nats) if nats > 0 else ((x, y), nats)

    def worths(self, dag: Relation, opened: Relation) -> Iterator[Worth]:
        """The same given the DAG's parents, and all that is shown of families that were measured.

        Dependence speaks for an edge only there: elsewhere it may come through what was left out.
        Any neighbour by an edge that is `opened` may be of the family.
        """
        whole = node_set(
            y for y in members(self._free) if not (dag[y] | opened[y]) & ~self._measured
        )
        for x in members(self._targets):
            # The DAG may take a child for a parent, and given that, a cause of x would follow x.
            still = node_set(y for y in members(self._free) if self._response(x, y, 0) <= 0)
            for y in members(self._free):
                follows = self._response(x, y, dag[y] & still)
                directly = self._response(x, y, dag[y]) if whole >> y & 1 else 0.0
                yield (x, y), directly if follows > 0 else min(directly, follows)
                yield (y, x), directly - follows if follows > 0 else 0.0
        children, judged = reverse(dag), [0] * len(dag)
        for y in members(whole):
            others = self._free & ~reach(1 << y, children) & ~judged[y]
            for a, nats in zip(members(others), self._news(y, dag[y], others), strict=True):
                judged[a] |= 1 << y
                yield from (((a, y), nats), ((y, a), nats))

    def _weigh_response(self, x: int, y: int, given: NodeSet) -> float:
        """The nats for y following x, as the observed rows foretell it or in any other way."""
        given = (given | self._targets) & ~(1 << x)
        anyhow = np.fmax(self._gains(self._anyhow, y, given, 1 << x)[0] - _UNFORESEEN, -np.inf)
        return round(float(np.logaddexp(self._news(y, given, 1 << x)[0], anyhow)), 4)

    def _news(self, child: int, parents: NodeSet, others: NodeSet) -> Floats:
        """What the experiment's rows add to the worth of each of `others` as a parent."""
        after = self._gains(self._after, child, parents, others)
        return np.nan_to_num(after - self._gains(self._before, child, parents, others))

    def _gains(self, score: Score, child: int, parents: NodeSet, others: NodeSet) -> Floats:
        """The score with each as a parent less the score without it. NaN if either is too large."""
        family = self._place[child], [self._place[parent] for parent in members(parents)]
        toggled = score.toggled(*family, [self._place[other] for other in members(others)])
        signs = np.array([-1 if parents >> other & 1 else 1 for other in members(others)])
        with np.errstate(invalid="ignore"):
            gains = (toggled - score.family(*family)) * signs
        return np.where(np.isfinite(gains), gains, np.nan)


def _switched(table: Table, target: str) -> Table:
    """The table in which a target that was held at one value only says whether it was set."""
    inside = table.rows_where_cut(target)
    switch = (
        Categorical(target, ("seen", "set"), inside.astype(np.int16))
        if isinstance(table[target], Categorical)
        else Continuous(target, inside.astype(float))
    )
    return replace(table, columns=tuple(switch if c.name == target else c for c in table.columns))
