"""The `backtest` section of a config, which paper mode reads too."""

from decimal import Decimal
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import Field, Strict, field_validator

from livebot.book.symbols import canonical_symbol
from livebot.config.section import Positive, Section
from ports.rules import ZERO, MarketRules
from ports.terms import FeeRates

# The rules of a market about which nothing is known leave any size and price as it is.
_FINEST, _LARGEST = Decimal("1e-12"), Decimal("1e15")

Increment = Annotated[Decimal, Strict(False), Field(ge=_FINEST, le=_LARGEST)]
Minimum = Annotated[Decimal, Strict(False), Field(ge=0, le=_LARGEST)]


class MarketConfig(Section):
    tick: Increment | None = Field(None, description="Prices are multiples of this.")
    step: Increment | None = Field(None, description="Quantities are multiples of this, in the base coin.")
    min_quantity: Minimum | None = Field(None, description="The smallest entry, in the base coin.")
    min_notional: Minimum | None = Field(None, description="The smallest entry, in the settlement currency.")

    def rules(self, symbol: str, downloaded: MarketRules | None) -> MarketRules:
        """The values given here replace the downloaded ones."""
        settle = symbol.rpartition(":")[2]
        known = downloaded or MarketRules(symbol, _FINEST, _FINEST, ZERO, ZERO, _LARGEST, _LARGEST, settle)
        return replace(known, **self.model_dump(exclude_none=True))


class BacktestConfig(Section):
    initial_balance: Positive = Field(10_000.0, description="The starting balance, in the settlement currency.")
    maker_rate: float = Field(0.0002, gt=-0.01, lt=0.01, description="The fee of a resting order, as a fraction.")
    taker_rate: float = Field(0.0004, ge=0, lt=0.01, description="The fee of any other order, as a fraction.")
    use_funding: bool = Field(True, description="Pay and receive funding.")
    slippage: float = Field(0.0, ge=0, lt=0.1, description="How much worse market and stop orders fill, as a fraction.")
    markets: dict[str, MarketConfig] = Field({}, description="By symbol, order rules for data that came without them.")

    @field_validator("markets")
    @classmethod
    def _by_canonical_symbol(cls, markets: dict[str, Any]) -> dict[str, Any]:
        by_symbol = {canonical_symbol(symbol): market for symbol, market in markets.items()}
        if len(by_symbol) < len(markets):
            raise ValueError("a symbol is listed in two spellings. Keep one.")
        return by_symbol

    def fees(self, base: FeeRates | None) -> FeeRates:
        """A rate that the config leaves out is that of the venue's base tier, if that is known."""
        return FeeRates(
            base.maker if base and "maker_rate" not in self.model_fields_set else self.maker_rate,
            base.taker if base and "taker_rate" not in self.model_fields_set else self.taker_rate,
        )
