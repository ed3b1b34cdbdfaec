"""Everything that an order has to pass. A check raises `Refused`, or cuts the quantity where the venue does."""

from decimal import Decimal

from livebot.simulator.engine.account import MarginAccount
from livebot.simulator.engine.history import OrderHistory
from livebot.simulator.engine.market import EXIT_PRIORITIES, Market
from livebot.simulator.engine.records import ZERO, Order
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import MatchingRules
from livebot.simulator.quirks import Quirks


class Checks:
    def __init__(self, rules: MatchingRules, quirks: Quirks, account: MarginAccount, history: OrderHistory) -> None:
        self._rules = rules
        self._quirks = quirks
        self._account = account
        self._history = history

    def new(self, market: Market, order: Order, now: int) -> None:
        if order.leg not in market.legs:
            raise Refused("position_mode")
        for other in self._history.with_client_id(order.client_id):
            if self._rules.stop_ids_apart and other.waiting != order.waiting:
                continue
            blocks = other.status == "open" and not self._rules.open_orders_share_ids
            if blocks or now - other.updated < self._rules.finished_id_blocked:
                raise Refused("duplicate_id")
        if len(market.orders) >= (market.instrument.max_orders or self._rules.max_orders):
            raise Refused("too_many_orders")
        self.terms(market, order)
        if order.waiting and self._stops_beside(market, order) >= self._rules.max_stops:
            raise Refused("too_many_stops")
        if self._rules.refuses_unfillable and not order.waiting:
            _fillable(market, order)

    def terms(self, market: Market, order: Order) -> None:
        """What holds for a new order and for an amended one alike."""
        status = market.instrument.status
        if status != "trading" and not (status == "exits_only" and order.reducing):
            raise Refused("exits_only" if status == "exits_only" else "not_trading")
        if market.instrument.tradfi:
            raise Refused("no_agreement")
        if self._account.exits_only and not order.reducing:
            raise Refused("account_exits_only")
        for price in (order.price, order.trigger):
            if price is not None:
                _price_filter(market, price)
        if not order.close_all:
            self._lot_filter(market, order)
        if order.waiting:
            self._conditional(market, order)
        else:
            self._working(market, order)

    def triggered(self, market: Market, order: Order) -> None:
        """Margin and position are first looked at when a conditional order fires."""
        if order.close_all:
            order.quantity = market.reducible(order)
        elif order.reducing and 0 < market.reducible(order) < order.quantity:
            if self._rules.oversized_stop_fired == "refused":
                raise Refused("nothing_to_reduce")
            order.quantity = market.reducible(order)
        cap = _cap(market, order)
        if order.quantity > cap:
            fate = self._rules.close_all_above_cap if order.close_all else self._rules.exit_above_cap
            if fate in ("refused", "rejected"):
                raise Refused("max_quantity")
            if fate == "cut":
                order.quantity = cap
        self._working(market, order)

    def _lot_filter(self, market: Market, order: Order) -> None:
        instrument, rules = market.instrument, self._rules
        smallest, step = instrument.lot(at_market=order.price is None)
        if order.quantity < smallest:
            raise Refused("min_quantity")
        if order.quantity % step:
            raise Refused("precision" if order.quantity.scaleb(market.quantity_places) % 1 else "step")
        if order.quantity > _cap(market, order) and not (order.waiting and rules.stop_cap_checked_at == "trigger"):
            if not order.reducing or rules.exit_above_cap == "refused":
                raise Refused("max_quantity")
            if rules.exit_above_cap == "cut":
                order.quantity = _cap(market, order)
        if order.waiting and order.reducing and rules.stops_skip_min_notional:
            exempt = True
        elif rules.exits_skip_min_notional != "all":
            whole = order.reducing and 0 < market.reducible(order) <= order.quantity
            exempt = whole and rules.exits_skip_min_notional == "whole"
        elif order.waiting:
            exempt = False
        else:
            exempt = order.reduce_only or (order.reducing and rules.hedge_exits_skip_min_notional)
        if not exempt and order.quantity * (order.price or order.trigger or market.mark) < instrument.min_notional:
            raise Refused("min_notional")

    def _conditional(self, market: Market, order: Order) -> None:
        assert order.trigger is not None
        if market.has_passed(order) and not self._rules.crossed_stops_fire:
            raise Refused("crossed_rising" if order.rising else "crossed")
        if 0 < market.mark * market.instrument.trigger_band < abs(order.trigger - market.mark):
            raise Refused("trigger_above_band" if order.rising else "trigger_below_band")
        if not order.reducing:
            return
        held = market.reducible(order)
        kin = (order.leg, order.side, order.rising)
        siblings = [
            o for o in market.orders.values() if o.waiting and o.id != order.id and (o.leg, o.side, o.rising) == kin
        ]
        if order.close_all:
            if not held:
                raise Refused("close_all_while_flat")
            if any(sibling.close_all for sibling in siblings):
                raise Refused("second_close_all")
            return
        unbacked = self._rules.unbacked_stops(hedge=market.hedge)
        if order.quantity > held:
            outcome = unbacked.oversized if held else unbacked.while_flat
            if outcome == "refused":
                raise Refused("nothing_to_reduce")
            if outcome == "cut":
                order.quantity = held
        if self._quirks.limit_exits_block_new_stops and order.quantity < held and _crowded_out(market, order):
            raise Refused("exits_in_the_way")
        if siblings and self._rules.excess_stops != "rest":
            room = held - sum(sibling.quantity for sibling in siblings)
            if order.quantity > room and self._rules.excess_stops == "trimmed" and room > 0:
                order.quantity = room
            elif order.quantity > room and (market.hedge or self._rules.excess_stops == "trimmed"):
                raise Refused("nothing_to_reduce")

    def _stops_beside(self, market: Market, order: Order) -> int:
        scope = self._rules.stops_counted_per
        if scope == "account":
            return self._history.waiting_count
        return sum(other.waiting and (scope == "symbol" or other.leg == order.leg) for other in market.orders.values())

    def _working(self, market: Market, order: Order) -> None:
        reach = ((order.price or market.price) - market.mark) * (1 if order.side == "buy" else -1)
        if reach > market.mark * market.instrument.band:
            if order.price is None:
                raise Refused("no_liquidity")
            raise Refused("price_band" if order.side == "buy" else "sell_price_band")
        if order.reducing:
            self._exit(market, order)
        else:
            self._margin(market, order)

    def _exit(self, market: Market, order: Order) -> None:
        held = market.reducible(order)
        if not held or (order.remaining > held and self._rules.oversized_exit == "refused"):
            raise Refused("nothing_to_reduce")
        order.quantity = min(order.quantity, order.filled + held)
        if not order.at_market:
            priority = EXIT_PRIORITIES[self._rules.excess_limit_exit]
            others = [other for other in market.resting_exits(order) if other.id != order.id]
            if sum(other.remaining for other in others if priority(other) <= priority(order)) >= held:
                raise Refused("nothing_to_reduce")
            return
        if order.triggered:
            blockable = (
                self._quirks.limit_exits_block_fired_stops and order.quantity < held and not order.close_on_trigger
            )
        else:
            blockable = order.origin == "client" and not self._quirks.market_exit_outranks_limits
        if blockable and _crowded_out(market, order):
            raise Refused("exits_in_the_way")

    def _margin(self, market: Market, order: Order) -> None:
        value = order.remaining * (order.price or market.mark)
        resting = market.orders.get(order.id)
        if resting and resting.price and not resting.waiting:
            value = max(ZERO, value - resting.remaining * resting.price)
        after = market.exposure(order.leg, value if order.side == "buy" else -value)
        growth = after - market.exposure(order.leg)
        if growth <= 0:
            return
        after += sum(market.exposure(leg) for leg in market.legs if leg != order.leg)
        if after > market.instrument.notional_cap(market.leverage):
            raise Refused("position_limit")
        if growth / market.leverage > self._account.available:
            raise Refused("margin")


def _crowded_out(market: Market, order: Order) -> bool:
    """Whether limit exits leave too little of the position for this exit."""
    return order.quantity + sum(other.remaining for other in market.resting_exits(order)) > market.reducible(order)


def _cap(market: Market, order: Order) -> Decimal:
    return market.instrument.max_market_quantity if order.price is None else market.instrument.max_limit_quantity


def _price_filter(market: Market, price: Decimal) -> None:
    instrument = market.instrument
    if not instrument.lowest_price <= price <= instrument.max_price:
        raise Refused("price_range")
    if price % instrument.tick_at(price):
        raise Refused("precision" if price.scaleb(market.price_places) % 1 else "tick")


def _fillable(market: Market, order: Order) -> None:
    if order.time_in_force == "post_only" and market.crosses(order):
        raise Refused("post_only")
    thin = market.depth is not None and market.depth < order.quantity
    if order.time_in_force == "fok" and (thin or not market.crosses(order)):
        raise Refused("fill_or_kill")
