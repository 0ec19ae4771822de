"""Effects: the speed of identification and of estimation, coverage, and published figures.

Options pick one part: `speed`, `estimation [ROWS]`, `network`,
`coverage [REPEATS [ROWS [NAME]]]`, `published`, `adjusted [SET ...]`.
"""

import json
import random
import time
import tracemalloc
from functools import partial

import numpy as np

from benchmarks.harness import data_folder, print_table, timed
from benchmarks.jobs.inference import load_network
from benchmarks.systems import CONTRAST, SYSTEMS, confounded_by, table_of
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.identification.identify import is_identified
from docause.models.fitting.fitting import fit
from docause.tables.reading import read_table


def main(options):
    parts = {
        part.__name__: part for part in (speed, estimation, network, coverage, published, adjusted)
    }
    for name in options[:1] or parts:
        parts[name](*(int(one) if one.isdigit() else one for one in options[1:]))


def speed():
    """Both sides get a built graph. `is_identified` derives a formula; `answer` also simplifies
    it and writes it out. Both start from the query's text.

    Graphs have two arrows and 0.4 `<->` for each node, and the cause is an ancestor of the outcome.
    A hard query also has a hidden cause of the two, so that no adjustment set exists.
    """
    header = ["variables", "query", "identified", "verdicts differ", "antecedent ms"]
    header += ["is_identified ms", "ratio", "answer ms", "ratio"]
    cases = [(size, hard) for hard in (False, True) for size in (20, 50, 100, 200, 500)]
    print_table(header, (_race(*case) for case in cases))


def _race(size, hard, samples=30):
    import antecedent

    def theirs(graph, cause, outcome):
        try:
            query = antecedent.AverageEffect(cause, outcome)
            return bool(antecedent.identify(graph=graph, query=query, identifier="general.id"))
        except antecedent.errors.EffectNotIdentified:
            return False

    generator, results = random.Random(size), []
    for _ in range(samples):
        names = [f"V{node}" for node in range(size)]
        arrows, hidden = (_pairs(generator, names, share * size) for share in (2, 0.4))
        edges, outcome = [(a, "->", b) for a, b in arrows], generator.choice(arrows)[1]
        cause = generator.choice(Graph(edges).ancestors(outcome))
        hidden = sorted({*hidden, *[(cause, outcome)] * hard})
        graph = Graph(edges + [(a, "<->", b) for a, b in hidden], nodes=names)
        other = antecedent.Admg.from_edges(names, arrows, hidden)
        query = f"P({outcome} | do({cause}))"
        jobs = [
            (is_identified, graph, query),
            (answer, graph, query),
            (theirs, other, cause, outcome),
        ]
        (found, plain), (_, whole), (verdict, peer) = (timed(partial(*job), 5) for job in jobs)
        results.append((found, found != verdict, 1000 * plain, 1000 * whole, 1000 * peer))
    identified, differ, plain, whole, peer = np.mean(results, axis=0).tolist()
    kind, shares = "hard" if hard else "random", (f"{identified:.0%}", f"{differ:.0%}")
    return size, kind, *shares, peer, plain, peer / plain, whole, peer / whole


def _pairs(generator, names, count):
    pairs = set()
    while len(pairs) < count:
        pairs.add(tuple(sorted(generator.sample(range(len(names)), 2))))
    return [(names[a], names[b]) for a, b in sorted(pairs)]


def estimation(*sizes):
    """A contrast with its interval, adjusted for five confounders. The true one is 1, or 0.2.

    Memory is the peak of what Python and NumPy allocate, beyond the table.
    """
    header = ["confounders", "rows", "ms", "MB", "value", "half interval"]
    header += ["peer", "its ms", "its value", "its half interval", "ratio"]
    races = (race(size) for race in (_adjusting, _counting) for size in sizes or (2000, 200_000))
    print_table(header, (row for race in races for row in race))


def _adjusting(size):
    generator = np.random.default_rng(0)
    z = generator.standard_normal((5, size))
    x = z.sum(axis=0) / 3 + generator.logistic(size=size) > 0
    y = x + z.sum(axis=0) + generator.standard_normal(size)
    columns = {f"Z{i}": own for i, own in enumerate(z)} | {"X": x, "Y": y}
    peers = {"antecedent AIPW": _antecedent, "DoubleML, linear learners": _double_ml}
    return _estimated("continuous", columns, peers)


def _counting(size):
    generator = np.random.default_rng(0)
    z = generator.random((5, size)) < 0.5
    pull = (z.sum(axis=0) - 2.5) / 10
    x = generator.random(size) < 0.5 + pull
    y = generator.random(size) < 0.4 + 0.2 * x + pull
    columns = {f"Z{i}": own for i, own in enumerate(z)} | {"X": x, "Y": y}
    return _estimated("binary", columns, {"pyAgrum, 100 resamples": _pyagrum})


def _estimated(kind, columns, peers):
    graph = Graph.parse(confounded_by(5))
    ask = partial(answer, graph, CONTRAST, table=table_of(**columns))
    found, ours = timed(ask, 4)
    tracemalloc.start()
    ask()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    size, edges = len(columns["Y"]), [(a, b) for a, _, b in graph.edges]
    own = [kind, size, 1e3 * ours, peak, found.value, float(np.ptp(found.interval)) / 2]
    for name, prepare in peers.items():
        (value, error), theirs = timed(prepare(columns, edges), 3 if size < 10_000 else 1)
        yield [*own, name, 1e3 * theirs, float(value), 1.96 * float(error), theirs / ours]


def _antecedent(columns, edges):
    import antecedent

    data = {name: own.astype(float) for name, own in columns.items()}
    query = antecedent.AverageEffect("X", "Y")
    options = {"estimator": "aipw", "bootstrap": 0, "refute": "none", "threads": 1}

    def estimate():
        found = antecedent.analyze(data, query=query, graph=edges, **options).estimate
        return found.ate, found.se_analytic

    return estimate


def _double_ml(columns, _):
    import doubleml
    import pandas as pd
    from sklearn.linear_model import LinearRegression, LogisticRegression

    data = doubleml.DoubleMLData(pd.DataFrame(columns).astype(float), "Y", "X")

    def estimate():
        model = doubleml.DoubleMLIRM(data, LinearRegression(), LogisticRegression()).fit()
        return model.coef[0], model.se[0]

    return estimate


def _pyagrum(columns, edges):
    """It has no interval of its own. Resampling the distinct rows' weights is the quickest way."""
    import pandas as pd
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    frame = pd.DataFrame(columns).astype(int)
    model = pyagrum.fastBN(";".join(f"{a}->{b}" for a, b in edges))

    def contrast(learner, weights):
        for row, weight in enumerate(weights.tolist()):
            learner.setRecordWeight(row, weight)
        fitted = pyagrum.CausalModel(learner.learnParameters(model.dag()))
        effect = pyagrum.causalImpact(fitted, on="Y", doing="X")[1]
        return effect[{"Y": 1, "X": 1}] - effect[{"Y": 1, "X": 0}]

    def estimate():
        counts = frame.value_counts()
        learner = pyagrum.BNLearner(counts.index.to_frame(index=False), model)
        learner.useSmoothingPrior(1e-6)
        draws = np.random.default_rng(0).multinomial(len(frame), counts / len(frame), 100)
        return contrast(learner, counts), np.std([contrast(learner, draw) for draw in draws])

    return estimate


def network():
    """`ask` on the network with the most work, as published and as fitted to 5,000 of its rows."""
    exact = load_network("diabetes")
    models = {"published": exact, "fitted": fit(exact.graph, exact.sample(5000))}
    queries = ["P(bg_24=14mmol_l | do(ins_abs_3=50_0mU_kg_h))", "P(bg_24 | do(ins_abs_3))"]
    exact.marginal("bg_1")
    cases = [(name, query) for name in models for query in queries]
    runs = ((name, *timed(partial(answer, models[name], query))) for name, query in cases)
    print_table(["diabetes", "rows", "seconds"], ([name, len(a.rows), t] for name, a, t in runs))


def coverage(repeats=50, size=1000, part=""):
    """A new random model, or new noise, in every repeat, of the systems with `part` in the name."""
    chosen = {name: system for name, system in SYSTEMS.items() if part in name}
    rows = ([name, size, *_covered(*system, size, repeats)] for name, system in chosen.items())
    print_table(["system", "rows", "given a value", "its interval covers"], rows)


def _covered(graph, make, query, size, repeats):
    inside = []
    for seed in range(repeats):
        table, truth = make(size, np.random.default_rng(seed))
        if (found := answer(graph, query, table=table)).identified:
            inside.append(found.interval[0] <= truth <= found.interval[1])
    return f"{len(inside) / repeats:.0%}", f"{np.mean(inside):.1%}" if inside else ""


def adjusted(*names):
    """The average effect on tables with a known truth, beside DoubleML with LightGBM in 5 folds.

    Each side gets every covariate and one thread. Where docause gives no value, both errors are
    over the other tables. `ihdp-anew` draws 40 more of Hill's (2011) response surfaces B, since
    five tables' errors are mostly luck.
    """
    header = ["tables", "given a value", "error", "covering", "seconds"]
    header += ["DoubleML's error", "covering", "seconds", "ratio"]
    print_table(header, map(_adjusted, names or ("acic2016", "ihdp", "ihdp-anew")))


def _replications(name):
    import pandas as pd

    folder = data_folder() / "benchmarks" / name.removesuffix("-anew")
    covariates = pd.read_csv(folder / "covariates.csv.gz")
    for repeat, truth in json.loads((folder / "truth.json").read_text()).items():
        own = pd.read_csv(folder / f"{repeat}.csv.gz")
        if name == folder.name:
            yield covariates.assign(X=own.t, Y=own.y), truth["ate"]
    for generator in map(np.random.default_rng, range(40 * (name != folder.name))):
        inputs = (covariates - covariates.min() * (covariates.nunique() == 2)).to_numpy(float)
        slopes = generator.choice(np.arange(5) / 10, inputs.shape[1], p=[0.6, 0.1, 0.1, 0.1, 0.1])
        untreated = np.exp((inputs + 0.5) @ slopes)
        effects = inputs @ slopes - untreated
        effects += 4 - effects[own.t == 1].mean()
        outcome = untreated + own.t * effects + generator.standard_normal(len(own))
        yield covariates.assign(X=own.t, Y=outcome), effects.mean()


def _adjusted(name):
    results = []
    for frame, truth in _replications(name):
        graph = Graph([("X", "->", "Y"), *((z, "->", e) for z in frame.columns[:-2] for e in "XY")])
        sides = partial(answer, graph, CONTRAST, table=read_table(frame)), _boosted(frame)
        if not results:
            sides[0]()  # imports scikit-learn, as the peer has
        row = []
        for side in sides:
            start, found = time.process_time(), side()
            value, (low, high) = (
                found if isinstance(found, tuple) else (found.value, found.interval)
            )
            error = np.nan if value is None else abs(value - truth)
            row += [error, low <= truth <= high, time.process_time() - start]
        results.append(row)
    valued = np.array([row for row in results if not np.isnan(row[0])])
    means = valued.mean(axis=0).tolist()
    return name, f"{len(valued)} of {len(results)}", *means, means[5] / means[2]


def _boosted(frame):
    import doubleml
    import pandas as pd
    from lightgbm import LGBMClassifier, LGBMRegressor

    data = doubleml.DoubleMLData(pd.get_dummies(frame, drop_first=True).astype(float), "Y", "X")
    learners = [kind(n_jobs=1, verbose=-1) for kind in (LGBMRegressor, LGBMClassifier)]

    def estimate():
        np.random.seed(0)
        model = doubleml.DoubleMLIRM(data, *learners, n_folds=5).fit()
        return model.coef[0], tuple(model.confint().to_numpy()[0])

    return estimate


def published():
    stones = "size -> treatment -> success; size -> success"
    instrument, effect = "z -> x -> y; x <-> y", "E(y | do(x=1)) - E(y | do(x=0))"
    covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    survey = "; ".join(f"{name} -> treat -> re78; {name} -> re78" for name in covariates)
    earnings = "E(re78 | do(treat=1)) - E(re78 | do(treat=0))"
    cases = [
        ("kidney_stones", stones, "E(success | do(treatment=A))", "0.8325"),
        ("kidney_stones", stones, "E(success | do(treatment=B))", "0.7789"),
        ("lipid", instrument, effect, "0.3913 to 0.7792"),
        ("vitamin_a", instrument, effect, "-0.1946 to 0.0054"),
        ("lalonde_experiment", "treat -> re78", earnings, "1794"),
        ("lalonde_observational", survey, f"{earnings} among treat=1", "1794 in the trial"),
        ("lalonde_observational", survey, earnings, "none: overlap fails"),
    ]
    header = ["table", "query", "published", "docause", "95% interval", "seconds"]
    print_table(header, (_published(*case) for case in cases))


def _published(name, graph, query, figure):
    table = read_table(data_folder() / "tables" / f"{name}.csv")
    found, seconds = timed(partial(answer, Graph.parse(graph), query, table=table), 2)
    spans = (found.bounds or [found.value], found.interval)
    ours, interval = (" to ".join(f"{end:.5g}" for end in span) for span in spans)
    return name, query.replace("|", r"\|"), figure, ours, interval, seconds
