"""Margin and liquidation of linear perpetuals, for an account whose venue is imaginary.

Take a balance of 1,000, and a long of 100 coins at 100 with a leverage of 20. It ties up 10,000 / 20 = 500, so 500 is
free. At 90.45 its loss leaves 45, which is the maintenance margin: 0.5% of its value. In cross margin it is liquidated
there, and the 45 go too. In isolated margin only its own 500 stand behind it, so it is liquidated at 95.48.
"""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Final

from msgspec import Struct

from ports.terms import FALLBACK_MAINTENANCE_RATE, MarginTier

DEFAULT_LEVERAGE = 20  # where the config gives none; what a new Binance account has
LIQUIDATION: Final = "liquidation"  # the event, and the exit reason

_NO_TIERS = (MarginTier(inf, inf, FALLBACK_MAINTENANCE_RATE),)


class MarginRules:
    """What one market asks, at the account's leverage and margin mode."""

    def __init__(self, tiers: Sequence[MarginTier], leverage: float | None, *, isolated: bool) -> None:
        tiers = tiers or _NO_TIERS
        self.isolated = isolated
        self.leverage = float(leverage or min(DEFAULT_LEVERAGE, tiers[0].max_leverage))
        self.largest_usd = max((tier.notional_cap for tier in tiers if tier.max_leverage >= self.leverage), default=0.0)
        # Each tier's rate counts for its own slice of a position, so the margin is value * rate - deduction.
        self.slices: list[tuple[float, float, float]] = []
        floor = rate = deduction = 0.0
        for tier in tiers:
            deduction += floor * (tier.maintenance_rate - rate)
            floor, rate = tier.notional_cap, tier.maintenance_rate
            self.slices.append((inf if tier is tiers[-1] else floor, rate, deduction))

    def maintenance(self, value: float) -> float:
        return next(value * rate - deduction for cap, rate, deduction in self.slices if value <= cap)


class Leg(Struct, gc=False):
    """What is held and what rests on one side of a symbol. `quantity` and `cost` are negative for a short."""

    symbol: str
    rules: MarginRules
    quantity: float
    cost: float
    price: float
    resting_usd: float = 0.0

    @property
    def value(self) -> float:
        return abs(self.quantity) * self.price

    @property
    def pnl(self) -> float:
        return self.quantity * self.price - self.cost

    @property
    def own_margin(self) -> float:
        """What stands behind it in isolated margin."""
        return abs(self.cost) / self.rules.leverage

    @property
    def surplus(self) -> float:
        """What it adds to a cross account's distance from liquidation."""
        return self.pnl - self.rules.maintenance(self.value)


def free_margin(balance: float, legs: Iterable[Leg]) -> float:
    """What can back new orders. Open profit and loss count in cross margin only."""
    for leg in legs:
        if leg.rules.isolated:
            balance -= leg.own_margin + leg.resting_usd / leg.rules.leverage
        else:
            balance += leg.pnl - (leg.value + leg.resting_usd) / leg.rules.leverage
    return balance


def margin_refusal(rules: MarginRules, amount_usd: float, fee_rate: float, open_usd: float, free: float) -> str | None:
    """Why an entry cannot join the `open_usd` that is held or rests on its side of the symbol."""
    if open_usd + amount_usd > rules.largest_usd:
        allowed = (
            f"the {rules.largest_usd:,.0f} that the venue's margin tiers allow at a leverage of {rules.leverage:g}"
        )
        return f"{open_usd + amount_usd:,.2f} USD would be over {allowed}"
    if (needed := amount_usd / rules.leverage + (amount_usd * fee_rate if fee_rate > 0 else 0.0)) > free * (1 + 1e-9):
        cost = f"{amount_usd:,.2f} USD needs {needed:,.2f} of margin and fee at a leverage of {rules.leverage:g}"
        return f"{cost}, and {max(free, 0):,.2f} is free"
    return None


def liquidation_price(leg: Leg, balance: float, others: Iterable[Leg]) -> float | None:
    """Where a move against the leg liquidates it, if other symbols stand still. None if no price does."""
    net, gross, cost, collateral = leg.quantity, abs(leg.quantity), leg.cost, balance
    if not net:
        return None
    if leg.rules.isolated:
        collateral = leg.own_margin
    else:
        for other in others:
            if other.symbol == leg.symbol:
                net, gross, cost = net + other.quantity, gross + abs(other.quantity), cost + other.cost
            else:
                collateral += other.surplus
    for cap, rate, deduction in leg.rules.slices:
        slope = net - gross * rate
        if slope * leg.quantity <= 0:  # the other side of a hedge is the one at risk
            return None
        if gross * (price := (cost - collateral - deduction) / slope) <= cap:
            break
    return price if price > 0 or leg.quantity < 0 else None


def liquidation_terms(legs: Sequence[Leg], balance: float) -> tuple[float, float]:
    """The fee rate and the price improvement with which closing these legs loses just what stands behind them.

    The venue keeps what is left of that. After a gap there may be less than nothing, and its insurance fund pays.
    """
    collateral = sum(leg.own_margin for leg in legs) if legs[0].rules.isolated else balance
    share = (collateral + sum(leg.pnl for leg in legs)) / sum(leg.value for leg in legs)
    return max(share, 0.0), max(-share, 0.0)
