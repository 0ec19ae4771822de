"""Random production processes, for campaigns toward a best setting.

Factors act on an outcome through noisy sensors, with saturation, a cliff and an interaction. The
log is autocorrelated, operators offset a hidden cause with one factor, and each day has an offset.
"""

import numpy as np
from scipy.signal import lfilter


class Process:
    """Factors x0, x1, ... run from -3 to 3, and stand in the log at 0 with a spread of 0.8."""

    def __init__(self, seed, factors=6):
        own = np.random.default_rng(seed)
        self.factors = [f"x{k}" for k in range(factors)]
        self._inputs = [own.choice(factors, 2, replace=False) for _ in range(4)]
        self._slopes = own.uniform(0.4, 1, (4, 2)) * own.choice([-1, 1], (4, 2))
        self._peak, self._cliff = own.uniform(-1.5, 1.5), own.uniform(0, 1.5)
        self._generator = np.random.default_rng([seed, 1])
        self.costs = {name: {"low": -3, "high": 3, "measure": 0} for name in self.factors}
        self.costs |= dict.fromkeys(("s0", "s1", "s2", "s3", "y"), (np.inf, 0))
        self.question = f"max E(y | do({', '.join(self.factors)}))"

    def log(self, rows=1500):
        """Observed rows."""
        white = self._generator.normal(size=(len(self.factors) + 1, rows))
        hidden, *moves = lfilter([0.436], [1, -0.9], white)
        return self._rows(self._operated(moves, hidden), hidden, np.zeros(5))

    def run(self, experiment):
        """One day's runs, as a lab."""
        return self.day(np.array([experiment.runs[name] for name in self.factors]))

    def day(self, settings):
        """The same, from [factor, run]."""
        normal = self._generator.normal
        return self._rows(settings, normal(size=settings.shape[1]), 0.2 * normal(size=5))

    def trial(self, factor, doses, day=0.2):
        """One day's runs in which one factor is set, and operators move the others as ever."""
        normal = self._generator.normal
        hidden, *moves = normal(size=(len(self.factors) + 1, len(doses)))
        settings = self._operated(moves, hidden)
        settings[self.factors.index(factor)] = doses
        return self._rows(settings, hidden, day * normal(size=5))

    def mean(self, settings):
        """The true mean of y at each [factor, setting]."""
        own = np.random.default_rng(0).normal(size=(5, 200, 1))
        own = np.concatenate([own, -own], axis=1)
        return self._states(settings, own[0], 0.3 * own[1:])[-1].mean(axis=0)

    def best(self):
        """The greatest true mean, by coordinate ascent from the best of many settings."""
        tried = np.random.default_rng(0).uniform(-3, 3, (len(self.factors), 2000))
        for place in list(range(len(self.factors))) * 4:
            tried = np.repeat(tried[:, [self.mean(tried).argmax()]], 31, axis=1)
            tried[place] = np.linspace(-3, 3, 31)
        return self.mean(tried).max()

    def _operated(self, moves, hidden):
        settings, offset = 0.8 * np.array(moves), self._inputs[0][0]
        settings[offset] = 0.7 * settings[offset] - 0.56 * np.sign(self._slopes[0, 0]) * hidden
        return settings

    def _states(self, settings, hidden, noise):
        a, b, c, d = (w @ settings[k] for w, k in zip(self._slopes, self._inputs, strict=True))
        s0 = 2 * np.tanh((a + 1.2 * hidden) / 2) + noise[0]
        s1, s2 = b + noise[1], np.logaddexp(0, 2 * (c - self._cliff)) + noise[2]
        s3 = 2 * np.tanh(d / 2) + 0.4 * c + noise[3]
        return (
            s0,
            s1,
            s2,
            s3,
            3 * s0 + (2 + 0.4 * s0) * s3 - 0.8 * (s1 - self._peak) ** 2 - 1.5 * s2,
        )

    def _rows(self, settings, hidden, day):
        normal, count = self._generator.normal, settings.shape[1]
        *sensors, y = self._states(settings, hidden, 0.3 * normal(size=(4, count)) + day[:4, None])
        rows = dict(zip(self.factors, settings, strict=True))
        rows |= {f"s{k}": own + 0.2 * normal(size=count) for k, own in enumerate(sensors)}
        return rows | {"y": y + normal(size=count) + 2 * day[4]}
