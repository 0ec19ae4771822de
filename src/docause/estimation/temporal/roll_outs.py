"""A roll-out in a learned lagged graph.

Effects that grow since adoption pass for lags there, and an autoregression with an intercept for
each unit and period would compare late adopters with early ones. Imputation answers instead.
"""

from dataclasses import replace

from docause.base.errors import InputError
from docause.base.names import in_order, split_lag
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer, Row
from docause.estimation.answering import answer
from docause.estimation.diagnostics import EventStudy
from docause.estimation.fixed_effects import adoptions
from docause.estimation.randomised import randomised_answer
from docause.estimation.settings import AskSettings
from docause.estimation.temporal.paths import on_the_way
from docause.graphs.graph import Graph
from docause.identification.query import Query, state_index
from docause.tables.clocks import is_calendar
from docause.tables.lags import without_lags
from docause.tables.table import Categorical, Table
from docause.tables.units import has_many_units


def roll_out_answer(
    found: Discovery, query: Query, seed: int, settings: AskSettings, horizon: int | None
) -> Answer | None:
    """The effect on the treated, in all their rows or `horizon` steps after adoption."""
    table, graph = found.table, found.graph
    causes = {mention.variable for term in query.terms for mention in term.do}
    if table is None or len(causes) != 1 or not has_many_units(table):
        return None
    table, (cause,) = without_lags(table), causes
    outcome = query.terms[0].outcomes[0].variable
    if cause == outcome or not {*query.variables} <= {*table.names} & {*graph.nodes}:
        return None
    if adoptions(table, table[cause]) is None:
        return None
    near = {split_lag(a)[0] for a, _, b in graph.edges if b in (cause, outcome)}
    near = {*near, *query.variables} - {cause, outcome}
    moved = {name for name in near if name in on_the_way(graph, [cause], name)}
    if moved & {*query.variables}:
        return None
    earlier = in_order(n for n in near - moved if n in table and not is_calendar(table, n))
    edges = [(cause, "->", outcome), *((a, "->", b) for a in earlier for b in (cause, outcome))]
    whole = (
        None if query.feature else randomised_answer(table, query, earlier, seed, settings=settings)
    )
    if whole is None:
        whole = answer(Graph(edges), query, table=table, seed=seed, offered=(), settings=settings)
        whole = replace(whole, assumptions=whole.assumptions[1:])
    return whole if horizon is None else _since_adoption(whole, query, horizon, table)


def _since_adoption(whole: Answer, query: Query, horizon: int, table: Table) -> Answer:
    if whole.value is None or not isinstance(study := whole.diagnostics, EventStudy):
        return whole
    first, last = query.terms[0], query.terms[-1]
    if (
        [*query.signs] != [1, -1]
        or query.ratio
        or replace(first, do=last.do) != last
        or query.ranging
    ):
        raise InputError("in a roll-out, a horizon needs the difference between its two states")
    periods = {period: numbers for period, *numbers in study.event_study.rows()}
    if horizon not in periods:
        raise InputError(
            f"{table.source}: a horizon of {horizon:,} is too long for this roll-out, whose "
            f"effect shows for {max(periods, default=0)} steps after adoption"
        )
    value, low, high = periods[horizon]
    cause = table[first.do[0].variable]
    adopted = adoptions(table, cause)
    assert adopted is not None
    assert isinstance(cause, Categorical)
    if state_index(cause.name, first.do[0].value or "", cause.states) != adopted[0]:
        value, low, high = -value, -high, -low
    note = f"the outcome is read {horizon} step{'s' * (horizon != 1)} after each unit's adoption"
    rows = [Row({}, value, (low, high))]
    return replace(whole, rows=rows, standard_error=None, notes=[*whole.notes, note])
