"""Telling what an experiment did from a batch effect, by negative controls.

Rows that were taken together share the day, the plate or the instrument, so with enough of them
every variable's law differs a little between batches. The variables that the targets should have
left alone show by how much, and a difference counts only if it stands out from theirs.
"""

import math
from functools import cache
from itertools import islice
from statistics import fmean

from docause.discovery.hidden_causes.establishing import Judge, pooled
from docause.graphs.checks import Check, Trial
from docause.graphs.nodesets import Relation, first, members, reverse, step
from docause.stats.independence.comparisons import EffectBound

_MOST_CONTROLS = 20
_DRIFT_LEVEL = 0.01
_STANDING_OUT = 12
"""Times the controls' mean excess: three and a half standard deviations of the drift."""


class BatchEffects:
    """Says which differences are clear, given a DAG that is roughly right."""

    def __init__(self, judge: Judge, parents: Relation) -> None:
        self.judge, self._parents, self._children = judge, parents, reverse(parents)
        self._controls = cache(self._read_controls)

    def is_significant(self, check: Check) -> bool:
        """Whether chance doesn't explain a check's dependence. In millions of rows a slight misfit
        is significant too, so it must also explain a tenth of what the tolerated effect would."""
        reading, least = self.judge.read(check), self.judge.tolerance / math.sqrt(10)
        return math.exp(reading.log_p) < self.judge.level and reading.size >= least

    def is_clear(self, check: Check) -> bool:
        """Whether neither chance nor drift explains it."""
        return self.is_significant(check) and (
            check.baseline is None
            or _excess(self.judge.read(check)) > _STANDING_OUT * self._drift(check)
        )

    def _drift(self, check: Check) -> float:
        """The mean excess of the controls, or 0 unless more than one of them shows drift.

        An experiment with few controls borrows from the others, whose rows may be more or fewer.
        """
        assert check.baseline is not None
        controls = [
            reading
            for trial in self.judge.trials
            if trial.targets and trial.regime != check.baseline.regime
            for y, reading in self._controls(trial, check.baseline).items()
            if y != check.b
        ]
        own = [r for y, r in self._controls(check.trial, check.baseline).items() if y != check.b]
        return max(_mean_excess(own), _mean_excess(controls))

    def _read_controls(self, trial: Trial, baseline: Trial) -> dict[int, EffectBound]:
        """Each variable's law given its parents, for those that are no neighbour of a target."""
        targets, held = trial.targets | baseline.targets, trial.measured & baseline.measured
        near = targets | step(targets, self._parents) | step(targets, self._children)
        whole = (y for y in members(held & ~near) if not self._parents[y] & ~held)
        return {
            y: self.judge.read(Check(trial, baseline, first(targets), y, self._parents[y]))
            for y in islice(whole, _MOST_CONTROLS)
        }


def _mean_excess(controls: list[EffectBound]) -> float:
    drifts = math.exp(pooled(sorted(controls, key=_excess)[:-1]).log_p) < _DRIFT_LEVEL
    return fmean(map(_excess, controls)) if drifts else 0.0


def _excess(reading: EffectBound) -> float:
    return reading.cautious - reading.freedom
