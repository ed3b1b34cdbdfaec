"""The worker's side of a config's backtest. The strategy's code runs here, and nowhere else."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from livebot.backtest.messages import MOST_EVENTS, BacktestReply, BacktestRequest, DescribeReply, MetricsReply
from livebot.backtest.portfolio_replay import replay_portfolio
from livebot.backtest.replay import replay
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import RunnerSpec
from livebot.strategy.base import Strategy
from livebot.strategy.binding import admit
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.declarations import require_one_direction
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.symbol_params import admit_all, params_of
from livebot.worker.job import Job


def describe(job: Job, requests: Sequence[BacktestRequest]) -> DescribeReply:
    answers: list[StrategyInfo | str] = []
    for request in requests:
        job.progress(len(answers), len(requests))
        try:
            answers.append(admit_all(job.make_strategy, request.params, job.symbol_params, request.timeframe))
        except InvalidConfig as refusal:
            answers.append(str(refusal))
    return DescribeReply(answers)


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
