from xml.etree import ElementTree

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from tests.oracles.continuous import CONTRAST, noises, table_of

NAME = "<b>age</b> & more"
GRAPH = Graph([(NAME, "->", "X"), (NAME, "->", "Y"), ("X", "->", "Y")])


def asked(dose=False):
    z, a, b, *_ = noises(0, 600)
    x = z / 2 + a if dose else z + 2 * a > 0
    return answer(GRAPH, CONTRAST, table=table_of(**{NAME: z, "X": x, "Y": x**2 + z + b}))


def parts(chart, tag):
    return list(ElementTree.fromstring(chart).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


@pytest.mark.parametrize(
    ("kind", "label"),
    [("effect", CONTRAST), ("overlap", "● X=0"), ("balance", NAME), ("sensitivity", NAME)],
)
def test_each_plot_is_an_svg_file_in_which_names_stay_text(kind, label):
    assert label in [part.text for part in parts(asked().plot(kind), "text")]


def test_a_dot_stands_where_the_axis_has_its_value():
    found = asked()
    ticks = {float(t.text): float(t.get("x")) for t in parts(found.plot(), "text")[:2]}
    (dot,) = parts(found.plot(), "circle")
    slope, start = np.polyfit(list(ticks), list(ticks.values()), 1)
    assert float(dot.get("cx")) == pytest.approx(start + slope * found.value, abs=0.5)


def test_a_dose_response_curve_follows_the_truth():
    found = asked(dose=True)
    doses, values, *_ = found.diagnostics.dose_response.to_numpy().T
    assert values == pytest.approx(doses**2, abs=0.5)
    assert len(parts(found.plot("dose-response"), "polyline")[1].get("points").split()) == len(
        doses
    )


def test_a_plot_that_an_answer_lacks_gets_one_message():
    for kind, message in [("balance", "two states"), ("pie", "unknown kind of plot")]:
        with pytest.raises(InputError, match=message):
            asked(dose=True).plot(kind)
    with pytest.raises(InputError, match="no numbers"):
        answer(GRAPH, CONTRAST).plot()
