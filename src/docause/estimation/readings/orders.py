"""The readings of a query that differ in what comes before its causes."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from docause.base.threads import tracked
from docause.discovery.confidence.posterior import Ordering, orderings, oriented, sequence
from docause.discovery.knowledge.text import quoted
from docause.discovery.relations import Determined, closure
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer, Span
from docause.estimation.readings.partition import Leaf, Mask, Orderings, quantiles
from docause.estimation.readings.screening import Screen, screened
from docause.estimation.readings.spanning import CLOSE, NEGLIGIBLE, Case, weighty
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, node_set, reach, reverse, step
from docause.graphs.separation import Adjacency
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand
from docause.identification.query import Query
from docause.tables.clocks import clocks
from docause.tables.table import Categorical, Column, Table

AnswerOn = Callable[[Graph, Sequence[str]], Answer]
"""The answer in one graph, with the columns that come before every cause."""

_MOST_COVARIATES = 40
_WORTH_A_QUESTION = 0.75
"""In units of what counts as agreement. Adjusting for any column moves a value a little."""

_NAMED_ORDER = 1 / 3
"""The odds on the order that a query with mediators takes for granted, before the arrows speak."""

_STRUCTURAL = 3.0
"""How far apart two parent sets of a cause count where there are no rows to tell."""


class OrderReadings:
    """Draws from a result's support, grouped by the questions of order that move the answer."""

    def __init__(
        self, found: Discovery, query: Query, seed: int, always: Sequence[Column] = ()
    ) -> None:
        support, table = found.support, found.table
        assert support is not None
        self._support, self._query, self._graph = support, query, support.best
        self._in_steps, graph = found.lags > 0, support.best
        causes = graph.node_set([m.variable for t in query.terms for m in t.do])
        self._causes = [*members(causes), *members(graph.node_set(query.mediators))]
        """Then the mediators: a direct effect holds those fixed, so their order matters too."""
        self._outcomes = graph.node_set([m.variable for t in query.terms for m in t.outcomes])
        self._named = graph.node_set(query.variables)
        self._drawn = orderings(support, self._causes, self._outcomes, seed)
        if query.mediators:
            self._allow_mediation()
        for one in found.determined:
            results = graph.node_set([one.variable, *one.rivals]) & self._outcomes
            self._keep_with_outcome(results, graph.node_set([one.variable, *one.by]))
        for name in graph.names(self._outcomes):
            following = [own for own in _revealing(table, name) if own in graph.index]
            self._keep_with_outcome(graph.node_set([name]), graph.node_set(following))
        if table is not None and table.time is not None:
            self._put_first(_clock_names(table))
        self._covariates = self._near(table) & ~self._restating(found.determined)
        self._asked = [
            (place, other)
            for others in (self._outcomes, self._named & ~self._outcomes, self._covariates)
            for place, cause in enumerate(self._causes)
            for other in members(others)
            if other not in self._causes[1 if query.mediators and place else place :]
        ]
        """Of each pair, which comes first. Mediators act together, so their own order is idle."""
        self._has_rows = table is not None and all(name in table for name in query.variables)
        self._screen = self._screened(table, always)

    def cases(self, answer_on: AnswerOn, confidence: float) -> list[Case]:
        """All but the negligible readings, each with its answer."""
        weights = list(map(self._table.weight, self._leaves))
        return [
            self._case(self._leaves[at], answer_on) for at in tracked(weighty(weights, confidence))
        ]

    def questions(self) -> list[tuple[str, str]]:
        """Those among the query's variables first, and then the others by the variance removed."""
        table, everything = self._table, Leaf(np.ones(len(self._drawn), bool))
        effects = Leaf(~self._null) if not self._null.all() else everything
        shifts, shares = table.shifts(effects)
        gains = np.round(np.square(shifts) * shares * (1 - shares), 9)
        overall = table.weights @ table.answers
        doubted = np.minimum(overall, 1 - overall) > NEGLIGIBLE / 4
        own = np.array([bool(self._named >> other & 1) for _, other in self._asked], bool)
        ranked = np.lexsort([-gains * ~own, ~own])
        wanted = doubted & (own | (shifts > _WORTH_A_QUESTION))
        return [
            self._pair(at, bool(overall[at] > 0.5) and not own[at]) for at in ranked if wanted[at]
        ]

    def _allow_mediation(self) -> None:
        """Whoever names a mediator takes it to be one. So that order keeps some weight, whatever
        the learned arrows say: paths that cancel hide an edge."""
        known, cause = self._support.known, 1 << self._causes[0]

        def after(nodes: NodeSet) -> NodeSet:
            return nodes | node_set(node for node, own in enumerate(known) if own & nodes)

        mediators, last = node_set(self._causes[1:]), after(self._outcomes)
        if last & (cause | mediators):
            return
        for one in list(self._drawn):
            first = one.before[0] & ~last & ~after(mediators)
            before = first, *((own | first | cause) & ~last for own in one.before[1:])
            self._drawn.append(one._replace(before=before, weight=one.weight * _NAMED_ORDER))

    def _keep_with_outcome(self, results: NodeSet, parts: NodeSet) -> None:
        """The parts of an outcome are no covariates, unless known to be earlier."""
        known = self._support.known
        if not results or not parts or parts & node_set(self._causes):
            return
        later = [step(parts, known) >> cause & 1 for cause in self._causes]
        for at, one in enumerate(self._drawn):
            before = tuple(
                own & (~parts | known[cause]) if sure or results & ~own else own
                for cause, own, sure in zip(self._causes, one.before, later, strict=True)
            )
            self._drawn[at] = one._replace(before=before)

    def _put_first(self, names: Sequence[str]) -> None:
        """Those that the query doesn't name come before each cause, unless known to be later."""
        graph, known = self._graph, self._support.known
        nodes = graph.node_set([name for name in names if name in graph.index]) & ~self._named
        first = node_set(n for n in members(nodes) if not known[n] & node_set(self._causes))
        self._drawn = [
            one._replace(before=tuple(own | first for own in one.before)) for one in self._drawn
        ]

    def _restating(self, formulas: Sequence[Determined]) -> NodeSet:
        """The columns that the causes fix, which no estimator adjusts for."""
        graph = self._graph
        dependencies = [
            (graph.index[result], graph.node_set([one.variable, *one.by]) ^ graph.node_set(result))
            for one in formulas
            for result in (one.variable, *one.rivals)
        ]
        return closure(node_set(self._causes), dependencies)

    def _near(self, table: Table | None) -> NodeSet:
        """The other columns, or as many as fit of those fewest steps from the query."""
        adjacent = [0] * len(self._graph.nodes)
        for graph in {id(one.graph): one.graph for one in self._drawn}.values():
            adjacent = [a | b for a, b in zip(adjacent, graph.adjacent, strict=True)]
        near, rest = self._named, (1 << len(adjacent)) - 1 & ~self._named
        while rest and (room := _MOST_COVARIATES - (near & ~self._named).bit_count()) > 0:
            near |= node_set(list(members(step(near, adjacent) & rest or rest))[:room])
            rest &= ~near
        names = self._graph.nodes
        return node_set(
            n for n in members(near & ~self._named) if table is None or names[n] in table
        )

    def _screened(self, table: Table | None, always: Sequence[Column]) -> Screen:
        befores = [
            tuple(own & (self._covariates | self._named) for own in d.before) for d in self._drawn
        ]
        if table is None or not self._has_rows or len(set(befores)) == 1:
            return Screen(np.zeros((len(befores), 1)), 1.0)
        conditions = self._named & ~self._outcomes & ~node_set(self._causes)
        covariates = self._covariates | conditions
        screen = partial(screened, table, self._graph, self._query, always=always)
        direct = screen(self._causes, covariates, befores)
        if not self._query.mediators or self._query.direct:
            return direct
        covariates |= node_set(self._causes[1:])
        total = screen(self._causes[:1], covariates, [own[:1] for own in befores]).values
        if self._query.ratio:
            return direct._replace(values=total / np.where(direct.values, direct.values, np.inf))
        return direct._replace(values=(total - direct.values) * ~self._null[:, None])

    @cached_property
    def _null(self) -> Mask:
        seen = self._named & ~node_set(self._causes)
        if not self._query.mediators:
            return np.array([not any(seen & ~own for own in one.before) for one in self._drawn])

        def mediates(before: Sequence[NodeSet]) -> bool:
            pairs = zip(self._causes[1:], before[1:], strict=True)
            return any(self._outcomes & ~own and not before[0] >> node & 1 for node, own in pairs)

        if self._query.direct:
            return np.array([not self._outcomes & ~one.before[0] for one in self._drawn])
        return np.array([not mediates(one.before) for one in self._drawn])

    @cached_property
    def _table(self) -> Orderings:
        answers = np.array(
            [
                [one.before[place] >> other & 1 for place, other in self._asked]
                for one in self._drawn
            ],
            bool,
        )
        weights = np.array([one.weight for one in self._drawn])
        values, error = self._screen
        effects = np.abs(values[~self._null] - self._query.ratio)
        size = np.median(effects) if effects.size and len(self._query.terms) > 1 else 0.0
        unit = np.hypot(error, CLOSE / 2.5 * size) or 1.0
        varying = values / unit if self._has_rows else answers[:, self._contested] * _STRUCTURAL
        varying = varying * ~self._null[:, None]
        return Orderings(answers, weights / weights.sum(), varying)

    @cached_property
    def _contested(self) -> list[int]:
        """The questions about a cause's neighbours that may be confounders or mediators."""
        graphs = {id(one.graph): one.graph for one in self._drawn}.values()
        graphs_known = [own for own in graphs if own.colliders_known] or list(graphs)
        causes, found = node_set(self._causes), []
        linked = [reach(self._named & ~causes, own.adjacent, ~causes) for own in graphs_known]
        for at, (place, other) in enumerate(self._asked):
            cause = self._causes[place]
            pairs = [(g, n) for g, n in zip(graphs_known, linked, strict=True) if n >> other & 1]
            up = any((g.parents[cause] | g.neighbours[cause]) >> other & 1 for g, _ in pairs)
            down = any((g.children[cause] | g.neighbours[cause]) >> other & 1 for g, _ in pairs)
            found += [at] * (up and down and not self._named >> other & 1)
        return found

    @cached_property
    def _leaves(self) -> list[Leaf]:
        table, leaves = self._table, [Leaf(np.ones(len(self._drawn), bool))]
        for at, (_, other) in enumerate(self._asked):
            if self._named >> other & 1:
                leaves = [
                    side
                    for leaf in leaves
                    for side in (
                        table.split(leaf, at) if table.weight(leaf) > NEGLIGIBLE else [leaf]
                    )
                ]
        return table.grown(leaves)

    def _case(self, leaf: Leaf, answer_on: AnswerOn) -> Case:
        typical, spread = self._typical(leaf)
        ordering, null = self._drawn[typical], bool(self._null[typical])
        earlier = (1 << len(self._graph.nodes)) - 1 & ~self._named
        for own in ordering.before:
            earlier &= own
        answer = answer_on(self._member(ordering), [] if null else self._graph.names(earlier))
        pairs = [self._pair(at, yes) for at, yes in leaf.answers]
        clauses = [f"{a} {'comes ' * (not at)}before {b}" for at, (a, b) in enumerate(pairs)]
        condition = "if " + " and ".join(filter(None, [", ".join(clauses[:-1]), *clauses[-1:]]))
        condition += " within a step" * self._in_steps
        knowledge = "; ".join(f"{quoted(a)} before {quoted(b)}" for a, b in pairs)
        weight = self._table.weight(leaf)
        return Case(condition if pairs else "", weight, answer, knowledge, spread, null)

    def _typical(self, leaf: Leaf) -> tuple[int, Span]:
        """Of the orderings in the middle half of a leaf's values, the one that adjusts for most."""
        places = np.flatnonzero(leaf.members)
        values, weights = self._screen.values[places], self._table.weights[places]
        widest = values[:, np.ptp(values, axis=0).argmax()]
        tail = min(NEGLIGIBLE / 2 / weights.sum(), 0.25)
        low, first, third, high = widest[quantiles(widest, weights, [tail, 0.25, 0.75, 1 - tail])]
        middle = np.flatnonzero((widest >= first) & (widest <= third))

        def merit(at: int) -> tuple[bool, int]:
            one = self._drawn[places[at]]
            return one.graph.colliders_known, sum(own.bit_count() for own in one.before)

        chosen = max(middle.tolist(), key=merit)
        below, above = float(widest[chosen] - low), float(high - widest[chosen])
        both = max(below, above)
        return int(places[chosen]), (below, above) if values.shape[1] == 1 else (both, both)

    def _member(self, ordering: Ordering) -> Graph:
        """A DAG in this ordering, in which all of the query's variables are joined."""
        graph = self._graph
        dag = ordering.graph.extension() or ordering.graph.parents

        def block(node: int) -> int:
            return sum(
                2 * (not own >> node & 1) - (cause == node)
                for cause, own in zip(self._causes, ordering.before, strict=True)
            )

        keys = iter([float(self._outcomes >> node & 1) for node in range(len(dag))])
        order = sorted(sequence(dag, keys.__next__), key=block)
        parents = oriented(ordering.graph, order)
        for a, b in combinations([node for node in order if self._named >> node & 1], 2):
            parents[b] |= 1 << a
        member = _with_drawn_doubts(Graph.from_parents(graph.nodes, parents), graph)
        return member if self._query.mediators else self._with_weak_effects(member, ordering)

    def _with_weak_effects(self, member: Graph, ordering: Ordering) -> Graph:
        """With an arrow to each column that would be adjusted for though it comes after a cause.

        The cause may move it too weakly for an edge, and holding it fixed would block that path.
        """
        if member.kind != "dag":
            return member
        parents, causes = list(member.links.parents), node_set(self._causes)
        goal = Estimand(self._outcomes, causes, self._named & ~self._outcomes & ~causes)
        while True:
            arrows = Adjacency(parents, reverse(parents), [0] * len(parents))
            held = BackDoors(arrows, goal).smallest_near_outcomes() or 0
            pairs = zip(self._causes, ordering.before, strict=True)
            if not (late := [(c, node) for c, own in pairs for node in members(held & ~own)]):
                return Graph.from_parents(member.nodes, parents)
            if all(parents[node] >> cause & 1 for cause, node in late):
                return member
            for cause, node in late:
                parents[node] |= 1 << cause

    def _pair(self, question: int, other_first: bool) -> tuple[str, str]:
        place, other = self._asked[question]
        pair = self._graph.nodes[self._causes[place]], self._graph.nodes[other]
        return pair[::-1] if other_first else pair


def _revealing(table: Table | None, outcome: str) -> list[str]:
    """The columns whose missing cells give the outcome away, as a wage does employment."""
    if table is None or outcome not in table or not isinstance(own := table[outcome], Categorical):
        return []
    seen = ~own.missing
    return [
        column.name
        for column in table.columns
        if 0 < (gaps := column.missing[seen]).sum() < len(gaps)
        and not np.intersect1d(own.codes[seen][gaps], own.codes[seen][~gaps]).size
    ]


def _clock_names(table: Table) -> Sequence[str]:
    """The columns that say when a row was taken, such as a date and an hour. Nothing moves time."""
    assert table.time is not None
    parts = (clock.names for clock in clocks(table) if clock.names[0] == table.time)
    return max(parts, key=len, default=[table.time])


def _with_drawn_doubts(dag: Graph, drawn: Graph) -> Graph:
    """The DAG with the hidden causes that experiments showed, and the pairs that no row holds."""
    marks = ("??",) if drawn.kind == "pag" else ("??", "<->", "<?>")
    if not (extra := [edge for edge in drawn.edges if edge[1] in marks]):
        return dag
    unsure = {frozenset((a, b)) for a, mark, b in extra if mark == "??"}
    kept = [edge for edge in dag.edges if frozenset(edge[::2]) not in unsure]
    return Graph([*kept, *extra], nodes=dag.nodes)
