"""Bybit's endpoints, rate limits and error codes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote

from msgspec.structs import replace

from ports.exchange.budget import Limit, Priority
from ports.exchange.wire import Failure, Json, Request, Trouble, Usage, given, rows
from ports.execution import Cause, ReadFailed

if TYPE_CHECKING:
    from ports.exchange.client import Client

RECEIVE_WINDOW_MS = 5_000
HEARTBEAT = 20.0, '{"op":"ping"}'
_BAN_SECONDS = 600
_BLIND_WAIT = 30  # when Bybit says to wait, but not for how long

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

_CODES: dict[Trouble | Cause, tuple[int, ...]] = {
    Trouble.UNAVAILABLE: (-1, 429, 110063),
    Trouble.CLOCK: (10002,),
    Trouble.UNCHANGED: (34040, 110025, 110026, 110043),
    Trouble.STALE_RULES: (10001, 30228, 110023, 110066, 110074, 110094),
    Cause.CROSSED: (110092, 110093),
    Cause.NOTHING_TO_REDUCE: (110017,),
    Cause.NOT_OPEN: (110001, 110008, 110010),
    Cause.NO_SLOT: (110009,),
    Cause.BUSY: (110079, 110118),
    Cause.INVALID: (
        *(110003, 30208, 30209, 110120, 110121),  # price bands
        *(110004, 110007, 110012, 110044, 110045, 110020, 110021, 110090),  # margin, counts and risk tiers
        *(110013, 110024, 110028, 110073, 3400045, 110123, 110125),  # settings and terms
    ),
    Cause.ACCOUNT: (10003, 10004, 10005, 10009, 10010, 10024, 10027, 10029, 33004),
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes}
# 10001 stands for any bad parameter, so only its words tell these apart.
_WORDS = {"position idx not match": Trouble.POSITION_MODE, "not modified": Trouble.UNCHANGED}


def ccxt_settings(host: str) -> dict[str, Json]:
    return {"urls": {"api": {"public": host, "private": host}}, "options": {"recvWindow": RECEIVE_WINDOW_MS}}


def public(path: str, category: str | None = "linear", **params: Json) -> Request:
    return _get("public", f"market/{path}", given(category=category, **params), {})


def private(method: str, path: str, category: str | None = "linear", **params: Json) -> Request:
    params = given(category=category, **params)
    if method == "GET":
        return _get("private", path, params, {path: 1})
    return Request("private", method, f"v5/{path}", params, {"address": 1, path: 1})


def _get(api: str, path: str, params: dict[str, Json], cost: dict[str, int]) -> Request:
    if "symbol" in params:
        params["symbol"] = quote(params["symbol"])  # ccxt encodes nothing in Bybit's queries
    return Request(api, "GET", f"v5/{path}", params, {"address": 1, "reads": 1} | cost)


async def read_list(client: "Client", request: Request, priority: Priority = Priority.NORMAL) -> list[Json]:
    return rows((await client.read(request, priority))["result"]["list"])


async def read_pages(client: "Client", request: Request, priority: Priority = Priority.NORMAL) -> list[Json]:
    found: list[Json] = []
    while True:
        result = (await client.read(request, priority))["result"]
        found += rows(result["list"])
        if not (result["list"] and (cursor := result.get("nextPageCursor"))):
            return found
        if cursor == request.params.get("cursor"):
            raise ReadFailed("Bybit repeats a page without end")
        request = replace(request, params=request.params | {"cursor": cursor})


def usage(request: Request, headers: Mapping[str, str]) -> list[Usage]:
    if not (headers.get("x-bapi-limit") and headers.get("x-bapi-limit-status")):
        return []
    capacity, left = int(headers["x-bapi-limit"]), int(headers["x-bapi-limit-status"])
    return [Usage(name, capacity - left, capacity) for name in _own_limits(request)]


def failure(request: Request, status: int, headers: Mapping[str, str], reply: Json, now: int) -> Failure | None:
    if status in (403, 429):
        retry_after = headers.get("retry-after", "")
        pause = int(retry_after) if retry_after.isdigit() else _BAN_SECONDS if status == 403 else _BLIND_WAIT
        hint = " (too many requests from this address, or a region that Bybit bars)" if status == 403 else ""
        return Failure(Trouble.RATE_LIMIT, f"HTTP {status}{hint}", pause)
    if status == 401:
        return Failure(Cause.ACCOUNT, "HTTP 401: Bybit does not accept the API key")
    if status != 200:
        return Failure(Trouble.UNKNOWN, f"HTTP {status}")
    reset = headers.get("x-bapi-limit-reset-timestamp", "")
    wait = (int(reset) - reply.get("time", now)) / 1000 if reset.isdigit() else None
    return error(request, reply["retCode"], reply["retMsg"], wait)


def error(request: Request, code: int, message: str, wait: float | None = 1.0) -> Failure | None:
    if code == 0:
        return None
    reason = f"{code} {message}"
    if code == 10006:
        if wait is not None and wait <= 1 and (limits := _own_limits(request)):
            return Failure(Trouble.RATE_LIMIT, reason, 1.0, limits)
        # No endpoint's own window is longer than a second, so this is about more than one endpoint.
        return Failure(Trouble.RATE_LIMIT, reason, _BLIND_WAIT if wait is None else max(wait, 1.0))
    if code == 10001:
        for words, trouble in _WORDS.items():
            if words in message:
                return Failure(trouble, reason)
    return Failure(_KINDS.get(code, Trouble.UNKNOWN), reason)


def _own_limits(request: Request) -> tuple[str, ...]:
    return tuple(name for name in request.cost if name not in ("address", "reads"))
