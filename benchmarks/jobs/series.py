"""Series: lagged graphs against tigramite's PCMCI+, on simulated and on public series.

Options: `simulated [VARIABLES ...]`, `public`, or `looking` for what the search for a time and a
unit costs and how often it errs. The peer takes minutes from 100 variables on. On a public
series it is stopped after `public SECONDS`, by default 60.
"""

import json
import multiprocessing
from functools import partial

import numpy as np
import polars as pl
from scipy.signal import lfilter

import docause
from benchmarks.harness import data_folder, print_table, timed
from docause.base.names import split_lag
from docause.tables.options import TableOptions
from docause.tables.structure import with_structure
from tests.temporal.test_structure_of_rows import INDEPENDENT

LAGS, STEPS, SEEDS = 3, 1000, 3
HEADER = ["wrong edges", "seconds", "PCMCI+ wrong edges", "PCMCI+ seconds"]


def main(options):
    parts = {part.__name__: part for part in (simulated, public, looking)}
    for name in options[:1] or parts:
        parts[name](*map(int, options[1:]))


def simulated(*sizes):
    def row(size, curved):
        runs = [_compared(*system(seed, size, curved)) for seed in range(SEEDS)]
        return [size, "curved" if curved else "linear", *np.mean(runs, axis=0)]

    rows = (row(size, curved) for size in sizes or (10, 30) for curved in (False, True))
    print_table(["variables", "links", *HEADER], rows)


def public(patience=60):
    """Finance is judged by its lagged links, and the others by which variables are joined."""

    def row(file):
        frame, name = pl.read_csv(file, infer_schema_length=None), file.name.split(".")[0]
        place = frame.columns.index
        if file.parent.name == "finance":
            links = json.loads((file.parent / "truth.json").read_text())[name]
            truth, view = {(place(a), lag, place(b)) for a, b, lag in links}, _lagged
        else:
            edges = docause.load(file.with_name(f"{name}.truth.graph")).edges
            truth, view = {(place(a), 0, place(b)) for a, _, b in edges}, _joined
        return [name, len(view(truth)), *_compared(frame.to_numpy() * 1.0, truth, view, patience)]

    folder = data_folder() / "benchmarks"
    files = [folder / f"netsim/sim{number}.csv.gz" for number in (1, 3, 11, 21)]
    files += [*sorted(folder.glob("it_monitoring/*.csv.gz")), folder / "finance/r20_1A.csv.gz"]
    print_table(["series", "true edges", *HEADER], map(row, files))


def looking(repeats=25):
    rows, sizes = [], (60, 200, 1000, 5000)
    for name, make in INDEPENDENT.items():
        tables = [make(np.random.default_rng([n, s]), n) for n in sizes for s in range(repeats)]
        notes = (docause.read_table(one.reset_index(drop=True)).notes for one in tables)
        rows.append([name, len(tables), sum("--independent-rows" in str(own) for own in notes)])
    print_table(["independent rows", "tables", "mistaken"], rows)
    rows, random = [], np.random.default_rng(0)
    for size, count in ((5, 500), (10, 1000), (30, 1000), (30, 10_000), (100, 10_000)):
        values = random.normal(size=(count, size))
        for node in range(1, size):
            values[:, node] += values[:, random.integers(node)] / 2
        for kind, own in (("numbers", values), ("categories", np.digitize(values, [-0.5, 0.5]))):
            table, files = docause.read_table(own, independent_rows=True), np.zeros(count, int)
            look = timed(partial(with_structure, table, TableOptions(), {}, files), 5)[1]
            learn = timed(partial(docause.learn, own, jobs=1), 2)[1]
            rows.append([f"{count:,} x {size} {kind}", 1000 * learn, f"{look / learn:.1%}"])
    print_table(["table", "learn, ms", "looking"], rows)


def system(seed, size, curved):
    """[step, variable] and the (cause, lag, effect): each one's memory, and as many others."""
    generator, links = np.random.default_rng(seed), set()
    while len(links) < size:
        cause, effect = sorted(generator.choice(size, 2, replace=False).tolist())
        links.add((cause, int(generator.choice(LAGS + 1, p=[0.3, 0.3, 0.2, 0.2])), effect))
    values = generator.normal(size=(size, STEPS + 100))
    for node in range(size):
        for cause, lag, _ in sorted(link for link in links if link[2] == node):
            x = np.roll(values[cause], lag)
            if curved and generator.random() < 0.5:
                x = (x + 5 * x * x * np.exp(-x * x / 20)) / 3
            values[node] += generator.uniform(0.3, 0.6) * generator.choice([-1, 1]) * x
        values[node] = lfilter([1], [1, -generator.uniform(0.3, 0.8)], values[node])
    return values[:, 100:].T, links | {(node, 1, node) for node in range(size)}


def _unordered(links):
    return {(a, lag, b) if lag else (min(a, b), 0, max(a, b)) for a, lag, b in links}


def _lagged(links):
    return {link for link in links if link[1]}


def _joined(links):
    return _unordered((a, 0, b) for a, _, b in links if a != b)


def _compared(values, truth, view=_unordered, patience=None):
    ours, seconds = timed(partial(_ours, values), 2)
    numbers = [len(view(ours) ^ view(truth)), seconds]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            theirs, seconds = pool.apply_async(_pcmci, [values]).get(patience)
        except multiprocessing.TimeoutError:
            return [*numbers, "stopped", f"over {patience}"]
    return [*numbers, len(view(theirs) ^ view(truth)), seconds]


def _ours(values):
    ends = ((*split_lag(a), b) for a, _, b in docause.learn(values, jobs=1).graph.edges)
    return {(int(a), lag, int(b)) for a, lag, b in ends}


def _pcmci(values):
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    learner = PCMCI(DataFrame(values), ParCorr())
    found, seconds = timed(partial(learner.run_pcmciplus, tau_max=LAGS, pc_alpha=0.01))
    return {(a, lag, b) for a, b, lag in np.argwhere(found["graph"] != "").tolist()}, seconds
