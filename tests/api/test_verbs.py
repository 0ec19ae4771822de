import pickle
from dataclasses import fields

import pytest

import docause
from docause.api.options import Keywords
from docause.demo.greenhouse import greenhouse
from docause.discovery.settings import Settings
from docause.tables.options import TableOptions


def test_every_public_name_can_be_imported():
    assert [name for name in docause.__all__ if getattr(docause, name).__name__ != name] == []


def test_the_keywords_are_the_options():
    options = {field.name for kind in (Settings, TableOptions) for field in fields(kind)}
    assert set(Keywords.__annotations__) == options | {"progress"}
    with pytest.raises(TypeError, match="did you mean 'intervened'"):
        docause.learn({"a": [1, 2]}, intervene="a")


def test_a_table_and_its_frames_give_the_same_result():
    rows = greenhouse().sample(1000, do={"Roots": None})
    results = [docause.learn(source) for source in (rows, rows.to_pandas(), rows.to_polars())]
    assert ("Roots", "->", "Yield") in results[0].graph.edges
    assert all(found.graph == results[0].graph for found in results)


def test_a_known_model_gives_what_observation_could_show():
    assert docause.learn("A -> B -> C").graph == docause.Graph.parse("A -- B -- C")


def test_kidney_stones(data):
    graph = docause.Graph.parse("size -> treatment -> success; size -> success")
    rows = data / "tables/kidney_stones.csv"
    answer = docause.ask(graph, "P(success=1 | do(treatment))", data=rows)
    assert [round(row.value, 4) for row in answer.rows] == [0.8325, 0.7789]
    fitted = docause.fit(graph, rows).marginals(do={"treatment": "B"})
    assert round(fitted["success"]["1"], 4) == 0.7789


def test_functions_on_graphs_take_whatever_holds_one(tmp_path):
    network = greenhouse()
    found = docause.learn(network)
    docause.save(found, file := tmp_path / "class.graph")
    assert docause.cpdag(network) == found.graph
    assert docause.count_dags(found) == docause.count_dags(file) == docause.count_dags(found.graph)
    assert docause.separated("A -> B -> C", "A", "C", given="B")
    assert pickle.loads(pickle.dumps(docause.cpdag)) is docause.cpdag
    with pytest.raises(docause.InputError, match="a graph is needed"):
        docause.cpdag(network.sample(10))


def test_no_effect_against_a_learned_arrow_says_what_it_rests_on():
    answer = docause.ask(greenhouse().sample(5000, seed=1), "P(Price | do(Income))")
    assert any("among the cause's own causes" in note for note in answer.notes)
