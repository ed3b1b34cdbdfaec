"""The command's side of a config's backtest: it hands the run to a confined worker, and checks what comes back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from livebot.backtest.account import BacktestSettings
from livebot.backtest.buy_and_hold import buy_and_hold_pct
from livebot.backtest.job import BacktestReply, BacktestRequest
from livebot.backtest.replay import OnProgress, clock_of
from livebot.backtest.result import BacktestResult
from livebot.config.model import Config
from livebot.data.dataset import Candles, SymbolData, Times
from livebot.errors import UserError
from livebot.worker.jobs import JobWorker
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source, capture
from ports.market import TIMEFRAME_MS
from ports.terms import BASE_FEES, CONDITIONAL_LIMITS


def source_of(config: Config) -> Source:
    if config.strategy.llm:
        raise UserError(
            f"{config.file}: strategy.llm cannot be backtested. A model has seen the past, so results would mislead. "
            'Try it with "mode": "paper".'
        )
    return capture(config)


def request_for(config: Config, params: Mapping[str, Any]) -> BacktestRequest:
    fees = config.backtest.fees(BASE_FEES.get(config.exchange.id))
    settings = BacktestSettings(
        **config.backtest.model_dump(include={"initial_balance", "slippage", "use_funding"}),
        maker_rate=fees.maker,
        taker_rate=fees.taker,
        limits=config.risk.limits,
        leverage=config.leverage,
        isolated=config.margin_mode == "isolated",
        resting_rungs=config.resting_rungs,
        conditional_limit=CONDITIONAL_LIMITS.get(config.exchange.id),
    )
    return BacktestRequest(config.timeframe, tuple(config.directions), settings, dict(params))


def worker_for(config: Config, source: Source) -> JobWorker:
    """One worker tells what data the strategy needs, and then plays it."""
    # Empty candles make it import numpy now, before a file beside the strategy can take the name of a module.
    return JobWorker(source, Sandbox.of(config), Candles.of(()), data_follows=True)


def backtest_config(
    config: Config,
    worker: JobWorker,
    data: dict[str, SymbolData],
    *,
    states: Mapping[str, str] | None = None,
    on_progress: OnProgress | None = None,
) -> BacktestResult:
    """Run every direction of the config on every symbol of `data`.

    It empties `data`, so that the bars are not held in two processes.
    """
    source = worker.source
    request = replace(request_for(config, source.params), states=states or {})
    clock, symbols = clock_of(data), set(data)
    held = buy_and_hold_pct(data, clock)
    worker.hand_over(data)
    data.clear()
    reply = worker.run("livebot.backtest.job:play", request, returns=BacktestReply, on_progress=on_progress)
    if not _fits(reply, clock, TIMEFRAME_MS[config.timeframe], symbols):
        raise UserError(f"{source.main}: the backtest's result does not fit its data, so the strategy has altered it.")
    # In the reply they are not aligned.
    equity, worst = (np.frombuffer(curve).copy().data for curve in (reply.equity, reply.worst_equity))
    balances = request.settings.initial_balance, reply.final_balance
    return BacktestResult(
        reply.trades,
        reply.events,
        clock.data,
        equity,
        *balances,
        reply.warnings,
        worst_equity=worst,
        liquidated=reply.liquidated,
        buy_and_hold_pct=held,
        excursions=reply.excursions,
    )


def _fits(reply: BacktestReply, clock: Times, bar_ms: int, symbols: set[str]) -> bool:
    """Whether tables and charts can be drawn from a reply, which the strategy's code could have written."""
    last = int(clock.max(initial=0)) + bar_ms
    return len(reply.equity) == len(reply.worst_equity) == clock.nbytes and all(
        trade.symbol in symbols and 0 <= trade.entry_time <= trade.exit_time <= last for trade in reply.trades
    )
