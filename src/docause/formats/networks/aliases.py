"""Names that bnlearn, pgmpy and pyAgrum can't read are written plainly, and restored on loading.

A remark on the file's first line holds the true names.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from docause.base.errors import InputError, located
from docause.base.json_values import parse, plain, typed
from docause.formats.networks.writing import LOSSLESS
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network

_OPENING = " docause 2: true names: "


class _Renaming(Struct):
    variables: dict[str, str]
    states: dict[str, dict[str, str]]
    """By the variable's name before the renaming."""

    def reversed(self) -> "_Renaming":
        states = {
            self.variables.get(name, name): _inverse(own) for name, own in self.states.items()
        }
        return _Renaming(_inverse(self.variables), states)

    def applied(self, network: Network) -> Network:
        return Network(map(self._mechanism, network.mechanisms.values()), name=network.name)

    def _mechanism(self, own: Mechanism) -> Mechanism:
        variable = self.variables.get(own.variable, own.variable)
        if isinstance(own, ConditionalTable):
            states = _renamed(own.states, self.states.get(own.variable, {}))
            parents = _renamed(own.parents, self.variables)
            return replace(own, variable=variable, states=states, parents=parents)
        assert isinstance(own, LinearGaussian)  # these formats hold no other kind
        switches, inputs = (_renamed(names, self.variables) for names in (own.switches, own.inputs))
        return replace(own, variable=variable, switches=switches, inputs=inputs)


def aliased(network: Network, comment: str, *, variables: str, states: str) -> tuple[Network, str]:
    """The network with `_` for what matches these patterns in its names, and the remark."""
    for table in network.tables.values():
        if lone := [parent for parent in table.parents if len(network.states[parent]) == 1]:
            raise InputError(f"bnlearn can't read a parent with one state, {lone[0]!r}; {LOSSLESS}")
    changed = {name: _aliases(own, states) for name, own in network.states.items()}
    renaming = _Renaming(
        _aliases(network.variables, variables), {name: own for name, own in changed.items() if own}
    )
    if not (renaming.variables or renaming.states):
        return network, ""
    remark = f"{comment}{_OPENING}{json.dumps(plain(renaming.reversed()))}\n"
    return renaming.applied(network), remark


def restored(network: Network, text: str) -> Network:
    """The network under the names that the file's remark gives, if it has one."""
    if not (remark := re.match(rf"\s*(?://|%){_OPENING}(.*)", text)):
        return network
    with located("the remark with the true names"):
        return typed(parse(remark[1]), _Renaming).applied(network)


def _aliases(names: Sequence[str], unsafe: str) -> dict[str, str]:
    aliases, taken, pattern = {}, set(names), re.compile(unsafe)
    for name in filter(pattern.search, names):
        alias = pattern.sub("_", name)
        while alias in taken:
            alias += "_"
        aliases[name] = alias
        taken.add(alias)
    return aliases


def _renamed(names: Sequence[str], changes: dict[str, str]) -> tuple[str, ...]:
    return tuple(changes.get(name, name) for name in names)


def _inverse(changes: dict[str, str]) -> dict[str, str]:
    return {new: old for old, new in changes.items()}
