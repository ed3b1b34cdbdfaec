"""The book: the orders and positions that a strategy believes it has."""

from collections.abc import Collection, Iterable, Mapping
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

Direction = Literal["long", "short", "net"]
T = TypeVar("T")

MAX_ORDERS = 1_000  # of a runner's entries, and again of its exit orders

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


class Entry(Struct, omit_defaults=True):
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

    def take_terms(self, terms: Entry, others: Iterable["Holding"]) -> None:
        """Start with the levels and tag that its entry carried."""
        self.take_profit, self.tag = terms.take_profit, terms.tag
        if terms.stop:
            self.set_stop(terms.stop, others)

    def amend(self, command: Amendment, others: Iterable["Holding"]) -> None:
        match command:
            case SetStopLoss():
                self.set_stop(command.level, others)
            case SetTakeProfit():
                self.take_profit = command.level
            case SetTag():
                self.tag = command.tag
            case SetDisplay():
                self.display = command.display

    def set_stop(self, level: Level | None, others: Iterable["Holding"]) -> None:
        self.stop = level
        self.stop_rank = 1 + max(map(_stop_rank, others), default=0)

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
    """Orders and positions, oldest first. As a `CommandHandler`, it shows each command's effect at once."""

    orders: dict[str, Entry] = field(default_factory=dict)
    positions: dict[str, Holding] = field(default_factory=dict)
    last_id: int = 0
    balance: float = 0.0
    others_pnl: float = 0.0  # unrealised, on the account's other runners
    exit_orders: dict[str, ExitOrder] = field(default_factory=dict)

    def new_id(self, prefix: Literal["o", "p", "x"]) -> str:
        self.last_id += 1
        return f"{prefix}{self.last_id}"

    def draft(self) -> "Book":
        """A copy for a strategy's call to change."""
        orders = {key: replace(order) for key, order in self.orders.items()}
        positions = {key: replace(held) for key, held in self.positions.items()}
        return replace(self, orders=orders, positions=positions, exit_orders=self.exit_orders.copy())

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
        order.price = price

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

    def drop_orphaned_exit_orders(self) -> None:
        for order in list(self.exit_orders.values()):
            if self.positions.keys().isdisjoint(order.position_ids):
                del self.exit_orders[order.id]

    def close_position(self, held: Holding, command: ClosePosition) -> None:
        if command.fraction == 1:
            del self.positions[held.id]
            self.drop_orphaned_exit_orders()
        else:
            held.size_usd *= 1 - command.fraction

    def amend_position(self, held: Holding, command: Amendment) -> None:
        held.amend(command, self.positions.values())

    def record_event(self, kind: str, data: Any) -> None:
        """A book keeps none."""

    def add_position(self, entry: Entry, price: float, size_usd: float, time: int) -> Holding:
        held = Holding(position_id_of(entry.id), side_opened_by(entry.side), price, size_usd, time, price)
        held.take_terms(entry, self.positions.values())
        self.positions[held.id] = held
        return held


def entries_ended_with(own: str, entries: Mapping[str, T], open_positions: Collection[object]) -> list[T]:
    """The end of the ladder. A position takes the rest of its `own` entry with it, and the last one takes all."""
    if not open_positions:
        return list(entries.values())
    return [entries[own]] if own in entries else []
