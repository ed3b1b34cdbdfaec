"""Notices callbacks that answer each other: a fill closes the position, and the close opens the next."""

from collections.abc import Iterable, Sequence

from livebot.book.book import position_id_of
from livebot.book.commands import Command, OpenPosition, PlaceOrder
from livebot.strategy.calls import Call, OrderFilled, PositionClosed, StrategyEvent

LONGEST_CHAIN = 10
PAUSE_REASON = "the strategy's callbacks keep opening positions"
RUNAWAY_ALERT = (
    f"Entries are paused: {LONGEST_CHAIN} positions in a minute were each opened by the last one's callback. "
    "Check that on_order_fill and on_position_closed do not answer every call with an order."
)
_WITHIN_SECONDS = 60.0


class RunawayGuard:
    """An entry that trades at once, asked for in a position's callback, is the next link of that position's chain."""

    def __init__(self) -> None:
        self._chains: dict[tuple[str, str], tuple[int, float]] = {}  # by position: the length so far, and its start

    def is_shown_by(self, call: Call, commands: Sequence[Command], now: float) -> bool:
        return self.is_shown_across("", call.event, (("", command, call.price or 0.0) for command in commands), now)

    def is_shown_across(
        self, symbol: str, event: StrategyEvent, commands: Iterable[tuple[str, Command, float]], now: float
    ) -> bool:
        """A portfolio's chain may pass from symbol to symbol. Each command comes with its symbol and price."""
        if isinstance(event, OrderFilled):
            cause = symbol, event.order.position_id
        elif isinstance(event, PositionClosed):
            cause = symbol, event.trade.position_id
        else:
            return False
        opened = [(on, key) for on, command, price in commands if (key := _opened_at_once(command, price))]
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
