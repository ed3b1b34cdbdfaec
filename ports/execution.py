"""The port through which livebot trades, and the outcomes in which it answers.

Symbols are ccxt's, quantities are in the base coin, and times are the venue's Unix milliseconds.
"""

from collections.abc import Collection
from decimal import Decimal
from enum import StrEnum
from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

from ports.rules import MarketRules

Side = Literal["long", "short"]
OrderSide = Literal["buy", "sell"]
# "stop" fires when the price moves the order's way (a buy above the market), "take_profit" against it.
OrderKind = Literal["limit", "market", "stop", "take_profit"]
MarginMode = Literal["cross", "isolated"]
Forced = Literal["liquidation", "adl", "settlement"]

SHARED_POOL = "account"


class OrderRequest(Struct, frozen=True, gc=False):
    """An order that already fits the symbol's rules."""

    client_id: str
    symbol: str
    kind: OrderKind
    position_side: Side
    reduces: bool  # an exit: the venue must never let it open a position
    quantity: Decimal
    price: Decimal | None = None  # the limit or the trigger
    post_only: bool = False
    immediate: bool = False  # a limit order that trades what it can at once, and never rests

    @property
    def side(self) -> OrderSide:
        return "buy" if (self.position_side == "long") != self.reduces else "sell"

    @property
    def conditional(self) -> bool:
        return self.kind in ("stop", "take_profit")


class OrderReport(Struct, frozen=True, gc=False):
    """An order as the venue sees it, the bot's own or not. Reports may come late, twice or out of order."""

    request: OrderRequest  # as it landed, which may be smaller than it was sent
    status: Literal["open", "firing", "done"]  # "done" promises that `filled` is final
    filled: Decimal
    order_id: str  # the id that its fills carry; empty while a conditional order has none
    time: int  # of its last change
    reason: str = ""  # why the venue ended it early


class Fill(Struct, frozen=True, gc=False):
    symbol: str
    trade_id: str  # unique within the symbol and leg
    order_id: str
    client_id: str | None  # None where the source does not say
    side: OrderSide
    leg: Side | None  # None on a one-way account
    quantity: Decimal
    price: Decimal
    fee: Decimal  # in the settlement currency
    time: int
    forced: Forced | None = None


class OrderOrigin(Struct, frozen=True, gc=False):
    """What the order behind a fill tells of it, where the fill itself does not."""

    client_id: str  # perhaps empty
    forced: Forced | None = None


class PositionReport(Struct, frozen=True, gc=False):
    symbol: str
    leg: Side | None  # None on a one-way account
    quantity: Decimal  # negative for a short
    entry_price: Decimal
    time: int  # of its last change
    liquidation_price: float | None = None  # the venue's own estimate, where it gives one


class FundingPayment(Struct, frozen=True, gc=False):
    id: str
    symbol: str
    amount: Decimal  # negative when paid
    time: int
    leg: Side | None = None  # None where the source does not say


class Margin(Struct, frozen=True, gc=False):
    """The collateral behind a settlement currency's contracts, as the venue values it in that currency or in USD."""

    pool: str  # the currency itself or, where all of the account's collateral is shared, SHARED_POOL
    balance: Decimal  # without unrealised profit
    available: Decimal  # free for new orders

    @property
    def currency(self) -> str:
        return "USD" if self.pool == SHARED_POOL else self.pool


class Cause(StrEnum):
    """Why a request was certainly not carried out, by what the caller should do next."""

    CROSSED = "crossed"  # the trigger price has been passed
    NOTHING_TO_REDUCE = "nothing_to_reduce"  # read the position again
    NOT_OPEN = "not_open"  # the order may have filled, or may not be visible yet: look it up
    NO_SLOT = "no_slot"  # too many conditional orders
    BUSY = "busy"  # the same request may pass after a pause
    INVALID = "invalid"  # this request will not pass: margin, filters, price band, exits only
    ACCOUNT = "account"  # no request will pass: key, permissions


class Accepted(Struct, frozen=True):
    """The venue confirmed the result. A mere acknowledgement is never reported as this."""

    report: OrderReport


class Deferred(Struct, frozen=True):
    """Not carried out, through no fault of the request: a rate limit, or a venue that cannot be reached."""

    retry_after: float
    reason: str


class Rejected(Struct, frozen=True):
    cause: Cause
    reason: str


class Unknown(Struct, frozen=True):
    """It may or may not have been carried out. Only a look-up can tell."""

    reason: str
    unlisted_code: bool = False  # the venue gave an error that livebot does not know: a refusal, if the order is absent


Outcome = Accepted | Deferred | Rejected | Unknown


class ReadFailed(Exception):
    """A read gave no answer, or only part of one. Nothing may be concluded from it."""


class KeyRefused(ReadFailed):
    """The venue does not accept the API key."""


class VenueTraits(Struct, frozen=True):
    """The facts about a venue that planning needs."""

    conditional_slots: int
    slots_per_symbol: bool  # otherwise the slots are the account's
    amends_stops: bool
    receive_window: float  # seconds after which a request that was sent can no longer start
    fill_history_ms: int
    settings_pace: tuple[int, float] | None = None  # so many symbols in so many seconds, where each costs a request
    hex_client_ids: bool = False  # a client id is exactly 32 hex digits
    entry_slots: int | None = None  # fewer of them for entries' stops, where the paper account stands for a real venue
    needs_stop_first: bool = True  # false for a venue inside the bot, such as the paper account
    # Of reduce-only stops. None where only the account itself can show it.
    keeps_stops: bool | None = None  # one stays whole when the position shrinks or closes
    limit_exits_block_stops: bool | None = None  # limit exits can keep one for part of the position from closing it


class AccountSink(Protocol):
    """Receives the private stream. Its methods return at once and do not raise."""

    def on_fill(self, fill: Fill) -> None: ...

    def on_order(self, report: OrderReport) -> None: ...

    def on_balance(self, pool: str, balance: Decimal) -> None:
        """A `Margin.pool`'s new balance. Any other name is one asset of a shared pool, which has to be read again."""

    def on_stream_ready(self) -> None:
        """The stream has connected or reconnected, so events may have been missed."""

    def on_venue_notice(self, kind: str, message: str) -> None:
        """Something that needs a person, such as a margin call or a drifting clock."""


class LiveExecutionPort(Protocol):
    """One account on one venue.

    `place`, `amend` and `cancel` never raise, never wait for rate budget, end within a bounded time, and never
    repeat a request that may have been carried out. Reads wait for budget and raise `ReadFailed`.
    """

    @property
    def traits(self) -> VenueTraits: ...

    def now(self) -> int:
        """The venue's clock: the later of its time endpoint, carried forward, and its newest message."""

    def rules(self, symbol: str) -> MarketRules:
        """The current rules, which the port keeps fresh. A symbol that left the venue keeps its last ones."""

    async def prepare(self, symbol: str, *, hedge: bool, leverage: int | None, margin: MarginMode | None) -> str | None:
        """Apply the settings that are given and read them back. `hedge` demands hedge mode, but never sets it.

        Returns what differs, if anything: which setting, as asked and as found. Exits work
        before this is called.
        """

    async def place(self, order: OrderRequest, *, can_wait: bool = False) -> Outcome:
        """Orders that are placed in one turn of the event loop may travel as a batch, each judged alone.

        An exit that `can_wait`, such as a stop that is being moved, leaves rate budget for those that cannot.
        """

    async def amend(self, order: OrderRequest, *, can_wait: bool = False) -> Outcome:
        """Give a resting stop this trigger and quantity. Called only where `traits.amends_stops`."""

    async def cancel(self, order: OrderRequest) -> Outcome:
        """`Accepted` carries the final filled amount."""

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        """Find an order by client id, open or finished. None is a miss, which a lagging venue also gives."""

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        """Who made the order behind a fill, or None on a miss."""

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        """Everyone's open orders, conditional ones included, on at least these symbols."""

    async def positions(self) -> list[PositionReport]:
        """Every position that is not flat."""

    async def fills(self, symbol: str, since: int) -> list[Fill]:
        """Everyone's fills from `since` on, oldest first, as far back as the venue keeps them."""

    async def funding(self, since: int) -> list[FundingPayment]: ...

    async def margin(self, settle: str) -> Margin: ...

    async def last_price(self, symbol: str) -> float:
        """Read now, apart from the streams, to confirm what they said."""

    async def run(self, sink: AccountSink) -> None:
        """Keep the private stream, order connection, clock and rules alive until cancelled."""

    def rebuild_stream(self) -> None:
        """Replace the private stream, which has been found to miss events."""


@runtime_checkable
class ListsTradedSymbols(Protocol):
    """A port that can look for fills on all symbols at once."""

    async def traded_symbols(self, since: int) -> set[str] | None:
        """Every symbol with a fill since then, and perhaps others. None if the venue cannot say."""


@runtime_checkable
class ReadsLeverage(Protocol):
    """A port that can tell the leverage which the account has, where the config sets none."""

    def leverage(self, symbol: str) -> float | None:
        """As `prepare` last read it."""


@runtime_checkable
class ReadsPositionMode(Protocol):
    def is_hedged(self, symbol: str) -> bool | None:
        """As `prepare` last read it."""
