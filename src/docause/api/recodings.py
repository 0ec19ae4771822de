"""A code and its label, or a number and its logarithm, are one thing: setting either sets both."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from docause.base.names import in_order, is_named_after
from docause.discovery.confidence.posterior import oriented, sequence
from docause.discovery.knowledge.order import class_of, closure, is_acyclic
from docause.discovery.knowledge.rules import Knowledge
from docause.discovery.relations import Determined
from docause.discovery.result import Discovery
from docause.estimation.readings.ties import with_tied_graph
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation
from docause.graphs.pdag import Pdag
from docause.graphs.separation import representative
from docause.identification.query import Query, state_number
from docause.tables.table import Categorical, Continuous, Table


def without_duplicates(table: Table, query: Query, knowledge: Knowledge) -> Table:
    """Without the columns that repeat a number of the query cell for cell, unless they are named.

    Two measured things never agree to the last digit, so such a column is the same thing again.
    """
    asked = [table[name] for name in query.variables if name in table]
    named = {name for rule in knowledge.rules for name in (*rule.causes, *rule.effects)}
    named |= {*query.variables, *(name for r in table.regimes for name in (*r.cut, *r.shifted))}
    notes = {
        one.name: f"{one.name} was left out: it is the same as {own.name} in every row"
        for one in table.columns
        if isinstance(one, Continuous) and one.name not in (*named, table.time, table.unit)
        for own in asked
        if isinstance(own, Continuous) and np.array_equal(one.values, own.values, equal_nan=True)
    }
    kept = table.select(name for name in table.names if name not in notes) if notes else table
    return replace(kept, notes=(*table.notes, *notes.values()))


def with_recodings_joined(found: Discovery, query: Query) -> Discovery:
    """The result in which the other spellings of a cause or mediator follow from it, and tie with
    it no more."""
    causes = [mention.variable for term in query.terms for mention in term.do]
    for cause in in_order({*causes, *query.mediators}):
        for one, other in _spellings(found, cause, query):
            if merged := _merged(found, cause, other):
                pairs = [own for own in found.equivalences if {*own.sets} != {(cause,), (other,)}]
                found = replace(merged, equivalences=tuple(pairs))
                instead = Determined(other, (cause,), one.formula)
            else:  # the rows can't say which of the two has the effects
                instead = replace(one, rivals=one.by)
            formulas = (instead if own is one else own for own in found.determined)
            found = replace(found, determined=tuple(formulas))
    return found


def _spellings(found: Discovery, cause: str, query: Query) -> Iterator[tuple[Determined, str]]:
    """Those that the query doesn't name, each with the formula that leads to it."""
    names = [cause] if found.support else []
    for name in names:
        for one in found.determined:
            others = {one.variable, *one.by} - {*names, *query.variables}
            if name in (one.variable, *one.by) and others and _recodes(one, found.table, names):
                names += others
                yield one, names[-1]


def _merged(found: Discovery, name: str, spelling: str) -> Discovery | None:
    """The cause with all that is known, set or learned of a spelling, which then follows it."""
    support, table = found.support, found.table
    assert support is not None
    if table is None or support.best.kind != "cpdag" or support.best.has_hidden_causes:
        return None
    cause, other = map(found.graph.place, (name, spelling))
    pair = 1 << cause | 1 << other

    def renamed(targets: Sequence[str]) -> tuple[str, ...]:
        return in_order(name if own == spelling else own for own in targets)

    def moved(relation: Relation) -> list[NodeSet]:
        sets = [own & ~pair | bool(own & pair) << cause for own in relation]
        sets[cause], sets[other] = (relation[cause] | relation[other]) & ~pair, 1 << cause
        return sets

    if not is_acyclic(known := moved(support.known)):
        return None
    known, dag = closure(known), moved(representative(support.best).parents)
    places = np.argsort(sequence(dag, float)).tolist()
    dag = oriented(Pdag.directed(dag), sequence(known, iter(places).__next__))
    certain = [own & parents for own, parents in zip(moved(support.certain), dag, strict=True)]
    best = Graph.from_pdag(found.graph.nodes, class_of(dag, (), certain, known))
    support = replace(support, known=known, certain=certain)
    regimes = [replace(r, cut=renamed(r.cut), shifted=renamed(r.shifted)) for r in table.regimes]
    table = table.with_regimes(regimes)
    return with_tied_graph(replace(found, support=support, table=table), best)


def _recodes(formula: Determined, table: Table | None, spellings: Sequence[str]) -> bool:
    """Whether two columns are one to one, and their states or names show one thing behind both.

    Otherwise they may be two things of which one follows the other.
    """
    names = (formula.variable, *formula.by)
    if table is None or len(names) > 2 or any(name not in table for name in names):
        return False
    one, other = (table[name] for name in names)
    if isinstance(one, Categorical) and isinstance(other, Categorical):
        words = [state for state in {*one.states} ^ {*other.states} if state_number(state) is None]
        return bool(words) and len(one.states) == len(other.states)
    if isinstance(one, Categorical) or isinstance(other, Categorical):
        return False
    rows = ~one.missing & ~other.missing
    steps = np.diff(one.values[rows][np.argsort(other.values[rows])])
    affixed = any(
        is_named_after(a, b) or is_named_after(b, a)
        for a in {*names} - {*spellings}
        for b in spellings
    )
    return affixed and bool((steps >= 0).all() or (steps <= 0).all())
