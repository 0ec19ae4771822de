"""Sampling 100,000 rows against bnlearn-port, fitting against pybnesian, and EM against pyAgrum.

Options: `sample`, `fit` or `em`, and the names of networks. Each side starts from its own kind of
table in memory.
"""

import gzip
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import data_folder, print_table, timed
from benchmarks.jobs.inference import difference, load_network, summarise, to_pyagrum
from docause.formats.objects import as_model
from docause.models.fitting.fitting import fit

NETWORKS = ["asia", "alarm", "insurance", "hepar2", "andes"]
ROWS = 100_000


def main(options):
    kinds = {
        "sample": (
            sampling,
            ["sampling", "ms", "bnlearn-port ms", "worst share's error", "theirs"],
        ),
        "fit": (fitting, ["fitting", "ms", "pybnesian ms", "difference"]),
        "em": (filling, ["EM", "ms", "pyAgrum ms", "log-likelihood of a row", "theirs"]),
    }
    for kind in [option for option in options if option in kinds] or kinds:
        work, header = kinds[kind]
        usual = ["asia", "sachs", "alarm"] if kind == "em" else NETWORKS
        names = [option for option in options if option not in kinds] or usual
        summarise(print_table([*header, "ratio"], map(work, names)))


def sampling(name):
    import pybnlearn

    network = load_network(name)
    with tempfile.TemporaryDirectory() as folder:
        packed, path = data_folder() / "networks" / f"{name}.bif.gz", Path(folder, "network.bif")
        path.write_bytes(gzip.decompress(packed.read_bytes()))
        model = pybnlearn.read_bif(str(path))
    table, ours = timed(lambda: network.sample(ROWS), 5)
    frame, theirs = timed(lambda: pybnlearn.rbn(model, ROWS), 3)
    errors = [worst_error(network, rows) for rows in (table.to_pandas(), frame)]
    return [name, 1e3 * ours, 1e3 * theirs, *errors, theirs / ours]


def worst_error(network, frame):
    shares = {name: frame[name].value_counts(normalize=True) for name in network.variables}
    return max(
        abs(float(shares[name].get(state, 0)) - probability)
        for name, marginal in network.marginals().items()
        for state, probability in marginal.items()
    )


def fitting(name):
    import pandas as pd
    import pybnesian

    truth = load_network(name)
    table, arcs = truth.sample(ROWS), [(a, b) for a, _, b in truth.graph.edges]
    frame = pd.DataFrame(
        {
            column.name: pd.Categorical.from_codes(column.codes, pd.Index(column.states, object))
            for column in table.columns
        }
    )

    def fit_theirs():
        model = pybnesian.DiscreteBN(list(truth.variables), arcs)
        model.fit(frame)
        return model

    network, ours = timed(lambda: fit(truth.graph, table), 5)
    model, theirs = timed(fit_theirs, 5)
    found = network.filled().log_probability_by_row(table.take(slice(500)))
    worst = difference([np.exp(found - model.logl(frame[:500]))], [1])
    return [name, 1e3 * ours, 1e3 * theirs, worst, theirs / ours]


def filling(name, rows=1000):
    """A tenth of the cells are blank. pyAgrum stops at a gain of 1e-4, earlier than we do."""
    import pyagrum

    truth, generator = load_network(name), np.random.default_rng(0)
    table, model = truth.sample(rows), to_pyagrum(truth)
    blanked = (np.where(generator.random(rows) < 0.1, -1, c.codes) for c in table.columns)
    columns = (
        replace(c, codes=b.astype(np.int16)) for c, b in zip(table.columns, blanked, strict=True)
    )
    table = replace(table, columns=tuple(columns))
    learner = pyagrum.BNLearner(table.to_pandas().astype(object).fillna("?"), model, ["?"])
    learner.setNumberOfThreads(1)
    learner.useSmoothingPrior(1e-6)
    learner.useEM(1e-4)
    network, ours = timed(lambda: fit(truth.graph, table), 3)
    other, theirs = timed(lambda: learner.learnParameters(model.dag()))
    fits = [one.log_probability_by_row(table).mean() for one in (network.filled(), as_model(other))]
    return [name, 1e3 * ours, 1e3 * theirs, *(f"{one:.4f}" for one in fits), theirs / ours]
