"""The order rules and margin tiers under which livebot's side runs."""

from decimal import Decimal

from ports.rules import MarketRules
from ports.terms import MarginTier, MarketTerms

RULES = MarketRules("X", *map(Decimal, ["0.0001", "0.001", "0.001", "5", "1000000", "100000"]))
TERMS = MarketTerms(RULES, (MarginTier(1e5, 100, 0.004), MarginTier(1e6, 50, 0.01), MarginTier(1e8, 20, 0.025)))
