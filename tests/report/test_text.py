import pytest

from docause.estimation.answer import Answer, Row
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
