"""The life of orders: placed, amended, cancelled, triggered and filled as the price moves."""

from collections.abc import Callable
from copy import copy
from decimal import Decimal

from msgspec import structs

from livebot.simulator.clock import Clock
from livebot.simulator.engine.account import MarginAccount, apply_fill, money
from livebot.simulator.engine.checks import Checks
from livebot.simulator.engine.history import OrderHistory
from livebot.simulator.engine.market import EXIT_PRIORITIES, Market, rank
from livebot.simulator.engine.records import ZERO, EndedBy, Fill, Forced, Order, OrderEvent, Position, Status
from livebot.simulator.engine.refusals import Cause, Refused
from livebot.simulator.engine.rules import MatchingRules
from livebot.simulator.quirks import Quirks

_UNLIMITED = Decimal("Infinity")


class Engine:
    def __init__(
        self, clock: Clock, rules: MatchingRules, quirks: Quirks, account: MarginAccount, slippage: Decimal
    ) -> None:
        self.clock = clock
        self.rules = rules
        self.account = account
        self.slippage = slippage
        self.markets: dict[str, Market] = {}
        self.history = OrderHistory(clock, rules)
        self.checks = Checks(rules, quirks, account, self.history)
        self.observers: list[Callable[[OrderEvent], None]] = []
        self.quirks = quirks
        self._order_count = 0

    def market(self, symbol: str) -> Market:
        try:
            return self.markets[symbol]
        except KeyError:
            raise Refused("unknown_symbol") from None

    def identify(self, order: Order) -> None:
        """Give an order its id, which a venue may tell before it has judged the order."""
        if not order.id:
            self._order_count += 1
            order.id = self._order_count

    def place(self, order: Order) -> None:
        market = self.market(order.symbol)
        self.checks.new(market, order, self.clock.now())
        self._admit(market, order)
        self._emit(OrderEvent("accepted", order))
        if not order.waiting:
            self._work(market, order)
        elif market.has_passed(order):
            self._fire(market, order)

    def reject(self, order: Order, cause: Cause) -> None:
        """Record an order that was acknowledged and then failed."""
        self._admit(self.market(order.symbol), order)
        self.end(order, "rejected", cause)

    def amended(self, order: Order, quantity: Decimal | None, price: Decimal | None, trigger: Decimal | None) -> Order:
        """A checked copy of an order with other terms."""
        if order.status != "open":
            raise Refused("unknown_order")
        wanted = structs.replace(
            order,
            quantity=order.quantity if quantity is None else quantity,
            price=order.price if price is None else price,
            trigger=order.trigger if trigger is None else trigger,
        )
        if wanted.remaining > 0 or not order.filled:
            self.checks.terms(self.markets[order.symbol], wanted)
        return wanted

    def amend(self, order: Order, wanted: Order) -> None:
        market = self.markets[order.symbol]
        if wanted.remaining <= 0:
            self.end(order, "cancelled", "client")
            return
        if order.time_in_force == "post_only" and not order.waiting and market.crosses(wanted):
            self.end(order, "cancelled", "post_only")
            return
        self.history.before_change(order)
        order.quantity, order.price, order.trigger = wanted.quantity, wanted.price, wanted.trigger
        order.by_mark, order.amend_id = wanted.by_mark, wanted.amend_id
        market.orders[order.id] = market.orders.pop(order.id)  # to the back of the queue
        self._emit(OrderEvent("amended", order))
        if not order.waiting:
            self._work(market, order)

    def cancel(self, order: Order, by: EndedBy = "client") -> None:
        if order.status != "open":
            raise Refused("unknown_order")
        self.end(order, "cancelled", by)

    def end(self, order: Order, status: Status, by: EndedBy) -> None:
        self.history.before_change(order)
        order.status, order.ended_by = status, by
        self._retire(order)
        self._emit(OrderEvent("ended", order))

    def move(self, market: Market, target: Decimal, *, gap: bool, liquidity: Decimal | None) -> None:
        """Take the price to `target`, serving each order on the way at its own level unless the price gaps.

        Resting limit orders share `liquidity`. But on a real book no trade prints beyond a resting order, so those
        that the price has passed fill whole before a conditional order fires.
        """
        left = _UNLIMITED if liquidity is None else liquidity
        if gap:
            market.price = target
        while reached := self._next_reached(market, target, limits=left > 0):
            order, level = reached
            if not self._reach(market, level):
                continue
            if not order.waiting:
                left -= self._fill_resting(market, order, left)
            elif passed := [o for o in market.orders.values() if o.price and not o.waiting and market.crosses(o)]:
                self._fill_resting(market, min(passed, key=rank), _UNLIMITED)
            else:
                self._fire(market, order)
        while not self._reach(market, target):
            pass

    def force_close(self, position: Position, why: Forced, quantity: Decimal | None, price: Decimal | None) -> None:
        """The venue closes a position, or part of one, by an order of its own."""
        market = self.markets[position.symbol]
        if why != "adl" or self.rules.adl_cancels_orders:
            self.expire_all(market, why)
        order = Order(
            symbol=market.symbol,
            side="sell" if position.size > 0 else "buy",
            quantity=min(abs(position.size), quantity or _UNLIMITED),
            price=price or market.price,
            leg=position.leg,
            reduce_only=True,
            time_in_force="ioc",
            origin=why,
        )
        self._admit(market, order)
        self._emit(OrderEvent("accepted", order))
        self._fill(market, order, price or market.price, order.quantity, maker=False)

    def expire_all(self, market: Market, why: EndedBy) -> None:
        for order in list(market.orders.values()):
            self.end(order, "expired", why)

    def _admit(self, market: Market, order: Order) -> None:
        self.identify(order)
        order.created = order.updated = self.clock.tick()
        order.last_price = market.price
        market.orders[order.id] = order
        market.position(order.leg)  # margin is reckoned for the legs that exist
        self.history.add(order)
        if not order.waiting:
            self._number(market, order)

    def _number(self, market: Market, order: Order) -> None:
        market.order_count += 1
        order.number = market.order_count
        self.history.add_number(order)

    def _retire(self, order: Order) -> None:
        market = self.markets[order.symbol]
        del market.orders[order.id]
        self.history.finish(order)
        self.account.reassess(market)

    def _emit(self, event: OrderEvent) -> None:
        for observer in self.observers:
            observer(event)

    def _next_reached(self, market: Market, target: Decimal, *, limits: bool) -> tuple[Order, Decimal] | None:
        """The first order that the price meets on its way, and where. At one price, limits go before triggers."""
        price = market.price
        reached: list[tuple[Decimal, bool, Decimal, int, Order, Decimal]] = []
        for order in market.orders.values():
            if order.waiting:
                level, rising = market.firing_price(order), order.rising
            elif limits and order.price is not None:
                level, rising = order.price, order.side == "sell"
            else:
                continue
            if target >= level if rising else target <= level:
                met = max(level, price) if rising else min(level, price)
                reached.append((abs(met - price), order.waiting, level if rising else -level, len(reached), order, met))
        return min(reached)[-2:] if reached else None

    def _fill_resting(self, market: Market, order: Order, most: Decimal) -> Decimal:
        """Fill a limit order as maker, and return how much. An exit with nothing to reduce expires instead."""
        assert order.price is not None
        quantity = min(order.remaining, most, market.reducible(order) if order.reducing else _UNLIMITED)
        if quantity:
            self._fill(market, order, order.price, quantity, maker=True)
        else:
            self.end(order, "expired", "reduce_only")
        return quantity

    def _fire(self, market: Market, order: Order) -> None:
        self.history.before_change(order)
        try:
            wanted = structs.replace(order, triggered=order.updated)
            self.checks.triggered(market, wanted)
        except Refused as refusal:
            self._mark_triggered(order)
            flat = refusal.cause == "nothing_to_reduce"
            self.end(order, self.quirks.stop_fired_flat if flat else "rejected", refusal.cause)
            return
        self._mark_triggered(order)
        order.quantity = wanted.quantity
        self._number(market, order)
        self._emit(OrderEvent("working", order))
        self._work(market, order)

    def _mark_triggered(self, order: Order) -> None:
        order.triggered = order.updated
        self.history.waiting_count -= 1
        self._emit(OrderEvent("triggered", order))

    def _work(self, market: Market, order: Order) -> None:
        """Let an order that has reached the book take what it can, then rest or end."""
        if market.crosses(order) and order.time_in_force == "post_only":
            self.end(order, "rejected", "post_only")
        elif market.crosses(order):
            self._take(market, order)
        if order.status != "open":
            return
        if order.price is None or order.time_in_force in ("ioc", "fok"):
            self.end(order, "expired", "no_liquidity")
        elif order.reducing:
            self._fit_limit_exits(market, order)
        else:
            self.account.reassess(market)

    def _take(self, market: Market, order: Order) -> None:
        buying = order.side == "buy"
        price = market.price
        if self.slippage:
            price = market.instrument.on_tick(price * (1 + self.slippage if buying else 1 - self.slippage))
        if order.price is not None:
            price = min(price, order.price) if buying else max(price, order.price)
        left = order.remaining if market.depth is None else min(order.remaining, market.depth)
        if order.time_in_force == "fok" and left < order.remaining:
            return
        if self.rules.self_trade_expires_maker:
            for other in list(market.orders.values()):
                opposes = other.side != order.side and not other.waiting
                if opposes and other.price and (other.price <= price if buying else other.price >= price):
                    self.end(other, "expired", "self_trade")
        step = market.instrument.step
        for pieces in range(self.quirks.taker_fill_pieces, 0, -1):
            left = min(left, order.remaining)  # an exit may have been trimmed after its last piece
            quantity = left if pieces == 1 else left / pieces // step * step
            if quantity and order.status == "open":
                self._fill(market, order, price, quantity, maker=False)
                left -= quantity

    def _fill(self, market: Market, order: Order, price: Decimal, quantity: Decimal, *, maker: bool) -> None:
        position = market.position(order.leg)
        self.history.before_change(order)
        self.history.before_position_change(position)
        time, held = order.updated, position.size
        closed, profit = apply_fill(position, quantity if order.side == "buy" else -quantity, price, time)
        fee = money(price * quantity * self._fee_rate(order, maker=maker))
        market.fill_count += 1
        if profit:
            self.account.pay("profit", market.symbol, profit, time, market.fill_count)
        if fee:
            self.account.pay("fee", market.symbol, -fee, time, market.fill_count)
        order.filled += quantity
        order.value += price * quantity
        order.fee += fee
        order.profit += profit
        if order.remaining:
            self.account.reassess(market)
        else:
            order.status, order.ended_by = "filled", "fill"
            self._retire(order)
        position.last_fill = len(self.history.fills) + 1
        fill = Fill(
            id=position.last_fill,
            number=market.fill_count,
            order=copy(order),
            price=price,
            quantity=quantity,
            fee=fee,
            profit=profit,
            closed=closed,
            held=held,
            maker=maker,
            time=time,
            seen_at=self.clock.seconds(),
        )
        self.history.add_fill(fill)
        self._emit(OrderEvent("filled", order, fill))
        if order.status == "filled":
            self._emit(OrderEvent("ended", order))
        if closed:
            self._fit_limit_exits(market, order)
            self._fit_stops(market, order)

    def _fee_rate(self, order: Order, *, maker: bool) -> Decimal:
        if order.origin == "liquidation":
            return self.rules.liquidation_fee
        if order.origin == "adl":
            return ZERO
        return self.account.maker_rate if maker else self.account.taker_rate

    def _fit_limit_exits(self, market: Market, exit_order: Order) -> None:
        """Reduce-only limits may not add up to more than the position that `exit_order` reduces."""
        room = market.reducible(exit_order)
        if not room and not self.rules.limit_exits_cancelled_when_flat:
            return
        for order in sorted(market.resting_exits(exit_order), key=EXIT_PRIORITIES[self.rules.excess_limit_exit]):
            too_large = order.remaining > room
            room -= self._cut(order, ZERO if too_large and self.quirks.outranked_exit == "expired" else room)

    def _fit_stops(self, market: Market, exit_order: Order) -> None:
        """Cancel or shrink conditional exits, where the venue does, after `exit_order` has reduced their position."""
        held, shrinking = market.reducible(exit_order), self.quirks.stops_shrink_with_position
        stops = [order for order in market.exits_like(exit_order) if order.waiting]
        if not held:
            cleared = self.rules.unbacked_stops(hedge=market.hedge).cancelled_when_flat
            for order in stops:
                if cleared or order.close_all or order.ends_with_position:
                    self.end(order, "expired", "reduce_only")
        elif shrinking != "no":
            room = {True: held, False: held}  # stops and take-profits are added up apart
            for order in reversed(stops):
                kept = self._cut(order, room[order.rising])
                if shrinking == "oldest_first":
                    room[order.rising] -= kept

    def _cut(self, order: Order, room: Decimal) -> Decimal:
        """Shrink an exit to `room`, or expire it if there is none. Returns what is left of it."""
        if order.remaining <= room:
            return order.remaining
        if room:
            self.history.before_change(order)
            order.quantity = order.filled + room
            self._emit(OrderEvent("amended", order))
        else:
            self.end(order, "expired", "reduce_only")
        return room

    def _reach(self, market: Market, price: Decimal) -> bool:
        """Move the price, unless a liquidation comes first. Then it stops there, and the answer is False."""
        origin, market.price = market.price, price
        if not market.has_position:
            return True
        account = self.account
        account.reassess(market)
        position = min((p for p in market.positions.values() if p.size), key=lambda p: account.margin_buffer(market, p))
        after = account.margin_buffer(market, position)
        if after > 0:
            return True
        market.price = origin
        account.reassess(market)
        if (before := account.margin_buffer(market, position)) > 0:
            market.price = market.instrument.on_tick(origin + (price - origin) * before / (before - after))
        self._liquidate(market, position)
        return False

    def _liquidate(self, market: Market, position: Position) -> None:
        """An isolated position is liquidated alone, and cross ones together. Insurance pays any excess loss."""
        account = self.account
        if market.isolated:
            liquidated, kept = [position], account.wallet - money(market.isolated_margin(position))
        else:
            liquidated = [p for m in self.markets.values() if not m.isolated for p in m.positions.values() if p.size]
            kept = account.isolated - account.collateral
        for held in liquidated:
            self.force_close(held, "liquidation", None, None)
        if account.wallet < kept:
            account.pay("insurance", market.symbol, kept - account.wallet, self.clock.now())
