"""Two-stage least squares, and the check of the assumption that it adds to the graph."""

import math

import numpy as np

from docause.estimation.frames import Frame, Ranging
from docause.estimation.influence import Mean
from docause.estimation.question import Floats
from docause.graphs.nodesets import NodeSet
from docause.identification.expressions import probability
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares

WEAKEST_INSTRUMENT = 10.0
"""The first stage's F statistic below which an instrument's interval can't be trusted."""

_FALSE_ALARMS = 0.03
"""How often rows may seem to refute an effect that is linear and the same in every unit."""


def by_instrument(frame: Frame, instruments: NodeSet, covariates: NodeSet, at: Ranging) -> Mean:
    """The mean if the outcome is a multiple of the cause plus something free of it."""
    goal, names = frame.goal, frame.listed(instruments)
    leaf = probability(goal.variables, instruments | covariates, frame.source.setting)
    rows, masses = frame.blanks.weighed(leaf.free, frame.holding(leaf))
    unknown = frame.unknown()
    if rows.sum() < 10 or not (asked := frame.matching(goal.causes, at)[rows]).any():
        return unknown
    outcome, cause = frame.outcome(at)[rows], frame.inputs(goal.causes, rows)
    stages = _Stages(frame.inputs(instruments, rows), frame.inputs(covariates, rows), masses)
    if not stages.fit(cause.values, outcome):
        frame.notes.append(f"{names} is too weak an instrument in these rows")
        return unknown
    assumed = f"the effect of {frame.listed(goal.causes)} is linear and the same in every unit"
    if stages.is_refuted():
        frame.notes.append(f"the instrument {names} gives no value: the rows refute that {assumed}")
        return unknown
    frame.notes.append(
        f"by two-stage least squares, with {names} as an instrument; rows can't always show that "
        f"units differ, and if they do, this speaks only for those whom {names} moves"
    )
    frame.assumptions.append(assumed)
    shares = masses / masses.sum()
    shift = cause.set_to(frame.doses(goal.causes))[asked][0] - shares @ cause.values
    left = outcome - cause.values @ stages.slopes
    influence = shares * (left - shares @ left) + stages.influence(shift) * stages.widening
    value = shares @ outcome + shift @ stages.slopes
    return Mean.exact(value, influence).spread_over(rows)


class _Stages:
    def __init__(self, instruments: Inputs, covariates: Inputs, masses: Floats) -> None:
        self.instruments, self.covariates, self.masses = instruments, covariates, masses
        self.terms = covariates.linear()

    def fit(self, causes: Floats, outcome: Floats) -> bool:
        """Find the slopes, unless the instruments move the causes too little in some direction."""
        instruments, masses = self.instruments.values, self.masses
        if not 0 < causes.shape[1] <= instruments.shape[1]:
            return False
        self._control_for(outcome, *instruments.T)
        self.causes, self.excluded = self._net(causes), self._net(instruments)
        lines = [WeightedLeastSquares(self.excluded, cause, masses) for cause in self.causes.T]
        moved = np.transpose([self.excluded @ line.coefficients for line in lines])
        noise = max(float(np.mean(line.loo_residuals**2)) for line in lines)
        signal = np.linalg.eigvalsh(moved.T @ moved).min() / instruments.shape[1]
        self.second = WeightedLeastSquares(moved, outcome, masses)
        self.slopes = self.second.coefficients
        self.left = WeightedLeastSquares(
            self.controls, outcome - causes @ self.slopes, masses
        ).loo_residuals
        self.strength = float(signal / (noise + 1e-10))
        return self.strength > WEAKEST_INSTRUMENT

    @property
    def widening(self) -> float:
        """What a weak first stage multiplies the error by: a curve through the tF table.

        See Lee, McCrary, Moreira and Porter (2022).
        """
        return 1 + 8.3 * max(1 / self.strength - 1 / 104.7, 0)

    def influence(self, direction: Floats) -> Floats:
        """Each row's part in the error of `direction @ slopes`."""
        return self.second.row_weights(direction) * self.left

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
        spread = parts - self.influence((weighed * slope) @ self.causes)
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
