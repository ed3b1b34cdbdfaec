"""What a venue allows on one symbol, and the rounding and splitting that follow from it."""

from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from functools import lru_cache

from msgspec import Struct

ZERO = Decimal(0)
MOST_PIECES = 100

# Floats such as 0.3 / 0.1 fall a hair short of a whole number of steps.
_FLOAT_SLACK = Decimal("1e-9")


def exact(number: float) -> Decimal:
    """The decimal that a float prints as."""
    return Decimal(repr(number))


class MarketRules(Struct, frozen=True):
    """Quantities are in the base coin, whatever unit the venue counts in."""

    symbol: str
    tick: Decimal
    step: Decimal
    min_quantity: Decimal
    min_notional: Decimal
    max_limit_quantity: Decimal
    max_market_quantity: Decimal  # also caps stops and take-profits, which fire as market orders
    settle: str = "USDT"
    closed_because: str | None = None  # why the symbol takes no new positions, such as a delisting
    min_price: Decimal = ZERO
    max_price: Decimal | None = None
    highest_buy: float | None = None  # a limit price, as a multiple of the market's
    lowest_sell: float | None = None
    max_open_orders: int | None = None  # plain ones, on this symbol
    price_figures: int | None = None  # significant figures in a price that is not whole; `tick` is then the finest

    def tick_at(self, price: Decimal) -> Decimal:
        return _tick_at(price, self.tick, self.price_figures)

    def price_refusal(self, price: Decimal) -> str | None:
        """Why the venue takes no order or trigger at this price, wherever the market stands."""
        if price < self.min_price:
            return f"{price} is under the venue's lowest price of {self.min_price}"
        if self.max_price is not None and price > self.max_price:
            return f"{price} is over the venue's highest price of {self.max_price}"
        return None

    def size_refusal(self, quantity: Decimal, price: Decimal) -> str | None:
        """Why no position of this size can be opened. One far over the caps is a slip in its units."""
        if quantity < (least := self.smallest(price)):
            return f"under the venue's minimum of {float(least * price):g}"
        if quantity > (most := MOST_PIECES * min(self.max_limit_quantity, self.max_market_quantity)):
            return f"over {float(most * price):g}, which is {MOST_PIECES} of the venue's largest orders"
        return None

    def band_refusal(self, price: Decimal, market: float, *, buy: bool) -> str | None:
        """Why the venue takes no limit order at this price now."""
        if buy and self.highest_buy is not None and price > (bound := market * self.highest_buy):
            return f"{price} is over the venue's price band, which ends near {bound:g}"
        if not buy and self.lowest_sell is not None and price < (bound := market * self.lowest_sell):
            return f"{price} is under the venue's price band, which ends near {bound:g}"
        return None

    def round_price(self, price: float) -> Decimal:
        """The nearest tick, and never zero."""
        return _on_tick(price, str(self.tick), self.price_figures)

    def round_quantity(self, quantity: Decimal) -> Decimal:
        """Down to the step, so that no order is larger than was asked."""
        return (quantity / self.step + _FLOAT_SLACK).to_integral_value(ROUND_FLOOR) * self.step

    def quantity_for(self, amount_usd: float, price: Decimal) -> Decimal:
        return self.round_quantity(exact(amount_usd) / price)

    def smallest(self, price: Decimal) -> Decimal:
        """The least quantity that can open a position at this price."""
        by_value = self.round_quantity(self.min_notional / price)
        if by_value * price < self.min_notional:
            by_value += self.step
        return max(self.min_quantity, by_value, self.step)

    def split(self, quantity: Decimal, *, limit: bool, least: Decimal = ZERO) -> list[Decimal]:
        """Cut a quantity into orders under the cap of their type, none smaller than `least` if that can be helped."""
        cap = self.max_limit_quantity if limit else self.max_market_quantity
        if quantity <= cap:
            return [quantity]
        cap = self.round_quantity(cap)
        whole, rest = divmod(quantity, cap)
        pieces = [cap] * int(whole)
        if rest:
            borrowed = max(max(least, self.min_quantity) - rest, ZERO)
            pieces[-1] -= borrowed
            pieces.append(rest + borrowed)
        return pieces

    def split_entry(self, quantity: Decimal, price: Decimal, *, limit: bool) -> list[Decimal]:
        """The same, with each piece large enough to open a position."""
        pieces = self.split(quantity, limit=limit)
        return pieces if len(pieces) == 1 else self.split(quantity, limit=limit, least=self.smallest(price))


def _tick_at(price: Decimal, finest: Decimal, figures: int | None) -> Decimal:
    return finest if figures is None else max(finest, Decimal(1).scaleb(min(0, price.adjusted() + 1 - figures)))


@lru_cache(4096)
def _on_tick(price: float, finest: str, figures: int | None) -> Decimal:
    """Cached, since every plan rounds the same levels again. The tick is text, or 0.1 would share a key with 0.10."""
    tick = _tick_at(wanted := exact(price), Decimal(finest), figures)
    return max((wanted / tick).to_integral_value(ROUND_HALF_EVEN), Decimal(1)) * tick
