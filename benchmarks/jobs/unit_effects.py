"""Each unit's effect beside EconML's causal forest, and the coverage of it and of mediation.

Options pick one part: `pehe [SET [REPLICATION ...]]`, `surfaces [REPEATS]`,
`subgroups [REPEATS]`, `mediation [REPEATS [ROWS]]`. Seconds are processor seconds on one thread.
"""

import time
import warnings

import numpy as np

import docause
from benchmarks.harness import data_folder, print_table
from benchmarks.response_surfaces import SURFACES, simulated

EFFECT = "E(Y | do(X=1)) - E(Y | do(X=0))"


def main(options):
    parts = {part.__name__: part for part in (pehe, surfaces, subgroups, mediation)}
    for name in options[:1] or parts:
        parts[name](*(int(one) if one.isdigit() else one for one in options[1:]))


def _covariates(name):
    import pandas as pd

    return pd.read_csv(data_folder() / "benchmarks" / name / "covariates.csv.gz")


def _numbers(covariates):
    import pandas as pd

    return pd.get_dummies(covariates, drop_first=True).to_numpy(float)


def _ours(covariates, treatment, outcome, truth):
    """PEHE, the share of rows with a value, the share of intervals that cover, and seconds."""
    graph = docause.Graph([("X", "->", "Y"), *((z, "->", end) for z in covariates for end in "XY")])
    data, start = covariates.assign(X=treatment, Y=outcome), time.process_time()
    rows = docause.ask(graph, EFFECT, data=data, each=covariates).rows
    seconds = time.process_time() - start
    values = np.array([row.if_extrapolated if row.value is None else row.value for row in rows])
    low, high = np.transpose([row.interval for row in rows])
    valued = np.mean([row.value is not None for row in rows])
    return _error(values, truth), valued, np.mean((low <= truth) & (truth <= high)), seconds


def _forest(covariates, treatment, outcome, truth):
    """PEHE, coverage and seconds. LightGBM makes it faster than its default models do."""
    from econml.dml import CausalForestDML
    from lightgbm import LGBMClassifier, LGBMRegressor

    model_y, model_t = (kind(n_jobs=1, verbose=-1) for kind in (LGBMRegressor, LGBMClassifier))
    forest = CausalForestDML(
        model_y=model_y, model_t=model_t, discrete_treatment=True, n_jobs=1, random_state=0
    )
    numbers, start = _numbers(covariates), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        values = forest.fit(outcome, treatment, X=numbers).effect(numbers)
        seconds = time.process_time() - start
        low, high = forest.effect_interval(numbers)
    return _error(values, truth), np.mean((low <= truth) & (truth <= high)), seconds


def _error(values, truth):
    return float(np.sqrt(np.mean((values - truth) ** 2)))


def pehe(name=None, *replications):
    """A row without overlap counts with its `if_extrapolated`."""
    import pandas as pd

    def rows():
        for own in [name] if name else ["ihdp", "acic2016"]:
            covariates, results = _covariates(own), []
            for number in replications or range(1, 6):
                seen = pd.read_csv(data_folder() / "benchmarks" / own / f"rep_{number}.csv.gz")
                case = covariates, *seen[["t", "y", "ite"]].to_numpy().T
                if not results:  # both load their modules
                    _ours(*(one[:300] for one in case)), _forest(*(one[:300] for one in case))
                results.append([*_ours(*case), *_forest(*case)])
                yield own, number, *map(float, results[-1])
            yield own, "mean", *np.mean(results, axis=0).tolist()

    header = ["set", "replication", "PEHE", "rows with a value", "covered", "seconds"]
    print_table([*header, "the forest's PEHE", "covered", "seconds"], rows())


def surfaces(repeats=10, first=100):
    """Simulated outcomes on IHDP's covariates."""
    covariates = _covariates("ihdp")

    def means(surface):
        seeds = range(first, first + repeats)
        cases = [simulated(surface, _numbers(covariates), seed) for seed in seeds]
        ours = np.mean([_ours(covariates, *case) for case in cases], axis=0)
        theirs = np.mean([_forest(covariates, *case) for case in cases], axis=0)
        return surface, *ours[[0, 2]].tolist(), *theirs[:2].tolist()

    print_table(
        ["surface", "PEHE", "covered", "the forest's PEHE", "covered"], map(means, SURFACES)
    )


def subgroups(repeats=60):
    """How often the effect is said to differ, and how often subgroups' intervals cover."""
    import pandas as pd

    effects = {
        "the same for all": lambda a, b: 1 + 0 * b,
        "a step": lambda a, b: 1.0 + (b > 0.3),
        "a product": lambda a, b: 1 + b * (a > 0),
    }

    def shares(name):
        differs, covered = [], []
        for seed in range(repeats):
            generator = np.random.default_rng(seed)
            rows = pd.DataFrame(generator.normal(size=(1000, 5)), columns=list("ABCDE"))
            truth, treated = (
                effects[name](rows.A, rows.B),
                generator.logistic(size=1000) < rows.A / 2,
            )
            outcome = treated * truth + rows.A + np.sin(2 * rows.C) + generator.normal(size=1000)
            graph = "X -> Y; " + "; ".join(f"X <- {column} -> Y" for column in rows)
            data = rows.assign(X=treated * 1, Y=outcome)
            found = docause.ask(graph, EFFECT, data=data, each=rows[:1]).heterogeneity
            differs.append(found.differs)
            for one in found.subgroups:
                mean = truth[rows.eval(one.condition.replace(",", " and"))].mean()
                covered.append(one.interval[0] <= mean <= one.interval[1])
        return name, float(np.mean(differs)), len(covered), float(np.mean(covered or [np.nan]))

    print_table(["effect", "said to differ", "subgroups", "covered"], map(shares, effects))


_PLAIN = "C -> X -> M -> Y; C -> M; C -> Y; X -> Y"

_SYSTEMS = {  # the graph, the mediators, then M and Y from C, X, L and noise
    "linear": (_PLAIN, "M", lambda c, x, _, e: x + c + e, lambda c, x, _, m, e: x + m + c + e),
    "no mediation": (_PLAIN, "M", lambda c, x, _, e: c + e, lambda c, x, _, m, e: x + m + c + e),
    "interaction, curves": (
        _PLAIN,
        "M",
        lambda c, x, _, e: x * (1 + c / 2) + np.sin(2 * c) + e,
        lambda c, x, _, m, e: x * m + m**2 / 3 + np.abs(c) + e,
    ),
    "binary": (
        _PLAIN,
        "M",
        lambda c, x, _, e: 1 * (x + c / 2 + e > 0.5),
        lambda c, x, _, m, e: 1 * (x / 2 + m + c / 2 + e > 1),
    ),
    "a dose": (_PLAIN, "M", lambda c, x, _, e: x + c + e, lambda c, x, _, m, e: x * m / 2 + m + e),
    "two mediators": (
        f"{_PLAIN}; X -> L -> M; L -> Y",
        "L, M",
        lambda c, x, late, e: (x + late) / 2 + c + e,
        lambda c, x, late, m, e: x + m + late * m / 2 + c + e,
    ),
    "interventional": (
        f"{_PLAIN}; X -> L -> M; L -> Y",
        "M",
        lambda c, x, late, e: (x + late) / 2 + c + e,
        lambda c, x, late, m, e: x + m + late * m / 2 + c + e,
    ),
}


def mediation(repeats=200, size=1000):
    """The truth is the mean over two million units' potential outcomes."""
    header = ["system", "given a value", "direct: bias", "covered", "indirect: bias", "covered"]
    print_table(header, (_mediated(name, repeats, size) for name in _SYSTEMS))


def _mediated(name, repeats, size):
    graph, named, mediator, outcome = _SYSTEMS[name]
    c, u, v, w, other = np.random.default_rng(0).normal(size=(5, 2_000_000))

    def mean(x, followed):
        late = (followed if "L" in named else x) / 2 + u
        drawn = followed / 2 + (other if name == "interventional" else u)
        return outcome(c, x, late, mediator(c, followed, drawn, v), w).mean()

    truths, results = (mean(1, 0) - mean(0, 0), mean(1, 1) - mean(1, 0)), []
    for seed in range(1, repeats + 1):
        c, u, v, w, pull = np.random.default_rng(seed).normal(size=(5, size))
        x = c / 2 + pull if name == "a dose" else 1 * (c / 2 + pull > 0)
        m = mediator(c, x, late := x / 2 + u, v)
        data = {"C": c, "X": x, "L": late, "M": m, "Y": outcome(c, x, late, m, w)}
        answer = docause.ask(graph, f"{EFFECT} through {named}", data=data)
        if parts := answer.mediation or answer.interventional:
            results.append(
                [
                    (value - truth, low <= truth <= high)
                    for (value, (low, high)), truth in zip(
                        (parts.direct, parts.indirect), truths, strict=True
                    )
                ]
            )
    return name, len(results) / repeats, *np.mean(results, axis=0).ravel().tolist()
