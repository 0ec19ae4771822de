"""Wrong edges after a series of experiments on finite data, at equal spending.

Every campaign starts from the same 2,000 observed rows and the same learned class, and gets 500
rows for each experiment. A wrong edge is a pair that is missing, extra, reversed or left open.

- thesis: Meganck's loop. The expected-utility criterion picks a target, a G-test at 5% on each open
  neighbour says whether it responds, Meek's rules do the rest, and nothing is revisited. Clearer
  responses are applied first, so that the graph always stays valid. What it spends until no edge is
  open is the budget of the others.
- random: any affordable variable, measured with its present neighbours and all that is free.
- random open: the same, but among the variables with an open edge while there are any.
- docause: `run_campaign`. It and both random campaigns learn again from all rows at each step.

That budget fits the thesis's luck exactly: it always just finishes, while any other choice of
experiments runs short about as often as it has money over. With `budget=planned`, all get what the
thesis's loop expects to spend before it starts, and it too may run short.

Two floors go with them. `skeleton` counts the first graph's missing and extra edges, which no
orienting mends. `all set` is what is left once every variable was set and every column measured,
whatever that costs. In brackets are the false arrows: those that are drawn but reversed or absent.

Options: networks (alarm, insurance, dirichlet-30, ...), prices (free: 1 to set and 0 to measure;
unit: 1 for each; varied: 1, 5 or 100 for each), seeds=3, first=0, jobs=1, only=docause to leave
out the random campaigns and `all set`, and times=3 for thrice the budget: the thesis's loop then
runs each experiment three times and pools the rows, and docause has chance=0 to go on spending.
"""

import math
import random
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean
from typing import NamedTuple

from benchmarks.harness import print_table, wrong_edges
from benchmarks.networks import named
from docause.base.experiment import Experiment
from docause.design.campaigns import run_campaign
from docause.design.costs import read_costs
from docause.design.labs import SimulatedLab
from docause.design.planning import plan_graph
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members, node_set
from docause.stats.independence.independence import make_test
from docause.tables.combining import concat
from docause.tables.table import Table

OBSERVED_ROWS, EXPERIMENT_ROWS, LEVEL = 2000, 500, 0.05
NETWORKS = ("alarm", "insurance", "dirichlet-30")
PRICES = {
    "free": lambda generator: (1, 0),
    "unit": lambda generator: (1, 1),
    "varied": lambda generator: (generator.choice([1, 5, 100]), generator.choice([1, 5, 100])),
}
RELEARNING = ("all set", "random", "random open", "docause")


class Task(NamedTuple):
    network: str
    prices: str
    seed: int
    times: int = 1
    methods: tuple[str, ...] = RELEARNING
    planned: bool = False


def compare(task):
    """The wrong edges of each campaign on one sample. A function of the task alone."""
    network, generator = named(task.network, task.seed), random.Random(task.seed)
    names = network.graph.nodes
    costs = read_costs({name: PRICES[task.prices](generator) for name in names}, names)
    table = SimulatedLab(network, task.seed).observe(OBSERVED_ROWS)
    found = learn_table(table, Settings(jobs=1))

    def lab():
        return SimulatedLab(network, task.seed, runs=1)

    best = found.support.best if found.support else found.graph  # the thesis trusts every arrow
    expected = plan_graph(best, costs=_for(best, costs), criterion="expected")
    limit = round(expected.expected_cost) * task.times if task.planned else math.inf
    graph, spent = thesis_loop(best, lab(), costs, task.times, limit)
    graphs, budget = {"start": found.graph, "thesis": graph}, limit if task.planned else spent
    for method in task.methods:
        if method == "docause":
            options = {"costs": costs, "budget": budget, "rows": EXPERIMENT_ROWS, "jobs": 1}
            options |= {"chance": 0} if task.times > 1 else {}
            graphs[method] = run_campaign(table, lab(), **options).found.graph
        elif method == "all set":
            rig, everything = lab(), list(names)
            rows = [rig.run(Experiment([x], everything, 0, 0, rows=EXPERIMENT_ROWS)) for x in names]
            graphs[method] = learn_table(concat([table, *rows]), Settings(jobs=1)).graph
        else:
            graphs[method] = at_random(found, lab(), costs, budget, generator, method != "random")
    true = set(network.graph.edges)
    pairs = [{frozenset(edge[::2]) for edge in own} for own in (found.graph.edges, true)]
    figures = {"budget": budget, "skeleton": len(pairs[0] ^ pairs[1])}
    for key, graph in graphs.items():
        figures[key] = wrong_edges(graph, network.graph)
        figures[key, "false"] = sum(edge[1] == "->" and edge not in true for edge in graph.edges)
    return figures


def _for(graph, costs):
    """A learner may have set a constant column aside."""
    return read_costs(costs, graph.nodes, ignored=costs.variables)


def thesis_loop(graph, lab, costs, times=1, limit=math.inf):
    """The graph at the end, and what it cost."""
    spent, costs = 0.0, _for(graph, costs)
    while plan := [
        one
        for one in plan_graph(graph, costs=costs, criterion="expected")
        if spent + times * one.cost <= limit
    ]:
        (target,), measure = plan[0].targets, plan[0].measure
        rows = lab.run(Experiment([target], measure, 0, 0, rows=times * EXPERIMENT_ROWS))
        p_values = {name: _response(rows, target, name) for name in measure}
        pdag, node = graph.to_pdag(), graph.place(target)
        for name in sorted(measure, key=p_values.get):
            if pdag.neighbours[node] >> (other := graph.place(name)) & 1:
                pdag.orient(*((node, other) if p_values[name] < LEVEL else (other, node)))
                pdag.apply_meek_rules()
        graph, spent = Graph.from_pdag(graph.nodes, pdag), spent + times * plan[0].cost
    return graph, spent


def _response(rows, target, name):
    pair = Table.of([rows[target], rows[name]]).sorted()
    p_value = make_test(pair).test(0, 1, ()).p_value
    return p_value if p_value == p_value else 1.0


def at_random(found, lab, costs, budget, generator, prefers_open):
    """The graph once no variable is affordable."""
    while True:
        graph, pdag = found.graph, found.graph.to_pdag()
        prices = _for(graph, costs)
        free = node_set(node for node, price in enumerate(prices.measure) if not price)
        choices = []
        for sides in (pdag.neighbours, pdag.adjacent)[not prefers_open :]:
            options = [(1 << n, (own | free) & ~(1 << n)) for n, own in enumerate(sides) if own]
            choices = choices or [one for one in options if prices.of(*one) <= budget]
        if not choices:
            return graph
        target, measured = generator.choice(choices)
        budget -= prices.of(target, measured)
        names = [[graph.nodes[node] for node in members(own)] for own in (target, measured)]
        rows = lab.run(Experiment(*names, 0, 0, rows=EXPERIMENT_ROWS))
        found = learn_table(concat([found.table, rows]), Settings(jobs=1))


def measure(tasks, executor=None):
    """The mean of each figure. Any `concurrent.futures` executor gives the same."""
    results = list((executor.map if executor else map)(compare, tasks))
    return {key: fmean(result[key] for result in results) for key in results[0]}


def main(options):
    stated = dict(option.split("=") for option in options if "=" in option)
    words = [option for option in options if "=" not in option]
    first, jobs = int(stated.get("first", 0)), int(stated.get("jobs", 1))
    seeds = range(first, first + int(stated.get("seeds", 3)))
    methods = tuple(stated["only"].split(",")) if "only" in stated else RELEARNING
    columns = ["budget", "start", "skeleton", "thesis", *methods]
    rivals = [key for key in ("thesis", "random") if key in columns]

    def rows(executor):
        for prices in [word for word in words if word in PRICES] or ["free", "unit"]:
            for network in [word for word in words if word not in PRICES] or NETWORKS:
                way = int(stated.get("times", 1)), methods, stated.get("budget") == "planned"
                means = measure([Task(network, prices, seed, *way) for seed in seeds], executor)
                cells = {key: f"{means[key]:.3g}" for key in columns}
                for key in ("thesis", methods[-1]):
                    cells[key] += f" ({means[key, 'false']:.2g})"
                ratios = [means[methods[-1]] / means[key] if means[key] else "" for key in rivals]
                yield network, prices, *cells.values(), *ratios

    header = ["network", "prices", *columns, *(f"/ {key}" for key in rivals)]
    with ProcessPoolExecutor(jobs) as executor:
        print_table(header, rows(executor if jobs > 1 else None))
