"""Semi-Markovian models with their hidden causes spelled out, so that do() can be read off."""

from itertools import combinations

import numpy as np

from docause.estimation.evaluation import BoundedCells, Evaluator
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members
from docause.identification.query import Mention, Query, Term
from docause.tables.combining import concat
from tests.oracles.graphs import random_dag
from tests.oracles.networks import exact, network_on


def random_admg(generator, size, density=0.5, confounding=0.25):
    dag = random_dag(generator, size, density)
    pairs = [pair for pair in combinations(dag.nodes, 2) if generator.random() < confounding]
    return Graph(dag.edges + [(a, "<->", b) for a, b in pairs], nodes=dag.nodes)


def random_query(generator, nodes, *, causes=(1, 1, 2), outcomes=(1, 1, 2), given=(0, 0, 1, 2)):
    """A query in which every variable ranges."""
    names, groups = generator.sample(nodes, len(nodes)), []
    for place, sizes in enumerate((outcomes, causes, given)):
        size = min(generator.choice(sizes), len(names) - (place == 0))
        groups.append(tuple(map(Mention, names[:size])))
        names = names[size:]
    return Query((Term("P", *groups),))


def column(answer, field="value"):
    return np.array([getattr(row, field) for row in answer.rows], float)


class World:
    """Random tables for a graph, with a hidden parent for each `<->`."""

    def __init__(self, graph, seed, states=(2,)):
        edges = [edge for edge in graph.edges if edge[1] == "->"]
        for a, mark, b in graph.edges:
            if mark == "<->":
                edges += [(f"U{a}{b}", "->", a), (f"U{a}{b}", "->", b)]
        self.graph = graph
        self.network = network_on(Graph(edges, nodes=graph.nodes), seed, states=states)

    def law(self, outcomes, causes=(), given=()):
        """P(outcomes | do(causes), given), with an axis for each variable in that order."""
        joint = exact(self.network, [*outcomes, *causes, *given], do=dict.fromkeys(causes))
        return joint / joint.sum(axis=tuple(range(len(outcomes))), keepdims=True)

    def truth(self, query):
        """The answer's rows, for a query in which every variable ranges."""
        term = query.terms[0]
        parts = (term.outcomes, term.do, term.given)
        return self.law(*([m.variable for m in part] for part in parts)).ravel()

    def tables(self, leaf):
        names = self.graph.names
        axes = names(leaf.given) + names(leaf.random)
        joint = exact(self.network, axes, do=dict.fromkeys(names(leaf.setting)))
        outcomes = tuple(range(leaf.given.bit_count(), len(axes)))
        nodes = (*members(leaf.given), *members(leaf.random))
        return BoundedCells(nodes, len(outcomes), joint / joint.sum(outcomes, keepdims=True), None)

    def value(self, expression, query):
        """The rows that a formula gives on this world's exact distributions."""
        nodes = [self.graph.index[name] for name in query.ranging]
        factor = Evaluator(self.tables, len(self.graph.nodes)).value(expression, {}, "filled")
        assert set(factor.variables) <= set(nodes)
        shape = [len(self.network.states[name]) for name in query.ranging]
        return np.broadcast_to(factor.aligned(nodes), shape).ravel()

    def rows(self, count, *experiments, seed=0):
        """Observed rows, or else so many from each `do` in `experiments`."""
        parts = [
            self.network.sample(count, do=do, seed=seed * 100 + place).select(self.graph.nodes)
            for place, do in enumerate(experiments or [None])
        ]
        return concat(parts) if len(parts) > 1 else parts[0]
