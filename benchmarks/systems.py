"""Simulated systems whose effects are known, for the coverage of intervals.

Each takes a number of rows and a generator, and returns a table and the true contrast.
"""

import numpy as np

from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from docause.tables.table import Categorical, Continuous, Table

CONTRAST = "E(Y | do(X=1)) - E(Y | do(X=0))"
BACK_DOOR, FRONT_DOOR = "Z -> X -> Y; Z -> Y", "X -> M -> Y; X <-> Y"
INSTRUMENT, NAPKIN = "Z -> X -> Y; X <-> Y", "W -> Z -> X -> Y; W <-> X; W <-> Y"
SYSTEMS = {}
"""By name: the graph, the function and the query."""


def system(name, graph, query=CONTRAST):
    def register(make):
        SYSTEMS[name] = Graph.parse(graph), make, query
        return make

    return register


def table_of(missing=None, **columns):
    """Truth values make a categorical column. `missing` marks the missing cells of some."""
    missing = dict.fromkeys(columns, False) | (missing or {})
    return Table.of(
        [
            Categorical(name, ("0", "1"), np.where(missing[name], -1, values).astype(np.int16))
            if values.dtype == bool
            else Continuous(name, np.where(missing[name], np.nan, values))
            for name, values in columns.items()
        ]
    )


def confounded_by(count):
    return "X -> Y; " + "; ".join(f"Z{i} -> X; Z{i} -> Y" for i in range(count))


def _normal_share(number):
    from scipy.special import ndtr

    return ndtr(number)


def _random_network(name, text, concentration=1):
    graph = Graph.parse(text)
    parents = {name: graph.parents(name) for name in graph.nodes}
    for a, mark, b in graph.edges:
        if mark == "<->":
            parents |= {a + b: [], a: [*parents[a], a + b], b: [*parents[b], a + b]}

    @system(name, text)
    def make(size, generator):
        shape = {v: [concentration if v in "XY" else 1, 1] for v in parents}
        network = Network(
            ConditionalTable(
                v, ("0", "1"), own, generator.dirichlet(shape[v][::-1], [2] * len(own))
            )
            for v, own in parents.items()
        )
        rows = network.sample(size, seed=int(generator.integers(2**31))).select(graph.nodes)
        return rows, answer(network, CONTRAST).value


_random_network("back door", BACK_DOOR)
_random_network("back door, 3 covariates", confounded_by(3))
_random_network("front door", FRONT_DOOR)
_random_network("napkin", NAPKIN)


@system("rare treatment and outcome", BACK_DOOR)
def _rare(size, generator):
    z, a, b = generator.random((3, size))
    x = a < 0.02 + 0.06 * (z > 0.8)
    return table_of(Z=z > 0.8, X=x, Y=b < 0.01 + 0.03 * x + 0.05 * (z > 0.8)), 0.03


@system("the same, continuous confounder", BACK_DOOR)
def _rare_and_continuous(size, generator):
    z, a, b = generator.random((3, size))
    x = a < 0.01 + 0.06 * z
    return table_of(Z=z, X=x, Y=b < 0.03 * x + 0.04 * z), 0.03


@system("12 binary confounders", confounded_by(12))
def _many_states(size, generator):
    z = generator.random((12, size)) < 0.5
    pull = (z.sum(axis=0) - 6) / 20
    x = generator.random(size) < 0.5 + pull
    y = generator.random(size) < 0.4 + 0.2 * x + pull
    return table_of(X=x, Y=y, **{f"Z{i}": own for i, own in enumerate(z)}), 0.2


@system("6 binary confounders", confounded_by(6))
def _some_states(size, generator):
    z = generator.random((6, size)) < 0.4
    pull = (z.sum(axis=0) - 3) / 9
    x = generator.random(size) < 0.5 + pull
    y = generator.random(size) < 0.4 + 0.2 * x + pull
    return table_of(X=x, Y=y, **{f"Z{i}": own for i, own in enumerate(z)}), 0.2


@system("30 confounders, two in a product", confounded_by(30))
def _many_numbers(size, generator):
    z, (a, b) = generator.standard_normal((30, size)), generator.standard_normal((2, size))
    pull = z.sum(axis=0) / 8 + z[8] * z[9] / 2
    x = pull + 2 * a > 0
    return table_of(X=x, Y=x + 2 * pull + b, **{f"Z{i}": own for i, own in enumerate(z)}), 1


@system("curved confounder", BACK_DOOR)
def _treatment(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = z + 1.5 * a > 0
    return table_of(Z=z, X=x, Y=x * (1 + z) + np.sin(2 * z) + z + b), 1


@system("skewed confounder", BACK_DOOR)
def _skewed(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = z + 2 * a > 0
    return table_of(Z=np.exp(1.5 * z), X=x, Y=x + 2 * np.tanh(z) + b), 1


@system("dose", BACK_DOOR)
def _dose(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = np.tanh(z) + a
    return table_of(Z=z, X=x, Y=x + x**2 / 2 + z**2 + z + b), 1.5


@system("dose, slight wave", BACK_DOOR)
def _wave(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = z / 2 + a
    return table_of(Z=z, X=x, Y=np.tanh(2 * x) / 2 + z + b), np.tanh(2) / 2


@system("dose, binary outcome", BACK_DOOR)
def _dose_on_chance(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = z / 2 + a
    return table_of(Z=z, X=x, Y=x + z + b > 0), _normal_share(0.5**0.5) - 0.5


@system("dose, skewed", BACK_DOOR)
def _skewed_dose(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = np.exp(z / 2 + 0.8 * a) - 0.5
    return table_of(Z=z, X=x, Y=2 * (x + 0.5) / (x + 1.5) + z + b), 1.2 - 2 / 3


@system("outcome mostly zero", BACK_DOOR)
def _mostly_zero(size, generator):
    z, a, b, c = generator.standard_normal((4, size))
    x = z + 2 * a > 2
    truth = _normal_share(-1.6) * (np.e - 1) * np.exp(0.25)
    return table_of(Z=z, X=x, Y=(b > 1.6) * np.exp(x + z / 2 + c / 2)), truth


@system("confounder missing by outcome, which is missing too", BACK_DOOR)
def _two_blanks(size, generator):
    z, a, b, c, d = generator.standard_normal((5, size))
    x = z + 2 * a > 0
    y = x + z + b
    return table_of({"Z": y + 2 * c > 1.5, "Y": d > 2}, Z=z, X=x, Y=y), 1


@system("instrument, weak", INSTRUMENT)
def _weak_instrument(size, generator):
    z, u, a, b = generator.standard_normal((4, size))
    x = 3.5 * z / size**0.5 + u + 0.4 * a
    return table_of(Z=z, X=x, Y=x + u + 0.4 * b), 1


@system("treatment missing by outcome", BACK_DOOR)
def _blank_treatment(size, generator):
    z, a, b, c = generator.standard_normal((4, size))
    x = z + 2 * a > 0
    y = 2 * x + z + b
    return table_of({"X": y - 1 + 3 * c > 1}, Z=z, X=x, Y=y), 2


@system("outcome missing by mediator", f"{BACK_DOOR}; X -> M -> Y")
def _blank_outcome(size, generator):
    z, a, b, c, d = generator.standard_normal((5, size))
    x = z + 2 * a > 0
    m = x + d
    return table_of({"Y": m * x + 1.5 * c > 1}, Z=z, X=x, M=m, Y=m + z + b / 2), 1


@system("categorical, confounder missing by outcome", BACK_DOOR)
def _blank_state(size, generator):
    z, a, b, c = generator.random((4, size))
    x = a < 0.3 + 0.4 * (z > 0.5)
    y = b < 0.2 + 0.2 * x + 0.4 * (z > 0.5)
    return table_of({"Z": c < 0.1 + 0.6 * y}, Z=z > 0.5, X=x, Y=y), 0.2


@system("categorical, outcome missing by a number", "X -> Y -> W")
def _blank_by_number(size, generator):
    a, b, c, d = generator.standard_normal((4, size))
    y = b < 1.0 * (a > 0)
    w = 2 * y + c
    return table_of({"Y": w + 2 * d > 1.5}, X=a > 0, Y=y, W=w), _normal_share(1) - 0.5


def _mediated(name, outcome, truth, *, dose=False):
    @system(f"front door, {name}", FRONT_DOOR)
    def make(size, generator):
        u, a, b, c = generator.standard_normal((4, size))
        x = (u + a) / 1.5 if dose else u + a > 0
        return table_of(X=x, M=x + b, Y=outcome(x + b, u, c)), truth


_mediated("additive", lambda m, u, c: 2 * m + 2 * u + c, 2)
_mediated("units differ", lambda m, u, c: m * (1 + 2 * u) + m * m * u + c, 1)
_mediated("binary outcome", lambda m, u, c: m + u + c > 0, 0.21815)
_mediated("wave", lambda m, u, c: np.sin(2 * m) * (2 + u) + c, 2 * np.sin(2) * np.exp(-2))
_mediated("dose, additive", lambda m, u, c: 2 * m + 2 * u + c, 2, dose=True)
_mediated("dose, units differ", lambda m, u, c: m * u * u + u + c, 1, dose=True)
_mediated("dose, binary outcome", lambda m, u, c: m + u + c > 0, 0.21815, dose=True)


@system("front door, covariate", f"{FRONT_DOOR}; Z -> X; Z -> M; Z -> Y")
def _mediated_given(size, generator):
    u, z, a, b, c = generator.standard_normal((5, size))
    x = u + z / 2 + a > 0.5
    m = x * (1 + z / 2) + b
    return table_of(Z=z, X=x, M=m, Y=m * (1 + u + z) + c), 1.5


def _instrumented(name, outcome, truth, *, dose=True):
    @system(f"instrument, {name}", INSTRUMENT)
    def make(size, generator):
        u, z, a, b = generator.standard_normal((4, size))
        x = z + u + a if dose else (z > 0) * 1.5 + u + a / 2 > 1.5
        return table_of(Z=z if dose else z > 0, X=x, Y=outcome(x, u, b)), truth


_instrumented("linear", lambda x, u, b: x + 2 * u + b, 1)
_instrumented("binary", lambda x, u, b: x + u + b, 1, dose=False)
_instrumented("curved", lambda x, u, b: x + x**2 / 2 + u + b, 1.5)


@system("instrument, units differ: compliers", f"{INSTRUMENT}; C -> Z; C -> Y")
def _compliers(size, generator):
    """Those with u between -0.5 and 1, in whom its mean is 0.2066."""
    u, c, a, b = generator.standard_normal((4, size))
    x = u + 1.5 * (z := c + 2 * a > 0) > 1
    return table_of(C=c, Z=z, X=x, Y=x * (1 + 2 * u) + c + b), 1.4132


@system("3% without overlap", BACK_DOOR)
def _thin_overlap(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = (z + 2 * a > 0) & (z < 1.88)
    return table_of(Z=z, X=x, Y=x * (1 + z / 2) + z + b), 1


@system("sparse strata of grades", confounded_by(6))
def _grades(size, generator):
    z = generator.integers(4, size=(6, size)).astype(np.int16)
    pull = (z.sum(axis=0) - 9) / 25
    x = generator.random(size) < 0.4 + pull
    both = table_of(X=x, Y=generator.random(size) < 0.4 + 0.2 * x + pull)
    grades = [Categorical(f"Z{i}", tuple("0123"), own) for i, own in enumerate(z)]
    return Table.of([*both.columns, *grades]), 0.2


@system("censoring", f"{BACK_DOOR}; Z -> C; X -> C -> Y", CONTRAST.replace("))", ", C=0))"))
def _censored(size, generator):
    z, a, b, c = generator.standard_normal((4, size))
    x = z + 2 * a > 0
    lost = z + x + 2 * c > 2.5
    return table_of({"Y": lost}, Z=z, X=x, C=lost, Y=x * (1 + z) + z + b), 1


@system(
    "treatments in turn",
    "A -> L -> B -> Y; A -> B; A -> Y; L <-> Y",
    "E(Y | do(A=1, B=1)) - E(Y | do(A=0, B=0))",
)
def _in_turn(size, generator):
    u, a, b, c, d = generator.standard_normal((5, size))
    between = (a > 0) + u + b
    second = between + 3 * c > 0.5
    return table_of(A=a > 0, L=between, B=second, Y=(a > 0) * second + between + u + d), 2


@system("risk ratio", BACK_DOOR, CONTRAST.replace(" - ", " / "))
def _ratio(size, generator):
    z, a, b = generator.random((3, size))
    x = a < 0.25 + z / 2
    return table_of(Z=z, X=x, Y=b < (0.1 + 0.2 * z) * (1 + x)), 2


@system("subgroup by a range", BACK_DOOR, CONTRAST.replace("))", "), Z>0)"))
def _subgroup(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = z + 2 * a > 0
    return table_of(Z=z, X=x, Y=x * z + z + b), (2 / np.pi) ** 0.5


@system("dose that its confounder predicts well", BACK_DOOR)
def _narrow_dose(size, generator):
    z, a, b = generator.standard_normal((3, size))
    x = z + a / 3
    return table_of(Z=z, X=x, Y=x + x * z / 2 + np.sin(z) + b / 2), 1


def _napkin(name, outcome, truth, *, dose=False):
    @system(f"napkin, {name}", NAPKIN)
    def make(size, generator):
        u, v, a, b, c, d = generator.standard_normal((6, size))
        w = u + v + a / 2
        z = w / 2 + b
        x = (z + u + c) / 2 if dose else z + u + 1.5 * c > 0
        return table_of(W=w, Z=z, X=x, Y=outcome(x, v, d)), truth


_napkin("continuous covariates", lambda x, v, d: x + 2 * v + d, 1)
_napkin("units differ", lambda x, v, d: x * (1 + v) + v + d, 1)
_napkin("binary outcome", lambda x, v, d: x + v + d > 0, 0.26025)
_napkin("dose", lambda x, v, d: x + x * x / 2 + 2 * v + d, 1.5, dose=True)
