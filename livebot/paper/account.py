"""The paper account: orders, positions and money, and what each request or price does to them. No I/O."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from livebot.config.backtest import BacktestConfig
from livebot.matching.bar_matcher import filling_at
from livebot.matching.prices import slipped, would_cross
from livebot.paper.fills import fills_of
from livebot.paper.state import PaperMarket, PaperOrder, PaperPosition, PaperState
from ports.execution import Accepted, Cause, Fill, FundingPayment, OrderReport, OrderRequest, Rejected
from ports.market import Bar, bar_open
from ports.rules import ZERO, exact

Rates = Sequence[tuple[int, float]]


class _ClockBounds(NamedTuple):
    """While a bar is dealt with, its symbol's clock stays within these bounds."""

    earliest: int
    latest: int
    next_open: int


class PaperAccount:
    """Long and short positions are kept apart, as in hedge mode."""

    def __init__(self, state: PaperState, costs: BacktestConfig, bar_ms: int, now: Callable[[], int]) -> None:
        self.state, self.costs, self.bar_ms, self._now = state, costs, bar_ms, now
        self.news: list[Fill | OrderReport | FundingPayment] = []
        self.changes = 0
        self._pins: dict[str, _ClockBounds] = {}

    def market(self, symbol: str) -> PaperMarket:
        if symbol not in self.state.markets:
            start = self._bar_open(self._now()) - self.bar_ms  # the newest closed bar may be still to come
            self.state.markets[symbol] = PaperMarket(start, start)
        return self.state.markets[symbol]

    def is_ahead(self, symbol: str) -> bool:
        """Whether it was saved with a bar from the future."""
        return self.market(symbol).walked_until > self._now() + self.bar_ms

    def recover(self, symbol: str) -> None:
        if self.is_ahead(symbol):
            self.market(symbol).rewind(self._now(), self.bar_ms)
            self.changes += 1

    def is_pinned(self, symbol: str) -> bool:
        return symbol in self._pins

    # Requests

    def place(self, request: OrderRequest) -> Accepted | Rejected:
        market = self.market(request.symbol)
        price = market.price
        assert price is not None
        if request.reduces and request.position_side not in market.legs:
            return Rejected(Cause.NOTHING_TO_REDUCE, "the paper account has no such position")
        time, pin = self._time(request.symbol), self._pins.get(request.symbol)
        order = PaperOrder(request, "", time, pin.next_open if pin else self._bar_open(time) + self.bar_ms)
        if request.conditional and order.resting().fills_at(price):
            return Rejected(Cause.CROSSED, "it would trigger at once")
        if request.post_only and would_cross(request.side, order.resting().price, price):
            return Rejected(Cause.CROSSED, "it is post-only and would have traded at once")
        order = market.orders[request.client_id] = replace(order, order_id=self._new_id())
        return Accepted(self._fill(order, price) if request.kind == "market" else _report(order))

    def cancel(self, request: OrderRequest) -> Accepted | Rejected:
        order = self.market(request.symbol).orders.get(request.client_id)
        if order is None:
            return Rejected(Cause.NOT_OPEN, "the order is not open")
        return Accepted(self._finish(order, ZERO, self._time(request.symbol)))

    def find(self, request: OrderRequest) -> OrderReport | None:
        market = self.market(request.symbol)
        order = market.orders.get(request.client_id)
        return _report(order) if order else market.finished.get(request.client_id)

    def open_orders(self) -> list[OrderReport]:
        return [_report(order) for market in self.state.markets.values() for order in market.orders.values()]

    # Prices

    def trade_at(self, symbol: str, price: float) -> None:
        """A price within the forming bar. It fills only orders that came too late to be judged by the whole bar."""
        market = self.market(symbol)
        market.price = price
        for order in filling_at(
            price, (o.resting() for o in market.orders.values() if o.counts_from > market.walked_until)
        ):
            self._fill(order, price)

    def play(self, symbol: str, bar: Bar, rates: Rates | None) -> Iterator[None]:
        """Fill what a closed bar reaches, pausing at each price where something did. `rates` is None if unknown."""
        market, close_time = self.market(symbol), bar.time + self.bar_ms
        if close_time <= market.walked_until:
            return
        self.changes += market.active
        with self._pinned(symbol, _ClockBounds(close_time - 1, close_time - 1, close_time)):
            for price, orders in fills_of(bar, market.orders) if market.orders else ():
                market.price = price
                for order in orders:
                    self._fill(order, price)
                yield
            if rates is not None:
                self._pay_funding(symbol, bar, rates)
        market.walked_until, market.price = close_time, bar.close

    @contextmanager
    def at_close(self, symbol: str) -> Iterator[None]:
        """Orders placed in this block count as placed at the last close, so the whole next bar can fill them."""
        close_time = self.market(symbol).walked_until
        with self._pinned(symbol, _ClockBounds(close_time, close_time + self.bar_ms - 1, close_time)):
            yield

    @contextmanager
    def _pinned(self, symbol: str, pin: _ClockBounds) -> Iterator[None]:
        self._pins[symbol] = pin
        try:
            yield
        finally:
            del self._pins[symbol]

    # Money

    def _fill(self, order: PaperOrder, market_price: float) -> OrderReport:
        request, costs = order.request, self.costs
        market, side = self.market(request.symbol), request.position_side
        time = max(self._time(request.symbol), order.placed_at)
        leg = market.legs.get(side) or PaperPosition(ZERO, ZERO, self._entered_at(order, time), time)
        quantity = min(request.quantity, leg.quantity) if request.reduces else request.quantity
        if not quantity:
            return self._finish(order, ZERO, time, "there was nothing to reduce")

        worth = order.resting().price if request.kind in ("limit", "take_profit") else market_price
        maker = request.kind == "limit"
        price = exact(worth if maker else slipped(request.side, worth, costs.slippage))
        fee = quantity * price * exact(costs.maker_rate if maker else costs.taker_rate)
        self.state.wallet -= fee
        if request.reduces:
            cost = leg.cost * quantity / leg.quantity
            self.state.wallet += (quantity * price - cost) * (1 if side == "long" else -1)
            leg.quantity, leg.cost = leg.quantity - quantity, leg.cost - cost
        else:
            leg.quantity, leg.cost = leg.quantity + quantity, leg.cost + quantity * price
        leg.changed_at, market.legs[side] = time, leg
        if not leg.quantity:
            del market.legs[side]

        names = request.symbol, self._new_id(), order.order_id, request.client_id
        fill = Fill(*names, request.side, side, quantity, price, fee, time)
        market.fills.append(fill)
        self.news.append(fill)
        return self._finish(order, quantity, time)

    def _finish(self, order: PaperOrder, filled: Decimal, time: int, reason: str = "") -> OrderReport:
        request = order.request
        market = self.market(request.symbol)
        del market.orders[request.client_id]
        report = market.finished[request.client_id] = OrderReport(request, "done", filled, order.order_id, time, reason)
        self.news.append(report)
        self.changes += 1
        return report

    def _pay_funding(self, symbol: str, bar: Bar, rates: Rates) -> None:
        """As in a backtest, a rate is paid on the entry value, after the first bar that opens at or after it."""
        market = self.market(symbol)
        for time, rate in rates:
            for side, leg in market.legs.items() if market.funded_until < time <= bar.time else ():
                if leg.opened_at <= time:
                    amount = leg.cost * exact(-rate if side == "long" else rate)
                    payment = FundingPayment(self._new_id(), symbol, amount, self._time(symbol), side)
                    self.state.wallet += amount
                    market.payments.append(payment)
                    self.news.append(payment)
        market.funded_until = bar.time

    def _entered_at(self, order: PaperOrder, time: int) -> int:
        """A fill within a bar counts from that bar's open, unless it is known to have come later."""
        return self._bar_open(time) if self.is_pinned(order.request.symbol) else time

    def _time(self, symbol: str) -> int:
        if pin := self._pins.get(symbol):
            return min(max(self._now(), pin.earliest), pin.latest)
        # A new process may know an earlier time than the last one did, and a fill dated back would be taken for old.
        market = self.market(symbol)
        return max(self._now(), market.walked_until, market.fills[-1].time if market.fills else 0)

    def _bar_open(self, time: int) -> int:
        return bar_open(time, self.bar_ms)

    def _new_id(self) -> str:
        self.changes += 1
        self.state.last_id += 1
        return str(self.state.last_id)


def _report(order: PaperOrder) -> OrderReport:
    return OrderReport(order.request, "open", ZERO, order.order_id, order.placed_at)
