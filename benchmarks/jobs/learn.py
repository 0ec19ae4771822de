"""The default learner against andrey-core's GES, pybnesian's hill climbing and flopsearch.

Options: `default`, `quick`, `gaussian`, `wide`, `large`, `efforts` or `sachs`; then tables such as
`alarm:10000`, and `x2` for two samples of each. Both sides are timed from codes or numbers in
memory to the finished graph, which for docause includes its confidences.
"""

import resource
import time
import warnings
from functools import partial

import numpy as np

from benchmarks.harness import data_folder, geometric_mean, print_table, timed, wrong_edges
from benchmarks.networks import KINDS, named
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.tables.reading import read_table

NETWORKS = ("alarm", "insurance", "child", "hepar2", *(f"{kind}-35" for kind in KINDS))
CATEGORICAL = (
    *(f"{name}:{rows}" for name in NETWORKS for rows in (1000, 10_000)),
    *("andes:1000", "andes:10000", "pigs:1000", "alarm:100000", "dirichlet-20:100000"),
)
GAUSSIAN = ("gaussian-50:1000", "dense-50:1000", "scalefree-100:1000", "gaussian-200:1000")


def main(options):
    cases = [option for option in options if ":" in option]
    samples = next((int(option[1:]) for option in options if option[1:].isdigit()), 5)
    for part in [option for option in options if option in PARTS] or PARTS:
        PARTS[part](cases, samples)


def sample(case, seed):
    """A table such as `alarm:10000`, and the true class."""
    name, rows = case.split(":")
    network = named(name, seed)
    return network.sample(int(rows), seed=seed).sorted(), cpdag(network.graph)


def _race(peer, usual, cases, samples, *, effort=None):
    header = ["table", "peer wrong", "wrong", "peer s", "s, 1 thread", "s, all", "peer threads"]
    sure = []
    _warm_up(peer)

    def row(case):
        results = []
        for table, truth in (sample(case, seed) for seed in range(samples)):
            work, graph_of = peer(table)
            before = time.process_time()
            theirs, their_time = timed(work)
            threads = (time.process_time() - before) / their_time
            found, alone = timed(partial(learn_table, table, Settings(effort=effort, jobs=1)))
            _, together = timed(partial(learn_table, table, Settings(effort=effort)))
            true = set(truth.edges)
            sure.extend(e in true for e in found.graph.edges if found.confidence(e[0], e[2]) >= 0.9)
            errors = wrong_edges(graph_of(theirs), truth), wrong_edges(found.graph, truth)
            results.append((*errors, their_time, alone, together, threads))
        return [case, *np.mean(results, axis=0).tolist()]

    rows = print_table(header, map(row, cases or usual))
    errors = geometric_mean((row[2] + 0.5) / (row[1] + 0.5) for row in rows)
    alone, together = (geometric_mean(row[3] / row[at] for row in rows) for at in (4, 5))
    print(f"\n{errors:.2f}x the wrong edges (each mean plus 0.5)")
    print(f"{alone:.3g}x the speed on one thread, {together:.3g}x on all")
    print(f"{sum(sure):,} of the {len(sure):,} edges with a confidence of 0.9 or more are true")


def _warm_up(peer):
    table, _ = sample("gaussian-8:500" if peer in (_flop, _flop_once) else "asia:2000", 0)
    peer(table)[0]()
    learn_table(table, Settings())


def _varying(table):
    """The peers refuse constant columns."""
    return [column for column in table.columns if np.ptp(column.codes)]


def _ges(table):
    import andrey

    warnings.simplefilter("ignore")
    columns = _varying(table)
    codes = np.column_stack([np.unique(column.codes, return_inverse=True)[1] for column in columns])

    def graph_of(found):
        marks = found.structure.to_numpy()
        return Graph(
            (columns[a].name, "--" if marks[a, b] == marks[b, a] else "->", columns[b].name)
            for a, b in np.argwhere((marks > 0) & (marks <= marks.T))
        )

    return partial(andrey.ges, codes, score_func="local_score_BDeu"), graph_of


def _hill_climbing(table):
    import pandas as pd
    import pybnesian

    cells = {c.name: pd.Categorical.from_codes(c.codes, c.states) for c in _varying(table)}
    options = {"bn_type": pybnesian.DiscreteBNType(), "score": "bic", "operators": ["arcs"]}
    work = partial(pybnesian.hc, pd.DataFrame(cells), **options)
    return work, lambda found: cpdag(Graph((a, "->", b) for a, b in found.arcs()))


def _flop(table, restarts=20):
    import flopsearch

    values = np.column_stack([column.values for column in table.columns])
    values = (values - values.mean(axis=0)) / values.std(axis=0)

    def graph_of(marks):
        return Graph(
            (table.names[a], "--" if marks[a, b] == 2 else "->", table.names[b])
            for a, b in np.argwhere(marks)
        )

    return partial(flopsearch.flop, values, 2.0, restarts=restarts), graph_of


def _flop_once(table):
    return _flop(table, restarts=0)


def _wide(cases, samples):
    _race(_flop_once, ["gaussian-1000:10000"], cases, samples)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:,} MB")


def _large(cases, samples):
    """Ten times the rows, and many columns. Memory is the peak so far."""

    def row(case):
        table, truth = sample(case, 0)
        found, seconds = timed(partial(learn_table, table, Settings(jobs=1)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        return [case, len(truth.edges), wrong_edges(found.graph, truth), seconds, peak]

    learn_table(sample("asia:2000", 0)[0], Settings())
    cases = cases or ["dirichlet-200:1000", "alarm:100000", "alarm:1000000", "dirichlet-2000:1000"]
    print_table(["table", "edges", "wrong", "s, 1 thread", "MB"], map(row, cases))


def _efforts(cases, samples):
    def row(case, effort):
        results = []
        for table, truth in (sample(case, seed) for seed in range(samples)):
            found, seconds = timed(partial(learn_table, table, Settings(effort=effort, jobs=1)))
            results.append((wrong_edges(found.graph, truth), seconds))
        return [case, effort, *np.mean(results, axis=0).tolist()]

    learn_table(sample("asia:2000", 0)[0], Settings())
    cases = cases or ["alarm:1000", "insurance:10000", "andes:1000"]
    rows = (row(case, effort) for case in cases for effort in range(4))
    print_table(["table", "effort", "wrong", "s, 1 thread"], rows)


def _sachs(cases, samples):
    folder = data_folder() / "sachs"
    table = read_table(folder / "sachs_discrete.csv", intervened="intervened")
    accepted = set(Graph.parse((folder / "truth.txt").read_text()).edges)

    def row(score, seed):
        found, seconds = timed(partial(learn_table, table, Settings(score=score, seed=seed)), 2)
        causal = {edge for edge in found.graph.edges if edge[1] in ("->", "--")}
        confounded = len(found.graph.edges) - len(causal)
        return [score, seed, len(causal & accepted), len(causal - accepted), confounded, seconds]

    runs = [*(("adaptive", seed) for seed in range(samples)), ("bdeu", 0), ("qnml", 0)]
    header = ["score", "seed", "of 17 arcs, the right way", "other causal edges", "confounded", "s"]
    print_table(header, (row(*run) for run in runs))


PARTS = {
    "default": partial(_race, _ges, CATEGORICAL),
    "quick": partial(_race, _hill_climbing, CATEGORICAL, effort=0),
    "gaussian": partial(_race, _flop, GAUSSIAN),
    "wide": _wide,
    "large": _large,
    "efforts": _efforts,
    "sachs": _sachs,
}
