"""Real measurements' troubles: knock-down screens, and tables with hidden factors behind them.

Parts: `screens`, `factors`. Times are processor seconds on one thread, once all is compiled.
"""

import time

import numpy as np

import docause
from tests.oracles.measurements import SHAPES, factor_table, graded, screen


def main(options: list[str]) -> None:
    """Run the parts named, or both."""
    parts = {"screens": _screens, "factors": _factors}
    for name in options or parts:
        parts[name]()


def _timed(rows: dict, **options: object) -> tuple[docause.Discovery, float]:
    start = time.process_time()
    found = docause.learn(rows, jobs=1, **options)
    return found, time.process_time() - start


def _screens() -> None:
    print("ten knock-downs of 60 cells and 1,000 controls: means over the seeds")
    print("genes  columns  score     true  right  reversed   open  false  seconds")
    _timed(screen(20, 0)[0])
    for genes, raw, seeds in ((60, False, 5), (60, True, 5), (200, False, 1)):
        screens = [screen(genes, seed, raw=raw) for seed in range(seeds)]
        for score in (None,) if raw or genes > 100 else (None, "gaussian"):
            runs = [(*_timed(rows, score=score), true) for rows, true in screens]
            means = np.mean([(len(true), *graded(f, true), took) for f, took, true in runs], axis=0)
            print(
                f"{genes:5}  {'counts' if raw else 'logs':7}  {score or 'default':8}"
                "{:6.0f}{:7.1f}{:10.1f}{:7.1f}{:7.1f}{:9.1f}".format(*means)
            )


def _factors() -> None:
    print("three factors behind a sparse DAG, 1,000 rows; `plain` is the same DAG without them")
    print("shape     columns  found  wrong edges  with factors=0  seconds  plain  hidden causes")
    for shape in SHAPES:
        _timed(factor_table(20, shape, 1, 0)[0])
    for shape, size in [*((own, 50) for own in SHAPES), ("gaussian", 200), ("counts", 200)]:
        rows, true = factor_table(size, shape, 3, 0)
        found, took = _timed(rows)
        without = _wrong(_timed(rows, factors=0, effort=0)[0], true) if size < 100 else "-"
        plain = _timed(factor_table(size, shape, 0, 0)[0])[1]
        hidden = _timed(rows, hidden_causes=True)[1]
        print(
            f"{shape:8}{size:9}{len(found.factors):7}{_wrong(found, true):13}{without:>16}"
            f"{took:9.1f}{plain:7.1f}{hidden:15.1f}"
        )


def _wrong(found: docause.Discovery, true: set[tuple[str, str]]) -> int:
    """The false edges and the missing ones."""
    grade = graded(found, true)
    return grade.false + len(true) - grade.right - grade.turned - grade.open
