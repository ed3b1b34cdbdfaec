"""Hyperliquid's hosts, request weights and refusals."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from ports.exchange.adapter import parsing
from ports.exchange.connection.ccxt_bridge import Ccxt, word
from ports.exchange.connection.messages import Failure, FailureKind, Hosts, Json, Request, RequestFailed
from ports.exchange.connection.rate_budget import Limit, Priority
from ports.exchange.connection.rest_client import RestClient
from ports.execution import Cause

EXPIRY_MS = 5_000  # without `expiresAfter`, an action that was held up could run two days later
HEARTBEAT = 25.0, '{"method":"ping"}'
THROTTLED_SECONDS = 10.0  # between actions, once the account's budget of them is spent
NO_MATCH = re.compile("could not immediately match|No liquidity available")
BAD_TRIGGER = "Invalid TP/SL price"

# Reads of the account that may still go when history, settings and entries have spent their share of the weight.
# Together they come to 118 points a minute, which leaves 15% for exits.
_RESERVES = {
    "clearinghouseState": Limit(1, 20),
    "frontendOpenOrders": Limit(1, 20),
    "userFillsByTime": Limit(1, 30),
    "orderStatus": Limit(3, 30),
}
LIMITS = _RESERVES | {
    "weight": Limit(1_200, 60, (1.0, 0.75, 0.65)),  # the IP address's. No header shows what other processes spend
    "fills": Limit(3, 5, (1.0, 1.0, 1.0)),  # tracing a lost order reads them often, and would use up the weight
    "actions": Limit(1_200, 60, (1.0, 1.0, 1.0)),  # never the tighter one, but it can be held alone
}
_ALLOWED_ACTIONS = ("order", "cancelByCloid", "cancel", "updateLeverage")
_WEIGHTS = dict.fromkeys(("orderStatus", "clearinghouseState", "spotClearinghouseState", "allMids"), 2)
_WEIGHTS |= {"exchangeStatus": 2, "userRole": 60}
_USUAL_WEIGHT = 20
_ROWS_PER_WEIGHT = {"candleSnapshot": 60, "userFillsByTime": 20, "userFunding": 20, "fundingHistory": 20}

_SENTENCES: dict[FailureKind | Cause, str] = {
    Cause.NOTHING_TO_REDUCE: "Reduce only order would increase position",
    Cause.NOT_OPEN: "Order was never placed|Cannot modify canceled or filled",
    Cause.CROSSED: f"Post only order would have|{BAD_TRIGGER}",
    Cause.NO_SLOT: "Too many open orders",
    Cause.BUSY: f"{NO_MATCH.pattern}|Only post-only orders allowed",
    Cause.ACCOUNT: "User or API Wallet .* does not exist|Must deposit before|Vault not registered|Builder fee",
    Cause.INVALID: (
        "too far from oracle|away from the reference price|minimum value|Insufficient margin|margin tier limit"
        "|open interest|Invalid leverage|Cross margin is not allowed|Cannot switch leverage type"
    ),
    FailureKind.STALE_RULES: "divisible by tick size|invalid price|invalid size|zero size|Trading is halted",
    FailureKind.CLOCK: "Action already expired|Invalid nonce",  # livebot never sends the same bytes twice
}
_KINDS = {re.compile(sentences): kind for kind, sentences in _SENTENCES.items()}


def hosts(ccxt: Ccxt) -> Hosts:
    socket = ccxt.urls["api"]["ws"]["public"]
    return Hosts(socket, (socket,))


def prepare(request: Request) -> Request:
    if request.path == "info":
        cost = {"weight": _WEIGHTS.get(kind := request.params["type"], _USUAL_WEIGHT)}
        return replace(request, cost=cost | {"fills": 1} if kind == "userFillsByTime" else cost)
    action = request.params["action"]
    if action["type"] not in _ALLOWED_ACTIONS or "builder" in action:
        raise ValueError(f"livebot sends no such action as this {action['type']}")
    cancels = action["type"].startswith("cancel")  # they have a higher budget
    return replace(request, cost={"weight": 1} if cancels else {"weight": 1, "actions": 1})


def info_request(client: RestClient, kind: str, **params: Json) -> Request:
    return word(client.ccxt.publicPostInfo({"type": kind} | params))


async def info(client: RestClient, kind: str, priority: Priority = Priority.NORMAL, **params: Json) -> Json:
    reply = await client.read(info_request(client, kind, **params), priority, kind if kind in _RESERVES else None)
    if kind in _ROWS_PER_WEIGHT:
        client.budget.charge({"weight": len(parsing.rows(reply)) // _ROWS_PER_WEIGHT[kind]})
    return reply


async def info_now(client: RestClient, kind: str, seconds: float, **params: Json) -> Json:
    """For a read that an order depends on, which therefore waits for no budget. Raises `ReadFailed`."""
    request = info_request(client, kind, **params)
    if wait := client.budget.take(request.cost, Priority.URGENT):
        raise RequestFailed(Failure(FailureKind.RATE_LIMIT, "The rate budget is used up", wait))
    if isinstance(reply := await client.send(request, seconds), Failure):
        raise RequestFailed(reply)
    return reply


async def history(
    client: RestClient, kind: str, page: int, start: int, priority: Priority, **params: Json
) -> list[Json]:
    """Oldest first. Each page begins at the time on which the last one ended, so some rows come twice."""
    found: list[Json] = []
    while True:
        listed = parsing.rows(await info(client, kind, priority, startTime=start, **params))
        found += listed
        if len(listed) < page:
            return found
        if listed[-1]["time"] <= start:
            raise parsing.ImpossibleValue("the same page again")
        start = listed[-1]["time"]


def rows(request: Request, reply: Json) -> Json:
    return reply


def failure(request: Request, status: int, headers: Mapping[str, str], reply: Json, now: int) -> Failure | None:
    acts = request.path == "exchange"
    if status != 200:
        reason = f"HTTP {status} {reply or ''}".strip()
        if status == 403 or (status == 429 and not acts):  # nothing promises that an action given 429 did not run
            return Failure(FailureKind.BLOCKED, reason)
        return Failure(Cause.INVALID if status == 422 else FailureKind.UNKNOWN, reason)
    if not acts:
        return None
    if reply["status"] == "err":
        return _refusal(reply["response"])
    if reply["status"] != "ok":
        raise ValueError("no status")
    if request.params["action"]["type"] == "updateLeverage":
        return None
    [result] = reply["response"]["data"]["statuses"]  # "ok" says only that the action was in a block
    return _refusal(result["error"]) if isinstance(result, dict) and "error" in result else None


def _refusal(sentence: str) -> Failure:
    if "Too many cumulative requests" in sentence:
        return Failure(FailureKind.RATE_LIMIT, sentence, THROTTLED_SECONDS, ("actions",))
    kind = next((kind for words, kind in _KINDS.items() if words.search(sentence)), None)
    return Failure(kind or FailureKind.UNKNOWN, sentence, unlisted_code=kind is None)
