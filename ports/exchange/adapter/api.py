"""What a venue package provides.

On this side of the general port, a symbol is the venue's own id and a quantity is in the venue's own unit, contracts
or coins. Methods may raise whatever a reply of the wrong shape makes them raise.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import ClassVar, Protocol, Self

from ports.exchange.adapter.events import AccountEvent, Listing, MarketEvent, Trade
from ports.exchange.connection.messages import Action, Failure, Json, Request, Usage
from ports.exchange.connection.profile import VenueProfile
from ports.exchange.connection.rate_budget import Cost, Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.connection.transport import Socket
from ports.exchange.records import Point, SymbolSettings, Ticker
from ports.execution import (
    Cause,
    FundingPayment,
    Margin,
    MarginMode,
    OrderOrigin,
    OrderReport,
    OrderRequest,
    PositionReport,
    VenueTraits,
)
from ports.market import Bar
from ports.terms import MarginTier


class MarketList(Protocol):
    async def read(self) -> Listing: ...


class PublicApi(ABC):
    candle_page: ClassVar[int]
    topics_per_connection: ClassVar[int]
    pause_between_messages: ClassVar[float] = 0.0
    longest_silence: ClassVar[float] = 0.0  # seconds without a bar that a sound stream may show, where trades are few
    heartbeat: ClassVar[tuple[float, str] | None] = None  # seconds and frame, where protocol pings are not enough

    def __init__(self, client: RestClient) -> None:
        self.client = client

    @abstractmethod
    def former_id(self, base: str, quote: str) -> str:
        """The id that a contract had, for one that is no longer listed."""

    @abstractmethod
    async def candles(self, symbol: str, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        """Rows that open from `start` to `end` inclusive, or the newest; oldest first, a forming one included."""

    @abstractmethod
    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        """One page of "oi" (one side) or "lsr", stamped when measured, from `start` to `end` inclusive."""

    @abstractmethod
    async def open_interest(self, symbol: str) -> float:
        """One side's, now."""

    @abstractmethod
    async def funding_history(self, symbol: str, start: int, end: int) -> list[Point]:
        """Every settled rate from `start` to `end` inclusive."""

    @abstractmethod
    async def funding_rate(self, symbol: str) -> float: ...

    @abstractmethod
    async def tickers(self, symbol: str | None) -> dict[str, Ticker]: ...

    @abstractmethod
    async def margin_tiers(self, symbol: str) -> list[MarginTier]:
        """Empty where the venue publishes none, or only to a key and there is none."""

    @abstractmethod
    def kline_topic(self, symbol: str, timeframe: str) -> str: ...

    def liquidation_topic(self, symbol: str) -> str:
        """Where the venue streams `liquidations`."""
        raise NotImplementedError

    def for_connection(self) -> Self:
        """What words and reads one market connection. A venue whose frames depend on earlier ones gives a new one."""
        return self

    @abstractmethod
    def subscription(self, topics: Sequence[str], number: int, *, wanted: bool) -> Json:
        """One frame, or a list of them that gets one `SubscriptionReply`."""

    @abstractmethod
    def events(self, frame: Json) -> Sequence[MarketEvent]:
        """Also passes the frame's time to `client.clock.observe`."""


class AccountApi(ABC):
    traits: ClassVar[VenueTraits]
    acknowledges_only: ClassVar[bool] = False  # a reply says that a request was taken, not what became of it
    post_only_patience: ClassVar[float | None] = None  # seconds before a look-up, if not the usual wait for the stream
    batch_size: ClassVar[int] = 1
    fee_assets: ClassVar[tuple[str, ...]] = ()  # in which fees may be paid, beside the settlement currency
    dollar_assets: ClassVar[tuple[str, ...]] = ()  # fees in these count at face value
    keep_alive_seconds: ClassVar[float]
    order_socket_cost: ClassVar[Cost] = {}

    def __init__(self, client: RestClient) -> None:
        self.client = client
        self.hedged: dict[str, bool] = {}  # each symbol's position mode, as last seen

    # Orders

    @abstractmethod
    def request(self, action: Action, order: OrderRequest, *, hedge: bool) -> Request: ...

    async def hold_back(self, action: Action, order: OrderRequest, priority: Priority) -> Failure | None:
        """Called before `request`: get what wording the order needs, or say why it must not go now. Never slow."""
        return None

    async def follow_up(self, action: Action, order: OrderRequest, reply: Json | Failure) -> Json | Failure:
        """Called before `report`: read what the reply leaves out, without waiting for budget."""
        return reply

    def report(self, action: Action, order: OrderRequest, reply: Json) -> OrderReport:
        """The result in a reply, unless the venue `acknowledges_only`."""
        raise NotImplementedError

    def late_refusal(self, report: OrderReport) -> Cause | None:
        """Why an order that was acknowledged and ended unfilled counts as refused, if it does."""
        return None

    def batch(self, requests: Sequence[Request]) -> Request:
        raise NotImplementedError

    def unbatch(self, batch: Request, reply: Json) -> list[Json | Failure]:
        """Each item's reply, in the order of the requests."""
        raise NotImplementedError

    def socket_frame(self, request: Request, number: int) -> Json:
        raise NotImplementedError

    def socket_reply(self, frame: Json) -> tuple[int, Json | Failure, Sequence[Usage]]:
        raise NotImplementedError

    # Reads, as on `LiveExecutionPort`

    @abstractmethod
    async def look_up(self, order: OrderRequest) -> OrderReport | None: ...

    @abstractmethod
    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None: ...

    @abstractmethod
    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]: ...

    @abstractmethod
    async def positions(self) -> list[PositionReport]: ...

    @abstractmethod
    async def trades(self, symbol: str, since: int) -> list[Trade]:
        """Oldest first. Repeats are allowed."""

    @abstractmethod
    async def funding(self, since: int) -> list[FundingPayment]: ...

    @abstractmethod
    async def margin(self, settle: str) -> Margin: ...

    async def traded_symbols(self, since: int) -> set[str] | None:
        """Every symbol with a fill since then, and perhaps others. None if the venue cannot say."""
        return None

    async def keep_fresh(self) -> None:
        """Runs beside the streams, for what only this venue needs watched."""
        return

    # Settings

    @abstractmethod
    async def settings(self, symbol: str) -> SymbolSettings:
        """Never older than the last change made here."""

    @abstractmethod
    async def set_leverage(self, symbol: str, leverage: int) -> None: ...

    @abstractmethod
    async def set_margin(self, symbol: str, margin: MarginMode) -> None: ...

    # The private streams

    async def stream_url(self, url: str) -> str:
        """The address to connect to, for one of the hosts' `account_streams`."""
        return url

    async def log_in(self, socket: Socket, url: str) -> None:
        """Return once events flow. The default suits a stream whose address is its key."""
        return

    @abstractmethod
    async def keep_alive(self, socket: Socket) -> None:
        """Called every `keep_alive_seconds`. Raising replaces the stream."""

    @abstractmethod
    def events(self, frame: Json) -> Sequence[AccountEvent]:
        """Also passes the frame's time to `client.clock.observe`."""


class Venue(VenueProfile, frozen=True, kw_only=True):
    """A profile, and the venue's code that works on a connection made from it."""

    markets: Callable[[RestClient], MarketList]
    public: Callable[[RestClient], PublicApi]
    account: Callable[[RestClient], AccountApi] | None  # None where livebot does not trade
