"""Learning from a Parquet data set of 50 variables: memory, workers, and what each pass sends.

    python -m benchmarks scale [ROWS] [FOLDER] [write | read | memory | alone | 1 | 2 ...]

`alone` streams on this machine's threads, and a number on a local Dask cluster with so many
single-threaded workers. The baselines are `read`, which only reads each part once, and `memory`,
which learns from the whole table. Without ROWS, several sizes are run. A FOLDER keeps the rows for
the next run. Each run is a fresh process, so that its peak memory is its own.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import docause
from benchmarks.harness import print_table, timed, wrong_edges
from docause.discovery.settings import Settings
from docause.graphs.markov_equivalence import cpdag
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
USUAL = {10**6: ["read", "memory", "alone", "1", "2"], 10**7: ["read", "alone"]}


def main(options):
    sized = options and options[0].isdigit() and int(options[0]) > 99
    sizes = {int(options.pop(0)): USUAL[10**6]} if sized else USUAL
    ways = {"write": None, "read": read, "memory": in_memory, "alone": report}
    with tempfile.TemporaryDirectory() as scratch:
        named = options and options[0] not in ways and not options[0].isdigit()
        home = Path(options.pop(0) if named else scratch)
        for rows, usual in sizes.items():
            if not (folder := home / f"{rows}-rows").exists():
                in_fresh_process(write, folder, rows)
            for way in options or usual:
                print(f"\n{rows:,} rows: {way}", flush=True)
                if way.isdigit():
                    in_fresh_process(report, folder, int(way))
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


def write(folder, rows):
    folder.mkdir(parents=True)
    for part, start in enumerate(range(0, rows, PART_ROWS)):
        generator, count, columns = np.random.default_rng(part), min(PART_ROWS, rows - start), []
        for parents, bounds in model():
            chance = generator.random(count, np.float32)
            line = np.ravel_multi_index(
                [columns[p] for p in parents] or [0], bounds.shape[:-1] or [1]
            )
            states = bounds.reshape(-1, bounds.shape[-1]).T[:-1]
            columns.append(sum((chance > bound[line]).view(np.int8) for bound in states))
        frame = pl.DataFrame({f"V{v}": codes for v, codes in enumerate(columns)})
        frame.write_parquet(folder / f"{part:04}.parquet")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )


def warm_up():
    docause.learn({"A": np.arange(99) % 2, "B": np.arange(99) % 3}, method="pc")


def learn(folder, executor=None):
    data = open_dataset([folder], TableOptions())
    passes = Passes(data.pieces, executor)
    found, seconds = timed(lambda: learn_in_passes(data, Settings(), passes))
    return found, seconds, passes.log


def on_cluster(folder, workers):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options["env"] = {"POLARS_MAX_THREADS": "1"}  # or one worker would use every core
    with LocalCluster(n_workers=workers, **options) as local, Client(local) as client:
        client.run(warm_up)
        with docause.Cluster(local.scheduler_address) as executor:
            return *learn(folder, executor), list(client.run(peak_megabytes).values())


def wrong(found):
    edges = [(f"V{p}", "->", f"V{v}") for v, (parents, _) in enumerate(model()) for p in parents]
    return f"{wrong_edges(found.graph, cpdag(docause.Graph(edges)))} of {len(edges)}"


def read(folder):
    _, seconds = timed(lambda: [len(pl.read_parquet(part)) for part in folder.iterdir()])
    print_table(["seconds", "peak MB"], [[seconds, peak_megabytes()]])


def in_memory(folder):
    warm_up()
    found, seconds = timed(lambda: docause.learn(docause.read_table(pl.read_parquet(folder))))
    header = ["seconds", "peak MB", "wrong edges", "score"]
    print_table(header, [[seconds, peak_megabytes(), wrong(found), f"{found.score:.3f}"]])


def report(folder, workers=0):
    warm_up()
    found, seconds, log, peaks = on_cluster(folder, workers) if workers else (*learn(folder), [])
    print_table(
        ["workers", "seconds", "passes", "peak MB here", "on workers", "wrong edges", "score"],
        [
            [
                *(workers or "none", seconds, len(log), peak_megabytes(), peaks or ""),
                wrong(found),
                f"{found.score:.3f}",
            ]
        ],
    )
    print_table(
        ["pass", "tasks", "bytes sent", "bytes received", "seconds"],
        [[one.stage, one.tasks, one.sent, one.received, one.seconds] for one in log],
    )
    if workers:
        print_estimate(log, seconds, workers)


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
