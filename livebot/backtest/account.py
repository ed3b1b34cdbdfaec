"""The one balance that all of a backtest's runners trade on, with its margin and risk limits."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Protocol

from msgspec import Struct

from livebot.backtest.pacing import StopSlots
from livebot.backtest.result import BacktestResult
from livebot.risk.daily_loss import TradingDay
from livebot.risk.exposure import AccountExposure
from livebot.risk.limits import RiskLimits, spare_slots
from livebot.risk.margin import LIQUIDATION, Leg, MarginRules, free_margin, liquidation_terms
from ports.records import Event, Trade
from ports.terms import ConditionalLimit

DAILY_LOSS = "daily_loss_limit"  # the event, and the exit reason


class BacktestSettings(Struct, frozen=True):
    """Rates and slippage are fractions. A market's own fees, where they are known, replace the rates."""

    initial_balance: float = 10_000.0
    maker_rate: float = 0.0002
    taker_rate: float = 0.0004
    slippage: float = 0.0
    use_funding: bool = True
    limits: RiskLimits = RiskLimits()
    leverage: int | None = None
    isolated: bool = False
    resting_rungs: int | None = None
    conditional_limit: ConditionalLimit | None = None

    def __post_init__(self) -> None:
        for name, value in (("leverage", self.leverage), ("resting_rungs", self.resting_rungs)):
            if value is not None and not value >= 1:
                raise ValueError(f"{name} must be 1 or more, not {value!r}.")

    @property
    def has_live_rules(self) -> bool:
        return self.limits != RiskLimits() or bool(self.leverage or self.isolated or self.resting_rungs)


def is_isolated(margin_mode: str) -> bool:
    if margin_mode not in ("cross", "isolated"):
        raise ValueError(f'margin_mode must be "cross" or "isolated", not {margin_mode!r}.')
    return margin_mode == "isolated"


class Member(Protocol):
    """A runner under the live rules."""

    symbol: str

    def leg(self) -> Leg: ...
    def halt(self) -> None: ...
    def liquidate(self, price: float, fee_rate: float, time: int, real_time: int) -> None: ...
    def settle(self) -> None: ...


class PriceBounds(Struct, frozen=True):
    """What no bar of a symbol goes beyond."""

    highest: float
    widest_move: float  # within a bar, or from the close before it


class BacktestAccount:
    def __init__(self, settings: BacktestSettings) -> None:
        self.settings = settings
        self.balance = float(settings.initial_balance)
        self.open_pnl = 0.0
        self.trades: list[Trade] = []
        self.events: list[Event] = []
        self.exposure = AccountExposure()
        self.members: list[Member] = []
        self.active: dict[
            Member, float
        ] = {}  # those with a position or an entry, and the most that a bar can cost each
        self.bounds: Mapping[str, PriceBounds] = {}  # given where runners share their margin
        self.at_risk = 0.0  # an equity above this cannot be liquidated within a bar
        self.liquidated = self.wiped_out = False
        self._slots: dict[str, StopSlots] = {}
        self._day = TradingDay(opening_balance=self.balance)
        self._closed_out = False  # since the daily loss limit tripped

    def result(self, times: Sequence[int], equity: Sequence[float]) -> BacktestResult:
        trades, events, opening = list(self.trades), list(self.events), self.settings.initial_balance
        return BacktestResult(trades, events, times, equity, opening, self.balance, liquidated=self.liquidated)

    def stop_slots(self, symbol: str) -> StopSlots:
        limit = self.settings.conditional_limit
        free = limit.orders - spare_slots(limit.orders) if limit else inf
        return self._slots.setdefault(symbol if limit and limit.per_symbol else "", StopSlots(free))

    # Margin

    def legs(self, but: Member | None = None) -> list[Leg]:
        return [member.leg() for member in self.active if member is not but]

    def free_margin(self) -> float:
        return free_margin(self.balance, self.legs())

    def take_risk(self, member: Member, quantity: float, margin: MarginRules, has_entries: bool) -> None:
        self.at_risk -= self.active.pop(member, 0.0)
        if quantity or has_entries:
            bounds, size = self.bounds.get(member.symbol), abs(quantity)
            risk = size * bounds.widest_move + margin.maintenance(size * bounds.highest) if bounds else 0.0
            self.active[member] = risk
            self.at_risk += risk

    def may_liquidate(self, cost: float) -> bool:
        """False spares a well-funded account from working out its liquidation price at every fill."""
        if self.bounds:
            return self.balance + self.open_pnl <= 2 * self.at_risk
        return self.settings.isolated or not 0 < cost <= self.balance

    def liquidate(self, legs: Mapping[Member, Leg], time: int, real_time: int) -> None:
        """Close these legs at their prices. All that stood behind them is lost."""
        fee_rate, improvement = liquidation_terms(list(legs.values()), self.balance)
        symbols = sorted({leg.symbol for leg in legs.values() if leg.quantity})
        self.events.append(Event(LIQUIDATION, real_time, {"symbols": symbols}))
        for member, leg in legs.items():
            member.liquidate(
                leg.price * (1 + (improvement if leg.quantity > 0 else -improvement)), fee_rate, time, real_time
            )
        self.liquidated = True
        if not self.settings.isolated:
            self.balance, self.wiped_out = 0.0, True
        for member in legs:
            member.settle()

    # The daily loss limit

    def halted(self, time: int, real_time: int, open_pnl: float) -> bool:
        """Whether it has tripped. Without `resume_next_day` that lasts to the end, as nobody is there to resume."""
        day = self._day
        if self._closed_out:
            self.begin_bar(real_time)  # the last close of a day is the first instant of the next
        day.realised = self.balance - day.opening_balance
        if not day.tripped and day.loss_reached(self.settings.limits.max_daily_loss_pct, open_pnl):
            day.tripped = True
            self.events.append(Event(DAILY_LOSS, time, {"result": day.result(open_pnl)}))
        return day.tripped

    def end_bar(self, time: int) -> None:
        """Enforce the limit at the close of the bar that opened at `time`."""
        if self.halted(time, time, self.open_pnl):
            for member in self.members:
                member.halt()
            self._closed_out = True

    def begin_bar(self, time: int) -> None:
        day = self._day
        if day.is_over(time):
            day.restart(time)
            day.opening_balance, day.opening_pnl = self.balance, self.open_pnl
            if self.settings.limits.resume_next_day:
                day.tripped = self._closed_out = False
