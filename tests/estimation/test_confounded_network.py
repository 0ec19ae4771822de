import math
import random
from itertools import permutations

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.estimation.confounded_network import ConfoundedNetwork, fit_confounded
from docause.formats.files import load, save
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members, node_set
from docause.graphs.separation import representative
from docause.identification.identify import is_identified
from docause.identification.markov_pillows import cheapest_order, pillow_parents
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from tests.oracles.continuous import noises, table_of
from tests.oracles.effects import World, column, random_admg, random_query
from tests.oracles.networks import exact

FRONT_DOOR = Graph.parse("X -> M -> Y; X <-> Y")


def parameters(arrows, order, sizes):
    parents = pillow_parents(arrows, order)
    return sum((sizes[n] - 1) * math.prod(sizes[p] for p in members(parents[n])) for n in order)


def exact_model(world):
    graph, tables = world.graph, []
    for node, parents in zip(
        graph.order,
        map(pillow_parents(representative(graph), graph.order).__getitem__, graph.order),
        strict=True,
    ):
        name, given = graph.nodes[node], tuple(graph.names(parents))
        law = np.moveaxis(world.law([name], (), given), 0, -1)
        tables.append(ConditionalTable(name, world.network.states[name], given, law))
    return ConfoundedNetwork(graph, Network(tables))


def test_the_order_needs_no_more_parameters_than_any_other():
    generator = random.Random(0)
    for _ in range(60):
        arrows = representative(random_admg(generator, 5, density=0.25, confounding=0.35))
        sizes = {node: generator.choice([2, 3, 4]) for node in range(5)}
        orders = [
            order
            for order in permutations(sizes)
            if all(not arrows.parents[n] & node_set(order[i:]) for i, n in enumerate(order))
        ]
        best = tuple(cheapest_order(arrows, sizes))
        assert best in orders
        assert parameters(arrows, best, sizes) == min(parameters(arrows, o, sizes) for o in orders)


def test_fewest_parents_first_is_beaten():
    arrows = representative(Graph.parse("A -> B; A <-> B; A <-> C; C <-> D"))
    sizes = dict.fromkeys(range(4), 2)
    assert parameters(arrows, cheapest_order(arrows, sizes), sizes) == 12


def test_the_representation_holds_the_distribution_and_do_goes_through_the_graph():
    generator, bounded = random.Random(1), 0
    for seed in range(50):
        world = World(random_admg(generator, 5, confounding=0.3), seed)
        model, nodes = exact_model(world), world.graph.nodes
        assert np.allclose(exact(model.observed, nodes), world.law(nodes))
        query = random_query(generator, nodes, given=(0, 0, 1))
        found, truth = answer(model, query), world.truth(query)
        assert found.identified == is_identified(world.graph, query)
        if found.identified:
            assert column(found) == pytest.approx(truth)
        else:
            low, high = column(found, "bounds").T
            assert np.all((low - 1e-9 <= truth) & (truth <= high + 1e-9))
            bounded += 1
    assert bounded > 5


def test_a_fitted_model_is_questioned_and_sampled_under_do():
    def bias(world):
        return abs(world.law("Y", "X") - world.law("Y", (), "X"))[1, 1]

    world = max((World(FRONT_DOOR, seed) for seed in range(30)), key=bias)
    model, truth = fit_confounded(FRONT_DOOR, world.rows(50_000)), world.law("Y", "X")[1, 1]
    assert bias(world) > 0.1
    assert model.marginals(do={"X": 1})["Y"]["1"] == pytest.approx(truth, abs=0.02)
    assert model.marginals({"X": 1})["Y"]["1"] == pytest.approx(
        world.law("Y", (), "X")[1, 1], abs=0.02
    )
    rows = model.sample(20_000, do={"X": "1"})
    assert (rows.names, rows.regimes[0].cut) == (model.variables, ("X",))
    assert rows["Y"].codes.mean() == pytest.approx(truth, abs=0.02)


def test_what_is_not_identified_is_unknown_and_is_not_sampled():
    graph = Graph.parse("Z -> X -> Y; X <-> Y")
    table = World(graph, 0).rows(2000)
    model = fit_confounded(graph, table)
    chance = model.marginal("Y", do={"X": "1"})["1"]
    assert math.isnan(chance)
    assert chance.bounds == pytest.approx(answer(graph, "P(Y=1 | do(X=1))", table=table).bounds)
    with pytest.raises(InputError, match="link it to its effect Y"):
        model.sample(10, do={"X": "1"})


def test_json_keeps_the_confounding_and_other_network_formats_refuse(tmp_path):
    model = fit_confounded(FRONT_DOOR, World(FRONT_DOOR, 0).rows(500))
    save(model, tmp_path / "model.json")
    again = load(tmp_path / "model.json")
    assert (again.graph, again.variables) == (FRONT_DOOR, model.variables)
    assert answer(again, "P(Y | do(X))") == answer(model, "P(Y | do(X))")
    with pytest.raises(InputError, match="would be read as causes"):
        save(model, tmp_path / "model.bif")
    assert not (tmp_path / "model.bif").exists()


def test_tables_that_are_not_the_graphs_representation_are_refused():
    plain = World(Graph.parse("X -> M -> Y"), 0).network
    with pytest.raises(InputError, match="must come after, and have as its parents"):
        ConfoundedNetwork(FRONT_DOOR, plain)


def test_hidden_causes_with_a_continuous_column_are_refused_with_the_way_out():
    x, y, *_ = noises(0, 50)
    with pytest.raises(InputError, match="'Y' is continuous; `ask` takes the graph and the rows"):
        fit_confounded(Graph.parse("X -> Y; X <-> Y"), table_of(X=x > 0, Y=y))
