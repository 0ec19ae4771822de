"""Wrong edges where runs have the price and sensors are free, and after ten knock-downs.

`runs`: 2,000 observed rows, then experiments at 1 for each run and 1 for each variable set. The
thesis's loop (see `campaigns`) takes 500 runs for each experiment, and docause gets what it spent.
`blind` counts the network's arrows that change nothing, which no experiment can find.

`screen`: 1,000 cells of 60 genes, then 60 cells for each of ten knock-downs. An edge is settled if
it is drawn the right way with a confidence of 0.9 or more. The oracle knows the true graph, and
takes the ten genes that touch most of its edges.

Options: runs, screen, networks (alarm, insurance, ...), seeds=3, first=0.
"""

import random

import numpy as np

import docause
from benchmarks.harness import print_table, wrong_edges
from benchmarks.jobs.campaigns import EXPERIMENT_ROWS, OBSERVED_ROWS, thesis_loop
from benchmarks.networks import named
from docause.design.costs import read_costs

GENES, REGULATORS, CELLS = 60, 20, 60


def by_run(name, seed):
    network = named(name, seed)
    costs = read_costs(dict.fromkeys(network.graph.nodes, (1, 0)), network.graph.nodes)
    table = docause.SimulatedLab(network, seed).observe(OBSERVED_ROWS)
    labs = [docause.SimulatedLab(network, seed, runs=1) for _ in range(2)]
    graph, experiments = thesis_loop(docause.learn(table, jobs=1).support.best, labs[0], costs)
    budget = experiments * (1 + EXPERIMENT_ROWS)
    done = docause.run_campaign(table, labs[1], costs=costs, run_cost=1, budget=budget, jobs=1)
    blind = sum(
        np.ptp(own.normalised, axis=axis).max() < 1e-9
        for own in network.mechanisms.values()
        for axis in range(len(own.parents) * hasattr(own, "normalised"))
    )
    wrong = (wrong_edges(own, network.graph) for own in (graph, done.found.graph))
    return budget, blind, *wrong


class Screen:
    """A log-linear network under a few regulators, read as counts. A knock-down may fail."""

    def __init__(self, seed):
        self.generator = own = np.random.default_rng(seed)
        self.names, self.weights = [f"g{k}" for k in own.permutation(GENES)], np.zeros((GENES,) * 2)
        for gene in range(4, GENES):
            above = own.choice(min(gene, REGULATORS), own.integers(1, 3), replace=False)
            sizes = own.uniform(0.5, 0.9, len(above))
            self.weights[above, gene] = sizes * own.choice([-1, 1], len(above))
        self.levels = own.normal(1.5, 1, GENES)

    def cells(self, count, target=""):
        noise = 0.4 * self.generator.normal(size=(count, GENES))
        if target:
            noise[:, self.names.index(target)] -= 1.2 * (self.generator.random(count) < 0.8)
        means = np.exp(self.levels + noise @ np.linalg.inv(np.eye(GENES) - self.weights))
        return np.log1p(self.generator.poisson(means))

    def settled(self, controls, targets):
        cells = np.vstack([controls, *(self.cells(CELLS, name) for name in targets)])
        labels = [""] * len(controls) + [name for name in targets for _ in range(CELLS)]
        found = self.learn(cells, {"target": labels}, shifted="target")
        true = {(self.names[a], "->", self.names[b]) for a, b in np.argwhere(self.weights)}
        return sum(found.confidence(a, b) >= 0.9 for a, _, b in true & set(found.graph.edges))

    def covering(self):
        left, chosen = self.weights != 0, []
        for _ in range(10):
            chosen.append(gene := (left.sum(axis=0) + left.sum(axis=1)).argmax())
            left[gene] = left[:, gene] = False
        return [self.names[gene] for gene in chosen]

    def learn(self, cells, more, **options):
        columns = dict(zip(self.names, cells.T, strict=True))
        return docause.learn(columns | more, continuous=self.names, jobs=1, **options)


def knock_downs(seed):
    controls = (screen := Screen(seed)).cells(1000)
    costs = dict.fromkeys(screen.names, (1, 0))
    plan = docause.plan(screen.learn(controls, {}), costs=costs, soft=True, count=10, rows=CELLS)
    choices = [], random.Random(seed).sample(screen.names, 10), [one.targets[0] for one in plan]
    before, *after = (screen.settled(controls, own) for own in (*choices, screen.covering()))
    return before, *(own - before for own in after)


def main(options):
    stated = dict(option.split("=") for option in options if "=" in option)
    first, words = int(stated.get("first", 0)), [own for own in options if "=" not in own]
    seeds = range(first, first + int(stated.get("seeds", 3)))
    if "screen" not in words:
        networks = [word for word in words if word != "runs"] or ["alarm", "insurance"]
        means = ((n, np.mean([by_run(n, seed) for seed in seeds], axis=0)) for n in networks)
        rows = ((name, *own.tolist(), own[3] / own[2]) for name, own in means)
        print_table(["network", "budget", "blind", "thesis's loop", "docause", "ratio"], rows)
    if "screen" in words or not words:
        own = np.mean([knock_downs(seed) for seed in seeds], axis=0).tolist()
        header = [
            "settled before",
            "by a random ten",
            "by the planned ten",
            "by the oracle",
            "ratio",
        ]
        print_table(header, [(*own, own[2] / own[1])])
