import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.identification.query import Mention, Term, state_index
from docause.identification.query_parser import parse_query
from docause.tables.reading import read_table
from tests.capped import refusal
from tests.fuzzing import mutations


def test_a_query_has_outcomes_causes_and_conditions():
    (term,) = parse_query("P(Y=yes, W | do(X=1, V), Z=a, do(T=0))").terms
    causes = (Mention("X", "1"), Mention("V"), Mention("T", "0"))
    assert term == Term("P", (Mention("Y", "yes"), Mention("W")), causes, (Mention("Z", "a"),))


@pytest.mark.parametrize(
    "state", ["<5", ">=7.5", "Asy/Patch", "12+", "0-3_days", "-1", "very high"]
)
def test_states_need_no_quotes(state):
    query = parse_query(f"P(Y={state} | do(X = {state} )) - P(Y={state})")
    assert [m.value for term in query.terms for m in term.mentions] == [state] * 3


@pytest.mark.parametrize(
    "text",
    [
        'P("a, b"="(0, 5]" | do("x=y"), "do"=1)',
        "E(blood pressure | do(dose=2.5)) - E(blood pressure | do(dose=0)) among dose=2.5",
        "P(Y=0 | do(X=0)) among X=1, Y=1, age>50, age<=70",
        'E(Y | do(X+=0.5, Z*=1.1, "CD4+"=1, "a(b)"-=2)) - E(Y)',
        "E(Y | do(X=1)) - E(Y | do(X=0)) not through blood pressure, M among age>50",
        'P("say \\"no\\", twice" | Größe=groß)',
        'P(Y >= -1e3 | age>50=True, "a<"=3, "b>1") - P("Y"<.5)',
    ],
)
def test_the_printed_query_reads_back(text):
    query = parse_query(text)
    assert parse_query(str(query)) == query


def test_other_spellings_mean_the_same():
    plain = parse_query("E(Y | do(X=1)) - E(Y | do(X=0))")
    assert parse_query(" E[Y|DO ( 'X'=1 )] \u2212 e(Y|do(X=\"0\"))\n") == plain


def test_rows_range_over_variables_without_a_value():
    assert parse_query("E(Y | do(X), Z=1, W) - E(Y | do(X=0), W)").ranging == ["X", "W"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("Y | X", "expected P"),
        ("P(Y | do(X=1)", "at the end"),
        ("P(Y | do(X=))", "a value for X"),
        ("P(Y |)", "a variable"),
        ("P(do(X=1))", "after the bar"),
        ("P(Y | do(Y=1))", "named twice"),
        ("P(Y | do(X=1), X=0)", "among X=0"),
        ("E(Y=1)", "use P"),
        ("E(Y) - E(Y) / E(Y)", "the end of the query"),
        ("E(Y | do(X=1)) among Z", "a value or a range"),
        ("E(Y | do(X=1)) among Z=1, Z=2", "named twice"),
        ("E(Y | do(X=1)) through M", "a contrast of two values"),
        ("E(Y | do(X=1)) - E(Y | do(X=0)) through Y", "can't be a mediator"),
        ("E(Y | do(X=1)) - E(Y | do(X=0)) through M=1", "takes no value"),
        ("E(Y | do(X+=1)) among compliers", "can't go with a shift"),
        ('P("Y | X)', "a variable"),
        ("E(Y | do(age>50))", "add a column that says whether age>50"),
        ("P(Y>1, W)", "the one outcome of P"),
        ("P(Y>1.2.3)", "must be a number"),
        ("P(Y>1e999)", "must be a number"),
    ],
)
def test_a_bad_query_gets_one_clear_message(text, message):
    with pytest.raises(InputError, match=message):
        parse_query(text)


def test_damaged_queries_are_read_or_refused():
    graph = Graph.parse("Z -> X -> Y; Z -> Y")
    table = read_table({"X": [0, 1] * 20, "Y": [0, 1, 2, 2] * 10, "Z": list("abbab") * 8})
    texts = [
        "P(Y=1 | do(X=1), Z=a)",
        "P(\"Y\">=1 | do(X), 'Z')",
        "E[Y | do(X=1)] - E(Y | do(X=0)) among X=1",
    ]
    read = 0
    for text in mutations(texts, 3000, words=["among", "do(", ">", "<=", '"\\ud800"', "Y", "X"]):
        try:
            query = parse_query(text)
            assert parse_query(str(query)) == query, text
            read += 1
            if read % 10 == 0:
                str(answer(graph, query, table=table))
        except InputError:
            continue
    assert read > 300


def test_a_huge_query_is_refused_at_once():
    code = "docause.ask(docause.Graph.parse('X -> Y'), 'P(' + 'Y, ' * 10**7 + 'Y)')"
    assert "the limit is 50,000" in refusal(code, seconds=5)
    for filler in ("(", "a>", "a,", ">1 ", '"\\', "> "):
        with pytest.raises(InputError):
            parse_query("P(" + filler * 16_000)


def test_a_number_finds_its_state_however_it_is_written():
    assert state_index("X", "1.0", ("0", "1")) == state_index("X", "1", ("0.0", "1.0")) == 1
    assert state_index("X", "1.0", ("1", "1.0")) == 1
    assert state_index("X", "true", ("FALSE", "TRUE")) == 1
    with pytest.raises(InputError, match="did you mean 'HIGH'"):
        state_index("X", "hihg", ("LOW", "HIGH"))
