"""Real data as it comes out: the light tunnel, Sachs's continuous table and college plans.

Options: `tunnel`, `sachs`, `college`, or `times` for the default on tables with no accepted graph.
No setting was chosen by looking at the accepted graphs.
"""

import json
from dataclasses import replace

import numpy as np

from benchmarks.harness import data_folder, print_table, timed
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.tables.reading import read_table

HEADER = ["rows", "method", "right way", "undirected", "reversed", "missed", "extra", "s"]


def main(options):
    for part in options or PARTS:
        PARTS[part]()


def _tunnel():
    folder = data_folder() / "chambers"
    table = read_table(folder / "light_tunnel.csv", intervened="intervened", exclude=["experiment"])
    unknown = read_table(
        folder / "light_tunnel.csv", condition="experiment", exclude=["intervened"]
    )
    _compare({"known targets": table, "inferred targets": _untold(unknown)}, folder / "truth.txt")


def _sachs():
    folder = data_folder() / "sachs"
    path = folder / "sachs_continuous.csv"
    known = read_table(path, intervened="intervened", exclude=["condition"])
    unknown = read_table(path, condition="condition", exclude=["intervened"])
    tables = {"known targets": known, "logs, known targets": _logs(known)}
    _compare(tables | {"logs, inferred targets": _logs(_untold(unknown))}, folder / "truth.txt")


def _untold(table):
    return replace(table, regimes=tuple(replace(regime, cut=()) for regime in table.regimes))


def _logs(table):
    columns = tuple(replace(column, values=np.log(column.values)) for column in table.columns)
    return replace(table, columns=columns)


def _compare(tables, truth_file):
    truth, inferred = Graph.parse(truth_file.read_text()), []

    def rows():
        for label, table in tables.items():
            for method in ("order", "ges") if "inferred" in label else ("order", "ges", "pc"):
                settings = Settings(method=method, jobs=1)
                learn_table(table.select(table.names[:3]), settings)
                found, seconds = timed(lambda t=table, s=settings: learn_table(t, s))
                inferred.extend(found.targets.items() if method == "order" else ())
                yield [label, method, *_tally(found.graph, truth), seconds]

    print(f"\n{truth_file.parent.name}: {len(truth.edges)} accepted arcs")
    print_table(HEADER, rows())
    print_table(["condition", "inferred targets"], ([c, ", ".join(own)] for c, own in inferred))


def _tally(graph, truth):
    marks = {(a, b): mark for a, mark, b in graph.edges}
    right = sum(marks.get((a, b)) == "->" for a, _, b in truth.edges)
    turned = sum(marks.get((b, a)) == "->" for a, _, b in truth.edges)
    joined = sum((a, b) in marks or (b, a) in marks for a, _, b in truth.edges)
    return right, joined - right - turned, turned, len(truth.edges) - joined, len(marks) - joined


def _college():
    folder = data_folder() / "tables"
    answers = json.loads((folder / "answers.json").read_text())["college_plans"]
    table, rows = read_table(folder / "college_plans.tsv"), []
    known = "forbid * -> sex, ses; forbid cp -> *"
    for more, answer in zip(
        ("", "; forbid pe -> iq"), answers["two_best_by_exhaustive_search"], strict=True
    ):
        settings = Settings(
            method="exact", score="bdeu", sample_size=5, edge_penalty=0, knowledge=known + more
        )
        score = learn_table(table, settings).score
        rows.append([f"`{known + more}`", f"{score:.4f}", f"{answer['score']:.4f}"])
    print_table(["college plans, knowledge", "exact method", "exhaustive search"], rows)


def _times():
    def row(name):
        table = read_table(data_folder() / "tables" / name)
        learn_table(table.take(slice(200)), Settings(effort=0, jobs=1))
        found, seconds = timed(lambda: learn_table(table, Settings(jobs=1)))
        return [name, len(table), len(table.columns), len(found.graph.edges), seconds]

    names = ("auto_mpg.tsv", "titanic.csv", "abalone.tsv", "bike_hour.csv", "adult.tsv")
    print_table(["table", "rows", "columns", "edges", "s"], map(row, names))


PARTS = {"tunnel": _tunnel, "sachs": _sachs, "college": _college, "times": _times}
