"""The book: the orders and positions that a strategy believes it has."""

from collections.abc import Callable, Collection, Iterable, Mapping
from operator import attrgetter
from typing import Any, Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from livebot.book.commands import (
    Amendment,
    ClosePosition,
    Level,
    PlaceExitOrder,
    SetDisplay,
    SetStopLoss,
    SetTag,
    SetTakeProfit,
)
from ports.execution import OrderSide, Side
from ports.records import Trade
from ports.rules import MarketRules

Direction = Literal["long", "short", "net"]
T = TypeVar("T")

MAX_ORDERS = 1_000  # of a runner's entries and positions together, and again of its exit orders

_stop_rank = attrgetter("stop_rank")


def side_opened_by(side: OrderSide) -> Side:
    return "long" if side == "buy" else "short"


def position_id_of(order_id: str) -> str:
    """One entry order makes one position: order `o7` makes `p7`."""
    return "p" + order_id[1:]


def order_id_of(position_id: str) -> str:
    return "o" + position_id[1:]


def stop_is_crossed(side: Side, stop: float, price: float) -> bool:
    return price <= stop if side == "long" else price >= stop


class MarketInfo(Struct, frozen=True, array_like=True, gc=False):
    """What the venue allows on a symbol. A rule that is not known is 0, and is not applied."""

    tick: float = 0.0
    step: float = 0.0  # of a quantity, in the base coin
    min_quantity: float = 0.0
    min_notional: float = 0.0  # the least that an entry may be worth
    leverage: float | None = None

    @classmethod
    def of(cls, rules: MarketRules | None, leverage: float | None) -> "MarketInfo":
        if rules is None:
            return cls(leverage=leverage)
        return cls(float(rules.tick), float(rules.step), float(rules.min_quantity), float(rules.min_notional), leverage)


class Entry(Struct, omit_defaults=True, gc=False):
    """An order that opens a position when it fills."""

    id: str
    type: Literal["limit", "stop", "market"]
    side: OrderSide
    price: float
    amount_usd: float  # what has yet to fill
    created_at_bar: int
    stop: Level | None = None
    take_profit: Level | None = None
    tag: str | None = None
    post_only: bool = False


class ExitOrder(Struct, frozen=True, omit_defaults=True, gc=False):
    """A reduce-only limit order. A fill takes from its positions oldest first, and it ends when they are all gone."""

    id: str
    side: Side  # of the positions
    price: float
    quantity: float  # in the base coin: what has yet to fill, though never more fills than its positions hold
    position_ids: tuple[str, ...]
    reason: str = "exit_order"
    post_only: bool = False

    @classmethod
    def of(cls, asked: PlaceExitOrder, position_ids: tuple[str, ...], quantity: float) -> "ExitOrder":
        return cls(asked.order_id, asked.side, asked.price, quantity, position_ids, asked.reason, asked.post_only)


class Holding(Struct, omit_defaults=True):
    """An open position."""

    id: str
    side: Side
    entry_price: float
    size_usd: float  # at the entry price
    entry_time: int
    running_best: float
    stop: Level | None = None
    take_profit: Level | None = None
    tag: str | None = None
    display: dict[str, Any] | None = None
    stop_rank: int = 0  # higher for a stop that was set later
    commission: float = 0.0
    funding: float = 0.0

    @property
    def base_quantity(self) -> float:
        return self.size_usd / self.entry_price

    def pnl(self, price: float) -> float:
        gain = self.size_usd * (price - self.entry_price) / self.entry_price
        return gain if self.side == "long" else -gain

    def take_terms(self, terms: Entry, next_rank: Callable[[], int]) -> None:
        """Start with the levels and tag that its entry carried."""
        self.take_profit, self.tag = terms.take_profit, terms.tag
        if terms.stop:
            self.set_stop(terms.stop, next_rank())

    def amend(self, command: Amendment, next_rank: Callable[[], int]) -> None:
        match command:
            case SetStopLoss():
                self.set_stop(command.level, next_rank())
            case SetTakeProfit():
                self.take_profit = command.level
            case SetTag():
                self.tag = command.tag
            case SetDisplay():
                self.display = command.display

    def set_stop(self, level: Level | None, rank: int) -> None:
        self.stop, self.stop_rank = level, rank

    def join_latest_stop(self, others: Iterable["Holding"], price: float) -> None:
        """Take the stop that was set last on this side, unless the price has crossed it."""
        guarded = [other for other in others if other.stop and other.side == self.side]
        latest = max(guarded, key=_stop_rank, default=None)
        if latest and latest.stop and not stop_is_crossed(self.side, latest.stop.price, price):
            self.stop, self.stop_rank = latest.stop, latest.stop_rank

    def split_off(self, fraction: float, price: float, time: int, reason: str, fee: float, symbol: str) -> Trade:
        """Take a share out of this position, with its share of costs, as a trade that exits at `price`."""
        size, pnl = self.size_usd * fraction, self.pnl(price) * fraction
        entry_fee, funding = self.commission * fraction, self.funding * fraction
        self.size_usd -= size
        self.commission -= entry_fee
        self.funding -= funding
        return Trade(
            position_id=self.id,
            side=self.side,
            entry_time=self.entry_time,
            entry_price=self.entry_price,
            exit_time=time,
            exit_price=price,
            size_usd=size,
            stop_loss=self.stop.price if self.stop else None,
            take_profit=self.take_profit.price if self.take_profit else None,
            exit_reason=reason,
            pnl=pnl,
            pnl_percent=pnl / size * 100,
            commission=entry_fee + fee,
            funding=funding,
            net_pnl=pnl - (entry_fee + fee) + funding,
            tag=self.tag,
            display=self.display,
            symbol=symbol,
        )


class Book(Struct, omit_defaults=True):
    """Orders and positions, oldest first.

    As a `CommandHandler`, it shows each command's effect at once. It changes copies, so it may share its records.
    """

    orders: dict[str, Entry] = field(default_factory=dict)
    positions: dict[str, Holding] = field(default_factory=dict)
    last_id: int = 0
    balance: float = 0.0
    others_pnl: float = 0.0  # unrealised, on the account's other runners
    exit_orders: dict[str, ExitOrder] = field(default_factory=dict)
    last_stop_rank: int = 0
    market: MarketInfo = MarketInfo()
    free_margin: float | None = None
    liquidation_price: float | None = None

    def new_id(self, prefix: Literal["o", "p", "e"]) -> str:
        self.last_id += 1
        return f"{prefix}{self.last_id}"

    def copy(self) -> "Book":
        return replace(
            self, orders=self.orders.copy(), positions=self.positions.copy(), exit_orders=self.exit_orders.copy()
        )

    def next_stop_rank(self) -> int:
        self.last_stop_rank += 1
        return self.last_stop_rank

    def find_order(self, order_id: str) -> Entry | None:
        return self.orders.get(order_id)

    def find_position(self, position_id: str) -> Holding | None:
        return self.positions.get(position_id)

    def add_entry(self, entry: Entry, time: int) -> None:
        if entry.type == "market":
            self.add_position(entry, entry.price, entry.amount_usd, time)
        else:
            self.orders[entry.id] = entry

    def cancel_order(self, order: Entry) -> None:
        del self.orders[order.id]

    def reprice_order(self, order: Entry, price: float) -> None:
        self.orders[order.id] = replace(order, price=price)

    def add_exit_order(self, command: PlaceExitOrder) -> None:
        if (order := self.exit_order_for(command)).position_ids:
            self.exit_orders[order.id] = order

    def exit_order_for(self, command: PlaceExitOrder) -> ExitOrder:
        held = self.positions_among(command.position_ids)
        quantity = sum(each.base_quantity for each in held) * command.fraction
        return ExitOrder.of(command, tuple(each.id for each in held), quantity)

    def positions_among(self, position_ids: Iterable[str]) -> list[Holding]:
        return [self.positions[key] for key in position_ids if key in self.positions]

    def cancel_exit_order(self, order_id: str) -> None:
        self.exit_orders.pop(order_id, None)

    def reprice_exit_order(self, order_id: str, price: float) -> None:
        if order := self.exit_orders.get(order_id):
            self.exit_orders[order_id] = replace(order, price=price)

    def open_exit_orders(self) -> list[ExitOrder]:
        return [order for order in self.exit_orders.values() if self.exit_order_is_open(order.id)]

    def exit_order_is_open(self, order_id: str) -> bool:
        order = self.exit_orders.get(order_id)
        return order is not None and not self.positions.keys().isdisjoint(order.position_ids)

    def close_position(self, held: Holding, command: ClosePosition) -> None:
        if command.fraction == 1:
            del self.positions[held.id]
        else:
            self.positions[held.id] = replace(held, size_usd=held.size_usd * (1 - command.fraction))

    def amend_position(self, held: Holding, command: Amendment) -> None:
        held = self.positions[held.id] = replace(held)
        held.amend(command, self.next_stop_rank)

    def record_event(self, kind: str, data: Any) -> None:
        """A book keeps none."""

    def add_position(self, entry: Entry, price: float, size_usd: float, time: int) -> Holding:
        held = Holding(position_id_of(entry.id), side_opened_by(entry.side), price, size_usd, time, price)
        held.take_terms(entry, self.next_stop_rank)
        self.positions[held.id] = held
        return held


def entries_ended_with(own: str, entries: Mapping[str, T], open_positions: Collection[object]) -> list[T]:
    """The end of the ladder. A position takes the rest of its `own` entry with it, and the last one takes all."""
    if not open_positions:
        return list(entries.values())
    return [entries[own]] if own in entries else []
