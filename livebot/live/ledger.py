"""All that a live runner must remember: what the strategy wants, what has filled and what is on the exchange.

The ledger is the runner's part of the snapshot, so a change to its fields is a change of format.
"""

from bisect import insort
from decimal import Decimal
from functools import cached_property
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import astuple

from livebot.book.book import Direction, Entry, Holding, position_id_of, side_opened_by
from livebot.live.orders import Order, State
from livebot.strategy.calls import Happening
from ports.execution import Fill, OrderRequest, Side
from ports.market import Bar
from ports.records import Trade
from ports.rules import ZERO, MarketRules, exact


class Wish(Struct, omit_defaults=True):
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
    waited: bool = False  # it was not sent when it was asked, so it is judged again
    replayed: bool = False  # it is from before this start, so a newer state than the saved one may have sent it

    @property
    def position_id(self) -> str:
        return position_id_of(self.entry.id)

    @property
    def side(self) -> Side:
        return side_opened_by(self.entry.side)

    @property
    def unspent_usd(self) -> float:
        return max(self.entry.amount_usd - float(self.spent), 0.0)

    def is_served_by(self, request: OrderRequest) -> bool:
        return self.wanted and request.price == (None if self.at_market else self.price)

    def left_at(self, price: Decimal, rules: MarketRules) -> Decimal:
        return max(rules.round_quantity((exact(self.entry.amount_usd) - self.spent) / price), ZERO)


class Exit(Struct, frozen=True, omit_defaults=True):
    """A wish to close at market."""

    reason: str
    bar_time: int | None = None  # of the bar on which the strategy asked
    as_stop: bool = False  # it stands in for a stop that was already crossed


class Lot(Holding, omit_defaults=True):
    """A position as its fills made it. A market entry has one, of no quantity, from the moment it is asked."""

    quantity: Decimal = ZERO
    leg: Side | None = None
    filled_at: int = 0
    foreign: bool = False  # on the exchange, but not by the bot's doing
    ending: Exit | None = None  # all of it is to go, whatever else fills
    trim: Decimal = ZERO  # a part that is to go
    trimming: Exit | None = None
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


class Notice(Struct, omit_defaults=True, eq=False):
    """Something that the strategy has yet to hear, with what undoes it in the book it sees until then."""

    time: int
    happening: Happening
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


class Booking(Struct, frozen=True):
    """A fill and the trades that it ended, on their way to the journal."""

    fill: Fill
    role: str
    trades: tuple[Trade, ...]


class Ledger(Struct, omit_defaults=True, dict=True):
    symbol: str
    direction: Direction
    wishes: dict[str, Wish] = field(default_factory=dict)  # by position id
    lots: dict[str, Lot] = field(default_factory=dict)  # oldest first
    orders: dict[str, Order] = field(default_factory=dict)  # by client id
    last_id: int = 0

    fills_from: int | None = None  # earlier fills are all booked; None until the account is first read
    seen: dict[str, SeenFill] = field(default_factory=dict)  # the later ones that are, by trade id
    last_fill_time: int = 0
    forgotten_until: int = 0  # when the last entry or close left `orders`
    overnight: Overnight | None = None
    unjournaled: list[Booking] = field(default_factory=list)

    strategy_state: str | None = None
    notices: list[Notice] = field(default_factory=list)
    bar: Bar | None = None  # the last that the strategy has dealt with
    bar_index: int = -1
    command_ids: list[str] = field(default_factory=list)

    halt: str | None = None
    flattening: Literal["own", "all"] | None = None
    tearing_down: bool = False

    @cached_property
    def name(self) -> str:
        return f"{self.symbol}/{self.direction}"

    @property
    def busy(self) -> bool:
        """Whether anything of the bot's own is, or may be, on the exchange."""
        return bool(self.own_lots()) or any(order.state is not State.ABSENT for order in self.orders.values())

    def own_lots(self) -> list[Lot]:
        return [lot for lot in self.lots.values() if not lot.foreign]

    def open_lots(self) -> list[Lot]:
        """The positions that the strategy has not given up."""
        return [lot for lot in self.lots.values() if not lot.foreign and not lot.ending]

    def legs(self) -> dict[Side | None, Decimal]:
        """What the exchange should report."""
        sums: dict[Side | None, Decimal] = {}
        for lot in self.lots.values():
            sums[lot.leg] = sums.get(lot.leg, ZERO) + lot.signed
        return {leg: quantity for leg, quantity in sums.items() if quantity}

    def expected(self, lot: Lot) -> Decimal:
        """Its quantity once its market entry has filled."""
        wish = self.wishes.get(lot.id)
        return lot.quantity + (wish.left if wish and wish.wanted and wish.entry.type == "market" else ZERO)

    def wanted_usd(self) -> float:
        """The exposure that the strategy has asked for and not given up."""
        total = self._unspent_usd()
        for lot in self.open_lots():
            total += lot.size_usd - float(lot.closing) * lot.entry_price
        return total

    def exposure_usd(self) -> float:
        """The same, and what has been given up but is still on the exchange."""
        total = self._unspent_usd()
        for lot in self.own_lots():
            total += lot.size_usd
        for order in self.orders.values():
            if order.role == "entry" and not (wish := self.wishes[order.serves[0]]).wanted:
                total += float(order.outstanding * wish.price)
        return total

    def _unspent_usd(self) -> float:
        total = 0.0
        for wish in self.wishes.values():
            if wish.wanted:
                total += wish.unspent_usd
        return total

    def add_lot(self, lot: Lot, terms: Entry) -> None:
        lot.take_terms(terms, self.open_lots())
        self.lots[lot.id] = lot

    def tell(self, notice: Notice) -> None:
        insort(self.notices, notice, key=lambda queued: queued.time)
