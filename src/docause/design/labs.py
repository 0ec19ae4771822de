"""A lab takes an experiment and gives back rows: a simulator, or an automated rig."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.base.names import in_order
from docause.design.levels import level_text
from docause.identification.query import state_index
from docause.models.network import Network
from docause.models.sampling import ancestral
from docause.tables.table import Categorical, Continuous, Regime, Table

USUAL_ROWS = 500


class Lab(Protocol):
    """Anything that can carry out an experiment."""

    def run(self, experiment: Experiment, /) -> Any:
        """Set `targets` as `runs` lists them, or at random, record `measure`, and return the rows.

        They may be a table, a frame, a dictionary of columns or a file, and must hold the targets.
        """


@dataclass
class SimulatedLab:
    """A lab whose system is a network. Each run gives fresh rows, and the seed fixes them all."""

    network: Network
    seed: int = 0
    runs: int = field(default=0, kw_only=True)
    """The number of runs so far. A resumed campaign starts from its study's."""

    def observe(self, rows: int) -> Table:
        """Rows of the system left alone."""
        return self.network.sample(rows, seed=self._next_seed())

    def run(self, experiment: Experiment, /) -> Table:
        """The experiment's rows, with only the columns that it pays for."""
        if experiment.soft:
            raise InputError("a simulated lab sets its targets; it has no way to nudge them")
        rows = USUAL_ROWS if experiment.rows is None else experiment.rows
        if len(next(iter(experiment.runs.values()), ())) == rows:
            table = self._as_listed(experiment, rows)
        else:
            do = dict.fromkeys(experiment.targets)
            table = self.network.sample(rows, do=do, seed=self._next_seed())
        return table.select(dict.fromkeys([*experiment.targets, *experiment.measure]))

    def _as_listed(self, experiment: Experiment, rows: int) -> Table:
        network, values = self.network, dict[str, Any]()
        for name, levels in experiment.runs.items():
            values[name] = np.array(levels)
            if states := network.states.get(name):
                codes = {own: state_index(name, level_text(own), states) for own in set(levels)}
                values[name] = np.array([codes[own] for own in levels], np.int16)
        free = (own for own in network.above(network.variables) if own.variable not in values)
        ancestral(free, values, rows, np.random.default_rng(self._next_seed()))
        columns = [
            Categorical(name, network.states[name], values[name])
            if name in network.states
            else Continuous(name, values[name].astype(np.float64))
            for name in network.variables
        ]
        return Table.of(columns, Regime(in_order(experiment.targets)))

    def _next_seed(self) -> int:
        self.runs += 1
        return int(np.random.SeedSequence([self.seed, self.runs]).generate_state(1)[0])
