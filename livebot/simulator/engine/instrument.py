"""A contract and its trading rules."""

from decimal import Decimal
from typing import Any, Literal, Self

from msgspec import Struct, structs

Number = Decimal | float | str


def decimal(value: Number) -> Decimal:
    return value if isinstance(value, Decimal) else Decimal(str(value))


def venue_symbol(symbol: str) -> str:
    """Both "BTC/USDT:USDT" and "BTCUSDT" are BTCUSDT."""
    return symbol.partition(":")[0].replace("/", "")


class Bracket(Struct, frozen=True):
    """Positions worth up to `cap` may use `leverage`."""

    cap: int
    leverage: int
    maintenance_rate: Decimal


_BRACKETS = (
    Bracket(300_000, 100, Decimal("0.004")),
    Bracket(3_000_000, 50, Decimal("0.01")),
    Bracket(20_000_000, 20, Decimal("0.025")),
    Bracket(100_000_000, 5, Decimal("0.1")),
)
_FAMILIAR_PRICES = {"BTC": 60_000, "ETH": 2_500, "SOL": 150}


class Instrument(Struct, frozen=True, kw_only=True):
    """A USDT or USDC perpetual. `price` is where it starts. Build one with `Instrument.of`."""

    symbol: str
    price: Decimal
    tick: Decimal
    step: Decimal
    min_quantity: Decimal
    max_limit_quantity: Decimal
    max_market_quantity: Decimal
    max_price: Decimal
    min_price: Decimal = Decimal(0)  # one tick, if that is more
    price_figures: int = 0  # significant figures in a price that is not whole; 0 is any number
    market_step: Decimal = Decimal(0)  # Binance: a coarser step for market orders, stops included
    min_market_quantity: Decimal = Decimal(0)  # Binance: a higher minimum for them
    max_orders: int | None = None  # fewer than the venue's usual count
    min_notional: Decimal = Decimal(5)
    band: Decimal = Decimal("0.05")  # how far through the mark price an order may reach
    trigger_band: Decimal = Decimal(0)  # how far from the mark price a trigger may lie; 0 is any distance
    tradfi: bool = False  # on a stock, which needs an agreement that the account has not signed
    brackets: tuple[Bracket, ...] = _BRACKETS
    funding_hours: int = 8
    status: Literal["trading", "exits_only", "halted", "delisted"] = "trading"
    delists_at: int | None = None

    @classmethod
    def of(cls, symbol: str, price: Number | None = None, **rules: Any) -> Self:
        """An instrument whose rules suit its price, but for those given."""
        symbol = venue_symbol(symbol)
        if not symbol[:-4] or not symbol.endswith(("USDT", "USDC")):
            raise ValueError(f"{symbol!r} is not a USDT or USDC perpetual. Name one as BTCUSDT or BTC/USDT:USDT.")
        start = decimal(_FAMILIAR_PRICES.get(symbol[:-4], 100) if price is None else price)
        if not start.is_finite() or start <= 0:
            raise ValueError(f"The price of {symbol} must be above zero, not {price}.")
        magnitude = start.adjusted()
        step = decimal(rules.get("step", Decimal(1).scaleb(min(0, max(-3, -1 - magnitude)))))
        return cls(
            symbol=symbol,
            price=start,
            tick=Decimal(1).scaleb(min(-1, magnitude - (5 if magnitude > 2 else 4))),
            step=step,
            min_quantity=step,
            max_limit_quantity=Decimal(10) ** (7 - magnitude),
            max_market_quantity=12 * Decimal(10) ** (5 - magnitude),
            max_price=Decimal(10) ** (magnitude + 3),
        ).changed(**rules)

    def changed(self, **rules: Any) -> Self:
        exact = {name: decimal(v) if isinstance(getattr(self, name), Decimal) else v for name, v in rules.items()}
        return structs.replace(self, **exact)

    @property
    def base(self) -> str:
        return self.symbol[:-4]

    @property
    def quote(self) -> str:
        return self.symbol[-4:]

    @property
    def lowest_price(self) -> Decimal:
        return max(self.min_price, self.tick)

    def lot(self, *, at_market: bool) -> tuple[Decimal, Decimal]:
        """The smallest quantity, and the step."""
        if at_market:
            return max(self.min_quantity, self.min_market_quantity), max(self.step, self.market_step)
        return self.min_quantity, self.step

    def tick_at(self, price: Decimal) -> Decimal:
        if not self.price_figures:
            return self.tick
        return max(self.tick, Decimal(1).scaleb(min(0, price.adjusted() + 1 - self.price_figures)))

    def on_tick(self, price: Number) -> Decimal:
        tick = self.tick_at(exact := decimal(price))
        return max(1, round(exact / tick)) * tick

    def notional_cap(self, leverage: int) -> int:
        return max((bracket.cap for bracket in self.brackets if bracket.leverage >= leverage), default=0)

    def maintenance_margin(self, notional: Decimal) -> Decimal:
        """Each slice of the position pays its own bracket's rate."""
        margin, floor = Decimal(0), 0
        for bracket in self.brackets:
            margin += (min(notional, Decimal(bracket.cap)) - floor) * bracket.maintenance_rate
            if notional <= bracket.cap:
                break
            floor = bracket.cap
        return margin


def places(step: Decimal) -> int:
    return max(0, -int(step.normalize().as_tuple().exponent))
