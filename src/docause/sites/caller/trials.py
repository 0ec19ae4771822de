"""Sites with the same columns: the directions that their own experiments show, as knowledge."""

from collections.abc import Sequence
from itertools import chain

from docause.base.names import in_order
from docause.discovery.knowledge.rules import Knowledge, Rule
from docause.graphs.nodesets import reach
from docause.sites.caller.visit import Visit
from docause.sites.protocol.sum_messages import Arrows, Orient


def with_experiments(visit: Visit, known: Knowledge) -> tuple[Knowledge, Sequence[str]]:
    """The knowledge, with each such cause before its effect, and notes.

    A pair that goes against the knowledge, or against another site's, is left out.
    """
    sites = [site for site in visit.members if visit.greetings[site].has_experiments]
    if not sites:
        return known, ()
    shown: dict[tuple[str, str], str] = {}
    for site, reply in visit.gather(dict.fromkeys(sites, Orient()), Arrows, patient=True).items():
        visit.links[site].check_names(chain(*reply.arrows), visit.holders)
        shown = dict.fromkeys(reply.arrows, site) | shown
    names = in_order(visit.holders)
    stated, rules = known.constraints(names), []
    earlier = list(stated.order or [0] * len(names))
    notes = [f"the experiments at {', '.join(sites)} count only for the directions that they show"]
    for (cause, effect), site in sorted(shown.items()):
        a, b = names.index(cause), names.index(effect)
        if (effect, cause) in shown or stated.known[a] >> b & 1 or reach(1 << a, earlier) >> b & 1:
            notes.append(f"left out {cause} -> {effect} from {site}: it is contradicted")
        else:
            earlier[b] |= 1 << a
            place = f"the experiments at site {site}"
            rules.append(Rule("before", (effect,), (cause,), place, by_experiment=True))
    return Knowledge((*known.rules, *rules)), notes
