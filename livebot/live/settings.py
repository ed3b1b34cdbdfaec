"""What a bot is to trade, and within which limits."""

from collections.abc import Sequence

from msgspec import Struct

from livebot.book.book import Direction
from livebot.risk.limits import RiskLimits
from ports.execution import MarginMode


class TraderSettings(Struct):
    name: str
    symbols: Sequence[str]
    directions: Sequence[Direction]
    timeframe: str
    limits: RiskLimits = RiskLimits()
    leverage: int | None = None
    margin_mode: MarginMode | None = None
    resting_rungs: int | None = None  # paces a ladder: at most this many rungs rest, nearest first
    key_id: str = ""  # changes when the API key does
