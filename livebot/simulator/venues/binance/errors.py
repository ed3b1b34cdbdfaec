"""Binance's error codes."""

from livebot.simulator.dialect.errors import ApiError, ApiFailure, ErrorTable
from livebot.simulator.engine.refusals import Cause

_CODES: dict[Cause, tuple[int, str]] = {
    "unknown_symbol": (-1121, "Invalid symbol."),
    "tick": (-4014, "Price not increased by tick size."),
    "step": (-4023, "Quantity not increased by step size."),
    "precision": (-1111, "Precision is over the maximum defined for this asset."),
    "price_range": (-4013, "Price is outside the range of the price filter."),
    "min_quantity": (-4004, "Quantity less than min quantity."),
    "max_quantity": (-4005, "Quantity greater than max quantity."),
    "min_notional": (-4164, "Order's notional must be no smaller than the minimum (unless you choose reduce only)"),
    "price_band": (-4016, "Price is higher than mark price multiplier cap."),
    "sell_price_band": (-4024, "Price is lower than mark price multiplier floor."),
    "no_liquidity": (-4131, "The counterparty's best price does not meet the PERCENT_PRICE filter limit."),
    "crossed": (-2021, "Order would immediately trigger."),
    "crossed_rising": (-2021, "Order would immediately trigger."),
    "post_only": (-5022, "Due to the order could not be executed as maker, the Post Only order will be rejected."),
    "fill_or_kill": (-5021, "Due to the order could not be filled immediately, the FOK order has been rejected."),
    "duplicate_id": (-4116, "ClientOrderId is duplicated."),
    "wrong_endpoint": (
        -4120,
        "Order type not supported for this endpoint. Please use the Algo Order API endpoints instead.",
    ),
    "unknown_order": (-2011, "Unknown order sent."),
    "unchanged": (-5027, "No need to modify the order."),
    "busy": (-4117, "stop order is triggering"),
    "margin": (-2019, "Margin is insufficient."),
    "position_limit": (-2027, "Exceeded the maximum allowable position at current leverage."),
    "position_mode": (-4061, "Order's position side does not match user's setting."),
    "too_many_orders": (-2025, "Reach max open order limit."),
    "too_many_stops": (-4045, "Reach max stop order limit."),
    "nothing_to_reduce": (-2022, "ReduceOnly Order is rejected."),
    "exits_in_the_way": (-4118, "ReduceOnly Order Failed. Please check your existing position and open orders."),
    "close_all_while_flat": (
        -4509,
        "Time in Force (TIF) GTE can only be used with open positions. Please ensure that positions are available.",
    ),
    "second_close_all": (
        -4130,
        "An open stop or take profit order with GTE and closePosition in the direction is existing.",
    ),
    "exits_only": (-4400, "Futures Trading Quantitative Rules violated, only reduceOnly order is allowed."),
    "not_trading": (-4140, "Invalid symbol status for opening position."),
    "has_orders": (-4067, "Position side cannot be changed if there exists open orders."),
    "has_position": (-4068, "Position side cannot be changed if there exists position."),
    "bad_leverage": (-4028, "Leverage is not valid"),
    "leverage_cap": (-4421, "Subaccounts are restricted from using leverage this high."),
    "account_exits_only": (-4408, "This account can only place reduce-only orders, due to regulation."),
    "no_agreement": (-4411, "Please sign the TradFi-Perps agreement."),
    "trigger_above_band": (-4210, "Stop price is higher than price multiplier cap."),
    "trigger_below_band": (-4211, "Stop price is lower than price multiplier floor."),
    "unlisted": (-7000, "The request is not allowed."),
    "bad_key": (-2015, "Invalid API-key, IP, or permissions for action."),
    "no_permission": (-2015, "Invalid API-key, IP, or permissions for action."),
    "signature": (-1022, "Signature for this request is not valid."),
    "clock": (-1021, "Timestamp for this request is outside of the recvWindow."),
    "rate_limit": (-1003, "Too many requests; current limit is 2400 requests per minute."),
    "order_rate_limit": (-1015, "Too many new orders; current limit is 300 orders per TEN_SECONDS."),
    "banned": (-1003, "Way too many requests; IP banned until {until}. Please use the websocket to avoid bans."),
    "overloaded": (
        -1008,
        "Request throttled by system-level protection. Reduce-only/close-position orders are exempt.",
    ),
    "unavailable": (-1001, "Internal error; unable to process your request. Please try again."),
    "maintenance": (-1016, "This service is no longer available."),
    "unknown": (-1000, "Unknown error, please check your request or try again later."),
    "timeout": (
        -1007,
        "Timeout waiting for response from backend server. Send status unknown; execution status unknown.",
    ),
}
_STATUSES: dict[Cause, int] = {
    "bad_key": 401,
    "no_permission": 401,
    "timeout": 408,
    "banned": 418,
    "rate_limit": 429,
    "order_rate_limit": 429,
    "overloaded": 503,
    "unavailable": 503,
    "unknown": 503,
}
TABLE = ErrorTable(_CODES, _STATUSES, 400)


def body(error: ApiFailure) -> dict[str, object]:
    error = TABLE.translate(error)
    return {"code": error.code, "msg": error.message}


def malformed(name: str) -> ApiError:
    return ApiError(-1102, f"Mandatory parameter '{name}' was not sent, was empty/null, or malformed.")


def not_required(name: str) -> ApiError:
    return ApiError(-1106, f"Parameter '{name.lower()}' sent when not required.")


def invalid(name: str) -> ApiError:
    return ApiError(-1130, f"Data sent for parameter '{name}' is not valid.")


def no_such_order() -> ApiError:
    return ApiError(-2013, "Order does not exist.")
