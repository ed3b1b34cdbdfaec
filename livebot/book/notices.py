"""What a strategy is told has happened to its book."""

from typing import Literal

from msgspec import Struct

from livebot.book.book import Entry, ExitOrder
from ports.execution import OrderSide


class FilledOrder(Struct, frozen=True, omit_defaults=True):
    """An entry that filled, in whole or in part, or a stop loss that fired."""

    id: str
    type: Literal["limit", "market", "stop"]
    side: OrderSide
    price: float
    amount_usd: float
    fill_time: int
    position_id: str
    is_entry: bool
    entry_price: float | None = None  # of the position that a stop loss closed
    running_best: float | None = None


class RejectedOrder(Struct, frozen=True):
    """An entry or exit order that has left the book unfilled, though the strategy did not cancel it."""

    id: str
    type: Literal["limit", "market", "stop"]
    side: OrderSide
    price: float
    amount_usd: float
    reason: str
    is_entry: bool = True

    @classmethod
    def of_entry(cls, order: Entry, reason: str) -> "RejectedOrder":
        return cls(order.id, order.type, order.side, order.price, order.amount_usd, reason)

    @classmethod
    def of_exit(cls, order: ExitOrder, reason: str) -> "RejectedOrder":
        side: OrderSide = "sell" if order.side == "long" else "buy"
        return cls(order.id, "limit", side, order.price, order.quantity * order.price, reason, is_entry=False)

    @property
    def event_type(self) -> str:
        if not self.is_entry:
            return "exit_order_rejected"
        return "market_entry_rejected" if self.type == "market" else "entry_order_rejected"
