"""Simulated rows as Parquet parts."""

import numpy as np
import polars as pl

import docause

EDGES = "A -> C; B -> C; C -> D; D -> E; E -> G; F -> G; A -> H; H -> I"


def rows(count, *, seed=0, numbers=False, do=None):
    """Rows of EDGES, in which F -> G is weak. `do` is set at random."""
    generator, graph, columns = np.random.default_rng(seed), docause.Graph.parse(EDGES), {}
    for name in graph.nodes:
        value = generator.normal(size=count)
        for cause, _, effect in graph.edges:
            if effect == name != do:
                value += (0.15 if cause == "F" else 0.9) * columns[cause]
        columns[name] = value if numbers else np.digitize(value, [-0.6, 0.6]) - 1
    return pl.DataFrame(columns)


def saved(folder, *frames):
    """A folder with one part for each frame."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        frame.write_parquet(folder / f"part-{number}.parquet", row_group_size=1000)
    return folder


def mixed(count, seed=0):
    """A -> C <- B, C -> D -> E, and the faint F -> E. B, D and F are categories."""
    generator = np.random.default_rng(seed)
    a, to_c, to_e = generator.normal(size=(3, count))
    b, f = generator.integers(3, size=count), generator.integers(2, size=count)
    d = (c := a + (b == 1) + to_c) + generator.logistic(size=count) > 0
    return pl.DataFrame({"A": a, "B": b, "C": c, "D": d, "E": d + 0.13 * f + to_e, "F": f})


def with_gaps(frame):
    """Whether a cell is missing depends on A, which never is."""
    chance, odds = np.random.default_rng(1), np.where(frame["A"] > 0, 0.2, 0.02)
    kept = {name: pl.Series(chance.random(len(frame)) > odds) for name in frame.columns[1:]}
    return frame.with_columns(pl.when(own).then(name) for name, own in kept.items())
