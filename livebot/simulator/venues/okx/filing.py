"""The engine's orders as OKX files them.

To the engine, a stop is one order from placement to fill. To OKX it is an algo order, which on its trigger sends one
or more plain orders, its children, each with an id of its own.
"""

from typing import NamedTuple

from msgspec import structs

from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import ZERO, Fill, Order

_ORDER_IDS = 4_100_000_000_000_000_000
_ALGO_IDS = 4_200_000_000_000_000_000
_MAX_CHILDREN = 100
_TYPES = {"gtc": "limit", "ioc": "ioc", "fok": "fok", "post_only": "post_only"}


class OrderTerms(NamedTuple):
    """What OKX keeps of an order and the engine does not."""

    order_type: str
    margin_mode: str
    tag: str = ""


class PlainOrder(NamedTuple):
    id: int
    order: Order  # for a child, its share of the algo order
    fills: list[Fill]


def algo_id(order: Order) -> int:
    return _ALGO_IDS + order.id


def order_id(order: Order, child: int = 0) -> int:
    return _ORDER_IDS + order.id * _MAX_CHILDREN + child


class OrderFile:
    def __init__(self, engine: Engine) -> None:
        self.terms: dict[int, OrderTerms] = {}
        self._engine = engine
        self._fills: dict[int, list[Fill]] = {}

    def add_fill(self, fill: Fill) -> None:
        self._fills.setdefault(fill.order.id, []).append(fill)

    def terms_of(self, order: Order) -> OrderTerms:
        """Those of an order that did not come through the API follow from what it is."""
        if order.id not in self.terms:
            kind = ("conditional" if order.reducing else "trigger") if order.trigger else plain_type(order)
            self.terms[order.id] = OrderTerms(kind, margin_mode(self._engine.markets[order.symbol].isolated))
        return self.terms[order.id]

    def with_order_id(self, wanted: int) -> list[Order]:
        return self._engine.history.with_id((wanted - _ORDER_IDS) // _MAX_CHILDREN)

    def with_algo_id(self, wanted: int) -> list[Order]:
        return self._engine.history.with_id(wanted - _ALGO_IDS)

    def order_id_of(self, fill: Fill) -> int:
        return order_id(fill.order, self._fills[fill.order.id].index(fill) if self.is_split(fill.order) else 0)

    def is_split(self, order: Order) -> bool:
        return self._engine.quirks.fired_stop_is_split and order.trigger is not None and order.price is None

    def plain_orders(self, order: Order) -> list[PlainOrder]:
        """The order itself or, of an algo order, its children."""
        if order.trigger is not None and not has_children(order):
            return []
        fills = [fill for fill in self._fills.get(order.id, ()) if fill.order.filled <= order.filled]
        if not self.is_split(order):
            return [PlainOrder(order_id(order), order, fills)]
        pieces = [_piece(fill) for fill in fills]
        if order.remaining:
            rest = structs.replace(order, quantity=order.remaining, filled=ZERO, value=ZERO, fee=ZERO, profit=ZERO)
            pieces.append((rest, []))
        return [PlainOrder(order_id(order, child), *piece) for child, piece in enumerate(pieces)]


def has_children(order: Order) -> bool:
    return bool(order.triggered and (order.number or order.status == "expired"))


def plain_type(order: Order) -> str:
    return "market" if order.price is None else _TYPES[order.time_in_force]


def margin_mode(isolated: bool) -> str:
    return "isolated" if isolated else "cross"


def _piece(fill: Fill) -> tuple[Order, list[Fill]]:
    """A child that this one fill completes."""
    totals = {"value": fill.price * fill.quantity, "fee": fill.fee, "profit": fill.profit}
    piece = structs.replace(fill.order, quantity=fill.quantity, filled=fill.quantity, status="filled", **totals)
    return piece, [fill]
