"""Effects among true levels, for a graph that was learned with errors of measurement.

A regression on a noisy cause is too flat, and one on noisy confounders leaves some confounding. So
the slopes come from the columns' normal scores with the errors' variances taken out. Those are
often barely identified. The `ErrorModel` is therefore refitted to each of many Bayesian bootstrap
samples (Rubin 1981), with the prior's centre drawn afresh, and the interval spans the results.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from docause.base.arrays import Floats
from docause.discovery.confidence.posterior import sequence
from docause.discovery.measurement_error.model import TYPICAL, Measurements, fitted, started
from docause.discovery.preparing.jci import with_targets
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer, Row
from docause.estimation.answering import answer
from docause.estimation.readings.orders import AnswerOn
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse, step
from docause.graphs.separation import representative
from docause.identification.query import Mention, Query, Term, as_number
from docause.stats.copula import normal_scores
from docause.stats.curves import standardised
from docause.stats.deterministic.function import as_numbers
from docause.stats.regression.columns import column_basis
from docause.stats.subsampling import sampled
from docause.tables.table import Column, Continuous, Table

_DRAWS = 200
_MOST_ROWS = 50_000
_MOST_INDICATORS = 20
"""The effects of the causes and their parents that are called on to show those columns' errors."""
_GAUSSIAN = ndtri((np.arange(400) + 0.5) / 400)
_LEVELS = np.linspace(-4, 4, 41)

_AS_MEASURED = "these options work on the measured values, so a noisy cause's effect is too small"
_NOT_SERVED = (
    "the causes are measured with error, which is allowed for only in a mean or a threshold under "
    "do(), in their contrasts and with 'through'"
)
_OUT_OF_REACH = (
    "the causes are measured with error, and no true level is known to give a mean at the end of "
    "the range seen, or past it"
)


def on_true_levels(
    measured: AnswerOn, found: Discovery, query: Query, seed: int, settings: AskSettings
) -> AnswerOn:
    """The way to answer in one graph: as `measured`, unless the result found errors."""
    if found.table is None or not found.true_levels:
        return measured
    return partial(_answer, measured, found, query, seed, settings)


def _answer(
    measured: AnswerOn,
    found: Discovery,
    query: Query,
    seed: int,
    settings: AskSettings,
    member: Graph,
    offered: Sequence[str],
) -> Answer:
    table, term = found.table, query.terms[0]
    assert table is not None
    causes = {one.variable for own in query.terms for one in own.do}
    outcomes = member.node_set([one.variable for own in query.terms for one in own.outcomes])
    noisy = {name for name in found.graph.nodes if name in table and _is_number(table[name])}
    if not causes & noisy:
        return measured(member, offered)
    options = settings != AskSettings(settings.confidence)
    levels = None if options or not _is_served(query, noisy) else _TrueLevels(found, member, query)
    if levels is None or not all(levels.reaches(one) for own in query.terms for one in own.do):
        plain = measured(member, offered)
        if not reach(member.node_set(causes), member.links.children) & outcomes:
            return plain
        if options:
            return replace(plain, notes=[*plain.notes, _AS_MEASURED])
        rows = [Row(row.at, bounds=(-math.inf, math.inf)) for row in plain.rows]
        notes = [_OUT_OF_REACH if levels else _NOT_SERVED]
        return Answer(plain.query, False, None, rows, notes=notes, reason="hidden cause")
    draws = list(levels.draws(np.random.default_rng(seed)))
    tail = (1 - settings.confidence) / 2
    low, value, high = np.quantile(list(map(levels.value, draws)), [tail, 0.5, 1 - tail]).tolist()
    name = term.do[0].variable
    least, most = np.quantile([own.error(name) for own in draws], [tail, 1 - tail])
    drawn = answer(member, replace(query, mediators=(), direct=False))
    return replace(
        drawn,
        query=str(query),
        formula=None if query.mediators else drawn.formula,
        rows=[Row({}, value, (low, high))],
        assumptions=[
            *drawn.assumptions,
            "the true levels are related by straight lines between normal scores",
            "errors of measurement are independent of each other",
        ],
        notes=[
            f"{least:.0%} to {most:.0%} of the variance of {name} is error of measurement; do() "
            "sets its true level, so that its measurements have the mean that is asked for"
        ],
        confidence=settings.confidence,
        rows_used=len(levels.rows),
        method=f"By regression with errors in variables. It used {len(levels.rows):,} rows.",
    )


def _is_number(column: Column) -> bool:
    """Low counts are read as categories."""
    if isinstance(column, Continuous):
        return True
    return len(column.states) > 2 and column.states[0] == "0" and "".join(column.states).isdecimal()


def _is_served(query: Query, noisy: set[str]) -> bool:
    def is_plain(term: Term) -> bool:
        numeric = all(as_number(one.value or "") is not None for one in term.do)
        mean = term.kind == "E" or term.threshold is not None
        return numeric and mean and len(term.outcomes) == 1 and not term.given + term.among

    whole = query.each is None and not query.compliers and not (query.mediators and query.ratio)
    return whole and noisy >= {*query.variables} and all(map(is_plain, query.terms))


class _Draw(NamedTuple):
    """Over the query's variables, in the units of their normal scores."""

    places: dict[str, int]
    means: Floats
    covariance: Floats
    """Of the measurements, in the rows that no experiment touched."""
    errors: Floats
    slopes: Floats
    """[effect, cause]."""

    def error(self, name: str) -> float:
        at = self.places[name]
        return min(float(self.errors[at] / self.covariance[at, at]), 1.0)


class _TrueLevels:
    """The part of a DAG that a query needs, with the columns that show its errors."""

    def __init__(self, found: Discovery, member: Graph, query: Query) -> None:
        assert found.table is not None
        graph, self._query = found.graph, query
        dag = _completed(found, member)
        noisy = node_set(
            n for n, v in enumerate(graph.nodes) if v in found.table and _is_number(found.table[v])
        )
        named = graph.node_set(query.variables)
        outcomes = graph.node_set([one.variable for term in query.terms for one in term.outcomes])
        order, placed = sequence(dag, float), 0
        regressors = named & ~outcomes | step(named & ~outcomes, dag)
        for node in order:  # the graph doesn't choose the number, so none of these slopes is zero
            dag[node] |= placed * (named >> node & 1)
            placed |= (regressors | named) & 1 << node
        near = _indicators(dag, regressors & noisy, named) & noisy
        kept = reach(near | named, [own & noisy for own in dag])
        nodes = [node for node in order if kept >> node & 1]
        self._names = [graph.nodes[node] for node in nodes]
        categories = graph.names(step(kept, dag) & ~noisy)
        rows = _usable(found, self._names, [n for n in categories if n in found.table])
        needed = graph.names((regressors | named) & noisy)
        self.rows = rows.take(~np.any([rows[name].missing for name in needed], axis=0))
        terms: list[tuple[Floats, bool]] = []
        self._dag = [_among(dag[node], nodes) for node in nodes]
        for own, moved, confounds in _exact_causes(found, self.rows, dag, len(nodes)):
            place = 1 << len(nodes) + len(terms)
            terms.append((own, confounds))
            for at, name in enumerate(self._names):
                self._dag[at] |= place * (name in moved)
        self._dag += [0] * len(terms)
        scores = [normal_scores(as_numbers(self.rows[name])) for name in self._names]
        cells = np.array([*scores, *(own for own, _ in terms)])
        self._cells = np.nan_to_num(standardised(cells))
        self._used = [at for at, node in enumerate(nodes) if (regressors | named) >> node & 1]
        self._exact = [len(nodes) + at for at, (_, confounds) in enumerate(terms) if confounds]
        untouched = np.array([not own.shifted for own in self.rows.regimes])[self.rows.regime_codes]
        self._natural = untouched if untouched.sum() > 1 else np.ones_like(untouched)

    def draws(self, generator: np.random.Generator) -> Iterator[_Draw]:
        """The model's parameters, with the doubt of both the rows and the prior."""
        size, count = len(self._names), len(self.rows)
        rows = Measurements(_moments(self._cells, np.ones(count))[1], count, size, 0.0)
        start = started(rows, self._dag, rows.correlations, None)
        used, places = self._used, {self._names[n]: at for at, n in enumerate(self._used)}
        for _ in range(_DRAWS):
            weights = generator.exponential(size=count)
            covariance = _moments(self._cells, weights)[1]
            typical = generator.normal(TYPICAL, 1, 2 * size)
            own = replace(rows, correlations=covariance, typical=typical)
            model, slopes = fitted(replace(start, rows=own)), np.zeros((len(used), len(used)))
            for at, node in enumerate(used):
                before = [*used[:at], *self._exact]
                among = model.levels[np.ix_(before, before)]
                slopes[at, :at] = np.linalg.solve(among, covariance[before, node])[:at]
            natural = _moments(self._cells[used], weights * self._natural)
            yield _Draw(places, *natural, model.errors[used], slopes)

    def reaches(self, setting: Mention) -> bool:
        """Whether the mean that it asks for lies inside the range of the measurements."""
        values = self._sorted[setting.variable]
        return bool(values[0] < self._mean_asked(setting) < values[-1])

    def value(self, draw: _Draw) -> float:
        """The query's, with these parameters."""
        query = self._query
        totals, held = (
            [self._term(term, draw, fixed) for term in query.terms] if wanted else []
            for fixed, wanted in (((), True), (query.mediators, query.mediators))
        )
        if query.ratio:
            return totals[0] / totals[1] if totals[1] else math.inf
        total = float(np.dot(query.signs, totals))
        direct = float(np.dot(query.signs, held)) if held else 0.0
        return direct if query.direct else total - direct

    def _term(self, term: Term, draw: _Draw, fixed: Sequence[str]) -> float:
        """Each unit's outcome moves by the effects of what the settings change in it."""
        places, outcome = draw.places, term.outcomes[0]
        moves, weights = np.zeros(len(places)), np.zeros(len(places))
        cut = [places[one.variable] for one in term.do if not one.is_shift]
        slopes = draw.slopes.copy()
        slopes[[*cut, *(places[name] for name in fixed)]] = 0
        effects = np.linalg.inv(np.eye(len(places)) - slopes)[at := places[outcome.variable]]
        for one in term.do:
            own = places[one.variable]
            spread = draw.covariance[own, own] if one.is_shift else draw.errors[own]
            means = self._measurements(one.variable, _LEVELS, spread).mean(axis=1)
            moves[own] = np.interp(self._mean_asked(one), means, _LEVELS) - draw.means[own]
            if one.is_shift:
                moves[own] += draw.means[own] - np.interp(self._mean(one.variable), means, _LEVELS)
        weights[cut], weights[at] = -effects[cut], 1
        variance = weights @ draw.covariance @ weights - effects[cut] ** 2 @ draw.errors[cut]
        centre = np.array([draw.means[at] + effects @ moves])
        values = self._measurements(outcome.variable, centre, max(variance, draw.errors[at]))
        return float(np.mean(outcome.passes(values) if term.threshold else values))

    def _measurements(self, name: str, levels: Floats, variance: float) -> Floats:
        """[level, quantile]: the column's values where its normal score is spread around each."""
        values, shares = self._sorted[name], ndtr(levels[:, None] + math.sqrt(variance) * _GAUSSIAN)
        return np.asarray(values[(shares * len(values)).astype(int).clip(max=len(values) - 1)])

    def _mean(self, name: str) -> float:
        return float(np.nanmean(as_numbers(self.rows[name])[self._natural]))

    def _mean_asked(self, setting: Mention) -> float:
        if setting.is_shift:
            return float(setting.applied(self._mean(setting.variable)))
        return float(setting.value or "")

    @cached_property
    def _sorted(self) -> dict[str, Floats]:
        columns = (self.rows[name] for name in self._query.variables)
        return {own.name: np.sort(as_numbers(own)[~own.missing]) for own in columns}


def _completed(found: Discovery, member: Graph) -> list[NodeSet]:
    """The member as a DAG over all nodes. Those that it lacks follow, with their learned causes."""
    graph = found.support.best if found.support else found.graph
    dag = list(representative(graph).parents)
    for name, parents in zip(member.nodes, member.links.parents, strict=True):
        dag[graph.index[name]] = graph.node_set(member.names(parents))
    return dag


def _indicators(dag: Relation, nodes: NodeSet, first: NodeSet) -> NodeSet:
    """The nodes with their nearest descendants, those of the `first` before the others."""
    children = reverse(dag)
    rings = [step(nodes & first, children), step(nodes, children)]
    rings.append(step(rings[0], children))
    ranked = dict.fromkeys(node for ring in rings for node in members(ring))
    return nodes | node_set([*ranked][:_MOST_INDICATORS])


def _among(nodes: NodeSet, kept: Sequence[int]) -> NodeSet:
    return node_set(at for at, node in enumerate(kept) if nodes >> node & 1)


def _usable(found: Discovery, names: Sequence[str], categories: Sequence[str]) -> Table:
    """These columns and the factors, in the rows that set none of them."""
    assert found.table is not None
    table = with_targets(found.table, found.targets)
    factors = [Continuous(f.name, f.scores) for f in found.factors if f.scores is not None]
    table = replace(table, columns=(*(table[name] for name in (*names, *categories)), *factors))
    cut = np.any([table.rows_where_cut(name) for name in names], axis=0)
    return sampled(table.take(~cut), _MOST_ROWS)


def _exact_causes(
    found: Discovery, rows: Table, dag: Relation, noisy: int
) -> Iterator[tuple[Floats, set[str], bool]]:
    """The terms of categories, factors and soft interventions, the columns that each moves, and
    whether it could confound them. An intervention on one column is an instrument."""
    graph, names = found.graph, rows.names[:noisy]
    for column in rows.columns[noisy:]:
        node = graph.index.get(column.name)
        moved = {n for n in names if node is None or dag[graph.index[n]] >> node & 1}
        yield from ((own, moved, True) for own in column_basis(column) if own.std() > 0)
    for code in sorted(range(len(rows.regimes)), key=rows.regimes.__getitem__):
        targets, own = rows.regimes[code].shifted, 1.0 * (rows.regime_codes == code)
        if (moved := {*targets} & {*names}) and own.std() > 0:
            yield own, moved, len(targets) > 1


def _moments(cells: Floats, weights: Floats) -> tuple[Floats, Floats]:
    weights = weights / weights.sum()
    centred = cells - (means := cells @ weights)[:, None]
    return means, centred * weights @ centred.T + 1e-4 * np.eye(len(cells))
