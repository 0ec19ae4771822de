"""All that learners need of a streamed data set: counts, moments, or regressions of both kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from itertools import combinations, compress, permutations
from typing import Any, TypeVar

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.base.threads import silent
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.methods import Problem, best_dag
from docause.discovery.preparing.problems import score_name
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.nodesets import NodeSet
from docause.stats.counts import Counts
from docause.stats.independence.chi_squared import Statistic, of_covariance
from docause.stats.independence.counted import from_tables
from docause.stats.moments import gaussian_score
from docause.stats.protocols import Score
from docause.stats.scores.adaptive import AdaptiveScore
from docause.stats.scores.scores import make_formula, make_score, penalty_for
from docause.stats.shapes import suits_curves
from docause.streams import tasks
from docause.streams.counted import LedgerCounts, tables_or_guesses
from docause.streams.ledger import Ledger
from docause.streams.misfit import misfits, too_large
from docause.streams.passes import Passes
from docause.streams.regressions import SURE_LOSS, Regressions, RegressionScore
from docause.streams.schema import Schema
from docause.streams.tasks import Spread
from docause.tables.table import Table

Result = TypeVar("Result")


class Summed(ABC):
    """Sums that are made on demand. A sample suggests which, and all rows decide.

    What `score` gives holds only for work that is run by `settled`.
    """

    _ledger: Ledger | Regressions
    sample_score: Score
    near_miss = 10.0
    """The nats that a further parent may lose, and still be tried in other families."""
    effort = 1
    """Of the order search on all rows, unless one is stated. The sample had the usual one."""
    sampled: NodeSet = 0
    """The variables whose families are left to the sample."""

    @abstractmethod
    def score(self, without_cut: NodeSet = 0) -> Score:
        """The score of the rows in which none of these variables was set."""

    @property
    def wants(self) -> bool:
        """Whether any sum has been asked for that is still to be made."""
        return bool(self._ledger.wanted)

    def settled(self, work: Callable[[], Result]) -> Result:
        """The result of `work`, run again until it asks for no sum that hasn't been made."""
        while True:
            result = work()
            if not self.wants:
                return result
            self.count()

    def ask_reasons(self, found: Discovery) -> None:
        """Reasons are worded on demand, so their sums must be made while that is possible."""
        for pair in combinations(found.graph.nodes, 2):
            found.why(*pair)

    def forget_wants(self) -> None:
        """Do without the sums that have been asked for."""
        self._ledger.wanted.clear()

    def count(self) -> None:
        """Make the sums that have been asked for."""
        self._ledger.settle()


class StreamedCounts(Summed):
    """A categorical data set."""

    _ledger: Ledger

    def __init__(self, schema: Schema, passes: Passes, settings: Settings, sample: Table) -> None:
        self._settings, self._sample = settings, sample
        self._rows = schema.rows()
        self._ledger = Ledger(schema, passes)
        for cause, effect in permutations(range(len(schema.names)), 2):
            self._ledger.table([effect, cause], 1 << effect)  # for the first tests, or the reasons
        self._name = score_name(settings, categorical=True) or "adaptive"
        self._options: dict[str, Any] = {"edge_penalty": settings.edge_penalty}
        self._options |= {"sample_size": settings.sample_size} if settings.sample_size else {}
        self.sample_score = make_score(sample, self._name, **self._options)

    def score(self, without_cut: NodeSet = 0) -> Score:
        """The score of the rows in which none of these variables was set."""
        margins = self._margins()
        counts = LedgerCounts(self._ledger, margins, without_cut)
        if self._name == "adaptive":
            penalty = penalty_for(self._name, len(counts.names), self._settings.edge_penalty)
            return AdaptiveScore(counts, penalty)
        return counts.score(make_formula(self._name, margins, **self._options))

    def statistic(self) -> Statistic:
        """G² or Pearson's χ²."""
        tables = partial(tables_or_guesses, self._ledger, Counts(self._sample))
        pearson = self._settings.test == "chi2"
        return from_tables(tables, self._ledger.sizes, self._rows, pearson=pearson)

    def _margins(self) -> list[Integers]:
        def margins() -> list[Integers | None]:
            return [self._ledger.table([v], 1 << v) for v in range(len(self._ledger.names))]

        return [np.array(margin, np.int64) for margin in self.settled(margins)]


class StreamedRegressions(Summed):
    """A data set with both kinds of column."""

    _ledger: Regressions
    near_miss = SURE_LOSS
    effort = 2
    """Straight and logistic regressions tell directions apart, which leaves more local optima."""

    def __init__(
        self, schema: Schema, passes: Passes, settings: Settings, sample: Table, limits: Constraints
    ) -> None:
        self._ledger, self.sample = Regressions(schema, passes, sample), sample
        self._penalty = penalty_for("logistic", len(schema.names), settings.edge_penalty)
        self.curved = self._judged_by("logistic", limits, settings)
        if self.curved and (name := suits_curves(sample, "score")[0]) in ("copula", "nonlinear"):
            self._judged_by(name, limits, settings)

    def _judged_by(self, name: str, limits: Constraints, settings: Settings) -> bool:
        """Give the sample this score. True if some regression on its best DAG's parents misfits."""
        self.name, self.scorer = name, partial(make_score, name=name, edge_penalty=self._penalty)
        self.sample_score, lines = self.scorer(self.sample), self._ledger.lines
        dag = best_dag(Problem(self.sample_score, limits), settings, silent)
        large, everyone = too_large(lines, dag), (1 << len(dag)) - 1
        flawed = 0 if settings.score else misfits(lines, self.sample, dag, everyone & ~large)
        self.sampled = large | flawed
        return bool(flawed)

    def score(self, without_cut: NodeSet = 0) -> Score:
        """The score of the rows in which none of these variables was set."""
        ledger, sample = self._ledger, self.sample_score
        return RegressionScore(
            ledger.names, ledger, sample, self.sampled, self._penalty, without_cut
        )

    def ask_reasons(self, found: Discovery) -> None:
        """Of a lone parent they only ask whether it pays, which Rao's statistic tells."""
        super().ask_reasons(found)
        for family in [own for own in self._ledger.wanted if own.parents.bit_count() == 1]:
            del self._ledger.wanted[family]


class Spreads:
    """A continuous data set. One pass gives each regime's moments, and they answer everything."""

    def __init__(self, schema: Schema, passes: Passes, settings: Settings) -> None:
        self._schema, self._names, size = schema, schema.names, len(schema.names)
        self._penalty = penalty_for("gaussian", size, settings.edge_penalty)
        self._none = Spread(0, np.zeros(size), np.zeros((size, size)))
        self._spreads = [self._none] * len(schema.regimes)
        for found in passes.each("summing", partial(tasks.spreads, schema)):
            for code, spread in found:
                self._spreads[code] = self._spreads[code].joined(spread)
        whole = self._spread(0)
        deviations = np.sqrt(whole.scatter.diagonal() / whole.rows)
        deviations[deviations < 1e-14] = np.inf  # all rounding, as the numbers are within ±1
        self._scale = np.outer(1 / deviations, 1 / deviations)

    def score(self, without_cut: NodeSet = 0) -> Score:
        """The score of the rows in which none of these variables was set."""
        ever_cut = self._schema.ever_cut
        own = [(without_cut | 1 << child) & ever_cut for child in range(len(self._names))]
        numbers = {cut: number for number, cut in enumerate(dict.fromkeys(own))}
        rows = np.array([self._schema.rows(cut) for cut in numbers], float)
        matrices = np.array([self._covariance(cut) for cut in numbers])
        return gaussian_score(self._names, rows, matrices, [numbers[c] for c in own], self._penalty)

    def statistic(self) -> Statistic:
        """Fisher's z."""
        return partial(of_covariance, self._covariance(0), self._schema.rows())

    def _spread(self, without_cut: NodeSet) -> Spread:
        kept = compress(self._spreads, self._schema.leaving(without_cut))
        return reduce(Spread.joined, kept, self._none)

    def _covariance(self, without_cut: NodeSet) -> Floats:
        spread = self._spread(without_cut)
        matrix: Floats = spread.scatter * self._scale / max(spread.rows, 1)
        return matrix
