"""One site: it takes a request as bytes and gives a reply as bytes, and logs what it gave."""

import json
import secrets
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from docause.base.errors import InputError
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.sites.errors import RefusalError
from docause.sites.inside import parts, records
from docause.sites.inside.column_transfer import with_received
from docause.sites.inside.disclosure import LEAST_ROWS, MOST_STATES, to_learn_from
from docause.sites.inside.factors import multiply
from docause.sites.inside.local_data import LocalData
from docause.sites.inside.proposals import propose
from docause.sites.inside.sessions import Outlet, Sessions
from docause.sites.inside.summaries import Summaries, joint_counts
from docause.sites.protocol import exchange_messages as exchange
from docause.sites.protocol import messages, sum_messages
from docause.sites.protocol.links import SiteLink
from docause.sites.protocol.messages import View
from docause.sites.protocol.wire import Failure, Message, step_of
from docause.sites.results import rated_graph
from docause.tables.options import TableOptions
from docause.tables.table import Categorical, Regime, Table

PEER_STEPS = (step_of(exchange.Deposit), step_of(exchange.Compare))
"""These need the peer token. A caller who could deposit a column could single out any row."""
_PACKED = ("draws", "keys", "cells")
_LINES_KEPT = 1000

Columns = str | Iterable[str]


class Site:
    """A table, its part of the graph, and what its operator lets out. Without a table, neutral.

    Only `shared` and `askable` columns may be named. Those in `release` may go, linked by `key`,
    to the site's peers. Of those in `counts`, count tables may leave with no cell withheld.
    """

    def __init__(
        self,
        table: Any = None,
        *,
        shared: Columns = (),
        askable: Columns = (),
        graph: Any = None,
        key: str | None = None,
        release: Columns = (),
        counts: Columns = (),
        least_rows: int = LEAST_ROWS,
        most_states: int = MOST_STATES,
        reading: TableOptions | None = None,
    ) -> None:
        for option, number in (("least_rows", least_rows), ("most_states", most_states)):
            if number < 1:
                raise InputError(f"{option} must be 1 or more, not {number}")
        self.log: deque[str] = deque(maxlen=_LINES_KEPT)
        """The latest lines of the log."""
        self.write: Callable[[str], None] = self.log.append
        self.on_learned: Callable[[Discovery], None] = lambda _: None
        self.peers: dict[str, SiteLink] = {}
        self.peer_token: str | None = None
        """Without one, the site takes no columns from others."""
        self.table, keys = Table.of([]), None
        if table is not None:
            self.table, keys = records.read_rows(table, key, reading or TableOptions())
        self._shared = self._columns(shared, "shared", key)
        public = [*self._shared, *self._columns(askable, "askable", key)]
        self._counted = self._columns(counts, "counts", key)
        release = self._columns(release, "release", key)
        self._given, self._origin, doubtful = None, None, None
        if graph is not None:
            self._given, doubtful = records.read_part(graph, self.table, public)
            self._origin = messages.GIVEN if doubtful is None else messages.SAVED
            self.table = self.table.select(self._given.nodes)
        self._data = LocalData(self.table, (), least_rows)
        if table is not None:
            if not public:
                raise InputError("a site with a table needs at least one shared column")
            held = records.held(self.table, keys, public, self._given, least_rows)
            self._data = replace(held, most_states=most_states, doubtful=doubtful)
        self._summaries = Summaries(self._data, self._counted)
        self._itself = LocalLink("itself", self, as_peer=True, logged=False)
        self._sessions = Sessions(Outlet(release, self.peers, self._itself, self._note, self._sent))
        self._steps = {step_of(kind): (kind, act) for kind, act in self._actions().items()}

    @property
    def graph(self) -> Graph | None:
        """The site's own part of the graph, given or learned."""
        return self._data.part

    @property
    def rows_left_out(self) -> int:
        """The rows of experiments, and those with a missing value in a named column."""
        return len(self.table) - len(self._data.table)

    def handle(
        self, step: str, body: bytes, *, as_peer: bool = False, logged: bool = True, asker: str = ""
    ) -> tuple[int, bytes]:
        """The status and the body of the reply. Of a failure, only a refusal's reason leaves.

        `asker` tells the log who sent the request.
        """
        try:
            status, reply = self._answered(step, body, as_peer, logged, asker)
        except OSError:
            status, reply = 507, Failure(error="it can't write its log, so it sends nothing")
        return status, reply.encoded()

    def _answered(
        self, step: str, body: bytes, as_peer: bool, logged: bool, asker: str
    ) -> tuple[int, Message]:
        status, request = 200, None
        try:
            request = self._parsed(step, body, as_peer)
            reply = self._steps[step][1](request)
        except RefusalError as refusal:
            status, reply = refusal.status, Failure(error=str(refusal)[:2000])
            if refusal.private:
                self._note(refusal.private)
        except InputError as error:
            status, reply = 422, Failure(error="it can't do what is asked; its own log says why")
            self._note(str(error))
        except Exception as error:
            status, reply = 500, Failure(error="it failed at this request; its own log says why")
            self._note(f"failed with {type(error).__name__}: {error}")
        if logged:
            asked = "a bad request" if request is None else f"{step} {_readable(request)}"
            whom = "a peer" if as_peer else "a caller"
            self.write(f"{asker}{': ' * bool(asker)}sent to {whom} for {asked}: {_readable(reply)}")
        return status, reply

    def _parsed(self, step: str, body: bytes, as_peer: bool) -> Message:
        if step not in self._steps:
            raise RefusalError("the protocol has no such step", status=404)
        if as_peer != (step in PEER_STEPS):
            raise RefusalError("this token is not good for this step")
        try:
            return self._steps[step][0].decoded(body)
        except ValueError:
            raise RefusalError("the request is malformed or past a limit", status=422) from None

    def _actions(self) -> dict[type[Message], Callable[[Any], Message]]:
        def session(request: Any) -> Any:
            return self._sessions.get(request.session)

        return {
            messages.Hello: self._greet,
            messages.Describe: lambda asked: parts.outline(self._seen(asked.view), asked.view),
            messages.Peel: lambda asked: parts.Peeling(self._data, asked.sinks).sinks(),
            messages.Claim: lambda asked: parts.pieces(self._seen(asked.scope.view), asked.scope),
            messages.Shrink: lambda asked: parts.remains(self._seen(asked.scope.view), asked),
            messages.Multiply: lambda asked: multiply(self._seen(asked.scope.view), asked),
            messages.Tabulate: self._summaries.tabulate,
            sum_messages.Prepare: self._summaries.basis,
            sum_messages.Orient: lambda _: self._arrows,
            sum_messages.Rate: self._summaries.rate,
            sum_messages.Examine: self._summaries.examine,
            messages.Pool: self._pool,
            exchange.Lend: self._lend,
            exchange.Begin: self._begin,
            exchange.Contribute: self._contribute,
            exchange.Deposit: self._receive,
            exchange.Join: lambda asked: (
                session(asked).join(asked, self._data.least_rows) or exchange.Progress()
            ),
            exchange.Settle: lambda asked: session(asked).settle(),
            exchange.Compare: lambda asked: session(asked).compare(asked),
            exchange.Keep: self._keep,
            exchange.Propose: lambda asked: propose(self._data, asked, self._note),
        }

    def _greet(self, _: messages.Hello) -> messages.Greeting:
        data = self._data
        return messages.Greeting(
            variables=self._summaries.variables(),
            shared=self._shared,
            rows=len(data.table),
            has_private=len(data.public) < len(data.table.columns),
            has_experiments=any(regime != Regime() for regime in self.table.regimes),
            graph=self._origin,
            links_rows=data.keys is not None,
            receives=self.peer_token is not None,
            releases=[name for name in data.public if name in self._sessions.outlet.release],
            allows_counts=self._allows_counts(),
        )

    def _allows_counts(self) -> bool:
        public = self._data.public
        return all(n in self._counted and isinstance(self.table[n], Categorical) for n in public)

    def _pool(self, _: messages.Pool) -> messages.Joint:
        if not self._allows_counts():
            raise RefusalError("its operator has not allowed count tables (--counts)")
        table = self.table.select(self._data.public)
        observed = [code for code, regime in enumerate(table.regimes) if regime == Regime()]
        return joint_counts(table.take(table.regime_codes == observed[0]))

    @cached_property
    def _learned_from(self) -> Table:
        from docause.sites.inside.synthetic_rows import learned_rows

        least_rows = self._data.least_rows
        return learned_rows(to_learn_from(self.table, least_rows), least_rows)

    @cached_property
    def _arrows(self) -> sum_messages.Arrows:
        from docause.sites.inside.trials import shown_arrows

        return shown_arrows(self._learned_from, self._data.public)

    def _seen(self, view: View) -> LocalData:
        data = self._data
        if view.sinks:
            data = parts.Peeling(data, view.sinks).oriented()
        if view.session is None:
            return data
        session = self._sessions.get(view.session)
        if session.own is not None or session.met is not None:
            raise RefusalError("columns that were sent for learning serve no query")
        return with_received(data, session.aliases, session.received, self.peer_token or "")

    def _lend(self, request: exchange.Lend) -> exchange.Consent:
        data = self._seen(View(sinks=request.scope.view.sinks))
        return self._sessions.get(request.session, create=True).lend(data, request)

    def _begin(self, request: exchange.Begin) -> exchange.Borders:
        self._data.checked(request.shared)
        session = self._sessions.get(request.session, create=True)
        return session.begin(self._learned_from, self._given, request)

    def _contribute(self, request: exchange.Contribute) -> exchange.Consent:
        own = self._data
        if request.commit:
            own = replace(own, table=to_learn_from(own.table, own.least_rows))
        return self._sessions.get(request.session).contribute(own, request)

    def _receive(self, deposit: exchange.Deposit) -> exchange.Progress:
        self._sessions.get(deposit.session, create=True).receive(deposit)
        return exchange.Progress()

    def _keep(self, request: exchange.Keep) -> exchange.Edges:
        local = self._sessions.get(request.session).local
        if self._given is None:
            graph, self._origin = local.graph(), request.session
            self._data = replace(self._data, part=graph, doubtful=local.doubtful(graph))
            self._note(f"learned its part: {'; '.join(' '.join(edge) for edge in graph.edges)}")
            self.on_learned(rated_graph(graph, local.rated(graph, graph.nodes)))
        return exchange.Edges(edges=local.rated(self._data.graph, self._data.public))

    def _columns(self, names: Columns, option: str, key: str | None) -> list[str]:
        found = records.columns_named(names, [*self.table.names, *[key or ""] * bool(key)], option)
        if key in found:
            raise InputError(f"{option}: {key!r} is the key, which only ever leaves as a hash")
        return found

    def _note(self, text: str) -> None:
        self.write(f"not sent: {text}")

    def _sent(self, whom: str, message: Message) -> None:
        self.write(f"sent to {whom}: {step_of(type(message))} {_readable(message)}")


class LocalLink(SiteLink):
    """A link to a site in this process. It passes the same bytes as one over HTTP."""

    def __init__(
        self, name: str, site: Site, *, as_peer: bool = False, logged: bool = True
    ) -> None:
        super().__init__(name)
        self._spare_token = secrets.token_hex(16)
        self._site, self._as_peer, self._logged = site, as_peer, logged

    @property
    def token(self) -> str:
        """The peer token, with which keys are hashed for this site."""
        return self._site.peer_token or self._spare_token

    def another(self) -> "LocalLink":
        """A link that counts its own traffic."""
        return LocalLink(self.name, self._site, as_peer=self._as_peer, logged=self._logged)

    def post(self, step: str, body: bytes, *, patient: bool) -> tuple[int, bytes]:
        """The site's reply."""
        return self._site.handle(step, body, as_peer=self._as_peer, logged=self._logged)

    def close(self) -> None:
        """There is nothing to end."""


def _readable(message: Message) -> str:
    """A message as one line, with the size of each packed array in its place and no ticket."""

    def shortened(fields: dict[str, Any]) -> dict[str, Any]:
        sizes = {k: f"({len(v) * 3 // 4:,} bytes)" for k, v in fields.items() if _is_packed(k, v)}
        return {
            key: sizes.get(key, value)
            for key, value in fields.items()
            if key != "ticket" or not isinstance(value, str)
        }

    text = message.encoded().decode()
    if not any(f'"{key}":"' in text for key in (*_PACKED, "ticket")):
        return text
    fields = json.loads(text, object_hook=shortened)
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def _is_packed(key: str, value: object) -> bool:
    return key in _PACKED and isinstance(value, str)
