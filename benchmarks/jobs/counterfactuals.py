"""Each unit's counterfactual against DoWhy's gcm, and the coverage of shifts and bounds.

Options: `race`, `units`, `shifts`, `bounds`, and a number of systems of each kind.
"""

import time

import numpy as np

import docause
from benchmarks.harness import print_table
from tests.oracles.response_types import Units
from tests.oracles.structural import KINDS, CurvedSystem

FIRST_SEED = 100


def main(options):
    systems = next((int(option) for option in options if option.isdigit()), 1)
    for part in [option for option in options if not option.isdigit()] or PARTS:
        PARTS[part](systems)


def _clocked(work):
    start = time.process_time()
    return work(), time.process_time() - start


def _systems(kind, count):
    """Each with the variable that has the most effects, and those."""
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        system = CurvedSystem(kind, seed=seed)
        cause = max(system.names, key=lambda name: len(system.effects_of(name)))
        yield system, cause, system.effects_of(cause)


def _ours(source, system, cause, effects, **data):
    """[value, low, high; effect; unit]. A unit that is left open counts as unchanged."""
    found = []
    for name in effects:
        rows = docause.ask(source, f"E({name} | do({cause}=1))", each=system.units, **data).rows
        pairs = zip(rows, system.units[name], strict=True)
        found.append([(own if r.value is None else r.value, *r.interval) for r, own in pairs])
    return np.transpose(found, (2, 0, 1))


def _truth(system, cause, effects):
    world = system.world(**{cause: 1.0})
    return np.array([world[name][system.rows :] for name in effects])


def _error(found, truth):
    return float(np.sqrt(np.mean(np.square(found - truth))))


def _race(systems):
    import networkx as nx
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)

    def fitted(system):
        graph = nx.DiGraph([(a, b) for a, _, b in system.graph.edges])
        graph.add_nodes_from(system.names)
        model, frame = gcm.InvertibleStructuralCausalModel(graph), system.table.to_pandas()
        gcm.auto.assign_causal_mechanisms(model, frame)
        gcm.fit(model, frame)
        return model

    def one(system, cause, effects):
        truth, units = _truth(system, cause, effects), system.units.to_pandas()
        gcm.util.general.set_random_seed(0)
        model, theirs = _clocked(lambda: fitted(system))
        peer = gcm.counterfactual_samples(model, {cause: lambda _: 1.0}, observed_data=units)
        network, ours = _clocked(lambda: docause.fit(system.graph, system.table))
        found = _ours(network, system, cause, effects)[0]
        errors = (_error(own, truth) for own in (units[effects].T, peer[effects].T, found))
        return *errors, theirs, ours

    def row(kind):
        none, peer, own, theirs, ours = np.mean([one(*s) for s in _systems(kind, systems)], axis=0)
        return kind, none, peer, own, own / peer, theirs, ours, theirs / ours

    warm = CurvedSystem("additive", 3, 200)
    docause.fit(warm.graph, warm.table)
    header = ["12 variables, 2,000 rows", "error: no change", "gcm", "docause", "ratio"]
    print_table([*header, "fit, s: gcm", "docause", "times as fast"], map(row, [*KINDS][1:]))


def _units(systems):
    def one(system, cause, effects):
        effects = effects[-2:]
        truth = _truth(system, cause, effects)
        values, low, high = _ours(system.graph, system, cause, effects, data=system.table)
        covered = (low <= truth) & (truth <= high)
        return _error(values, truth), covered.mean(), np.isinf(low).mean()

    def row(kind):
        return kind, *np.mean([one(*own) for own in _systems(kind, 5 * systems)], axis=0)

    print_table(["each unit, from rows", "error", "95% intervals cover", "open"], map(row, KINDS))


def _shifts(systems):
    changes = {"+=0.5": lambda own: own + 0.5, "*=1.2": lambda own: own * 1.2}

    def covers(kind, seed, shift):
        system = CurvedSystem(kind, 5, 40_000, seed)
        cause, outcome = "v02", "v04"
        world, rows = system.world(**{cause: changes[shift]}), system.table.take(slice(1000))
        query = f"E({outcome} | do({cause}{shift})) - E({outcome})"
        low, high = docause.ask(system.graph, query, data=rows).interval
        truth = (world[outcome] - system.actual[outcome]).mean()
        return low <= truth <= high if outcome in system.effects_of(cause) else None

    def row(kind):
        seeds = range(FIRST_SEED, FIRST_SEED + 60 * systems)
        found = ([covers(kind, seed, shift) for seed in seeds] for shift in changes)
        return kind, *(f"{own.count(True)} of {len(own) - own.count(None)}" for own in found)

    print_table(["shifts, 1,000 rows: intervals that cover", *changes], map(row, KINDS))


def _bounds(systems):
    query = "P(Y=0 | do(X=0)) among X=1, Y=1"

    def row(text):
        graph, held, count = docause.Graph.parse(text), np.zeros(2, int), 200 * systems
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            units = Units(graph, seed)
            whole = units.table()
            rows = whole.take(np.random.default_rng(seed).integers(len(whole), size=1000))
            exact, (low, high) = (
                docause.ask(graph, query, data=whole).rows[0],
                docause.ask(graph, query, data=rows).interval,
            )
            least, most = exact.bounds or (exact.value, exact.value)
            truth = units.truth(query)
            held += [least - 1e-9 <= truth <= most + 1e-9, low <= least and most <= high]
        return text, count, *held.tolist()

    graphs = ["X->Y", "Z->X; Z->Y; X->Y", "X->M; M->Y", "X->M; M->Y; X<->Y", "X->Y; X<->Y"]
    header = ["necessity", "models", "bounds hold the truth", "interval holds both bounds"]
    print_table(header, map(row, graphs))


PARTS = {"race": _race, "units": _units, "shifts": _shifts, "bounds": _bounds}
