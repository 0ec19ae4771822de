"""The caller's side of M-A CaDo. It says who sends to whom, and never sees a column."""

from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from docause.base.errors import InputError
from docause.base.threads import Progress
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.sites.caller.overview import Overview
from docause.sites.caller.visit import Visit, new_session
from docause.sites.errors import NoMeetingError, SiteError
from docause.sites.protocol import exchange_messages as messages
from docause.sites.protocol.messages import GIVEN, SAVED
from docause.sites.protocol.wire import Edge
from docause.sites.results import rated_graph

_MOST_ROUNDS = 200
_PARTIAL = (
    "this is only the part that may be named, without the paths through private variables; "
    "put questions to the sites, not to this graph"
)


def has_graphs(visit: Visit) -> bool:
    """Whether every site has its part, and those that learned theirs did so together."""
    origins = {visit.greetings[site].graph for site in visit.members} - {GIVEN, SAVED}
    return None not in origins and len(origins) <= 1


def learn_columns(visit: Visit, settings: Settings, progress: Progress) -> Discovery:
    """Have the sites learn and keep their parts. The result holds the named variables' edges."""
    rated: list[messages.RatedEdge]
    if visit.has_fixed_graphs:
        rated = [(edge, None) for own in Overview.of(visit).as_held.values() for edge in own.edges]
        notes = ["every site was given its graph, so nothing was learned"]
    else:
        rated, notes = _learn(visit, settings, progress)
    found = rated_graph(_joined(visit, [edge for edge, _ in rated]), rated)

    def explain(a: str, b: str) -> str:
        if sites := [site for site in visit.holders[a] if site in visit.holders[b]]:
            return f"The reasons for {a} and {b} stay at the site {sites[0]}, which holds both."
        return f"No site holds both {a} and {b}, and such pairs are assumed to have no edge."

    private = any(own.has_private for own in visit.greetings.values())
    return replace(found, explain=explain, notes=(*notes, *[_PARTIAL] * private))


def _joined(visit: Visit, edges: list[Edge]) -> Graph:
    try:
        return Graph(edges, nodes=visit.holders)
    except InputError as error:
        raise SiteError(f"the parts that the sites learned don't fit together ({error})") from None


def _learn(
    visit: Visit, settings: Settings, progress: Progress
) -> tuple[list[messages.RatedEdge], list[str]]:
    session, notes = new_session(), []
    method = "fci" if settings.method in ("pc", "uncado") else settings.method
    shared = [name for name, sites in visit.holders.items() if len(sites) > 1]
    senders = [site for site in visit.members if visit.at(site, shared)]
    progress("each site learns from its own rows", 0, 3)
    begun = {
        site: messages.Begin(
            session=session, shared=visit.at(site, shared), method=method, seed=settings.seed
        )
        for site in visit.members
    }
    borders = visit.gather(begun, messages.Borders, patient=True)
    try:
        progress("linking rows", 1, 3)
        meeting = _met(visit, session, senders, shared) if senders else None
    except NoMeetingError:
        if _needs_linking(visit, shared, borders):
            raise
        meeting, notes = None, ["no rows were linked: each site's own rows settle its part"]
    if meeting is not None:
        request = messages.Join(session=session, method=method, seed=settings.seed)
        visit.links[meeting].call(request, messages.Progress, patient=True)
        progress("orienting", 2, 3)
        _settle(visit, session, senders)
        notes = [f"rows were linked at site {meeting}; each site keeps its own part of the graph"]
    kept = visit.gather(
        dict.fromkeys(visit.members, messages.Keep(session=session)), messages.Edges
    )
    for site, own in kept.items():
        ends = (end for (a, _, b), _ in own.edges for end in (a, b))
        visit.links[site].check_names(ends, visit.greetings[site].variables)
    return [rated for own in kept.values() for rated in own.edges], notes


def _needs_linking(
    visit: Visit, shared: list[str], borders: Mapping[str, messages.Borders]
) -> bool:
    """Whether linked rows could show anything that the sites' own don't.

    If no path leaves a site and comes back, its own skeleton and arrows are right. Only a
    v-structure with its tails at two sites can be missed, and that needs an open edge as one arm.
    """
    joined = {site: {site} for site in visit.members}
    for name in shared:
        holders = visit.holders[name]
        together = set[str]().union(*(joined[site] for site in holders))
        if len(together) < sum(len(joined[site]) for site in holders):
            return True
        joined |= dict.fromkeys(together, together)
        arms = [borders[s] for s in holders if name in borders[s].entered + borders[s].loose]
        if len(arms) > 1 and any(name in own.loose for own in arms):
            return True
    return False


def _met(visit: Visit, session: str, senders: list[str], shared: list[str]) -> str:
    """Find a site that all agree to send to, a neutral one first, and have them send."""
    greetings = visit.greetings
    keyless = [site for site in senders if not greetings[site].links_rows]
    hosts = sorted(greetings, key=lambda s: (s in visit.members, s not in senders))
    refusers: dict[str, list[str]] = {}
    for host in hosts:
        requests = _contributions(visit, session, senders, shared, host)
        replies = visit.gather(requests, messages.Consent)
        refusers[host] = [site for site, reply in replies.items() if not reply.agreed]
        if greetings[host].receives and not refusers[host] and not keyless:
            final = {site: structs.replace(r, commit=True) for site, r in requests.items()}
            if all(r.agreed for r in visit.gather(final, messages.Consent, patient=True).values()):
                return host
    host = min(hosts, key=lambda s: len(refusers[s]) + (not greetings[s].receives))
    raise NoMeetingError(_advice(host, greetings[host].receives, refusers[host], keyless))


def _advice(host: str, receives: bool, refusers: list[str], keyless: list[str]) -> str:
    """All that the operators would have to add, for the meeting that is nearest to consent."""
    steps = [f"site {site} has no key: start it with --key COLUMN" for site in keyless]
    if not receives:
        steps.append(f"site {host} takes no columns: start it with --peer-token-file FILE")
    steps += [
        f"site {site} refuses to send to {host}: its log names the columns for --release, and "
        f"--peers takes a sites.toml that lists {host} with its peer token"
        for site in refusers
    ]
    return (
        "learning these sites' graph needs the neighbours of the shared variables in one place. "
        f"Either give every site its --graph, or mend this: {'; '.join(steps)}"
    )


def _contributions(
    visit: Visit, session: str, senders: list[str], shared: list[str], host: str
) -> Mapping[str, messages.Contribute]:
    """Each shared column comes from the host itself, or else from a site that releases it."""
    columns: dict[str, list[str]] = {site: [] for site in senders}
    for name in shared:
        giver = min(
            visit.holders[name],
            key=lambda s: (s != host, name not in visit.greetings[s].releases, len(columns[s])),
        )
        columns[giver].append(name)
    return {
        site: messages.Contribute(session=session, sender=site, to=host, columns=own)
        for site, own in columns.items()
    }


def _settle(visit: Visit, session: str, senders: list[str]) -> None:
    """Pass arrows until none is new, site after site so that timing changes nothing."""
    request, changed = messages.Settle(session=session), senders
    for _ in range(_MOST_ROUNDS):
        changed = [s for s in senders if visit.links[s].call(request, messages.Progress).changed]
        if not changed:
            return
    raise visit.links[changed[0]].nonsense("its arrows never settle")
