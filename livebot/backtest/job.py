"""The worker's side of a config's backtest. The strategy's code runs here, and nowhere else."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
from msgspec import Struct, field

from livebot.backtest.account import BacktestSettings
from livebot.backtest.excursions import Excursions
from livebot.backtest.portfolio_replay import replay_portfolio
from livebot.backtest.replay import replay
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import RunnerSpec
from livebot.book.book import Direction
from livebot.data.timerange import ALL_TIME, TimeRange
from livebot.strategy.base import Strategy
from livebot.strategy.binding import admit
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.declarations import require_one_direction
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.symbol_params import admit_all, params_of
from livebot.totals import Metrics
from livebot.worker.job import Job
from ports.records import Event, Trade

MOST_EVENTS = 100_000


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
    """What the strategy declares with these parameters, or why it refuses them."""

    answer: StrategyInfo | str


def describe(job: Job, request: BacktestRequest) -> DescribeReply:
    try:
        return DescribeReply(admit_all(job.make_strategy, request.params, job.symbol_params, request.timeframe))
    except InvalidConfig as refusal:
        return DescribeReply(str(refusal))


def play(job: Job, request: BacktestRequest) -> BacktestReply:
    result = _run(job, request)
    equity, worst = (np.asarray(curve).data.cast("B") for curve in (result.equity, result.worst_equity))
    if len(result.events) > MOST_EVENTS:
        kept = f"Only the first {MOST_EVENTS:,} of {len(result.events):,} events were kept"
        result.warnings.append(f"{kept}. The trades, metrics and warnings are of the whole run.")
    return BacktestReply(
        result.trades,
        result.events[:MOST_EVENTS],
        equity,
        result.final_balance,
        result.warnings,
        result.excursions,
        worst,
        result.liquidated,
    )


def score(job: Job, request: BacktestRequest) -> MetricsReply:
    result = _run(job, request)
    return MetricsReply(result.metrics, result.warnings)


def _run(job: Job, request: BacktestRequest) -> BacktestResult:
    data = {symbol: each.within(request.window) for symbol, each in job.data.items()}
    params = {symbol: params_of(symbol, request.params, job.symbol_params) for symbol in data}
    info = (
        admit_all(job.make_strategy, request.params, job.symbol_params, request.timeframe)
        if job.symbol_params
        else None
    )
    if isinstance(strategy := job.make_strategy(), PortfolioStrategy):
        require_one_direction(admit(job.make_strategy(), request.params, request.timeframe), request.directions)
        state = next((request.states[runner] for runner in sorted(request.states)), None)
        spec = RunnerSpec(
            "", request.directions[0], request.timeframe, request.params, request.params, state=state, info=info
        )
        return replay_portfolio(strategy, spec, data, request.settings, job.progress, job.symbol_params)
    make_strategy = cast(Callable[[], Strategy], job.make_strategy)
    specs = [
        RunnerSpec(
            symbol,
            direction,
            request.timeframe,
            params[symbol],
            params[symbol],
            state=request.states.get(f"{symbol}/{direction}"),
            info=info,
        )
        for symbol in data
        for direction in request.directions
    ]
    strategies = [(make_strategy(), spec) for spec in specs]
    return replay(strategies, data, request.settings, job.progress, make_strategy)
