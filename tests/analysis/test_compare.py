import json

import pytest

from docause.api.checking import compare
from docause.base.errors import InputError

EFFECT = "E(Y | do(X=1))"


def test_each_kind_of_difference():
    found = compare("A -> B; B -> C; C -> D; A -> D", "A -> B; C -> B; C -> D; C <-> D; A -> E")
    changes = {"".join((d.first or d.second)[0][::2]): d.change for d in found.differences}
    assert changes == {"BC": "reversed", "CD": "changed", "AD": "removed", "AE": "added"}
    assert (found.distance, found.only_in_second, found.estimand_changes) == (4, ["E"], None)
    assert len(json.loads(json.dumps(found.to_json()))["differences"]) == 4
    assert len(found.to_polars()) == len(found.to_pandas()) == 4


def test_equivalent_graphs_may_differ_in_the_estimand():
    found = compare("Z -> X; Z -> Y; X -> Y", "X -> Z; Z -> Y; X -> Y", EFFECT)
    assert (found.equivalent, found.estimand_changes, found.shared_adjustment) == (True, True, None)
    assert compare("A -> B; B -> C", "A -> B; C -> B").equivalent is False


def test_an_edge_aside_leaves_the_estimand():
    assert compare("X -> Y; Y -> A", "X -> Y; X -> A", EFFECT).estimand_changes is False


def test_a_set_that_serves_both():
    edges = "X -> Y; A -> Y; B -> Y; "
    assert compare(edges + "A -> X", edges + "B -> X", EFFECT).shared_adjustment == ["A", "B"]


def test_losing_identification():
    found = compare("X -> Y", "X -> Y; X <-> Y", EFFECT)
    assert (found.formulas[1], found.shared_adjustment) == (None, None)
    assert "second: not identified" in str(found)


def test_a_variable_that_one_graph_lacks():
    with pytest.raises(InputError, match="'Y', which the second graph lacks"):
        compare("X -> Y", "X -> Z", EFFECT)
