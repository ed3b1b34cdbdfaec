"""Why a venue refuses a request. Each dialect maps these causes to its own codes."""

from typing import Literal

Cause = Literal[
    # The order
    "unknown_symbol",
    "tick",
    "step",
    "precision",
    "price_range",
    "min_quantity",
    "max_quantity",
    "min_notional",
    "price_band",
    "sell_price_band",
    "trigger_above_band",
    "trigger_below_band",
    "no_liquidity",
    "crossed",
    "crossed_rising",
    "post_only",
    "fill_or_kill",
    "duplicate_id",
    "wrong_endpoint",
    "unknown_order",
    "unchanged",
    "busy",
    # The account
    "margin",
    "position_limit",
    "position_mode",
    "too_many_orders",
    "too_many_stops",
    "nothing_to_reduce",
    "exits_in_the_way",
    "close_all_while_flat",
    "second_close_all",
    "exits_only",
    "not_trading",
    "has_orders",
    "has_position",
    "bad_leverage",
    "leverage_cap",
    "account_exits_only",
    "no_agreement",
    # The request
    "bad_key",
    "no_permission",
    "signature",
    "clock",
    "rate_limit",
    "order_rate_limit",
    "banned",
    "overloaded",
    "unavailable",
    "maintenance",
    # The outcome is not known
    "unknown",
    "timeout",
    # It comes with its own code and words
    "unlisted",
]


class Refused(Exception):
    """Nothing was done. `until` is the wall time at which a rate limit or ban ends.

    `code`, `words` and `status` take the place of those that the dialect has for the cause.
    """

    def __init__(self, cause: Cause, *, until: int = 0, code: int = 0, words: str = "", status: int = 0) -> None:
        super().__init__(cause)
        self.cause: Cause = cause
        self.until = until
        self.code = code
        self.words = words
        self.status = status
