"""The outcome lost at the recommended setting after 24 and 48 runs, on random processes.

Every method runs 8 settings a day. `quadratic` draws them from three levels and fits a quadratic by
ridge regression. `gaussian process` is Bayesian optimisation by expected improvement after one
random day, choosing each run after the last. docause also has the log and the sensors; it chooses
a whole day at once. `covered` is the share of its 95% intervals that hold the true value.

Options: seeds=4, first=0, factors=6.
"""

import warnings

import numpy as np
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import docause
from benchmarks.harness import print_table
from benchmarks.processes import Process

DAY = 8


def candidates(process, generator):
    return generator.uniform(-3.6, 3.6, (3000, len(process.factors))).clip(-3, 3)


def quadratic(process, runs, generator):
    levels = np.resize([-3.0, 0, 3], runs)
    settings = np.array([generator.permutation(levels) for _ in process.factors])
    days = np.split(settings, runs // DAY, axis=1)
    model = make_pipeline(PolynomialFeatures(2), RidgeCV(np.logspace(-1, 3, 9)))
    model.fit(settings.T, np.concatenate([process.day(own)["y"] for own in days]))
    tried = candidates(process, generator)
    return tried[model.predict(tried).argmax()]


def gaussian_process(process, runs, generator):
    settings = list(candidates(process, generator)[:DAY])
    outcomes = list(process.day(np.array(settings).T)["y"])
    kernel = ConstantKernel() * Matern([3.0] * len(settings[0]), (1, 30), nu=2.5) + WhiteKernel(0.1)
    while True:
        optimizer = None if len(settings) % DAY else "fmin_l_bfgs_b"
        model = GaussianProcessRegressor(kernel, normalize_y=True, optimizer=optimizer)
        with warnings.catch_warnings(action="ignore"):
            kernel = model.fit(settings, outcomes).kernel_
        tried = np.vstack([settings, candidates(process, generator)])
        means, spreads = model.predict(tried, return_std=True)
        if len(settings) == runs:
            return tried[means.argmax()]
        z = (means - means[: len(settings)].max()) / spreads
        settings.append(tried[(spreads * (z * norm.cdf(z) + norm.pdf(z))).argmax()])
        outcomes += list(process.day(settings[-1][:, None])["y"])


def compare(process, seed):
    """For 24 and 48 runs: each method's loss, and whether docause's interval holds."""
    best, rows, keywords = process.best(), process.log(), {"costs": process.costs, "jobs": 1}
    for runs in (24, 48):
        generator = np.random.default_rng(seed)
        settings = [method(process, runs, generator) for method in (quadratic, gaussian_process)]
        done = docause.run_campaign(
            rows,
            process,
            question=process.question,
            rows=DAY,
            most_experiments=runs // DAY,
            **keywords,
        )
        answer = docause.ask(done.found, process.question, costs=process.costs)
        settings.append([float(answer.rows[0].at[name]) for name in process.factors])
        means = process.mean(np.array(settings).T)
        yield [*(best - means), answer.interval[0] < means[-1] < answer.interval[1]]


def main(options):
    stated = {name: int(value) for name, value in (option.split("=") for option in options)}
    seeds = range(stated.get("first", 0), stated.get("first", 0) + stated.get("seeds", 4))
    results = [list(compare(Process(seed, stated.get("factors", 6)), seed)) for seed in seeds]
    means = np.mean(results, axis=0).tolist()
    header = ["runs", "quadratic", "gaussian process", "docause", "covered"]
    print_table(header, [(runs, *own) for runs, own in zip((24, 48), means, strict=True)])
