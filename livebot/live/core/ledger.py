"""All that a live runner must remember: what the strategy wants, what has filled and what is on the exchange.

The ledger is the runner's part of the snapshot, so a change to its fields is a change of format. Where a field is
saved under another `name`, that is its name in format 1.
"""

from bisect import insort
from decimal import Decimal
from functools import cached_property
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import astuple

from livebot.book.book import Direction, Entry, ExitOrder, Holding, position_id_of, side_opened_by
from livebot.book.commands import Level
from livebot.live.core.orders import Order, OrderState
from livebot.strategy.calls import OrderFilled, StrategyEvent
from ports.execution import Fill, FundingPayment, OrderRequest, Side
from ports.market import Bar
from ports.records import Trade
from ports.rules import ZERO, MarketRules, exact


class DesiredEntry(Struct, omit_defaults=True, dict=True):
    """An entry that the strategy asked for. Several exchange orders may serve it, together or in turn."""

    entry: Entry
    price: Decimal  # on the tick; for a market entry, the price that sized it
    left: Decimal  # the quantity that has yet to fill
    fresh_until: int  # after this, its price is checked against the market before it is sent
    asked_at: int  # the open time of the bar on which it was asked
    spent: Decimal = ZERO  # at its own prices, so that a better fill does not buy more
    wanted: bool = True
    at_market: bool = False
    cuts: int = 0
    cover: Level | None = None  # the level of the stop that was sent ahead of it
    uncoverable: str | None = None  # why no stop is sent ahead of it again
    stops_lost: int = 0
    waited: bool = False  # it was not sent when it was asked, so it is judged again
    replayed: bool = False  # it is from before this start, so a newer state than the saved one may have sent it
    crosses: bool = False  # it is a limit that was through the market when it was asked

    @cached_property
    def position_id(self) -> str:
        return position_id_of(self.entry.id)

    @cached_property
    def side(self) -> Side:
        return side_opened_by(self.entry.side)

    @property
    def unspent_usd(self) -> float:
        return max(self.entry.amount_usd - float(self.spent), 0.0)

    def is_served_by(self, request: OrderRequest) -> bool:
        return self.wanted and request.price == (None if self.at_market else self.price)

    def left_at(self, price: Decimal, rules: MarketRules) -> Decimal:
        return max(rules.round_quantity((exact(self.entry.amount_usd) - self.spent) / price), ZERO)


class DesiredExit(Struct, omit_defaults=True):
    """An exit order that the strategy asked for."""

    order: ExitOrder
    price: Decimal  # on the tick
    left: Decimal  # the quantity that has yet to fill
    wanted: bool = True
    crossed_on: int | None = None  # the bar that asked for it, if its price was through the market then


class CloseRequest(Struct, frozen=True, omit_defaults=True):
    """Why a position is to be closed at market."""

    reason: str
    bar_time: int | None = None  # of the bar on which the strategy asked
    as_stop: bool = False  # it stands in for a stop that was already crossed


class LivePosition(Holding, omit_defaults=True):
    """A position as its fills made it. A market entry has one, of no quantity, from the moment it is asked."""

    quantity: Decimal = ZERO
    leg: Side | None = None
    filled_at: int = 0
    foreign: bool = False  # on the exchange, but not by the bot's doing
    ending: CloseRequest | None = None  # all of it is to go, whatever else fills
    trim: Decimal = ZERO  # a part that is to go
    trimming: CloseRequest | None = None
    cover: Level | None = None  # its entry's, which stands in for a stop until the fill callback has returned
    stop_hit: bool = False  # the price is past its stop, which cannot be placed again
    stop_refused_for: float = 0.0

    @property
    def closing(self) -> Decimal:
        return self.quantity if self.ending else min(self.trim, self.quantity)

    @property
    def signed(self) -> Decimal:
        return self.quantity if self.side == "long" else -self.quantity

    def holding(self) -> Holding:
        """A copy of what the strategy may see."""
        return Holding(*astuple(self)[: len(Holding.__struct_fields__)])


class PendingCallback(Struct, omit_defaults=True, eq=False):
    """An event that the strategy has yet to hear. Until it does, it is shown `entry` or `holding` as they were."""

    time: int
    event: StrategyEvent = field(name="happening")
    entry: Entry | None = None
    holding: Holding | None = None
    found_late: bool = False


class SeenFill(Struct, frozen=True, array_like=True, gc=False):
    time: int
    order_id: str
    quantity: str  # each flush encodes all of these, and a Decimal would be slow


class Overnight(Struct, array_like=True):
    """What was held at midnight UTC."""

    quantity: float  # negative for a short
    price: float


class JournalEntry(Struct, frozen=True):
    """A fill and the trades that it ended, on their way to the journal."""

    fill: Fill
    role: str
    trades: tuple[Trade, ...]


class Ledger(Struct, omit_defaults=True, dict=True):
    symbol: str
    direction: Direction
    desired_entries: dict[str, DesiredEntry] = field(default_factory=dict, name="wishes")  # by position id
    positions: dict[str, LivePosition] = field(default_factory=dict, name="lots")  # oldest first
    orders: dict[str, Order] = field(default_factory=dict)  # by client id
    exit_orders: dict[str, DesiredExit] = field(default_factory=dict)  # by the strategy's order id
    last_id: int = 0

    fills_from: int | None = None  # earlier fills are all booked; None until the account is first read
    seen: dict[str, SeenFill] = field(default_factory=dict)  # the later ones that are booked, by trade id
    last_fill_time: int = 0
    forgotten_until: int = 0  # when the last entry or close left `orders`
    overnight: Overnight | None = None
    leverage: float | None = None  # as last read from the account
    unjournaled: list[JournalEntry] = field(default_factory=list)

    strategy_state: str | None = None
    callbacks: list[PendingCallback] = field(default_factory=list, name="notices")
    bar: Bar | None = None  # the last that the strategy has dealt with
    bar_index: int = -1
    command_ids: list[str] = field(default_factory=list)

    halt: str | None = None
    finishing: str | None = None  # the halt that begins once its positions have ended
    flattening: Literal["own", "all"] | None = None
    tearing_down: bool = False

    @cached_property
    def name(self) -> str:
        return f"{self.symbol}/{self.direction}"

    @property
    def busy(self) -> bool:
        """Whether anything of the bot's own is, or may be, on the exchange."""
        return bool(self.own_positions()) or any(order.state is not OrderState.ABSENT for order in self.orders.values())

    @property
    def holds_position(self) -> bool:
        return any(held.quantity for held in self.own_positions())

    @property
    def size(self) -> Decimal:
        """Of all its positions, foreign ones included."""
        return sum((held.quantity for held in self.positions.values()), ZERO)

    @property
    def has_unheard_fill(self) -> bool:
        return bool(self.callbacks) and any(isinstance(callback.event, OrderFilled) for callback in self.callbacks)

    @property
    def has_foreign(self) -> bool:
        return bool(self.positions) and any(held.foreign for held in self.positions.values())

    def funded_by(self, payment: FundingPayment) -> list[LivePosition]:
        held = (each for each in self.positions.values() if each.quantity and each.filled_at <= payment.time)
        return [position for position in held if payment.leg in (None, position.side)]

    def own_positions(self) -> list[LivePosition]:
        return [held for held in self.positions.values() if not held.foreign]

    def open_positions(self) -> list[LivePosition]:
        """The positions that the strategy has not given up."""
        return [held for held in self.positions.values() if not held.foreign and not held.ending]

    def count_open(self) -> int:
        """The entries and positions that the strategy has. An entry and its own position count as one."""
        entries = {key for key, desired in self.desired_entries.items() if desired.wanted}
        return len(entries.union(held.id for held in self.open_positions()))

    def legs(self) -> dict[Side | None, Decimal]:
        """What the exchange should report."""
        sums: dict[Side | None, Decimal] = {}
        for position in self.positions.values():
            sums[position.leg] = sums.get(position.leg, ZERO) + position.signed
        return {leg: quantity for leg, quantity in sums.items() if quantity}

    def expected(self, position: LivePosition) -> Decimal:
        """Its quantity once its market entry has filled."""
        desired = self.desired_entries.get(position.id)
        return position.quantity + (
            desired.left if desired and desired.wanted and desired.entry.type == "market" else ZERO
        )

    def wanted_usd(self) -> float:
        """The exposure that the strategy has asked for and not given up."""
        total = self._unspent_usd()
        for position in self.open_positions():
            total += position.size_usd - float(position.closing) * position.entry_price
        return total

    def exposure_usd(self) -> float:
        """The same, and what has been given up but is still on the exchange."""
        total = self._unspent_usd()
        for position in self.own_positions():
            total += position.size_usd
        for order in self.orders.values():
            if order.role == "entry" and not (desired := self.desired_entries[order.serves[0]]).wanted:
                total += float(order.outstanding * desired.price)
        return total

    def _unspent_usd(self) -> float:
        total = 0.0
        for desired in self.desired_entries.values():
            if desired.wanted:
                total += desired.unspent_usd
        return total

    def next_stop_rank(self) -> int:
        return 1 + max((held.stop_rank for held in self.open_positions()), default=0)

    def add_position(self, position: LivePosition, terms: Entry) -> None:
        position.take_terms(terms, self.next_stop_rank)
        self.positions[position.id] = position

    def queue_callback(self, callback: PendingCallback) -> None:
        insort(self.callbacks, callback, key=lambda queued: queued.time)
