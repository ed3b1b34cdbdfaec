"""What a backtest returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from livebot.backtest.metrics import Metrics, Period, by_period, measure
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

    @cached_property
    def metrics(self) -> Metrics:
        return measure(self.trades, self.times, self.equity, self.initial_balance, self.final_balance)

    def metrics_by(self, period: Period) -> dict[str, Metrics]:
        """The metrics of each UTC "year", "month" or ISO "week". A trade counts where it closed."""
        return by_period(period, self.trades, self.times, self.equity, self.initial_balance, self.final_balance)

    def __repr__(self) -> str:
        return f"<BacktestResult: {len(self.trades)} trades, final balance {self.final_balance:.2f}>"
