"""What a site refuses, in one process. The same code runs behind the server."""

import json
import subprocess
import sys

import numpy as np
import pytest

import docause
from docause import InputError, Site, SiteError, Sites
from docause.sites.inside import column_transfer
from docause.sites.web.client import read_links
from docause.sites.web.server import Listener

ROWS = {
    "K": ["a", "b"] * 100,
    "X": ["a", "a", "b", "b"] * 50,
    "Rare": ["usual"] * 198 + ["Smith"] * 2,
    "Secret": ["ill", "well", "well", "ill", "well"] * 40,
    "Weight": [float(row) / 7 for row in range(200)],
    "id": [f"patient{row}" for row in range(200)],
}
VIEW = {"sinks": [], "session": None}
SCOPE = {"view": VIEW, "ancestors": ["K"], "needed": ["K"], "causes": []}


@pytest.fixture
def site():
    graph = "Secret -> K; Weight -> X; Rare"
    return Site(ROWS, shared="K", askable="X,Rare", graph=graph, key="id")


def post(site, step, as_peer=False, **fields):
    status, body = site.handle(step, json.dumps(fields).encode(), as_peer=as_peer)
    return status, body.decode()


@pytest.mark.parametrize(
    "asking",
    [
        lambda name: ("tabulate", {"tables": [["K", name]]}),
        lambda name: ("peel", {"sinks": [name]}),
        lambda name: ("claim", {"scope": SCOPE | {"causes": [name]}}),
        lambda name: ("examine", {"test": None, "questions": [["K", name]]}),
        lambda name: (
            "rate",
            {"score": None, "families": [{"child": "K", "parents": [], "candidates": [name]}]},
        ),
        lambda name: (
            "multiply",
            {"scope": SCOPE, "owned": ["K"], "keep": [name], "above": {}, "seed": 0},
        ),
    ],
)
def test_a_private_name_is_refused_just_as_an_unknown_one_is(site, asking):
    replies = {post(site, step, **own) for step, own in map(asking, ["Secret", "Secrets", "id"])}
    ((status, body),) = replies
    assert status == 403
    assert "Secret" not in body


def test_a_caller_is_only_offered_names_that_may_be_named(site):
    with pytest.raises(InputError, match="unknown shared or askable variable 'Secrets'") as error:
        docause.ask(Sites({"one": site}), "P(Secrets | do(K))")
    assert "'Secret'" not in str(error.value)


def test_a_failure_inside_is_named_only_in_the_log(site):
    with pytest.raises(SiteError, match="a private variable, which is continuous") as error:
        docause.ask(Sites({"one": site}), "P(X)")
    assert "Weight" not in str(error.value)
    assert "not sent: the column is Weight" in site.log


def test_a_rare_state_is_never_told_of(site):
    rare = json.loads(post(site, "hello")[1])["variables"]["Rare"]
    assert rare == {"states": ["usual"], "counts": None}
    assert post(site, "tabulate", tables=[["Rare"]])[0] == 451
    assert post(site, "pool")[0] == 403


def test_two_tables_never_differ_by_the_rows_with_a_gap():
    site = Site({"K": ROWS["K"], "X": [None, *ROWS["X"][1:]]}, shared="K,X")
    tables = json.loads(post(site, "tabulate", tables=[["K"], ["K", "X"]])[1])["tables"]
    assert tables[0]["counts"] == np.reshape(tables[1]["counts"], (2, 2)).sum(axis=1).tolist()


def test_a_transfer_never_leaves_just_a_handful_of_rows_unlinked(site):
    keys = np.sort(np.array([b"%016d" % row for row in range(200)]))
    assert (column_transfer._places(keys, keys) >= 0).all()
    assert (column_transfer._places(keys, keys[:-1]) < 0).sum() >= 20


def test_keys_travel_as_sorted_hashes_and_private_states_as_numbers():
    host = Site(
        {n: ROWS[n] for n in ("K", "X", "id")}, shared="K", askable="X", graph="X -> K", key="id"
    )
    lender = Site(ROWS, shared="K", graph="Secret -> K", key="id", release="Secret")
    sent, handle = [], host.handle
    host.handle = lambda step, body, **more: sent.append(body) or handle(step, body, **more)
    sites = Sites({"host": host, "lender": lender})
    with sites.visit() as visit:
        request = {"session": "s", "sender": "lender", "to": "host", "columns": [], "commit": True}
        assert post(lender, "lend", **request, scope=SCOPE, members=["K"]) == (
            200,
            '{"agreed":true}',
        )
        assert visit.greetings["lender"].releases == []
    deposit = json.loads(sent[-1])
    assert [(own["name"], own["states"]) for own in deposit["columns"]] == [
        ("lender#1", ["0", "1"])
    ]
    keys = column_transfer.unpacked(deposit["keys"], "S16")
    assert list(keys) == sorted(keys)
    assert not any(b"patient" in key for key in keys)
    assert post(host, "deposit", **deposit)[0] == 403


@pytest.mark.parametrize("body", [b"", b"[", b'{"tables": "Secret"}', b'{"tables": [], "x": 1}'])
def test_a_malformed_request_is_not_echoed(site, body):
    status, reply = site.handle("tabulate", body)
    assert (status, reply) == (422, b'{"error":"the request is malformed or past a limit"}')


def test_the_log_shows_each_table_that_was_sent(site):
    answer = docause.ask(Sites({"one": site}), "P(K)")
    (line,) = [line for line in site.log if "for multiply" in line]
    assert '"name":"K"' in line
    assert '"shares":[0.5' in line or '"shares":[0.4999' in line
    assert [row.value for row in answer.rows] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": "Kay"}, "shared: unknown column 'Kay'"),
        ({"shared": "K,id", "key": "id"}, "'id' is the key"),
        ({"shared": "K", "key": "X"}, "the key 'X' of data row 2 is the same as in row 1"),
        ({"shared": "K", "graph": "K -> Other"}, "graph: unknown column 'Other'"),
        ({}, "at least one shared column"),
    ],
)
def test_an_operators_slips(options, message):
    with pytest.raises(InputError, match=message):
        Site(ROWS, **options)


@pytest.mark.parametrize("host", ["0.0.0.0", "", "192.0.2.1", "clinic.invalid"])
def test_another_address_needs_tls_before_anything_is_bound(host):
    with pytest.raises(InputError, match="is not a loopback address, so it needs TLS"):
        Listener(host, 0, None, None)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('url = "http://clinic.invalid:1"', "not on loopback, so the token needs TLS"),
        ('url = "http://127.0.0.1.clinic.invalid"', "not on loopback"),
        ('url = "http://127.0.0.1@clinic.invalid"', "must look like"),
        ('url = "ftp://127.0.0.1"', "must look like"),
        ('url = "http://127.0.0.1:1"\ntimout = 3', "did you mean 'timeout'"),
        ("url = 5", "site 1: it needs url"),
        ("url =", "not TOML"),
    ],
)
def test_a_bad_list_of_sites_is_refused_while_it_is_read(tmp_path, entry, message):
    (tmp_path / "t").write_text("word\n")
    (tmp_path / "sites.toml").write_text(f'[[site]]\nname = "a"\ntoken_file = "t"\n{entry}\n')
    with pytest.raises(InputError, match=message):
        read_links(tmp_path / "sites.toml")


def test_without_the_extra_the_command_says_what_to_install():
    program = """
import sys
from docause.cli.main import run

class Absent:
    def find_spec(self, name, *_):
        if name in ("httpx", "fastapi", "uvicorn"):
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
print(run(["ask", "sites.toml", "P(Y)"]), run("site serve t --port 0 --token-file t".split()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["2", "2"]
    assert done.stderr.count("pip install '.[sites]'") == 2


@pytest.mark.parametrize(
    ("step", "old", "new"),
    [
        ("describe", b'"projected":[', b'"projected":[["K","->","K"]'),
        ("claim", b'"members":["K"]', b'"members":["Other"]'),
        ("multiply", b'"shares":[0.', b'"shares":[0.0'),
        ("multiply", b'"name":"K"', b'"name":"X"'),
    ],
)
def test_a_reply_that_is_well_formed_but_wrong_names_its_site(site, step, old, new):
    handle = site.handle

    def garbled(asked, body, **more):
        status, reply = handle(asked, body, **more)
        assert asked != step or old in reply
        return status, reply.replace(old, new) if asked == step else reply

    site.handle = garbled
    with pytest.raises(SiteError, match="site one: its answer makes no sense"):
        docause.ask(Sites({"one": site}), "P(K)")
