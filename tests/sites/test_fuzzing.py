"""Damaged requests, replies and lists of sites: each gets a refusal, and none a failure."""

import json
import os
import random
from contextlib import suppress

import pytest

import docause
from docause import Graph, InputError, Site, SiteError, Sites, split_graph
from docause.sites.protocol.wire import Failure
from docause.tables.combining import concat
from tests.capped import refusal, run_capped
from tests.fuzzing import mutations
from tests.oracles.effects import World
from tests.oracles.sites import group

ROUNDS = int(os.environ.get("DOCAUSE_FUZZ", "1"))
GRAPH = Graph.parse("X -> M; M -> K; X <-> K; P -> K; K -> Y; Q -> K; Q -> Y; Y -> Z")
DAG = Graph.parse("X -> M; M -> K; P -> K; K -> Y; Q -> Y; Y -> Z")
ROWS = World(DAG, 1).rows(1500)
HALVES = [list("XMKP"), list("KYQZ")]
ODD = [None, True, 0, -1, 1, 2, 2**53, 0.5, 1e308, "", "K", "Y", "P", "s0", "s1#1", "--", [], {}]


def lending():
    sites, each = group(ROWS, split_graph(GRAPH, HALVES), "XYZ", release=[0, 1], least_rows=1)
    return sites, each, lambda: (docause.ask(sites, "P(Y | do(X))"), sites.validate())


def learning():
    sites, each = group(ROWS, split_graph(DAG, HALVES), "XYZ", given=False, release=[0, 1])
    return sites, each, lambda: docause.learn(sites, method="pc")


def planning():
    parts = [Graph.parse("X -- M; M -- K; P"), Graph.parse("K -- Y; Y -- Z; Q")]
    sites, each = group(ROWS, parts, "XYZ")
    return sites, each, lambda: (docause.plan(sites), docause.ask(sites, "P(Z | do(K))"))


def summing(**options):
    rows = ROWS.select("KYQ")
    each = {
        f"s{at}": Site(rows.take(slice(at, None, 2)), shared="K,Y,Q", **options) for at in (0, 1)
    }
    sites = Sites(each)
    return sites, each, lambda: docause.ask(sites, "P(Y | do(K))", hidden_causes=True, effort=0)


def pooling():
    return summing(counts="K,Y,Q")


def trying():
    rows = ROWS.select("KYQ")
    tried = docause.read_table({name: list(rows[name]) for name in "KYQ"}, do=["Q"])
    each = {f"s{at}": Site(concat([rows, tried]), shared="K,Y,Q") for at in (0, 1)}
    sites = Sites(each)
    return sites, each, lambda: docause.learn(sites, method="pc")


STORIES = [lending, learning, planning, summing, pooling, trying]


def damaged(body, chance):
    """The message with one value changed, repeated, dropped or swapped for another of its own."""
    places, pending = [], [root := [json.loads(body)]]
    while pending:
        own = pending.pop()
        for key in own if isinstance(own, dict) else range(min(len(own), 4)):
            places.append((own, key))
            pending += [own[key]] * isinstance(own[key], dict | list)
    own, key = chance.choice(places)
    alike = [a[b] for a, b in places if type(a[b]) is type(own[key])]
    options = [chance.choice(ODD), chance.choice(alike), chance.choice(alike)]
    if isinstance(own[key], list | str):
        options += [own[key] * 2, own[key][1:], own[key][:-8], own[key][::-1]]
    own[key] = json.loads(json.dumps(chance.choice(options)))
    return json.dumps(root[0]).encode()


def through(site, change):
    handle = site.handle
    site.handle = lambda step, body, **more: change(handle, step, body, **more)


@pytest.mark.parametrize("story", STORIES)
def test_no_request_makes_a_site_fail(story):
    (_, each, work), sent, chance = story(), {}, random.Random(0)

    def recorded(handle, step, body, **more):
        sent.setdefault((step, len(body) // 40), (handle, body, more))
        return handle(step, body, **more)

    for site in each.values():
        through(site, recorded)
    work()
    for (step, _), (handle, body, more) in list(sent.items()):
        texts = [text.encode() for text in mutations([body[:3000].decode()], 3 * ROUNDS)]
        for bad in texts + [damaged(body, chance) for _ in range(6 * ROUNDS)]:
            status, reply = handle(step, bad, **more)
            assert status != 500, (step, bad[:600], handle.__self__.log[-2])
            assert status == 200 or Failure.decoded(reply).error


@pytest.mark.parametrize("story", STORIES)
def test_no_reply_makes_a_caller_fail(story):
    (_, each, work), chance, turns = story(), random.Random(0), {"now": 0, "bad": -1}

    def garbled(handle, step, body, **more):
        status, reply = handle(step, body, **more)
        assert status != 500, (step, handle.__self__.log[-2])
        turns["now"] += 1
        return status, damaged(reply, chance) if turns["now"] == turns["bad"] else reply

    through(each["s1"], garbled)
    work()
    count = turns["now"]
    for _ in range(8 * ROUNDS):
        turns.update(now=0, bad=chance.randint(1, count))
        with suppress(SiteError, InputError):
            work()


def test_no_list_of_sites_gives_a_traceback(tmp_path):
    """The lists are only read, so nothing is contacted."""
    (tmp_path / "t").write_text("word\n")
    entry = '[[site]]\nname = "{}"\nurl = "{}://127.0.0.1:1/a"\ntoken_file = "t"\ntimeout = 1.5\n'
    texts = [entry.format("a", "http") + entry.format("b", "https") + 'ca_file = "t"\n']
    texts.append(entry.format("a", "http") + entry.format("b", "http").replace(":1", ":2"))
    words, read = ["\\u0000", "[" * 2000, "{a=" * 2000, "[::1]", "a" * 300, "..", "1979-05-27"], 0
    for text in mutations(texts, 300 * ROUNDS, words=words):
        (tmp_path / "sites.toml").write_text(text, encoding="utf-8")
        with suppress(InputError):
            read += bool(Sites(tmp_path / "sites.toml").links)
    assert read


@pytest.mark.parametrize(
    ("step", "fields"),
    [
        ("tabulate", {"tables": [["K", "K"]]}),
        ("begin", {"session": "s", "shared": ["K"], "method": "guess", "seed": 0}),
        ("deposit", {"keys": "not base 64", "columns": []}),
        ("deposit", {"keys": "", "columns": [{"name": "A", "states": None, "cells": ""}]}),
        ("compare", {"session": "s", "ticket": "\u00e9", "edges": []}),
    ],
)
def test_requests_that_once_made_a_site_fail(step, fields):
    site, as_peer = Site(ROWS, shared="K"), step in ("deposit", "compare")
    deposit = {"session": "s", "ticket": "t", "keys": "", "columns": [], "variables": []}
    deposit |= {"edges": [], "firm": False}
    assert site.handle("deposit", json.dumps(deposit).encode(), as_peer=True)[0] == 200
    body = json.dumps(deposit | fields if step == "deposit" else fields).encode()
    assert site.handle(step, body, as_peer=as_peer)[0] in (403, 422)


def test_a_site_that_cannot_log_sends_nothing():
    def full(_):
        raise OSError("no space left")

    site = Site(ROWS, shared="K")
    site.write = full
    with pytest.raises(SiteError, match="site one: it can't write its log"):
        docause.ask(Sites({"one": site}), "P(K)")


def test_requests_past_the_limits_are_refused_within_caps():
    program = """
import json, numpy as np, docause
names = [f"V{n}" for n in range(30)]
rows = dict(zip(names, np.random.default_rng(0).integers(0, 4, (30, 200))))
site = docause.Site(rows, shared=names)
family = {"child": "V0", "parents": [], "candidates": names[1:]}
for step, body in [
    ("tabulate", json.dumps({"tables": [names]})),
    ("tabulate", json.dumps({"tables": [["V0"]] * 4001})),
    ("rate", json.dumps({"score": None, "families": [family] * 1000})),
    ("hello", "[" * 1_000_000),
]:
    print(site.handle(step, body.encode())[0])
"""
    assert run_capped(program).stdout.split() == ["413", "422", "413", "422"]


def test_too_many_sites_are_refused_within_caps(tmp_path):
    entry = '[[site]]\nname = "s{0}"\nurl = "http://127.0.0.1:{0}"\ntoken_file = "t"\n'
    (tmp_path / "sites.toml").write_text("".join(map(entry.format, range(1, 5001))))
    assert "5,000 sites; the limit is 200" in refusal("docause.Sites('sites.toml')", cwd=tmp_path)
