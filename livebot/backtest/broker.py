"""One runner's book and money: what a fill, an exit or a funding payment changes, and what the strategy is told."""

from collections import deque
from math import inf

import msgspec

from livebot.backtest.account import BacktestAccount
from livebot.backtest.rounding import in_steps
from livebot.book.book import Book, Entry, Holding
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.matching.prices import closing_side, slipped
from livebot.strategy.calls import OrderFilled, OrderRejected, PositionClosed
from livebot.strategy.notify import BookEvent
from ports.durations import END_OF_TIME
from ports.records import Event
from ports.rules import MarketRules


class BacktestBroker:
    def __init__(self, account: BacktestAccount, symbol: str, rules: MarketRules | None) -> None:
        self.book = Book()
        self.pending_events: deque[BookEvent] = deque()
        self.next_funding = END_OF_TIME  # the time of the first rate that is not yet settled
        self._account = account
        self._settings = account.settings
        self._symbol = symbol
        self._rules = rules
        self._rates: deque[tuple[int, float]] = deque()
        self._last_rate_time = -inf
        self._entered_at: dict[str, int] = {}

    def fill(self, order: Entry, price: float, time: int, entered_at: int) -> None:
        """`time` is the bar's open. Funding counts from `entered_at`, which is the close for an entry made there."""
        rate = self._settings.maker_rate
        if order.type != "limit":
            rate, price = self._settings.taker_rate, slipped(order.side, price, self._settings.slippage)
        asked = in_steps(order.amount_usd, order.price, self._rules) if self._rules else order.amount_usd
        size = asked * (price / order.price)  # the quantity was fixed when the order was placed
        held = self.book.add_position(order, price, size, time)
        held.commission = size * rate
        self._account.balance -= held.commission
        self._entered_at[held.id] = entered_at
        self.book.orders.pop(order.id, None)
        filled = FilledOrder(order.id, order.type, order.side, price, size, time, held.id, True)
        self.pending_events.append(OrderFilled(filled))

    def close(
        self, held: Holding, price: float, time: int, reason: str, *, fraction: float = 1.0, by_stop: bool = False
    ) -> None:
        side = closing_side(held.side)
        price = slipped(side, price, self._settings.slippage)
        fee = held.size_usd * fraction * (price / held.entry_price) * self._settings.taker_rate
        trade = held.split_off(fraction, price, time, reason, fee, self._symbol)
        self._account.balance += trade.pnl - fee
        self._account.trades.append(trade)
        if fraction == 1:
            del self.book.positions[held.id], self._entered_at[held.id]
        stop_fill = None
        if by_stop:
            closed = held.id, False, held.entry_price, held.running_best
            stop_fill = FilledOrder(f"s{held.id[1:]}", "stop", side, price, trade.size_usd, time, *closed)
        self.pending_events.append(PositionClosed(trade, stop_fill))

    def reject(self, order: Entry, reason: str, time: int, *, tell: bool = True) -> None:
        self.book.orders.pop(order.id, None)
        rejected = RejectedOrder(order.id, order.type, order.side, order.price, order.amount_usd, reason)
        data = msgspec.structs.asdict(rejected) | {"symbol": self._symbol}
        self._account.events.append(Event(rejected.event_type, time, data))
        if tell:
            self.pending_events.append(OrderRejected(rejected))

    def expect_funding(self, rates: list[tuple[int, float]]) -> None:
        """Take rates in time order. One that was given before is skipped."""
        fresh = [rate for rate in rates if rate[0] > self._last_rate_time]
        if fresh and self._settings.use_funding:
            self._rates.extend(fresh)
            self._last_rate_time, self.next_funding = fresh[-1][0], self._rates[0][0]

    def settle_funding(self, until: int) -> None:
        while self.next_funding <= until:
            time, rate = self._rates.popleft()
            self.next_funding = self._rates[0][0] if self._rates else END_OF_TIME
            for held in self.book.positions.values():
                if self._entered_at[held.id] <= time:
                    payment = held.size_usd * (-rate if held.side == "long" else rate)
                    held.funding += payment
                    self._account.balance += payment
