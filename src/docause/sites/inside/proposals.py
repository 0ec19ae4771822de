"""A site's best experiments on its own part, with private names kept for its log."""

import math
from collections.abc import Callable

from docause.design.planning import plan_graph
from docause.graphs.graph import Graph
from docause.identification.query import Mention, Query, Term
from docause.sites.inside.local_data import LocalData
from docause.sites.protocol.exchange_messages import Proposal, Proposals, Propose

MOST_PROPOSALS = 3


def propose(data: LocalData, request: Propose, log: Callable[[str], None]) -> Proposals:
    """The experiments that would orient the most for their cost."""
    data.checked([*request.costs, *request.causes, *request.outcomes])
    costs = {
        name: tuple(math.inf if cost is None else cost for cost in pair)
        for name, pair in request.costs.items()
    }
    outcomes, causes = (tuple(map(Mention, own)) for own in (request.outcomes, request.causes))
    causal = [edge for edge in data.graph.edges if edge[1] != "<->"]
    plan = plan_graph(
        Graph(causal, nodes=data.graph.nodes),
        costs=costs or None,
        criterion=request.criterion,
        question=Query((Term("P", outcomes, causes),)) if outcomes else None,
        seed=request.seed,
    )
    found = []
    for rank, experiment in enumerate(plan[:MOST_PROPOSALS], 1):
        (target,), measure = experiment.targets, experiment.measure
        log(f"proposal {rank}: set {target} and measure {', '.join(measure)}")
        named = [name for name in measure if name in data.public]
        proposal = Proposal(
            target=target if target in data.public else None,
            measure=named,
            measures_private=named != measure,
            cost=float(experiment.cost),
            utility=float(experiment.utility),
        )
        found.append(proposal)
    return Proposals(proposals=found)
