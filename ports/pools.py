"""On-chain price series: how one is declared, and its points. `ports.chain` reads them."""

import re
from collections.abc import AsyncIterator
from decimal import Decimal
from typing import Protocol

from msgspec import Struct
from msgspec.structs import force_setattr

from ports.market import TIMEFRAME_MS, PoolPoint

MAX_WINDOW = 8_760
TIMEFRAMES = ("1m", "5m", "15m", "1h", "4h", "12h", "1d")
LEAST_LAG_SECONDS = 30  # with less, a backtest would see points that a bot cannot have read yet

_LONGEST_LAG_SECONDS = 86_400
_ADDRESS = re.compile(r"0x[0-9a-f]{40}")


class PoolUnreadable(Exception):
    """A read has failed, and may work later. The text never holds the RPC address."""


class PoolRefused(PoolUnreadable):
    """The declaration or the node is wrong, so that trying again cannot help."""


class _Source(Struct, frozen=True, kw_only=True, tag_field="kind"):
    chain: str  # as in "eip155:8453"
    pool: str
    asset: str  # the token that is priced, in the pool's other one
    timeframe: str
    window: int
    availability_lag_seconds: int = 300
    max_age_seconds: int | None = None  # by default the timeframe plus the lag

    def __post_init__(self) -> None:
        if not re.fullmatch(r"eip155:[1-9][0-9]{0,18}", str(self.chain)):
            raise ValueError(f'chain is {self.chain!r}. Write its id like "eip155:8453".')
        if re.fullmatch(r"0x[0-9a-fA-F]{64}", str(self.pool)):
            raise ValueError(f"pool {self.pool} is a Uniswap V4 pool id. Only pools with V3's interface can be read.")
        for name in ("pool", "asset"):
            address = str(getattr(self, name)).lower().removeprefix(f"{self.chain}/erc20:")
            if not _ADDRESS.fullmatch(address):
                raise ValueError(f"{name} is {getattr(self, name)!r}. Give its address: 0x and 40 hex digits.")
            force_setattr(self, name, address)
        if self.timeframe not in TIMEFRAMES:
            raise ValueError(f"A pool's timeframe is one of {', '.join(TIMEFRAMES)}, and not {self.timeframe!r}.")
        if not 1 <= self.window <= MAX_WINDOW:
            raise ValueError(f"A pool's window is from 1 to {MAX_WINDOW:,}, and not {self.window}.")
        if not LEAST_LAG_SECONDS <= self.availability_lag_seconds <= _LONGEST_LAG_SECONDS:
            raise ValueError(f"availability_lag_seconds is from {LEAST_LAG_SECONDS} to {_LONGEST_LAG_SECONDS:,}.")
        if self.max_age < self.step + self.lag:
            least = (self.step + self.lag) // 1000
            raise ValueError(f"max_age_seconds must cover the timeframe plus the lag, which is {least}.")

    @property
    def chain_id(self) -> int:
        return int(self.chain.partition(":")[2])

    @property
    def key(self) -> str:
        """The same for any two declarations that have the same points."""
        kind = "swaps" if isinstance(self, PoolSwapCandles) else "price"
        return f"pool-{self.chain_id}-{self.pool}-{self.asset}-{self.timeframe}-{kind}"

    # Times and durations from here on are in milliseconds.

    @property
    def step(self) -> int:
        return TIMEFRAME_MS[self.timeframe]

    @property
    def lag(self) -> int:
        return self.availability_lag_seconds * 1000

    @property
    def max_age(self) -> int:
        return self.step + self.lag if self.max_age_seconds is None else self.max_age_seconds * 1000

    def latest_at(self, time: int) -> int:
        """The last boundary whose point is available at this time."""
        return (time - self.lag) // self.step * self.step

    def window_at(self, time: int) -> range:
        """The boundaries that a decision at this time sees."""
        stop = self.latest_at(time) + self.step
        return range(stop - self.window * self.step, stop, self.step)

    def flat_point(self, boundary: int, price: float | Decimal) -> PoolPoint:
        """A made-up point, for tests and samples."""
        value = Decimal(str(price))
        candle = (boundary - self.step, value, value, value, Decimal(0)) if isinstance(self, PoolSwapCandles) else ()
        return PoolPoint(boundary, value, "", *candle)


class PoolPrice(_Source, frozen=True, tag="pool_state"):
    """One close for each boundary: the pool's price after the last block at or before it."""


class PoolSwapCandles(_Source, frozen=True, tag="pool_swaps"):
    """The same closes, with an open, high, low and volume from the pool's swaps."""


PoolSource = PoolPrice | PoolSwapCandles


class PoolReader(Protocol):
    """Reads one declared series. Its methods raise `PoolUnreadable`."""

    async def head_time(self) -> int:
        """The time of the newest block."""

    def pages(self, boundaries: range) -> AsyncIterator[list[PoolPoint]]:
        """Their points, oldest first. A boundary at which the pool had no price yet has none."""
