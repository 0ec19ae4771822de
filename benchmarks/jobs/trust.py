"""Whether confidences and answers from a learned graph hold, on real and on simulated tables.

Options: `arrows`, `networks`, `coverage`, `hidden`, `confounders`, `questions`; `xN` for N systems
in each cell of `coverage` and `hidden`, from the seed `sN` on.
The order of the real tables' columns is model-labelled.
"""

import json
import random
import statistics
import time
from itertools import combinations

import numpy as np

import docause
from benchmarks.harness import data_folder, print_table, wrong_edges
from benchmarks.networks import random_parents, repository
from docause.tables.table import Categorical

SURE = 0.9
MOST_QUESTIONS = 10
CURVES = (np.tanh, lambda x: np.sin(1.3 * x), lambda x: np.log1p(np.exp(2 * x)) / 2, lambda x: x)


def main(options):
    given = {one[0]: int(one[1:]) for one in options if one[1:].isdigit()}
    first = given.get("s", 0)
    for part in [one for one in options if not one[1:].isdigit()] or PARTS:
        PARTS[part](range(first, first + given.get("x", 50)))


def _real_tables():
    folder = data_folder() / "tables"
    orders = json.loads((folder / "order.json").read_text())
    for name, groups in orders.items():
        if name != "about":
            tiers = {column: at for at, group in enumerate(groups) for column in group}
            yield (
                name.split("/")[-2 if "/" in name else 0],
                docause.read_table(folder / name),
                tiers,
            )


def _arrows(_):
    judged = []

    def rows():
        for name, table, tiers in _real_tables():
            found = docause.learn(table, jobs=1)
            drawn = [
                (found.confidence(a, b), tiers[a] < tiers[b])
                for a, mark, b in found.graph.edges
                if mark == "->" and tiers.get(a, -1) != tiers.get(b, -1) and {a, b} <= {*tiers}
            ]
            leaning = [
                (found.direction(a, b), tiers[a] < tiers[b])
                for a, mark, b in found.support.best.edges
                if mark == "->" and tiers.get(a, -1) != tiers.get(b, -1) and {a, b} <= {*tiers}
            ]
            judged.append((drawn, leaning))
            yield [name, found.support.trust, *_tally(drawn), *_tally(leaning)[2:]]
        drawn, leaning = (
            [one for own in side for one in own] for side in zip(*judged, strict=True)
        )
        yield ["all", "", *_tally(drawn), *_tally(leaning)[2:]]

    tally = ["arrows", "mean confidence", "share right"]
    header = ["table", "trust", "sure", "impossible", *tally, "best class's", *tally[1:]]
    print_table(header, rows())


def _tally(arrows):
    sure = [right for chance, right in arrows if chance >= SURE]
    means = np.mean(arrows, axis=0).tolist() if arrows else ["", ""]
    return [len(sure), sure.count(False), len(arrows), *means]


def _networks(_):
    def cases():
        for name in ("asia", "sachs", "child", "insurance", "alarm", "hepar2", "ecoli70"):
            for size in (1000, 10_000):
                network = repository(name)
                tables = [network.sample(size, seed=seed) for seed in range(40, 43)]
                yield f"{name}:{size}", tables, network.graph, docause.cpdag(network.graph)
        folder = data_folder() / "chambers"
        table = docause.read_table(
            folder / "light_tunnel.csv", intervened="intervened", exclude=["experiment"]
        )
        truth = docause.Graph.parse((folder / "truth.txt").read_text())
        yield "light tunnel", [table], truth, truth
        yield "its reference rows", [table.take(~_any_cut(table))], truth, truth

    def rows():
        for name, tables, dag, truth in cases():
            counts = np.zeros(4, int)
            for found in (docause.learn(table, jobs=1) for table in tables):
                right = set(found.support.best.edges) & set(dag.edges)
                kept = right & set(found.graph.edges)
                sure = sum(found.confidence(a, b) >= SURE for a, _, b in kept)
                errors = [wrong_edges(own, truth) for own in (found.support.best, found.graph)]
                counts += [len(right), sure, *errors]
            yield [name, *counts.tolist()]

    header = [
        "table",
        "right arrows",
        "at 0.9 or more",
        "wrong in the best class",
        "wrong as drawn",
    ]
    totals = np.sum([row[1:] for row in print_table(header, rows())], axis=0)
    print("all:", *totals.tolist())


def _any_cut(table):
    return np.array([bool(regime.cut) for regime in table.regimes])[table.regime_codes]


class System:
    """A random structural model, with a cause and one of its descendants to ask about."""

    def __init__(self, kind, seed, confounded=False):
        self.kind, self.generator = kind, np.random.default_rng([seed, 14])
        pairs = []
        while not pairs:
            self.parents = random_parents(self.generator, 8 + seed % 8, 2.5, most_parents=4)
            above = {}
            for node, own in self.parents.items():
                above[node] = {*own}.union(*(above[parent] for parent in own))
            sources = self.parents if seed % 2 else above
            pairs = [(cause, node) for node, own in sources.items() for cause in sorted(own)]
        self.cause, self.outcome = pairs[self.generator.integers(len(pairs))]
        if confounded:
            self.parents = {-1: []} | self.parents
            for node in (self.cause, self.outcome):
                self.parents[node] = [*self.parents[node], -1]
        self.sizes = {node: int(self.generator.integers(2, 4)) for node in self.parents}
        self.mechanisms = {node: self._mechanism(node) for node in self.parents}

    def _mechanism(self, node):
        own, generator = self.parents[node], self.generator
        if self.kind == "categorical":
            shape = [self.sizes[parent] for parent in own]
            return 0.9 * generator.dirichlet(np.ones(self.sizes[node]), shape).cumsum(-1) + (
                0.1 * np.arange(1, self.sizes[node] + 1) / self.sizes[node]
            )
        weights = generator.uniform(0.35, 0.9, len(own)) * generator.choice([-1, 1], len(own))
        curves = generator.integers(0 if self.kind == "curved" else 3, 4, len(own))
        return weights * np.where(curves < 3, 1.5, 1), curves

    def rows(self, count, seed, dose=None):
        generator, values = np.random.default_rng([seed, 15]), {}
        for node, own in self.parents.items():
            if self.kind == "categorical":
                chances = self.mechanisms[node][tuple(values[parent] for parent in own)]
                values[node] = (generator.random((count, 1)) > chances[..., :-1]).sum(axis=1)
            else:
                terms = zip(own, *self.mechanisms[node], strict=True)
                mean = sum(weight * CURVES[curve](values[p]) for p, weight, curve in terms)
                values[node] = 0.8 * (mean + generator.normal(size=count))
            if node == self.cause and dose is not None:
                values[node] = np.full(count, dose)
        return {f"v{node}": own for node, own in values.items() if node >= 0}

    def question(self):
        """A contrast between usual values of the cause, and its true value."""
        x, y = f"v{self.cause}", f"v{self.outcome}"
        if self.kind == "categorical":
            means = [np.mean(self.rows(50_000, 0, dose)[y] == 1) for dose in (1, 0)]
            return f"P({y}=1 | do({x}=1)) - P({y}=1 | do({x}=0))", means[0] - means[1]
        high, low = np.quantile(self.rows(2000, 0)[x], [0.8, 0.4]).round(2)
        means = [self.rows(20_000, 0, dose)[y].mean() for dose in (high, low)]
        return f"E({y} | do({x}={high})) - E({y} | do({x}={low}))", means[0] - means[1]


def _covered(kind, size, seeds, confounded=False, **options):
    values, bounds, seconds = [], [], np.zeros(2)
    for seed in seeds:
        system = System(kind, seed, confounded)
        (query, truth), rows = system.question(), system.rows(size, seed + 1)
        times = [time.process_time()]
        found = docause.learn(rows, jobs=1, **options)
        times.append(time.process_time())
        answer = docause.ask(found, query)
        seconds += np.diff([*times, time.process_time()]) * (seed > seeds[0])
        low, high = answer.interval or answer.bounds
        (values if answer.identified else bounds).append(bool(low <= truth <= high))
    return [len(values), sum(values), len(bounds), sum(bounds), float(seconds.sum() / seconds[0])]


COVERAGE = ["values", "covered", "open", "covered", "learn and ask / learn"]
KINDS = ("categorical", "linear", "curved")


def _coverage(seeds):
    cells = [(kind, size) for kind in KINDS for size in (200, 1000, 5000)]
    print_table(["system", "rows", *COVERAGE], ([*cell, *_covered(*cell, seeds)] for cell in cells))


def _hidden(seeds):
    cells = [(k, size, own) for k in KINDS[:2] for size in (1000, 5000) for own in (False, True)]
    print_table(
        ["system", "rows", "confounded", *COVERAGE],
        ([k, n, str(own), *_covered(k, n, seeds, own, hidden_causes=True)] for k, n, own in cells),
    )


def _confounders(_):
    answers = []
    for seed in range(100, 140):
        generator = np.random.default_rng(seed)
        earlier = generator.normal(size=(15, 1500))
        x = (generator.logistic(size=1500) < 0.15 * earlier.sum(axis=0)).astype(int)
        y = 0.5 * x + 0.3 * earlier.sum(axis=0) + generator.normal(size=1500)
        rows = {f"c{at}": own for at, own in enumerate(earlier)} | {"x": x, "y": y}
        query = "E(y | do(x=1)) - E(y | do(x=0))"
        answers.append(docause.ask(rows, query, knowledge="tier c*; tier x; tier y", jobs=1))
    mean = statistics.mean(answer.value for answer in answers)
    covered = sum(answer.interval[0] <= 0.5 <= answer.interval[1] for answer in answers)
    print_table(["truth", "mean value", "covered", "of"], [[0.5, mean, covered, len(answers)]])


def _questions(_):
    """An expert who knows only the groups' order answers until there is a value.

    In random order, the questions are the pairs of columns.
    """
    needed = []

    def rows():
        for name, table, tiers in _real_tables():
            if len(table) * len(table.columns) > 130_000:
                continue
            last = [column for column, at in tiers.items() if at == max(tiers.values())]
            pairs = [(x, y) for y in last for x in tiers if x not in last]
            for x, y in random.Random(name).sample(pairs, 3):
                query = _contrast(table, x, y)
                needed.append([_asked(table, query, tiers, ranked) for ranked in (True, False)])
                yield [name, x, y, *(str(one) for one in needed[-1])]

    print_table(["table", "cause", "outcome", "ranked", "in random order"], rows())
    print("medians:", *(statistics.median(side) for side in zip(*needed, strict=True)))


def _contrast(table, x, y):
    def usual(name, shares):
        column = table[name]
        if isinstance(column, Categorical):
            common = np.argsort(-np.bincount(column.codes[column.codes >= 0]), kind="stable")
            return [f'"{column.states[code]}"' for code in common[:2]]
        return np.nanquantile(column.values, shares, method="nearest").tolist()

    term = f'P("{y}"={usual(y, [0.5])[0]}' if isinstance(table[y], Categorical) else f'E("{y}"'
    high, low = usual(x, [0.75, 0.25])
    return f'{term} | do("{x}"={high})) - {term} | do("{x}"={low}))'


def _asked(table, query, tiers, ranked):
    """The number of questions until there is a value, or infinity."""
    answer, told, asked = docause.ask(table, query, jobs=1), [], set()
    shuffled = list(combinations(table.names, 2))
    random.Random(query).shuffle(shuffled)
    while not answer.identified:
        pairs = answer.questions if ranked else shuffled
        if (pair := next((p for p in pairs if frozenset(p) not in asked), None)) is None:
            return float("inf")
        asked.add(frozenset(pair))
        if {*pair} <= {*tiers} and tiers[pair[0]] != tiers[pair[1]]:
            told.append(tuple(sorted(pair, key=tiers.get)))
            answer = docause.ask(table, query, knowledge=docause.Knowledge.of(before=told), jobs=1)
        if (
            len(asked) >= (MOST_QUESTIONS if ranked else 4 * MOST_QUESTIONS)
            and not answer.identified
        ):
            return float("inf")
    return len(asked)


PARTS = {
    "arrows": _arrows,
    "networks": _networks,
    "coverage": _coverage,
    "hidden": _hidden,
    "confounders": _confounders,
    "questions": _questions,
}
