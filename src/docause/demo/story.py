"""The demo: learn, meet an open answer, say what is known, experiment, and close the answer."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill, indent

from docause.api.asking import ask
from docause.api.learning import learn
from docause.api.planning import plan
from docause.demo.greenhouse import COSTS, OBSERVED_ROWS, QUESTION, greenhouse, records
from docause.design.labs import SimulatedLab
from docause.design.plan import Plan
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.report.listings import experiment_listing
from docause.report.text import aligned
from docause.tables.combining import concat

_WIDTH = 88
_MOST_EXPERIMENTS = 4
_RUNS_SHOWN = 3
_SEASON = {"Compost": 0, "Roots": 1, "Fungus": 1, "Yield": 2, "Price": 3, "Income": 4}
"""When each is decided. The grower can't tell whether the roots or the fungus come first."""


def story(seed: int = 0) -> Iterator[str]:
    """The demo's paragraphs, each as soon as its numbers are known."""
    yield fill(
        f"A grower has records of {OBSERVED_ROWS:,} tomato plants in a simulated greenhouse. Some "
        "have a fungus on their roots. Does the fungus help, and should she encourage it?",
        _WIDTH,
    )
    lab, table = SimulatedLab(greenhouse(), seed), records(seed)
    found = learn(table, seed=seed)
    seen = [ask(found, f"P(Yield=high | Fungus={state})").value for state in ("present", "absent")]
    yield f"It looks so: {seen[0]:.0%} of plants with it have a high yield, against {seen[1]:.0%}."
    yield _step("LEARN the graph from the records (-- is of unknown direction)", _edges(found))
    answer = ask(found, QUESTION, seed=seed)
    yield _step("ASK how the fungus changes the chance of a high yield", QUESTION, _verdict(answer))
    knowledge, said = list[str](), list[str]()
    while pairs := [own for own in answer.questions if _known_order(own) not in ("", *knowledge)]:
        knowledge.append(_known_order(pairs[0]))
        said.append(f"Which comes first, {' or '.join(pairs[0])}? She says: {knowledge[-1]}")
        found = learn(table, knowledge="; ".join(knowledge), seed=seed)
        answer = ask(found, QUESTION, seed=seed)
    if said:
        yield _step("ANSWER its questions, which costs nothing", *said, _verdict(answer))
    spent, lead = 0.0, "PLAN: she can't plant the fungus; compost is cheap, and pruning roots dear"
    for _ in range(_MOST_EXPERIMENTS):
        if answer.identified:
            break
        if not (options := plan(found, costs=COSTS, question=QUESTION, seed=seed)):
            break
        yield _step(lead, aligned(experiment_listing(options)))
        if not spent:
            yield _step("RUN SHEET for the first, with empty columns to fill in", _sheet(options))
        rows = lab.run(best := options[0])
        table, spent, lead = concat([table, rows]), spent + best.cost, "PLAN again"
        found = learn(table, knowledge="; ".join(knowledge) or None, seed=seed)
        answer = ask(found, QUESTION, seed=seed)
        title = f"EXPERIMENT: set {' and '.join(best.targets)} at random on {len(rows):,} plants"
        yield _step(f"{title}, and learn again", _edges(found), _verdict(answer))
    yield "\n" + fill(
        f"The simulator's true effect is {ask(lab.network, QUESTION).value:+.3f}. The fungus harms "
        "the plants; it only looked helpful because it settles on large roots. "
        f"The experiments cost {spent:g}.",
        _WIDTH,
    )
    yield "\nTo repeat these steps yourself, write the files: docause demo --save greenhouse"


def _known_order(pair: tuple[str, str]) -> str:
    """What the grower can say of two variables, if anything."""
    first, second = sorted(pair, key=_SEASON.__getitem__)
    later = ", ".join(name for name, when in _SEASON.items() if when == _SEASON[second])
    return f"{first} before {later}" * (_SEASON[first] < _SEASON[second])


def _sheet(options: Plan) -> str:
    with TemporaryDirectory() as folder:
        options.write_run_sheet(file := Path(folder, "runs.csv"))
        header, *runs = file.read_text(encoding="utf-8").splitlines()
    return "\n".join([header, *runs[:_RUNS_SHOWN], f"and {len(runs) - _RUNS_SHOWN:,} more"])


def _step(title: str, *parts: str) -> str:
    return "\n".join(["", title, *(indent(part, "   ") for part in parts)])


def _edges(found: Discovery) -> str:
    edges = [" ".join(edge).ljust(20) for edge in found.graph.edges]
    return "\n".join("".join(edges[at : at + 4]).rstrip() for at in range(0, len(edges), 4))


def _verdict(answer: Answer) -> str:
    if answer.bounds:
        low, high = answer.bounds
        return f"Open: from {low:+.3f} to {high:+.3f}, depending on the edges of unknown direction."
    assert answer.interval is not None  # the answer comes from rows
    low, high = answer.interval
    return f"Settled: {answer.value:+.3f}, with a 95% interval from {low:+.3f} to {high:+.3f}."
