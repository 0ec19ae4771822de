"""Random networks, and their exact answers from the full joint table."""

import numpy as np

from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network


def random_network(seed, size=6, *, most_parents=3, states=(2, 3), zeros=0.0):
    """Variables V0, V1, ... in a random causal order, with `zeros` as the share of zero cells."""
    rng = np.random.default_rng(seed)
    order = [f"V{place}" for place in rng.permutation(size)]
    parents = {
        name: [order[i] for i in rng.permutation(place)[: rng.integers(0, most_parents + 1)]]
        for place, name in enumerate(order)
    }
    return _with_tables(parents, rng, states, zeros)


def network_on(dag, seed, *, states=(2, 3), zeros=0.0):
    """Random tables for a Graph of `->` edges. States are named "0", "1", ..."""
    parents = {name: dag.parents(name) for name in dag.nodes}
    return _with_tables(parents, np.random.default_rng(seed), states, zeros)


def _with_tables(parents, rng, states, zeros):
    sizes = {name: int(rng.choice(states)) for name in parents}
    tables = []
    for name, own in parents.items():
        rows = rng.dirichlet(np.ones(sizes[name]), [sizes[parent] for parent in own])
        rows *= (rng.random(rows.shape) >= zeros) | (rows == rows.max(axis=-1, keepdims=True))
        rows /= rows.sum(axis=-1, keepdims=True)
        tables.append(ConditionalTable(name, tuple(map(str, range(sizes[name]))), tuple(own), rows))
    return Network(tables)


def joint_table(network, do=None):
    """An axis for each of `network.variables`. `do` gives a state, or None for a uniform draw."""
    axis = {name: place for place, name in enumerate(network.variables)}
    joint = np.ones([len(network.states[name]) for name in axis])
    for name, table in network.mechanisms.items():
        values, scope = table.probabilities, [*table.parents, name]
        if name in (do or {}):
            chosen = np.array([do[name] in (None, state) for state in table.states])
            values, scope = chosen / chosen.sum(), [name]
        joint = np.einsum(
            joint, range(len(axis)), values, [axis[v] for v in scope], range(len(axis))
        )
    return joint


def weighed_table(network, evidence=None, do=None):
    """The joint table times the evidence: for each variable a state, or a list of likelihoods."""
    joint = joint_table(network, do)
    for name, seen in (evidence or {}).items():
        weights = [s == seen for s in network.states[name]] if isinstance(seen, str) else seen
        joint = joint * np.reshape(weights, [-1 if v == name else 1 for v in network.variables])
    return joint


def exact(network, variables, evidence=None, do=None):
    """P(variables | do, evidence), with an axis for each of `variables` in order."""
    joint = weighed_table(network, evidence, do)
    table = np.einsum(joint, range(joint.ndim), [network.variables.index(v) for v in variables])
    return table / table.sum()
