"""Directions from the noise, on other people's sets with a known truth.

Options: `tuebingen`, or `tables` for real tables with a known order. `real_data graphs` has CSuite,
NetSim and SynTReN.
The constants were chosen on the Tübingen pairs 1, 5, 9 and so on. The other half is no clean test:
its failures led to the rule on point masses.
"""

import json

import numpy as np

import docause
from benchmarks.harness import data_folder, print_table
from docause.base.names import split_lag


def main(options):
    for part in options or PARTS:
        print(f"\n{part}")
        PARTS[part]()


def _arrows(found):
    return [(a, b) for a, mark, b in found.graph.edges if mark == "->"]


def _tuebingen():
    folder, halves = data_folder() / "benchmarks" / "tuebingen", {1: [], 3: []}
    for name, pair in json.loads((folder / "truth.json").read_text()).items():
        found = docause.learn(folder / f"{name}.csv.gz", jobs=1)
        chances = {}  # by cause; in a series, arrows both ways decide nothing
        for a, b in _arrows(found):
            if (name_of_cause := split_lag(a)[0]) != b:
                chance = found.confidence(a, b) if a != name_of_cause else found.direction(a, b)
                chances[name_of_cause] = max(chances.get(name_of_cause, 0), chance)
        cause, chance = chances.popitem() if len(chances) == 1 else (None, 0)
        cells = pair["weight"], bool(cause), cause == pair["cause"], chance
        halves[int(name[-4:]) % 4].append(cells)

    def row(label, pairs):
        weights, *cells = np.array(pairs).T
        decided, right, chance = (weights @ own for own in cells)
        return [label, len(pairs), decided / weights.sum(), right / decided, chance / decided]

    header = ["half", "pairs", "decided", "right", "mean chance"]
    both = row("all", halves[1] + halves[3])
    print_table(header, [row("chosen on", halves[1]), row("other", halves[3]), both])


def _tables():
    folder, judged = data_folder() / "tables", []
    for name, groups in json.loads((folder / "order.json").read_text()).items():
        if name != "about":
            found = docause.learn(folder / name, jobs=1)
            place = {column: at for at, group in enumerate(groups) for column in group}
            judged += [
                (found.basis(a, b), found.confidence(a, b), place[a] < place[b])
                for a, b in _arrows(found)
                if {a, b} <= place.keys() and place[a] != place[b]
            ]

    def row(label, arrows):
        means = np.mean([own[1:] for own in arrows], axis=0).tolist() if arrows else ["", ""]
        return [label, len(arrows), *means]

    kinds = {"all": judged, "noise": [own for own in judged if own[0] == "noise"]}
    kinds["at 0.9"] = [own for own in judged if own[1] >= 0.9]
    print_table(["arrows", "count", "confidence", "right"], [row(*own) for own in kinds.items()])


PARTS = {
    "tuebingen": _tuebingen,
    "tables": _tables,
}
