"""One-hot columns give the result of the category that they encode."""

import numpy as np
import polars as pl
import pytest

import docause
from docause.discovery.preparing.one_hot import find_one_hot


def plain(levels=7, rows=1500):
    chance = np.random.default_rng(0)
    kind = chance.integers(levels, size=rows)
    x, y = chance.normal(size=levels)[kind] + chance.normal(size=(2, rows))
    return pl.DataFrame({"kind": [f"k{own}" for own in kind], "x": x, "y": y})


def groups(columns):
    return {one.column.name: one for one in find_one_hot(docause.read_table(columns))}


@pytest.mark.parametrize(("levels", "drop_first"), [(7, False), (12, False), (5, True), (2, False)])
def test_dummies_give_the_plain_columns_graph(levels, drop_first):
    rows = plain(levels)
    found = docause.learn(rows.to_dummies("kind", drop_first=drop_first))
    assert found.graph == docause.learn(rows).graph
    assert len(found.table["kind"].states) == levels
    assert len(found.set_aside) == levels - drop_first
    assert "one-hot" in found.notes[0]


def test_knowledge_and_further_rows_may_use_the_columns():
    rows = plain().to_dummies("kind")
    for known in ("kind_k1 -> x; kind_* -> y", "tier kind_k0, kind_k1; tier x, y", "kind before *"):
        found = docause.learn(rows, knowledge=known, bootstrap=1)
        assert found.graph.edges == [("kind", "->", "x"), ("kind", "->", "y")]
    mean = rows.filter(pl.col("kind_k1") == 1)["x"].mean()
    answer = docause.ask(found.graph, "E(x | do(kind=k1))", data=rows)
    assert answer.value == pytest.approx(mean, abs=0.02)


@pytest.mark.parametrize(
    ("names", "variable", "states"),
    [
        (["day[a]", "day[b]", "day[c]"], "day", ("a", "b", "c")),
        (["dayMon", "dayTue", "dayWed"], "day", ("Mon", "Tue", "Wed")),
        (["my_day_10", "my_day_1", "my_day_11"], "my_day", ("1", "10", "11")),
        (["is_a", "is_b", "is_c"], "is_a_or_is_b_or_is_c", ("is_a", "is_b", "is_c")),
        (["cat", "dog", "emu"], "cat_or_dog_or_emu", ("cat", "dog", "emu")),
    ],
)
def test_names_and_missing_cells(names, variable, states):
    codes = np.arange(90) % 3
    cells = np.eye(3)[codes]
    cells[0] = np.nan
    column = groups(dict(zip(names, cells.T, strict=True), x=np.arange(90.0)))[variable].column
    first, *rest = column
    assert (column.states, first) == (states, None)
    assert all(state in names[code] for state, code in zip(rest, codes[1:], strict=True))


def test_rare_or_overlapping_flags_stay_apart():
    chance = np.random.default_rng(0)
    for share in (0.005, 0.3):
        flags = chance.random((8, 300)) < share
        assert not groups({f"flag_{n}": own for n, own in enumerate(flags)})


def test_dummies_beside_their_own_column_stay_functions_of_it():
    rows = plain(4)
    assert not groups(rows.to_dummies("kind").with_columns(rows["kind"]))


@pytest.mark.parametrize(
    "names", [["is_male", "is_pregnant"], ["patient_died", "patient_moved", "patient_returned"]]
)
def test_flags_that_exclude_each_other_for_a_cause_stay_apart(names):
    flags = np.arange(400) % 4 == np.c_[: len(names)]
    assert not groups(dict(zip(names, flags, strict=True), patient_age=np.arange(400) % 71 / 3))


@pytest.mark.parametrize("known", ["kind_k0 -> kind_k1", "kind_k0 -> x; forbid kind_k1 -> x"])
def test_columns_that_the_knowledge_tells_apart_stay_apart(known):
    found = docause.learn(plain(3).to_dummies("kind"), knowledge=known)
    assert tuple(known.split(";")[0].split()) in found.graph.edges


def test_a_query_may_name_the_columns():
    rows = plain(4)
    means = dict(rows.group_by("kind").agg(pl.mean("x")).iter_rows())
    dummies = rows.to_dummies("kind").drop("kind_k0")
    found = docause.learn(dummies, knowledge="kind_* -> x")
    effect = docause.ask(found, "E(x | do(kind_k2=1)) - E(x | do(kind_k2=0))")
    assert effect.value == pytest.approx(means["k2"] - means["k0"], abs=0.03)
    share = docause.ask(found, "E(kind_k1)").value
    assert share == pytest.approx(dummies["kind_k1"].mean(), abs=0.005)
    with pytest.raises(docause.InputError, match="no one state of 'kind'"):
        docause.ask(found, "E(x | kind_k2=0)")
    drawn = docause.Graph.parse("kind_k1 -> x; kind_k2 -> x; kind_k3 -> x")
    given = docause.ask(drawn, "E(x | do(kind_k1=1, kind_k2=0, kind_k3=0))", data=dummies)
    assert given.value == pytest.approx(means["k1"], abs=0.03)


def test_the_finest_of_two_partitions_is_the_variable():
    region = np.random.default_rng(0).integers(6, size=600)
    rows = {f"reg{n}": 1 * (region == n) for n in range(6)} | {"south": 1 * (region > 3)}
    assert set(docause.learn(rows).set_aside) == {f"reg{n}" for n in range(6)}


def test_two_levels_of_one_variable_make_no_sure_collider():
    """The second level's mean is that of the other two together."""
    chance = np.random.default_rng(0)
    level = chance.integers(3, size=3000)
    rows = {"urban": 1 * (level == 0), "suburban": 1 * (level == 1)}
    rows |= {"rent": 0.4 * level + chance.normal(size=3000)}
    chain = np.cumsum(chance.normal(size=(12, 3000)), axis=0)
    found = docause.learn(rows | {f"other{n}": own for n, own in enumerate(chain)})
    assert found.graph.edges_between("rent", "urban") == [("rent", "--", "urban")]
