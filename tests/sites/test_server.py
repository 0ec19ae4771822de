"""What the server does with tokens and connections. Each site listens on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

import docause
from docause import InputError
from docause.sites.web.processes import write_list
from docause.sites.web.server import own_token

HASTY = """
import sys
from docause.cli.main import run
from docause.sites.web import server

server.MOST_CONNECTIONS, server.SECONDS_FOR_TOKEN, server.SECONDS_FOR_BODY = 4, 1.5, 0.2
run(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "rows.csv").write_text("X,Y\n" + "a,a\na,b\nb,a\nb,b\n" * 10)
    (folder / "rows.graph").write_text("X -> Y")
    options = "--shared X,Y --graph rows.graph --port 0 --log site.log"
    options += " --token-file ann.token --token-file bob.token"
    command = [sys.executable, "-c", HASTY, "site", "serve", "rows.csv", *options.split()]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield folder, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def asked_by(caller, folder, url):
    write_list(folder / "sites.toml", {caller: url})
    return docause.ask(folder / "sites.toml", "P(Y=a | do(X=a))").value


def connected(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20)


def test_the_log_names_each_caller(served):
    for caller in ("ann", "bob"):
        assert asked_by(caller, *served) == pytest.approx(0.5)
        last = (served[0] / "site.log").read_text().splitlines()[-1]
        assert f" {caller}.token from 127.0.0.1: sent to a caller for " in last


def test_idle_connections_neither_keep_a_caller_out_nor_stay(served):
    with ExitStack() as stack:
        idle = [stack.enter_context(connected(served[1])) for _ in range(7)]
        assert asked_by("ann", *served) == pytest.approx(0.5)
        idle[0].settimeout(0.01)
        assert [line.recv(1) for line in idle] == [b""] * 7


def test_a_request_that_never_ends_is_cut_off(served):
    token = (served[0] / "ann.token").read_text().strip()
    head = f"POST /v1/hello HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n"
    with connected(served[1]) as line:
        line.sendall(f"{head}Content-Length: 2\r\n\r\n{{".encode())
        assert line.recv(12).endswith(b"408")


def test_a_short_token_is_refused(tmp_path):
    (tmp_path / "token").write_text("secret\n")
    with pytest.raises(InputError, match="at least 16 characters") as error:
        own_token(tmp_path / "token")
    assert "secret" not in str(error.value)
