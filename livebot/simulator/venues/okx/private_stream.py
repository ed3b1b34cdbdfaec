"""The account's events. An order's carries its fill, and algo orders have a channel of their own."""

from collections.abc import Callable
from copy import copy

from msgspec import structs

from livebot.simulator.dialect.base import Dialect
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Fill, Order, OrderEvent, Payment
from livebot.simulator.venues.okx.account_rows import balance_row, position_row
from livebot.simulator.venues.okx.contracts import instrument_id
from livebot.simulator.venues.okx.filing import OrderFile, PlainOrder
from livebot.simulator.venues.okx.order_rows import OrderRows, is_forced
from livebot.simulator.wire.messages import Json

USER_ID = "1001"


def topic_of(argument: Json) -> str:
    return "/".join(str(argument.get(name, "")) for name in ("channel", "instType", "instId"))


class PrivateStream:
    def __init__(self, venue: Dialect, file: OrderFile, rows: OrderRows) -> None:
        self._venue = venue
        self._file = file
        self._rows = rows

    def on_order(self, event: OrderEvent) -> None:
        order, fill = event.order, event.fill
        if fill:
            self._file.add_fill(fill)
        if order.trigger is not None and order.price is None and order.triggered:
            if event.kind == "ended":  # only now are its children known
                self._push_fired(order)
        elif order.trigger is not None and not order.number:
            if event.kind != "triggered":
                self._push_algo(order, event.kind == "amended")
        elif event.kind == "working":
            self._push_algo(order)
            self._push_step(order)
        elif event.kind != "ended" or order.status != "filled":
            self._push_step(order, fill, amended=event.kind == "amended")
        if fill and not (order.trigger is not None and order.price is None):
            self._push_account(order)

    def on_funding(self, market: Market, payment: Payment) -> None:
        self.push_balance()

    def on_transfer(self, payment: Payment) -> None:
        self.push_balance()

    def push_live(self, order: Order) -> None:
        """Every plain order that was acknowledged shows as live, even if it is about to fail."""
        if order.trigger is None:
            now = self._venue.clock.now()
            self._push_step(structs.replace(order, created=now, updated=now))

    def push_failed_amendment(self, order: Order, request_id: str) -> None:
        result = {"amendResult": "-1", "reqId": request_id}
        if order.trigger is not None:
            self._push("orders-algo", "order", order.symbol, lambda: self._rows.algo_update(order) | result)
        else:
            self._push_plain(self._file.plain_orders(order)[0], None, result)

    def push_balance(self, symbol: str | None = None) -> None:
        venue = self._venue
        self._push("account", "account", symbol, lambda: balance_row(venue.engine.account, venue.clock.now()))

    def _push_step(self, order: Order, fill: Fill | None = None, *, amended: bool = False) -> None:
        result = {"amendResult": "0", "amendSource": "1" if order.amend_id else "4", "reqId": order.amend_id}
        self._push_plain(self._file.plain_orders(order)[0], fill, result if amended else {})

    def _push_fired(self, order: Order) -> None:
        if not self._venue.quirks.executions_before_orders:
            self._push_algo(order)
        for child in self._file.plain_orders(order):
            stage = copy(child.order)
            stage.status, stage.updated = "open", order.triggered
            stage.filled = stage.value = stage.fee = stage.profit = ZERO
            self._push_plain(child._replace(order=stage), None)
            for fill in child.fills:
                self._push_plain(child if self._file.is_split(order) else child._replace(order=fill.order), fill)
            if child.order.status != "filled":
                self._push_plain(child, None)
        if self._venue.quirks.executions_before_orders:
            self._push_algo(order)
        if order.filled:
            self._push_account(order)

    def _push_plain(self, filed: PlainOrder, fill: Fill | None, more: Json | None = None) -> None:
        order, quirks = filed.order, self._venue.quirks
        if is_forced(order) and not quirks.forced_orders_pushed:
            return
        if fill and order.status == "filled" and quirks.filled_state_pushed_apart:
            self._push_plain(filed._replace(order=structs.replace(order, status="open")), fill)
            fill = None
        kind = "fill" if fill else "order"
        self._push("orders", kind, order.symbol, lambda: self._rows.order_update(filed, fill) | (more or {}))

    def _push_algo(self, order: Order, amended: bool = False) -> None:
        result = {"amendResult": "0", "reqId": order.amend_id} if amended else {}
        self._push("orders-algo", "order", order.symbol, lambda: self._rows.algo_update(order) | result)

    def _push_account(self, order: Order) -> None:
        engine = self._venue.engine
        market, pushed = engine.markets[order.symbol], {"pTime": str(engine.clock.now())}
        position = market.position(order.leg)
        self._push("positions", "position", order.symbol, lambda: position_row(engine, market, position) | pushed)
        self.push_balance(order.symbol)

    def _push(self, channel: str, kind: str, symbol: str | None, row: Callable[[], Json]) -> None:
        scopes: list[Json] = [{}]
        if channel != "account" and symbol:
            named: list[Json] = [{}, {"instId": instrument_id(symbol)}]
            scopes = [{"instType": instruments} | name for instruments in ("SWAP", "ANY") for name in named]
        for scope in scopes:
            argument = {"channel": channel} | scope
            if (topic := topic_of(argument)) in self._venue.hub.subscribers:
                frame: Json = {"arg": argument | {"uid": USER_ID}, "data": [row()]}
                if channel in ("positions", "account"):
                    frame["eventType"] = "event_update"
                self._venue.publish(topic, kind, symbol, frame)
