"""What a simulated venue holds, as a test or a demo reads it."""

from collections.abc import Callable
from decimal import Decimal
from typing import Literal, get_args

from livebot.simulator.engine.instrument import venue_symbol
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import ZERO, Fill, Order, OrderEvent, OrderRole, Position

Direction = Literal["long", "short"]


class VenueView:
    """The half of `Simulator` that only reads."""

    engine: Engine

    def market(self, symbol: str | None = None) -> Market:
        markets = self.engine.markets
        if symbol is None:
            return next(iter(markets.values()))
        if venue_symbol(symbol) not in markets:
            raise ValueError(f"{symbol} is not listed on this simulator.")
        return markets[venue_symbol(symbol)]

    @property
    def symbols(self) -> list[str]:
        return list(self.engine.markets)

    @property
    def forming_since(self) -> int:
        """When the newest bar opened. A delisted symbol's bars stand still."""
        return max(market.tape.start for market in self.engine.markets.values())

    def observe(self, observer: Callable[[OrderEvent], None]) -> None:
        """Call `observer` at each step of each order. It may read the simulator, but not change it."""
        self.engine.observers.append(observer)

    def price(self, symbol: str | None = None) -> Decimal:
        return self.market(symbol).price

    def position(self, symbol: str | None = None, direction: Direction | None = None) -> Decimal:
        """The signed size of one direction, or of both together."""
        return sum((position.size for position in self._held(self.market(symbol), direction)), ZERO)

    def positions(self) -> list[Position]:
        return [position for market in self._markets(None) for position in self._held(market, None)]

    def open_orders(self, symbol: str | None = None, role: OrderRole | None = None) -> list[Order]:
        """Those of one symbol or all, conditional ones included."""
        orders = self.engine.history.open if symbol is None else self.market(symbol).orders
        return [order for order in orders.values() if role in (None, order.role)]

    def stops(self, symbol: str | None = None) -> list[Order]:
        return self.open_orders(symbol, "stop")

    def covered(
        self, symbol: str | None = None, direction: Direction | None = None, *, with_entries: bool = False
    ) -> bool:
        """Whether stops that can only reduce add up to each position of a symbol.

        `with_entries` adds to a position what its open entries may still fill. Only quantities are compared.
        """
        market = self.market(symbol)
        entries = self.open_orders(market.symbol, "entry") if with_entries else []
        for way in [direction] if direction else get_args(Direction):
            side = "buy" if way == "long" else "sell"
            needed = abs(self.position(symbol, way)) + sum(o.remaining for o in entries if o.side == side)
            stops = [o for o in self.stops(market.symbol) if o.side != side]
            if not any(o.close_all for o in stops) and sum(o.remaining for o in stops) < needed:
                return False
        return True

    def orders(self, symbol: str | None = None, role: OrderRole | None = None) -> list[Order]:
        """Every order that the venue still remembers, of one symbol or all."""
        wanted = symbol and self.market(symbol).symbol
        orders = self.engine.history.orders.values()
        return [order for order in orders if wanted in (None, order.symbol) and role in (None, order.role)]

    def fills(self, symbol: str | None = None) -> list[Fill]:
        wanted = symbol and self.market(symbol).symbol
        return [fill for fill in self.engine.history.fills if wanted in (None, fill.order.symbol)]

    @property
    def wallet(self) -> Decimal:
        return self.engine.account.wallet

    @property
    def equity(self) -> Decimal:
        """The account's margin as the venue values it: USDT, the coins that count, and open profit."""
        return self.engine.account.equity

    @property
    def realised_profit(self) -> Decimal:
        """Before fees and funding."""
        return self._received("profit")

    @property
    def fees(self) -> Decimal:
        return -self._received("fee")

    @property
    def funding(self) -> Decimal:
        """Negative when more was paid than received."""
        return self._received("funding")

    def _received(self, kind: str) -> Decimal:
        return sum((payment.amount for payment in self.engine.account.payments if payment.kind == kind), ZERO)

    def _markets(self, symbol: str | None) -> list[Market]:
        return list(self.engine.markets.values()) if symbol is None else [self.market(symbol)]

    def _held(self, market: Market, direction: Direction | None) -> list[Position]:
        held = [position for position in market.positions.values() if position.size]
        return [position for position in held if direction in (None, "long" if position.size > 0 else "short")]
