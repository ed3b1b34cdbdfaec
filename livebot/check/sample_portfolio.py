"""A portfolio's run over the sample market, in which each symbol has waves of its own."""

from typing import Any

from msgspec.structs import replace

from livebot.backtest.account import BacktestSettings
from livebot.backtest.portfolio_bar_by_bar import PaperPortfolio
from livebot.backtest.runner import RunnerSpec
from livebot.book.book import Book
from livebot.book.history import History
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.check.findings import SampleSetup
from livebot.check.sample_market import SampleMarket
from livebot.check.sample_run import RUNNER, Rehearsal
from livebot.strategy import calls
from livebot.strategy.command_buffer import new_id_in
from livebot.strategy.markets import market_for
from livebot.strategy.portfolio import Portfolio
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.worker.job import Job
from ports.market import ClosedBar
from ports.records import Trade

_SHIFT_BARS = 53  # between one symbol's waves and the next's


class SamplePortfolioRun(Rehearsal, PortfolioStrategy):
    """Stands in for the strategy in a paper portfolio, and passes each hook on to a `PortfolioSession`."""

    def __init__(self, job: Job, setup: SampleSetup, *, without_pools: bool = False) -> None:
        super().__init__(job, setup)
        info, timeframe = self.info, setup.timeframe
        self.name, self.capabilities, self.warmup_bars = info.name, info.capabilities, 1
        sampled = replace(info, required_pools={}) if without_pools else info
        self._samples = {
            symbol: SampleMarket(timeframe, sampled, setup.price, _SHIFT_BARS * number)
            for number, symbol in enumerate(sorted(setup.symbols))
        }
        self._markets = {symbol: market_for(info, symbol, timeframe) for symbol in self._samples}
        self._read = next(iter(self._samples.values()))  # whose context brings the `required_symbols`
        self._due: dict[str, ClosedBar] = {}  # the bars of the close that is being played
        for symbol, sample in self._samples.items():
            job.progress(0, 0)
            earlier = [sample.bar(index) for index in range(-info.bars_to_load - 1, 0)]
            context = sample.context(-1, len(earlier))
            context.symbols = self._read.context(-1, len(earlier)).symbols if info.required_symbols else {}
            self._markets[symbol].load(History(earlier, context))
        settings = BacktestSettings(setup.balance, limits=setup.limits)
        self._paper = PaperPortfolio(self, self._samples, RunnerSpec("", setup.direction, timeframe), settings)
        self._paper.feed_closed_bars({symbol: ClosedBar(each.bar(-1)) for symbol, each in self._samples.items()})

    @property
    def books(self) -> list[Book]:
        return [env.book for env in self._paper.portfolio.envs.values()]

    @property
    def trades(self) -> list[Trade]:
        return self._paper.trades

    def play_bar(self) -> None:
        self._job.progress(self.index, 0)
        index, symbols = self.index + 1, list(self._samples)
        read = self._read.context(index).symbols if self.info.required_symbols and not self.with_missing_bars else {}
        if self.with_missing_bars and len(symbols) > 1:
            del symbols[index % len(symbols)]
        self._due = {}
        for symbol in symbols:
            context = self._samples[symbol].context(index)
            context.symbols = read
            self._due[symbol] = ClosedBar(self._samples[symbol].bar(index), context)
        self._paper.feed_closed_bars({symbol: ClosedBar(closed.bar) for symbol, closed in self._due.items()})

    def tear_down(self) -> None:
        self._tearing_down = True
        self._paper.teardown()

    def init(self, portfolio: Portfolio) -> None:
        self._call(calls.Started(), portfolio)

    def on_bars(self, portfolio: Portfolio) -> None:
        self.index += 1
        for symbol, closed in self._due.items():
            self._markets[symbol].append(closed)
        self._call(calls.BarClosed(), portfolio)

    def on_order_fill(self, symbol: str, order: FilledOrder, portfolio: Portfolio) -> None:
        self._call(calls.OrderFilled(order), portfolio, symbol)

    def on_order_rejected(self, symbol: str, order: RejectedOrder, portfolio: Portfolio) -> None:
        if not self._tearing_down:
            self.rejections.append(order)
        self._call(calls.OrderRejected(order), portfolio, symbol)

    def on_position_closed(self, symbol: str, trade: Trade, portfolio: Portfolio) -> None:
        self._call(calls.PositionClosed(trade), portfolio, symbol)

    def on_teardown(self, symbol: str, portfolio: Portfolio) -> None:
        self._call(calls.TeardownBegan(), portfolio, symbol)

    def on_external_command(self, command: Any, portfolio: Portfolio) -> None:
        self._call(calls.Started(), portfolio)

    def _start_again(self) -> None:
        self._paper.send(None)

    def _call(self, event: calls.StrategyEvent, portfolio: Portfolio, subject: str = "") -> None:
        bars = self._due if isinstance(event, calls.BarClosed) else {}
        update, bootstrap = self._update(portfolio, bars), None
        update.subject = subject
        if RUNNER not in self._sessions:
            whole = self._update(portfolio, {})
            for symbol, news in whole.symbols.items():
                news.history = self._markets[symbol].export()
            setup = self._setup
            bootstrap = calls.StrategyBootstrap("", setup.direction, setup.timeframe, History(), self._saved, whole)
        price = portfolio[subject].price if subject else None
        reply = self._answer(calls.Call(RUNNER, event, Book(), self.index, price=price, portfolio=update), bootstrap)
        for batch in reply.batches:
            with portfolio.group():
                for symbol, commands in batch.items():
                    env = portfolio[symbol]
                    for new_id in filter(None, map(new_id_in, commands)):
                        env.book.last_id = int(new_id[1:])
                    self._pass_on(commands, env)

    def _update(self, portfolio: Portfolio, bars: dict[str, ClosedBar]) -> calls.PortfolioUpdate:
        balance, envs = portfolio.get_balance(), portfolio.envs
        update = calls.PortfolioUpdate(
            portfolio.time,
            balances={"": balance},
            free_margins={"": next(iter(envs.values())).get_free_margin()},
            unrealised=portfolio.get_equity() - balance,
        )
        for symbol, env in envs.items():
            update.symbols[symbol] = calls.SymbolUpdate(
                env.book.copy(),
                env.bar_index,
                pool="",
                bars=[bars[symbol]] if symbol in bars else [],
                standing="missing" if symbol in portfolio.missing else "current",
                tearing_down=self._tearing_down,
            )
        return update
