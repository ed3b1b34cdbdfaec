"""Holds the few symbols that have risen most, in equal parts, and chooses them again each Monday at 00:00 UTC."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from livebot import (
    BarColumns,
    Capabilities,
    Portfolio,
    PortfolioStrategy,
    RejectedOrder,
    StrategyState,
    TypedParameters,
)

DAY_MS = 86_400_000
FIRST_MONDAY = 4 * DAY_MS  # Unix time began on a Thursday


class MomentumRotation(PortfolioStrategy):
    name = "Momentum rotation"
    version = "1"
    capabilities = Capabilities(sides=("long",), order_kinds=("market",))

    class Params(TypedParameters):
        hold: int = Field(default=3, ge=1)
        lookback_bars: int = Field(default=28, ge=1, le=10_000)  # four weeks of daily bars
        every_days: int = Field(default=7, ge=1)
        invest_pct: float = Field(default=20, gt=0)  # of the equity, when every place is taken
        stop_pct: float = Field(default=25, gt=0, lt=100)
        tolerance_pct: float = Field(default=10, ge=0, lt=100)  # a holding this near its target is left alone

    class State(StrategyState):
        period: int | None = None  # in which it last chose
        refused: dict[str, float] = Field(default_factory=dict)  # entries to try again, in USD

    params: Params
    state: State

    @property
    def warmup_bars(self) -> int:
        return self.params.lookback_bars

    def indicators(self, bars: BarColumns) -> dict[str, NDArray[np.float64]]:
        back, momentum = self.params.lookback_bars, np.full(len(bars.close), np.nan)
        momentum[back:] = bars.close[back:] / bars.close[:-back] - 1
        return {"momentum": momentum}

    def on_bars(self, portfolio: Portfolio) -> None:
        params = self.params
        period = (portfolio.closed_at - FIRST_MONDAY) // (params.every_days * DAY_MS)
        refused, self.state.refused = self.state.refused, {}
        if period == self.state.period:
            self._try_again(refused, portfolio)
            portfolio.set_reason("Waiting for the next rotation")
            return
        self.state.period = period
        momentum = {symbol: portfolio[symbol].get_indicator("momentum") for symbol in portfolio.symbols}
        rising = [symbol for symbol in portfolio.symbols if momentum[symbol] > 0 and symbol not in portfolio.leaving]
        # A holding whose bar is missing cannot be ranked, so it keeps its place.
        places = max(params.hold - len({*portfolio.held} & {*portfolio.missing}), 0)
        best = sorted(rising, key=lambda symbol: -momentum[symbol])[:places]
        size = max(portfolio.get_equity(), 0) * params.invest_pct / 100 / params.hold
        portfolio.rebalance(
            dict.fromkeys(best, size), stop_loss_pct=params.stop_pct, tolerance_pct=params.tolerance_pct
        )
        portfolio.set_reason(f"Chose {', '.join(best) or 'nothing, as nothing has risen'}")

    def on_order_rejected(self, symbol: str, order: RejectedOrder, portfolio: Portfolio) -> None:
        """A bot that was down at the rotation sends no stale entry, and would otherwise sit out the week."""
        self.state.refused[symbol] = order.amount_usd

    def _try_again(self, refused: dict[str, float], portfolio: Portfolio) -> None:
        for symbol, size in sorted(refused.items()):
            if symbol in portfolio and symbol not in portfolio.leaving:
                env = portfolio[symbol]
                env.open_long(size, stop_loss=env.get_current_bar().close * (1 - self.params.stop_pct / 100))
