"""The default learner on mixed, curved and incomplete tables with a known DAG.

Options: `peers`, `kinds`, `gaps`, `sizes` or `shapes`; tables such as `curves:2000:15` (kind, rows,
columns); and `x2` for two samples of each. Times are processor seconds on one thread.
"""

import time
import warnings
from functools import partial

import numpy as np

from benchmarks.harness import print_table
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.tables.reading import read_table
from docause.tables.table import Categorical
from tests.oracles import curved
from tests.oracles.simulated import blanked

RACED = ("groups", "mixed", "mixed-curves", "curves")
GAPS = {"none": lambda table: table, "a tenth, by chance": partial(blanked, share=0.1)}
GAPS["a quarter of half the columns, by another"] = partial(curved.blanked_by_others, share=0.25)


def main(options):
    cases = [option for option in options if ":" in option]
    samples = next((int(option[1:]) for option in options if option[1:].isdigit()), None)
    for kind in ("mixed", "states"):
        _learn(curved.system(kind, 500, 6)[0])
    for part in [option for option in options if option in PARTS] or PARTS:
        PARTS[part](cases, samples)


def _samples(case, count):
    """Tables and their true DAGs. The score was developed on the seeds below 100."""
    kind, rows, size = case.split(":")
    for seed in range(100, 100 + count):
        yield curved.system(kind, int(rows), int(size), seed)


def _wrong(found, dag):
    """The pairs that are neither as in the DAG nor as in its class."""
    either = {*dag.edges, *cpdag(dag).edges}
    joined = {frozenset(edge[::2]) for edge in found.edges}
    missing = sum(frozenset(edge[::2]) not in joined for edge in dag.edges)
    return missing + sum(edge not in either for edge in found.edges)


def _learn(table):
    return learn_table(table, Settings(jobs=1))


def _timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def _tally(pairs):
    """Mean true edges, wrong edges and seconds, and the true share of the edges called sure."""
    results, sure = [], []
    for table, truth in pairs:
        found, seconds = _timed(partial(_learn, table))
        edges, true = found.graph.edges, {*truth.edges, *cpdag(truth).edges}
        sure += [e in true for e in edges if found.confidence(e[0], e[2]) >= 0.9]
        results.append([len(truth.edges), _wrong(found.graph, truth), seconds])
    return [*np.mean(results, axis=0).tolist(), f"{sum(sure)} of {len(sure)}"]


def _alone(usual, cases, samples):
    rows = ([case, *_tally(_samples(case, samples or 2))] for case in cases or usual)
    print_table(["table", "edges", "wrong", "s", "true, of confidence 0.9 or more"], rows)


def _gaps(cases, samples):
    rows = (
        [case, name, *_tally((blank(t), truth) for t, truth in _samples(case, samples or 2))]
        for case in cases or ("linear:2000:12", "mixed-curves:2000:12")
        for name, blank in GAPS.items()
    )
    print_table(["table", "missing", "edges", "wrong", "s", "true, of confidence 0.9"], rows)


def _shapes(_, samples):
    """Of tables of six independent columns, those with any edge, and with a sure one."""

    def cell(draw, rows):
        some = sure = 0
        for seed in range(samples or 20):
            generator = np.random.default_rng([100 + seed, rows])
            found = _learn(read_table({name: draw(generator, rows) for name in "abcdef"}))
            confidences = [found.confidence(a, b) for a, _, b in found.graph.edges]
            some, sure = some + bool(confidences), sure + (max(confidences, default=0) >= 0.9)
        return f"{some}; {sure}"

    sizes = (30, 100, 1000, 20_000)
    rows = ([name, *(cell(draw, n) for n in sizes)] for name, draw in curved.SHAPES.items())
    print_table([f"of {samples or 20} tables", *(f"{n:,} rows" for n in sizes)], rows)


def _peers(cases, samples):
    def row(case):
        pairs = list(_samples(case, samples or 2))
        cells = [case, *_tally(pairs)[:3]]
        for peer in PEERS.values():
            results = [(*peer(table), truth) for table, truth in pairs]
            cells += np.mean([(_wrong(g, truth), s) for g, s, truth in results], 0).tolist()
        return cells

    warnings.simplefilter("ignore")
    for peer in PEERS.values():
        peer(curved.system("mixed", 200, 5)[0])
    usual = [f"{kind}:{rows}:15" for rows in (2000, 20_000) for kind in RACED]
    header = [f"{name}{what}" for name in PEERS for what in (" wrong", " s")]
    print_table(["table", "edges", "wrong", "s", *header], map(row, cases or usual))


def _pybnesian(table):
    """Hill climbing over conditional linear Gaussian networks."""
    import pandas as pd
    import pybnesian

    def series(column):
        if not isinstance(column, Categorical):
            return column.values
        return pd.Categorical.from_codes(column.codes, pd.Index(column.states, dtype=object))

    frame = pd.DataFrame({column.name: series(column) for column in table.columns})
    kind = pybnesian.CLGNetworkType()
    model, seconds = _timed(
        partial(pybnesian.hc, frame, bn_type=kind, score="bic", operators=["arcs"])
    )
    return cpdag(Graph([(a, "->", b) for a, b in model.arcs()], nodes=table.names)), seconds


def _andrey(score, table):
    """GES with a score for mixed tables, or with linear BIC if all columns are numbers."""
    import andrey

    coded = [place for place, c in enumerate(table.columns) if isinstance(c, Categorical)]
    cells = np.column_stack([c.codes if isinstance(c, Categorical) else c for c in table.columns])
    options = {"score_func": score, "categorical": coded} if coded else {}
    found, seconds = _timed(partial(andrey.ges, cells.astype(float), **options))
    marks, names = found.structure.to_numpy(), table.names
    edges = [
        (names[a], "--" if marks[a, b] == marks[b, a] else "->", names[b])
        for a, b in np.argwhere((marks > 0) & (marks <= marks.T))
    ]
    return Graph(edges, nodes=names), seconds


PEERS = {
    "pybnesian": _pybnesian,
    "andrey-core, degenerate": partial(_andrey, "local_score_degen_gauss"),
    "andrey-core, conditional": partial(_andrey, "local_score_cond_gauss"),
}
PARTS = {
    "peers": _peers,
    "kinds": partial(_alone, [f"{kind}:2000:15" for kind in curved.KINDS]),
    "gaps": _gaps,
    "shapes": _shapes,
    "sizes": partial(_alone, ["curves:200:15", "curves:200000:15", "mixed-curves:2000:100"]),
}
