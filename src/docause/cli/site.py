"""The commands that run a site and check a group of them."""

import os
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from docause.base.errors import InputError
from docause.base.outputs import check_output, writes
from docause.cli.options import AS_FOUND, Json, Reading
from docause.cli.terminal import show, show_json, tell
from docause.report.text import counted, printable

Columns = Annotated[str, Parameter(metavar="A,B")]

_BULK = ("sent to a caller for rate ", "sent to a caller for examine ")

site = App(name="site", help="Answer for one table that stays where it is.")


@site.command(sort_key=0)
@writes("save_graph", "log")
def serve(
    table: str | None = None,
    /,
    *,
    port: int,
    token_file: Annotated[list[Path], Parameter(negative=())],
    shared: Columns = "",
    askable: Columns = "",
    graph: str | None = None,
    key: str | None = None,
    release: Columns = "",
    peers: Path | None = None,
    peer_token_file: Path | None = None,
    counts: Columns = "",
    least_rows: int = 5,
    most_states: int = 40,
    save_graph: Path | None = None,
    log: Path | None = None,
    host: str = "127.0.0.1",
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    rate: float = 1000,
    reading: Reading = AS_FOUND,
) -> None:
    """Run a site until it is stopped.

    Args:
        table: The site's rows. Without a table it is a neutral site, where others meet.
        port: The port to listen on; 0 takes a free one.
        token_file: Holds a token for callers, and is made if it isn't there. Repeat it to give
            each caller its own, which the log then names.
        shared: The columns that other sites hold too.
        askable: Further columns that a question may name.
        graph: The site's part of the graph, as a file or as text. Without one, it learns its part.
        key: The column that links a row to the same case at other sites.
        release: The columns whose values may go to a peer, for learning or for a question.
        peers: A sites.toml of the sites that may receive them, with their peer tokens.
        peer_token_file: Take columns from sites that have this token. Never give it to a caller.
        counts: The columns of which count tables may leave with no small cell withheld.
        least_rows: Pool or withhold any group of fewer rows; 5 by default.
        most_states: Withhold the states of a column that has more; 40 by default.
        save_graph: Where to write the site's part when it has learned it.
        log: The file that records what is sent; site-PORT.log by default.
        host: The address to listen on. Any but loopback needs TLS.
        tls_cert: The certificate chain, in PEM form.
        tls_key: Its private key.
        rate: The most requests in a second; 1,000 by default.
    """
    from docause.sites.inside.site import Site
    from docause.sites.web.client import read_links
    from docause.sites.web.server import Listener, own_token

    listener = Listener(host, port, tls_cert, tls_key)
    if not rate > 0 or (table is None and peer_token_file is None):
        fault = "a neutral site, without a table, needs --peer-token-file"
        raise InputError(fault if rate > 0 else f"the rate must be above 0, not {rate:g}")
    own = Site(
        table,
        shared=shared,
        askable=askable,
        graph=graph,
        key=key,
        release=release,
        counts=counts,
        least_rows=least_rows,
        most_states=most_states,
        reading=reading,
    )
    tell(own.table.notes)
    if own.rows_left_out:
        left = counted(own.rows_left_out, "row")
        tell([f"answers leave out {left}: experiments, or missing values in a named column"])
    tokens = {str(path): own_token(path) for path in token_file}
    if peer_token_file is not None:
        own.peer_token = own_token(peer_token_file)
        if own.peer_token in tokens.values():
            raise InputError("the peer token must differ from the token that callers have")
        tokens[str(peer_token_file)] = own.peer_token
    own.peers.update({link.name: link for link in (read_links(peers) if peers else ())})
    if save_graph is not None:
        from docause.formats.files import save

        own.on_learned = lambda part: save(part, save_graph)
    line, url = listener.bound()
    check_output(log := log or Path(f"site-{line.getsockname()[1]}.log"))
    own.write = _logger(log)
    show(f"listening on {url}")
    listener.run(line, own, tokens, rate)


@site.command(sort_key=1)
def check(sites: Path, /, *, json: Json = False) -> None:
    """Check that a group of sites forms one model.

    Args:
        sites: A sites.toml.
    """
    from docause.sites.caller.group import Sites

    problems = Sites(sites).validate()
    if json:
        show_json({"valid": not problems, "problems": problems})
    else:
        show("\n".join(problems) or "The sites form one model.")


def _logger(path: Path) -> Callable[[str], None]:
    """Appends to a file that only its owner can read, and shows all but the bulk as notes."""
    lock = threading.Lock()

    def write(text: str) -> None:
        stamp = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%SZ")
        with lock, open(path, "a", encoding="utf-8", opener=_private) as file:
            print(stamp, printable(text).replace("\n", "\\n"), file=file)
        if not any(step in text[:300] for step in _BULK):
            tell([text[:300].replace("\n", "\\n") + "..." * (len(text) > 300)], stamp)

    write(f"started; all that is sent is recorded in {path}")
    return write


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
