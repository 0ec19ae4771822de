"""Whether the sites' rows could come from one population, judged by their shared margins."""

import math
from collections.abc import Iterator, Mapping

from docause.sites.caller.visit import Visit

MOST_DEVIATIONS = 5.5
"""Two sites' shares that are more standard errors apart than this are not of one population."""


def unlike_margins(visit: Visit) -> list[str]:
    """A sentence for each shared variable whose shares differ between sites beyond chance."""
    return [
        f"the overlaps disagree: the states of {name} have different shares at the "
        f"sites {first} and {other}, so their rows are not of one population"
        for name, first, other in _differences(visit)
    ]


def unlike_variables(visit: Visit) -> list[str]:
    """The shared variables whose shares differ between sites beyond chance."""
    return list(dict.fromkeys(name for name, _, _ in _differences(visit)))


def _differences(visit: Visit) -> Iterator[tuple[str, str, str]]:
    """Each site is compared with the largest that tells its counts."""
    for name, sites in visit.holders.items():
        told = {site: visit.greetings[site].variables[name] for site in sites}
        counts = {
            site: dict(zip(own.states or (), own.counts, strict=True))
            for site, own in told.items()
            if own.counts
        }
        largest = max(counts, key=lambda site: visit.greetings[site].rows, default="")
        for site, own in counts.items():
            if any(_differs(state, counts[largest], own) for state in counts[largest] | own):
                yield name, largest, site


def _differs(state: str, one: Mapping[str, int], other: Mapping[str, int]) -> bool:
    (a, m), (b, n) = ((own.get(state, 0), max(sum(own.values()), 1)) for own in (one, other))
    share = (a + b) / (m + n)
    error = math.sqrt(share * (1 - share) * (1 / m + 1 / n))
    return abs(a / m - b / n) > MOST_DEVIATIONS * error + 1 / min(m, n)
