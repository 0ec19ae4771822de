"""A plan in plain sentences, for the planners that only count edges."""

from collections.abc import Iterator

from docause.base.experiment import Experiment
from docause.design.plan import Plan, rough
from docause.design.problem import DesignProblem, interventions


def explained(plan: Plan, problem: DesignProblem) -> Iterator[str]:
    """What the first experiment, or a whole batch, is for. With none, how things stand."""
    if not plan:
        yield from _standing(problem)
    elif plan.batch:
        pairs = {frozenset(pair) for one in plan for pair in one.settles}
        aim = f"examine {_edges(len(pairs))} directly" if pairs else f"answer {problem.query}"
        yield f"The batch costs {sum(one.cost for one in plan):g}, and would {aim}."
    else:
        yield f"Setting {', '.join(plan[0].targets)} {_prospect(plan[0])}."
        for rival in plan[1:2]:
            yield f"Setting {', '.join(rival.targets)} instead {_prospect(rival)}."


def _prospect(one: Experiment) -> str:
    text = f"costs {one.cost:g}, and examines {_edges(len(one.settles))}"
    if one.outcomes and (listed := sum(own.probability for own in one.outcomes)) > 0.99:
        settled = sum(own.probability * len(own.settles) for own in one.outcomes) / listed
        text += f"; with what follows, it should orient {rough(settled)}"
    if one.expected_total is not None:
        text += f", and finishing should then cost {one.expected_total:.3g} in all"
    return text


def _standing(problem: DesignProblem) -> Iterator[str]:
    found = problem.found
    graph, support = found.graph, found.support
    causes = {one.variable for one in interventions(problem.query)}
    regimes = found.table.regimes if found.table is not None else ()
    if causes and any(causes == {*regime.cut} for regime in regimes):
        yield f"Runs have set {', '.join(sorted(causes))}, and are assumed to be typical."
        return
    arrows = [(a, b) for a, mark, b in graph.edges if mark in ("->", "<->")]
    if graph.edges and problem.query is None:
        text = f"Settled: {len(arrows):,} of {_edges(len(graph.edges))}"
        if support is not None:
            shown = sum(found.basis(*arrow) == "experiment" for arrow in arrows)
            text += f", {shown:,} by experiment"
        yield f"{text}."
    assumed = "the graph is right" if support is None else "no edge is too weak for these rows"
    if not graph.has_hidden_causes and found.tolerance is None:
        assumed += ", and that there is no hidden common cause"
    yield f"It is still assumed that {assumed}."


def _edges(count: int) -> str:
    return f"{count:,} edge{'s' * (count != 1)}"
