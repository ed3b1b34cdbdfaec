"""The one socket address, which carries bars, the account's events and posted requests alike."""

from collections.abc import Callable

from livebot.simulator.dialect.routing import Call
from livebot.simulator.venues.hyperliquid import shapes
from livebot.simulator.venues.hyperliquid.info import kept_fills
from livebot.simulator.venues.hyperliquid.venue import HyperliquidVenue
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import Json, dumps, loads_object

_USER_TOPICS = ("orderUpdates", "userFills", "userFundings", "userNonFundingLedgerUpdates", "userEvents")
_IDLE_SECONDS = 60
_MOST_SUBSCRIPTIONS = 1_000


class StreamSession:
    def __init__(self, venue: HyperliquidVenue, connection: Connection, post: Callable[[Json], Call]) -> None:
        self._venue = venue
        self._connection = connection
        self._post = post
        deliver = connection.deliver

        def note_and_deliver(text: str | None) -> None:
            connection.heard.append(venue.clock.seconds())  # here it is the server's own silence that ends a socket
            deliver(text)

        connection.deliver = note_and_deliver
        connection.heard.append(venue.clock.seconds())
        venue.drop_when_idle(connection, _IDLE_SECONDS)

    def receive(self, text: str) -> Call | None:
        venue, frame = self._venue, loads_object(text) or {}
        if venue.messages.full_until(1, venue.clock.wall()):
            venue.hub.close(self._connection)
            return None
        venue.messages.spend(1, venue.clock.wall())
        match frame:
            case {"method": "ping"}:
                self._connection.send(dumps({"channel": "pong"}))
            case {"method": "post", "id": int(), "request": {"type": "info" | "action", "payload": dict()}}:
                return self._post(frame)
            case {"method": "subscribe" | "unsubscribe" as method, "subscription": dict() as subscription}:
                self._change(method, subscription)
            case _:
                self._send("error", f"Error parsing JSON into valid websocket request: {text[:200]}")
        return None

    def _change(self, method: str, subscription: Json) -> None:
        hub, connection, topic = self._venue.hub, self._connection, self._topic(subscription)
        if topic is None or sum(len(each.topics) for each in hub.connections) >= _MOST_SUBSCRIPTIONS:
            self._send("error", f"Invalid subscription {dumps(subscription)}")
        elif (connection in hub.subscribers.get(topic, ())) == (method == "subscribe"):
            self._send("error", f"Already {method}d: {dumps(subscription)}")
        else:
            (hub.subscribe if method == "subscribe" else hub.unsubscribe)(connection, topic)
            self._send("subscriptionResponse", {"method": method, "subscription": subscription})
            if method == "subscribe" and topic in _USER_TOPICS:
                connection.kind = "private"
                self._send_snapshot(topic)

    def _topic(self, subscription: Json) -> str | None:
        venue = self._venue
        match subscription:
            case {"type": "candle", "coin": coin, "interval": str() as interval} if interval in shapes.INTERVALS:
                if market := venue.market_named(coin):
                    venue.kline_periods[interval] = shapes.INTERVALS[interval]
                    return venue.kline_topic(market.symbol, interval)
            case {"type": "allMids"}:
                return "allMids"
            case {"type": str() as name, "user": str() as user} if name in _USER_TOPICS:
                return name if venue.is_account(user) else f"{name} of {user}"  # which stays silent
        return None

    def _send_snapshot(self, topic: str) -> None:
        venue, account = self._venue, self._venue.wallets.account
        if topic == "userFills":
            fills = [shapes.fill_row(fill, account) for fill in kept_fills(venue)[-venue.quirks.snapshot_fills :]]
            self._send(topic, {"isSnapshot": True, "user": account, "fills": fills})
        elif topic == "userFundings":
            paid = [payment for payment in venue.engine.account.payments if payment.kind == "funding"][-100:]
            rows = [{"time": payment.time} | shapes.funding_row(payment) for payment in paid]
            self._send(topic, {"isSnapshot": True, "user": account, "fundings": rows})
        elif topic == "userNonFundingLedgerUpdates":
            rows = [shapes.transfer_row(each) for each in venue.engine.account.payments if each.kind == "transfer"]
            self._send(topic, {"isSnapshot": True, "user": account, "nonFundingLedgerUpdates": rows})

    def _send(self, channel: str, data: object) -> None:
        self._connection.send(dumps({"channel": channel, "data": data}))
