"""One row of the answer for each row of covariates, where adjustment identifies the effect."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.base.errors import InputError, LimitError
from docause.base.names import in_order
from docause.base.threads import tracked
from docause.estimation.answer import Answer, Row
from docause.estimation.asked import Asked
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.back_door import adjustment_set, with_offered
from docause.estimation.clusters import count_of
from docause.estimation.cross_fitting import FOLDS
from docause.estimation.double_selection import is_too_fine
from docause.estimation.fieller import fieller
from docause.estimation.heterogeneity.conditional import ConditionalMeans, Treatment
from docause.estimation.heterogeneity.stacking import Drawn
from docause.estimation.heterogeneity.summary import Heterogeneity
from docause.estimation.pooled_rows import PooledRows
from docause.estimation.positivity import FEW_UNITS, is_surrounded
from docause.estimation.preparing import posed
from docause.estimation.question import Question, combined
from docause.estimation.sample import Sample
from docause.estimation.term_rows import TermRows
from docause.graphs.nodesets import NodeSet, members
from docause.identification.id_algorithm import needed_nodes
from docause.identification.ida import deciding_member
from docause.identification.identify import usable
from docause.stats.intervals import critical_value
from docause.stats.regression.bases import Mask
from docause.tables.table import Categorical, Column, Continuous, Table

MAX_PATTERNS = 200
"""The sets of columns that rows may leave blank. Each needs a regression of its own."""

_FEWEST_ROWS = 10
"""With each treatment."""

_METHOD = (
    "The outcome was regressed on the causes and covariates by Bayesian adaptive splines and by a "
    "single-index model, stacked by five-fold cross-validation. Each interval comes from draws of "
    "the terms and from the wild bootstrap."
)


@one_blas_thread()
def conditional_effects(asked: Asked) -> Answer | None:
    """None if the query is no contrast of settings of the same causes, or adjustment fails."""
    query, each, (first, *_) = asked.query, asked.query.each, asked.query.terms
    shapes = {
        (t.kind, t.outcomes, t.given, frozenset(m.variable for m in t.do)) for t in query.terms
    }
    if asked.table is None or len(shapes) > 1 or not first.do or any(t.shifts for t in query.terms):
        return None
    names = in_order({*each.names} - {asked.settings.row_weights, *query.variables})
    seen = tuple(replace(t, given=t.given + t.among, among=()) for t in query.terms)
    plain = replace(query, terms=seen, each=None)
    question, sample = posed(
        asked.graph, plain, asked.table, asked.seed, asked.offered, asked.settings
    )
    outside = [name for name in names if name not in question.graph.index]
    known = question.graph.node_set({*names} - {*outside}) & ~sample.hidden
    if (found := _adjusted(question, sample, known)) is None:
        return None
    terms, required = found
    _check(asked)
    term = terms[0]
    columns = {one.name: one for one in term.offered if not is_too_fine(one)}
    columns |= {one.name: one for one in map(sample.columns.__getitem__, members(required | known))}
    if outside and asked.offered is None:
        if len(outside) == len(names):
            raise InputError(
                f"{each.source}: none of its columns is in the graph: {', '.join(names)}"
            )
        sample.notes.append(f"not used, since the graph lacks them: {', '.join(outside)}")
    covariates = [columns[name] for name in in_order(columns)]
    rows, summary, used = _estimate(terms, required, covariates, each)
    settled = all(row.value is not None for row in rows)
    assumed = [*graph_assumptions(asked.graph, plain), *term.assumptions, *sample.independence]
    return Answer(
        str(query),
        settled,
        None,
        rows,
        list(dict.fromkeys(assumed)),
        list(dict.fromkeys([*term.notes, *sample.notes])),
        reason=None if settled else term.reason or "overlap",
        confidence=question.confidence,
        rows_used=used,
        method=_METHOD * bool(used),
        heterogeneity=summary,
    )


def _adjusted(
    question: Question, sample: Sample, known: NodeSet
) -> tuple[list[TermRows], NodeSet] | None:
    """The terms in the first source where some covariates block the back doors beside these."""
    goals = [goal._replace(given=goal.given | known) for goal in question.estimands]
    member = deciding_member(question.graph, goals)
    if member is None or question.estimands[0].given & sample.continuous:
        return None
    pool = PooledRows(sample, member)
    for source in usable(member, sample.sources):
        terms = [TermRows(question, part, pool, source) for part in question.parts]
        goal = (term := terms[0]).estimand._replace(given=term.estimand.given | known)
        if source.setting & needed_nodes(member.arrows, goal) or goal.variables & source.unmeasured:
            continue
        if (required := adjustment_set(term, goal)) is not None:
            needed = adjustment_set(term, term.estimand) or 0
            return terms, with_offered(term, required | needed & known)
    return None


def _check(asked: Asked) -> None:
    for name in ("estimator", "regressor", "classifier"):
        if getattr(asked.settings, name) is not None:
            raise InputError(
                f"each unit's effect has its own learners, so leave out the option {name}"
            )


def _estimate(
    terms: Sequence[TermRows], required: NodeSet, covariates: Sequence[Column], each: Table
) -> tuple[list[Row], Heterogeneity | None, int | None]:
    """The rows of the answer, how the effect differs, and the number of rows fitted."""
    term, query = terms[0], terms[0].question.query
    question, sample, causes = term.question, term.sample, term.part.estimand.causes
    unknown, same = _unknown(question, len(each)), float(query.ratio)
    if len(terms) == 2 and not query.added and term.quantity({}) == terms[1].quantity({}):
        return [Row(row.at, same, (same, same)) for row in unknown], None, None
    rows, masses = term.weighed_rows(term.estimand.outcomes | causes, required, {})
    if not term.reason:
        term.notes += filter(None, [fault := _fault(terms, rows)])
    if term.reason or fault:
        return unknown, None, None
    fit = ConditionalMeans(
        [column.take(rows) for column in covariates],
        [sample.columns[node].take(rows) for node in members(causes)],
        term.outcome({})[rows],
        masses,
        sample.clusters_in(rows),
        sample.seed,
    )
    names, treatments = (
        [one.name for one in covariates],
        [Treatment(fit, _setting(t)) for t in terms],
    )
    term.assumptions.append("the regression of the outcome is right")
    term.notes.append("each value is the mean for units with that row's covariates")
    term.notes += [f"by regression on {', '.join(names)}"] * bool(names)
    each = replace(each, columns=tuple(each[n] for n in names if n in each))
    found = _each(term, fit, treatments, each, unknown)
    if query.ratio or sum(query.signs) != 0:
        return found, None, len(fit.rows.target)
    summary = fit.heterogeneity(treatments, query.signs, term.unit, question.confidence)
    return found, summary, len(fit.rows.target)


def _fault(terms: Sequence[TermRows], rows: Mask) -> str:
    """Why these rows can't speak of some term's values, if they can't."""
    sample, causes = terms[0].sample, terms[0].part.estimand.causes
    clusters = sample.clusters_in(rows)
    for term in terms:
        arm, doses = term.matching(causes, {})[rows], members(causes & sample.continuous)
        if arm.sum() < _FEWEST_ROWS or (clusters is not None and count_of(clusters[arm]) < FOLDS):
            terms[0].failure = "few rows" if arm.any() else None
            lacking = "rows" if arm.sum() < _FEWEST_ROWS else "clusters"
            return f"too few {lacking} have the values asked about"
        for node in doses:
            seen, dose = np.asarray(sample.columns[node])[rows][arm], term.part.doses[node]
            if not np.ptp(seen) or not is_surrounded((seen - dose)[:, None] / seen.std()):
                return f"no rows lie around {term.graph.nodes[node]}={dose:.15g}"
    return ""


def _setting(term: TermRows) -> dict[str, Column]:
    """The term's causes, as one row."""
    columns = {node: term.sample.columns[node] for node in members(term.part.estimand.causes)}
    return {
        one.name: replace(one, codes=np.array([term.value(node, {})], np.int16))
        if isinstance(one, Categorical)
        else Continuous(one.name, np.array([term.value(node, {})]))
        for node, one in columns.items()
    }


def _each(
    term: TermRows,
    fit: ConditionalMeans,
    treatments: Sequence[Treatment],
    each: Table,
    rows: list[Row],
) -> list[Row]:
    """Fills in the `rows`. What they assume and why some are open is left with the term."""
    encoding, size = fit.encoding, len(each)
    unseen = {one.name: own for one in each.columns if (own := encoding.unseen(one)).any()}
    strange = np.any([np.zeros(size, bool), *unseen.values()], axis=0)
    term.notes += [
        f"no row of the data is like row {own.argmax() + 1:,} in {name}"
        + f", nor like {own.sum() - 1:,} more" * bool(own.sum() > 1)
        for name, own in unseen.items()
    ]
    blanks = np.array([np.zeros(size, bool), *map(encoding.unknown, each.columns)]).T
    patterns, places = np.unique(np.packbits(blanks, axis=1), axis=0, return_inverse=True)
    if len(patterns) > MAX_PATTERNS:
        raise LimitError(
            f"{each.source}: the rows leave {len(patterns):,} different sets of columns blank; "
            f"the limit is {MAX_PATTERNS}"
        )
    values = encoding.of({column.name: column for column in each.columns}, size)
    places, lacking = places.ravel(), 0
    extrapolating = fit.extrapolates(treatments)
    rare = 0.0 if term.part.unbounded else np.ptp(term.limits) * math.sqrt(2)
    least = np.array([[rare / one.arm.sum()] for one in treatments])
    for pattern in tracked(np.unique(places[~strange]).tolist()):
        alike, found = np.flatnonzero((places == pattern) & ~strange), list[Row]()
        known = list(compress(each.names, ~blanks[alike[0], 1:]))
        for means, uncovered in fit.at(treatments, values[alike], known):
            found += _rows(term, fit, means, uncovered, least, extrapolating=extrapolating)
            lacking += int((uncovered > FEW_UNITS).any(axis=0).sum())
        for place, row in zip(alike.tolist(), found, strict=True):
            row.at.update(rows[place].at)
            rows[place] = row
    if lacking and extrapolating:
        term.assumptions.append(
            f"the regression holds for {lacking:,} of these rows without overlap"
        )
    elif lacking:
        term.notes.append(
            f"overlap fails for {lacking:,} of the rows: no unit like them has the values asked "
            "about. Their `if_extrapolated` is what the regression would give"
        )
    elif not unseen:
        term.failure = "few rows"  # if a ratio's denominator can't be told from zero
    return rows


def _unknown(question: Question, size: int) -> list[Row]:
    (row,) = question.unknown().rows(question.labels)
    return [Row({"row": str(place + 1)}, None, row.interval, row.bounds) for place in range(size)]


def _rows(
    term: TermRows,
    fit: ConditionalMeans,
    means: Sequence[Drawn],
    uncovered: Floats,
    least: Floats,
    *,
    extrapolating: bool,
) -> list[Row]:
    """Without overlap, a mean may be off by the outcome's spread, or else be anything.

    `least` is the error that two rare outcomes would give each mean, though none turned up.
    """
    question, limits = term.question, term.part.limits()
    critical, lacking = critical_value(question.confidence, fit.freedom), uncovered > FEW_UNITS

    def in_units(numbers: Floats) -> Floats:
        return np.clip(numbers * fit.scale + fit.centre, *limits)

    means = [Drawn(in_units(one.values), in_units(one.draws), one.weights) for one in means]
    doubts, signs = np.hypot(uncovered * fit.scale, least), question.query.signs
    total = reduce(lambda t, one: t.plus(*one), zip(means[1:], signs[1:], strict=True), means[0])
    margin = critical * np.hypot(total.errors, np.linalg.norm(doubts, axis=0))
    margins = critical * np.hypot([one.errors for one in means], doubts)
    value, ends = total.values * term.unit, (total.values + np.outer([-1, 1], margin)) * term.unit
    if question.query.ratio:
        ends = fieller(means[0].values, means[1].values, margins[0], margins[1], margin)
        value = means[0].values / np.where(np.isnan(ends[0]), np.nan, means[1].values)

    def within(reach: Floats) -> Floats:
        spans = (one.values + np.outer([-1, 1], own) for one, own in zip(means, reach, strict=True))
        either = zip(lacking | np.isnan(value), spans, strict=True)
        return combined(
            question.query,
            [np.where(out, np.c_[[*limits]], own.clip(*limits)) for out, own in either],
        )

    is_open = np.isnan(value) | lacking.any(axis=0) & (not extrapolating)
    ends = np.where(is_open, within(margins), ends.clip(*question.limits()))
    numbers = np.vstack([value, ends, within(margins * 0)]).T + 0.0
    return [
        Row(
            {},
            None,
            (floor, ceiling),
            (low, high),
            if_extrapolated=None if math.isnan(own) else own,
        )
        if opened
        else Row({}, own, (floor, ceiling))
        for opened, (own, floor, ceiling, low, high) in zip(is_open, numbers.tolist(), strict=True)
    ]
