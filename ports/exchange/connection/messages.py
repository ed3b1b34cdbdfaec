"""A request to a venue, the hosts that it goes to, and the ways in which it can fail."""

import re
from enum import Enum, auto
from typing import Any, Literal

from msgspec import Struct

from ports.exchange.connection.rate_budget import Cost
from ports.execution import Cause, ReadFailed

Json = Any
Action = Literal["place", "amend", "cancel"]

# What picking apart JSON of the wrong shape can raise.
MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)
_ORIGIN = re.compile(r"^\w+://[^/?]*")


class Hosts(Struct, frozen=True):
    """The sockets' addresses. ccxt gives each REST request its own."""

    market_stream: str = ""  # empty where bars are polled
    account_streams: tuple[str, ...] = ()
    order_socket: str = ""  # empty where orders go over REST alone

    def at(self, base_url: str) -> "Hosts":
        base = base_url.replace("http", "ws", 1)
        streams = tuple(moved(url, base) for url in self.account_streams)
        return Hosts(moved(self.market_stream, base), streams, moved(self.order_socket, base))


def moved(url: str, base_url: str) -> str:
    """The same path and query on another scheme and host."""
    return _ORIGIN.sub(lambda _: base_url, url)


class Request(Struct, frozen=True, gc=False):
    api: str  # ccxt's name for the family of endpoints, which decides the address and the signature
    method: str
    path: str
    params: Json  # a dict or, for some batches, a list
    cost: Cost
    socket_method: str = ""  # its name on the order socket, if it can go there
    batchable: bool = False  # with others for the same path


class FailureKind(Enum):
    """Why a request failed, where no `Cause` says it. All but `UNKNOWN` prove that it was not carried out."""

    UNKNOWN = auto()
    UNAVAILABLE = auto()
    RATE_LIMIT = auto()  # by the venue's own word
    BLOCKED = auto()  # refused by a firewall or proxy, so the venue has ordered no wait
    CLOCK = auto()  # the timestamp was refused
    POSITION_MODE = auto()  # the order was worded for the other one
    STALE_RULES = auto()  # a filter refused it
    UNCHANGED = auto()  # it asked for what is already so


class Failure(Struct, frozen=True):
    kind: FailureKind | Cause
    reason: str
    wait: float = 1.0  # seconds before another try
    limits: tuple[str, ...] = ()  # which ones a `RATE_LIMIT` is about; none means all traffic
    answered: bool = True  # the reason is the server's own text
    unlisted_code: bool = False


class RequestFailed(ReadFailed):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.kind = failure.kind
        self.unlisted_code = failure.unlisted_code


class Usage(Struct, frozen=True, gc=False):
    limit: str
    used: int | None
    capacity: int | None = None
