"""The `universe` object: how a bot chooses its own symbols."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from livebot.book.symbols import canonical_symbol
from livebot.config.section import Positive, Section, Timeframe
from ports.durations import DAY_MS
from ports.market import TIMEFRAME_MS

Measure = Literal["volume", "volatility", "open_interest", "funding"]

_FEWEST_CANDIDATES = 50


def _coin(name: str) -> str:
    """`BTC`, `BTCUSDT` and `BTC/USDT:USDT` all name the coin BTC."""
    try:
        return canonical_symbol(name).partition("/")[0]
    except ValueError:
        if not name.strip().isalnum():
            raise ValueError(f"{name!r} is not a coin or a symbol. Write it as DOGE or DOGE/USDT:USDT.") from None
        return name.strip().upper()


class UniverseConfig(Section):
    rank_by: Measure = Field("volume", description="What the candidates are ranked by.")
    order: Literal["highest", "lowest"] = Field("highest", description="Which end of the ranking is chosen.")
    top: int = Field(20, ge=1, le=1_000, description="How many symbols are chosen.")
    refresh: Timeframe | None = Field(None, description="How often. Default: 1d, or the timeframe if that is longer.")
    lookback_days: int = Field(1, ge=1, le=30, description="The days over which volume, volatility and funding count.")
    candidates: int | None = Field(
        None, ge=1, le=3_000, description="How many of the most traded markets are ranked. Default: 3 x top, or 50."
    )
    settle: Literal["USDT", "USDC"] | None = Field(
        None, description="Default: that of the first of `symbols`, or else that of most markets."
    )
    min_age_days: int = Field(0, ge=0, le=3_650, description="Newer listings are left out.")
    min_price: Positive | None = Field(None, description="Cheaper coins are left out.")
    max_price: Positive | None = Field(None, description="Dearer coins are left out.")
    min_volume_usd: Positive | None = Field(None, description="The least turnover a day, over the lookback.")
    min_open_interest_usd: Positive | None = Field(None, description="Thinner markets are left out.")
    exclude: list[Annotated[str, AfterValidator(_coin)]] = Field([], description="Coins that are never chosen.")

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.candidates and self.candidates < self.top:
            raise ValueError(f"candidates is {self.candidates}, so a top of {self.top} cannot be filled. Raise it")
        if self.min_price and self.max_price and self.min_price > self.max_price:
            raise ValueError("min_price is above max_price, so no symbol would pass")
        return self

    @property
    def candidate_count(self) -> int:
        return self.candidates or max(3 * self.top, _FEWEST_CANDIDATES)

    @property
    def lookback_ms(self) -> int:
        return self.lookback_days * DAY_MS

    @property
    def needs_open_interest(self) -> bool:
        return self.rank_by == "open_interest" or self.min_open_interest_usd is not None

    def refresh_for(self, timeframe: str) -> str:
        return self.refresh or _longest((timeframe, "1d"))

    def measured_on(self, timeframe: str) -> str:
        """The bars that it is ranked from. Hourly ones cost a bot on minutes one request for each candidate."""
        return min(self.refresh_for(timeframe), _longest((timeframe, "1h")), "1d", key=TIMEFRAME_MS.__getitem__)


def _longest(timeframes: Iterable[str]) -> str:
    return max(timeframes, key=TIMEFRAME_MS.__getitem__)
