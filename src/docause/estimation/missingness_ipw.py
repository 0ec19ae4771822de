"""Inverse probability weights for missing cells and censoring (Robins, Rotnitzky and Zhao 1994).

The complete rows stand for those like them.
"""

from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.propensity import propensities
from docause.estimation.sample import Sample
from docause.graphs.nodesets import NodeSet, members, node_set, reach
from docause.graphs.separation import Adjacency, connected
from docause.identification.estimand import cut
from docause.stats.regression.bases import Inputs, Mask
from docause.tables.table import Categorical, Column

_PLAIN_LINK = 3.0
"""The standard errors at which a column is taken to predict absent."""

_MOST_PREDICTORS, _MOST_STEPS = 20, 4
_MOSTLY = 0.9
"""The share of rows that a column must record to be worth losing the others for."""

_RARE, _MOST_RARE = 0.01, 0.02
"""Rows with less than the first chance of being complete may be at most the second share of all."""


class MissingnessWeights:
    """Inverse probability weights, with what they assume and why they may fail."""

    def __init__(
        self,
        sample: Sample,
        assumptions: list[str],
        notes: list[str],
        arrows: Adjacency | None = None,
    ) -> None:
        self.arrows = arrows
        self.sample, self.assumptions, self.notes = sample, assumptions, notes
        self.failed = False
        """Whether missing cells have left no rows to use."""

    def weighed(self, nodes: NodeSet, rows: Mask) -> tuple[Mask, Floats]:
        """Those of the rows that record all the nodes, and how many units each stands for."""
        sample = self.sample
        rows = rows & sample.complete(nodes & ~sample.incomplete)
        gaps = self._incomplete(nodes & sample.incomplete, rows)
        kept = rows & sample.complete(nodes)
        if not gaps or not kept.any():
            self.failed |= bool(gaps)
            return kept, sample.weights[kept]
        work = partial(self._masses, nodes, gaps, rows)
        masses, assumptions, notes = sample.remembered(
            (nodes, gaps, self.indicators(gaps), rows.tobytes()), work
        )
        self.assumptions += assumptions
        self.notes += notes
        self.failed |= not masses.any()
        return masses > 0, (masses * sample.weights)[masses > 0]

    def indicators(self, nodes: NodeSet) -> NodeSet:
        """The columns that only say whether one of these is missing, as a censoring column does.

        One that the graph ties to the missing value, given what is recorded, is not among them.
        """
        sample, found = self.sample, 0
        for node in members(nodes & sample.incomplete) if self.arrows else ():
            missing = sample.columns[node].missing
            for other, column in sample.categorical.items():
                recorded = column.codes == column.codes[missing.argmin()]
                if other != node and (recorded != missing).all() and self._ignorable(other, node):
                    found |= 1 << other
        return found

    def _ignorable(self, indicator: int, node: int) -> bool:
        assert self.arrows is not None
        sample, own = self.sample, 1 << indicator
        known = node_set(sample.columns) & ~(1 << node) & ~reach(own, self.arrows.children)
        return not connected(cut(self.arrows, out_of=own), own, known) >> node & 1

    def predictors(self, gaps: NodeSet, rows: Mask) -> list[int]:
        """The columns that tell most of whether the others among `gaps` are missing, best first.

        A column that is not among them may have a few of its own.
        """
        sample, links, indicators = self.sample, {}, self.indicators(gaps)
        absent = np.sum([sample.columns[node].missing for node in members(gaps)], axis=0)
        for node, column in sample.columns.items():
            seen = rows & ~column.missing
            kept, usable = absent[seen] == 0, seen.sum() >= _MOSTLY * rows.sum()
            if (
                (usable or gaps >> node & 1)
                and not indicators >> node & 1
                and kept.any()
                and not kept.all()
            ):
                links[node] = _link(column.take(seen), kept)
        plain = sorted((n for n in links if links[n] > _PLAIN_LINK), key=lambda n: -links[n])
        return plain[:_MOST_PREDICTORS]

    def _masses(
        self, nodes: NodeSet, gaps: NodeSet, rows: Mask
    ) -> tuple[Floats, list[str], list[str]]:
        """A mass for each row of the table, with assumptions and notes.

        A column with missing cells can predict those of others in the rows that record it, so it is
        weighted for in a step of its own, before them.
        """
        sample, masses, assumptions = self.sample, rows.astype(np.float64), list[str]()
        if names := ", ".join(sample.graph.names(self.indicators(gaps))):
            assumptions.append(f"{names} only marks censoring: the answer is as if there were none")
        while gaps:
            plain = self.predictors(gaps, rows)
            gapped = self._incomplete(node_set(plain), rows)
            early = [1 << node for node in plain if gapped >> node & 1]
            now = early[0] if early and len(assumptions) < _MOST_STEPS else gaps
            plain = plain if now == gaps else self.predictors(now, rows)
            recorded = nodes | node_set(plain)
            recorded &= ~self._incomplete(recorded, rows)
            kept = sample.complete(now)[rows]
            chances = self._chances(recorded, rows, kept)
            names, known = (", ".join(sample.graph.names(own)) for own in (now, recorded))
            depends = f"depend only on {known}" if known else "fall at random"
            assumptions.append(f"missing values in {names} {depends}")
            if (share := np.mean(chances < _RARE * kept.mean())) > _MOST_RARE:
                note = f"{share:.0%} of the rows are of a kind that never records {names}"
                return np.zeros_like(masses), assumptions, [note]
            masses[rows] *= kept / chances
            rows = masses > 0
            gaps = self._incomplete(gaps, rows)
        return masses, assumptions, []

    def _chances(self, recorded: NodeSet, rows: Mask, kept: Mask) -> Floats:
        inputs = Inputs.of([self.sample.columns[node] for node in members(recorded)], rows)
        every = range(inputs.values.shape[1])
        return propensities(inputs, every, np.ones_like(kept), kept, np.ones(len(kept)))

    def _incomplete(self, nodes: NodeSet, rows: Mask) -> NodeSet:
        return node_set(n for n in members(nodes) if (self.sample.columns[n].missing & rows).any())


def _link(column: Column, kept: Mask) -> float:
    """A normal score for the dependence, from a chi-square over the states or the fifths."""
    if isinstance(column, Categorical):
        groups = column.codes.astype(np.intp)
    else:
        groups = np.searchsorted(np.quantile(column.values, [0.2, 0.4, 0.6, 0.8]), column.values)
    sizes, share = np.bincount(groups), kept.mean()
    excess = (np.bincount(groups, kept) - share * sizes)[sizes > 0]
    freedom = max(len(excess) - 1, 1)
    ratio = (excess**2 / sizes[sizes > 0]).sum() / (share * (1 - share) * freedom)
    return float((np.cbrt(ratio) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom))
