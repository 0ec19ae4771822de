"""Reading evidence and interventions by name, and finding the evidence that is impossible."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress

from docause.base.errors import InputError, LimitError
from docause.models.junction_tree.engine import Engine, IndexedQuery
from docause.models.mechanisms import CategoricalMechanism
from docause.models.model import (
    MEMORY_LIMIT,
    Assignments,
    Model,
    is_single,
    number,
    state_weights,
)
from docause.models.results import ImpossibleError

_MOST_BLAMED = 8


def read_case(
    model: Model, engine: Engine, evidence: Assignments, do: Assignments, memory_limit: float
) -> IndexedQuery:
    """`do` holds states and numbers alone."""
    case = engine.case(memory_limit)
    for name, value in do.items():
        own = model.mechanism(name)
        if not isinstance(own, CategoricalMechanism):
            case.numbers[name] = number(name, value)
            case.set_numbers.append(name)
        else:
            case.fixed[engine.index[name]] = own.index(value)
            case.cut.append(engine.index[name])
    for name, value in evidence.items():
        own = model.mechanism(name)
        if not isinstance(own, CategoricalMechanism):
            if case.numbers.setdefault(name, number(name, value)) != number(name, value):
                case.log_scale = -math.inf
        elif not is_single(value):
            weights = state_weights(own, value)
            case.soft[engine.index[name]] = weights / weights.max()
            case.log_scale += math.log(weights.max())
        elif name not in do:
            case.fixed[engine.index[name]] = own.index(value)
        elif own.index(value) != case.fixed[engine.index[name]]:
            case.log_scale = -math.inf
    return case


def impossible(model: Model, engine: Engine, evidence: Assignments, do: Assignments) -> InputError:
    """The error for evidence of probability zero, naming a part of it that is enough for that."""

    def is_zero(names: Sequence[str]) -> bool:
        part = {name: evidence[name] for name in names}
        return engine.log_probability(read_case(model, engine, part, do, MEMORY_LIMIT)) == -math.inf

    blamed, rest = list[str](), list(evidence)
    with suppress(LimitError):
        while len(blamed) < _MOST_BLAMED and not is_zero(blamed):
            last = bisect_left(
                range(len(rest)), True, key=lambda n: is_zero(blamed + rest[: n + 1])
            )
            blamed, rest = [rest[last], *blamed], rest[:last]
        rest = [] if is_zero(blamed) else rest
    more = f" with {len(rest):,} other variables" if rest else ""
    under = f" under do({_listed(do)})" if do else ""
    shown = _listed({name: evidence[name] for name in blamed})
    return ImpossibleError(f"the evidence {shown}{more} has probability zero{under}")


def _listed(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
