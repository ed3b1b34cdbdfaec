"""A portfolio's backtest, fed one close at a time."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from livebot.backtest.account import BacktestSettings
from livebot.backtest.portfolio import PortfolioBacktest
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import RunnerSpec
from livebot.book.symbols import spelling_of
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from ports.market import ClosedBar
from ports.records import Event, Trade
from ports.terms import MarketTerms


class PaperPortfolio:
    """Makes the trades that `replay_portfolio` would make on the same bars."""

    def __init__(
        self,
        strategy: PortfolioStrategy,
        symbols: Iterable[str],
        spec: RunnerSpec,
        settings: BacktestSettings,
        terms: Mapping[str, MarketTerms] | None = None,
    ) -> None:
        known = {spelling_of(symbol): each for symbol, each in (terms or {}).items()}
        all_terms = {symbol: known.get(symbol, MarketTerms()) for symbol in map(spelling_of, symbols)}
        self._run = run = PortfolioBacktest(strategy, spec, all_terms, settings)
        self.strategy, self.portfolio = strategy, run.portfolio
        self._times: list[int] = []
        self._equity: list[float] = []
        self._started = False
        for member in run.members.values():
            member.is_listed = True
        run.regroup()
        self._start_if_warm()

    @property
    def trades(self) -> list[Trade]:
        return list(self._run.account.trades)

    @property
    def events(self) -> list[Event]:
        return list(self._run.account.events)

    def feed_closed_bars(self, bars: Mapping[str, ClosedBar]) -> None:
        """Fill what the bars reach, and call `on_bars`. A symbol that is left out is missing."""
        run, given = self._run, {spelling_of(symbol): closed for symbol, closed in bars.items()}
        time = self._time_of(given)
        for symbol, member in run.members.items():
            market, closed = member.market, given.get(symbol)
            member.mark_missing(False)
            member.has_bar = closed is not None
            member.is_warm = market.index + member.has_bar >= (run.info.warmup_bars or 0)
            if closed:
                market.append(closed)
                market.index -= 1  # the run moves on to the bar after its fills
                member.expect_funding(closed.context.funding if closed.context else [])
        run.regroup()
        self._times.append(time)
        self._equity.append(run.play(time))
        self._start_if_warm()

    def send(self, command: Any) -> None:
        """Call `on_external_command`, as `livebot send` does."""
        self._require_start()
        self._run.run_hook(partial(self.strategy.on_external_command, command))

    def teardown(self) -> None:
        """Call `on_teardown` for each symbol, as `livebot teardown` does. Entries are refused from now on."""
        self._require_start()
        for env in self.portfolio.envs.values():
            env.tearing_down = True
        for symbol in self.portfolio.envs:
            self._run.run_hook(partial(self.strategy.on_teardown, symbol))

    def result(self) -> BacktestResult:
        """The run so far. Open positions are in the equity, and not among the trades."""
        return self._run.account.result(list(self._times), list(self._equity))

    def finish(self) -> BacktestResult:
        """Call `on_end` and close what is open, as at the end of a backtest."""
        if self._started:
            self._run.finish()
        return self.result()

    def _time_of(self, bars: Mapping[str, ClosedBar]) -> int:
        if self._run.crashed:
            raise RuntimeError("The strategy raised partway through an earlier close, so this run cannot go on.")
        if unknown := bars.keys() - self._run.members.keys():
            raise ValueError(f"{min(unknown)} is not among the portfolio's symbols.")
        times = {closed.bar.time for closed in bars.values()}
        if len(times) != 1 or (self._times and min(times) <= self._times[-1]):
            raise ValueError("A close needs one bar or more, all of one time, which is later than the last.")
        return times.pop()

    def _start_if_warm(self) -> None:
        run = self._run
        most_bars = max((member.market.index + 1 for member in run.members.values()), default=0)
        if not self._started and most_bars >= (run.info.warmup_bars or 0):
            self._started = True
            run.start()

    def _require_start(self) -> None:
        if not self._started:
            raise RuntimeError("The strategy is not called before its warm-up ends.")
