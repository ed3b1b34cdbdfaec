"""The listen key, and the account's events."""

from asyncio import TimerHandle

from livebot.simulator.dialect.base import Dialect
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Fill, Order, OrderEvent, Payment, Position
from livebot.simulator.venues.binance import shapes
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import Json, plain, sign

_KEY_SECONDS = 3600
_EVENTS = ("ORDER_TRADE_UPDATE", "TRADE_LITE", "ALGO_UPDATE", "ACCOUNT_UPDATE", "ACCOUNT_CONFIG_UPDATE")
_EXPIRY = "listenKeyExpired"


class UserStream:
    def __init__(self, venue: Dialect) -> None:
        self.key = ""
        self._venue = venue
        self._keys_issued = 0
        self._expiry: TimerHandle | None = None

    def renew_key(self) -> str:
        if not self.key:
            self._keys_issued += 1
            self.key = sign(f"listen key {self._keys_issued}")
        if self._expiry:
            self._expiry.cancel()
        self._expiry = self._venue.clock.later(_KEY_SECONDS, lambda: self.expire_key(silently=False))
        return self.key

    def expire_key(self, *, silently: bool) -> None:
        """The sockets stay open, but get no more events."""
        if not silently:
            self._venue.publish(_EXPIRY, "account", None, {"e": _EXPIRY, "E": self._now, "listenKey": self.key})
        self.key = ""
        for name in (*_EVENTS, _EXPIRY):
            self._venue.hub.subscribers.pop(name, None)

    def listen(self, connection: Connection, key: str, events: list[str]) -> None:
        """A key that is dead or made up gets no events, and no error either."""
        if key and key == self.key:
            for name in (*_EVENTS, _EXPIRY):
                if not events or name in events:
                    self._venue.hub.subscribe(connection, name)

    def on_order(self, event: OrderEvent) -> None:
        if not self.key:
            return
        order, quirks = event.order, self._venue.quirks
        conditional = order.trigger is not None
        match event.kind:
            case "accepted" if conditional:
                self._algo(order, "NEW")
            case "accepted" | "working":
                if order.origin in ("client", "manual") and (order.price or quirks.new_event_before_trade):
                    self._order(order, "NEW")
                if conditional and order.price:
                    self._algo(order, "TRIGGERED")
            case "triggered":
                self._algo(order, "TRIGGERING")
            case "amended" if order.waiting:  # the venue shrank it with the position
                self._algo(order, "NEW")
            case "amended":
                self._order(order, "AMENDMENT")
            case "filled" if event.fill:
                self._fill(event.fill)
            case "ended":
                self._ended(order)

    def on_funding(self, market: Market, payment: Payment) -> None:
        positions = [position for position in market.positions.values() if position.size and market.isolated]
        update = self._balances(market, positions, plain(payment.amount)) | {"m": "FUNDING_FEE", "S": market.symbol}
        self._send("ACCOUNT_UPDATE", "account", market.symbol, payment.time, {"a": update})

    def on_transfer(self, payment: Payment) -> None:
        row = self._balance(payment.coin, plain(payment.amount))
        update = {"B": [row], "P": [], "m": "DEPOSIT" if payment.amount > 0 else "WITHDRAW"}
        self._send("ACCOUNT_UPDATE", "account", "", payment.time, {"a": update})

    def on_leverage(self, market: Market) -> None:
        body = {"ac": {"s": market.symbol, "l": market.leverage}}
        self._send("ACCOUNT_CONFIG_UPDATE", "account", market.symbol, self._now, body)

    @property
    def _now(self) -> int:
        return self._venue.clock.now()

    def _send(self, name: str, kind: str, symbol: str, time: int, body: Json) -> None:
        self._venue.publish(name, kind, symbol, {"e": name, "T": time, "E": self._now, **body})

    def _ended(self, order: Order) -> None:
        if order.number and order.status != "filled":
            self._order(order, "CANCELED" if order.status == "cancelled" else "EXPIRED")
        if order.trigger is not None:
            if order.number and not order.price:
                self._algo(order, "TRIGGERED")
            self._algo(order, shapes.algo_status(order))

    def _algo(self, order: Order, state: str) -> None:
        update = shapes.algo_update(order, state, self._venue.quirks)
        self._send("ALGO_UPDATE", "order", order.symbol, order.updated, {"o": update})

    def _order(self, order: Order, execution: str) -> None:
        market = self._venue.engine.markets[order.symbol]
        update = shapes.order_update(market, order, execution, None, self._venue.quirks)
        self._send("ORDER_TRADE_UPDATE", "order", order.symbol, order.updated, {"o": update})

    def _fill(self, fill: Fill) -> None:
        order, quirks = fill.order, self._venue.quirks
        market = self._venue.engine.markets[order.symbol]
        update = shapes.order_update(market, order, "TRADE", fill, quirks)
        if order.origin in ("client", "manual"):
            lite = {name: update[name] for name in "sqpmcSLlti"}
            self._send("TRADE_LITE", "fill_copy", order.symbol, fill.time, lite)
        elif quirks.liquidation_event != "TRADE":
            update["x"] = "CALCULATED"
            if quirks.liquidation_event == "NEW_INSURANCE" and order.origin == "liquidation":
                update["X"] = "NEW_INSURANCE"
        balances = self._balances(market, [market.position(order.leg)], "0") | {"m": "ORDER"}
        self._send("ACCOUNT_UPDATE", "position", order.symbol, fill.time, {"a": balances})
        self._send("ORDER_TRADE_UPDATE", "fill", order.symbol, fill.time, {"o": update})

    def _balance(self, coin: str, change: str) -> Json:
        account = self._venue.engine.account
        cross = account.cross_wallet if coin == "USDT" else account.balance(coin)
        return {"a": coin, "wb": f"{account.balance(coin):.8f}", "cw": f"{cross:.8f}", "bc": change}

    def _balances(self, market: Market, positions: list[Position], change: str) -> Json:
        account = self._venue.engine.account
        return {
            "B": [self._balance("USDT", change)],
            "P": [
                {
                    "s": market.symbol,
                    "pa": plain(position.size),
                    "ep": plain(position.entry_price),
                    "bep": plain(account.break_even(position)),
                    "cr": plain(position.realised),
                    "up": plain(market.unrealised(position)),
                    "mt": "isolated" if market.isolated else "cross",
                    "iw": plain(market.isolated_margin(position)),
                    "ps": shapes.POSITION_SIDES[position.leg],
                }
                for position in positions
            ],
        }
