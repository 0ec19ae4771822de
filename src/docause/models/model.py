"""A DAG with a mechanism for each variable, and what interventions make of it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, unknown_name
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.models.mechanisms import (
    CategoricalMechanism,
    ConditionalTable,
    LinearGaussian,
    Mechanism,
)
from docause.models.regressions import Regression

MEMORY_LIMIT = 2 * 10**9
"""The bytes that one question may take, unless its caller allows more."""

Assignments = Mapping[str, object]
"""Evidence or interventions, by the variable's name."""


class Model:
    """The parts of a network. Variables and states keep the order they were declared in."""

    def __init__(self, mechanisms: Iterable[Mechanism], *, name: str = "") -> None:
        self.name = name
        self.mechanisms: dict[str, Mechanism] = {}
        for own in mechanisms:
            if not isinstance(own, Mechanism):
                raise InputError(f"{own!r} is no mechanism, such as a ConditionalTable")
            if own.variable in self.mechanisms:
                raise InputError(f"the variable {own.variable!r} is declared twice")
            self.mechanisms[own.variable] = own
        self.variables = tuple(self.mechanisms)
        self.tables = {v: m for v, m in self.mechanisms.items() if isinstance(m, ConditionalTable)}
        self.lines = {v: m for v, m in self.mechanisms.items() if isinstance(m, LinearGaussian)}
        self.regressions = {v: m for v, m in self.mechanisms.items() if isinstance(m, Regression)}
        self.states = {
            v: m.states for v, m in self.mechanisms.items() if isinstance(m, CategoricalMechanism)
        }
        for own in self.mechanisms.values():
            self._check_parents(own)
        self.graph = Graph(
            [(parent, "->", v) for v, own in self.mechanisms.items() for parent in own.parents],
            nodes=self.variables,
        )

    def mechanism(self, variable: str) -> Mechanism:
        """A variable's mechanism, or an error that suggests the nearest name."""
        if (variable := str(variable)) not in self.mechanisms:
            raise unknown_name("variable", variable, self.variables)
        return self.mechanisms[variable]

    def replacement(self, variable: str, setting: object) -> Mechanism:
        """The mechanism that `do={variable: setting}` puts in the place of the variable's own."""
        own = self.mechanism(variable)
        if isinstance(setting, Mechanism):
            states = getattr(setting, "states", None)
            if setting.variable != variable or states != self.states.get(variable):
                raise InputError(f"a new mechanism for {variable!r} must keep its name and states")
            return setting
        if not isinstance(own, CategoricalMechanism):
            return normal(variable, number(variable, setting), 0.0)
        if is_single(setting):
            shares = (np.arange(len(own.states)) == own.index(setting)).astype(float)
        else:
            shares = np.ones(len(own.states)) if setting is None else state_weights(own, setting)
        return ConditionalTable(variable, own.states, (), shares / shares.sum())

    def above(self, variables: Iterable[str]) -> list[Mechanism]:
        """The mechanisms of these variables and of their ancestors, parents first."""
        graph = self.graph
        nodes = reach(graph.node_set(variables), graph.links.parents)
        return [self.mechanisms[graph.nodes[node]] for node in graph.order if nodes >> node & 1]

    def check_conditional_gaussian(self, what: str, advice: str) -> None:
        """Refuse a network with regressions among its mechanisms, on behalf of `what`."""
        for name, own in self.regressions.items():
            raise InputError(
                f"{what} can't take the {type(own).__name__} mechanism of {name!r}; {advice}"
                + ", or fit with linear=True" * self.regressions.keys().isdisjoint(self.states)
            )

    def _check_parents(self, own: Mechanism) -> None:
        for parent in own.parents:
            if parent not in self.mechanisms:
                error = unknown_name("parent", parent, self.variables)
                raise InputError(f"{own.variable!r} has an {error}")
        if isinstance(own, ConditionalTable):
            shape = own.probabilities.shape[:-1]
        elif isinstance(own, LinearGaussian):
            shape = own.intercepts.shape
        else:
            shape = tuple(parent.size for parent in self.regressions[own.variable].categorical)
        if wrong := [name for name in own.parents[len(shape) :] if name in self.states]:
            raise InputError(f"{wrong[0]!r} is categorical: no input of {own.variable!r}")
        for parent, length in zip(own.parents, shape, strict=False):
            if parent not in self.states:
                raise InputError(
                    f"{own.variable!r} has an axis for its parent {parent!r}, which is continuous"
                )
            if length != len(self.states[parent]):
                raise InputError(
                    f"the table of {own.variable!r} has {length} entries along {parent!r}, "
                    f"which has {len(self.states[parent])} states"
                )


def normal(variable: str, mean: float, variance: float) -> LinearGaussian:
    """The mechanism of a continuous variable without parents."""
    return LinearGaussian(variable, (), (), np.array(mean), np.zeros(0), np.array(variance))


def assignments(given: Assignments | None, what: str) -> Assignments:
    """Evidence or interventions, from a mapping or a row of a pandas frame, by names as text."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise InputError(f"{what} must be a mapping such as {{'X': 'yes'}}, not {given!r}")
    return {str(name): value for name, value in given.items()}


def is_single(value: object) -> bool:
    """Whether a value names one state or number, and not weights, a mechanism or nothing."""
    return isinstance(value, (str, Real, np.bool_))


def number(variable: str, value: object) -> float:
    """The value given for a continuous variable."""
    try:
        result = float(value) if isinstance(value, str | Real) else math.nan
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise InputError(f"{variable!r} is continuous and needs a finite number, not {value!r}")
    return result


def state_weights(table: CategoricalMechanism, given: object) -> NDArray[np.float64]:
    """A weight for each state, from a list in declared order or a mapping (0 where left out)."""
    if isinstance(given, Mapping):
        by_place = {table.index(state): weight for state, weight in given.items()}
        given = [by_place.get(place, 0) for place in range(len(table.states))]
    listed = list(given) if isinstance(given, Sequence | np.ndarray) else []
    if len(listed) != len(table.states) or not all(isinstance(w, Real) for w in listed):
        raise InputError(
            f"{table.variable!r} needs a state, or a weight for each of its "
            f"{len(table.states)} states, not {given!r}"
        )
    weights = np.array(listed, np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(f"the weights of {table.variable!r} must be 0 or more, and not all 0")
    return weights
