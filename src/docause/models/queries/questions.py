"""One question to a network: evidence and interventions read once, then any exact answer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import product
from operator import or_

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.base.errors import InputError, LimitError
from docause.graphs.nodesets import NodeSet
from docause.models.junction_tree.engine import ADVICE, NOTHING, Engine
from docause.models.junction_tree.plans import InferencePlan, in_bytes
from docause.models.mechanisms import CategoricalMechanism
from docause.models.model import Assignments, Model
from docause.models.queries.cases import impossible, read_case
from docause.models.queries.gaussian import Conditioned, ancestry, condition, groups
from docause.models.queries.unseen_bounds import UnseenBounds
from docause.models.results import Explanation, Mixture, Unknown
from docause.models.unseen import outweighs, sampling_error
from docause.native.junction_tree.propagation import COLLECT

Marginal = dict[str, float] | Mixture | Unknown

_FEW_COMBINATIONS = 256
_BYTES_OF_AN_ENTRY = 160


class Asker:
    """What all the questions to one network share."""

    def __init__(self, model: Model) -> None:
        self.model, self.engine = model, Engine(model.tables)
        self.unseen = UnseenBounds(self.engine) if self.engine.has_unseen else None

    def ask(self, evidence: Assignments, do: Assignments, memory_limit: float) -> "NetworkQuery":
        """`do` holds states and numbers alone: other interventions make another network first."""
        return NetworkQuery(self.model, self.engine, self.unseen, evidence, do, memory_limit)


class NetworkQuery:
    """Continuous evidence becomes a table over its switches, in an engine of the question's own."""

    def __init__(
        self,
        model: Model,
        engine: Engine,
        unseen: UnseenBounds | None,
        evidence: Assignments,
        do: Assignments,
        memory_limit: float,
    ) -> None:
        self._model, self._evidence, self._do = model, evidence, do
        self._plain = self.engine = engine
        self.unseen = unseen
        self.case = case = read_case(model, engine, evidence, do, memory_limit)
        self._open_lines = self._unseen_lines() if model.lines else 0
        if len(case.numbers) > len(case.set_numbers):
            self._refuse_open_lines()
            parts = [condition(model, engine, case, names) for names in groups(model, case, ())]
            self.engine = Engine(model.tables, [part.likelihood(engine) for part in parts])
            self.unseen = unseen and UnseenBounds(self.engine)
            self._open_lines |= self._unseen_lines()  # the numbers may point to a rare line
            self._refuse_open_lines()

    def all_marginals(self, *, pearl: bool = False) -> dict[str, Marginal]:
        """By one pass in and out, or one pruned pass for each variable if that is cheaper."""
        engine, case = self.engine, self.case
        roles = engine.all_roles(case)
        roles[engine.alone :] |= COLLECT
        plan = engine.polytree_plan if pearl else engine.whole_plan(case, roles)
        flat = self._one_by_one(plan) if engine.is_heavy(plan, case) and not pearl else None
        if flat is None:
            total, posteriors = engine.posteriors(case, roles, plan)
            self._check_possible(total)
            flat = posteriors.tolist()
        if self.unseen:
            for variable in self.unseen.suspects(case, range(len(engine.names))):
                span = engine.spans[engine.names[variable]]
                flat[span] = self.unseen.bounds(case, [variable]) or flat[span]
        spans = engine.spans
        found: dict[str, Marginal] = {
            name: dict(zip(states, flat[spans[name]]))  # noqa: B905 (a keyword doubles the time)
            for name, states in self._model.states.items()
        }
        if self._model.lines:
            found |= self._mixtures(list(self._model.lines))
            return {name: found[name] for name in self._model.variables}
        return found

    def marginal(self, name: str) -> Marginal:
        """By elimination over the tables that it needs."""
        own = self._model.mechanism(name)
        if not isinstance(own, CategoricalMechanism):
            return self._mixtures([name])[name]
        return dict(zip(own.states, self._known([self.engine.index[name]]), strict=True))

    def joint(self, names: Sequence[str]) -> dict[tuple[str, ...], float] | Mixture | Unknown:
        """Of categorical variables alone, or of continuous ones alone."""
        model, case = self._model, self.case
        if check_joint(model, names, case.memory_limit):
            probabilities = self._known(self._targets(names))
            return dict(
                zip(product(*map(model.states.__getitem__, names)), probabilities, strict=True)
            )
        if any(map(self._is_open, names)):
            return Unknown()
        parts = [part for part in groups(model, case, names) if not set(names).isdisjoint(part)]
        members = dict.fromkeys([*names, *(name for part in parts for name in part)])
        group = condition(model, self.engine, case, list(members))
        return group.mixture(self._posterior(group.switches), names)

    def log_probability(self) -> float:
        """Of the evidence; a density, if some of it is continuous."""
        total = self.engine.log_probability(self.case)
        return self.unseen.log_probability(self.case, total) if self.unseen else total

    def most_probable(self) -> Explanation:
        """With the continuous variables that weren't seen integrated out."""
        engine, case, unseen = self.engine, self.case, self.unseen
        best, codes = engine.most_probable(case, unseen.generous(case) if unseen else None)
        self._check_possible(best)
        if unseen:
            rival, codes_of_rival = engine.most_probable(case, unseen.highest)
            if rival > engine.most_probable(case, unseen.known)[0] + 1e-9:
                raise InputError(
                    "the most probable explanation is unknown: it may be one with "
                    f"{unseen.first_used(case, codes_of_rival)}, which no fitted row showed"
                )
        total = self.log_probability()
        share = best - total
        if isinstance(total, Unknown):
            share = Unknown(best - total.bounds[1], best - total.bounds[0])
        chosen = self._model.states.items()
        return Explanation({v: states[codes[engine.index[v]]] for v, states in chosen}, share)

    def plan(self, names: Sequence[str] | None) -> InferencePlan:
        """For all marginals, or for the joint of these categorical variables."""
        engine, case = self.engine, self.case
        if names is None:
            roles = engine.all_roles(case)
            roles[engine.alone :] |= COLLECT
            return engine.whole_plan(case, roles)
        if continuous := [name for name in names if name in self._model.lines]:
            raise InputError(
                f"{continuous[0]!r} is continuous; plans are for categorical variables"
            )
        return self._pruned(self._targets(names))

    def _targets(self, names: Sequence[str]) -> list[int]:
        return [self.engine.index[name] for name in names]

    def _roles(self, targets: Sequence[int]) -> Integers:
        """Tables with zeros are kept even if they can only show the evidence to be impossible."""
        return self.engine.needed_roles(
            self.case, np.array(targets, np.int64), self.engine.has_zeros
        )

    def _pruned(self, targets: Sequence[int]) -> InferencePlan:
        return self.engine.plan(self.case, self._roles(targets), self.case.free(targets))

    def _posterior(self, targets: Sequence[int], plan: InferencePlan | None = None) -> Floats:
        total, posterior = self.engine.joint(self.case, targets, self._roles(targets), plan=plan)
        self._check_possible(total)
        return posterior

    def _known(self, targets: Sequence[int]) -> list[float]:
        """The flat posterior, or its bounds."""
        posterior: list[float] = self._posterior(targets).ravel().tolist()
        return (self.unseen and self.unseen.bounds(self.case, targets)) or posterior

    def _one_by_one(self, whole: InferencePlan) -> list[float] | None:
        """All marginals by a pruned question each, unless that is no better than the whole tree."""
        engine, case, work, held = self.engine, self.case, 0.0, 0
        bound = whole.work if whole.fits(case.memory_limit) else math.inf
        plans: list[InferencePlan | None] = [None] * len(engine.names)
        for variable in self._deepest_first():
            plan = self._pruned([variable])
            work += plan.work
            if work > bound or not replace(plan, work=work).fits(case.memory_limit):
                return None
            held += plan.tree.nbytes + plan.scopes.nbytes
            plans[variable] = plan if held < case.memory_limit / 20 else None
        return [p for v, plan in enumerate(plans) for p in self._posterior([v], plan).tolist()]

    def _deepest_first(self) -> list[int]:
        """The variables by their number of ancestors, so that a hopeless one is met early."""
        graph, engine = self._model.graph, self.engine
        above = [1 << variable for variable in range(len(engine.names))]
        for node in graph.order:
            if (variable := engine.index.get(graph.nodes[node])) is not None:
                above[variable] = reduce(or_, map(above.__getitem__, engine.families[variable]))
        return sorted(range(len(above)), key=lambda variable: -above[variable].bit_count())

    def _check_possible(self, log_total: float) -> None:
        if log_total == -math.inf:
            raise impossible(self._model, self._plain, self._evidence, self._do)

    def _mixtures(self, names: Sequence[str]) -> dict[str, Marginal]:
        found: dict[str, Marginal] = {name: Unknown() for name in names if self._is_open(name)}
        wanted = [name for name in names if name not in found]
        pending = [[name] for name in wanted if name in self.case.set_numbers]
        pending += groups(self._model, self.case, wanted)
        for members in pending:
            asked = sorted(set(wanted).intersection(members))
            for group, own in self._conditioned(members, asked):
                posterior = self._posterior(group.switches)
                found |= {name: group.mixture(posterior, name) for name in own}
        return found

    def _conditioned(
        self, members: list[str], asked: list[str]
    ) -> Iterator[tuple[Conditioned, list[str]]]:
        """A group whole, or if it has many switches, the part of it that each variable needs."""
        model, engine, case = self._model, self.engine, self.case
        switches = {name for member in members for name in model.lines[member].switches}
        if len(asked) > 1 and math.prod(len(model.states[s]) for s in switches) > _FEW_COMBINATIONS:
            for name in asked:
                part = next(part for part in groups(model, case, [name]) if name in part)
                yield condition(model, engine, case, part), [name]
        elif asked:
            yield condition(model, engine, case, members), asked

    def _is_open(self, name: str) -> bool:
        """Whether a continuous variable's law leans on what the fitted rows left open."""
        if name in self.case.numbers or not (self._open_lines or self._open_switches):
            return False
        graph, case = self._model.graph, self.case
        part = next(part for part in groups(self._model, case, [name]) if name in part)
        return bool(graph.node_set(part) & (self._open_lines | self._open_switches))

    def _unseen_lines(self) -> NodeSet:
        """The variables whose unseen lines weigh more than the sampling error."""
        engine, case, found = self.engine, self.case, []
        for name, own in self._model.lines.items():
            if own.counts is not None and own.unseen.any():
                switches = self._targets(own.switches)
                roles = engine.needed_roles(case, np.array(switches, np.int64), NOTHING)
                weight = engine.joint(case, switches, roles)[1][own.unseen].sum()
                found += [name] if outweighs(weight, sampling_error(own.counts.sum())) else []
        return self._model.graph.node_set(found)

    @cached_property
    def _open_switches(self) -> NodeSet:
        """The variables for whose switches only bounds are known."""
        unseen, lines = self.unseen, self._model.lines.items()
        return self._model.graph.node_set(
            name
            for name, own in lines
            if unseen and unseen.bounds(self.case, self._targets(own.switches))
        )

    def _refuse_open_lines(self) -> None:
        above = ancestry(self._model, self.case, self.case.numbers)
        if names := self._model.graph.names(self._open_lines & above):
            raise InputError(
                f"the continuous evidence can't be weighed: the fitted rows leave open how "
                f"{names[0]!r} depends on its parents here"
            )


def check_joint(model: Model, names: Sequence[str], memory_limit: float) -> bool:
    """Whether a joint is of categorical variables. Its dictionary takes more than its numbers."""
    sizes = [len(model.states[name]) for name in names if name in model.states]
    if 0 < len(sizes) < len(names):
        raise InputError(
            "a joint is of categorical variables or of continuous ones; to combine them, "
            "ask for the continuous ones with each state as evidence"
        )
    if (needed := math.prod(sizes) * (_BYTES_OF_AN_ENTRY + 8 * len(sizes))) > memory_limit:
        raise LimitError(
            f"the joint of {len(names):,} variables would need {in_bytes(needed)}; the limit "
            f"is {in_bytes(memory_limit)}{ADVICE}"
        )
    return len(sizes) == len(names)
