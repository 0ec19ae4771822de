"""Explaining a row and a change beside DoWhy's gcm, root causes, and the intervals' coverage.

Options: `attribution`, `gcm`, `sockshop`, `monitoring`, `series`, `coverage`, and a number of
cases. `gcm` takes about a minute and a half for each case, so it runs only when named.
"""

import itertools
import json
import math
import time

import numpy as np
import polars as pl

import docause
from benchmarks.harness import data_folder, print_table
from benchmarks.jobs.check import CURVES


def main(options):
    cases = next((int(option) for option in options if option.isdigit()), None)
    usual = [part for part in PARTS if part != "gcm"]
    for part in [option for option in options if not option.isdigit()] or usual:
        PARTS[part](*[cases] * bool(cases))


def processor_timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


class System:
    """A random DAG with additive noise. Each variable's parents account for about half of it."""

    def __init__(self, size, seed, curved=True, degree=3.0):
        generator = np.random.default_rng(seed)
        self.names = [f"V{place}" for place in generator.permutation(size)]
        self.terms, pilot = [], []
        for node in range(size):
            parents = np.flatnonzero(generator.random(node) < degree / (size - 1)).tolist()
            if node == size - 1:
                parents = sorted({*parents, *generator.choice(node, 2, replace=False).tolist()})
            terms, own = [], generator.standard_normal(2000)
            for parent in parents:
                curve = CURVES[generator.integers(len(CURVES))] if curved else np.zeros_like
                weight = generator.uniform(0.6, 1.2) * generator.choice([-1, 1])
                terms.append(_term(parent, curve, weight, pilot[parent]))
            self.terms.append(terms)
            pilot.append(own + sum(term(pilot[parent]) for parent, term in terms))
        edges = [
            (self.names[parent], "->", name)
            for name, terms in zip(self.names, self.terms, strict=True)
            for parent, _ in terms
        ]
        self.graph, self.outcome = docause.Graph(edges, nodes=self.names), self.names[-1]

    def values(self, noise, inertia=None):
        """[variable, row]. With `inertia`, each variable keeps that share of its last value."""
        from scipy.signal import lfilter

        found = []
        for node, terms in enumerate(self.terms):
            own = noise[node] + sum(term(found[parent]) for parent, term in terms)
            if inertia is not None:
                own = lfilter([(1 - inertia[node] ** 2) ** 0.5], [1, -inertia[node]], own)
            found.append(own)
        return np.array(found)

    def columns(self, values):
        return dict(zip(self.names, values, strict=True))


def _term(parent, curve, weight, pilot):
    def shape(x):
        standard = (x - pilot.mean()) / pilot.std()
        return standard + curve(standard)

    centre, spread = shape(pilot).mean(), shape(pilot).std()
    return parent, lambda x: weight * (shape(x) - centre) / spread


def autoregressions(noise, coefficients):
    """Each row of the noise as an autoregression with the same variance."""
    from scipy.signal import lfilter

    return np.array(
        [
            lfilter([(1 - rho**2) ** 0.5], [1, -rho], own)
            for own, rho in zip(noise, coefficients, strict=True)
        ]
    )


def attribution_case(seed, rows=2000):
    """Twelve curved variables; a row with one noise of 5, and a period with one shift of 1.

    The cause is drawn among those whose noise of 5 moves the outcome by at least two of its
    standard deviations, so that the row's outcome is unusual.
    """
    system, generator = System(12, seed), np.random.default_rng([seed, 1])
    noise = generator.standard_normal((12, 2 * rows))
    usual = system.values(noise)[-1]
    pushes = 5 * np.eye(12)[..., None]
    moves = [(system.values(noise + push)[-1] - usual).mean() for push in pushes]
    cause = generator.choice(np.flatnonzero(np.abs(moves) >= min(2 * usual.std(), max(moves))))
    odd = generator.standard_normal((12, 1))
    odd[cause] = 5
    row = {name: float(own[0]) for name, own in system.columns(system.values(odd)).items()}
    noise[cause, rows:] += 1
    values = system.values(noise)
    both = system.columns(values) | {"period": ["old"] * rows + ["new"] * rows}
    return system, system.names[cause], system.columns(values[:, :rows]), row, both


def _ours(system, old, row, both, given=True):
    def first(data, **asked):
        source = {"source": system.graph, "data": data} if given else {"source": data}
        return next(iter(docause.explain(outcome=system.outcome, **source, **asked).shares))

    return [
        processor_timed(lambda: first(old, row=row)),
        processor_timed(lambda: first(both, condition="period", baseline="old")),
    ]


def _gcm(system, old, row, both):
    import networkx as nx
    import pandas as pd
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)
    graph = nx.DiGraph([(a, b) for a, _, b in system.graph.edges])
    old, both = pd.DataFrame(old), pd.DataFrame(both)
    new = both[both.pop("period") == "new"]

    def why_row():
        model = gcm.InvertibleStructuralCausalModel(graph.copy())
        gcm.auto.assign_causal_mechanisms(model, old)
        gcm.fit(model, old)
        found = gcm.attribute_anomalies(model, system.outcome, pd.DataFrame([row]))
        return max(found, key=lambda name: found[name][0])

    def why_change():
        model = gcm.ProbabilisticCausalModel(graph.copy())
        gcm.auto.assign_causal_mechanisms(model, old)
        found = gcm.distribution_change(
            model, old, new, system.outcome, difference_estimation_func=_mean_difference
        )
        return max(found, key=lambda name: abs(found[name]))

    return [processor_timed(why_row), processor_timed(why_change)]


def _mean_difference(old, new):
    return np.mean(new) - np.mean(old)


def _race(methods, cases):
    made = [attribution_case(1000 + seed) for seed in range(cases)]
    _ours(made[0][0], *made[0][2:])  # imports and compiles
    for label, method in methods.items():
        results = [method(system, *data) for system, _, *data in made]
        for at, question in enumerate(("one row", "one change")):
            right = sum(own[at][0] == case[1] for own, case in zip(results, made, strict=True))
            yield question, label, f"{right} of {cases}", np.mean([own[at][1] for own in results])


def attribution(cases=20, **peers):
    header = ("question", "method", "true cause first", "processor seconds, with the fit")
    print_table(header, _race({"docause": _ours, **peers}, cases))


def sockshop(half=2):
    folder = data_folder() / "benchmarks" / "sockshop"
    truth, right, seconds = json.loads((folder / "truth.json").read_text()), {}, []
    for name in (name for name in truth if name.endswith(f"_{half}")):
        path = folder / f"{name}.csv.gz"
        found, spent = processor_timed(
            lambda path=path: docause.explain(path, condition="period", baseline="normal")
        )
        seconds.append(spent)
        frame = pl.read_csv(path, infer_schema_length=None)
        later, frame = (frame["period"] != "normal").to_numpy(), frame.drop("period")
        largest = frame.columns[_largest_z(frame.to_numpy().T.astype(float), later)]
        for label, first in (("docause", next(iter(found.shares))), ("largest z-score", largest)):
            right.setdefault(label, []).append(first.split("_")[0] == truth[name]["service"])
    print_table(
        ("method", "faulty service first", "processor seconds, median"),
        [
            (label, f"{sum(own)} of {len(own)}", np.median(seconds) if label == "docause" else "")
            for label, own in right.items()
        ],
    )


def _largest_z(values, later):
    """Of the means. Columns that are constant in the baseline are left out."""
    old, new = values[:, ~later], values[:, later]
    spreads = np.where(np.ptp(old, axis=1) > 0, old.std(axis=1), np.inf)
    return int(np.argmax(np.abs(new.mean(axis=1) - old.mean(axis=1)) / spreads))


KINDS = ("independent", "persistent", "inert", "heavy tails", "curved", "drifting")


def monitoring_case(kind, faulty, seed, size=6.0, metrics=30, rows=300):
    """Metrics in different units, three of them constant. One noise rises by `size` at the end."""
    system, generator = System(metrics, seed, kind == "curved"), np.random.default_rng([seed, 2])
    shape, cause = (metrics, 200 + rows + faulty), generator.integers(metrics)
    noise, rhos = generator.standard_normal(shape), generator.uniform(0.3, 0.95, metrics)
    if kind == "heavy tails":
        noise[::2] = generator.standard_t(3, shape)[::2] / 3**0.5
        noise[1::2] = (np.exp(noise[1::2]) - np.exp(0.5)) / 2.16
    if kind not in ("independent", "inert"):
        noise = autoregressions(noise, rhos)
    if kind == "drifting":
        noise[::4] += generator.standard_normal(shape)[::4].cumsum(axis=1) / 8
    noise[cause, -faulty:] += size * generator.choice([-1, 1])
    values = system.values(noise, rhos if kind == "inert" else None)[:, 200:]
    values = (values + 20 * generator.random((metrics, 1))) * 10 ** generator.uniform(
        -2, 4, (metrics, 1)
    )
    columns = system.columns(values) | {f"C{at}": np.full(rows + faulty, at) for at in range(3)}
    return (
        system,
        system.names[cause],
        values,
        columns | {"period": ["ok"] * rows + ["bad"] * faulty},
    )


def monitoring(cases=10, start=1000):
    def row(kind, faulty):
        right = np.zeros(4)
        for seed in range(start, start + cases):
            system, cause, values, columns = monitoring_case(kind, faulty, seed)
            later = np.arange(values.shape[1]) >= values.shape[1] - faulty
            quiet = monitoring_case(kind, faulty, seed, size=0)[-1]
            right += [
                next(iter(docause.explain(columns, condition="period").shares)) == cause,
                next(iter(docause.explain(system.graph, data=columns, condition="period").shares))
                == cause,
                system.names[_largest_z(values, later)] == cause,
                bool(docause.explain(quiet, condition="period").significant),
            ]
        return kind, faulty, *(right / cases)

    print_table(
        ("metrics", "faulty rows", "right, no graph", "graph given", "largest z", "false alarms"),
        (row(kind, faulty) for kind in KINDS for faulty in (5, 100)),
    )


def series(cases=3, metrics=30, rows=3000, kinds=KINDS, size=6.0, given=False):
    """Why the metric that a fault moved most, but for the faulty one, moved."""

    def one(kind, faulty, seed):
        sizes = {"metrics": metrics, "rows": rows}
        system, cause, values, columns = monitoring_case(kind, faulty, seed, size, **sizes)
        quiet = monitoring_case(kind, faulty, seed, size=0, **sizes)[2]
        moves = (values - quiet)[:, -faulty:].mean(axis=1)
        reach = np.abs(moves) / quiet.std(axis=1) * np.not_equal(system.names, cause)
        if reach.max() < 1:
            return None
        outcome, truth = system.names[reach.argmax()], moves[reach.argmax()]
        source = {"source": system.graph, "data": columns} if given else {"source": columns}
        found, seconds = processor_timed(
            lambda: docause.explain(outcome=outcome, condition="period", **source)
        )
        low, high = found.intervals[cause]
        false = len({*found.significant} - {cause})
        first, width = next(iter(found.shares)) == cause, (high - low) / abs(truth)
        return first, found.shares[cause] / truth, low <= truth <= high, width, false, seconds

    def row(kind, faulty):
        found = filter(None, (one(kind, faulty, seed) for seed in itertools.count(1000)))
        return kind, faulty, *np.mean([*itertools.islice(found, cases)], axis=0)

    header = ("metrics", "faulty rows", "cause first", "its share / truth", "covered")
    print_table(
        (*header, "width / truth", "others significant", "seconds"),
        (row(kind, faulty) for kind in kinds for faulty in (10, 1000)),
    )


def true_shares(system, first, second):
    """[variable, draw]: the Shapley values of turning each noise from `first` to `second`."""
    size, parts = len(first), np.zeros(first.shape)
    for turned in map(np.array, itertools.product([False, True], repeat=size)):
        value, count = system.values(np.where(turned[:, None], second, first))[-1], turned.sum()
        parts[turned] += value / (math.comb(size, count) * max(count, 1))
        parts[~turned] -= value / (math.comb(size, count) * max(size - count, 1))
    return parts


def coverage(cases=12, kinds=("linear", "curved", "autocorrelated", "learned"), rows=1000, size=6):
    def row(kind):
        held = {"drivers": [], "row": [], "change": []}
        for seed in range(2000, 2000 + cases):
            system, generator = System(size, seed, kind == "curved"), np.random.default_rng(seed)
            noise = generator.standard_normal((size, 2 * rows))
            if kind == "autocorrelated":
                noise = autoregressions(noise, [0.8] * size)
            shift, odd = generator.normal(0, 0.3, (size, 1)), generator.normal(0, 1.2, (size, 1))
            noise[:, rows:] += shift
            values = system.values(noise)
            old = system.columns(values[:, :rows])
            both = system.columns(values) | {"period": ["old"] * rows + ["new"] * rows}
            cells = {name: own[0] for name, own in system.columns(system.values(odd)).items()}
            first, second = generator.standard_normal((2, size, 8000))
            first, second = np.hstack([first, -first]), np.hstack([second, -second])
            swapped = true_shares(system, first, second)
            whole = swapped.sum(axis=0)
            questions = {
                "drivers": (old, {}, swapped @ whole / (whole @ whole)),
                "row": (
                    old,
                    {"row": cells},
                    true_shares(system, first, 0 * first + odd).mean(1),
                ),
                "change": (
                    both,
                    {"condition": "period"},
                    true_shares(system, first, first + shift).mean(1),
                ),
            }
            for question, (data, asked, truth) in questions.items():
                source = (
                    {"source": data}
                    if kind == "learned"
                    else {"source": system.graph, "data": data}
                )
                found = docause.explain(outcome=system.outcome, **source, **asked)
                for name, share in zip(system.names, truth, strict=True):
                    if (span := found.intervals.get(name)) and (
                        span != (0, 0) or abs(share) > 1e-9
                    ):
                        either = (share, -share) if question == "drivers" else (share,)
                        held[question].append(any(span[0] <= own <= span[1] for own in either))
        return kind, *(f"{np.mean(own):.0%} of {len(own)}" for own in held.values())

    print_table(("system", "drivers", "row", "change"), map(row, kinds))


PARTS = {
    "attribution": attribution,
    "gcm": lambda cases=1: attribution(cases, gcm=_gcm),
    "sockshop": sockshop,
    "monitoring": monitoring,
    "series": series,
    "coverage": coverage,
}
