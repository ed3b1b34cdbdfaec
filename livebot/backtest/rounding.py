"""A venue's tick and lot step in floats, which give the results of `MarketRules` several times faster."""

from math import floor, inf

from livebot.book.book import Entry
from ports.rules import MOST_PIECES, MarketRules


class Rounding:
    """Without rules, nothing is rounded."""

    def __init__(self, rules: MarketRules | None) -> None:
        self.rules = rules
        if rules:
            self._tick, self._step = float(rules.tick), float(rules.step)
            self._relative_tick = 10.0 ** (1 - rules.price_figures) if rules.price_figures else 0.0
            self._tick_ratio, self._step_ratio = rules.tick.as_integer_ratio(), rules.step.as_integer_ratio()
            self._least, self._least_usd = float(rules.min_quantity), float(rules.min_notional)
            self._most = MOST_PIECES * float(min(rules.max_limit_quantity, rules.max_market_quantity))
            self._lowest = float(rules.min_price + rules.tick)
            self._highest = float(rules.max_price - rules.tick) if rules.max_price else inf

    def price(self, asked: float) -> float:
        if self.rules is None:
            return asked
        ticks = round(exact_ticks := asked / self._tick)
        # Halfway between two ticks, a float cannot tell which is nearer.
        if self.rules.price_figures or not 1.0 < exact_ticks < 1e12 or not -0.499 < exact_ticks - ticks < 0.499:
            return float(self.rules.round_price(asked))
        numerator, denominator = self._tick_ratio
        return ticks * numerator / denominator

    def quantity(self, asked: float) -> float:
        if self.rules is None:
            return asked
        numerator, denominator = self._step_ratio
        return floor(asked / self._step * (1 + 1e-15) + 1e-9) * numerator / denominator

    def surely_passes(self, entry: Entry, stop: float | None, market_price: float) -> bool:
        """Whether the entry is well inside all of the venue's filters, so that they need not be asked."""
        if self.rules is None:
            return True
        price, lowest, highest = entry.price, self._lowest, self._highest
        tick = self._tick + price * self._relative_tick  # no less than the tick at this price
        least = entry.amount_usd / (price + tick) - self._step
        return (
            lowest < price < highest
            and least > self._least
            and least * (price - tick) > self._least_usd
            and entry.amount_usd < self._most * (price - tick)
            and (stop is None or lowest < stop < highest)
            and (entry.take_profit is None or lowest < entry.take_profit.price < highest)
            and (entry.type != "limit" or (price < market_price) == (entry.side == "buy"))
        )
