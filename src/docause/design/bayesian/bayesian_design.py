"""Bayesian experimental design: the experiment that lowers the expected loss most for its cost.

As in Tong and Koller (2001), the loss is a sum over the pairs of variables; as in Murphy (2001),
the posterior is a sample of DAGs. A pair's loss is the chance that the reported graph has it wrong
or open. So an experiment can repair an edge as well as orient one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from operator import or_

import numpy as np

from docause.base.blas import one_blas_thread
from docause.base.experiment import Experiment, Outcome
from docause.base.threads import tracked
from docause.design.bayesian.designs import FEWEST_ROWS, Design, Designer, Mask, Reals
from docause.design.bayesian.edge_tests import EdgeTest, EdgeTestFinder
from docause.design.bayesian.joint_design import JointDesigner
from docause.design.bayesian.posterior_dags import (
    ABSENT,
    FORWARD,
    OPEN,
    PosteriorDags,
    UncertainPairs,
)
from docause.design.bayesian.preposterior import Preposterior
from docause.design.costs import Costs
from docause.design.labs import USUAL_ROWS
from docause.design.levels import BLOCK, FEWEST_RUNS, MAX_RUNS, with_runs
from docause.design.orientation.adaptive import plan_adaptively
from docause.design.orientation.uncado import plan_edge_by_edge
from docause.design.past_experiments import tried_pairs
from docause.design.plan import Plan, rough, rounded
from docause.design.problem import INFORMATION, DesignProblem, Request, affordable_runs
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, node_set, reach
from docause.identification.estimand import estimands_of
from docause.identification.identify import is_identified
from docause.identification.query import Query
from docause.tables.table import Table

USUAL_CHANCE = 0.1

_LEAST_ROW_LIMIT = 1000
_ASKED_BY_ALL = 40
"""The most uncertain edges, which any experiment may test. The rest are left to targets nearby."""
_MOST_OUTCOMES = 16
_STEPS = 12
_RARE = 0.05
_AGREED = 0.9
"""The share of an outcome's DAGs that must have an arrow for it to count as settled."""


@one_blas_thread()
def plan_by_information(problem: DesignProblem) -> Plan:
    """The best experiment on each target, by the edges that it should put right for its cost.

    With a budget or a count, the best set of them. Where a run has its price however much it sets,
    one experiment on several targets. One is proposed only if it has more than the request's chance
    of changing some edge, or the answer.
    """
    graph, table, prices, query = problem.graph, problem.found.table, problem.costs, problem.query
    request = problem.request
    budget, rows, seed = request.budget, request.rows, request.seed
    chance = USUAL_CHANCE if request.chance is None else request.chance
    assert table is not None
    order_is_open = graph.kind == "pdag" and query is not None and not problem.is_identified
    if order_is_open and problem.is_answered:
        return problem.no_experiment(INFORMATION)
    found, table = replace(problem.found, graph=graph), table.select(graph.nodes)
    analysis = _Analysis.of(found, table, prices, query, seed, is_batch := request.is_fixed)
    most_rows = max(len(table), _LEAST_ROW_LIMIT)
    designer = Designer(
        prices, rows, most_rows, analysis.shadow_price(prices), _about(graph, query)
    )
    useful = partial(analysis.ranked, designer, analysis.loss, math.inf, chance)
    is_by_run = prices.per_run or (any(prices.per_row) and _unchecked(problem))
    if (
        is_by_run
        and query is None
        and not is_batch
        and (joint := _joint_plan(problem, table, analysis, useful(), chance))
    ):
        return joint
    if budget is None and not is_batch:
        designs = useful()
    else:
        limit = math.inf if budget is None else budget
        is_filled = request.count and request.chance is None and useful()  # if any is worth it
        chosen = analysis.within_budget(designer, limit, 0 if is_filled else chance)
        designs = list(islice(chosen, request.count))
    experiments = tuple(map(analysis.experiment, designs))
    explanation = list(analysis.prospects(designs, query, together=is_batch))
    if designs and order_is_open and not is_batch:
        first = experiments[0]
        experiments = _with_randomised_trial(experiments, problem, analysis.relevant.wrong.sum())
        if experiments[0] is not first:
            explanation = [f"The question's own trial answers {query} whichever way arrows point."]
    if designs and request.unattended:
        return Plan(experiments, (), INFORMATION)
    exact = _error_free_plan(problem, designs[0].rows if designs else 0)
    notes = list(exact.notes) if exact.unorientable else []
    if not designs:
        if budget is not None and useful():
            notes.append(f"a budget of {budget:g} pays for no useful experiment")
        else:
            what = f"a {100 * chance:g}% chance of changing {'the answer' if query else 'any edge'}"
            notes += problem.all_done(f"no possible experiment has more than {what}")
    elif not exact:
        settled = "identifies the answer" if query else "has no open edge to orient"
        notes.append(f"the learned graph {settled}; these experiments test edges that may be wrong")
        exact = replace(exact, expected_cost=None, worst_cost=None)
    if budget is not None and len(experiments) > 1:
        total = sum(experiment.cost for experiment in experiments)
        notes.append(f"together these cost {total:g}, of {budget:g} at hand")
    return replace(
        exact,
        experiments=experiments,
        notes=tuple(notes),
        criterion=INFORMATION,
        batch=is_batch,
        explanation=tuple(explanation),
    )


def _joint_plan(
    problem: DesignProblem,
    table: Table,
    analysis: "_Analysis",
    singles: Sequence[Design],
    chance: float,
) -> Plan | None:
    """A step of several. With nothing in doubt, only a budget is spent on edges not yet seen."""
    request, costs, graph = problem.request, problem.costs, analysis.graph
    budget = math.inf if request.budget is None else request.budget
    unchecked = _unchecked(problem)
    if not singles and not unchecked and budget == math.inf:
        return None
    tests = [test for own in analysis.tests.values() for test in own if None not in test.distances]
    tests = list({(test.cause, test.effect): test for test in tests[::-1]}.values())
    designer = JointDesigner(
        problem.found, table, costs, analysis.model, analysis.edges, tests, unchecked
    )
    cheapest = min(members(costs.settable), key=lambda n: costs.of(1 << n, 0, 1), default=None)
    if cheapest is None:
        return None
    most = designer.affordable(1 << cheapest, 0, budget)
    wanted = singles[0].rows if singles else 0
    most += np.array([bool(own.cut) for own in table.regimes])[table.regime_codes].sum()
    rows = request.rows or int(_step(costs, wanted, most, unchecked, budget))
    if not (design := designer.best(rows, budget, request.max_targets or len(graph.nodes))):
        return None
    checked = graph.names(design.targets & unchecked)
    if not singles and not checked and designer.gain(design, min(most, MAX_RUNS)) <= 2 * chance:
        return None
    rows = affordable_runs(problem, design.targets, design.recorded, rows)
    cost, gain = rounded(designer.cost(design, rows)), designer.gain(design, rows)
    examined = {
        tuple(sorted((t.cause, t.effect)))
        for t in designer.examined(design)
        if analysis.is_notable(t)
    }
    experiment = Experiment(
        graph.names(design.targets),
        graph.names(design.recorded & ~design.targets),
        cost,
        rounded(costs.utility(gain, cost)),
        settles=[(graph.nodes[a], graph.nodes[b]) for a, b in sorted(examined)],
        rows=rows,
    )
    experiment = with_runs(experiment, costs, table, request.seed, designer.levels(design))
    if request.unattended:
        return Plan((experiment,), (), INFORMATION)
    explanation = [
        f"These {rows:,} runs cost {cost:g}. They should put right about {rough(gain)} of the "
        f"{rough(designer.expected_wrong)} edges that are expected to be open, wrong or missing."
    ]
    if len(design.settings) > 1 and (rival := designer.best(rows, budget, 1)):
        explanation.append(
            f"As many runs that set only {graph.names(rival.targets)[0]} would cost "
            f"{designer.cost(rival, rows):g}, and put right about "
            f"{rough(designer.gain(rival, rows))}."
        )
    if checked:
        explanation.append(
            f"No run has set {', '.join(checked)} yet, so a hidden cause may mislead."
        )
    notes = ["no drawn edge is in doubt; these runs look for edges too weak to have shown"]
    return Plan(
        (experiment,),
        tuple(notes * (not singles and not checked)),
        INFORMATION,
        explanation=tuple(explanation),
    )


def _unchecked(problem: DesignProblem) -> NodeSet:
    """The knobs that no run has set. A knob has no cause that can be set itself; an arrow into it
    from a sensor is just what a hidden cause would draw."""
    graph, links, settable = problem.graph, problem.graph.links, problem.costs.settable
    untried = members(graph.node_set(name for name in problem.untried if name in graph.index))
    return node_set(n for n in untried if not links.parents[n] & settable | links.neighbours[n])


def _step(costs: Costs, wanted: int, most: float, unchecked: NodeSet, budget: float) -> float:
    """The runs of one step. Small steps learn from each other, but each has its setting up.

    Without a budget they are those `wanted`. With one they are a share of the `most` runs, past
    ones included, and it must last to check every knob.
    """
    prices = [costs.intervene[node] for node in members(costs.settable)]
    each = costs.per_run or max(costs.per_row)
    setting_up = sum(prices) / 3 + sum(costs.measure[node] for node in members(costs.measurable))
    share = most / _STEPS if most < math.inf else wanted * (not unchecked)
    rows = min(max(share, 2 * setting_up / each, BLOCK), MAX_RUNS)
    if all_checked := costs.of_run(unchecked):
        return min(rows, max((budget - costs.of(unchecked, 0)) / all_checked, FEWEST_RUNS))
    return rows


@dataclass(frozen=True, eq=False)
class _Analysis:
    """The pairs of one result that are uncertain, and each target's tests."""

    graph: Graph
    edges: UncertainPairs
    relevant: UncertainPairs
    """The pairs that count: `edges` itself, or those that decide the answer."""
    tests: dict[int, list[EdgeTest]]
    model: Preposterior

    @classmethod
    def of(
        cls,
        found: Discovery,
        table: Table,
        costs: Costs,
        query: Query | None,
        seed: int,
        is_batch: bool,
    ) -> "_Analysis":
        graph, posterior = found.graph, PosteriorDags(found, table, seed)
        relevant = edges = posterior.edges()
        if query is not None:
            relevant = posterior.answer(
                estimands_of(graph, query), identified=is_identified(graph, query)
            )
        tests: dict[int, list[EdgeTest]] = {}
        model = Preposterior(table, posterior.dag, seed)
        if relevant.pairs:
            together = is_batch and query is None
            finder = EdgeTestFinder(posterior, edges, relevant, model, costs, together=together)
            tried = {(graph.index[a], graph.index[b]) for a, b in tried_pairs(table, FEWEST_ROWS)}
            presences = list(finder.presences())
            for test in finder.directions(tried):
                tests.setdefault(test.cause, []).append(test)
            for test in presences[_ASKED_BY_ALL:]:
                for target in (t for t, own in test.distances.items() if own and t is not None):
                    tests.setdefault(target, []).append(test)
            general = presences[:_ASKED_BY_ALL]
            helpful = node_set(t for test in general for t in test.distances if t is not None)
            for target in members((helpful | node_set(tests)) & costs.settable):
                tests[target] = tests.get(target, []) + general
        return cls(graph, edges, relevant, tests, model)

    @property
    def loss(self) -> Reals:
        """By DAG and pair, what there is to put right. It is alike in all until a design acts.

        An open edge counts by its chance of being there, since a false one has no direction.
        """
        pairs = self.relevant
        absent = pairs.shares[:, ABSENT] * (pairs.drawn == OPEN) * (pairs is self.edges)
        return np.broadcast_to(pairs.wrong - absent, pairs.states.T.shape)

    def shadow_price(self, costs: Costs) -> float | None:
        """The utility of settling the dearest open edge by an experiment of its own."""
        opened = (
            p
            for p, drawn in zip(self.relevant.pairs, self.relevant.drawn, strict=True)
            if drawn == OPEN
        )
        prices = [
            min(costs.weighted(1 << a, 1 << b), costs.weighted(1 << b, 1 << a))
            for a, b in opened
            if costs.examines(a, b)
        ]
        return costs.utility(1, max(prices)) if prices else None

    def ranked(
        self, designer: Designer, loss: Reals, budget: float, chance: float, but: NodeSet = 0
    ) -> list[Design]:
        """Each target's best design, if it is likely enough to change what `loss` leaves."""
        designs = []
        for target, tests in tracked(sorted(self.tests.items())):
            design = None if but >> target & 1 else designer.best(target, tests, loss, budget)
            if design and design.surest_change(loss) <= chance:
                design = designer.best(target, tests, loss * (loss.mean(axis=0) > chance), budget)
            if design and design.surest_change(loss) > chance:
                designs.append(design)
        return sorted(designs, key=lambda design: -design.utility)

    def within_budget(self, designer: Designer, budget: float, chance: float) -> Iterator[Design]:
        """Designs that the budget pays for together, each the best given those before it."""
        loss = self.loss
        waiting = self.ranked(designer, loss, budget, chance)
        while waiting:
            stale = waiting.pop(0)
            fresh = self.ranked(designer, loss, budget, chance, ~(1 << stale.target))
            if fresh and (not waiting or fresh[0].utility >= waiting[0].utility):
                yield fresh[0]
                loss, budget = fresh[0].leaves(loss), budget - fresh[0].cost
            else:  # a design's worth only falls, so the others need no second look yet
                waiting = sorted(waiting + fresh, key=lambda design: -design.utility)

    def prospects(
        self, designs: Sequence[Design], query: Query | None, *, together: bool
    ) -> Iterator[str]:
        """What the first design, or all `together`, should put right, and what the next would."""
        names, doubt = self.graph.nodes, self.relevant.wrong.sum()
        edges = (
            f"edges that {'decide the answer and ' * bool(query)}are expected to be open or wrong"
        )

        edges = f"{rough(doubt)} {edges}"

        def gain(own: Sequence[Design]) -> str:
            left = reduce(lambda loss, design: design.leaves(loss), own, self.loss)
            return rough((self.loss - left).mean(axis=0).sum())

        if designs and together:
            yield f"Together these should put right about {gain(designs)} of the {edges}."
        elif designs:
            yield (
                f"Setting {names[designs[0].target]} in {designs[0].rows:,} rows costs "
                f"{designs[0].cost:g}. It should put right about {gain(designs[:1])} of the "
                f"{edges}."
            )
            for rival in designs[1:2]:
                yield (
                    f"Setting {names[rival.target]} instead would put right about {gain([rival])}, "
                    f"for {rival.cost:g}."
                )

    def experiment(self, design: Design) -> Experiment:
        """A design in names, with its outcomes."""
        names, target = self.graph.nodes, design.target
        tests = [test for test in design.tests if self.is_notable(test)]
        direct = {p.effect: p for p in tests if p.cause == target}
        examined = {(min(p.cause, p.effect), max(p.cause, p.effect)) for p in tests}
        return Experiment(
            [names[target]],
            self.graph.names(design.measured),
            design.cost,
            design.utility,
            self._outcomes(target, [direct[effect] for effect in sorted(direct)], design),
            [(names[a], names[b]) for a, b in sorted(examined)],
            rows=design.rows,
        )

    def is_notable(self, test: EdgeTest) -> bool:
        """Whether it asks about an open edge, or more than a few DAGs give each answer."""
        opened = self.graph.links.neighbours[test.cause] >> test.effect & 1
        return bool(opened or _RARE < test.answers.mean() < 1 - _RARE)

    def _outcomes(self, target: int, tests: Sequence[EdgeTest], design: Design) -> list[Outcome]:
        if not tests:
            return []
        answers = np.array([test.answers for test in tests])
        kinds, groups, sizes = np.unique(answers, axis=1, return_inverse=True, return_counts=True)
        children = self.graph.links.children[target] & design.measured
        children &= ~node_set(test.effect for test in tests)
        outcomes = []
        for kind in np.argsort(-sizes, kind="stable")[:_MOST_OUTCOMES].tolist():
            responding = node_set(
                p.effect for p, yes in zip(tests, kinds[:, kind], strict=True) if yes
            )
            inside = groups.ravel() == kind
            outcomes.append(
                Outcome(
                    self.graph.names(responding | children),
                    float(inside.mean()),
                    self._settled(target, tests, inside),
                    self._finishes(target, inside),
                )
            )
        return outcomes

    def _settled(
        self, target: int, tests: Sequence[EdgeTest], inside: Mask
    ) -> list[tuple[str, str]]:
        """The arrows near the target that these DAGs agree on, and that the graph lacks."""
        ends = node_set(test.effect for test in tests) | 1 << target
        near, names, settled = reach(ends, self.graph.links.neighbours), self.graph.nodes, []
        places = [k for k, (a, b) in enumerate(self.edges.pairs) if (near >> a | near >> b) & 1]
        shares = self.edges.part(places, inside).shares
        for place, own in zip(places, shares, strict=True):
            state, (a, b) = int(own.argmax()), self.edges.pairs[place]
            drawn = self.edges.drawn[place]
            news = state not in (ABSENT, drawn) and (drawn == OPEN or target in (a, b))
            if news and own[state] >= _AGREED:
                settled.append((names[a], names[b]) if state == FORWARD else (names[b], names[a]))
        return settled

    def _finishes(self, target: int, inside: Mask) -> bool:
        whole = self.relevant is not self.edges
        near = -1 if whole else reach(1 << target, self.graph.links.neighbours)
        places = np.flatnonzero(self.relevant.drawn == OPEN).tolist()
        places = [place for place in places if near >> self.relevant.pairs[place][0] & 1]
        return bool((self.relevant.part(places, inside).shares.max(axis=1) >= _AGREED).all())


def _with_randomised_trial(
    others: tuple[Experiment, ...], problem: DesignProblem, loss: float
) -> tuple[Experiment, ...]:
    """With the question's own experiment first, if none earns more: it removes all of the loss."""
    budget, rows = problem.request.budget, problem.request.rows or USUAL_ROWS
    trials = replace(problem, request=replace(problem.request, rows=rows)).settling
    if len(trials) != 1 or (budget is not None and trials[0].cost > budget):
        return others
    trial = replace(trials[0], utility=rounded(trials[0].utility * loss))
    if trial.utility < others[0].utility:
        return others
    return (trial, *(one for one in others if budget is None and one.targets != trial.targets))


def _about(graph: Graph, query: Query | None) -> NodeSet:
    """A question's variables and their possible causes, or else all variables."""
    if query is None:
        return -1
    links = graph.links
    above = list(map(or_, links.parents, map(or_, links.neighbours, links.unsure)))
    return reach(graph.node_set(query.variables), above)


def _error_free_plan(problem: DesignProblem, rows: int) -> Plan:
    """The plan for the reported graph, with so many rows paid for in each experiment."""
    graph, request = problem.graph, Request(question=problem.query, seed=problem.request.seed)
    sure = Graph([e for e in graph.edges if e[1] != "??"], nodes=graph.nodes, kind=graph.kind)
    exact = DesignProblem(Discovery(sure), problem.costs.for_rows(rows), request)
    if exact.is_identified:
        return exact.no_experiment(INFORMATION)
    return plan_edge_by_edge(exact) if graph.kind == "pdag" else plan_adaptively(exact)
