"""What a trader is given when it must look after positions without a strategy, or without market data."""

import asyncio
from collections.abc import Callable

from livebot.daemon.captured import Captured
from livebot.strategy.calls import Call, Failure, Seat, StrategyInfo
from ports.market import MarketSink


class AbsentHost:
    """Takes no call, so each stays pending for a host that can."""

    def __init__(self, captured: Captured | None) -> None:
        self.info = captured.info if captured else StrategyInfo("absent", "0")

    async def call(self, call: Call, seat: Callable[[], Seat]) -> Failure:
        return Failure("host", "the strategy is not loaded")

    def forget(self, runner: str) -> None:
        pass


class SilentFeed:
    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        pass

    def unsubscribe(self, symbol: str) -> None:
        pass

    async def run(self, sink: MarketSink) -> None:
        await asyncio.Future()
