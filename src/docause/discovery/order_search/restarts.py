"""The order search's chains on an executor, whose workers may be other processes.

A compiled score can't be sent, so each task carries a recipe for it. A chain is a function of its
seed and of the eligible parents alone, so the result is the same wherever it runs.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from docause.base.arrays import Integers
from docause.discovery.order_search.efforts import Work
from docause.discovery.order_search.sweeps import Dag, Sweeper
from docause.graphs.nodesets import Relation
from docause.stats.protocols import Score

Chain = tuple[list[float], int]
"""Its heats and its seed."""


@dataclass(frozen=True)
class Elsewhere:
    """Where chains run, and what makes their score there. The recipe must be picklable."""

    executor: Executor
    recipe: Callable[[], Score]

    def chains(self, sweeper: Sweeper, start: Dag, chains: Sequence[Chain]) -> list[Dag]:
        """What `sweeper` would make of each chain."""
        lists = sweeper.shared.eligible, sweeper.shared.versions, sweeper.around
        run = partial(
            _run, self.recipe, sweeper.required, sweeper.order, sweeper.work, lists, start
        )
        return list(self.executor.map(run, chains))


def in_form(elsewhere: Elsewhere | None, form: Callable[[Any], Score]) -> Elsewhere | None:
    """The same place, for another form of the score."""
    return elsewhere and replace(elsewhere, recipe=partial(_formed, form, elsewhere.recipe))


def _formed(form: Callable[[Any], Score], recipe: Callable[[], Score]) -> Score:
    return form(recipe())


def _run(
    recipe: Callable[[], Score],
    required: Relation,
    order: Relation,
    work: Work,
    lists: tuple[Integers, Integers, Integers],
    start: Dag,
    chain: Chain,
) -> Dag:
    with Sweeper(recipe(), required, order, work, jobs=1) as sweeper:
        sweeper.shared.eligible[:], sweeper.shared.versions[:], sweeper.around[:] = lists
        return sweeper.sweep(start, *chain)
