import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from docause.base.errors import InputError, LimitError
from docause.graphs.graph import Graph
from docause.models.fitting.fitting import fit
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network
from docause.native.junction_tree import triangulation
from docause.tables.table import Categorical, Regime, Table
from tests.oracles.networks import exact, network_on, random_network, weighed_table

BINARY = ("0", "1")


def cases(count, size=7):
    """Networks with zeros and one-state variables, under any mix of evidence and interventions."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        network = random_network(seed, size, states=(1, 2, 2, 3, 3, 5), zeros=0.3 * (seed % 2))
        evidence, do = {}, {}
        for name, states in network.states.items():
            if rng.random() < 0.25:
                evidence[name] = str(rng.choice(states))
            elif rng.random() < 0.15:
                evidence[name] = (3 * rng.random(len(states))).tolist()
            if rng.random() < 0.15:
                do[name] = str(rng.choice(states)) if rng.random() < 0.7 else None
        yield network, evidence, do, rng


def numbers(answer):
    return np.array(list(answer.values()))


def test_every_question_equals_the_joint_table():
    possible = 0
    for network, evidence, do, rng in cases(300):
        joint = weighed_table(network, evidence, do)
        assert network.probability(evidence, do=do) == pytest.approx(joint.sum(), rel=1e-9, abs=0)
        if not joint.any():
            continue
        possible += 1
        marginals = network.marginals(evidence, do=do)
        assert tuple(marginals) == network.variables
        for name, states in network.states.items():
            expected = exact(network, [name], evidence, do)
            for found in (marginals[name], network.marginal(name, evidence, do=do)):
                assert tuple(found) == states
                assert np.allclose(numbers(found), expected, rtol=1e-9, atol=0)
        names = rng.permutation(network.variables)[:3].tolist()
        expected = exact(network, names, evidence, do)
        for states, found in network.joint(names, evidence, do=do).items():
            assert math.isclose(found, expected[tuple(map(int, states))])
        best = network.most_probable(evidence, do=do)
        assert joint[tuple(map(int, best.states.values()))] == pytest.approx(joint.max())
        assert best.probability == pytest.approx(joint.max() / joint.sum())
    assert 200 < possible < 290


def test_impossible_evidence_is_named_and_nothing_more():
    for network, evidence, do, _ in cases(300):
        if weighed_table(network, evidence, do).any():
            continue
        for question in (
            network.marginals,
            network.most_probable,
            lambda evidence, do, network=network: network.marginal("V0", evidence, do=do),
        ):
            with pytest.raises(InputError, match="has probability zero") as caught:
                question(evidence, do=do)
        named = str(caught.value).split(" has probability")[0]
        blamed = {name: value for name, value in evidence.items() if f"{name}=" in named}
        assert not weighed_table(network, blamed, do).any()
        for spared in blamed:
            rest = {name: value for name, value in blamed.items() if name != spared}
            assert weighed_table(network, rest, do).any()


def test_rows_equal_single_questions():
    for seed in range(30):
        rng, network = np.random.default_rng(seed), random_network(seed, 7)
        columns = [
            Categorical(name, states[::-1], rng.integers(-1, 2, 20).astype(np.int16))
            for name, states in list(network.states.items())[:4]
        ]
        columns[0].codes[:] = rng.integers(0, 2, 20)
        regimes = (Regime(), Regime((columns[0].name,)))
        table = Table(tuple(columns), regimes, rng.integers(0, 2, 20).astype(np.int32))
        do = {network.variables[5]: "1" if seed % 2 else None}
        found = network.marginals_by_row(table, network.variables[seed % 5 :], do=do)
        logs = network.log_probability_by_row(table, do=do)
        for row in range(20):
            seen = {c.name: c.states[c.codes[row]] for c in columns if c.codes[row] >= 0}
            cut = do | {name: seen[name] for name in regimes[table.regime_codes[row]].cut}
            assert math.isclose(math.exp(logs[row]), weighed_table(network, seen, cut).sum())
            for name, lines in found.items():
                assert np.allclose(lines[row], exact(network, [name], seen, cut))


COPY = Network(
    [
        ConditionalTable("A", ("False", "True"), (), [0.5, 0.5]),
        ConditionalTable("B", BINARY, ("A",), np.eye(2)),
    ]
)


@pytest.mark.parametrize("library", [None, "pandas", "polars"])
def test_rows_from_a_frame_and_an_impossible_row(library):
    rows = {"A": [True, None, False, None], "B": [1, 0, 1, None]}
    rows = pytest.importorskip(library).DataFrame(rows) if library else rows
    assert np.exp(COPY.log_probability_by_row(rows)).tolist() == [0.5, 0.5, 0, 1]
    with pytest.raises(InputError, match="row 3: the evidence A=False, B=1 has probability zero"):
        COPY.marginals_by_row(rows)
    assert COPY.marginals_by_row([{"B": 1}, {}])["A"].tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize("value", [True, np.True_, 1, 1.0, np.int64(1)])
def test_numbers_and_truth_values_find_their_states(value):
    assert COPY.marginal("B", {"A": value}) == {"0": 0, "1": 1}
    assert COPY.marginal("A", {"B": value}) == {"False": 0, "True": 1}


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"a": "True"}, "unknown variable 'a'; did you mean 'A'"),
        ({"A": "Tru"}, "'A' has no state 'Tru'; did you mean 'True'"),
        ({"B": 2}, "'B' has no state 2"),
        ({"B": None}, "needs a state, or a weight for each of its 2 states"),
        ({"B": [1, -1]}, "must be 0 or more"),
        ({"B": {"0": 0}}, "not all 0"),
        ("B=1", "must be a mapping"),
    ],
)
def test_bad_evidence(evidence, message):
    with pytest.raises(InputError, match=message):
        COPY.marginals(evidence)


def test_thousands_of_children_that_disagree():
    sensor = [[0.99, 0.01], [0.01, 0.99]]
    children = [ConditionalTable(f"C{i}", BINARY, ("H",), sensor) for i in range(3002)]
    network = Network([ConditionalTable("H", BINARY, (), [0.5, 0.5]), *children])
    evidence = {f"C{i}": int(i >= 1500) for i in range(3001)}
    assert network.marginal("H", evidence)["1"] == pytest.approx(0.99)
    assert network.marginals(evidence)["C3001"]["1"] == pytest.approx(0.99**2 + 0.01**2)
    assert network.log_probability(evidence) == pytest.approx(1500 * math.log(0.0099) - math.log(2))
    assert network.most_probable(evidence).states["H"] == "1"


def test_a_long_hidden_chain_equals_the_forward_algorithm():
    move, emit = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([[0.8, 0.2], [0.1, 0.9]])
    seen = np.random.default_rng(0).integers(0, 2, 2000).tolist()
    tables, belief = [ConditionalTable("H0", BINARY, (), [0.5, 0.5])], np.full(2, 0.5)
    for step, state in enumerate(seen, 1):
        tables.append(ConditionalTable(f"H{step}", BINARY, (f"H{step - 1}",), move))
        tables.append(ConditionalTable(f"E{step}", BINARY, (f"H{step}",), emit))
        belief = belief @ move * emit[:, state]
        belief /= belief.sum()
    found = Network(tables).marginals({f"E{step}": state for step, state in enumerate(seen, 1)})
    assert np.allclose(numbers(found["H2000"]), belief)


def test_pearls_method_passes_messages_over_single_variables():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        pairs = [rng.permutation([node, rng.integers(node)]) for node in range(1, 9)]
        network = network_on(Graph([(f"V{a}", "->", f"V{b}") for a, b in pairs]), seed)
        evidence, do = {"V1": "0", "V7": "1"}, {"V3": "1"}
        for name, found in network.marginals(evidence, do=do, method="pearl").items():
            assert np.allclose(numbers(found), exact(network, [name], evidence, do))
        tree = network._asker.engine.polytree_plan.tree.reshape(triangulation.ROWS, -1)[:, 18:]
        sent = tree[triangulation.FIRST, :-1] >= 0
        assert np.diff(tree[triangulation.START])[sent].max() <= 1
    loop = network_on(Graph.parse("A -> B; B -> C; A -> C"), 0)
    with pytest.raises(InputError, match="needs a polytree"):
        loop.marginals(method="pearl")


def all_pairs(causes):
    """Each pair of causes has an effect, so the whole network's tree has one huge clique."""
    pairs = [(a, b) for a in range(causes) for b in range(a)]
    edges = [(f"C{cause}", "->", f"E{a}_{b}") for a, b in pairs for cause in (a, b)]
    return network_on(Graph(edges), 0, states=(2,))


@pytest.mark.parametrize("causes", [28, 45])
def test_pruning_answers_where_the_whole_tree_is_huge(causes):
    network = all_pairs(causes)
    assert network.inference_plan().work > 2**causes
    assert network.inference_plan(["C0"], {"E1_0": "1"}).work < 20
    small = Network([network.mechanisms[name] for name in ("C0", "C1", "E1_0")])
    found = network.marginals({"E1_0": "1"})["C0"]
    assert np.allclose(numbers(found), exact(small, ["C0"], {"E1_0": "1"}))


def test_past_the_limit_it_refuses_with_the_need():
    network = all_pairs(45)
    evidence = {name: "1" for name in network.variables if name.startswith("E")}
    for question in (network.marginals, network.probability, network.most_probable):
        with pytest.raises(LimitError, match=r"would need .* cells of work.* the limit is 2 GB"):
            question(evidence)
    with pytest.raises(LimitError, match=r"would need .* TB"):
        network.joint([f"C{cause}" for cause in range(45)])
    with pytest.raises(LimitError, match="the limit is 10 bytes"):
        COPY.marginal("B", memory_limit=10)


def test_sampled_marginals_report_an_honest_error():
    scores = []
    for network, evidence, do, rng in cases(60):
        if weighed_table(network, evidence, do).sum() > 0.05:
            found = network.approximate_marginals(evidence, do=do, n=4000, seed=rng.integers(999))
            for name, answer in found.items():
                for estimate, truth in zip(
                    answer.values(), exact(network, [name], evidence, do), strict=True
                ):
                    assert abs(estimate - truth) <= 5 * estimate.error + 1e-9
                    scores += [(estimate - truth) / estimate.error] if 0.05 < truth < 0.95 else []
    assert 0.8 < np.std(scores) < 1.2
    with pytest.raises(LimitError, match="impossible or too rare"):
        COPY.approximate_marginals({"A": True, "B": 0})


def test_a_new_mechanism_is_a_soft_intervention():
    noisy = replace(COPY.tables["B"], probabilities=[[0.8, 0.2], [0.4, 0.6]])
    assert COPY.marginal("A", {"B": 1}, do={"B": noisy})["True"] == pytest.approx(0.75)
    assert COPY.marginal("B", do={"A": {"True": 3, "False": 1}})["1"] == pytest.approx(0.75)


def test_threads_share_one_network():
    network, alone = random_network(3, 40), random_network(3, 40)
    questions = [{f"V{i % 40}": "0", f"V{i * 7 % 39}": "1"} for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(network.marginals, questions))
    assert found == list(map(alone.marginals, questions))


def test_threads_put_every_kind_of_question_to_one_fitted_network():
    truth = random_network(4, 12, zeros=0.2)
    size = len(truth.states["V0"])
    line = LinearGaussian("L", ("V0",), (), np.arange(size), np.zeros((size, 0)), np.ones(size))
    rows = Network([*truth.tables.values(), line]).sample(3000)
    graph = Graph([*truth.graph.edges, ("V0", "->", "L")], nodes=rows.names)

    def asked(network, row):
        seen = {name: np.asarray(rows[name])[row] for name in ("V3", "V7")}
        return repr(
            [
                network.marginals(seen),
                network.marginal("V1", {"L": row / 20, "V5": [1] * len(truth.states["V5"])}),
                network.joint(["V2", "V9"], do=seen),
                network.log_probability(seen),
                network.marginals_by_row([seen, {}], ["V0"]),
                list(network.sample(5, seed=row)["V4"]),
            ]
        )

    shared, alone = fit(graph, rows), fit(graph, rows)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(asked, [shared] * 40, range(40)))
    assert found == list(map(asked, [alone] * 40, range(40)))


@pytest.mark.parametrize("seed", range(6))
def test_large_cliques_give_the_marginals_of_a_plain_contraction(seed):
    """They go by products of matrices, whose sides seldom fill whole vectors."""
    generator = np.random.default_rng(seed)
    parents = {"A": "", "B": "A", "C": "A", "D": "AB", "E": "BC", "F": "CD", "G": "DE", "H": "AF"}
    parents |= {"I": "EH", "J": "GB", "K": "CI"}
    sizes = dict(zip(parents, generator.integers(9, 21, len(parents)).tolist(), strict=True))
    tables = {}
    for v, own in parents.items():
        cells = generator.random([sizes[u] for u in own + v])
        cells[..., 1:] *= cells[..., 1:] > seed % 2 * 0.8
        tables[v] = cells / cells.sum(axis=-1, keepdims=True)
    network = Network(
        ConditionalTable(v, tuple(map(str, range(sizes[v]))), tuple(own), tables[v])
        for v, own in parents.items()
    )
    likelihood = generator.random(sizes["J"])
    evidence = {"K": "0", "J": likelihood.tolist()}
    assert network.inference_plan(evidence=evidence).room
    operands = [*tables.values(), np.eye(sizes["K"])[0], likelihood]
    axes = ",".join([*(own + v for v, own in parents.items()), "K", "J"])
    for name, found in network.marginals(evidence).items():
        true = np.einsum(f"{axes}->{name}", *operands, optimize=("greedy", 10**7))
        assert list(found.values()) == pytest.approx(true / true.sum())
        assert network.marginal(name, evidence) == pytest.approx(found)
