import pytest

from docause.estimation.answer import Answer, Reading, Row
from docause.report.text import answer_text


@pytest.mark.parametrize(
    ("value", "interval", "shown"),
    [
        (1000.0102, (1000.0092, 1000.0111), "1,000.0102  1,000.0092 to 1,000.0111"),
        (128.61, (128.59, 128.63), "128.61  128.59 to 128.63"),
        (1541.2, (-21.43, 3104.4), "1,541  -21.43 to 3,104"),
    ],
)
def test_an_answer_has_the_digits_that_its_interval_needs(value, interval, shown):
    assert shown in answer_text(Answer("E(Y)", True, rows=[Row({}, value, interval)]))


@pytest.mark.parametrize(("other", "listed"), [(2.0, False), (2.1, True)])
def test_readings_are_listed_only_if_their_numbers_differ(other, listed):
    rows = [[Row({}, value, (1.5, 2.5))] for value in (2.0, other)]
    readings = [Reading(f"if {n} is first", 0.5, own) for n, own in zip("AB", rows, strict=True)]
    assert (
        "if B is first" in answer_text(Answer("E(Y)", True, rows=rows[0], readings=readings))
    ) == listed
