"""Whether a group of sites forms one model, judged without any private part."""

import numpy as np

from docause.base.errors import InputError
from docause.identification.estimand import Estimand
from docause.sites.caller.asking import joint_law, uncovered_text
from docause.sites.caller.coverage import districts
from docause.sites.caller.numbers import tallies
from docause.sites.caller.overview import Overview
from docause.sites.caller.populations import MOST_DEVIATIONS, unlike_margins
from docause.sites.caller.visit import Visit
from docause.sites.errors import WithheldError
from docause.stats.intervals import critical_value


def problems(visit: Visit) -> list[str]:
    """A sentence for each fault: in the overlaps, a cycle, or a district without an owner."""
    found = [] if visit.by_rows else unlike_margins(visit)
    if bare := [site for site in visit.members if visit.greetings[site].graph is None]:
        return found + [f"site {site} has no graph yet" for site in bare] * (not visit.by_rows)
    try:
        overview = Overview.of(visit)
    except InputError as error:
        return [*found, str(error)]
    scopes = overview.scopes(Estimand(overview.graph.node_set(visit.holders)))
    found += [uncovered_text(one) for one in districts(overview, scopes) if not one.owners]
    if found or visit.by_rows:
        return found
    return [text for site in visit.members if (text := _misfit(overview, site))]


def _misfit(overview: Overview, site: str) -> str | None:
    """Compare a site's table of shared variables with the margin of the product of all factors.

    Overlaps can agree two by two and still have no joint law.
    """
    visit = overview.visit
    shared = [n for n in visit.greetings[site].variables if len(visit.holders[n]) > 1]
    if len(shared := [name for name in shared if visit.states(name)]) < 2:
        return None
    try:
        counts = tallies(visit, {site: [shared]})[site][0].ravel()
        _, model = joint_law(overview, shared)
    except WithheldError as error:
        return f"the table of site {site} could not be compared with the others ({error})"
    seen, rows = counts / counts.sum(), counts.sum()
    gap = np.maximum(model.low - seen, seen - model.high)
    spread = (model.ceiling - model.high + model.low - model.floor) / (2 * critical_value())
    error_of_gap = np.sqrt(spread**2 + np.maximum(seen, model.high) / rows)
    if (gap <= MOST_DEVIATIONS * error_of_gap + 1 / rows).all():
        return None
    return f"the table of site {site} over {', '.join(shared)} is not what the joined model gives"
