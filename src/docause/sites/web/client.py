"""A link over HTTP, and the file that lists such links.

`http.client` reads no proxy from the environment and follows no redirect, so a token goes to the
address in the file and nowhere else.
"""

import http.client
import io
import ipaddress
import math
import re
import socket
import ssl
import threading
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from docause.base.errors import InputError, located, unknown_name
from docause.base.files import FilePath, existing_file, read_text
from docause.sites.errors import SiteError
from docause.sites.protocol.links import SiteLink, check_count
from docause.sites.protocol.wire import MAX_TABLE_BYTES, VERSION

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
        self._token, self._authority = token, authority
        self._connection = _connection(url, authority)
        self._connection.response_class = self._response  # type: ignore[assignment]
        self._url, self._prefix = url, urlsplit(url).path.rstrip("/")
        self._timeout, self._deadline = timeout, math.inf
        self._lock = threading.Lock()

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
        with self._lock:
            self._deadline = time.monotonic() + limit
            try:
                for _ in range(_MOST_PAUSES):
                    if (reply := self._exchange(step, body))[0] != 429:
                        break
                    time.sleep(_PAUSE)
            except (OSError, ValueError, http.client.HTTPException) as error:
                self._connection.close()
                raise SiteError(f"site {self.name} at {self._url} {_cause(error, limit)}") from None
        if 300 <= reply[0] < 400:
            raise SiteError(f"site {self.name} answers with a redirect, which is never followed")
        return reply

    def close(self) -> None:
        """Hang up, also on a request that another thread is waiting for."""
        self._deadline = -math.inf
        if (line := self._connection.sock) is not None:
            with suppress(OSError):
                socket.socket.shutdown(line, socket.SHUT_RDWR)
        with self._lock:
            self._connection.close()

    def _exchange(self, step: str, body: bytes) -> tuple[int, bytes]:
        connection = self._connection
        if connection.sock is not None and _was_dropped(connection.sock):
            connection.close()
        connection.timeout = min(self._left(), self._timeout)
        if connection.sock is None:
            connection.connect()
        connection.sock.settimeout(self._left())
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection.request("POST", f"{self._prefix}/v{VERSION}/{step}", body, headers)
        with connection.getresponse() as response:
            content = response.read(MAX_TABLE_BYTES + 1)
            if len(content) > MAX_TABLE_BYTES or response.length:
                raise http.client.IncompleteRead(b"")
            return response.status, content

    def _left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _response(self, line: socket.socket, method: str) -> http.client.HTTPResponse:
        timed: Any = _Timed(line, self._left)
        return http.client.HTTPResponse(timed, method=method)


class _Timed(io.RawIOBase):
    """A socket as a file whose reads share one deadline."""

    def __init__(self, line: socket.socket, left: Any) -> None:
        self._line, self._file, self._left = line, line.makefile("rb", buffering=0), left

    def makefile(self, _: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._line.settimeout(self._left())
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


def _was_dropped(line: socket.socket) -> bool:
    """Whether an idle connection has something to read, which can only be its end."""
    line.settimeout(0)
    try:
        line.recv(1)
    except OSError as error:
        return not isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return True


def _connection(url: str, authority: Path | None) -> http.client.HTTPConnection:
    malformed = InputError("its url must look like https://host:port, with no password or query")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")  # as the socket module would, when it is too late
    except ValueError:
        raise malformed from None
    if parts.scheme not in ("http", "https") or not host or re.search(r"[^!-~]|[@?#]", url):
        raise malformed
    if parts.scheme == "http":
        if (address := loopback(host)) is None:
            raise InputError(f"{url} is not on loopback, so the token needs TLS: use https")
        return http.client.HTTPConnection(address, port or 80)
    try:
        context = ssl.create_default_context(cafile=authority)
    except ssl.SSLError:
        raise InputError(f"{authority}: holds no certificate in PEM form") from None
    return http.client.HTTPSConnection(host, port or 443, context=context)


def _cause(error: Exception, limit: float) -> str:
    if isinstance(error, TimeoutError):
        return f"did not answer within {limit:g} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that can't be verified ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return f"could not be reached over TLS ({error.reason})"
    if isinstance(error, ConnectionResetError | BrokenPipeError | http.client.IncompleteRead):
        return "broke off its answer"
    if isinstance(error, OSError):
        return f"can't be reached ({error.strerror})"
    return "does not answer in HTTP"
