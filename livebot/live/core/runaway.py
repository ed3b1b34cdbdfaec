"""Notices callbacks that answer each other: a fill closes the position, and the close opens the next."""

from collections.abc import Sequence

from livebot.book.book import position_id_of
from livebot.book.commands import Command, OpenPosition, PlaceOrder
from livebot.strategy.calls import Call, OrderFilled, PositionClosed

LONGEST_CHAIN = 10
_WITHIN_SECONDS = 60.0


class RunawayGuard:
    """An entry that trades at once, asked for in a position's callback, is the next link of that position's chain."""

    def __init__(self) -> None:
        self._chains: dict[str, tuple[int, float]] = {}  # by position id: the length so far, and when it began

    def is_shown_by(self, call: Call, commands: Sequence[Command], now: float) -> bool:
        if isinstance(call.event, OrderFilled):
            cause = call.event.order.position_id
        elif isinstance(call.event, PositionClosed):
            cause = call.event.trade.position_id
        else:
            return False
        opened = [position_id for command in commands if (position_id := _opened_at_once(command, call.price or 0.0))]
        if not opened:
            return False
        self._chains = {key: chain for key, chain in self._chains.items() if now < chain[1] + _WITHIN_SECONDS}
        length, began = self._chains.get(cause, (0, now))
        self._chains |= dict.fromkeys(opened, (length + 1, began))
        return length >= LONGEST_CHAIN


def _opened_at_once(command: Command, price: float) -> str | None:
    if isinstance(command, OpenPosition):
        return command.position_id
    if isinstance(command, PlaceOrder):
        waits_for_a_fall = (command.side == "buy") == (command.type == "limit")
        if command.price >= price if waits_for_a_fall else command.price <= price:
            return position_id_of(command.order_id)
    return None
