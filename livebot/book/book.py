"""The book: the orders and positions that a strategy believes it has."""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import Any, Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from livebot.book.commands import Amendment, ClosePosition, Level, SetDisplay, SetStopLoss, SetTag, SetTakeProfit
from ports.execution import OrderSide, Side
from ports.records import Trade

Direction = Literal["long", "short", "net"]
T = TypeVar("T")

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

    def new_id(self, prefix: Literal["o", "p"]) -> str:
        self.last_id += 1
        return f"{prefix}{self.last_id}"

    def draft(self) -> "Book":
        """A copy for a strategy's call to change."""
        orders = {key: replace(order) for key, order in self.orders.items()}
        return replace(self, orders=orders, positions={key: replace(held) for key, held in self.positions.items()})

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

    def close_position(self, held: Holding, command: ClosePosition) -> None:
        if command.fraction == 1:
            del self.positions[held.id]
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
