"""One term of a question, as the rows of one source show it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.estimation.adjustment_design import AdjustmentDesign
from docause.estimation.aipw import Adjustment
from docause.estimation.answer import Reason, numbers_text
from docause.estimation.diagnostics import EventStudy
from docause.estimation.double_selection import selected_covariates
from docause.estimation.influence import Mean
from docause.estimation.missingness_ipw import MissingnessWeights
from docause.estimation.outcome_regression import Learners
from docause.estimation.pooled_rows import PooledRows
from docause.estimation.positivity import EDGE
from docause.estimation.question import QueryPart, Question
from docause.estimation.sample import Sample
from docause.graphs.nodesets import NodeSet, members, reach
from docause.identification.estimand import cut, with_causes_watched, with_effective_causes
from docause.identification.expressions import Probability, probability
from docause.identification.id_algorithm import Source
from docause.identification.query import Mention, Query
from docause.stats.regression.bases import Inputs, Mask
from docause.tables.table import Categorical, Column, Continuous, Table

Ranging = Mapping[int, int]
"""The state of each ranging variable, in one row of the answer."""

TermEstimator = Callable[[Ranging], Mean]

ONE_CLUSTER = "these values occur in a single cluster, which can't show how clusters differ"


def extremes(question: Question, sample: Sample) -> tuple[float, float]:
    """The least and the greatest value seen of the continuous outcomes, if there are any."""
    columns = [sample.columns[part.outcome] for part in question.parts]
    values = [column.values for column in set(columns) if isinstance(column, Continuous)]
    ends = [float(end(own)) for own in values for end in (np.nanmin, np.nanmax)]
    return (min(ends), max(ends)) if ends else (0.0, 1.0)


def beyond_the_rows(query: Query, names: Collection[str], table: Table) -> str:
    """In words, a value asked of one of these columns that lies outside its range."""
    for one in (one for term in query.terms for one in term.do + term.given):
        if one.variable not in names or one.sign != "=":
            continue
        if isinstance(column := table[one.variable], Continuous):
            dose, least, most = float(one.value or ""), np.nanmin(column), np.nanmax(column)
            if (past := max(least - dose, dose - most)) > 0 and past > EDGE * np.nanstd(column):
                seen = " to ".join(numbers_text([least, most]))
                return f"{column.name}={dose:.15g} is outside the range that the rows show, {seen}"
    return ""


class TermRows:
    """The term's simplest estimand, the model of the source's rows, and their columns."""

    def __init__(
        self, question: Question, part: QueryPart, pool: PooledRows, source: Source
    ) -> None:
        self.question, self.part, self.pool, self.source = question, part, pool, source
        self.sample, self.graph, whole = pool.sample, question.graph, pool.member.arrows
        self.estimand = with_effective_causes(whole, part.estimand)
        if self.estimand.given & reach(self.estimand.causes, whole.children):
            self.estimand = with_causes_watched(whole, self.estimand)
        self.arrows = cut(whole, into=source.setting)
        self.unusable = source.unmeasured | ~pool.member.nodes
        self.extremes = extremes(question, self.sample)
        largest = max(map(abs, self.extremes)) or 1
        extreme = abs(math.log10(largest)) > 50 and all(one.unbounded for one in question.parts)
        self.unit = largest if extreme else 1.0
        """What the outcome is counted in, so that its fourth power is still a float."""
        self.limits = part.limits((self.extremes[0] / self.unit, self.extremes[1] / self.unit))
        self.offered: list[Column] = []
        self.within: Mask | bool = True
        """The rows of the population that is asked about."""
        self.used = np.zeros(len(self.sample.table), bool)
        self.adjusted: Adjustment | None = None
        self.covariates: Sequence[str] | None = None
        """If the mean is by adjustment, the columns that were held fixed."""
        self.compliers, self.share_of_compliers = "", 0.0
        """If the mean is that of an instrument's compliers, who they are and how many."""
        self.treated: Mention | None = None
        """If the mean is that of the treated rows, what they have."""
        self.diagnostics: EventStudy | None = None
        self.assumptions: list[str] = []
        self.notes: list[str] = []
        self.missingness = MissingnessWeights(self.sample, self.assumptions, self.notes, whole)
        self.failure: Reason | None = None
        censoring = self.missingness.indicators(self.estimand.outcomes) & self.estimand.causes
        for node in members(censoring & ~self.estimand.natural):
            recorded = self.sample.categorical[node].codes[
                self.sample.complete(self.estimand.outcomes)
            ]
            if part.fixed.get(node) == recorded[0] and self.estimand.causes != 1 << node:
                self.estimand = self.estimand._replace(causes=self.estimand.causes & ~(1 << node))

    @property
    def reason(self) -> Reason | None:
        """Why the term has no value, if not for lack of overlap."""
        return "missing values" if self.missingness.failed else self.failure

    def too_few(self, note: str) -> Mean:
        """A mean that could be anything, for lack of rows."""
        self.failure = "few rows"
        self.notes.append(note)
        return self.unknown()

    def quantity(self, at: Ranging) -> object:
        """All that the term's mean depends on."""
        values = [self.value(node, at) for node in members(self.estimand.variables)]
        return self.estimand, self.part.mean, self.part.threshold, values

    def unknown(self, uncovered: float = 0.0) -> Mean:
        """A mean that could be anything, with the share of units that lack overlap."""
        return Mean.unknown(self.limits, len(self.sample.table), uncovered)

    def weighed_rows(
        self, outcomes: NodeSet, covariates: NodeSet, at: Ranging
    ) -> tuple[Mask, Floats]:
        """The complete rows in which adjustment holds and the conditions are met, with masses."""
        estimand, setting = self.estimand, self.source.setting
        known = estimand.causes | estimand.given | covariates
        rows = self.holding(probability(outcomes, known, setting))
        rows &= self.holding(probability(covariates, estimand.given | estimand.natural, setting))
        rows &= self.matching(estimand.given & ~self.sample.incomplete, at)
        rows, masses = self.missingness.weighed(outcomes | known, rows)
        met = self.matching(estimand.given, at) & self.within
        self.used |= rows & met
        return rows & met, masses[met[rows]]

    def adjusted_mean(
        self, outcome: Floats, covariates: NodeSet, rows: Mask, at: Ranging, masses: Floats
    ) -> tuple[Mean, Floats]:
        """The mean of an outcome given for these rows, and how much each row counts in it."""
        self.failure = "few rows" if rows.sum() < 4 else self.failure
        if not rows.any():
            return Mean.unknown(self.limits, 0), np.zeros(0)
        self.adjusted = adjustment = self.adjustment(covariates, rows, masses)
        estimand = self.estimand
        held = self.doses(estimand.causes | estimand.given)
        arm, target = self.matching(estimand.causes, at)[rows], self.target(rows)
        if arm.any() and self.has_one_cluster(rows, arm):
            self.too_few(ONE_CLUSTER)
            return Mean.unknown(self.limits, len(arm)), np.zeros(len(arm))
        counted = not self.part.unbounded
        found = adjustment.mean(outcome, arm, target, held, self.limits, counted=counted)
        if held:
            self.assumptions.append(f"the outcome's mean is a smooth function of {', '.join(held)}")
        if not np.isnan(found[0].values[0]) and adjustment.layout.extrapolates:
            self.assumptions.append(
                f"the regression reaches values of {', '.join(self.doses(estimand.causes))} "
                "that the covariates rule out for many units"
            )
        named = self.sample.settings.estimator or ""
        by_design = self.sample.factors and named != "regression"
        if (covariates or adjustment.layout.optional) and not by_design:
            halves = {"regression": "the outcome", "ipw": "the treatment"}
            models = halves.get(named, "the treatment or of the outcome")
            self.assumptions.append(f"the regression of {models} is right")
        if learners := adjustment.learners.used:
            self.notes.append(f"with cross-fitted {' and '.join(learners)}")
        return found

    def has_one_cluster(self, rows: Mask, arm: Mask) -> bool:
        """Whether the arm, which is some of the rows, lies within a single cluster."""
        if (clusters := self.sample.clusters) is None:
            return False
        own = clusters[rows][arm]
        return bool((own == own[:1]).all())

    def target(self, rows: Mask) -> Mask:
        """Those of the rows whose mean is asked: all, or those with a cause's own value."""
        for node in members(self.estimand.natural):
            own = self.part.fixed[node + len(self.graph.nodes)]
            return np.asarray(self.sample.categorical[node].codes[rows] == own)
        return np.ones(int(rows.sum()), bool)

    def adjustment(self, covariates: NodeSet, rows: Mask, masses: Floats) -> Adjustment:
        """The fits in these rows, which the terms and rows of an answer share."""
        estimand, sample = self.estimand, self.sample

        def work() -> Adjustment:
            required, causes, outcomes = (
                [sample.columns[node] for node in members(nodes)]
                for nodes in (
                    covariates | estimand.given & numeric,
                    estimand.causes,
                    estimand.outcomes,
                )
            )
            optional = self.offered and selected_covariates(
                self.offered, required, causes, outcomes, rows, randomised=randomised
            )
            codes = [c.codes[rows] for c in causes if isinstance(c, Categorical)]
            arms = np.zeros(len(masses), np.intp)
            for own in codes:
                arms = np.unique(arms * (int(own.max()) + 1) + own, return_inverse=True)[1]
            doses = [
                {name: part.doses[self.graph.index[name]] for name in self.doses(estimand.causes)}
                for part in self.question.parts
                if not estimand.causes & ~part.estimand.causes
            ]
            columns = required + [cause for cause in causes if isinstance(cause, Continuous)]
            conditions = list(self.doses(estimand.given))
            learners = Learners(sample.settings, sample.seed, sample.offered is None, randomised)
            layout = AdjustmentDesign(
                columns,
                optional,
                rows,
                arms,
                masses,
                doses or [{}],
                conditions,
                sample.clusters_in(rows),
            )
            return Adjustment(layout, learners)

        numeric, randomised = sample.continuous, sample.factors == estimand.causes
        key = (estimand, covariates, tuple(self.offered), rows.tobytes(), float(masses @ masses))
        return sample.remembered(key, work)

    def holding(self, leaf: Probability) -> Mask:
        """The rows of the regimes in which a probability is what it is in the source."""
        regimes, codes = self.pool.regimes(leaf), self.sample.table.regime_codes
        return np.ones(len(codes), bool) if regimes.all() else regimes[codes]

    def matching(self, nodes: NodeSet, at: Ranging) -> Mask:
        """The rows in which the categorical ones among these nodes have the term's states."""
        rows = np.ones(len(self.sample.table), bool)
        for node in members(nodes & ~self.sample.continuous):
            rows &= self.sample.categorical[node].codes == self.value(node, at)
        return rows

    def doses(self, nodes: NodeSet) -> dict[str, float]:
        """The term's values for the continuous ones among these nodes."""
        numeric = members(nodes & self.sample.continuous)
        return {self.graph.nodes[node]: self.part.doses[node] for node in numeric}

    def outcome(self, at: Ranging) -> Floats:
        """For each row that records the outcomes, the number whose mean is asked."""
        column, part = self.sample.columns[self.part.outcome], self.part
        if not isinstance(column, Categorical):
            return (
                column.values / self.unit
                if part.threshold is None
                else 1.0 * part.threshold.passes(column.values)
            )
        if part.scores is None:
            return self.matching(self.estimand.outcomes, at).astype(float)
        return part.scores[column.codes]

    def inputs(self, nodes: NodeSet, rows: Mask) -> Inputs:
        """These columns, ready for regression."""
        work = partial(Inputs.of, [self.sample.columns[node] for node in members(nodes)], rows)
        return self.sample.remembered((nodes, rows.tobytes()), work)

    def listed(self, nodes: NodeSet) -> str:
        """The names, for a note."""
        return ", ".join(self.graph.names(nodes))

    def adjusted_for(self, covariates: NodeSet) -> Sequence[str]:
        """The names with the offered columns that were taken too."""
        optional = self.adjusted.layout.optional if self.adjusted else []
        return in_order({*self.graph.names(covariates), *(c.name for c in optional)})

    def value(self, node: int, at: Ranging) -> float | None:
        """The state or the number that the term gives a node, in one row of the answer."""
        if (self.part.estimand.natural & self.estimand.given) >> node & 1:
            node += len(self.graph.nodes)
        return {**at, **self.part.fixed, **self.part.doses}.get(node)
