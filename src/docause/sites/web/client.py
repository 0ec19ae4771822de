"""A link over HTTP, and the file that lists such links.

A bare transport of httpx reads no proxy from the environment and follows no redirect, so a token
goes to the address in the file and nowhere else.
"""

import ipaddress
import re
import socket
import ssl
import threading
import time
import tomllib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from docause.base.errors import InputError, located, unknown_name
from docause.base.files import FilePath, existing_file, read_text
from docause.sites.errors import SiteError, needing_extra
from docause.sites.protocol.links import SiteLink, check_count
from docause.sites.protocol.wire import MAX_TABLE_BYTES, VERSION

with needing_extra():
    import httpx

USUAL_TIMEOUT = 15.0
PATIENCE = 20
"""A step that learns may take this many times as long."""

_REQUIRED = ("name", "url", "token_file")
_KEYS = (*_REQUIRED, "ca_file", "timeout")
_PAUSE, _MOST_PAUSES = 0.05, 40


def loopback(host: str) -> str | None:
    """The loopback address that `host` spells, if it does. No name server is asked."""
    if host.lower() == "localhost":
        return "127.0.0.1"
    with suppress(ValueError):
        return host if ipaddress.ip_address(host).is_loopback else None
    return None


def read_token(path: FilePath) -> str:
    """The token in a file. An error never shows it."""
    token = read_text(path).strip()
    if not re.fullmatch(r"[!-~]{1,1000}", token):
        raise InputError(f"{path}: a token must be one word of up to 1,000 ASCII characters")
    return token


def read_links(path: FilePath) -> list[SiteLink]:
    """A link for each `[[site]]` of a sites.toml. Nothing is contacted yet."""
    text = read_text(path)
    try:
        content = tomllib.loads(text)
    except ValueError as error:  # also for a number with thousands of digits
        raise InputError(f"{path}: not TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: its brackets are nested too deeply") from None
    entries, links = content.get("site"), list[SiteLink]()
    if list(content) != ["site"] or not isinstance(entries, list) or not entries:
        raise InputError(f"{path}: expected [[site]] tables with {', '.join(_REQUIRED)}, only")
    check_count(len(entries), f"{path}: ")
    for number, entry in enumerate(entries, 1):
        with located(f"{path}, site {number}"):
            links.append(_link(entry, Path(path).parent))
            if any(other["url"] == entry["url"] for other in entries[: number - 1]):
                raise InputError("its url is that of an earlier site")
    return links


def _link(entry: Any, folder: Path) -> SiteLink:
    if not isinstance(entry, dict):
        raise InputError("it is not a table")
    for key in (*entry, *_REQUIRED):
        if key not in _KEYS:
            raise unknown_name("key", key, _KEYS)
        if key != "timeout" and not (isinstance(entry.get(key), str) and entry[key]):
            raise InputError(f"it needs {key}, as text in quotes")
    timeout = entry.get("timeout", USUAL_TIMEOUT)
    if not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
        raise InputError("timeout must be a number of seconds above 0 and below a million")
    authority = existing_file(folder / entry["ca_file"]) if "ca_file" in entry else None
    token = read_token(folder / entry["token_file"])
    return HttpLink(entry["name"], entry["url"], token, authority=authority, timeout=timeout)


class HttpLink(SiteLink):
    """One kept connection to a site. `timeout` bounds a whole request, however it trickles."""

    def __init__(
        self,
        name: str,
        url: str,
        token: str,
        *,
        authority: Path | None = None,
        timeout: float = USUAL_TIMEOUT,
    ) -> None:
        super().__init__(name)
        self._url, self._token, self._authority, self._timeout = url, token, authority, timeout
        self._address = _address(url)
        self._transport = httpx.HTTPTransport(verify=_trust(self._address, authority))
        self._socket: socket.socket | None = None
        self._is_cut = False

    @property
    def token(self) -> str:
        """What every request carries."""
        return self._token

    def another(self) -> "HttpLink":
        """A link with a connection of its own."""
        return HttpLink(
            self.name, self._url, self._token, authority=self._authority, timeout=self._timeout
        )

    def post(self, step: str, body: bytes, *, patient: bool) -> tuple[int, bytes]:
        """The site's reply. A request past the site's rate is tried again for a moment."""
        limit = self._timeout * (PATIENCE if patient else 1)
        deadline = threading.Timer(limit, self._cut)  # httpx only bounds each single wait
        deadline.start()
        try:
            for _ in range(_MOST_PAUSES):
                if (reply := self._exchange(step, body, limit))[0] != 429:
                    break
                time.sleep(_PAUSE)
        except httpx.TransportError as error:
            late = self._is_cut or isinstance(error, httpx.TimeoutException)
            cause = f"did not answer within {limit:g} s" if late else _cause(error)
            raise SiteError(f"site {self.name} at {self._url} {cause}") from None
        finally:
            deadline.cancel()
        if 300 <= reply[0] < 400:
            raise SiteError(f"site {self.name} answers with a redirect, which is never followed")
        return reply

    def close(self) -> None:
        """Hang up, also on a request that another thread is waiting for."""
        self._cut()
        self._transport.close()

    def _exchange(self, step: str, body: bytes, limit: float) -> tuple[int, bytes]:
        request = httpx.Request(
            "POST",
            f"{self._address}/v{VERSION}/{step}",
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
            content=body,
            extensions={
                "timeout": httpx.Timeout(limit, connect=self._timeout).as_dict(),
                "trace": self._traced,
            },
        )
        content = bytearray()
        with closing(self._transport.handle_request(request)) as response:
            for piece in response.iter_raw():
                content += piece
                if len(content) > MAX_TABLE_BYTES:
                    raise self.nonsense(f"it has more than {MAX_TABLE_BYTES:,} bytes")
        return response.status_code, bytes(content)

    def _traced(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            if self._is_cut:
                self._cut()

    def _cut(self) -> None:
        self._is_cut = True
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _address(url: str) -> str:
    malformed = InputError("its url must look like https://host:port, with no password or query")
    try:
        parts = httpx.URL(url)
        parts.host.encode("idna")  # as the socket module would, when it is too late
    except (httpx.InvalidURL, ValueError):
        raise malformed from None
    sound = parts.scheme in ("http", "https") and parts.host and 0 <= (parts.port or 0) < 1 << 16
    if not sound or re.search(r"[^!-~]|[@?#]", url):
        raise malformed
    if parts.scheme == "http":
        if (host := loopback(parts.host)) is None:
            raise InputError(f"{url} is not on loopback, so the token needs TLS: use https")
        parts = parts.copy_with(host=host)
    return str(parts).rstrip("/")


def _trust(address: str, authority: Path | None) -> ssl.SSLContext:
    if address.startswith("http:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused, so no authorities are loaded
    try:
        return ssl.create_default_context(cafile=authority)
    except ssl.SSLError:
        raise InputError(f"{authority}: holds no certificate in PEM form") from None


def _cause(error: httpx.TransportError) -> str:
    if not isinstance(error, httpx.ConnectError):
        return "broke off its answer, or does not answer in HTTP"
    first: BaseException = error
    while not isinstance(first, OSError) and (earlier := first.__cause__ or first.__context__):
        first = earlier
    if isinstance(first, ssl.SSLCertVerificationError):
        return f"has a certificate that can't be verified ({first.verify_message})"
    if isinstance(first, ssl.SSLError):
        return f"could not be reached over TLS ({first.reason})"
    return f"can't be reached ({getattr(first, 'strerror', first)})"
