"""Coins other than USDT in the wallet."""

from decimal import Decimal
from typing import Self

from msgspec import Struct

from livebot.simulator.engine.instrument import Number, decimal


class Collateral(Struct):
    """Build one with `Collateral.of`."""

    amount: Decimal
    price: Decimal  # in USD
    ratio: Decimal  # the share of its worth that counts as margin

    @classmethod
    def of(cls, amount: Number, price: Number = 1, ratio: Number = 1) -> Self:
        return cls(decimal(amount), decimal(price), decimal(ratio))

    @property
    def worth(self) -> Decimal:
        return self.amount * self.price

    @property
    def margin(self) -> Decimal:
        return self.worth * self.ratio
