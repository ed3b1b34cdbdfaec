"""The wallet, and the margin that positions and orders take from it."""

from decimal import Decimal
from typing import Literal, NamedTuple

from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Payment, Position

_SMALLEST_UNIT = Decimal("1e-8")


def money(amount: Decimal) -> Decimal:
    return amount.quantize(_SMALLEST_UNIT) + ZERO  # the addition turns -0 into 0


class _Risk(NamedTuple):
    margin: Decimal = ZERO
    cross_profit: Decimal = ZERO
    cross_maintenance: Decimal = ZERO
    isolated: Decimal = ZERO


_NO_RISK = _Risk()


class Account:
    """Totals are kept up to date a market at a time, so that an order costs the same beside 1 or 500 symbols."""

    def __init__(self, balance: Decimal, maker_rate: Decimal, taker_rate: Decimal) -> None:
        self.wallet = balance
        self.maker_rate = maker_rate
        self.taker_rate = taker_rate
        self.payments: list[Payment] = []
        self.margin = self.cross_profit = self.cross_maintenance = self.isolated = ZERO
        self._risks: dict[str, _Risk] = {}

    @property
    def cross_wallet(self) -> Decimal:
        return self.wallet - self.isolated

    @property
    def available(self) -> Decimal:
        return self.wallet + self.cross_profit - self.margin

    def pay(
        self,
        kind: Literal["profit", "fee", "funding", "insurance"],
        symbol: str,
        amount: Decimal,
        time: int,
        fill_number: int = 0,
        **basis: Decimal,
    ) -> Payment:
        payment = Payment(len(self.payments) + 1, kind, symbol, amount, time, fill_number, **basis)
        self.wallet += amount
        self.payments.append(payment)
        return payment

    def reassess(self, market: Market) -> None:
        margin = profit = maintenance = isolated = ZERO
        for leg, position in market.positions.items():
            margin += market.exposure(leg) / market.leverage
            if position.size and market.isolated:
                isolated += market.isolated_margin(position)
            elif position.size:
                profit += market.unrealised(position)
                maintenance += market.maintenance(position)
        old = self._risks.get(market.symbol, _NO_RISK)
        new = self._risks[market.symbol] = _Risk(money(margin), money(profit), money(maintenance), money(isolated))
        self.margin += new.margin - old.margin
        self.cross_profit += new.cross_profit - old.cross_profit
        self.cross_maintenance += new.cross_maintenance - old.cross_maintenance
        self.isolated += new.isolated - old.isolated

    def payments_between(self, start: int, end: int) -> list[Payment]:
        return [payment for payment in self.payments if start <= payment.time <= end]

    def break_even(self, position: Position) -> Decimal:
        return position.entry_price * (1 + self.taker_rate.copy_sign(position.size))

    def cushion(self, market: Market, position: Position) -> Decimal:
        """What may still be lost before the position is liquidated."""
        if market.isolated:
            return market.isolated_margin(position) + market.unrealised(position) - market.maintenance(position)
        return self.cross_wallet + self.cross_profit - self.cross_maintenance

    def liquidation_price(self, market: Market, position: Position) -> Decimal:
        """Zero if no price would liquidate it."""
        if not position.size:
            return ZERO
        return max(ZERO, market.mark - self.cushion(market, position) / position.size)


def apply_fill(position: Position, change: Decimal, price: Decimal, time: int) -> tuple[Decimal, Decimal]:
    """Add a signed quantity to a position. Returns how much of it was closed, and the profit on that."""
    held = position.size
    closed = min(abs(change), abs(held)) if change * held < 0 else ZERO
    profit = money((price - position.entry_price) * closed.copy_sign(held))
    position.size += change
    if not position.size:
        position.entry_price, position.opened = ZERO, 0
    elif closed == abs(held):
        position.entry_price, position.opened = price, time
    elif not closed:
        position.entry_price = (position.entry_price * held + price * change) / position.size
    position.realised += profit
    position.updated = time
    return closed, profit
