"""Panels: coverage with 15 clusters, and absorbed units against pyfixest.

Options pick one part: `coverage [REPEATS]`, `absorbing [ROWS]`.
"""

from functools import partial

import numpy as np

import docause
from benchmarks.harness import print_table, timed
from tests.oracles.clustered import EFFECT, ONE_WAY, SYSTEMS, TWO_WAY


def main(options):
    parts = {part.__name__: part for part in (coverage, absorbing)}
    for name in options[:1] or parts:
        parts[name](*map(int, options[1:]))


def coverage(repeats=200):
    rows = ([system.__name__, *_covered(system, repeats)] for system in SYSTEMS)
    print_table(["system", "given a value", "its interval covers"], rows)


def _covered(system, repeats):
    runs = (system(np.random.default_rng(seed)) for seed in range(100, 100 + repeats))
    held = [one.interval[0] <= truth <= one.interval[1] for one, truth in runs if one.identified]
    return f"{len(held) / repeats:.0%}", f"{np.mean(held):.0%}"


def absorbing(size=1_000_000):
    """Ten rows for each unit, from a frame to an interval. The true effect is -1.5."""
    import pandas as pd
    import pyfixest

    random, (unit, year) = np.random.default_rng(0), np.divmod(np.arange(size), 10)
    level = random.normal(size=unit.max() + 1)[unit]
    x = level + random.normal(size=size)
    y = -1.5 * x + 2 * level + random.normal(size=size)
    frame, rows = pd.DataFrame({"unit": unit, "year": year, "x": x, "y": y}), []
    for graph, absorbed in ((ONE_WAY, "unit"), (TWO_WAY, "unit + year")):
        found, ours = timed(partial(docause.ask, graph, EFFECT, data=frame, unit="unit"), 2)
        fit, theirs = timed(
            partial(pyfixest.feols, f"y ~ x | {absorbed}", frame, {"CRV1": "unit"}), 2
        )
        numbers = (found.value, *found.interval), (*fit.coef(), *fit.confint().iloc[0])
        texts = ["{:.5f} ({:.5f} to {:.5f})".format(*own) for own in numbers]
        rows.append([absorbed, texts[0], ours, texts[1], theirs, theirs / ours])
    print_table(["absorbed", "docause", "seconds", "pyfixest", "its seconds", "ratio"], rows)
