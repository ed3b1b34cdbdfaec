"""What a trader is given when it must look after positions without a strategy, market data or a disk."""

import asyncio
from collections.abc import Callable

from msgspec import Raw

from livebot.daemon.captured import Captured
from livebot.strategy.calls import Call, Failure, StrategyBootstrap, StrategyInfo
from ports.market import MarketSink
from ports.snapshots import Recovered, State


class NullHost:
    """Fails every call, so callbacks stay pending until a strategy is loaded."""

    def __init__(self, captured: Captured | None) -> None:
        self.info = captured.info if captured else StrategyInfo("absent", "0")

    async def call(self, call: Call, bootstrap: Callable[[], StrategyBootstrap]) -> Failure:
        return Failure("absent", "the strategy is not loaded")

    def forget(self, runner: str) -> None:
        pass


class NullSnapshots:
    """Only for a trader that opens nothing, since it calls every write a success."""

    def read(self, decode: Callable[[Raw], State]) -> Recovered[State]:
        return Recovered(None)

    def read_bars(self, runner: str) -> None:
        return None

    async def write(self, *_: object, **__: object) -> None:
        pass

    write_changes = write_bars = write


class NullJournal:
    def fill(self, *_: object, **__: object) -> None:
        pass

    trade = event = funding = late_funding = bar = equity = fill

    async def commit(self) -> bool:
        return True


class NullFeed:
    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        pass

    def unsubscribe(self, symbol: str) -> None:
        pass

    async def run(self, sink: MarketSink) -> None:
        await asyncio.Future()
