"""Exact distributions of models with hidden causes, as a laboratory with endless rows."""

from functools import cache
from itertools import combinations, product

import numpy as np

from docause.base.errors import InputError
from docause.design.costs import read_costs
from docause.design.hidden_causes.trials import DesignSearch
from docause.discovery.hidden_causes.establishing import Judge, LinkFindings, establish
from docause.graphs.ancestral import canonical_dag, to_pag
from docause.graphs.checks import Trial, known_from
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members, step
from docause.stats.independence.comparisons import EffectBound
from docause.tables.combining import concat
from tests.oracles.labs import binary, linear


def every_model(size, *, ordered=False):
    """Each semi-Markovian model, or each whose arrows follow the alphabet."""
    names = "ABCDE"[:size]
    pairs = list(combinations(names, 2))
    arrows = [[[], [(a, "->", b)], [(b, "->", a)]][: 2 if ordered else 3] for a, b in pairs]
    hidden = [[[], [(a, "<->", b)]] for a, b in pairs]
    for choice in product(*arrows, *hidden):
        try:
            yield Graph([edge for own in choice for edge in own], nodes=names, kind="admg")
        except InputError:
            continue


class ExactLab:
    """Binary variables with random tables, and a hidden coin for each `<->`."""

    def __init__(self, model, seed=0):
        generator, self.size = np.random.default_rng(seed), len(model.nodes)
        hidden = [model.node_set([a, b]) for a, mark, b in model.edges if mark == "<->"]
        self.tables = []
        for node in range(self.size):
            axes = [*members(model.links.parents[node])]
            axes += [self.size + place for place, ends in enumerate(hidden) if ends >> node & 1]
            yes = generator.uniform(0.05, 0.95, (2,) * len(axes))
            self.tables.append((np.stack([1 - yes, yes], -1), [*axes, node]))
        self.joint, self.read = cache(self._joint), cache(self._read)

    def _joint(self, cut):
        parts = [(np.ones(2), [n]) if cut >> n & 1 else own for n, own in enumerate(self.tables)]
        operands = [own for part in parts for own in part]
        joint = np.einsum(*operands, list(range(self.size)), optimize=self.size > 4)
        return joint / joint.sum()

    def _margin(self, cut, nodes):
        return np.einsum(self.joint(cut), list(range(self.size)), nodes)

    def _read(self, check):
        needed = check.given | 1 << check.b | (check.baseline is None) << check.a
        assert not needed & ~(check.trial.measured & (check.baseline or check.trial).measured)
        nodes = [*members(check.given), check.b]
        if check.baseline is None:
            joint = self._margin(check.trial.cut, [check.a, *nodes])
        else:
            joint = np.array([self._margin(t.cut, nodes) for t in (check.trial, check.baseline)])
        laws = joint / joint.sum(-1, keepdims=True)
        value = 1e6 * (np.abs(laws[0] - laws[1]).max() > 1e-13)
        return EffectBound(value, 1, 1e6, value)


def run_exactly(model, *, costs=None, seed=0):
    """From the true PAG, run the best experiment until none is left. Gives graphs and designs."""
    lab, pag, prices = ExactLab(model, seed), to_pag(model), read_costs(costs, model.nodes)
    trials, graphs, designs = [Trial(regime=0)], [], []
    while True:
        state = known_from(pag)
        establish(state, Judge(lab.read, trials), LinkFindings())
        graphs.append(state.to_graph(model.nodes))
        state = known_from(graphs[-1], state.orienter.pag.to_graph(model.nodes))
        offers = DesignSearch(state, prices, trials, lambda _: True).designs()
        if not offers:
            return graphs, designs
        best = max(offers, key=lambda one: one.gain() / prices.of(one.targets, one.measured))
        designs.append(best)
        assert len(designs) < 100
        trials.append(Trial(best.targets, best.targets | best.measured, 0, len(trials)))


def fixed_procedure(model, *, merged=True):
    """The (targets, measured) of three steps: ancestry, then arrows, then hidden causes.

    Observation is free. `merged` pays once for each set of targets, and not for each test.
    """
    size, parents = len(model.nodes), model.links.parents
    needs = [(1 << node, (1 << size) - 1) for node in range(size)]
    needs += [(model.node_set(model.ancestors(y)), model.node_set(y)) for y in model.nodes]
    for a, b in combinations(range(size), 2):
        pair = 1 << a | 1 << b
        above = step(pair, parents)
        needs += dict.fromkeys([(above & ~pair, pair), (above, pair)])
    together = {}
    for targets, measured in needs:
        together[targets] = together.get(targets, 0) | measured
    return [need for need in (together.items() if merged else needs) if need[0]]


def claims_hold(graph, model):
    """Whether all that is drawn as sure is in the model, and all of the model is drawn."""
    true, drawn = set(model.edges), set(graph.edges)
    sure = {edge for edge in drawn if edge[1] in ("->", "<->")}
    possible = {(a, "<->" if mark in ("<->", "<?>") else "->", b) for a, mark, b in drawn}
    return sure <= true <= possible | {(b, "->", a) for a, mark, b in drawn if mark == "o-o"}


def system(text, kind="binary"):
    """A network with strong effects and a hidden parent for each `<->`, and the model itself."""
    model = Graph.parse(f"kind: admg\n{text}")
    dag = str(canonical_dag(model)[0])
    return (binary(dag, 0.9) if kind == "binary" else linear(dag)), model


def rows_of(text, *experiments, kind="binary", size=8000, seed=0):
    """Observed rows, and as many from each experiment: `XY` sets two, and `X:Y` records only Y."""
    network, model = system(text, kind)
    parts = []
    for place, experiment in enumerate(["", *experiments]):
        targets, _, measured = experiment.partition(":")
        rows = network.sample(size, do=dict.fromkeys(targets), seed=100 * seed + place)
        parts.append(rows.select(targets + measured if measured else model.nodes))
    return concat(parts)
