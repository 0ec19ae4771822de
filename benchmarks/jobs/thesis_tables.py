"""Tables 4.1 and 4.2 of Meganck (2008) again, with total cost beside the number of experiments.

As there, the exact CPDAG is given and each cost is drawn from 1, 5 and 100. The thesis gives no
densities or sample sizes: here a DAG has 1 to 2 edges for each node (for Table 4.2, 20 nodes with
each fan-in drawn up to the limit), and experiments are free of error. Option: a file for the plot.
"""

import random
from pathlib import Path
from statistics import fmean

from benchmarks.harness import print_table
from docause.design.planning import plan_graph
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import closed, cpdag, open_components, restricted
from tests.oracles.experiments import random_prices, run

THESIS = ("maximax", "maximin", "expected", "random")
COLOURS = dict(
    zip((*THESIS, "optimal"), ("#d55e00", "#e69f00", "#0072b2", "#777777", "#009e73"), strict=True)
)
SIZES = (*range(10, 31, 2), 35, 40, 45, 50)
FAN_INS = (3, 4, 5, 6, 7)
PLOT = Path(__file__).parents[2] / "docs" / "thesis-tables.svg"


def main(options):
    generator = random.Random(0)
    by_size = {n: [trial(generator, by_density(generator, n)) for _ in range(50)] for n in SIZES}
    report("Table 4.1", "nodes", by_size)
    by_fan = {k: [trial(generator, by_fan_in(generator, k)) for _ in range(100)] for k in FAN_INS}
    report("Table 4.2", "fan-in", by_fan)
    draw(by_size, options[0] if options else PLOT)


def by_density(generator, size):
    pairs, edges = set(), round(size * generator.uniform(1, 2))
    while len(pairs) < edges:
        pairs.add(tuple(sorted(generator.sample(range(size), 2))))
    return named(generator, size, sorted(pairs))


def by_fan_in(generator, most, size=20):
    fans = [generator.randint(0, min(most, node)) for node in range(size)]
    pairs = [(a, b) for b, fan in enumerate(fans) for a in generator.sample(range(b), fan)]
    return named(generator, size, pairs)


def named(generator, size, pairs):
    """Names are shuffled, so that ties aren't broken in the causal order."""
    names = generator.sample([f"V{node}" for node in range(size)], size)
    return Graph([(names[a], "->", names[b]) for a, b in pairs], nodes=names)


def trial(generator, dag):
    """For each criterion, the number of experiments and their cost."""
    start, truth = open_parts(cpdag(dag)), {(a, b) for a, _, b in dag.edges}
    costs, results = random_prices(generator, dag.nodes), {}
    for criterion in COLOURS:
        parts, bills = start[:], []
        while parts:
            graph = parts.pop()
            own = {name: costs[name] for name in graph.nodes}
            plan = plan_graph(graph, costs=own, criterion=criterion, seed=generator.getrandbits(32))
            parts += open_parts(run(graph, truth, plan[0]))
            bills.append(plan[0].cost)
        results[criterion] = len(bills), sum(bills)
    return results


def open_parts(graph):
    """The undirected components, each of which is a problem of its own."""
    pdag = closed(graph)
    return [Graph.from_pdag(graph.names(c), restricted(pdag, c)) for c in open_components(pdag)]


def wins(trials, criterion, measure):
    """The graphs on which a criterion did as well as the best of the thesis's four."""
    return sum(t[criterion][measure] <= min(t[name][measure] for name in THESIS) for t in trials)


def mean(trials, criterion, measure):
    return fmean(one[criterion][measure] for one in trials)


def report(title, heading, groups):
    groups = {**groups, "all": [one for trials in groups.values() for one in trials]}
    print(f"\n{title}. Graphs with fewest experiments / least cost (mean experiments, mean cost).")

    def cell(trials, name):
        means = f"{mean(trials, name, 0):.2f}, {mean(trials, name, 1):.0f}"
        return f"{wins(trials, name, 0)} / {wins(trials, name, 1)} ({means})"

    rows = ((key, *(cell(trials, name) for name in COLOURS)) for key, trials in groups.items())
    print_table([heading, *COLOURS], rows)


def draw(groups, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    titles = ("Experiments, as a multiple of optimal's", "Total cost, as a multiple of optimal's")
    for measure, axes in enumerate(figure.subplots(1, 2)):
        for name, colour in COLOURS.items():
            ratios = [mean(t, name, measure) / mean(t, "optimal", measure) for t in groups.values()]
            axes.plot(list(groups), ratios, marker="o", markersize=3, color=colour, label=name)
        axes.set(title=titles[measure], xlabel="variables (50 random DAGs for each point)")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "docause"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
