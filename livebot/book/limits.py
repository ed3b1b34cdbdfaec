"""The limits that every entry must pass, alike in backtest, paper and live."""

from collections.abc import Collection
from typing import Literal, Protocol

from msgspec import Struct

from livebot.book.book import Direction, Entry, side_opened_by
from livebot.book.commands import Level
from ports.execution import Side

# Sums of floats must not refuse an entry that lands exactly on a limit.
_SLACK = 1 + 1e-9


class Capabilities(Struct, frozen=True):
    """What a strategy declares that it may do. Anything beyond it is refused."""

    sides: tuple[Side, ...] = ("long", "short")
    order_kinds: tuple[Literal["market", "limit", "stop"], ...] = ("market", "limit", "stop")
    max_order_usd: float | None = None


class RiskLimits(Struct, frozen=True):
    max_position_usd: float | None = None
    max_total_usd: float | None = None
    max_open_symbols: int | None = None
    max_daily_loss_pct: float | None = None
    emergency_stop_pct: float | None = None
    max_entry_distance_pct: float = 50.0

    def emergency_stop(self, side: Side, entry_price: float) -> Level | None:
        """The stop that a position has when its strategy gives none, or a looser one."""
        if self.emergency_stop_pct is None:
            return None
        move = self.emergency_stop_pct / 100
        return Level(entry_price * (1 - move if side == "long" else 1 + move), "emergency_stop")

    def stop_in_force(self, side: Side, entry_price: float, asked: Level | None) -> Level | None:
        emergency = self.emergency_stop(side, entry_price)
        if asked is None or emergency is None:
            return asked or emergency
        tighter = max if side == "long" else min
        return tighter(asked, emergency, key=lambda level: level.price)

    def daily_loss_reached(self, opening_balance: float, result: float) -> bool:
        """`result` is the UTC day's trading result: realised and unrealised, fees and funding included."""
        limit = self.max_daily_loss_pct
        return limit is not None and opening_balance > 0 and -result >= opening_balance * limit / 100


class AccountExposure(Protocol):
    """Positions at their entry price, plus resting and in-flight entries, over all runners."""

    def total_usd(self) -> float: ...

    def open_symbols(self) -> Collection[str]: ...


class EntryGate(Struct, frozen=True):
    """Judges one runner's entries."""

    symbol: str
    direction: Direction
    limits: RiskLimits
    capabilities: Capabilities
    account: AccountExposure

    def refusal(
        self, entry: Entry, price: float | None, held_usd: float, held_sides: Collection[Side], *, counted: bool = False
    ) -> str | None:
        """Why the entry may not go ahead. It is `counted` if the runner's and the account's totals include it."""
        added = 0.0 if counted else entry.amount_usd
        return (
            self._beyond_role(entry, held_sides) or self.too_far(entry.price, price) or self._too_big(added, held_usd)
        )

    def too_far(self, entry_price: float, price: float | None) -> str | None:
        limit = self.limits.max_entry_distance_pct
        if price is not None and abs(entry_price / price - 1) * 100 > limit:
            return (
                f"its price {entry_price:g} is over risk.max_entry_distance_pct ({limit:g}%) from the market {price:g}"
            )
        return None

    def _beyond_role(self, entry: Entry, held_sides: Collection[Side]) -> str | None:
        side, declared = side_opened_by(entry.side), self.capabilities
        if self.direction not in (side, "net"):
            return f"this runner trades {self.direction} only"
        if ("short" if side == "long" else "long") in held_sides:
            return "a net runner holds one side at a time: close or cancel the other side first"
        if side not in declared.sides:
            return f"the strategy's capabilities do not include the {side} side"
        if entry.type not in declared.order_kinds:
            return f"the strategy's capabilities do not include {entry.type} orders"
        if declared.max_order_usd is not None and entry.amount_usd > declared.max_order_usd * _SLACK:
            return f"{entry.amount_usd:g} USD is over the strategy's max_order_usd of {declared.max_order_usd:g}"
        return None

    def _too_big(self, added_usd: float, held_usd: float) -> str | None:
        limits = self.limits
        if (cap := limits.max_position_usd) is not None and held_usd + added_usd > cap * _SLACK:
            return f"{held_usd + added_usd:g} USD would be over risk.max_position_usd ({cap:g})"
        if (cap := limits.max_total_usd) is not None:
            total = self.account.total_usd() + added_usd
            if total > cap * _SLACK:
                return f"{total:g} USD would be over risk.max_total_usd ({cap:g})"
        if (most := limits.max_open_symbols) is not None:
            symbols = self.account.open_symbols()
            if self.symbol not in symbols and len(symbols) >= most:
                return f"{len(symbols)} symbols are open, which is risk.max_open_symbols"
        return None
