"""Tables with exact functions: wrong adjacencies, false functions, and what looking for them costs.

Options: `published`, `quicksort`, `random`, `extended`, `false`, `cost` or `networks`; `x5` for
five samples; and row counts such as `150`. `cost` and `networks` compare with the same learner when
it looks for no function.
"""

import time
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.harness import print_table, wrong_edges
from benchmarks.networks import named
from docause.discovery import pipeline, stages
from docause.discovery.constraint_based.pc import learn_pc
from docause.discovery.preparing.problems import TableEvidence
from docause.discovery.settings import Settings
from docause.graphs.markov_equivalence import cpdag
from docause.stats.independence.independence import make_test
from tests.oracles import deterministic

TIMED = (
    "alarm:1000",
    "hepar2:10000",
    "dirichlet-35:1000",
    "gaussian-50:1000",
    "gaussian-10:500",
    "mixed-16:1000",
    "gaussian-300:2000",
)
NETWORKS = (
    "asia:1000",
    "insurance:1000",
    "insurance:10000",
    "andes:1000",
    "pigs:1000",
    "alarm:1000",
)


def main(options):
    samples = next((int(one[1:]) for one in options if one[0] == "x"), None)
    cases = [one for one in options if one[-1].isdigit() and one[0] != "x"]
    for part in [one for one in options if one in PARTS] or PARTS:
        PARTS[part](cases, samples)


def _accuracy(make, cases, samples, method="order"):
    def row(rows):
        results = []
        for system in (make(seed, int(rows)) for seed in range(samples or 20)):
            found, seconds = _processor_time(partial(_learn, system.table, method=method))
            graphs = found.graph, _plain_pc(system.table)
            results.append([*(len(system.wrong(graph)) for graph in graphs), seconds])
        ours, plain, seconds = np.mean(results, axis=0).tolist()
        return [rows, ours, max(result[0] for result in results), plain, seconds]

    _learn(make(0, 40).table, effort=0)
    header = ["rows", f"wrong, {method}", "worst", "wrong, plain PC", "processor s"]
    print_table(header, map(row, cases or ("150", "2000")))


def _plain_pc(table):
    """As it is commonly run: Fisher's z at 0.05, with jitter to keep the test defined."""
    jitter = np.random.default_rng(0).normal(0, 1e-3, (len(table.columns), len(table)))
    values = [np.asarray(column).astype(float) for column in table.columns]
    columns = {
        n: own + own.std() * j for n, own, j in zip(table.names, values, jitter, strict=True)
    }
    return learn_pc(make_test(deterministic.table_of(columns).sorted(), level=0.05)).graph


def _false(_, samples):
    """Tables of 30 to 1,000 rows in which nothing is a function, many with awkward columns."""
    false = 0
    for seed in range(samples or 1000):
        generator = np.random.default_rng(seed)
        rows, size = int(generator.choice([30, 50, 150, 1000])), int(generator.integers(4, 13))
        columns = deterministic.random_system(seed, rows, size, exact=0).columns
        for name, values in columns.items():
            noisy = values + generator.normal(0, values.std(), rows)
            columns[name] = [
                values,
                values.round(generator.integers(3)),
                (noisy > np.quantile(noisy, generator.random((generator.integers(1, 5), 1)))).sum(
                    0
                ),
                generator.binomial(1, 3 / rows, rows),
                generator.integers(rows // 3, size=rows),
            ][generator.choice(5, p=[[1, 0, 0, 0, 0], [0, 0, 0.6, 0.2, 0.2], [0.2] * 5][seed % 3])]
        if found := _learn(deterministic.table_of(columns)).determined:
            false += len(found)
            print(seed, rows, *found)
    print(f"\n{false} false functions in {samples or 1000:,} tables")


def _cost(cases, samples):
    def row(case, effort):
        table = _sample(case, 0)[0]
        works = [partial(learn, table, effort=effort) for learn in (_blind, _learn)]
        repeats = samples or (1 if len(table.columns) > 200 else 9)
        times = [[_processor_time(work)[1] for work in works] for _ in range(repeats)]
        plain, aware = np.min(times, axis=0).tolist()
        return [case, "default" if effort is None else effort, 1e3 * plain, aware / plain]

    for case in ("asia:500", "gaussian-8:500"):
        _learn(_sample(case, 0)[0])
    rows = (row(case, effort) for case in cases or TIMED for effort in (0, None))
    print_table(["table", "effort", "ms without", "time with, as a ratio"], rows)


def _networks(cases, samples):
    def row(case):
        results = []
        for table, truth in (_sample(case, seed) for seed in range(samples or 5)):
            found = _learn(table)
            graphs = _blind(table).graph, found.graph
            errors = [wrong_edges(graph, truth) for graph in graphs]
            merged = [wrong_edges(*(_merged(own, found) for own in (g, truth))) for g in graphs]
            results.append([len(found.determined), *errors, *merged])
        return [case, *np.mean(results, axis=0).tolist()]

    header = ["table", "functions", "wrong without", "with", "copies merged: without", "with"]
    print_table(header, map(row, cases or NETWORKS))


def _merged(graph, found):
    """The edges with each tied copy under its original's name: no rows can tell the two apart."""
    names = {one.variable: one.by[0] for one in found.determined if one.rivals == one.by[:1]}
    edges = [(names.get(a, a), mark, names.get(b, b)) for a, mark, b in graph.edges]
    edges = [(min(a, b), m, max(a, b)) if m == "--" else (a, m, b) for a, m, b in edges]
    return SimpleNamespace(edges=[edge for edge in edges if edge[0] != edge[2]])


def _sample(case, seed):
    """A table such as `alarm:1000`. In `gaussian-50:2:1000`, numbers are cut to two decimals, and
    in `mixed-16:1000` every other one is cut into three states."""
    name, *decimals, rows = case.split(":")
    network = named(name.replace("mixed", "gaussian"), seed)
    table = network.sample(int(rows), seed=seed).sorted()
    if name.startswith("mixed"):
        columns = {c.name: c.values for c in table.columns}
        for own in table.names[::2]:
            columns[own] = np.digitize(columns[own], np.quantile(columns[own], [0.3, 0.7]))
        table = deterministic.table_of(columns)
    if decimals:
        table = deterministic.table_of(
            {c.name: c.values.round(int(*decimals)) for c in table.columns}
        )
    return table, cpdag(network.graph)


def _learn(table, **options):
    return pipeline.learn_table(table, Settings(jobs=1, **options))


def _blind(table, **options):
    seeking = (stages.find_functions, stages.find_joint_functions, stages.list_equivalences)
    kept = [stage for stage in pipeline.STAGES if stage.step not in seeking]
    return pipeline.learn_from(TableEvidence(table), Settings(jobs=1, **options), stages=kept)


def _processor_time(work):
    start = time.process_time()
    return work(), time.process_time() - start


PARTS = {
    "published": partial(_accuracy, deterministic.published),
    "quicksort": partial(_accuracy, deterministic.quicksort),
    "random": partial(_accuracy, deterministic.random_system),
    "extended": partial(_accuracy, deterministic.published, method="pc"),
    "false": _false,
    "cost": _cost,
    "networks": _networks,
}
