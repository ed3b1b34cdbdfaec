"""What the venue remembers of orders, fills and positions, and how that looks to a read that lags."""

from collections import deque
from collections.abc import Iterable
from copy import copy
from itertools import takewhile
from typing import Generic, TypeVar

from livebot.simulator.clock import Clock
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Fill, Leg, Order, Position
from livebot.simulator.engine.rules import MatchingRules

MAX_LAG = 600  # seconds

Key = TypeVar("Key")
Value = TypeVar("Value")


class _UndoLog(Generic[Key, Value]):
    """Records as they were before each recent change."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._changes: deque[tuple[float, Key, Value]] = deque()

    def note(self, key: Key, before: Value) -> None:
        now = self._clock.seconds()
        self._changes.append((now, key, before))
        while self._changes[0][0] < now - MAX_LAG:
            self._changes.popleft()

    def back(self, lag: float) -> dict[Key, Value]:
        """The records that have changed within `lag` seconds, as they were then."""
        if not lag:
            return {}
        then = self._clock.seconds() - lag
        return {key: before for _, key, before in takewhile(lambda change: change[0] > then, reversed(self._changes))}


class OrderHistory:
    def __init__(self, clock: Clock, rules: MatchingRules) -> None:
        self.open: dict[int, Order] = {}
        self.orders: dict[int, Order] = {}
        self.fills: list[Fill] = []
        self.just_ended: deque[int] = deque(maxlen=500)  # what a venue keeps in memory, and loses when it restarts
        self.waiting_count = 0
        self.fill_retention = rules.fill_retention
        self._unfilled_retention = rules.unfilled_retention
        self._clock = clock
        self._by_client_id: dict[str, list[Order]] = {}
        self._by_number: dict[tuple[str, int], Order] = {}
        self._fills_by_symbol: dict[str, list[Fill]] = {}
        self._unfilled: deque[Order] = deque()
        self._order_changes = _UndoLog[int, Order | None](clock)
        self._position_changes = _UndoLog[tuple[str, Leg], Position](clock)

    def add(self, order: Order) -> None:
        self.open[order.id] = self.orders[order.id] = order
        if order.client_id:
            self._by_client_id.setdefault(order.client_id, []).append(order)
        self._order_changes.note(order.id, None)
        self.waiting_count += order.waiting

    def add_number(self, order: Order) -> None:
        self._by_number[order.symbol, order.number] = order

    def add_fill(self, fill: Fill) -> None:
        self.fills.append(fill)
        self._fills_by_symbol.setdefault(fill.order.symbol, []).append(fill)

    def before_change(self, order: Order) -> None:
        self._order_changes.note(order.id, copy(order))
        order.updated = self._clock.tick()

    def before_position_change(self, position: Position) -> None:
        self._position_changes.note((position.symbol, position.leg), copy(position))

    def finish(self, order: Order) -> None:
        del self.open[order.id]
        self.just_ended.append(order.id)
        self.waiting_count -= order.waiting
        if not order.filled:
            self._unfilled.append(order)
        while self._unfilled and not self._retained(self._unfilled[0]):
            self._forget(self._unfilled.popleft())

    def with_client_id(self, client_id: str) -> list[Order]:
        return self._by_client_id.get(client_id, [])

    def with_id(self, order_id: int) -> list[Order]:
        return [self.orders[order_id]] if order_id in self.orders else []

    def with_number(self, symbol: str, number: int) -> list[Order]:
        return [self._by_number[symbol, number]] if (symbol, number) in self._by_number else []

    def read(self, orders: Iterable[Order], lag: float) -> list[Order]:
        """Those of `orders` that a read can see, as it sees them."""
        past = self._order_changes.back(lag)
        return [seen for order in orders if (seen := past.get(order.id, order)) and self._retained(seen)]

    def read_open(self, market: Market | None, lag: float) -> list[Order]:
        orders = (market.orders if market else self.open) | self._order_changes.back(lag)
        return [
            order
            for _, order in sorted(orders.items())
            if order and order.status == "open" and (market is None or order.symbol == market.symbol)
        ]

    def read_fills(self, symbol: str | None, lag: float, start: int = 0) -> list[Fill]:
        start = max(start, self._clock.now() - self.fill_retention)
        then = self._clock.seconds() - lag
        fills = self._fills_by_symbol.get(symbol, []) if symbol else self.fills
        recent = takewhile(lambda fill: fill.time >= start, reversed(fills))
        return [fill for fill in recent if not lag or fill.seen_at <= then][::-1]

    def read_positions(self, markets: Iterable[Market], lag: float) -> list[tuple[Market, Position]]:
        past = self._position_changes.back(lag)
        return [(m, past.get((m.symbol, leg)) or m.position(leg)) for m in markets for leg in m.legs]

    def _retained(self, order: Order) -> bool:
        retention = self.fill_retention if order.filled else self._unfilled_retention
        return order.status == "open" or self._clock.now() - order.created <= retention

    def _forget(self, order: Order) -> None:
        del self.orders[order.id]
        self._by_number.pop((order.symbol, order.number), None)
        if others := [other for other in self._by_client_id.pop(order.client_id, []) if other is not order]:
            self._by_client_id[order.client_id] = others
