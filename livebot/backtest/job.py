"""The worker's side of a config's backtest. The strategy's code runs here, and nowhere else."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct, field

from livebot.backtest.account import Terms
from livebot.backtest.metrics import Metrics
from livebot.backtest.replay import replay
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import Role
from livebot.book.book import Direction
from livebot.data.dataset import SymbolData
from livebot.data.timerange import ALL_TIME, TimeRange
from livebot.strategy.binding import admit
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.faults import InvalidConfig
from livebot.worker.job import Job
from ports.records import Event, Trade
from ports.rules import MarketRules

MOST_EVENTS = 100_000


class Plan(Struct, frozen=True):
    """One run over the job's data, which is a `SymbolData` for each symbol."""

    timeframe: str
    directions: tuple[Direction, ...]
    terms: Terms
    params: dict[str, Any]
    rules: Mapping[str, MarketRules] = field(default_factory=dict)
    window: TimeRange = ALL_TIME  # earlier bars are history


class Played(Struct):
    trades: list[Trade]
    events: list[Event]  # the first `MOST_EVENTS`
    equity: memoryview  # of native float64s, as bytes
    final_balance: float
    warnings: list[str]


class Scored(Struct):
    metrics: Metrics
    warnings: list[str]


class Verdict(Struct):
    """What the strategy declares with these parameters, or why it refuses them."""

    answer: StrategyInfo | str


def describe(job: Job, plan: Plan) -> Verdict:
    try:
        return Verdict(admit(job.make_strategy(), plan.params, plan.timeframe))
    except InvalidConfig as refusal:
        return Verdict(str(refusal))


def play(job: Job, plan: Plan) -> Played:
    result = _run(job, plan)
    equity = np.asarray(result.equity).data.cast("B")
    if len(result.events) > MOST_EVENTS:
        kept = f"Only the first {MOST_EVENTS:,} of {len(result.events):,} events were kept"
        result.warnings.append(f"{kept}. The trades, metrics and warnings are of the whole run.")
    return Played(result.trades, result.events[:MOST_EVENTS], equity, result.final_balance, result.warnings)


def score(job: Job, plan: Plan) -> Scored:
    result = _run(job, plan)
    return Scored(result.metrics, result.warnings)


def _run(job: Job, plan: Plan) -> BacktestResult:
    data = {symbol: _within(each, plan.window) for symbol, each in job.data.items()}
    cast = [
        (job.make_strategy(), Role(symbol, direction, plan.timeframe, plan.params, plan.params, plan.rules.get(symbol)))
        for symbol in data
        for direction in plan.directions
    ]
    return replay(cast, data, plan.terms, job.progress)


def _within(data: SymbolData, window: TimeRange) -> SymbolData:
    bars = data.bars[: data.bars.index_at(window.end)]
    return replace(data, bars=bars, warmup=max(data.warmup, bars.index_at(window.start)))
