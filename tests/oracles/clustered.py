"""Systems of about 15 clusters. Each gives an answer from new rows, and the true value."""

from dataclasses import replace

import numpy as np

from docause import Graph, read_table
from docause.estimation.answering import answer
from docause.estimation.randomised import randomised_answer
from docause.estimation.settings import AskSettings

EFFECT = "E(y | do(x=1)) - E(y | do(x=0))"
ONE_WAY = "unit -> x -> y; unit -> y"
TWO_WAY = ONE_WAY + "; year -> x; year -> y"


def table(units, times=None, do=None, **columns):
    """The unit is no column, as when it has very many levels."""
    columns |= {} if times is None else {"year": times}
    rows = read_table(columns, **({"do": do} if do else {}), independent_rows=True)
    rows = rows if times is None else replace(rows, time="year", times=times)
    return rows if units is None else replace(rows, unit="unit", units=units.astype(np.int32))


def ask(graph, rows, query=EFFECT, **keywords):
    return answer(Graph.parse(graph), query, table=rows, **keywords)


def trial(random):
    units = np.repeat(np.arange(15), random.integers(5, 40, 15))
    x = random.permutation(np.arange(15) % 3 == 0)[units] * 1
    y = x + random.normal(size=15)[units] + random.normal(size=len(x))
    return randomised_answer(table(units, x=x, y=y, do="x"), EFFECT), 1


def cluster_covariate(random):
    units, z = np.repeat(np.arange(15), 30), random.normal(size=15)
    x = (np.argsort(np.argsort(z / 2 + random.logistic(size=15))) > 7)[units] * 1
    y = x + (z + random.normal(size=15))[units] + random.normal(size=len(x))
    return ask("z -> x -> y; z -> y", table(units, x=x, y=y, z=z[units])), 1


def binary_outcome(random):
    units = np.repeat(np.arange(15), 30)
    x = units % 2
    y = random.random(len(x)) < random.uniform(0.1, 0.6, 15)[units] + 0.2 * x
    return ask("x -> y", table(units, x=x, y=y * 1)), 0.2


def counted_front_door(random):
    units = np.repeat(np.arange(15), 100)
    hidden = random.random(len(units)) < 0.5
    x = random.random(len(units)) < 0.3 + 0.4 * hidden
    m = random.random(len(units)) < 0.2 + 0.6 * x
    y = random.random(len(units)) < 0.1 + 0.2 * hidden + random.uniform(0, 0.6, 15)[units] * m
    rows, settings = table(units, x=x * 1, m=m * 1, y=y * 1), AskSettings(estimator="plug-in")
    return ask("x -> m -> y; x <-> y", rows, settings=settings), 0.18


def instrument(random):
    units = np.repeat(np.arange(15), 30)
    z, hidden = random.normal(size=15)[units], random.normal(size=15)[units]
    x = 3 * z + hidden / 2 + random.normal(size=len(z))
    y = x + hidden + random.normal(size=len(z))
    return ask("z -> x -> y; x <-> y", table(units, x=x, y=y, z=z)), 1


def drifting_panel(random):
    units, times = np.divmod(np.arange(180), 12)
    x, noise = random.normal(size=(2, 15, 12)).cumsum(axis=2).reshape(2, -1) / 2
    level = random.normal(size=15)[units] + random.normal(size=12)[times]
    rows = table(units, times, x=x + level, y=x + 3 * level + noise)
    return ask(TWO_WAY, rows), 1


def one_series(random):
    x, noise = (np.convolve(own, np.ones(10), "valid") for own in random.normal(size=(2, 609)))
    return ask("x -> y", table(None, np.arange(600), x=x / 3, y=x / 3 + noise)), 1


def roll_out(random, count=15, drift=0.0, noise=1.0):
    """Early adopters gain most, and gains grow, which misleads two-way fixed effects."""
    units, times = np.divmod(np.arange(count * 12), 12)
    starts = np.array([3, 6, 9, 99])[units % 4]
    x = times >= starts
    effects = x * (times - starts + 1) * 3 / starts
    errors = random.normal(size=(count, 12)).cumsum(axis=1).ravel() * noise / 2
    y = random.normal(size=count)[units] - starts / 9 + np.sin(times) + effects + errors
    return table(units, times, x=x * 1, y=y + drift * times * (starts < 99)), effects[x].mean()


def staggered(random):
    rows, truth = roll_out(random)
    return ask(TWO_WAY, rows), truth


def stepped_wedge(random):
    units, times = np.divmod(np.arange(90), 6)
    x = times >= random.permutation(np.arange(15) % 5 + 1)[units]
    y = x + times + random.normal(size=15)[units] + random.normal(size=90)
    return randomised_answer(table(units, times, x=x * 1, y=y, do="x"), EFFECT), 1


def factorial(random):
    units = np.repeat(np.arange(16), 20)
    x, w = units % 2, units // 2 % 2
    y = x + w + random.normal(size=16)[units] + random.normal(size=len(x))
    return randomised_answer(table(units, x=x, w=w, y=y, do=["x", "w"]), EFFECT), 1


def in_turn(random):
    units = np.repeat(np.arange(16), 30)
    x = units % 2
    z = x + random.normal(size=len(x))
    w = z + 2 * random.logistic(size=len(x)) > 0.5
    y = x + z + w + random.normal(size=16)[units] + random.normal(size=len(x))
    graph, query = "x -> z -> w -> y; x -> y; z -> y", "E(y | do(x=1, w=1)) - E(y | do(x=0, w=0))"
    return ask(graph, table(units, x=x, z=z, w=w * 1, y=y), query), 3


SYSTEMS = [
    *(stepped_wedge, factorial, in_turn),
    *(trial, cluster_covariate, binary_outcome, counted_front_door),
    *(instrument, drifting_panel, one_series, staggered),
]
