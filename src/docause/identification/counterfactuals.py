"""Identifying a counterfactual with facts: ID* and IDC* (Shpitser and Pearl 2007).

They are run on the twin network, in the form that Correa, Lee and Bareinboim (2021) give them: only
the outcomes' ancestral component matters, and each of its districts must hold one copy of each
variable. Node v is the actual variable, and `size + v` is its copy under the intervention.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, components, members, reach, reverse, step
from docause.graphs.separation import Adjacency, representative
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand, cut
from docause.identification.expressions import (
    Expression,
    conditional,
    plain_sum,
    probability,
    product,
    shifted,
    summed,
)
from docause.identification.id_algorithm import Hedge, district_factor, markov_pillow
from docause.identification.identify import Identification, identify, some_names, values_of
from docause.identification.query import Mention, Query, Term
from docause.identification.rendering import Formula, Written


@dataclass(frozen=True, eq=False)
class TwinNetwork:
    """The actual world and that of an intervention. They share what it can't change."""

    arrows: Adjacency
    outcomes: NodeSet
    given: NodeSet
    """What is seen after the intervention."""
    fixed: NodeSet
    """The causes that are set to one value."""
    moved: NodeSet
    """The causes that are shifted."""
    facts: NodeSet
    pinned: NodeSet
    """The facts that are values, and not ranges."""
    natural: Relation = ()
    """For each variable, the parents that it reads in the actual world."""

    @classmethod
    def of(cls, graph: Graph, term: Term, shown: NodeSet = 0) -> "TwinNetwork":
        """That of a term, for units of which `shown` is known too."""

        def nodes(mentions: tuple[Mention, ...], sign: str = "") -> NodeSet:
            return graph.node_set([m.variable for m in mentions if sign in ("", m.sign)])

        causes = nodes(term.do, "="), nodes(term.shifts)
        facts = nodes(term.among) | shown, nodes(term.among, "=") | shown
        return cls(representative(graph), nodes(term.outcomes), nodes(term.given), *causes, *facts)

    @property
    def size(self) -> int:
        """The number of variables in one world."""
        return len(self.arrows.parents)

    @cached_property
    def changed(self) -> NodeSet:
        """The variables that have a copy."""
        return reach(self.fixed | self.moved, self.arrows.children)

    @cached_property
    def responding(self) -> NodeSet:
        """Those whose own mechanism meets other values of its parents."""
        return step(self.changed, self.arrows.children) & ~self.fixed

    @cached_property
    def twin(self) -> Adjacency:
        """Both worlds, without the arrows that leave a known value. Copies share their noise."""
        size, parents, spouses = self.size, self.arrows.parents, self.arrows.spouses
        later = [
            self.copies(own & ~kept) | kept
            if self.responding >> node & 1
            else self.moved & 1 << node
            for node, (own, kept) in enumerate(
                zip(parents, self.natural or [0] * size, strict=True)
            )
        ]
        noise = [own | 1 << node for node, own in enumerate(spouses)]
        noise = [own | (own & self.responding) << size for own in noise]
        noise += [own * (self.responding >> node & 1) for node, own in enumerate(noise)]
        both = Adjacency([*parents, *later], reverse([*parents, *later]), noise)
        return cut(both, out_of=self.pinned | self.fixed << size)

    @cached_property
    def needed(self) -> NodeSet:
        """The ancestral component of the outcomes. No other fact tells anything of them."""
        twin, outcomes = self.twin, self.copies(self.outcomes)
        above = reach(outcomes | self.copies(self.given) | self.facts, twin.parents)
        around = [a | b | c for a, b, c in zip(*twin, strict=True)]
        return reach(outcomes, around, above)

    @property
    def in_both(self) -> NodeSet:
        """The variables of which the answer needs both values. No rows show those together."""
        return self.needed & self.needed >> self.size & self.responding

    def copies(self, nodes: NodeSet) -> NodeSet:
        """These variables after the intervention."""
        return nodes & ~self.changed | (nodes & self.changed) << self.size

    def variables(self, nodes: NodeSet) -> NodeSet:
        """The variables of which these are copies, in either world."""
        return (nodes | nodes >> self.size) & (1 << self.size) - 1


def identify_counterfactual(graph: Graph, query: Query) -> Identification:
    """The formula in a DAG or semi-Markovian model, or what blocks it.

    A query with a range, or with a shift and conditions, is identified without one.
    """
    written: list[Written | None] = []
    for term in query.terms:
        twins, plain = _twins(graph, term), not (term.among or term.shifts or query.ranges)
        if plain and (formula := identify(graph, Query((term,))).formula):
            written += formula.terms
            continue
        if isinstance(joint := _joint(graph, twins), str):
            return Identification(obstacle=joint, reason="hidden cause")
        written.append(_written(graph, term, twins, joint))
    terms = tuple(one for one in written if one is not None)
    return Identification(Formula(graph.nodes, terms, query) if all(written) else None)


def regressors(graph: Graph, causes: NodeSet, named: NodeSet) -> tuple[list[int], list[int]] | None:
    """For a model of both worlds: each variable's parents, and those read in the actual world.

    The parents are Markov pillows, in an order that starts with what the causes can't change. Who
    shares a hidden cause with a cause reads the value that it had by itself. There is no such model
    if that value has effects in the same district (Tian and Pearl 2002).
    """
    arrows = representative(graph)
    above, later = reach(named, arrows.parents), reach(causes, arrows.children)
    parents, natural, earlier = [0] * len(graph.nodes), [0] * len(graph.nodes), 0
    for node in sorted((n for n in graph.order if above >> n & 1), key=lambda n: later >> n & 1):
        parents[node] = markov_pillow(arrows, node, earlier)
        district = reach(1 << node, arrows.spouses, earlier)
        natural[node] = district & causes & ~(1 << node)
        if natural[node] & (step(district, arrows.parents) | step(later, arrows.children)):
            return None
        earlier |= 1 << node
    return parents, natural


def _twins(graph: Graph, term: Term) -> TwinNetwork:
    """A cause that is set to the value which it has anyway changes nothing."""
    do = tuple(cause for cause in term.do if not any(map(cause.agrees, term.among)))
    kept = graph.node_set([cause.variable for cause in term.do if cause not in do])
    twins = TwinNetwork.of(graph, replace(term, do=do))
    twins = TwinNetwork.of(graph, term) if kept & twins.changed else twins
    given = graph.node_set([one.variable for one in term.given if one.sign == "="])
    return replace(twins, pinned=twins.pinned | twins.copies(given))


def _joint(graph: Graph, twins: TwinNetwork) -> Expression | str:
    """The product of the districts' factors. As in `values_of`, actual values go past the nodes."""
    size, arrows, factors = twins.size, twins.arrows, []
    if twins.in_both:
        return (
            f"it turns on how each unit's {some_names(graph, twins.in_both)} would have differed, "
            "which no table or experiment shows"
        )
    apart = twins.changed | twins.facts
    own = twins.needed & ~((twins.changed & ~twins.responding) << size)
    if (twins.moved << size) & twins.needed and not twins.facts | twins.given:
        estimand = Estimand(twins.outcomes, twins.fixed | twins.moved)
        if (covariates := BackDoors(arrows, estimand).smallest_near_outcomes()) is not None:
            units = shifted(probability(covariates | twins.moved), twins.moved, size)
            return product([probability(twins.outcomes, estimand.causes | covariates), units])
    for district in components(own, twins.twin.spouses):
        actual, copied = district & (1 << size) - 1, district >> size
        read = actual | step(actual, arrows.parents)
        after = copied | step(copied, arrows.parents)
        factor = district_factor(arrows, graph.order, actual | copied)
        if isinstance(factor, Hedge) or read & after & twins.changed:
            linked = factor.outer if isinstance(factor, Hedge) else actual | copied
            return (
                f"hidden common causes link {some_names(graph, linked)}, so the effect can't be "
                "told from the confounding"
            )
        factors.append(shifted(factor, apart & ~(after & twins.changed), size))
    return product(factors)


def _written(graph: Graph, term: Term, twins: TwinNetwork, joint: Expression) -> Written | None:
    size, values = twins.size, values_of(graph, term)
    seen = twins.outcomes | twins.given
    ranges = any(mention.sign != "=" for mention in term.given + term.among)
    conditions = twins.needed & (twins.facts | twins.copies(twins.given))
    if ranges or seen & twins.facts & ~twins.changed:
        return None
    if twins.moved and (twins.facts or twins.given or twins.moved & twins.responding):
        return None
    for node in members(twins.moved):
        name, amount, sign = values[node]
        values[node] = Mention(name, f"{name}'{sign[0]}{amount}")
    natural = twins.moved << size
    joint = summed(joint.random & ~(seen | twins.facts << size | natural), joint)
    if conditions:
        joint = conditional(twins.outcomes, joint)
    elif natural & joint.free:
        joint = plain_sum(natural, joint)
    return Written(joint, values, twins.outcomes * (term.kind == "E"))
