"""Answers from a network: exact, with an interval if it was fitted to rows."""

import numpy as np

from docause.base.errors import InputError
from docause.estimation.balke_pearl import instrument_bounds
from docause.estimation.evaluation import BoundedCells, Evaluator
from docause.estimation.network_inference import by_inference
from docause.estimation.plug_in import (
    effect_formula,
    evaluated,
    natural_bound,
    possible_rows,
)
from docause.estimation.question import EffectEstimate, Question
from docause.graphs.nodesets import members, reach
from docause.graphs.separation import representative
from docause.identification.estimand import Estimand
from docause.identification.expressions import Probability
from docause.identification.id_algorithm import OBSERVED, Hedge, identify_effect
from docause.identification.ida import Member
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from docause.models.unseen import outweighs, sampling_error


class NetworkTables:
    """Probabilities from a categorical network: its own tables, or sums over them."""

    def __init__(self, network: Network) -> None:
        self.network, self.arrows = network, representative(network.graph)
        self._cells: dict[Probability, BoundedCells] = {}

    def __call__(self, leaf: Probability) -> BoundedCells:
        if leaf not in self._cells:
            single = leaf.random.bit_count() == 1
            own = single and self.arrows.parents[leaf.random.bit_length() - 1] == leaf.given
            self._cells[leaf] = self._own(leaf) if own else self._derived(leaf)
        return self._cells[leaf]

    def _own(self, leaf: Probability) -> BoundedCells:
        graph = self.network.graph
        table = self.network.tables[graph.names(leaf.random)[0]]
        nodes = tuple(graph.index[name] for name in (*table.parents, table.variable))
        return BoundedCells(nodes, 1, table.normalised, table.support)

    def _derived(self, leaf: Probability) -> BoundedCells:
        """The support is the rows expected, or none where the result leans on unseen ones."""
        graph, given = self.network.graph, tuple(members(leaf.given))
        point, nodes = Evaluator(self, len(graph.nodes)), (*given, *members(leaf.random))
        joint = identify_effect(self.arrows, graph.order, Estimand(leaf.free))
        assert not isinstance(joint, Hedge)
        axes = tuple(range(len(given), len(nodes)))
        cells = point.value(joint, {}, "filled").aligned(nodes)
        totals = cells.sum(axis=axes, keepdims=True)
        shares = cells / np.where(totals > 0, totals, 1)
        counts = [table.counts for table in self.network.tables.values()]
        rows = min((own.sum() for own in counts if own is not None), default=None)
        if rows is None:
            return BoundedCells(nodes, len(axes), shares, None)
        known = point.value(joint, {}, "low").aligned(nodes).sum(axis=axes)
        doubt = point.slack(joint, {}, leaf.random).aligned(given)
        support = np.where(outweighs(doubt, known * sampling_error(rows * known)), 0, rows * known)
        return BoundedCells(nodes, len(axes), shares, support)


def estimate_network(
    question: Question, network: Network, member: Member, *, seed: int
) -> EffectEstimate:
    """The answer from the network that holds the distribution of the member's variables."""
    arrows, order, estimands = member.arrows, member.order, question.estimands
    above = reach(estimands[0].variables | estimands[-1].variables, network.graph.links.parents)
    needed = [network.mechanisms[name] for name in network.graph.names(above)]
    exact = all(own.counts is None for own in needed) and question.graph == network.graph
    among = any(estimand.natural for estimand in estimands)
    if not all(isinstance(own, ConditionalTable) for own in needed):
        if among:
            raise InputError("'among' needs conditional tables, or else a table of rows")
        return by_inference(question, Network(needed, draws=network.draws), seed)
    if exact and not among:
        every = network.mechanisms.values()
        plain = all(isinstance(own, ConditionalTable) and own.counts is None for own in every)
        return by_inference(question, network if plain else Network(needed), seed)
    tables = NetworkTables(network)
    effects = [effect_formula(arrows, order, estimand, OBSERVED) for estimand in estimands]
    either = zip(effects, estimands, strict=True)
    formulas = [f for one, g in either if (f := one or natural_bound(arrows, order, g, OBSERVED))]
    if len(formulas) < len(estimands):
        return question.unknown()
    estimate = evaluated(question, formulas, tables, seed)
    if None in effects:
        for bounds in instrument_bounds(question, arrows, tables, OBSERVED, seed):
            estimate = bounds.improved(estimate)
    return possible_rows(question, estimate, member, OBSERVED, tables)
