"""Bybit's error codes. Most come with HTTP 200."""

from livebot.simulator.dialect.errors import ApiError, ErrorTable
from livebot.simulator.engine.refusals import Cause

_CODES: dict[Cause, tuple[int, str]] = {
    "unknown_symbol": (10001, "params error: symbol invalid"),
    "tick": (10001, "Price invalid"),
    "step": (10001, "Qty invalid"),
    "precision": (10001, "Price or qty has too many decimals"),
    "price_range": (10001, "Price is out of the permissible range"),
    "min_quantity": (10001, "The number of contracts exceeds minimum limit allowed"),
    "max_quantity": (10001, "The number of contracts exceeds maximum limit allowed: too large"),
    "min_notional": (110094, "Order does not meet minimum order value"),
    "price_band": (110003, "Order price exceeds the allowable range"),
    "sell_price_band": (110003, "Order price exceeds the allowable range"),
    "no_liquidity": (110118, "Unable to retrieve a market price due to low liquidity"),
    "crossed": (110093, "expect Falling, but trigger_price >= current"),
    "crossed_rising": (110092, "expect Rising, but trigger_price <= current"),
    "post_only": (10001, "The post-only order would take liquidity"),
    "fill_or_kill": (10001, "The order cannot be filled in full"),
    "duplicate_id": (110072, "OrderLinkedID is duplicate"),
    "wrong_endpoint": (10001, "Order type is not supported"),
    "unknown_order": (110001, "order not exists or too late to cancel"),
    "unchanged": (10001, "order not modified"),
    "busy": (110079, "The order is processing and can not be operated, please try again later"),
    "margin": (110007, "Available balance is insufficient"),
    "position_limit": (110090, "The position and its orders exceed the risk limit at this leverage"),
    "position_mode": (10001, "position idx not match position mode"),
    "too_many_orders": (110020, "Not allowed to have more than 500 active orders"),
    "too_many_stops": (110009, "The number of stop orders exceeds the maximum allowable limit"),
    "nothing_to_reduce": (110017, "current position is zero, cannot fix reduce-only order qty"),
    "exits_in_the_way": (110017, "Reduce-only rule not satisfied"),
    "close_all_while_flat": (110017, "current position is zero, cannot fix reduce-only order qty"),
    "second_close_all": (110017, "Reduce-only rule not satisfied"),
    "exits_only": (110023, "Currently you can only reduce your position on this contract"),
    "not_trading": (110074, "This contract is not live"),
    "has_orders": (110028, "You have existing open orders, so the mode cannot be switched"),
    "has_position": (110024, "You have an existing position, so the mode cannot be switched"),
    "bad_leverage": (10001, "leverage invalid"),
    "leverage_cap": (110013, "Cannot set leverage due to risk limit level"),
    "account_exits_only": (110023, "Currently you can only reduce your positions"),
    "no_agreement": (110123, "You must agree to the Trading Terms before trading this contract"),
    "trigger_above_band": (110003, "Trigger price exceeds the allowable range"),
    "trigger_below_band": (110003, "Trigger price exceeds the allowable range"),
    "unlisted": (7000, "The request is not allowed"),
    "bad_key": (10003, "API key is invalid."),
    "no_permission": (10005, "Permission denied, please check your API key permissions."),
    "signature": (10004, "error sign!"),
    "clock": (10002, "invalid request, please check your server timestamp or recv_window param"),
    "rate_limit": (10006, "Too many visits. Exceeded the API Rate Limit."),
    "order_rate_limit": (10006, "Too many visits. Exceeded the API Rate Limit."),
    "banned": (403, "access too frequent"),
    "overloaded": (429, "The trading service is experiencing a high server load. Please retry."),
    "unavailable": (429, "The trading service is experiencing a high server load. Please retry."),
    "maintenance": (110063, "Settlement in progress, not available for trading"),
    "unknown": (10016, "Internal server error"),
    "timeout": (10000, "Server Timeout"),
}
TABLE = ErrorTable(_CODES, {"banned": 403}, 200)


def refusal(code: int, message: str) -> ApiError:
    return ApiError(code, message, 200)


def malformed(name: str) -> ApiError:
    return refusal(10001, f"params error: {name} invalid")
