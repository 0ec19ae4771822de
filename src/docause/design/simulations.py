"""Many campaigns side by side, to see what a strategy costs across simulated systems or seeds."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from docause.base.errors import InputError
from docause.base.threads import map_in_threads
from docause.design.campaigns import Step, run_campaign
from docause.design.labs import SimulatedLab
from docause.graphs.graph import Graph


@dataclass(frozen=True)
class CampaignOutcome:
    """How a simulated campaign went, without its rows."""

    graph: Graph
    steps: tuple[Step, ...]
    spent: float
    stopped: str


def simulate_campaigns(
    labs: Sequence[SimulatedLab],
    *,
    observed: int = 1000,
    executor: Executor | None = None,
    jobs: int | None = None,
    **keywords: Any,
) -> list[CampaignOutcome]:
    """A campaign in a copy of each lab, which starts from so many `observed` rows.

    They run on threads or on the executor, with the same results. The other keywords are those of
    `run_campaign`.
    """
    if not all(isinstance(lab, SimulatedLab) for lab in labs):
        raise InputError("only simulated labs can be copied; use run_campaign for any other")
    work = partial(_simulate, observed, keywords)
    return list(executor.map(work, labs)) if executor else map_in_threads(work, labs, jobs=jobs)


def _simulate(observed: int, keywords: dict[str, Any], lab: SimulatedLab) -> CampaignOutcome:
    own = replace(lab)
    done = run_campaign(own.observe(observed), own, jobs=1, **keywords)
    return CampaignOutcome(done.found.graph, done.steps, done.spent, done.stopped)
