"""Plans on a graph: their cost against the best policy, what a question saves, and their speed.

No peer plans experiments with costs, so the yardstick is a brute-force policy over listed DAGs.
Options: regret, question, beyond, speed.
"""

import random
from itertools import combinations
from statistics import fmean, median

from benchmarks.harness import print_table, timed
from docause.design.orientation.criteria import CRITERIA
from docause.design.planning import plan_graph
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import count_dags, cpdag
from tests.oracles.experiments import best_policy, class_of, random_chordal, random_prices

MOST_DAGS = 1500
"""The brute-force policy lists the class."""


def main(options):
    parts = {"regret": regret, "question": question, "beyond": beyond, "speed": speed}
    for name in options or parts:
        parts[name]()


def components(size, number, most_dags=float("inf"), most_density=0.9):
    """Random connected chordal graphs, with costs drawn from 1, 5 and 100."""
    generator = random.Random(size)
    while number:
        graph, _ = random_chordal(generator, size, generator.uniform(0, most_density))
        if count_dags(graph) <= most_dags:
            number -= 1
            yield graph, random_prices(generator, graph.nodes), generator


def regret():
    def row(size):
        cases = [(graph, costs) for graph, costs, _ in components(size, 20, MOST_DAGS)]
        best = [min(best_policy(class_of(graph), costs).values()) for graph, costs in cases]
        ours = {name: expected_costs(cases, name) for name in CRITERIA}
        worst = max(own / least for own, least in zip(ours["optimal"], best, strict=True))
        return size, *(f"{sum(own) / sum(best):.3f}" for own in ours.values()), f"{worst:.6f}"

    print("\nExpected cost as a multiple of the best adaptive policy's, 20 components in each row.")
    print_table(["variables", *CRITERIA, "optimal, worst case"], map(row, (6, 9, 12)))


def expected_costs(cases, criterion):
    return [plan_graph(g, costs=costs, criterion=criterion).expected_cost for g, costs in cases]


def question():
    def row(size):
        whole, aimed = [], []
        for graph, costs, generator in components(size, 30, most_density=0.7):
            query = "P({} | do({}))".format(*generator.sample(graph.nodes, 2))
            whole.append(plan_graph(graph, costs=costs).expected_cost)
            aimed.append(plan_graph(graph, costs=costs, question=query).expected_cost)
        return size, fmean(whole), fmean(aimed), sum(aimed) / sum(whole)

    print("\nExpected cost for one random P(Y | do(X)), 30 components in each row.")
    print_table(["variables", "everything", "one question", "ratio"], map(row, (6, 9, 12, 20)))


def beyond():
    def row(size):
        spent = {"optimal": [], "expected": []}
        for graph, costs, _ in components(size, 10, most_density=0.6):
            plans = {name: plan_graph(graph, costs=costs, criterion=name) for name in spent}
            if not any(plan.estimated for plan in plans.values()):
                for name, plan in plans.items():
                    spent[name].append(plan.expected_cost)
        return size, len(spent["optimal"]), sum(spent["optimal"]) / sum(spent["expected"])

    print("\nPast the exact search, on those of 10 components for which both totals are exact.")
    print_table(["variables", "components", "optimal / expected"], map(row, (15, 20)))


def sparse(generator, size, edges):
    pairs = {tuple(sorted(generator.sample(range(size), 2))) for _ in range(edges)}
    names = [f"V{node}" for node in range(size)]
    return cpdag(Graph([(names[a], "->", names[b]) for a, b in pairs], nodes=names))


def undirected(pairs):
    return Graph([(f"V{a}", "--", f"V{b}") for a, b in pairs])


SHAPES = {
    "1,000 variables, 700 edges": lambda generator: sparse(generator, 1000, 700),
    "1,000 variables, 2,000 edges": lambda generator: sparse(generator, 1000, 2000),
    "10,000 variables, 10,000 edges": lambda generator: sparse(generator, 10_000, 10_000),
    "undirected tree of 1,000": lambda generator: random_chordal(generator, 1000, 0)[0],
    "undirected path of 1,000": lambda _: undirected((i, i + 1) for i in range(999)),
    "dense chordal of 200": lambda generator: random_chordal(generator, 200, 0.9)[0],
    "clique of 12": lambda _: undirected(combinations(range(12), 2)),
    "clique of 30": lambda _: undirected(combinations(range(30), 2)),
}


def speed():
    def row(shape):
        seconds = []
        for seed in range(5):
            generator = random.Random(seed)
            graph = SHAPES[shape](generator)
            costs = random_prices(generator, graph.nodes)
            seconds.append(timed(lambda g=graph, c=costs: plan_graph(g, costs=c))[1])
        return shape, median(seconds), max(seconds)

    print_table(["graph", "median s", "slowest s"], map(row, SHAPES))
