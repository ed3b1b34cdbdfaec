"""Hyperliquid's refusals, which are sentences without codes, and the statuses of the orders that they end."""

from livebot.simulator.dialect.errors import ApiError, ApiFailure
from livebot.simulator.engine.refusals import Cause

UPGRADING = "Only post-only orders allowed immediately after network upgrade"
FAR_FROM_REFERENCE = "Order price cannot be more than 80% away from the reference price"
NO_MATCH = "Order could not immediately match against any resting orders."

_SENTENCES: dict[tuple[Cause, ...], tuple[str, str]] = {
    ("tick", "precision"): ("Price must be divisible by tick size.", "tickRejected"),
    ("price_range", "wrong_endpoint"): ("Order has invalid price.", "tickRejected"),
    ("step", "max_quantity"): ("Order has invalid size.", "rejected"),
    ("min_quantity",): ("Order has zero size.", "rejected"),
    ("min_notional",): ("Order must have minimum value of $10.", "minTradeNtlRejected"),
    ("price_band", "sell_price_band"): ("Order price too far from oracle", "oracleRejected"),
    ("crossed", "crossed_rising", "trigger_above_band", "trigger_below_band"): (
        "Invalid TP/SL price.",
        "badTriggerPxRejected",
    ),
    ("no_liquidity", "fill_or_kill"): (NO_MATCH, "iocCancelRejected"),
    ("post_only",): ("Post only order would have immediately matched, bbo was {bbo}.", "badAloPxRejected"),
    ("margin",): ("Insufficient margin to place order.", "perpMarginRejected"),
    ("position_limit",): (
        "Order would cause position to exceed margin tier limit at current leverage",
        "perpMaxPositionRejected",
    ),
    ("nothing_to_reduce", "exits_in_the_way"): ("Reduce only order would increase position.", "reduceOnlyRejected"),
    ("exits_only", "account_exits_only"): (
        "Order would increase open interest while open interest is capped",
        "positionIncreaseAtOpenInterestCapRejected",
    ),
    ("unknown_order",): ("Order was never placed, already canceled, or filled.", "rejected"),
    ("bad_leverage", "leverage_cap"): ("Invalid leverage value", "rejected"),
    ("has_position", "has_orders"): ("Cannot switch leverage type with open position.", "rejected"),
    ("maintenance", "unavailable", "overloaded", "busy"): (UPGRADING, "rejected"),
    ("clock",): ("Action already expired", "rejected"),
    ("bad_key", "signature", "no_permission"): (f"User or API Wallet 0x{'d4' * 20} does not exist.", "rejected"),
    # The venue's words for these are not known.
    ("too_many_orders", "too_many_stops"): ("Too many open orders.", "tooManyOpenOrdersRejected"),
    ("duplicate_id",): ("Duplicate cloid.", "rejected"),
    ("unknown_symbol",): ("Invalid asset.", "rejected"),
    ("not_trading",): ("Trading is halted.", "rejected"),
}
_WORDS = {cause: words for causes, (words, _) in _SENTENCES.items() for cause in causes}
STATUSES: dict[str, str] = {cause: status for causes, (_, status) in _SENTENCES.items() for cause in causes}
_HTTP: dict[Cause, tuple[int, str]] = {
    "rate_limit": (429, "Too Many Requests"),
    "order_rate_limit": (429, "Too Many Requests"),
    "banned": (429, "Too Many Requests"),
    "unknown": (500, "Internal Server Error"),
    "timeout": (504, "Gateway Timeout"),
}


def translate(error: ApiFailure) -> ApiError:
    """Status 200 means that the sentence travels in an ordinary reply."""
    if isinstance(error, ApiError):
        return error
    status, words = _HTTP.get(error.cause) or (200, _WORDS.get(error.cause, "The action is not allowed."))
    return ApiError(0, error.words or words, error.status or status)


def refusal(words: str) -> ApiError:
    return ApiError(0, words, 200)


def malformed(name: str = "") -> ApiError:
    return ApiError(0, "Failed to deserialize the JSON body into the target type", 422)
