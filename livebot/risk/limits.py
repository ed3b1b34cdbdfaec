"""The limits that the operator sets, and those that a strategy declares for itself."""

from typing import Literal

from msgspec import Struct

from livebot.book.commands import Level
from ports.execution import Side

EMERGENCY_STOP = "emergency_stop"  # the exit reason
_LONGEST_FRESHNESS_MS = 300_000


def freshness_ms(bar_ms: int) -> int:
    """How long an entry may wait in the bot and still be sent at a price that has passed it."""
    return min(bar_ms, _LONGEST_FRESHNESS_MS)


def spare_slots(conditional_slots: int) -> int:
    """Those that a bot keeps free, so that a stop can be replaced by placing the new one first."""
    return max(1, conditional_slots // 40)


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
    resume_next_day: bool = False
    allow_bare_entries: bool = False  # an entry may rest on the exchange although its stop cannot rest first

    def emergency_stop(self, side: Side, entry_price: float) -> Level | None:
        """The stop that a position has when its strategy gives none, or a looser one."""
        if self.emergency_stop_pct is None:
            return None
        move = self.emergency_stop_pct / 100
        return Level(entry_price * (1 - move if side == "long" else 1 + move), EMERGENCY_STOP)

    def stop_in_force(self, side: Side, entry_price: float, asked: Level | None) -> Level | None:
        emergency = self.emergency_stop(side, entry_price)
        if asked is None or emergency is None:
            return asked or emergency
        tighter = max if side == "long" else min
        return tighter(asked, emergency, key=lambda level: level.price)
