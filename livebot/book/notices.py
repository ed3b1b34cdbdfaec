"""What a strategy is told has happened to its book."""

from typing import Literal

from msgspec import Struct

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
    """An entry that has left the book unfilled, though the strategy did not cancel it."""

    id: str
    type: Literal["limit", "market", "stop"]
    side: OrderSide
    price: float
    amount_usd: float
    reason: str

    @property
    def event_type(self) -> str:
        return "market_entry_rejected" if self.type == "market" else "entry_order_rejected"
