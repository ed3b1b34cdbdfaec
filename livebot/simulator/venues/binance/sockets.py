"""Stream sockets: their routes, their subscriptions, and the market events that they carry."""

from decimal import Decimal
from functools import partial
from urllib.parse import parse_qs, unquote

from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Side
from livebot.simulator.engine.tape import PERIODS, Candle
from livebot.simulator.venues.binance.market_data import NEVER_DELIVERED, ONBOARDED, STATUSES
from livebot.simulator.venues.binance.venue import BinanceVenue
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import Json, dumps, loads_object

_MAX_STREAMS = 1024
_MAX_FRAME_BYTES = 4_088
_MAX_FRAMES_A_SECOND = 10


def accept_stream(venue: BinanceVenue, connection: Connection, path: str, query: str) -> bool:
    parts = unquote(path).strip("/").split("/")
    route = parts.pop(0) if parts[0] in ("public", "market", "private") else "public"
    if not parts or parts[0] not in ("ws", "stream"):
        return False
    options = {name: values[0] for name, values in parse_qs(query).items()}
    names = [name for name in (*parts[1:], *options.get("streams", "").split("/")) if name]
    if len(names) > _MAX_STREAMS:
        return False
    connection.wrapped = parts[0] == "stream"
    connection.kind = "private" if route == "private" else "market"
    connection.receive = partial(_receive, venue, connection, route)
    if route == "private" and "listenKey" in options:
        venue.account_stream.listen(
            connection, options["listenKey"], [e for e in options.get("events", "").split("/") if e]
        )
    if route == "private" and venue.quirks.key_in_path_is_silent:
        return True
    for name in names:
        if name.isascii() or venue.quirks.non_ascii_stream_urls:
            _subscribe(venue, connection, route, name)
    return True


def _subscribe(venue: BinanceVenue, connection: Connection, route: str, name: str) -> None:
    """A stream on the wrong route, or one that does not exist, is accepted, and never delivers."""
    if route == "private":
        venue.account_stream.listen(connection, name, [])
    elif route == "market" and ("@" in name or name.startswith("!")):
        venue.hub.subscribe(connection, name)
        interval = name.partition("@kline_")[2]
        if interval in PERIODS:
            venue.kline_periods[interval] = PERIODS[interval]
    else:
        connection.topics[name] = None


def _receive(venue: BinanceVenue, connection: Connection, route: str, text: str) -> None:
    heard = connection.heard
    heard.append(venue.clock.seconds())
    if len(heard) > _MAX_FRAMES_A_SECOND and heard[-1] - heard[0] < 1:
        return venue.hub.close(connection)
    if venue.quirks.long_frames_ignored and len(text.encode()) > _MAX_FRAME_BYTES:
        return None
    frame = loads_object(text) or {}
    method, names = frame.get("method"), frame.get("params", [])
    valid = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not valid or method not in ("SUBSCRIBE", "UNSUBSCRIBE", "LIST_SUBSCRIPTIONS"):
        return connection.send(dumps({"error": {"code": 2, "msg": "Invalid request"}, "id": frame.get("id")}))
    if method == "SUBSCRIBE" and len(connection.topics.keys() | names) > _MAX_STREAMS:
        return venue.hub.close(connection)
    for name in names:
        if method == "SUBSCRIBE":
            _subscribe(venue, connection, route, name)
        elif method == "UNSUBSCRIBE":
            venue.hub.unsubscribe(connection, name)
    result = list(connection.topics) if method == "LIST_SUBSCRIPTIONS" else None
    return connection.send(dumps({"result": result, "id": frame.get("id")}))


def kline(market: Market, interval: str, candle: Candle, closed: bool, now: int) -> Json:
    time, first, high, low, last, volume = candle
    price = f".{market.price_places}f"
    trades = int(volume) + 1 if volume else 0
    bar = {
        "t": time,
        "T": time + PERIODS[interval] - 1,
        "s": market.symbol,
        "i": interval,
        "f": time if trades else -1,
        "L": time + trades - 1 if trades else -1,
        "o": f"{first:{price}}",
        "c": f"{last:{price}}",
        "h": f"{high:{price}}",
        "l": f"{low:{price}}",
        "v": f"{volume:.3f}",
        "n": trades,
        "x": closed,
        "q": f"{volume * last:.5f}",
        "V": f"{volume / 2:.3f}",
        "Q": f"{volume * last / 2:.5f}",
        "B": "0",
    }
    return {"e": "kline", "E": now, "s": market.symbol, "k": bar}


def mark_price(market: Market, now: int) -> Json:
    prices = dict.fromkeys(("p", "ap", "i", "P"), f"{market.mark:.8f}")
    funding = {"r": f"{market.funding_rate:.8f}", "T": market.next_funding}
    return {"e": "markPriceUpdate", "E": now, "s": market.symbol, **prices, **funding, "st": 1}


def force_order(market: Market, side: Side, quantity: Decimal, now: int) -> Json:
    prices = dict.fromkeys(("p", "ap"), f"{market.price:f}")
    sizes = dict.fromkeys(("q", "l", "z"), f"{quantity:f}")
    order = {"s": market.symbol, "S": side.upper(), "o": "LIMIT", "f": "IOC", "X": "FILLED", "T": now}
    return {"e": "forceOrder", "E": now, "o": order | prices | sizes}


def contract_info(market: Market, now: int) -> Json:
    instrument = market.instrument
    return {
        "e": "contractInfo",
        "E": now,
        "s": market.symbol,
        "ct": "PERPETUAL",
        "dt": instrument.delists_at or NEVER_DELIVERED,
        "ot": ONBOARDED,
        "cs": STATUSES[instrument.status],
        "st": 1,
    }
