"""`fit` of a learned result, whose directions may be open."""

import numpy as np
import pytest

import docause
from docause.base.errors import InputError

CLASS = "A -- B; B -> D; C -> D; D -> E"


@pytest.fixture(scope="module")
def rows():
    a, b, c, d, e = np.random.default_rng(0).random((5, 5000))
    a, c = a < 0.5, c < 0.5
    b = b < 0.2 + 0.6 * a
    d = d < 0.1 + 0.4 * b + 0.4 * c
    return {"A": 1 * a, "B": 1 * b, "C": 1 * c, "D": 1 * d, "E": 1 * (e < 0.2 + 0.5 * d)}


def test_it_answers_what_all_members_agree_on_and_nothing_else(rows, tmp_path):
    docause.save(docause.fit(CLASS, rows), tmp_path / "class.json")
    model = docause.load(tmp_path / "class.json")
    members = [docause.fit(dag, rows) for dag in docause.list_dags(model.graph)]
    assert len(members) == 2
    for member in members:
        for given in ({"evidence": {"A": 1}}, {"do": {"C": 1}}):
            assert model.marginal("E", **given) == pytest.approx(member.marginal("E", **given))
        query = "P(E=1 | do(D=1))"
        assert docause.ask(model, query).value == pytest.approx(docause.ask(member, query).value)
    assert not docause.ask(model, "P(E=1 | do(A=1))").identified
    with pytest.raises(InputError, match="whether it comes before 'B'"):
        model.sample(10, do={"A": 1})
    with pytest.raises(InputError, match="undirected edges"):
        docause.save(model, tmp_path / "class.bif")


def test_one_hot_columns_are_joined_as_in_learning():
    generator = np.random.default_rng(0)
    colour = generator.integers(0, 3, 2000)
    rows = {f"colour_{name}": 1 * (colour == code) for code, name in enumerate("rgb")}
    rows["y"] = colour + generator.normal(size=2000)
    model = docause.fit(docause.learn(rows, jobs=1), rows)
    assert model.marginal("y", {"colour": "b"}).mean == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("name", ["auto_mpg.tsv", "titanic.csv", "lalonde_experiment.csv"])
def test_real_tables_are_fitted_as_they_were_learned(data, name):
    table = docause.read_table(data / "tables" / name)
    model = docause.fit(docause.learn(table, jobs=1), table)
    drawn = model.sample(5000)
    for variable in set(model.variables) - set(model.states):
        seen = np.asarray(table[variable])
        assert abs(np.mean(drawn[variable].values) - np.nanmean(seen)) < 0.2 * np.nanstd(seen)


def test_hidden_factors_keep_their_correlations():
    generator = np.random.default_rng(0)
    cells = generator.normal(size=(40, 2)) @ generator.normal(size=(2, 2000))
    cells += generator.normal(size=cells.shape)
    cells[1] += cells[0]
    rows = {f"v{place}": column for place, column in enumerate(cells)}
    found = docause.learn(rows, jobs=1)
    assert len(found.factors) == 2
    drawn = docause.fit(found, rows).sample(5000)
    misses = np.corrcoef([drawn[name].values for name in rows]) - np.corrcoef(cells)
    assert np.abs(misses).mean() < 0.05
