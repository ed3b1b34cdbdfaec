"""One runner's book and money: what a fill, an exit or a funding payment changes, and what the strategy is told."""

from collections import deque
from collections.abc import Callable, Iterator
from math import inf

import msgspec
from msgspec.structs import replace

from livebot.backtest.account import BacktestAccount
from livebot.backtest.summary import BookSummary
from livebot.book.book import Book, Entry, ExitOrder, Holding
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.matching.prices import closing_side
from livebot.strategy.calls import OrderFilled, OrderRejected, PositionClosed
from livebot.strategy.notify import BookEvent
from ports.durations import END_OF_TIME
from ports.records import Event
from ports.terms import FeeRates

_DUST = 1e-9  # what sums of floats leave, as a share of the whole


class BacktestBroker:
    """As a bot does, it tells the strategy a bar's `time`, and keeps the `real_time` of a trade for people."""

    def __init__(self, account: BacktestAccount, symbol: str, fees: FeeRates | None) -> None:
        fees = fees or FeeRates(account.settings.maker_rate, account.settings.taker_rate)
        self.maker_rate, self.taker_rate = fees.maker, fees.taker
        self.book = Book()
        self.summary = BookSummary()
        self.pending_events: deque[BookEvent] = deque()
        self.next_funding = END_OF_TIME  # the time of the first rate that is not yet settled
        self.funding_due = END_OF_TIME  # the open of the first bar that may settle it
        self.answering_rejection = False  # a strategy that answers each refusal with another order must not loop
        self.on_rejected: Callable[[RejectedOrder], None] | None = None
        self._ahead_ms = 0
        self._account = account
        self._symbol = symbol
        self._rates: deque[tuple[int, float]] = deque()
        self._last_rate_time = -inf
        self._entered_at: dict[str, int] = {}

    def open(self, order: Entry, price: float, size_usd: float, fee_rate: float, time: int, real_time: int) -> Holding:
        held = self.book.add_position(order, price, size_usd, time)
        held.commission = size_usd * fee_rate
        self._account.balance -= held.commission
        self._entered_at[held.id] = real_time
        self.book.orders.pop(order.id, None)
        self._count(held, size_usd)
        self.summary.take_position(held)
        filled = FilledOrder(order.id, order.type, order.side, price, size_usd, time, held.id, True)
        self.pending_events.append(OrderFilled(filled))
        return held

    def close(
        self,
        held: Holding,
        fraction: float,
        price: float,
        fee_rate: float,
        reason: str,
        time: int,
        real_time: int | None,
        by_stop: bool = False,
    ) -> None:
        """Without a `real_time`, the trade is kept as it is told."""
        fee = held.size_usd * fraction * (price / held.entry_price) * fee_rate
        trade = held.split_off(fraction, price, time, reason, fee, self._symbol)
        self._account.balance += trade.pnl - fee
        entered_at = self._entered_at[held.id]
        as_told = real_time is None or (real_time == time and entered_at == held.entry_time)
        self._account.trades.append(trade if as_told else replace(trade, entry_time=entered_at, exit_time=real_time))
        if fraction == 1:
            del self.book.positions[held.id], self._entered_at[held.id]
        self._count(held, -trade.size_usd)
        stop_fill = None
        if by_stop:
            side, closed = closing_side(held.side), (held.id, False, held.entry_price, held.running_best)
            stop_fill = FilledOrder(f"s{held.id[1:]}", "stop", side, price, trade.size_usd, time, *closed)
        self.pending_events.append(PositionClosed(trade, stop_fill))

    def shares_of(self, order: ExitOrder) -> Iterator[tuple[Holding, float]]:
        """The fraction of each position that the order's fill closes."""
        left = order.quantity
        for held in self.book.positions_among(order.position_ids):
            if left <= order.quantity * _DUST:
                return
            quantity = held.base_quantity
            yield held, 1.0 if left >= quantity * (1 - _DUST) else left / quantity
            left -= quantity

    def _count(self, held: Holding, size_usd: float) -> None:
        summary, signed = self.summary, size_usd if held.side == "long" else -size_usd
        if self.book.positions:
            summary.quantity += signed / held.entry_price
            summary.cost += signed
        else:  # sheds rounding errors
            summary.quantity = summary.cost = 0.0

    def reject(self, rejected: RejectedOrder, time: int) -> None:
        data = msgspec.structs.asdict(rejected) | {"symbol": self._symbol}
        self._account.events.append(Event(rejected.event_type, time, data))
        if self.on_rejected:
            self.on_rejected(rejected)
        if not self.answering_rejection:
            self.pending_events.append(OrderRejected(rejected))

    def expect_funding(self, rates: list[tuple[int, float]], ahead_ms: int = 0) -> None:
        """Take rates in time order, but none twice. A bar settles those up to `ahead_ms` after its open."""
        fresh = [rate for rate in rates if rate[0] > self._last_rate_time]
        if fresh and self._account.settings.use_funding:
            self._rates.extend(fresh)
            self._last_rate_time, self._ahead_ms = fresh[-1][0], ahead_ms
            self._find_next_funding()

    def _find_next_funding(self) -> None:
        self.next_funding = self._rates[0][0] if self._rates else END_OF_TIME
        self.funding_due = self.next_funding - self._ahead_ms

    def settle_funding(self, until: int, price_at: Callable[[int], float] | None = None) -> None:
        """Without prices, a rate is paid on the entry value."""
        while self.next_funding <= until:
            time, rate = self._rates.popleft()
            self._find_next_funding()
            price = price_at(time) if price_at else None
            for held in self.book.positions.values():
                if self._entered_at[held.id] <= time:
                    value = held.base_quantity * price if price else held.size_usd
                    payment = value * (-rate if held.side == "long" else rate)
                    held.funding += payment
                    self._account.balance += payment
