"""Fills, the only thing that changes booked size. Each is booked once, in whatever order it is found.

Each leg of the account is a signed sum of lots. A reduction that finds too little to reduce leaves a foreign lot
of the opposite sign, and the entry fill that was missing cancels it out when it turns up.
"""

from decimal import Decimal

from msgspec.structs import replace

from livebot.book.book import Entry, order_id_of, side_opened_by
from livebot.book.notices import FilledOrder
from livebot.live.client_ids import Origin
from livebot.live.core import Core
from livebot.live.effects import FillResult
from livebot.live.ledger import Booking, Exit, Ledger, Lot, Notice, SeenFill, Wish
from livebot.live.orders import Order, Role, Step
from livebot.strategy.calls import OrderFilled, PositionClosed
from ports.execution import Fill, OrderRequest
from ports.records import Trade
from ports.rules import ZERO

# Slippage takes a position a little past its limit. This much past means that its price was wrong.
_WELL_PAST_LIMIT = 1.1


def is_new(ledger: Ledger, fill: Fill) -> bool:
    return fill.trade_id not in ledger.seen and fill.time >= (ledger.fills_from or 0)


def order_behind(ledger: Ledger, fill: Fill) -> Order | None:
    order = ledger.orders.get(fill.client_id or "")
    if order is None and fill.order_id:
        return next((order for order in ledger.orders.values() if order.order_id == fill.order_id), None)
    return order


def book_fill(core: Core, fill: Fill, order: Order | None, origin: Origin | None, *, found_late: bool) -> None:
    """`origin` marks a fill of the bot's own whose order the ledger lacks. With neither, it is external."""
    ledger = core.ledger
    ledger.seen[fill.trade_id] = SeenFill(fill.time, fill.order_id, str(fill.quantity))
    ledger.last_fill_time = max(ledger.last_fill_time, fill.time)
    core.fills_booked += 1
    role: Role | None = order.role if order else origin.role if origin else None
    if order:
        _count_towards(order, fill)
    elif origin:
        core.note_unrecorded(origin.role, fill.time)
    booking = _Booking(core, fill, found_late)
    if role == "entry":
        booking.enter(order, origin)
    else:
        booking.reduce(role, order.serves if order else ())
    core.effects.fills.append(booking.result)
    ledger.unjournaled.append(Booking(fill, role or "external", tuple(booking.trades)))


def unwanted_wish(core: Core, origin: Origin, request: OrderRequest, price: Decimal) -> Wish:
    """Stands for an entry order whose terms were lost with a damaged snapshot."""
    position_id = f"px{origin.suffix}"
    if position_id not in core.ledger.wishes:
        amount = float(price * request.quantity)
        entry = Entry(order_id_of(position_id), "limit", request.side, float(price), amount, core.ledger.bar_index)
        core.ledger.wishes[position_id] = Wish(entry, price, request.quantity, 0, 0, wanted=False)
    return core.ledger.wishes[position_id]


def _count_towards(order: Order, fill: Fill) -> None:
    order.booked += fill.quantity
    order.order_id = order.order_id or fill.order_id
    if order.booked >= order.request.quantity:
        order.step(Step.SEEN_DONE)
    else:
        order.step(Step.SEEN_FIRING if order.request.conditional else Step.SEEN_OPEN)


class _Booking:
    def __init__(self, core: Core, fill: Fill, found_late: bool) -> None:
        self.core, self.ledger, self.fill, self.found_late = core, core.ledger, fill, found_late
        self.side = side_opened_by(fill.side)
        self.price = float(fill.price)
        self.trades: list[Trade] = []
        self.result = FillResult(fill.time, self.price)

    def enter(self, order: Order | None, origin: Origin | None) -> None:
        core, fill = self.core, self.fill
        if order:
            wish = self.ledger.wishes[order.serves[0]]
        else:
            assert origin
            request = OrderRequest("", fill.symbol, "limit", self.side, False, fill.quantity)
            wish = unwanted_wish(core, origin, request, fill.price)
        was_wanted, entry = wish.wanted, wish.entry
        sized_at = (order.request.price if order else None) or wish.price
        wish.spent += fill.quantity * sized_at
        wish.left = wish.left_at(wish.price, core.rules) if wish.left_at(sized_at, core.rules) else ZERO
        wish.wanted = was_wanted and wish.left > 0

        time = core.bar_that_asked(wish.asked_at, fill.time) if wish.at_market else core.bar_time(fill.time)
        lot = self._grow(wish, time)
        amount = float(fill.quantity * fill.price)
        filled = FilledOrder(entry.id, entry.type, entry.side, self.price, amount, time, lot.id, is_entry=True)
        pending = replace(entry) if was_wanted else None
        self.ledger.tell(Notice(fill.time, OrderFilled(filled), entry=pending, found_late=self.found_late))
        kind = "market_entry_filled" if entry.type == "market" else "entry_filled"
        core.effects.event(kind, fill.time, id=lot.id, price=self.price, quantity=float(fill.quantity))
        self._note_change(lot, fill.quantity, self.price, -float(fill.fee))
        self._net_against_opposite(lot)
        self._check_limit()

    def _note_change(self, lot: Lot, quantity: Decimal, entry_price: float, profit: float) -> None:
        signed = float(quantity if lot.side == "long" else -quantity)
        self.result.profit += profit
        self.result.quantity += signed
        self.result.cost += signed * entry_price

    def _check_limit(self) -> None:
        cap = self.core.gate.limits.max_position_usd
        if cap is not None and (held := sum(lot.size_usd for lot in self.ledger.open_lots())) > cap * _WELL_PAST_LIMIT:
            message = f"A fill at {self.price:g} took the position to {held:.2f} USD, past risk.max_position_usd"
            self.core.effects.concern("over_limit", f"{message} ({cap:g}). Further entries are refused.")

    def reduce(self, role: Role | None, serves: tuple[str, ...]) -> None:
        fill, left = self.fill, self.fill.quantity
        lots = [lot for lot in self.ledger.lots.values() if lot.side != self.side and lot.leg == fill.leg]
        for lot in self._meant(lots, role, serves):
            left -= self._take(lot, min(left, lot.closing if role == "close" and serves else lot.quantity), role)
        unmeant = left
        for lot in sorted(lots, key=lambda lot: not lot.foreign):  # so a round trip by hand costs the bot nothing
            left -= self._take(lot, min(left, lot.quantity), None)
        if left:
            self._add_foreign(left)
        what = f"{fill.side} of {fill.quantity} at {fill.price}"
        if role is None:
            cause = f"The venue's {fill.forced}" if fill.forced else "An order that is not the bot's"
            self.core.effects.concern("external_fill", f"{cause} made a {what}.", fill.order_id)
        elif unmeant > left:
            message = f"The {role} order's {what} also closed {unmeant - left} of another position."
            self.core.effects.concern("overshoot", message, fill.order_id)

    def _meant(self, lots: list[Lot], role: Role | None, serves: tuple[str, ...]) -> list[Lot]:
        if serves or role is None:
            return [lot for lot in lots if lot.id in serves]

        def distance(lot: Lot) -> float:
            if role == "close":
                return 0 if lot.closing else 1
            level = self.core.stop_of(lot) if role == "stop" else lot.take_profit
            return abs(level.price - self.price) if level else self.price

        return sorted((lot for lot in lots if not lot.foreign), key=distance)

    def _grow(self, wish: Wish, time: int) -> Lot:
        lot = self.ledger.lots.get(wish.position_id)
        if lot is None:
            lot = Lot(wish.position_id, self.side, self.price, 0.0, time, self.price)
            self.ledger.add_lot(lot, wish.entry)
        fill = self.fill
        if lot.quantity:
            lot.entry_price = (lot.size_usd + float(fill.quantity * fill.price)) / float(lot.quantity + fill.quantity)
        else:
            lot.entry_price = lot.running_best = self.price
            lot.leg, lot.filled_at = fill.leg, fill.time
        lot.quantity += fill.quantity
        lot.size_usd = float(lot.quantity) * lot.entry_price
        lot.commission += float(fill.fee)
        return lot

    def _add_foreign(self, quantity: Decimal) -> None:
        fill = self.fill
        lot = Lot(f"x{fill.trade_id}", self.side, self.price, float(quantity) * self.price, fill.time, self.price)
        lot.quantity, lot.leg, lot.filled_at, lot.foreign = quantity, fill.leg, fill.time, True
        lot.commission = float(fill.fee * quantity / fill.quantity)
        self.ledger.lots[lot.id] = lot

    def _net_against_opposite(self, lot: Lot) -> None:
        for other in list(self.ledger.lots.values()):
            if other.side != lot.side and other.leg == lot.leg and (quantity := min(lot.quantity, other.quantity)):
                # The profit of the pair is counted once, on the bot's own lot or else on the older.
                price = other.entry_price if other.foreign else lot.entry_price
                fee = other.commission * float(quantity / other.quantity) if other.foreign else 0.0
                self._shrink(lot, quantity, price, fee, Exit("external"))
                self._shrink(other, quantity, price, 0.0, Exit("external"))

    def _take(self, lot: Lot, quantity: Decimal, role: Role | None) -> Decimal:
        if quantity:
            fee = float(self.fill.fee * quantity / self.fill.quantity)
            self._shrink(lot, quantity, self.price, fee, self._exit_by(lot, role))
        return quantity

    def _exit_by(self, lot: Lot, role: Role | None) -> Exit:
        match role:
            case "stop" | "take_profit":
                return self.core.exit_at_level(lot, role)
            case "close":
                return (lot.trimming if lot.trim else None) or lot.ending or Exit("close")
            case _:
                return Exit(self.fill.forced or "external")

    def _shrink(self, lot: Lot, quantity: Decimal, price: float, fee: float, how: Exit) -> None:
        core, fill = self.core, self.fill
        asked = min(lot.trim, quantity) if how is lot.trimming else ZERO
        unasked = not lot.ending and not asked
        time = core.bar_time(fill.time) if how.bar_time is None else how.bar_time
        trade = lot.split_off(float(quantity / lot.quantity), price, time, how.reason, fee, fill.symbol)
        lot.quantity -= quantity
        lot.trim -= asked
        lot.size_usd = float(lot.quantity) * lot.entry_price
        if not lot.foreign:
            self._report(lot, trade, how, unasked)
            self._note_change(lot, -quantity, lot.entry_price, trade.pnl - fee)
        if not lot.quantity and not lot.ending:
            del self.ledger.lots[lot.id]
            if not lot.foreign:
                self._end(lot)
        elif lot.trim >= self.ledger.expected(lot) and lot.trimming:
            core.end(lot, lot.trimming)

    def _end(self, lot: Lot) -> None:
        if wish := self.ledger.wishes.get(lot.id):  # should more of it fill, that has the same levels
            wish.entry.stop, wish.entry.take_profit = lot.stop, lot.take_profit
        self.core.position_ended(lot.id)

    def _report(self, lot: Lot, trade: Trade, how: Exit, unasked: bool) -> None:
        fill, stop_fill = self.fill, None
        if how.as_stop:
            stop_fill = FilledOrder(
                id=f"s{lot.id[1:]}",
                type="stop",
                side="sell" if lot.side == "long" else "buy",
                price=trade.exit_price,
                amount_usd=trade.size_usd,
                fill_time=trade.exit_time,
                position_id=lot.id,
                is_entry=False,
                entry_price=lot.entry_price,
                running_best=lot.running_best,
            )
        holding = replace(lot.holding(), size_usd=0.0) if unasked else None
        self.ledger.tell(
            Notice(fill.time, PositionClosed(trade, stop_fill), holding=holding, found_late=self.found_late)
        )
        # The strategy is given bar times, as in a backtest. People are given the real ones.
        self.trades.append(replace(trade, entry_time=lot.filled_at, exit_time=fill.time))
        self.core.effects.event(
            "position_closed", fill.time, id=lot.id, price=trade.exit_price, reason=how.reason, net_pnl=trade.net_pnl
        )
