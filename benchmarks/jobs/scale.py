"""Learning from a Parquet data set, and asking it: memory, workers, and what each pass sends.

    python -m benchmarks scale [ROWS] [FOLDER] [KIND ...] [WAY ...]
    python -m benchmarks scale 10000000 mixed states-gaps mixed-gaps 2 ask-2

A KIND is `states` (50 categorical columns), `mixed` (20 columns, half of them numbers), or either
with `-gaps` (a twentieth of the cells missing). The WAY `alone` learns on this machine's threads,
and a number on a local Dask cluster with so many single-threaded workers. `ask` estimates one
effect in the true graph, and `ask-2` does so on two workers. The baselines are `read`, which only
reads each part once, and `memory`, which learns from the whole table. Without ROWS, several sizes
are run. A FOLDER keeps the rows for the next run. Each run is a fresh process, so that its peak
memory is its own; it holds a cluster's scheduler too. The total is the sum of all peaks.
"""

import multiprocessing
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import docause
from benchmarks.harness import print_table, timed, wrong_edges
from docause.discovery.settings import Settings
from docause.graphs.markov_equivalence import cpdag
from docause.streams import dataset as streams
from docause.streams.dataset import open_dataset
from docause.streams.learning import learn_in_passes
from docause.streams.passes import Passes
from docause.tables.options import TableOptions

VARIABLES = 50
PART_ROWS = 250_000
MANY_WORKERS = 100
LINK_BYTES_A_SECOND = 125e6
SECONDS_FOR_A_TASK = 0.002
"""These two are assumed for the estimate: a gigabit link, and the scheduler's cost."""
USUAL = {10**6: ["read", "memory", "alone", "ask", "1", "2"], 10**7: ["2", "ask-2"]}
KINDS = ("states", "mixed", "states-gaps", "mixed-gaps")
MIXED_VARIABLES = 20
MISSING_SHARE = 0.05


def main(options):
    sized = options and options[0].isdigit() and int(options[0]) > 99
    sizes = {int(options.pop(0)): USUAL[10**6]} if sized else USUAL
    kinds = [one for one in options if one in KINDS] or KINDS
    options = [one for one in options if one not in KINDS]
    ways = {"write": None, "read": read, "memory": in_memory, "alone": report, "ask": ask}
    with tempfile.TemporaryDirectory() as scratch:
        named = options and options[0] not in ways and not re.fullmatch(r"(ask-)?\d+", options[0])
        home = Path(options.pop(0) if named else scratch)
        for (rows, usual), kind in product(sizes.items(), kinds):
            if not (folder := home / f"{rows}-{kind}").exists():
                in_fresh_process(write, folder, rows)
            for way in options or usual:
                print(f"\n{rows:,} rows, {kind}: {way}", flush=True)
                if way.isdigit():
                    in_fresh_process(report, folder, int(way))
                elif way.startswith("ask-"):
                    in_fresh_process(ask, folder, int(way.removeprefix("ask-")))
                elif ways[way]:
                    in_fresh_process(ways[way], folder)


def in_fresh_process(work, *given):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(work, *given).result()


def model():
    """Up to three parents and two to four states each. One edge in eight is faint."""
    generator, families = np.random.default_rng(0), []
    sizes = generator.integers(2, 5, VARIABLES)
    for child in range(VARIABLES):
        parents = generator.permutation(child)[: generator.choice([1, 1, 2, 2, 3])].tolist()
        logits = np.zeros([*sizes[parents], sizes[child]])
        for axis, parent in enumerate(parents):
            shape = [1] * len(parents) + [sizes[child]]
            shape[axis] = sizes[parent]
            logits += generator.normal(size=shape) * (0.02 if generator.random() < 1 / 8 else 1)
        chances = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
        families.append((parents, chances.cumsum(axis=-1).astype(np.float32)))
    return families


def mixed_model():
    """Each variable's parents with their weights. Odd ones have two states; one edge in five is
    faint."""
    generator, families = np.random.default_rng(0), []
    for child in range(MIXED_VARIABLES):
        parents = generator.permutation(child)[: generator.choice([1, 1, 2, 2, 3])].tolist()
        weights = generator.choice([-1, 1], len(parents)) * generator.uniform(0.5, 1, len(parents))
        families.append(
            (parents, weights * np.where(generator.random(len(parents)) < 0.2, 0.04, 1))
        )
    return families


def mixed_columns(generator, count, do=()):
    columns = []
    for child, (parents, weights) in enumerate(mixed_model()):
        mean = sum(
            weight * columns[parent] for parent, weight in zip(parents, weights, strict=True)
        )
        noise = (generator.logistic if child % 2 else generator.normal)(size=count)
        value = (mean + noise > 0).view(np.int8) if child % 2 else mean + noise
        columns.append(np.full(count, do[child]) if child in do else value)
    return columns


def state_columns(generator, count, do=()):
    columns = []
    for child, (parents, bounds) in enumerate(model()):
        chance = generator.random(count, np.float32)
        line = np.ravel_multi_index([columns[p] for p in parents] or [0], bounds.shape[:-1] or [1])
        states = bounds.reshape(-1, bounds.shape[-1]).T[:-1]
        value = sum((chance > bound[line]).view(np.int8) for bound in states)
        columns.append(np.full(count, do[child]) if child in do else value)
    return columns


def system(folder):
    return (mixed_model(), mixed_columns) if "mixed" in folder.name else (model(), state_columns)


def write(folder, rows):
    folder.mkdir(parents=True)
    for part, start in enumerate(range(0, rows, PART_ROWS)):
        generator, count = np.random.default_rng(part), min(PART_ROWS, rows - start)
        columns = system(folder)[1](generator, count)
        frame = pl.DataFrame({f"V{v}": codes for v, codes in enumerate(columns)})
        if "gaps" in folder.name:
            kept = (pl.Series(generator.random(count) > MISSING_SHARE) for _ in columns)
            frame = frame.select(
                map(lambda own, name: pl.when(own).then(name), kept, frame.columns)
            )
        frame.write_parquet(folder / f"{part:04}.parquet")


def true_graph(folder):
    families = enumerate(system(folder)[0])
    return docause.Graph(
        [(f"V{p}", "->", f"V{v}") for v, (parents, _) in families for p in parents]
    )


def ask(folder, workers=0):
    """The effect of the first odd variable with causes on its last child, beside a simulation's."""
    families, simulate = system(folder)
    cause, effect = next(
        (v, child)
        for v in range(3, len(families), 2)
        for child in reversed(range(len(families)))
        if v in families[child][0]
    )
    query = " - ".join(f"E(V{effect} | do(V{cause}={state}))" for state in (1, 0))
    streams.MOST_CELLS_WHOLE = 0
    with measured(workers) as (executor, costs):
        found = docause.ask(true_graph(folder), query, data=folder, executor=executor)
    means = []
    for state in (1, 0):
        means.append(simulate(np.random.default_rng(99), 2 * 10**6, {cause: state})[effect].mean())
    numbers = [f"{one:.4f}" for one in (found.value, *found.interval, means[0] - means[1])]
    header = [*costs, "rows used", "value", "from", "to", "simulated"]
    print_table(header, [[*costs.values(), found.rows_used, *numbers]])


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )


def warm_up():
    docause.learn({"A": np.arange(99) % 2, "B": np.arange(99) % 3}, method="pc")


@contextmanager
def local_cluster(workers):
    """An executor, and a function that calls another in each worker."""
    if not workers:
        yield None, lambda _: []
        return
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=workers, **options) as local,
        Client(local) as client,
        docause.Cluster(local.scheduler_address) as executor,
    ):
        yield executor, lambda work: list(client.run(work).values())


@contextmanager
def measured(workers):
    """An executor, and the figures that are filled in once the work is done."""
    with local_cluster(workers) as (executor, on_workers):
        warm_up()

        def clocks():
            return np.array([time.perf_counter(), time.process_time() + sum(on_workers(cpu))])

        began, costs = clocks(), {"workers": workers or "none"}
        yield executor, costs
        costs["seconds"], costs["CPU seconds"] = (clocks() - began).tolist()
        here, there = peak_megabytes(), on_workers(peak_megabytes)
        costs |= {"peak MB here": here, "on workers": there or "", "total": here + sum(there)}


def cpu():
    return time.process_time()


def wrong(found, folder):
    truth = true_graph(folder)
    return f"{wrong_edges(found.graph, cpdag(truth))} of {len(truth.edges)}"


def read(folder):
    _, seconds = timed(lambda: [len(pl.read_parquet(part)) for part in folder.iterdir()])
    print_table(["seconds", "peak MB"], [[seconds, peak_megabytes()]])


def in_memory(folder):
    warm_up()
    found, seconds = timed(lambda: docause.learn(docause.read_table(pl.read_parquet(folder))))
    header = ["seconds", "peak MB", "wrong edges", "score"]
    print_table(header, [[seconds, peak_megabytes(), wrong(found, folder), f"{found.score:.3f}"]])


def report(folder, workers=0):
    with measured(workers) as (executor, costs):
        data = open_dataset([folder], TableOptions())
        passes = Passes(data.pieces, executor)
        found = learn_in_passes(data, Settings(), passes)
    log = passes.log
    print_table(
        [*costs, "passes", "wrong edges", "score"],
        [[*costs.values(), len(log), wrong(found, folder), f"{found.score:.3f}"]],
    )
    print_table(
        ["pass", "tasks", "bytes sent", "bytes received", "seconds"],
        [[one.stage, one.tasks, one.sent, one.received, one.seconds] for one in log],
    )
    if workers:
        print_estimate(log, costs["seconds"], workers)


def print_estimate(log, seconds, workers):
    """Each worker keeps the share of rows that one has here, so the data set grows with them.

    Passes then take as long as here, plus their larger traffic through one link and one scheduler.
    The sample keeps its size.
    """
    growth = MANY_WORKERS / workers
    traffic = sum(one.sent * growth for one in log)
    traffic += sum(one.received * (1 if one.stage == "sampling" else growth) for one in log)
    tasks = growth * sum(one.tasks for one in log)
    overhead = traffic / LINK_BYTES_A_SECOND + tasks * SECONDS_FOR_A_TASK
    print(
        f"\nAn estimate, not a measurement: {MANY_WORKERS} workers with {growth:g} times the rows "
        f"and the same {len(log)} passes would move {traffic / 1e6:,.0f} MB in {tasks:,.0f} tasks "
        f"and take about {seconds + overhead:,.0f} s, of which {overhead:,.0f} s is traffic and "
        "scheduling."
    )
