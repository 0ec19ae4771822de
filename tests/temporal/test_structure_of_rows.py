"""What a table is found to be: independent rows, copies, a series, clusters or a panel."""

import numpy as np
import pandas as pd
import pytest

from docause import InputError, ask, learn, read_table
from docause.tables.clocks import is_calendar
from docause.tables.structure import check_independent
from docause.tables.table import Categorical


def linked(rng, rows, size=5):
    values = rng.normal(size=(rows, size))
    for j in range(1, size):
        values[:, j] += rng.uniform(0.5, 2) * values[:, rng.integers(j)]
    return pd.DataFrame(values, columns=list("abcdefgh")[:size])


def coded(rng, rows):
    frame = linked(rng, rows, 6)
    return frame.apply(lambda own: pd.qcut(own, 3, ["low", "mid", "high"]).astype(str))


def with_grade(rng, rows):
    frame = linked(rng, rows)
    return frame.assign(a=(frame.a * 8).round(), e=frame.e > 0)


def close_followers(rng, rows):
    x = rng.normal(size=rows)
    noise = 0.01 * rng.normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": np.sin(2 * x) + noise[0], "z": x**2 + noise[1]})


def sums(rng, rows):
    a, b = rng.integers(30, size=(2, rows))
    return pd.DataFrame({"a": a, "b": b, "c": a + b})


def counted(rng, rows):
    counts = coded(rng, rows).value_counts().sample(frac=1, random_state=0)
    return counts.index.repeat(counts).to_frame(index=False)


def by_region(rng, rows):
    """Listed district by district, with a few columns that only say where."""
    district = np.cumsum(rng.random(rows) < 0.04)
    region, urban = rng.integers([[4], [2]], size=(2, rows + 1))[:, district]
    places = {f"region {k}": region == k for k in range(3)}
    return linked(rng, rows, 8).assign(**places, urban=urban)


def with_a_logarithm(rng, rows):
    size = np.exp(autoregressions(rng, rows, 1, 0.9).a / 2)
    return linked(rng, rows).assign(size=size, log_size=np.log(size), square=size**2)


INDEPENDENT = {
    "by region": by_region,
    "one drift in three forms": with_a_logarithm,
    "as drawn": linked,
    "categories": coded,
    "sums": sums,
    "sorted": lambda rng, n: linked(rng, n).sort_values("b"),
    "each sorted": lambda rng, n: linked(rng, n).apply(np.sort),
    "sorted and numbered": lambda rng, n: linked(rng, n).sort_values("b").assign(id=range(n)),
    "sorted by a lost column": lambda rng, n: linked(rng, n).sort_values("b").drop(columns="b"),
    "sorted by two": lambda rng, n: with_grade(rng, n).sort_values(["a", "b"]),
    "sorted by three": lambda rng, n: with_grade(rng, n).sort_values(["e", "a", "c"]),
    "sorted categories": lambda rng, n: coded(rng, n).sort_values(list("abcd")),
    "sorted by what fixes the rest": lambda rng, n: close_followers(rng, n).sort_values("x"),
    "expanded from counts": counted,
    "stacked": lambda rng, n: pd.concat(
        [linked(rng, n // 6) + 5 * rng.normal(size=5) for _ in range(6)]
    ),
    "stacked and sorted": lambda rng, n: pd.concat(
        [linked(rng, n // 4).sort_values("a") for _ in range(4)]
    ),
}


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_rows_are_left_alone(kind):
    for seed, rows in enumerate([60, 150, 400, 2000] * 3):
        frame = INDEPENDENT[kind](np.random.default_rng(seed), rows).reset_index(drop=True)
        table = read_table(frame)
        assert (table.times is None, table.units is None, len(table)) == (True, True, len(frame))


def autoregressions(rng, rows, size=4, memory=0.8):
    values = rng.normal(size=(rows, size))
    for step in range(1, rows):
        values[step] += memory * values[step - 1]
    return pd.DataFrame(values, columns=list("abcdefgh")[:size])


@pytest.mark.parametrize(("memory", "size"), [(0.6, 5), (0.9, 2), (1, 3)])
def test_the_order_of_a_series_is_its_time(memory, size):
    frame = autoregressions(np.random.default_rng(0), 300, size, memory)
    table = read_table(frame)
    assert (table.time, table.times.tolist()) == (None, list(range(300)))
    assert "their order is the time" in table.notes[-1]
    assert read_table(frame, independent_rows=True).times is None
    assert read_table(frame.sample(frac=1, random_state=0).reset_index(drop=True)).times is None


SERIES = {
    "noisy": lambda rng, walks: walks / 4 + rng.normal(size=walks.shape),
    "counts": lambda rng, walks: rng.poisson(np.exp(autoregressions(rng, 1000, 5, 0.95) / 4)),
    "shifting": lambda rng, walks: (
        rng.normal(size=walks.shape) + 3 * (np.arange(1000)[:, None] > rng.integers(100, 900, 5))
    ),
    "smooth": lambda rng, walks: walks.cumsum(),
    "with holes": lambda rng, walks: walks.mask(rng.random(walks.shape) < 0.1),
    "seldom switched": lambda rng, walks: (rng.random(walks.shape) < 0.03).cumsum(axis=0) % 2,
}


@pytest.mark.parametrize("kind", SERIES)
def test_a_series_is_seen_through_noise_holes_and_long_spells(kind):
    for rng in map(np.random.default_rng, range(3)):
        assert read_table(SERIES[kind](rng, autoregressions(rng, 1000, 5, 1))).times is not None


@pytest.mark.parametrize("frequency", ["D", "B", "MS", "15min"])
def test_dates_give_steps_with_their_gaps_in_any_order(frequency):
    frame = autoregressions(np.random.default_rng(0), 100)
    frame["when"] = pd.date_range("2021-03-01", periods=100, freq=frequency)
    frame = frame.drop(index=[40, 41, 70]).sample(frac=1, random_state=0)
    table = read_table(frame.reset_index(drop=True))
    assert (table.time, table.times.tolist()) == ("when", frame.index.tolist())


def test_an_hour_counts_within_its_date():
    moments = pd.date_range("2021-03-01", periods=240, freq="h")
    frame = autoregressions(np.random.default_rng(0), 240)
    table = read_table(frame.assign(day=moments.normalize(), hr=moments.hour))
    assert (table.times.tolist(), table.unit) == (list(range(240)), None)


@pytest.mark.parametrize(("name", "count"), [("store_id", 15), ("code", 100), ("id", 12_000)])
@pytest.mark.parametrize("spelled", [int, "s{}".format])
def test_codes_whose_rows_are_alike_are_units(name, count, spelled):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(count), 3 if count > 100 else 12))
    frame = linked(rng, len(codes)) + 2 * rng.normal(size=(count, 5))[codes]
    table = read_table(frame.assign(**{name: list(map(spelled, codes))}))
    assert table.unit == name
    assert len(set(zip(table.units.tolist(), codes.tolist(), strict=True))) == count
    assert isinstance(table[name], Categorical) if count <= 100 else name in table.set_aside


@pytest.mark.parametrize("spelled", [int, "s{}".format])
def test_clusters_may_differ_in_size_under_any_name(spelled):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(40), 2 + rng.geometric(1 / 15, size=40)))
    frame = linked(rng, len(codes)) + 2 * rng.normal(size=(40, 5))[codes]
    assert read_table(frame.assign(grp=list(map(spelled, codes)))).unit == "grp"


def test_a_whole_quantity_is_no_unit():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 70, size=3000)
    frame = pd.DataFrame({"age": age, "pay": np.sin(age / 8) + 0.3 * rng.normal(size=3000)})
    assert read_table(frame).units is None


def test_two_kinds_of_unit_need_the_option():
    rng = np.random.default_rng(0)
    store, clerk = rng.integers(20, size=(2, 1000))
    sales = rng.normal(size=20)[store] + rng.normal(size=20)[clerk] + rng.normal(size=1000)
    frame = pd.DataFrame({"store_id": store, "clerk_id": clerk, "sales": sales})
    with pytest.raises(InputError, match=r"'clerk_id'.*'store_id'.*--unit"):
        read_table(frame)
    assert read_table(frame, unit="store_id").unit == "store_id"


def test_a_panel_has_both():
    frame = linked(np.random.default_rng(0), 120)
    frame = frame.assign(room=np.repeat(list("xyz"), 40), year=np.tile(range(1980, 2020), 3))
    table = read_table(frame)
    assert (table.unit, table.time, table.times.max()) == ("room", "year", 39)
    runs = read_table(frame.drop(columns="room"))
    assert (runs.unit, runs.units.tolist()) == (None, table.units.tolist())


@pytest.mark.parametrize("years", [[1987, 1990], [1992, 1995, 1999], [*range(1981, 1988)]])
def test_a_short_panel_is_told_by_any_codes(years):
    rng = np.random.default_rng(0)
    who, wave = np.divmod(np.arange(60 * len(years)), len(years))
    frame = linked(rng, len(who)).assign(year=np.take(years, wave))
    nr, area = (rng.choice(most, 60, replace=False)[who] for most in (900, 90_000))
    shuffled = rng.permutation(len(who))
    table = read_table(frame.assign(area=area, nr=nr).iloc[shuffled].reset_index(drop=True))
    assert (table.unit, table.time, table.times.tolist()) == ("nr", "year", [*wave[shuffled]])
    assert read_table(frame).units.tolist() == who.tolist()
    assert read_table(frame.iloc[shuffled].reset_index(drop=True)).units is None


def test_two_periods_leave_no_room_for_a_lag():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(400), 2)
    x = rng.normal(size=200)[firm] + rng.normal(size=400)
    rows = {"firm": firm, "year": year, "x": x, "y": x + rng.normal(size=400)}
    rows["change"] = np.where(year, x - np.roll(x, 1), np.nan)
    found = learn(rows)
    assert (found.lags, len(found.table)) == (0, 400)
    assert {"x", "y"} in [{a, b} for a, _, b in found.graph.edges]
    with pytest.raises(InputError, match=r"a lag of 1 is too long.*their unit's level"):
        learn(rows, lags=1)


@pytest.mark.parametrize("steps", [6, 24])
@pytest.mark.parametrize("spelling", ["Q{1}{0}", "{0}Q{1}", "q{1}/{0}"])
@pytest.mark.parametrize("name", ["quarter", "when"])
def test_quarters_may_be_text(name, spelling, steps):
    rng = np.random.default_rng(0)
    state, step = np.divmod(rng.permutation(20 * steps), steps)
    quarters = [spelling.format(2010 + (n + 3) // 4, (n + 3) % 4 + 1) for n in step]
    table = read_table(linked(rng, len(step)).assign(state=state, **{name: quarters}))
    assert (table.time, table.unit, table.times.tolist()) == (name, "state", step.tolist())


def test_a_month_may_be_a_name():
    months = pd.date_range("2001-01-01", periods=60, freq="MS")
    frame = linked(np.random.default_rng(0), 60)
    table = read_table(frame.assign(year=months.year, month=months.strftime("%b").str.upper()))
    assert (table.times.tolist(), table.units) == (list(range(60)), None)


def test_a_few_pairs_among_single_rows_are_no_units():
    rng = np.random.default_rng(0)
    family = np.sort(np.append(np.arange(200), rng.choice(200, 30, replace=False)))
    frame = linked(rng, 230) + 3 * rng.normal(size=(200, 5))[family]
    assert read_table(frame.assign(id=family)).units is None


def test_a_quantity_is_no_unit_for_its_name_or_for_one_rough_column():
    rng = np.random.default_rng(0)
    school, age = rng.binomial(18, 0.65, size=2000), rng.integers(20, 65, size=2000)
    frame = linked(rng, 2000)
    assert read_table(frame.assign(school=school, a=frame.a + school / 3)).units is None
    frame = frame.assign(age=age, a=frame.a + age / 9, b=frame.b - age / 9)
    assert read_table(frame.assign(c=frame.c + 2 * rng.normal(size=65)[age])).units is None


def test_rows_that_share_several_numbers_are_clusters_unless_a_series_runs_on():
    rng = np.random.default_rng(0)
    town = np.cumsum(rng.random(600) < 0.12)
    shared = dict(zip(["tax", "air", "park"], rng.normal(size=(3, 600))[:, town], strict=True))
    houses = (linked(rng, 600, 3) + 3 * rng.normal(size=(600, 3))[town]).assign(**shared)
    found = learn(houses)
    assert found.table.times is None
    assert len({*zip(found.table.units, town, strict=True)}) == len({*town})
    assert len({*found.table.units}) == len({*town})
    assert not [edge for edge in found.graph.edges if {edge[0], edge[2]} <= {*shared}]
    log = read_table(autoregressions(rng, 600).assign(**shared))
    assert (log.times is None, log.units) == (False, None)


def test_two_switches_among_noise_are_a_series():
    rng = np.random.default_rng(0)
    pump, fan = (rng.random((2, 1000)) < 0.03).cumsum(axis=1) % 2
    assert read_table(linked(rng, 1000, 3).assign(pump=pump, fan=fan)).times is not None


@pytest.mark.parametrize("share", [0.05, 0.5, 1])
@pytest.mark.parametrize("draw", [lambda rng: rng.integers(4, size=(500, 10)), "numbers"])
def test_copied_rows_are_set_aside(share, draw):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 3)) if draw == "numbers" else draw(rng)
    table = read_table(rng.permutation(np.vstack([values, values[: int(share * 500)]])))
    assert len(table) == len(np.unique(values, axis=0))
    assert "more often than chance" in table.notes[-1]


def test_rows_given_twice_count_once_however_few_their_states(tmp_path):
    frame = coded(np.random.default_rng(0), 500)[["a", "b"]]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    twice = [tmp_path / "rows.csv"] * 2
    assert len(read_table(twice)) == len(read_table(pd.concat([frame] * 2, ignore_index=True)))
    assert (len(read_table(twice)), len(read_table(twice, independent_rows=True))) == (500, 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "at"}, r"rows 2 and 3, column 'at': the time 2 is repeated; name the unit"),
        ({"time": "at", "unit": "who"}, r"rows 2 and 3, .* repeated for one 'who'"),
        ({"unit": "site"}, "every row has the same 'site'"),
        ({"time": "who"}, "a time is a number or a date, not 'p'"),
        ({"time": "x"}, "row 4, column 'x': the time is missing"),
        ({"time": "at", "independent_rows": True}, "independent rows have no time"),
    ],
)
def test_bad_input_names_the_place_and_the_cause(options, message):
    rows = {"at": [1, 2, 2, 3], "who": list("pppq"), "site": [1] * 4, "x": [0.1, 0.5, 0.5, None]}
    with pytest.raises(InputError, match=message):
        read_table(rows, **options)


def test_what_takes_independent_rows_refuses_only_rows_that_show_dependence():
    random, days = np.random.default_rng(0), np.arange(400)
    noise = dict(zip("abc", random.normal(size=(3, 400)), strict=True))
    check_independent(read_table({"step": days, **noise}), "a site")
    check_independent(read_table({"step": days % 10, "store": days // 10, **noise}), "")
    walks = {"step": days, **{name: own.cumsum() for name, own in noise.items()}}
    with pytest.raises(InputError, match="follow on from each other along 'step', and a s"):
        check_independent(read_table(walks), "a site")
    stores = {**noise, "store": days // 10, "a": noise["a"] + noise["b"][days // 10]}
    with pytest.raises(InputError, match="rows with the same 'store' are alike"):
        check_independent(read_table(stores), "a site")


def test_one_repeated_time_in_a_panel_is_named_without_any_option():
    store, year = np.divmod(np.arange(300), 10)
    year[13] = 2
    with pytest.raises(InputError, match="rows 13 and 14, column 'year': the time 2 is repeated"):
        read_table(autoregressions(np.random.default_rng(0), 300).assign(store=store, year=year))


def test_two_very_smooth_metrics_do_not_hide_a_series():
    from benchmarks.jobs.explain import monitoring_case

    *_, metrics = monitoring_case("inert", 1000, 1001, rows=3000)
    assert read_table(metrics, condition="period").times is not None


def test_a_clock_that_is_put_back_keeps_the_order_and_the_gaps():
    steps = np.delete(np.arange(1000), np.s_[700:720])
    local = 300 * (steps - 12 * (steps >= 400))
    rows = autoregressions(np.random.default_rng(0), 980).assign(timestamp=local)
    assert (read_table(rows).times == steps).all()
    assert (read_table(rows[::-1]).times == steps[::-1]).all()


def test_a_survey_that_is_listed_by_household_is_no_series():
    for rng in map(np.random.default_rng, range(3)):
        home = np.repeat(np.arange(700), rng.choice([1, 2, 3, 5], 700))
        shared = linked(rng, 700, 4).iloc[home].reset_index(drop=True)
        rows = shared + rng.normal(size=shared.shape) / 2
        rows = rows.assign(
            insured=shared.a > 0, urban=shared.b > 0, ill=rng.random(len(home)) < 0.3
        )
        assert read_table(rows.assign(kin=rng.integers(3, size=len(home)))).times is None


def test_a_count_with_the_name_of_a_clock_has_causes():
    rng = np.random.default_rng(0)
    person, year = np.divmod(np.arange(1600), 8)
    need = rng.normal(size=1600)
    rows = {"id": person, "year": year, "need": need, "visits": rng.poisson(np.exp(2 + need / 2))}
    assert not is_calendar(table := read_table(rows), "visits")
    assert is_calendar(table, "year")


def test_a_day_counts_within_its_month():
    month, day = np.divmod(np.arange(150), 30)
    rows = autoregressions(np.random.default_rng(0), 150).assign(Month=month + 5, Day=day + 1)
    assert read_table(rows).times.tolist() == list(range(150))


def test_a_counter_is_its_increase_through_gaps_and_restarts():
    name, random = 'requests_total{job="web"}', np.random.default_rng(0)
    rate = random.poisson(100 + 8 * autoregressions(random, 600).to_numpy()[:, 0].clip(-9))
    total = np.append(10**6 + rate[:300].cumsum(), rate[300:].cumsum())
    rows = {"step": range(600), name: total, "cpu": rate / 10 + random.normal(size=600)}
    rows = pd.DataFrame(rows).drop([100, 101])
    expected = np.where(rows.step.isin([0, 102, 300]), np.nan, rate[rows.step])
    np.testing.assert_array_equal(read_table(rows)[name].values, expected)
    assert {name, "cpu"} in [{a, b} for a, _, b in learn(rows).graph.edges]
    assert (read_table(rows, continuous=[name])[name].values == total[rows.step]).all()


def test_wear_that_acts_by_its_level_is_no_counter():
    random = np.random.default_rng(0)
    wear = random.uniform(1, 5, (6, 100)).cumsum(axis=1).ravel()
    rows = {"step": range(600), "wear": wear, "roughness": wear / 10 + random.normal(size=600)}
    assert (read_table(rows)["wear"].values == wear).all()


@pytest.mark.parametrize(
    ("name", "acts", "converted"),
    [
        ("requests_total", "by rate", True),
        ("requests_total", "on a counter", True),
        ("subscriber_count", "by level", False),
        ("subscriber_count", "a step later", False),
        ("subscriber_count", "on nothing", False),
        ("cumulative_dose", "by level", False),
        ("weight", "by rate", False),
    ],
)
def test_a_total_without_restarts_needs_a_counters_name_and_behaviour(name, acts, converted):
    rate, noise = np.random.default_rng(0).gamma(2, [[5], [1]], (2, 300))
    total = rate.cumsum()
    other = {
        "by rate": {"y": rate + noise},
        "on a counter": {"errors_total": (rate + noise).cumsum()},
        "by level": {"y": total + noise},
        "a step later": {"y": total - rate + noise},
        "on nothing": {"y": noise},
    }
    table = read_table({"step": range(300), name: total, **other[acts]})
    np.testing.assert_allclose(table[name].values[1:], (rate if converted else total)[1:])


def test_text_columns_do_not_make_a_series_a_listing():
    random = np.random.default_rng(0)
    rows = autoregressions(random, 900).assign(
        phase=np.repeat(["start", "steady", "end"], 300),
        operator=random.choice(["ann", "bob", "cy"], 18).repeat(50),
        status=random.choice(["ok", "warn"], 900),
    )
    assert read_table(rows).times is not None


def test_rows_that_dates_put_in_order_are_no_listing():
    random = np.random.default_rng(0)
    product = random.integers(3, size=30).repeat(30)
    rows = autoregressions(random, 900).add(10 * product, axis=0)
    rows = rows.assign(product=np.take(["p", "q", "r"], product), setpoint=product**2)
    rows = rows.assign(valve=product > 0, crew=random.choice(["ann", "bob"], 900))
    seconds = pd.to_timedelta(random.integers(1, 900, 900).cumsum(), unit="s")
    assert read_table(rows.assign(taken=pd.Timestamp("2024-01-01") + seconds)).time == "taken"


def test_pairs_that_are_listed_by_species_are_no_series():
    random, male = np.random.default_rng(0), np.arange(360) % 2
    male ^= (random.random(180) < 0.15).repeat(2)
    rows = pd.DataFrame(random.normal(size=(360, 4)) + 2 * male[:, None]).add_prefix("size")
    rows += 4 * random.normal(size=(3, 4)).repeat(120, axis=0)
    rows = rows.assign(species=np.repeat(["p", "q", "r"], 120), sex=np.take(["f", "m"], male))
    assert read_table(rows).times is None


def test_faint_drift_is_seen_in_long_stretches():
    for seed in range(5):
        random = np.random.default_rng(seed)
        walks = random.normal(size=(3000, 5)).cumsum(axis=0)
        assert read_table(walks / walks.std(axis=0) / 4 + random.normal(size=(3000, 5))).notes


def test_a_few_clusters_count_under_any_name_but_bins_of_the_cause_do_not():
    query, covered = "E(y | do(x=1)) - E(y | do(x=0))", 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        place = random.integers(20, size=2000)
        x, noise = random.normal(size=(2, 20))[:, place] + random.normal(size=(2, 2000))
        rows = {"place": place, "x": x, "y": x + noise}
        low, high = ask("x -> y", query, data=rows).interval
        covered += low < 1 < high
    assert covered >= 17
    bins = pd.qcut(x, 10, labels=False)
    assert not ask("x -> y", query, data={"decile": bins, "x": x, "y": rows["y"]}).notes


def test_a_row_for_each_reading_gives_a_column_for_each_metric():
    wide = autoregressions(np.random.default_rng(0), 200)
    wide = wide.assign(host=np.repeat(["p", "q"], 100), step=np.arange(200) % 100)
    table = read_table(wide.melt(["step", "host"], var_name="metric").drop(index=7))
    assert (table.time, table.unit) == ("step", "host")
    wide.iloc[7, 0], table = np.nan, table.take(np.lexsort([table.times, table.units]))
    for name in wide.columns[:-2]:
        np.testing.assert_array_equal(table[name].values, wide[name])


def test_only_a_column_of_metrics_that_no_option_names_is_widened():
    total = np.random.default_rng(0).poisson(50, (8, 100)).cumsum(axis=1).reshape(4, 200)
    rows = pd.DataFrame({"step": np.tile(np.arange(200), 4), "value": total.ravel()})
    rows = rows.assign(series=np.repeat(["p", "q"] * 2, 200))
    rows = rows.assign(metric=np.repeat(["req_total", "cpu"], 400))
    for order in (rows, rows.iloc[:, ::-1]):
        table = read_table(order, continuous=["req_total"])
        assert table.unit == "series"
        assert (table["req_total"].values == total[:2].ravel()).all()
    assert "series" in read_table(rows[:400].drop(columns="metric"))
    one = rows[rows.series == "p"].drop(columns="series")
    assert read_table(one, unit="metric").unit == "metric"
    assert "metric" in read_table(one, categorical=["metric"])


def test_fractions_are_no_units_whatever_their_name():
    a, b, c = np.random.default_rng(0).integers(0, 12, (3, 400))
    rows = {"FemaleID": a * 8.3, "MaleID": b * 7.7, "score": a + b + c / 7}
    assert read_table(rows).unit is None


def test_parts_of_the_calendar_do_not_cause_each_other():
    dates = pd.date_range("2021-01-01", periods=365).repeat(2)
    rows = {"date": dates.astype(str), "month": dates.month_name(), "day_of_month": dates.day}
    rows |= {"day_of_week": dates.day_name(), "store": ["a", "b"] * 365}
    rows["y"] = 2 * (dates.day_of_week > 4) + np.random.default_rng(0).normal(size=730)
    edges = learn(pd.DataFrame(rows)).graph.edges
    assert {(a, b) for a, _, b in edges if a != "date"} == {("day_of_week", "y")}
