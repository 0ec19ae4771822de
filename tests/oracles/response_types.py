"""Small categorical models whose every unit is listed, so any counterfactual can be counted."""

from itertools import product

import numpy as np

from docause.identification.query_parser import parse_query
from docause.tables.table import Categorical, Table


class Units:
    """Each variable has equally likely response types, and each `<->` a hidden bit."""

    def __init__(self, graph, seed, sizes=None, types=5):
        generator, self.graph = np.random.default_rng(seed), graph
        self.sizes = dict.fromkeys(graph.nodes, 2) | (sizes or {})
        self.order = [graph.nodes[node] for node in graph.order]
        pairs = [(a, b) for a, mark, b in graph.edges if mark == "<->"]
        grid = np.array([*product(*[range(types)] * len(self.order), *[range(2)] * len(pairs))]).T
        self.hidden, self.functions = {}, {}
        for place, name in enumerate(self.order):
            bits = [grid[len(self.order) + at] for at, pair in enumerate(pairs) if name in pair]
            shape = [*(self.sizes[parent] for parent in graph.parents(name)), *[2] * len(bits)]
            states = generator.integers(self.sizes[name], size=(*shape, types))
            states[..., : self.sizes[name]] = range(self.sizes[name])  # so that all occur
            self.functions[name] = generator.permuted(states, axis=-1)
            self.hidden[name] = [*bits, grid[place]]

    def world(self, do=None):
        """Each unit's states."""
        values = {}
        for name in self.order:
            parents = [values[parent] for parent in self.graph.parents(name)]
            own = self.functions[name][(*parents, *self.hidden[name])]
            values[name] = np.full_like(own, do[name]) if name in (do or {}) else own
        return values

    def table(self, do=None):
        """One row for each unit, so its shares are exact."""
        return Table.of(
            [
                Categorical(name, tuple(map(str, range(self.sizes[name]))), own.astype(np.int16))
                for name, own in self.world(do).items()
            ]
        )

    def truth(self, text):
        query, means = parse_query(text), []
        for term in query.terms:
            after = self.world({cause.variable: int(cause.value) for cause in term.do})
            units = _meet(term.among, self.world()) & _meet(term.given, after)
            own = after[term.outcomes[0].variable]
            means.append((own if term.kind == "E" else _meet(term.outcomes, after))[units].mean())
        return float(np.dot(query.signs, means))


def _meet(mentions, values):
    tests = (
        values[m.variable] == int(m.value) if m.sign == "=" else m.passes(values[m.variable])
        for m in mentions
    )
    return np.all([np.ones(len(next(iter(values.values()))), bool), *tests], axis=0)
