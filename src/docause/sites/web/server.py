"""A site on the network: FastAPI on Uvicorn, behind a token and limits of size, rate and time."""

import asyncio
import hmac
import os
import secrets
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from docause.base.errors import InputError
from docause.base.files import existing_file
from docause.base.outputs import check_output
from docause.sites.errors import RefusalError, needing_extra
from docause.sites.inside.site import Site
from docause.sites.protocol.wire import MAX_REQUEST_BYTES, MAX_TABLE_BYTES, VERSION, Failure
from docause.sites.web.client import loopback, read_token

with needing_extra():
    import uvicorn
    from fastapi import FastAPI, Request, Response
    from fastapi.concurrency import run_in_threadpool
    from starlette.requests import ClientDisconnect
    from uvicorn.protocols.http.h11_impl import H11Protocol

USUAL_RATE = 1000
SHORTEST_TOKEN = 16
MOST_CONNECTIONS = 200
SECONDS_FOR_TOKEN = 10
"""A connection that has shown no good token by then is closed."""
SECONDS_FOR_BODY = 300
_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


class _Allowance:
    """So many events a second, and as many at once."""

    def __init__(self, rate: float) -> None:
        self._rate, self._left, self._then = rate, max(rate, 1.0), time.monotonic()

    def take(self) -> bool:
        earned, self._then = (time.monotonic() - self._then) * self._rate, time.monotonic()
        self._left = min(self._left + earned, max(self._rate, 1.0))
        self._left -= (granted := self._left >= 1)
        return granted


class Connections:
    """The open connections by their addresses, oldest first. Strangers can't keep callers out."""

    def __init__(self) -> None:
        self._strangers: dict[Any, asyncio.Transport] = {}
        self._count = 0

    def opened(self, transport: asyncio.Transport) -> None:
        """Start the time for its token. Past the cap, the oldest stranger goes: perhaps itself."""
        self._strangers[address := _address(transport)] = transport
        self._count += 1
        asyncio.get_running_loop().call_later(SECONDS_FOR_TOKEN, self._drop, address, transport)
        if self._count > MOST_CONNECTIONS:
            self._drop(*next(iter(self._strangers.items())))

    def trusted(self, address: Any) -> None:
        """Keep a connection that has shown a good token."""
        self._strangers.pop(address, None)

    def closed(self, address: Any) -> None:
        """Free its place."""
        self._strangers.pop(address, None)
        self._count -= 1

    def _drop(self, address: Any, transport: asyncio.Transport) -> None:
        if self._strangers.get(address) is transport:
            self._strangers.pop(address).abort()

    def protocol(self) -> type[asyncio.Protocol]:
        """Uvicorn's HTTP, reporting here. By itself it waits for a first request for ever."""
        connections = self

        class Counted(H11Protocol):
            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                self._from = _address(transport)
                connections.opened(transport)

            def connection_lost(self, exc: Exception | None) -> None:
                connections.closed(self._from)
                super().connection_lost(exc)

        return Counted


def _address(transport: asyncio.Transport) -> tuple[Any, ...]:
    return tuple(transport.get_extra_info("peername") or ())[:2]


def application(
    site: Site, tokens: Mapping[str, str], connections: Connections, rate: float = USUAL_RATE
) -> FastAPI:
    """The web application. It has no documentation pages, and nothing answers without a token.

    `tokens` has each token under the name by which the log knows its holder.
    """
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    requests, complaints = _Allowance(rate), _Allowance(2)

    async def admitted(request: Request, holder: str | None, is_peer: bool) -> tuple[str, bytes]:
        if holder is None:
            raise RefusalError("it does not accept this token", status=401)
        connections.trusted(request.client)
        if not requests.take():
            raise RefusalError(f"it takes at most {rate:g} requests a second", status=429)
        version, _, step = request.path_params["path"].partition("/")
        if version != f"v{VERSION}" or request.method != "POST":
            raise RefusalError(f"it speaks only version {VERSION} of the protocol", status=404)
        return step, await _body(request, MAX_TABLE_BYTES if is_peer else MAX_REQUEST_BYTES)

    async def respond(request: Request) -> Response:
        shown = request.headers.get("authorization", "").encode("latin-1")
        holders = [n for n in tokens if hmac.compare_digest(shown, f"Bearer {tokens[n]}".encode())]
        holder, is_peer = next(((n, tokens[n] == site.peer_token) for n in holders), (None, False))
        asker = f"{holder or 'no good token'} from {request.client.host if request.client else '?'}"
        try:
            step, body = await admitted(request, holder, is_peer)
        except RefusalError as refusal:
            if complaints.take():
                with suppress(OSError):
                    site.write(f"{asker}: turned a request away: {refusal}")
            failure = Failure(error=str(refusal)).encoded()
            headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
            headers |= {"Connection": "close"} if refusal.status == 408 else {}
            return Response(failure, refusal.status, headers, "application/json")
        status, reply = await run_in_threadpool(
            site.handle, step, body, as_peer=is_peer, asker=asker
        )
        return Response(reply, status, media_type="application/json")

    app.add_route("/{path:path}", respond, _METHODS)
    return app


async def _body(request: Request, limit: int) -> bytes:
    too_large = RefusalError(f"it takes requests of at most {limit:,} bytes", status=413)
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(SECONDS_FOR_BODY):
            async for piece in request.stream():
                body += piece
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise RefusalError(f"a request must arrive in {SECONDS_FOR_BODY} s", status=408) from None
    except ClientDisconnect:
        raise RefusalError("the request broke off", status=400) from None
    return bytes(body)


def own_token(path: Path) -> str:
    """The token in a file, which is first made, for its owner's eyes only, if it isn't there."""
    if not path.exists():
        check_output(path)
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(secrets.token_urlsafe(32), file=file)
    if len(token := read_token(path)) < SHORTEST_TOKEN:
        raise InputError(
            f"{path}: a token needs at least {SHORTEST_TOKEN} characters, or it could be guessed; "
            "remove the file, and a random one is made"
        )
    return token


class Listener:
    """An address that a site may listen on: loopback, or any other with TLS."""

    def __init__(self, host: str, port: int, certificate: Path | None, key: Path | None) -> None:
        if loopback(host) is None and certificate is None:
            raise InputError(
                f"{host or 'every address'} is not a loopback address, so it needs TLS: "
                "give --tls-cert and --tls-key"
            )
        if not 0 <= port < 1 << 16:
            raise InputError(f"a port is a number from 0 to 65535, not {port}")
        if certificate is None and key is not None:
            raise InputError("--tls-key goes with --tls-cert")
        if certificate is not None:
            files = existing_file(certificate), key and existing_file(key)
            try:
                ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(*files, "")
            except ssl.SSLError:
                raise InputError(
                    f"{certificate}: not a certificate in PEM form with its key"
                ) from None
        self._address, self._certificate, self._key = (
            (loopback(host) or host, port),
            certificate,
            key,
        )

    def bound(self) -> tuple[socket.socket, str]:
        """The listening socket and its URL. Port 0 takes any free one."""
        host, port = self._address
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            line = socket.create_server(self._address, family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(f"can't listen on {host}, port {port}: {cause}") from None
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        scheme, shown = (
            "https" if self._certificate else "http",
            f"[{host}]" if ":" in host else host,
        )
        return line, f"{scheme}://{shown}:{line.getsockname()[1]}"

    def run(self, line: socket.socket, site: Site, tokens: Mapping[str, str], rate: float) -> None:
        """Answer until the process is told to stop."""
        connections = Connections()
        config = uvicorn.Config(
            application(site, tokens, connections, rate),
            http=connections.protocol(),
            log_level="critical",  # or anyone's broken request would print a traceback
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",  # which also keeps FastAPI from setting up exports of telemetry
            ws="none",
            timeout_keep_alive=60,
            timeout_graceful_shutdown=2,
            ssl_certfile=self._certificate,
            ssl_keyfile=self._key,
        )
        uvicorn.Server(config).run([line])
