import docause
from docause.cli.files import simulate


def test_the_command_draws_rows_from_a_model_with_hidden_causes(tmp_path):
    rows = {"Z": [0, 0, 1, 1] * 10, "X": [0, 1] * 20, "Y": [0, 1] * 20}
    docause.save(docause.fit("Z -> X -> Y; Z <-> Y", rows), tmp_path / "model.json")
    simulate(tmp_path / "model.json", rows=30, output=tmp_path / "rows.csv", do=["X=1"])
    assert list(docause.read_table(tmp_path / "rows.csv")["Y"]) == ["1"] * 30
