"""The one balance that all of a backtest's runners trade on, with its fees and risk limits."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from livebot.backtest.result import BacktestResult
from livebot.risk.daily_loss import TradingDay
from livebot.risk.exposure import AccountExposure
from livebot.risk.limits import RiskLimits
from ports.records import Event, Trade

DAILY_LOSS = "daily_loss_limit"  # the event, and the exit reason


class BacktestSettings(Struct, frozen=True):
    """Rates and slippage are fractions."""

    initial_balance: float = 10_000.0
    maker_rate: float = 0.0002
    taker_rate: float = 0.0004
    slippage: float = 0.0
    use_funding: bool = True
    limits: RiskLimits = RiskLimits()
    leverage: int | None = None
    isolated: bool = False


class BacktestAccount:
    def __init__(self, settings: BacktestSettings) -> None:
        self.settings = settings
        self.balance = float(settings.initial_balance)
        self.open_pnl = 0.0
        self.trades: list[Trade] = []
        self.events: list[Event] = []
        self.on_halt: list[Callable[[], None]] = []
        self.exposure = AccountExposure()
        self._day = TradingDay(opening_balance=self.balance)

    def result(self, times: Sequence[int], equity: Sequence[float]) -> BacktestResult:
        trades, events = list(self.trades), list(self.events)
        return BacktestResult(trades, events, times, equity, self.settings.initial_balance, self.balance)

    def halted(self, time: int, open_pnl: float) -> bool:
        """Whether the daily loss limit has tripped. That lasts to the end of the run, as nobody is there to resume."""
        day = self._day
        day.realised = self.balance - day.opening_balance
        if not day.tripped and day.loss_reached(self.settings.limits.max_daily_loss_pct, open_pnl):
            day.tripped = True
            self.events.append(Event(DAILY_LOSS, time, {"result": day.result(open_pnl)}))
        return day.tripped

    def end_bar(self, time: int) -> None:
        """Enforce the daily loss limit at the close of the bar that opened at `time`."""
        if self.halted(time, self.open_pnl):
            for halt in self.on_halt:
                halt()

    def begin_bar(self, time: int) -> None:
        if self._day.is_over(time):
            self._day.restart(time)
            self._day.opening_balance, self._day.opening_pnl = self.balance, self.open_pnl
