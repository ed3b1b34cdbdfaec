"""The limits that a proposal must pass, whatever the prompt said. All are inclusive and worked in Decimal."""

from decimal import ROUND_FLOOR, Decimal

from msgspec import Struct
from msgspec.structs import replace

from livebot.config.llm import LimitsConfig, TierLimits
from livebot.llm.names import base_of
from livebot.llm.portfolio import HeldPosition, Portfolio
from livebot.llm.proposals.screening import ProposedEntry, Rejection
from ports.durations import HOUR_MS, MINUTE_MS
from ports.execution import Side
from ports.rules import ZERO, MarketRules, exact

_CENT = Decimal("0.01")
# An entry needs its margin with 1% to spare, and its fee. One that cannot have that takes 98% of what there is.
_MARGIN_SPARE, _FEE, _AFFORDABLE_SHARE = Decimal("1.01"), Decimal("0.001"), Decimal("0.98")


class ApprovedEntry(Struct, frozen=True):
    terms: ProposedEntry  # lowered to the caps, with levels on the tick
    changes: list[str]
    worst_price: Decimal  # the worst price at which the reward-to-risk limit is still met


def judge_entry(
    terms: ProposedEntry, price: Decimal, rules: MarketRules, account: Portfolio, limits: LimitsConfig, entered: int = 0
) -> ApprovedEntry | Rejection:
    """`account` shows the cycle's earlier closes and entries, and `entered` counts those entries."""
    tier = limits.tier(base_of(rules.symbol))
    asked, changes = terms, []
    terms = replace(
        terms,
        leverage=min(terms.leverage, tier.max_leverage),
        stop_loss=rules.round_price(float(terms.stop_loss)),
        take_profit=rules.round_price(float(terms.take_profit)),
    )
    if terms.leverage < asked.leverage:
        changes.append(f"leverage lowered from {asked.leverage} to {terms.leverage}")
    if rules.symbol in account.sides():
        return Rejection("already_open", "a position is open on this symbol, and must be closed first")
    if rejection := _poor_trade(terms, price, tier, limits) or _no_room(rules.symbol, account, limits, entered):
        return rejection
    size, cause = _size(terms, account, tier, limits)
    if cause:
        changes.append(f"size trimmed from {asked.size_usd:.2f} to {size:.2f} by {cause}")
    quantity = rules.round_quantity(size / price)
    least = max(exact(limits.min_position_usd), rules.smallest(price) * price)
    if quantity * price < least:
        why = f" after {cause}" if cause else ""
        return Rejection(
            "too_small", f"{quantity * price:.2f} USD{why}, in whole lots, is under the minimum {least:.2f}"
        )
    ratio = exact(limits.min_reward_risk)
    return ApprovedEntry(
        replace(terms, size_usd=size), changes, (terms.take_profit + ratio * terms.stop_loss) / (1 + ratio)
    )


def judge_close(position: HeldPosition, now: int, limits: LimitsConfig) -> Rejection | None:
    if position.foreign:
        return Rejection("not_ours", "the bot did not open this position")
    least, age = limits.min_hold_minutes, (now - position.entry_time) / MINUTE_MS
    if least is not None and age < least:
        return Rejection("min_hold", f"it is {age:.0f} minutes old, and must be held for {least:g}")
    return None


def liquidation_price(side: Side, entry: Decimal, leverage: int, tier: TierLimits) -> Decimal:
    """An estimate for isolated margin. A cross account's free balance moves the real one further away."""
    margin, upkeep = 1 / Decimal(leverage), exact(tier.maintenance_margin_pct) / 100
    return entry * (1 - margin) / (1 - upkeep) if side == "long" else entry * (1 + margin) / (1 + upkeep)


def _poor_trade(terms: ProposedEntry, price: Decimal, tier: TierLimits, limits: LimitsConfig) -> Rejection | None:
    sign = 1 if terms.side == "long" else -1
    risk, reward = sign * (price - terms.stop_loss), sign * (terms.take_profit - price)
    if risk <= 0 or reward <= 0:
        order = "stop < price < target" if sign > 0 else "target < price < stop"
        return Rejection("wrong_side", f"a {terms.side} needs {order}, and the price was {price:f}")
    if reward < risk * exact(limits.min_reward_risk):
        ratio = f"{(reward / risk).quantize(_CENT, ROUND_FLOOR)}"
        return Rejection("reward_risk", f"reward to risk was {ratio} at {price:f}, under {limits.min_reward_risk:g}")
    if terms.confidence < exact(limits.min_confidence):
        return Rejection("confidence", f"confidence {float(terms.confidence):g} is under {limits.min_confidence:g}")
    liquidation = liquidation_price(terms.side, price, terms.leverage, tier)
    if sign * (terms.stop_loss - liquidation) <= 0:
        return Rejection("liquidation", f"at {terms.leverage}x, liquidation near {liquidation:.6g} precedes the stop")
    return None


def _no_room(symbol: str, account: Portfolio, limits: LimitsConfig, entered: int) -> Rejection | None:
    if len(account.sides()) >= limits.max_positions:
        return Rejection("max_positions", f"the limit of {limits.max_positions} open positions is reached")
    if (most := limits.max_entries_per_cycle) is not None and entered >= most:
        return Rejection("churn", f"the limit of {most} entries a cycle is reached")
    if (most := limits.max_entries_per_hour) is not None:
        entries = {(held.symbol, held.entry_time) for held in account.positions if not held.foreign}
        entries |= {(trade.symbol, trade.entry_time) for trade in account.trades}
        if sum(account.time - time < HOUR_MS for _, time in entries) >= most:
            return Rejection("churn", f"the limit of {most} entries an hour is reached")
    if (pause := limits.reentry_minutes) is not None:
        since = account.time - pause * MINUTE_MS
        if any(trade.symbol == symbol and trade.exit_time > since for trade in account.trades):
            return Rejection("churn", f"this symbol was closed less than {pause:g} minutes ago")
    return None


def _size(
    terms: ProposedEntry, account: Portfolio, tier: TierLimits, limits: LimitsConfig
) -> tuple[Decimal, str | None]:
    """The size that may be opened, and the limit that cut it."""
    equity = exact(account.equity)
    caps = {
        "the position cap": equity * exact(tier.max_position_ratio),
        "the margin limit": (equity * exact(limits.max_margin_pct) / 100 - exact(account.margin)) * terms.leverage,
    }
    affordable = exact(account.available) / (_MARGIN_SPARE / terms.leverage + _FEE)
    if min(terms.size_usd, *caps.values()) > affordable:
        caps["the available balance"] = affordable * _AFFORDABLE_SHARE
    cause = min(caps, key=caps.__getitem__)
    if terms.size_usd <= caps[cause]:
        return terms.size_usd, None
    return max(caps[cause], ZERO).quantize(_CENT, ROUND_FLOOR), cause
