"""The account's events: orders, executions, positions and the wallet, each on its own topic."""

from livebot.simulator.dialect.base import Dialect
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Fill, Order, OrderEvent, Payment
from livebot.simulator.venues.bybit import shapes
from livebot.simulator.wire.messages import Json, plain

_KINDS = {"order": "order", "execution": "fill", "position": "position", "wallet": "account"}
TOPICS = (*_KINDS, "order.linear", "execution.linear", "position.linear", "execution.fast", "execution.fast.linear")
_FAST_FIELDS = (
    "symbol",
    "execId",
    "execPrice",
    "execQty",
    "orderId",
    "isMaker",
    "orderLinkId",
    "side",
    "execTime",
    "seq",
)


class PrivateStream:
    def __init__(self, venue: Dialect) -> None:
        self._venue = venue
        self._fills: list[Fill] = []  # a taker order's fills share one frame

    def on_order(self, event: OrderEvent) -> None:
        order, quirks = event.order, self._venue.quirks
        market = self._venue.engine.markets[order.symbol]
        match event.kind:
            case "accepted" if not order.waiting and market.crosses(order):
                if quirks.new_event_before_trade and order.time_in_force != "post_only":
                    self.push_order(order)
            case "accepted" | "amended":
                self.push_order(order)
                self._push_position(market, order)
            case "triggered" | "working" if quirks.trigger_steps_pushed:
                self.push_order(order, "Triggered" if event.kind == "triggered" else "New")
            case "working" if not market.crosses(order):
                self.push_order(order)
            case "filled" if event.fill:
                self._fills.append(event.fill)
                if order.status == "open" and order.price is not None:
                    self._push_state(market, order)
            case "ended":
                self._push_state(market, order)

    def on_funding(self, market: Market, payment: Payment) -> None:
        self._push("execution", market.symbol, [_on_stream(shapes.funding_row(payment))])
        self.push_wallet(market.symbol)

    def on_transfer(self, payment: Payment) -> None:
        self.push_wallet("")

    def push_order(self, order: Order, status: str | None = None) -> None:
        if order.origin != "delisting":
            update = shapes.order_update(self._venue.engine.markets[order.symbol], order, self._venue.quirks)
            self._push("order", order.symbol, [update | {"orderStatus": status} if status else update])

    def _push_state(self, market: Market, order: Order) -> None:
        fills, self._fills = self._fills, []
        orders_first = not self._venue.quirks.executions_before_orders
        if orders_first:
            self.push_order(order)
        if fills:
            self._push_fills(market, fills)
        if not orders_first:
            self.push_order(order)
        self._push_position(market, order)

    def _push_fills(self, market: Market, fills: list[Fill]) -> None:
        rows = [_on_stream(shapes.execution_row(market, fill)) | {"execPnl": plain(fill.profit)} for fill in fills]
        if rows[0]["execType"] == "Trade":
            fast = [{"category": "linear"} | {name: row[name] for name in _FAST_FIELDS} for row in rows]
            self._push("execution.fast", market.symbol, fast)
        self._push("execution", market.symbol, rows)
        self.push_wallet(market.symbol)

    def _push_position(self, market: Market, order: Order) -> None:
        if self._listened_to("position"):
            row = shapes.position_row(self._venue.engine.account, market, market.position(order.leg), "entryPrice")
            self._push("position", market.symbol, [row | {"category": "linear"}])

    def push_wallet(self, symbol: str) -> None:
        if self._listened_to("wallet"):
            self._push("wallet", symbol, [shapes.wallet_row(self._venue.engine.account, self._venue.quirks)])

    def _listened_to(self, name: str) -> list[str]:
        return [topic for topic in (name, f"{name}.linear") if topic in self._venue.hub.subscribers]

    def _push(self, name: str, symbol: str, data: list[Json]) -> None:
        now = self._venue.clock.now()
        for topic in self._listened_to(name):
            frame = {"id": f"1001_{symbol}_{now}", "topic": topic, "creationTime": now, "data": data}
            self._venue.publish(topic, _KINDS.get(name, "fill_copy"), symbol, frame)


def _on_stream(row: Json) -> Json:
    return row | {"category": "linear", "marketUnit": "", "isLeverage": "0", "execPnl": "0"}
