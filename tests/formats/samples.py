"""Random networks and graphs of every kind, and ways to compare them."""

import numpy as np

from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network

NETWORK_FORMATS = [".bif", ".xmlbif", ".net", ".xdsl", ".dsc", ".uai", ".json"]
GRAPH_FORMATS = [".graph", ".json", ".dot", ".dagitty", ".tetrad"]

GRAPHS = [
    "A -> B; C",
    "kind: cpdag; A -> B; C -> B",
    "A -- B; B -> C; D -> C",
    "kind: pdag; A -- B; B -- C",
    "kind: admg; A -> B",
    "A -> B; A <-> B; B -> C",
    "A -> B; B <-> C",
    "A -- B; A <-> B",
    "A -> B; A <?> B",
    "A ?? B; B -- C",
    "kind: mag; A -> B; B <-> C",
    "kind: mag; A -> B",
    "kind: pag; A -> B",
    "A o-> B; C o-> B; B -> D; A o-o E; D <-> F",
]


def random_network(seed, names="ABCDE", states=None):
    """Variables with unequal numbers of states, whose parents come in no special order."""
    random = np.random.default_rng(seed)
    own = {
        name: tuple(states or (f"s{k}" for k in range(2 + place % 3)))
        for place, name in enumerate(names)
    }
    order = [names[place] for place in random.permutation(len(names))]
    tables = {}
    for place, name in enumerate(order):
        parents = tuple(order[k] for k in random.permutation(place)[:3])
        shape = [len(own[parent]) for parent in parents]
        rows = random.dirichlet(np.ones(len(own[name])), shape)
        tables[name] = ConditionalTable(name, own[name], parents, rows)
    return Network([tables[name] for name in names], name="sample")


def mixed_network():
    random = np.random.default_rng(0)
    return Network(
        [
            ConditionalTable("S", ("a", "b", "c"), (), np.array([0.2, 0.3, 0.5])),
            LinearGaussian("X 1", (), (), np.array(-1.5), np.zeros(0), np.array(1e-7)),
            LinearGaussian("Y", (), ("X 1",), np.array(1e22), np.array([-1e-9]), np.array(2.0)),
            LinearGaussian(
                "Z",
                ("S",),
                ("Y", "X 1"),
                random.normal(size=3),
                random.normal(size=(3, 2)),
                np.ones(3),
            ),
        ]
    )


def contents(network):
    """Every field of every mechanism as plain values, so that equal means equal to the bit."""
    return {
        name: {
            field: np.asarray(getattr(own, field)).tolist() for field in own.__dataclass_fields__
        }
        for name, own in network.mechanisms.items()
    }


def graphs():
    return [Graph.parse(text) for text in GRAPHS]
