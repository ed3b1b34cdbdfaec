"""Hand-signed clients for the simulator, which share no code with the adapter."""

import asyncio
import base64
import hashlib
import hmac
import json
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlencode

from livebot.simulator import VENUES, Quirks, Simulator, loop_clock


class Rejected(Exception):
    def __init__(self, code, reply):
        super().__init__(code, reply.text)
        self.code, self.reply = code, reply


async def refusal(request):
    """The error code that a request is answered with."""
    try:
        result = await request
    except Rejected as error:
        return error.code
    raise AssertionError(f"It was accepted: {result}")


async def drain(socket, wait=0.001):
    """The frames that come until none has for `wait` seconds."""
    frames = []
    try:
        while True:
            frames.append(json.loads(await asyncio.wait_for(socket.recv(), wait)))
    except TimeoutError:
        return frames


# These take a key and a secret, refuse with codes, and flag a closed bar. Hyperliquid does none of that.
CODED_VENUES = [name for name in VENUES if name != "hyperliquid"]


def connect(venue, symbols=("ETHUSDT", "BTCUSDT"), quirks=None, **options):
    """A new simulator on the running loop's clock, and a client for it."""
    sim = Simulator(venue, symbols, wall=loop_clock(), quirks=Quirks(**quirks or {}), **options)
    return sim, {"binanceusdm": BinanceClient, "bybit": BybitClient, "okx": OkxClient}[venue](sim)


class _Client:
    def __init__(self, sim):
        self.sim, self.network = sim, sim.network
        self.key, self.secret = sim.api_key, sim.api_secret
        self.reply = None

    def now(self):
        return int(self.sim.clock.seconds() * 1000)

    def sign(self, text):
        return hmac.new(self.secret.encode(), text.encode(), hashlib.sha256).hexdigest()


class BinanceClient(_Client):
    async def call(self, method, path, **params):
        query = urlencode({k: v for k, v in params.items() if v is not None} | {"timestamp": self.now()})
        path = path if path.startswith("/") else f"/fapi/v1/{path}"
        url = f"http://venue{path}?{query}&signature={self.sign(query)}"
        self.reply = reply = await self.network.request(method, url, {"X-MBX-APIKEY": self.key})
        if reply.status != 200:
            raise Rejected(json.loads(reply.text).get("code"), reply)
        return json.loads(reply.text)

    async def order(self, side, quantity, price=None, *, name=None, exit=False, symbol="ETHUSDT", **more):
        kind = {"type": "LIMIT", "price": price, "timeInForce": "GTC"} if price else {"type": "MARKET"}
        terms = {"symbol": symbol, "side": side.upper(), "quantity": quantity, "newClientOrderId": name}
        return await self.call("POST", "order", **terms | kind | self._leg(side, exit) | more)

    async def stop(self, side, quantity, trigger, *, name=None, symbol="ETHUSDT", **more):
        terms = {"symbol": symbol, "side": side.upper(), "quantity": quantity, "triggerPrice": trigger}
        kind = {"algoType": "CONDITIONAL", "type": "STOP_MARKET", "clientAlgoId": name}
        return await self.call("POST", "algoOrder", **terms | kind | self._leg(side, True) | more)

    async def cancel(self, name):
        return await self.call("DELETE", "order", symbol="ETHUSDT", origClientOrderId=name)

    async def finds(self, name):
        try:
            return bool(await self.call("GET", "order", symbol="ETHUSDT", origClientOrderId=name))
        except Rejected as error:
            if error.code != -2013:
                raise
            return False

    async def open_names(self):
        return [row["clientOrderId"] for row in await self.call("GET", "openOrders")]

    async def fill_prices(self):
        return [float(row["price"]) for row in await self.call("GET", "userTrades", symbol="ETHUSDT")]

    async def size(self):
        return sum(float(row["positionAmt"]) for row in await self.call("GET", "/fapi/v3/positionRisk"))

    async def bars(self, minutes=1, limit=5):
        rows = await self.call("GET", "klines", symbol="ETHUSDT", interval=f"{minutes}m", limit=limit)
        return [(row[0], *map(float, row[1:6])) for row in rows]

    async def private_stream(self):
        key = (await self.call("POST", "listenKey"))["listenKey"]
        return await self.network.connect(f"ws://venue/private/ws?listenKey={key}")

    async def bar_stream(self, *symbols, minutes=1):
        names = "/".join(f"{symbol.lower()}@kline_{minutes}m" for symbol in symbols)
        return await self.network.connect(f"ws://venue/market/ws/{names}")

    def frame(self, method, **params):
        params = {"apiKey": self.key, "timestamp": self.now(), **params}
        signature = self.sign("&".join(f"{name}={value}" for name, value in sorted(params.items())))
        return json.dumps({"id": "1", "method": method, "params": params | {"signature": signature}})

    @staticmethod
    def fills_in(frames):
        return [float(f["o"]["l"]) for f in frames if f["e"] == "ORDER_TRADE_UPDATE" and float(f["o"]["l"])]

    @staticmethod
    def closes_in(frames):
        return [(frame["s"], float(frame["k"]["c"])) for frame in frames if frame["k"]["x"]]

    def _leg(self, side, exit):
        if self.sim.market().hedge:
            return {"positionSide": "LONG" if (side == "buy") != exit else "SHORT"}
        return {"reduceOnly": "true"} if exit else {}


class BybitClient(_Client):
    async def envelope(self, method, path, **params):
        params = {"category": "linear"} | {k: v for k, v in params.items() if v is not None}
        query, body = (urlencode(params, safe="%"), "") if method == "GET" else ("", json.dumps(params))
        sent = str(self.now())
        headers = {"X-BAPI-API-KEY": self.key, "X-BAPI-TIMESTAMP": sent, "X-BAPI-RECV-WINDOW": "5000"}
        headers["X-BAPI-SIGN"] = self.sign(f"{sent}{self.key}5000{query}{body}")
        self.reply = reply = await self.network.request(method, f"http://venue/v5/{path}?{query}", headers, body)
        if reply.status != 200:
            raise Rejected(reply.status, reply)
        envelope = json.loads(reply.text)
        if envelope["retCode"]:
            raise Rejected(envelope["retCode"], reply)
        return envelope

    async def call(self, method, path, **params):
        return (await self.envelope(method, path, **params))["result"]

    async def rows(self, path, **params):
        return (await self.call("GET", path, **params))["list"]

    async def order(self, side, quantity, price=None, *, name=None, exit=False, symbol="ETHUSDT", **more):
        kind = {"orderType": "Limit", "price": str(price)} if price else {"orderType": "Market"}
        terms = {"symbol": symbol, "side": side.title(), "qty": str(quantity), "orderLinkId": name, "reduceOnly": exit}
        index = 0 if not self.sim.market().hedge else 1 if (side == "buy") != exit else 2
        return await self.call("POST", "order/create", **terms | kind | {"positionIdx": index} | more)

    async def stop(self, side, quantity, trigger, **more):
        direction = 2 if side == "sell" else 1
        return await self.order(
            side, quantity, exit=True, triggerPrice=str(trigger), triggerDirection=direction, **more
        )

    async def cancel(self, name):
        return await self.call("POST", "order/cancel", symbol="ETHUSDT", orderLinkId=name)

    async def finds(self, name):
        return bool(await self.rows("order/realtime", orderLinkId=name))

    async def open_names(self):
        return [row["orderLinkId"] for row in reversed(await self.rows("order/realtime", settleCoin="USDT"))]

    async def fill_prices(self):
        return [float(row["execPrice"]) for row in reversed(await self.rows("execution/list"))]

    async def size(self):
        rows = await self.rows("position/list", settleCoin="USDT")
        return sum(float(row["size"]) * (1 if row["side"] == "Buy" else -1) for row in rows)

    async def bars(self, minutes=1, limit=5):
        rows = await self.rows("market/kline", symbol="ETHUSDT", interval=minutes, limit=limit)
        return [(int(row[0]), *map(float, row[1:6])) for row in reversed(rows)]

    async def private_stream(self, topics=("order", "execution", "position")):
        socket, expires = await self.network.connect("ws://venue/v5/private"), self.now() + 5000
        await self.ask(socket, "auth", self.key, expires, self.sign(f"GET/realtime{expires}"))
        assert (await self.ask(socket, "subscribe", *topics))["success"]
        return socket

    async def bar_stream(self, *symbols, minutes=1):
        socket = await self.network.connect("ws://venue/v5/public/linear")
        await self.ask(socket, "subscribe", *(f"kline.{minutes}.{symbol}" for symbol in symbols))
        return socket

    @staticmethod
    async def ask(socket, operation, *arguments, **more):
        await socket.send(json.dumps({"op": operation, "args": arguments, **more}))
        return json.loads(await socket.recv())

    @staticmethod
    def fills_in(frames):
        return [float(row["execQty"]) for frame in frames if frame["topic"] == "execution" for row in frame["data"]]

    @staticmethod
    def closes_in(frames):
        return [(f["topic"].split(".")[2], float(f["data"][0]["close"])) for f in frames if f["data"][0]["confirm"]]


class OkxClient(_Client):
    """Its helpers take and give sizes in coins."""

    CONTRACTS = (("ETH", Decimal("0.1")), ("BTC", Decimal("0.01")))

    def __init__(self, sim):
        super().__init__(sim)
        self.headers = {"OK-ACCESS-PASSPHRASE": sim.api_passphrase}

    def sign(self, text):
        return base64.b64encode(bytes.fromhex(super().sign(text))).decode()

    async def envelope(self, method, path, items=None, **params):
        params = {name: value for name, value in params.items() if value is not None}
        target, body = f"/api/v5/{path.removeprefix('/api/v5/')}", ""
        if method == "POST":
            body = json.dumps(params if items is None else items)
        elif params:
            target += f"?{urlencode(params)}"
        sent = datetime.fromtimestamp(self.now() / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
        headers = {"OK-ACCESS-KEY": self.key, "OK-ACCESS-TIMESTAMP": sent, "expTime": str(self.now() + 5000)}
        headers["OK-ACCESS-SIGN"] = self.sign(sent + method + target + body)
        self.reply = await self.network.request(method, f"http://venue{target}", headers | self.headers, body)
        return json.loads(self.reply.text)

    async def call(self, method, path, items=None, **params):
        envelope = await self.envelope(method, path, items, **params)
        if envelope["code"] != "0":
            raise Rejected(int(envelope["data"][0]["sCode"] if envelope["data"] else envelope["code"]), self.reply)
        return envelope["data"]

    async def rows(self, path, **params):
        return await self.call("GET", path, **{"instType": "SWAP", "instId": "ETH-USDT-SWAP"} | params)

    def terms(self, side, quantity, exit=False, symbol="ETHUSDT"):
        size = f"{Decimal(str(quantity)) / dict(self.CONTRACTS)[symbol[:-4]]:f}"
        terms = {"instId": f"{symbol[:-4]}-USDT-SWAP", "side": side, "sz": size}
        terms["tdMode"] = "isolated" if self.sim.market(symbol).isolated else "cross"
        if self.sim.market().hedge:
            return terms | {"posSide": "long" if (side == "buy") != exit else "short"}
        return terms | {"reduceOnly": exit}

    async def order(self, side, quantity, price=None, *, name=None, exit=False, symbol="ETHUSDT", **more):
        kind = {"ordType": "limit", "px": str(price)} if price else {"ordType": "market"}
        terms = self.terms(side, quantity, exit, symbol) | kind | {"clOrdId": name}
        return (await self.call("POST", "trade/order", **terms | more))[0]

    async def stop(self, side, quantity, trigger, *, name=None, symbol="ETHUSDT", leg="sl", **more):
        kind = {"ordType": "conditional", f"{leg}TriggerPx": str(trigger), f"{leg}OrdPx": "-1", "algoClOrdId": name}
        return (await self.call("POST", "trade/order-algo", **self.terms(side, quantity, True, symbol) | kind | more))[
            0
        ]

    async def cancel(self, name):
        return await self.call("POST", "trade/cancel-order", instId="ETH-USDT-SWAP", clOrdId=name)

    async def finds(self, name):
        return (await self.envelope("GET", "trade/order", instId="ETH-USDT-SWAP", clOrdId=name))["code"] == "0"

    async def open_names(self):
        return [row["clOrdId"] for row in reversed(await self.rows("trade/orders-pending", instId=None))]

    async def fill_prices(self):
        return [float(row["fillPx"]) for row in reversed(await self.rows("trade/fills"))]

    async def size(self):
        rows = await self.rows("account/positions", instId=None)
        return sum(float(row["pos"]) / (-10 if row["posSide"] == "short" else 10) for row in rows)

    async def bars(self, minutes=1, limit=5):
        rows = []
        while len(rows) < limit:
            after = rows[-1][0] if rows else None
            page = await self.rows("market/candles", bar=f"{minutes}m", limit=limit - len(rows), after=after)
            rows += page
            if len(page) < 300:
                break
        return [(int(row[0]), *map(float, (*row[1:5], row[6]))) for row in reversed(rows)]

    async def private_stream(self, channels=("orders",), address="private"):
        socket, sent = await self.network.connect(f"ws://venue/ws/v5/{address}"), str(self.now() // 1000)
        login = {"apiKey": self.key, "passphrase": self.headers["OK-ACCESS-PASSPHRASE"], "timestamp": sent}
        await self.ask(socket, "login", login | {"sign": self.sign(f"{sent}GET/users/self/verify")})
        for channel in channels:
            scope = {} if channel == "account" else {"instType": "SWAP"}
            assert (await self.ask(socket, "subscribe", {"channel": channel} | scope))["event"] == "subscribe"
            assert json.loads(await socket.recv())["event"] == "channel-conn-count"
        return socket

    async def bar_stream(self, *symbols, minutes=1):
        socket = await self.network.connect("ws://venue/ws/v5/business")
        for symbol in symbols:
            await self.ask(socket, "subscribe", {"channel": f"candle{minutes}m", "instId": f"{symbol[:-4]}-USDT-SWAP"})
        return socket

    @staticmethod
    async def ask(socket, operation, *arguments, **more):
        await socket.send(json.dumps({"op": operation, "args": arguments, **more}))
        return json.loads(await socket.recv())

    @staticmethod
    def fills_in(frames):
        rows = [row for frame in frames if frame["arg"]["channel"] == "orders" for row in frame["data"]]
        return [float(row["fillSz"]) / 10 for row in rows if row["tradeId"]]

    @staticmethod
    def closes_in(frames):
        closed = [frame for frame in frames if frame["data"][0][8] == "1"]
        return [(f["arg"]["instId"].replace("-", "")[:-4], float(f["data"][0][4])) for f in closed]
