"""Binance's hosts, rate limits and error codes."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from ports.exchange.adapter.parsing import LONGEST_PAUSE, ImpossibleValue, ordered_wait
from ports.exchange.connection.ccxt_bridge import Ccxt
from ports.exchange.connection.messages import MALFORMED, Failure, FailureKind, Hosts, Json, Request, Usage
from ports.exchange.connection.rate_budget import Limit
from ports.execution import Cause

RECEIVE_WINDOW_MS = 5_000
SHORTEST_BAN, LONGEST_BAN = 120.0, 3 * 86_400.0

PAGE = 1_000
CCXT_OPTIONS = {"recvWindow": RECEIVE_WINDOW_MS, "fetchOpenOrders": {"warnWithoutSymbol": False}}

ALL_SYMBOLS_WEIGHT = 40
_BY_SYMBOL = ("openOrders", "openAlgoOrders", "ticker/24hr")
_WEIGHTS = {
    **dict.fromkeys(("account", "accountConfig", "symbolConfig", "positionRisk", "userTrades", "allAlgoOrders"), 5),
    "income": 30,
}

_ORDER_SHARES = (1.0, 0.7, 0.7)  # entries leave room for the stops that their fills will need
LIMITS = {
    "weight": Limit(2_400, 60),
    "orders_10s": Limit(300, 10, _ORDER_SHARES),
    "orders_1m": Limit(1_200, 60, _ORDER_SHARES),
    # No header counts these two, so half of each is left to other processes.
    "funding_history": Limit(500, 300, (1.0, 0.5, 0.5)),
    "statistics": Limit(1_000, 300, (1.0, 0.5, 0.5)),
}
_HEADERS = {
    "x-mbx-used-weight-1m": "weight",
    "x-mbx-order-count-10s": "orders_10s",
    "x-mbx-order-count-1m": "orders_1m",
}
_LISTED_LIMITS = {
    ("REQUEST_WEIGHT", "MINUTE", 1): "weight",
    ("ORDERS", "SECOND", 10): "orders_10s",
    ("ORDERS", "MINUTE", 1): "orders_1m",
}

_CODES: dict[FailureKind | Cause, tuple[int, ...]] = {
    FailureKind.UNKNOWN: (1000, 1006, 1007, 4116),  # the last is a duplicate id, so an order of that id rests
    FailureKind.UNAVAILABLE: (1001, 1008, 1016),
    FailureKind.CLOCK: (1021, 5028),
    FailureKind.POSITION_MODE: (1106, 4061),
    FailureKind.UNCHANGED: (4046, 4059, 5027),
    FailureKind.STALE_RULES: (1111, 1121, 1122, 4002, 4003, 4004, 4005, 4013, 4014, 4023, 4140, 4141, 4164),
    Cause.CROSSED: (2021, 5022),
    Cause.NOTHING_TO_REDUCE: (2022, 2024, 4118, 4509),
    Cause.NOT_OPEN: (1125, 2011, 2013),
    Cause.NO_SLOT: (4045,),
    Cause.BUSY: (2020, 2023, 4117, 4131),
    Cause.INVALID: (
        *(1100, 1101, 1102, 1130, 4015, 4120, 4130, 5021, 5047),  # the request itself
        *(2018, 2019, 2025, 2027, 4016, 4024, 4210, 4211),  # margin, counts and price bands
        *(4087, 4105, 4106, 4107, 4189, 4400, 4401, 4408),  # exits only
        *(4088, 4402, 4403),  # not for this account or region
        *(2028, 4028, 4047, 4048, 4067, 4068, 4161, 4168),  # settings
        *(4202, 4203, 4205, 4206, 4208, 4209, 4421),  # caps on leverage
    ),
    Cause.ACCOUNT: (1022, 1109, 2014, 2015, 4109, 4192),
}
_KINDS = {-code: kind for kind, codes in _CODES.items() for code in codes}
_BAD_SIGNATURE = -1022
_BANNED_UNTIL = re.compile(r"banned until (\d{13})")


def hosts(ccxt: Ccxt) -> Hosts:
    urls = ccxt.urls["api"]
    urls.setdefault("fapiData", urls["fapiPublic"].replace("fapi/v1", "futures/data"))  # ccxt's demo lacks it
    market = ccxt.get_ws_url("linear", "market").removesuffix("/ws") + "/stream"
    account = ccxt.get_private_ws_url("linear", "").removesuffix("?listenKey=")
    return Hosts(market, (account,), urls["ws"]["ws-api"]["linear"])


def prepare(request: Request) -> Request:
    path, params = request.path, request.params
    if request.api == "fapiData" or path == "fundingRate":
        return replace(request, cost={"funding_history" if path == "fundingRate" else "statistics": 1})
    if path == "klines":
        weight = 1 if params["limit"] < 100 else 2 if params["limit"] < 500 else 5
    elif path in _BY_SYMBOL and "symbol" not in params:
        weight = ALL_SYMBOLS_WEIGHT
    else:
        weight = _WEIGHTS.get(path, 1)
    return replace(request, cost={"weight": weight})


def reply_rows(request: Request, reply: Json) -> Json:
    return [reply] if request.path in ("order", "algoOrder") else reply


def next_page(request: Request, reply: Json) -> Request | None:
    params = request.params
    if len(reply) < PAGE or request.path not in ("userTrades", "income"):
        return None
    if request.path == "userTrades":  # by id, the pages run on to the present
        return replace(request, params={"symbol": params["symbol"], "fromId": reply[-1]["id"], "limit": PAGE})
    if reply[-1]["time"] < params["startTime"]:
        raise ImpossibleValue("the same page of funding again")
    # Many symbols settle in the same millisecond.
    return replace(request, params=params | {"startTime": max(reply[-1]["time"], params["startTime"] + 1)})


def usage(request: Request, headers: Mapping[str, str]) -> list[Usage]:
    return [Usage(name, int(headers[header])) for header, name in _HEADERS.items() if header in headers]


def listed_usage(limits: Json) -> list[Usage]:
    """From the `rateLimits` of the market list or of a WebSocket reply, which is good without them."""
    try:
        return [
            Usage(name, int(limit.get("count", 0)), int(limit["limit"]))
            for limit in limits or ()
            if (name := _LISTED_LIMITS.get((limit["rateLimitType"], limit["interval"], limit["intervalNum"])))
        ]
    except MALFORMED:
        return []


def failure(request: Request, status: int, headers: Mapping[str, str], reply: Json, now: int) -> Failure | None:
    if status == 200 and isinstance(reply, dict | list) and not is_error(reply):
        return None
    return error(status, reply if isinstance(reply, dict) else {"msg": reply}, now, headers.get("retry-after", ""))


def is_error(reply: Json) -> bool:
    return isinstance(reply, dict) and int(reply.get("code", 0)) < 0


def error(status: int, body: Json, now: int, retry_after: str = "") -> Failure:
    code, message = int(body["code"]) if is_error(body) else None, str(body.get("msg") or "")
    reason = f"{code or f'HTTP {status}'} {message}".strip()
    if code is None:
        if status in (403, 418, 429):
            return Failure(FailureKind.BLOCKED, reason)
        unavailable = status == 503 and message.startswith("Service Unavailable")
        return Failure(FailureKind.UNAVAILABLE if unavailable else FailureKind.UNKNOWN, reason)
    if code == -1015:
        seconds = 60 if "MINUTE" in message else 10
        return Failure(
            FailureKind.RATE_LIMIT, reason, ordered_wait(retry_after, LONGEST_PAUSE) or seconds, ("orders_10s",)
        )
    if code == -1003 or status in (418, 429):
        return Failure(FailureKind.RATE_LIMIT, reason, _pause(status, message, now, retry_after))
    if code == _BAD_SIGNATURE:
        reason += " Check that LIVEBOT_API_SECRET belongs to the key."
    # With a timeout's or a server error's status, any code leaves the outcome open.
    unlisted = code not in _KINDS and status != 408 and status < 500
    return Failure(_KINDS.get(code, FailureKind.UNKNOWN), reason, unlisted_code=unlisted)


def _pause(status: int, message: str, now: int, retry_after: str) -> float:
    if ban := _BANNED_UNTIL.search(message):
        return ordered_wait(max((int(ban[1]) - now) / 1000, 1.0), LONGEST_BAN) or SHORTEST_BAN
    if status == 418:
        return ordered_wait(retry_after, LONGEST_BAN) or SHORTEST_BAN
    return ordered_wait(retry_after, LONGEST_PAUSE) or 60.0
