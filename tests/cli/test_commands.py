import json
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import docause
from docause.demo.greenhouse import QUESTION, greenhouse

EFFECT = -0.18  # the fungus lowers the chance of a high yield by this much whatever the roots


def edges(record):
    return [(edge["from"], edge["mark"], edge["to"]) for edge in record["edges"]]


def test_the_loop_closes_an_open_answer(command):
    found = command("learn", "observed.csv", "--json", "-o", "found.json").json
    assert edges(found) == docause.cpdag(greenhouse().graph).edges
    assert all(0.5 < edge["confidence"] <= 1 for edge in found["edges"])

    answer = command("ask", "found.json", QUESTION, "--data", "observed.csv", "--json").json
    (row,) = answer["rows"]
    assert (answer["identified"], row["value"]) == (False, None)
    assert row["interval"][0] < EFFECT < 0 < row["bounds"][1]
    assert answer["settled_by"]

    tables = ["observed.csv"]
    while plan := command("plan", "found.json", "--costs", "costs.csv", "--json").json[
        "experiments"
    ]:
        (target,) = plan[0]["targets"]
        assert f"{target}.csv" not in tables
        tables.append(f"{target}.csv")
        command("simulate", "greenhouse.bif", "-n", 2000, "--do", target, "-o", tables[-1])
        found = command("learn", *tables, "--json", "-o", "found.json").json
    assert edges(found) == greenhouse().graph.edges

    data = [word for table in tables for word in ("--data", table)]
    (row,) = command("ask", "found.json", QUESTION, *data, "--json").json["rows"]
    assert row["interval"][0] < EFFECT < row["interval"][1] < 0


def rounded(number):
    """Sums over rows in another order differ in their last digit."""
    return f"{float(number):.10g}"


def test_the_order_of_columns_and_rows_and_the_threads_change_nothing(command):
    frame = pl.read_csv("observed.csv").head(400)
    frame.write_csv("a.csv")
    frame.reverse().select(frame.columns[::-1]).write_csv("b.csv")
    for verb, rest in (("learn", []), ("plan", []), ("ask", [QUESTION])):
        one, other = (
            json.dumps(command(verb, name, *rest, "--json", "--jobs", jobs).json)
            for name, jobs in (("a.csv", 1), ("b.csv", 3))
        )
        assert json.loads(one, parse_float=rounded) == json.loads(other, parse_float=rounded)


def test_the_demo_ends_beside_the_truth_and_writes_nothing(command):
    before = sorted(Path().iterdir())
    status, out, _ = command("demo")
    assert status == 0
    assert out.index("Open:") < out.index("PLAN") < out.index("Settled:") < out.index("-0.180")
    low, high = map(float, re.findall(r"interval from (\S+) to (\S+)\.", out)[-1])
    assert low < EFFECT < high
    assert len(out.splitlines()) <= 60
    assert sorted(Path().iterdir()) == before


def test_simulate_sets_a_variable_and_says_so(command):
    command("simulate", "greenhouse.bif", "-n", 20_000, "--do", "Fungus=present", "-o", "set.csv")
    frame = pl.read_csv("set.csv")
    assert frame.select("Fungus", "intervened").unique().rows() == [("present", "Fungus")]
    assert (frame["Yield"] == "high").mean() == pytest.approx(0.42, abs=0.012)


FILES = {
    "empty.csv": "",
    "twice.csv": "a,b,a\n1,2,3\n",
    "target.csv": "dose,cure,set\n1,2,\n2,1,dosis\n",
    "cycle.graph": "A -> B\nB -> A\n",
    "negative.csv": "variable,intervene,measure\nRoots,-1,1\n",
    "stranger.csv": "variable,intervene,measure\nRots,1,1\n",
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn observd.csv", "observd.csv: no such file; did you mean 'observed.csv'"),
        ("learn empty.csv", "empty.csv: the file is empty"),
        ("learn twice.csv", "twice.csv: the column name 'a' is repeated"),
        ("learn target.csv --intervened set", "unknown target 'dosis'; did you mean 'dose'"),
        ("learn observed.csv --method gez", "did you mean 'ges'"),
        ("learn observed.csv --seed x", "--seed"),
        ("learn observed.csv greenhouse.bif", "must be the only source"),
        ("learn observed.csv -o nowhere/found.json", "the folder nowhere does not exist"),
        ("ask observed.csv P(Yeild)", "did you mean 'Yield'"),
        ("ask observed.csv P(Yield=hihg)", "did you mean 'high'"),
        ("ask cycle.graph P(A)", "cycle.graph, line 2: the graph has a cycle"),
        ("ask greenhouse.bif P(Yield) --method pc", "already has its graph"),
        ("plan observed.csv --costs negative.csv", "negative.csv, line 2: the 'intervene' cost"),
        ("plan observed.csv --costs stranger.csv", "did you mean 'Roots'"),
        ("simulate greenhouse.bif -n 5 --do Fungs", "did you mean 'Fungus'"),
        ("simulate greenhouse.graph -n 5", "without probabilities"),
        ("demo --save .", "exists already"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, arguments, message):
    for name, content in FILES.items():
        Path(name).write_text(content)
    status, out, err = command(*arguments.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_a_name_cannot_steer_the_terminal(command):
    Path("odd.csv").write_text("\x1b[2Ja,[red]b\n" + "1,1\n2,2\n1,2\n" * 40)
    out = command("learn", "odd.csv").out
    assert "\x1b" not in out
    assert "[red]b" in out


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["plan", "A -- B -- C"], ["ask", "X -> M -> Y; X <-> Y", "P(Y | do(X))"]],
)
def test_work_on_a_graph_alone_loads_no_numeric_library(arguments):
    script = (
        f"import sys; from docause.cli.main import run; assert run({arguments!r}) == 0;"
        "print({'numpy', 'numba', 'scipy', 'polars', 'pyarrow'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1] == "set()"


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_command_that_does_not_notice_it():
    script = (
        "import signal, time; from docause.cli import main\n"
        "def deaf(_):\n"
        "    signal.signal(signal.SIGINT, lambda *_: None)\n"
        "    signal.raise_signal(signal.SIGINT)\n"
        "    time.sleep(100)\n"
        "main.run = deaf; main.main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "stopped: no file was left half-written\n")


def test_rows_with_a_given_graph_need_no_compiler(command):
    given = ["greenhouse.graph", "--data", "observed.csv"]
    runs = [["ask", *given, "P(Yield | do(Fungus))"], ["check", *given]]
    script = (
        f"import sys; from docause.cli.main import run; assert not any(map(run, {runs!r}));"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)


def test_ask_takes_a_studys_own_question(command):
    assert "a query is needed" in command("ask", "observed.csv").err
    command("study", "init", "s", "observed.csv", "--for", query := "P(Income | do(Price))")
    assert command("ask", "s").out.startswith(query)
