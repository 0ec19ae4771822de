"""One piece of work with a group of sites: their greetings, and requests to several at once."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import cached_property

from docause.base.errors import InputError, unknown_name
from docause.base.names import in_order
from docause.sites.errors import IN_BANDS
from docause.sites.protocol.links import Reply, SiteLink
from docause.sites.protocol.messages import GIVEN, SAVED, Greeting, Hello
from docause.sites.protocol.wire import Message


class Visit:
    """Asks several sites at once. The first failure ends the work, so no answer is partial."""

    def __init__(
        self, links: Mapping[str, SiteLink], threads: ThreadPoolExecutor, confidence: float
    ) -> None:
        self.links, self._threads = links, threads
        self.confidence = confidence
        """The level of the intervals."""
        self.is_over = False
        """A result may still ask then, for the reason for an edge."""
        self.greetings = self.gather(dict.fromkeys(links, Hello()), Greeting)
        self.members = [name for name, own in self.greetings.items() if own.variables]
        """The sites that have a table."""
        if not self.members:
            raise InputError("none of the sites has a table")
        self.holders: dict[str, list[str]] = {}
        for site, greeting in self.greetings.items():
            links[site].check_names([*greeting.shared, *greeting.releases], greeting.variables)
            for name in greeting.variables:
                self.holders.setdefault(name, []).append(site)
        self._check_spelling()

    def gather(
        self, requests: Mapping[str, Message], reply: type[Reply], *, patient: bool = False
    ) -> dict[str, Reply]:
        """Each site's reply to its own request."""
        if self.is_over:
            with ExitStack() as stack:
                links = {s: stack.enter_context(closing(self.links[s].another())) for s in requests}
                return {s: links[s].call(requests[s], reply, patient=True) for s in requests}
        calls = {
            site: self._threads.submit(self.links[site].call, request, reply, patient=patient)
            for site, request in requests.items()
        }
        if wait(calls.values(), return_when=FIRST_EXCEPTION).not_done:
            wait(calls.values(), timeout=0.2)  # so that of several failures the same one is named
        for call in calls.values():
            if call.done():
                call.result()
        return {site: call.result() for site, call in calls.items()}

    def at(self, site: str, names: Iterable[str]) -> list[str]:
        """Those of the names that a site holds."""
        return [name for name in names if name in self.greetings[site].variables]

    def check_named(self, names: Iterable[str]) -> None:
        """Refuse a variable that no site lets callers name."""
        for name in names:
            if name not in self.holders:
                raise unknown_name("shared or askable variable", name, in_order(self.holders))

    def check_countable(self, names: Iterable[str]) -> None:
        """Refuse a variable that a question can't name: unknown, continuous or with rare states."""
        for name in names:
            self.check_named([name])
            if (states := self.states(name)) is None:
                raise InputError(f"{name} is continuous: {IN_BANDS}")
            if not states:
                raise InputError(
                    f"no site tells the states of {name}: they are too rare (--least-rows) or too "
                    "many (--most-states)"
                )

    @cached_property
    def by_rows(self) -> bool:
        """Whether the sites hold different rows of the same columns, not different columns."""
        own = [self.greetings[site] for site in self.members]
        if any(one.variables.keys() != own[0].variables.keys() for one in own):
            return False
        if not any(one.has_private for one in own):
            return True
        same = all((one.rows, one.variables) == (own[0].rows, own[0].variables) for one in own)
        return not same and not any(one.links_rows or one.graph in (GIVEN, SAVED) for one in own)

    @property
    def has_fixed_graphs(self) -> bool:
        """Whether every site was started with its part, so that there is nothing to learn."""
        return all(self.greetings[site].graph in (GIVEN, SAVED) for site in self.members)

    @property
    def learners(self) -> list[str]:
        """The sites whose part is learned from rows, and so is evidence and not an assumption."""
        return [site for site in self.members if self.greetings[site].graph != GIVEN]

    def states(self, name: str) -> tuple[str, ...] | None:
        """The states that any site has for a variable. None if it is continuous."""
        found = {site: self.greetings[site].variables[name].states for site in self.holders[name]}
        coded = [site for site, states in found.items() if states is not None]
        if coded and len(coded) < len(found):
            other = next(site for site in found if site not in coded)
            raise InputError(
                f"{name} is categorical at site {coded[0]} but continuous at site {other}; "
                "start them with the same --categorical or --continuous"
            )
        _check_states(name, {site: found[site] or [] for site in coded})
        return merged([found[site] or [] for site in coded]) if coded else None

    def _check_spelling(self) -> None:
        seen: dict[str, str] = {}
        for name in self.holders:
            other = seen.setdefault(name.casefold(), name)
            if not set(self.holders[name]) & set(self.holders[other]):
                raise InputError(
                    f"site {self.holders[other][0]} has {other} and site {self.holders[name][0]} "
                    f"has {name}; a variable must be spelled alike everywhere"
                )


def merged(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Every state in the lists: in the order of the longest, if that has them all."""
    every, longest = in_order(state for own in lists for state in own), max(lists, key=len)
    return tuple(longest) if len(longest) == len(every) else every


def _check_states(name: str, states: Mapping[str, Sequence[str]]) -> None:
    """Refuse one state in two letter cases, unless some site keeps such states apart itself."""
    if any(len({state.casefold() for state in own}) < len(own) for own in states.values()):
        return
    seen: dict[str, tuple[str, str]] = {}
    for site, own in states.items():
        for state in own:
            first, spelled = seen.setdefault(state.casefold(), (site, state))
            if spelled != state:
                raise InputError(
                    f"{name} has the state {spelled!r} at site {first} and {state!r} at site "
                    f"{site}; a state must be spelled alike everywhere"
                )


def new_session() -> str:
    """A name for one exchange."""
    return secrets.token_hex(8)
