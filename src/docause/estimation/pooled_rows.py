"""Probabilities from the rows of every regime in which they hold, with missing cells completed."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import LimitError
from docause.estimation.evaluation import BoundedCells
from docause.estimation.missingness_ipw import MissingnessWeights
from docause.estimation.sample import Mask, Sample
from docause.graphs.ancestral import projected
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, step
from docause.graphs.separation import Adjacency, connected
from docause.identification.estimand import cut
from docause.identification.expressions import Probability, probability
from docause.identification.ida import Member
from docause.identification.markov_pillows import cheapest_order, pillow_parents
from docause.models.factors import Factor, contract
from docause.models.network import Network
from docause.tables.table import Regime


class PooledRows:
    """Estimates of probabilities, each from all the rows that one member says it holds in."""

    def __init__(self, sample: Sample, member: Member) -> None:
        self.sample, self.member = sample, member
        self.assumptions: list[str] = []
        self._cells: dict[Probability, BoundedCells] = {}
        self._families: dict[NodeSet, tuple[list[int], list[NodeSet]]] = {}
        self._switched: dict[NodeSet, Adjacency] = {}

    def __call__(self, leaf: Probability) -> BoundedCells:
        if leaf not in self._cells:
            nodes = (*members(leaf.given), *members(leaf.random))
            counts = self.sample.counts(nodes, self.regimes(leaf))
            outcomes = tuple(range(leaf.given.bit_count(), len(nodes)))
            support = np.asarray(counts.sum(axis=outcomes))
            if leaf.free & self.sample.incomplete:
                counts = self._completed(leaf, nodes, counts)
            totals = counts.sum(axis=outcomes, keepdims=True)
            shares = counts / np.where(totals > 0, totals, 1)
            self._cells[leaf] = BoundedCells(nodes, len(outcomes), shares, support)
        return self._cells[leaf]

    def regimes(self, leaf: Probability) -> Mask:
        """The regimes that differ from the leaf's own only in what its outcomes can't feel."""
        felt: dict[NodeSet, NodeSet] = {}
        size, loose, holds = len(self.sample.graph.nodes), self.member.loose, []
        for setting, shifted in self.sample.targets:
            changed, shared = setting ^ leaf.setting | shifted, setting & leaf.setting
            if changed and shared not in felt:
                felt[shared] = connected(self._with_switches(shared), leaf.random, leaf.given)
            doubtful = loose and step(changed, loose) & ~(setting | shifted)
            holds.append(not changed or not (doubtful or felt[shared] >> size & changed))
        return np.array(holds)

    def _with_switches(self, setting: NodeSet) -> Adjacency:
        """The graph with a new parent for each node, which stands for changing its mechanism."""
        if setting not in self._switched:
            parents, children, spouses = cut(self.member.envelope, into=setting)
            size = len(parents)
            self._switched[setting] = Adjacency(
                [own | 1 << size + node for node, own in enumerate(parents)] + [0] * size,
                [*children, *[0] * size],
                [*spouses, *[0] * size],
            )
        return self._switched[setting]

    def _completed(self, leaf: Probability, nodes: tuple[int, ...], counts: Floats) -> Floats:
        """The distribution that EM finds, which holds if cells are missing at random."""
        network = None if leaf.setting else self._completing(leaf.free)
        if network is None:
            self.assumptions.append("whether a cell is missing has nothing to do with the row")
            return counts
        kind = "categorical " * bool(self.sample.continuous)
        self.assumptions.append(f"whether a cell is missing depends only on recorded {kind}cells")
        names = [self.sample.graph.nodes[node] for node in nodes]
        own = network.tables[names[-1]]
        if leaf.random.bit_count() == 1 and own.parents == tuple(names[:-1]):
            return own.normalised
        above = reach(network.graph.node_set(names), network.graph.links.parents)
        tables = [network.tables[name] for name in network.graph.names(above)]
        factors = [Factor((*table.parents, table.variable), table.normalised) for table in tables]
        return contract(factors, names).values

    def _completing(self, needed: NodeSet) -> Network | None:
        """The model in which EM fills these nodes' cells, unless it is too large to fit.

        Where the rows can't fill the tables of all columns, most of EM's cells would stay at their
        start. The model then has just the columns that best predict what is missing. A censoring
        indicator says nothing of the cells that it marks, and is left out.
        """
        sample, gaps = self.sample, needed & self.sample.incomplete
        missingness = MissingnessWeights(sample, [], [], self.member.arrows)
        usable = node_set(sample.states) & self.member.nodes
        nodes = usable = usable & ~missingness.indicators(gaps) | needed
        if self._largest_table(nodes) > len(sample.table):
            nodes = needed
            for node in missingness.predictors(gaps, sample.complete(0)):
                more = nodes | 1 << node & usable
                nodes = more if self._largest_table(more) <= len(sample.table) else nodes
        try:
            return self.fitted(nodes=nodes)
        except LimitError:
            return None

    def _largest_table(self, nodes: NodeSet) -> int:
        order, parents = self._represented(nodes)
        families = (members(parents[node] | 1 << node) for node in order)
        return max(math.prod(len(self.sample.states[n]) for n in own) for own in families)

    def _represented(self, nodes: NodeSet) -> tuple[list[int], list[NodeSet]]:
        """The order and the parents of the PR-representation of these nodes."""
        if nodes not in self._families:
            sample = self.sample
            arrows = projected(self.member.arrows, (1 << len(sample.graph.nodes)) - 1 & ~nodes)
            order = cheapest_order(arrows, {n: len(sample.states[n]) for n in members(nodes)})
            self._families[nodes] = order, pillow_parents(arrows, order)
        return self._families[nodes]

    def fitted(self, prior: float = 0.0, nodes: NodeSet = -1) -> Network:
        """The PR-representation of the categorical columns among these nodes."""
        sample = self.sample
        nodes &= node_set(sample.states) & self.member.nodes
        order, parents = self._represented(nodes)
        # Equivalent DAGs fit alike, unless experiments tell them apart.
        pattern = essential(parents)
        changed = any(setting | shifted for setting, shifted in sample.targets)
        key = (nodes, *pattern.parents, *pattern.neighbours, *parents * changed)
        if key not in sample.fitted:
            sample.fitted[key] = self.network_on(parents, order, prior)
        return sample.fitted[key]

    def network_on(
        self, parents: Relation, order: Sequence[int], prior: float = 0.0, setting: NodeSet = 0
    ) -> Network:
        """A DAG over the nodes in `order`, with each mechanism fitted to its own regimes."""
        from docause.models.fitting.fitting import fit

        names, table = self.sample.graph.nodes, self.sample.table
        edges = [(names[up], "->", names[n]) for n in order for up in members(parents[n])]
        held = {names[n]: self.regimes(probability(1 << n, parents[n], setting)) for n in order}
        regimes = tuple(
            Regime(tuple(name for name in held if not held[name][at]))
            for at in range(len(table.regimes))
        )
        rows = replace(table.select(held), regimes=regimes)
        return fit(Graph(edges, nodes=held), rows, prior=prior, linear=False)
