"""Real tables and other people's benchmarks, under default settings, beside the best peers.

Options: `order` for arrows on real tables whose columns have a known (model-labelled) order,
`graphs` for sets with an accepted graph, and the parts of other jobs that `ELSEWHERE` names.
The peers are andrey-core's. They get the complete rows, and a score or test for the column types.
"""

import importlib
import json
import time
import warnings
from functools import partial

import numpy as np

import docause
from benchmarks.harness import data_folder, print_table
from docause.base.names import split_lag
from docause.tables.table import Categorical

SURE = 0.9
ELSEWHERE = {
    "pairs": ("directions", "tuebingen"),
    "series": ("series", "public"),
    "published": ("effects", "published"),
    "effects": ("effects", "adjusted"),
    "units": ("unit_effects", "pehe"),
    "faults": ("explain", "sockshop"),
}
EXPERIMENTS = {
    "Sachs, discrete": ("sachs/sachs_discrete.csv", []),
    "Sachs, continuous": ("sachs/sachs_continuous.csv", ["condition"]),
    "light tunnel": ("chambers/light_tunnel.csv", ["experiment"]),
}


def main(options):
    warnings.simplefilter("ignore")
    for part in options or [*PARTS, *ELSEWHERE]:
        print(f"\n{part}")
        if part in PARTS:
            PARTS[part]()
        else:
            job, *own = ELSEWHERE[part]
            importlib.import_module(f"benchmarks.jobs.{job}").main(own)


def _ours(table):
    """Each edge's ends, mark and confidence. A series' lags and loops are left out of the names."""
    found = docause.learn(table, jobs=1)
    edges = ((split_lag(a)[0], mark, b, found.confidence(a, b)) for a, mark, b in found.graph.edges)
    return [edge for edge in edges if edge[0] != edge[2]]


def _peers(table):
    """By name, the peers that take these column types, each as a function like `_ours`."""
    import andrey

    table = table.take(~np.any([column.missing for column in table.columns], axis=0))
    cells = {c.name: _numbers(c) for c in table.columns}
    cells = {name: own for name, own in cells.items() if np.ptp(own)}
    names, values = list(cells), np.column_stack(list(cells.values()))
    coded = [at for at, name in enumerate(names) if isinstance(table[name], Categorical)]
    if len(coded) == len(names):
        score, test = {"score_func": "local_score_BDeu"}, {"indep_test": "gsq"}
    elif coded:
        score = {"score_func": "local_score_degen_gauss", "categorical": coded}
        test = {"indep_test": "degen_gauss", "categorical": coded}
    else:
        score, test = {"score_func": "local_score_BIC"}, {}
    runs = {
        "GES": partial(andrey.ges, values, **score),
        "PC": partial(andrey.pc, values, alpha=0.01, **test),
    }
    if not coded and len(values) > len(names):
        runs["DirectLiNGAM"] = partial(andrey.direct_lingam, values)
    if (cut := np.column_stack([table.rows_where_cut(name) for name in names])).any():
        runs["GIES"] = partial(andrey.gies, values, cut)

    def edges(run):
        marks = run().structure.to_numpy()
        return [
            (names[a], "--" if marks[a, b] == marks[b, a] else "->", names[b], 1.0)
            for a, b in np.argwhere((marks > 0) & (marks <= marks.T))
        ]

    return {name: partial(edges, run) for name, run in runs.items()}


def _numbers(column):
    if isinstance(column, Categorical):
        return np.unique(column.codes, return_inverse=True)[1]
    return column.values


def _learned(table):
    """Each learner's name, edges and processor seconds. One that refuses the table is left out."""
    for name, learner in {"docause": partial(_ours, table), **_peers(table)}.items():
        start = time.process_time()
        try:
            edges = learner()
        except (ValueError, np.linalg.LinAlgError) as error:
            print(f"{name} refuses {table.source}: {str(error)[:80]}")
        else:
            yield name, edges, time.process_time() - start


def _order():
    folder, totals = data_folder() / "tables", {}
    for file, groups in json.loads((folder / "order.json").read_text()).items():
        if file == "about":
            continue
        place = {column: at for at, group in enumerate(groups) for column in group}
        for name, edges, seconds in _learned(docause.read_table(folder / file)):
            judged = [
                (chance >= SURE, place[a] > place[b])
                for a, mark, b, chance in edges
                if mark == "->" and {a, b} <= place.keys() and place[a] != place[b]
            ]
            sure, impossible = np.array(judged, bool).reshape(-1, 2).T
            counts = [1, len(judged), impossible.sum(), sure.sum(), (sure & impossible).sum()]
            totals[name] = totals.get(name, 0) + np.array([*counts, seconds])
    header = ["learner", "tables", "arrows judged", "impossible", "sure", "impossible", "s"]
    print_table(header, ([name, *own.tolist()] for name, own in totals.items()))


def _sets():
    """Each set's name, with its tables and their accepted arrows. Some have cycles."""

    def arrows(path):
        lines = (line.split("#")[0].strip() for line in path.read_text().splitlines())
        pairs = (tuple(line.split(" -> ")) for line in lines if "->" in line)
        return {(a, b) for a, b in pairs if a != b}

    for name, (file, exclude) in EXPERIMENTS.items():
        path = data_folder() / file
        table = docause.read_table(path, intervened="intervened", exclude=exclude)
        yield name, [(table, arrows(path.with_name("truth.txt")))]
    for name in ("csuite", "netsim", "syntren", "dream4"):
        paths = sorted((data_folder() / "benchmarks" / name).glob("*.csv.gz"))
        truths = (path.with_name(path.name.replace("csv.gz", "truth.graph")) for path in paths)
        yield name, list(zip(map(docause.read_table, paths), map(arrows, truths), strict=True))


def _tally(edges, truth):
    """Pairs that are right, undirected, reversed, missed and extra; sure arrows, and right ones."""
    arrows = {(a, b) for a, mark, b, _ in edges if mark == "->"}
    sure = {(a, b) for a, mark, b, chance in edges if mark == "->" and chance >= SURE}
    joined, true = {frozenset(edge[0:3:2]) for edge in edges}, set(map(frozenset, truth))
    right = set(map(frozenset, arrows & truth))
    turned = set(map(frozenset, arrows)) & true - right
    pairs = (right, joined & true - right - turned, turned, true - joined, joined - true)
    return [*map(len, pairs), len(sure), len(sure & truth)]


def _graphs():
    def rows():
        for label, cases in _sets():
            totals = {}
            for table, truth in cases:
                for name, edges, seconds in _learned(table):
                    totals[name] = totals.get(name, 0) + np.array(
                        [1, *_tally(edges, truth), seconds]
                    )
            yield from ([label, name, *own.tolist()] for name, own in totals.items())

    pairs = ["right", "undirected", "reversed", "missed", "extra"]
    print_table(["set", "learner", "tables", *pairs, "sure arrows", "right", "s"], rows())


PARTS = {"order": _order, "graphs": _graphs}
