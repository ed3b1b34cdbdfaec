"""One symbol of a portfolio's backtest: a runner under the live rules, whose commands come from the portfolio."""

from collections.abc import Callable, Iterable
from typing import Protocol

from livebot.backtest.account import BacktestAccount
from livebot.backtest.live_rules import LiveRulesRunner
from livebot.backtest.runner import RunnerSpec
from livebot.book.apply import apply_command, entry_of
from livebot.book.averages import MaValues
from livebot.book.book import Entry, position_id_of
from livebot.book.commands import Command, NewEntry
from livebot.book.indicators import Columns
from livebot.book.market import MISSING_BAR, WARMING_UP
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.risk.groups import UNWOUND, GroupLeg
from livebot.strategy.base import BaseStrategy, Strategy, overrides
from livebot.strategy.calls import OrderFilled, OrderRejected, PositionClosed
from livebot.strategy.env import TradingEnv
from livebot.strategy.notify import BookEvent
from ports.market import Bar
from ports.records import Trade


class Host(Protocol):
    def submit(self, symbol: str, command: Command) -> None: ...

    def tell(self, symbol: str, event: BookEvent) -> None: ...


class _Relay(Strategy):
    """Stands where the runner's own strategy would, and passes on what it hears."""

    def __init__(self, strategy: BaseStrategy, tell: Callable[[BookEvent], None]) -> None:
        self._tell = tell
        self._stop_fill: FilledOrder | None = None
        if overrides(strategy, "indicators"):
            vars(self)["indicators"] = strategy.indicators

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        """The portfolio has one call for all symbols."""

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        if order.is_entry:
            self._tell(OrderFilled(order))
        else:
            self._stop_fill = order

    def on_order_rejected(self, order: RejectedOrder, env: TradingEnv) -> None:
        self._tell(OrderRejected(order))

    def on_position_closed(self, trade: Trade, env: TradingEnv) -> None:
        stop_fill, self._stop_fill = self._stop_fill, None
        self._tell(PositionClosed(trade, stop_fill))


class PortfolioMember(LiveRulesRunner):
    """While it holds nothing it does no work, and its env has no price but the close of its current bar."""

    def __init__(self, host: Host, strategy: BaseStrategy, spec: RunnerSpec, account: BacktestAccount) -> None:
        super().__init__(_Relay(strategy, lambda event: host.tell(spec.symbol, event)), spec, account)
        self.has_bar = self.is_warm = self.is_listed = False  # at the current tick
        self.postponed: list[Command] = []  # given while its bar was missing, so there was no price to trade at
        self._host = host
        self._frame = self.market.frames[self.market.timeframe]
        self._refusal_of_group: str | None = None
        self._indicators: Columns = {}

    @property
    def is_open(self) -> bool:
        return bool(self.book.positions or self.book.orders or self.postponed)

    def mark_missing(self, missing: bool) -> None:
        market = self.market
        if missing != market.missing:  # the env reads recorded indicators without asking
            market.missing = missing
            market.recorded_indicators, self._indicators = self._indicators, market.recorded_indicators

    def fill_next_bar(self, time: int) -> None:
        """Afterwards it stands at the last close again, so that another symbol's callback cannot see ahead."""
        bars, index, summary = self._frame.bars, self.market.index + 1, self._summary
        quiet = bars.low[index] > summary.floor and bars.high[index] < summary.ceiling
        if quiet and time < self.broker.funding_due and not self.postponed:
            return
        env, bar = self.env, bars[index]
        before = env.price, env.bar_index
        if self.postponed:
            self._trade_at_open(bar)
        self._trade_through(bar, index, alone=False)
        env.price, env.bar_index = before

    def mark(self) -> float:
        """Its open profit at the current close."""
        close: float = self._frame.bars.close[self.market.index]
        self.env.price = close
        self._marked_pnl = pnl = self._summary.quantity * close - self._summary.cost
        return pnl

    def wake(self) -> None:
        """Bring it to the current price, before it is given commands."""
        if self._walked_time is None:
            if self.env.price is None:
                self.env.price = self.market.close
                self.broker.settle_funding(self.market.time + self.bar_ms)  # which it has let pass, being flat
            self._move_on()

    def apply(self, commands: Iterable[Command], refusal: str | None = None) -> None:
        orders = self._orders
        self._asked, self._exit_sizer, self._refusal_of_group = True, None, refusal
        for command in commands:
            apply_command(self, command, orders.price, orders.time, self.env.bar_index)
        self._refusal_of_group = None
        if self._shares_limits:
            self._share_exposure()

    def send(self) -> None:
        self._send()

    def group_leg(self, entry: NewEntry) -> GroupLeg:
        price, bar_index = self._orders.price, self.env.bar_index
        return GroupLeg(self._gate.exposure, entry, lambda asked: self._refusal(entry_of(asked, price, bar_index)))

    def unwind(self, order_id: str, reason: str) -> None:
        orders = self._orders
        if entry := self.book.orders.get(order_id):
            orders.reject(entry, reason)
        if held := self.book.positions.get(position_id_of(order_id)):
            orders.close(held, 1.0, UNWOUND, orders.price)

    def close_out(self) -> None:
        """Its data has ended."""
        self.postponed.clear()
        self._close_at_end()

    def _trade_at_open(self, bar: Bar) -> None:
        commands, self.postponed = self.postponed, []
        self._filling, self._walked_time, self.env.price = bar, bar.time, bar.open
        self._move_on()
        self.apply(commands)
        self.send()
        self.settle()
        self._walked_time = None

    def _submit(self, command: Command) -> None:
        self._host.submit(self.symbol, command)
        env = self.env
        apply_command(env.book, command, env.market_price or 0.0, self.time, env.bar_index)

    def _refusal(self, entry: Entry) -> str | None:
        if self.market.index + 1 < (self.info.warmup_bars or 0):
            return self._refusal_of_group or WARMING_UP
        return self._refusal_of_group or (MISSING_BAR if self.market.missing else super()._refusal(entry))
