"""Small systems whose experiments have known answers."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network


def binary(text, strength=0.6):
    """Each variable is likelier to be `yes`, by up to `strength`, the more of its parents are."""
    dag, tables = Graph.parse(text), []
    for name in dag.nodes:
        parents = tuple(dag.parents(name))
        share = np.indices((2,) * len(parents)).mean(axis=0) if parents else np.array(0.4)
        yes = 0.5 + strength * (share - 0.5)
        tables.append(ConditionalTable(name, ("no", "yes"), parents, np.stack([1 - yes, yes], -1)))
    return Network(tables)


def chain(names, strength=0.6):
    return binary("; ".join(f"{a} -> {b}" for a, b in pairwise(names)), strength)


def linear(text, weight=0.8):
    dag = Graph.parse(text)
    families = {name: tuple(dag.parents(name)) for name in dag.nodes}
    return Network(
        LinearGaussian(name, (), own, np.zeros(()), np.full(len(own), weight), np.ones(()))
        for name, own in families.items()
    )


def drifted(network, spread, generator):
    """The system on another day: every log chance, or every intercept, is off by about `spread`."""
    mechanisms = []
    for own in network.mechanisms.values():
        if isinstance(own, ConditionalTable):
            odds = own.probabilities * np.exp(generator.normal(0, spread, own.probabilities.shape))
            mechanisms.append(replace(own, probabilities=odds / odds.sum(axis=-1, keepdims=True)))
        else:
            mechanisms.append(replace(own, intercepts=own.intercepts + generator.normal(0, spread)))
    return Network(mechanisms)
