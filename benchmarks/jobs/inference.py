"""Exact inference under changing evidence, against pyAgrum and pgmpy.

Options: the kinds of question (`all`, `one`, `cold`, `mpe`, `rows`) and the names of networks. Each
question has five observed variables, taken from a sampled row. Except under `cold`, trees are built
before the clock starts, on both sides. pyAgrum's tree for link has two billion cells, and that for
munin1 180 million, so there it answers one variable at a time, which is far quicker.
`dense-SEED` and `banded-SEED` are generated networks of 48 variables with up to 67 states.
"""

import logging
import warnings
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.harness import data_folder, geometric_mean, print_table, timed
from benchmarks.networks import many_states
from docause.formats import objects
from docause.formats.files import load
from docause.models.network import Network

SLOW_FOR_PYAGRUM = {"link", "munin1"}
SOME = ["asia", "alarm", "insurance", "hepar2", "andes", "pigs"]
GENERATED = ["dense-0", "banded-0"]
ROWS = 200
TOLERANCE = 1e-6


def main(options):
    both = ["Shafer-Shenoy ms", "lazy ms"]
    kinds = {
        "all": (all_marginals, "all marginals", both, None),
        "one": (one_marginal, "one marginal", ["pyAgrum ms", "pgmpy ms"], None),
        "cold": (first_question, "tree and first question", both, SOME),
        "mpe": (most_probable, "most probable explanation", ["lazy ms"], SOME),
        "rows": (by_row, f"each of {ROWS} rows", ["lazy ms"], SOME),
    }
    for kind in [option for option in options if option in kinds] or kinds:
        work, title, peers, usual = kinds[kind]
        names = [option for option in options if option not in kinds] or usual or network_names()
        summarise(print_table([title, "ms", *peers, "difference", "ratio"], map(work, names)))


def network_names():
    paths = sorted((data_folder() / "networks").glob("*.bif.gz"), key=lambda p: p.stat().st_size)
    return [*(path.name.split(".")[0] for path in paths), *GENERATED]


def load_network(name):
    """One that the data folder lacks, such as barley, comes from pgmpy's examples."""
    if (kind := name.partition("-")[0]) in ("dense", "banded"):
        return many_states(banded=kind == "banded", seed=int(name.partition("-")[2] or 0))
    if not (path := data_folder() / "networks" / f"{name}.bif.gz").exists():
        path = Path(find_spec("pgmpy").origin).parent / "utils" / "example_models" / path.name
    return load(path)


def summarise(rows):
    ratios = [row[-1] for row in rows if row[-1]]
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x.")


def questions(network, count):
    rows, generator = network.sample(count, seed=1), np.random.default_rng(1)
    for row in range(count):
        target, *seen = generator.permutation(network.variables)[:6].tolist()
        yield target, {name: network.states[name][rows[name].codes[row]] for name in seen}


def all_marginals(name):
    import pyagrum

    network, large = load_network(name), name in SLOW_FOR_PYAGRUM
    count = 1 if large else 3 if network.inference_plan().work > 1e7 else 10
    asked, model = [seen for _, seen in questions(network, count)], to_pyagrum(network)
    shenoy, lazy = pyagrum.ShaferShenoyInference(model), pyagrum.LazyPropagation(model)

    def together(engine):
        for seen in asked:
            engine.setEvidence(seen)
            engine.makeInference()
            yield from (engine.posterior(variable).tolist() for variable in network.variables)

    def apart():
        return (ask_for_one(lazy, name, seen) for seen in asked for name in network.variables)

    def ours():
        return [list(one.values()) for seen in asked for one in network.marginals(seen).values()]

    if large:
        peers = [None, apart]
    else:
        peers = [partial(together, engine) for engine in (shenoy, lazy) if engine.junctionTree()]
    return [name, *race(ours, peers, count)]


def one_marginal(name):
    import pyagrum

    network = load_network(name)
    asked, model = list(questions(network, 10)), to_pyagrum(network)
    lazy, eliminator = pyagrum.LazyPropagation(model), to_pgmpy(network)
    peers = [
        lambda: [ask_for_one(lazy, *question) for question in asked],
        lambda: [eliminator.query([v], seen, show_progress=False).values for v, seen in asked],
    ]
    return [name, *race(lambda: [[*network.marginal(*q).values()] for q in asked], peers, 10)]


def first_question(name):
    """All marginals from a network that has not been asked before."""
    import pyagrum

    network = load_network(name)
    ((_, seen),), model = questions(network, 1), to_pyagrum(network)
    fresh = [Network(network.mechanisms.values()) for _ in range(4)]

    def theirs(kind):
        engine = kind(model)
        engine.setEvidence(seen)
        engine.makeInference()
        return [engine.posterior(variable).tolist() for variable in network.variables]

    def ours():
        return [list(one.values()) for one in fresh.pop().marginals(seen).values()]

    kinds = (pyagrum.ShaferShenoyInference, pyagrum.LazyPropagation)
    return [name, *race(ours, [partial(theirs, kind) for kind in kinds], 1)]


def most_probable(name):
    """Explanations may tie, so their log-probabilities are compared.

    pyAgrum fails on some evidence, which is left out.
    """
    import pyagrum

    network = load_network(name)
    model, asked = to_pyagrum(network), []

    def explained(seen):
        engine = pyagrum.LazyPropagation(model)
        engine.setEvidence(seen)
        return engine.mpeLog2Posterior()[1] * np.log(2)

    for _, seen in questions(network, 4):
        with suppress(pyagrum.FatalError):
            asked += [seen] * bool(explained(seen) <= 0)
    if not asked:
        return [name, "", "fails", "", ""]

    def ours():
        return [network.most_probable(seen).log_probability for seen in asked]

    return [name, *race(ours, [lambda: map(explained, asked)], len(asked))]


def by_row(name):
    """One variable given the same five columns, as in prediction."""
    import pyagrum

    network = load_network(name)
    ((target, seen),) = questions(network, 1)
    table = network.sample(ROWS, seed=2).select(seen)
    rows = [dict(zip(table.names, row, strict=True)) for row in zip(*table.columns, strict=True)]
    engine = pyagrum.LazyPropagation(to_pyagrum(network))
    engine.addTarget(target)

    def theirs():
        for row in rows:
            engine.updateEvidence(row)
            engine.makeInference()
            yield engine.posterior(target).tolist()

    return [name, *race(lambda: network.marginals_by_row(table, [target])[target], [theirs], ROWS)]


def ask_for_one(engine, target, seen):
    engine.eraseAllTargets()
    engine.addTarget(target)
    engine.setEvidence(seen)
    engine.makeInference()
    return engine.posterior(target).tolist()


def race(ours, peers, count):
    """Each side's milliseconds for a question, the largest difference, and the least ratio."""
    found, seconds = timed(ours, 4)
    repeats = 3 if seconds < 0.005 else 1
    runs = {peer: timed(lambda p=peer: list(p()), repeats) for peer in peers if peer}
    times = [1e3 * runs[peer][1] / count if peer else "not run" for peer in peers]
    worst = max(difference(found, theirs) for theirs, _ in runs.values())
    return [1e3 * seconds / count, *times, worst, min(t for _, t in runs.values()) / seconds]


def difference(ours, theirs):
    worst = max(np.abs(np.subtract(a, b)).max() for a, b in zip(ours, theirs, strict=True))
    if not worst <= TOLERANCE:
        raise SystemExit(f"The answers differ by {worst:.2g}.")
    return float(worst)


def to_pyagrum(network):
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    return objects.to_pyagrum(network)


def to_pgmpy(network):
    warnings.simplefilter("ignore")
    from pgmpy.inference import VariableElimination

    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    return VariableElimination(objects.to_pgmpy(network))
