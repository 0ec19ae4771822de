"""What the page says. `test_browser.py` uses it as a reader would."""

import html
import re

import pytest

import docause
from docause.demo.greenhouse import COSTS, QUESTION, greenhouse
from docause.design.plan import Plan
from docause.estimation.answer import Answer, Reading, Row
from docause.report.page import Report, page
from docause.report.plots import answer_plot
from docause.report.sentences import answer_sentence

NAME = '</script><img src=x onerror="document.title=1">'


def written(tmp_path, source, **keywords):
    docause.write_report(source, tmp_path / "report.html", **keywords)
    return (tmp_path / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def of_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")

    def rows(size, **keywords):
        frame = greenhouse().sample(size, **keywords).to_polars().rename({"Price": NAME})
        return frame.with_row_index("plant", offset=770_000).cast({"plant": str})

    study = docause.Study.init(folder / "study", rows(3000), question=QUESTION, budget=50)
    study.add(rows(400, do={"Compost": None}), cost=20)
    return written(folder, study, queries=["P(Yield=high | do(Roots))"])


def test_the_page_names_nothing_outside_itself_and_holds_no_rows(of_study):
    assert not re.search(r"<[^>]*\s(src|href)=", re.sub(r'"[^"]*"', '""', of_study))
    assert "770001" not in of_study
    assert NAME not in of_study
    assert html.escape(NAME) in of_study


def test_the_answer_leads_and_the_plan_names_its_question_and_budget(of_study):
    headings = re.findall("<h2>(.*?)</h2>", of_study)
    assert headings[:5] == ["Answers", "How far to trust it", "Next step", "The graph", "Spending"]
    assert f"to answer {QUESTION}. Of the budget of 50, 20 is spent and 30 is left." in of_study


def test_default_prices_are_called_so_and_only_terms_in_use_are_explained(tmp_path):
    graph = docause.cpdag(greenhouse())
    assert "No prices were given" in written(tmp_path, graph)
    priced = written(tmp_path, graph, costs=COSTS)
    assert "No prices were given" not in priced
    assert "<dt>Utility" in priced
    assert "<dt>95% interval" not in priced


def test_a_table_s_notes_reach_the_page(tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("Exported on Monday\n\na,b\n" + "1,1\n2,2\n1,2\n" * 30)
    notes = docause.read_table(rows).notes
    shown = written(tmp_path, docause.Graph.parse("a -> b"), data=rows)
    assert notes
    assert all(html.escape(note) in shown for note in notes)


@pytest.mark.parametrize(
    ("query", "rows", "sentence"),
    [
        (
            "E(Y | do(X=1)) - E(Y | do(X=0))",
            [Row({}, -3.0412, (-3.81, -2.27))],
            "The effect of setting X to 1 rather than 0 on the mean of Y is -3.04 "
            "(95% interval -3.81 to -2.27).",
        ),
        (
            "P(Y>3 | do(X=a), Z=b)",
            [Row({}, bounds=(0.2, 0.7))],
            "The chance that Y is above 3, if X is set to a, where Z is b, is not settled: "
            "it lies between 0.20 and 0.70.",
        ),
        (
            "E(Y | do(X))",
            [Row({"X": "a"}, 2.5), Row({"X": "b"}, 1.0)],
            "The mean of Y, if X is set, runs from 1 to 2.5, depending on X.",
        ),
        ("P(Y=1 | X=1) - P(Y=1)", [Row({}, 0.25)], "The contrast P(Y=1 | X=1) - P(Y=1) is 0.25."),
        (
            "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))",
            [Row({}, 2.0)],
            "The effect of setting X to 1 rather than 0 on the chance that Y is 1, as a ratio, "
            "is 2.",
        ),
    ],
)
def test_an_answer_is_one_sentence(query, rows, sentence):
    assert answer_sentence(Answer(query, True, rows=rows)) == sentence


@pytest.mark.parametrize("value", [0.4999612, 98.76543, 123456.789, 3.21987e-15, -7.6543e20])
def test_a_narrow_answer_stays_inside_its_interval(value):
    interval = (value - abs(value) * 1e-6, value + abs(value) * 2e-6)
    answer = Answer("E(Y)", True, rows=[Row({}, value, interval)])
    cells = re.findall("<td>(.*?)</td>", answer._repr_html_())
    shown, low, high = map(float, " to ".join(cells).replace(",", "").split(" to "))
    assert low < shown < high
    assert low < value < high
    ticks = re.findall(">([^<]*)</text>", answer_plot(answer))
    assert len(set(ticks)) == len(ticks) > 1


def test_readings_caveats_and_questions_reach_the_page_and_the_notebook():
    answer = Answer(
        "E(mpg | do(weight=3)) - E(mpg | do(weight=2))",
        False,
        rows=[Row({}, None, (-3.8, 0.1), (-3.0, 0.0))],
        reason="graph",
        readings=[
            Reading("if weight comes before mpg", 0.6, [Row({}, -3.0, (-3.8, -2.1))]),
            Reading("if after", 0.4, [Row({}, 0.0)]),
        ],
        questions=[("weight", "mpg")],
        caveats=["Directions count for little here."],
    )
    found = docause.Discovery(docause.Graph.parse("weight -- mpg"))
    shown = page(Report("cars", found, Plan(), [], [answer]))
    for form in (shown, answer._repr_html_()):
        assert "before mpg</td><td>-3.00</td><td>-3.80 to -2.10</td>" in form
        assert "Directions count for little here." in form
        assert "mpg before weight" in form
    dots = re.findall(r'<circle class="value" cx="([\d.]+)%"', shown)
    (no_effect,) = set(re.findall(r'class="reference" x1="([\d.]+)%"', shown))
    assert float(dots[0]) < float(dots[1]) == float(no_effect)


def test_a_graph_too_large_to_draw_still_gets_its_page():
    found = docause.Discovery(docause.Graph([("A", "->", "B")], nodes=map(str, range(6000))))
    shown = page(Report("wide", found, Plan(), []))
    assert "too large to draw" in shown
    assert "and 5,950 more" in shown
