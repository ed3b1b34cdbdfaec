"""OKX's error codes. Those from 50000 to 50999 are about a request, and the rest about one order in it."""

from livebot.simulator.dialect.errors import ApiError, ErrorTable
from livebot.simulator.engine.refusals import Cause

_NO_POSITION = "Order failed because you don't have any positions in this direction for this contract to reduce."
_CODES: dict[Cause, tuple[int, str]] = {
    "unknown_symbol": (51001, "Instrument ID doesn't exist."),
    "tick": (51000, "Parameter px error"),
    "step": (51121, "Order quantity must be a multiple of the lot size."),
    "precision": (51121, "Order quantity or price has too many decimals."),
    "price_range": (51000, "Parameter px error"),
    "min_quantity": (51020, "Your order should meet or exceed the minimum order amount."),
    "max_quantity": (51202, "Order amount exceeds the maximum amount."),
    "min_notional": (51020, "Your order should meet or exceed the minimum order amount."),
    "price_band": (51137, "The highest price limit for the buy leg is exceeded."),
    "sell_price_band": (51138, "The lowest price limit for the sell leg is exceeded."),
    "trigger_above_band": (51006, "Order price is not within the price limit."),
    "trigger_below_band": (51006, "Order price is not within the price limit."),
    "no_liquidity": (51006, "Order price is not within the price limit."),
    "crossed": (51280, "SL trigger price must be less than the last price."),
    "crossed_rising": (51278, "SL trigger price cannot be lower than the last price."),
    "post_only": (51511, "The price does not meet the requirement for post only."),
    "fill_or_kill": (51000, "Parameter sz error"),
    "duplicate_id": (51016, "Client order ID already exists."),
    "wrong_endpoint": (51000, "Parameter ordType error"),
    "unknown_order": (51400, "Cancellation failed as the order has been filled, canceled or does not exist."),
    "unchanged": (51500, "You must enter a price, quantity, or TP/SL."),
    "busy": (51030, "Funding fee is being settled."),
    "margin": (51008, "Order failed. Insufficient USDT margin in account"),
    "position_limit": (51004, "Order failed. The position and its orders exceed the limit at this leverage."),
    "position_mode": (51000, "Parameter posSide error"),
    "too_many_orders": (51174, "Order failed. The number of pending orders has reached the limit."),
    "too_many_stops": (51261, "Each user can place at most 100 stop orders at the same time."),
    "nothing_to_reduce": (51169, _NO_POSITION),
    "exits_in_the_way": (51112, "Close order size exceeds your available size."),
    "close_all_while_flat": (51169, _NO_POSITION),
    "second_close_all": (51088, "You can only place 1 TP/SL order to close an entire position."),
    "exits_only": (51028, "Contract under delivery."),
    "not_trading": (51022, "Contract suspended."),
    "has_orders": (59000, "Settings failed. Close any open positions or orders before modifying settings."),
    "has_position": (59000, "Settings failed. Close any open positions or orders before modifying settings."),
    "bad_leverage": (59102, "Leverage exceeds the maximum limit. Lower the leverage."),
    "leverage_cap": (59102, "Leverage exceeds the maximum limit. Lower the leverage."),
    "account_exits_only": (51024, "Trading account is blocked from opening positions."),
    "no_agreement": (51155, "You can't trade this pair due to local compliance restrictions."),
    "unlisted": (7000, "The request is not allowed."),
    "bad_key": (50111, "Invalid OK-ACCESS-KEY."),
    "no_permission": (50120, "This API key doesn't have permission to use this function."),
    "signature": (50113, "Invalid Sign."),
    "clock": (50102, "Timestamp request expired."),
    "rate_limit": (50011, "Too Many Requests"),
    "order_rate_limit": (50061, "You've reached the maximum order rate limit for this account."),
    "banned": (50011, "Too Many Requests"),
    "overloaded": (50013, "Systems are busy. Please try again later."),
    "unavailable": (50023, "Funding fees frozen and related operations restricted."),
    "maintenance": (51030, "Funding fee is being settled."),
    "unknown": (50026, "System error. Try again later."),
    "timeout": (50004, "API endpoint request timeout. This does not mean that the request failed."),
}
_STATUSES: dict[Cause, int] = {
    "bad_key": 401,
    "signature": 401,
    "clock": 401,
    "rate_limit": 429,
    "banned": 429,
    "overloaded": 429,
    "unknown": 500,
    "timeout": 400,
}
TABLE = ErrorTable(_CODES, _STATUSES, 200)


def refusal(code: int, message: str) -> ApiError:
    return ApiError(code, message, 200)


def malformed(name: str) -> ApiError:
    return ApiError(51000, f"Parameter {name} error", 400)


def not_simulated(what: str) -> ApiError:
    return refusal(51000, f"The simulator has no {what}")


def about_request(error: ApiError) -> bool:
    return 50_000 <= error.code < 51_000
