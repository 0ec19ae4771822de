"""PC, FCI and the default for hidden causes, against andrey-core's PC and FCI.

Options: `pc` or `fci`, then cases such as `alarm:10000`, and `x2` for two samples of each.
Wrong edges and seconds are means over the samples. Our confidences, which the peer lacks, are
worked out on first use, and not timed. For FCI an eighth of the variables are hidden,
drawn from those with two or more children, or with the option `any` from all.

`large` times PC and FCI alone at ten times the usual size. `level` gives the share of true
independences that each test rejects at 0.01.
"""

import warnings
from types import SimpleNamespace

import numpy as np

from benchmarks.harness import geometric_mean, print_table, timed, wrong_edges
from benchmarks.networks import named
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.ancestral import to_pag
from docause.graphs.markov_equivalence import cpdag
from docause.stats.independence.independence import make_test
from docause.tables.table import Categorical
from tests.oracles.systems import table_of

CASES = (
    "alarm:1000",
    "alarm:10000",
    "insurance:10000",
    "child:5000",
    "dirichlet-40:5000",
    "gaussian-50:2000",
    "functions-56:5000",
)
LARGE = (
    "alarm:100000",
    "alarm:1000000",
    "dirichlet-500:5000",
    "gaussian-1000:10000",
    "dense-100:10000",
    "scalefree-200:10000",
)
NULLS = {  # the test, the kinds of the pair and of those given, and the effect of those
    "thin categories": ("g2", "dd", "ddd", lambda *given: 0),
    "thin categories, chi2": ("chi2", "dd", "ddd", lambda *given: 0),
    "lines, a tenth missing": ("fisher", "gg", "ggg", lambda *given: sum(given)),
    "a number and a category": ("mixed", "cd", "cd", lambda c, d: c + d),
    "two categories, strong causes": ("mixed", "dd", "cc", lambda c, e: 2 * (c + e)),
    "a slope for each state": ("nonlinear", "cc", "cd", lambda c, d: c * (d - 1)),
    "a curve of two": ("nonlinear", "cc", "cc", lambda c, e: 4 * np.tanh(c + e) + np.sin(2 * c)),
    "a curve of three": ("nonlinear", "cc", "ccc", lambda *given: 4 * np.tanh(sum(given))),
}
MARKS = {
    "directed": "->",
    "undirected": "--",
    "bidirected": "<->",
    "circle": "o-o",
    "partially_directed": "o->",
    "partially_undirected": "-o",
}
OURS = {
    "pc": {"PC": Settings(method="pc", jobs=1)},
    "fci": {
        "FCI": Settings(method="fci", hidden_causes=True, jobs=1),
        "RFCI": Settings(method="rfci", hidden_causes=True, jobs=1),
        "default": Settings(hidden_causes=True, jobs=1),
    },
}


def main(options):
    if "large" in options:
        print_table(["table", "PC s", "FCI s"], map(_alone, LARGE))
    elif "level" in options:
        sizes = 200, 1000, 10_000
        rows = ([name, own[0], *(_rejected(n, *own) for n in sizes)] for name, own in NULLS.items())
        print_table(["case", "test", *(f"{size:,} rows" for size in sizes)], rows)
    else:
        _race(options)


def _alone(case):
    row, (table, _) = [case], sample(case, 0, least_children=None)
    for settings in (OURS["pc"]["PC"], OURS["fci"]["FCI"]):
        row.append(timed(_ours(table, settings), repeats=1 if len(table) > 1e5 else 2)[1])
    return row


def _rejected(rows, test, pair, kinds, effect):
    """Kinds are `c` for a number, `g` for one with gaps, and `d` for three states."""
    generator, count = np.random.default_rng(0), 24

    def shown(values, kind):
        if kind == "d":
            return np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]))
        return np.where(generator.random(rows) < 0.1 * (kind == "g"), np.nan, values)

    causes = [shown(generator.normal(size=rows), kind.replace("g", "c")) for kind in kinds]
    columns = [effect(*causes) + generator.normal(size=rows) for _ in range(2 * count)]
    columns = [shown(own, pair[place // count]) for place, own in enumerate(columns)]
    columns += [
        own if kind == "d" else shown(own, kind) for own, kind in zip(causes, kinds, strict=True)
    ]
    table, given = (
        table_of(**{f"v{n}": own for n, own in enumerate(columns)}),
        range(2 * count, len(columns)),
    )
    questions = [(a, count + b, *given) for a in range(count) for b in range(a % 2, count, 2)]
    return float(np.mean(make_test(table, test).findings(np.array(questions)).log_p < np.log(0.01)))


def _race(options):
    cases = [option for option in options if ":" in option] or CASES
    samples = next((int(option[1:]) for option in options if option.startswith("x")), 5)
    least = 0 if "any" in options else 2
    for part in [option for option in options if option in OURS] or OURS:
        for case in ("asia:500", "gaussian-10:500"):  # imports and compilation are not timed
            _measured(part, case, 1, 0)
        names = ["andrey-core", *OURS[part]]
        header = ["table", *(f"{name} {what}" for name in names for what in ("wrong", "s"))]
        rows = print_table(
            header, ([case, *_measured(part, case, samples, least)] for case in cases)
        )
        for place, name in enumerate(OURS[part], start=1):
            errors = geometric_mean((row[2 * place + 1] + 1) / (row[1] + 1) for row in rows)
            speed = geometric_mean(row[2] / row[2 * place + 2] for row in rows)
            print(
                f"\n{name}: {errors:.2f}x the wrong edges (each plus 1) at {speed:.3g}x the speed"
            )


def sample(case, seed, *, least_children):
    """A table, and the class that a perfect learner would return for it."""
    name, rows = case.split(":")
    network = named(name, seed)
    dag, table = network.graph, network.sample(int(rows), seed=seed)
    hide = least_children is not None
    able = [node for node in dag.nodes if hide and len(dag.children(node)) >= least_children]
    count = min(round(len(dag.nodes) / 8), len(able))
    hidden = np.random.default_rng(seed).choice(able, count, replace=False).tolist()
    varying = [c.name for c in table.columns if c.name not in hidden and np.ptp(_cells(c))]
    return table.select(varying).sorted(), to_pag(dag, hidden) if hide else cpdag(dag)


def _measured(part, case, samples, least):
    results = []
    for seed in range(samples):
        table, truth = sample(case, seed, least_children=least if part == "fci" else None)
        learners = [_peer(part, table), *(_ours(table, own) for own in OURS[part].values())]
        timings = [timed(learner) for learner in learners]
        results.append([(wrong_edges(graph(), truth), seconds) for graph, seconds in timings])
    return np.mean(results, axis=0).ravel().tolist()


def _ours(table, settings):
    def learn():
        found = learn_table(table, settings)
        return lambda: found.graph

    return learn


def _peer(part, table):
    import andrey

    cells = np.column_stack([_cells(column) for column in table.columns])
    test = "gsq" if isinstance(table.columns[0], Categorical) else "fisherz"

    def learn():
        with warnings.catch_warnings(action="ignore"):
            found = getattr(andrey, part)(cells, indep_test=test, alpha=0.01)
        return lambda: _drawn(found.structure, table.names)

    return learn


def _drawn(structure, names):
    """The peer's edges in our spelling. They need not form a valid graph."""
    edges = [(names[a], MARKS[kind], names[b]) for a, b, kind in structure.oriented_edges()]
    return SimpleNamespace(edges=edges)


def _cells(column):
    return column.codes if isinstance(column, Categorical) else column.values
