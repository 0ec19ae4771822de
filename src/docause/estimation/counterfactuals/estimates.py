"""The numbers of a counterfactual, in a graph whose directions are known.

The first of these that serves gives them: adjustment, the formula on tables of shares, the
structural model, and the bounds that need no model.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from docause.base.blas import one_blas_thread
from docause.base.errors import InputError, LimitError
from docause.base.threads import tracked
from docause.estimation.answer import Answer
from docause.estimation.asked import Asked
from docause.estimation.counterfactuals.from_model import from_model
from docause.estimation.counterfactuals.mentions import (
    NamedStates,
    impossible,
    known_limits,
    value_of,
    with_values,
)
from docause.estimation.counterfactuals.shifts import by_adjustment
from docause.estimation.counterfactuals.structural import (
    StructuralModel,
    causes_in,
    fitted_model,
    network_model,
    observed_rows,
)
from docause.estimation.counterfactuals.tian_pearl import tian_pearl
from docause.estimation.fitted import NetworkTables
from docause.estimation.jackknife import jackknifed
from docause.estimation.numeric_states import as_continuous
from docause.estimation.plug_in import evaluated
from docause.estimation.preparing import without_outliers
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import MAX_MODELLED_ROWS, EffectEstimate, Question
from docause.estimation.sample import Sample
from docause.graphs.ancestral import latent_projection
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members, reach, step
from docause.graphs.separation import representative
from docause.identification.counterfactuals import identify_counterfactual
from docause.identification.expressions import variables_in
from docause.identification.ida import Member
from docause.identification.identify import Identification
from docause.identification.query import Mention, Query
from docause.models.network import Network
from docause.tables.table import Table

_PLUG_IN = "The formula of IDC* (Shpitser and Pearl 2007) was evaluated on the tables of shares."
_BOUNDS = "The bounds are those of Tian and Pearl (2000), and hold whatever the hidden causes do."


@one_blas_thread()
def answer_in_member(asked: Asked, graph: Graph, member: Member) -> Answer:
    """`graph` has the member's arrows."""
    query, table, sample, notes = asked.query, asked.table, None, list[str]()
    if table is not None:
        table, notes = without_outliers(table, graph, query, asked.offered or ())
        if asked.graph.kind not in ("dag", "admg") and observed_rows(table).any():
            table = table.take(observed_rows(table))
        table, query = (
            _as_numbers(table, query),
            replace(query, each=_as_numbers(query.each, query)),
        )
        sample = Sample(graph, table, query.variables, asked.settings, asked.seed, asked.offered)
        if sample.hidden:
            graph = latent_projection(graph, graph.names(sample.hidden))
            notes += sample.notes
            sample = Sample(
                graph, sample.table, query.variables, asked.settings, asked.seed, asked.offered
            )
        states: NamedStates = {graph.nodes[node]: own for node, own in sample.states.items()}
    else:
        states = asked.model.states
        _check_facts(asked, states)
    found = identify_counterfactual(graph, query) if query.each is None else Identification()
    asked = replace(asked, query=query)
    labels, estimate = next(_estimates(asked, graph, member, sample, states, found))
    estimate = estimate.remarked(notes=notes)
    if sample is not None:
        estimate = estimate.remarked(sample.independence, sample.notes)
    settled, provenance = estimate.settled, estimate.provenance
    notes = [found.obstacle] * bool(found.obstacle and not settled) + [*estimate.notes]
    errors = provenance.standard_errors
    single = errors is not None and len(labels) == 1 and settled and errors[0] > 0
    return Answer(
        "",
        settled,
        found.formula,
        estimate.rows(labels),
        list(dict.fromkeys(estimate.assumptions)),
        list(dict.fromkeys(notes)),
        reason=None if settled else estimate.reason or "hidden cause",
        confidence=asked.settings.confidence,
        standard_error=float(errors[0]) if errors is not None and single else None,
        rows_used=provenance.rows_used or (None if sample is None else len(sample.table)),
        method=provenance.method,
    )


def _estimates(
    asked: Asked,
    graph: Graph,
    member: Member,
    sample: Sample | None,
    states: NamedStates,
    found: Identification,
) -> Iterator[tuple[list[dict[str, str]], EffectEstimate]]:
    """What each row of the answer is about, and its numbers."""
    query, settings, each = asked.query, asked.settings, asked.query.each
    if settings.estimator not in (None, "aipw", "regression", "structural-model"):
        raise InputError(f"the estimator {settings.estimator} can't take {query.feature}")
    adjusts = each is None and settings.estimator != "structural-model"
    if sample and adjusts and (adjusted := by_adjustment(asked, graph, sample.table, query)):
        yield adjusted[0].labels, adjusted[1]
    chosen = [
        name
        for name in ("row_weights", "regressor", "classifier")
        if getattr(settings, name) is not None
    ]
    if chosen or settings.estimator in ("aipw", "regression"):
        option = chosen[0] if chosen else f"estimator={settings.estimator}"
        raise InputError(f"the option {option} needs adjustment, which can't give {query}")
    if counted := _by_formula(asked, graph, sample, states, found):
        yield counted[0].labels, counted[1].traced(method=_PLUG_IN)
    labels, queries = zip(*with_values(query, states), strict=True)
    if each is not None:
        labels = tuple({"row": str(row + 1)} for row in range(len(each)))
    if model := _model(asked, graph, member, sample):
        with suppress(LimitError):
            parts = [from_model(asked, model, one) for one in tracked(queries)]
            if _has_own_noise(asked, graph, member, model, parts[0][1]):
                yield [*labels], _stacked([part for part, _ in parts])
    if each is None:
        parts_ = [tian_pearl(asked, one, states) for one in tracked(queries)]
        yield [*labels], _stacked(parts_).traced(method=_BOUNDS)
    yield [*labels], _row_by_row(asked, states)


def _model(
    asked: Asked, graph: Graph, member: Member, sample: Sample | None
) -> StructuralModel | None:
    query = asked.query
    if member.nodes != -1:
        return None
    if sample is None:
        network = getattr(asked.model, "observed", asked.model)
        assert isinstance(network, Network)
        causes = causes_in(graph, query)
        same = all(
            graph.links.parents[n] == network.graph.links.parents[n] for n in members(causes)
        )
        if graph.has_hidden_causes or not same:
            return None
        return network_model(network, query)
    shown = [] if query.each is None else [name for name in query.each.names if name in graph.index]
    if all(
        one.variable in shown and not query.each[one.variable].missing.any()
        for one in query.terms[0].outcomes
    ):
        above = graph.names(reach(graph.node_set(query.variables), graph.links.parents))
        shown = [name for name in shown if name in above or name in (asked.offered or ())]
    return fitted_model(asked, sample, shown)


def _has_own_noise(
    asked: Asked, graph: Graph, member: Member, model: StructuralModel, in_both: Sequence[str]
) -> bool:
    """Bounds found variable by variable need each category's noise to be apart from the others'."""
    coupled = graph.node_set([name for name in in_both if name in model.states])
    causes = causes_in(graph, asked.query)
    later = reach(causes, graph.links.children) & ~causes
    if any(reach(1 << n, graph.links.spouses) & later & ~(1 << n) for n in members(coupled)):
        return False
    loose = (
        asked.graph.names(step(asked.graph.node_set(graph.names(coupled)), member.loose))
        if member.loose
        else []
    )
    return not {*loose} & {*in_both}


def _by_formula(
    asked: Asked, graph: Graph, sample: Sample | None, states: NamedStates, found: Identification
) -> tuple[Question, EffectEstimate] | None:
    """On categorical variables, the plug-in estimate."""
    if found.formula is None or any(term.shifts for term in asked.query.terms):
        return None
    formulas, size = [term.expression for term in found.formula.terms], len(graph.nodes)
    read = {graph.nodes[node % size] for one in formulas for node in members(variables_in(one))}
    network = getattr(asked.model, "observed", asked.model)
    if not states.keys() >= {*read, *asked.query.variables}:
        return None
    by_node = {graph.index[name]: own for name, own in states.items()}
    question = Question.resolved(graph, asked.query, by_node, asked.settings.confidence)
    if sample is None:
        if len(network.tables) < len(network.variables):
            return None
        return question, evaluated(question, formulas, NetworkTables(network), asked.seed)

    def plug_in(problem: EstimationProblem) -> Iterator[EffectEstimate]:
        estimate = evaluated(question, formulas, problem.pool, asked.seed)
        yield estimate.remarked(problem.pool.assumptions)

    arrows = representative(graph)
    problem = EstimationProblem(question, sample, Member(arrows, graph.order, arrows), True)
    with suppress(LimitError):
        return question, next(jackknifed(plug_in, problem))
    return None


def _row_by_row(asked: Asked, states: NamedStates) -> EffectEstimate:
    """Without a model, each distinct row is a query of its own."""
    query, each = asked.query, asked.query.each
    columns = [column for column in each.columns if column.name in asked.graph.index]
    note = "hidden causes leave open the mechanisms that these rows would need"
    numbers = np.tile(known_limits(query, states)[:, None], len(each))
    if any(c.name in asked.downstream and c.name not in states for c in columns):
        return EffectEstimate(*numbers).remarked(notes=[note])
    units: dict[tuple[Mention, ...], list[int]] = {}
    for row, cells in enumerate(zip(*columns, strict=True)):
        pairs = zip(columns, cells, strict=True)
        facts = tuple(
            Mention(c.name, str(cell)) for c, cell in pairs if cell is not None and cell == cell
        )
        units.setdefault(facts, []).append(row)
    if len(units) > MAX_MODELLED_ROWS:
        raise LimitError(
            f"{note}, so each is estimated alone; the limit is {MAX_MODELLED_ROWS:,} distinct rows"
        )
    assumed, notes = list[str](), list[str]()
    for facts, rows in tracked([*units.items()]):
        terms = tuple(replace(term, among=term.among + facts) for term in query.terms)
        try:
            found = asked.again(replace(query, terms=terms, each=None))
        except InputError as error:
            notes.append(f"row {rows[0] + 1:,} is left open: {error}")
            continue
        ends = found.bounds or (found.value, found.value)
        numbers[:, rows] = np.array([found.value, *ends, *(found.interval or (None, None))], float)[
            :, None
        ]
        assumed += found.assumptions
    return EffectEstimate(*numbers).remarked(assumed, notes[:3]).traced(method=_BOUNDS)


def _check_facts(asked: Asked, states: NamedStates) -> None:
    """A network says which categorical facts can't go together, whether they matter or not."""
    term, network = asked.query.terms[0], getattr(asked.model, "observed", asked.model)
    facts = [m for m in term.among if m.sign == "=" and m.variable in states]
    if facts and len(network.tables) == len(network.variables):
        evidence = {m.variable: states[m.variable][int(value_of(m, states))] for m in facts}
        if network.log_probability(evidence) == -math.inf:
            raise impossible(facts)


def _as_numbers(table: Table | None, query: Query) -> Any:
    """A shifted cause is a number, however few values it has."""
    if table is None:
        return None
    shifts = {cause.variable: cause for term in query.terms for cause in term.shifts}
    columns = (as_continuous(c, shifts[c.name]) if c.name in shifts else c for c in table.columns)
    return replace(table, columns=tuple(columns))


def _stacked(parts: Sequence[EffectEstimate]) -> EffectEstimate:
    """The rows of all, in order."""
    value, low, high, floor, ceiling = np.hstack([part.numbers for part in parts])
    whole = replace(parts[0], value=value, low=low, high=high, floor=floor, ceiling=ceiling)
    for part in parts[1:]:
        whole = whole.remarked(part.assumptions, part.notes)
    return whole
