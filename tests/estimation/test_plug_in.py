import json
import random
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from docause.base.errors import InputError, LimitError
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.identification.query_parser import parse_query
from docause.models.fitting.fitting import fit
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from docause.models.results import Unknown
from docause.tables.combining import concat
from docause.tables.reading import read_table
from docause.tables.table import Categorical, Table
from tests.capped import refusal, run_capped
from tests.oracles.continuous import assert_covers
from tests.oracles.effects import World, column, random_admg, random_query
from tests.oracles.networks import exact, random_network

BACK_DOOR = Graph.parse("Z -> X -> Y; Z -> Y")
BOW = Graph.parse("X -> Y; X <-> Y")
INSTRUMENT = Graph.parse("Z -> X -> Y; X <-> Y")
NAPKIN = Graph.parse("W -> Z -> X -> Y; W <-> X; W <-> Y")
CONTRAST = "E(Y | do(X=1)) - E(Y | do(X=0))"


def counted(names, counts):
    """A table with so many rows of each combination of binary states."""
    rows = np.repeat(list(product((0, 1), repeat=len(names))), counts, axis=0).astype(np.int16)
    return Table.of([Categorical(name, ("0", "1"), rows[:, i]) for i, name in enumerate(names)])


def blanked(table, name, rows):
    blank = replace(table[name], codes=np.where(rows, -1, table[name].codes).astype(np.int16))
    return replace(table, columns=tuple(blank if c.name == name else c for c in table.columns))


def holds(found, truth):
    low, high = column(found, "interval").T
    return (low - 1e-9 <= truth) & (truth <= high + 1e-9)


def test_kidney_stones():
    table = counted("XZY", [6, 81, 71, 192, 36, 234, 25, 55])
    found = answer(BACK_DOOR, "P(Y=1 | do(X))", table=table)
    assert column(found) == pytest.approx([0.8325, 0.7789], abs=5e-5)
    assert column(answer(fit(BACK_DOOR, table), found.query)) == pytest.approx(column(found))
    assert (found.identified, found.value, found.rows[1].at) == (True, None, {"X": "1"})
    assert "no hidden common causes" in found.assumptions
    record = json.loads(json.dumps(found.to_json(), allow_nan=False))
    assert record["rows"][0]["interval"] == list(found.rows[0].interval)
    assert (record["formula"], record["rows"][0]["bounds"]) == (found.formula, None)


@pytest.mark.parametrize(
    ("name", "bounds"), [("lipid", (0.3913, 0.7792)), ("vitamin_a", (-0.1946, 0.0054))]
)
def test_published_instrument_bounds(data, name, bounds):
    graph, table = Graph.parse("z -> x -> y; x <-> y"), read_table(data / f"tables/{name}.csv")
    found = answer(graph, "E(y | do(x=1)) - E(y | do(x=0))", table=table)
    assert (found.identified, found.value) == (False, None)
    assert found.bounds == pytest.approx(bounds, abs=5e-5)


def test_a_network_answers_do_with_evidence_exactly():
    generator = random.Random(0)
    for seed in range(30):
        world = World(random_admg(generator, 5, confounding=0), seed, states=(2, 3))
        query = random_query(generator, world.graph.nodes, given=(0, 1))
        found = answer(world.network, query)
        assert column(found) == pytest.approx(world.truth(query))
        assert found.rows[0].interval is None


@pytest.mark.parametrize(
    "query",
    [
        "P(V5 | do(V0, V1, V2, V3), V4)",
        "P(V5=1, V4 | do(V0), V2=0, V3)",
        "P(V5=1, V1=0 | do(V2=1), V3)",
        "P(V4, V5 | V1, do(V3))",
    ],
)
def test_a_network_answers_every_mix_of_set_seen_and_open_variables(query):
    network = random_network(1, 6, zeros=0)
    (term,) = parse_query(query).terms
    for row in answer(network, query).rows[::7]:
        outcomes, do, given = (
            {one.variable: one.value or row.at[one.variable] for one in part}
            for part in (term.outcomes, term.do, term.given)
        )
        law = exact(network, list(outcomes), given, do)
        assert row.value == pytest.approx(law[tuple(map(int, outcomes.values()))])


def test_a_fitted_networks_own_bounds_hold_those_of_its_answers():
    opened = 0
    for seed in range(25):
        truth = random_network(seed, 5, zeros=0.4)
        network = fit(truth.graph, truth.sample(300))
        name = max(truth.variables, key=lambda name: len(truth.graph.ancestors(name)))
        if not (do := dict.fromkeys(truth.graph.parents(name)[:1], "0")):
            continue
        own = network.marginal(name, do=do)["0"]
        found = answer(network, f"P({name}=0 | do({next(iter(do))}=0))")
        if isinstance(own, Unknown) and found.bounds:
            opened += 1
            assert found.bounds[0] == pytest.approx(own.bounds[0])
            assert found.bounds[1] <= own.bounds[1] + 1e-9
        elif found.identified and not isinstance(own, Unknown):
            assert found.value == pytest.approx(own)
    assert opened


def test_an_answer_with_too_many_rows_is_refused_at_once():
    code = """
import numpy as np
states = np.random.default_rng(0).integers(0, 9, (7, 500))
table = {f"Z{i}": own for i, own in enumerate(states)} | {"Y": np.arange(500.0)}
docause.ask(docause.Graph([(z, "->", "Y") for z in table if z != "Y"]), %r, data=table)
"""
    assert "100,000 rows" in refusal(code % "P(Z0, Z1, Z2, Z3, Z4, Z5, Z6)", seconds=10)
    assert "500 rows" in refusal(code % "E(Y | do(Z0, Z1, Z2))", seconds=10)


def test_categorical_rows_are_answered_without_loading_the_compiler():
    code = """
import sys, docause
rows = {"X": [0, 1] * 20, "Y": [0, 0, 1, 1] * 10, "Z": list("abbab") * 8}
docause.ask(docause.Graph.parse("Z -> X -> Y; Z -> Y"), "P(Y | do(X))", data=rows)
print(*(name in sys.modules for name in ("numba", "scipy")))
"""
    assert run_capped(code).stdout.split() == ["False", "False"]


def test_the_effect_on_the_treated_is_that_of_their_own_covariates():
    world = World(BACK_DOOR, 3)
    truth = world.law("Y", (), "XZ")[1, 0] @ world.law("Z", (), "X")[:, 1]
    query = "E(Y | do(X=0)) among X=1"
    assert answer(world.network, query).value == pytest.approx(truth)
    assert holds(answer(BACK_DOOR, query, table=world.rows(5000)), truth).all()


def test_evidence_of_probability_zero_gets_no_posterior():
    states = ("0", "1")
    coin = ConditionalTable("A", states, (), np.array([0.5, 0.5]))
    copy = ConditionalTable("B", states, ("A",), np.eye(2))
    network = Network([coin, copy, ConditionalTable("Y", states, ("B",), np.full((2, 2), 0.5))])
    with pytest.raises(InputError, match="B=1 has probability zero"):
        answer(network, "P(Y=1 | do(A=0), B=1)")
    ranging = answer(network, "P(Y=1 | do(A=0), B)")
    assert (ranging.identified, [row.at for row in ranging.rows]) == (True, [{"B": "0"}])
    for found in (
        answer(network.graph, "P(Y=1 | do(A=0), B=1)", table=network.sample(200)),
        answer(fit(network.graph, network.sample(200)), "P(Y=1 | do(A=0), B=1)"),
    ):
        assert (found.value, found.bounds) == (None, (0, 1))


def test_random_models_give_the_truth_or_bounds_around_it():
    rounds = 60
    generator, inside, identified = random.Random(1), [], 0
    for seed in range(rounds):
        world = World(random_admg(generator, 5, confounding=0.3), seed)
        query = random_query(generator, world.graph.nodes, given=(0, 0, 1))
        found = answer(world.graph, query, table=world.rows(20_000))
        inside.append(holds(found, world.truth(query)).mean())
        identified += found.identified
        low, high = column(found, "interval").T
        assert np.all((low - 0.04 < world.truth(query)) & (world.truth(query) < high + 0.04)), seed
    assert np.mean(inside) > 0.92
    assert 0.3 * rounds < identified < 0.9 * rounds


@pytest.mark.parametrize("graph", [BACK_DOOR, NAPKIN, Graph.parse("X -> M -> Y; X <-> Y")])
def test_intervals_cover_the_truth_about_95_times_in_100(graph):
    world = World(graph, 1)
    rows, truth = world.rows(400 * 600), world.law("Y", "X")[1, 1]
    tables = (rows.take(slice(start, None, 400)) for start in range(400))
    assert_covers((answer(graph, "P(Y=1 | do(X=1))", table=table) for table in tables), truth)


def test_covariates_with_no_edge_between_them_are_not_taken_to_be_independent():
    u, v, w, z = np.random.default_rng(0).random((4, 20_000))
    a, b = u < 0.5, (u < 0.5) ^ (v < 0.1)
    x = w < 0.3 + 0.4 * a
    table = read_table({"A": a, "B": b, "X": x, "Y": z < 0.1 + 0.8 * x * a * b})
    for edges in ("A -> X; B -> X", "A -> X"):
        found = answer(Graph.parse(f"{edges}; A -> Y; B -> Y; X -> Y"), CONTRAST, table=table)
        assert found.value == pytest.approx(0.36, abs=0.02)


def test_the_napkin_is_not_plain_conditioning():
    def bias(world):
        return abs(world.law("Y", "X") - world.law("Y", (), "X"))[1, 1]

    world = max((World(NAPKIN, seed) for seed in range(60)), key=bias)
    found = answer(NAPKIN, "P(Y=1 | do(X=1))", table=world.rows(100_000))
    assert abs(found.value - world.law("Y", "X")[1, 1]) < bias(world) / 4


def test_a_bow_gets_manskis_bounds_and_no_number():
    found = answer(BOW, CONTRAST, table=counted("XY", [30, 10, 20, 40]))
    assert (found.identified, found.value, found.formula) == (False, None, None)
    assert found.bounds == pytest.approx((0.4 - 0.1 - 0.6, 0.4 + 0.4 - 0.1))


def test_a_confounder_declared_after_fitting_is_not_ignored():
    table = World(BOW, 0).rows(1000)
    assert answer(fit(Graph.parse("X -> Y"), table), CONTRAST).identified
    assert not answer(BOW, CONTRAST, table=table).identified


def test_instrument_bounds_equal_those_over_all_sixteen_types():
    types = list(product(product((0, 1), repeat=2), repeat=2))
    cells = list(product((0, 1), repeat=3))
    matrix = np.array(
        [[takes[z] == x and has[x] == y for takes, has in types] for z, x, y in cells]
    )
    effect = np.array([has[1] - has[0] for _, has in types])
    for seed in range(15):
        counts = matrix @ np.random.default_rng(seed).multinomial(400, np.ones(16) / 16) ** 2
        ends = [
            s * linprog(s * effect, A_eq=matrix, b_eq=counts / counts[:4].sum()).fun
            for s in (1, -1)
        ]
        found = answer(INSTRUMENT, CONTRAST, table=counted("ZXY", counts))
        assert found.bounds == pytest.approx(ends, abs=1e-6)


def test_rows_that_refute_an_instrument_get_bounds_without_it():
    found = answer(INSTRUMENT, CONTRAST, table=counted("ZXY", [900, 10, 40, 50, 10, 900, 50, 40]))
    assert found.bounds[1] - found.bounds[0] == pytest.approx(1)
    assert any("can't be an instrument" in note for note in found.notes)


def test_a_treatment_never_seen_in_a_stratum_gives_bounds():
    table = counted("ZXY", [100, 100, 50, 150, 300, 300, 0, 0])
    for found in (
        answer(BACK_DOOR, "P(Y=1 | do(X))", table=table),
        answer(fit(BACK_DOOR, table), "P(Y=1 | do(X))"),
    ):
        assert (found.identified, found.rows[0].value, found.rows[1].value) == (False, 0.5, None)
        assert found.rows[1].bounds == pytest.approx((0.3, 0.9))
        assert "Y where X=1, Z=1" in found.notes[0]


def test_a_rare_unseen_stratum_only_widens_the_interval():
    whole, gapped = (
        answer(BACK_DOOR, "P(Y=1 | do(X=1))", table=counted("ZXY", [250] * 4 + rare))
        for rare in ([0] * 4, [8, 7, 0, 0])
    )
    assert gapped.identified
    assert np.ptp(gapped.interval) > np.ptp(whole.interval) + 0.01


def test_bounds_hold_for_every_way_to_fill_the_unseen_rows():
    generator, numbers, opened = random.Random(2), np.random.default_rng(0), 0
    for seed in range(40):
        world = World(random_admg(generator, 5, density=0.7, confounding=0), seed, states=(2, 3))
        fitted, query = fit(world.graph, world.rows(25)), random_query(generator, world.graph.nodes)
        found = answer(fitted, query)
        low, high = np.transpose([row.bounds or row.interval for row in found.rows])
        opened += not found.identified
        for _ in range(5):
            world.network = Network(
                replace(
                    own,
                    probabilities=np.where(own.unseen[..., None], filling, own.normalised) + 1e-13,
                )
                for own in fitted.tables.values()
                for filling in [numbers.dirichlet([0.05] * len(own.states), own.unseen.shape)]
            )
            truth = world.truth(query)
            assert np.all((low - 1e-4 <= truth) & (truth <= high + 1e-4)), (seed, query)
    assert opened > 10


def test_experiments_in_the_table_identify_what_observation_cannot():
    graph = Graph.parse("Z -> X -> Y; Z <-> X; Z <-> Y")
    world = World(graph, 4)
    assert not answer(graph, "P(Y | do(X))", table=world.rows(3000)).identified
    for target in "XZ":
        found = answer(graph, "P(Y | do(X))", table=world.rows(20_000, None, {target: None}))
        assert f"do({target})" in found.formula
        assert column(found) == pytest.approx(world.law("Y", "X").ravel(), abs=0.02)


def test_an_experiment_at_one_value_says_nothing_of_the_other():
    world = World(BOW, 1)
    found = answer(BOW, "P(Y=1 | do(X))", table=world.rows(4000, None, {"X": "1"}))
    assert found.rows[1].value == pytest.approx(world.law("Y", "X")[1, 1], abs=0.03)
    assert found.rows[0].bounds == answer(BOW, "P(Y=1 | do(X=0))", table=world.rows(4000)).bounds


def test_an_experiment_on_the_cause_settles_a_class_and_rows_are_pooled_rightly():
    world = World(BACK_DOOR, 5)
    table = world.rows(10_000, None, {"X": None}, {"Z": "1"}, {"Y": "0"})
    for graph in (BACK_DOOR, Graph.parse("Z -- X; X -- Y; Z -- Y")):
        found = answer(graph, "P(Y | do(X))", table=table)
        assert column(found) == pytest.approx(world.law("Y", "X").ravel(), abs=0.02)
    only_experiments = answer(
        BACK_DOOR, found.query, table=world.rows(10_000, {"Z": None}, {"Y": None})
    )
    assert column(only_experiments) == pytest.approx(column(found), abs=0.03)


def test_an_experiment_need_not_hold_every_column():
    graph = Graph.parse("X -> M -> Y; X <-> M; X <-> Y")
    world = World(graph, 2)
    table = concat([world.rows(500), world.rows(10_000, {"X": None}).select("XY")])
    found = answer(graph, "P(Y | do(X))", table=table)
    assert column(found) == pytest.approx(world.law("Y", "X").ravel(), abs=0.02)


def test_blanks_that_depend_on_the_outcome_do_not_bias_the_answer():
    table = counted("ZXY", [4000, 1000, 500, 500, 200, 800, 500, 4500])
    lost = (table["Y"].codes == 1) & (np.arange(len(table)) % 5 > 0)
    found = answer(BACK_DOOR, "P(Y=1 | do(X))", table=blanked(table, "Z", lost))
    assert column(found) == pytest.approx([0.5, 0.7], abs=0.005)


def test_each_member_fills_the_blanks_by_its_own_reading_of_the_experiments():
    graph, world = Graph.parse("X -- Y"), World(Graph.parse("Y -> X"), 3)
    table = world.rows(4000, None, {"X": "1"})
    table = blanked(table, "Y", np.arange(len(table)) % 3 == 0)
    dags = [Graph.parse(text) for text in ("X -> Y", "Y -> X")]
    each = sorted(answer(dag, "P(Y=1 | do(X=0))", table=table).value for dag in dags)
    assert answer(graph, "P(Y=1 | do(X=0))", table=table).bounds == pytest.approx(each)


def test_a_node_that_the_table_lacks_is_hidden_or_an_error():
    table = World(BACK_DOOR, 0).rows(500)
    hidden = answer(BACK_DOOR, CONTRAST, table=table.select("XY"))
    assert hidden.bounds == answer(BOW, CONTRAST, table=table).bounds
    assert any("hidden" in note and "Z" in note for note in hidden.notes)
    with pytest.raises(InputError, match="no column 'z'; did you mean 'Z'"):
        answer(Graph.parse("z -> X -> Y; z -> Y"), CONTRAST, table=table)
    with pytest.raises(InputError, match="no column 'Y'"):
        answer(BACK_DOOR, CONTRAST, table=table.select("XZ"))


def test_rows_from_an_experiment_outside_the_graph_are_left_out():
    world = World(Graph.parse("X -> Y; W -> Y"), 0)
    found = answer(Graph.parse("X -> Y"), CONTRAST, table=world.rows(500, None, {"W": "1"}))
    assert found.value == answer(Graph.parse("X -> Y"), CONTRAST, table=world.rows(500)).value
    assert "500 rows were left out" in found.notes[0]


def test_an_outcome_with_thirty_causes_needs_no_table_over_them():
    causes = [f"C{i}" for i in range(30)]
    graph = Graph([*BACK_DOOR.edges, *((name, "->", "Y") for name in causes)])
    noise = World(Graph([], nodes=causes), 0).rows(700)
    small = counted("XZY", [6, 81, 71, 192, 36, 234, 25, 55])
    found = answer(graph, "P(Y=1 | do(X=0))", table=Table.of(small.columns + noise.columns))
    assert found.value == pytest.approx(0.8325, abs=5e-5)
    with pytest.raises(LimitError, match="give some of the variables a value"):
        answer(graph, f"P({', '.join(causes)})", table=Table.of(small.columns + noise.columns))


def test_order_of_rows_and_columns_changes_nothing():
    table = World(NAPKIN, 0).rows(800)
    shuffled = table.take(np.random.default_rng(0).permutation(800)).select("YXZW")
    assert answer(NAPKIN, CONTRAST, table=table) == answer(NAPKIN, CONTRAST, table=shuffled)


def test_means_take_the_numbers_that_states_spell():
    network = Network([ConditionalTable("Y", ("-1", "2.5"), (), np.array([0.2, 0.8]))])
    assert answer(network, "E(Y)").value == pytest.approx(exact(network, "Y") @ [-1, 2.5])
    with pytest.raises(InputError, match="has the state 'no'"):
        answer(Network([ConditionalTable("Y", ("no", "yes"), (), np.array([0.2, 0.8]))]), "E(Y)")
