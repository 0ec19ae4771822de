"""Scores and statistics tell nothing of the cells that a site would withhold."""

import json
from itertools import permutations

import numpy as np
import pytest

import docause
from docause import Site, SiteError, Sites
from docause.sites.inside.synthetic_rows import scored_rows


def rows_of(cells):
    listed = [cell for cell, count in cells.items() for _ in range(count)]
    return dict(zip("ABC", map(list, zip(*listed, strict=True)), strict=False))


def messages(rows, scores, tests, **options):
    """The replies to every question about scores and statistics that can be put."""
    site, orders = Site(rows, shared=list(rows), **options), list(permutations(rows))
    families = [{"child": a, "parents": [b], "candidates": [b, *rest]} for a, b, *rest in orders]
    asked = [("rate", {"score": score, "families": families}) for score in scores]
    asked += [
        ("examine", {"test": test, "questions": [order[:size] for order in orders]})
        for test in tests
        for size in range(2, len(rows) + 1)
    ]
    replies = [site.handle(step, json.dumps(fields).encode()) for step, fields in asked]
    assert {status for status, _ in replies} == {200}
    return replies


COMMON = {"aaa": 412, "aab": 110, "aba": 141, "abb": 242, "baa": 30, "bba": 87, "bbb": 520}
"""A few more rows tip no edge here, and take no margin over a step of the rounding."""


@pytest.mark.parametrize(
    "tables",
    [
        [COMMON | {"bab": count} for count in (1, 2, 3, 4)],
        [{"aa": 512 - n, "ab": n, "ba": 105 + n, "bb": 336 - n} for n in (1, 2, 3, 4)],
    ],
    ids=["more rows in the cell", "the same margins"],
)
def test_tables_that_differ_in_a_small_cell_give_the_same_messages(tables):
    kinds = [None, "bdeu", "k2", "bic", "qnml", "mixed"], [None, "chi2"]
    first, *others = (messages(rows_of(cells), *kinds) for cells in tables)
    assert all(other == first for other in others)
    real = [messages(rows_of(cells), *kinds, least_rows=1) for cells in tables[:2]]
    assert real[0] != real[1]


def test_a_rare_kind_of_row_does_not_show_among_numbers():
    generator, usual = np.random.default_rng(0), rows_of({"aa": 93, "ab": 41, "bb": 72})
    numbers = generator.normal(size=206).tolist()

    def with_rare(*values):
        more = len(values)
        return {"A": usual["A"] + ["b"] * more, "B": usual["B"] + ["a"] * more} | {
            "C": [*numbers, *values]
        }

    kinds = [None, "nonlinear"], [None]
    assert messages(with_rare(9.5), *kinds) == messages(with_rare(-2.0, 0.3, 4.1), *kinds)


def test_synthetic_rows_keep_the_dependences_and_ignore_the_order_of_the_rows():
    table = docause.read_table(rows_of(COMMON | {"bab": 2, "cab": 1}))
    one, other = scored_rows(table, 5), scored_rows(table.take(slice(None, None, -1)), 5)
    assert [list(column) for column in one.columns] == [list(column) for column in other.columns]
    assert one["A"].states == ("a", "b")
    for a, b in ("AB", "BC"):
        shares = [np.mean(np.array(own[a]) == np.array(own[b])) for own in (one, table)]
        assert shares[0] == pytest.approx(shares[1], abs=0.02)


def test_a_mixed_table_of_rare_rows_is_withheld_unless_its_counts_may_leave():
    generator = np.random.default_rng(0)
    rows = {name: generator.integers(0, 5, 200) for name in "ABC"} | {"D": generator.random(200)}

    def learned(**options):
        return docause.learn(Sites({n: Site(rows, shared=list(rows), **options) for n in "st"}))

    with pytest.raises(SiteError, match=r"site s: it withholds its scores.*--counts"):
        learned()
    assert learned(counts="A,B,C").graph.edges == []


def test_sites_allow_for_curves():
    sites = {}
    for seed in range(2):
        a, noise, more = np.random.default_rng(seed).normal(size=(3, 1500))
        rows = {"A": a, "B": a * a + noise / 2, "C": a * a + more / 2}
        sites[str(seed)] = Site(rows, shared="A,B,C")
    assert [(a, b) for a, _, b in docause.learn(Sites(sites)).graph.edges] == [
        ("A", "B"),
        ("A", "C"),
    ]


def slight(seed, link):
    """A -> B always, B -> C as strongly as `link` says, and a rare state of D."""
    a, b, c = np.random.default_rng(seed).random((3, 600))
    b = b < 0.2 + 0.6 * (a := a < 0.5)
    rows = {"A": a, "B": b, "C": c < 0.3 + link * b, "D": np.arange(600) % 60 == 0}
    return Site(rows, shared="A,B,C,D")


def test_a_result_on_synthetic_rows_says_so_and_claims_no_more_than_they_show():
    links = [0.4, 0, 0, 0, 0, 0]
    found = docause.learn(Sites({f"s{at}": slight(at, link) for at, link in enumerate(links)}))
    assert [(a, b) for a, _, b in found.graph.edges] == [("A", "B"), ("B", "C")]
    assert "synthetic rows" in found.notes[-1]
    assert found.confidence("A", "B") > 0.8
    assert found.why("A", "B").endswith("pays at 6 of 6 sites.")
    assert found.confidence("B", "C") < 0.8
    assert found.why("B", "C").endswith("pays at 1 of 6 sites.")
    assert found.confidence("A", "D") is None
    assert "too weak for any one site" in found.why("A", "D")
