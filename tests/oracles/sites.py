"""Groups of sites in one process, with a record of every message that leaves one."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np

from docause.sites.caller.group import Sites
from docause.sites.inside.site import Site
from docause.tables.table import Continuous


class Watched(Site):
    """A site that keeps what it replied, and what its peers sent it."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.replies, self.deposits = [], []

    def handle(self, step, body, *, as_peer=False, logged=True, **more):
        status, reply = super().handle(step, body, as_peer=as_peer, logged=logged, **more)
        if logged:
            self.replies.append(reply.decode())
            self.deposits += [body.decode()] * as_peer
        return status, reply


def words(text):
    """Every string of a JSON message, keys included."""
    found, pending = set(), [json.loads(text)]
    while pending:
        if isinstance(part := pending.pop(), dict):
            pending += [*part, *part.values()]
        elif isinstance(part, list):
            pending += part
        elif isinstance(part, str):
            found.update([part, *part.replace(",", " ").split()])
    return found


def keyed(table, seed=0):
    """The table with a column `id`, and its rows in another order."""
    ids = Continuous("id", np.arange(len(table), dtype=float))
    shuffled = np.random.default_rng(seed).permutation(len(table))
    return replace(table, columns=(*table.columns, ids)).take(shuffled)


def group(rows, parts, askable=(), *, given=True, release=(), **options):
    """A site for each part. Those numbered in `release` would lend any column."""
    held = Counter(name for part in parts for name in part.nodes)
    sites = {
        f"s{number}": Watched(
            keyed(rows.select(part.nodes), number),
            shared=[name for name in part.nodes if held[name] > 1],
            askable=[name for name in part.nodes if name in askable],
            graph=part if given else None,
            key="id",
            release=part.nodes if number in release else (),
            **options,
        )
        for number, part in enumerate(parts)
    }
    return Sites(sites), sites


def leaked(sites, names):
    """Those of the names that are in any message from a site."""
    sent = [text for site in sites.values() for text in site.replies + site.deposits]
    return sorted(set(names) & set().union(*map(words, sent)))
