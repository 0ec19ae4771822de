"""A group of sites as its caller sees it."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

from docause.base.errors import InputError
from docause.base.files import FilePath
from docause.base.names import in_order
from docause.sites.caller.visit import Visit
from docause.sites.protocol.links import SiteLink, check_count
from docause.stats.intervals import CONFIDENCE

if TYPE_CHECKING:
    from docause.sites.inside.site import Site


class Sites:
    """The sites that a sites.toml lists, or named `Site` values in this process.

    In one process, each site may send the columns that it releases to any of the others.
    """

    def __init__(self, sites: "FilePath | Mapping[str, Site]") -> None:
        if isinstance(sites, str | os.PathLike):
            from docause.sites.web.client import read_links

            links, place = read_links(sites), f"{sites}: "
        else:
            links, place = _local_links(sites), ""
        names = [link.name for link in links]
        if not names or len(set(names)) < len(names):
            raise InputError(f"{place}there must be at least one site, and each needs its own name")
        self.links = {name: links[names.index(name)] for name in in_order(names)}
        self.traffic = 0
        """The bytes that have passed between the caller and the sites."""

    def __repr__(self) -> str:
        return f"<Sites {', '.join(self.links)}>"

    @contextmanager
    def visit(self, confidence: float = CONFIDENCE) -> Iterator[Visit]:
        """Connections for one piece of work, so that threads can share the group."""
        links = {name: link.another() for name, link in self.links.items()}
        with ThreadPoolExecutor(len(links)) as threads:
            try:
                yield (visit := Visit(links, threads, confidence))
                visit.is_over = True
            finally:
                for link in links.values():
                    link.close()
                    self.traffic += link.traffic

    def validate(self) -> list[str]:
        """What keeps the sites' parts from forming one model. Empty if nothing does."""
        from docause.sites.caller.validation import problems

        with self.visit() as visit:
            return problems(visit)

    def separated(
        self,
        these: str | Iterable[str],
        those: str | Iterable[str],
        given: str | Iterable[str] = (),
    ) -> bool:
        """Whether the whole graph makes `these` independent of `those` once `given` are known."""
        from docause.graphs.separation import separated
        from docause.sites.caller.overview import Overview

        with self.visit() as visit:
            return separated(Overview.of(visit).graph, these, those, given)


def _local_links(sites: "Mapping[str, Site]") -> list[SiteLink]:
    from docause.sites.inside.site import LocalLink, Site

    if not isinstance(sites, Mapping) or not all(isinstance(s, Site) for s in sites.values()):
        raise InputError("Sites takes the path of a sites.toml, or a mapping from names to Sites")
    check_count(len(sites))
    for site in sites.values():
        site.peer_token = site.peer_token or secrets.token_hex(16)
        site.peers.update({n: LocalLink(n, peer, as_peer=True) for n, peer in sites.items()})
    return [LocalLink(name, site) for name, site in sites.items()]
