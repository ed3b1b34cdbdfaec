"""What a command and its worker say to each other about a backtest. The command needs none of the engine."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct, field

from livebot.backtest.account import BacktestSettings
from livebot.backtest.excursions import Excursions
from livebot.book.book import Direction
from livebot.data.timerange import ALL_TIME, TimeRange
from livebot.strategy.calls import StrategyInfo
from livebot.totals import Metrics
from ports.records import Event, Trade

MOST_EVENTS = 100_000

OnProgress = Callable[[int, int], None]  # ticks of the clock done, and in all


class BacktestRequest(Struct, frozen=True):
    """One run over the job's data, which is a `SymbolData` for each symbol."""

    timeframe: str
    directions: tuple[Direction, ...]
    settings: BacktestSettings
    params: dict[str, Any]
    window: TimeRange = ALL_TIME  # earlier bars are history
    states: Mapping[str, str] = field(default_factory=dict)  # by runner, a live bot's saved states to go on from


class BacktestReply(Struct):
    trades: list[Trade]
    events: list[Event]  # the first `MOST_EVENTS`
    equity: memoryview  # of native float64s, as bytes
    final_balance: float
    warnings: list[str]
    excursions: Excursions
    worst_equity: memoryview
    liquidated: bool


class MetricsReply(Struct):
    metrics: Metrics
    warnings: list[str]


class DescribeReply(Struct):
    """For each request, what the strategy declares with its parameters, or why it refuses them."""

    answers: list[StrategyInfo | str]
