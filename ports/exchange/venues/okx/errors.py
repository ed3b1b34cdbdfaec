"""OKX's error codes. A reply has one for the request, and one for each order in it."""

from collections.abc import Mapping

from ports.exchange.adapter.parsing import rows
from ports.exchange.connection.messages import Failure, FailureKind, Json, Request
from ports.exchange.venues.okx.rest import items
from ports.execution import Cause

PAUSE = 2.0  # OKX names no wait, and counts over two seconds

_CODES: dict[FailureKind | Cause, tuple[int, ...]] = {
    FailureKind.UNKNOWN: (
        *(50004, 50026, 51054, 51149, 51412),  # timeouts and system errors
        *(51016, 51065, 51068),  # duplicates of an order that may be live
    ),
    FailureKind.UNAVAILABLE: (50017, 50020, 50023, 51030),  # frozen for ADL, a liquidation or funding
    FailureKind.RATE_LIMIT: (50011, 50040, 50061),
    FailureKind.CLOCK: (50102, 50036),
    FailureKind.STALE_RULES: (
        *(51000, 51001, 51020, 51121, 51021, 51022, 51027, 51028, 51029),  # filters, and the contract's state
        *(51005, 51101, 51185, 51202, 51203, 51275),  # size caps
    ),
    Cause.CROSSED: (*range(51277, 51281), *range(51300, 51309)),
    Cause.NOTHING_TO_REDUCE: (51023, 51112, 51169, 51170),
    Cause.NOT_OPEN: (51400, 51401, 51402, 51410, 51416, 51503, 51527, 51603),
    Cause.NO_SLOT: (51261, 51299),
    Cause.INVALID: (
        *(51006, 51137, 51138),  # price bands
        *(51004, 51008, 51088, 51174),  # margin, tiers and counts
        *(50072, 51024, 51155, 59000, 59102, 59108),  # settings and restrictions
    ),
    Cause.ACCOUNT: (50100, 50101, 50103, 50104, 50105, 50110, 50111, 50113, 50119, 50120, 51010),
}
KINDS = {code: kind for kind, codes in _CODES.items() for code in codes}
_BUSY = (50001, 50013)  # of an order, these do not prove that it was dropped
_ADVICE = {
    50101: "Demo keys need exchange.demo, and live keys must not have it.",
    50105: "Check LIVEBOT_API_PASSPHRASE.",
    50113: "Check that LIVEBOT_API_SECRET belongs to the key.",
}


def failure(request: Request, status: int, headers: Mapping[str, str], reply: Json, now: int) -> Failure | None:
    if status != 200 and not (isinstance(reply, dict) and str(reply.get("code")).isdigit() and int(reply["code"])):
        return _http_failure(status, reply)
    code = int(reply["code"])
    if code not in (0, 1, 2):
        return error(request, code, reply.get("msg", ""))
    if not request.path.startswith("trade/") or request.method != "POST":
        return error(request, code, reply.get("msg", ""))
    if len(items(request)) > 1:
        return None  # each order has its own verdict
    [item] = rows(reply["data"])
    return verdict(request, item)


def verdict(request: Request, item: Json) -> Failure | None:
    return error(request, int(item["sCode"]), item.get("sMsg", ""))


def error(request: Request, code: int, message: str) -> Failure | None:
    if code == 0:
        return None
    reason = f"{code} {message} {_ADVICE.get(code, '')}".strip()
    if code in _BUSY:
        return Failure(FailureKind.UNKNOWN if request.method == "POST" else FailureKind.UNAVAILABLE, reason)
    if code == 51000 and "posSide" in message:  # it stands for any bad parameter
        return Failure(FailureKind.POSITION_MODE, reason)
    kind = KINDS.get(code, FailureKind.UNKNOWN)
    if kind is FailureKind.RATE_LIMIT:
        limits = tuple(name for name in request.cost if name != "orders" or code == 50061)
        return Failure(kind, reason, PAUSE, limits)
    return Failure(kind, reason, unlisted_code=code not in KINDS)


def _http_failure(status: int, reply: Json) -> Failure:
    reason = f"HTTP {status} {reply or ''}".strip()
    if status == 401:
        return Failure(Cause.ACCOUNT, f"OKX does not accept the API key: {reason}")
    return Failure(FailureKind.BLOCKED if status in (403, 429) else FailureKind.UNKNOWN, reason)
