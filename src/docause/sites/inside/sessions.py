"""What a site remembers between the steps of one exchange, and what it does in those steps."""

import secrets
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import structs

from docause.graphs.graph import Graph
from docause.graphs.nodesets import step
from docause.sites.errors import RefusalError, SiteError
from docause.sites.inside.column_transfer import disguised, opened, packed_columns, renamed
from docause.sites.inside.local_data import LocalData
from docause.sites.inside.parts import edges_into, marked
from docause.sites.protocol import exchange_messages as messages
from docause.sites.protocol.links import Reply, SiteLink
from docause.sites.protocol.wire import Edge, Message
from docause.tables.table import Table

if TYPE_CHECKING:
    from docause.sites.inside.local_graph import LocalGraph

MOST_SESSIONS = 8
_LOST = "it doesn't know this session; it may have been started again"


@dataclass(frozen=True)
class Outlet:
    """What an operator lets go, and to whom."""

    release: Collection[str]
    peers: dict[str, SiteLink]
    itself: SiteLink
    log: Callable[[str], None]
    sent: Callable[[str, Message], None]


@dataclass
class Session:
    """One exchange, in which a site may be a sender, a receiver or both."""

    outlet: Outlet
    name: str
    ticket: str = field(default_factory=lambda: secrets.token_hex(16))
    aliases: dict[str, str] = field(default_factory=dict)
    """The alias of each private column that was sent."""
    deposits: list[messages.Deposit] = field(default_factory=list)
    shared: Sequence[str] = ()
    firm: bool = False
    own: "LocalGraph | None" = None
    met: "LocalGraph | None" = None
    meeting: SiteLink | None = None
    deposited: Sequence[str] = ()
    last: object = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def local(self) -> "LocalGraph":
        """What the site has learned of its part so far."""
        if self.own is None:
            raise RefusalError(_LOST)
        return self.own

    @property
    def received(self) -> list[messages.Deposit]:
        """The deposits that were made for a query. Those for learning never become axes."""
        return [deposit for deposit in self.deposits if not deposit.variables]

    def lend(self, data: LocalData, request: messages.Lend) -> messages.Consent:
        """Send the families of one district to the site that is to own it."""
        graph, wanted = data.graph, data.nodes(request.members)
        district = sum(piece for piece in marked(data, request.scope)[0] if piece & wanted)
        family = district | step(district, graph.links.parents)
        private = graph.names(family & ~data.named)
        return self._transfer(data, request, private, edges_into(graph, district))

    def begin(self, table: Table, given: Graph | None, request: messages.Begin) -> messages.Borders:
        """Learn from the site's own rows, unless its operator gave the graph."""
        from docause.sites.inside.local_graph import LocalGraph

        self.shared, self.firm = request.shared, given is not None
        self.own = (
            LocalGraph.of(given)
            if given
            else LocalGraph.learned(table, request.method, request.seed)
        )
        graph = given or self.own.graph()
        links, places = graph.links, {name: graph.index[name] for name in request.shared}
        return messages.Borders(
            entered=[name for name, at in places.items() if links.parents[at] | links.spouses[at]],
            loose=[name for name, at in places.items() if links.neighbours[at]],
        )

    def contribute(self, data: LocalData, request: messages.Contribute) -> messages.Consent:
        """Send the neighbours of the shared variables to the meeting site."""
        self.deposited = near = self.local.around(self.shared)
        edges = [edge for edge in self.local.edges if edge[0] in near and edge[2] in near]
        return self._transfer(data, request, [n for n in near if n not in self.shared], edges)

    def receive(self, deposit: messages.Deposit) -> None:
        """Hold another site's columns for this session."""
        try:
            opened(deposit)
        except ValueError:
            raise RefusalError("the columns and the keys don't fit together", status=422) from None
        self.deposits.append(deposit)

    def join(self, request: messages.Join, least_rows: int) -> None:
        """Learn from the linked columns, and then forget them."""
        from docause.sites.inside.local_graph import LocalGraph

        deposits = sorted(self.deposits, key=lambda deposit: deposit.variables)
        self.met = LocalGraph.met(deposits, request.method, request.seed, least_rows)
        self.deposits = [structs.replace(one, keys="", columns=[]) for one in deposits]

    def compare(self, request: messages.Compare) -> messages.Edges:
        """Take a sender's arrows, and tell it the edges among its own variables only."""
        ticket = request.ticket.encode()
        theirs = [d for d in self.deposits if secrets.compare_digest(d.ticket.encode(), ticket)]
        if self.met is None or not theirs:
            raise RefusalError(_LOST)
        with self.lock:
            self.met.extend(request.edges)
            return messages.Edges(edges=self.met.rated(self.met.graph(), theirs[0].variables))

    def settle(self) -> messages.Progress:
        """One exchange of arrows with the meeting site."""
        if self.meeting is None:
            raise RefusalError(_LOST)
        local = self.local
        known = local.to_compare(self.deposited) if self.last else []
        request = messages.Compare(
            session=self.name, ticket=self.ticket, edges=renamed(known, self.aliases)
        )
        reply = self._call(self.meeting, request, messages.Edges)
        names = {alias: name for name, alias in self.aliases.items()}
        rated = [(renamed([edge], names)[0], chance) for edge, chance in reply.edges]
        self.meeting.check_names((end for (a, _, b), _ in rated for end in (a, b)), self.deposited)
        if not self.firm:
            local.overrule(self.deposited, rated)
        before, self.last = self.last, (reply, local.graph())
        return messages.Progress(changed=self.last != before)

    def _transfer(
        self, data: LocalData, request: messages.Transfer, private: list[str], edges: list[Edge]
    ) -> messages.Consent:
        names = [*data.checked(request.columns), *private]
        link = self._consented(data, request, names)
        if link is None or not request.commit:
            return messages.Consent(agreed=link is not None)
        for name in private:
            self.aliases.setdefault(name, f"{request.sender}#{len(self.aliases) + 1}")
        columns = [disguised(data.table[name], self.aliases) for name in names]
        keys, packed = packed_columns(data, columns, link.token)
        deposit = messages.Deposit(
            session=self.name,
            ticket=self.ticket,
            keys=keys,
            columns=packed,
            variables=[self.aliases.get(name, name) for name in self.deposited],
            edges=renamed(edges, self.aliases),
            firm=self.firm,
        )
        if private:
            self.outlet.log(", ".join(f"{self.aliases[n]} stands for {n}" for n in private))
        self.meeting = link
        self._call(link, deposit, messages.Progress)
        return messages.Consent(agreed=True)

    def _consented(
        self, data: LocalData, request: messages.Transfer, names: list[str]
    ) -> SiteLink | None:
        """The link by which these columns may go. The operator reads the request in the log."""
        outlet = self.outlet
        if request.to == request.sender and isinstance(request, messages.Contribute):
            return outlet.itself
        barred = [name for name in names if name not in outlet.release]
        lacks = [f"--release {','.join(barred)}"] * bool(barred)
        lacks += [f"--peers with the site {request.to}"] * (request.to not in outlet.peers)
        lacks += ["--key"] * (bool(names) and data.keys is None)
        verdict = f"refused; to agree, add {' and '.join(lacks)}" if lacks else "agreed"
        if not request.commit or lacks:
            wanted = f"the columns {', '.join(names)}" if names else "edges, and no column,"
            outlet.log(f"request to send {wanted} to the site {request.to}: {verdict}")
        return None if lacks else outlet.peers[request.to]

    def _call(self, link: SiteLink, request: Message, reply: type[Reply]) -> Reply:
        if link is not self.outlet.itself:
            self.outlet.sent(f"the site {link.name}", request)
        try:
            with closing(link.another()) as own:  # sessions share the link
                return own.call(request, reply)
        except SiteError as error:
            reason = f"it could not hand over to the site {link.name}; its log says why"
            raise RefusalError(reason, status=502, private=str(error)) from None


class Sessions:
    """The latest few sessions."""

    def __init__(self, outlet: Outlet) -> None:
        self.outlet, self._lock = outlet, threading.Lock()
        self._known: dict[str, Session] = {}

    def get(self, name: str, *, create: bool = False) -> Session:
        """A session that is known, or else a new one if that is wanted."""
        with self._lock:
            if name not in self._known and not create:
                raise RefusalError(_LOST)
            session = self._known.pop(name, None) or Session(self.outlet, name)
            self._known[name] = session
            if len(self._known) > MOST_SESSIONS:
                del self._known[next(iter(self._known))]
            return session
