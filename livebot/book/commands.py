"""What a strategy can ask for. `TradingEnv` turns each call into one of these, with its ids resolved."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ports.execution import OrderSide, Side

# The constraints are checked where a worker's reply is decoded.
Positive = Annotated[float, Meta(gt=0, le=1e15)]
Fraction = Annotated[float, Meta(gt=0, le=1)]
Id = Annotated[str, Meta(pattern=r"^[a-z][!-~]{1,100}$")]  # an adopted position's holds the venue's trade id
Label = Annotated[str, Meta(max_length=500)]


class Level(Struct, frozen=True, array_like=True, gc=False):
    """A stop or take-profit, with the exit reason that its trade will carry."""

    price: Positive
    reason: Label | None = None


class _Command(Struct, frozen=True, tag=True, tag_field="do", omit_defaults=True):
    pass


class OpenPosition(_Command, frozen=True):
    position_id: Id
    side: Side
    size_usd: Positive
    stop: Level | None = None
    take_profit: Level | None = None
    tag: Label | None = None


class PlaceOrder(_Command, frozen=True, gc=False):
    order_id: Id
    type: Literal["limit", "stop"]
    side: OrderSide
    price: Positive
    amount_usd: Positive
    stop: Level | None = None
    take_profit: Level | None = None
    tag: Label | None = None
    post_only: bool = False


class PlaceExitOrder(_Command, frozen=True):
    order_id: Id
    side: Side  # of the positions
    price: Positive
    position_ids: tuple[Id, ...]  # oldest first
    fraction: Fraction = 1.0  # of what they hold
    reason: Label = "exit_order"
    post_only: bool = False


class CancelOrder(_Command, frozen=True, gc=False):
    order_id: Id


class RepriceOrder(_Command, frozen=True):
    order_id: Id
    price: Positive


class ClosePosition(_Command, frozen=True):
    position_id: Id
    reason: Label = "close"
    fraction: Fraction = 1.0


class SetStopLoss(_Command, frozen=True):
    position_id: Id
    level: Level


class SetTakeProfit(_Command, frozen=True):
    position_id: Id
    level: Level | None  # None removes it


class SetTag(_Command, frozen=True):
    position_id: Id
    tag: Label


class SetDisplay(_Command, frozen=True):
    position_id: Id
    display: dict[str, Any]


class EmitEvent(_Command, frozen=True):
    type: Label
    data: Any = None


NewEntry = OpenPosition | PlaceOrder
Amendment = SetStopLoss | SetTakeProfit | SetTag | SetDisplay
Command = NewEntry | PlaceExitOrder | CancelOrder | RepriceOrder | ClosePosition | Amendment | EmitEvent
