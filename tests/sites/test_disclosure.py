"""Two sites whose tables differ in what a small group did send the same bytes."""

import json

import numpy as np
import pytest

import docause
from docause import InputError, Site, SiteError, Sites
from docause.sites.inside.disclosure import dominant
from tests.oracles.sites import Watched

CONFOUNDED = "Age -> Drug; Age -> Stroke; Drug -> Stroke"
EFFECT = "P(Stroke=y | do(Drug=y)) - P(Stroke=y | do(Drug=n))"
QUERIES = [EFFECT, "P(Stroke | do(Drug))", "P(Stroke | Drug)", "P(Drug, Stroke)"]
COMMON = {"ann": 140, "any": 60, "ayn": 160, "ayy": 39, "bnn": 20, "bny": 30}
TREATED = COMMON | {"byn": 33, "byy": 21}


def rows_of(cells):
    listed = [cell for cell, count in cells.items() for _ in range(count)]
    columns = ([None if one == "?" else one for one in own] for own in zip(*listed, strict=True))
    return dict(zip(["Age", "Drug", "Stroke"], columns, strict=True))


def with_row(cells, row, instead):
    """One of the rows `instead` has the private value of `row`. The named table stays as it is."""
    return cells | {instead: cells[instead] - 1, row: cells.get(row, 0) + 1}


def sent(cells, graph, **options):
    site = Watched(rows_of(cells), shared="Stroke", askable="Drug", graph=graph, **options)
    sites = Sites({"one": site})
    answers = [docause.ask(sites, query) for query in QUERIES]
    docause.learn(sites), docause.plan(sites), sites.validate()
    return site.replies, answers


@pytest.mark.parametrize(
    ("cells", "one", "other", "graph"),
    [
        (TREATED, ("cyy", "ayy"), ("cyn", "ayn"), CONFOUNDED),
        (TREATED, ("cyy", "ayy"), ("cnn", "ann"), CONFOUNDED),
        (TREATED, ("cyy", "ayy"), ("cnn", "ann"), "Drug -> Age -> Stroke"),
        (COMMON, ("byy", "ayy"), ("byn", "ayn"), CONFOUNDED),
        (TREATED, ("?yy", "ayy"), ("?yn", "ayn"), CONFOUNDED),
    ],
    ids=["a rare state", "its treatment", "a mediator", "a rare combination", "a missing value"],
)
def test_one_rare_row_shows_in_no_message(cells, one, other, graph):
    pair = with_row(cells, *one), with_row(cells, *other)
    assert sent(pair[0], graph)[0] == sent(pair[1], graph)[0]
    assert sent(pair[0], graph, least_rows=1)[0] != sent(pair[1], graph, least_rows=1)[0]


def test_pooling_one_row_keeps_the_adjusted_value():
    pooled = sent(with_row(TREATED, "cyy", "ayy"), CONFOUNDED)[1][0]
    assert pooled.value == pytest.approx(
        (399 * (39 / 199 - 0.3) + 104 * (21 / 54 - 0.6)) / 503, abs=1e-9
    )


def test_a_small_stratum_of_weight_gives_bounds_and_is_not_merged_away():
    answer = sent(COMMON | {"bnn": 200, "byy": 3}, CONFOUNDED)[1][0]
    assert answer.value is None
    assert answer.bounds[1] - answer.bounds[0] == pytest.approx(233 / 632)


def test_the_size_of_a_small_cell_in_a_large_stratum_does_not_show():
    def cells(count):
        return COMMON | {"byy": count, "byn": 50 - count, "ayy": 40 - count, "ayn": 160 + count}

    assert len({tuple(sent(cells(count), CONFOUNDED)[0]) for count in (1, 2, 3, 4)}) == 1


def test_a_site_learns_its_part_without_a_rare_state():
    def learned(*row):
        site = Site(rows_of(with_row(TREATED, *row)), shared="Stroke", askable="Drug")
        found = docause.learn(Sites({"one": site}))
        return site.graph, dict(found.confidences)

    assert learned("cyy", "ayy") == learned("cnn", "ann")


def weak_effect(seed, stroke):
    """Six rows have a private state each to itself. Only one of them is treated."""
    generator = np.random.default_rng(seed)
    age = np.maximum(generator.integers(-1, 3, 400), 0)
    drug = generator.random(400) < 0.3 + 0.12 * age
    ill = generator.random(400) < 0.2 + 0.1 * age + 0.15 * drug
    ages = [f"band {one}" for one in age]
    treated = np.flatnonzero(drug & (ill == stroke) & (age == 0))[0]
    for row in (*np.flatnonzero(~drug)[:5], treated):
        ages[row] = f"aged {len(set(ages))}"
    return {"Age": ages, "Drug": np.where(drug, "y", "n"), "Stroke": np.where(ill, "y", "n")}


@pytest.mark.parametrize("linked", [False, True])
def test_a_learned_graph_rests_on_no_rare_state_however_many_there_are(linked):
    def learned(seed, stroke, least_rows):
        rows = weak_effect(seed, stroke) | {"Id": [f"case {row}" for row in range(400)]}
        options = {"shared": "Drug", "key": "Id", "least_rows": least_rows}
        sites = {"one": Watched(rows, askable="Stroke", **options)}
        if linked:
            other = {"Id": rows["Id"], "Drug": rows["Drug"], "Sex": ["f", "m"] * 200}
            sites["two"] = Watched(other, askable="Sex", release="Drug,Sex", **options)
        return dict(docause.learn(Sites(sites)).confidences), sites["one"].graph

    def differs(least_rows):
        return any(learned(n, 0, least_rows) != learned(n, 1, least_rows) for n in range(6))

    assert differs(least_rows=1)
    assert not differs(least_rows=5)


def rare_combination(seed, stroke):
    """One row alone is old and treated. All of its states are common."""
    generator = np.random.default_rng(seed)
    old = generator.random(400) < 0.3
    drug = ~old & (generator.random(400) < 0.5)
    ill = generator.random(400) < 0.2 + 0.15 * old + 0.15 * drug
    old[0], drug[0], ill[0] = True, True, stroke
    return {"Age": old, "Drug": drug, "Stroke": ill, "Id": [f"case {row}" for row in range(400)]}


@pytest.mark.parametrize("linked", [False, True])
def test_a_learned_graph_rests_on_no_rare_combination_of_common_states(linked):
    def learned(seed, stroke, least_rows):
        rows = rare_combination(seed, stroke)
        options = {"shared": "Drug", "key": "Id", "least_rows": least_rows}
        sites = {"one": Watched(rows, askable="Stroke", **options)}
        if linked:
            other = {"Id": rows["Id"], "Drug": rows["Drug"], "Sex": ["f", "m"] * 200}
            sites["two"] = Watched(other, askable="Sex", release="Drug,Sex", **options)
        return dict(docause.learn(Sites(sites)).confidences), sites["one"].graph

    def differs(least_rows):
        return any(learned(n, 0, least_rows) != learned(n, 1, least_rows) for n in range(6))

    assert differs(least_rows=1)
    assert not differs(least_rows=5)


def test_an_experiment_with_few_rows_orients_nothing():
    def arrows(rows, least_rows):
        x, noise = np.random.default_rng(0).normal(size=(2, 300 + rows))
        y = x + 0.1 * noise
        y[300:] = np.resize([2.0, -2.0], rows)
        table = {"X": x, "Y": y, "set": [""] * 300 + ["Y"] * rows}
        site = Site(
            docause.read_table(table, intervened="set"), shared="X,Y", least_rows=least_rows
        )
        return json.loads(site.handle("orient", b"{}")[1])["arrows"]

    assert arrows(20, least_rows=20) == [["X", "Y"]]
    assert arrows(20, least_rows=21) == []


def test_thin_strata_still_give_intervals_that_cover():
    covered = 0
    for seed in range(400):
        generator = np.random.default_rng(seed)
        age = generator.integers(0, 8, 600)
        drug = generator.random(600) < 0.2 + 0.085 * age
        stroke = generator.random(600) < 0.08 + 0.05 * age - 0.06 * drug
        rows = {"Age": [f"band {one}" for one in age]}
        rows |= {"Drug": np.where(drug, "y", "n"), "Stroke": np.where(stroke, "y", "n")}
        site = Site(rows, shared="Stroke,Drug", graph=CONFOUNDED + "; Age")
        low, high = docause.ask(Sites({"one": site}), EFFECT).interval
        covered += low < -0.06 < high < low + 0.3
    assert covered >= 368


def test_a_model_with_a_parameter_for_every_row_is_withheld():
    cells = {f"{age}{d}{'ny'[at % 2]}": 1 for at, age in enumerate("abcdefghijkl") for d in "ny"}
    site = Site(rows_of(cells), shared="Stroke", askable="Drug", graph=CONFOUNDED)
    answer = docause.ask(Sites({"one": site}), "P(Stroke=y | do(Drug=y))")
    assert (answer.verdict, answer.bounds) == ("withheld", pytest.approx((0.25, 0.75)))


def test_the_scores_of_a_wide_table_are_withheld():
    rows = dict(zip("ABCDEFGH", np.random.default_rng(0).normal(size=(8, 12)), strict=True))
    with pytest.raises(SiteError, match="one parameter for every 3 rows"):
        docause.learn(Sites({name: Site(rows, shared=list(rows)) for name in "st"}))


@pytest.mark.parametrize("usual", [np.zeros(200), np.random.default_rng(1).normal(size=200)])
def test_an_outlier_does_not_give_its_row_away(usual):
    numbers = np.random.default_rng(0).normal(size=200)

    def scores(outcome):
        rows = {"Pay": [*usual, 1000.5], "Dose": [*numbers, outcome]}
        site = Site(docause.read_table(rows, continuous=["Pay"]), shared="Pay,Dose")
        family = {"child": "Dose", "parents": [], "candidates": ["Pay"]}
        return site.handle("rate", json.dumps({"score": None, "families": [family]}).encode())

    assert scores(1.5) == scores(-0.2)
    assert scores(1.5)[0] == 200


def test_only_rows_that_outweigh_the_rest_are_dominant():
    values = np.random.default_rng(0).normal(size=100)
    assert not dominant(values, 5).any()
    assert dominant(np.append(values, [50, -50, 60]), 5).nonzero()[0].tolist() == [100, 101, 102]
    assert not dominant(np.append(values, [50] * 5), 5).any()
    assert not dominant(np.append(values, 50), 1).any()


def test_a_long_list_of_states_is_not_sent():
    rows = {"Name": [f"family {row // 10}" for row in range(410)], "Ill": ["y", "n"] * 205}
    site = Watched(rows, shared="Name,Ill", graph="Name -> Ill")
    with pytest.raises(InputError, match="no site tells the states of Name"):
        docause.ask(Sites({"one": site}), "P(Name)")
    assert site.handle("tabulate", b'{"tables": [["Name"]]}')[0] == 451
    assert not any("family" in reply for reply in site.replies)
    lenient = Site(rows, shared="Name,Ill", graph="Name -> Ill", most_states=41)
    assert len(docause.ask(Sites({"one": lenient}), "P(Name)").rows) == 41
