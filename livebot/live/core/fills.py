"""Fills, the only thing that changes booked size. Each is booked once, in whatever order it is found.

Each leg of the account is a signed sum of positions. A reduction that finds too little to reduce leaves a foreign
position of the opposite sign, and the entry fill that was missing cancels it out when it turns up. An entry against an
older foreign position is netted only once a reading shows that the other was still there.
"""

from decimal import Decimal

from msgspec.structs import replace

from livebot.book.book import Entry, order_id_of, side_opened_by
from livebot.book.notices import FilledOrder
from livebot.live.core.client_ids import Origin, is_drills
from livebot.live.core.effects import FillResult
from livebot.live.core.ledger import (
    CloseRequest,
    DesiredEntry,
    JournalEntry,
    Ledger,
    LivePosition,
    PendingCallback,
    SeenFill,
)
from livebot.live.core.orders import Order, OrderEvent, OrderState, Role
from livebot.live.core.state import BookedExit, RunnerState
from livebot.live.core.stop_room import StopRoom
from livebot.strategy.calls import OrderFilled, PositionClosed
from ports.execution import Fill, OrderRequest
from ports.records import Trade
from ports.rules import ZERO, exact

# Slippage takes a position a little past its limit. This much past means that its price was wrong.
_WELL_PAST_LIMIT = 1.1


def is_new(ledger: Ledger, fill: Fill) -> bool:
    return fill.trade_id not in ledger.seen and fill.time >= (ledger.fills_from or 0)


def order_behind(ledger: Ledger, fill: Fill) -> Order | None:
    order = ledger.orders.get(fill.client_id or "")
    if order is None and fill.order_id:
        return next((order for order in ledger.orders.values() if order.order_id == fill.order_id), None)
    return order


def book_fill(
    state: RunnerState,
    fill: Fill,
    order: Order | None,
    origin: Origin | None,
    *,
    found_late: bool,
    waited: bool = False,
) -> None:
    """`origin` marks a fill of the bot's own whose order the ledger lacks. With neither, it is external.

    `waited` says that it was held back, so that later fills may have been booked ahead of it.
    """
    ledger = state.ledger
    ledger.seen[fill.trade_id] = SeenFill(fill.time, fill.order_id, str(fill.quantity))
    ledger.last_fill_time = max(ledger.last_fill_time, fill.time)
    state.fills_booked += 1
    role: Role | None = order.role if order else origin.role if origin else None
    if order:
        _count_towards(order, fill)
    elif origin:
        state.note_unrecorded(origin.role, fill.time)
    booking = _FillBooker(state, fill, found_late)
    if order and (desired := ledger.exit_orders.get(order.exit_id or "")):
        desired.left = max(desired.left - fill.quantity, ZERO)
        asked_on = desired.crossed_on if state.traded_at_once(desired.crossed_on, fill.time) else None
        booking.limit_exit = CloseRequest(desired.order.reason, asked_on)
    size_before = ledger.size
    if role == "entry":
        booking.enter(order, origin)
    else:
        booking.reduce(role, order.serves if order else (), waited=waited)
    booking.net_against_foreign(in_order=role is None)
    if role is None or (role != "entry" and not state.stop_room.old_stop_goes_first(state.now, state.patience)):
        state.stop_room = StopRoom()  # this fill may be what left no room
    _note_what_stops_outlive(state, fill, order, reduced=role != "entry" and ledger.size < size_before)
    state.effects.fills.append(booking.result)
    ledger.unjournaled.append(JournalEntry(fill, role or "external", tuple(booking.trades)))


def _note_what_stops_outlive(state: RunnerState, fill: Fill, filled: Order | None, *, reduced: bool) -> None:
    """A stop that now exceeds the position, and is later found whole, shows that this account keeps its stops."""
    if not fill.order_id:  # it was inferred from a reading
        return
    state.facts.note_position_mode(hedge=fill.leg is not None)
    for order in state.ledger.orders.values() if reduced else ():
        rested = order.state is OrderState.OPEN and not order.withdrawn and 0 < order.reported_at <= fill.time
        if order.role == "stop" and order is not filled and rested and order.outstanding > state.ledger.size:
            order.outlived_fill = state.fills_booked


def opposed(ledger: Ledger) -> list[LivePosition]:
    """The bot's positions that share a leg with a foreign one of the other side. The venue holds only their sum."""
    foreign = {(held.leg, held.side == "short") for held in ledger.positions.values() if held.foreign}
    return [held for held in ledger.own_positions() if held.quantity and (held.leg, held.side == "long") in foreign]


def may_hold_less(state: RunnerState) -> bool:
    """Whether a fill that is known already may have closed size that the book still shows."""
    return bool(state.unmatched_fills or opposed(state.ledger))


def net_opposed(state: RunnerState) -> None:
    """Net them, now that a reading has shown that no fill is missing."""
    ledger = state.ledger
    for position in opposed(ledger):
        # It has no quantity, and only dates and names the trades.
        trade_id, price = f"netted{position.id}n{len(ledger.seen)}", exact(position.entry_price)
        fill = Fill(ledger.symbol, trade_id, "", None, "buy", position.leg, ZERO, price, ZERO, position.filled_at)
        booking = _FillBooker(state, fill, found_late=False)
        booking.net(position, [held for held in ledger.positions.values() if held.foreign])
        state.effects.fills.append(booking.result)
        ledger.unjournaled.append(JournalEntry(fill, "external", tuple(booking.trades)))


def unwanted_entry(state: RunnerState, origin: Origin, request: OrderRequest, price: Decimal) -> DesiredEntry:
    """Stands for an entry order whose terms were lost with a damaged snapshot."""
    position_id = f"px{origin.suffix}"
    if position_id not in state.ledger.desired_entries:
        amount = float(price * request.quantity)
        entry = Entry(order_id_of(position_id), "limit", request.side, float(price), amount, state.ledger.bar_index)
        state.ledger.desired_entries[position_id] = DesiredEntry(entry, price, request.quantity, 0, 0, wanted=False)
    return state.ledger.desired_entries[position_id]


def _count_towards(order: Order, fill: Fill) -> None:
    order.booked += fill.quantity
    order.order_id = order.order_id or fill.order_id
    if order.booked >= order.request.quantity:
        order.step(OrderEvent.SEEN_DONE)
    else:
        order.step(OrderEvent.SEEN_FIRING if order.request.conditional else OrderEvent.SEEN_OPEN)


class _FillBooker:
    def __init__(self, state: RunnerState, fill: Fill, found_late: bool) -> None:
        self.state, self.ledger, self.fill, self.found_late = state, state.ledger, fill, found_late
        self.side = side_opened_by(fill.side)
        self.price = float(fill.price)
        self.trades: list[Trade] = []
        self.limit_exit = CloseRequest("exit_order")  # if the fill is an exit order's
        self.result = FillResult(fill.time, self.price)

    def enter(self, order: Order | None, origin: Origin | None) -> None:
        state, fill = self.state, self.fill
        if order:
            desired = self.ledger.desired_entries[order.serves[0]]
        else:
            assert origin
            request = OrderRequest("", fill.symbol, "limit", self.side, False, fill.quantity)
            desired = unwanted_entry(state, origin, request, fill.price)
        was_wanted, entry = desired.wanted, desired.entry
        sized_at = (order.request.price if order else None) or desired.price
        desired.spent += fill.quantity * sized_at
        desired.left = desired.left_at(desired.price, state.rules) if desired.left_at(sized_at, state.rules) else ZERO
        desired.wanted = was_wanted and desired.left > 0

        at_once = desired.at_market or (desired.crosses and state.traded_at_once(desired.asked_at, fill.time))
        time = state.bar_that_asked(desired.asked_at, fill.time) if at_once else state.bar_time(fill.time)
        position = self._grow(desired, time)
        amount = float(fill.quantity * fill.price)
        filled = FilledOrder(entry.id, entry.type, entry.side, self.price, amount, time, position.id, is_entry=True)
        pending = replace(entry) if was_wanted else None
        self.ledger.queue_callback(
            PendingCallback(fill.time, OrderFilled(filled), entry=pending, found_late=self.found_late)
        )
        kind = "market_entry_filled" if entry.type == "market" else "entry_filled"
        state.effects.event(kind, fill.time, id=position.id, price=self.price, quantity=float(fill.quantity))
        self._note_change(position, fill.quantity, self.price, -float(fill.fee))
        self.net(position, self.ledger.own_positions())
        self._check_limit()

    def net_against_foreign(self, *, in_order: bool) -> None:
        """An older foreign position may have been closed before the entry, by a fill that is queued or unheard of.

        `in_order` says that none is unheard of, as when somebody else's fill is booked.
        """
        queued = [unmatched.fill.time for unmatched in self.state.unmatched_fills.values()]
        for position in opposed(self.ledger):
            sure = in_order and all(time > position.filled_at for time in queued)
            foreign = (held for held in self.ledger.positions.values() if held.foreign)
            self.net(position, [held for held in foreign if sure or held.filled_at >= position.filled_at])
            self.state.effects.wants_reading |= bool(position.quantity)

    def _note_change(self, position: LivePosition, quantity: Decimal, entry_price: float, profit: float) -> None:
        signed = float(quantity if position.side == "long" else -quantity)
        self.result.profit += profit
        self.result.quantity += signed
        self.result.cost += signed * entry_price

    def _check_limit(self) -> None:
        cap = self.state.gate.limits.max_position_usd
        held = sum(each.size_usd for each in self.ledger.open_positions())
        if cap is not None and held > cap * _WELL_PAST_LIMIT:
            message = f"A fill at {self.price:g} took the position to {held:.2f} USD, past risk.max_position_usd"
            self.state.effects.alert("over_limit", f"{message} ({cap:g}). Further entries are refused.")

    def reduce(self, role: Role | None, serves: tuple[str, ...], *, waited: bool) -> None:
        fill, left = self.fill, self.fill.quantity
        positions = [held for held in self.ledger.positions.values() if held.side != self.side and held.leg == fill.leg]
        if (role is None or waited) and self._spares_later_positions(role):
            positions = [held for held in positions if held.foreign or held.filled_at <= fill.time]
        held_before = [(held, held.quantity) for held in positions if not held.foreign]
        for position in self._meant(positions, role, serves):
            left -= self._take(
                position, min(left, position.closing if role == "close" and serves else position.quantity), role
            )
        unmeant = left
        # Whoever trades closes their own size first, so a round trip by hand changes nothing for the bot.
        for position in sorted(positions, key=lambda held: held.foreign != (role is None)):
            left -= self._take(position, min(left, position.quantity), None)
        if role is None:
            left = self._take_from_later_positions(left)
        else:
            self._note_exit(held_before)
        if left:
            self._add_foreign(left)
        what = f"{fill.side} of {fill.quantity} at {fill.price}"
        if role is None and is_drills(fill.client_id):
            return  # the operator ran it. A position that it leaves is still reported
        if role is None:
            cause = f"The venue's {fill.forced}" if fill.forced else "An order that is not the bot's"
            self.state.effects.alert("external_fill", f"{cause} made a {what}.", fill.order_id)
        elif unmeant > left:
            message = f"The {role} order's {what} also closed {unmeant - left} of another position."
            self.state.effects.alert("overshoot", message, fill.order_id)

    def _note_exit(self, held_before: list[tuple[LivePosition, Decimal]]) -> None:
        closed = (BookedExit(self.fill, held.filled_at, before - held.quantity) for held, before in held_before)
        self.state.booked_exits.extend(each for each in closed if each.quantity)

    def _take_from_later_positions(self, left: Decimal) -> Decimal:
        """A later exit was booked against what this fill had closed already, so it really closed a later position."""
        fill = self.fill
        for booked in self.state.booked_exits:
            if (booked.fill.side, booked.fill.leg) != (fill.side, fill.leg):
                continue
            for held in self.ledger.own_positions() if booked.opened_at <= fill.time < booked.fill.time else ():
                if held.side != self.side and held.leg == fill.leg and held.filled_at <= booked.fill.time:
                    taken = self._take(held, min(left, booked.quantity, held.quantity), None)
                    left, booked.quantity = left - taken, booked.quantity - taken
        return left

    def _spares_later_positions(self, role: Role | None) -> bool:
        """A fill that is booked late cannot have closed a later position, if somebody else's size can explain it.

        A forced fill never opens a position, so if it finds too little, an exit that was booked ahead of it has taken
        its part. An exit of the bot's that finds too little is likely to be misdated, unless others have traded.
        """
        fill, ledger = self.fill, self.ledger
        if not fill.order_id or fill.forced:
            return False
        earlier = (each.fill for each in self.state.unmatched_fills.values() if each.fill.time <= fill.time)
        return role is None or ledger.has_foreign or any(not order_behind(ledger, other) for other in earlier)

    def _meant(self, positions: list[LivePosition], role: Role | None, serves: tuple[str, ...]) -> list[LivePosition]:
        if serves or role is None:
            return [held for held in positions if held.id in serves]

        def distance(position: LivePosition) -> float:
            if role in ("close", "limit_exit"):
                return 0 if position.closing else 1
            level = self.state.stop_of(position) if role == "stop" else position.take_profit
            return abs(level.price - self.price) if level else self.price

        return sorted((held for held in positions if not held.foreign), key=distance)

    def _grow(self, desired: DesiredEntry, time: int) -> LivePosition:
        position = self.ledger.positions.get(desired.position_id)
        if position is None:
            position = LivePosition(desired.position_id, self.side, self.price, 0.0, time, self.price)
            self.ledger.add_position(position, desired.entry)
        fill = self.fill
        if position.quantity:
            cost = position.size_usd + float(fill.quantity * fill.price)
            position.entry_price = cost / float(position.quantity + fill.quantity)
        else:
            position.entry_price = position.running_best = self.price
            position.leg, position.filled_at = fill.leg, fill.time
            position.cover = None if position.stop else desired.cover
        position.quantity += fill.quantity
        position.size_usd = float(position.quantity) * position.entry_price
        position.commission += float(fill.fee)
        return position

    def _add_foreign(self, quantity: Decimal) -> None:
        fill = self.fill
        position = LivePosition(
            f"x{fill.trade_id}", self.side, self.price, float(quantity) * self.price, fill.time, self.price
        )
        position.quantity, position.leg, position.filled_at, position.foreign = quantity, fill.leg, fill.time, True
        position.commission = float(fill.fee * quantity / fill.quantity)
        self.ledger.positions[position.id] = position

    def net(self, position: LivePosition, others: list[LivePosition]) -> None:
        for other in others:
            if (
                other.side != position.side
                and other.leg == position.leg
                and (quantity := min(position.quantity, other.quantity))
            ):
                # The profit of the pair is counted once, on the bot's own position or else on the older.
                price = other.entry_price if other.foreign else position.entry_price
                fee = other.commission * float(quantity / other.quantity) if other.foreign else 0.0
                self._shrink(position, quantity, price, fee, CloseRequest("external"))
                self._shrink(other, quantity, price, 0.0, CloseRequest("external"))

    def _take(self, position: LivePosition, quantity: Decimal, role: Role | None) -> Decimal:
        if quantity:
            fee = float(self.fill.fee * quantity / self.fill.quantity)
            self._shrink(position, quantity, self.price, fee, self._exit_by(position, role))
        return quantity

    def _exit_by(self, position: LivePosition, role: Role | None) -> CloseRequest:
        match role:
            case "stop" | "take_profit":
                return self.state.exit_at_level(position, role)
            case "limit_exit":
                return self.limit_exit
            case "close":
                return (position.trimming if position.trim else None) or position.ending or CloseRequest("close")
            case _:
                return CloseRequest(self.fill.forced or "external")

    def _shrink(self, position: LivePosition, quantity: Decimal, price: float, fee: float, how: CloseRequest) -> None:
        state, fill = self.state, self.fill
        asked = min(position.trim, quantity) if how is position.trimming else ZERO
        unasked = not position.ending and not asked
        time = state.bar_time(fill.time) if how.bar_time is None else how.bar_time
        trade = position.split_off(float(quantity / position.quantity), price, time, how.reason, fee, fill.symbol)
        position.quantity -= quantity
        position.trim -= asked
        position.size_usd = float(position.quantity) * position.entry_price
        if not position.foreign:
            self._report(position, trade, how, unasked)
            self._note_change(position, -quantity, position.entry_price, trade.pnl - fee)
        if not position.quantity and not position.ending:
            del self.ledger.positions[position.id]
            if not position.foreign:
                self._end(position)
        elif position.trim >= self.ledger.expected(position) and position.trimming:
            state.end(position, position.trimming)

    def _end(self, position: LivePosition) -> None:
        if desired := self.ledger.desired_entries.get(position.id):  # should more of it fill, that has the same levels
            desired.entry.stop, desired.entry.take_profit = position.stop, position.take_profit
        self.state.position_ended(position.id)

    def _report(self, position: LivePosition, trade: Trade, how: CloseRequest, unasked: bool) -> None:
        fill, stop_fill = self.fill, None
        if how.as_stop:
            stop_fill = FilledOrder(
                id=f"s{position.id[1:]}",
                type="stop",
                side="sell" if position.side == "long" else "buy",
                price=trade.exit_price,
                amount_usd=trade.size_usd,
                fill_time=trade.exit_time,
                position_id=position.id,
                is_entry=False,
                entry_price=position.entry_price,
                running_best=position.running_best,
            )
        holding = replace(position.holding(), size_usd=0.0) if unasked else None
        self.ledger.queue_callback(
            PendingCallback(fill.time, PositionClosed(trade, stop_fill), holding=holding, found_late=self.found_late)
        )
        # The strategy is given bar times, as in a backtest. People are given the real ones.
        self.trades.append(replace(trade, entry_time=position.filled_at, exit_time=fill.time))
        self.state.effects.event(
            "position_closed",
            fill.time,
            id=position.id,
            price=trade.exit_price,
            reason=how.reason,
            net_pnl=trade.net_pnl,
        )
