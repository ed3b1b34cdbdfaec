"""Market data as it crosses into the application: bars, timeframes and the feed that delivers them."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Struct, field

AuxKind = Literal["oi", "liq_long", "liq_short", "lsr"]

_MINUTES = {"1m": 1, "3m": 3, "5m": 5, "15m": 15, "30m": 30}
_MINUTES |= {"1h": 60, "2h": 120, "4h": 240, "6h": 360, "8h": 480, "12h": 720, "1d": 1440, "1w": 10_080}
TIMEFRAME_MS = {name: minutes * 60_000 for name, minutes in _MINUTES.items()}
_SPELLINGS = {name: name for name in _MINUTES} | {str(m): name for name, m in _MINUTES.items()}
_SPELLINGS |= {"1D": "1d", "1W": "1w"}
_FIRST_MONDAY = 4 * TIMEFRAME_MS["1d"]

_Times = TypeVar("_Times", bound=Any)  # a time, or an array of them


def canonical_timeframe(name: str) -> str:
    """Give the one spelling used inside livebot: "60" and "1h" are both "1h"."""
    try:
        return _SPELLINGS[name]
    except KeyError:
        raise ValueError(f"{name!r} is not a timeframe. Use one of {', '.join(TIMEFRAME_MS)}.") from None


def bar_open(time: _Times, step: int) -> _Times:
    """When the bar of `step` milliseconds that holds this time opened. Weeks open on Monday, and 1970 did not."""
    opened: _Times = time - (time - _FIRST_MONDAY if step == TIMEFRAME_MS["1w"] else time) % step
    return opened


def next_bar_open(time: int, step: int) -> int:
    """The first open at or after this time."""
    return bar_open(time + step - 1, step)


class Bar(Struct, frozen=True, array_like=True, gc=False):
    """One candle. `time` is its open, in Unix milliseconds."""

    time: int
    open: float
    high: float
    low: float
    close: float
    volume: float


class PoolPoint(Struct, frozen=True, omit_defaults=True, gc=False):
    """A pool's price at a boundary. The fields after `quote` are those of a swap candle that ends there."""

    source_time: int
    value: Decimal
    quote: str = ""  # the address of the token that it is priced in
    opened_at: int | None = None
    open: Decimal | None = None
    high: Decimal | None = None
    low: Decimal | None = None
    volume: Decimal | None = None  # in whole quote tokens


class MarketContext(Struct, omit_defaults=True):
    """Points of the other series that a strategy declared, oldest first. Repeating a point changes nothing."""

    timeframes: dict[str, list[Bar]] = field(default_factory=dict)
    aux: dict[str, dict[AuxKind, list[tuple[int, float]]]] = field(default_factory=dict)  # by timeframe
    funding: list[tuple[int, float]] = field(default_factory=list)
    volume_24h: list[tuple[int, float]] = field(default_factory=list)
    symbols: dict[str, list["ClosedBar"]] = field(default_factory=dict)  # other symbols' bars, with their own series
    pools: dict[str, list[PoolPoint]] = field(default_factory=dict)  # by the key of their source


class ClosedBar(Struct, frozen=True, array_like=True):
    """A bar that the venue has shown to be final, with whatever else became known by its close."""

    bar: Bar
    context: MarketContext | None = None


class MarketSink(Protocol):
    """Receives market data. Its methods return at once and do not raise."""

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        """The first delivery of a subscription, perhaps empty. It comes once the stream is subscribed."""

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        """Each later bar once and in order. A backfilled gap comes in one call."""

    def on_price(self, symbol: str, price: float) -> None:
        """The latest trade price, from the forming bar."""

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        """Why a due bar cannot be had from stream or REST, or None once bars flow again."""

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        """The open times of a run of bars that the venue cannot supply."""


class MarketFeed(Protocol):
    """Closed bars of one timeframe, for any number of symbols."""

    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        """Follow a symbol, before or during `run`.

        Its history is every bar that opened later than `after` or, without one, the last `warmup` bars.
        """

    def unsubscribe(self, symbol: str) -> None: ...

    async def run(self, sink: MarketSink) -> None:
        """Deliver until cancelled, outliving any network fault."""
