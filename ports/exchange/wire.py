"""The words in which a venue package and the general port talk to each other."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum, auto
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct, field

from ports.exchange.budget import Cost
from ports.execution import Cause, Fill, OrderReport, ReadFailed
from ports.market import Bar
from ports.rules import MarketRules

Json = Any
Action = Literal["place", "amend", "cancel"]

LONGEST_PAUSE = 120.0  # seconds that a rate limit can ask for, short of a ban


# What picking apart JSON of the wrong shape can raise.
MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError)


class Hosts(Struct, frozen=True):
    rest: str
    market_stream: str
    account_streams: tuple[str, ...]
    order_socket: str = ""  # empty where orders go over REST alone
    headers: dict[str, str] = field(default_factory=dict)  # on every REST request, for a demo that shares its host

    def at(self, base_url: str) -> "Hosts":
        """The same paths on another scheme and host."""
        base = urlsplit(base_url)
        rest = f"{base.scheme}://{base.netloc}"

        def moved(url: str) -> str:
            return url and rest.replace("http", "ws", 1) + urlsplit(url).path

        streams = tuple(map(moved, self.account_streams))
        return Hosts(rest, moved(self.market_stream), streams, moved(self.order_socket), self.headers)


class Request(Struct, frozen=True, gc=False):
    api: str  # ccxt's name for the family of endpoints, which decides the address and the signature
    method: str
    path: str
    params: dict[str, Json]
    cost: Cost
    socket_method: str = ""  # its name on the order socket, if it can go there
    batchable: bool = False  # with others for the same path
    frame: tuple[int, str] | None = None  # its number and text on the order socket, if it was signed ahead


class Trouble(Enum):
    """Why a request failed, where no `Cause` says it. All but `UNKNOWN` prove that it was not carried out."""

    UNKNOWN = auto()
    UNAVAILABLE = auto()
    RATE_LIMIT = auto()  # by the venue's own word
    BLOCKED = auto()  # turned away by a firewall or proxy, whose word binds nobody
    CLOCK = auto()  # the timestamp was refused
    POSITION_MODE = auto()  # the order was worded for the other one
    STALE_RULES = auto()  # a filter refused it
    UNCHANGED = auto()  # it asked for what is already so


class Failure(Struct, frozen=True):
    kind: Trouble | Cause
    reason: str
    wait: float = 1.0  # seconds before another try
    limits: tuple[str, ...] = ()  # which ones a `RATE_LIMIT` is about; none means all traffic
    answered: bool = True  # the reason is in the words of the other end
    unlisted_code: bool = False


class RequestFailed(ReadFailed):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.kind = failure.kind
        self.unlisted_code = failure.unlisted_code


class Impossible(ValueError):
    """The venue gave something that cannot be true. The message names it."""


class Usage(Struct, frozen=True, gc=False):
    limit: str
    used: int | None
    capacity: int | None = None


class Market(Struct, frozen=True, gc=False):
    id: str
    rules: MarketRules
    listed: int
    contract_size: Decimal = Decimal(1)  # in the base coin
    departed: bool = False  # delisted, whether or not the venue's list still shows it


class Unusable(Struct, frozen=True, gc=False):
    """A contract that is listed, but that livebot cannot trade."""

    id: str
    reason: str
    symbol: str = ""  # ccxt's, where a config might name it so


Listing = list[Market | Unusable]


class Trade(Struct, frozen=True, gc=False):
    """A fill whose fee is still in the asset that paid it."""

    fill: Fill
    fee_asset: str | None


class Wallet(Struct, frozen=True, gc=False):
    asset: str  # or SHARED_POOL
    balance: Decimal


class Notice(Struct, frozen=True):
    kind: str
    message: str


class StreamExpired(Struct, frozen=True):
    pass


class Missed(Struct, frozen=True):
    """Something happened that only a read of the account can tell."""


AccountEvent = Trade | OrderReport | Wallet | Notice | StreamExpired | Missed


class Kline(Struct, frozen=True, gc=False):
    topic: str
    bar: Bar
    closed: bool


class Liquidation(Struct, frozen=True, gc=False):
    topic: str
    series: Literal["liq_long", "liq_short"]
    value: float  # in the quote currency
    time: int


class Answer(Struct, frozen=True):
    """To a subscription."""

    id: int
    granted: bool


MarketEvent = Kline | Liquidation | Answer


@contextmanager
def parsing() -> Iterator[None]:
    """A reply of the wrong shape is a failed read, never an empty one."""
    try:
        yield
    except Impossible as error:
        raise ReadFailed(f"The exchange's reply gives {error}") from None
    except KeyError as error:
        raise ReadFailed(f"The exchange's reply cannot be read (at {error})") from None
    except MALFORMED as error:
        raise ReadFailed(f"The exchange's reply cannot be read ({type(error).__name__})") from None


def rows(payload: Json) -> list[Json]:
    if not isinstance(payload, list):
        raise TypeError("not a list")
    return payload


def flag(payload: Json) -> bool:
    if not isinstance(payload, bool):
        raise Impossible(f"{payload!r} for yes or no")
    return payload


def listing(listed: Iterable[Json], parse: Callable[[Json], Market | Unusable]) -> Listing:
    """Each row of a market list by itself, so that a bad one does not spoil the rest."""
    found: Listing = []
    for row in listed:
        try:
            found.append(parse(row))
        except MALFORMED as error:
            with suppress(*MALFORMED):
                found.append(Unusable(str(row["symbol"]), f"its rules cannot be read ({error!r})"))
    return found


def ordered_wait(seconds: str | float, longest: float) -> float | None:
    """A wait that the venue names, unless it is none that the venue could mean."""
    try:
        return max(float(seconds), 1.0) if 0 < float(seconds) <= longest else None
    except ValueError:
        return None


def plain(number: Decimal) -> str:
    """No exponent and no trailing zeros, which venues count as precision."""
    return f"{number.normalize():f}"


def delisting(time: int) -> str:
    return f"it will be delisted at {datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M} UTC"


def row_bar(row: Json) -> Bar:
    return Bar(int(row[0]), float(row[1]), float(row[2]), float(row[3]), float(row[4]), float(row[5]))


def time_windows(since: int, now: int, span: int) -> Iterator[tuple[int, int | None]]:
    """Inclusive windows that reach from `since` to the present.

    The last has no end and half a span to spare, so it finds records that are newer than `now`.
    """
    while since + span // 2 < now:
        end = min(since + span, now - span // 4)
        yield since, end - 1
        since = end
    yield since, None


def given(**params: Json) -> dict[str, Json]:
    return {name: value for name, value in params.items() if value is not None}
