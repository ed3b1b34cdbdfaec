"""How a runner calls a strategy, wherever that is hosted: an event and the book go in, commands and state come out."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, Protocol, runtime_checkable

from msgspec import Meta, Struct, field

from livebot.book.book import Book, Direction
from livebot.book.commands import Command, Label
from livebot.book.history import History
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.risk.limits import Capabilities
from ports.market import ClosedBar
from ports.pools import PoolSource
from ports.records import Trade

MAX_COMMANDS = 2_000
MAX_PORTFOLIO_COMMANDS = 10_000
MAX_FIGURES = 32
MAX_HISTORY_BARS = 100_000  # the daemon holds them for each runner
DEFAULT_WARMUP_BARS = 999  # with the first live bar, enough for `ma1000`

SeriesName = Literal["oi", "liq_long", "liq_short", "lsr", "funding", "volume_24h"]


class StrategyInfo(Struct, frozen=True):
    """What a strategy declares about itself, given its parameters."""

    name: str
    version: str
    capabilities: Capabilities = Capabilities()
    warmup_bars: int | None = None
    required_timeframes: dict[str, int] = field(default_factory=dict)
    required_series: dict[str, tuple[SeriesName, ...]] = field(default_factory=dict)  # by timeframe
    allowed_resolutions: tuple[str, ...] = ()
    backtest_columns: tuple[dict[str, str], ...] = ()
    backtest_chart_indicators: dict[str, tuple[str, ...]] = field(default_factory=dict)
    required_symbols: dict[str, int] = field(default_factory=dict)
    timeframes_at_close: tuple[str, ...] = ()
    portfolio: bool = False  # it is a `PortfolioStrategy`
    required_pools: dict[str, PoolSource] = field(default_factory=dict)
    # With `symbol_params`, `required_pools` has those of all symbols, and this each one's own. "" is any other.
    symbol_pools: dict[str, dict[str, PoolSource]] = field(default_factory=dict)

    def pools_of(self, symbol: str) -> dict[str, PoolSource]:
        return self.symbol_pools.get(symbol, self.symbol_pools.get("", self.required_pools))

    @property
    def bars_to_load(self) -> int:
        """How much history a bot fetches at its first start, of each symbol that it trades or reads."""
        own = DEFAULT_WARMUP_BARS if self.warmup_bars is None else self.warmup_bars
        return max([own, *self.required_symbols.values()])

    @property
    def history_limit(self) -> int:
        """How many bars a live or paper runner keeps."""
        return max(self.bars_to_load, DEFAULT_WARMUP_BARS) + 1


class _StrategyEvent(Struct, frozen=True, tag=True, tag_field="is"):
    pass


class Started(_StrategyEvent, frozen=True):
    """Calls no hook of its own. The first call of a runner that has no state runs `init`."""


class BarClosed(_StrategyEvent, frozen=True):
    """The last of the call's bars is the one to trade on."""


class OrderFilled(_StrategyEvent, frozen=True):
    order: FilledOrder


class OrderRejected(_StrategyEvent, frozen=True):
    order: RejectedOrder


class PositionClosed(_StrategyEvent, frozen=True):
    """Any exit, partial ones too. A stop loss also brings its fill, for `on_order_fill`, which is called first."""

    trade: Trade
    stop_fill: FilledOrder | None = None


class ExternalCommand(_StrategyEvent, frozen=True):
    command: Any


class TeardownBegan(_StrategyEvent, frozen=True):
    pass


StrategyEvent = Started | BarClosed | OrderFilled | OrderRejected | PositionClosed | ExternalCommand | TeardownBegan


Standing = Literal["current", "missing", "out"]  # of a portfolio's symbol; one is out until it has warmed up
Batch = dict[str, list[Command]]  # by symbol; see `CommandBatches`


class SymbolUpdate(Struct, omit_defaults=True):
    """What a portfolio is told of one of its symbols."""

    book: Book
    bar_index: int
    pool: str  # of the margin that backs it
    bars: list[ClosedBar] = field(default_factory=list)
    history: History | None = None  # replaces all that the instance holds
    standing: Standing = "current"
    leaving: bool = False
    tearing_down: bool = False


class PortfolioUpdate(Struct, omit_defaults=True):
    """The account, and the symbols that have changed since the last call. In a bootstrap, all of them."""

    time: int = 0  # when the current bars opened
    symbols: dict[str, SymbolUpdate] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    subject: str = ""  # the symbol that the event is about
    balances: dict[str, float] = field(default_factory=dict)  # by margin pool
    free_margins: dict[str, float] = field(default_factory=dict)
    unrealised: float = 0.0


class StrategyBootstrap(Struct):
    """All that a host needs to make a runner's strategy instance, at the start or after losing it."""

    symbol: str
    direction: Direction
    timeframe: str
    history: History
    state: str | None  # from the last reply that was taken; None for a runner that has never run
    portfolio: PortfolioUpdate | None = None


class Call(Struct, omit_defaults=True):
    runner: str
    event: StrategyEvent
    book: Book  # the host's own copy
    bar_index: int
    bars: list[ClosedBar] = field(default_factory=list)  # new since the last call; the bootstrap may repeat them
    price: float | None = None  # at which market orders appear to trade, if not the current close
    tearing_down: bool = False
    portfolio: PortfolioUpdate | None = None  # takes the place of `book` and `bars`


class Reply(Struct, tag=True, omit_defaults=True):
    state: str  # JSON that only the host reads
    commands: Annotated[list[Command], Meta(max_length=MAX_COMMANDS)] = field(default_factory=list)
    reason: Label | None = None  # why it acts or waits, in the strategy's words
    figures: Annotated[dict[Label, Label | float | None], Meta(max_length=MAX_FIGURES)] | None = None  # `dashboard`
    batches: list[Batch] = field(default_factory=list)  # a portfolio's commands
    reasons: dict[str, Label] = field(default_factory=dict)  # those that a portfolio gave for single symbols


class Failure(Struct, tag=True):
    """The call changed nothing: the instance is as the last `Reply` left it."""

    # "host" means that the strategy cannot be loaded, so the call was not made.
    # "state" means that the saved state does not fit the strategy.
    # "absent" means that the bot runs without a strategy on purpose, as for `flatten`.
    kind: Literal["raised", "timeout", "state", "host", "absent"]
    message: str


class StrategyHost(Protocol):
    @property
    def info(self) -> StrategyInfo: ...

    def call(self, call: Call, bootstrap: Callable[[], StrategyBootstrap]) -> Awaitable[Reply | Failure]:
        """Each runner has one call in flight at most. One that is lost through no fault of its own is made again.

        `bootstrap` is asked for whenever the host has no instance for the runner.
        """

    def forget(self, runner: str) -> None:
        """Drop the runner's instance, so that its next call takes a new bootstrap."""


@runtime_checkable
class QueueingHost(StrategyHost, Protocol):
    """A host in which calls wait for each other."""

    def hurry(self, runner: str) -> None:
        """A fill callback waits behind the runner's call in flight, which is therefore urgent too."""

    async def drained(self, seconds: float) -> None:
        """Wait until every call has been answered, but no longer than this."""
