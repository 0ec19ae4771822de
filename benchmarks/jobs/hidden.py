"""Experiments with hidden causes: recovery, cost, errors on rows, false alarms and time.

Parts: `small` (every 3-variable model and every 4-variable one in a fixed order, with exact
distributions; `small 0/4` runs a quarter), `best`, `large`, `rows`, `bows`, `alarms`, `time`. No
peer plans such experiments, so the yardstick is the fixed three-step procedure.
"""

import math
import random
import time
from collections import Counter
from functools import cache
from itertools import product

import numpy as np

import docause
from benchmarks.networks import named
from docause.design.costs import read_costs
from docause.design.labs import SimulatedLab
from docause.graphs.ancestral import canonical_dag, to_pag
from docause.graphs.checks import Check, Trial
from docause.graphs.graph import Graph
from docause.tables.combining import concat
from tests.oracles.graphs import random_dag
from tests.oracles.hidden import ExactLab, claims_hold, every_model, fixed_procedure, run_exactly
from tests.oracles.labs import binary, drifted, linear
from tests.oracles.mixed_graphs import random_model
from tests.oracles.networks import network_on

TABLES = 12


def main(options: list[str]) -> None:
    """Run the parts named, or all."""
    share = next((option for option in options if "/" in option), "0/1")
    parts = {
        "small": lambda: _small(*map(int, share.split("/"))),
        "best": _best,
        "large": _large,
        "rows": _rows,
        "bows": _bows,
        "alarms": _alarms,
        "time": _time,
    }
    for name in [option for option in options if option != share] or parts:
        parts[name]()


def _small(start: int, stride: int) -> None:
    generator = random.Random(0)
    _exactly("3 variables", list(every_model(3))[start::stride])
    renamed = [_renamed(model, generator) for model in every_model(4, ordered=True)]
    _exactly("4 variables", renamed[start::stride])


def _best() -> None:
    """The least mean cost of any adaptive policy on three variables, by recursion.

    A policy knows every independence within an experiment and every law that two have in common.
    """
    models, everything = list(every_model(3)), 0b111
    trials = [Trial(cut, seen) for seen in range(8) for cut in range(1, seen) if not cut & ~seen]
    labs = [ExactLab(model, seed) for seed, model in enumerate(models)]

    def checks(trial, earlier):
        for a, b, given in product(range(3), range(3), range(8)):
            needed = given | 1 << b
            if not given >> b & 1 and not needed & ~trial.measured:
                if a != b and not given >> a & 1 and trial.measured >> a & 1:
                    yield Check(trial, None, a, b, given)
                others = (other for other in earlier if not a and not needed & ~other.measured)
                yield from (Check(trial, other, a, b, given) for other in others)

    def split(group, trial, earlier):
        asked, parts = list(checks(trial, earlier)), {}
        for model in group:
            parts.setdefault(tuple(labs[model].read(c).value for c in asked), []).append(model)
        return list(map(tuple, parts.values()))

    @cache
    def cost(group, done):
        """Summed over the group's models."""
        totals = (
            len(group) * trial.measured.bit_count()
            + sum(cost(part, done | {trial}) for part in split(group, trial, sorted(done)))
            for trial in trials
            if not any(t.cut == trial.cut and not trial.measured & ~t.measured for t in done)
        )
        return min(totals, default=math.inf) if len(group) > 1 else 0

    observed = Trial(0, everything)
    least = sum(cost(part, frozenset([observed])) for part in split(range(200), observed, []))
    prices = read_costs(None, models[0].nodes)
    fixed = sum(prices.of(*need) for model in models for need in fixed_procedure(model))
    print(f"3 variables, best policy: mean cost {least / 200:.2f} (ratio {least / fixed:.2f})")


def _large() -> None:
    generator = random.Random(1)
    for size, density, confounding in ((5, 0.4, 0.3), (6, 0.35, 0.2), (10, 0.25, 0.08)):
        models = [random_model(generator, size, density, confounding) for _ in range(60)]
        _exactly(f"{size} variables", models)
        _exactly(f"{size} variables, prices 1, 5 and 100", models, generator)


def _renamed(model: Graph, generator: random.Random) -> Graph:
    """Ties are broken by name, so the names must not give the causal order away."""
    names = dict(zip(model.nodes, generator.sample(model.nodes, len(model.nodes)), strict=True))
    edges = [(names[a], mark, names[b]) for a, mark, b in model.edges]
    return Graph(edges, nodes=model.nodes, kind="admg")


def _exactly(label: str, models: list[Graph], pricing: random.Random | None = None) -> None:
    total = Counter[str]()
    for seed, model in enumerate(models):
        costs = pricing and {name: pricing.choices((1, 5, 100), k=2) for name in model.nodes}
        prices = read_costs(costs, model.nodes)
        graphs, designs = run_exactly(model, costs=costs, seed=seed)
        total["recovered"] += graphs[-1] == model and all(claims_hold(g, model) for g in graphs)
        total["ours"] += round(sum(prices.of(one.targets, one.measured) for one in designs))
        for name, merged in (("as written", False), ("merged", True)):
            needs = fixed_procedure(model, merged=merged)
            total[name] += round(sum(prices.of(*need) for need in needs))
    others = (
        f"{name} {total[name] / len(models):.2f} (ratio {total['ours'] / total[name]:.2f})"
        for name in ("as written", "merged")
    )
    print(
        f"{label}: {total['recovered']} of {len(models)} recovered; "
        f"mean cost {total['ours'] / len(models):.2f}; fixed procedure {', '.join(others)}"
    )


def _rows() -> None:
    """Whole campaigns on 5,000 observed rows of five variables, learning again at each step."""
    for kind in ("binary", "linear"):
        generator, total = random.Random(2), Counter[str]()
        for seed in range(15):
            model = random_model(generator, 5, 0.35, 0.2)
            dag = canonical_dag(model)[0]
            network = network_on(dag, seed, states=(2,)) if kind == "binary" else linear(str(dag))
            lab = SimulatedLab(network, seed)
            rows = lab.observe(5000).select(model.nodes)
            campaign = docause.run_campaign(rows, lab, hidden_causes=True, jobs=1)
            drawn, true = set(campaign.found.graph.edges), set(model.edges)
            sure = {edge for edge in drawn if edge[1] in ("->", "<->")}
            total.update(true=len(true), found=len(sure & true), false=len(sure - true))
            total.update(open=len(drawn - sure), experiments=len(campaign.steps))
        print(f"{kind} rows, 15 models: {dict(total)}")


def _bows() -> None:
    """The default learner on 5,000 observed rows of eight variables, and 500 that set X."""
    for kind, strength in product(("binary", "linear"), (0.3, 0.6, 0.9)):
        generator, found = random.Random(5), 0
        for seed in range(TABLES):
            dag = random_dag(generator, 8, 0.25)
            x, _, y = generator.choice(dag.edges or [(dag.nodes[0], "->", dag.nodes[1])])
            text = "; ".join(
                [*dag.nodes, *map(" ".join, dag.edges), f"{x} -> {y}; U -> {x}; U -> {y}"]
            )
            network = (binary if kind == "binary" else linear)(text, strength)
            parts = network.sample(5000, seed=seed), network.sample(500, do={x: None}, seed=seed)
            graph = docause.learn(concat(parts).select(dag.nodes), jobs=1).graph
            found += any(mark == "<->" for _, mark, _ in graph.edges_between(x, y))
        print(f"{kind} bows of strength {strength}: {found} of {TABLES} found")


def _alarms() -> None:
    """Twelve variables without hidden causes, and four experiments in batches that may drift."""
    for kind, drift in product(("dirichlet", "logistic", "gaussian"), (0, 0.1, 0.3)):
        generator, alarmed = np.random.default_rng(3), 0
        for seed in range(TABLES):
            network, size = named(f"{kind}-12", seed), (200, 1000, 5000)[seed % 3]
            targets = generator.choice(network.variables, 4, replace=False).tolist()
            value = None if seed % 2 else 1.0 if kind == "gaussian" else "s0"
            parts = [
                drifted(network, drift, generator).sample(size, do=do, seed=seed)
                for do in (None, *({name: value} for name in targets))
            ]
            edges = docause.learn(concat(parts), jobs=1).graph.edges
            alarmed += any(mark in ("<->", "<?>") for _, mark, _ in edges)
        print(f"{kind}, drift {drift}: false alarms in {alarmed} of {TABLES} tables")


def _time() -> None:
    for size in (20, 100, 500):
        pag = to_pag(random_model(random.Random(4), size, 2.5 / size, 0.6 / size))
        start = time.perf_counter()
        plan = docause.plan(pag)
        print(f"plan on a PAG of {size}: {time.perf_counter() - start:.3f} s, {len(plan)} offers")
