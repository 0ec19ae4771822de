"""GES and the greedy methods against their peers, the exact method, and missing cells.

Options: `ges`, `greedy`, `exact`, `missing` or `study`, then cases such as `alarm:10000`, and `x2`
for two samples of each.
"""

import warnings
from types import SimpleNamespace

import numpy as np

from benchmarks.harness import geometric_mean, print_table, timed, wrong_edges
from benchmarks.jobs.constraint import MARKS, sample
from benchmarks.networks import named
from docause.discovery.missing_values.missingness import experiments_shown
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag, essential
from docause.tables.combining import concat
from docause.tables.table import Categorical
from tests.oracles.simulated import blanked

CASES = {
    "ges": (
        "alarm:1000",
        "alarm:10000",
        "insurance:10000",
        "child:5000",
        "hepar2:10000",
        "dirichlet-40:5000",
        "gaussian-50:2000",
    ),
    "greedy": ("child:1000", "alarm:1000", "alarm:10000", "dirichlet-60:5000"),
    "exact": ("sachs:5000", "dirichlet-15:2000", "child:2000", "gaussian-20:2000"),
    "missing": ("alarm:10000", "insurance:5000", "dirichlet-40:5000", "gaussian-50:2000"),
    "study": ("alarm:2000", "insurance:2000", "dirichlet-40:2000", "gaussian-30:2000"),
}
GREEDY = ("pybnesian", "hill climbing", "pyAgrum tabu", "tabu", "pyAgrum K2", "K2")


def main(options):
    cases = [option for option in options if ":" in option]
    samples = next((int(option[1:]) for option in options if option.startswith("x")), 5)
    for part in [option for option in options if option in PARTS] or PARTS:
        names, measure = PARTS[part]
        header = ["table", *(f"{name} {what}" for name in names for what in ("wrong", "s"))]
        rows = print_table(header, (_row(measure, case, samples) for case in cases or CASES[part]))
        if part == "ges":
            errors = geometric_mean((row[3] + 1) / (row[1] + 1) for row in rows)
            speed = geometric_mean(row[2] / row[4] for row in rows)
            print(f"\nGES: {errors:.2f}x the wrong edges (each plus 1) at {speed:.3g}x the speed")


def _row(measure, case, samples):
    results = [measure(case, seed) for seed in range(samples)]
    return [case, *np.mean(results, axis=0).ravel().tolist()]


def _ours(table, truth, *, warm_up=False, **options):
    """The wrong edges, and the seconds for all of `learn`, confidences included."""
    settings = Settings(jobs=1, **options)
    if warm_up:
        learn_table(table.select(table.names[:4]), settings)
    found, seconds = timed(lambda: learn_table(table, settings))
    return wrong_edges(found.graph, truth), seconds


def _peer(table, truth, *, warm_up):
    import andrey

    categorical = isinstance(table.columns[0], Categorical)
    cells = np.column_stack([c.codes if categorical else c.values for c in table.columns])
    score = "local_score_BDeu" if categorical else "local_score_BIC"
    with warnings.catch_warnings(action="ignore"):
        if warm_up:
            andrey.ges(cells[:, :4], score_func=score)
        found, seconds = timed(lambda: andrey.ges(cells, score_func=score))
    edges = found.structure.oriented_edges()
    drawn = SimpleNamespace(edges=[(table.names[a], MARKS[k], table.names[b]) for a, b, k in edges])
    return wrong_edges(drawn, truth), seconds


def _ges(case, seed):
    given = sample(case, seed, least_children=None)
    return _peer(*given, warm_up=not seed), _ours(*given, warm_up=not seed, method="ges")


def _greedy(case, seed):
    """The peers use BIC and give no confidences. pyAgrum's K2 is told the true order."""
    import pandas as pd
    import pyagrum
    import pybnesian

    table, truth = sample(case, seed, least_children=None)
    cells = {c.name: pd.Categorical.from_codes(c.codes, c.states) for c in table.columns}
    frame = pd.DataFrame(cells).loc[:, lambda own: own.nunique() > 1]
    dag = named(case.split(":")[0], seed).graph
    order = [dag.nodes[node] for node in dag.order if dag.nodes[node] in frame]
    pyagrum.setNumberOfThreads(1)

    def judged(work):
        arcs, seconds = timed(work)
        return wrong_edges(cpdag(Graph((a, "->", b) for a, b in arcs)), truth), seconds

    def agrum(choose):
        learner = pyagrum.BNLearner(frame)
        choose(learner.useScoreBIC())
        return judged(lambda: [map(learner.nameFromId, arc) for arc in learner.learnDAG().arcs()])

    options = {"bn_type": pybnesian.DiscreteBNType(), "score": "bic", "operators": ["arcs"]}
    return [
        judged(lambda: pybnesian.hc(frame, **options).arcs()),
        _ours(table, truth, warm_up=not seed, method="hill-climbing"),
        agrum(lambda learner: learner.useLocalSearchWithTabuList(20, 100)),
        _ours(table, truth, method="tabu"),
        agrum(lambda learner: learner.useK2(order)),
        _ours(table, truth, warm_up=not seed, method="k2"),
    ]


def _each(methods):
    def measure(case, seed):
        given = sample(case, seed, least_children=None)
        return [_ours(*given, warm_up=not seed, method=method) for method in methods]

    return methods, measure


def _missing(case, seed):
    table, truth = sample(case, seed, least_children=None)
    tables = table, blanked(table, 0.1, seed=seed), blanked(table, 0.3, seed=seed)
    return [_ours(own, truth, warm_up=not seed) for own in tables]


def _study(case, seed):
    """Six experiments of 500 rows, which record only the target and its neighbours, or all."""
    name, rows = case.split(":")
    network = named(name, seed)
    dag, observed = network.graph, network.sample(int(rows), seed=seed)
    targets = np.random.default_rng(seed).choice(dag.nodes, 6, replace=False).tolist()
    whole = [
        network.sample(500, do={x: None}, seed=100 * seed + k + 1) for k, x in enumerate(targets)
    ]
    narrow = [
        table.select([x, *dag.parents(x), *dag.children(x)])
        for x, table in zip(targets, whole, strict=True)
    ]
    tables = [concat([observed, *experiments]).sorted() for experiments in ([], narrow, whole)]
    shown = experiments_shown(tables[1], gappy=True)
    truth = Graph.from_pdag(dag.nodes, essential(dag.links.parents, *shown))
    return [_ours(table, truth, warm_up=not seed) for table in tables]


PARTS = {
    "ges": (("andrey-core", "GES"), _ges),
    "greedy": (GREEDY, _greedy),
    "exact": _each(("exact", "order")),
    "missing": (("complete", "10% missing", "30% missing"), _missing),
    "study": (("observed", "few columns", "all columns"), _study),
}
