"""What a check has to say."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from livebot.book.book import Direction
from livebot.risk.limits import RiskLimits


class Finding(Struct, frozen=True):
    level: Literal["ok", "warning", "error"]
    text: Annotated[str, Meta(max_length=20_000)]


class SampleSetup(Struct, frozen=True):
    """The runner, or the portfolio, that a rehearsal plays."""

    symbol: str
    direction: Direction
    timeframe: str
    price: float
    balance: float
    limits: RiskLimits
    symbols: tuple[str, ...] = ()  # a portfolio's


class Review(Struct, frozen=True):
    findings: Annotated[list[Finding], Meta(max_length=100)]
    smallest_entry_usd: float | None
