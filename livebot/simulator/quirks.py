"""What the venues leave undocumented. A bot has to survive every answer."""

from random import Random
from typing import Any, Literal, Self, get_args

from msgspec import Struct


class Quirks(Struct, frozen=True, kw_only=True):
    """One answer to each open question. The defaults are the likeliest answers."""

    # Both venues
    empty_bars_pushed: bool = True  # a bar without trades still gets its closing frame
    provisional_seconds: float = 0  # how long REST shows a just-closed bar with values that will change
    provisional_bar_is_last: bool = True  # meanwhile the next bar has no row
    series_delay_seconds: float = 0  # until open interest and ratios are published
    events_beat_replies: bool = False
    taker_fill_pieces: int = 1  # trades that make up one taker order
    outranked_exit: Literal["expired", "trimmed"] = "expired"  # a reduce-only limit that no longer fits whole
    stops_may_exceed_position: bool = True  # in sum. If not, Binance refuses in hedge mode and Bybit trims
    stop_fired_flat: Literal["rejected", "expired"] = "rejected"
    new_event_before_trade: bool = True  # a market order is announced before its fill
    unknown_error_has_code: bool = True
    requests_before_ban: int = 5  # sent although the venue had said to wait
    stops_shrink_with_position: Literal["no", "each", "oldest_first"] = "no"  # each to fit alone, or all in sum
    limit_exits_block_new_stops: bool = False  # a stop for part of the position, which limit exits hold already
    limit_exits_block_fired_stops: bool = False  # the same, when it fires

    # Bybit, and Binance in hedge mode. In one-way mode Binance is known to accept such stops
    flat_stop_in_hedge_mode: Literal["accepted", "refused"] = "accepted"  # placed with no position
    oversized_stop_in_hedge_mode: Literal["accepted", "refused", "cut"] = "accepted"  # larger than the position

    # Binance
    oversized_stop_fired: Literal["cut", "refused"] = "cut"  # Bybit is known to cut it
    reused_id_finds: Literal["newest", "oldest"] = "newest"
    batch_takes_booleans: bool = False
    close_all_above_cap: Literal["filled", "cut", "rejected"] = "filled"
    market_exit_outranks_limits: bool = True  # also Bybit. If not, limit exits can block a market close
    stop_cap_checked_at: Literal["placement", "trigger"] = "placement"
    hedge_exits_skip_min_notional: bool = True
    stops_skip_min_notional: bool = True
    hedge_exits_echo_reduce_only: bool = True
    late_stops_refused: bool = True  # the algo service checks the receive window a second time
    countdown_cancels_stops: bool = True
    liquidation_event: Literal["CALCULATED", "TRADE", "NEW_INSURANCE"] = "CALCULATED"
    retry_after_header: bool = True
    rate_windows: Literal["aligned", "rolling"] = "aligned"
    non_ascii_stream_urls: bool = True
    max_connections: int = 300

    # Bybit
    flat_stop_in_one_way_mode: Literal["accepted", "refused"] = "accepted"
    oversized_stop_in_one_way_mode: Literal["accepted", "refused", "cut"] = "accepted"
    excess_limit_exit: Literal["furthest", "newest", "oldest"] = "furthest"  # which gives way when they do not all fit
    limit_exits_cancelled_when_flat: bool = True  # if not, one rests until the price reaches it
    ack_lead_seconds: float = 0  # between an acknowledgement and the act that it acknowledges
    late_failure_status: Literal["Cancelled", "Rejected"] = "Cancelled"
    finished_id_blocked_seconds: float = 86_400
    oversized_exit: Literal["trimmed", "refused"] = "trimmed"  # larger than the position
    exit_above_cap: Literal["split", "cut"] = "split"
    trigger_steps_pushed: bool = True  # Triggered and New, between Untriggered and Filled
    stops_cancelled_when_flat: bool = False  # also Binance in hedge mode
    sides_share_stop_slots: bool = True
    executions_before_orders: bool = True
    long_kline_range_keeps: Literal["newest", "oldest"] = "newest"
    bad_topic_fails_frame: bool = True
    batch_size: int = 20
    isolated_totals_blank: Literal["margin", "all"] = "margin"  # the account-wide figures, in isolated mode

    # Hyperliquid
    crossed_trigger: Literal["refused", "fired"] = "refused"  # placed beyond the mark price
    trigger_limit_narrows: bool = True  # a market trigger's limit, if nearer than 10%, bounds its fill
    fired_remainder_rests: bool = False  # what a market trigger could not fill
    exits_skip_minimum: Literal["whole", "none"] = "whole"  # of 10 USDC; "whole" closes the position
    ioc_value_cap: Literal["market", "limit"] = "market"
    oracle_band: float = 0.8  # how far through the oracle price a limit may reach
    part_filled_ioc_status: Literal["filled", "canceled"] = "filled"
    open_orders_share_ids: bool = True
    refusals_come_as_items: bool = True  # a halt or a spent budget; if not, they refuse the whole action
    refused_action_uses_nonce: bool = True
    order_memory_seconds: float = 86_400  # for an order that ended without a fill
    modify_cancels_first: bool = True  # on the stream
    settlement_fill_shown: bool = True  # at a delisting
    snapshot_fills: int = 30  # that begin a subscription
    funding_summed_after_days: int = 7
    spot_total_includes_profit: bool = False
    rows_add_weight: bool = True  # to a request, by the length of its reply
    posts_cost_weight: bool = True  # on a socket
    bar_opens_without_trade: bool = True  # if not, nothing shows that a bar has closed until the next one's first trade

    # OKX. It also takes the answers above on stops, oversized exits, acknowledgements and finished ids
    market_remainder: Literal["cancelled", "rests"] = "cancelled"  # at the edge of the price band
    look_up_forgets_unfilled: bool = True  # after two hours, as the history does
    fired_stop_is_split: bool = False  # into one child order for each trade
    child_client_id: Literal["generated", "empty", "inherited"] = "generated"
    filled_state_pushed_apart: bool = False  # after the last fill, in a frame with no fill
    forced_orders_pushed: bool = True  # those of liquidations and ADL
    algo_orders_heed_expiry: bool = False  # the `expTime` header
    rate_limit_status: Literal[429, 200] = 429
    flat_stop_code: Literal[51169, 51023] = 51169
    duplicate_algo_code: Literal[51065, 51068] = 51065
    stop_count_code: Literal[51261, 51299] = 51261

    # Recorded on the real venues, so never drawn
    order_replies_lack_weight: bool = True  # Binance: order.place gives the weight's limit and count as -1
    long_frames_ignored: bool = True  # Binance: a stream frame over 4,088 bytes gets no answer
    key_in_path_is_silent: bool = True  # Binance: only /private/ws?listenKey=<key> delivers
    reported_wording: bool = True  # Bybit: the long forms of two 10001 messages

    @classmethod
    def draw(cls, random: Random, **fixed: Any) -> Self:
        """Answer each question at random, but for those in `fixed`."""
        fork = Random(str(random.getstate()))
        drawn = {name: (fork if name in _FORKED else random).choice(answers) for name, answers in _ANSWERS.items()}
        return cls(**drawn | fixed)


def _between(first: str, last: str) -> tuple[str, ...]:
    names = Quirks.__struct_fields__
    return names[names.index(first) : names.index(last) + 1]


_NUMBERS: dict[str, tuple[float, ...]] = {
    "provisional_seconds": (0, 0.3, 1.5),
    "series_delay_seconds": (0, 5, 90),
    "taker_fill_pieces": (1, 2, 3),
    "requests_before_ban": (2, 5, 20),
    "max_connections": (20, 300),
    "ack_lead_seconds": (0, 0.005, 0.2),
    "finished_id_blocked_seconds": (0, 60, 86_400),
    "batch_size": (10, 20),
    "oracle_band": (0.2, 0.8),
    "order_memory_seconds": (3_600, 86_400),
    "snapshot_fills": (1, 30),
    "funding_summed_after_days": (1, 7),
}
# Drawn from a fork of the generator, so that a new question does not shift what a seed draws after its quirks.
_FORKED = (
    "stops_shrink_with_position",
    "limit_exits_block_new_stops",
    "limit_exits_block_fired_stops",
    "flat_stop_in_hedge_mode",
    "oversized_stop_in_hedge_mode",
    "oversized_stop_fired",
    "flat_stop_in_one_way_mode",
    "oversized_stop_in_one_way_mode",
    "excess_limit_exit",
    "limit_exits_cancelled_when_flat",
    *_between("crossed_trigger", "bar_opens_without_trade"),
    *_between("market_remainder", "stop_count_code"),
)
_NOT_DRAWN = (
    "isolated_totals_blank",
    "order_replies_lack_weight",
    "long_frames_ignored",
    "key_in_path_is_silent",
    "reported_wording",
)
_ANSWERS: dict[str, tuple[Any, ...]] = {
    name: (True, False) if kind is bool else get_args(kind) or _NUMBERS[name]
    for name, kind in Quirks.__annotations__.items()
    if name not in _NOT_DRAWN
}
