"""What a backtest returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from livebot.backtest.excursions import Excursions
from livebot.backtest.metrics import EquityCurve
from livebot.totals import Grouping, Metrics, grouped, totals, totals_by
from ports.records import Event, Trade


@dataclass(repr=False)
class BacktestResult:
    trades: list[Trade]  # in closing order
    events: list[Event]
    times: Sequence[int]  # the open of each bar
    equity: Sequence[float]  # at the close of each bar, before `on_bar`
    initial_balance: float
    final_balance: float
    warnings: list[str] = field(default_factory=list)
    worst_equity: Sequence[float] | None = None  # at the worst price of each bar
    liquidated: bool = False
    buy_and_hold_pct: float | None = None
    excursions: Excursions = field(default_factory=Excursions)  # of each trade

    @cached_property
    def metrics(self) -> Metrics:
        curve = self._curve()
        return {
            **totals(self.trades),
            **curve.metrics(),
            **self.excursions.metrics(),
            "exposure_pct": curve.exposure_pct(self.trades),
            "buy_and_hold_pct": self.buy_and_hold_pct,
            "liquidated": self.liquidated,
        }

    def metrics_by(self, grouping: Grouping) -> dict[str, Metrics]:
        """Totals for each group of trades. A UTC "year", "month" or ISO "week" has the figures of its equity too."""
        if grouping == "year" or grouping == "month" or grouping == "week":
            closed_in, periods = grouped(grouping, self.trades), list(self._curve().periods(grouping))
            # A trade at the last close belongs to the last period, though that close is the first instant of the next.
            for name in [name for name in closed_in if periods and name > periods[-1][0]]:
                closed_in.setdefault(periods[-1][0], []).extend(closed_in.pop(name))
            return {name: totals(closed_in.get(name, [])) | curve.metrics() for name, curve in periods}
        return totals_by(grouping, self.trades)

    def _curve(self) -> EquityCurve:
        closes = np.asarray(self.equity, np.float64)
        worst = closes if self.worst_equity is None else np.asarray(self.worst_equity)
        return EquityCurve(np.asarray(self.times), closes, worst, self.initial_balance, self.final_balance)

    def __repr__(self) -> str:
        return f"<BacktestResult: {len(self.trades)} trades, final balance {self.final_balance:.2f}>"
