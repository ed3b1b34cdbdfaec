"""OKX's two private sockets: one for orders, positions and balances, and one for algo orders."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from hashlib import sha256

from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, EventMissed, StreamExpired
from ports.exchange.adapter.parsing import rows
from ports.exchange.connection.messages import Json
from ports.exchange.connection.reconnecting_socket import send_json
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.connection.transport import Socket
from ports.exchange.venues.okx import parse, rest
from ports.exchange.venues.okx.fired_stops import FiredStops
from ports.execution import SHARED_POOL, ReadFailed

_SWAPS = {"instType": "SWAP"}
_ON_CHANGE = {"extraParams": '{"updateInterval":"0"}'}  # and not every few seconds as well
_PRIVATE = [
    {"channel": "orders"} | _SWAPS,
    {"channel": "account"} | _ON_CHANGE,
    {"channel": "positions"} | _SWAPS | _ON_CHANGE,
]
_BUSINESS = [{"channel": "orders-algo"} | _SWAPS]
_TOO_MANY = "channel-conn-count-error"


class PrivateStream:
    def __init__(self, client: RestClient) -> None:
        self.shares_margin = False  # at the last reading
        self._client = client
        self._ccxt = client.ccxt
        self._stops = FiredStops(client.ccxt)
        self._positions: dict[str, tuple[str, str]] = {}  # by id, the size and the last trade

    async def log_in(self, socket: Socket, url: str) -> None:
        ccxt, sent = self._ccxt, str(self._client.clock.endpoint() // 1000)
        sign = ccxt.hmac(f"{sent}GET/users/self/verify".encode(), ccxt.secret.encode(), sha256, "base64")
        login = {"apiKey": ccxt.apiKey, "passphrase": ccxt.password, "timestamp": sent, "sign": sign}
        await _ask(socket, "login", [login])
        await _ask(socket, "subscribe", _BUSINESS if "/business" in url else _PRIVATE)

    def events(self, frame: Json) -> Sequence[AccountEvent]:
        if "data" not in frame:  # a notice warns of a restart
            return (StreamExpired(),) if frame.get("event") in ("notice", _TOO_MANY) else ()
        data = rows(frame["data"])
        match frame["arg"]["channel"]:
            case "orders":
                return [event for row in data for event in self._order_events(row)]
            case "orders-algo":
                return [self._stops.on_algo(row) for row in data]
            case "account":
                return [balance for row in data for balance in self._balances(row)]
            case "positions":
                return [EventMissed() for row in data if self._forced_down(row)][:1]
        return ()

    def _order_events(self, row: Json) -> Iterator[AccountEvent]:
        fills = bool(Decimal(row["fillSz"] or 0))
        if parse.origin(row).forced:
            if fills:  # its trade id is 0 here, and only the list of fills has the real one
                yield EventMissed()
            return
        if fills:
            yield parse.pushed_fill(self._ccxt, row)
        if row["algoId"]:
            if stop := self._stops.on_child(row):
                yield stop
        elif row["state"] != "live" or row["ordType"] == "limit" or row["amendResult"]:
            # Every order is pushed as live first, even one that is about to be refused. Only a plain limit is believed.
            yield parse.plain_order(self._ccxt, row)

    def _balances(self, account: Json) -> list[BalanceUpdate]:
        if self.shares_margin and account["adjEq"]:
            return [BalanceUpdate(SHARED_POOL, parse.shared_balance(account))]
        return [BalanceUpdate(coin["ccy"], parse.coin_balance(coin)) for coin in rows(account["details"])]

    def _forced_down(self, row: Json) -> bool:
        """Whether a position changed without a trade of the account's own. Such a close may push no order."""
        size, trade = row["pos"], row["tradeId"]
        size_before, trade_before = self._positions.get(row["posId"], (size, trade))
        self._positions[row["posId"]] = size, trade
        return bool(size != size_before and (trade == trade_before or int(trade or 0) <= 0))


async def _ask(socket: Socket, op: str, args: list[Json]) -> None:
    """An event that comes before the answers is let go: the account is read afresh after every login."""
    await send_json(socket, {"op": op, "args": args})
    for _ in args:
        while (answer := rest.read_frame(await socket.recv())).get("event") != op:
            if answer.get("event") == _TOO_MANY:
                raise ReadFailed(f"OKX allows no more connections to this account's {answer.get('channel')} channel")
            if answer.get("event") == "error":
                raise ReadFailed(f"OKX refused the stream's {op}: {answer.get('code')} {answer.get('msg')}")
