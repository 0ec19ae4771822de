"""The way to one site. The protocol is the same whether the site is in this process or not."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TypeVar

from docause.base.errors import LimitError
from docause.sites.errors import SiteError, WithheldError
from docause.sites.protocol.wire import WITHHELD, Failure, Message, step_of

Reply = TypeVar("Reply", bound=Message)

MAX_SITES = 200


def check_count(sites: int, place: str = "") -> None:
    """Refuse a group of too many sites."""
    if sites > MAX_SITES:
        raise LimitError(f"{place}there are {sites:,} sites; the limit is {MAX_SITES}")


class SiteLink(ABC):
    """Sends requests to one site and checks the form of its replies."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.traffic = 0
        """The bytes of all requests and replies so far."""

    @property
    @abstractmethod
    def token(self) -> str:
        """The secret that this end shares with the site."""

    @abstractmethod
    def another(self) -> "SiteLink":
        """A link to the same site, which can be used and closed apart from this one."""

    @abstractmethod
    def post(self, step: str, body: bytes, *, patient: bool) -> tuple[int, bytes]:
        """The status and the body of the reply. `patient` marks a step that learns."""

    @abstractmethod
    def close(self) -> None:
        """End any request under way."""

    def call(self, request: Message, reply: type[Reply], *, patient: bool = False) -> Reply:
        """The reply to a request, or a SiteError."""
        sent = request.encoded()
        status, body = self.post(step_of(type(request)), sent, patient=patient)
        self.traffic += len(sent) + len(body)
        try:
            if status == 200:
                return reply.decoded(body)
            reason = Failure.decoded(body).error.replace(self.token, "***")
        except ValueError:
            raise self.nonsense(f"status {status}, and no message of the protocol") from None
        raise (WithheldError if status == WITHHELD else SiteError)(f"site {self.name}: {reason}")

    def nonsense(self, fault: str) -> SiteError:
        """The error for a reply that can't be right."""
        return SiteError(f"site {self.name}: its answer makes no sense ({fault})")

    def check_names(self, names: Iterable[str], known: Iterable[str]) -> None:
        """Refuse a reply that speaks of other variables than these."""
        if not set(names) <= set(known):
            raise self.nonsense("it speaks of a variable that has no place there")
