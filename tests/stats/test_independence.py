import numpy as np
import pytest
from scipy import stats

from docause.base.errors import InputError
from docause.stats.independence import chi_squared
from docause.stats.independence.independence import make_test
from tests.oracles.systems import in_regimes, noisy_copy, table_of


@pytest.mark.parametrize(("name", "form"), [("g2", "log-likelihood"), ("chi2", "pearson")])
def test_counts_add_up_over_the_occupied_part_of_each_stratum(name, form):
    generator = np.random.default_rng(0)
    a, b, c = generator.integers(0, [[4], [3], [5]], size=(3, 400))
    a[(c == 0) & (a == 3)], b[c == 1], a[:30] = 0, 2, -1
    value = freedom = 0
    for state in range(5):
        kept = (c == state) & (a >= 0)
        found = stats.chi2_contingency(
            stats.contingency.crosstab(a[kept], b[kept]).count, False, form
        )
        value, freedom = value + found.statistic, freedom + found.dof
    p_value = make_test(table_of(a=a, b=b, c=c), name).test(0, 1, [2]).p_value
    assert freedom < 30
    assert p_value == pytest.approx(stats.chi2.sf(value, freedom))


@pytest.mark.parametrize("gaps", [0, 40])
def test_fisher_z_is_that_of_the_residuals_in_any_units(gaps):
    generator = np.random.default_rng(1)
    c, a, b = generator.normal(size=(3, 200)).cumsum(axis=0) * [[1e9], [1], [1e-9]]
    c[:gaps] = np.nan
    left = [v[gaps:] - np.polyval(np.polyfit(c[gaps:], v[gaps:], 1), c[gaps:]) for v in (a, b)]
    z = np.arctanh(np.corrcoef(left)[0, 1]) * np.sqrt(200 - gaps - 4)
    p_value = make_test(table_of(a=a, b=b, c=c)).test(0, 1, [2]).p_value
    assert np.log(p_value) == pytest.approx(np.log(2 * stats.norm.sf(abs(z))), rel=1e-5)


def test_the_mixed_test_of_a_number_and_a_category_is_an_analysis_of_variance():
    generator = np.random.default_rng(2)
    group = generator.integers(0, 4, 300)
    value = generator.normal(size=300) + 0.15 * group
    value[:20] = np.nan
    wanted = stats.f_oneway(*(value[20:][group[20:] == state] for state in range(4))).pvalue
    test = make_test(table_of(group=group, value=value))
    assert test.test(0, 1).p_value == test.test(1, 0).p_value == pytest.approx(wanted, rel=0.01)


def fork(generator, kinds, rows, strength):
    """a <- c -> b, and a -> b with this strength. Kind `d` is a category, `c` a number."""

    def shown(values, kind):
        return np.digitize(values, [-0.6, 0.6]) if kind == "d" else values

    c = shown(generator.normal(size=rows), kinds[2])
    a = shown(c - c.mean() + generator.normal(size=rows), kinds[0])
    b = shown(c - c.mean() + strength * a + generator.normal(size=rows), kinds[1])
    return table_of(a=a, b=b, c=c)


@pytest.mark.parametrize("name", [None, "nonlinear"])
@pytest.mark.parametrize("kinds", ["ccc", "ccd", "cdc", "cdd", "ddc", "ddd"])
def test_each_test_holds_its_level_and_has_power(name, kinds):
    generator = np.random.default_rng(3)

    def rejections(strength, samples):
        tests = [
            make_test(fork(generator, kinds, 800, strength), name, 0.05) for _ in range(samples)
        ]
        return sum(test.test(0, 1, [2]).verdict == "dependent" for test in tests)

    assert rejections(0.0, 60) <= 8
    assert rejections(0.6, 5) == 5


@pytest.mark.parametrize(
    ("name", "kinds", "effect"),
    [
        ("mixed", "ddcc", lambda c, d: 3 * (c + d)),
        ("nonlinear", "ddcc", lambda c, d: 3 * (c + d)),
        ("nonlinear", "cccc", lambda c, d: 4 * np.tanh(1.5 * (c + d))),
        ("nonlinear", "cccd", lambda c, d: 2 * c * (d - 1)),
    ],
    ids=["sharp, mixed", "sharp", "saturating", "a slope for each state"],
)
def test_strong_common_causes_of_any_shape_leave_no_dependence(name, kinds, effect):
    generator = np.random.default_rng(12)
    c, d, *noises = generator.normal(size=(18, 4000))
    d = np.digitize(d, [-0.6, 0.6]) if kinds[3] == "d" else d
    effects = [effect(c, d) + noise for noise in noises]
    effects.append(effects[0] + generator.normal(0, 0.2, 4000))
    effects = [np.digitize(own, [-2, 2]) if kinds[0] == "d" else own for own in effects]
    table = table_of(c=c, d=d, **{f"e{place}": own for place, own in enumerate(effects)})
    questions = [(a, b, 0, 1) for a in range(2, 18) for b in range(2, a)]
    found = make_test(table, name).findings(np.array([*questions, (2, 18, 0, 1)]))
    assert found.independent[:-1].mean() > 0.93
    assert found.log_p[-1] < -30


@pytest.mark.parametrize("name", ["mixed", "nonlinear"])
def test_two_categories_whose_dependence_changes_sign_with_a_number_are_dependent(name):
    generator = np.random.default_rng(13)
    a, c = generator.integers(2, size=600), generator.normal(size=600)
    table = table_of(a=a, b=noisy_copy(generator, a ^ (c > 0)), c=c)
    assert make_test(table, name).test(0, 1, [2]).p_value < 1e-9


def test_only_the_nonlinear_test_sees_curves():
    generator = np.random.default_rng(4)
    x, noise, more = generator.normal(size=(3, 1000))
    x = np.concatenate([x[:500], -x[:500]])
    table = table_of(a=x**2 + noise / 2, b=np.cos(x) + more / 4, x=x)
    straight, curved = make_test(table), make_test(table, "nonlinear")
    assert [t.test(0, 2).verdict for t in (straight, curved)] == ["independent", "dependent"]
    assert [t.test(0, 1, [2]).verdict for t in (straight, curved)] == ["dependent", "independent"]


@pytest.mark.parametrize("name", ["g2", "fisher", "mixed", "nonlinear"])
def test_a_copy_of_one_end_separates_nothing(name):
    generator = np.random.default_rng(5)
    a = generator.integers(0, 2, 500)
    kind = int if name == "g2" else float
    table = table_of(
        a=a.astype(kind), b=noisy_copy(generator, a).astype(kind), c=(1 - a).astype(kind)
    )
    test = make_test(table, name)
    assert test.test(0, 1, [2]).verdict == test.test(1, 0, [2]).verdict == "unsure"


@pytest.mark.parametrize("name", ["g2", "fisher", "mixed", "nonlinear"])
def test_a_column_that_is_mostly_gaps_separates_only_what_it_explains(name):
    generator = np.random.default_rng(10)
    middle = generator.integers(0, 2, 3000)
    a, b, weak = (noisy_copy(generator, middle, flip) for flip in (0.1, 0.1, 0.44))
    columns = {"a": a, "b": b, "c": weak, "m": middle, "z": generator.integers(0, 2, 3000)}
    kind, gap = (int, -1) if name == "g2" else (float, np.nan)
    columns = {key: values.astype(kind) for key, values in columns.items()}
    columns["z"][60:] = columns["m"][300:] = gap
    test = make_test(table_of(**columns), name)
    assert test.test(0, 2).verdict == "dependent"
    assert test.test(0, 2, [4]).verdict == "unsure"
    assert test.test(0, 1, [3]).verdict == "independent"


def test_an_experiment_that_moves_two_variables_does_not_tie_them():
    generator = np.random.default_rng(6)
    parts = [
        (cut, {name: (generator.random(1000) < chance).astype(int) for name in "ab"})
        for cut, chance in [("", 0.2), ("z", 0.8)]
    ]
    table = in_regimes(*parts)
    assert make_test(table).test(0, 1).verdict == "independent"
    pooled = table_of(a=table["a"].codes, b=table["b"].codes)
    assert make_test(pooled).test(0, 1).verdict == "dependent"


def test_opposite_slopes_in_two_regimes_do_not_cancel():
    a, noise = np.random.default_rng(7).normal(size=(2, 300))
    table = in_regimes(("", {"a": a, "b": a + noise}), ("z", {"a": a, "b": noise - a}))
    assert make_test(table).test(0, 1).verdict == "dependent"


def test_targets_that_were_set_together_are_not_taken_for_dependent():
    generator = np.random.default_rng(8)
    a, b, both = generator.integers(0, 2, (3, 600))
    parts = [
        (cut, {"a": x, "b": y, "c": noisy_copy(generator, x), "d": noisy_copy(generator, y)})
        for cut, x, y in [("", a, b), ("ab", both, both)]
    ]
    test = make_test(in_regimes(*parts))
    assert [test.test(*pair).verdict for pair in [(0, 1), (2, 3)]] == ["independent"] * 2
    assert test.test(0, 2).verdict == "dependent"


def test_with_a_tolerance_thin_rows_are_unsure_and_a_weak_edge_is_seldom_deleted():
    generator = np.random.default_rng(9)

    def verdicts(rows, flip):
        causes = generator.integers(0, 2, (40, rows))
        tables = [table_of(a=a, b=noisy_copy(generator, a, flip)) for a in causes]
        return [make_test(table, tolerance=0.1).test(0, 1).verdict for table in tables]

    assert verdicts(100, 0.45).count("independent") == 0
    assert verdicts(1000, 0.45).count("independent") <= 4
    assert verdicts(100, 0.5).count("unsure") >= 37
    assert verdicts(5000, 0.5).count("independent") >= 37


def test_log_p_values_are_those_of_chi_squared_and_go_on_where_those_round_to_zero():
    generator = np.random.default_rng(11)
    freedom = np.rint(10 ** generator.uniform(0, 4, 2000))
    values = freedom * 10 ** generator.normal(0, 1 / freedom**0.3)
    freedom[:6], values[:6] = [1, 3, 1, 3, 2, 9], [1199, 1199, 1201, 1201, 0, 0]
    wanted = stats.chi2.logsf(values, freedom)
    log_p = chi_squared.log_p_values(np.column_stack([values, freedom]))
    assert log_p[wanted > -700] == pytest.approx(wanted[wanted > -700], rel=1e-9, abs=1e-9)
    values = np.array([10.0, 1300.0, 1500.0, 1e6])
    log_p = chi_squared.log_p_values(np.column_stack([values, [2] * 4, [0] * 4]))
    assert log_p == pytest.approx(-values / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "fischer"}, "did you mean 'fisher'"),
        ({"name": "g2"}, "'x' is continuous"),
        ({"name": "fisher"}, "'d' is categorical"),
        ({"level": 5}, "between 0 and 1"),
        ({"tolerance": 0}, "above 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        make_test(table_of(x=np.arange(9.0), d=np.arange(9) % 2), **options)


def test_correlated_doses_of_one_experiment_keep_its_rows():
    a, more, noise = np.random.default_rng(0).normal(size=(3, 500))
    doses = {"a": a, "b": a + more, "y": a + more + noise}
    test = make_test(in_regimes((["a", "b"], doses)))
    assert test.test(1, 2, [0]).verdict == "dependent"
    assert test.test(0, 2, [1]).verdict == "independent"
