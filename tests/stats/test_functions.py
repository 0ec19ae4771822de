"""Finding functions: the forms, recorded digits, and what must not pass for one."""

import numpy as np
import pytest

from docause import read_table
from docause.stats.deterministic.complexity import code_lengths
from docause.stats.deterministic.equations import find_equations
from docause.stats.deterministic.forms import simplest_form
from docause.stats.deterministic.lookups import Lookups
from docause.stats.deterministic.terms import TermScore
from docause.stats.independence.independence import make_test
from tests.oracles.deterministic import published, random_system, table_of

FORMS = {
    "sum": ("abcde", lambda a, b, c, d, e: a + 2 * b - c + d + e + 7),
    "units": ("a", lambda a: 1.8 * a + 32),
    "product": ("abc", lambda a, b, c: a * b * c),
    "index": ("ab", lambda a, b: a / b**2),
    "power": ("a", lambda a: 3 * a**1.3),
    "share": ("ab", lambda a, b: a / (a + b)),
    "affine product": ("abc", lambda a, b, c: a * b + c),
    "length": ("ab", lambda a, b: np.hypot(a, b)),
    "monotone": ("a", lambda a: np.arctan(a - 5) + a / 9),
    "wave": ("a", lambda a: np.sin(a)),
}
RECORDED = {
    "exact": lambda values: values,
    "six digits": lambda values: np.array([float(f"{value:.6g}") for value in values]),
    "three decimals": lambda values: values.round(3),
    "single": lambda values: values.astype(np.float32).astype(float),
}


def inputs(rows=300, seed=0):
    return dict(zip("abcdef", np.random.default_rng(seed).uniform(1, 10, (6, rows)), strict=True))


def equations(columns):
    return {
        (one.variable, "".join(one.by)) for one in find_equations(table_of(columns), thorough=True)
    }


def look_ups(columns):
    search = Lookups(table_of(columns))
    found = search.tables(np.ones((len(search.names),) * 2, bool), 1, 3) + search.steps(1)
    return {(one.variable, "".join(one.by)) for one in found}


@pytest.mark.parametrize("recorded", RECORDED)
@pytest.mark.parametrize("form", FORMS)
def test_forms_are_found_to_the_recorded_digits(form, recorded):
    by, formula = FORMS[form]
    columns = inputs()
    columns["y"] = formula(*(columns[name] for name in by))
    found = equations({name: RECORDED[recorded](values) for name, values in columns.items()})
    assert ("y", by) in found
    assert all({name, *own} == {"y", *by} for name, own in found)


def test_noise_above_the_last_digit_is_no_function():
    columns = inputs()
    noise = np.random.default_rng(1).normal(0, 1e-4, 300)
    assert not equations(columns | {"y": columns["a"] + columns["b"] + noise})


def near_misses(seed):
    """Noise that is smaller than an input's last digit, but is not what rounding it would leave."""
    generator = np.random.default_rng(seed)
    x, y, big = generator.integers(0, [[100], [100], [5000]], (3, 500)).astype(float)
    noise, price = generator.normal(size=500), generator.uniform(10, 100, 500).round(2)
    yield {"x": x, "z": 100 * x + noise}
    yield {"x": x, "z": (100 * x + 3 * noise).round()}
    yield {"x": x, "z": (1000 * x + 150 * noise).round(2)}
    yield {"x": x // 5, "z": 100 * (x // 5) + noise}
    yield {"x": big, "z": 100 * np.log1p(big) ** 3 + 100 * big + noise}
    yield {"x": price.round(1), "z": 100 * price.round(1) + noise / 2}
    yield {"x": x, "z": np.tanh(x / 50) + noise / 2000}
    yield {"x": big, "z": big + generator.integers(-1, 2, 500)}
    yield {"x": x, "y": y, "z": 50 * x + 30 * y + 2 * noise}
    yield {"x": x + 1, "y": price, "z": ((x + 1) * price + 3 * noise).round(2)}
    yield {"x": big, "y": 50 * y + x, "z": big + 50 * y + x + (noise > 0.5)}


@pytest.mark.parametrize("seed", range(2))
def test_noise_below_an_inputs_last_digit_is_no_function(seed):
    assert [own for columns in near_misses(seed) if (own := equations(columns))] == []


def rounded_functions(seed):
    generator = np.random.default_rng(seed)
    a, b, c = generator.uniform(10, 100, (3, 500))
    trials, quantity = generator.integers([[50], [0]], [[500], [6]], (2, 500))
    hits, rate = generator.binomial(trials, a / 101), generator.choice([0, 0.05, 0.1, 0.2], 500)
    height, shares = generator.normal(170, 10, 500).round(), generator.dirichlet([3] * 3, 500).T
    yield {"a": a.round(), "t": 1.8 * a + 32}
    yield {"a": a.round(), "t": (1.8 * a.round() + 32).round()}
    yield {"a": 1000 * a, "t": (1000 * a).round(-3)}
    yield {"a": a, "t": np.tanh(a / 50).round(2)}
    yield {"a": a.round(), "b": b.round(), "c": c.round(), "t": (a + b + c).round()}
    yield {"a": a.round(2), "b": b.round(2), "t": (a.round(2) + b.round(2)).round()}
    yield {"a": a.round(), "b": b.round(), "t": ((a.round() + b.round()) / 2).round()}
    yield {"a": 1.0 * hits, "b": 1.0 * trials, "t": (100 * hits / trials).round()}
    yield {"a": a.round(), "b": height, "t": (1e4 * a.round() / height**2).round()}
    yield dict(zip("abt", (100 * shares).round(), strict=True))
    yield {"a": a.round(2), "b": quantity, "t": a.round(2) * quantity}
    paid = (a.round(2) * (trials // 20) * (1 - rate)).round(2)
    yield {"a": a.round(2), "b": 1.0 * (trials // 20), "c": rate, "t": paid}


@pytest.mark.parametrize("seed", range(2))
def test_rounded_totals_means_percentages_and_prices_are_functions(seed):
    for columns in rounded_functions(seed):
        found = find_equations(read_table(columns), thorough=True)
        assert ("t", (*columns,)[:-1]) in {(one.variable, tuple(sorted(one.by))) for one in found}


def test_one_exception_is_no_function():
    columns = inputs(5000)
    columns["y"] = columns["a"] * columns["b"]
    columns["y"][1234] += 1
    assert not equations(columns)


def test_running_totals_are_no_functions_of_each_other():
    assert not equations({name: values.cumsum() for name, values in inputs().items()})


@pytest.mark.parametrize(("rows", "others", "gaps"), [(400, 20, 0.15), (150, 200, 0)])
def test_a_sum_is_found_without_enough_complete_rows(rows, others, gaps):
    generator = np.random.default_rng(2)
    columns = inputs(rows) | {f"n{n}": generator.normal(size=rows) for n in range(others)}
    columns["y"] = columns["a"] + columns["b"]
    for values in columns.values():
        values[generator.random(rows) < gaps] = np.nan
    assert ("y", "ab") in equations(columns)


def awkward(seed):
    """Columns of extreme size, with ties, gaps or one value, made from earlier ones."""
    generator = np.random.default_rng(seed)
    rows = int(generator.choice([12, 40, 200]))
    columns = [generator.normal(size=rows), 1.0 * generator.integers(40, size=rows)]
    for _ in range(generator.integers(1, 5)):
        a, b = (columns[place] for place in generator.integers(len(columns), size=2))
        with np.errstate(all="ignore"):
            made = [a + b, a * b, a / b, np.exp(a), a.round(), np.maximum(a, 0), a * 1e150]
            made += [a * 1e-200, a + 1e12, a * 0, np.where(generator.random(rows) < 0.5, a, np.nan)]
        own = made[generator.integers(len(made))]
        columns.append(np.where(np.isfinite(own), own, np.nan))
    return {f"c{place}": values for place, values in enumerate(columns)}


@pytest.mark.parametrize("seed", [*range(25), 134])
def test_whatever_is_found_in_awkward_columns_predicts_them(seed):
    columns = awkward(seed)
    for one in find_equations(table_of(columns), thorough=True):
        values = np.array([columns[name] for name in (one.variable, *one.by)])
        target, *inputs = values[:, ~np.isnan(values).any(axis=0)]
        if one.predict:
            misses = abs(one.predict(np.array(inputs)) - target)
            assert np.median(misses) <= 0.1 * np.ptp(target)


def test_a_length_is_found_although_one_side_nearly_fixes_it():
    assert ("V9", "V0V3") in equations(dict(sorted(random_system(9, 150).columns.items())))


def test_look_ups_and_thresholds():
    generator = np.random.default_rng(0)
    a, b, c = generator.integers(3, size=(3, 600))
    x = generator.uniform(0, 80, 600)
    assert ("y", "abc") in look_ups({"a": a, "b": b, "c": c, "y": (a + b + c) % 3})
    assert look_ups({"a": a, "x": x, "y": np.where(x < 18, 3, a)}) == {("y", "ax")}


@pytest.mark.parametrize("seed", range(20))
def test_identifiers_rare_events_and_distant_groups_are_no_functions(seed):
    generator = np.random.default_rng(seed)
    rows = (50, 150, 2000)[seed % 3]
    columns = {"id": np.arange(rows), "many": generator.integers(rows // 2, size=rows)}
    columns |= {f"rare{n}": generator.binomial(1, 2 / rows, rows) for n in range(6)}
    columns["group"] = generator.integers(2, size=rows)
    columns["apart"] = 12.0 * columns["group"] + generator.normal(size=rows)
    assert not look_ups(columns)


def test_repeated_rows_make_no_functions():
    columns = {name: np.tile(values, 4) for name, values in inputs(25).items()}
    assert not look_ups(columns) | equations(columns)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_simpler_parent_wins_in_any_unit(unit):
    columns = published(0, 150).columns
    usual = np.diff(code_lengths(table_of(columns), "R", ["M", "K"]))
    columns |= {"R": columns["R"] * unit, "K": columns["K"] / unit}
    assert np.diff(code_lengths(table_of(columns), "R", ["M", "K"])) == pytest.approx(
        usual, abs=0.01
    )
    assert usual > 8


def test_terms_gain_what_gaussian_bic_gains_where_lines_fit():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    y = a - b + noise
    score = TermScore(table_of({"a": a, "b": b, "y": y}), edge_penalty=1.0)
    (left,) = np.linalg.lstsq(np.column_stack([a, b, np.ones(500)]), y)[1] / 500
    gain = 250 * np.log(y.var() / left) - np.log(500) - 2
    assert score.family(2, [0, 1]) - score.family(2, []) == pytest.approx(gain, abs=0.01)


def test_the_kernel_test_sees_a_curve_and_holds_its_level():
    p_values = []
    for seed in range(12):
        w, one, other = np.random.default_rng(seed).normal(size=(3, 150))
        test = make_test(table_of({"u": w**2 + one / 2, "v": w + other / 2, "w": w}), "kernel")
        p_values.append([test.test(0, 2, []).p_value, test.test(0, 1, [2]).p_value])
    curved, separated = np.array(p_values).T < 0.01
    assert curved.all()
    assert separated.sum() <= 1


def test_a_close_pair_does_not_have_every_larger_set_fitted(monkeypatch):
    columns = {name: values.round(1) for name, values in inputs().items()}
    columns["g"] = (columns["a"] + np.random.default_rng(1).normal(0, 0.3, 300)).round(1)
    columns["h"] = columns["b"] * columns["c"] + columns["d"]
    tried = []
    monkeypatch.setattr(
        "docause.stats.deterministic.equations.simplest_form",
        lambda numbers, by: tried.append(by) or simplest_form(numbers, by),
    )
    assert ("h", "bcd") in equations(columns)
    assert len(tried) < 40
