import numpy as np
import pytest

from docause.base.errors import InputError
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network

STATES = ("no", "yes")
COIN = ConditionalTable("A", STATES, (), [0.5, 0.5])
NOISE = LinearGaussian("X", (), (), 0, [], 1)


def child(name, parent, rows=2):
    return ConditionalTable(name, STATES, (parent,), np.full((rows, 2), 0.5))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ConditionalTable("A", STATES, (), [0.5, 0.4]), "row 1 .* sums to 0.9, not 1"),
        (lambda: ConditionalTable("A", STATES, (), [1.5, -0.5]), "can't be negative"),
        (lambda: ConditionalTable("A", STATES, (), [np.nan, 1]), "must be finite"),
        (lambda: ConditionalTable("A", STATES, (), [1.0]), r"shape \(1,\), not \(2,\)"),
        (lambda: ConditionalTable("A", STATES, ("B",), [0.5, 0.5]), "one axis for each"),
        (lambda: ConditionalTable("A", ("x", "x"), (), [0.5, 0.5]), "'x' is repeated"),
        (lambda: ConditionalTable("A", "01", (), [0.5, 0.5]), "list of texts"),
        (lambda: ConditionalTable("A", (), (), []), "has no states"),
        (lambda: LinearGaussian("X", (), (), 0, [], -1), "variances of 'X' can't be negative"),
        (lambda: LinearGaussian("X", (), ("Y",), 0, [1, 2], 1), "weights of 'X' have shape"),
        (lambda: LinearGaussian("X", (), (), 0, [], 1, counts=3), "all of counts, centres"),
        (lambda: Network([COIN, COIN]), "declared twice"),
        (lambda: Network([COIN, child("B", "a")]), "unknown parent 'a'; did you mean 'A'"),
        (lambda: Network([COIN, child("B", "A", 3)]), "3 entries along 'A', which has 2"),
        (lambda: Network([NOISE, child("B", "X")]), "which is continuous"),
        (lambda: Network([COIN, LinearGaussian("X", (), ("A",), 0, [1], 1)]), "is categorical"),
        (lambda: Network([child("A", "B"), child("B", "A")]), "cycle: A -> B -> A"),
    ],
)
def test_bad_parts_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_rounded_rows_are_kept_and_normalised_for_questions():
    given = np.full(3, 0.333)
    network = Network([ConditionalTable("A", ("a", "b", "c"), (), given)])
    given[0] = 7
    assert network.tables["A"].probabilities.tolist() == [0.333] * 3
    assert network.probability({"A": "a"}) == pytest.approx(1 / 3)
