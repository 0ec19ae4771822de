import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.models.fitting.fitting import fit
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network
from docause.tables.combining import concat
from docause.tables.reading import read_table
from docause.tables.table import Regime
from tests.oracles.continuous import CONTRAST, assert_covers, near, noises, table_of

BACK_DOOR = Graph.parse("Z -> X -> Y; Z -> Y")


def test_adjustment_follows_bends_and_tells_everyone_from_the_treated():
    z, a, b, *_ = noises(0)
    x = z + 2 * a > 0
    table = table_of(Z=z, X=x, Y=x * (2 + z) + np.sin(2 * z) + z**2 + b)
    assert near(answer(BACK_DOOR, CONTRAST, table=table), 2, 0.25)
    assert near(answer(BACK_DOOR, f"{CONTRAST} among X=1", table=table), 2 + z[x].mean(), 0.3)
    assert near(answer(BACK_DOOR, "E(Y | do(X=1), Z=1) - E(Y | do(X=0), Z=1)", table=table), 3, 0.6)


def test_intervals_cover_the_truth_about_95_times_in_100():
    def table(seed):
        z, a, b, *_ = noises(seed, 400)
        x = z + 2 * a > 0
        return table_of(Z=z, X=x, Y=x * (1 + z) + 2 * z + b)

    assert_covers((answer(BACK_DOOR, CONTRAST, table=table(seed)) for seed in range(400)), 1)


def test_a_dose_is_answered_inside_its_range_and_not_beyond():
    z, a, b, *_ = noises(1)
    table = table_of(Z=z, X=z + a, Y=(z + a) ** 2 + 3 * z + b)
    assert near(answer(BACK_DOOR, "E(Y | do(X=2.5))", table=table), 6.25, 0.5)
    assert not answer(BACK_DOOR, "E(Y | do(X=25))", table=table).identified
    tied = table_of(Z=z, X=2 * z, Y=z + b)
    assert not answer(BACK_DOOR, CONTRAST, table=tied).identified


def test_a_chance_is_adjusted_for_a_continuous_confounder():
    z, a, b, *_ = noises(2)
    x = z + 2 * a > 0
    found = answer(BACK_DOOR, "P(Y=1 | do(X=0))", table=table_of(Z=z, X=x, Y=x + z + b > 0))
    assert near(found, 0.5, 0.06)


@pytest.mark.parametrize("edge", [0.0, 1.2])
def test_no_overlap_means_bounds(edge):
    z, a, b, *_ = noises(3)
    x = (a > 0) & (z < edge)
    table = table_of(Z=z, X=x, Y=x * np.where(z < edge, 1, -2) + z + b)
    found = answer(BACK_DOOR, CONTRAST, table=table)
    assert (found.identified, found.value) == (False, None)
    assert found.bounds == (-np.inf, np.inf)
    low, high = found.rows[0].if_in_range
    assert low < 1 - 3 * np.mean(z >= edge) < high
    chance = answer(BACK_DOOR, "P(Y>0 | do(X=1))", table=table)
    assert 0 < chance.bounds[0] < np.mean(np.where(z < edge, 1, -2) + z + b > 0) < chance.bounds[1]
    assert any("overlap fails" in note for note in found.notes)
    assert near(answer(BACK_DOOR, f"{CONTRAST} among X=1", table=table), 1, 0.3)


def test_an_empty_stratum_means_bounds_for_a_continuous_outcome_too():
    z, a, b, *_ = noises(4)
    x = (a > 0) & (z < 1)
    assert not answer(BACK_DOOR, CONTRAST, table=table_of(Z=z > 1, X=x, Y=x + b)).identified


def test_a_bow_gives_manskis_bounds_until_an_experiment_comes():
    u, a, b, c, _ = noises(7)
    x, graph = u + a > 0, Graph.parse("X -> Y; X <-> Y")
    y = x + u + b
    found = answer(graph, "E(Y | do(X=1))", table=table_of(X=x, Y=y))
    ends = [np.where(x, y, end).mean() for end in (y.min(), y.max())]
    assert found.bounds == (-np.inf, np.inf)
    assert found.to_json()["rows"][0]["if_in_range"] == pytest.approx(ends, abs=0.01)
    chance, seen = answer(graph, "P(Y>=1 | do(X=1))", table=table_of(X=x, Y=y)), x & (y >= 1)
    assert chance.bounds == pytest.approx((seen.mean(), np.mean(seen | ~x)))
    trial = table_of(Regime(("X",)), X=c > 0, Y=(c > 0) + u + b)
    assert near(answer(graph, CONTRAST, table=concat([table_of(X=x, Y=y), trial])), 1, 0.25)


def test_any_formula_gives_the_mean_of_a_continuous_outcome():
    u, v, a, b, c = noises(8, 20_000)
    w = u + v > 0
    z = w + a > 0.5
    x = z + u + b > 0.5
    graph = Graph.parse("W -> Z -> X -> Y; W <-> X; W <-> Y")
    found = answer(graph, CONTRAST, table=table_of(W=w, Z=z, X=x, Y=x + 2 * v + c))
    assert near(found, 1, 0.25)


def test_an_outcome_that_was_always_set_has_no_range_to_bound_it_by():
    x, y, *_ = noises(0, 50)
    with pytest.raises(InputError, match="Y was set in every row"):
        answer(Graph.parse("X -> Y"), CONTRAST, table=table_of(Regime(("Y",)), X=x, Y=y))


def test_an_open_direction_gives_bounds():
    x, b, *_ = noises(9)
    found = answer(Graph.parse("X -- Y"), CONTRAST, table=table_of(X=x, Y=2 * x + b))
    assert found.bounds == pytest.approx((0, 2), abs=0.1)


def test_many_categorical_confounders_are_spanned_by_a_model():
    generator = np.random.default_rng(0)
    flags = {f"Z{i}": generator.random(3000) < 0.5 for i in range(14)}
    pull = (sum(flags.values()) - 7) / 20
    x = generator.random(3000) < 0.5 + pull
    table = table_of(X=x, Y=generator.random(3000) < 0.4 + 0.2 * x + pull, **flags)
    graph = Graph([("X", "->", "Y"), *((z, "->", end) for z in flags for end in "XY")])
    assert near(answer(graph, CONTRAST, table=table), 0.2, 0.1)


def test_gaussian_networks_answer_means():
    def line(name, switches, inputs, intercepts, weights):
        ones = np.ones(np.shape(intercepts))
        return LinearGaussian(name, switches, inputs, np.array(intercepts), np.array(weights), ones)

    coin = ConditionalTable("S", ("a", "b"), (), np.array([0.25, 0.75]))
    x = line("X", ("S",), (), [0, 3], [[], []])
    y = line("Y", ("S",), ("X",), [1, 5], [[2], [-1]])
    network = Network([coin, x, y, line("D", (), ("Y",), 0, [1])])
    truth = 0.25 * (1 + 2 * 1.5) + 0.75 * (5 - 1.5)
    assert answer(network, "E(Y | do(X=1.5))").value == pytest.approx(truth)
    assert answer(network, "E(Y | do(X=1.5), S=a, D=6)").value == pytest.approx(5)
    rows = network.sample(3000)
    assert near(answer(fit(network.graph, rows), "E(Y | do(X=1.5))"), truth, 0.3)
    assert near(answer(network.graph, "E(Y | do(X=1.5), S=a, D=6)", table=rows), 5, 0.8)
    for query, message in [("P(Y)", "ask for its mean"), ("E(Y | do(X))", "needs a number")]:
        with pytest.raises(InputError, match=message):
            answer(network, query)


def test_lalonde(data):
    query = "E(re78 | do(treat=1)) - E(re78 | do(treat=0))"
    trial = read_table(data / "tables/lalonde_experiment.csv")
    found = answer(Graph.parse("treat -> re78"), query, table=trial)
    assert found.value == pytest.approx(1794.34, abs=0.01)
    table = read_table(data / "tables/lalonde_observational.csv")
    covariates = [name for name in table.names if name not in ("treat", "re78")]
    edges = [(name, "->", end) for name in covariates for end in ("treat", "re78")]
    treated = answer(
        Graph([*edges, ("treat", "->", "re78")]), f"{query} among treat=1", table=table
    )
    assert treated.interval[0] < 1794 < treated.interval[1] < 4000


def holds(found, truth):
    return found.interval[0] <= truth <= found.interval[1]


@pytest.mark.parametrize("shape", [lambda z: np.sin(3 * z), lambda z: 2.0 * (z > 0.3) - 1])
def test_a_confounder_that_waves_or_steps_is_adjusted_for(shape):
    z, a, b, *_ = noises(2, 2000)
    x = shape(z) + a > 0
    assert near(
        answer(BACK_DOOR, CONTRAST, table=table_of(Z=z, X=x, Y=x + 3 * shape(z) + b)), 1, 0.4
    )


@pytest.mark.parametrize(
    ("response", "truth"),
    [(lambda x, z: 2 * np.sin(3 * x) + z, 2 * np.sin(3)), (lambda x, z: x * z * z, 1)],
)
def test_a_dose_follows_a_response_that_is_no_polynomial_or_differs_between_units(response, truth):
    z, a, b, *_ = noises(3, 2000)
    x = 0.8 * z + 0.6 * a
    table = table_of(Z=z, X=x, Y=response(x, z) + b / 2)
    assert near(answer(BACK_DOOR, "E(Y | do(X=1))", table=table), truth, 0.4)


def test_a_dose_in_a_gap_between_those_seen_gets_bounds():
    z, a, b, *_ = noises(4, 500)
    table = table_of(Z=z, X=3 * np.sign(a) + a / 5, Y=z + b)
    assert answer(BACK_DOOR, "E(Y | do(X=0))", table=table).value is None
    assert near(answer(BACK_DOOR, "E(Y | do(X=3.1))", table=table), 0, 0.5)


@pytest.mark.parametrize(
    ("response", "truth"), [(lambda z, d: z**2 + d, 0.5), (lambda z, d: z + np.exp(d), np.exp(0.5))]
)
def test_a_number_that_the_cause_affects_can_be_a_condition(response, truth):
    z, b, c, d, _ = noises(5, 1000)
    table = table_of(Z=z, X=z + b, M=2 * z + b + c, Y=response(z, d))
    graph = Graph.parse("Z -> X -> M -> Y; Z -> M; Z -> Y")
    assert near(answer(graph, "E(Y | do(X=0), M=0)", table=table), truth, 0.4)


def test_an_event_that_one_arm_never_shows_still_has_a_chance():
    z, a, b, *_ = noises(6, 200)
    found = answer(BACK_DOOR, "P(Y=1 | do(X=1))", table=table_of(Z=z, X=a > 0, Y=(a < 0) & (b > 0)))
    assert 0.02 < found.interval[1] < 0.06


@pytest.mark.parametrize(("state", "asked"), [(0, "Y=1"), (False, "Y=1"), ("ill", "Y=not ill")])
def test_an_outcome_with_one_state_is_not_certain(state, asked):
    table = read_table({"X": [0, 1] * 40, "Y": [state] * 80})
    found = answer(Graph.parse("X -> Y"), f"P({asked} | do(X=True))", table=table)
    assert found.value == 0
    assert 0.03 < found.interval[1] < 0.12


def test_a_treatment_that_nobody_had_gets_bounds():
    table = read_table({"X": [0] * 80, "Y": [0, 1] * 40})
    assert answer(Graph.parse("X -> Y"), "P(Y=1 | do(X=1))", table=table).bounds == (0, 1)


def test_blanks_in_a_covariate_that_depend_on_the_outcome_are_weighted_for():
    z, a, b, c, _ = noises(7, 20_000)
    x = z + 2 * a > 0
    y = x + 2 * z + b
    blank = (y > 1) & (c > -0.5)
    found = answer(BACK_DOOR, CONTRAST, table=table_of(Z=np.where(blank, np.nan, z), X=x, Y=y))
    assert holds(found, 1)
    assert "missing values in Z depend only on X, Y" in found.assumptions


def test_blanks_in_the_outcome_that_depend_on_a_mediator_are_weighted_for():
    z, a, b, c, d = noises(8, 10_000)
    x = z + 2 * a > 0
    m = x + d
    table = table_of(Z=z, X=x, M=m, Y=np.where(m * x + 1.5 * c > 1, np.nan, m + z + b / 2))
    assert near(answer(Graph.parse("Z -> X -> M -> Y; Z -> Y"), CONTRAST, table=table), 1, 0.2)


def test_blanks_among_states_that_follow_a_continuous_column_are_weighted_for():
    a, b, c, d, _ = noises(9, 10_000)
    y = b < (a > 0)
    w = 2 * y + c
    table = read_table({"X": a > 0, "Y": np.where(w + 2 * d > 1.5, np.nan, y), "W": w})
    assert near(answer(Graph.parse("X -> Y -> W"), "P(Y=1 | do(X=0))", table=table), 0.5, 0.045)


def test_a_kind_of_row_that_is_never_complete_leaves_the_answer_open():
    z, a, b, *_ = noises(9)
    table = table_of(Z=z, X=a > 0, Y=np.where(z > 0.5, np.nan, (a > 0) + b))
    found = answer(BACK_DOOR, CONTRAST, table=table)
    assert found.value is None
    assert any("never records Y" in note for note in found.notes)


def test_a_value_that_many_rows_have_is_not_smoothed_over():
    z, a, b, *_ = noises(13, 6000)
    hour = np.floor((a * 100) % 24)
    table = table_of(Z=z, X=hour, Y=np.sin(hour / 3) + 2 * (hour == 8) + z + b)
    assert near(answer(BACK_DOOR, "E(Y | do(X=8))", table=table), np.sin(8 / 3) + 2, 0.4)


def test_a_threshold_is_the_mean_of_passing_it():
    z, a, b, *_ = noises(10)
    x = z + 2 * a > 0
    y = np.round(2 * (x + z + b))
    for sign, passes in [(">", y > 1), (">=", y >= 1), ("<", y < 1), ("<=", y <= 1)]:
        for covariate in (z, z > 0):
            table, marked = (table_of(Z=covariate, X=x, Y=own) for own in (y, passes))
            found = answer(BACK_DOOR, f"P(Y{sign}1 | do(X=1))", table=table)
            assert found.value == pytest.approx(
                answer(BACK_DOOR, "E(Y|do(X=1))", table=marked).value
            )
    between = answer(BACK_DOOR, "P(Y>0 | do(X=1)) - P(Y>2 | do(X=1))", table=table)
    assert between.value > 0.15
    assert found.formula == "sum_{Z} P(Y<=1 | X=1, Z) P(Z)"


def test_a_networks_threshold_equals_the_share_of_its_samples():
    coin = ConditionalTable("S", ("1", "4"), (), np.array([0.25, 0.75]))
    network = Network([coin, LinearGaussian("Y", ("S",), (), [0, 3], [[], []], [1, 4])])
    values = network.sample(200_000)["Y"].values
    assert answer(network, "P(Y>1)").value == pytest.approx(np.mean(values > 1), abs=0.004)
    assert answer(network, "P(Y<=1)").value == pytest.approx(np.mean(values <= 1), abs=0.004)
    assert answer(network, "P(S>=2)").value == pytest.approx(0.75)


def test_the_chances_of_all_states_under_a_dose_add_up_to_one():
    z, a, b, *_ = noises(11, 1000)
    table = read_table({"Z": z, "X": z + a, "Y": np.digitize(2 * z + a + b, [-1, 1])})
    rows = answer(BACK_DOOR, "P(Y | do(X=0))", table=table).rows
    assert sum(row.value for row in rows) == pytest.approx(1)
    truths = np.bincount(np.digitize(z + b, [-1, 1])) / 1000
    assert [row.value for row in rows] == pytest.approx(truths, abs=0.08)


def test_a_product_of_two_among_many_confounders_is_found_whatever_the_order_of_many_rows():
    generator = np.random.default_rng(0)
    z, (a, b) = generator.standard_normal((25, 12_000)), noises(1, 12_000)[:2]
    pull = z[23] * z[24]
    x = pull + 3 * a > 0
    table = table_of(X=x, Y=x + pull + b, **{f"Z{i}": own for i, own in enumerate(z)})
    graph = Graph([("X", "->", "Y"), *((f"Z{i}", "->", end) for i in range(25) for end in "XY")])
    found = answer(graph, CONTRAST, table=table)
    assert near(found, 1, 0.1)
    shuffled = answer(graph, CONTRAST, table=table.take(generator.permutation(12_000)))
    assert shuffled.interval == pytest.approx(found.interval, abs=1e-7)
