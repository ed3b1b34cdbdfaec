"""The terms on which a venue trades one market: its order rules, its margin tiers and its fees."""

from msgspec import Struct

from ports.rules import MarketRules

FALLBACK_MAINTENANCE_RATE = 0.005  # of a position's value, where the tiers are not known


class MarginTier(Struct, frozen=True):
    """A position worth up to `notional_cap` may use up to `max_leverage`."""

    notional_cap: float
    max_leverage: float
    maintenance_rate: float  # a fraction of the position's value


class FeeRates(Struct, frozen=True):
    """Fractions of a fill's value."""

    maker: float
    taker: float


class ConditionalLimit(Struct, frozen=True):
    """How many stops and take-profits may rest at once."""

    orders: int
    per_symbol: bool  # otherwise the limit is the account's


class MarketTerms(Struct, frozen=True):
    """What is not known is None, or empty."""

    rules: MarketRules | None = None
    tiers: tuple[MarginTier, ...] = ()  # the smallest first
    fees: FeeRates | None = None


# What a new account pays on linear perpetuals, by ccxt id. ccxt's own figures for Bybit are out of date.
BASE_FEES = {
    "binanceusdm": FeeRates(0.0002, 0.0005),
    "bybit": FeeRates(0.0002, 0.00055),
    "okx": FeeRates(0.0002, 0.0005),
    "hyperliquid": FeeRates(0.00015, 0.00045),
}

# As the venues' traits have them, for a backtest and a paper account, which do not load the venue.
CONDITIONAL_LIMITS = {
    "binanceusdm": ConditionalLimit(200, per_symbol=False),
    "bybit": ConditionalLimit(10, per_symbol=True),
    "okx": ConditionalLimit(100, per_symbol=True),
    "hyperliquid": ConditionalLimit(1_000, per_symbol=False),
}
