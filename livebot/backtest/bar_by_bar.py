"""The backtest's runtime, fed one closed bar at a time."""

from collections.abc import Mapping
from typing import Any

from livebot.backtest.account import BacktestAccount, BacktestSettings, is_isolated
from livebot.backtest.adverse_moves import loss_on
from livebot.backtest.replay import runner_for
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import RunnerSpec
from livebot.book.averages import MaValues
from livebot.book.book import Direction
from livebot.book.market import OiProvider
from livebot.risk.limits import RiskLimits
from livebot.strategy.base import Strategy
from ports.execution import MarginMode
from ports.market import Bar, ClosedBar, MarketContext, canonical_timeframe
from ports.records import Event, Trade
from ports.terms import MarketTerms

_DEFAULT = BacktestSettings()


class PaperStrategyRunner:
    """Makes the trades that `run_backtest` would make on the same bars. Its options mean the same."""

    def __init__(
        self,
        strategy: Strategy,
        resolution: str = "1m",
        direction: Direction | None = None,
        *,
        initial_balance: float = _DEFAULT.initial_balance,
        maker_rate: float = _DEFAULT.maker_rate,
        taker_rate: float = _DEFAULT.taker_rate,
        slippage: float = 0.0,
        params: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        apply_funding_cost: bool = True,
        oi_provider: OiProvider | None = None,
        limits: RiskLimits | None = None,
        symbol: str = "",
        leverage: int | None = None,
        margin_mode: MarginMode = "cross",
        resting_rungs: int | None = None,
        terms: MarketTerms = MarketTerms(),  # noqa: B008 - it is frozen
    ) -> None:
        settings = BacktestSettings(
            initial_balance,
            maker_rate,
            taker_rate,
            slippage,
            apply_funding_cost,
            limits or RiskLimits(),
            leverage,
            is_isolated(margin_mode),
            resting_rungs,
        )
        timeframe = canonical_timeframe(resolution)
        spec = RunnerSpec(symbol, direction, timeframe, params or {}, config or {}, terms, oi_provider)
        self._account = BacktestAccount(settings)
        self._runner = runner_for(strategy, spec, self._account)
        self.strategy = strategy
        self.env = self._runner.env
        self._warmup_left = self._runner.info.warmup_bars or 0
        self._times: list[int] = []
        self._equity: list[float] = []
        self._worst_equity: list[float] = []
        self._events_drained = 0
        if not self._warmup_left:
            self._runner.start()

    @property
    def trades(self) -> list[Trade]:
        return list(self._account.trades)

    @property
    def _held_back(self) -> bool:
        return bool(self._warmup_left and self.env.direction)

    def feed_closed_bar(
        self,
        bar: Bar,
        ma_values: MaValues | None = None,
        volume_24h_usd: float | None = None,
        *,
        context: MarketContext | None = None,
    ) -> bool:
        """Fill what the bar reaches and call `on_bar`. False, and no change, for a bar that is not newer than the last.

        `context` brings other timeframes, auxiliary series and funding. `ma_values` replaces the averages.
        """
        runner, account, market = self._runner, self._account, self._runner.market
        if runner.crashed:
            raise RuntimeError("The strategy raised partway through an earlier bar, so this run cannot go on.")
        if not market.append(ClosedBar(bar, context)):
            return False
        if volume_24h_usd is not None:
            market.absorb(MarketContext(volume_24h=[(bar.time, volume_24h_usd)]))
        if context:
            runner.expect_funding(context.funding)
        self._times.append(bar.time)
        if self._warmup_left:
            self._equity.append(account.balance)
            self._worst_equity.append(account.balance)
            self._warmup_left -= 1
            if not self._warmup_left:
                runner.start()
            return True

        self.env.reason = None
        steps = runner.play([(market.index, bar, ma_values or market.averages())])
        market.index -= 1  # the runner moves on to the bar when its rules say so
        account.begin_bar(bar.time)
        account.open_pnl = next(steps)
        self._equity.append(account.balance + account.open_pnl)
        self._worst_equity.append(max(self._equity[-1] - loss_on(bar, [runner.adverse]), 0.0))
        next(steps)
        account.end_bar(bar.time)
        return True

    def send(self, command: Any) -> None:
        """Call `on_external_command`, as `livebot send` does."""
        if self._held_back:
            raise RuntimeError(f"The strategy is not called before its warm-up ends, in {self._warmup_left} bars.")
        self._runner.run_hook(lambda env: self.strategy.on_external_command(command, env))

    def drain_new_event_list(self) -> list[Event]:
        """The events since the last call."""
        events = self._account.events[self._events_drained :]
        self._events_drained += len(events)
        return events

    def result(self) -> BacktestResult:
        """The run so far. Open positions are in the equity, and not among the trades."""
        result = self._account.result(list(self._times), list(self._equity))
        if self.env.direction:
            result.worst_equity = list(self._worst_equity)
        if shortfall := self._runner.warmup_shortfall(len(self._times)):
            result.warnings.append(shortfall)
        return result

    def finish(self) -> BacktestResult:
        """Call `on_end` and close what is open, as at the end of a backtest."""
        if self._held_back:
            return self.result()
        if self._warmup_left:
            self._runner.start()
        self._runner.finish()
        return self.result()
