"""What each command means, for a strategy's own book, a backtest and a live runner alike."""

from typing import Any, Protocol, TypeVar

from livebot.book import commands
from livebot.book.book import Entry, order_id_of
from ports.execution import OrderSide

OrderT = TypeVar("OrderT")
PositionT = TypeVar("PositionT")


class CommandHandler(Protocol[OrderT, PositionT]):
    def find_order(self, order_id: str, /) -> OrderT | None: ...
    def find_position(self, position_id: str, /) -> PositionT | None: ...
    def add_entry(self, entry: Entry, time: int, /) -> None: ...
    def cancel_order(self, order: OrderT, /) -> None: ...
    def reprice_order(self, order: OrderT, price: float, /) -> None: ...
    def add_exit_order(self, command: commands.PlaceExitOrder, /) -> None: ...
    def cancel_exit_order(self, order_id: str, /) -> None: ...
    def reprice_exit_order(self, order_id: str, price: float, /) -> None: ...
    def close_position(self, position: PositionT, command: commands.ClosePosition, /) -> None: ...
    def amend_position(self, position: PositionT, command: commands.Amendment, /) -> None: ...
    def record_event(self, kind: str, data: Any, /) -> None: ...


def apply_command(
    handler: CommandHandler[OrderT, PositionT], command: commands.Command, price: float, time: int, bar_index: int
) -> None:
    """A market entry is sized at `price`. A command whose order or position has gone meanwhile does nothing."""
    # Not a `match`, whose class patterns would slow a ladder's backtest by several percent.
    if isinstance(command, commands.NewEntry):
        handler.add_entry(entry_of(command, price, bar_index), time)
    elif isinstance(command, commands.CancelOrder):
        if order := handler.find_order(command.order_id):
            handler.cancel_order(order)
        else:
            handler.cancel_exit_order(command.order_id)
    elif isinstance(command, commands.RepriceOrder):
        if order := handler.find_order(command.order_id):
            handler.reprice_order(order, command.price)
        else:
            handler.reprice_exit_order(command.order_id, command.price)
    elif isinstance(command, commands.PlaceExitOrder):
        handler.add_exit_order(command)
    elif isinstance(command, commands.EmitEvent):
        handler.record_event(command.type, command.data)
    elif position := handler.find_position(command.position_id):
        if isinstance(command, commands.ClosePosition):
            handler.close_position(position, command)
        else:
            handler.amend_position(position, command)


def order_id_given_by(command: commands.NewEntry) -> str:
    return command.order_id if isinstance(command, commands.PlaceOrder) else order_id_of(command.position_id)


def entry_of(command: commands.NewEntry, market_price: float, bar_index: int) -> Entry:
    if isinstance(command, commands.PlaceOrder):
        return Entry(
            command.order_id,
            command.type,
            command.side,
            command.price,
            command.amount_usd,
            bar_index,
            command.stop,
            command.take_profit,
            command.tag,
            command.post_only,
        )
    side: OrderSide = "buy" if command.side == "long" else "sell"
    terms = command.stop, command.take_profit, command.tag
    return Entry(order_id_of(command.position_id), "market", side, market_price, command.size_usd, bar_index, *terms)
