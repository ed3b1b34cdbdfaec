"""Compares the position that the exchange reports with the booked fills.

A difference starts a search for fills. Only if none can ever be found is the position taken from the reading.
"""

from collections.abc import Sequence
from decimal import Decimal

from livebot.live.core.fills import book_fill, net_opposed
from livebot.live.core.ledger import LivePosition
from livebot.live.core.orders import Order, OrderState
from livebot.live.core.state import RunnerState, UnmatchedFill
from ports.execution import Fill, OrderSide, PositionReport, Side
from ports.rules import ZERO, exact

# Fills are read again this far back, since a venue's history can lag.
_OVERLAP_MS = 3_600_000
# Longer than any lag that has been seen in a reading.
_STUBBORN_SECONDS = 120.0
_UNCOVERED_SECONDS = 25.0
_READINGS_TO_VOUCH = 4


class PositionCheck:
    def __init__(self, state: RunnerState) -> None:
        self._state = state
        self._reports: dict[Side | None, PositionReport] = {}
        self.mismatch_since: float | None = None
        self.wants_fills = False
        self._vouched: list[float] = []  # when the reading has agreed with an entry whose fills are missing
        # Since the last reading. While a search still waits for its turn, missing fills prove nothing.
        self._searched = self._search_failed = False
        self._taken_at: float | None = None
        self._first_taken: tuple[float, int] | None = None  # by both clocks, in a new state folder

    @property
    def legs(self) -> dict[Side | None, Decimal]:
        return {leg: report.quantity for leg, report in self._reports.items()}

    @property
    def agrees(self) -> bool:
        return self.mismatch_since is None

    @property
    def shows_more(self) -> bool:
        return not self.agrees and not self._state.nothing_to_reduce and bool(self._reports)

    def take(self, reports: Sequence[PositionReport], market_time: int) -> None:
        """Take a reading that was asked for at `market_time`. No fill may have been booked since."""
        state, ledger = self._state, self._state.ledger
        self._reports = {report.leg: report for report in reports}
        self._taken_at = state.now
        if ledger.fills_from is None:
            self._first_taken = state.now, market_time
            ledger.fills_from = self._just_after(market_time)
            for report in reports:
                position = _foreign(report)
                ledger.positions[position.id] = position
        if self.legs == ledger.legs():
            self.mismatch_since, state.nothing_to_reduce = None, False
            if not state.unmatched_fills:
                net_opposed(state)
        elif self.mismatch_since is None:
            self.mismatch_since, self._searched = state.now, False
        if why := self._reported_but_unseen() or (self._searched and self._beyond_search()):
            self._settle(why, market_time)
        self._searched = self._search_failed = False
        # Even a flat runner reads its fills once, as they may show that its saved state is stale.
        if not self.agrees or not state.fills_searched or (ledger.busy and self.cursor_is_old(market_time)):
            self.wants_fills = True
        elif not ledger.busy:
            self._advance(market_time)

    def confirms(self, unmatched: UnmatchedFill) -> bool:
        """Whether a reading that could include this fill is explained by the fills, those in the queue included."""
        if self._taken_at is None or (self._taken_at < unmatched.since and not unmatched.found_late):
            return False
        legs = self._state.ledger.legs()
        for fill in (each.fill for each in self._state.unmatched_fills.values()):
            legs[fill.leg] = legs.get(fill.leg, ZERO) + (fill.quantity if fill.side == "buy" else -fill.quantity)
        return self.legs == {leg: quantity for leg, quantity in legs.items() if quantity}

    def correct_first_reading(self) -> None:
        """Bars may show that the venue's clock was later than was thought. Fills until then are not the bot's."""
        state, first, self._first_taken = self._state, self._first_taken, None
        if first and not state.ledger.seen and state.market_time > first[1] + (state.now - first[0] + 1) * 1000:
            state.ledger.fills_from = max(state.ledger.fills_from or 0, state.market_time)

    def rewind_from_future(self) -> None:
        ledger, now = self._state.ledger, self._state.market_time
        if (ledger.fills_from or 0) > now:
            ledger.fills_from = ledger.last_fill_time + 1 if 0 < ledger.last_fill_time < now else now
            self.wants_fills = True

    def after_fill(self) -> None:
        if not self.agrees and self.legs == self._state.ledger.legs():
            self.mismatch_since = None

    def after_search(self, market_time: int) -> None:
        self._searched, self.wants_fills = True, False
        self._state.fills_searched = True
        self._advance(market_time)

    def after_failed_search(self) -> None:
        self._search_failed = True

    def cursor_is_old(self, market_time: int) -> bool:
        return (self._state.ledger.fills_from or 0) < self._horizon(market_time) - _OVERLAP_MS

    def _horizon(self, market_time: int) -> int:
        """No fill is expected from before this. It follows the bars, since a paper fill comes with its bar."""
        bar = self._state.ledger.bar
        return min(market_time, bar.time if bar else 0) - _OVERLAP_MS

    def _just_after(self, market_time: int) -> int:
        """The time from which fills are not in the reading."""
        return max([market_time, *(report.time + 1 for report in self._reports.values())])

    def _advance(self, market_time: int) -> None:
        state, ledger = self._state, self._state.ledger
        unsettled = state.unmatched_fills or any(order.in_question for order in ledger.orders.values())
        if self.agrees and not unsettled and self.cursor_is_old(market_time):
            ledger.fills_from = start = self._horizon(market_time)
            ledger.seen = {trade_id: fill for trade_id, fill in ledger.seen.items() if fill.time >= start}

    def _reported_but_unseen(self) -> str | None:
        """A position that both its order and the reading vouch for cannot wait long for its fills."""
        state, ledger = self._state, self._state.ledger
        unbooked = [order for order in ledger.orders.values() if order.unbooked]
        gap = sum((o.reported - o.booked) * (1 if o.request.side == "buy" else -1) for o in unbooked)
        explained = not self.agrees and sum(self.legs.values()) - sum(ledger.legs().values()) == gap
        if state.unmatched_fills or not explained or not any(order.role == "entry" for order in unbooked):
            self._vouched = []
            return None
        self._vouched.append(state.now)
        # Counting readings as well keeps an outage from passing for a wait.
        waited = len(self._vouched) >= _READINGS_TO_VOUCH and state.now >= self._vouched[0] + _UNCOVERED_SECONDS
        asked = self._searched or self._search_failed
        return "the venue reports an entry as filled, but not its fills" if waited and asked else None

    def _beyond_search(self) -> str | None:
        """Why no fill will ever explain the difference, if that is so."""
        state, ledger = self._state, self._state.ledger
        orders = ledger.orders.values()
        if state.unmatched_fills or any(order.state is OrderState.IN_DOUBT and not order.misses for order in orders):
            return None
        if (ledger.fills_from or 0) < state.market_time - state.traits.fill_history_ms:
            differs = not self.agrees or any(order.unbooked for order in orders)
            return "its fills are older than the venue's history" if differs else None
        if self.mismatch_since is None or state.now < self.mismatch_since + _STUBBORN_SECONDS:
            return None
        if state.nothing_to_reduce:
            return "the venue has nothing to close, and shows no fill"
        if not ledger.own_positions() and not any(order.role == "entry" and order.in_question for order in orders):
            return "it is not the bot's, and the venue shows no fill"
        return None

    def _settle(self, why: str, market_time: int) -> None:
        state, ledger = self._state, self._state.ledger
        before, alerts = describe(ledger.legs()), len(state.effects.alerts)
        for order in sorted(ledger.orders.values(), key=lambda order: (order.role != "entry", order.reported_at)):
            if order.unbooked:
                request = order.request
                leg = request.position_side if {*self._reports, *ledger.legs()} - {None} else None
                self._infer(order, request.side, leg, order.reported - order.booked, request.price, market_time)
        read, booked = self.legs, ledger.legs()
        for leg in dict.fromkeys([*read, *booked]):
            if gap := read.get(leg, ZERO) - booked.get(leg, ZERO):
                self._infer(None, "buy" if gap > 0 else "sell", leg, abs(gap), None, market_time)
        del state.effects.alerts[alerts:]
        message = f"The position was {before} and is now taken as {describe(read)}, at estimated prices: {why}."
        state.effects.alert("position_settled", message, str(market_time))
        ledger.fills_from = self._just_after(market_time)
        self.mismatch_since, state.nothing_to_reduce = None, False

    def _infer(
        self, order: Order | None, side: OrderSide, leg: Side | None, quantity: Decimal, at: Decimal | None, time: int
    ) -> None:
        state, ledger = self._state, self._state.ledger
        known = [report.entry_price for report in self._reports.values()]
        known += [exact(held.entry_price) for held in ledger.positions.values()]
        price = at or (exact(state.price) if state.price else known[0] if known else state.rules.tick)
        trade_id = f"inferred{time}n{len(ledger.seen)}"
        fill = Fill(ledger.symbol, trade_id, "", None, side, leg, quantity, price, ZERO, time)
        book_fill(state, fill, order, None, found_late=True)


def describe(legs: dict[Side | None, Decimal]) -> str:
    parts = [f"{'long' if quantity > 0 else 'short'} {abs(quantity).normalize():f}" for quantity in legs.values()]
    return " and ".join(parts) or "flat"


def _foreign(report: PositionReport) -> LivePosition:
    price, quantity = float(report.entry_price), abs(report.quantity)
    side: Side = "long" if report.quantity > 0 else "short"
    position = LivePosition(f"x{side}{report.time}", side, price, float(quantity) * price, report.time, price)
    position.quantity, position.leg, position.filled_at, position.foreign = quantity, report.leg, report.time, True
    return position
