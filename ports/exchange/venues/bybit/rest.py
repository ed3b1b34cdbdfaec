"""Bybit's hosts, rate limits and error codes."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace

from ports.exchange.adapter.parsing import LONGEST_PAUSE, ordered_wait
from ports.exchange.connection.ccxt_bridge import Ccxt
from ports.exchange.connection.messages import Failure, FailureKind, Hosts, Json, Request, Usage
from ports.exchange.connection.rate_budget import Limit
from ports.execution import Cause

RECEIVE_WINDOW_MS = 5_000
HEARTBEAT = 20.0, '{"op":"ping"}'
BAN_SECONDS = 600.0
_BLIND_WAIT = 30  # when Bybit says to wait, but not for how long

CCXT_OPTIONS = {
    "recvWindow": RECEIVE_WINDOW_MS,
    "defaultType": "swap",
    "fetchMarkets": {"types": ["linear"]},
    # Without these, the first order would first ask what kind of account this is.
    "enableUnifiedMargin": False,
    "enableUnifiedAccount": True,
    "unifiedMarginStatus": 6,
}

_BATCHABLE = ("order/create", "order/amend", "order/cancel")
_READS = ("order/realtime", "order/history", "execution/list", "position/list", "account/wallet-balance")
_WRITES = ("order/amend", "order/cancel", "order/amend-batch", "order/cancel-batch")
LIMITS = {
    # No header shows what other processes spend here, so routine traffic keeps to a share that fits four times.
    "address": Limit(600, 5, (1.0, 0.24, 0.24)),
    # Reads take that share a second at a time, which leaves some to entries and makes a restart no worse than a run.
    "reads": Limit(30, 1),
    # The rest are the account's, one for each endpoint. Half of the single orders are kept for exits.
    "order/create": Limit(10, 1, (1.0, 0.5, 0.5)),
    "order/create-batch": Limit(10, 1, (1.0, 1.0, 1.0)),
    **dict.fromkeys(_WRITES, Limit(10, 1)),
    **dict.fromkeys(_READS, Limit(50, 1)),
    "position/set-leverage": Limit(10, 1),
    "account/set-margin-mode": Limit(5, 1),
    "account/info": Limit(10, 1),
}

_CODES: dict[FailureKind | Cause, tuple[int, ...]] = {
    FailureKind.UNKNOWN: (
        10000,
        10014,
        10016,
        40004,
        110030,
        110072,
        170007,
    ),  # timeouts, and duplicates of a live order
    FailureKind.UNAVAILABLE: (-1, 429, 110063),
    FailureKind.CLOCK: (10002,),
    FailureKind.UNCHANGED: (34040, 110025, 110026, 110043),
    FailureKind.STALE_RULES: (10001, 30228, 110023, 110066, 110074, 110094),
    Cause.CROSSED: (110092, 110093),
    Cause.NOTHING_TO_REDUCE: (110017,),
    Cause.NOT_OPEN: (110001, 110008, 110010),
    Cause.NO_SLOT: (110009,),
    Cause.BUSY: (110079, 110118),
    Cause.INVALID: (
        *(110003, 30208, 30209, 110120, 110121),  # price bands
        *(110004, 110007, 110012, 110044, 110045, 110020, 110021, 110090),  # margin, counts and risk tiers
        *(110013, 110024, 110028, 110073, 3400045, 110123, 110125),  # settings and terms
        *(110006, 110038, 110040, 110086, 110124, 110132),  # others that the venue's list gives as refusals
    ),
    Cause.ACCOUNT: (10003, 10004, 10005, 10008, 10009, 10010, 10024, 10027, 10029, 33004),
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes}
# 10001 stands for any bad parameter, so only its words tell these apart.
_WORDS = {
    re.compile(r"position idx(\(\d\))? not match"): FailureKind.POSITION_MODE,
    re.compile("not modified|remains unchanged"): FailureKind.UNCHANGED,
}
_BAD_SIGNATURE = 10004


def hosts(ccxt: Ccxt) -> Hosts:
    sockets = ccxt.urls["api"]["ws"]
    public, private = map(ccxt.implode_hostname, (sockets["public"]["linear"], sockets["private"]["contract"]))
    return Hosts(public, (private,))


def prepare(request: Request) -> Request:
    endpoint, params = request.path.removeprefix("v5/"), request.params
    cost = {"address": 1} | ({endpoint: len(params.get("request", [params]))} if endpoint in LIMITS else {})
    if request.method == "POST":
        return replace(request, cost=cost, batchable=endpoint in _BATCHABLE)
    if "symbol" in params:
        params = params | {"symbol": quote(params["symbol"])}  # ccxt encodes nothing in Bybit's queries
    return replace(request, params=params, cost=cost | {"reads": 1})


def next_page(request: Request, reply: Json) -> Request | None:
    cursor = reply["result"].get("nextPageCursor")
    return replace(request, params=request.params | {"cursor": cursor}) if cursor else None


def usage(request: Request, headers: Mapping[str, str]) -> list[Usage]:
    if not (headers.get("x-bapi-limit") and headers.get("x-bapi-limit-status")):
        return []
    capacity, left = int(headers["x-bapi-limit"]), int(headers["x-bapi-limit-status"])
    return [Usage(name, capacity - left, capacity) for name in _own_limits(request)]


def failure(request: Request, status: int, headers: Mapping[str, str], reply: Json, now: int) -> Failure | None:
    if status != 200:
        return _http_failure(status, reply)
    if reply["retCode"] == 0:
        return None
    reset = headers.get("x-bapi-limit-reset-timestamp", "")
    wait = (int(reset) - reply.get("time", now)) / 1000 if reset.isdigit() else None
    result = reply.get("result")
    reasons = result.get("reasons") or () if isinstance(result, dict) else ()  # of a refused margin mode
    words = [reply.get("retMsg", ""), *(reason["reasonMsg"] for reason in reasons)]
    return error(request, int(reply["retCode"]), " ".join(map(str, words)), wait)


def _http_failure(status: int, reply: Json) -> Failure:
    words = f"{reply['retCode']} {reply.get('retMsg', '')}" if isinstance(reply, dict) and "retCode" in reply else reply
    reason = f"HTTP {status} {words or ''}".strip()
    if status == 403 and "access too frequent" in reason.lower():
        return Failure(FailureKind.RATE_LIMIT, reason, BAN_SECONDS)
    if status in (403, 429):  # also how Bybit answers a region that it bars
        return Failure(FailureKind.BLOCKED, reason)
    if status == 401:
        return Failure(Cause.ACCOUNT, f"Bybit does not accept the API key: {reason}")
    return Failure(FailureKind.UNKNOWN, reason)


def error(request: Request, code: int, message: str, wait: float | None = 1.0) -> Failure | None:
    if code == 0:
        return None
    reason = f"{code} {message}"
    if code in (10006, 10018):
        if wait is not None and wait <= 1 and (limits := _own_limits(request)):
            return Failure(FailureKind.RATE_LIMIT, reason, 1.0, limits)
        # No endpoint's own window is longer than a second, so this is about more than one endpoint.
        pause = None if wait is None else ordered_wait(max(wait, 1.0), LONGEST_PAUSE)
        return Failure(FailureKind.RATE_LIMIT, reason, pause or _BLIND_WAIT)
    if code == 10001:
        for words, trouble in _WORDS.items():
            if words.search(message):
                return Failure(trouble, reason)
    if code == _BAD_SIGNATURE:
        reason = f"{code} Check that LIVEBOT_API_SECRET belongs to the key: {message}"  # which is long, and gets cut
    return Failure(_KINDS.get(code, FailureKind.UNKNOWN), reason, unlisted_code=code not in _KINDS)


def _own_limits(request: Request) -> tuple[str, ...]:
    return tuple(name for name in request.cost if name not in ("address", "reads"))
