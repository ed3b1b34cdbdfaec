"""The one balance that all of a backtest's runners trade on, with its fees and risk limits."""

from collections.abc import Callable, Collection

from msgspec import Struct

from livebot.book.limits import RiskLimits
from ports.durations import DAY_MS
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
        self.halted_at: int | None = None
        self._day_ends = 0
        self._held: dict[str, dict[object, float]] = {}  # by symbol and runner, where there is any
        self._total_usd = 0.0
        self._opening_balance = self._opening_equity = self.balance

    def note_exposure(self, symbol: str, runner: object, usd: float) -> None:
        held = self._held.pop(symbol, {})
        self._total_usd += usd - held.pop(runner, 0.0)
        if usd:
            held[runner] = usd
        if held:
            self._held[symbol] = held

    def total_usd(self) -> float:
        return self._total_usd

    def open_symbols(self) -> Collection[str]:
        return self._held.keys()

    def halted(self, time: int, equity: float) -> bool:
        """Whether the daily loss limit has tripped. That lasts to the end of the run, as nobody is there to resume."""
        result = equity - self._opening_equity
        if self.halted_at is None and self.settings.limits.daily_loss_reached(self._opening_balance, result):
            self.halted_at = time
            self.events.append(Event(DAILY_LOSS, time, {"result": result}))
        return self.halted_at is not None

    def end_bar(self, time: int) -> None:
        """Enforce the daily loss limit at the close of the bar that opened at `time`."""
        if self.halted(time, self.balance + self.open_pnl):
            for halt in self.on_halt:
                halt()

    def begin_bar(self, time: int) -> None:
        if time >= self._day_ends:
            self._day_ends = time - time % DAY_MS + DAY_MS
            self._opening_balance, self._opening_equity = self.balance, self.balance + self.open_pnl
