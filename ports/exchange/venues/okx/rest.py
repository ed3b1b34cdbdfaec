"""OKX's hosts, rate limits and paging, and how long a request stays valid."""

from collections import Counter

import orjson
from msgspec.structs import replace

from ports.exchange.connection.ccxt_bridge import Ccxt
from ports.exchange.connection.messages import Hosts, Json, Request
from ports.exchange.connection.rate_budget import Limit, for_market

RECEIVE_WINDOW_MS = 5_000
HEARTBEAT = 20.0, "ping"
PAGE = 100
BATCH_PATHS = {
    "trade/order": "trade/batch-orders",
    "trade/cancel-order": "trade/cancel-batch-orders",
    "trade/cancel-algos": "trade/cancel-algos",
}
_SIGNATURE_LIFE_MS = 30_000

CCXT_OPTIONS = {
    "defaultType": "swap",
    "createOrder": "privatePostTradeOrder",  # not a batch of one
    # A request for a stop takes no deadline, so a lost one would be in doubt for the whole life of its signature.
    # Dating each signature back leaves it only the receive window.
    "timeDifference": _SIGNATURE_LIFE_MS - RECEIVE_WINDOW_MS,
}

# Requests, or orders, in two seconds. No header shows what other programs spend.
_PER_MARKET = {
    "trade/order": 60,
    "trade/batch-orders": 300,
    "trade/cancel-order": 60,
    "trade/cancel-batch-orders": 300,
    "trade/order-algo": 20,
    "trade/amend-algos": 20,
    "trade/cancel-algos": 20,
    "read trade/order": 60,
    "read public/funding-rate": 10,
    "read public/funding-rate-history": 10,
    "read public/open-interest": 20,
    "read rubik/stat/contracts/open-interest-history": 10,
    "read rubik/stat/contracts/long-short-account-ratio-contract": 5,
}
_OVERALL = {
    "orders": 1_000,
    "account/set-leverage": 20,
    "read trade/order-algo": 20,
    "read trade/orders-pending": 60,
    "read trade/orders-algo-pending": 20,
    "read trade/fills": 60,
    "read trade/fills-history": 10,
    "read account/positions": 10,
    "read account/balance": 10,
    "read account/bills": 10,
    "read account/bills-archive": 5,
    "read account/config": 5,
    "read account/leverage-info": 20,
    "read public/time": 10,
    "read public/instruments": 20,
    "read public/position-tiers": 10,
    "read market/ticker": 20,
    "read market/tickers": 20,
    "read market/candles": 40,
    "read market/history-candles": 20,
}
LIMITS = {name: Limit(count, 2) for name, count in (_PER_MARKET | _OVERALL).items()}

_PLACEMENTS = ("trade/order", "trade/batch-orders")
_CURSORS = {"trade/orders-pending": "ordId", "trade/orders-algo-pending": "algoId"}
_CURSORS |= dict.fromkeys(("trade/fills", "trade/fills-history", "account/bills", "account/bills-archive"), "billId")


def hosts(ccxt: Ccxt) -> Hosts:
    """Candles and algo orders are both on the business address."""
    business = ccxt.get_url("orders-algo", "business")
    return Hosts(business, (ccxt.get_url("orders", "private"), business))


def items(request: Request) -> list[Json]:
    return request.params if isinstance(request.params, list) else [request.params]


def prepare(request: Request) -> Request:
    writes = request.method == "POST"
    name = request.path if writes else f"read {request.path}"
    if name not in LIMITS:
        raise ValueError(f"livebot does not use {request.path}")
    cost = Counter(for_market(name, item["instId"]) if name in _PER_MARKET else name for item in items(request))
    if name in _PLACEMENTS:
        cost["orders"] = len(items(request))
    params = request.params
    if request.path == "public/funding-rate-history" and "after" in params:
        params = params | {"after": params["after"] + 1}  # ccxt gives `until` as this bound, which leaves itself out
    return replace(request, params=params, cost=cost, batchable=name in BATCH_PATHS)


def deadline(request: Request, now: int) -> dict[str, str]:
    """The matching engine checks this, whereas a signature's age is checked only on arrival."""
    placing = request.method == "POST" and request.path in _PLACEMENTS
    return {"expTime": str(now + RECEIVE_WINDOW_MS)} if placing else {}


def next_page(request: Request, reply: Json) -> Request | None:
    if request.path not in _CURSORS or len(reply["data"]) < PAGE:
        return None
    return replace(request, params=request.params | {"after": reply["data"][-1][_CURSORS[request.path]]})


def read_frame(text: str | bytes) -> Json:
    return {} if text in ("pong", b"pong") else orjson.loads(text)
