"""One symbol: its price and bars, and the account's orders, positions and settings on it."""

from collections.abc import Callable
from decimal import Decimal
from math import inf, sin

from livebot.simulator.engine.instrument import Instrument, places
from livebot.simulator.engine.records import ZERO, Leg, Order, Position
from livebot.simulator.engine.tape import Tape

HOUR = 3_600_000


class Market:
    def __init__(
        self, instrument: Instrument, tape: Tape, *, hedge: bool, isolated: bool, leverage: int, funding_rate: Decimal
    ):
        self.symbol = instrument.symbol
        self.tape = tape
        self.price = instrument.price
        self.premium = ZERO  # of the mark price over the last one
        self.depth: Decimal | None = None  # the most that one taker order can fill
        self.hedge = hedge
        self.leverage = leverage
        self.isolated = isolated
        self.orders: dict[int, Order] = {}  # the open ones, oldest first
        self.positions: dict[Leg, Position] = {}
        self.order_count = 0
        self.fill_count = 0
        self.funding_rate = funding_rate
        self._funded: list[tuple[int, Decimal]] = []
        self._opened = tape.start
        self.price_places = self.quantity_places = 0
        self.adopt(instrument)

    def adopt(self, instrument: Instrument) -> None:
        self.instrument = instrument
        # These never shrink, or orders from before a coarser tick or step would be printed wrongly.
        self.price_places = max(self.price_places, places(instrument.tick))
        self.quantity_places = max(self.quantity_places, places(instrument.step))

    @property
    def mark(self) -> Decimal:
        """With no order book and no index, the mark price is the last one unless it has been moved apart."""
        return self.price + self.premium

    def firing_price(self, order: Order) -> Decimal:
        """The last price at which a conditional order fires."""
        assert order.trigger is not None
        return order.trigger - self.premium if order.by_mark else order.trigger

    def has_passed(self, order: Order) -> bool:
        level = self.firing_price(order)
        return self.price >= level if order.rising else self.price <= level

    @property
    def legs(self) -> tuple[Leg, ...]:
        return ("long", "short") if self.hedge else ("net",)

    @property
    def has_position(self) -> bool:
        return any(position.size for position in self.positions.values())

    def position(self, leg: Leg) -> Position:
        if leg not in self.positions:
            self.positions[leg] = Position(self.symbol, leg)
        return self.positions[leg]

    def reducible(self, order: Order) -> Decimal:
        """The size of the position that `order` trades against."""
        size = self.position(order.leg).size
        return max(ZERO, size if order.side == "sell" else -size)

    def crosses(self, order: Order) -> bool:
        """Whether it would trade at once. A limit at the last price joins the queue."""
        if order.price is None:
            return True
        return order.price > self.price if order.side == "buy" else order.price < self.price

    def exits_like(self, order: Order) -> list[Order]:
        """The open reduce-only orders that shrink the same position as `order`, oldest first."""
        return [o for o in self.orders.values() if o.reducing and (o.leg, o.side) == (order.leg, order.side)]

    def resting_exits(self, order: Order) -> list[Order]:
        """The limit orders among those."""
        return [o for o in self.exits_like(order) if not o.at_market and not o.waiting]

    def resting_value(self, leg: Leg) -> tuple[Decimal, Decimal]:
        """What the bids and the asks that can add to a position are worth."""
        bids = asks = ZERO
        for order in self.orders.values():
            if order.price and order.leg == leg and not order.waiting and not order.reducing:
                if order.side == "buy":
                    bids += order.price * order.remaining
                else:
                    asks += order.price * order.remaining
        return bids, asks

    def exposure(self, leg: Leg, more: Decimal = ZERO) -> Decimal:
        """The most that a leg could be worth if its orders filled, given `more` bids (or asks, if negative)."""
        bids, asks = self.resting_value(leg)
        held = self.position(leg).size * self.mark
        return max(abs(held + bids + max(more, ZERO)), abs(held - asks + min(more, ZERO)))

    def unrealised(self, position: Position) -> Decimal:
        return (self.mark - position.entry_price) * position.size

    def maintenance(self, position: Position) -> Decimal:
        return self.instrument.maintenance_margin(abs(position.size) * self.mark)

    def isolated_margin(self, position: Position) -> Decimal:
        return abs(position.size) * position.entry_price / self.leverage if self.isolated else ZERO

    @property
    def funding_period(self) -> int:
        return self.instrument.funding_hours * HOUR

    @property
    def next_funding(self) -> int:
        return (self.tape.start // self.funding_period + 1) * self.funding_period

    def note_funding(self, time: int, rate: Decimal) -> None:
        self._funded.append((time, rate))

    def funding_history(self, start: int, end: int) -> list[tuple[int, Decimal]]:
        """Generated rates up to the start of the simulation, then those that were charged."""
        period = self.funding_period
        first = -(-max(start, self.tape.listed) // period) * period
        times = range(first, min(end, self._opened) + 1, period)
        past = [(time, Decimal(round(5_000 + 9_000 * self.wave(time, 40 * HOUR))).scaleb(-8)) for time in times]
        return past + [(time, rate) for time, rate in self._funded if start <= time <= end]

    def open_interest(self, time: int) -> float:
        return round(1e8 / float(self.instrument.price) * (1 + 0.1 * self.wave(time, 3 * HOUR)))

    def long_share(self, time: int) -> float:
        return round(0.55 + 0.15 * self.wave(time, 2 * HOUR), 4)

    def wave(self, time: int, length: int) -> float:
        return sin(time / length + self.tape.phase)


def rank(order: Order) -> Decimal:
    """Lower is nearer to the market, among limit orders of one side."""
    assert order.price is not None
    return order.price if order.side == "sell" else -order.price


# By which limit exit gives way, a key that sorts it last. An order with no id yet is the newest.
EXIT_PRIORITIES: dict[str, Callable[[Order], Decimal | float]] = {
    "furthest": rank,
    "newest": lambda order: order.id or inf,
    "oldest": lambda order: -(order.id or inf),
}
