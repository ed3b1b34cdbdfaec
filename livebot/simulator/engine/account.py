"""The wallet, and the margin that positions and orders take from it."""

from decimal import Decimal
from typing import NamedTuple

from livebot.simulator.engine.collateral import Collateral
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Payment, PaymentKind, Position

_SMALLEST_UNIT = Decimal("1e-8")


def money(amount: Decimal) -> Decimal:
    return amount.quantize(_SMALLEST_UNIT) + ZERO  # the addition turns -0 into 0


class _Risk(NamedTuple):
    margin: Decimal = ZERO
    cross_profit: Decimal = ZERO
    cross_maintenance: Decimal = ZERO
    isolated: Decimal = ZERO
    isolated_profit: Decimal = ZERO


_NO_RISK = _Risk()


class MarginAccount:
    """Totals are kept up to date a market at a time, so that an order costs the same beside 1 or 500 symbols."""

    def __init__(self, balance: Decimal, maker_rate: Decimal, taker_rate: Decimal) -> None:
        self.wallet = balance  # USDT, in which every trade settles
        self.coins: dict[str, Collateral] = {}
        self.pooled = False  # the other coins count as margin
        self.leverage_cap: int | None = None  # one that the brackets do not show
        self.exits_only = False
        self.maker_rate = maker_rate
        self.taker_rate = taker_rate
        self.payments: list[Payment] = []
        self.margin = self.cross_profit = self.cross_maintenance = self.isolated = self.isolated_profit = ZERO
        self._risks: dict[str, _Risk] = {}

    @property
    def collateral(self) -> Decimal:
        return sum((coin.margin for coin in self.coins.values()), ZERO) if self.pooled else ZERO

    @property
    def unrealised(self) -> Decimal:
        return self.cross_profit + self.isolated_profit

    @property
    def equity(self) -> Decimal:
        return self.wallet + self.collateral + self.unrealised

    @property
    def cross_wallet(self) -> Decimal:
        """Of USDT alone."""
        return self.wallet - self.isolated

    def balance(self, coin: str) -> Decimal:
        return self.wallet if coin == "USDT" else self.coins[coin].amount

    @property
    def available(self) -> Decimal:
        return self.wallet + self.collateral + self.cross_profit - self.margin

    def pay(
        self,
        kind: PaymentKind,
        symbol: str,
        amount: Decimal,
        time: int,
        fill_number: int = 0,
        **basis: Decimal,
    ) -> Payment:
        payment = Payment(len(self.payments) + 1, kind, symbol, amount, time, fill_number, coin="USDT", **basis)
        self.wallet += amount
        self.payments.append(payment)
        return payment

    def transfer(self, coin: str, amount: Decimal, time: int) -> Payment:
        if coin == "USDT":
            return self.pay("transfer", "", amount, time)
        self.coins.setdefault(coin, Collateral.of(0)).amount += amount
        self.payments.append(Payment(len(self.payments) + 1, "transfer", "", amount, time, coin=coin))
        return self.payments[-1]

    def reassess(self, market: Market) -> None:
        margin = profit = maintenance = isolated = isolated_profit = ZERO
        for leg, position in market.positions.items():
            margin += market.exposure(leg) / market.leverage
            if position.size and market.isolated:
                isolated += market.isolated_margin(position)
                isolated_profit += market.unrealised(position)
            elif position.size:
                profit += market.unrealised(position)
                maintenance += market.maintenance(position)
        old = self._risks.get(market.symbol, _NO_RISK)
        new = self._risks[market.symbol] = _Risk(*map(money, (margin, profit, maintenance, isolated, isolated_profit)))
        self.margin += new.margin - old.margin
        self.cross_profit += new.cross_profit - old.cross_profit
        self.cross_maintenance += new.cross_maintenance - old.cross_maintenance
        self.isolated += new.isolated - old.isolated
        self.isolated_profit += new.isolated_profit - old.isolated_profit

    def payments_between(self, start: int, end: int) -> list[Payment]:
        return [payment for payment in self.payments if start <= payment.time <= end]

    def break_even(self, position: Position) -> Decimal:
        return position.entry_price * (1 + self.taker_rate.copy_sign(position.size))

    def margin_buffer(self, market: Market, position: Position) -> Decimal:
        """What may still be lost before the position is liquidated."""
        if market.isolated:
            return market.isolated_margin(position) + market.unrealised(position) - market.maintenance(position)
        return self.cross_wallet + self.collateral + self.cross_profit - self.cross_maintenance

    def liquidation_price(self, market: Market, position: Position) -> Decimal:
        """Zero if no price would liquidate it."""
        if not position.size:
            return ZERO
        return max(ZERO, market.mark - self.margin_buffer(market, position) / position.size)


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
