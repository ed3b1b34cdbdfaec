"""The paper account: orders, positions and money, and what each request or price does to them. No I/O."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from math import copysign
from typing import NamedTuple

from msgspec.structs import replace

from livebot.config.backtest import BacktestConfig
from livebot.matching import funding
from livebot.matching.prices import POST_ONLY_CROSSED, slipped, taker_price, would_cross
from livebot.paper.fills import Filling, filling_at, fills_of, resting
from livebot.paper.margin import entry_refusal, legs_of, liquidation_price
from livebot.paper.state import PaperMarket, PaperOrder, PaperPosition, PaperState
from livebot.risk.margin import LIQUIDATION, liquidation_terms
from ports.execution import Accepted, Cause, Fill, Forced, FundingPayment, OrderReport, OrderRequest, Rejected, Side
from ports.market import Bar, bar_open
from ports.rules import ZERO, exact
from ports.terms import FeeRates

Rates = Sequence[tuple[int, float]]


class _ClockBounds(NamedTuple):
    """While a bar is dealt with, its symbol's clock stays within these bounds."""

    earliest: int
    latest: int
    next_open: int


class PaperAccount:
    """Long and short positions are kept apart, as in hedge mode."""

    def __init__(
        self, state: PaperState, costs: BacktestConfig, fees: FeeRates, bar_ms: int, now: Callable[[], int]
    ) -> None:
        self.state, self.costs, self.fees, self.bar_ms, self._now = state, costs, fees, bar_ms, now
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
        reached = request.kind == "market" or resting(order).fills_at(price)
        if request.conditional and reached:
            return Rejected(Cause.CROSSED, "it would trigger at once")
        at_once = reached and (
            request.kind == "market" or request.immediate or would_cross(request.side, order.price, price)
        )
        if request.post_only and at_once:
            return Rejected(Cause.CROSSED, POST_ONLY_CROSSED)
        if request.kind != "stop" and (refusal := self._margin_refusal(request, price, maker=not at_once)):
            return Rejected(Cause.INVALID, refusal)
        order = market.orders[request.client_id] = replace(order, order_id=self._new_id())
        if at_once:
            return Accepted(self._fill(order, price, on_arrival=True))
        return Accepted(self._finish(order, ZERO, time) if request.immediate else _report(order))

    def _margin_refusal(self, request: OrderRequest, market_price: float, *, maker: bool) -> str | None:
        if request.reduces:
            return None
        rate = self.fees.maker if maker else self.fees.taker
        return entry_refusal(self.state, request, float(request.price or market_price), rate)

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
        late = [order for order in market.orders.values() if order.counts_from > market.walked_until]
        self._fill_all(symbol, filling_at(price, late) if late else [], price)

    def play(self, symbol: str, bar: Bar, rates: Rates | None) -> Iterator[None]:
        """Fill what a closed bar reaches, pausing at each price where something did. `rates` is None if unknown."""
        market, close_time = self.market(symbol), bar.time + self.bar_ms
        if close_time <= market.walked_until:
            return
        self.changes += market.active
        with self._pinned(symbol, _ClockBounds(close_time - 1, close_time - 1, close_time)):
            self._pay_funding(symbol, bar, rates, funding.last_before_fills(bar, self.bar_ms))
            liquidation = partial(liquidation_price, self.state, symbol)
            for price, filling in fills_of(bar, market.orders, liquidation) if market.active else ():
                market.price = price
                self._fill_all(symbol, filling, price)
                yield
            self._pay_funding(symbol, bar, rates, close_time)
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

    def _fill_all(self, symbol: str, filling: Iterable[Filling], market_price: float) -> None:
        for order in filling:
            if not isinstance(order, PaperOrder):
                self._liquidate(symbol, order)
            elif order.request.client_id in self.market(symbol).orders:  # a liquidation cancels the others
                self._fill(order, market_price)

    def _fill(self, order: PaperOrder, market_price: float, *, on_arrival: bool = False) -> OrderReport:
        request, slippage = order.request, self.costs.slippage
        time = max(self._time(request.symbol), order.placed_at)
        quantity, held = request.quantity, self.market(request.symbol).legs.get(request.position_side)
        if request.reduces and not (quantity := min(quantity, held.quantity if held else ZERO)):
            return self._finish(order, ZERO, time, "there was nothing to reduce")
        if request.kind == "stop" and (refusal := self._margin_refusal(request, market_price, maker=False)):
            return self._finish(order, ZERO, time, refusal)

        rate = self.fees.taker
        if request.kind != "limit":
            price = slipped(request.side, order.price if request.kind == "take_profit" else market_price, slippage)
        elif on_arrival:
            price = taker_price(request.side, market_price, slippage, order.price)
        else:
            price, rate = order.price, self.fees.maker
        self._trade(replace(request, quantity=quantity), order.order_id, exact(price), rate, time)
        return self._finish(order, quantity, time)

    def _trade(
        self, request: OrderRequest, order_id: str, price: Decimal, rate: float, time: int, forced: Forced | None = None
    ) -> None:
        market, side, quantity = self.market(request.symbol), request.position_side, request.quantity
        leg = market.legs.get(side) or PaperPosition(ZERO, ZERO, self._entered_at(request.symbol, time), time)
        fee = quantity * price * exact(rate)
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
        names = request.symbol, self._new_id(), order_id, request.client_id
        fill = Fill(*names, request.side, side, quantity, price, fee, time, forced)
        market.fills.append(fill)
        self.news.append(fill)

    def _liquidate(self, symbol: str, side: Side) -> None:
        """In cross margin, every position and order of the account goes with it."""
        legs, isolated = legs_of(self.state), self.market(symbol).isolated
        if side not in self.market(symbol).legs:
            return
        if isolated:
            legs = {(symbol, side): legs[symbol, side]}
        rate, improvement = liquidation_terms(list(legs.values()), float(self.state.wallet))
        for (name, position_side), leg in legs.items():
            market, time = self.market(name), self._time(name)
            if held := market.legs.get(position_side):
                request = OrderRequest("", name, "market", position_side, True, held.quantity)
                price = exact(leg.price * (1 + copysign(improvement, leg.quantity)))
                self._trade(request, self._new_id(), price, rate, time, LIQUIDATION)
            for order in [each for each in market.orders.values() if each.request.position_side == position_side]:
                self._finish(order, ZERO, time, "the account was liquidated")
        if not isolated:
            self.state.wallet = ZERO

    def _finish(self, order: PaperOrder, filled: Decimal, time: int, reason: str = "") -> OrderReport:
        request = order.request
        market = self.market(request.symbol)
        del market.orders[request.client_id]
        report = market.finished[request.client_id] = OrderReport(request, "done", filled, order.order_id, time, reason)
        self.news.append(report)
        self.changes += 1
        return report

    def _pay_funding(self, symbol: str, bar: Bar, rates: Rates | None, until: int) -> None:
        """A rate that the venue has yet to publish at the close is paid with the next bar."""
        market = self.market(symbol)
        for stamp, rate in rates or ():
            if market.funded_until < (time := funding.settled_at(stamp)) <= until:
                market.funded_until, price = time, exact(funding.price_at(time, bar, self.bar_ms))
                for side, leg in market.legs.items():
                    if leg.opened_at < time:
                        amount = leg.quantity * price * exact(-rate if side == "long" else rate)
                        payment = FundingPayment(self._new_id(), symbol, amount, self._time(symbol), side)
                        self.state.wallet += amount
                        market.payments.append(payment)
                        self.news.append(payment)
        if rates is not None:
            market.funded_until = max(market.funded_until, bar.time)

    def _entered_at(self, symbol: str, time: int) -> int:
        """A fill within a bar counts from that bar's open, unless it is known to have come later."""
        return self._bar_open(time) if self.is_pinned(symbol) else time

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
