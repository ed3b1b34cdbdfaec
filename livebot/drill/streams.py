"""The private and market streams, running as they do in a bot."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal

from livebot.drill.orders import WAIT_SECONDS, DrillOrders, StepFailed
from ports.execution import Fill, OrderReport
from ports.market import ClosedBar
from ports.waiting import move_on_after

_WARMUP_BARS = 10


class Streams:
    """The `AccountSink` and `MarketSink`. It keeps what it hears of one symbol."""

    def __init__(self, orders: DrillOrders) -> None:
        self._orders = orders
        self.events: list[Fill | OrderReport] = []
        self.notices: list[str] = []
        self.connected = False
        self.history: Sequence[ClosedBar] | None = None
        self.prices = 0
        self._news = asyncio.Event()

    @property
    def fills(self) -> list[Fill]:
        return [event for event in self.events if isinstance(event, Fill)]

    def fills_of(self, order_id: str) -> list[Fill]:
        return list({fill.trade_id: fill for fill in self.fills if fill.order_id == order_id}.values())

    async def within(self, seconds: float, holds: Callable[[], object]) -> bool:
        async with move_on_after(seconds):
            while not holds():
                self._news.clear()
                await self._news.wait()
        return bool(holds())

    async def expect(self, holds: Callable[[], object], complaint: str) -> None:
        if not await self.within(WAIT_SECONDS, holds):
            raise StepFailed(complaint)

    def on_fill(self, fill: Fill) -> None:
        if fill.symbol == self._orders.symbol:
            self.events.append(fill)
            self._news.set()

    def on_order(self, report: OrderReport) -> None:
        if report.request.symbol == self._orders.symbol:
            self.events.append(report)
            self._orders.record.note(report)
            self._news.set()

    def on_stream_ready(self) -> None:
        self.connected = True
        self._news.set()

    def on_venue_notice(self, kind: str, message: str) -> None:
        self.notices.append(message)

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self.history = bars
        self._news.set()

    def on_price(self, symbol: str, price: float) -> None:
        self.prices += 1
        self._news.set()

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        if fault:
            self.notices.append(fault)

    def on_balance(self, asset: str, wallet: Decimal) -> None:
        pass

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        pass

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        pass


@asynccontextmanager
async def streaming(orders: DrillOrders, timeframe: str) -> AsyncIterator[Streams]:
    streams, feed = Streams(orders), orders.exchange.feed(timeframe)
    feed.subscribe(orders.symbol, after=None, warmup=_WARMUP_BARS)
    tasks = [asyncio.create_task(orders.port.run(streams)), asyncio.create_task(feed.run(streams))]
    try:
        yield streams
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
