"""Which site owns each district, and the fewest columns that give one an owner if it has none."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

from docause.base.names import in_order
from docause.graphs.nodesets import components, members
from docause.sites.caller.overview import Overview
from docause.sites.caller.visit import new_session
from docause.sites.protocol.exchange_messages import Consent, Lend
from docause.sites.protocol.messages import Claim, Piece, Pieces, Scope
from docause.sites.protocol.wire import Edge

_MOST_COMBINATIONS = 5000


@dataclass(frozen=True)
class District:
    """A district with a named member, as each site that holds a piece of it reports it."""

    pieces: Mapping[str, Sequence[Piece]]

    @cached_property
    def members(self) -> tuple[str, ...]:
        """Its named members."""
        return in_order(name for own in self.pieces.values() for p in own for name in p.members)

    @property
    def needed(self) -> bool:
        """Whether the query needs a factor from it."""
        return any(piece.cores for own in self.pieces.values() for piece in own)

    def private(self, site: str) -> int:
        """How many private variables a site has among its members and their parents, at most."""
        return sum(piece.private for piece in self.pieces[site])

    def family(self, site: str) -> list[str]:
        """The named members and parents that a site knows of."""
        return [name for piece in self.pieces[site] for name in piece.family]

    def lacking(self, host: str) -> list[str]:
        """The sites that know a variable or an edge of it that `host` doesn't."""
        others = (site for site in self.pieces if site != host)
        return [s for s in others if self.private(s) or self._edges(s) - self._edges(host)]

    @property
    def owners(self) -> list[str]:
        """The sites that hold all of it, with its parents."""
        return [site for site in self.pieces if not self.lacking(site)]

    def _edges(self, site: str) -> set[Edge]:
        return {edge for piece in self.pieces[site] for edge in piece.edges}


class Disclosure(NamedTuple):
    """One site's part in giving a district an owner."""

    sender: str
    host: str
    members: tuple[str, ...]
    named: tuple[str, ...]
    private: int

    def __str__(self) -> str:
        private = [f"{self.private} private column{'s' * (self.private > 1)}"] * bool(self.private)
        what = " and ".join([*self.named, *private]) or "its edges"
        return f"site {self.sender} lends {what} to site {self.host}"


class Agreement(NamedTuple):
    """How a negotiation ended: with the overview after these disclosures, or with them refused."""

    overview: Overview | None
    disclosures: Sequence[Disclosure]
    refusals: Sequence[str] = ()


def districts(overview: Overview, scopes: Mapping[str, Scope]) -> list[District]:
    """The districts among a query's ancestors, put together from the sites' pieces."""
    graph, visit = overview.graph, overview.visit
    replies = visit.gather({site: Claim(scope=scope) for site, scope in scopes.items()}, Pieces)
    joined, where = [0] * len(graph.nodes), dict[int, list[tuple[str, Piece]]]()
    for site, reply in replies.items():
        listed = [name for piece in reply.pieces for name in piece.members]
        visit.links[site].check_names(scopes[site].ancestors, listed)
        for piece in reply.pieces:
            visit.links[site].check_names(piece.members + piece.family, scopes[site].ancestors)
            cored = (name for core in piece.cores for name in core.members)
            visit.links[site].check_names(cored, piece.members)
            where.setdefault(graph.index[piece.members[0]], []).append((site, piece))
            for node in members(nodes := graph.node_set(piece.members)):
                joined[node] |= nodes
    found = []
    for nodes in components(sum(1 << node for node, own in enumerate(joined) if own), joined):
        pieces: dict[str, list[Piece]] = {}
        for site, piece in (one for node in members(nodes) for one in where.get(node, ())):
            pieces.setdefault(site, []).append(piece)
        found.append(District(pieces))
    return found


def negotiate(
    overview: Overview, uncovered: Sequence[tuple[District, Mapping[str, Scope]]]
) -> Agreement:
    """Ask for the fewest columns, spread most evenly, and for the next fewest when refused."""
    visit, session = overview.visit, new_session()
    options = [[_disclosures(overview, d, host) for host in d.pieces] for d, _ in uncovered]
    best, refusals, agreed = _fairest(options), list[str](), set[tuple[int, Disclosure]]()

    def consents(place: int, one: Disclosure, commit: bool) -> bool:
        request = Lend(
            session=session,
            sender=one.sender,
            to=one.host,
            columns=list(one.named),
            scope=uncovered[place][1][one.sender],
            members=visit.at(one.sender, one.members),
            commit=commit,
        )
        return visit.links[one.sender].call(request, Consent, patient=commit).agreed

    def objections(place: int, disclosures: Sequence[Disclosure]) -> list[str]:
        fresh = [one for one in disclosures if (place, one) not in agreed]
        refused = [one for one in fresh if not consents(place, one, False)]
        agreed.update((place, one) for one in fresh if one not in refused)
        found = [f"site {one.sender} refuses to send to site {one.host}" for one in refused]
        host = visit.greetings[disclosures[0].host]
        unable = f"site {disclosures[0].host} takes no columns"
        return found + [unable] * (not (host.receives and host.links_rows))

    while all(options):
        chosen = _fairest(options)
        heard = [objections(place, disclosures) for place, disclosures in enumerate(chosen)]
        refusals += [text for texts in heard for text in texts]
        for place in (place for place, texts in enumerate(heard) if texts):
            options[place].remove(chosen[place])
        if not any(heard):
            made = [(place, one) for place, disclosures in enumerate(chosen) for one in disclosures]
            if not all(consents(place, one, True) for place, one in made):
                break
            sites = in_order(site for _, one in made for site in (one.sender, one.host))
            return Agreement(overview.within(session, sites), _flat(chosen))
    return Agreement(None, _flat(best), list(dict.fromkeys(refusals)))


def _disclosures(overview: Overview, district: District, host: str) -> list[Disclosure]:
    """What the others must send `host`. A shared column comes from the least burdened."""
    senders, greetings = district.lacking(host), overview.visit.greetings
    named: dict[str, list[str]] = {site: [] for site in senders}
    for name in in_order(name for site in senders for name in district.family(site)):
        if name not in overview.outlines[host].variables:
            giver = min(
                (site for site in senders if name in greetings[site].variables),
                key=lambda s: (
                    name not in greetings[s].releases,
                    district.private(s) + len(named[s]),
                ),
            )
            named[giver].append(name)
    return [
        Disclosure(s, host, district.members, tuple(named[s]), district.private(s)) for s in senders
    ]


def _fairest(options: Sequence[Sequence[list[Disclosure]]]) -> Sequence[list[Disclosure]]:
    ranked = [sorted(own, key=_burden) for own in options]
    return min(islice(product(*ranked), _MOST_COMBINATIONS), key=lambda one: _burden(_flat(one)))


def _burden(disclosures: Sequence[Disclosure]) -> tuple[int, list[int]]:
    """The columns that are sent in all, and then those of each site, from the most."""
    given = Counter(
        site for site, _, _ in {(x.sender, x.host, n) for x in disclosures for n in x.named}
    )
    for one in disclosures:
        given[one.sender] += one.private
    return given.total(), sorted(given.values(), reverse=True)


def _flat(chosen: Iterable[Sequence[Disclosure]]) -> list[Disclosure]:
    return list(dict.fromkeys(one for disclosures in chosen for one in disclosures))
