"""One term of a question, as the rows of one source show it."""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np

from docause.estimation.aipw import Adjustment, Mean
from docause.estimation.answer import numbers_text
from docause.estimation.bases import Inputs, Mask
from docause.estimation.forward_selection import propensities
from docause.estimation.missingness_ipw import MissingnessWeights
from docause.estimation.question import Floats, QueryPart, Question
from docause.estimation.sample import PooledRows, Sample
from docause.graphs.nodesets import NodeSet, members, reach
from docause.identification.estimand import cut, with_causes_watched, with_effective_causes
from docause.identification.expressions import Probability, probability
from docause.identification.id_algorithm import Source
from docause.tables.table import Categorical, Continuous

Ranging = Mapping[int, int]
"""The state of each ranging variable, in one row of the answer."""


def extremes(question: Question, sample: Sample) -> tuple[float, float]:
    """The least and the greatest value seen of the continuous outcomes, if there are any."""
    columns = [sample.columns[part.outcome] for part in question.parts]
    values = [column.values for column in columns if isinstance(column, Continuous)]
    return (float(np.nanmin(values)), float(np.nanmax(values))) if values else (0.0, 1.0)


def beyond_the_rows(part: QueryPart, nodes: NodeSet, sample: Sample) -> str:
    """In words, a value asked of one of these nodes that lies outside its column's range."""
    for node, dose in part.doses.items():
        if nodes >> node & 1 and isinstance(column := sample.columns[node], Continuous):
            least, most = np.nanmin(column.values), np.nanmax(column.values)
            if not least <= dose <= most:
                seen = " to ".join(numbers_text([least, most]))
                return f"{column.name}={dose:.15g} is outside the range that the rows show, {seen}"
    return ""


class Frame:
    """The term's goal in its simplest form, the model of the source's rows, and their columns."""

    def __init__(
        self, question: Question, part: QueryPart, pool: PooledRows, source: Source
    ) -> None:
        self.part, self.pool, self.source = part, pool, source
        self.sample, self.graph, whole = pool.sample, question.graph, pool.member.arrows
        self.goal = with_effective_causes(whole, part.goal)
        if self.goal.given & reach(self.goal.causes, whole.children):
            self.goal = with_causes_watched(whole, self.goal)
        self.arrows = cut(whole, into=source.setting)
        self.unusable = source.unmeasured | ~pool.member.nodes
        self.limits = part.limits(extremes(question, self.sample))
        self.assumptions: list[str] = []
        self.notes: list[str] = []
        self.blanks = MissingnessWeights(self.sample, self.assumptions, self.notes)

    def quantity(self, at: Ranging) -> object:
        """All that the term's mean depends on."""
        values = [self._value(node, at) for node in members(self.goal.variables)]
        return self.goal, self.part.mean, self.part.threshold, values

    def unknown(self, uncovered: float = 0.0) -> Mean:
        """A mean that could be anything, with the share of units that lack overlap."""
        return Mean.unknown(self.limits, len(self.sample.table))._replace(uncovered=uncovered)

    def weighed_rows(
        self, outcomes: NodeSet, covariates: NodeSet, at: Ranging
    ) -> tuple[Mask, Floats]:
        """The complete rows in which adjustment holds and the conditions are met, with masses."""
        goal, setting = self.goal, self.source.setting
        known = goal.causes | goal.given | covariates
        rows = self.holding(probability(outcomes, known, setting))
        rows &= self.holding(probability(covariates, goal.given | goal.natural, setting))
        rows &= self.matching(goal.given & ~self.sample.blanks, at)
        rows, masses = self.blanks.weighed(outcomes | known, rows)
        met = self.matching(goal.given, at)
        return rows & met, masses[met[rows]]

    def adjusted_mean(
        self, outcome: Floats, covariates: NodeSet, rows: Mask, at: Ranging, masses: Floats
    ) -> tuple[Mean, Floats]:
        """The mean of an outcome given for these rows, and how much each row counts in it."""
        goal, numeric = self.goal, self.sample.continuous
        if not rows.any():
            return Mean.unknown(self.limits, 0)._replace(uncovered=0.0), np.zeros(0)
        doses, conditions = self.doses(goal.causes), self.doses(goal.given)
        if held := ", ".join([*doses, *conditions]):
            self.assumptions.append(f"the outcome's mean is a smooth function of {held}")
        if covariates:
            self.assumptions.append("the regression of the treatment or of the outcome is right")
        arm = self.matching(goal.causes, at)[rows]
        target = np.ones(len(arm), bool)
        for node in members(goal.natural):
            own = self.part.fixed[node + len(self.graph.nodes)]
            target = self.sample.categorical[node].codes[rows] == own
        nodes, counted = covariates | (goal.causes | goal.given) & numeric, not self.part.unbounded
        known = partial(self._chances, (nodes, rows.tobytes(), float(masses @ masses)))
        inputs = self.inputs(nodes, rows)
        adjustment = Adjustment(inputs, arm, target, doses, conditions, masses, known, counted)
        return adjustment.mean(outcome, self.limits)

    def holding(self, leaf: Probability) -> Mask:
        """The rows of the regimes in which a probability is what it is in the source."""
        return self.pool.regimes(leaf)[self.sample.table.regime_codes]

    def matching(self, nodes: NodeSet, at: Ranging) -> Mask:
        """The rows in which the categorical ones among these nodes have the term's states."""
        rows = np.ones(len(self.sample.table), bool)
        for node in members(nodes & ~self.sample.continuous):
            rows &= self.sample.categorical[node].codes == self._value(node, at)
        return rows

    def doses(self, nodes: NodeSet) -> dict[str, float]:
        """The term's values for the continuous ones among these nodes."""
        numeric = members(nodes & self.sample.continuous)
        return {self.graph.nodes[node]: self.part.doses[node] for node in numeric}

    def outcome(self, at: Ranging) -> Floats:
        """For each row without a blank in the outcomes, the number whose mean is asked."""
        column, part = self.sample.columns[self.part.outcome], self.part
        if not isinstance(column, Categorical):
            return (
                column.values
                if part.threshold is None
                else 1.0 * part.threshold.passes(column.values)
            )
        if part.scores is None:
            return self.matching(self.goal.outcomes, at).astype(float)
        return part.scores[column.codes]

    def inputs(self, nodes: NodeSet, rows: Mask) -> Inputs:
        """These columns, ready for regression."""
        work = partial(Inputs, [self.sample.columns[node] for node in members(nodes)], rows)
        return self.sample.remembered((nodes, rows.tobytes()), work)

    def listed(self, nodes: NodeSet) -> str:
        """The names, for a note."""
        return ", ".join(self.graph.names(nodes))

    def _chances(
        self, key: Hashable, inputs: Inputs, among: list[int], rows: Mask, arm: Mask, masses: Floats
    ) -> Floats:
        """`propensities`, worked out once for an arm and for the rest of its rows."""
        turned = not arm[rows.argmax()]
        side = rows & (arm ^ turned)
        work = partial(propensities, inputs, among, rows, side, masses)
        chances = self.sample.remembered((key, *among, rows.tobytes(), side.tobytes()), work)
        return 1 - chances if turned else chances

    def _value(self, node: int, at: Ranging) -> float | None:
        if (self.part.goal.natural & self.goal.given) >> node & 1:
            node += len(self.graph.nodes)
        return {**at, **self.part.fixed, **self.part.doses}.get(node)
