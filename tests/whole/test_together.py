"""Features in combination, through the command line."""

import json
import random

import pytest

import docause
from docause.cli.main import run
from tests.oracles.clinic import EFFECT_OF_LEVEL_ON_SCORE, KNOWLEDGE, clinic

CONTRAST = "E({} | do(level=2)) - E({} | do(level=0))"


def write(name, columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    with open(name, "w") as file:  # noqa: PTH123
        file.writelines(",".join("" if x is None else str(x) for x in own) + "\n" for own in lines)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "known.txt").write_text(KNOWLEDGE)
    return lambda *arguments: (run(arguments), *capsys.readouterr())


def test_a_study_of_a_mixed_table_with_gaps_a_total_knowledge_and_a_hidden_cause(command, tmp_path):
    def result(*arguments):
        status, printed, errors = command(*arguments, "--json")
        assert status == 0, errors
        return json.loads(printed)

    write("seen.csv", clinic(2000))
    result("study", "init", "study", "seen.csv", "--knowledge", "known.txt", "--hidden-causes")
    assert result("plan", "study")["experiments"]
    for seed, target in enumerate(["level", "pulse"], start=1):
        write(f"{target}.csv", clinic(1000, seed=seed, do=target))
        result("study", "add", "study", f"{target}.csv", "--do", target)
    found = result("learn", "study")
    edges = {(edge["from"], edge["mark"], edge["to"]) for edge in found["edges"]}
    assert {("level", "<->", "pulse"), ("level", "->", "score"), ("score", "->", "total")} <= edges
    assert [(one["variable"], one["by"]) for one in found["determined"]] == [
        ("total", ["pulse", "score"])
    ]
    effect = 2 * EFFECT_OF_LEVEL_ON_SCORE
    for outcome, truth in [("score", effect), ("total", effect), ("pulse", 0)]:
        low, high = result("ask", "study", CONTRAST.format(outcome, outcome))["rows"][0]["interval"]
        assert truth - 3 < low <= truth <= high < truth + 3
    asked = CONTRAST.format("score", "score")
    assert command("report", "study", "--ask", asked, "-o", "page.html")[0] == 0
    assert asked in (tmp_path / "page.html").read_text("utf-8")


SOURCES = [
    ["seen.csv"],
    ["seen.csv", "--exclude", "total", "--exclude", "pulse"],
    ["both.csv", "--intervened", "set"],
    ["both.csv", "--intervened", "set", "--soft"],
    ["both.csv", "--condition", "set"],
    ["both.csv", "--shifted", "set"],
    ["coarse.csv"],
    ["coarse.csv", "--do", "dose"],
    ["study"],
    ["found.json"],
    ["fitted.json"],
    ["dose -> level -> score; level <-> pulse; sex -> score; age -> dose"],
]
LEARNING = [
    *([["--method", name] for name in ("pc", "ges", "tabu", "k2", "exact", "uncado", "rfci")]),
    *([["--hidden-causes"], ["--knowledge", "known.txt"], ["--bootstrap", "3"], ["--json"]] * 2),
    *([["--score", name] for name in ("bdeu", "gaussian", "nonlinear")]),
    *[["--effort", "0"], ["--test", "g2"], ["--depth", "0"], ["--categorical", "age"]],
]
QUERIES = [
    CONTRAST.format("score", "score"),
    "E(score | do(dose))",
    "P(dose | do(age=55))",
    "P(dose | sex=male)",
    "P(score | do(dose=high))",
    "E(pulse | do(dose=high), sex=female)",
    "E(total | do(score=1, pulse=70))",
    "P(sex, dose | do(level=1))",
]
PLANNING = [[], ["--budget", "9"], ["--batch"], ["--criterion", "maximin"], ["--max-targets", "2"]]


def combinations(count, seed):
    chance = random.Random(seed)
    for _ in range(count):
        query, (source, *reading) = chance.choice(QUERIES), chance.choice(SOURCES)
        aim = chance.choice([[], ["--for", query]])
        verb, *own = chance.choice(
            [
                ["learn", "--why", "dose", "score", "-o", f"out.{chance.choice(['json', 'dot'])}"],
                ["plan", *aim, *chance.choice(PLANNING)],
                ["ask", query],
                ["ask", query, "--data", "seen.csv"],
                ["report", *aim, "-o", "out.html"],
            ]
        )
        learns = source.endswith(".csv") or chance.random() < 0.2
        options = chance.sample(LEARNING, chance.choice([0, 1, 1, 2]) * learns)
        yield [verb, source, *own, *reading, *(word for option in options for word in option)]


def write_sources():
    seen, tried = clinic(300), clinic(150, seed=1, do="level")
    write("seen.csv", seen)
    write(
        "both.csv", {n: seen[n] + tried[n] for n in seen} | {"set": [None] * 300 + ["level"] * 150}
    )
    cuts = {"age": 50, "level": 1, "pulse": 70, "score": 2}
    coarse = {name: [x and int(x > cut) for x in seen[name]] for name, cut in cuts.items()}
    write("coarse.csv", {"sex": seen["sex"], "dose": seen["dose"], **coarse})
    docause.Study.init("study", "seen.csv", hidden_causes=True).add(tried, do="level")
    docause.save(docause.learn("seen.csv"), "found.json")
    dag = "age; dose -> level -> score; sex -> score; level -> pulse"
    docause.save(docause.fit(dag, "seen.csv"), "fitted.json")


def test_any_combination_gives_a_result_or_one_message(command):
    write_sources()
    statuses = []
    for arguments in combinations(60, seed=0):
        status, printed, errors = command(*arguments)
        assert status in (0, 2), (arguments, errors)
        assert errors.count("error: ") == (status == 2)
        assert status == 0 or not printed
        statuses.append(status)
    assert statuses.count(0) > 25
