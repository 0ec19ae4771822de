"""`explain`, against closed forms, enumeration and planted faults."""

import json
from itertools import permutations, product

import numpy as np
import pytest
from scipy.signal import lfilter

import docause
from docause import ConditionalTable, InputError, Network
from docause.cli.main import run

GRAPH = "A -> M -> Y; B -> Y; Y -> Z"
EFFECTS = {"A": 2.0, "M": 1.0, "B": -1.5, "Y": 1.0, "Z": 0.0}
"""Of each variable's noise on Y."""


def chain(rows, seed=0, rho=0.0, **shifts):
    noise = np.random.default_rng(seed).standard_normal((5, rows))
    for step in range(1, rows * bool(rho)):
        noise[:, step] = rho * noise[:, step - 1] + (1 - rho**2) ** 0.5 * noise[:, step]
    a, m, b, y, z = (own + shifts.get(name, 0) for name, own in zip(EFFECTS, noise, strict=True))
    m = m + 2 * a
    y = y + m - 1.5 * b
    return {"A": a, "M": m, "B": b, "Y": y, "Z": z + y}


def stacked(old, new):
    labels = ["May"] * len(next(iter(old.values()))) + ["June"] * len(next(iter(new.values())))
    return {name: np.append(old[name], new[name]) for name in old} | {"month": labels}


def change(source, outcome="Y", **keywords):
    return docause.explain(source, outcome, condition="month", baseline="May", **keywords)


def holds(found, truth, slack=0.0):
    spans = found.intervals
    return all(spans[n][0] - slack <= value <= spans[n][1] + slack for n, value in truth.items())


def test_drivers_have_signed_shares_of_the_variance():
    found = docause.explain(GRAPH, "Y", data=chain(3000))
    total = sum(effect**2 for effect in EFFECTS.values())
    truth = {name: effect * abs(effect) / total for name, effect in EFFECTS.items() if name != "Y"}
    assert list(found.shares) == list(found.intervals) == ["A", "B", "M", "Z"]
    assert found.shares == pytest.approx(truth, abs=0.025)
    assert sum(map(abs, found.shares.values())) + found.unexplained == pytest.approx(1)


def test_a_curve_that_turns_has_no_sign():
    x, noise = np.random.default_rng(1).standard_normal((2, 1500))
    found = docause.explain("X -> Y", "Y", data={"X": x, "Y": noise - x**2})
    assert found.shares["X"] == pytest.approx(2 / 3, abs=0.06)
    assert "No one sign holds for X" in str(found)


def test_a_rows_shares_are_its_noises_effects_and_add_up():
    rows, row = chain(3000), {"A": 0.5, "M": 6.0, "B": 1.0, "Y": 4.5}
    found = docause.explain(GRAPH, "Y", data=rows, row=row)
    assert found.shares == pytest.approx({"M": 5, "B": -1.5, "A": 1, "Y": 0, "Z": 0}, abs=0.2)
    assert sum(found.shares.values()) == pytest.approx(4.5 - rows["Y"].mean())


def test_a_row_that_breaks_a_formula_is_its_own_cause():
    a, b = np.random.default_rng(0).standard_normal((2, 300))
    rows = {"A": a, "B": b, "Y": a + b}
    found = docause.explain("A, B -> Y", "Y", data=rows, row={"A": 1, "B": 0, "Y": 8})
    assert found.shares == pytest.approx({"Y": 7, "A": 1 - a.mean(), "B": -b.mean()}, abs=0.01)


def test_a_change_goes_to_the_mechanisms_that_changed_whatever_the_column_order():
    rows = stacked(chain(1500), chain(1500, 1, M=1, B=0.4, Z=5))
    found = change(GRAPH, data=rows)
    assert found.significant == ["M", "B"]
    assert holds(found, {"M": 1, "B": -0.6, "A": 0, "Y": 0, "Z": 0}, slack=0.02)
    assert sum(found.shares.values()) == pytest.approx(np.diff(rows["Y"].reshape(2, -1).mean(1))[0])
    assert change(GRAPH, data=dict(reversed(rows.items()))) == found


def test_missing_cells_and_few_later_rows():
    rows = stacked(chain(600), chain(6, 1, M=8))
    rows["M"][:600:4] = np.nan
    found = change(GRAPH, data=rows)
    assert next(iter(found.shares)) == "M"
    assert holds(found, {"M": 8})


def test_a_cause_that_was_constant_until_the_fault_gets_its_share():
    errors = np.append(np.zeros(300), [3.5, 5.1, 4.2, 6.3, 5.9])
    rows = {"E": errors, "Y": 2 * errors + np.random.default_rng(0).standard_normal(305)}
    found = change("E -> Y", data=rows | {"month": np.where(errors, "June", "May")})
    assert found.shares == pytest.approx({"E": 10, "Y": 0}, abs=1)


def test_intervals_allow_for_autocorrelated_rows():
    covered = []
    for seed in range(8):
        rows = stacked(chain(400, seed, 0.85), chain(400, 50 + seed, 0.85))
        covered += [holds(change(GRAPH, data=rows), {name: 0}) for name in "AMBY"]
    assert np.mean(covered) > 0.88  # taken as independent, 42% would


def test_a_change_builds_up_through_a_lag():
    noise = np.random.default_rng(0).standard_normal((2, 3000))
    x, y = noise[0] + (np.arange(3000) >= 1500), noise[1]
    for step in range(1, 3000):
        y[step] += 0.7 * y[step - 1] + 0.6 * x[step - 1]
    rows = {"t": np.arange(3000), "X": x, "Y": y, "month": ["May"] * 1500 + ["June"] * 1500}
    found = change("X:1 -> Y; Y:1 -> Y; X", data=rows, time="t")
    assert found.shares == pytest.approx({"X": 2, "Y": 0}, abs=0.3)


def _inert(series, share):
    return lfilter([1], [1, -share], series)


def _service(fault, rows=1500):
    """A feeds M at once and M feeds Y a step later; each keeps much of its last value."""
    a, m, y = np.random.default_rng(3).standard_normal((3, rows))
    a = _inert(a, 0.9)
    m = _inert(m + 0.5 * a + fault, 0.8)
    return {"A": a, "M": m, "Y": _inert(y + np.append(0, m[:-1]), 0.7)}


@pytest.mark.parametrize("graph", [None, "A -> M -> Y", "A -> M; M:1 -> M; M:1 -> Y; Y:1 -> Y"])
def test_a_short_fault_in_a_series_counts_as_far_as_it_went(graph):
    faulty = np.arange(1500) >= 1492
    rows, quiet = _service(12 * faulty), _service(0)
    truth, y = (rows["Y"] - quiet["Y"])[faulty].mean(), rows["Y"]
    rows["month"] = np.where(faulty, "June", "May")
    found = change(graph, data=rows) if graph else change(rows)
    assert holds(found, {"M": truth, "Y": 0})
    assert found.significant[0] == "M"
    assert sum(found.shares.values()) == pytest.approx(y[faulty].mean() - y[~faulty].mean())


def test_a_wider_cause_moves_a_convex_effect_in_a_series():
    a, b, x, y = np.random.default_rng(0).standard_normal((4, 3000))
    a *= np.repeat([1, 2], 1500)
    x = a + b + x / 4
    rows = {"t": np.arange(3000), "A": a, "B": b, "X": x}
    rows |= {
        "Y": _inert(y + np.append(0, x[:-1]) ** 2, 0.5),
        "month": np.repeat(["May", "June"], 1500),
    }
    found = change("A, B -> X; X:1 -> Y; Y:1 -> Y", data=rows, time="t")
    assert holds(found, {"A": 2 * (4 - 1), "B": 0, "X": 0})
    assert found.significant == ["A"]


def test_drivers_in_a_short_panel_count_what_came_before_its_first_rows():
    x, noise = np.random.default_rng(0).standard_normal((2, 600, 40))
    rows = {"X": x[:, -5:].ravel(), "Y": _inert(noise - x, 0.8)[:, -5:].ravel()}
    rows |= {"firm": np.arange(600).repeat(5), "t": np.tile(np.arange(5), 600)}
    found = docause.explain("X -> Y; Y:1 -> Y", "Y", data=rows, time="t", unit="firm")
    assert found.shares["X"] == pytest.approx(-0.5, abs=0.04)


def test_intervals_span_the_directions_that_rows_cannot_show():
    x, noise = np.random.default_rng(0).standard_normal((2, 800))
    for source, data in (({"X": x, "Y": x + noise}, None), ("X -- Y", {"X": x, "Y": x + noise})):
        found = docause.explain(source, "Y", data=data)
        assert holds(found, {"X": 0.0})
        assert holds(found, {"X": 0.5})
        assert "in doubt" in str(found)


def test_changes_everywhere_show_no_direction():
    """Along A -> B -> Y, the change in B's mechanism makes A seem to have followed B."""

    def rows(seed, *shifts):
        a, b, y = np.random.default_rng(seed).standard_normal((3, 1000)) + np.c_[[*shifts]]
        return {"A": a, "B": a + b, "Y": a + b + y}

    found = change(stacked(rows(0, 0, 0, 0), rows(1, 0.4, 0.4, -0.5)))
    assert holds(found, {"A": 0.4, "B": 0.4, "Y": -0.5}, slack=0.05)


def _tables(a, b_given_a, y_given_both):
    def table(name, parents, chances):
        return ConditionalTable(name, ("no", "yes"), parents, np.stack([1 - chances, chances], -1))

    parts = (("A", (), a), ("B", ("A",), b_given_a), ("Y", ("A", "B"), y_given_both))
    return [table(name, parents, np.array(chances)) for name, parents, chances in parts]


OLD = _tables(0.3, [0.2, 0.7], [[0.1, 0.5], [0.3, 0.9]])
NEW = _tables(0.6, [0.2, 0.7], [[0.1, 0.2], [0.3, 0.6]])


def _shapley(worth):
    shares = dict.fromkeys("ABY", 0.0)
    for order, at in product(permutations("ABY"), range(3)):
        shares[order[at]] += (worth(order[: at + 1]) - worth(order[:at])) / 6
    return shares


def test_a_change_in_categories_agrees_with_exact_inference():
    def worth(swapped):
        mixed = (new if new.variable in swapped else old for old, new in zip(OLD, NEW, strict=True))
        return Network(mixed).marginal("Y")["yes"]

    samples = (Network(own).sample(20_000, seed=at) for at, own in enumerate((OLD, NEW)))
    rows = stacked(*({c.name: np.asarray(c, str) for c in own.columns} for own in samples))
    found = change(Network(OLD).graph, data=rows)
    assert found.outcome == "Y=yes"
    assert found.shares == pytest.approx(_shapley(worth), abs=0.008)


def test_a_networks_row_agrees_with_enumerating_its_noise():
    grid = (np.arange(10) + 0.5) / 10  # every table's steps are tenths
    a, b, y = np.array(list(product(grid, repeat=3))).T
    is_a = (a > 0.7).astype(int)
    is_b = (b > np.where(is_a, 0.3, 0.8)).astype(int)
    is_y = y > 1 - OLD[2].probabilities[is_a, is_b, 1]
    as_in_row = {"A": a > 0.7, "B": b > 0.3, "Y": y > 0.1}

    def worth(swapped):
        return is_y[np.all([a > 0, *(as_in_row[name] for name in swapped)], axis=0)].mean()

    found = docause.explain(Network(OLD), "Y", row=dict.fromkeys("ABY", "yes"))
    assert found.shares == pytest.approx(_shapley(worth), abs=0.005)


def _metrics(seed, rows, fault=0.0):
    """The chain among wandering, heavy-tailed, constant and categorical metrics."""
    generator, faulty = np.random.default_rng([seed, 1]), np.arange(300 + rows) >= 300
    columns, size = chain(300 + rows, seed, 0.7), 300 + rows
    for name in "MYZ":
        columns[name] += fault * faulty
    columns["Y"] = columns["Y"] * 1e6 + 1e9
    columns |= {f"walk{at}": generator.standard_normal(size).cumsum() for at in range(3)}
    columns |= {f"tail{at}": np.exp(1.5 * generator.standard_normal(size)) for at in range(6)}
    columns |= {"flat": np.ones(size), "rare": 1.0 * (generator.random(size) < 0.01)}
    columns["zone"] = generator.choice(["east", "west", "north"], size)
    return columns | {"month": np.where(faulty, "June", "May")}


@pytest.mark.parametrize("graph", [None, GRAPH, "A -- M -> Y; B -> Y -> Z"])
def test_the_root_cause_comes_first_from_a_handful_of_rows(graph):
    for seed in range(4):
        rows = _metrics(seed, 5, fault=9)
        found = change(graph, None, data=rows) if graph else change(rows, None)
        assert found.significant[0] == "M"
        assert "A" in found.shifts["M"].given
        assert "Z" not in found.significant


def test_nothing_changes_in_noise():
    found = [change(_metrics(seed, (1, 5, 300)[seed % 3]), None) for seed in range(18)]
    assert sum("nothing changed" in str(one) for one in found) >= 16


@pytest.mark.parametrize(
    ("name", "aspect", "rows", "damage"),
    [
        ("flat", "level", slice(300, None), lambda own: own + 1),
        ("B", "spread", slice(300, None), lambda own: own * 4),
        ("tail0", "missing", slice(300, None), lambda own: own * np.nan),
        ("Z", "burst", slice(350, 355), lambda own: own + 25),
        ("zone", "level", slice(300, None), lambda _: "west"),
    ],
)
def test_each_kind_of_fault_is_found(name, aspect, rows, damage):
    columns = _metrics(0, 100)
    columns[name][rows] = damage(columns[name][rows])
    found = change(columns, None)
    assert name in found.significant[: 1 + (name == "B")]  # Y no longer follows B
    assert found.shifts[name].aspect == aspect


def test_sock_shop(data):
    paths = sorted((data / "benchmarks" / "sockshop").glob("*.csv.gz"))[::4]
    firsts = [
        docause.explain(p, condition="period", baseline="normal").significant[0] for p in paths
    ]
    right = (a.split("_")[0] == p.name.split("-")[0] for a, p in zip(firsts, paths, strict=True))
    assert sum(right) >= 4


ROWS = stacked(chain(40), chain(40, 1))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"outcome": None}, "name an outcome"),
        ({"outcome": "y2"}, "unknown outcome 'y2'"),
        ({"outcome": "Y=1"}, "'Y' is continuous"),
        ({"data": None}, "a graph alone"),
        ({"row": {"A": 1, "Y": 2, "B": None}}, "no value for B, M"),
        ({"row": {"A": "high", "M": 1, "B": 1, "Y": 2}}, "high"),
        ({"row": ROWS}, "one row is explained at a time, not 80"),
        ({"row": 3}, "the row is its cells"),
        ({"row": {}, "condition": "month"}, "without a condition"),
        ({"baseline": "May"}, "needs a condition"),
        ({"condition": "month", "baseline": "Mai"}, "unknown month 'Mai'"),
        ({"condition": "month", "baseline": "May", "against": "May"}, "with itself"),
        ({"condition": "month", "data": ROWS | {"month": ["May"] * 80}}, "two periods"),
        ({"condition": "month", "data": ROWS | {"month": [*"abcd"] * 20}}, "name the baseline"),
        ({"condition": "month", "data": ROWS | {"month": ["a"] * 79 + ["b"]}}, "1 of the 3"),
        (
            {"outcome": None, "condition": "month", "data": ROWS | {"month": [0] * 4 + [1] * 76}},
            "the baseline '0' has 4 rows",
        ),
        ({"source": GRAPH + "; A <-> B"}, "A <-> B allows a hidden common cause"),
        ({"confidence": 95}, "between 0 and 1"),
        (
            {
                "source": Network(_tables(0.5, [0.0, 1.0], [[0.5] * 2] * 2)),
                "data": None,
                "row": {"A": "no", "B": "yes", "Y": "no"},
            },
            "probability 0: B can't be yes",
        ),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(InputError, match=message):
        docause.explain(**{"source": GRAPH, "outcome": "Y", "data": ROWS} | keywords)


def test_the_command_the_plot_the_frame_and_the_page(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = stacked(chain(200), chain(200, 1, M=3))
    rows["<M>"] = rows.pop("M")
    docause.write_table(docause.read_table(rows, independent_rows=True), "rows.csv")
    docause.save(docause.Graph.parse(GRAPH.replace("M", '"<M>"')), "a.graph")
    asked = ["a.graph", "--data", "rows.csv", "--condition", "month", "--baseline", "May"]
    assert run(["explain", *asked[:1], "Y", *asked[1:], "--json", "--plot", "a.svg"]) == 0
    assert json.loads(capsys.readouterr().out)["significant"][0] == "<M>"
    assert "&lt;M&gt;" in (tmp_path / "a.svg").read_text()
    assert run(["explain", "a.graph", "Y", *asked[1:3], "--row", "A=0, <M>=0, B=4, Y=-6"]) == 0
    assert "from B's own noise" in capsys.readouterr().out
    assert run(["report", *asked, "--explain", "Y", "-o", "a.html"]) == 0
    page = (tmp_path / "a.html").read_text()
    assert "the mechanism of &lt;M&gt;" in page
    assert "The likeliest root cause is &lt;M&gt;" in page
    frame = change("a.graph", data="rows.csv").to_polars()
    assert frame.columns == ["variable", "share", "interval_low", "interval_high", "caveats"]


def test_shares_survive_a_curve_in_a_long_memory():
    """The queue's own slope is steeper than 1 in much of its range."""
    random = np.random.default_rng(0)
    load, own = random.normal(size=(2, 3000))
    queue = np.zeros(3000)
    for t in range(1, 3000):
        queue[t] = (
            0.6 * queue[t - 1] + 0.4 * np.tanh(5 * queue[t - 1]) + 0.3 * load[t] + 0.4 * own[t]
        )
    rows = {"step": range(3000), "load": load, "queue": queue}
    found = docause.explain('"queue:1" -> queue; load -> queue', "queue", data=rows)
    low, high = found.intervals["load"]
    assert low < 0.09 / 0.25 < high < low + 0.6
