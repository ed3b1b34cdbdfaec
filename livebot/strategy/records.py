"""What a strategy reads from its env. Each is a copy, and immutable."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from livebot.book.book import Entry, Holding
from ports.execution import OrderSide, Side


class Position(Struct, frozen=True, gc=False):
    id: str
    side: Side
    entry_price: float
    size_usd: float  # at the entry price
    entry_time: int
    pnl: float  # unrealised, before fees and funding
    running_best: float  # the most favourable price since the entry
    stop_loss: float | None = None
    take_profit: float | None = None
    stop_loss_reason: str | None = None
    take_profit_reason: str | None = None
    tag: str | None = None

    @property
    def quantity(self) -> float:
        return self.size_usd / self.entry_price


def position_of(held: Holding, price: float) -> Position:
    stop, target = held.stop, held.take_profit
    return Position(
        held.id,
        held.side,
        held.entry_price,
        held.size_usd,
        held.entry_time,
        held.pnl(price),
        held.running_best,
        stop.price if stop else None,
        target.price if target else None,
        stop.reason if stop else None,
        target.reason if target else None,
        held.tag,
    )


class NetPosition(Struct, frozen=True, gc=False):
    """All of a runner's positions as the one that the exchange holds."""

    side: Side
    quantity: float  # in the base coin
    entry_price: float  # the average over this side, weighted by quantity
    size_usd: float  # at that price
    pnl: float


def net_position_of(positions: Iterable[Holding], price: float) -> NetPosition | None:
    long = long_usd = short = short_usd = 0.0
    for held in positions:
        if held.side == "long":
            long += held.size_usd / held.entry_price
            long_usd += held.size_usd
        else:
            short += held.size_usd / held.entry_price
            short_usd += held.size_usd
    if long == short:
        return None
    quantity, average = abs(long - short), long_usd / long if long > short else short_usd / short
    pnl = (long - short) * price - long_usd + short_usd
    return NetPosition("long" if long > short else "short", quantity, average, quantity * average, pnl)


class PendingOrder(Struct, frozen=True, gc=False):
    id: str
    type: Literal["limit", "stop", "market"]
    side: OrderSide
    price: float
    amount_usd: float  # what has yet to fill
    created_at_bar: int
    stop_loss: float | None = None
    take_profit: float | None = None
    tag: str | None = None
    post_only: bool = False


def pending_order_of(order: Entry) -> PendingOrder:
    return PendingOrder(
        order.id,
        order.type,
        order.side,
        order.price,
        order.amount_usd,
        order.created_at_bar,
        order.stop.price if order.stop else None,
        order.take_profit.price if order.take_profit else None,
        order.tag,
        order.post_only,
    )
