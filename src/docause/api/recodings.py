"""A code and its label, or a number and its logarithm, are one thing: setting either sets both."""

from dataclasses import replace

import numpy as np

from docause.base.names import is_named_after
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
    """The result in which a cause's other spelling follows from it, and ties with it no more."""
    causes = {mention.variable for term in query.terms for mention in term.do}
    for one in found.determined:
        pair = {one.variable, *one.by}
        if found.support is None or len(pair & causes) != 1 or not _recodes(one, found.table):
            continue
        (cause,), (other,) = pair & causes, pair - causes
        found = _merged(found, *map(found.graph.place, (cause, other)))
        settled = Determined(other, (cause,), one.formula)
        found = replace(
            found,
            determined=tuple(settled if own is one else own for own in found.determined),
            equivalences=tuple(
                own for own in found.equivalences if {*own.sets} != {(cause,), (other,)}
            ),
        )
    return found


def _merged(found: Discovery, cause: int, other: int) -> Discovery:
    """The cause with all that is known or learned of the other, which then follows it alone."""
    support, pair = found.support, 1 << cause | 1 << other
    if support is None or support.best.kind != "cpdag" or support.best.has_hidden_causes:
        return found

    def moved(relation: Relation) -> list[NodeSet]:
        sets = [own & ~pair | bool(own & pair) << cause for own in relation]
        sets[cause], sets[other] = (relation[cause] | relation[other]) & ~pair, 1 << cause
        return sets

    if not is_acyclic(known := moved(support.known)):
        return found
    known, dag = closure(known), moved(representative(support.best).parents)
    places = np.argsort(sequence(dag, float)).tolist()
    dag = oriented(Pdag.directed(dag), sequence(known, iter(places).__next__))
    certain = [own & parents for own, parents in zip(moved(support.certain), dag, strict=True)]
    best = Graph.from_pdag(found.graph.nodes, class_of(dag, (), certain, known))
    support = replace(support, known=known, certain=certain)
    return with_tied_graph(replace(found, support=support), best)


def _recodes(formula: Determined, table: Table | None) -> bool:
    """Whether two columns are one to one, and their states or names show one thing behind both.

    Otherwise they may be two things of which one follows the other.
    """
    names = (formula.variable, *formula.by)
    if table is None or len(names) > 2 or any(name not in table for name in names):
        return False
    one, other = (table[name] for name in names)
    if isinstance(one, Categorical) and isinstance(other, Categorical):
        words = [state for state in {*one.states} ^ {*other.states} if state_number(state) is None]
        return bool(words and formula.rivals)
    if isinstance(one, Categorical) or isinstance(other, Categorical):
        return False
    rows = ~one.missing & ~other.missing
    steps = np.diff(one.values[rows][np.argsort(other.values[rows])])
    affixed = is_named_after(*sorted(names, key=len, reverse=True))
    return affixed and bool((steps >= 0).all() or (steps <= 0).all())
