"""Where venues differ in how they match."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

DAY = 86_400_000


class UnbackedStops(Struct, frozen=True):
    """What becomes of a reduce-only conditional order that the position does not back, in one position mode."""

    while_flat: Literal["accepted", "refused"] = "accepted"
    oversized: Literal["accepted", "refused", "cut"] = "accepted"
    cancelled_when_flat: bool = False


class MatchingRules(Struct, frozen=True, kw_only=True):
    """Each dialect states these for its venue, in part from the quirks."""

    max_orders: int  # per symbol
    max_stops: int
    stops_counted_per: Literal["account", "symbol", "leg"]
    unfilled_retention: int  # ms for which an order that ended without a fill can be looked up
    fill_retention: int
    liquidation_fee: Decimal
    finished_id_blocked: float = 0  # ms
    stop_ids_apart: bool = False  # a conditional order and a plain one may have the same client id
    refuses_unfillable: bool = False  # post-only and fill-or-kill orders fail in the reply, not after it
    self_trade_expires_maker: bool = False
    oversized_exit: Literal["trimmed", "refused"] = "trimmed"
    exit_above_cap: Literal["refused", "split", "cut"] = "refused"
    close_all_above_cap: Literal["filled", "cut", "rejected"] = "filled"
    stop_cap_checked_at: Literal["placement", "trigger"] = "placement"
    excess_stops: Literal["rest", "refused_in_hedge_mode", "trimmed"] = "rest"
    one_way_stops: UnbackedStops = UnbackedStops()
    hedge_stops: UnbackedStops = UnbackedStops()
    oversized_stop_fired: Literal["cut", "refused"] = "cut"
    excess_limit_exit: Literal["furthest", "newest", "oldest"] = "furthest"
    limit_exits_cancelled_when_flat: bool = True
    hedge_exits_skip_min_notional: bool = True
    stops_skip_min_notional: bool = True
    exits_skip_min_notional: Literal["all", "whole", "none"] = "all"  # "whole" closes the position
    open_orders_share_ids: bool = False
    crossed_stops_fire: bool = False  # if not, they are refused
    adl_cancels_orders: bool = False

    def unbacked_stops(self, *, hedge: bool) -> UnbackedStops:
        return self.hedge_stops if hedge else self.one_way_stops
