"""Random curved systems that keep their noise, so that each unit's counterfactual is known."""

import numpy as np

from docause.graphs.graph import Graph
from docause.tables.table import Continuous, Table

KINDS = {
    "linear": "straight lines, Gaussian noise",
    "additive": "a curve of each parent",
    "skewed": "the same, with exponential noise",
    "products": "curves, and a product of two parents",
    "neural": "a sum of sigmoids of all parents",
    "spread": "noise that grows with a parent",
    "inside": "the noise goes through the curve",
}
_CURVES = (
    lambda x: np.tanh(1.5 * x),
    lambda x: np.sin(1.5 * x) + x / 3,
    lambda x: np.sqrt(1 + (2 * x) ** 2) / 1.5,
    lambda x: np.logaddexp(0, 3 * x) / 2,
    lambda x: x,
)


class CurvedSystem:
    """`rows` units to fit, and 200 more to ask about. Each variable has a deviation near 1."""

    def __init__(self, kind, size=12, rows=2000, seed=0):
        generator, self.kind, self.rows = np.random.default_rng(seed), kind, rows
        self.names = [f"v{place:02}" for place in range(size)]
        self.parents = {
            name: [self.names[p] for p in np.flatnonzero(generator.random(node) < 4 / size)[-3:]]
            or self.names[node - 1 : node] * (node % 3 > 0)
            for node, name in enumerate(self.names)
        }
        edges = [(parent, "->", name) for name, own in self.parents.items() for parent in own]
        self.graph, self.seed, self.scales = Graph(edges, nodes=self.names), seed, {}
        shape = size, rows + 200
        skewed = kind == "skewed"
        noise = generator.exponential(size=shape) - 1 if skewed else generator.normal(size=shape)
        self.noise = dict(zip(self.names, noise, strict=True))
        self.actual = self.world()
        table = Table.of([Continuous(name, own) for name, own in self.actual.items()])
        self.table, self.units = table.take(slice(rows)), table.take(slice(rows, None))

    def world(self, **do):
        """All units' values. A cause is set to a number, or to a function of its own value."""
        values = {}
        for node, name in enumerate(self.names):
            own = self._value(node, [values[p] for p in self.parents[name]], self.noise[name])
            centre, scale = self.scales.setdefault(name, (own.mean(), own.std()))
            own, setting = (own - centre) / scale, do.get(name, lambda own: own)
            values[name] = setting(own) if callable(setting) else np.full_like(own, setting)
        return values

    def effects_of(self, cause):
        moved = self.world(**{cause: 1.0})
        return [v for v in self.names if v != cause and (moved[v] != self.actual[v]).any()]

    def _value(self, node, parents, noise):
        plan = np.random.default_rng([self.seed, node])
        weights = plan.uniform(0.6, 1.2, len(parents)) * plan.choice([-1, 1], len(parents))
        curves = [_CURVES[-1 if self.kind == "linear" else plan.integers(5)] for _ in parents]
        mean = sum(w * curve(x) for w, curve, x in zip(weights, curves, parents, strict=True))
        if not parents:
            return noise
        if self.kind == "neural":
            inner = plan.normal(size=(4, len(parents))) @ parents + plan.normal(size=(4, 1)) / 2
            mean = plan.choice([-0.8, 0.8], 4) @ np.tanh(inner)
        if self.kind == "products" and parents[1:]:
            mean = mean + 0.7 * np.tanh(parents[0]) * parents[1]
        if self.kind == "inside":
            return np.logaddexp(0, 2 * mean + noise)
        return mean + noise / 2 * (1 + 0.6 * np.tanh(parents[0]) * (self.kind == "spread"))
