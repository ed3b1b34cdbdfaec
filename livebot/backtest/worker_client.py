"""The command's side of a config's backtest: it hands the run to a confined worker, and checks what comes back."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from livebot.backtest.account import BacktestSettings
from livebot.backtest.buy_and_hold import buy_and_hold_pct
from livebot.backtest.messages import BacktestReply, BacktestRequest, OnProgress
from livebot.backtest.result import BacktestResult
from livebot.config.model import Config
from livebot.data.dataset import Candles, SymbolData, clock_of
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
    run = WorkerBacktest(replace(request_for(config, worker.source.params), states=states or {}), data)
    worker.hand_over(data)
    data.clear()
    return run.play(worker, on_progress)


class WorkerBacktest:
    """One run. It keeps only what it needs of the data to check the reply, so the bars can be let go."""

    def __init__(self, request: BacktestRequest, data: Mapping[str, SymbolData]) -> None:
        data = {symbol: each.within(request.window) for symbol, each in data.items()}
        self._request, self._symbols, self._clock = request, set(data), clock_of(data)
        self._held_pct = buy_and_hold_pct(data, self._clock)

    def play(self, worker: JobWorker, on_progress: OnProgress | None = None) -> BacktestResult:
        """The worker has the data."""
        reply = worker.run("livebot.backtest.job:play", self._request, returns=BacktestReply, on_progress=on_progress)
        if not self._fits(reply):
            main = worker.source.main
            raise UserError(f"{main}: the backtest's result does not fit its data, so the strategy has altered it.")
        return BacktestResult(
            reply.trades,
            reply.events,
            self._clock.data,
            reply.equity.cast("d"),
            self._request.settings.initial_balance,
            reply.final_balance,
            reply.warnings,
            worst_equity=reply.worst_equity.cast("d"),
            liquidated=reply.liquidated,
            buy_and_hold_pct=self._held_pct,
            excursions=reply.excursions,
        )

    def _fits(self, reply: BacktestReply) -> bool:
        """Whether tables and charts can be drawn from a reply, which the strategy's code could have written."""
        last = int(self._clock.max(initial=0)) + TIMEFRAME_MS[self._request.timeframe]
        return len(reply.equity) == len(reply.worst_equity) == self._clock.nbytes and all(
            trade.symbol in self._symbols and 0 <= trade.entry_time <= trade.exit_time <= last for trade in reply.trades
        )
