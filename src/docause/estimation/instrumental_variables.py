"""Instrumental variables: the compliers' mean (Abadie 2003), and two-stage least squares.

A treatment with two states and an instrument with two give the local average treatment effect of
Imbens and Angrist (1994), as a ratio of two doubly robust contrasts. Otherwise the effect is taken
to be linear and the same in every unit, unless the rows refute that.
"""

import math
from copy import copy
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.back_door import adjustment_set
from docause.estimation.clusters import held_out
from docause.estimation.influence import Mean
from docause.estimation.positivity import FEW_UNITS
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import NodeSet, first
from docause.identification.adjustment import find_instruments
from docause.identification.estimand import Estimand
from docause.identification.expressions import probability
from docause.stats.intervals import Clusters, by_cluster
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares

WEAKEST_INSTRUMENT = 10.0
"""The first stage's F statistic below which an instrument's interval can't be trusted."""

_FALSE_ALARMS = 0.03
"""How often rows may seem to refute an effect that is linear and the same in every unit."""


def estimator(term: TermRows) -> TermEstimator | None:
    """The estimator, if the graph has an instrument and adjustment can't give the effect."""
    estimand, sample = term.estimand, term.sample
    chosen = sample.settings.estimator is not None or term.question.query.compliers
    if estimand.natural or estimand.given & sample.continuous:
        return None
    if not chosen and adjustment_set(term, estimand) is not None:
        return None
    if (
        found := find_instruments(term.pool.member.envelope, estimand, term.source.unmeasured)
    ) is None:
        return None
    two_states = [
        len(sample.states.get(first(own), ())) == 2 for own in (estimand.causes, found.nodes)
    ]
    if all(two_states) and found.nodes.bit_count() == 1:
        return partial(_among_compliers, term, *found)
    if term.part.unbounded and (two_states[0] or not term.question.query.compliers):
        return partial(_two_stages, term, *found)
    return None


def _widening(strength: float) -> float:
    """What a first stage with this F statistic multiplies the error by.

    With 8.3 this is a curve through the tF table of Lee, McCrary, Moreira and Porter (2022). That
    holds over all samples; those strong enough for a value have more than their share of misses.
    """
    return 1 + 12 * max(1 / strength - 1 / 104.7, 0)


def _name_compliers(term: TermRows, instruments: NodeSet) -> None:
    cause, names = term.listed(term.estimand.causes), term.listed(instruments)
    term.compliers = f"whose {cause} is decided by {names}"
    term.assumptions.append(f"{names} moves {cause} the same way in every unit that it moves")
    term.notes.append(f"this is for the compliers, {term.compliers}; other units may differ")


def _among_compliers(term: TermRows, instrument: NodeSet, covariates: NodeSet, at: Ranging) -> Mean:
    """The instrument's effect on the outcome times having the treatment, over that on having it."""
    estimand, node = term.estimand, first(instrument)
    inner = copy(term)
    inner.estimand, inner.assumptions = (
        Estimand(estimand.outcomes | estimand.causes, instrument, estimand.given),
        [],
    )
    rows, masses = inner.weighed_rows(inner.estimand.outcomes, covariates, at)
    if rows.sum() < 10:
        return term.too_few("too few rows for an instrument")
    has, outcome = term.matching(estimand.causes, at)[rows], term.outcome(at)[rows]
    centre = outcome.mean()

    def moved(values: Floats) -> Mean:
        inner.limits = float(values.min()), float(values.max())
        on, off = (
            inner.adjusted_mean(values, covariates, rows, {**at, node: state}, masses)[0]
            for state in (1, 0)
        )
        return on.plus(off, -1)

    share, total = moved(has.astype(np.float64)), moved(has * (outcome - centre))
    if share.uncovered > FEW_UNITS or np.isnan(size := share.values[0]):
        return term.unknown(share.uncovered)
    clusters = term.sample.clusters_in(rows)
    strength = size**2 / (share.by_cluster(clusters).standard_error ** 2 + 1e-100)
    if strength <= WEAKEST_INSTRUMENT:
        term.notes.append(f"{term.listed(instrument)} is too weak an instrument in these rows")
        return term.unknown()
    value = total.values[0] / size
    influence = total.plus(share, -value).influence[0] / size * _widening(strength)
    mean, (least, most) = Mean.exact(centre + value, influence), term.part.limits()
    error = mean.by_cluster(clusters).standard_error
    if not least - 3 * error <= centre + value <= most + 3 * error:
        names = term.listed(instrument)
        term.notes.append(f"the rows contradict the graph: {names} can't be an instrument")
        return term.unknown()
    _name_compliers(term, instrument)
    term.assumptions += inner.assumptions
    term.share_of_compliers = abs(float(size))
    return mean.spread_over(rows)


def _two_stages(term: TermRows, instruments: NodeSet, covariates: NodeSet, at: Ranging) -> Mean:
    """The mean if the outcome is a multiple of the cause plus something free of it."""
    estimand, names = term.estimand, term.listed(instruments)
    leaf = probability(
        estimand.outcomes | estimand.causes,
        instruments | covariates | estimand.given,
        term.source.setting,
    )
    rows, masses = term.missingness.weighed(
        leaf.free, term.holding(leaf) & term.matching(estimand.given, at)
    )
    term.used |= rows
    unknown = term.unknown()
    if rows.sum() < 10 or not (asked := term.matching(estimand.causes, at)[rows]).any():
        return unknown
    outcome, cause = term.outcome(at)[rows], term.inputs(estimand.causes, rows)
    stages = _TwoStages(
        term.inputs(instruments, rows),
        term.inputs(covariates, rows),
        masses,
        term.sample.clusters_in(rows),
    )
    if not stages.fit(cause.values, outcome):
        term.notes.append(f"{names} is too weak an instrument in these rows")
        return unknown
    assumed = f"the effect of {term.listed(estimand.causes)} is linear and the same in every unit"
    if stages.is_refuted():
        term.notes.append(f"the instrument {names} gives no value: the rows refute that {assumed}")
        return unknown
    term.notes.append(f"by two-stage least squares, with {names} as an instrument")
    term.assumptions.append(assumed)
    if len(term.sample.states.get(first(estimand.causes), ())) == 2:
        _name_compliers(term, instruments)
    else:
        term.notes.append(f"if units differ, this speaks only for those whom {names} moves")
    shares = masses / masses.sum()
    shift = cause.set_to(term.doses(estimand.causes))[asked][0] - shares @ cause.values
    left = outcome - cause.values @ stages.slopes
    influence = shares * (left - shares @ left) + stages.influence(shift) * _widening(
        stages.strength
    )
    value = shares @ outcome + shift @ stages.slopes
    return Mean.exact(value, influence).spread_over(rows)


class _TwoStages:
    def __init__(
        self, instruments: Inputs, covariates: Inputs, masses: Floats, clusters: Clusters | None
    ) -> None:
        self.instruments, self.covariates, self.masses = instruments, covariates, masses
        self.terms, self.clusters = covariates.linear(), clusters

    def fit(self, causes: Floats, outcome: Floats) -> bool:
        """Find the slopes, unless the instruments move the causes too little in some direction."""
        instruments, masses = self.instruments.values, self.masses
        if not 0 < causes.shape[1] <= instruments.shape[1]:
            return False
        self._control_for(outcome, *instruments.T)
        self.causes, self.excluded = self._net(causes), self._net(instruments)
        lines = [WeightedLeastSquares(self.excluded, cause, masses) for cause in self.causes.T]
        moved = np.transpose([self.excluded @ line.coefficients for line in lines])
        noise = max(self._noise(line) for line in lines)
        signal = np.linalg.eigvalsh(moved.T @ moved).min() / instruments.shape[1]
        self.second = WeightedLeastSquares(moved, outcome, masses)
        self.slopes = self.second.coefficients
        self.left = held_out(
            WeightedLeastSquares(self.controls, outcome - causes @ self.slopes, masses),
            masses,
            self.clusters,
        )
        self.strength = float(signal / (noise + 1e-10))
        return self.strength > WEAKEST_INSTRUMENT

    def influence(self, direction: Floats) -> Floats:
        """Each row's part in the error of `direction @ slopes`."""
        weights = self.second.row_weights(direction)
        if self.clusters is None:
            return weights * self.left
        # A cluster's own error has drawn the slopes towards itself, by its leverage.
        leverages = np.einsum("ij,ij->i", self.second.matrix @ self.second.inverse, self.causes)
        kept = 1 - np.clip(by_cluster(leverages * self.masses, self.clusters), 0, 0.9)
        return np.asarray(weights * self.left / kept[self.clusters])

    def is_refuted(self) -> bool:
        """Whether what is left of the outcome still depends on the instruments.

        It must not, in its mean, its spread or its skew, nor within any level of a covariate.
        """
        scale = self.left.std() or 1
        soft = np.tanh(self.left / scale)
        tilt = (1 - soft**2) / scale
        shapes = [(self.left, np.ones(len(soft))), (self.left**2, 2 * self.left)]
        shapes += [(soft, tilt), (soft**2, 2 * soft * tilt)]
        self._control_for(soft**2)
        probes = self._probes()
        scores = [abs(self._score(probe, *shape)) for probe in probes.T for shape in shapes]
        return math.erfc(max(scores) / math.sqrt(2)) * len(scores) < _FALSE_ALARMS

    def _noise(self, line: WeightedLeastSquares) -> float:
        """A first stage's mean squared error, times the design effect of the clusters."""
        errors = held_out(line, self.masses, self.clusters)
        parts = (line.target - line.residuals) * errors
        sums = by_cluster(parts, self.clusters)
        return float(np.mean(errors**2) * (sums @ sums + 1e-100) / (parts @ parts + 1e-100))

    def _probes(self) -> Floats:
        """Functions of the instruments that the covariates don't predict."""
        count, own = len(self.instruments.names), self.instruments.values
        bent = np.tanh(own[:, :count]) ** 2
        crossed = [self.excluded[:, :3] * np.tanh(c)[:, None] for c in self.covariates.values.T[:9]]
        self._control_for(*bent.T)
        return self._net(np.hstack([own, bent, *crossed]))

    def _score(self, probe: Floats, shape: Floats, slope: Floats) -> float:
        """The covariance of the two in standard errors, which allow for the slopes' own."""
        weighed = probe * self.masses
        parts = weighed * WeightedLeastSquares(self.controls, shape, self.masses).residuals
        spread = by_cluster(parts - self.influence((weighed * slope) @ self.causes), self.clusters)
        return float(parts.sum() / math.sqrt(spread @ spread + 1e-4 * (parts @ parts) + 1e-100))

    def _control_for(self, *targets: Floats) -> None:
        values, splines = self.covariates.values, self.covariates.splines()
        for target in targets:
            self.terms = select_terms(values, self.terms, splines, target, self.masses)
        self.controls = design(values, self.terms)

    def _net(self, columns: Floats) -> Floats:
        return np.transpose(
            [WeightedLeastSquares(self.controls, c, self.masses).residuals for c in columns.T]
        )
